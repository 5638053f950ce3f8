//! Runs a module plainly. It is the oracle for compiled code, and explains its failures.

mod solve;

use std::sync::Arc;

use ppl_math::{Matrix, Primitive};

use crate::machine::{Limit, Machine, Semantics};
use crate::{
    Block, Call, FunctionId, Global, Label, MAX_CALL_DEPTH, MAX_STACK_BYTES, MAX_WORKING_LENGTH, MatrixCall, Module,
};
use crate::{Op, Phrase, Reg, Region, Runtime, Span, Stmt, Stop, TapeStmt, TapedFunction, Var};

/// Supplies a data variable, given its number and sizes, or says what is wrong with it.
pub type Inputs<'m> = &'m mut dyn FnMut(u32, &[usize]) -> Result<Vec<f64>, Report>;

/// Why an evaluation stopped.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub stop: Stop,
    /// What follows a line break is advice.
    pub message: String,
    /// The place of the problem, or failing that its statement.
    pub span: Option<Span>,
    pub limit: Option<Limit>,
}

impl Report {
    pub fn new(stop: Stop, message: String, span: Option<Span>) -> Self {
        Self { stop, message, span, limit: None }
    }
}

impl From<Limit> for Box<Report> {
    fn from(limit: Limit) -> Self {
        let message = match limit {
            Limit::CallDepth => format!(
                "calls are nested more than {MAX_CALL_DEPTH} deep, or take more than {} MiB of stack\ndoes the recursion end?",
                MAX_STACK_BYTES >> 20
            ),
            Limit::BufferLength => {
                format!("the variables in use do not fit in memory, or in the limit of {MAX_WORKING_LENGTH} elements")
            }
            Limit::Iterations => "a loop ran for too long".into(),
        };
        Box::new(Report { limit: Some(limit), ..Report::new(Stop::Fatal, message, None) })
    }
}

pub struct Interpreter<'m> {
    machine: Machine<'m, Plain<'m>>,
}

impl<'m> Interpreter<'m> {
    pub fn new(module: &'m Module, globals: Vec<Global>) -> Self {
        Self { machine: Machine::new(module, globals, Plain::default()) }
    }

    pub fn with_inputs(mut self, inputs: Inputs<'m>) -> Self {
        self.machine.semantics.inputs = Some(inputs);
        self
    }

    /// Stops with [`Limit::Iterations`] after so many loop iterations and calls.
    pub fn with_fuel(mut self, fuel: u64) -> Self {
        self.machine.fuel = fuel;
        self
    }

    /// Also stops at the first factor that is not finite, and describes it.
    pub fn explaining(mut self) -> Self {
        self.machine.semantics.explaining = true;
        self.machine.semantics.runtime.silent = true;
        self
    }

    pub fn runtime(&mut self) -> &mut Runtime {
        &mut self.machine.semantics.runtime
    }

    /// For a caller that follows the control flow by itself, and has the machine run each other statement.
    pub fn into_machine(self) -> Machine<'m, impl Semantics<'m, Stop = Box<Report>>> {
        self.machine
    }

    pub fn into_globals(self) -> Vec<Global> {
        self.machine.globals
    }

    /// Runs a function of the buffers `inputs`, then `outputs`. What it wrote before a stop is kept.
    pub fn run(&mut self, function: FunctionId, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) -> Result<(), Report> {
        self.machine.call_on(function, inputs, outputs).map_err(|report| *report)
    }
}

impl TapedFunction for (Interpreter<'_>, FunctionId) {
    fn runtime(&mut self) -> &mut Runtime {
        self.0.runtime()
    }

    fn run(&mut self, inputs: [&[f64]; 2], mut outputs: [&mut [f64]; 2]) -> Result<(), Stop> {
        self.0.run(self.1, &inputs, &mut outputs).map_err(|report| report.stop)
    }
}

#[derive(Default)]
struct Plain<'m> {
    runtime: Runtime,
    inputs: Option<Inputs<'m>>,
    explaining: bool,
    /// The first density that was not finite since the last factor.
    suspect: Option<Report>,
}

