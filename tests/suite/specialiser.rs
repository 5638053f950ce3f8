//! What the specialiser claims to do. Work is counted, never timed.

use std::process::Command;

use ppl_infer::Density;
use ppl_ir::Stop;
use ppl_ir::plan::{Kernel, Plan, Step};
use ppl_math::Rng;
use ppl_specialise::{Obstacle, Specialised};
use rand::{RngExt, SeedableRng};

use crate::compile;
use crate::ways::{Ways, as_sampled, specialised};

const DATA: &str = "data { int N; int K; vector[N] y; matrix[N, K] X; array[N] int g; array[N] int hit; }";

/// Specialises a program, which may declare any of [`DATA`], to random data with three predictors and five groups.
fn with_rows(text: &str, rows: usize) -> Specialised {
    let mut rng = Rng::seed_from_u64(1);
    let design: Vec<[f64; 3]> = (0..rows).map(|_| rng.random()).collect();
    let y: Vec<f64> = (0..rows).map(|_| rng.random()).collect();
    let [g, hit]: [Vec<usize>; 2] = [(1, 5), (0, 2)].map(|(low, count)| (0..rows).map(|n| low + n % count).collect());
    let data = format!(r#"{{"N": {rows}, "K": 3, "y": {y:?}, "X": {design:?}, "g": {g:?}, "hit": {hit:?}}}"#);
    specialised(&compile(text, &data)).unwrap()
}

fn plan(text: &str, rows: usize) -> Plan {
    let Specialised { plan, outlined, .. } = with_rows(text, rows);
    assert!(outlined.is_empty(), "{text}");
    ppl_differentiate::gradient(plan)
}

fn kernels(plan: &Plan) -> impl Iterator<Item = &Kernel> {
    plan.steps.iter().flat_map(Step::kernels)
}

fn instructions(plan: &Plan) -> usize {
    kernels(plan).map(|kernel| kernel.body.len()).sum()
}

fn work(plan: &Plan) -> usize {
    kernels(plan).map(|kernel| kernel.body.len() * kernel.rows as usize).sum::<usize>() + plan.data.reals.len()
}

/// Asserts that twenty times the rows take hardly any more of `measure`.
#[track_caller]
fn assert_flat(text: &str, measure: fn(&Plan) -> usize) {
    let [few, many] = [200, 4000].map(|rows| measure(&plan(text, rows)));
    assert!(0 < many && many <= few + few / 5, "{few} grows to {many} in {text}");
}

#[test]
fn a_regression_collapses_to_a_size_independent_of_its_rows() {
    assert_flat(include_str!("../benchmark/models/regression_loops.stan"), work);
    assert_flat(include_str!("../benchmark/models/regression_vectorised.stan"), work);
}

#[test]
fn any_sum_of_squares_collapses() {
    let parameters = "parameters { vector[5] alpha; vector[K] beta; vector<lower=0>[5] tau; }";
    for body in [
        "y ~ normal(alpha[g] + X * beta, tau[g]);",
        "for (n in 1:N) target += -tau[1] * (y[n] - alpha[g[n]] * X[n, 1]) ^ 2;",
        "vector[N] mu; for (n in 1:N) mu[n] = X[n] * beta; target += -dot_self(y - mu);",
    ] {
        assert_flat(&format!("{DATA} {parameters} model {{ {body} }}"), work);
    }
}

#[test]
fn repeated_rows_merge() {
    for body in [
        "hit ~ bernoulli_logit(alpha[g]);",
        "for (n in 1:N) hit[n] ~ neg_binomial_2_log(alpha[g[n]], exp(alpha[1]));",
        "for (n in 1:N) target += sin(alpha[g[n]] + hit[n]);",
    ] {
        assert_flat(&format!("{DATA} parameters {{ vector[5] alpha; }} model {{ {body} }}"), work);
    }
}

#[test]
fn the_code_of_a_recurrence_does_not_grow_with_its_length() {
    assert_flat(include_str!("../benchmark/models/hmm_loops.stan"), instructions);
    assert_flat(include_str!("../benchmark/models/hmm_vectorised.stan"), instructions);
    assert_flat(include_str!("../benchmark/models/garch_loops.stan"), instructions);
}

#[test]
fn loops_take_the_work_of_the_vectorised_form() {
    let [loops, vectorised] = [
        "for (n in 1:N) { real eta = alpha[g[n]]; for (k in 1:K) eta += X[n, k] * beta[k]; hit[n] ~ poisson_log(eta); }",
        "hit ~ poisson_log_glm(X, alpha[g], beta);",
    ]
    .map(|body| work(&plan(&format!("{DATA} parameters {{ vector[5] alpha; vector[K] beta; }} model {{ {body} }}"), 500)));
    assert_eq!(loops, vectorised);
}

#[test]
fn checks_that_cannot_fail_are_removed() {
    let rejects = |scale| {
        let text = format!("{DATA} parameters {{ real a; real<lower=0> s; }} model {{ y ~ cauchy(a, {scale}); }}");
        plan(&text, 50).violations.is_some()
    };
    assert!(!rejects("s + square(a)"));
    assert!(rejects("s + a"));
}

#[test]
fn only_the_statement_that_depends_on_a_parameter_is_outlined() {
    for (statement, reason) in [
        ("while (r > 1) r /= 2;", Obstacle::Shape),
        ("r = y[1 + (a > 0)];", Obstacle::Shape),
        ("print(r);", Obstacle::Print),
        ("if (a > 5) fatal_error(\"far\");", Obstacle::Failure),
    ] {
        let text =
            format!("{DATA} parameters {{ real a; }} model {{ real r = exp(a); {statement} y ~ normal(r, 1); }}");
        let Specialised { plan, outlined, .. } = with_rows(&text, 4000);
        let outlined: Vec<_> = outlined
            .iter()
            .map(|only| (&text[only.span.start as usize..only.span.end as usize], only.reason))
            .collect();
        assert_eq!(outlined, [(statement, reason)]);
        assert!(work(&plan) < 100, "{plan}");
    }
}

/// A model prints straight to standard error, so this test runs itself in another process to read that.
#[test]
fn prints_happen_once_and_in_order() {
    const IS_CHILD: &str = "PPL_TEST_PRINTS";
    if std::env::var_os(IS_CHILD).is_some() {
        let text = r#"parameters { real a; } model {
            print("start"); real r = 2 * a; for (i in 1:2) print("few ", i * r);
            if (a > 1) print("large"); else print("small");
            if (a < 0) reject("negative");
            for (i in 1:6) if (i > 4) print("many ", i);
            target += a; print("target ", target()); target += (a - 1) * sqrt(a - 1); print("end"); }"#;
        let model = compile(text, "{}");
        // At 1, the plan meets `0 * inf` and the point is evaluated again.
        return [2.0, -1.0, 1.0].iter().for_each(|&a| _ = model.evaluator().evaluate(&[a], &mut [0.0]).unwrap());
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", "specialiser::prints_happen_once_and_in_order"]).env(IS_CHILD, "1").output();
    let expected = [
        "start, few 4, few 8, large, many 5, many 6, target 2, end",
        "start, few -2, few -4, small",
        "start, few 2, few 4, small, many 5, many 6, target 1, end",
    ];
    let printed = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_eq!(printed.lines().collect::<Vec<_>>().join(", "), expected.join(", "));
}

#[test]
fn every_way_stops_at_a_term_of_minus_infinity() {
    let text = "parameters { vector[2] v; } model { if (v[1] > 0) target += negative_infinity(); target += v[v[1] > 0 ? 3 : 1]; }";
    let model = compile(text, "{}");
    let outcomes = Ways::new(&model).outcomes(&[1.0, 0.0]);
    assert!(outcomes.iter().all(|(_, outcome)| as_sampled(outcome) == Err(Stop::Rejected)), "{outcomes:?}");
}
