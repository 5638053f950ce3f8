//! The logs of the regularised incomplete gamma and beta functions.
//!
//! The tail on the far side of `x` from the centre is computed, as a front factor times a series, a continued
//! fraction or an integral. The other tail is its complement. Only the shapes need forward differentiation.

use super::dual::Dual;
use super::elementary::{exp_less_linear, log1p_shortfall};
use super::gamma::{lgamma_1p, stirling_remainder};
use super::logistic::{InvLogit, Log1mExp};
use super::rising::LogRisingExcess;
use super::{Formula, HALF_LOG_TAU, Sloped, quadrature};
use crate::real::Real;

/// Series and fractions take about the square root of the shape in steps, so larger shapes are integrated.
const LARGE_SHAPE: f64 = 500.0;
/// Several times what any shape under `LARGE_SHAPE` needs.
const MOST_STEPS: u32 = 2000;

pub fn log_gamma_p([a, x]: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    log_gamma_tail(Side::Lower, a, x, wanted)
}

pub fn log_gamma_q([a, x]: [f64; 2], wanted: usize) -> Sloped<f64, 2> {
    log_gamma_tail(Side::Upper, a, x, wanted)
}

/// A negative `x` counts back from 1, which keeps the digits of a point near it.
pub fn log_inc_beta([a, b, x]: [f64; 3], wanted: usize) -> Sloped<f64, 3> {
    if !(a >= 0.0 && b >= 0.0 && (a + b).between(0.0, f64::INFINITY) && x > -1.0 && x <= 1.0) {
        (f64::NAN, [f64::NAN; 3])
    } else if x == 1.0 {
        (0.0, [0.0, 0.0, a * 0f64.powf(b - 1.0)])
    } else if x == 0.0 || b == 0.0 {
        (f64::NEG_INFINITY, [0.0; 3])
    } else if a == 0.0 {
        (0.0, [0.0; 3])
    } else {
        from_nearer_end([a, b], x < 0.0, |[a, b], side| {
            let (x, scale) = (x.abs(), x.abs() * (1.0 - x.abs()));
            if wanted & 3 == 0 {
                beta_tail::<0>(a, b, x).on(side, scale)
            } else {
                beta_tail::<2>(a, b, x).on(side, scale)
            }
        })
    }
}

/// `log_inc_beta` at `inv_logit(log_odds)`, for positive shapes.
pub fn log_inc_beta_at_log_odds([a, b, log_odds]: [f64; 3], wanted: usize) -> Sloped<f64, 3> {
    fn tail<const N: usize>(a: f64, b: f64, (x, shortfall): (f64, f64)) -> Tail<N> {
        let tail = beta_tail(a, b, x);
        Tail { log: tail.log + Dual::variable(a, 0) * shortfall, ..tail }
    }
    let point = nearer_share(log_odds);
    from_nearer_end([a, b], log_odds > 0.0, |[a, b], side| {
        if wanted & 3 == 0 { tail::<0>(a, b, point).on(side, 1.0) } else { tail::<2>(a, b, point).on(side, 1.0) }
    })
}

/// `log_beta_front` at `inv_logit(log_odds)`, which is the log density of the log odds.
pub fn log_beta_front_at_log_odds([a, b, log_odds]: [f64; 3], _: usize) -> Sloped<f64, 3> {
    let (x, shortfall) = nearer_share(log_odds);
    from_nearer_end([a, b], log_odds > 0.0, |[a, b], _| {
        let (Dual { value, slopes: [in_a, in_b] }, gap) = beta_front(a, b, x);
        (value + a * shortfall, [in_a + shortfall, in_b, gap])
    })
}

/// The lesser of the two probabilities. Before it underflows it stops, and what its log then lacks is returned too.
fn nearer_share(log_odds: f64) -> (f64, f64) {
    let held = (-log_odds.abs()).max(-600.0);
    (InvLogit::scalar([held], 0).0, -log_odds.abs() - held)
}

