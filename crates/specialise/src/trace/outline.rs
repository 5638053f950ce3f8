//! Moves a statement into a function of its own, which the plan calls with the values that it reads and which gives back
//! those that it writes. What is known about the rest becomes constants.

use std::collections::BTreeSet;
use std::sync::Arc;

use ppl_ir::machine::Place;
use ppl_ir::plan::Callee;
use ppl_ir::{
    Buffer, Builder, FactorKind, Failure, Function, Global, GlobalId, Kind, Op, Reg, Region, Role, Span, Stmt, Var,
    walk,
};

use super::range::Range;
use super::record::symbol;
use super::{MAX_COPIES, Stop, Tracing};
use crate::{Obstacle, Outlined};

/// Keeps the outlined statements, which may print or stop, in order with each other and with the checks.
#[derive(Default)]
pub struct Order {
    /// A result of the last outlined statement.
    pub previous: f64,
    /// How many violations an outlined statement has already waited for.
    checked: usize,
    regions: Vec<*const Region>,
}

pub fn is_possible(machine: &Tracing, region: &Region) -> bool {
    let mut aliased = Vec::new();
    walk(&region.body, &mut |stmt| {
        if let Stmt::Alias { to, .. } = stmt {
            aliased.push(*to);
        }
    });
    !any_escapes(machine.module.function(machine.frame.function), &aliased, &[&region.body])
}

/// Whether `function` reads any of `buffers` outside `blocks`.
pub fn any_escapes(function: &Function, buffers: &[Buffer], blocks: &[&[Stmt]]) -> bool {
    let is_listed = |var: &Var| matches!(var, Var::Buffer(buffer) if buffers.contains(buffer));
    let reads = |block: &[Stmt]| {
        let mut count = 0;
        walk(block, &mut |stmt| stmt.reads(|var| count += usize::from(is_listed(&var))));
        count
    };
    !buffers.is_empty()
        && (function.results.iter().any(is_listed)
            || reads(&function.body) > blocks.iter().map(|block| reads(block)).sum())
}

pub fn outline(machine: &mut Tracing, region: &Region, span: Span, reason: Obstacle) -> Result<(), Stop> {
    let order = &mut machine.semantics.order;
    order.regions.push(region);
    if order.regions.iter().filter(|&&earlier| std::ptr::eq(earlier, region)).count() > MAX_COPIES {
        return Err(Stop::Obstacle(reason));
    }
    let border = Border::of(machine, region);
    let outer = machine.module.function(machine.frame.function);
    let name = format!("statement {}..{}", span.start, span.end);
    let mut builder = Builder::extending(Function {
        name,
        registers: outer.registers.clone(),
        buffers: outer.buffers,
        ..Function::default()
    });
    let [inputs, outputs] = [builder.buffer(), builder.buffer()];
    builder.function.parameters = vec![Var::Buffer(inputs), Var::Buffer(outputs)];
    machine.semantics.at_place(region);
    let mut maker = Maker { builder, inputs, values: Vec::new() };
    maker.wait(machine, span, border.reads_target);
    border.registers.iter().for_each(|&reg| maker.receive_register(reg, machine.get(reg)));
    border.buffers.iter().for_each(|&buffer| maker.receive_buffer(machine, buffer, border.stored.contains(&buffer)));
    maker.builder.push(Stmt::Region(Box::new(region.clone())));

    let Maker { mut builder, values, .. } = maker;
    let target = builder.temporary(Kind::Real);
    builder.push(Stmt::Target { to: target });
    let mut count = 0;
    for &reg in [&target].into_iter().chain(&border.assigned) {
        let index = builder.int(count as i64);
        builder.store(outputs, index, reg);
        count += 1;
    }
    for &buffer in &border.stored {
        let length = machine.contents(buffer).len();
        copy(&mut builder, (outputs, count), (buffer, 0), length);
        count += length;
    }

    let tracer = &mut machine.semantics;
    let shape = [1, values.len() as u32];
    let results = tracer.trace.call(Callee::Outlined(tracer.outlined.len()), vec![(values, shape)], count, Range::ANY);
    tracer.outlined.push(Outlined { function: builder.finish(), twin: None, span, reason });
    tracer.trace.factors.push(results[0]);
    tracer.order.previous = results[0];
    let mut results = results.into_iter().skip(1);
    border.assigned.iter().zip(&mut results).for_each(|(&reg, result)| machine.set(reg, result));
    for &buffer in &border.stored {
        (0..machine.contents(buffer).len()).zip(&mut results).for_each(|(i, result)| machine.store(buffer, i, result));
    }
    Ok(())
}

/// What a statement shares with the code around it.
#[derive(Default)]
struct Border {
    registers: BTreeSet<Reg>,
    assigned: BTreeSet<Reg>,
    buffers: BTreeSet<Buffer>,
    stored: BTreeSet<Buffer>,
    reads_target: bool,
}

