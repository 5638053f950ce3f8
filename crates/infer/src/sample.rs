//! Runs chains side by side and streams their draws.

use std::sync::atomic::{AtomicBool, Ordering};

use rand::{Rng as _, SeedableRng};
use rayon::prelude::*;

use crate::chain::Chain;
use crate::metric::Metric;
use crate::warmup::{Course, Warmup};
use crate::{ChainState, Checkpoint, Density, Draw, Error, Rng, Settings, Tuning, start};

/// Chains, of which there must be at least one. They run on rayon's current pool, and their draws do not depend on
/// its size.
pub struct Sampler<D> {
    chains: Vec<Chain<D>>,
    settings: Settings,
    course: Course,
}

/// Where one chain's draws go.
pub trait Sink<D: Density>: Send {
    type Error: From<Error<D::Error>> + Send;

    /// `density` is lent for computing the draw's outputs.
    fn record(&mut self, draw: Draw<'_>, density: &mut D) -> Result<(), Self::Error>;

    /// Follows each draw, with the means to take the chain's state for a [`Checkpoint`].
    fn offer(&mut self, _state: impl FnOnce() -> ChainState) -> Result<(), Self::Error> {
        Ok(())
    }
}

impl<D: Density + Send> Sampler<D> {
    /// Starts and tunes the chains. `progress` hears the iterations done so far.
    pub fn warm_up(
        settings: &Settings,
        new_density: impl Fn() -> D + Sync,
        progress: impl Fn(usize),
    ) -> Result<Self, Error<D::Error>> {
        let mut sampler = Self::start(settings, new_density)?;
        while !sampler.is_warm() {
            sampler.tune()?;
            progress(sampler.tuning().iterations);
        }
        Ok(sampler)
    }

    /// Places the chains, ready for [`Self::tune`].
    pub fn start(settings: &Settings, new_density: impl Fn() -> D + Sync) -> Result<Self, Error<D::Error>> {
        let mut chains = new_chains(settings, new_density);
        start::place(&mut chains, settings)?;
        for (chain, inverse) in chains.iter_mut().zip(settings.inverse_metrics.iter().cycle()) {
            let (position, dimension) = (chain.position().to_vec(), chain.position().len());
            chain.hamiltonian.metric =
                Metric::from_inverse(inverse, dimension).ok_or(Error::Metric { dimension })?.into();
            chain.move_to(&position)?;
        }
        Ok(Self { chains, settings: settings.clone(), course: Course::new(settings) })
    }

    /// Goes on from a checkpoint that was made with the same settings and density.
    pub fn restore(
        settings: &Settings,
        new_density: impl Fn() -> D + Sync,
        checkpoint: &Checkpoint,
    ) -> Result<Self, Error<D::Error>> {
        let mut chains = new_chains(settings, new_density);
        checkpoint.restore(&mut chains, settings.learns_centring())?;
        Ok(Self { chains, settings: settings.clone(), course: checkpoint.course.clone() })
    }

    /// Whether warmup is over.
    pub fn is_warm(&self) -> bool {
        self.course.is_over
    }

    /// Runs the next stretch of warmup.
    pub fn tune(&mut self) -> Result<(), Error<D::Error>> {
        Warmup { chains: &mut self.chains, settings: &self.settings, course: &mut self.course }.advance()
    }

    /// May follow any [`Self::tune`] or [`Self::draw`], unless the chains were given metrics of their own.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint::of(&self.chains, &self.course)
    }

    /// Gives each chain's next `count` draws to its sink. The first failure stops every chain.
    pub fn draw<S: Sink<D>>(&mut self, count: usize, sinks: &mut [S]) -> Result<(), S::Error> {
        self.draw_each(|_| count, sinks)
    }

    /// As [`Self::draw`], with a count for each sink.
    pub fn draw_each<S: Sink<D>>(
        &mut self,
        count: impl Fn(&S) -> usize + Sync,
        sinks: &mut [S],
    ) -> Result<(), S::Error> {
        let failed = AtomicBool::new(false);
        let run = |(chain, sink): (&mut Chain<D>, &mut S)| {
            let thin = if chain.position().is_empty() { 0 } else { self.course.tuning.thin };
            (0..count(sink)).take_while(|_| !failed.load(Ordering::Relaxed)).try_for_each(|_| {
                let (draw, density) = chain.draw(thin).map_err(Error::Density)?;
                sink.record(draw, density)?;
                sink.offer(|| ChainState::of(chain))
            })
        };
        let pairs = self.chains.par_iter_mut().zip(sinks).with_max_len(1);
        pairs.try_for_each(|pair| run(pair).inspect_err(|_| failed.store(true, Ordering::Relaxed)))
    }

    pub fn tuning(&self) -> &Tuning {
        &self.course.tuning
    }

    pub fn step_size(&self, chain: usize) -> f64 {
        self.chains[chain].step_size
    }

    /// One entry of a chain's inverse metric. It is in the sampler's coordinates, which differ where it recentres.
    pub fn inverse_metric(&self, chain: usize, row: usize, column: usize) -> f64 {
        self.chains[chain].hamiltonian.metric.inverse(row, column)
    }

    /// Every evaluation so far, those of the starts and the warmup included.
    pub fn gradient_evaluations(&self) -> u64 {
        self.chains.iter().map(|chain| chain.hamiltonian.evaluations).sum()
    }
}

fn new_chains<D: Density + Send>(settings: &Settings, new_density: impl Fn() -> D + Sync) -> Vec<Chain<D>> {
    let new_chain = |index| {
        let rng = Stream::Sampler.rng(settings.seed, settings.first_chain + index);
        let mut chain = Chain::new(new_density(), settings.learns_centring(), rng);
        (chain.nuts.max_depth, chain.nuts.splits_steps) = (settings.max_depth, settings.splits_steps);
        chain.step_size = settings.step_size;
        chain
    };
    (0..settings.chains).into_par_iter().map(new_chain).collect()
}

/// A chain's separate uses of random numbers, so that adding a generated quantity leaves its path unchanged.
#[derive(Clone, Copy, Debug)]
pub enum Stream {
    Sampler,
    Outputs,
    /// These three serve approximations, in which a path or a draw stands for the chain.
    Starts,
    Draws,
    Resampling,
    /// These serve the commands on a fit, and go by the draw or the simulation.
    Predictions,
    Bridge,
    Folds,
}

impl Stream {
    pub fn rng(self, seed: u64, chain: usize) -> Rng {
        // Hashing the seed first keeps (seed, chain + 1) apart from (seed + 1, chain).
        let base = Rng::seed_from_u64(seed).next_u64();
        Rng::seed_from_u64(base ^ ((chain as u64) << 8 | self as u64))
    }
}
