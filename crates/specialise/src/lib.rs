//! Specialises ppl's IR to its data.
//!
//! 1. [`trace`] runs the program once with the data concrete and the parameters symbolic. What is left is the
//!    arithmetic that depends on parameters, with no loops, indices or branches, however the program was written.
//! 2. [`simplify`] shares equal expressions and rewrites sums by their algebra, which merges repeated rows and collapses
//!    sums of squares.
//! 3. [`schedule`] finds the rows that do the same work, and makes kernels of them.

mod account;
mod batches;
mod graph;
mod hierarchy;
mod schedule;
mod simplify;
mod trace;

use ppl_ir::plan::Plan;
use ppl_ir::{Function, FunctionId, Global, Module, Span};
use ppl_math::hierarchy::Hierarchy;

pub use account::Treatment;
pub use batches::{Dependence, batched};

pub struct Specialised {
    pub plan: Plan,
    /// The statements that run as written, in the plan's numbering.
    pub outlined: Vec<Outlined>,
    /// What outlined solvers call. These are to be added to the module first, in order.
    pub systems: Vec<Function>,
    /// The given globals, then the constants of the outlined statements.
    pub globals: Vec<Global>,
    /// Whether the plan may give negative infinity where the true log density is finite.
    pub may_underflow: bool,
    /// What became of each statement.
    pub treatments: Vec<(Span, Treatment)>,
    pub hierarchy: Hierarchy,
}

pub struct Outlined {
    /// A function of the buffers `(inputs, outputs)`, to be added to the module.
    pub function: Function,
    /// An earlier one whose code will serve.
    pub twin: Option<usize>,
    pub span: Span,
    pub reason: Obstacle,
}

/// Why a statement runs as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// An index, a size or the length of a loop depends on a parameter.
    Shape,
    /// Whether the run stops with an error depends on a parameter.
    Failure,
    /// Whether a function calls itself depends on a parameter.
    Recursion,
    Print,
    /// It runs for too long to be evaluated row by row.
    Length,
    /// It calls a solver, whose system is straight-line code.
    Solver,
    /// It calls a solver, whose system cannot be.
    System,
}

/// Why there is no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// With this data, every point is rejected or stops the run.
    Impossible,
    /// The whole function has to run as written.
    AsWritten(Obstacle),
}

/// `entry` takes a position of `dimension` reals, and a buffer in which it leaves the target.
pub fn specialise(
    module: &Module,
    globals: &[Global],
    entry: FunctionId,
    dimension: usize,
) -> Result<Specialised, Refusal> {
    let trace::Traced { mut trace, mut sites, outlined, systems, priors, globals } =
        trace::trace(module, globals, entry, dimension)?;
    let hierarchy = hierarchy::find(&mut trace, &priors, dimension);
    let may_underflow = trace.may_underflow;
    trace.close();
    let (graph, roots) = simplify::simplify(trace, &mut sites);
    let plan = schedule::schedule(graph, roots, &mut sites);
    let treatments = account::account(module.function(entry), &sites, &outlined, &plan);
    Ok(Specialised { plan, outlined, systems, globals, may_underflow, treatments, hierarchy })
}
