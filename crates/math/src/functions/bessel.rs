//! Bessel functions. All but `log_modified_first_kind` round their order to a whole number.

use std::f64::consts::LN_2;

use super::dual::Dual;
use super::elementary::exp_less_linear;
use super::gamma::Lgamma;
use super::{Formula, HALF_LOG_TAU, Sloped};

/// The recurrences take a step for each order.
const GREATEST_ORDER: f64 = 1e6;

pub fn first_kind(arguments: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    cylinder(libm::jn, arguments, wanted)
}

pub fn second_kind(arguments: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    cylinder(libm::yn, arguments, wanted)
}

/// The slope is DLMF 10.6.1.
fn cylinder(function: fn(i32, f64) -> f64, [order, x]: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    if order.is_nan() || order.abs() > GREATEST_ORDER {
        return (f64::NAN, [f64::NAN; 2]);
    }
    let order = order.round() as i32;
    let slope = if wanted & 2 == 0 { 0.0 } else { 0.5 * (function(order - 1, x) - function(order + 1, x)) };
    (function(order, x), [0.0, slope])
}

/// `K`, by the trapezium rule on half the integral of `exp(order t - x cosh(t))`, outwards from its peak.
pub fn modified_second_kind([order, x]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    let order = order.round().abs();
    let curvature = order.hypot(x);
    if order.is_nan() || x.is_nan() || x < 0.0 {
        return (f64::NAN, [f64::NAN; 2]);
    } else if x == 0.0 || order == f64::INFINITY {
        return (f64::INFINITY, [0.0, f64::NEG_INFINITY]);
    } else if x == f64::INFINITY {
        return (0.0, [0.0; 2]);
    }
    // At u from the peak, x cosh(t) = rising exp(u) + falling exp(-u).
    let rising = 0.5 * curvature + 0.5 * order;
    let falling = 0.25 * x * (x / rising);
    let step = (0.5 / curvature.sqrt()).min(0.2);
    let (mut sum, mut moment) = (1.0, curvature);
    for step in [step, -step] {
        for u in (1..).map(|k| f64::from(k) * step) {
            let term = (-rising * exp_less_linear(u) - falling * exp_less_linear(-u)).exp();
            if term.is_nan() || term < 1e-20 {
                break;
            }
            sum += term;
            moment += term * (rising * u.exp() + falling * (-u).exp());
        }
    }
    let value = (order * peak(order, x) - curvature + (0.5 * step * sum).ln()).exp();
    (value, [0.0, -value * (moment / sum) / x])
}

/// `asinh(order / x)`, even where the quotient overflows.
fn peak(order: f64, x: f64) -> f64 {
    if (order / x).is_finite() { libm::asinh(order / x) } else { LN_2 + order.ln() - x.ln() }
}

/// `log(I)`, for `order >= -1` and `x >= 0`.
pub fn log_modified_first_kind([order, x]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    if !(order >= -1.0 && x >= 0.0) {
        (f64::NAN, [f64::NAN; 2])
    } else if x == 0.0 && order == 0.0 {
        (0.0, [0.0; 2])
    } else if x == 0.0 || order == f64::INFINITY {
        (if order > -1.0 && order < 0.0 { f64::INFINITY } else { f64::NEG_INFINITY }, [0.0; 2])
    } else if x == f64::INFINITY {
        (x, [0.0, 1.0])
    } else if order.hypot(x) < 40.0 {
        log_power_series(order, x).sloped()
    } else {
        log_uniform_expansion(order, x).sloped()
    }
}

/// DLMF 10.25.2, multiplied through by `order + 1`, which removes the pole at -1.
fn log_power_series(order: f64, x: f64) -> Dual<2> {
    let (order, x) = (Dual::variable(order, 0), Dual::variable(x, 1));
    let quarter_square = x * x * 0.25;
    let (mut term, mut sum, mut k) = (quarter_square, quarter_square, 2.0);
    while !term.is_negligible_in(sum) {
        term = term * quarter_square / ((order + k) * k);
        sum = sum + term;
        k += 1.0;
    }
    let log_sum = if order.value > -0.5 { (order + sum).ln_1p() } else { (order + 1.0 + sum).ln() };
    order * (x.ln() - LN_2) - order.chain(Lgamma::evaluate([order.value + 2.0])) + log_sum
}

/// DLMF 10.41.3, in powers of `1 / hypot(order, x)`, so that it holds for a small order too.
fn log_uniform_expansion(order: f64, x: f64) -> Dual<2> {
    let (length, angle) = (order.hypot(x), peak(order, x));
    let exponent = Dual::new(length - order * angle, &[-angle, length / x]);
    let length = Dual::new(length, &[order / length, x / length]);
    let share = Dual::variable(order, 0) / length;
    let square = share * share;
    let correction = (1..DEBYE_TERMS).rev().fold(Dual::from(0.0), |sum, k| {
        (sum + DEBYE[k][..=k].iter().rev().fold(Dual::from(0.0), |sum, &next| sum * square + next)) / length
    });
    exponent - length.ln() * 0.5 - HALF_LOG_TAU + correction.ln_1p()
}

const DEBYE_TERMS: usize = 15;

/// Row `k` is `U_k(p) / p^k` in powers of `p^2`, by the recurrence DLMF 10.41.9.
const DEBYE: [[f64; DEBYE_TERMS]; DEBYE_TERMS] = {
    let mut rows = [[0.0; DEBYE_TERMS]; DEBYE_TERMS];
    rows[0][0] = 1.0;
    let (mut k, mut j) = (0, 0);
    while k + 1 < DEBYE_TERMS {
        let power = (k + 2 * j) as f64;
        rows[k + 1][j] += rows[k][j] * (0.5 * power + 0.125 / (power + 1.0));
        rows[k + 1][j + 1] -= rows[k][j] * (0.5 * power + 0.625 / (power + 3.0));
        (k, j) = if j == k { (k + 1, 0) } else { (k, j + 1) };
    }
    rows
};
