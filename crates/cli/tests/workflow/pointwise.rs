//! `ppl loo` and `ppl compare`.

use super::{ROWS, assert_near, numbers, y};
use crate::Folder;

const LINE: &str =
    "parameters { real a, b; real<lower=0> s; } model { a ~ normal(0, 5); b ~ normal(0, 5); s ~ exponential(1);";
const MIXED: &str = "parameters { ordered[2] m; real<lower=0, upper=1> p; } model { m ~ normal(4, 2);";
const COUNTS: &str = "parameters { real b; real<lower=0, upper=1> p; } model { b ~ std_normal();";

/// The start of a model, the rest of its `model` block, and the log likelihood of row `n` by hand.
const CASES: [(&str, &str, &str); 15] = [
    (LINE, "y ~ normal(a + b * x, s);", "normal_lpdf(y[n] | a + b * x[n], s)"),
    (LINE, "for (n in 1:N) y[N + 1 - n] ~ normal(a + b * x[N + 1 - n], s);", "normal_lpdf(y[n] | a + b * x[n], s)"),
    (LINE, "y ~ normal_id_glm(to_matrix(x), a, [b]', s);", "normal_lpdf(y[n] | a + b * x[n], s)"),
    (LINE, "real lp = 0; for (n in 1:N) lp += x[n] * normal_lpdf(y[n] | a, s); target += lp / 2;", "x[n] / 2 * normal_lpdf(y[n] | a, s)"),
    (LINE, "log(y) ~ normal(a, s); target += -sum(log(y));", "lognormal_lpdf(y[n] | a, s)"),
    (LINE, "for (n in 1:N) y[n] ~ normal(a, s) T[w[n], ];", "normal_lpdf(y[n] | a, s) - normal_lccdf(w[n] | a, s)"),
    (LINE, "target += normal_lpdf(y | a, s); target += -normal_lccdf(w | a, s);", "normal_lpdf(y[n] | a, s) - normal_lccdf(w[n] | a, s)"),
    (LINE, "y ~ normal(a, s); target += -N * normal_lccdf(1 | a, s);", "normal_lpdf(y[n] | a, s) - normal_lccdf(1 | a, s)"),
    (LINE, "for (n in 1:N) if (cut[n]) target += normal_lccdf(w[n] | a, s); else y[n] ~ normal(a, s);", "cut[n] ? normal_lccdf(w[n] | a, s) : normal_lpdf(y[n] | a, s)"),
    (LINE, "for (n in 1:N) if (cut[n]) target += normal_lccdf(5 | a, s); else y[n] ~ normal(a, s);", "cut[n] ? normal_lccdf(5 | a, s) : normal_lpdf(y[n] | a, s)"),
    (LINE, "for (n in 1:N) if (b > 0) y[n] ~ normal(a, s); else y[n] ~ logistic(a, s);", "b > 0 ? normal_lpdf(y[n] | a, s) : logistic_lpdf(y[n] | a, s)"),
    (MIXED, "for (n in 1:N) target += log_mix(p, normal_lpdf(y[n] | m[1], 1), normal_lpdf(y[n] | m[2], 1));", "log_mix(p, normal_lpdf(y[n] | m[1], 1), normal_lpdf(y[n] | m[2], 1))"),
    (
        COUNTS,
        "for (n in 1:N) if (k[n] == 0) target += log_sum_exp(bernoulli_lpmf(1 | p), bernoulli_lpmf(0 | p) + poisson_log_lpmf(0 | b));
         else { 0 ~ bernoulli(p); k[n] ~ poisson_log(b); }",
        "log(p * (k[n] == 0) + (1 - p) * exp(poisson_log_lpmf(k[n] | b)))",
    ),
    (
        COUNTS,
        "real lp = 0; for (n in 1:N) lp += k[n] == 0 ? log(p) : log1m(p) + poisson_log_lpmf(k[n] | b) - poisson_lccdf(0 | exp(b)); target += lp;",
        "k[n] == 0 ? log(p) : log1m(p) + poisson_log_lpmf(k[n] | b) - log1m_exp(-exp(b))",
    ),
    (
        "parameters { real a; real<lower=0> t; vector[J] z; } model { a ~ std_normal(); t ~ std_normal(); z ~ normal(0, t);",
        "k ~ poisson_log(a + z[g]);",
        "poisson_log_lpmf(k[n] | a + z[g[n]])",
    ),
];

