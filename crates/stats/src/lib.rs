//! Summaries and convergence diagnostics of draws.
