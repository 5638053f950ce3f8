//! The library's random draws against the distributions in `values/draws.tsv`.

use ppl_math::Rng;
use ppl_model::Model;
use rand::SeedableRng;

use crate::{check_all, try_compile};

pub const DRAWS: &str = include_str!("../values/draws.tsv");
const COUNT: usize = 10_000;

/// The Kolmogorov-Smirnov statistic, times the root of the count, passes this once in 30,000 tries.
const CRITICAL_VALUE: f64 = 2.35;

#[test]
fn draws_follow_their_distributions() {
    check_draws(DRAWS);
}

pub fn check_draws(table: &str) {
    check_all(table.lines(), |line| {
        let (draw, log_cdf) = line.split_once('\t').unwrap();
        let statistic = statistic(&uniform_if_right(draw, log_cdf).map_err(|fault| format!("{draw}: {fault}"))?);
        (statistic < CRITICAL_VALUE).then_some(()).ok_or(format!("{draw}: the statistic is {statistic}"))
    });
}

#[test]
fn a_slightly_wrong_distribution_is_noticed() {
    for (draw, log_cdf) in [("normal_rng(0.1, 1)", "std_normal_lcdf(x)"), ("poisson_rng(3.2)", "poisson_lcdf(x | 3)")] {
        assert!(statistic(&uniform_if_right(draw, log_cdf).unwrap()) > CRITICAL_VALUE, "{draw}");
    }
}

/// A model whose last output is the CDF of a draw. For an int, it is a random point within the CDF's step.
fn uniform_if_right(draw: &str, log_cdf: &str) -> Result<Model, ppl_model::Error> {
    let discrete = format!(
        "functions {{ real mass_up_to(int x) {{ return exp({log_cdf}); }} }} \
         generated quantities {{ int x = {draw}; real low = mass_up_to(x - 1); \
         real u = low + uniform_rng(0, 1) * (mass_up_to(x) - low); }}"
    );
    let continuous = format!("generated quantities {{ real x = {draw}; real u = exp({log_cdf}); }}");
    try_compile(&discrete, "{}").or_else(|_| try_compile(&continuous, "{}"))
}

fn statistic(model: &Model) -> f64 {
    let (mut evaluator, mut rng) = (model.evaluator(), Rng::seed_from_u64(1));
    let mut values = vec![0.0; model.columns().len()];
    let mut draw = |_| match evaluator.outputs(&[], &mut rng, &mut values) {
        Ok(true) if !values[values.len() - 1].is_nan() => values[values.len() - 1],
        _ => f64::INFINITY,
    };
    let mut uniforms: Vec<f64> = (0..COUNT).map(&mut draw).collect();
    uniforms.sort_by(f64::total_cmp);
    let count = COUNT as f64;
    let gaps = uniforms.iter().zip(0..).map(|(u, rank)| (u * count - f64::from(rank) - 0.5).abs() + 0.5);
    gaps.fold(0.0, f64::max) / count.sqrt()
}
