//! Differences of `lgamma`, without the cancellation of subtracting them.

use super::elementary::log1p_shortfall;
use super::gamma::{LARGE, Lgamma};
use super::{Formula, Sloped};
use crate::coefficients::{RISING, RISING_SLOPE, STIRLING, STIRLING_SLOPE};
use crate::real::{HUGE, Real, TINY};

/// `lgamma(x + n) - lgamma(x) - n log(x)`, for `x > 0` and `n >= 0`.
pub struct LogRisingExcess;

impl Formula<2> for LogRisingExcess {
    #[inline(always)]
    fn covers<R: Real>([x, n]: [R; 2]) -> R::Mask {
        let no_overflow = n.below(1e15) | (x.above(LARGE) & n.below(HUGE));
        x.between(1e-100, HUGE) & !n.below(0.0) & no_overflow
    }

    #[inline(always)]
    fn evaluate<R: Real>([x, n]: [R; 2]) -> Sloped<R, 2> {
        let (small, zero) = (x.below(LARGE), x.constant(0.0));
        let shifted = R::select(small, x + LARGE, x);
        let (mut value, [mut in_x, mut in_n]) = excess_of_large(shifted, n);
        if R::any(small) {
            // gamma(x + 10) = gamma(x) p(x), where p(x) = x (x + 1) ... (x + 9).
            let (x, n) = (R::select(small, x, x.constant(1.0)), R::select(small, n, zero));
            let (product, product_rise) = x.divided_difference(x + n, &RISING);
            let (slope, slope_rise) = x.divided_difference(x + n, &RISING_SLOPE);
            let (over_start, over_end) = (product.recip(), product_rise.times_plus(n, product).recip());
            let growth = n * product_rise * over_start;
            let stretch = x.constant(LARGE) / x;
            let log_stretch = stretch.ln_1p();
            value = value + (n * log_stretch - growth.ln_1p());
            in_x = in_x + ((growth * over_end * slope - n * slope_rise * over_end) - n * stretch / shifted);
            in_n = in_n + R::select(small, log_stretch - slope_rise.times_plus(n, slope) * over_end, zero);
        }
        let vanishes = n.equals(1.0);
        (R::select(vanishes, zero, value), [R::select(vanishes, zero, in_x), in_n])
    }

    #[inline]
    fn scalar([x, n]: [f64; 2], _: usize) -> Sloped<f64, 2> {
        if !(x > 0.0 && n >= 0.0) {
            (f64::NAN, [f64::NAN; 2])
        } else if n == f64::INFINITY {
            (n, [-n, n])
        } else if x == f64::INFINITY {
            (0.0, [0.0; 2])
        } else if Self::covers([x, n]) || x >= LARGE {
            Self::evaluate([x, n])
        } else {
            let ((end, [end_slope]), (start, [start_slope])) = (lgamma(x + n), lgamma(x));
            (end - start - n * x.ln(), [end_slope - start_slope - n / x, end_slope - x.ln()])
        }
    }
}

/// By Stirling's series, with the terms that cancel taken out on paper.
#[inline(always)]
fn excess_of_large<R: Real>(x: R, n: R) -> Sloped<R, 2> {
    let (over_start, over_end) = (x.recip(), (x + n).recip());
    let t = n * over_start;
    let log = t.ln_1p();
    let shortfall = log1p_shortfall(t, log);

    let (start_square, end_square) = (over_start * over_start, over_end * over_end);
    let step = -t * over_end;
    let square_step = step * (over_start + over_end);
    let (series, series_rise) = end_square.divided_difference(start_square, &STIRLING);
    let (slope_series, slope_rise) = end_square.divided_difference(start_square, &STIRLING_SLOPE);

    let value = n * shortfall + (n - 0.5) * log + (step * series + over_start * square_step * series_rise);
    let shared = t * shortfall - step * 0.5;
    let in_x = shared + square_step * slope_rise.times_plus(start_square, slope_series);
    let leading = R::select(t.below(1.0), shared + (n - 0.5) * over_start, log - over_end * 0.5);
    (value, [in_x, leading + end_square * slope_series])
}

pub struct Lbeta;

impl Formula<2> for Lbeta {
    #[inline(always)]
    fn covers<R: Real>([a, b]: [R; 2]) -> R::Mask {
        a.between(TINY, HUGE) & b.between(TINY, HUGE) & a.larger(b).above(1e-100)
    }

    #[inline(always)]
    fn evaluate<R: Real>([a, b]: [R; 2]) -> Sloped<R, 2> {
        let (small, large) = (a.smaller(b), a.larger(b));
        let (excess, [excess_in_large, excess_in_small]) = LogRisingExcess::evaluate([large, small]);
        let (lgamma, [digamma]) = Lgamma::evaluate([small]);
        let log = large.ln();
        let (in_small, in_large) = (digamma - log - excess_in_small, -excess_in_large - small / large);
        let ordered = (a - b).below(0.0);
        (
            lgamma - small * log - excess,
            [R::select(ordered, in_small, in_large), R::select(ordered, in_large, in_small)],
        )
    }

    #[inline]
    fn scalar([a, b]: [f64; 2], _: usize) -> Sloped<f64, 2> {
        if !(a >= 0.0 && b >= 0.0) {
            (f64::NAN, [f64::NAN; 2])
        } else if a == 0.0 || b == 0.0 {
            (f64::INFINITY, [f64::NAN; 2])
        } else if a + b == f64::INFINITY {
            (f64::NEG_INFINITY, [f64::NAN; 2])
        } else if a.max(b) > 1e-100 {
            Self::evaluate([a, b])
        } else {
            // Near the origin, B(a, b) = 1 / a + 1 / b.
            ((a + b).ln() - a.ln() - b.ln(), [-b / (a + b) / a, -a / (a + b) / b])
        }
    }
}

fn lgamma(x: f64) -> Sloped<f64, 1> {
    Lgamma::scalar([x], 1)
}