/// The lower tail, which near 1 is the upper tail of the mirror image.
fn from_nearer_end([a, b]: [f64; 2], mirror: bool, tail: impl Fn([f64; 2], Side) -> Sloped<f64, 3>) -> Sloped<f64, 3> {
    let (value, [first, second, last]) = if mirror { tail([b, a], Side::Upper) } else { tail([a, b], Side::Lower) };
    (value, if mirror { [second, first, -last] } else { [first, second, last] })
}

/// `log(x^a exp(-x) / gamma(a))`, whose terms would cancel for a large shape.
pub fn log_gamma_front([a, x]: [f64; 2], _: usize) -> Sloped<f64, 2> {
    let log = gamma_front::<1>(a, x);
    (if x == f64::INFINITY && a > 0.0 { -x } else { log.value }, [log.slopes[0], (a - x) / x])
}

/// `log(x^a (1 - x)^b / B(a, b))`, whose terms would cancel for large shapes.
pub fn log_beta_front([a, b, x]: [f64; 3], _: usize) -> Sloped<f64, 3> {
    let (Dual { value, slopes: [in_a, in_b] }, gap) = beta_front(a, b, x);
    (value, [in_a, in_b, gap / (x * (1.0 - x))])
}

fn log_gamma_tail(side: Side, a: f64, x: f64, wanted: usize) -> Sloped<f64, 2> {
    let certain = |full| if side == full { 0.0 } else { f64::NEG_INFINITY };
    if !(a >= 0.0 && x >= 0.0) {
        (f64::NAN, [f64::NAN; 2])
    } else if x == 0.0 && side == Side::Upper {
        (0.0, [0.0, -(0f64.powf(a - 1.0))])
    } else if x == 0.0 || a == f64::INFINITY {
        (certain(Side::Upper), [0.0; 2])
    } else if a == 0.0 || x == f64::INFINITY {
        (certain(Side::Lower), [0.0; 2])
    } else if wanted & 1 == 0 {
        gamma_tail::<0>(a, x).on(side, x)
    } else {
        gamma_tail::<1>(a, x).on(side, x)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

/// The probability on one side of `x`.
struct Tail<const N: usize> {
    side: Side,
    log: Dual<N>,
    /// The front factor over the probability.
    hazard: f64,
}

impl<const N: usize> Tail<N> {
    fn from_ratio(side: Side, log_front: Dual<N>, hazard: Dual<N>) -> Self {
        Self { side, log: log_front - hazard.ln(), hazard: hazard.value }
    }

    /// For a small shape, where the probability is close to 1 and its log needs relative accuracy.
    fn from_log(side: Side, log_front: Dual<N>, log: Dual<N>) -> Self {
        Self { side, log, hazard: (log_front.value - log.value).exp() }
    }

    /// The log probability of `side`, with slopes in the shapes and then `x`. The density is `front / scale`.
    fn on<const M: usize>(self, side: Side, scale: f64) -> Sloped<f64, M> {
        let (value, [factor]) =
            if side == self.side { (self.log.value, [1.0]) } else { Log1mExp::scalar([self.log.value.min(0.0)], 1) };
        let mut slopes = [0.0; M];
        slopes[..N].copy_from_slice(&self.log.slopes.map(|slope| slope * factor));
        slopes[M - 1] = if self.side == Side::Lower { factor } else { -factor } * self.hazard / scale;
        (value, slopes)
    }
}

fn gamma_front<const N: usize>(shape: f64, x: f64) -> Dual<N> {
    let (log_ratio, deviance) = deviance(shape, x - shape, || log_quotient(x, shape));
    let (rest, [rest_slope]) = stirling_remainder(shape);
    Dual::new(deviance + 0.5 * shape.ln() - HALF_LOG_TAU - rest, &[log_ratio + 0.5 / shape - rest_slope])
}

fn gamma_tail<const N: usize>(shape: f64, x: f64) -> Tail<N> {
    let log_front = gamma_front(shape, x);
    let (a, one) = (Dual::variable(shape, 0), Dual::from(1.0));
    if shape > LARGE_SHAPE && (x / shape).between(0.5, 2.0) {
        // The substitution t = x exp(u).
        let side = if x < shape { Side::Lower } else { Side::Upper };
        let log_integrand = |u: f64| Dual::new((shape - x) * u - x * exp_less_linear(u), &[u]);
        Tail::from_ratio(side, log_front, one / integrate(side, (shape - x).abs(), x, log_integrand))
    } else if x - shape >= 1.0 {
        // DLMF 8.9.2, contracted.
        let gap = Dual::from(x) - a + 1.0;
        Tail::from_ratio(Side::Upper, log_front, continued_fraction(gap, |m| ((a - m) * m, gap + 2.0 * m)))
    } else if shape >= 1.0 {
        // DLMF 8.7.1.
        let sum = series(|m| Dual::from(x) / (a + m), |term, _| term);
        Tail::from_ratio(Side::Lower, log_front, a / (sum + 1.0))
    } else {
        // DLMF 8.7.3.
        let sum = series(|m| Dual::from(-x / m), |term, m| term / (a + m));
        Tail::from_log(Side::Lower, log_front, a * x.ln() - a.chain(lgamma_1p(shape)) + (a * sum).ln_1p())
    }
}

/// The log of the front factor, and `a (1 - x) - b x`, which says how far `x` is below the mean.
fn beta_front<const N: usize>(a: f64, b: f64, x: f64) -> (Dual<N>, f64) {
    let total = a + b;
    // The gap is free of the rounding of the sum, and of `1 - x`.
    let sum_error = a.min(b) - (total - a.max(b));
    let gap = (-total).mul_add(x, a) - sum_error * x;
    let (log_x_ratio, x_deviance) = deviance(a, -gap, || x.ln() + log_quotient(total, a));
    let (log_y_ratio, y_deviance) = deviance(b, gap, || (-x).ln_1p() + log_quotient(total, b));
    let [(rest_a, [slope_a]), (rest_b, [slope_b]), (rest, [slope])] = [a, b, total].map(stirling_remainder);
    let spread = 0.5 * (a.min(b) * (a.max(b) / total)).ln() - HALF_LOG_TAU;
    let log_front = Dual::new(
        x_deviance + y_deviance + spread + (rest - rest_a - rest_b),
        &[
            log_x_ratio + 0.5 * (b / total) / a + (slope - slope_a),
            log_y_ratio + 0.5 * (a / total) / b + (slope - slope_b),
        ],
    );
    (log_front, gap)
}

fn beta_tail<const N: usize>(a: f64, b: f64, x: f64) -> Tail<N> {
    let (log_front, gap) = beta_front(a, b, x);
    let (y, total, log_x, log_y) = (1.0 - x, a + b, x.ln(), (-x).ln_1p());

    // The upper tail is the lower tail of the mirror image.
    let (a, b, gap) = (Dual::variable(a, 0), Dual::variable(b, 1), Dual::new(gap, &[y, -x]));
    let (side, a, b, x, y, log_x, gap) = if gap.value > x - y {
        (Side::Lower, a, b, x, y, log_x, gap)
    } else {
        (Side::Upper, b, a, y, x, log_y, gap * -1.0)
    };
    if a.value < 1.0 {
        // DLMF 8.17.7.
        let sum = series(|m| (Dual::from(m) - b) * (x / m), |term, m| term / (a + m));
        let (excess, [in_b, in_a]) = LogRisingExcess::scalar([b.value, a.value], 3);
        let excess = b.chain((excess, [in_b])) + a.chain((0.0, [in_a]));
        let log = a * (b.ln() + log_x) + excess - a.chain(lgamma_1p(a.value)) + (a * sum).ln_1p();
        return Tail::from_log(side, log_front, log);
    }
    let least = a.value.min(b.value);
    let hazard = if least > LARGE_SHAPE && gap.value < 0.25 * least {
        // The substitution logit(t) = logit(x) + u. The bend is log(y + x exp(u)) - x u.
        let log_integrand = |u: f64| {
            let bend = (y * exp_less_linear(-x * u) + x * exp_less_linear(y * u)).ln_1p();
            gap * u - (a + b) * bend
        };
        Dual::from(1.0) / integrate(Side::Lower, gap.value.abs(), total * x * y, log_integrand)
    } else {
        // DiDonato and Morris (1992), equation 40. Each a / (a + k) is written so that its slope does not cancel.
        let share = |part: Dual<N>, rest: f64| Dual::from(1.0) / (Dual::from(rest) / part + 1.0);
        continued_fraction(share(a, 1.0) * (gap + 1.0), |m| {
            let common = (b - m) * x / (a + (2.0 * m - 1.0)) * m;
            let numerator = share(a + (m - 1.0), m) * common * ((a + b + (m - 1.0)) * x);
            (numerator, common + m + share(a + m, m + 1.0) * (gap + (1.0 + m * (1.0 + y))))
        })
    };
    Tail::from_ratio(side, log_front, hazard)
}

/// `log(r)` and `shape log(r) - gap`, for `r = 1 + gap / shape`. `distant_log` gives `log(r)` far from 1.
fn deviance(shape: f64, gap: f64, distant_log: impl Fn() -> f64) -> (f64, f64) {
    let t = gap / shape;
    if t.between(-0.5, 1e100) {
        let log = t.ln_1p();
        (log, gap * log1p_shortfall(t, log))
    } else {
        let log = distant_log();
        (log, shape * log - gap)
    }
}

fn log_quotient(above: f64, below: f64) -> f64 {
    let quotient = above / below;
    if quotient.is_normal() { quotient.ln() } else { above.ln() - below.ln() }
}

/// The sum over `m >= 1` of `term(ratio(1) ... ratio(m), m)`.
fn series<const N: usize>(ratio: impl Fn(f64) -> Dual<N>, term: impl Fn(Dual<N>, f64) -> Dual<N>) -> Dual<N> {
    let (mut product, mut sum) = (Dual::from(1.0), Dual::from(0.0));
    for m in (1..MOST_STEPS).map(f64::from) {
        product = product * ratio(m);
        let term = term(product, m);
        sum = sum + term;
        if term.is_negligible_in(sum) {
            break;
        }
    }
    sum
}

/// `first + a(1) / (b(1) + a(2) / (b(2) + ...))`, where `terms(m)` is `(a(m), b(m))`, by Steed's method.
fn continued_fraction<const N: usize>(first: Dual<N>, terms: impl Fn(f64) -> (Dual<N>, Dual<N>)) -> Dual<N> {
    let (numerator, mut denominator) = terms(1.0);
    let mut step = numerator / denominator;
    let mut sum = first + step;
    for (a, b) in (2..MOST_STEPS).map(f64::from).map(terms) {
        let carried = a / denominator;
        denominator = b + carried;
        step = step * (carried / denominator) * -1.0;
        sum = sum + step;
        if step.is_negligible_in(sum) {
            break;
        }
    }
    sum
}

/// The integral over one side of zero of an integrand close to `exp(-rate |u| - curvature u^2 / 2)`.
fn integrate<const N: usize>(side: Side, rate: f64, curvature: f64, log: impl Fn(f64) -> Dual<N>) -> Dual<N> {
    const FALL: f64 = 46.0;
    let reach = 2.0 * FALL / (rate + rate.hypot((2.0 * FALL).sqrt() * curvature.sqrt()));
    quadrature(reach).fold(Dual::from(0.0), |sum, (u, weight)| {
        let log = log(if side == Side::Lower { -u } else { u });
        let term = weight * log.value.exp();
        sum + log.chain((term, [term]))
    })
}
