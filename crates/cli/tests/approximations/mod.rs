//! `ppl vi`, `ppl laplace` and `ppl optimize`, against closed forms.

use std::f64::consts::TAU;

use serde_json::{Value, json};

use super::Folder;

fn model(text: &str) -> Folder {
    Folder::new().with("m.model", text)
}

/// The summary of a new fit of `m.model`.
#[track_caller]
fn fit(folder: &Folder, call: &str) -> Value {
    folder.run(0, &format!("{call} m.model --seed 1 --output fit --force"));
    folder.json("summary fit --json")
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!((actual.as_f64().unwrap() - expected).abs() <= tolerance, "{actual} is not {expected}");
}

fn log_normal(x: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((x - mean) / sd).powi(2) - sd.ln() - 0.5 * TAU.ln()
}

/// A line through years counted in days, so that the intercept and the slope are all but collinear.
struct Line {
    folder: Folder,
    rows: Vec<(f64, f64)>,
}

impl Line {
    const CENTRE: f64 = 365.0 * 2005.0;

    fn new() -> Self {
        let row = |i: i32| (365.0 * f64::from(1990 + i), 3.0 + 0.4 * f64::from(i) + 2.0 * f64::from(i * i).sin());
        let rows = Vec::from_iter((0..30).map(row));
        let (x, y): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
        let text = "data { vector[30] x, y; } parameters { real a, b; }
            model { a ~ normal(0, 1000);
                    b ~ normal(0, 1000);
                    y ~ normal(a + b * x, 2); }
            generated quantities { real centre = a + b * 365 * 2005; real noise = normal_rng(a, 1); }";
        Self { folder: model(text).with("d.json", &json!({"x": x, "y": y}).to_string()), rows }
    }

    /// The mean and sd of `a`, `b` and `centre`, the log likelihood there, and the log of the Gaussian's volume.
    fn exact(&self, prior_precision: f64) -> ([(&str, f64, f64); 3], f64, f64) {
        let sum = |term: fn(f64, f64) -> f64| self.rows.iter().map(|&(x, y)| term(x, y) / 4.0).sum::<f64>();
        let (aa, ab, bb) = (sum(|_, _| 1.0) + prior_precision, sum(|x, _| x), sum(|x, _| x * x) + prior_precision);
        let (determinant, ay, by) = (aa * bb - ab * ab, sum(|_, y| y), sum(|x, y| x * y));
        let (a, b) = ((bb * ay - ab * by) / determinant, (aa * by - ab * ay) / determinant);
        let variance = |x: f64| (bb - 2.0 * x * ab + x * x * aa) / determinant;
        let moments = [
            ("a", a, variance(0.0).sqrt()),
            ("b", b, (aa / determinant).sqrt()),
            ("centre", a + b * Self::CENTRE, variance(Self::CENTRE).sqrt()),
        ];
        let likelihood = self.rows.iter().map(|&(x, y)| log_normal(y, a + b * x, 2.0)).sum();
        (moments, likelihood, TAU.ln() - 0.5 * determinant.ln())
    }
}

#[test]
fn a_conjugate_regression_has_its_mean_covariance_and_evidence() {
    let line = Line::new();
    let (moments, likelihood, volume) = line.exact(1e-6);
    let height = likelihood + log_normal(moments[0].1, 0.0, 1e3) + log_normal(moments[1].1, 0.0, 1e3);
    for command in ["vi", "laplace"] {
        let summary = fit(&line.folder, &format!("{command} --data d.json"));
        for (name, mean, sd) in moments {
            assert_near(&summary["variables"][name]["mean"], mean, 0.06 * sd);
            assert_near(&summary["variables"][name]["sd"], sd, 0.04 * sd);
        }
        assert_near(&summary["log_evidence"], height + volume, 1e-4);
        assert_near(&summary["elbo"], height + volume, 1e-4);
        assert_eq!((&summary["verdict"], &summary["variables"]["a"]["rhat"]), (&json!("ok"), &Value::Null));
    }
    let summary = fit(&line.folder, "optimize --data d.json");
    for (name, mean, sd) in moments {
        assert_near(&summary["variables"][name]["estimate"], mean, 1e-5 * sd);
        assert_near(&summary["variables"][name]["se"], sd, 1e-4 * sd);
    }
    assert_near(&summary["log_density"], height, 1e-6);
    assert_eq!((&summary["bic"], &summary["variables"]["noise"]["se"]), (&Value::Null, &Value::Null));
}

