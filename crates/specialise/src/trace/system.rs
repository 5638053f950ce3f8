//! Traces a solver's system on its own, and writes the trace out as straight-line code.
//!
//! The code reads its constants from the arguments, so calls that differ only in their data have the same code.
//! An argument that the system ignores is dropped, and costs no sensitivity.

use ppl_ir::machine::Machine;
use ppl_ir::plan::{Callee, Routine};
use ppl_ir::{Buffer, Builder, Failure, Function, FunctionId, Kind, Op, Reg, Span, Stmt, Var};
use ppl_math::PRODUCT;
use ppl_solve::Problem;
use rustc_hash::FxHashMap;

use super::range::Range;
use super::record::{Form, Trace, symbol};
use super::{Tracer, Tracing};

/// The most loop iterations that may make a system's trace, and the most registers in its code.
const MAX_ITERATIONS: u64 = 200_000;
const MAX_REGISTERS: usize = 12_000;

/// The code, and the values in the outer trace that it takes as its arguments.
pub fn straighten(outer: &Tracing, system: FunctionId, problem: &Problem) -> Option<(Function, Vec<f64>)> {
    let mut tracer = Tracer::new(outer.module.function(system), FxHashMap::default(), MAX_ITERATIONS);
    tracer.solves.is_within_system = true;
    let mut sources = Vec::new();
    let mut input = |source, range| {
        sources.push(source);
        tracer.trace.push(Form::Input, &[], range)
    };
    // The second input of an integrand may be NaN.
    let leading = problem.method.leading_inputs();
    let mut inputs: Vec<f64> =
        (0..leading).map(|i| input(Source::Leading(i), [Range::FINITE, Range::ANY][i])).collect();
    inputs.push(problem.state.len() as f64);
    inputs.extend((leading + 1..).take(problem.state.len()).map(|place| input(Source::State(place), Range::FINITE)));
    let (first_argument, mut symbols) = (inputs.len(), FxHashMap::default());
    inputs.extend(problem.arguments.iter().map(|&value| match symbol(value) {
        None => value,
        Some(number) => {
            *symbols.entry(number).or_insert_with(|| input(Source::Argument(value), outer.semantics.trace.range(value)))
        }
    }));

    let mut machine = Machine::new(outer.module, outer.globals.clone(), tracer);
    machine.fuel = MAX_ITERATIONS;
    machine.enter(system, &[&inputs, &vec![0.0; problem.equations()]]).ok()?;
    let trace = &machine.semantics.trace;
    if trace.may_underflow {
        return None;
    }
    let mut builder = Builder::new("system");
    let buffers = [builder.buffer(), builder.buffer()];
    builder.function.parameters = buffers.map(Var::Buffer).into();
    let written = FxHashMap::default();
    let mut writer =
        Writer { trace, builder, inputs: buffers[0], sources, first_argument, arguments: Vec::new(), written };
    let values = &machine.memory[inputs.len()..][..problem.equations()];
    for number in needed(trace, values.iter().chain(&trace.violations))? {
        let reg = writer.operation(number).filter(|_| writer.builder.function.registers.len() < MAX_REGISTERS)?;
        writer.written.insert(number, reg);
    }
    for &violation in &trace.violations {
        let fails = writer.truth(violation);
        let failure = Box::new(Failure { fatal: false, span: Span::default(), message: Vec::new() });
        let condition = writer.builder.op(Op::Not, &[fails]);
        writer.builder.push(Stmt::Check { condition, failure });
    }
    for (&value, index) in values.iter().zip(0..) {
        let (value, index) = (writer.real(value), writer.builder.int(index));
        writer.builder.store(buffers[1], index, value);
    }
    Some((writer.builder.finish(), writer.arguments))
}

/// The operations that lead to `roots`, in order. `None` if there are too many.
fn needed<'t>(trace: &Trace, roots: impl Iterator<Item = &'t f64>) -> Option<Vec<usize>> {
    let (mut is_needed, mut pending) = (vec![false; trace.operations.len()], roots.copied().collect::<Vec<f64>>());
    let mut numbers = Vec::new();
    while let Some(value) = pending.pop() {
        let Some(number) = symbol(value).filter(|&number| !std::mem::replace(&mut is_needed[number], true)) else {
            continue;
        };
        numbers.push(number);
        match trace.operations[number].form {
            Form::Row | Form::Output => pending.extend(factors(trace, number)?.into_iter().flatten()),
            _ => pending.extend(trace.operands(&trace.operations[number])),
        }
        if numbers.len() + pending.len() > MAX_REGISTERS {
            return None;
        }
    }
    numbers.sort_unstable();
    Some(numbers)
}