type Outcome<T = ()> = Result<T, Box<Report>>;

impl<'m> Semantics<'m> for Plain<'m> {
    type Stop = Box<Report>;

    #[inline(always)]
    fn op(&mut self, _: Reg, op: Op, operands: [f64; 3]) -> f64 {
        op.apply(operands)
    }

    fn primitive(&mut self, _: Reg, primitive: &'static Primitive, [a, b, c]: [f64; 3]) -> f64 {
        (primitive.value)(a, b, c)
    }

    fn known(value: f64) -> Outcome<f64> {
        Ok(value)
    }

    fn branch(machine: &mut Machine<'m, Self>, condition: f64, arms: [&'m [Stmt]; 2]) -> Outcome {
        machine.run(arms[usize::from(condition == 0.0)])
    }

    fn region(machine: &mut Machine<'m, Self>, region: &'m Region) -> Outcome {
        let mut outcome = machine.run(&region.body);
        match (&region.label, &mut outcome) {
            (Label::Statement(span) | Label::Library(span) | Label::Parameter { span, .. }, Err(report)) => {
                report.span.get_or_insert(*span);
            }
            (Label::Density(density), Ok(())) => {
                let plain = &machine.semantics;
                if plain.explaining && plain.suspect.is_none() && !machine.get(density.result).is_finite() {
                    let message = say(machine, &density.description)?;
                    machine.semantics.suspect = Some(Report::new(Stop::Rejected, message, Some(density.span)));
                }
            }
            _ => {}
        }
        outcome
    }

    fn call(machine: &mut Machine<'m, Self>, call: &'m Call) -> Outcome {
        machine.call(call)
    }

    fn effect(machine: &mut Machine<'m, Self>, stmt: &'m Stmt) -> Outcome {
        match stmt {
            Stmt::Primitive { to, primitive, operands, slopes: Some(wanted) } => {
                let ([a, b, c], mut slopes) = (machine.operands(*operands), [0.0; 3]);
                let mask = (0..3).filter(|&i| wanted[i].is_some()).map(|i| 1 << i).sum();
                machine.set(*to, (primitive.value_and_slopes)(a, b, c, mask, &mut slopes));
                wanted.iter().zip(slopes).for_each(|(reg, slope)| reg.iter().for_each(|&reg| machine.set(reg, slope)));
            }
            &Stmt::Draw { to, draw, operands } => {
                let parameters = machine.operands(operands);
                let value = (draw.draw)(&mut machine.semantics.runtime.rng, parameters);
                machine.set(to, value);
            }
            &Stmt::SetGlobal { global, from } => {
                let value = match from {
                    Var::Reg(reg) => Global::Scalar(machine.get(reg)),
                    Var::Buffer(buffer) => Global::Buffer(Arc::new(machine.contents(buffer).to_vec())),
                };
                value.define(&mut machine.globals, global);
            }
            Stmt::Input { global, variable, sizes } => {
                let sizes: Vec<usize> = sizes.iter().map(|&size| machine.get(size) as usize).collect();
                let inputs = machine.semantics.inputs.as_mut().expect("reading data needs `with_inputs`");
                Global::Buffer(Arc::new(inputs(*variable, &sizes)?)).define(&mut machine.globals, *global);
            }
            Stmt::Matrix(call) => {
                let result = machine.matrix_result(call)?;
                result.into_iter().enumerate().for_each(|(i, value)| machine.store(call.result.buffer, i, value));
            }
            Stmt::Solve(solve) => solve::statement(machine, solve)?,
            Stmt::Check { condition, failure } if machine.get(*condition) == 0.0 => {
                let stop = if failure.fatal { Stop::Fatal } else { Stop::Rejected };
                return Err(Report::new(stop, say(machine, &failure.message)?, Some(failure.span)).into());
            }
            Stmt::Check { .. } => {}
            &Stmt::Factor { value, .. } => return add_factor(machine.get(value), &mut machine.semantics),
            &Stmt::Target { to } => machine.set(to, machine.semantics.runtime.target),
            Stmt::Print(phrases) => {
                machine.run(phrases)?;
                machine.semantics.runtime.print_line();
            }
            Stmt::Say(Phrase::Text(text)) => machine.semantics.runtime.say_text(text),
            &Stmt::Say(Phrase::Value(reg)) => {
                let value = machine.get(reg);
                machine.semantics.runtime.say_value(value);
            }
            &Stmt::Say(Phrase::Rounded(reg)) => {
                let value = machine.get(reg);
                machine.semantics.runtime.say_rounded(value);
            }
            Stmt::Tape(stmt) => record(machine, stmt)?,
            _ => unreachable!("the machine runs every other statement"),
        }
        Ok(())
    }
}

