//! Scalar operations, with enough memory of earlier ones to share their results and to drop provable checks.

use ppl_ir::{Kind, Op, Reg, Role, pad};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Lowerer;

/// No fact is ever recorded about a register that can still change.
#[derive(Default)]
pub struct Facts {
    /// True from where they were learnt to the end of that block.
    scoped: FxHashMap<Fact, Reg>,
    learnt: Vec<Fact>,
    /// Mutable registers that never change once they can be read.
    settled: FxHashSet<Reg>,
    /// Ints that are 0 or 1.
    conditions: FxHashSet<Reg>,
    at_least: FxHashMap<Reg, f64>,
    at_most: FxHashMap<Reg, Reg>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    Result(Op, [Reg; 3]),
    Holds(Reg),
    SameAs(Reg),
}

/// A point to which the facts can be wound back.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Facts {
    pub fn mark(&self) -> Mark {
        Mark(self.learnt.len())
    }

    pub fn forget(&mut self, since: Mark) {
        for fact in self.learnt.drain(since.0..) {
            self.scoped.remove(&fact);
        }
    }

    pub fn mark_size(&mut self, size: Reg) {
        self.at_least.entry(size).or_insert(0.0);
    }

    pub fn mark_condition(&mut self, condition: Reg) {
        self.conditions.insert(condition);
    }

    fn learn(&mut self, fact: Fact, reg: Reg) {
        if self.scoped.insert(fact, reg).is_none() {
            self.learnt.push(fact);
        }
    }

    /// One register for all those that have been checked to be equal.
    fn representative(&self, mut reg: Reg) -> Reg {
        while let Some(&other) = self.scoped.get(&Fact::SameAs(reg)) {
            reg = other;
        }
        reg
    }
}

