//! Programs at the edges of the arithmetic, against closed forms, in every way.

use std::f64::consts::{LN_2, TAU};

use ppl_ir::Stop;

use crate::ways::{Outcome, Ways, compare};
use crate::{compile, try_compile};

#[track_caller]
fn check_to(tolerance: f64, text: &str, data: &str, position: &[f64], expected: Outcome) {
    let model = compile(text, data);
    let mut ways = Ways::new(&model);
    // Whatever this point leaves behind must not reach the next.
    ways.outcomes(&position.iter().map(|x| -x).collect::<Vec<_>>());
    for (way, outcome) in ways.outcomes(position).iter().filter(|(way, outcome)| !way.defers(outcome)) {
        assert_eq!(compare(outcome, &expected, tolerance, 1.0), Ok(()), "{way:?} at {position:?} in {text}");
    }
}

/// Checks a model block over the reals `a` and `b`.
#[track_caller]
fn check(body: &str, position: [f64; 2], density: f64, gradient: [f64; 2]) {
    check_to(1e-12, &over_a_and_b(body), "{}", &position, Ok((density, gradient.into())));
}

#[track_caller]
fn check_stop(body: &str, position: [f64; 2], stop: Stop) {
    check_to(0.0, &over_a_and_b(body), "{}", &position, Err(stop));
}

fn over_a_and_b(body: &str) -> String {
    format!("parameters {{ real a; real b; }} model {{ {body} }}")
}

#[test]
fn nan_on_a_branch_not_taken_is_left_behind() {
    check("target += a > 0 ? sqrt(a) : a * b;", [-2.0, 3.0], -6.0, [3.0, -2.0]);
    check("real root = sqrt(a); if (a > 0) target += root; target += b;", [-2.0, 3.0], 3.0, [0.0, 1.0]);
    check("for (n in 1:40) if (a > n) target += log(a - n) * b;", [1.5, 3.0], -3.0 * LN_2, [6.0, -LN_2]);
    check("target += fmax(log(a), b);", [-2.0, 3.0], 3.0, [0.0, 1.0]);
    check("if (b < 0) a ~ normal(0, -b); target += a;", [1.0, 3.0], 1.0, [1.0, 0.0]);
}

#[test]
fn a_row_without_a_term_does_not_see_its_nan() {
    let body = "vector[4] r = [log(a), b, square(b), exp(b)]'; vector[40] v; \
                for (n in 1:40) v[n] = (n > 20 ? n * r[1] : 0) + n * r[2] + r[3] + r[4]; \
                for (n in 1:40) target += fmax(v[n], -1);";
    check(body, [-1.0, 0.0], 0.0, [0.0, 230.0]);
}

#[test]
fn a_zero_adjoint_beats_an_infinite_slope() {
    check("target += 0 * sqrt(a) + b;", [0.0, 3.0], 3.0, [0.0, 1.0]);
    check("target += b * sqrt(a) + a;", [0.0, 0.0], 0.0, [1.0, 0.0]);
    check("target += lmultiply(0, a) + b;", [0.0, 3.0], 3.0, [0.0, 1.0]);
    check("target += log_sum_exp(log(a), b);", [0.0, 3.0], 3.0, [0.0, 1.0]);
    check("target += log_sum_exp(negative_infinity() + a, b);", [1.0, 3.0], 3.0, [0.0, 1.0]);
}

#[test]
fn what_cancels_keeps_its_domain() {
    for cancelling in [
        "exp(log(a))",
        "square(sqrt(a))",
        "0 * log(a)",
        "log(a) - log(a)",
        "(log(a) + b) - (b + log(a))",
        "sin(sqrt(a) - sqrt(a))",
    ] {
        check_stop(&format!("target += {cancelling};"), [-2.0, 3.0], Stop::Rejected);
    }
    check_stop("real unused = normal_lpdf(b | 0, a);", [-2.0, 3.0], Stop::Rejected);
    check_stop("target += 0 * exponential_lpdf(b | a);", [-2.0, 3.0], Stop::Rejected);
    check_stop("for (n in 1:60) target += log(a * n);", [-2.0, 3.0], Stop::Rejected);
}