#[test]
fn the_maximum_likelihood_estimate_leaves_out_the_priors() {
    let line = Line::new();
    let (moments, likelihood, _) = line.exact(0.0);
    let summary = fit(&line.folder, "optimize --mle --data d.json");
    for (name, mean, sd) in moments {
        assert_near(&summary["variables"][name]["estimate"], mean, 1e-5 * sd);
        assert_near(&summary["variables"][name]["se"], sd, 1e-4 * sd);
    }
    assert_near(&summary["bic"], 2.0 * 30f64.ln() - 2.0 * likelihood, 1e-6);
    line.folder.check(0, "summary fit", &["BIC", "30 observations", "left out: m.model:2, m.model:3."]);
}

#[test]
fn the_mode_has_the_jacobian_only_on_request() {
    let coin = model("parameters { real<lower=0, upper=1> p; } model { p ~ beta(2, 2); 7 ~ binomial(10, p); }");
    // The kernel is p^a (1 - p)^b, whose curvature at a / (a + b) gives the variance p (1 - p) / (a + b).
    for (options, a, b) in [("--mle", 7.0, 3.0), ("", 8.0, 4.0), ("--jacobian", 9.0, 5.0)] {
        let (summary, mode): (_, f64) = (fit(&coin, &format!("optimize {options}")), a / (a + b));
        assert_near(&summary["variables"]["p"]["estimate"], mode, 1e-7);
        assert_near(&summary["variables"]["p"]["se"], (mode * (1.0 - mode) / (a + b)).sqrt(), 1e-5);
    }
}

#[test]
fn every_family_fits_a_standard_normal() {
    let folder = model("parameters { vector[5] x; } model { x ~ std_normal(); }");
    for family in ["full-rank", "low-rank", "mean-field", "pathfinder"] {
        let summary = fit(&folder, &format!("vi --draws 1000 --family {family}"));
        assert_near(&summary["elbo"], 0.0, 0.01);
        assert_near(&summary["variables"]["x.3"]["sd"], 1.0, 0.08);
        assert_eq!(summary["verdict"], "ok", "{family}");
    }
}

#[test]
fn a_mean_field_fit_has_the_conditional_widths_and_is_doubted() {
    let folder = model("parameters { vector[2] x; } model { x ~ multi_normal([5, -5], [[1, 0.995], [0.995, 1]]); }");
    let summary = fit(&folder, "vi --family mean-field --no-centring");
    assert_near(&summary["variables"]["x.1"]["mean"], 5.0, 0.01);
    assert_near(&summary["variables"]["x.1"]["sd"], (1.0 - 0.995f64.powi(2)).sqrt(), 0.02);
    folder.check(0, "summary fit", &["Verdict: warning", "use `ppl sample`"]);
}

#[test]
fn resampling_corrects_a_skewed_posterior() {
    let summary = fit(&model("parameters { real<lower=0> x; } model { x ~ gamma(2, 1); }"), "vi");
    assert_near(&summary["variables"]["x"]["lower"], 0.2422, 0.04);
    assert_near(&summary["variables"]["x"]["upper"], 5.5716, 0.3);
    assert_near(&summary["log_evidence"], 0.0, 0.02);
    assert_eq!((&summary["verdict"], &summary["resampled"]), (&json!("ok"), &json!(true)));
}

#[test]
fn a_funnel_is_fitted_in_non_centred_coordinates() {
    let funnel = model("parameters { real v; vector[9] x; } model { v ~ normal(0, 3); x ~ normal(0, exp(v / 2)); }");
    let summary = fit(&funnel, "vi --draws 2000");
    assert_near(&summary["variables"]["v"]["sd"], 3.0, 0.2);
    assert_near(&summary["log_evidence"], 0.0, 0.05);
}

#[test]
fn a_wide_direction_is_found_among_many_coordinates() {
    // Only the sum of `a` and each `x` is well known, so they move together: the variance of `a` is 1 / (1 + 200 / 1.01).
    let folder = model(
        "parameters { real a; vector[200] x; } model { a ~ std_normal(); x ~ std_normal(); 0 ~ normal(a + x, 0.1); }",
    );
    let summary = fit(&folder, "vi --draws 1000 --no-centring --no-resample");
    assert_eq!(summary["family"], "low-rank");
    assert_near(&summary["variables"]["a"]["sd"], (1.0 + 200.0 / 1.01f64).sqrt().recip(), 0.008);
}

