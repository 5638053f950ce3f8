//! Runs small programs through the whole compiler, against values worked out by hand.

mod complex;
mod containers;
mod control;
mod densities;
mod format;
mod fuzz;
mod limits;
mod lints;
mod messages;
mod parallel;
mod terms;
mod tuples;

use ppl_infer::Density;
use ppl_io::Data;
use ppl_math::Rng;
use ppl_model::{Error, Model, Program};
use rand::SeedableRng;

fn try_compile(text: &str, data: &str) -> Result<Model, Error> {
    Program::check("test.model".as_ref(), text.into())?.compile(Data::from_json(data).unwrap(), 1)
}

#[track_caller]
fn compile(text: &str, data: &str) -> Model {
    try_compile(text, data).unwrap()
}

fn try_outputs(model: &Model, position: &[f64]) -> Result<(bool, Vec<f64>), Error> {
    let mut values = vec![0.0; model.columns().len()];
    let accepted = model.evaluator().outputs(position, &mut Rng::seed_from_u64(1), &mut values)?;
    Ok((accepted, values))
}

/// Runs `body`, which declares `result`, both interpreted (as transformed data) and compiled.
#[track_caller]
fn check(functions: &str, result_type: &str, body: &str, expected: &[f64]) {
    let as_data = format!("transformed data {{ {body} }} generated quantities {{ {result_type} copy = result; }}");
    let generated = format!("generated quantities {{ {result_type} copy; {{ {body} copy = result; }} }}");
    for blocks in [as_data, generated] {
        let model = compile(&format!("functions {{ {functions} }} {blocks}"), "{}");
        assert_eq!(try_outputs(&model, &[]).unwrap(), (true, expected.to_vec()), "{blocks}");
    }
}

fn evaluate(model: &Model, position: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![0.0; position.len()];
    (model.evaluator().evaluate(position, &mut gradient).unwrap(), gradient)
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-12 * expected.abs().max(1.0), "{actual} is not {expected}");
}
