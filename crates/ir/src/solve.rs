//! Runs a solver on a function of the module, for the interpreter and for compiled code alike.

use std::sync::Arc;

use ppl_math::{Matrix, PRODUCT};
use ppl_solve::{Evaluation, Failure, Method, Pattern, Problem, Slopes, Solver, Stopped, System};

use crate::{Buffer, FunctionId, Runtime, Span, Stop, Tape};

/// How many solvers may run within one another.
pub const MAX_SOLVER_DEPTH: usize = 32;

#[derive(Clone, Debug)]
pub struct Solve {
    /// What the program calls it.
    pub name: &'static str,
    pub method: Method,
    /// A function of the buffers `(inputs, outputs)`, which nothing but a solver calls.
    pub system: FunctionId,
    pub form: SystemForm,
    /// Exactly the inputs of a [`Problem`].
    pub inputs: Buffer,
    /// Already allocated, and exactly as long as the results.
    pub results: Buffer,
    /// In differentiated code, the slots of the inputs and of the results.
    pub slots: Option<[Buffer; 2]>,
    pub span: Span,
}

/// How a system gives its slopes.
#[derive(Clone, Debug)]
pub enum SystemForm {
    Plain,
    /// It records them, and takes `(inputs, input slots, outputs, output slots)`.
    Taped,
    /// It writes these after its values.
    Linearised(Arc<Pattern>),
}

/// What runs the system.
pub trait Host {
    fn runtime(&mut self) -> &mut Runtime;

    /// The function takes each of `inputs`, then each of `outputs`.
    fn call<const N: usize>(&mut self, inputs: [&[f64]; N], outputs: [&mut [f64]; N]) -> Result<(), Stop>;
}

/// Why a solver gave no results.
pub enum Halt {
    System(Stop),
    Solver(Failure),
    TooDeep,
}

/// The memory of one running solver.
#[derive(Default)]
pub struct Workspace {
    solver: Solver,
    /// While the solver runs, this holds its caller's tape.
    tape: Tape,
    sweeps: Sweeps,
    column_slots: Vec<f64>,
}

#[derive(Default)]
struct Sweeps {
    input_slots: Vec<f64>,
    output_slots: Vec<f64>,
    /// The input in each slot, and its adjoint.
    inputs: Vec<u32>,
    adjoints: Vec<f64>,
}

impl Solve {
    pub fn run(
        &self,
        host: &mut impl Host,
        inputs: &[f64],
        results: &mut [f64],
        slots: Option<(&[f64], &mut [f64])>,
    ) -> Result<(), Halt> {
        let runtime = host.runtime();
        if runtime.solver_depth == MAX_SOLVER_DEPTH {
            return Err(Halt::TooDeep);
        }
        runtime.solver_depth += 1;
        let mut workspace = runtime.workspaces.pop().unwrap_or_default();
        let Workspace { solver, tape, sweeps, column_slots } = &mut workspace;
        std::mem::swap(&mut runtime.tape, tape);
        let mut system = Hosted { host, form: &self.form, sweeps, stop: Stop::Rejected };
        let varies = |input: usize| slots.as_ref().is_some_and(|(slots, _)| slots[input] != 0.0);
        let outcome = solver.solve(Problem::new(self.method, inputs), &varies, &mut system, results);
        let (stop, runtime) = (system.stop, host.runtime());
        std::mem::swap(&mut runtime.tape, tape);
        if let (Ok(()), Some(slots)) = (outcome, slots) {
            record(&mut runtime.tape, &solver.slopes, results, slots, column_slots);
        }
        runtime.workspaces.push(workspace);
        runtime.solver_depth -= 1;
        outcome.map_err(|failure| if failure == Failure::Stopped { Halt::System(stop) } else { Halt::Solver(failure) })
    }
}

impl Halt {
    pub fn stop(&self) -> Stop {
        match self {
            Halt::System(stop) => *stop,
            Halt::Solver(failure) if !failure.is_fatal() => Stop::Rejected,
            _ => Stop::Fatal,
        }
    }
}