/// The pairs whose products add up to an element of a matrix product. No other routine can be written out.
fn factors(trace: &Trace, number: usize) -> Option<Vec<[f64; 2]>> {
    let [whole, part] = trace.operations[number].operands.map(|operand| operand as usize);
    let pairs: Vec<[f64; 2]> = if trace.operations[number].form == Form::Row {
        trace.products[whole].row(part).zip(&trace.products[whole].vector).map(|(a, &b)| [a, b]).collect()
    } else {
        let call = Some(&trace.calls[whole]).filter(|call| call.callee == Callee::Matrix(Routine(&PRODUCT)))?;
        let [(left, _), (right, shape)] = &call.operands[..] else { return None };
        let [inner, columns] = shape.map(|size| size as usize);
        (0..inner).map(|k| [left[part / columns * inner + k], right[k * columns + part % columns]]).collect()
    };
    Some(pairs.into_iter().filter(|pair| !pair.contains(&0.0)).collect())
}

/// What an input of the trace is.
#[derive(Clone, Copy)]
enum Source {
    /// No solver needs a slope in these.
    Leading(usize),
    State(usize),
    Argument(f64),
}

struct Writer<'t> {
    trace: &'t Trace,
    builder: Builder,
    inputs: Buffer,
    sources: Vec<Source>,
    first_argument: usize,
    arguments: Vec<f64>,
    written: FxHashMap<usize, Reg>,
}

impl Writer<'_> {
    fn operation(&mut self, number: usize) -> Option<Reg> {
        let operation = &self.trace.operations[number];
        let operands = self.trace.operands(operation);
        Some(match operation.form {
            Form::Input => match self.sources[number] {
                Source::Leading(place) => self.load(place, false),
                Source::State(place) => self.load(place, true),
                Source::Argument(value) => self.argument(value),
            },
            Form::Op(op) => {
                let is_condition = |i| matches!(op, Op::And | Op::Or | Op::Not) || op == Op::Select && i == 0;
                let operand = |i| if is_condition(i) { self.truth(operands[i]) } else { self.real(operands[i]) };
                let operands: Vec<Reg> = (0..op.arity()).map(operand).collect();
                self.builder.op(op, &operands)
            }
            Form::Reciprocal => {
                let operands = [self.builder.real(1.0), self.real(operands[0])];
                self.builder.op(Op::Divide, &operands)
            }
            Form::Primitive(primitive) => {
                let primitive = self.trace.primitives[primitive as usize];
                let operands: Vec<Reg> = operands[..primitive.arity].iter().map(|&value| self.real(value)).collect();
                self.builder.primitive(primitive, &operands)
            }
            Form::Row | Form::Output => {
                let mut sum = None;
                for pair in factors(self.trace, number)? {
                    let pair = pair.map(|value| self.real(value));
                    let term = self.builder.op(Op::Multiply, &pair);
                    sum = Some(sum.map_or(term, |sum| self.builder.op(Op::Add, &[sum, term])));
                }
                sum.unwrap_or_else(|| self.builder.real(0.0))
            }
        })
    }

    /// The trace holds ints and conditions as reals, and the code does not.
    fn real(&mut self, value: f64) -> Reg {
        match symbol(value).map(|number| self.written[&number]) {
            Some(reg) if self.builder.kind(reg) == Kind::Int => self.builder.op(Op::ToReal, &[reg]),
            Some(reg) => reg,
            None => self.argument(value),
        }
    }

    fn truth(&mut self, value: f64) -> Reg {
        if let Some((Form::Op(op), _)) = self.trace.origin(value)
            && let Some(number) = symbol(value).filter(|_| op.is_condition())
        {
            return self.written[&number];
        }
        let operands = [self.real(value), self.builder.real(0.0)];
        self.builder.op(Op::NotEqual, &operands)
    }

    fn argument(&mut self, value: f64) -> Reg {
        self.arguments.push(value);
        self.load(self.first_argument + self.arguments.len() - 1, symbol(value).is_some())
    }

    fn load(&mut self, place: usize, has_slope: bool) -> Reg {
        let index = self.builder.int(place as i64);
        let value = self.builder.load(Kind::Real, self.inputs, index);
        if has_slope { value } else { self.builder.op(Op::Detach, &[value]) }
    }
}
