//! Summaries and convergence diagnostics of draws.
//!
//! The diagnostics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and equal ArviZ's.

mod bridge;
mod importance;
mod loo;
mod mixing;
mod ranks;
mod sensitivity;
mod summary;
mod sums;
mod trouble;
mod uniformity;

pub use bridge::{Evidence, bridge};
pub use importance::Importance;
pub use loo::{LogSum, Loo, Pointwise, stacking_weights, total_with_error};
pub use mixing::{autocorrelations, effective_draws, energy_fraction};
pub use sensitivity::PowerScaling;
pub use summary::{Interval, IntervalKind, Summary, describe, quantile, summarise};
pub use trouble::{Gathering, Mode, gathering, modes};
pub use uniformity::uniformity;
