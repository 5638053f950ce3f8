//! A solver's call becomes a small outlined function, which all calls with the same system share.
//! Unlike an outlined statement, it may lie under a branch on a parameter, and in a loop of any length.

use std::sync::Arc;

use ppl_ir::plan::Callee;
use ppl_ir::{Builder, Function, FunctionId, Interpreter, Kind, Op, Reg, Solve, Stmt, Var};
use ppl_solve::{HEADER, Method, Problem};
use rustc_hash::{FxHashMap, FxHashSet};

use super::range::Range;
use super::record::symbol;
use super::{Stop, Tracing, system};
use crate::{Obstacle, Outlined};

/// The most straight-line systems in a plan. Calls beyond them run their system as written.
const MAX_SYSTEMS: usize = 64;

/// A problem on data alone is solved here if it takes no more loop iterations and calls than this.
const DATA_FUEL: u64 = 5_000_000;

/// The guard, the violations so far, the last outlined statement, and the numbers of inputs and of results.
const PREFACE: usize = 5;

#[derive(Default)]
pub struct Solves {
    /// They follow the module's functions.
    pub systems: Vec<Function>,
    /// Whether this is the trace of a system, which cannot hold a call.
    pub is_within_system: bool,
    by_text: FxHashMap<String, FunctionId>,
    /// The systems that have once failed to become straight-line code.
    as_written: FxHashSet<FunctionId>,
    /// The first outlined function that runs each.
    first_calls: FxHashMap<(FunctionId, Method), usize>,
    /// The sum of so many violations. A solver waits for them, since a check may be there to spare it a hopeless problem.
    violations: (f64, usize),
}

pub fn call(machine: &mut Tracing, solve: &Solve) -> Result<(), Stop> {
    if machine.module.prints(solve.system) {
        return Err(Stop::Obstacle(Obstacle::Print));
    }
    machine.semantics.at_place(solve);
    let inputs = machine.contents(solve.inputs).to_vec();
    let mut results = machine.contents(solve.results).to_vec();
    let is_solved = inputs.iter().all(|&value| symbol(value).is_none()) && {
        let mut interpreter = Interpreter::new(machine.module, machine.globals.clone()).with_fuel(DATA_FUEL);
        interpreter.solve(solve, &inputs, &mut results).is_ok()
    };
    if !is_solved && machine.semantics.solves.is_within_system {
        return Err(Stop::Obstacle(Obstacle::System));
    } else if !is_solved {
        results = outline(machine, solve, inputs, results.len());
    }
    results.into_iter().enumerate().for_each(|(i, value)| machine.store(solve.results, i, value));
    Ok(())
}

fn outline(machine: &mut Tracing, solve: &Solve, mut inputs: Vec<f64>, count: usize) -> Vec<f64> {
    let (system, reason, evaluation) = match straighten(machine, solve, &mut inputs) {
        Some((system, operations)) => (system, Obstacle::Solver, 0.5 * operations as f64),
        None => (solve.system, Obstacle::System, 3.0 * machine.module.function(solve.system).registers.len() as f64),
    };
    let varies: Vec<f64> = inputs.iter().map(|&value| f64::from(symbol(value).is_some())).collect();
    let cost = Problem::new(solve.method, &inputs).cost(evaluation, varies[HEADER..].iter().sum::<f64>() as usize);

    let tracer = &mut machine.semantics;
    let (violations, seen) = tracer.solves.violations;
    let unseen = tracer.trace.violations[seen..].to_vec();
    let violations = unseen.into_iter().fold(violations, |sum, violation| tracer.trace.add(sum, violation));
    tracer.solves.violations = (violations, tracer.trace.violations.len());
    let preface: [f64; PREFACE] = [tracer.guard, violations, tracer.order.previous, inputs.len() as f64, count as f64];
    let values = [&preface[..], &inputs, &varies].concat();

    let number = tracer.outlined.len();
    let first = *tracer.solves.first_calls.entry((system, solve.method)).or_insert(number);
    let (function, twin) = (wrapper(Solve { system, ..solve.clone() }), (first != number).then_some(first));
    tracer.outlined.push(Outlined { function, twin, span: tracer.span, reason });
    let (callee, shape) = (Callee::Solver { outlined: number, cost: cost as u32 }, [1, values.len() as u32]);
    let mut results = tracer.trace.call(callee, vec![(values, shape)], 1 + count, Range::FINITE);
    // This zero keeps the call, which may reject the point, even if nothing uses its results.
    tracer.trace.factors.push(results.remove(0));
    results
}

