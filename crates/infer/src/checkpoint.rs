//! All that a sampler needs to go on exactly as if it had never stopped.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::centring::{Centring, Evidence};
use crate::chain::Chain;
use crate::metric::Metric;
use crate::warmup::Course;
use crate::{Density, Error, Rng};

/// The sampler between two stretches of warmup, or between draws.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// Once warmup is over the chains are independent, so each may be replaced by a later state of its own.
    pub chains: Vec<ChainState>,
    pub(crate) course: Course,
    metric: Metric,
    centring: Vec<Evidence>,
    shape: [usize; 2],
}

/// What changes as one chain moves.
#[derive(Serialize, Deserialize)]
pub struct ChainState {
    position: Vec<f64>,
    log_density: f64,
    step_size: f64,
    rng: Rng,
    evaluations: u64,
}

impl Checkpoint {
    /// The chains must share their metric and their coordinates.
    pub(crate) fn of<D: Density>(chains: &[Chain<D>], course: &Course) -> Self {
        let first = &chains[0].hamiltonian;
        Self {
            chains: chains.iter().map(ChainState::of).collect(),
            course: course.clone(),
            metric: Metric::clone(&first.metric),
            centring: first.density.centring.evidence(),
            shape: shape(&first.density.written),
        }
    }

    pub(crate) fn restore<D: Density>(&self, chains: &mut [Chain<D>], recentres: bool) -> Result<(), Error<D::Error>> {
        if chains.len() != self.chains.len() || shape(&chains[0].hamiltonian.density.written) != self.shape {
            return Err(Error::Changed);
        }
        let metric = Arc::new(self.metric.clone());
        for (chain, state) in chains.iter_mut().zip(&self.chains) {
            let density = &mut chain.hamiltonian.density;
            if recentres {
                density.centring = Centring::from_evidence(&density.written.hierarchy(), self.centring.iter().cloned());
            }
            chain.hamiltonian.metric = metric.clone();
            chain.move_to(&state.position)?;
            // Another processor may round differently.
            let gap = (chain.nuts.current().log_density - state.log_density).abs();
            if gap > 1e-8 * (1.0 + state.log_density.abs()) {
                return Err(Error::Changed);
            }
            (chain.step_size, chain.rng) = (state.step_size, state.rng.clone());
            chain.hamiltonian.evaluations = state.evaluations;
        }
        Ok(())
    }
}

impl ChainState {
    pub(crate) fn of<D: Density>(chain: &Chain<D>) -> Self {
        Self {
            position: chain.position().to_vec(),
            log_density: chain.nuts.current().log_density,
            step_size: chain.step_size,
            rng: chain.rng.clone(),
            evaluations: chain.hamiltonian.evaluations,
        }
    }
}

/// The sizes that bound every index in a checkpoint.
fn shape(density: &impl Density) -> [usize; 2] {
    [density.dimension(), density.hierarchy().formulas.len()]
}
