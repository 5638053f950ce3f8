//! `ppl log-density`.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use ppl_infer::{Density, Stream};
use ppl_model::Diagnostic;
use serde::Serialize;

use crate::arguments::LogDensityArguments;
use crate::failure::Failure;
use crate::inputs::{Inputs, MAX_JSON_MEBIBYTES, read_text};
use crate::terminal::{Object, Real, print_json};
use crate::{FIXED_SEED, render};

#[derive(Serialize)]
struct Answer<'a> {
    points: Vec<Point<'a>>,
    compile_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds_per_gradient: Option<f64>,
}

#[derive(Serialize)]
struct Point<'a> {
    log_density: Real,
    gradient: Vec<Real>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Object<'a, Real>>,
}

pub fn run(arguments: &LogDensityArguments) -> Result<(), Failure> {
    let Inputs { program, data, checking, .. } = Inputs::load(&arguments.files)?;
    let start = Instant::now();
    let model = program.compile(data, FIXED_SEED)?;
    let mut evaluator = model.evaluator().with_threads(arguments.threads > 1);
    let compile_seconds = (checking + start.elapsed()).as_secs_f64();
    render::warnings(program.sources(), model.warnings());

    let positions = read_points(&arguments.at, model.dimension())?;
    let columns = if arguments.values { model.columns() } else { Vec::new() };
    let (mut gradient, mut values) = (vec![0.0; model.dimension()], vec![0.0; columns.len()]);
    let mut rng = Stream::Outputs.rng(FIXED_SEED, 0);
    let mut points = Vec::new();
    for (position, number) in positions.iter().zip(1..) {
        let log_density = evaluator.evaluate(position, &mut gradient)?;
        if !log_density.is_finite() {
            gradient.fill(f64::NAN);
            let mut reason = model.explain(position);
            reason.diagnostics.iter_mut().for_each(|why| why.message.insert_str(0, &format!("point {number}: ")));
            render::warnings(&reason.sources, &reason.diagnostics);
        }
        if arguments.values {
            evaluator.outputs(position, &mut rng, &mut values)?;
        }
        let named = || Object(columns.iter().map(String::as_str).zip(values.iter().copied().map(Real)).collect());
        let gradient = gradient.iter().copied().map(Real).collect();
        points.push(Point { log_density: Real(log_density), gradient, values: arguments.values.then(named) });
    }

    let mut seconds_per_gradient = None;
    if let Some(repeats) = arguments.repeat {
        let start = Instant::now();
        for position in positions.iter().cycle().take(repeats) {
            black_box(evaluator.evaluate(black_box(position), &mut gradient)?);
        }
        seconds_per_gradient = Some(start.elapsed().as_secs_f64() / repeats as f64);
    }
    print_json(&Answer { points, compile_seconds, seconds_per_gradient })
}

fn read_points(path: &Path, dimension: usize) -> Result<Vec<Vec<f64>>, Failure> {
    let wrong = |problem: String| {
        let help = format!(
            "give an array of points, each an array of length {dimension}: one number per unconstrained parameter"
        );
        Diagnostic::new(format!("cannot use the points in `{}`: {problem}", path.display())).help(help)
    };
    let text = read_text(path, "the points", MAX_JSON_MEBIBYTES)?;
    let points: Vec<Vec<f64>> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| wrong(error.to_string()))?;
    match points.iter().position(|point| point.len() != dimension) {
        Some(index) => Err(wrong(format!("point {} has length {}", index + 1, points[index].len())).into()),
        None if points.is_empty() => Err(wrong("there are none".into()).into()),
        None => Ok(points),
    }
}
