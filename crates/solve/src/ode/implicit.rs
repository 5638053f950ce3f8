//! Backward differentiation formulas of orders 1 to 5, in Klopfenstein and Shampine's modified form (NDF).
//!
//! Register `j` holds the `j`th backward difference of the state at the present step, so a change of step rescales them.

use std::array::from_fn;

use fearless_simd::Simd;

use super::coupled::{RATES, SCRATCH, STATE, TRIAL, Term};
use super::{Run, power};
use crate::Failure;
use crate::system::{divide, refill};

/// The part of the formula that is known beforehand, the distance from the prediction, and its last change.
const HISTORY: usize = 10;
const CORRECTION: usize = 11;
const CHANGE: usize = 12;

const MOST_ORDER: usize = 5;
const HARMONIC: [f64; 6] = [0.0, 1.0, 1.5, 11.0 / 6.0, 25.0 / 12.0, 137.0 / 60.0];
const KAPPA: [f64; 6] = [0.0, -0.185, -1.0 / 9.0, -0.0823, -0.0415, 0.0];

const MOST_ITERATIONS: usize = 4;
/// How many steps one Jacobian may serve.
const MOST_AGE: u32 = 20;
/// Steps aim at this fraction of the tolerance.
const AIM: f64 = 0.25;

#[derive(Default)]
pub struct Matrices {
    jacobian: Vec<f64>,
    identity: Vec<f64>,
    /// That of `I - c J`. It is applied to many vectors, for which a product is quicker than two substitutions.
    inverse: Vec<f64>,
}

struct Formula {
    order: usize,
    /// How many steps have had this length and order.
    equal_steps: usize,
    /// How many steps the inverse has served, if it suits this length and order.
    age: Option<u32>,
    /// How fast the iteration has lately converged.
    rate: f64,
}

impl Run<'_, '_> {
    #[inline(always)]
    pub(super) fn implicit<S: Simd>(&mut self, simd: S, matrices: &mut Matrices) -> Result<(), Failure> {
        let size = self.coupled.caller.at.equations;
        refill(&mut matrices.identity, size * size, 0.0);
        matrices.identity.iter_mut().step_by(size + 1).for_each(|one| *one = 1.0);
        self.step *= 0.01;
        self.coupled.combine(simd, RATES, &[(RATES, self.step)]);
        let (mut formula, mut failures, mut factor) =
            (Formula { order: 1, equal_steps: 0, age: None, rate: 1.0 }, 0, 1.0);
        while self.reached < self.times.len() {
            let (spacing, goal) = (self.step, self.times[self.times.len() - 1]);
            self.step *= std::mem::replace(&mut factor, 1.0);
            let end = self.next_time(goal)?;
            if end == goal {
                self.step = end - self.time;
            }
            if self.step != spacing {
                self.rescale(simd, formula.order, self.step / spacing);
                (formula.equal_steps, formula.age) = (0, None);
            }
            let order = formula.order;
            if !self.correct(simd, end, &mut formula, matrices)? {
                factor = if formula.age.take() == Some(0) { 0.25 } else { 1.0 };
                continue;
            }
            let error = self.coupled.norm(simd, 1.0, &[(CORRECTION, error_constant(order))]);
            if error > 1.0 {
                failures += 1;
                formula.order -= usize::from(failures > 2 && order > 1);
                factor = growth(error, order).max(0.1);
                continue;
            }
            self.coupled.combine(simd, order + 2, &[(CORRECTION, 1.0), (order + 1, -1.0)]);
            self.coupled.combine(simd, order + 1, &[(CORRECTION, 1.0)]);
            for difference in (0..=order).rev() {
                self.coupled.combine(simd, difference, &[(difference, 1.0), (difference + 1, 1.0)]);
            }
            (self.time, self.steps, failures) = (end, self.steps + 1.0, 0);
            formula.age = formula.age.map(|age| age + 1).filter(|&age| age < MOST_AGE);
            while let Some(time) = self.due(end) {
                let weights = polynomial((time - end) / self.step);
                self.record(simd, &terms(|difference| weights[difference])[..=order]);
            }
            formula.equal_steps += 1;
            if formula.equal_steps > order {
                factor = self.choose_order(simd, error, &mut formula);
            }
        }
        Ok(())
    }