impl Lowerer<'_> {
    pub fn op(&mut self, op: Op, operands: &[Reg]) -> Reg {
        if let Some(result) = self.decide(op, pad(operands)) {
            return result;
        }
        let fact = Fact::Result(op, pad(operands));
        if let Some(&result) = self.facts.scoped.get(&fact) {
            return result;
        }
        let result = self.builder.op(op, operands);
        if op.is_condition() {
            self.facts.conditions.insert(result);
        }
        if self.builder.constant_value(result).is_none() && !operands.iter().any(|&reg| self.varies(reg)) {
            self.facts.learn(fact, result);
            self.deduce(op, pad(operands), result);
        }
        result
    }

    fn decide(&mut self, op: Op, [a, b, _]: [Reg; 3]) -> Option<Reg> {
        let constants = [a, b].map(|reg| self.builder.constant_value(reg));
        let is_int = self.builder.kind(a) == Kind::Int;
        let is_true = match (op, constants) {
            (Op::And | Op::IntMultiply, [Some(0.0), _] | [_, Some(0.0)]) => return Some(Reg::ZERO),
            (Op::Or, [Some(0.0), _]) => return Some(b),
            (Op::Or, [_, Some(0.0)]) => return Some(a),
            (Op::Or, [Some(_), _] | [_, Some(_)]) => true,
            (Op::Maximum, [_, Some(least)]) if is_int && self.least(a) >= least => return Some(a),
            (Op::Within, _) => self.least(a) >= 1.0 && self.is_at_most(a, b),
            (Op::LessOrEqual, [Some(least), _]) if is_int => self.least(b) >= least,
            (Op::LessOrEqual, _) if is_int => self.is_at_most(a, b),
            (Op::Equal, _) if is_int => self.facts.representative(a) == self.facts.representative(b),
            (Op::Fits, _) => self.facts.conditions.contains(&a),
            _ => false,
        };
        is_true.then(|| self.int(1))
    }

    fn deduce(&mut self, op: Op, [a, b, _]: [Reg; 3], result: Reg) {
        match (op, self.builder.constant_value(b)) {
            (Op::Not, _) => self.facts.learn(Fact::Result(Op::Not, pad(&[result])), a),
            (Op::Add | Op::Subtract, Some(step)) if self.builder.kind(a) == Kind::Int && result != a => {
                let step = if op == Op::Add { step } else { -step };
                self.facts.at_least.insert(result, self.least(a) + step);
                if step < 0.0 {
                    self.facts.at_most.insert(result, a);
                }
            }
            _ => {}
        }
    }

    /// A lower bound on an int.
    pub fn least(&self, reg: Reg) -> f64 {
        let known = self.builder.constant_value(reg).or_else(|| self.facts.at_least.get(&reg).copied());
        known.unwrap_or(f64::NEG_INFINITY)
    }

    pub fn is_at_most(&self, reg: Reg, limit: Reg) -> bool {
        let limit = self.facts.representative(limit);
        std::iter::successors(Some(reg), |reg| self.facts.at_most.get(reg).copied()).take(8).any(|bound| {
            self.facts.representative(bound) == limit
                || self.builder.constant_value(bound).is_some_and(|bound| bound <= self.least(limit))
        })
    }

    /// The counter of `for (counter in first:last)`, given the counter less one.
    pub fn counter(&mut self, previous: Reg, first: Reg, last: Reg) -> Reg {
        let one = self.int(1);
        let counter = self.builder.op(Op::Add, &[previous, one]);
        self.facts.learn(Fact::Result(Op::Subtract, pad(&[counter, one])), previous);
        self.facts.at_least.insert(previous, self.least(first) - 1.0);
        self.facts.at_least.insert(counter, self.least(first));
        self.facts.at_most.insert(previous, counter);
        self.facts.at_most.insert(counter, last);
        counter
    }

    /// Whether `condition` still needs checking. From here on it does not.
    pub fn assume(&mut self, condition: Reg) -> bool {
        if let Some(value) = self.builder.constant_value(condition) {
            return value == 0.0;
        }
        let is_new = !self.facts.scoped.contains_key(&Fact::Holds(condition));
        if !self.varies(condition) {
            self.facts.learn(Fact::Holds(condition), condition);
        }
        is_new
    }

    pub fn assume_equal(&mut self, a: Reg, b: Reg) {
        let (a, b) = (self.facts.representative(a), self.facts.representative(b));
        if a != b && !self.varies(a) && !self.varies(b) {
            self.facts.learn(Fact::SameAs(a.max(b)), a.min(b));
        }
    }

    /// A mutable register that the caller will not read before its last write.
    pub fn settled(&mut self, kind: Kind) -> Reg {
        let reg = self.builder.mutable(kind);
        self.facts.settled.insert(reg);
        reg
    }

    fn varies(&self, reg: Reg) -> bool {
        self.builder.function.register(reg).role == Role::Mutable && !self.facts.settled.contains(&reg)
    }

    /// The present value of `reg`, safe from later assignments.
    pub fn snapshot(&mut self, reg: Reg) -> Reg {
        if self.varies(reg) { self.builder.op(Op::Copy, &[reg]) } else { reg }
    }

    /// 1 if `reg` is not zero, and otherwise 0.
    pub fn truth(&mut self, reg: Reg) -> Reg {
        if self.facts.conditions.contains(&reg) {
            return reg;
        }
        let zero = self.builder.constant(self.builder.kind(reg), 0.0);
        self.op(Op::NotEqual, &[reg, zero])
    }

    pub fn int(&mut self, value: i64) -> Reg {
        self.builder.int(value)
    }

    pub fn plus(&mut self, reg: Reg, step: i64) -> Reg {
        let size = self.int(step.abs());
        self.op(if step < 0 { Op::Subtract } else { Op::Add }, &[reg, size])
    }

    pub fn promote(&mut self, reg: Reg, kind: Kind) -> Reg {
        if kind == Kind::Real && self.builder.kind(reg) == Kind::Int { self.op(Op::ToReal, &[reg]) } else { reg }
    }
}
