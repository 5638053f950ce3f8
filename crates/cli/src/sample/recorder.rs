//! Turns one chain's draws into rows of its file.

use indicatif::ProgressBar;
use ppl_infer::{Draw, Rng, Sink, Stream};
use ppl_io::ChainWriter;
use ppl_model::Evaluator;

use super::Stop;
use crate::new_fit::Columns;

/// The alignment keeps threads off each other's cache lines.
#[repr(align(128))]
pub struct Recorder<'a> {
    pub writer: ChainWriter,
    /// Every row so far if `keeps_draws`, or else the latest.
    pub rows: Vec<f64>,
    pub rejected_outputs: usize,
    keeps_draws: bool,
    columns: &'a Columns,
    outputs: Vec<f64>,
    rng: Rng,
    progress: Option<&'a ProgressBar>,
}

impl<'a> Recorder<'a> {
    pub fn new(
        writer: ChainWriter,
        columns: &'a Columns,
        seed: u64,
        chain: usize,
        progress: Option<&'a ProgressBar>,
    ) -> Self {
        let rng = Stream::Outputs.rng(seed, chain);
        Self {
            writer,
            rows: Vec::new(),
            rejected_outputs: 0,
            keeps_draws: true,
            columns,
            outputs: vec![f64::NAN; columns.outputs],
            rng,
            progress,
        }
    }

    /// Makes room for this many draws in all, or lets go of them.
    pub fn keep(&mut self, draws: Option<usize>) {
        self.keeps_draws = draws.is_some();
        match draws {
            Some(draws) => self.rows.reserve_exact(draws * self.columns.names.len() - self.rows.len()),
            None => self.rows = Vec::new(),
        }
    }
}

impl<'m> Sink<Evaluator<'m>> for Recorder<'_> {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        if !self.keeps_draws {
            self.rows.clear();
        }
        let statistics = [
            draw.log_density,
            draw.acceptance,
            draw.step_size,
            draw.depth.into(),
            draw.leapfrogs as f64,
            draw.divergent.into(),
            draw.energy,
        ];
        let is_complete =
            evaluator.outputs(draw.position, &mut self.rng, &mut self.outputs).map_err(ppl_infer::Error::Density)?;
        self.rejected_outputs += usize::from(!is_complete);
        self.progress.inspect(|bar| bar.inc(1));
        let start = self.rows.len();
        self.columns.push_row(&statistics, &self.outputs, &mut self.rows);
        self.writer.write_row(&self.rows[start..]).map_err(Stop::Writing)
    }
}
