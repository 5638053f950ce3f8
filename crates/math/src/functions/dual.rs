//! Forward differentiation, for series and continued fractions whose slopes have no closed form.

#![expect(clippy::suspicious_arithmetic_impl, reason = "the product and quotient rules mix operators")]

use std::array::from_fn;
use std::ops::{Add, Div, Mul, Sub};

/// A value with its slopes in `N` variables. With `N = 0` it costs no more than a real.
#[derive(Clone, Copy)]
pub struct Dual<const N: usize> {
    pub value: f64,
    pub slopes: [f64; N],
}

impl<const N: usize> Dual<N> {
    pub const LOG_ZERO: Self = Self { value: f64::NEG_INFINITY, slopes: [0.0; N] };

    /// Variable number `index`, which is a constant if `index >= N`.
    pub fn variable(value: f64, index: usize) -> Self {
        Self { value, slopes: from_fn(|i| f64::from(i == index)) }
    }

    /// A value, with as many of `slopes` as are tracked.
    pub fn new(value: f64, slopes: &[f64]) -> Self {
        Self { value, slopes: from_fn(|i| slopes[i]) }
    }

    /// Applies a function, given its value and slope here.
    pub fn chain(self, (value, [slope]): (f64, [f64; 1])) -> Self {
        Self { value, slopes: self.slopes.map(|inner| inner * slope) }
    }

    /// The same for a function of several arguments.
    pub fn apply<const K: usize>(arguments: [Self; K], (value, slopes): (f64, [f64; K])) -> Self {
        Self { value, slopes: from_fn(|i| (0..K).map(|k| arguments[k].slopes[i] * slopes[k]).sum()) }
    }

    pub fn sloped(self) -> (f64, [f64; N]) {
        (self.value, self.slopes)
    }

    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain((value, [value]))
    }

    pub fn exp_m1(self) -> Self {
        self.chain((self.value.exp_m1(), [self.value.exp()]))
    }

    /// `log(exp(self) + exp(other))`. A term that rounds to zero adds no slope.
    pub fn log_add(self, other: Self) -> Self {
        let (more, less) = if self.value > other.value { (self, other) } else { (other, self) };
        let ratio = (less - more).exp();
        if ratio.value > 0.0 { more + ratio.ln_1p() } else { more }
    }

    pub fn ln(self) -> Self {
        Self { value: self.value.ln(), slopes: self.slopes.map(|slope| slope / self.value) }
    }

    pub fn ln_1p(self) -> Self {
        self.chain((self.value.ln_1p(), [(1.0 + self.value).recip()]))
    }

    /// Whether adding this would change neither the value nor the slopes of `total`. True for NaN, to end loops.
    pub fn is_negligible_in(self, total: Self) -> bool {
        let matters = |term: f64, total: f64| term.abs() > 0.25 * f64::EPSILON * total.abs();
        !matters(self.value, total.value) && !(0..N).any(|i| matters(self.slopes[i], total.slopes[i]))
    }
}

impl<const N: usize> From<f64> for Dual<N> {
    fn from(value: f64) -> Self {
        Self { value, slopes: [0.0; N] }
    }
}

impl<const N: usize, T: Into<Self>> Add<T> for Dual<N> {
    type Output = Self;
    fn add(self, other: T) -> Self {
        let other = other.into();
        Self { value: self.value + other.value, slopes: from_fn(|i| self.slopes[i] + other.slopes[i]) }
    }
}

impl<const N: usize, T: Into<Self>> Sub<T> for Dual<N> {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        let other = other.into();
        Self { value: self.value - other.value, slopes: from_fn(|i| self.slopes[i] - other.slopes[i]) }
    }
}

impl<const N: usize, T: Into<Self>> Mul<T> for Dual<N> {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        let other = other.into();
        let slopes = from_fn(|i| self.slopes[i] * other.value + self.value * other.slopes[i]);
        Self { value: self.value * other.value, slopes }
    }
}

impl<const N: usize, T: Into<Self>> Div<T> for Dual<N> {
    type Output = Self;
    fn div(self, other: T) -> Self {
        let other = other.into();
        let value = self.value / other.value;
        Self { value, slopes: from_fn(|i| (self.slopes[i] - value * other.slopes[i]) / other.value) }
    }
}
