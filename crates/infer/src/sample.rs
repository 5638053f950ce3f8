//! Runs chains side by side and streams their draws.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::{Rng as _, SeedableRng};
use rayon::prelude::*;

use crate::{Chain, Density, Draw, Error, Rng};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub seed: u64,
    pub warmup: usize,
    pub draws: usize,
    pub target_accept: f64,
    /// From 1 to [`crate::MAX_DEPTH`].
    pub max_depth: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, warmup: 1000, draws: 1000, target_accept: 0.8, max_depth: 10 }
    }
}

/// Where one chain's draws go.
pub trait Sink<D: Density>: Send {
    type Error: From<Error<D::Error>> + Send;

    /// Called after each warmup iteration.
    fn warmed(&mut self) {}

    /// `density` is lent for computing the draw's outputs.
    fn record(&mut self, draw: Draw<'_>, density: &mut D) -> Result<(), Self::Error>;
}

/// Runs one chain per sink on rayon's current pool, and counts the gradients of all.
/// The first failure stops every chain.
pub fn sample<D: Density, S: Sink<D>>(
    settings: &Settings,
    new_density: impl Fn() -> D + Sync,
    sinks: &mut [S],
) -> Result<u64, S::Error> {
    let failed = AtomicBool::new(false);
    let going = |_: &usize| !failed.load(Ordering::Relaxed);
    let run = |index: usize, sink: &mut S| {
        let mut chain = Chain::warming_up(new_density(), settings, index)?;
        for _ in (0..settings.warmup).take_while(going) {
            chain.advance()?;
            sink.warmed();
        }
        for _ in (0..settings.draws).take_while(going) {
            let (draw, density) = chain.advance()?;
            sink.record(draw, density)?;
        }
        Ok(chain.gradient_evaluations())
    };
    let chains = sinks.par_iter_mut().with_max_len(1).enumerate();
    chains.map(|(index, sink)| run(index, sink).inspect_err(|_| failed.store(true, Ordering::Relaxed))).sum()
}

/// A chain's separate uses of random numbers, so that adding a generated quantity leaves its path unchanged.
#[derive(Clone, Copy, Debug)]
pub enum Stream {
    Sampler,
    Outputs,
}

impl Stream {
    pub fn rng(self, seed: u64, chain: usize) -> Rng {
        // Hashing the seed first keeps (seed, chain + 1) apart from (seed + 1, chain).
        let base = Rng::seed_from_u64(seed).next_u64();
        Rng::seed_from_u64(base ^ ((chain as u64) << 8 | self as u64))
    }
}