fn say<'m>(machine: &mut Machine<'m, Plain<'m>>, message: &'m Block) -> Outcome<String> {
    machine.semantics.runtime.take_line();
    machine.run(message)?;
    Ok(machine.semantics.runtime.take_line())
}

fn add_factor(value: f64, plain: &mut Plain) -> Outcome {
    plain.runtime.target += value;
    if !plain.explaining {
        return Ok(());
    }
    let suspect = plain.suspect.take();
    if value.is_finite() {
        return Ok(());
    }
    let fallback = || Report::new(Stop::Rejected, format!("this adds {value} to the log density"), None);
    Err(suspect.unwrap_or_else(fallback).into())
}

fn record<'m>(machine: &mut Machine<'m, Plain<'m>>, stmt: &TapeStmt) -> Outcome {
    match stmt {
        TapeStmt::Record { to, parents } => {
            let slots = parents.map(|(slot, _)| machine.get(slot) as u32);
            let slopes = parents.map(|(_, slope)| machine.get(slope));
            let slot = machine.semantics.runtime.tape.record(slots, slopes);
            machine.set(*to, slot.into());
        }
        TapeStmt::Factor { slot } => {
            let slot = machine.get(*slot) as u32;
            machine.semantics.runtime.tape.add_factor(slot);
        }
        TapeStmt::Target { to } => machine.set(*to, machine.semantics.runtime.tape.target().into()),
        TapeStmt::Matrix { call, operand_slots, result_slots } => {
            let mut tape = std::mem::take(&mut machine.semantics.runtime.tape);
            let (operands, result) = machine.matrices(call)?;
            let slots = operand_slots.iter().zip(&operands);
            let slots: Vec<&[f64]> =
                slots.map(|(slots, m)| slots.map_or(&[][..], |s| &machine.contents(s)[..m.values.len()])).collect();
            let mut new_slots = vec![0.0; result.values.len()];
            tape.record_matrix(call.routine, &operands, &slots, result.values, &mut new_slots);
            new_slots.into_iter().enumerate().for_each(|(i, slot)| machine.store(*result_slots, i, slot));
            machine.semantics.runtime.tape = tape;
        }
    }
    Ok(())
}

impl<'m, S: Semantics<'m>> Machine<'m, S> {
    /// The operands and the result of a matrix call, as they stand.
    pub fn matrices(&self, call: &MatrixCall) -> Result<(Vec<Matrix<'_>>, Matrix<'_>), S::Stop> {
        let view = |operand: &crate::MatrixOperand| {
            let (rows, columns) = (self.index(operand.rows)?, self.index(operand.columns)?);
            Ok(Matrix { rows, columns, values: &self.contents(operand.buffer)[..rows * columns] })
        };
        Ok((call.operands.iter().map(view).collect::<Result<_, S::Stop>>()?, view(&call.result)?))
    }

    /// The result of a matrix call on plain numbers.
    pub fn matrix_result(&self, call: &MatrixCall) -> Result<Vec<f64>, S::Stop> {
        let (operands, result) = self.matrices(call)?;
        let mut values = vec![0.0; result.values.len()];
        (call.routine.forward)(&operands, &mut values);
        Ok(values)
    }
}
