//! Inference algorithms over a differentiable density.

pub mod approximate;
mod centring;
mod chain;
mod checkpoint;
mod fisher;
mod hamiltonian;
pub mod lbfgs;
mod metric;
mod nuts;
mod sample;
mod settings;
mod start;
mod step_size;
mod stuck;
mod warmup;
mod window;

use std::sync::Arc;

use ppl_math::hierarchy::Hierarchy;

pub use chain::Draw;
pub use checkpoint::{ChainState, Checkpoint};
pub use sample::{Sampler, Sink, Stream};
pub use settings::{Adaptation, MetricKind, Settings};
pub use warmup::{Restart, Tuning};

/// The deepest tree that [`Settings::max_depth`] may ask for.
pub const MAX_DEPTH: u32 = 25;

pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A log density on unconstrained space.
pub trait Density {
    /// A fault that stops the run, such as an index out of range.
    type Error: Send;

    fn dimension(&self) -> usize;

    /// Roughly the nanoseconds that one evaluation takes. It must be counted, not timed: the draws depend on it.
    fn cost(&self) -> f64 {
        20.0 + 5.0 * self.dimension() as f64
    }

    /// The location-scale hierarchies among the coordinates, which the sampler may reparameterise.
    fn hierarchy(&self) -> Arc<Hierarchy> {
        Arc::default()
    }

    /// How many minibatches the observations are split into, and the observations in all. The mean of the batches'
    /// densities is the whole one.
    fn batches(&self) -> (usize, usize) {
        (1, 1)
    }

    /// Makes [`Self::evaluate`] use one minibatch, or with `None` all the data.
    fn select_batch(&mut self, _batch: Option<usize>) {}

    /// The log density at `position`, with its gradient written to `gradient`.
    /// A rejected point is `Ok(f64::NEG_INFINITY)`; any value or gradient that is not finite counts as one.
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Self::Error>;
}

/// Why a chain cannot go on.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error<E> {
    #[error(transparent)]
    Density(#[from] E),
    /// `position` is the first of the rejected points.
    #[error("none of {tries} random starting points has a finite log density and gradient")]
    NoStart { tries: usize, position: Vec<f64> },
    /// `coordinate` is the one that ran furthest, to reach `position`.
    #[error("the posterior is improper: a parameter ran off to infinity")]
    Improper { coordinate: usize, position: Vec<f64> },
    #[error("the inverse metric is not a positive diagonal, or a positive definite matrix, of size {dimension}")]
    Metric { dimension: usize },
    #[error("the model or its data has changed since the checkpoint was made")]
    Changed,
    #[error("no Gaussian fits the posterior: the model rejects most points near the best that was found")]
    Cornered { position: Vec<f64> },
}
