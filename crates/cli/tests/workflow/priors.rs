//! What rests on the prior: draws from it, `ppl evidence`, `ppl sensitivity` and `ppl calibrate`.

use std::f64::consts::{PI, TAU};

use super::{ROWS, assert_near, x, y};
use crate::Folder;

fn evidence(folder: &Folder, text: &str) -> serde_json::Value {
    folder.fit("fit", text);
    folder.json("evidence fit --json")["log_evidence"].take()
}

#[test]
fn evidence_is_that_of_the_closed_forms() {
    let folder = Folder::with_rows();
    folder.run(0, "sample coin.model --data coin.json --seed 1 --output coin");
    assert_near(&folder.json("evidence coin --json")["log_evidence"], (1.0_f64 / 11.0).ln(), 0.02);

    // With unit variances, y is normal with the covariance I + X X', whose inverse and determinant need only X'X.
    let total = |term: fn(usize) -> f64| (0..ROWS).map(term).sum::<f64>();
    let ([aa, ab, bb], [ay, by]) =
        ([1.0 + ROWS as f64, total(x), 1.0 + total(|it| x(it) * x(it))], [total(y), total(|it| x(it) * y(it))]);
    let determinant = aa * bb - ab * ab;
    let squares = total(|it| y(it) * y(it)) - (bb * ay * ay - 2.0 * ab * ay * by + aa * by * by) / determinant;
    let regression = evidence(
        &folder,
        "parameters { real a, b; } model { a ~ std_normal(); b ~ std_normal(); y ~ normal(a + b * x, 1); }",
    );
    assert_near(&regression, -0.5 * (squares + determinant.ln() + ROWS as f64 * TAU.ln()), 0.02);
}

/// With no likelihood, the evidence is 1 whatever the prior.
#[test]
fn every_prior_is_normalised_as_a_whole() {
    let folder = Folder::with_rows();
    for (parameters, prior) in [
        ("real<lower=0> s;", "s ~ normal(0, 2);"),
        ("real<lower=0> s;", "s ~ normal(0, 2) T[0, ];"),
        ("real<lower=0> s;", "target += student_t_lpdf(s | 3, 0, 2) - student_t_lccdf(0 | 3, 0, 2);"),
        ("real<lower=1, upper=2> s; real<lower=-3, upper=5> u;", "s ~ gamma(2, 1); target += 7;"),
        ("real<lower=-1> s;", "s ~ normal(0, 1) T[-2, ];"),
        ("real<lower=0> t; vector<lower=0>[2] s;", "t ~ lognormal(0, 0.3); s ~ normal(0, t);"),
        ("real m; real<lower=0> s;", "m ~ std_normal(); target += normal_lpdf(s | m, 1) - normal_lccdf(0 | m, 1);"),
        ("ordered[3] c; positive_ordered[2] d;", "c ~ std_normal(); d ~ normal(1, 1);"),
        ("ordered[2] c;", "c ~ normal([0.5, 0], 1);"),
        ("simplex[3] p; array[2] simplex[4] q;", "p ~ dirichlet([1, 2, 3]);"),
        ("cholesky_factor_corr[3] L; corr_matrix[2] R;", "L ~ lkj_corr_cholesky(2); R ~ lkj_corr(1);"),
        ("cov_matrix[2] S; vector[2] v;", "S ~ wishart(20, identity_matrix(2)); v ~ multi_normal([0, 0], S);"),
        ("real m; vector<offset=m, multiplier=3>[2] v;", "v ~ normal(m, 3); m ~ normal(1, 2);"),
    ] {
        let found = evidence(&folder, &format!("parameters {{ {parameters} }} model {{ {prior} }}"));
        assert!(found.as_f64().unwrap().abs() < 0.04, "{parameters} {prior}: {found}");
    }
}