#[test]
fn minibatches_give_the_posterior_of_all_the_data() {
    let (x, y): (Vec<_>, Vec<_>) = (0..2000)
        .map(|i| (f64::from(i).sin(), i32::from(f64::from(i).sin() + 2.0 * f64::from(i * i).cos() > 0.5)))
        .unzip();
    let text = "data { vector[2000] x; array[2000] int y; } parameters { real a, b; } model { y ~ bernoulli_logit(a + b * x); }";
    let folder = model(text).with("d.json", &json!({"x": x, "y": y}).to_string());
    let mode = fit(&folder, "optimize --data d.json");
    let summary = fit(&folder, "vi --data d.json --batch-size 25 --draws 1000 --no-resample");
    for name in ["a", "b"] {
        let [estimate, error] = ["estimate", "se"].map(|key| mode["variables"][name][key].as_f64().unwrap());
        assert_near(&summary["variables"][name]["mean"], estimate, 0.25 * error);
        assert_near(&summary["variables"][name]["sd"], error, 0.15 * error);
    }
    assert_eq!(summary["batches"], 80);
}

#[test]
fn separate_modes_are_reported() {
    let folder = model(
        "parameters { real x; } model { target += log_mix(0.5, normal_lpdf(x | -8, 1), normal_lpdf(x | 8, 1)); }",
    );
    for command in ["vi --draws 100", "laplace --draws 100", "optimize"] {
        folder.check(
            0,
            &format!("{command} m.model --seed 1"),
            &["Verdict: warning", "2 different modes: `x` is near"],
        );
    }
}

#[test]
fn a_density_without_a_peak_names_its_parameters() {
    let cases = [
        ("real a, b, c;", "c ~ std_normal(); 1 ~ normal(a + b, 1);", "flat in a direction", ["`a`", "`b`"]),
        ("real a, b, c;", "c ~ std_normal(); 3 ~ normal(a * b, 1);", "flat in a direction", ["`a`", "`b`"]),
        ("vector[2] a; real c;", "c ~ std_normal(); a[1] ~ std_normal();", "flat in a direction", ["`a[2]`"; 2]),
        ("real b, c;", "c ~ std_normal(); {0, 1} ~ bernoulli_logit(b * [-1, 1]);", "towards infinity", ["`b`"; 2]),
        ("real b, c;", "c ~ std_normal(); b ~ double_exponential(1, 1);", "a corner", ["`b`"; 2]),
    ];
    for (parameters, statements, problem, [first, second]) in cases {
        let folder = model(&format!("parameters {{ {parameters} }} model {{ {statements} }}"));
        for seed in 1..=3 {
            folder.check(1, &format!("laplace m.model --seed {seed} --output fit"), &[problem, first, second]);
        }
        assert!(!folder.path("fit").exists());
        let summary = fit(&folder, "optimize");
        assert!(summary["reasons"][0].as_str().unwrap().contains(problem), "{summary}");
        assert_near(&summary["variables"]["c"]["se"], 1.0, 1e-3);
    }
}

#[test]
fn what_cannot_be_fitted_is_an_error() {
    let funnel = model("parameters { real<lower=0> s; vector[4] x; } model { s ~ std_normal(); x ~ normal(0, s); }");
    funnel.check(1, "laplace m.model --seed 1", &["rises without limit", "in `s`"]);
    assert_eq!(fit(&funnel, "optimize")["variables"]["x.1"]["se"], Value::Null);
    model("parameters { real a, b; } model { a ~ std_normal(); }").check(
        1,
        "vi m.model",
        &["improper", "`b` ran away"],
    );
    model("generated quantities { real a = 1; }").check(1, "vi m.model", &["no parameters"]);
    model("parameters { real a; } model { reject(\"never\"); }").check(1, "optimize m.model", &["never"]);
}

#[test]
fn a_wall_gives_no_rejected_draw() {
    let summary = fit(&model("parameters { real x; } model { x ~ std_normal(); if (x < -1) reject(\"low\"); }"), "vi");
    // The mean of a standard normal above -1 is its density there over its mass.
    assert_near(&summary["variables"]["x"]["mean"], 0.2876, 0.06);
    assert!(summary["variables"]["x"]["lower"].as_f64().unwrap() > -1.0);
}

#[test]
fn the_threads_do_not_change_the_draws() {
    let folder = Folder::new();
    let draws = [1, 3].map(|threads| {
        let call = "vi eight_schools.model --data eight_schools.json --seed 1 --draws 200";
        folder.run(0, &format!("{call} --threads {threads} --output fit{threads}"));
        folder.read(&format!("fit{threads}/chain-1.csv"))
    });
    assert!(draws[0] == draws[1]);
}
