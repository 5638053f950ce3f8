//! The two real branches of the inverse of `w exp(w)`.

use std::f64::consts::E;

use super::elementary::exp_less_linear;
use super::{Sloped, newton};

/// `1 / e`, as a sum of two parts.
const BRANCH_POINT: [f64; 2] = [0.367_879_441_171_442_33, -1.242_875_367_278_836_3e-17];

pub fn principal([x]: [f64; 1], _: usize) -> Sloped<f64, 1> {
    if x < -0.25 {
        near_branch_point(x, 1.0)
    } else if x.abs() < 1e-20 {
        (x, [1.0])
    } else if x == f64::INFINITY {
        (x, [0.0])
    } else {
        from_guess(x, x.ln_1p())
    }
}

pub fn lower([x]: [f64; 1], _: usize) -> Sloped<f64, 1> {
    if x < -0.25 {
        near_branch_point(x, -1.0)
    } else if x == 0.0 {
        (f64::NEG_INFINITY, [f64::NEG_INFINITY])
    } else {
        from_guess(x, (-x).ln() - (-(-x).ln()).ln())
    }
}

/// Solves `w = log(x / w)`.
fn from_guess(x: f64, guess: f64) -> Sloped<f64, 1> {
    let log_ratio = |w: f64| if (x / w).is_normal() { (x / w).ln() } else { x.abs().ln() - w.abs().ln() };
    let w = newton(guess, |w| (w - log_ratio(w)) * (w / (1.0 + w)));
    (w, [w / (1.0 + w) / x])
}

/// Solves `(u - 1) exp(u) + 1 = e x + 1` for `u = w + 1`, since both sides vanish at the branch point.
fn near_branch_point(x: f64, side: f64) -> Sloped<f64, 1> {
    // The real that is nearest to the branch point lies just outside it.
    if x == -BRANCH_POINT[0] {
        return (-1.0, [side * f64::INFINITY]);
    }
    let height = E * (x + BRANCH_POINT[0] + BRANCH_POINT[1]);
    let u = newton(side * (2.0 * height).sqrt(), |u| (u * u.exp_m1() - exp_less_linear(u) - height) / (u * u.exp()));
    (u - 1.0, [(u - 1.0) / u / x])
}
