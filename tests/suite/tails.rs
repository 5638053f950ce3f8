//! The density and the two tails of each distribution agree with each other, at random points over many magnitudes.

use ppl_infer::Density;
use ppl_math::Rng;
use rand::{RngExt, SeedableRng};

use crate::{check_all, compile};

const POINTS: usize = 300;

/// A name, with a letter for each real argument: signed, positive, a fraction, or 1 plus a positive.
const CONTINUOUS: &str = "normal ssp, student_t spsp, cauchy ssp, double_exponential ssp, logistic ssp, \
    skew_double_exponential sspf, skew_normal ssps, exp_mod_normal sspp, lognormal psp, exponential pp, gamma ppp, \
    inv_gamma ppp, chi_square pp, inv_chi_square pp, scaled_inv_chi_square ppp, rayleigh pp, loglogistic ppp, \
    pareto 1fp, pareto_type_2 1fpp, beta fpp, beta_proportion ffp, von_mises fsp";

const DISCRETE: [(&str, &str, &str); 7] = [
    ("poisson", "a", "p"),
    ("binomial", "100000, a", "f"),
    ("neg_binomial", "a, b", "pp"),
    ("neg_binomial_2", "a, b", "pp"),
    ("yule_simon", "a", "p"),
    ("beta_binomial", "100000, a, b", "pp"),
    ("beta_neg_binomial", "a, b, c", "ppp"),
];

#[test]
fn continuous_tails_sum_to_one_and_rise_by_the_density() {
    check_all(CONTINUOUS.split(", ").filter_map(|entry| entry.split_once(' ')), |(name, kinds)| {
        let rest = ["b", "c", "d"][..kinds.len() - 1].join(", ");
        let calls = ["lpdf", "lcdf", "lccdf"].map(|ending| format!("{name}_{ending}(a | {rest})"));
        at_random_points(calls, kinds, POINTS, |[density, below, above]| {
            is_sum(0.0, below[0], above[0]) && rises_by(below, density[0], 1.0) && rises_by(above, density[0], -1.0)
        })
    });
}

#[test]
fn wiener_tails_sum_to_the_chance_of_the_boundary_and_rise_by_the_density() {
    let forms = [("pffs", "0", POINTS), ("pfff", "3 * d, 0, 0", 50), ("pfff", "d, fmin(c, 1 - c), b", 10)];
    check_all(forms, |(kinds, variation, count)| {
        let rest = format!("2, 0, c, d, {variation}");
        let [below, above] = ["lcdf", "lccdf"].map(|ending| format!("wiener_{ending}_unnorm(a, {rest})"));
        let calls = [format!("wiener_lpdf(a | {rest})"), below, above, format!("wiener_lcdf_unnorm(1e4, {rest})")];
        at_random_points(calls, kinds, count, |[density, below, above, all]| {
            is_sum(all[0], below[0], above[0]) && rises_by(below, density[0], 1.0) && rises_by(above, density[0], -1.0)
        })
    });
}

#[test]
fn discrete_tails_sum_to_one_and_step_by_the_mass() {
    let cases = DISCRETE.iter().flat_map(|entry| [2, 256, 40_000].map(|y| (entry, y)));
    check_all(cases, |((name, rest, kinds), y)| {
        let calls = [("lpmf", y), ("lcdf", y - 1), ("lcdf", y), ("lccdf", y - 1), ("lccdf", y)];
        let calls = calls.map(|(ending, y)| format!("{name}_{ending}({y} | {rest})"));
        at_random_points(calls, kinds, POINTS / 5, |[mass, below, up_to, from, above]| {
            is_sum(0.0, up_to[0], above[0]) && is_sum(up_to[0], below[0], mass[0]) && is_sum(from[0], above[0], mass[0])
        })
    });
}

fn is_sum(log_total: f64, first: f64, second: f64) -> bool {
    let sum = first.max(second) + (-(first - second).abs()).exp().ln_1p();
    (sum - log_total).abs() <= 1e-10 * log_total.abs().max(1.0)
}

/// Whether the slope of a log tail in the outcome is the density over the tail.
fn rises_by(tail: &[f64], log_density: f64, sign: f64) -> bool {
    let (log_slope, rounding) = (log_density - tail[0], 1e-14 * (log_density.abs() + tail[0].abs()));
    let is_tiny = log_slope < -25.0 && (tail[1].abs() - log_slope.exp()).abs() < 1e-13;
    is_tiny || ((sign * tail[1]).ln() - log_slope).abs() <= 1e-7 + rounding
}

/// `holds` sees the value and then the slopes of each call. They must all be finite.
fn at_random_points<const N: usize>(
    calls: [String; N],
    kinds: &str,
    count: usize,
    holds: impl Fn(&[Vec<f64>; N]) -> bool,
) -> Result<(), String> {
    let parameters: String = ('a'..).take(kinds.len()).map(|name| format!("real {name}; ")).collect();
    let program = |call| compile(&format!("parameters {{ {parameters} }} model {{ target += {call}; }}"), "{}");
    let models = calls.each_ref().map(program);
    let (mut evaluators, mut rng) = (models.each_ref().map(|model| model.evaluator()), Rng::seed_from_u64(1));
    (0..count).try_for_each(|_| {
        let point: Vec<f64> = kinds.chars().map(|kind| random_argument(kind, &mut rng)).collect();
        let results = evaluators.each_mut().map(|evaluator| {
            let mut result = vec![0.0; 1 + point.len()];
            result[0] = evaluator.evaluate(&point, &mut result[1..]).unwrap_or(f64::NAN);
            result
        });
        let is_right = results.iter().flatten().all(|x| x.is_finite()) && holds(&results);
        is_right.then_some(()).ok_or_else(|| format!("{calls:?} at {point:?} give {results:?}"))
    })
}

fn random_argument(kind: char, rng: &mut Rng) -> f64 {
    let reach: f64 = if rng.random_bool(0.5) { 2.0 } else { 12.0 };
    let size = rng.random_range(-reach..reach).exp();
    match kind {
        's' if rng.random_bool(0.5) => -size,
        'f' => size / (1.0 + size),
        '1' => 1.0 + size,
        _ => size,
    }
}