/// Gives the system in straight-line form, with its size, and replaces the arguments by those that it reads.
fn straighten(machine: &mut Tracing, solve: &Solve, inputs: &mut Vec<f64>) -> Option<(FunctionId, usize)> {
    if machine.semantics.solves.as_written.contains(&solve.system) {
        return None;
    }
    let problem = Problem::new(solve.method, inputs);
    let straight = system::straighten(machine, solve.system, &problem);
    let (solves, first) = (&mut machine.semantics.solves, machine.module.functions.len());
    let Some((function, arguments)) = straight else {
        solves.as_written.insert(solve.system);
        return None;
    };
    let (text, size) = (function.to_string(), function.body.len());
    if !solves.by_text.contains_key(&text) && solves.systems.len() < MAX_SYSTEMS {
        solves.by_text.insert(text.clone(), FunctionId((first + solves.systems.len()) as u32));
        solves.systems.push(function);
    }
    let system = *solves.by_text.get(&text)?;
    inputs.truncate(inputs.len() - problem.arguments.len());
    inputs.extend(arguments);
    Some((system, size))
}

/// Takes the preface, the problem's inputs, and for each of them whether it varies. Gives a zero, then the results,
/// which are zeros too where the call is not reached.
fn wrapper(solve: Solve) -> Function {
    let mut builder = Builder::new(solve.name);
    let [given, outputs] = [builder.buffer(), builder.buffer()];
    builder.function.parameters = vec![Var::Buffer(given), Var::Buffer(outputs)];
    let [guard, violations, length, count] = [0, 1, 3, 4].map(|place| {
        let index = builder.int(place);
        builder.load(Kind::Int, given, index)
    });
    let [inputs, results] = [length, count].map(|length| builder.allocate(length, 0.0));
    let (one, preface, zero) = (builder.int(1), builder.int(PREFACE as i64), builder.real(0.0));
    each(&mut builder, length, |builder, index| {
        let place = builder.op(Op::Add, &[index, preface]);
        let flag = builder.op(Op::Add, &[place, length]);
        let (value, varies) = (builder.load(Kind::Real, given, place), builder.load(Kind::Int, given, flag));
        let constant = builder.op(Op::Detach, &[value]);
        let value = builder.op(Op::Select, &[varies, value, constant]);
        builder.store(inputs, index, value);
    });
    let is_sound = builder.op(Op::Not, &[violations]);
    let condition = builder.op(Op::And, &[guard, is_sound]);
    let then = Box::new([Stmt::Solve(Arc::new(Solve { inputs, results, ..solve }))]);
    builder.push(Stmt::If { condition, then, otherwise: Box::new([]) });
    builder.store(outputs, Reg::ZERO, zero);
    each(&mut builder, count, |builder, index| {
        let (value, place) = (builder.load(Kind::Real, results, index), builder.op(Op::Add, &[index, one]));
        builder.store(outputs, place, value);
    });
    builder.finish()
}

fn each(builder: &mut Builder, end: Reg, body: impl FnOnce(&mut Builder, Reg)) {
    let counter = builder.temporary(Kind::Int);
    builder.open();
    body(builder, counter);
    let body = builder.close().into();
    builder.push(Stmt::For { counter, start: Reg::ZERO, end, body });
}
