//! The intermediate representation of ppl, with its printer, verifier and interpreter.
//!
//! It has two forms, which share their scalar operations ([`Op`] and the primitives):
//!
//! - A [`Module`] is the program as written: functions of structured loops and branches over scalar registers and flat
//!   buffers. It has no containers, no `break` and no `return`; lowering has turned them into loops and flags.
//! - A [`plan::Plan`] is the program specialised to its data: a list of kernels, each of which does the same
//!   straight-line work for every one of its rows.

mod builder;
mod interpret;
pub mod machine;
mod module;
mod op;
pub mod plan;
mod print;
mod runtime;
mod solve;
mod tape;
mod verify;

pub use builder::{Builder, pad};
pub use interpret::{Inputs, Interpreter, Report};
pub use module::*;
pub use op::Op;
pub use runtime::{
    Differentiable, MAX_BUFFER_LENGTH, MAX_CALL_DEPTH, MAX_STACK_BYTES, MAX_WORKING_LENGTH, Runtime, Stop,
    stack_position,
};
pub use solve::{Halt, Host, MAX_SOLVER_DEPTH, Solve, SystemForm};
pub use tape::{MAX_TAPE_LENGTH, Tape, Taped, TapedFunction};
pub use verify::verify;
