//! Runs chains side by side and streams their draws.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::{Rng as _, SeedableRng};
use rayon::prelude::*;

use crate::chain::Chain;
use crate::warmup::Warmup;
use crate::{Density, Draw, Error, Rng, Settings, Tuning, start};

/// Chains that have warmed up. They run on rayon's current pool, and their draws do not depend on its size.
pub struct Sampler<D> {
    chains: Vec<Chain<D>>,
    tuning: Tuning,
}

/// Where one chain's draws go.
pub trait Sink<D: Density>: Send {
    type Error: From<Error<D::Error>> + Send;

    /// `density` is lent for computing the draw's outputs.
    fn record(&mut self, draw: Draw<'_>, density: &mut D) -> Result<(), Self::Error>;
}

impl<D: Density + Send> Sampler<D> {
    /// Starts and tunes the chains, of which there must be at least one. `progress` hears the iterations done so far.
    pub fn warm_up(
        settings: &Settings,
        new_density: impl Fn() -> D + Sync,
        progress: impl Fn(usize),
    ) -> Result<Self, Error<D::Error>> {
        let recentres = settings.recentres && settings.has_windows();
        let new_chain = |index| Chain::new(new_density(), recentres, Stream::Sampler.rng(settings.seed, index));
        let mut chains: Vec<_> = (0..settings.chains).into_par_iter().map(new_chain).collect();
        start::place(&mut chains, settings)?;
        let tuning = Warmup::new(&mut chains, settings, &progress).run()?;
        Ok(Self { chains, tuning })
    }

    /// Gives each chain's next `count` draws to its sink. The first failure stops every chain.
    pub fn draw<S: Sink<D>>(&mut self, count: usize, sinks: &mut [S]) -> Result<(), S::Error> {
        let failed = AtomicBool::new(false);
        let run = |(chain, sink): (&mut Chain<D>, &mut S)| {
            let thin = if chain.position().is_empty() { 0 } else { self.tuning.thin };
            (0..count).take_while(|_| !failed.load(Ordering::Relaxed)).try_for_each(|_| {
                let (draw, density) = chain.draw(thin).map_err(Error::Density)?;
                sink.record(draw, density)
            })
        };
        let pairs = self.chains.par_iter_mut().zip(sinks).with_max_len(1);
        pairs.try_for_each(|pair| run(pair).inspect_err(|_| failed.store(true, Ordering::Relaxed)))
    }

    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    /// Every evaluation so far, those of the starts and the warmup included.
    pub fn gradient_evaluations(&self) -> u64 {
        self.chains.iter().map(|chain| chain.hamiltonian.evaluations).sum()
    }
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
