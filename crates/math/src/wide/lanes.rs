//! Vectors of reals, with the exponentials and logarithms that every wide formula is built on.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use crate::coefficients::{ATANH, ATANH_TO_A_THIRD, EXPM1};
use crate::real::Real;

/// `K` registers that take each step together, so that one's latency hides behind the others' work.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, const K: usize>(pub [S::f64s; K]);

#[derive(Clone, Copy)]
pub struct Flags<S: Simd, const K: usize>([S::mask64s; K]);

/// Like `array::from_fn` for `K` items, but with no closure.
macro_rules! each {
    (|$index:ident| $item:expr) => {{
        let $index = 0;
        let mut items = [$item; K];
        let mut $index = 1;
        while $index < K {
            items[$index] = $item;
            $index += 1;
        }
        items
    }};
}

const MANTISSA_BITS: u32 = 52;
const MANTISSA: u64 = (1 << MANTISSA_BITS) - 1;
const BIAS: f64 = 1023.0;
/// Adding this to a small number leaves the nearest whole number in the low bits.
const ROUNDER: f64 = (3u64 << (MANTISSA_BITS - 1)) as f64;
/// The leading part of `log(2)`, short enough that its products with exponents are exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

impl<S: Simd, const K: usize> Lanes<S, K> {
    pub const WIDTH: usize = K * S::f64s::LEN;

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self([S::f64s::splat(simd, value); K])
    }

    #[inline(always)]
    pub fn load(simd: S, rows: &[f64]) -> Self {
        let rows = &rows[..Self::WIDTH];
        Self(each!(|i| S::f64s::from_slice(simd, &rows[i * S::f64s::LEN..][..S::f64s::LEN])))
    }

    /// Does nothing if `column` is too short, as an unwanted one is.
    #[inline(always)]
    pub fn store(self, column: &mut [f64], start: usize) {
        if let Some(rows) = column.get_mut(start..start + Self::WIDTH) {
            for (i, register) in self.0.into_iter().enumerate() {
                register.store_slice(&mut rows[i * S::f64s::LEN..][..S::f64s::LEN]);
            }
        }
    }

    /// `(m, k)` with `self = m 2^k` and `m` within a factor `sqrt(2)` of 1, for a positive normal number.
    #[inline(always)]
    pub fn split(self) -> (Self, Self) {
        let low = FRAC_1_SQRT_2.to_bits();
        let bits = self.centred_bits();
        let mantissa = Self(each!(|i| S::f64s::from_bits((bits[i] & MANTISSA) + low)));
        let exponent = Self(each!(|i| S::f64s::from_bits((bits[i] >> MANTISSA_BITS) | ROUNDER.to_bits())));
        (mantissa, exponent - (ROUNDER + BIAS))
    }

    /// The bits, moved so that the exponent steps at `sqrt(2)`.
    #[inline(always)]
    fn centred_bits(self) -> [<S::f64s as SimdFloat<S>>::Bits; K] {
        each!(|i| self.0[i].to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits()))
    }

    /// `log(1 + self) + exponent log(2)`, for `1 + self` within a factor `sqrt(2)` of 1.
    #[inline(always)]
    fn reduced_log(self, exponent: Self) -> Self {
        self.log_by_atanh(&ATANH, exponent.times_plus(self.constant(LN_2), self))
    }

    /// `log(1 + self) - self + lead`, from `log(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`.
    #[inline(always)]
    fn log_by_atanh<const N: usize>(self, coefficients: &[f64; N], lead: Self) -> Self {
        let s = self / (self + 2.0);
        let square = s * s;
        (square * s).times_plus(square.polynomial(coefficients), s.times_plus(-self, lead))
    }

    /// `(2^k, p)` with `exp(self) = 2^k (1 + p)`.
    #[inline(always)]
    fn reduced_exp(self) -> (Self, Self) {
        let rounded = self.times_plus(self.constant(LOG2_E), self.constant(ROUNDER + BIAS));
        let k = rounded - (ROUNDER + BIAS);
        let r = k.times_plus(self.constant(-LN_2_LOW), k.times_plus(self.constant(-LN_2_HIGH), self));
        let scale = Self(each!(|i| S::f64s::from_bits(rounded.0[i].to_bits() << MANTISSA_BITS)));
        (scale, (r * r).times_plus(r.polynomial(&EXPM1), r))
    }
}

