//! Finds what is done with a standard variate: the scale that multiplies it, and any correlated terms beside it.

use ppl_ir::Op;

use super::MAX_COMPONENTS;
use crate::trace::{Form, Trace, symbol};

/// How many factors, or terms, are followed.
const MAX_STEPS: usize = 8;

/// `sum(terms) + product(factors) * variate`.
#[derive(Default)]
pub struct Effect {
    pub factors: Vec<f64>,
    pub terms: Vec<f64>,
}

/// How each operation of the trace is used.
pub struct Uses<'t> {
    trace: &'t Trace,
    uses: Vec<Use>,
}

#[derive(Clone, Copy, Default)]
struct Use {
    all: u8,
    products: u8,
    /// The first use that scales it, or else the first of any kind.
    user: u32,
    is_scaled: bool,
}

impl<'t> Uses<'t> {
    pub fn count(trace: &'t Trace) -> Self {
        let mut uses = vec![Use::default(); trace.operations.len()];
        for (number, operation) in trace.operations.iter().enumerate() {
            let [a, b, c] = trace.operands(operation);
            let is_product = operation.form == Form::Op(Op::Multiply) && symbol(a) != symbol(b);
            for (operand, other) in [(a, b), (b, a), (c, c)] {
                let Some(entry) = symbol(operand).map(|operand| &mut uses[operand]) else { continue };
                let scales = is_product && !entry.is_scaled && is_scale(trace, other);
                if scales || entry.all == 0 {
                    (entry.user, entry.is_scaled) = (number as u32, scales);
                }
                entry.all = entry.all.saturating_add(1);
                entry.products = entry.products.saturating_add(is_product.into());
            }
        }
        Self { trace, uses }
    }

    /// Follows `z` through `z * local * global`, and then through the sum that a row of a Cholesky factor makes with
    /// its `siblings`. Constant factors make no funnel, and are passed over.
    pub fn effect(&self, variate: usize, is_sibling: impl Fn(f64) -> bool) -> Effect {
        let (mut effect, mut head) = (Effect::default(), variate);
        for _ in 0..MAX_STEPS {
            let Use { all, products, user, is_scaled } = self.uses[head];
            if if head == variate { !is_scaled || usize::from(products) > MAX_COMPONENTS } else { all != 1 } {
                break;
            }
            let operation = &self.trace.operations[user as usize];
            let [a, b, _] = self.trace.operands(operation);
            let other = if symbol(a) == Some(head) { b } else { a };
            if is_scaled && effect.terms.is_empty() {
                effect.factors.extend(symbol(other).map(|_| other));
            } else if operation.form != Form::Op(Op::Add) || !self.correlated(other, &is_sibling, &mut effect.terms) {
                break;
            }
            head = user as usize;
        }
        effect
    }

    /// Adds the terms of `sum`, if each is a sibling times something signed.
    fn correlated(&self, mut sum: f64, is_sibling: impl Fn(f64) -> bool, terms: &mut Vec<f64>) -> bool {
        let mut found = Vec::new();
        while let Some((Form::Op(Op::Add), [rest, term, _])) = self.trace.origin(sum)
            && found.len() < MAX_COMPONENTS
        {
            found.push(term);
            sum = rest;
        }
        found.push(sum);
        let is_correlated = |&term: &f64| match self.trace.origin(term) {
            Some((Form::Op(Op::Multiply), [a, b, _])) => {
                [(a, b), (b, a)].into_iter().any(|(z, factor)| is_sibling(z) && !is_scale(self.trace, factor))
            }
            _ => false,
        };
        let all = found.iter().all(is_correlated);
        terms.extend(found.into_iter().filter(|_| all));
        all
    }
}

/// Whether it is a constant or never negative. Any other factor is a coefficient.
fn is_scale(trace: &Trace, value: f64) -> bool {
    let is_plain = |value| match trace.origin(value) {
        None | Some((Form::Op(Op::Sqrt), _)) => true,
        _ => trace.range(value).is_non_negative(),
    };
    is_plain(value)
        || matches!(trace.origin(value), Some((Form::Op(Op::Multiply), [a, b, _])) if is_plain(a) && is_plain(b))
}