    /// Solves the formula for the state at `end` by Newton's iteration, and says whether that converged.
    /// The sensitivities share the state's matrix.
    #[inline(always)]
    fn correct<S: Simd>(
        &mut self,
        simd: S,
        end: f64,
        formula: &mut Formula,
        matrices: &mut Matrices,
    ) -> Result<bool, Failure> {
        let (coupled, order) = (&mut self.coupled, formula.order);
        let alpha = (1.0 - KAPPA[order]) * HARMONIC[order];
        let gain = self.step / alpha;
        coupled.combine(simd, TRIAL, &terms(|_| 1.0)[..=order]);
        coupled.combine(simd, HISTORY, &terms(|difference| HARMONIC[difference] / alpha)[1..=order]);
        coupled.combine(simd, CORRECTION, &[(STATE, 0.0)]);
        let mut last = f64::INFINITY;
        for iteration in 0..MOST_ITERATIONS {
            coupled.rates(simd, end, TRIAL, SCRATCH, formula.age.is_none())?;
            if formula.age.is_none() {
                coupled.caller.jacobian(1e-3 * coupled.tolerances[1], &mut matrices.jacobian)?;
                matrices.invert(coupled.caller.at.equations, gain);
                (formula.age, formula.rate) = (Some(0), 1.0);
            }
            coupled.combine(simd, SCRATCH, &[(HISTORY, -1.0), (CORRECTION, -1.0), (SCRATCH, gain)]);
            coupled.transform(simd, &matrices.inverse, SCRATCH, CHANGE);
            coupled.combine(simd, CORRECTION, &[(CORRECTION, 1.0), (CHANGE, 1.0)]);
            coupled.combine(simd, TRIAL, &[(TRIAL, 1.0), (CHANGE, 1.0)]);
            let change = coupled.norm(simd, 1.0, &[(CHANGE, error_constant(order))]);
            if change >= 2.0 * last {
                break;
            }
            if iteration > 0 {
                formula.rate = (0.3 * formula.rate).max(change / last);
            }
            if change * formula.rate.min(1.0) <= 0.1 * AIM {
                return Ok(true);
            }
            last = change;
        }
        Ok(false)
    }

    /// Moves to the neighbouring order if that allows a longer step, and gives the factor for the step.
    #[inline(always)]
    fn choose_order<S: Simd>(&self, simd: S, error: f64, formula: &mut Formula) -> f64 {
        let mut best = (formula.order, growth(error, formula.order));
        for order in [formula.order - 1, formula.order + 1] {
            if (1..=MOST_ORDER).contains(&order) {
                let factor = 0.95 * growth(self.coupled.norm(simd, 1.0, &[(order + 1, error_constant(order))]), order);
                best = if factor > best.1 { (order, factor) } else { best };
            }
        }
        // A change costs a new matrix.
        if (0.9..1.25).contains(&best.1) {
            return 1.0;
        }
        formula.order = best.0;
        best.1.min(10.0)
    }

    /// Takes the differences of the same polynomial, at `factor` times the spacing.
    #[inline(always)]
    fn rescale<S: Simd>(&mut self, simd: S, order: usize, factor: f64) {
        let mut table: [_; MOST_ORDER + 1] = from_fn(|back| polynomial(-factor * back as f64));
        for difference in 1..=order {
            for back in 0..=order - difference {
                table[back] = from_fn(|register| table[back][register] - table[back + 1][register]);
            }
            self.coupled.combine(simd, difference, &terms(|register| table[0][register])[difference..=order]);
        }
    }
}

impl Matrices {
    /// An infinite slope would leave no matrix at all, and the iteration may converge without it.
    fn invert(&mut self, size: usize, gain: f64) {
        for (slope, one) in self.jacobian.iter_mut().zip(&self.identity) {
            *slope = if slope.is_finite() { one - gain * *slope } else { *one };
        }
        divide(size, &self.jacobian, &self.identity, &mut self.inverse);
    }
}

#[inline(always)]
fn terms(weight: impl Fn(usize) -> f64) -> [Term; MOST_ORDER + 1] {
    from_fn(|difference| (difference, weight(difference)))
}

/// The weights of the differences for the state so many steps ahead: Newton's backward formula.
#[inline(always)]
fn polynomial(steps: f64) -> [f64; MOST_ORDER + 1] {
    let mut weights = [1.0; MOST_ORDER + 1];
    for j in 1..=MOST_ORDER {
        weights[j] = weights[j - 1] * (steps + (j - 1) as f64) * (1.0 / j as f64);
    }
    weights
}

#[inline(always)]
fn error_constant(order: usize) -> f64 {
    KAPPA[order] * HARMONIC[order] + 1.0 / (order + 1) as f64
}

#[inline(always)]
fn growth(error: f64, order: usize) -> f64 {
    power(error / AIM, -1.0 / (order + 1) as f64)
}
