//! Inference algorithms over a differentiable density.
