//! Sums of logs, taken as the log of a running product.

use std::f64::consts::LN_2;

use fearless_simd::{dispatch, prelude::*};

use super::lanes::Lanes;
use super::level;
use crate::functions::{Formula, elementary::Log, logistic::LogInvLogit};
use crate::real::Real;

/// Every factor lies between 1/2 and 2, so a product of this many is a normal number.
const BLOCK: usize = 1000;

/// The sum of the values. Each row's slope goes to `slopes`, unless that is empty.
pub fn sum<F: Summand>(argument: &[f64], slopes: &mut [f64]) -> f64 {
    let mut total = 0.0;
    for (index, block) in argument.chunks(BLOCK).enumerate() {
        let slopes = slopes.get_mut(index * BLOCK..index * BLOCK + block.len()).unwrap_or_default();
        total += dispatch!(level(), simd => sum_block::<_, F>(simd, block, slopes))
            .unwrap_or_else(|| sum_uncovered::<F>(block, slopes));
    }
    total
}

/// A function whose values sum to something of a product and a plain sum.
pub trait Summand: Formula<1> {
    /// The factor that changes nothing.
    const UNIT: f64;

    /// A row's factor, its term and its slope.
    fn parts<S: Simd, const K: usize>(x: Lanes<S, K>) -> [Lanes<S, K>; 3];
    fn multiply<R: Real>(product: R, factor: R) -> R;
    fn finish(product: f64, terms: f64) -> f64;
}

/// The factors are the mantissas and the terms are the exponents, which add exactly.
impl Summand for Log {
    const UNIT: f64 = 1.0;

    #[inline(always)]
    fn parts<S: Simd, const K: usize>(x: Lanes<S, K>) -> [Lanes<S, K>; 3] {
        let (mantissa, exponent) = x.split();
        [mantissa, exponent, x.recip()]
    }

    #[inline(always)]
    fn multiply<R: Real>(product: R, factor: R) -> R {
        product * factor
    }

    #[inline(always)]
    fn finish(product: f64, terms: f64) -> f64 {
        product.ln() + terms * LN_2
    }
}

/// Factors and products are held less one, which keeps relative accuracy when every value is tiny.
impl Summand for LogInvLogit {
    const UNIT: f64 = 0.0;

    #[inline(always)]
    fn parts<S: Simd, const K: usize>(x: Lanes<S, K>) -> [Lanes<S, K>; 3] {
        let (odds, slope) = Self::odds_and_slope(x);
        [odds, x.smaller(x.constant(0.0)), slope]
    }

    #[inline(always)]
    fn multiply<R: Real>(product: R, factor: R) -> R {
        product.times_plus(factor + 1.0, factor)
    }

    #[inline(always)]
    fn finish(product: f64, terms: f64) -> f64 {
        terms - Real::ln_1p(product)
    }
}

/// `None` if the formula does not cover every row.
#[inline(always)]
fn sum_block<S: Simd, F: Summand>(simd: S, argument: &[f64], slopes: &mut [f64]) -> Option<f64> {
    const K: usize = 2;
    let (unit, zero) = (Lanes::<S, 1>::splat(simd, F::UNIT), Lanes::<S, 1>::splat(simd, 0.0));
    let (mut product, mut terms) = (unit, zero);
    let (mut start, mut covered) = (0, true);

    while start + Lanes::<S, K>::WIDTH <= argument.len() {
        let x = Lanes::<S, K>::load(simd, &argument[start..]);
        covered &= Lanes::all(F::covers([x]));
        let [Lanes([first, second]), Lanes([first_term, second_term]), slope] = F::parts(x);
        product = F::multiply(product, F::multiply(Lanes([first]), Lanes([second])));
        terms = terms + Lanes([first_term + second_term]);
        slope.store(slopes, start);
        start += Lanes::<S, K>::WIDTH;
    }
    let lane_numbers = Lanes::<S, 1>::load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    while start < argument.len() {
        let x = Lanes::load_last(simd, argument, start);
        covered &= Lanes::all(F::covers([x]));
        let [factor, term, slope] = F::parts(x);
        let is_row = lane_numbers.below(f64::from((argument.len() - start) as u32));
        product = F::multiply(product, Lanes::select(is_row, factor, unit));
        terms = terms + Lanes::select(is_row, term, zero);
        slope.store_last(slopes, start);
        start += Lanes::<S, 1>::WIDTH;
    }
    let product = product.0[0].as_slice().iter().copied().reduce(F::multiply)?;
    covered.then_some(F::finish(product, terms.0[0].reduce_sum()))
}

#[cold]
#[inline(never)]
fn sum_uncovered<F: Formula<1>>(argument: &[f64], slopes: &mut [f64]) -> f64 {
    let mut total = 0.0;
    for (row, &x) in argument.iter().enumerate() {
        let (value, [slope]) = F::scalar([x], 1);
        total += value;
        if let Some(cell) = slopes.get_mut(row) {
            *cell = slope;
        }
    }
    total
}
