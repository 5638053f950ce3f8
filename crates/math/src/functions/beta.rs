//! The quantile of the beta distribution, and the tails of the counts that are mixed over it.
//! Both work in log odds, where the density and the tails are log-concave and neither end loses its digits.

use super::dual::Dual;
use super::incomplete::{log_beta_front_at_log_odds, log_inc_beta_at_log_odds};
use super::integral::log_over_half_line;
use super::logistic::{InvLogit, Log1mExp};
use super::rising::LogRisingExcess;
use super::{Formula, Sloped, newton};
use crate::real::Real;

pub fn quantile([a, b, p]: [f64; 3], wanted: usize) -> Sloped<f64, 3> {
    if !(a > 0.0 && b > 0.0 && (a + b).is_finite() && (0.0..=1.0).contains(&p)) {
        return (f64::NAN, [f64::NAN; 3]);
    } else if p == 0.0 || p == 1.0 {
        return (p, [0.0; 3]);
    }
    // The upper half is the lower half of the mirror image.
    let (shapes, mass, side) = if p > 0.5 { ([b, a], 1.0 - p, -1.0) } else { ([a, b], p, 1.0) };
    let log_mass = |log_odds: f64, wanted: usize| log_inc_beta_at_log_odds([shapes[0], shapes[1], log_odds], wanted);
    let log_odds = newton(shapes[0].ln() - shapes[1].ln(), |log_odds| {
        let (found, [.., slope]) = log_mass(log_odds, 0);
        (found - mass.ln()) / slope
    });
    let (_, [in_first, in_second, slope]) = log_mass(log_odds, wanted | wanted >> 1);
    let (x, [spread]) = InvLogit::scalar([side * log_odds], 1);
    let [in_a, in_b] = if p > 0.5 { [in_second, in_first] } else { [-in_first, -in_second] };
    (x, [in_a, in_b, mass.recip()].map(|change| change * (spread / slope)))
}

/// Fewer terms and a smaller count than these make a sum that is quick and cannot overflow.
const MOST_TERMS: f64 = 256.0;
const GREATEST_COUNT: f64 = 1000.0;
/// The complement of a mass whose log is below this keeps its digits.
const LOG_MOST_MASS: f64 = -0.01;

/// The log odds of at most `failures` failures before `successes` successes, whose chance is drawn from `beta(a, b)`.
pub fn log_odds_of_at_most<const N: usize>(failures: f64, [successes, a, b]: [Dual<N>; 3]) -> Dual<N> {
    let limit = Dual::from(failures + 1.0);
    let mass = |is_below: bool| match is_below {
        true if failures < MOST_TERMS && successes.value.min(b.value) < GREATEST_COUNT => {
            log_summed_mass(failures, successes, a, b)
        }
        true => log_chance_of_exceeding([a, b], [successes, limit]),
        false => log_chance_of_exceeding([b, a], [limit, successes]),
    };
    let mut is_below = failures < MOST_TERMS || a.value / b.value < successes.value / limit.value;
    let mut log = mass(is_below);
    if log.value > LOG_MOST_MASS {
        is_below = !is_below;
        log = mass(is_below);
    }
    (log - log.chain(Log1mExp::scalar([log.value], 1))) * if is_below { 1.0 } else { -1.0 }
}

/// The masses are symmetric in `successes` and `b`.
fn log_summed_mass<const N: usize>(failures: f64, successes: Dual<N>, a: Dual<N>, b: Dual<N>) -> Dual<N> {
    let (less, more) = if successes.value < b.value { (successes, b) } else { (b, successes) };
    let excess = |x: Dual<N>| Dual::apply([x, less], LogRisingExcess::scalar([x.value, less.value], 3));
    let log_first = excess(a) - excess(a + more) - less * (more / a).ln_1p();
    let ratio = |k: f64| (less + k) / (k + 1.0) * ((more + k) / (a + less + more + k));
    let rest = (0..failures as u32).rev().fold(Dual::from(0.0), |rest, k| (rest + 1.0) * ratio(k.into()));
    log_first + rest.ln_1p()
}

/// The log probability that one beta variable exceeds another: the first's density times the second's lower tail.
fn log_chance_of_exceeding<const N: usize>(first: [Dual<N>; 2], second: [Dual<N>; 2]) -> Dual<N> {
    let at = |function: fn([f64; 3], usize) -> Sloped<f64, 3>, [a, b]: [Dual<N>; 2], log_odds: f64| {
        let (value, [in_a, in_b, _]) = function([a.value, b.value, log_odds], if N == 0 { 0 } else { 3 });
        Dual::apply([a, b], (value, [in_a, in_b]))
    };
    let log = |t: f64| at(log_beta_front_at_log_odds, first, t) + at(log_inc_beta_at_log_odds, second, t);
    // The peak is near the first's mode or, if the second lies above it, near the mode of the two densities' product.
    let [a, b, c, d] = [first[0], first[1], second[0], second[1]].map(|shape| shape.value);
    let (a, b) = if a / b < c / d { (a + c, b + d) } else { (a, b) };
    let (centre, scale) = (a.ln() - b.ln(), 6.0 * (a.recip() + b.recip()).sqrt());
    if !scale.between(0.0, f64::INFINITY) {
        return Dual::from(f64::NAN);
    }
    log_over_half_line(scale, &|x| log(centre - x)).log_add(log_over_half_line(scale, &|x| log(centre + x)))
}
