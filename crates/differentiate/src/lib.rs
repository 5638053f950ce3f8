//! Reverse-mode differentiation of ppl's IR, in both of its forms, from one table of rules.
//!
//! - [`gradient`] gives a specialised plan its reverse steps.
//! - [`tape`] makes a function as written record its slopes while it runs. A solver's system, if it is straight-line
//!   code, is differentiated forwards instead.

mod activity;
mod kernel;
mod linearise;
mod plan;
mod rules;
mod tape;

pub use plan::gradient;
pub use tape::tape;