/// The last rows of a column. Lanes past the end repeat the last row, which keeps them ordinary and
/// stops the compiler from calling `memcpy`.
impl<S: Simd> Lanes<S, 1> {
    #[inline(always)]
    pub fn load_last(simd: S, column: &[f64], start: usize) -> Self {
        let last = column.len() - 1;
        Self([S::f64s::from_fn(
            simd,
            #[inline(always)]
            |lane| column[last.min(start + lane)],
        )])
    }

    #[inline(always)]
    pub fn store_last(self, column: &mut [f64], start: usize) {
        if let Some(last) = column.len().checked_sub(1) {
            for lane in (0..Self::WIDTH).rev() {
                column[last.min(start + lane)] = self.0[0][lane];
            }
        }
    }
}

impl<S: Simd, const K: usize> Real for Lanes<S, K> {
    type Mask = Flags<S, K>;

    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.0[0].token(), value)
    }
    #[inline(always)]
    fn times_plus(self, factor: Self, term: Self) -> Self {
        Self(each!(|i| self.0[i].mul_add(factor.0[i], term.0[i])))
    }
    #[inline(always)]
    fn abs(self) -> Self {
        Self(each!(|i| self.0[i].abs()))
    }
    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self(each!(|i| self.0[i].copysign(sign.0[i])))
    }
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        Self(each!(|i| self.0[i].min(other.0[i])))
    }
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        Self(each!(|i| self.0[i].max(other.0[i])))
    }
    #[inline(always)]
    fn below(self, bound: f64) -> Self::Mask {
        Flags(each!(|i| self.0[i].simd_lt(bound)))
    }
    #[inline(always)]
    fn above(self, bound: f64) -> Self::Mask {
        Flags(each!(|i| self.0[i].simd_gt(bound)))
    }
    #[inline(always)]
    fn equals(self, value: f64) -> Self::Mask {
        Flags(each!(|i| self.0[i].simd_eq(value)))
    }
    #[inline(always)]
    fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self {
        Self(each!(|i| mask.0[i].select(chosen.0[i], otherwise.0[i])))
    }
    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        !Self::all(!mask)
    }
    #[inline(always)]
    fn all(mask: Self::Mask) -> bool {
        let mut every = mask.0[0];
        for i in 1..K {
            every &= mask.0[i];
        }
        every.all_true()
    }
    #[inline(always)]
    fn exp(self) -> Self {
        let (scale, rest) = self.reduced_exp();
        scale.times_plus(rest, scale)
    }
    #[inline(always)]
    fn exp_m1(self) -> Self {
        let (scale, rest) = self.reduced_exp();
        scale.times_plus(rest, scale - 1.0)
    }
    #[inline(always)]
    fn ln(self) -> Self {
        let (mantissa, exponent) = self.split();
        (mantissa - 1.0).reduced_log(exponent)
    }
    #[inline(always)]
    fn ln_1p_of_fraction(self) -> Self {
        self.log_by_atanh(&ATANH_TO_A_THIRD, self)
    }
    /// The rounded `1 + self` gives only the exponent, so no digit of `self` is lost.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        let sum = self + 1.0;
        let bits = sum.centred_bits();
        let inverse_scale = Self(each!(|i| S::f64s::from_bits((!bits[i] & !MANTISSA) + f64::INFINITY.to_bits())));
        self.times_plus(inverse_scale, inverse_scale - 1.0).reduced_log(sum.split().1)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd, const K: usize> $operator for Lanes<S, K> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(each!(|i| self.0[i].$method(other.0[i])))
            }
        }

        impl<S: Simd, const K: usize> $operator<f64> for Lanes<S, K> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const K: usize> Neg for Lanes<S, K> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(each!(|i| -self.0[i]))
    }
}

impl<S: Simd, const K: usize> BitAnd for Flags<S, K> {
    type Output = Self;
    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(each!(|i| self.0[i] & other.0[i]))
    }
}

impl<S: Simd, const K: usize> BitOr for Flags<S, K> {
    type Output = Self;
    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(each!(|i| self.0[i] | other.0[i]))
    }
}

impl<S: Simd, const K: usize> Not for Flags<S, K> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(each!(|i| !self.0[i]))
    }
}
