//! How tags pass through the statements that compute, and how sums are taken apart.

use ppl_ir::machine::{Place as Storage, Semantics};
use ppl_ir::{Buffer, Kind, Op, Reg, Report, Stmt, Var};

use super::{Follower, Outcome};
use crate::ledger::{Leaf, Part, Place, Sum};
use crate::tag::{EXACT, GUARDED, INDEXED, OPAQUE, OUTCOME, ROWS, STORED, Set, Source, Tag};

impl<'m, S: Semantics<'m, Stop = Box<Report>>> Follower<'m, S> {
    pub fn compute(&mut self, stmt: &'m Stmt) -> Outcome {
        self.machine.run(std::slice::from_ref(stmt))?;
        match stmt {
            &Stmt::Set { to, op, operands } => {
                let tag = self.operation(stmt, op, operands);
                self.set(to, tag);
            }
            &Stmt::Load { to, buffer, index } => {
                let tag = self.chosen(self.element(buffer, self.machine.get(index) as usize), self.tag(index));
                self.set(to, tag);
            }
            &Stmt::Store { buffer, index, value } => {
                let tag = self.chosen(self.tag(value), self.tag(index));
                let (tag, index) = (self.lasting(tag), self.machine.get(index) as usize);
                self.stored(buffer)[index] = tag;
            }
            Stmt::Allocate { .. } => self.fit_memory(),
            &Stmt::GetGlobal { to: Var::Reg(to), global } => self.set(to, self.constants.tag(global, 0)),
            &Stmt::SetGlobal { global, from: Var::Reg(from) } => self.constants.define(global, &[self.tag(from)]),
            &Stmt::SetGlobal { global, from: Var::Buffer(from) } => {
                let tags = Vec::from_iter((0..self.machine.contents(from).len()).map(|i| self.element(from, i)));
                self.constants.define(global, &tags);
            }
            &Stmt::Target { to } => self.set(to, Tag { flags: OPAQUE, parents: Set::of(0), ..Tag::default() }),
            Stmt::Matrix(call) => {
                let tags = Vec::from_iter(call.operands.iter().map(|it| self.whole(Var::Buffer(it.buffer))));
                if tags.iter().filter(|tag| !tag.parents.is_empty()).count() > 1 {
                    for operand in &call.operands {
                        let length = (self.machine.get(operand.rows) * self.machine.get(operand.columns)) as usize;
                        (0..length).for_each(|index| self.note_scaled(self.element(operand.buffer, index)));
                    }
                }
                let tag = tags.into_iter().fold(Tag::default(), |all, tag| self.join(all, tag));
                self.fill(Var::Buffer(call.result.buffer), tag);
            }
            Stmt::Solve(solve) => {
                let tag = self.whole(Var::Buffer(solve.inputs));
                self.fill(Var::Buffer(solve.results), tag);
            }
            Stmt::Primitive { .. } | Stmt::Draw { .. } | Stmt::Call(_) => {
                let is_random = matches!(stmt, Stmt::Draw { .. }) && self.context.draws_vary;
                let mut tag = Tag { parents: if is_random { Set::of(0) } else { Set::default() }, ..Tag::default() };
                self.fit_memory();
                stmt.reads(|var| {
                    let more = self.whole(var);
                    tag = self.join(tag, more);
                });
                stmt.writes(|var| self.fill(var, tag));
                if self.calls_factors(stmt) {
                    self.factor(stmt, Tag { flags: tag.flags | OPAQUE, ..tag }, f64::NAN);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn operation(&mut self, stmt: &Stmt, op: Op, operands: [Reg; 3]) -> Tag {
        let ([a, b, c], [x, y, _]) = (operands.map(|reg| self.tag(reg)), self.machine.operands(operands));
        let weights = match op {
            Op::Copy | Op::ToReal | Op::Detach => return a,
            Op::Select if a.parents.is_empty() => {
                let tag = self.chosen(if x == 0.0 { c } else { b }, a);
                return if a.has(OUTCOME) { guarded(tag, a.source) } else { tag };
            }
            Op::Add => [Some(1.0), Some(1.0)],
            Op::Subtract => [Some(1.0), Some(-1.0)],
            Op::Negate => [Some(-1.0), None],
            Op::Multiply if b.parents.is_empty() && self.is_term(a) => [Some(y), None],
            Op::Multiply if a.parents.is_empty() => [None, Some(x)],
            Op::Divide if b.parents.is_empty() => [Some(y.recip()), None],
            Op::Multiply | Op::Divide => [None; 2],
            _ => return [b, c].into_iter().fold(a, |all, tag| self.join(all, tag)),
        };
        if op == Op::Multiply && !a.parents.is_empty() && !b.parents.is_empty() {
            [a, b].into_iter().for_each(|tag| self.note_scaled(tag));
        }
        let function = self.machine.module.function(self.machine.frame.function);
        let mut tag = self.join(a, b);
        if !self.context.takes_sums_apart || function.register(operands[0]).kind == Kind::Int {
            return tag;
        }
        let place = self.place(stmt, 2);
        if weights.iter().zip([a, b]).any(|(weight, tag)| weight.is_some() && self.is_term(tag)) {
            // The left side of a sum is often a running total, which the branch that adds to it does not own.
            let sides = [(a, x), (guarded(b, self.context.guard), y)];
            let parts = [0, 1].map(|side| {
                let place = Place { offset: place.offset + side as u32, ..place };
                weights[side].map(|weight| (weight, self.part(place, sides[side].0, sides[side].1)))
            });
            self.ledger.sums.push(Sum { site: place.site, parts });
            tag.sum = Some(self.ledger.sums.len() as u32 - 1);
        }
        tag
    }

    /// Whether a sum with this in it may have to be shared among observations.
    fn is_term(&self, tag: Tag) -> bool {
        let is_jacobian = self.context.in_summary && tag.has(OUTCOME) && tag.parents.is_empty();
        tag.sum.is_some() || !tag.applications.is_empty() || tag.has(GUARDED) || is_jacobian
    }

    pub fn factor(&mut self, stmt: &Stmt, tag: Tag, value: f64) {
        let tag = guarded(tag, self.context.guard);
        if self.context.is_unsteady {
            self.hidden = self.join(self.hidden, tag);
        } else {
            let place = self.place(stmt, 1);
            let part = self.part(place, tag, value);
            self.ledger.factors.push(part);
        }
    }

    fn part(&mut self, place: Place, tag: Tag, value: f64) -> Part {
        tag.sum.map(Part::Sum).unwrap_or_else(|| {
            let super::Context { statement, nest, in_prior: is_prior, .. } = self.context;
            self.ledger.leaves.push(Leaf { place, tag, value, statement, nest, is_prior });
            Part::Leaf(self.ledger.leaves.len() as u32 - 1)
        })
    }

    fn note_scaled(&mut self, tag: Tag) {
        if let Some(coordinate) = tag.parents.only().filter(|_| tag.has(EXACT) && tag.applications.is_empty()) {
            self.ledger.is_scaled[coordinate] = true;
        }
    }

    pub fn join(&mut self, a: Tag, b: Tag) -> Tag {
        Tag {
            parents: self.ledger.coordinates.union(a.parents, b.parents),
            applications: self.ledger.results.union(a.applications, b.applications),
            source: a.source.with(b.source, self.constants.containers),
            sum: None,
            flags: (a.flags | b.flags) & !EXACT,
        }
    }

    /// An index or a condition picks a value, but is no part of it.
    fn chosen(&mut self, value: Tag, choice: Tag) -> Tag {
        let indexed = if choice.has(ROWS) { INDEXED } else { 0 };
        let value = Tag { flags: value.flags | choice.flags & (OUTCOME | STORED) | indexed, ..value };
        if choice.parents.is_empty() {
            value
        } else {
            self.join(value, Tag { parents: choice.parents, ..Tag::default() })
        }
    }

    fn in_context(&self, tag: Tag) -> Tag {
        if self.context.in_transform {
            // A bound that comes from the data does not make its parameter data.
            return Tag { parents: tag.parents, flags: tag.flags & EXACT, ..Tag::default() };
        }
        guarded(tag, self.context.guard)
    }

    /// What is stored under a condition depends on it. Registers learn of it when the branch ends.
    fn lasting(&mut self, tag: Tag) -> Tag {
        let tag = self.chosen(tag, Tag { parents: self.context.control, ..Tag::default() });
        self.in_context(tag)
    }

    pub fn tag(&self, reg: Reg) -> Tag {
        self.registers[reg.index()]
    }

    pub fn set(&mut self, reg: Reg, tag: Tag) {
        self.registers[reg.index()] = self.in_context(tag);
    }

    pub fn element(&self, buffer: Buffer, index: usize) -> Tag {
        match self.machine.frame.buffers[buffer.index()] {
            Storage::Memory { start, .. } => self.memory[start + index],
            Storage::Global(global) => self.constants.tag(global, index),
        }
    }

    fn whole(&mut self, var: Var) -> Tag {
        match var {
            Var::Reg(reg) => self.tag(reg),
            Var::Buffer(buffer) => {
                let length = self.machine.contents(buffer).len();
                (0..length).fold(Tag::default(), |all, index| self.join(all, self.element(buffer, index)))
            }
        }
    }

    fn fill(&mut self, var: Var, tag: Tag) {
        let lasting = self.lasting(tag);
        match var {
            Var::Reg(reg) => self.set(reg, tag),
            Var::Buffer(buffer) => self.stored(buffer).fill(lasting),
        }
    }

    /// Nothing, for a global that a function has handed back.
    fn stored(&mut self, buffer: Buffer) -> &mut [Tag] {
        match self.machine.frame.buffers[buffer.index()] {
            Storage::Memory { start, length } => &mut self.memory[start..start + length],
            Storage::Global(_) => &mut [],
        }
    }

    pub fn fit_memory(&mut self) {
        self.memory.resize(self.machine.memory.len(), Tag::default());
    }
}

/// What a branch on an outcome computes from parameters belongs to that outcome, unless it has one already.
fn guarded(tag: Tag, guard: Source) -> Tag {
    let is_free = tag.source == Source::NONE && !tag.parents.is_empty();
    if is_free && guard.is_single() { Tag { source: guard, flags: tag.flags | GUARDED, ..tag } } else { tag }
}