#[test]
fn a_whole_quotient_stays_whole() {
    check("target += b * floor(floor(a) / 49);", [49.5, 3.0], 3.0, [0.0, 1.0]);
    check("target += b * (floor(a) / floor(b) == 1);", [49.5, 49.5], 49.5, [0.0, 1.0]);
    check("int k = 0; while (k < a) k += 1; target += b * floor(k / 49.0);", [48.5, 3.0], 3.0, [0.0, 1.0]);
    check("int k = a > 0 ? 49 : 7; target += b * (k %/% 49 + k % 49);", [1.0, 3.0], 3.0, [0.0, 1.0]);
}

#[test]
fn a_long_sum_of_logs_neither_overflows_nor_underflows() {
    let log_factorial: f64 = (1..=500).map(|n| f64::from(n).ln()).sum();
    for a in [1e-300, 1e300] {
        let body = "for (n in 1:500) target += log(a * n + b * b);";
        check(body, [a, 0.0], 500.0 * a.ln() + log_factorial, [500.0 / a, 0.0]);
    }
}

#[test]
fn merged_outcomes_are_right_in_both_tails() {
    let body = "for (n in 1:50) (n % 5 == 0) ~ bernoulli_logit(a + b);";
    check(body, [800.0, 0.0], -40.0 * 800.0, [-40.0; 2]);
    check(body, [-800.0, 0.0], -10.0 * 800.0, [10.0; 2]);
}

