//! Univariate distributions and special functions against the true values in `values/scalars.tsv`.

use ppl_math::Rng;
use rand::SeedableRng;

use crate::draws::DRAWS;
use crate::library::check_table;
use crate::ways::{Outcome, Ways, compare};
use crate::{check_all, compile};

pub const VALUES: &str = include_str!("../values/scalars.tsv");

/// The files whose every public function needs true values.
const FILES: [&str; 6] =
    ["bounded.model", "counts.model", "positive.model", "special.model", "unbounded.model", "wiener.model"];

#[test]
fn values_and_slopes_have_relative_accuracy_in_every_way() {
    check_table(VALUES, compare_relatively);
}

/// The value and each slope are held to their own size, however small. The exception is a slope that would move the
/// value by under 1e-5 of itself over a step of 1, or of the argument's size if that is more. It counts as that large.
pub fn compare_relatively(actual: &Outcome, expected: &Outcome, point: &[f64]) -> Result<(), String> {
    let (Ok((value, slopes)), Ok((true_value, true_slopes))) = (actual, expected) else {
        return compare(actual, expected, 0.0, 0.0);
    };
    let is_close = |x: f64, truth: f64, bound: f64| (x - truth).abs() <= bound.max(1e-300);
    if !is_close(*value, *true_value, 1e-10 * true_value.abs()) {
        return Err(format!("gives the value {value:e}, not {true_value:e}"));
    }
    let size = |i: usize| true_slopes[i].abs().max(1e-5 * true_value.abs() / point[i].abs().max(1.0));
    match (0..slopes.len()).find(|&i| !is_close(slopes[i], true_slopes[i], 1e-8 * size(i))) {
        Some(i) => Err(format!("gives {:e} for slope {i}, not {:e}", slopes[i], true_slopes[i])),
        None => Ok(()),
    }
}

#[test]
fn every_function_has_true_values_and_every_draw_meets_its_own_cdf() {
    let is_covered = |function: &&ppl_stdlib::Function| {
        FILES.contains(&ppl_stdlib::FILES[function.file].name) && !function.name.ends_with("__")
    };
    let calls = |text: &str, name: &str| text.trim_start_matches("a * ").starts_with(&format!("{name}("));
    check_all(ppl_stdlib::FUNCTIONS.iter().filter(is_covered), |&ppl_stdlib::Function { name, .. }| {
        let Some(family) = name.strip_suffix("_rng") else {
            let count = VALUES.lines().filter(|line| calls(line, name) && !line.contains("reject")).count();
            return (count >= 2).then_some(()).ok_or(format!("`{name}` needs an ordinary point and an extreme one"));
        };
        let own = format!("{family}_lcdf");
        let mut draws = DRAWS.lines().filter_map(|line| line.split_once('\t'));
        let is_met =
            draws.any(|(draw, cdf)| calls(draw, name) && (calls(cdf, &own) || ppl_stdlib::find(&own).is_empty()));
        is_met.then_some(()).ok_or(format!("`{name}` is not tested against its CDF"))
    });
}

#[test]
fn a_draw_that_is_too_large_for_an_int_is_refused() {
    let draws = [
        "poisson_rng(1e10)",
        "poisson_log_rng(30)",
        "neg_binomial_rng(100, 1e-12)",
        "neg_binomial_2_rng(1e14, 100)",
        "neg_binomial_2_log_rng(30, 100)",
        "beta_neg_binomial_rng(100, 100, 1e14)",
        "yule_simon_rng(1e-9)",
    ];
    check_all(draws, |draw| {
        let model = compile(&format!("parameters {{ real a; }} generated quantities {{ int n = {draw}; }}"), "{}");
        let mut values = [0.0; 2];
        let is_drawn = matches!(model.evaluator().outputs(&[0.0], &mut Rng::seed_from_u64(1), &mut values), Ok(true));
        (!is_drawn).then_some(()).ok_or(format!("{draw} gives {}", values[1]))
    });
}

#[test]
fn a_plan_defers_a_huge_shape_and_no_other() {
    let model = compile("parameters { real a; } model { [0.9, 1, 1.2] ~ gamma(a, a); }", "{}");
    let mut ways = Ways::new(&model);
    for (shape, is_deferred) in [(3.0, false), (1e9, true), (2e4, false)] {
        assert_eq!(ways.outcomes(&[shape]).iter().any(|(way, outcome)| way.defers(outcome)), is_deferred, "{shape}");
    }
}
