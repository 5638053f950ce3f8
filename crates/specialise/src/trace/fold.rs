//! Adds operations to the trace, folding constants, identities and inverse pairs on the way.
//! A fold that holds only on part of the real line is made only where interval analysis proves that part.

use ppl_ir::{Op, pad};
use ppl_math::Primitive;
use ppl_math::primitives::{EXP, LOG, LOG_SUM_EXP, LOG1P, POW, RARELY};

use super::range::Range;
use super::record::{Form, Trace, same, symbol};

impl Trace {
    pub fn op(&mut self, op: Op, operands: &[f64]) -> f64 {
        let [a, b, c] = pad(operands);
        if symbol(a).is_none() && symbol(b).is_none() && symbol(c).is_none() {
            return op.apply([a, b, c]);
        }
        match op {
            Op::Copy => a,
            Op::ToReal => {
                symbol(a).into_iter().for_each(|number| self.operations[number].is_stepwise = true);
                a
            }
            Op::Add => self.add(a, b),
            Op::Subtract if b == 0.0 => a,
            Op::Subtract if self.may_tie(a, b) => self.exact_difference(a, b),
            Op::Subtract => self.push(Form::Op(op), &[a, b], self.range(a).plus(self.range(b).negated())),
            Op::Negate => self.multiply(-1.0, a),
            Op::Multiply | Op::IntMultiply => self.multiply(a, b),
            // A reciprocal is rounded, and would leave a whole quotient just short of its step.
            Op::Divide if (self.is_stepwise(a) && self.is_stepwise(b)) || self.may_tie(a, b) => {
                self.push(Form::Op(op), &[a, b], self.range(a).times(self.range(b).reciprocal()))
            }
            Op::Divide => self.divide(a, b),
            Op::Offset => {
                let product = self.multiply(b, c);
                self.add(a, product)
            }
            Op::Quotient => {
                let ratio = self.push(Form::Op(Op::Divide), &[a, b], self.range(a).times(self.range(b).reciprocal()));
                self.op(Op::Truncate, &[ratio])
            }
            Op::Remainder => {
                let quotient = self.op(Op::Quotient, &[a, b]);
                let whole = self.multiply(quotient, b);
                self.op(Op::Subtract, &[a, whole])
            }
            Op::Abs if self.range(a).is_non_negative() => a,
            Op::Abs => self.push(Form::Op(op), &[a], self.range(a).magnitude()),
            Op::Sqrt => self.push(Form::Op(op), &[a], self.range(a).root()),
            Op::Floor => self.push(Form::Op(op), &[a], self.range(a).stepped(f64::floor)),
            Op::Truncate => self.push(Form::Op(op), &[a], self.range(a).stepped(f64::trunc)),
            Op::Detach if self.needs_no_shift(a) => 0.0,
            Op::Detach => self.push(Form::Op(op), &[a], self.range(a)),
            Op::Minimum | Op::Maximum => self.extreme(op, a, b),
            Op::Select => self.select(a, b, c),
            _ => self.condition(op, a, b),
        }
    }

    pub fn add(&mut self, a: f64, b: f64) -> f64 {
        match (symbol(a), symbol(b)) {
            (None, None) => a + b,
            (Some(_), None) => self.add(b, a),
            _ if a == 0.0 => b,
            (None, _) if !a.is_finite() && self.range(b).is_finite() => a,
            _ => self.push(Form::Op(Op::Add), &[a, b], self.range(a).plus(self.range(b))),
        }
    }

    /// A constant factor comes first.
    pub fn multiply(&mut self, a: f64, b: f64) -> f64 {
        match (symbol(a), symbol(b)) {
            (None, None) => a * b,
            (Some(_), None) => self.multiply(b, a),
            _ if a == 1.0 => b,
            _ if a == 0.0 && self.range(b).is_finite() => 0.0,
            _ if same(a, b) => self.square(a),
            _ => self.push(Form::Op(Op::Multiply), &[a, b], self.range(a).times(self.range(b))),
        }
    }

    /// `(x / sqrt(v))^2  =>  x^2 * (1 / v)`, for `v >= 0`.
    fn square(&mut self, x: f64) -> f64 {
        match self.origin(x) {
            None => x * x,
            Some((Form::Op(Op::Sqrt), [under, ..])) if self.is_root(x) => under,
            Some((Form::Reciprocal, [root, ..])) if self.is_root(x) => {
                let under = self.square(root);
                self.divide(1.0, under)
            }
            Some((Form::Op(Op::Multiply), [a, b, _])) if self.is_root(a) || self.is_root(b) => {
                let (a, b) = (self.square(a), self.square(b));
                self.multiply(a, b)
            }
            _ => {
                let size = self.range(x).magnitude();
                self.push(Form::Op(Op::Multiply), &[x, x], size.times(size))
            }
        }
    }

