//! One Markov chain.

use rayon::prelude::*;

use crate::centring::{Centring, Recentred};
use crate::hamiltonian::Hamiltonian;
use crate::nuts::{Nuts, Transition};
use crate::step_size::StepSearch;
use crate::window::Trace;
use crate::{Density, Error, Rng};

/// No proper posterior has mass this far out, and squares of such numbers are still finite.
const RUNAWAY: f64 = 1e100;

/// The alignment keeps threads off each other's cache lines.
#[repr(align(128))]
pub(crate) struct Chain<D> {
    pub hamiltonian: Hamiltonian<Recentred<D>>,
    pub nuts: Nuts,
    pub step_size: f64,
    pub rng: Rng,
}

/// With thinning, `leapfrogs` and `divergent` cover all transitions since the previous draw, and `depth` is their greatest.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    pub position: &'a [f64],
    pub log_density: f64,
    /// The mean acceptance probability over the trajectory.
    pub acceptance: f64,
    pub step_size: f64,
    pub depth: u32,
    pub leapfrogs: u64,
    pub divergent: bool,
    pub energy: f64,
}

impl Draw<'_> {
    /// The values of Stan's columns from `lp__` to `energy__`.
    pub fn statistics(&self) -> [f64; 7] {
        let (depth, divergent) = (self.depth.into(), self.divergent.into());
        [self.log_density, self.acceptance, self.step_size, depth, self.leapfrogs as f64, divergent, self.energy]
    }
}

/// Works on all chains side by side. Of several failures it gives the first chain's, whichever came sooner.
pub(crate) fn each_chain<D: Density + Send, T: Send>(
    chains: &mut [Chain<D>],
    work: impl Fn(usize, &mut Chain<D>) -> Result<T, Error<D::Error>> + Sync,
) -> Result<Vec<T>, Error<D::Error>> {
    let chains = chains.par_iter_mut().with_max_len(1).enumerate();
    chains.map(|(index, chain)| work(index, chain)).collect::<Vec<_>>().into_iter().collect()
}

impl<D: Density> Chain<D> {
    pub fn new(written: D, recentres: bool, rng: Rng) -> Self {
        let centring = if recentres { Centring::initial(&written.hierarchy()) } else { Centring::default() };
        let density = Recentred { written, centring };
        Self { nuts: Nuts::new(density.dimension()), hamiltonian: Hamiltonian::new(density), step_size: 1.0, rng }
    }

    pub fn position(&self) -> &[f64] {
        self.nuts.current().position()
    }

    pub fn as_written(&self, position: &[f64]) -> Vec<f64> {
        self.hamiltonian.density.centring.clone().written(position).0.to_vec()
    }

    /// Must follow any change to the metric or the density.
    pub fn move_to(&mut self, position: &[f64]) -> Result<(), D::Error> {
        self.nuts.move_to(&mut self.hamiltonian, position)
    }

    /// Makes `thin` transitions, and lends the density along with the draw.
    pub fn draw(&mut self, thin: usize) -> Result<(Draw<'_>, &mut D), D::Error> {
        let mut all = Transition::default();
        for _ in 0..thin {
            let latest = self.transition()?;
            all = Transition {
                depth: all.depth.max(latest.depth),
                leapfrogs: all.leapfrogs + latest.leapfrogs,
                divergent: all.divergent | latest.divergent,
                ..latest
            };
        }
        let Transition { acceptance, depth, leapfrogs, divergent, energy } = all;
        let state = self.nuts.current();
        let Recentred { written, centring } = &mut self.hamiltonian.density;
        let (position, log_jacobian) = centring.written(state.position());
        let (log_density, step_size) = (state.log_density - log_jacobian, self.step_size);
        let draw = Draw { position, log_density, acceptance, step_size, depth, leapfrogs, divergent, energy };
        Ok((draw, written))
    }

    /// Makes `length` transitions while it tunes the step size, and keeps every `stride`th state.
    pub fn explore(&mut self, length: usize, stride: usize, target_accept: f64) -> Result<Trace, Error<D::Error>> {
        let mut search = StepSearch::new(self.step_size, target_accept);
        let mut trace = Trace::with_capacity(length / stride, self.position().len());
        for iteration in 1..=length {
            let transition = self.transition()?;
            self.step_size = search.observe(transition.acceptance);
            trace.leapfrogs += transition.leapfrogs;
            trace.divergences += usize::from(transition.divergent);
            if iteration % stride == 0 {
                trace.push(self.nuts.current());
            }
            self.check_within(RUNAWAY)?;
        }
        self.step_size = search.best();
        Ok(trace)
    }

    /// Doubles or halves the step size to the longest at which one leapfrog step is accepted about half the time.
    pub fn guess_step_size(&mut self) -> Result<(), D::Error> {
        self.nuts.refresh_momentum(&mut self.rng);
        let mut is_accepted =
            |step_size| self.nuts.trial_step(&mut self.hamiltonian, step_size).map(|error| error.abs() < 2f64.ln());
        let mut step_size = self.step_size;
        if is_accepted(step_size)? {
            while step_size < RUNAWAY && is_accepted(2.0 * step_size)? {
                step_size *= 2.0;
            }
        } else {
            step_size /= 2.0;
            while step_size > 1.0 / RUNAWAY && !is_accepted(step_size)? {
                step_size /= 2.0;
            }
        }
        self.step_size = step_size;
        Ok(())
    }

    /// Calls the posterior improper if a coordinate is beyond `limit`.
    pub fn check_within(&self, limit: f64) -> Result<(), Error<D::Error>> {
        let position = self.position();
        if position.iter().all(|value| value.abs() <= limit) {
            return Ok(());
        }
        let furthest = (0..position.len()).max_by(|&a, &b| position[a].abs().total_cmp(&position[b].abs()));
        Err(Error::Improper { coordinate: furthest.unwrap_or_default(), position: self.as_written(position) })
    }

    #[inline]
    fn transition(&mut self) -> Result<Transition, D::Error> {
        self.nuts.transition(&mut self.hamiltonian, self.step_size, &mut self.rng)
    }
}
