//! Initial values: each transform, inverted.

use ppl_infer::Stream;
use ppl_io::Data;
use ppl_model::{Model, Program};
use rand::RngExt;

fn compile(parameters: &str) -> Model {
    let program = Program::check("a.model".as_ref(), format!("parameters {{ {parameters} }}"));
    program.unwrap().compile(Data::default(), 0).unwrap()
}

fn values_at(model: &Model, position: &[f64]) -> Vec<f64> {
    let mut values = vec![0.0; model.columns().len()];
    assert!(model.evaluator().outputs(position, &mut Stream::Outputs.rng(0, 0), &mut values).unwrap());
    values
}

/// `values` has its first index fastest, `stride` apart.
fn nested(values: &[f64], dims: &[usize], stride: usize) -> String {
    let Some((&size, inner)) = dims.split_first() else { return format!("{:e}", values[0]) };
    let items: Vec<_> = (0..size).map(|i| nested(&values[i * stride..], inner, stride * size)).collect();
    format!("[{}]", items.join(","))
}

#[test]
fn every_transform_is_inverted() {
    let model = compile(
        "real a; real<lower=a> b; array[2] matrix<lower=a, upper=b>[3, 2] c; vector<offset=a, multiplier=3>[5] d;
         array[3] simplex[4] e; ordered[4] f; array[2] positive_ordered[2] g; unit_vector[3] h; simplex[1] i;
         sum_to_zero_vector[4] j; sum_to_zero_matrix[3, 4] k; cholesky_factor_corr[3] l; array[2] corr_matrix[3] m;
         cov_matrix[3] n; cholesky_factor_cov[4, 2] o; column_stochastic_matrix[3, 2] p; row_stochastic_matrix[3, 2] q;
         vector[0] r;",
    );
    let mut rng = Stream::Sampler.rng(1, 0);
    for _ in 0..10 {
        let position: Vec<f64> = (0..model.dimension()).map(|_| rng.random_range(-2.0..2.0)).collect();
        let values = values_at(&model, &position);
        let mut start = 0;
        let members = model.variables().iter().map(|variable| {
            start += variable.length();
            format!("{:?}: {}", variable.name, nested(&values[start - variable.length()..], &variable.dims, 1))
        });
        let given = Data::from_json(&format!("{{{}}}", members.collect::<Vec<_>>().join(","))).unwrap();
        let reached = values_at(&model, &model.unconstrain(given).unwrap());
        assert!(reached.iter().zip(&values).all(|(a, b)| (a - b).abs() < 1e-7), "{reached:?}\n{values:?}");
    }
}

#[test]
fn a_long_simplex_with_six_digits_is_accepted_and_a_wrong_one_is_named() {
    let model = compile("real<lower=0> scale; simplex[3000] shares;");
    let unconstrain = |scale: f64, first: f64| {
        let text = format!(r#"{{"scale": {scale}, "shares": [{first}{}]}}"#, ", 0.000333333".repeat(2999));
        model.unconstrain(Data::from_json(&text).unwrap())
    };
    assert!(unconstrain(1.0, 0.000333333).unwrap().iter().all(|coordinate| coordinate.abs() < 1e-9));
    for (scale, first, name) in [(0.0, 0.000333333, "scale"), (1.0, 0.1, "shares"), (1.0, 0.0, "shares")] {
        let message = unconstrain(scale, first).unwrap_err().to_string();
        assert!(message.contains(&format!("`{name}` breaks its constraint")), "{message}");
    }
}

#[test]
fn extreme_values_are_reached_and_missing_ones_left_open() {
    let model = compile("vector<lower=0>[3] scale; real free; real<lower=free> tied; real far;");
    let unconstrain = |text| model.unconstrain(Data::from_json(text).unwrap());
    let position = unconstrain(r#"{"scale": [1e-20, 1, 1e30], "far": -3e15}"#).unwrap();
    for (i, expected) in [(0, 1e-20f64.ln()), (1, 0.0), (2, 1e30f64.ln()), (5, -3e15)] {
        assert!((position[i] - expected).abs() < 1e-9 * (1.0 + expected.abs()), "{position:?}");
    }
    assert!(position[3].is_nan() && position[4].is_nan());
    for (text, phrase) in [(r#"{"tied": 5}"#, "depends on"), (r#"{"scale": [1, -1, 1]}"#, "breaks its constraint")] {
        assert!(unconstrain(text).unwrap_err().diagnostics[0].message.contains(phrase), "{text}");
    }
}
