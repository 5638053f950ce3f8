//! Turns one chain's draws into rows of its file.

use indicatif::ProgressBar;
use ppl_infer::{Draw, Rng, Sink, Stream};
use ppl_io::{ChainWriter, SAMPLER_COLUMNS};
use ppl_model::Evaluator;

use super::Stop;

/// The alignment keeps threads off each other's cache lines.
#[repr(align(128))]
pub struct Recorder<'a> {
    pub writer: ChainWriter,
    /// Every row so far if `keeps_draws`, or else the latest.
    pub rows: Vec<f64>,
    pub rejected_outputs: usize,
    keeps_draws: bool,
    width: usize,
    rng: Rng,
    progress: Option<&'a ProgressBar>,
}

impl<'a> Recorder<'a> {
    pub fn new(writer: ChainWriter, width: usize, seed: u64, chain: usize, progress: Option<&'a ProgressBar>) -> Self {
        let rng = Stream::Outputs.rng(seed, chain);
        Self { writer, rows: Vec::new(), rejected_outputs: 0, keeps_draws: true, width, rng, progress }
    }

    /// Makes room for this many draws in all, or lets go of them.
    pub fn keep(&mut self, draws: Option<usize>) {
        self.keeps_draws = draws.is_some();
        match draws {
            Some(draws) => self.rows.reserve_exact(draws * self.width - self.rows.len()),
            None => self.rows = Vec::new(),
        }
    }
}

impl<'m> Sink<Evaluator<'m>> for Recorder<'_> {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        let start = if self.keeps_draws { self.rows.len() } else { 0 };
        self.rows.resize(start + self.width, f64::NAN);
        let (statistics, outputs) = self.rows[start..].split_at_mut(SAMPLER_COLUMNS.len());
        statistics.copy_from_slice(&[
            draw.log_density,
            draw.acceptance,
            draw.step_size,
            draw.depth.into(),
            draw.leapfrogs as f64,
            draw.divergent.into(),
            draw.energy,
        ]);
        let is_complete =
            evaluator.outputs(draw.position, &mut self.rng, outputs).map_err(ppl_infer::Error::Density)?;
        self.rejected_outputs += usize::from(!is_complete);
        self.progress.inspect(|bar| bar.inc(1));
        self.writer.write_row(&self.rows[start..]).map_err(Stop::Writing)
    }
}