impl Border {
    fn of(machine: &Tracing, region: &Region) -> Self {
        let (module, function) = (machine.module, machine.module.function(machine.frame.function));
        let (mut border, mut defined) = (Self::default(), Vec::new());
        let mut blocks: Vec<&[Stmt]> = vec![&region.body];
        while let Some(block) = blocks.pop() {
            walk(block, &mut |stmt| {
                stmt.reads(|var| match var {
                    Var::Reg(reg) => _ = border.registers.insert(reg),
                    Var::Buffer(buffer) => _ = border.buffers.insert(buffer),
                });
                stmt.writes(|var| defined.push(var));
                match stmt {
                    Stmt::Store { buffer, .. } => _ = border.stored.insert(*buffer),
                    Stmt::Matrix(call) => _ = border.stored.insert(call.result.buffer),
                    Stmt::Target { .. } => border.reads_target = true,
                    Stmt::Call(call) => module.reachable(call.function).into_iter().for_each(|callee| {
                        walk(&module.function(callee).body, &mut |stmt| {
                            border.reads_target |= matches!(stmt, Stmt::Target { .. })
                        });
                    }),
                    Stmt::Check { failure, .. } => blocks.push(&failure.message),
                    Stmt::Region(region) if let ppl_ir::Label::Density(density) = &region.label => {
                        blocks.push(&density.description)
                    }
                    _ => {}
                }
            });
        }
        for var in defined {
            match var {
                Var::Reg(reg) if function.register(reg).role == Role::Mutable => _ = border.assigned.insert(reg),
                Var::Reg(reg) => _ = border.registers.remove(&reg),
                Var::Buffer(buffer) => _ = (border.buffers.remove(&buffer), border.stored.remove(&buffer)),
            }
        }
        // The statement may leave a register as it was.
        border.registers.extend(&border.assigned);
        border.registers.retain(|&reg| !matches!(function.register(reg).role, Role::Constant(_)));
        border
    }
}

/// Writes the start of the function, and lists its inputs.
struct Maker {
    builder: Builder,
    inputs: Buffer,
    values: Vec<f64>,
}

impl Maker {
    fn input(&mut self, to: Reg, value: f64) {
        let index = self.builder.int(self.values.len() as i64);
        self.builder.push(Stmt::Load { to, buffer: self.inputs, index });
        self.values.push(value);
    }

    /// Waits for all that comes before: the last outlined statement, the checks, and the target if that is read.
    fn wait(&mut self, machine: &mut Tracing, span: Span, reads_target: bool) {
        let tracer = &mut machine.semantics;
        self.values.push(tracer.order.previous);
        let unchecked = tracer.trace.violations[tracer.order.checked..].to_vec();
        tracer.order.checked += unchecked.len();
        let (violations, zero) = (self.builder.temporary(Kind::Real), self.builder.real(0.0));
        self.input(violations, unchecked.into_iter().fold(0.0, |sum, violation| tracer.trace.add(sum, violation)));
        let condition = self.builder.op(Op::Equal, &[violations, zero]);
        self.builder
            .push(Stmt::Check { condition, failure: Box::new(Failure { fatal: false, span, message: Vec::new() }) });
        if reads_target {
            let value = self.builder.temporary(Kind::Real);
            self.input(value, tracer.take_target());
            self.builder.push(Stmt::Factor { kind: FactorKind::Target, value });
        }
    }

    fn receive_register(&mut self, reg: Reg, value: f64) {
        if symbol(value).is_some() {
            return self.input(reg, value);
        }
        let constant = self.builder.constant(self.builder.kind(reg), value);
        self.builder.assign(reg, constant);
    }

    fn receive_buffer(&mut self, machine: &mut Tracing, to: Buffer, is_stored: bool) {
        let contents = machine.contents(to);
        let global = match machine.frame.buffers[to.index()] {
            Place::Global(global) => global,
            _ if !is_stored && contents.iter().all(|&value| symbol(value).is_none()) => {
                machine.globals.push(Global::Buffer(Arc::new(contents.to_vec())));
                GlobalId(machine.globals.len() as u32 - 1)
            }
            _ => {
                let length = self.builder.int(contents.len() as i64);
                self.builder.push(Stmt::Allocate { to, length, fill: 0.0 });
                copy(&mut self.builder, (to, 0), (self.inputs, self.values.len()), contents.len());
                return self.values.extend(contents);
            }
        };
        self.builder.push(Stmt::GetGlobal { to: Var::Buffer(to), global });
    }
}

/// A place is a buffer and an offset in it.
fn copy(builder: &mut Builder, to: (Buffer, usize), from: (Buffer, usize), length: usize) {
    let (counter, end) = (builder.temporary(Kind::Int), builder.int(length as i64));
    builder.open();
    let [target, source] = [to.1, from.1].map(|offset| {
        let offset = builder.int(offset as i64);
        builder.op(Op::Add, &[counter, offset])
    });
    let value = builder.load(Kind::Real, from.0, source);
    builder.store(to.0, target, value);
    let body = builder.close().into();
    builder.push(Stmt::For { counter, start: Reg::ZERO, end, body });
}
