//! Solvers for ordinary differential equations, roots and integrals, each with the slopes of its results.
//!
//! A problem is one run of reals, its *inputs*:
//!
//! ```text
//! size of the state, number of times, three controls, state..., times..., arguments...
//! ```
//!
//! | Problem | State | Times | Controls | The [`System`] takes |
//! | --- | --- | --- | --- | --- |
//! | ODE | Initial | Initial, then of the results | Relative and absolute tolerance, steps | `t, size, state, arguments` |
//! | Root | A guess | None | Step and function tolerance, steps | `size, state, arguments` |
//! | Integral | None | The limits | Relative tolerance, unused, refinements | `x, xc, 0, arguments` |

mod failure;
mod ode;
mod quadrature;
mod root;
mod system;
#[cfg(test)]
mod tests;

pub use failure::Failure;
pub use system::{Evaluation, Pattern, Stopped, System};

/// How many inputs come before the state.
pub const HEADER: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Dormand-Prince, which interpolates its results.
    RungeKutta,
    /// The same, with a step that ends at each time.
    RungeKuttaWithStops,
    /// Dormand-Prince until the problem proves stiff, and from there backward differences.
    Stiff,
    /// Newton's method with a line search.
    Newton,
    /// Powell's dogleg.
    Dogleg,
    /// Double-exponential quadrature.
    Quadrature,
}

impl Method {
    /// How many of the system's inputs come before the size of the state.
    pub fn leading_inputs(self) -> usize {
        match self {
            Method::Newton | Method::Dogleg => 0,
            Method::RungeKutta | Method::RungeKuttaWithStops | Method::Stiff => 1,
            Method::Quadrature => 2,
        }
    }
}

/// The inputs of a problem, in their parts.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub method: Method,
    pub controls: [f64; 3],
    pub state: &'a [f64],
    pub times: &'a [f64],
    pub arguments: &'a [f64],
}

impl<'a> Problem<'a> {
    pub fn new(method: Method, inputs: &'a [f64]) -> Self {
        let (&[size, count, controls @ ..], rest) = inputs.split_first_chunk::<HEADER>().expect("there is a header");
        let (state, rest) = rest.split_at(size as usize);
        let (times, arguments) = rest.split_at(count as usize);
        Self { method, controls, state, times, arguments }
    }

    /// How many values its system gives.
    pub fn equations(&self) -> usize {
        if self.method == Method::Quadrature { 1 } else { self.state.len() }
    }

    /// Roughly the nanoseconds that an ordinary one takes, given those of one evaluation of its system.
    pub fn cost(&self, evaluation: f64, sensitivities: usize) -> f64 {
        let (size, width) = (self.equations() as f64, 1.0 + sensitivities as f64);
        match self.method {
            Method::Newton | Method::Dogleg => 12.0 * (evaluation + 100.0 + size.powi(3)),
            Method::Quadrature => 150.0 * (evaluation + 10.0 + width),
            _ => {
                let steps = 3.0 * 1e-14f64.max(self.controls[0]).powf(-0.2) + self.times.len() as f64;
                6.0 * steps * (evaluation + 8.0 + 3.0 * size * (width / 8.0).ceil())
            }
        }
    }

    fn first_time(&self) -> usize {
        HEADER + self.state.len()
    }

    fn first_argument(&self) -> usize {
        self.first_time() + self.times.len()
    }
}

/// The slopes of the results in the inputs that vary.
#[derive(Default)]
pub struct Slopes {
    /// The input that each column stands for. The arguments come first.
    pub columns: Vec<usize>,
    /// One row per result.
    pub matrix: Vec<f64>,
    /// Slopes in inputs that only a few results depend on: each result, input and slope.
    pub others: Vec<(usize, usize, f64)>,
}

/// Keeps its memory from one problem to the next.
#[derive(Default)]
pub struct Solver {
    /// Those of the last problem.
    pub slopes: Slopes,
    evaluation: Evaluation,
    ode: ode::Memory,
    root: root::Memory,
    sums: Vec<quadrature::Sum>,
}

impl Solver {
    /// `varies` says which inputs need slopes. If any does, the system must have its own.
    pub fn solve(
        &mut self,
        problem: Problem,
        varies: &dyn Fn(usize) -> bool,
        system: &mut dyn System,
        results: &mut [f64],
    ) -> Result<(), Failure> {
        let Self { slopes, evaluation, .. } = self;
        slopes.columns.clear();
        slopes
            .columns
            .extend((problem.first_argument()..).take(problem.arguments.len()).filter(|&input| varies(input)));
        slopes.matrix.clear();
        slopes.others.clear();
        evaluation.begin(&problem, &slopes.columns);
        system.begin(evaluation);
        let mut caller = system::Caller { system, at: evaluation };
        match problem.method {
            Method::Newton | Method::Dogleg => root::solve(&problem, &mut caller, &mut self.root, results, slopes),
            Method::Quadrature => quadrature::integrate(&problem, varies, &mut caller, &mut self.sums, results, slopes),
            _ => ode::integrate(&problem, varies, caller, &mut self.ode, results, slopes),
        }
    }
}