#[test]
fn the_pointwise_likelihood_equals_one_written_by_hand() {
    let folder = Folder::with_rows();
    for (start, rest, by_hand) in CASES {
        let model = format!("{start} {rest} }}");
        folder.fit("found", &model);
        folder.fit(
            "own",
            &format!("{model} generated quantities {{ vector[N] log_lik; for (n in 1:N) log_lik[n] = {by_hand}; }}"),
        );
        let [found, own] = ["found", "own"].map(|fit| folder.json(&format!("loo {fit} --json")));
        assert!(own["notes"][0].as_str().unwrap().contains("log_lik"));
        let (found, own) = (numbers(&found["pointwise"]), numbers(&own["pointwise"]));
        assert!(
            found.len() == ROWS && found.iter().zip(&own).all(|(a, b)| (a - b).abs() < 1e-7),
            "{rest}\n{found:?}\n{own:?}"
        );
    }
}

#[test]
fn a_term_that_cannot_be_accounted_for_is_refused() {
    let folder = Folder::with_rows();
    for (rest, phrase) in [
        ("target += -0.5 * dot_self(y - a) / s ^ 2 - N * log(s);", "has no variate"),
        ("for (n in 1:N) { y[n] ~ normal(a, 1); target += -s; }", "has no variate"),
        ("real lp = -N * s; for (n in 1:N) lp += normal_lpdf(y[n] | a, 1); target += lp;", "has no variate"),
        ("y - a ~ normal(0, s);", "neither an outcome nor a parameter"),
        ("y ~ normal(a, s); target += -normal_lccdf(0 | a, 2 * s);", "neither a censored outcome"),
        ("y ~ normal(a, s); target += 3 * normal_lccdf(6 | a, s);", "not one element"),
        ("y ~ multi_normal(rep_vector(a, N), diag_matrix(rep_vector(s, N)));", "share one joint density"),
        ("target += log_sum_exp(normal_lpdf(y[1] | a, 1), normal_lpdf(b | 0, 1));", "joins a prior and an observation"),
        (
            "y ~ normal(a, s); vector[J] p = softmax([a, b, 0, 0]'); for (n in 1:N) target += log(p[g[n]]);",
            "has no variate",
        ),
        ("", "no observations"),
    ] {
        folder.fit("fit", &format!("{LINE} {rest} }}"));
        folder.check(1, "loo fit", &[phrase]);
    }
}

#[test]
fn rows_that_the_transformed_data_repeats_are_observations_of_their_own() {
    let folder = Folder::with_rows();
    folder.fit(
        "fit",
        &format!("DATA transformed data {{ vector[2 * N] twice = append_row(y, y); }} {LINE} twice ~ normal(a, s); }}"),
    );
    folder.check(0, "loo fit", &["80 observations"]);
}

#[test]
fn dependence_on_earlier_outcomes_is_reported() {
    let folder = Folder::with_rows();
    folder.fit("series", &format!("{LINE} y[2:N] ~ normal(a + b * y[1:N - 1], s); }}"));
    folder.check(0, "loo series", &["39 observations", "Later rows depend on earlier outcomes"]);
    folder.fit("centred", &format!("{LINE} y ~ normal(mean(y) + a, s); }}"));
    folder.check(0, "loo centred", &["Verdict: ok"]);
}

/// With a flat prior and a scale of 1, a value given `m` others is normal about their mean, with variance `1 + 1 / m`.
fn left_out(is_kept: impl Fn(usize, usize) -> bool) -> Vec<f64> {
    let density = |row: usize| {
        let others = Vec::from_iter((0..ROWS).filter(|&other| is_kept(row, other)).map(y));
        let (mean, variance) = (others.iter().sum::<f64>() / others.len() as f64, 1.0 + 1.0 / others.len() as f64);
        -0.5 * ((y(row) - mean).powi(2) / variance + (std::f64::consts::TAU * variance).ln())
    };
    (0..ROWS).map(density).collect()
}

