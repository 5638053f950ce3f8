//! The standard normal distribution function and its relatives.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2, TAU};

use super::logistic::decay;
use super::{Formula, HALF_LOG_TAU, Sloped, quadrature};
use crate::coefficients::{MILLS_DENOMINATOR, MILLS_NUMERATOR};
use crate::real::Real;

const PEAK_DENSITY: f64 = 0.398_942_280_401_432_7;
/// Within this the density is a normal number.
const BODY: f64 = 37.5;
/// Beyond this the density rounds to zero, and the fit of Mills's ratio ends.
const FAR: f64 = 40.0;

pub struct Phi;

impl Formula<1> for Phi {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.abs().below(BODY) | x.abs().above(FAR)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let bell = decay(x * x * 0.5);
        let tail = bell * scaled_tail(x);
        (R::select(x.below(0.0), tail, -tail + 1.0), [bell * PEAK_DENSITY])
    }
}

pub struct LogPhi;

impl Formula<1> for LogPhi {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.abs().below(BODY) | x.above(FAR)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let (negative, half_square) = (x.below(0.0), x * x * 0.5);
        let (scaled, bell) = (scaled_tail(x), decay(half_square));
        let tail = bell * scaled;
        // One log serves both sides. On the right, what rounding took from `1 - tail` goes back in to first order.
        let argument = R::select(negative, scaled, -tail + 1.0);
        let reciprocal = argument.recip();
        let value = argument.ln() - R::select(negative, half_square, (argument - 1.0 + tail) * reciprocal);
        (value, [R::select(negative, reciprocal, bell * reciprocal) * PEAK_DENSITY])
    }

    #[inline(always)]
    fn scalar([x]: [f64; 1], _: usize) -> Sloped<f64, 1> {
        if x < -FAR {
            // Abramowitz and Stegun 26.2.12.
            let series = (x * x).recip().polynomial(&[1.0, -1.0, 3.0, -15.0, 105.0, -945.0, 10395.0]);
            let slope = -x / series;
            return (-0.5 * x * x - HALF_LOG_TAU - slope.ln(), [slope]);
        }
        Self::evaluate([x])
    }
}

/// `Phi(-|x|) exp(x^2 / 2)` within `FAR`, and finite beyond.
#[inline(always)]
fn scaled_tail<R: Real>(x: R) -> R {
    let distance = x.abs().smaller(x.constant(FAR));
    distance.polynomial(&MILLS_NUMERATOR) / distance.polynomial(&MILLS_DENOMINATOR)
}

fn density(x: f64) -> f64 {
    PEAK_DENSITY * (-0.5 * x * x).exp()
}

pub fn quantile([p]: [f64; 1], _: usize) -> Sloped<f64, 1> {
    let x = if (0.0..=1.0).contains(&p) { 0.0 - SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p) } else { f64::NAN };
    // This is 1 / density(x), but far less sensitive to the rounding of x.
    (x, [scaled_tail(x) / PEAK_DENSITY / p.min(1.0 - p)])
}

pub fn owens_t([h, a]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    if h.is_nan() || a.is_nan() {
        return (f64::NAN, [f64::NAN; 2]);
    }
    let product = if h == 0.0 || a == 0.0 { 0.0 } else { h * a };
    let value = if a.abs() <= 1.0 {
        owens_integral(h.abs(), a.abs())
    } else {
        // Owen (1956), equation 2.3, in terms of upper tails.
        let [first, second] = [h, product].map(|x| Phi::scalar([-x.abs()], 0).0);
        0.5 * (first + second) - first * second - owens_integral(product.abs(), a.abs().recip())
    };
    let in_h = -0.5 * density(h) * libm::erf(product * FRAC_1_SQRT_2);
    (value.copysign(a), [in_h, density(h) * density(product) / (1.0 + a * a)])
}

/// The defining integral, for `h >= 0` and `0 <= a <= 1`. Nothing is left of the integrand beyond `9 / h`.
fn owens_integral(h: f64, a: f64) -> f64 {
    if h > FAR {
        return 0.0;
    }
    let terms = quadrature(a.min(9.0 / h)).map(|(x, weight)| weight * decay(0.5 * (h * x).powi(2)) / (1.0 + x * x));
    terms.sum::<f64>() * decay(0.5 * h * h) / TAU
}
