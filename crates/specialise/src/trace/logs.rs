//! The folds of logarithms and exponentials.

use ppl_ir::Op;
use ppl_math::Primitive;
use ppl_math::primitives::{EXP, INV_LOGIT, LOG, LOG_INV_LOGIT, LOG_PHI, PHI};

use super::record::{Form, Trace, same, symbol};

/// How far into nested products a logarithm looks for something to cancel.
const LOG_DEPTH: usize = 4;

impl Trace {
    /// `log(exp(x))  =>  x`, `log(inv_logit(x))  =>  log_inv_logit(x)`, and so on through positive products.
    pub fn fold_log(&mut self, x: f64) -> Option<f64> {
        if !self.loses_its_log(x, LOG_DEPTH) {
            return None;
        }
        if let Some(exponent) = self.argument_of(&EXP, x) {
            return Some(exponent);
        }
        Some(match self.origin(x)? {
            (Form::Op(Op::Multiply), [a, b, _]) => {
                let (a, b) = (self.primitive(&LOG, &[a]), self.primitive(&LOG, &[b]));
                self.add(a, b)
            }
            (Form::Op(Op::Subtract), [_, probability, _]) => self.log_probability(probability, -1.0)?,
            (form @ (Form::Reciprocal | Form::Op(Op::Sqrt)), [inner, ..]) => {
                let log = self.primitive(&LOG, &[inner]);
                self.multiply(if form == Form::Reciprocal { -1.0 } else { 0.5 }, log)
            }
            _ => self.log_probability(x, 1.0)?,
        })
    }

    /// Whether the log of `x` is simpler than it looks.
    fn loses_its_log(&self, x: f64, depth: usize) -> bool {
        let is_positive = |x| self.range(x).is_positive();
        match self.origin(x) {
            None => true,
            Some((Form::Op(Op::Multiply), [a, b, _])) if depth > 0 && is_positive(a) && is_positive(b) => {
                same(a, b) || self.loses_its_log(a, depth - 1) || self.loses_its_log(b, depth - 1)
            }
            Some((Form::Reciprocal | Form::Op(Op::Sqrt), [inner, ..])) => self.range(inner).is_non_negative(),
            Some((Form::Op(Op::Subtract), [1.0, probability, _])) => self.symmetric_cdf(probability).is_some(),
            _ => self.argument_of(&EXP, x).is_some() || self.symmetric_cdf(x).is_some(),
        }
    }

    /// `log1p(-inv_logit(x))  =>  log_inv_logit(-x)`, and `log1p(exp(x))  =>  -log_inv_logit(-x)`.
    pub fn fold_log1p(&mut self, x: f64) -> Option<f64> {
        if let Some(exponent) = self.argument_of(&EXP, x) {
            let negated = self.multiply(-1.0, exponent);
            let log = self.primitive(&LOG_INV_LOGIT, &[negated]);
            return Some(self.multiply(-1.0, log));
        }
        let (Form::Op(Op::Multiply), [-1.0, probability, _]) = self.origin(x)? else { return None };
        self.log_probability(probability, -1.0)
    }

    /// The log of a probability (`sign` 1) or of its complement (-1), from its argument.
    fn log_probability(&mut self, probability: f64, sign: f64) -> Option<f64> {
        let (log_cdf, argument) = self.symmetric_cdf(probability)?;
        let argument = self.multiply(sign, argument);
        Some(self.primitive(log_cdf, &[argument]))
    }

    fn symmetric_cdf(&self, x: f64) -> Option<(&'static Primitive, f64)> {
        [(&INV_LOGIT, &LOG_INV_LOGIT), (&PHI, &LOG_PHI)]
            .into_iter()
            .find_map(|(cdf, log)| Some((log, self.argument_of(cdf, x)?)))
    }

    /// `exp(log(a) + log(b))  =>  a * b`, and the same for one log.
    pub fn fold_exp(&mut self, x: f64) -> Option<f64> {
        self.antilog(x).or_else(|| self.factors_under_logs(x).map(|[a, b]| self.multiply(a, b)))
    }

    /// `log_sum_exp(log(a) + log(b), log(c) + log(d))  =>  log(a * b + c * d)`.
    pub fn fold_log_sum_exp(&mut self, x: f64, y: f64) -> Option<f64> {
        if x == f64::NEG_INFINITY || y == f64::NEG_INFINITY {
            return Some(if x == f64::NEG_INFINITY { y } else { x });
        }
        let products = [self.factors_under_logs(x)?, self.factors_under_logs(y)?].map(|[a, b]| self.multiply(a, b));
        let sum = self.add(products[0], products[1]);
        self.may_underflow = true;
        Some(self.primitive(&LOG, &[sum]))
    }

    /// Whether a shift is the greatest of such sums of two logs. A shift of zero then lets their exponentials fold.
    pub fn needs_no_shift(&mut self, mut shift: f64) -> bool {
        while let Some((Form::Op(Op::Maximum), [rest, last, _])) = self.origin(shift)
            && self.factors_under_logs(last).is_some()
        {
            shift = rest;
        }
        let is_needless = self.factors_under_logs(shift).is_some();
        self.may_underflow |= is_needless;
        is_needless
    }

    fn factors_under_logs(&self, x: f64) -> Option<[f64; 2]> {
        let (Form::Op(Op::Add), [a, b, _]) = self.origin(x)? else { return None };
        Some([self.antilog(a)?, self.antilog(b)?])
    }

    fn antilog(&self, x: f64) -> Option<f64> {
        self.antilogs.get(&symbol(x)?).copied()
    }
}
