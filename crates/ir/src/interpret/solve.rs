//! Runs a solver on an interpreted system, and explains its failures.

use super::{Interpreter, Outcome, Plain, Report};
use crate::machine::Machine;
use crate::{FunctionId, Halt, Host, MAX_SOLVER_DEPTH, Runtime, Solve, Stop};

impl Interpreter<'_> {
    /// Runs one statement on these inputs, in place of its buffers.
    pub fn solve(&mut self, solve: &Solve, inputs: &[f64], results: &mut [f64]) -> Result<(), Report> {
        run(&mut self.machine, solve, inputs, results, None).map_err(|report| *report)
    }
}

pub(super) fn statement<'m>(machine: &mut Machine<'m, Plain<'m>>, solve: &Solve) -> Outcome {
    let [inputs, mut results] = [solve.inputs, solve.results].map(|buffer| machine.contents(buffer).to_vec());
    let mut slots = solve.slots.map(|buffers| buffers.map(|buffer| machine.contents(buffer).to_vec()));
    let borrowed = slots.as_mut().map(|[inputs, results]| (&inputs[..], &mut results[..]));
    run(machine, solve, &inputs, &mut results, borrowed)?;
    let slots = solve.slots.zip(slots).map(|([_, buffer], [_, values])| (buffer, values));
    for (buffer, values) in slots.into_iter().chain([(solve.results, results)]) {
        values.into_iter().enumerate().for_each(|(i, value)| machine.store(buffer, i, value));
    }
    Ok(())
}

fn run<'m>(
    machine: &mut Machine<'m, Plain<'m>>,
    solve: &Solve,
    inputs: &[f64],
    results: &mut [f64],
    slots: Option<(&[f64], &mut [f64])>,
) -> Outcome {
    // A solver may pass through densities that are not finite, and recover.
    let explaining = std::mem::replace(&mut machine.semantics.explaining, false);
    let mut host = Interpreted { machine, system: solve.system, report: None };
    let outcome = solve.run(&mut host, inputs, results, slots);
    host.machine.semantics.explaining = explaining;
    outcome.map_err(|halt| {
        let message = match halt {
            Halt::System(_) => return host.report.expect("the system was stopped"),
            Halt::Solver(failure) => format!("`{}` {failure}", solve.name),
            Halt::TooDeep => format!("solvers are nested more than {MAX_SOLVER_DEPTH} deep"),
        };
        Report::new(halt.stop(), message, Some(solve.span)).into()
    })
}

struct Interpreted<'a, 'm> {
    machine: &'a mut Machine<'m, Plain<'m>>,
    system: FunctionId,
    report: Option<Box<Report>>,
}

impl Host for Interpreted<'_, '_> {
    fn runtime(&mut self) -> &mut Runtime {
        &mut self.machine.semantics.runtime
    }

    fn call<const N: usize>(&mut self, inputs: [&[f64]; N], mut outputs: [&mut [f64]; N]) -> Result<(), Stop> {
        self.machine.call_on(self.system, &inputs, &mut outputs).map_err(|report| self.report.insert(report).stop)
    }
}
