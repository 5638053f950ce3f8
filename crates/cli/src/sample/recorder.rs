//! Turns one chain's draws into rows of its file.

use indicatif::ProgressBar;
use ppl_infer::{Draw, Rng, Settings, Stream};
use ppl_io::ChainWriter;
use ppl_model::Evaluator;
use serde::{Deserialize, Serialize};

use super::Stop;
use crate::new_fit::Columns;

/// The alignment keeps threads off each other's cache lines.
#[repr(align(128))]
pub struct Recorder<'a> {
    pub writer: ChainWriter,
    pub place: Place,
    /// Every row so far if `keeps_draws`, or else the latest.
    pub rows: Vec<f64>,
    keeps_draws: bool,
    columns: &'a Columns,
    outputs: Vec<f64>,
    progress: Option<&'a ProgressBar>,
}

/// How far a chain's output has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub draws: usize,
    pub rejected_outputs: usize,
    rng: Rng,
}

impl Place {
    pub fn start(settings: &Settings, index: usize) -> Self {
        Self { draws: 0, rejected_outputs: 0, rng: Stream::Outputs.rng(settings.seed, settings.first_chain + index) }
    }
}

impl<'a> Recorder<'a> {
    pub fn new(writer: ChainWriter, columns: &'a Columns, place: Place, progress: Option<&'a ProgressBar>) -> Self {
        let outputs = vec![f64::NAN; columns.outputs];
        Self { writer, place, rows: Vec::new(), keeps_draws: false, columns, outputs, progress }
    }

    /// Makes room for this many draws in all, or lets go of them.
    pub fn keep(&mut self, draws: Option<usize>) {
        self.keeps_draws = draws.is_some();
        match draws {
            Some(draws) => self.rows.reserve_exact(draws * self.columns.names.len() - self.rows.len()),
            None => self.rows = Vec::new(),
        }
    }

    pub fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator) -> Result<(), Stop> {
        if !self.keeps_draws {
            self.rows.clear();
        }
        let is_complete = evaluator.outputs(draw.position, &mut self.place.rng, &mut self.outputs)?;
        self.place.rejected_outputs += usize::from(!is_complete);
        self.place.draws += 1;
        self.progress.inspect(|bar| bar.inc(1));
        let start = self.rows.len();
        self.columns.push_row(&draw.statistics(), &self.outputs, &mut self.rows);
        Ok(self.writer.write_row(&self.rows[start..])?)
    }
}
