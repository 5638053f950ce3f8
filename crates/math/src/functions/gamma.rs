//! The gamma function and the derivatives of its log.

use std::f64::consts::PI;

use super::{Formula, HALF_LOG_TAU, Sloped};
use crate::coefficients::{
    BERNOULLI, DIGAMMA_DENOMINATOR, DIGAMMA_NUMERATOR, DIGAMMA_ROOT, LGAMMA_DENOMINATOR, LGAMMA_NUMERATOR, STIRLING,
    STIRLING_SLOPE,
};
use crate::real::{HUGE, Real, TINY};

/// From here on, eight terms of Stirling's series are exact to rounding.
pub const LARGE: f64 = 10.0;

pub struct Lgamma;

impl Formula<1> for Lgamma {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.between(TINY, HUGE)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let (small, fraction) = (x.below(LARGE), x.below(1.0));
        let (mut value, mut slope) = (x, x);
        if R::any(small) {
            (value, [slope]) = lgamma_1p(R::select(fraction, x, x - 1.0));
        }
        if R::any(fraction | !small) {
            let (log, reciprocal) = (x.ln(), x.recip());
            value = R::select(fraction, value - log, value);
            slope = R::select(fraction, slope - reciprocal, slope);
            if !R::all(small) {
                let (rest, [rest_slope]) = stirling_series(reciprocal);
                value = R::select(small, value, (x - 0.5).times_plus(log - 1.0, rest + (HALF_LOG_TAU - 0.5)));
                slope = R::select(small, slope, log + (rest_slope - reciprocal * 0.5));
            }
        }
        (value, [slope])
    }

    #[inline(always)]
    fn scalar([x]: [f64; 1], _: usize) -> Sloped<f64, 1> {
        if x > 0.0 { Self::evaluate([x]) } else { (libm::lgamma(x), [digamma(x)]) }
    }
}

pub struct Digamma;

impl Formula<1> for Digamma {
    #[inline(always)]
    fn covers<R: Real>(arguments: [R; 1]) -> R::Mask {
        Lgamma::covers(arguments)
    }

    /// The slope is `trigamma`, moved up to where its series holds.
    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let reciprocal = (x + LARGE).recip();
        let square = reciprocal * reciprocal;
        let mut slope = reciprocal + square * (reciprocal * square.polynomial(&BERNOULLI) + 0.5);
        for step in (0..LARGE as u8).rev() {
            let term = (x + f64::from(step)).recip();
            slope = term.times_plus(term, slope);
        }
        (Lgamma::evaluate([x]).1[0], [slope])
    }

    #[inline(always)]
    fn scalar([x]: [f64; 1], wanted: usize) -> Sloped<f64, 1> {
        (digamma(x), [if wanted == 0 { 0.0 } else { trigamma([x], 0).0 }])
    }
}

/// `lgamma(1 + x)` for `0 <= x <= 9`. The roots are factored out, which keeps relative accuracy near them.
#[inline(always)]
pub fn lgamma_1p<R: Real>(x: R) -> Sloped<R, 1> {
    let shifted = x + 1.0;
    let value = shifted.polynomial(&LGAMMA_NUMERATOR) / shifted.polynomial(&LGAMMA_DENOMINATOR);
    let slope = shifted.polynomial(&DIGAMMA_NUMERATOR) / shifted.polynomial(&DIGAMMA_DENOMINATOR);
    // Adding zero turns the -0 at x = 0 into 0.
    ((x * (x - 1.0)).times_plus(value, x.constant(0.0)), [(x - (DIGAMMA_ROOT[0] - 1.0) - DIGAMMA_ROOT[1]) * slope])
}

/// `stirling_remainder(x)` for `x >= LARGE`, given `1 / x`.
#[inline(always)]
fn stirling_series<R: Real>(reciprocal: R) -> Sloped<R, 1> {
    let square = reciprocal * reciprocal;
    (reciprocal * square.polynomial(&STIRLING), [square * square.polynomial(&STIRLING_SLOPE)])
}

/// `lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2` for `x > 0`.
pub fn stirling_remainder(x: f64) -> Sloped<f64, 1> {
    if x >= LARGE {
        return stirling_series(x.recip());
    }
    let (value, [slope]) = Lgamma::evaluate([x]);
    (value - (x - 0.5) * x.ln() + x - HALF_LOG_TAU, [slope - x.ln() + 0.5 / x])
}

/// NaN at the poles.
pub fn digamma(x: f64) -> f64 {
    if x > 0.0 { Lgamma::evaluate([x]).1[0] } else { Lgamma::evaluate([1.0 - x]).1[0] - pi_cot_pi(x) }
}

/// Infinite at the poles.
pub fn trigamma([x]: [f64; 1], _: usize) -> Sloped<f64, 1> {
    if x > 0.0 {
        return trigamma_of_positive(x);
    }
    if x == x.round() && x.is_finite() {
        return (f64::INFINITY, [f64::NAN]);
    }
    let (value, [slope]) = trigamma_of_positive(1.0 - x);
    let cotangent = pi_cot_pi(x);
    let squared_cosecant = PI * PI + cotangent * cotangent;
    (squared_cosecant - value, [slope - 2.0 * cotangent * squared_cosecant])
}

fn trigamma_of_positive(mut x: f64) -> Sloped<f64, 1> {
    let (mut value, mut slope) = (0.0, 0.0);
    while x < LARGE + 2.0 {
        let reciprocal = x.recip();
        value += reciprocal * reciprocal;
        slope -= 2.0 * reciprocal * reciprocal * reciprocal;
        x += 1.0;
    }
    let reciprocal = x.recip();
    let square = reciprocal * reciprocal;
    let (series, series_slope) = square.divided_difference(square, &BERNOULLI);
    value += reciprocal + square * (0.5 + reciprocal * series);
    slope -= square * (1.0 + reciprocal + square * (3.0 * series + 2.0 * square * series_slope));
    (value, [slope])
}

/// `pi cot(pi x)`, with the argument reduced exactly. NaN at whole numbers.
fn pi_cot_pi(x: f64) -> f64 {
    let offset = x - x.round();
    if offset == 0.0 {
        f64::NAN
    } else if offset.abs() > 0.25 {
        PI * (PI * (0.5f64.copysign(offset) - offset)).tan()
    } else {
        PI / (PI * offset).tan()
    }
}