#[test]
fn smoothing_and_refits_give_the_closed_form() {
    let folder = Folder::with_rows();
    folder.fit("fit", "parameters { real a; } model { y ~ normal(a, 1); }");
    let (single, by_group) = (left_out(|row, other| row != other), left_out(|row, other| row % 4 != other % 4));
    for (options, expected) in [("", &single), ("--folds 40", &single), ("--by g", &by_group)] {
        let answer = folder.json(&format!("loo fit --json {options}"));
        answer["pointwise"]
            .as_array()
            .unwrap()
            .iter()
            .zip(expected)
            .for_each(|(it, &truth)| assert_near(it, truth, 0.03));
        assert_near(&answer["elpd_loo"], expected.iter().sum(), 0.15);
    }
    folder.check(1, "loo fit --folds 5 --by g", &["too few values of `g`"]);
    folder.check(1, "loo fit --by gg", &["has no `gg`"]);
}

#[test]
fn an_observation_with_a_high_k_is_refitted() {
    // Without itself, the first is normal with a variance of 101.
    let folder = Folder::with_rows();
    folder.fit(
        "fit",
        "parameters { vector[2] a; } model { a ~ normal(0, 10); y[1] ~ normal(a[1], 1); y[2:N] ~ normal(a[2], 1); }",
    );
    folder.check(0, "loo fit", &["Pareto k is above 0.70 for 1 observation: y[1]", "--refit"]);
    let answer = folder.json("loo fit --refit --json");
    assert_eq!(
        (&answer["verdict"], &answer["refitted"][0], &answer["refitted"][1]),
        (&"ok".into(), &true.into(), &false.into())
    );
    assert_near(&answer["pointwise"][0], -0.5 * (y(0).powi(2) / 101.0 + (std::f64::consts::TAU * 101.0).ln()), 0.15);
}

#[test]
fn only_fits_of_the_same_values_are_compared() {
    let folder = Folder::with_rows();
    folder.fit("line", &format!("{LINE} y ~ normal(a + b * x, s); }}"));
    folder.fit("far", &format!("{LINE} y ~ lognormal(0, s); }}"));
    folder.fit("logs", &format!("{LINE} log(y) ~ normal(a + b * x, s); }}"));
    folder.check(0, "compare far line", &["line predicts best"]);
    let answer = folder.json("compare far line --bayes-factors --json");
    let [line, far] =
        ["line", "far"].map(|fit| folder.json(&format!("evidence {fit} --json"))["log_evidence"].as_f64().unwrap());
    assert_near(&answer["fits"][1]["log_bayes_factor"], far - line, 1e-9);
    assert_near(&answer["fits"][0]["weight"], 1.0, 1e-9);
    folder.check(1, "compare line logs", &["not fits of the same observations", "`y[1]`"]);
    folder.fit("counts", &format!("{LINE} k ~ poisson(s); }}"));
    folder.fit("reals", &format!("{LINE} k ~ normal(a, s); }}"));
    folder.check(1, "compare counts reals", &["a probability in one"]);
    let lumped = "for (n in 1:N) if (k[n] < 3) target += poisson_lcdf(2 | s); else k[n] ~ poisson(s);";
    folder.fit("lumped", &format!("{LINE} {lumped} }}"));
    folder.check(0, "compare counts lumped", &["best first"]);
    let reversed =
        "generated quantities { vector[N] log_lik; for (n in 1:N) log_lik[N + 1 - n] = lognormal_lpdf(y[n] | 0, s); }";
    folder.fit("reversed", &format!("{LINE} y ~ lognormal(0, s); }} {reversed}"));
    folder.check(0, "compare far reversed", &["is not that of its observations in order"]);
    let [alone, averaged] =
        ["line", "line far"].map(|fits| folder.json(&format!("predict {fits} --json"))["variables"].take());
    assert_eq!(alone, averaged);
}
