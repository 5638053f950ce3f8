//! Saves the sampler's state from time to time. When that happens has no bearing on the draws.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use ppl_infer::{ChainState, Checkpoint, Draw, Sampler, Sink};
use ppl_io::{FitError, NewFit};
use ppl_model::Evaluator;
use serde::{Deserialize, Serialize};

use super::Stop;
use super::recorder::{Place, Recorder};

/// The wait after a save is at least this many times as long as the save.
const PATIENCE: u32 = 30;

/// Each chain's file holds at least the draws that its place counts.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub sampler: Checkpoint,
    pub places: Vec<Place>,
}

#[derive(Clone, Copy)]
pub struct Pace {
    interval: Duration,
    due: Instant,
}

impl Pace {
    pub fn new(seconds: f64) -> Self {
        let interval = Duration::from_secs_f64(seconds);
        Self { interval, due: Instant::now() + interval }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    /// A run that has lasted until a checkpoint is worth keeping.
    pub fn save(&mut self, fit: &NewFit, saved: &Saved) -> Result<(), FitError> {
        fit.keep();
        self.time(|| fit.save_checkpoint(saved))
    }

    fn time<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.due = Instant::now() + self.interval.max(start.elapsed() * PATIENCE);
        outcome
    }
}

/// Brings each chain up to the fit's number of draws, and ends with a checkpoint. No chain waits for another.
pub fn draw(
    sampler: &mut Sampler<Evaluator>,
    recorders: &mut [Recorder],
    fit: &NewFit,
    pace: &mut Pace,
) -> Result<(), Stop> {
    let places = recorders.iter().map(|recorder| recorder.place.clone()).collect();
    let shared = Mutex::new((Saved { sampler: sampler.checkpoint(), places }, *pace));
    let wanted = fit.run().settings.draws;
    let saver = |(index, recorder)| Saver { recorder, index, wanted, pace: *pace, fit, shared: &shared };
    let mut savers: Vec<_> = recorders.iter_mut().enumerate().map(saver).collect();
    sampler.draw_each(|saver: &Saver| wanted.saturating_sub(saver.recorder.place.draws), &mut savers)?;
    let saved;
    (saved, *pace) = shared.into_inner().expect("no chain panicked");
    Ok(fit.save_checkpoint(&saved)?)
}

struct Saver<'a, 'r> {
    recorder: &'a mut Recorder<'r>,
    index: usize,
    wanted: usize,
    /// That of this chain's entries in the shared checkpoint, which has its own.
    pace: Pace,
    fit: &'a NewFit,
    shared: &'a Mutex<(Saved, Pace)>,
}

impl<'m> Sink<Evaluator<'m>> for Saver<'_, '_> {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        self.recorder.record(draw, evaluator)
    }

    fn offer(&mut self, state: impl FnOnce() -> ChainState) -> Result<(), Stop> {
        let (is_due, writer) = (self.pace.is_due(), &mut self.recorder.writer);
        if !is_due && self.recorder.place.draws < self.wanted {
            return Ok(());
        }
        self.pace.time(|| if is_due || self.fit.is_kept() { writer.sync() } else { writer.flush() })?;
        let (saved, pace) = &mut *self.shared.lock().expect("no chain panicked");
        (saved.sampler.chains[self.index], saved.places[self.index]) = (state(), self.recorder.place.clone());
        if pace.is_due() {
            pace.save(self.fit, saved)?;
        }
        Ok(())
    }
}