/// The residuals are 1, -1, -1, 1 over and over, so they are orthogonal to both columns.
#[test]
fn a_regression_far_from_zero_keeps_its_digits() {
    let x: Vec<f64> = (0..400).map(|n| 1e6 + f64::from(n)).collect();
    let y: Vec<f64> = x.iter().zip([1.0, -1.0, -1.0, 1.0].iter().cycle()).map(|(x, e)| 1e8 + 2.0 * x + e).collect();
    let text = "data { vector[400] x; vector[400] y; } parameters { real a; real b; real<lower=0> sigma; } \
                model { y ~ normal(a + b * (x - 1e6), sigma); }";
    let expected = (-400.0 * (1.0 + 0.5 * TAU.ln()), vec![-400.0, -79_800.0, 401.0]);
    check_to(1e-7, text, &format!(r#"{{"x": {x:?}, "y": {y:?}}}"#), &[1.02e8 + 1.0, 2.0, 0.0], Ok(expected));
}

#[test]
fn extreme_scales_do_not_meet_before_their_time() {
    check("target += 1e200 * (1e200 * a) + b;", [1e-300, 0.0], 1e100, [f64::INFINITY, 1.0]);
    check("target += square(1e-200 * a) + square(1e160 * b);", [1e200, 1e-160], 2.0, [2e-200, 2e160]);
    check("target += a / b;", [1e-300, 1e-300], 1.0, [1e300, -1e300]);
}

#[test]
fn no_rows_leave_only_the_prior() {
    let text = "data { int N; matrix[N, 2] X; vector[N] y; } parameters { vector[2] beta; vector[N] noise; } \
                model { y ~ normal(X * beta + noise, 1); target += sum(beta) + sum(noise) + sum(X' * noise); }";
    check_to(0.0, text, r#"{"N": 0, "X": [], "y": []}"#, &[1.0, 2.0], Ok((3.0, vec![1.0, 1.0])));
}

#[test]
fn an_error_stops_the_run_only_where_it_is_reached() {
    let body = "vector[2] v = [a, b]'; if (b < 0) reject(\"b\"); if (a > 0) target += v[3]; target += v[1];";
    check(body, [-1.0, 3.0], -1.0, [1.0, 0.0]);
    check_stop(body, [1.0, 3.0], Stop::Fatal);
    check_stop(body, [1.0, -3.0], Stop::Rejected);
    check_stop("if (a > 0) fatal_error(\"a\"); if (b < 0) reject(\"b\");", [1.0, -3.0], Stop::Fatal);
}

#[test]
fn a_check_guards_the_loop_after_it() {
    let body = "real r = b; if (!(a > 0)) reject(\"a\"); while (r > 1) r -= a; target += r;";
    check(body, [1.0, 3.5], 0.5, [-3.0, 1.0]);
    check_stop(body, [-1.0, 3.5], Stop::Rejected);
}

#[test]
fn a_loop_that_waits_for_an_underflow_or_an_overflow_ends() {
    let series = "real term = inv_logit(a); while (term > 0) { target += term; term *= 0.25; }";
    check(series, [0.0, 0.0], 2.0 / 3.0, [1.0 / 3.0, 0.0]);
    check(
        "real r = exp(a); while (1) { if (is_inf(r)) break; r *= 2; target += b; }",
        [0.0, 1.0],
        1024.0,
        [0.0, 1024.0],
    );
}

#[test]
fn a_loop_on_a_branch_not_taken_is_not_run() {
    check("if (a > 0) { real r = b; while (r < 1) r += a; target += r; } target += b;", [-1.0, 3.0], 3.0, [0.0, 1.0]);
    check("if (a > 9) { while (1) target += a; } target += b;", [1.0, 3.0], 3.0, [0.0, 1.0]);
}

#[test]
fn a_tie_sends_its_slope_one_way() {
    check("for (n in 1:30) target += fmax(n * a, n * a) + fmin(b, b);", [1.0, 2.0], 525.0, [465.0, 30.0]);
    check("target += max(rep_vector(a, 30)) + log_sum_exp(b, b);", [1.0, 2.0], 3.0 + LN_2, [1.0, 1.0]);
}

#[test]
fn an_element_ties_exactly_with_the_extreme_that_it_is() {
    let ties = [
        "v[n] == top",
        "v[n] == own",
        "v[n] / top >= 1",
        "top - v[n] == 0",
        "0.3 * (v[n] - own) == 0",
        "0.3 * (v[n] - bottom) == 0",
    ];
    let tests: String = ties.iter().map(|tie| format!("target += {tie};")).collect();
    for rows in [3, 60] {
        for element in
            ["exp(0.1 * n * a + sin(n) * b) / 7", "0.3 * exp(sin(n) * a) + 0.7", "5 + cos(n) * a + sin(n) * b"]
        {
            let body = format!(
                "vector[{rows}] v; for (n in 1:{rows}) v[n] = {element}; real top = max(v); real bottom = min(v); \
                 real own = v[1]; for (e in v) if (e > own) own = e; \
                 for (n in 1:{rows}) {{ {tests} target += (v[n] - bottom) / (top - bottom) > 1; }}"
            );
            (1..8).for_each(|a| check(&body, [0.137 * f64::from(a), 0.3], ties.len() as f64, [0.0, 0.0]));
        }
    }
}

#[test]
fn a_bound_that_is_reached_exactly_is_within_its_check() {
    for a in 1..40 {
        let position = [0.37 * f64::from(a), 0.3];
        check("vector[2] v = exp([a, b]'); 1 ~ bernoulli(v[1] / max(v));", position, 0.0, [0.0, 0.0]);
        check("real r = a + 0.1; target += uniform_lpdf(r | a + 0.1, a + 1.1);", position, 0.0, [0.0, 0.0]);
    }
}

#[test]
fn a_sum_of_squares_keeps_rows_of_very_different_scales() {
    let body = "for (n in 1:100) target += -square((a + (n > 1 ? b : -b)) / (n > 1 ? 1.0 : 1e-9));";
    check(body, [1.0, 1.0], -396.0, [-396.0, -396.0]);
}

#[test]
fn impossible_data_is_named_at_load() {
    let text =
        |statement| format!("data {{ array[3] int y; }} parameters {{ real<lower=0> a; }} model {{ {statement} }}");
    for (statement, parts) in [
        ("y ~ poisson(a);", ["y[2]", "-7"]),
        ("for (n in 1:3) y[n] ~ exponential(a);", ["n = 2", "-7"]),
        ("for (n in 1:3) a ~ normal(0, y[n]);", ["n = 2", "-7"]),
        ("y ~ uniform(0, 5); a ~ std_normal();", ["y[2]", "-7"]),
        ("for (n in 1:4) y[n] ~ normal(a, 1);", ["4", "3"]),
    ] {
        let error = try_compile(&text(statement), r#"{"y": [1, -7, 2]}"#).err().expect(statement).to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{statement}: {error}");
    }
}
