//! Compiles ppl's IR to native code with Cranelift: [`Native`] for a function as written, [`NativePlan`] for a plan.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

mod code;
mod emit;
mod function;
mod plan;

pub use function::{Instance, Native};
pub use plan::{NativePlan, PlanInstance};