/// To the reverse sweep, the results are the product of the slopes and the inputs.
fn record(tape: &mut Tape, slopes: &Slopes, results: &[f64], slots: (&[f64], &mut [f64]), columns: &mut Vec<f64>) {
    let (input_slots, result_slots) = slots;
    result_slots.fill(0.0);
    columns.clear();
    columns.extend(slopes.columns.iter().map(|&input| input_slots[input]));
    if !columns.is_empty() {
        let matrix = Matrix { rows: results.len(), columns: columns.len(), values: &slopes.matrix };
        // The values of a factor matter only to the adjoint of the other.
        let vector = Matrix { rows: columns.len(), columns: 1, values: columns };
        tape.record_matrix(&PRODUCT, &[matrix, vector], &[&[], columns], results, result_slots);
    }
    for &(result, input, slope) in &slopes.others {
        result_slots[result] =
            tape.record([result_slots[result] as u32, input_slots[input] as u32], [1.0, slope]).into();
    }
}

struct Hosted<'a, H> {
    host: &'a mut H,
    form: &'a SystemForm,
    sweeps: &'a mut Sweeps,
    /// Why the system last stopped. A solver may try again after a rejection, but a fatal stop stands.
    stop: Stop,
}

impl<H: Host> System for Hosted<'_, H> {
    fn has_slopes(&self) -> bool {
        !matches!(self.form, SystemForm::Plain)
    }

    fn begin(&mut self, at: &mut Evaluation) {
        match self.form {
            SystemForm::Plain => {}
            SystemForm::Taped => self.sweeps.begin(at),
            SystemForm::Linearised(pattern) => {
                at.pattern.ends.clone_from(&pattern.ends);
                at.pattern.inputs.clone_from(&pattern.inputs);
                at.outputs.resize(at.equations + pattern.inputs.len(), 0.0);
            }
        }
    }

    fn evaluate(&mut self, at: &mut Evaluation, with_slopes: bool) -> Result<(), Stopped> {
        let outcome = match self.form {
            _ if self.stop == Stop::Fatal => Err(Stop::Fatal),
            SystemForm::Taped => self.sweeps.evaluate(self.host, at, with_slopes),
            _ => self.host.call([&at.inputs], [&mut at.outputs]),
        };
        outcome.map_err(|stop| {
            self.stop = stop;
            Stopped
        })
    }
}

impl Sweeps {
    fn begin(&mut self, at: &Evaluation) {
        self.inputs.clear();
        self.input_slots.clear();
        for (input, &column) in at.columns.iter().enumerate() {
            let varies = column != 0 || at.state.contains(&input);
            self.inputs.extend(varies.then_some(input as u32));
            self.input_slots.push(if varies { self.inputs.len() as f64 } else { 0.0 });
        }
        self.output_slots.resize(at.equations, 0.0);
        self.adjoints.resize(self.inputs.len(), 0.0);
    }

    /// Sweeps back once for each equation.
    #[inline(never)]
    fn evaluate(&mut self, host: &mut impl Host, at: &mut Evaluation, with_slopes: bool) -> Result<(), Stop> {
        host.runtime().tape.restart(self.inputs.len());
        at.outputs.truncate(at.equations);
        at.pattern.inputs.clear();
        host.call([&at.inputs, &self.input_slots], [&mut at.outputs, &mut self.output_slots])?;
        for (end, &slot) in at.pattern.ends.iter_mut().zip(&self.output_slots) {
            if with_slopes {
                self.adjoints.fill(0.0);
                host.runtime().tape.sweep(&[slot], &[1.0], &mut self.adjoints);
                for (&input, &slope) in self.inputs.iter().zip(&self.adjoints).filter(|(_, slope)| **slope != 0.0) {
                    at.pattern.inputs.push(input);
                    at.outputs.push(slope);
                }
            }
            *end = at.pattern.inputs.len() as u32;
        }
        Ok(())
    }
}