#[test]
fn a_prior_of_unknown_mass_is_refused_by_name() {
    let folder = Folder::with_rows();
    for (parameters, prior, phrase) in [
        ("real a;", "", "`a` has no prior"),
        ("real m; real<lower=0> a;", "m ~ std_normal(); a ~ normal(m, 1);", "the bounds of `a` cut its prior"),
        ("real<lower=0, upper=1> m; real<lower=0, upper=5 + m> a;", "", "the bounds of `a` cut its prior"),
        ("real a;", "a ~ std_normal(); a ~ normal(1, 1);", "`a` has more than one density"),
        ("real a;", "a ~ std_normal(); target += -square(a);", "this term changes the prior"),
        ("real a;", "target += 2 * std_normal_lpdf(a);", "this term changes the prior"),
        ("real a;", "a ~ normal(0, 9); if (a < 0) target += negative_infinity();", "rejects some draws from the prior"),
        ("real a;", "a ~ normal(0, 9); if (a < 0) reject(\"negative\");", "rejects some draws from the prior"),
        ("real<lower=min(y)> a;", "a ~ normal(0, 9);", "comes from the outcomes"),
        ("real<lower=0> a;", "log(a) ~ std_normal();", "a function of parameters"),
        ("real a, b;", "a ~ normal(b / 2, 1); b ~ normal(a / 2, 1);", "in a cycle"),
        ("real a; sum_to_zero_vector[3] z;", "a ~ std_normal(); z ~ std_normal();", "`z` has a constraint"),
    ] {
        folder.fit("fit", &format!("parameters {{ {parameters} }} model {{ {prior} y ~ normal(a, 1); }}"));
        folder.check(1, "evidence fit", &[phrase]);
    }
    folder.check(1, "predict fit.model --data rows.json", &["`z` has a constraint"]);
}

#[test]
fn prior_predictions_have_the_moments_of_the_closed_forms() {
    let model = "data { int N; vector[N] y; vector[N] series; vector[2] pair; }
        parameters { real<lower=0> t; real m; vector[N] z; ordered[2] c; }
        model { z ~ normal(m, t); m ~ normal(3, 2); t ~ std_normal(); c ~ std_normal(); y ~ normal(z, 1); pair ~ normal(c, 0.01);
                series[1] ~ std_normal(); series[2:N] ~ normal(series[1:N - 1], 1); }";
    let folder = Folder::new().with("prior.model", model);
    let answer = folder.json("predict prior.model --set N=9 --json");
    let moments =
        [("y.4", 3.0, 6.0_f64.sqrt()), ("series.9", 0.0, 3.0), ("pair.2", PI.sqrt().recip(), (1.0 - 1.0 / PI).sqrt())];
    for (column, mean, sd) in moments {
        assert_near(&answer["variables"][column]["mean"], mean, 0.06 * sd);
        assert_near(&answer["variables"][column]["sd"], sd, 0.05 * sd);
    }
    folder.check(1, "predict prior.model", &["has no `N`"]);
}

#[test]
fn only_top_level_priors_are_scaled() {
    let folder = Folder::with_rows();
    let model = |prior: &str| {
        format!(
            "parameters {{ real a; real<lower=0> t; vector[J] z, u; real idle; }} model {{\n a ~ {prior};\n t ~ exponential(1);\n z ~ std_normal();\n u ~ normal(0, t);\n idle ~ std_normal();\n y ~ normal(a + t * z[g] / 100, 1); }}"
        )
    };
    folder.fit("fit", &model("normal(0, 0.3)"));
    let answer = folder.json("sensitivity fit --json");
    assert_eq!(answer["scaled_priors"], serde_json::json!(["fit.model:2", "fit.model:3", "fit.model:6"]));
    assert_eq!(
        (&answer["variables"]["a"]["diagnosis"], &answer["variables"]["idle"]["diagnosis"]),
        (&"prior-data conflict".into(), &"weak likelihood".into())
    );
    folder.fit("fit", &model("normal(0, 30)"));
    folder.check(0, "sensitivity fit --variables a", &["Verdict: ok"]);
}

#[test]
fn calibration_passes_a_sound_model_and_catches_a_tempered_one() {
    let model = |times: &str| {
        format!(
            "data {{ int N; vector[N] y; }} parameters {{ real a; real<lower=0> s; }}
                 model {{ a ~ std_normal(); s ~ lognormal(0, 0.3); target += {times} normal_lpdf(y | a, s); }}"
        )
    };
    let folder = Folder::new().with("sound.model", &model("")).with("tempered.model", &model("6 *"));
    folder.check(0, "calibrate sound.model --set N=10 --simulations 100", &["Verdict: ok"]);
    folder.check(0, "calibrate tempered.model --set N=10 --simulations 100", &["not uniform for a, s"]);
    let peeking = model("").replace("a ~ std_normal()", "a ~ normal(mean(y), 1)");
    folder.with("peeking.model", &peeking).check(
        1,
        "calibrate peeking.model --set N=10",
        &["computed from the outcomes"],
    );
}
