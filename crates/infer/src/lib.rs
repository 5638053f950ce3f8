//! Inference algorithms over a differentiable density.

/// A log density on unconstrained space.
pub trait Density {
    /// A fault that stops the run, such as an index out of range.
    type Error: Send;

    fn dimension(&self) -> usize;

    /// The log density at `position`, with its gradient written to `gradient`.
    /// A rejected point is `Ok(f64::NEG_INFINITY)`; any value or gradient that is not finite counts as one.
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Self::Error>;
}
