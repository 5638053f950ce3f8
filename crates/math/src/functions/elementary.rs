//! Exponentials, logarithms and powers.

use super::{Formula, Sloped};
use crate::coefficients::{ATANH, EXPM1};
use crate::real::{EXP_LIMIT, HUGE, Real, TINY};

pub struct Exp;

impl Formula<1> for Exp {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.abs().below(EXP_LIMIT)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let value = x.exp();
        (value, [value])
    }
}

pub struct Expm1;

impl Formula<1> for Expm1 {
    #[inline(always)]
    fn covers<R: Real>(arguments: [R; 1]) -> R::Mask {
        Exp::covers(arguments)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        (x.exp_m1().copysign(x), [x.exp()])
    }
}

pub struct Log;

impl Formula<1> for Log {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.between(f64::MIN_POSITIVE, f64::INFINITY)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        (x.ln(), [x.recip()])
    }
}

pub struct Log1p;

impl Formula<1> for Log1p {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.between(-1.0, HUGE)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        (x.ln_1p().copysign(x), [(x + 1.0).recip()])
    }
}

pub struct Tanh;

impl Formula<1> for Tanh {
    #[inline(always)]
    fn covers<R: Real>([x]: [R; 1]) -> R::Mask {
        x.abs().below(EXP_LIMIT / 2.0)
    }

    #[inline(always)]
    fn evaluate<R: Real>([x]: [R; 1]) -> Sloped<R, 1> {
        let exponent = x.abs() * -2.0;
        let less_one = exponent.exp_m1();
        let sum = less_one + 2.0;
        ((less_one / sum).copysign(x), [exponent.exp() * 4.0 / (sum * sum)])
    }
}

pub struct Pow;

impl Formula<2> for Pow {
    /// The error grows with `y log x`. Whole powers of whole numbers are left out, since they should be exact.
    #[inline(always)]
    fn covers<R: Real>([x, y]: [R; 2]) -> R::Mask {
        x.between(1e-200, 1e200) & (y * x.ln()).abs().below(100.0) & !(is_whole(x) & is_whole(y.abs()))
    }

    #[inline(always)]
    fn evaluate<R: Real>([x, y]: [R; 2]) -> Sloped<R, 2> {
        let log = x.ln();
        let value = (y * log).exp();
        (value, [y * value / x, value * log])
    }

    #[inline(always)]
    fn scalar([x, y]: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
        let value = x.powf(y);
        let in_base = if wanted & 1 == 0 || y == 0.0 {
            0.0
        } else if value.abs().between(TINY, HUGE) {
            y * (value / x)
        } else {
            y * x.powf(y - 1.0)
        };
        let in_exponent = if wanted & 2 == 0 || x == 0.0 || value == 0.0 { 0.0 } else { value * x.ln() };
        (value, [in_base, in_exponent])
    }
}

/// For `0 <= x < 2^52`.
#[inline(always)]
fn is_whole<R: Real>(x: R) -> R::Mask {
    const NO_FRACTION: f64 = (1u64 << 52) as f64;
    (x + NO_FRACTION - NO_FRACTION - x).equals(0.0)
}

/// `log(1 + t) / t - 1`, given `log = log(1 + t)`, with relative accuracy near zero.
#[inline(always)]
pub fn log1p_shortfall<R: Real>(t: R, log: R) -> R {
    let near = t.between(-0.29, 0.41);
    let reciprocal = R::select(near, t + 2.0, t).recip();
    let s = t * reciprocal;
    let square = s * s;
    R::select(near, square * square.polynomial(&ATANH) * reciprocal - s, log * reciprocal - 1.0)
}

/// `exp(u) - 1 - u`.
pub fn exp_less_linear(u: f64) -> f64 {
    if u.abs() < 0.34 { u * u * u.polynomial(&EXPM1) } else { u.exp_m1() - u }
}

/// The slopes at the origin are zero.
pub fn hypot([x, y]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    let length = x.hypot(y);
    (length, if length == 0.0 { [0.0; 2] } else { [x / length, y / length] })
}

pub fn atan2([y, x]: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    let length = if wanted == 0 { 1.0 } else { x.hypot(y) };
    (y.atan2(x), [x / length / length, -y / length / length])
}
