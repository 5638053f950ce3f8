//! Minibatches, and densities without their priors.

use ppl_infer::Density;
use ppl_io::Data;
use ppl_model::{Error, Model, Objective, Options, Program};

use super::{compile, evaluate};

const ROWS: usize = 300;
const DATA: &str = "data { int N; vector[N] x, y; array[N] int g, k; matrix[N, 3] X; }";
const PARAMETERS: &str = "parameters { real a; vector[3] b; vector[5] u; real<lower=0> s; }";

fn data() -> String {
    let list = |entry: &dyn Fn(f64) -> String| Vec::from_iter((0..ROWS).map(|i| entry(i as f64))).join(",");
    format!(
        r#"{{"N": {ROWS}, "x": [{}], "y": [{}], "g": [{}], "k": [{}], "X": [{}]}}"#,
        list(&|i| i.sin().to_string()),
        list(&|i| (i * i).cos().to_string()),
        list(&|i| (1.0 + i % 5.0).to_string()),
        list(&|i| (i * i % 7.0).to_string()),
        list(&|i| format!("[{}, {}, {}]", (2.0 * i).sin(), (3.0 * i).cos(), (5.0 * i).sin())),
    )
}

fn text(statements: &str) -> String {
    format!("{DATA} {PARAMETERS} model {{ {statements} }}")
}

fn compile_with(statements: &str, options: Options) -> Result<Model, Error> {
    Program::check("test.model".as_ref(), text(statements))?.compile_with(Data::from_json(&data()).unwrap(), 1, options)
}

fn position() -> Vec<f64> {
    (0..10).map(|i| 0.3 * f64::from(i + 1).sin()).collect()
}

#[track_caller]
fn assert_same((density, gradient): (f64, Vec<f64>), (expected, slopes): (f64, Vec<f64>), what: &str) {
    for (actual, expected) in gradient.into_iter().zip(slopes).chain([(density, expected)]) {
        assert!((actual - expected).abs() < 1e-9 * expected.abs().max(1.0), "{actual} is not {expected} in {what}");
    }
}

#[test]
fn minibatches_average_to_the_whole_density() {
    for likelihood in [
        "k ~ poisson_log(a + X * b + u[g]);",
        "k ~ poisson_log_glm(X, a + s * u[g], b);",
        "k ~ neg_binomial_2_log(a + X * b, s);",
        "y ~ student_t(4, a + X * b, exp(u[g] + s * x));",
        "vector[N] mu = exp(a + X * b); y ~ normal(mu, s + mu); k ~ poisson(mu);",
        "y ~ cauchy(a, 2 + s * x + a * y);",
        "for (n in 1:N) target += log_mix(inv_logit(a), normal_lpdf(y[n] | b[1] * x[n], s), normal_lpdf(y[n] | u[g[n]], 1));",
        "for (n in 2:N) y[n] ~ student_t(3, a + b[1] * y[n - 1], s);",
    ] {
        let statements = format!("u ~ normal(0, s); {likelihood}");
        let whole = evaluate(&compile(&text(&statements), &data()), &position());
        for size in [1, 7, 32] {
            let model = compile_with(&statements, Options { batch_size: Some(size), ..Options::default() }).unwrap();
            let ((count, rows), mut evaluator) = (model.batches(), model.evaluator());
            assert!(rows >= ROWS / 2 && count == rows.div_ceil(size), "{likelihood}");
            let (mut mean, mut gradient) = ((0.0, vec![0.0; 10]), vec![0.0; 10]);
            for batch in 0..count {
                evaluator.select_batch(Some(batch));
                let density = evaluator.evaluate(&position(), &mut gradient).unwrap();
                assert_ne!(density, whole.0);
                mean.0 += density / count as f64;
                mean.1.iter_mut().zip(&gradient).for_each(|(mean, slope)| *mean += slope / count as f64);
            }
            assert_same(mean, whole.clone(), likelihood);
            evaluator.select_batch(None);
            assert_same((evaluator.evaluate(&position(), &mut gradient).unwrap(), gradient), whole.clone(), likelihood);
        }
    }
}

#[test]
fn dependent_observations_have_no_minibatches() {
    for (statements, why) in [
        (
            "real v = s; for (n in 1:N) { y[n] ~ normal(0, sqrt(v)); v = s + inv_logit(a) * v + square(y[n]); }",
            "earlier ones",
        ),
        ("y ~ multi_normal(rep_vector(a, N), add_diag(gp_exp_quad_cov(to_array_1d(x), 1, s), 1));", "matrix operation"),
        ("1 ~ normal(sum(exp(X * b)), s);", "combined"),
        ("a ~ std_normal();", "no observations"),
    ] {
        let error = compile_with(statements, Options { batch_size: Some(10), ..Options::default() }).err().unwrap();
        assert!(error.to_string().contains(why), "{error}");
    }
}

#[test]
fn the_likelihood_has_no_prior_and_no_jacobian() {
    let priors = "real lprior = normal_lpdf(a | 0, 1) + student_t_lpdf(s | 3, 0, 1) - student_t_lccdf(0 | 3, 0, 1);
        target += lprior; u[g[1:5]] ~ normal(mean(x), s); target += cauchy_lpdf(b | a, s); target += -cauchy_lccdf(0 | a, s);";
    for (likelihood, observations) in [
        ("y ~ normal(a + X * b + u[g], s);", ROWS),
        ("y ~ normal_id_glm(X, a, b, s); k ~ poisson(s);", 2 * ROWS),
        ("y - X * b ~ normal(0, s);", ROWS),
        ("target += -0.5 * dot_self(y - X * b) / s^2 - N * log(s);", ROWS),
        (
            "for (n in 1:N) target += log_mix(inv_logit(a), normal_lpdf(y[n] | b[1], s), normal_lpdf(y[n] | b[2], s));",
            ROWS,
        ),
        ("target += logistic_lpdf(y | a, s); target += -N * logistic_lccdf(-2 | a, s);", ROWS),
        ("for (n in 1:N) if (k[n] == 0) target += log_inv_logit(a); else k[n] ~ poisson(s);", ROWS),
    ] {
        let options = Options { objective: Objective::Likelihood, ..Options::default() };
        let model = compile_with(&format!("{priors} {likelihood}"), options).unwrap();
        // The Jacobian of `s` is its own unconstrained value.
        let (density, mut gradient) = evaluate(&compile(&text(likelihood), &data()), &position());
        gradient[9] -= 1.0;
        assert_same(evaluate(&model, &position()), (density - position()[9], gradient), likelihood);
        assert_eq!(model.terms().unwrap().observations, observations, "{likelihood}");
    }
}

#[test]
fn a_term_that_could_be_either_is_refused() {
    for statements in
        ["y ~ normal(a, s); target += -log(s);", "target += normal_lpdf(y | a, s) + normal_lpdf(a | 0, 1);"]
    {
        let options = Options { objective: Objective::Likelihood, ..Options::default() };
        assert!(compile_with(statements, options).err().unwrap().to_string().contains("neither clearly a prior"));
    }
}
