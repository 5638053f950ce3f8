//! Every overload that a model may call, and a mapped form of each that has one, is run at valid arguments.
//! The gradient that a sampler gets is checked against finite differences of the program, interpreted as written.
//!
//! Reals are parameters. Vectors and matrices with a structure are declared with the type that their domain asks for,
//! and the other domains are met by trying points until one is accepted. `exceptions.txt` says what is not declared.

mod program;

use std::cell::Cell;

use ppl_check::catalogue::{self, Overload};
use ppl_infer::Density;
use ppl_math::Rng;
use ppl_model::Model;
use rand::{RngExt, SeedableRng};

use self::program::{Exception, Form};
use crate::ways::{compare, log_density};
use crate::{check_all, try_compile};

const EXCEPTIONS: &str = include_str!("exceptions.txt");
const POINTS: usize = 2;
const MOST_TRIES: usize = 5_000;
const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-5;

/// The first suits most arguments, so it is tried alone for a while.
const RANGES: [(f64, f64); 4] = [(0.1, 0.9), (1.1, 4.0), (-0.9, -0.1), (0.01, 0.3)];

#[test]
fn every_overload_runs_and_has_the_gradient_of_its_values() {
    let (overloads, exceptions) = (catalogue::overloads(), Exception::parse(EXCEPTIONS));
    let public = ppl_stdlib::FUNCTIONS.iter().filter(|function| !function.name.ends_with("__"));
    assert_eq!(overloads.iter().filter(|overload| overload.source.is_some()).count(), public.count());
    check_all(overloads.iter().flat_map(forms), |form| {
        let text = form.program(&exceptions);
        check(&text).map_err(|fault| format!("{}: {fault}\n  {text}", form.overload.name))
    });
    check_all(&exceptions, |Exception { line, is_used, .. }| {
        Cell::get(is_used).then_some(()).ok_or(format!("nothing needs the exception `{line}`"))
    });
}

#[test]
fn a_function_that_cannot_run_or_has_a_wrong_slope_is_noticed() {
    let fault = |value: &str| check(&format!("parameters {{ real x; }} model {{ target += {value}; }}")).unwrap_err();
    assert!(fault("log1m(2 + square(x))").contains("must be at most 1"));
    assert!(fault("floor(1e9 * x) / 1e9").contains("for slope 0"));
}

fn forms(overload: &Overload) -> impl Iterator<Item = Form<'_>> {
    let declared = (overload.types(), overload.result.clone());
    [declared].into_iter().chain(overload.mapped.clone()).map(|(types, result)| Form { overload, types, result })
}

fn check(text: &str) -> Result<(), String> {
    let model = try_compile(text, "{}").map_err(|error| error.to_string())?;
    let points = valid_points(&model);
    if points.len() < POINTS {
        return Err(format!("no valid point was found; {}", model.explain(&vec![0.5; model.dimension()])));
    }
    let mut evaluator = model.evaluator();
    for point in points {
        let mut gradient = vec![f64::NAN; point.len()];
        let density = evaluator.evaluate(&point, &mut gradient).map_err(|error| error.to_string())?;
        let expected = log_density(&model, &point).map(|density| (density, slopes(&model, &point)));
        compare(&Ok((density, gradient)), &expected, TOLERANCE, 1.0)
            .map_err(|fault| format!("at {point:?}, {fault}"))?;
    }
    Ok(())
}

/// Where the density and the generated quantities are finite.
fn valid_points(model: &Model) -> Vec<Vec<f64>> {
    let (mut rng, mut evaluator) = (Rng::seed_from_u64(1), model.evaluator());
    let mut outputs = vec![0.0; model.columns().len()];
    let has_draws = model.variables().last().is_some_and(|last| last.kind == ppl_model::Kind::Generated);
    let attempt = |number: usize| {
        let mut point = Vec::new();
        for variable in model.variables() {
            let (low, high) = RANGES[rng.random_range(0..if number < 20 { 1 } else { RANGES.len() })];
            point.extend((0..variable.coordinates).map(|_| rng.random_range(low..high)));
        }
        let is_valid = log_density(model, &point).is_ok_and(f64::is_finite)
            && (!has_draws || evaluator.outputs(&point, &mut rng, &mut outputs).is_ok_and(|is_whole| is_whole));
        (is_valid && outputs.iter().all(|value| value.is_finite())).then_some(point)
    };
    (0..MOST_TRIES).filter_map(attempt).take(POINTS).collect()
}

fn slopes(model: &Model, point: &[f64]) -> Vec<f64> {
    let moved = |index: usize, step: f64| {
        let mut point = point.to_vec();
        point[index] += step;
        log_density(model, &point).unwrap_or(f64::NAN)
    };
    (0..point.len()).map(|index| (moved(index, STEP) - moved(index, -STEP)) / (2.0 * STEP)).collect()
}
