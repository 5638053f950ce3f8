//! Adds conditions, selects and checks to the trace, deciding those that interval analysis can.

use ppl_ir::Op;

use super::range::Range;
use super::record::{Form, Trace, same, symbol};

impl Trace {
    /// At least one operand is symbolic.
    pub fn condition(&mut self, op: Op, a: f64, b: f64) -> f64 {
        let left = self.range(a);
        let below = |low: f64, high: f64, strictly| match (self.range(low), self.range(high)) {
            (finite, _) if high == f64::INFINITY => finite.is_finite(),
            (_, finite) if low == f64::NEG_INFINITY => finite.is_finite(),
            (low, high) => low.is_below(high, strictly),
        };
        match op {
            Op::Less | Op::LessOrEqual if below(a, b, op == Op::Less) => return 1.0,
            Op::Less | Op::LessOrEqual if below(b, a, op != Op::Less) => return 0.0,
            Op::Equal | Op::NotEqual if same(a, b) && left.is_finite() => return f64::from(op == Op::Equal),
            Op::Equal | Op::NotEqual if below(a, b, true) || below(b, a, true) => return f64::from(op == Op::NotEqual),
            Op::NotEqual if b == 0.0 && self.is_condition(a) => return a,
            Op::IsFinite if left.is_finite() => return 1.0,
            Op::And | Op::Or if symbol(b).is_none() => return self.condition(op, b, a),
            Op::And | Op::Or if symbol(a).is_none() => return if (a != 0.0) == (op == Op::And) { b } else { a },
            Op::Not if let Some((Form::Op(Op::Not), [inner, ..])) = self.origin(a) => return self.truth(inner),
            Op::Within => return self.is_between(1.0, a, b),
            Op::Fits => return self.is_between(i32::MIN.into(), a, i32::MAX.into()),
            _ => {}
        }
        self.push(Form::Op(op), &[a, b][..op.arity()], Range::TRUTH)
    }

    fn is_between(&mut self, low: f64, value: f64, high: f64) -> f64 {
        let sides = [self.op(Op::LessOrEqual, &[low, value]), self.op(Op::LessOrEqual, &[value, high])];
        self.op(Op::And, &sides)
    }

    /// 1 where `value` is not zero, and 0 where it is.
    pub fn truth(&mut self, value: f64) -> f64 {
        self.op(Op::NotEqual, &[value, 0.0])
    }

    fn is_condition(&self, value: f64) -> bool {
        self.origin(value)
            .map_or(value == 0.0 || value == 1.0, |(form, _)| matches!(form, Form::Op(op) if op.is_condition()))
    }

    pub fn select(&mut self, condition: f64, then: f64, otherwise: f64) -> f64 {
        if symbol(condition).is_none() || same(then, otherwise) {
            return if condition != 0.0 { then } else { otherwise };
        }
        if [condition, then, otherwise].into_iter().all(|value| self.is_condition(value)) {
            if otherwise == 0.0 || same(otherwise, condition) {
                return self.op(Op::And, &[condition, then]);
            } else if then == 1.0 || same(then, condition) {
                return self.op(Op::Or, &[condition, otherwise]);
            }
        }
        // `c ? x + a : x + b  =>  x + (c ? a : b)`, so that a running total stays a sum.
        let split = |value: f64| match self.origin(value) {
            Some((Form::Op(Op::Add), [a, b, _])) => [(value, 0.0), (a, b), (b, a)],
            _ => [(value, 0.0); 3],
        };
        let (first, second) = (split(then), split(otherwise));
        let mut pairs = first.into_iter().flat_map(|a| second.into_iter().map(move |b| (a, b)));
        if let Some(((total, a), (_, b))) = pairs.find(|(a, b)| same(a.0, b.0) && symbol(a.0).is_some()) {
            let step = self.push(Form::Op(Op::Select), &[condition, a, b], self.range(a).either(self.range(b)));
            return self.add(total, step);
        }
        self.note_candidates([then, otherwise]);
        self.push(Form::Op(Op::Select), &[condition, then, otherwise], self.range(then).either(self.range(otherwise)))
    }

    /// Rejects the points where `condition` is zero, and from here on assumes the others.
    pub fn require(&mut self, condition: f64) {
        let (mut pending, mut parts) = (vec![condition], Vec::new());
        while let Some(condition) = pending.pop() {
            match self.origin(condition) {
                Some((Form::Op(Op::And), [a, b, _])) => pending.extend([b, a]),
                Some((Form::Op(Op::IsFinite), [value, ..])) => self.require_finite(value),
                _ => parts.push(condition),
            }
        }
        for condition in parts {
            let violation = self.op(Op::Not, &[condition]);
            self.violations.push(violation);
            if let Some((Form::Op(op @ (Op::Less | Op::LessOrEqual)), [low, high, _])) = self.origin(condition) {
                if low.is_finite() && self.range(high).is_finite() {
                    self.assume(high, Range::above(low, op == Op::Less));
                } else if high.is_finite() && self.range(low).is_finite() {
                    self.assume(low, Range::above(-high, op == Op::Less).negated());
                }
            }
        }
    }

    /// A sum or a product is finite when its operands are. Checking those leaves the rows free to be merged.
    fn require_finite(&mut self, value: f64) {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            match self.origin(value) {
                _ if self.range(value).is_finite() => continue,
                Some((Form::Op(Op::Add | Op::Subtract | Op::Multiply), [a, b, _])) => pending.extend([a, b]),
                Some((Form::Row, [product, row, _]))
                    if self.products[product as usize].row(row as usize).all(f64::is_finite) =>
                {
                    pending.extend(&self.products[product as usize].vector);
                }
                _ => {
                    let is_finite = self.op(Op::IsFinite, &[value]);
                    let violation = self.op(Op::Not, &[is_finite]);
                    self.violations.push(violation);
                }
            }
            self.assume(value, Range::FINITE);
        }
    }
}
