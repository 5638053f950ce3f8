//! Keeps ties exact. One element of `v` equals `max(v)` at every point, so `max(v) - v` must reach zero and no further,
//! or a bound on it would reject half of all points. Scaling the terms apart, or fusing a product into the sum, would
//! leave a rounding error of either sign.

use ppl_ir::Op;

use super::record::{Form, Trace, symbol};

impl Trace {
    /// Notes that a minimum, a maximum or a select may give one of these values.
    pub fn note_candidates(&mut self, values: [f64; 2]) {
        for number in values.map(|value| symbol(self.unsigned(value))).into_iter().flatten() {
            self.is_candidate.resize(self.is_candidate.len().max(number + 1), false);
            self.is_candidate[number] = true;
        }
    }

    /// Whether one value is a choice, and the other may be what it chose.
    pub fn may_tie(&self, a: f64, b: f64) -> bool {
        let chooses = |choice: f64, candidate: f64| {
            symbol(self.unsigned(candidate)).is_some_and(|number| self.is_candidate.get(number) == Some(&true))
                && matches!(
                    self.origin(self.unsigned(choice)),
                    Some((Form::Op(Op::Minimum | Op::Maximum | Op::Select), _))
                )
        };
        !self.is_candidate.is_empty() && (chooses(a, b) || chooses(b, a))
    }

    /// `a - b`, rounded as it is written.
    pub fn exact_difference(&mut self, a: f64, b: f64) -> f64 {
        let range = self.range(a).plus(self.range(b).negated());
        let operands = [self.sealed(a), self.sealed(b)];
        let difference = self.push(Form::Op(Op::Subtract), &operands, range);
        self.sealed(difference)
    }

    /// The same value, in a form that no rewrite sees into.
    fn sealed(&mut self, value: f64) -> f64 {
        self.push(Form::Op(Op::Maximum), &[value, value], self.range(value))
    }

    fn unsigned(&self, value: f64) -> f64 {
        if let Some((Form::Op(Op::Multiply), [-1.0, inner, _])) = self.origin(value) { inner } else { value }
    }
}
