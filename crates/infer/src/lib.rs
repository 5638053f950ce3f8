//! Inference algorithms over a differentiable density.

mod adapt;
mod chain;
mod hamiltonian;
mod nuts;
mod sample;
mod start;

pub use chain::{Chain, Draw};
pub use sample::{Settings, Sink, Stream, sample};

/// The deepest tree that [`Settings::max_depth`] may ask for.
pub const MAX_DEPTH: u32 = 25;

pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A log density on unconstrained space.
pub trait Density {
    /// A fault that stops the run, such as an index out of range.
    type Error: Send;

    fn dimension(&self) -> usize;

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
    #[error("the posterior is improper: a chain ran off to infinity")]
    Improper { coordinate: usize, position: Vec<f64> },
}
