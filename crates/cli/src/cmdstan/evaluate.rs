//! CmdStan's `generate_quantities` and `log_prob`, which work at points that they are given.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use ppl_infer::{Density, Stream};
use ppl_io::{Data, Fit};
use ppl_model::{Kind, Model, Program};

use super::Call;
use crate::failure::Failure;
use crate::terminal;

pub fn generate_quantities(call: &Call, program: Program) -> Result<(), Failure> {
    let files = call.files("generate_quantities.fitted_params", call.outputs.len())?;
    let model = call.compile(&program.without_transforms(), true)?;
    let (columns, first) = (model.columns(), columns_of(&model, |kind| kind != Kind::Generated));
    if first == columns.len() {
        return Err(Failure::new("the model has no generated quantities"));
    }
    let (coordinates, began) = (model.coordinates_of_columns(), Instant::now());
    let (mut evaluator, mut position, mut values) =
        (model.evaluator(), vec![0.0; model.dimension()], vec![0.0; columns.len()]);
    for (index, path) in files.iter().enumerate() {
        if path
            .canonicalize()
            .is_ok_and(|path| call.outputs.iter().any(|it| it.canonicalize().is_ok_and(|it| it == path)))
        {
            return Err(Failure::new(format!(
                "`{}` holds the fitted parameters, so it cannot be the output",
                path.display()
            )));
        }
        let mut rng = Stream::Outputs.rng(call.seed, call.first_stream() + index);
        let mut writer = call.writer(index, &columns[first..])?;
        each_draw(&model, path, |parameters| {
            coordinates.iter().zip(parameters).for_each(|(&coordinate, &value)| position[coordinate] = value);
            evaluator.outputs(&position, &mut rng, &mut values)?;
            Ok(writer.write_row(&values[first..])?)
        })?;
        writer.flush()?;
    }
    terminal::print(&format!(" Elapsed Time: {:.6} seconds (Generated Quantities)\n", began.elapsed().as_secs_f64()))
}

pub fn log_prob(call: &Call, program: &Program) -> Result<(), Failure> {
    let model = call.compile(program, call.config.flag("log_prob.jacobian"))?;
    let mut points = Vec::new();
    match ["constrained", "unconstrained"].map(|scale| call.config.text(&format!("log_prob.{scale}_params"))) {
        ["", ""] => return Err(Failure::new("`log_prob` needs `constrained_params` or `unconstrained_params`")),
        ["", path] => points = read_positions(&model, path.as_ref())?,
        [path, ""] if path.ends_with(".csv") => {
            let unconstrain = model.unconstrain_rows()?;
            each_draw(&model, path.as_ref(), |row| unconstrain(row).map(|it| points.push(it)).map_err(Failure::from))?;
        }
        [path, ""] => points.push(read_point(&model, path.as_ref())?),
        _ => return Err(Failure::new("`log_prob` takes only one of `constrained_params` and `unconstrained_params`")),
    }
    let mut columns = vec!["lp__".to_owned()];
    for variable in model.variables().iter().filter(|variable| variable.kind == Kind::Parameter) {
        let is_scalar = variable.dims.is_empty() && variable.coordinates == 1;
        let name =
            |number| if is_scalar { format!("g_{}", variable.name) } else { format!("g_{}.{number}", variable.name) };
        columns.extend((1..=variable.coordinates).map(name));
    }
    let (mut writer, mut evaluator, mut row) = (call.writer(0, &columns)?, model.evaluator(), vec![0.0; columns.len()]);
    for position in &points {
        row[0] = evaluator.evaluate(position, &mut row[1..])?;
        if !row[0].is_finite() {
            return Err(model.explain(position).into());
        }
        writer.write_row(&row)?;
    }
    Ok(writer.flush()?)
}

/// The position of values that must cover every parameter.
pub fn read_point(model: &Model, path: &Path) -> Result<Vec<f64>, Failure> {
    let position = model.unconstrain(Data::read(path)?)?;
    let mut owners =
        model.variables().iter().flat_map(|variable| std::iter::repeat_n(&variable.name, variable.coordinates));
    match position.iter().position(|value| value.is_nan()).and_then(|place| owners.nth(place)) {
        Some(name) => Err(Failure::new(format!("`{}` gives no value for `{name}`", path.display()))),
        None => Ok(position),
    }
}

fn read_positions(model: &Model, path: &Path) -> Result<Vec<Vec<f64>>, Failure> {
    let (array, dimension) = (Data::read(path)?.take("params_r"), model.dimension());
    match array {
        Some(Ok(array)) if dimension > 0 && array.dims.len() <= 2 && *array.dims.last().unwrap_or(&1) == dimension => {
            Ok(array.values.chunks(dimension).map(Vec::from).collect())
        }
        _ => Err(Failure::new(format!(
            "`{}` must hold `params_r`: one or more vectors of length {dimension}",
            path.display()
        ))),
    }
}

/// Hands `visit` the parameters' columns in each row of a Stan CSV file, warmup included.
pub fn each_draw(
    model: &Model,
    path: &Path,
    mut visit: impl FnMut(&[f64]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut fit = Fit::import_every_row(path)?;
    let known: HashMap<&String, usize> = fit.columns.iter().zip(0..).collect();
    let place = |name: &String| {
        known
            .get(name)
            .copied()
            .ok_or_else(|| Failure::new(format!("`{}` has no column for the parameter `{name}`", path.display())))
    };
    let names = &model.columns()[..columns_of(model, |kind| kind == Kind::Parameter)];
    let (places, mut values) = (names.iter().map(place).collect::<Result<Vec<_>, _>>()?, Vec::new());
    fit.scan(0, |row| {
        values.clear();
        values.extend(places.iter().map(|&place| row[place]));
        visit(&values)
    })
}

fn columns_of(model: &Model, is_counted: impl Fn(Kind) -> bool) -> usize {
    model.variables().iter().filter(|variable| is_counted(variable.kind)).map(|variable| variable.length()).sum()
}
