//! One Markov chain: a start, then transitions, the first of which tune the sampler.

use crate::adapt::Adaptation;
use crate::hamiltonian::Hamiltonian;
use crate::nuts::{Nuts, Transition};
use crate::{Density, Error, Rng, Settings, Stream, start};

/// No proper posterior has mass this far out, and squares of such numbers are still finite.
const RUNAWAY: f64 = 1e100;

pub struct Chain<D> {
    hamiltonian: Hamiltonian<D>,
    nuts: Nuts,
    adaptation: Adaptation,
    step_size: f64,
    rng: Rng,
}

#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    pub position: &'a [f64],
    pub log_density: f64,
    /// The mean acceptance probability over the trajectory.
    pub acceptance: f64,
    pub step_size: f64,
    pub depth: u32,
    pub leapfrogs: u32,
    pub divergent: bool,
    pub energy: f64,
}

impl<D: Density> Chain<D> {
    /// Finds a start for the chain numbered `index`, whose first `settings.warmup` transitions will adapt.
    pub fn warming_up(density: D, settings: &Settings, index: usize) -> Result<Self, Error<D::Error>> {
        let mut rng = Stream::Sampler.rng(settings.seed, index);
        let mut hamiltonian = Hamiltonian::new(density);
        let start = start::find(&mut hamiltonian, &mut rng)?;
        let adaptation = Adaptation::new(settings, &start, hamiltonian.scales_mut());
        let mut chain =
            Self { hamiltonian, nuts: Nuts::new(start, settings.max_depth), adaptation, step_size: 0.0, rng };
        if chain.has_parameters() {
            chain.restart_step_size(1.0)?;
        }
        Ok(chain)
    }

    /// Makes one transition, and lends the density along with the draw.
    pub fn advance(&mut self) -> Result<(Draw<'_>, &mut D), Error<D::Error>> {
        let step_size = self.step_size;
        let mut transition = Transition::default();
        if self.has_parameters() {
            transition = self.nuts.transition(&mut self.hamiltonian, step_size, &mut self.rng)?;
            if !self.adaptation.is_finished() {
                self.adapt(&transition)?;
            }
        }
        let Transition { acceptance, depth, leapfrogs, divergent, energy, .. } = transition;
        let state = self.nuts.current();
        let (position, log_density) = (state.position(), state.log_density);
        let draw = Draw { position, log_density, acceptance, step_size, depth, leapfrogs, divergent, energy };
        Ok((draw, &mut self.hamiltonian.density))
    }

    /// Every evaluation so far, those of the start and the warmup included.
    pub fn gradient_evaluations(&self) -> u64 {
        self.hamiltonian.evaluations
    }

    fn has_parameters(&self) -> bool {
        !self.nuts.current().position().is_empty()
    }

    fn adapt(&mut self, transition: &Transition) -> Result<(), Error<D::Error>> {
        let state = self.nuts.current();
        if state.position().iter().any(|x| x.abs() > RUNAWAY) {
            return Err(self.improper());
        }
        let rescaled = self.adaptation.observe(transition, state, self.hamiltonian.scales_mut());
        self.step_size = self.adaptation.step_size();
        if rescaled { self.restart_step_size(self.step_size) } else { Ok(()) }
    }

    /// Doubles or halves `guess` until one leapfrog step is accepted about half the time, and adapts from there.
    fn restart_step_size(&mut self, guess: f64) -> Result<(), Error<D::Error>> {
        self.nuts.refresh_momentum(&mut self.rng);
        let mut is_accepted =
            |step_size| self.nuts.trial_step(&mut self.hamiltonian, step_size).map(|error| error < 2f64.ln());
        let mut step_size = guess;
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
        self.adaptation.restart_step_size(step_size);
        Ok(())
    }

    fn improper(&self) -> Error<D::Error> {
        let position = self.nuts.current().position().to_vec();
        let furthest = (0..position.len()).max_by(|&a, &b| position[a].abs().total_cmp(&position[b].abs()));
        Error::Improper { coordinate: furthest.unwrap_or_default(), position }
    }
}