    fn is_root(&self, x: f64) -> bool {
        let x = if let Some((Form::Reciprocal, [divisor, ..])) = self.origin(x) { divisor } else { x };
        matches!(self.origin(x), Some((Form::Op(Op::Sqrt), [under, ..])) if self.range(under).is_non_negative())
    }

    /// `a / b  =>  a * (1 / b)`, so that a shared divisor is inverted once and can be factored out of a sum.
    fn divide(&mut self, a: f64, b: f64) -> f64 {
        let reciprocal = match self.origin(b) {
            None if b.is_normal() && b.recip().is_normal() => b.recip(),
            None if symbol(a).is_none() => return a / b,
            None => return self.push(Form::Op(Op::Divide), &[a, b], Range::ANY),
            Some((Form::Reciprocal, [inverse, ..])) => inverse,
            Some(_) => self.push(Form::Reciprocal, &[b], self.range(b).reciprocal()),
        };
        self.multiply(a, reciprocal)
    }

    fn extreme(&mut self, op: Op, a: f64, b: f64) -> f64 {
        let sign = if op == Op::Maximum { 1.0 } else { -1.0 };
        let upright = |range: Range| if op == Op::Maximum { range } else { range.negated() };
        let ranges = [a, b].map(|x| upright(self.range(x)));
        for (winner, loser, [high, low]) in [(a, b, ranges), (b, a, [ranges[1], ranges[0]])] {
            let is_unbeatable =
                symbol(loser).is_none() && (loser.is_nan() || (sign * loser == f64::NEG_INFINITY && high.is_finite()));
            if same(a, b) || is_unbeatable || low.is_below(high, false) {
                return winner;
            }
        }
        self.note_candidates([a, b]);
        self.push(Form::Op(op), &[a, b], upright(ranges[0].maximum(ranges[1])))
    }

    pub fn primitive(&mut self, primitive: &'static Primitive, operands: &[f64]) -> f64 {
        let [a, b, c] = pad(operands);
        if symbol(a).is_none() && symbol(b).is_none() && symbol(c).is_none() {
            return (primitive.value)(a, b, c);
        }

        let folded = match primitive {
            _ if *primitive == LOG => self.fold_log(a),
            _ if *primitive == LOG1P => self.fold_log1p(a),
            _ if *primitive == POW => self.fold_power(a, b),
            _ if *primitive == EXP => self.fold_exp(a),
            _ if *primitive == LOG_SUM_EXP => self.fold_log_sum_exp(a, b),
            _ if *primitive == RARELY => {
                self.rare_cases.push(a);
                Some(0.0)
            }
            _ => None,
        };
        let result = folded.unwrap_or_else(|| {
            let ranges = [a, b, c].map(|x| self.range(x));
            let (form, arity) = (self.primitive_form(primitive), primitive.arity);
            self.push(form, &[a, b, c][..arity], Range::of_primitive(primitive, &ranges[..arity]))
        });
        if *primitive == LOG && self.range(a).is_non_negative() {
            self.antilogs.extend(symbol(result).map(|number| (number, a)));
        }
        result
    }

    /// Small whole powers are products, and `x^y  =>  exp(y * log(x))` for positive `x`.
    fn fold_power(&mut self, base: f64, exponent: f64) -> Option<f64> {
        let is_positive = self.range(base).is_positive();
        Some(match exponent {
            0.0 => 1.0,
            1.0 => base,
            2.0 => self.square(base),
            0.5 if self.range(base).is_non_negative() => self.op(Op::Sqrt, &[base]),
            -1.0 | -2.0 => {
                let power = self.fold_power(base, -exponent)?;
                self.divide(1.0, power)
            }
            _ if is_positive && self.range(exponent).is_finite() => {
                let log = self.primitive(&LOG, &[base]);
                let product = self.multiply(exponent, log);
                self.primitive(&EXP, &[product])
            }
            3.0 | 4.0 => {
                let (square, rest) = (self.square(base), self.fold_power(base, exponent - 2.0)?);
                self.multiply(square, rest)
            }
            _ => return None,
        })
    }
}
