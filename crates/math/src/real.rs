//! The arithmetic that one real and a vector of reals share, so that each formula is written once.
//!
//! Generic code is always inlined and uses no closures: what is left out of line loses the caller's SIMD level.

use std::f64::consts::LN_2;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use crate::coefficients::EXPM1;

pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// A constant of the same type as `self`.
    fn constant(self, value: f64) -> Self;
    /// `self * factor + term`, fused where that is quicker.
    fn times_plus(self, factor: Self, term: Self) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// Unspecified if either is NaN.
    fn smaller(self, other: Self) -> Self;
    /// Unspecified if either is NaN.
    fn larger(self, other: Self) -> Self;
    fn below(self, bound: f64) -> Self::Mask;
    fn above(self, bound: f64) -> Self::Mask;
    fn equals(self, value: f64) -> Self::Mask;
    fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;
    fn all(mask: Self::Mask) -> bool;
    /// Vectors need `|self| < EXP_LIMIT`.
    fn exp(self) -> Self;
    /// Vectors need `|self| < EXP_LIMIT`. The sign of a zero may be lost.
    fn exp_m1(self) -> Self;
    /// Vectors need a positive normal number.
    fn ln(self) -> Self;
    /// Vectors need `-1 < self < HUGE`. The sign of a zero may be lost.
    fn ln_1p(self) -> Self;

    #[inline(always)]
    fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    /// Strictly between, so false for NaN.
    #[inline(always)]
    fn between(self, low: f64, high: f64) -> Self::Mask {
        self.above(low) & self.below(high)
    }

    /// `ln_1p` for `0 <= self <= 1`.
    #[inline(always)]
    fn ln_1p_of_fraction(self) -> Self {
        self.ln_1p()
    }

    /// Horner's rule on the even and odd terms apart, which halves the latency.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let square = self * self;
        let mut halves = [self.constant(coefficients[N - 2]), self.constant(coefficients[N - 1])];
        for step in 0..N - 2 {
            halves = [halves[1].times_plus(square, self.constant(coefficients[N - 3 - step])), halves[0]];
        }
        halves[1].times_plus(self, halves[0])
    }

    /// `p(self)` and `(p(other) - p(self)) / (other - self)`, with no cancellation when the two are close.
    #[inline(always)]
    fn divided_difference<const N: usize>(self, other: Self, coefficients: &[f64; N]) -> (Self, Self) {
        let mut difference = self.constant(coefficients[N - 1]);
        let mut value = difference.times_plus(self, self.constant(coefficients[N - 2]));
        for step in 0..N - 2 {
            difference = difference.times_plus(other, value);
            value = value.times_plus(self, self.constant(coefficients[N - 3 - step]));
        }
        (value, difference)
    }
}

/// Within this, an exponential is a normal number.
pub const EXP_LIMIT: f64 = 708.0;
/// Bounds that leave room for a few products without overflow or underflow.
pub const HUGE: f64 = 1e290;
pub const TINY: f64 = 1e-290;

impl Real for f64 {
    type Mask = bool;

    #[inline(always)]
    fn constant(self, value: f64) -> f64 {
        value
    }
    #[inline(always)]
    fn times_plus(self, factor: f64, term: f64) -> f64 {
        self * factor + term
    }
    #[inline(always)]
    fn abs(self) -> f64 {
        f64::abs(self)
    }
    #[inline(always)]
    fn copysign(self, sign: f64) -> f64 {
        f64::copysign(self, sign)
    }
    #[inline(always)]
    fn smaller(self, other: f64) -> f64 {
        if self < other { self } else { other }
    }
    #[inline(always)]
    fn larger(self, other: f64) -> f64 {
        if self > other { self } else { other }
    }
    #[inline(always)]
    fn below(self, bound: f64) -> bool {
        self < bound
    }
    #[inline(always)]
    fn above(self, bound: f64) -> bool {
        self > bound
    }
    #[inline(always)]
    fn equals(self, value: f64) -> bool {
        self == value
    }
    #[inline(always)]
    fn select(mask: bool, chosen: f64, otherwise: f64) -> f64 {
        if mask { chosen } else { otherwise }
    }
    #[inline(always)]
    fn any(mask: bool) -> bool {
        mask
    }
    #[inline(always)]
    fn all(mask: bool) -> bool {
        mask
    }
    #[inline(always)]
    fn exp(self) -> f64 {
        f64::exp(self)
    }
    /// The platform's `exp` is much quicker than its `expm1`, and is often needed as well.
    #[inline(always)]
    fn exp_m1(self) -> f64 {
        if self.abs() < LN_2 / 2.0 { self + self * self * self.polynomial(&EXPM1) } else { self.exp() - 1.0 }
    }
    #[inline(always)]
    fn ln(self) -> f64 {
        f64::ln(self)
    }
    /// The platform's `log` is much quicker than its `log1p`, so this corrects for the rounding of `1 + self`.
    #[inline(always)]
    fn ln_1p(self) -> f64 {
        let sum = 1.0 + self;
        if sum > 0.0 && sum < HUGE { sum.ln() + (self - (sum - 1.0)) / sum } else { sum.ln() }
    }
}
