//! The standard normal distribution function and its relatives.

use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2, TAU};

use super::dual::Dual;
use super::logistic::decay;
use super::{Formula, HALF_LOG_TAU, Sloped, newton, quadrature};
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

/// The quantile at `exp(log_p)`.
pub fn quantile_of_log([log_p]: [f64; 1], _: usize) -> Sloped<f64, 1> {
    let x = if log_p > -0.7 {
        -quantile([-log_p.exp_m1()], 0).0
    } else if log_p > -700.0 || log_p == f64::NEG_INFINITY {
        quantile([log_p.exp()], 0).0
    } else {
        newton(-SQRT_2 * (-log_p).sqrt(), |x| (LogPhi::scalar([x], 0).0 - log_p) / hazard(-x))
    };
    (x, [hazard(-x).recip()])
}

/// The density over the mass above `x`, which is the reciprocal of Mills's ratio.
fn hazard(x: f64) -> f64 {
    LogPhi::scalar([-x], 1).1[0]
}

/// `hazard(x) - x`, which is the mean excess over `x`. Far out it is Laplace's continued fraction.
fn mean_excess(x: f64) -> Sloped<f64, 1> {
    if x < 5.0 {
        let hazard = hazard(x);
        return (hazard - x, [hazard * (hazard - x) - 1.0]);
    }
    let rest = (2..8 + (150.0 / x) as u32).rev().fold(0.0, |rest, k| f64::from(k) / (x + rest));
    let excess = (x + rest).recip();
    (excess, [excess * (excess - rest)])
}

/// How far the log of Mills's ratio falls from `x` to `x + step`, which is the integral of the mean excess.
pub fn mills_drop([x, step]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    let end = x + step;
    let (last, _) = mean_excess(end);
    if step < 0.02 * x.max(1.0) {
        let sum = quadrature(step).fold(Dual::from(0.0), |sum, (offset, weight)| {
            sum + Dual::<1>::variable(x, 0).chain(mean_excess(x + offset)) * weight
        });
        return (sum.value, [sum.slopes[0], last]);
    }
    let log_above = |x: f64| LogPhi::scalar([-x], 0).0;
    let drop = if end < 0.0 {
        log_above(x) - log_above(end) - step * (x + 0.5 * step)
    } else if x < 0.0 {
        log_above(x) + 0.5 * x * x + HALF_LOG_TAU + hazard(end).ln()
    } else {
        (hazard(end) / hazard(x)).ln()
    };
    (drop, [if end < 0.0 { hazard(end) - hazard(x) - step } else { last - mean_excess(x).0 }, last])
}

/// `log(Phi(-h) - 2 owens_t(h, a))` for `h, a >= 0`, without the cancellation.
/// It is the integral from `a` upwards of `exp(-h^2 (1 + t^2) / 2) / (pi (1 + t^2))`.
pub fn log_wedge([h, a]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    let (h, a) = (h.abs(), a.abs());
    let (product, length) = (h * a, a.hypot(1.0));
    let half_square = 0.5 * (h * length).powi(2);
    let above = |x: f64| Phi::scalar([-x], 0).0;
    // The integral over its first value.
    let width = if half_square > 2.0 {
        const FALL: f64 = 42.0;
        let reach = 2.0 * FALL / (product + product.hypot((2.0 * FALL).sqrt())) / h;
        let height = |x: f64| (-h * x * (product + 0.5 * h * x)).exp() * (length / (a + x).hypot(1.0)).powi(2);
        quadrature(reach).map(|(x, weight)| weight * height(x)).sum()
    } else if a <= 1.0 {
        (above(h) - 2.0 * owens_integral(h, a)) * PI * length * length * half_square.exp()
    } else {
        let wedge = 2.0 * owens_integral(product, a.recip()) - above(product) * libm::erf(h * FRAC_1_SQRT_2);
        wedge * PI * length * length * half_square.exp()
    };
    let scaled = width / length;
    ((scaled / PI).ln() - length.ln() - half_square, [-length / (scaled * hazard(product)), -width.recip()])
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
