//! Summaries and convergence diagnostics of draws.
//!
//! The diagnostics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and equal ArviZ's.

mod importance;
mod mixing;
mod ranks;
mod summary;
mod sums;
mod trouble;

pub use importance::Importance;
pub use mixing::energy_fraction;
pub use summary::{Interval, IntervalKind, Summary, summarise};
pub use trouble::{Gathering, Mode, gathering, modes};
