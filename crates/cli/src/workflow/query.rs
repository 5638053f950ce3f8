//! `ppl query`.

use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use ppl_infer::Stream;
use ppl_model::workflow::{Evaluator, Query, Saved, Wanted};
use ppl_model::{Diagnostic, Kind};
use ppl_stats::{Summary, summarise};
use serde_json::{Map, json};

use super::forecast::{Forecast, NewDataArguments};
use super::posterior::{Draws, MOST_VALUES, Posterior, fill_rows};
use super::{print_json, print_text, table};
use crate::arguments::IntervalArguments;
use crate::failure::Failure;
use crate::report::{ESS_LIMIT, Findings, digits_for, interval_headings, listed, rounded, variable_of};
use crate::terminal::Real;

#[derive(Args)]
pub struct QueryArguments {
    /// A folder that a fit was saved in
    fit: PathBuf,
    /// Such as 'theta[2] > theta[1]', or 'max(y_rep)' for the predictions of y. Commas separate several
    #[arg(allow_hyphen_values = true)]
    expression: String,
    #[command(flatten)]
    new: NewDataArguments,
    /// The seed of predictions and other draws [default: the fit's]
    #[arg(long, short)]
    seed: Option<u64>,
    #[command(flatten)]
    interval: IntervalArguments,
    /// Show every row, however many there are
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The values of the expressions.
struct Answer {
    names: Vec<String>,
    draws: Draws,
    findings: Findings,
}

pub fn run(arguments: &QueryArguments) -> Result<(), Failure> {
    let (posterior, saved) = Posterior::open(&arguments.fit)?;
    let seed = arguments.seed.unwrap_or(posterior.run.seed);
    let query = saved.query(&arguments.expression)?;
    let is_saved =
        |name: &str| posterior.run.settings.save.as_ref().is_none_or(|save| save.iter().any(|it| it == name));
    let all_saved = query.variables.iter().all(|it| it.kind == Kind::Parameter || is_saved(&it.name));
    let Answer { names, draws, mut findings } =
        if all_saved && !query.reads_predictions() && !arguments.new.data.is_given() {
            from_columns(&posterior, &saved, &query, seed)?
        } else {
            from_points(&posterior, saved, arguments, seed)?
        };

    let interval = arguments.interval.interval();
    let summaries = summarise(&draws.chains, draws.width, &Vec::from_iter(0..draws.width), interval);
    let those = |holds: fn(&Summary) -> bool| {
        Vec::from_iter(names.iter().zip(&summaries).filter(|it| holds(it.1)).map(|it| it.0))
    };
    let doubts = [
        (those(|it| !it.is_finite), "Some draws are NaN or infinite, in".to_owned()),
        (
            those(|it| !it.is_constant && it.ess_bulk <= ESS_LIMIT),
            format!("There are no more than {ESS_LIMIT} effective draws of"),
        ),
    ];
    findings.warnings.extend(
        doubts.iter().filter(|it| !it.0.is_empty()).map(|(names, doubt)| format!("{doubt} {}.", listed(names, 3))),
    );
    if arguments.json {
        let figures = |&Summary { mean, sd, mcse, median, lower, upper, ess_bulk, .. }: &Summary| {
            let all = [
                ("mean", mean),
                ("sd", sd),
                ("mcse", mcse),
                ("median", median),
                ("lower", lower),
                ("upper", upper),
                ("ess_bulk", ess_bulk),
            ];
            Map::from_iter(all.map(|(key, value)| (key.into(), json!(Real(value)))))
        };
        let variables = Map::from_iter(names.iter().cloned().zip(summaries.iter().map(|it| figures(it).into())));
        let mut object = if let [only] = &summaries[..] { figures(only) } else { Map::new() };
        object.extend([("variables".into(), variables.into()), ("mass".into(), interval.mass.into())]);
        return print_json(object.into(), &findings);
    }
    let rows = names.iter().zip(&summaries).map(|(name, it)| {
        let located = |value| rounded(value, digits_for(it));
        vec![
            name.clone(),
            located(it.mean),
            rounded(it.sd, 3),
            rounded(it.mcse, 2),
            located(it.lower),
            located(it.upper),
        ]
    });
    let [lower, upper] = interval_headings(interval);
    let body = table(&["", "mean", "sd", "mcse", &lower, &upper], rows, arguments.all);
    print_text(&body, findings, ["There are enough effective draws.", "Do not rely on this answer yet."])
}

/// Reads just the variables that the query names.
fn from_columns(posterior: &Posterior, saved: &Saved, query: &Query, seed: u64) -> Result<Answer, Failure> {
    let all = saved.columns();
    let places: HashMap<&String, usize> = all.iter().zip(0..).collect();
    let is_read = |column: &String| {
        query.variables.iter().any(|it| it.name == variable_of(column)) && places.contains_key(column)
    };
    let wanted = Vec::from_iter((0..posterior.columns.len()).filter(|&it| is_read(&posterior.columns[it])));
    let (read, targets) =
        (posterior.read(&wanted)?, Vec::from_iter(wanted.iter().map(|&it| places[&posterior.columns[it]])));
    let (read, targets) = (&read, &targets);
    let (names, draws) = collect(query, read, || {
        let mut row = vec![f64::NAN; all.len()];
        Ok(move |evaluator: &mut Evaluator, number| {
            targets.iter().zip(read.row(number)).for_each(|(&place, &value)| row[place] = value);
            Ok(evaluator.evaluate(&row, None, &mut Stream::Predictions.rng(seed, number))?)
        })
    })?;
    Ok(Answer { names, draws, findings: posterior.findings(read) })
}

/// Computes what it names from the parameters.
fn from_points(posterior: &Posterior, saved: Saved, arguments: &QueryArguments, seed: u64) -> Result<Answer, Failure> {
    let points = posterior.read(&Vec::from_iter(posterior.parameters(&saved)))?;
    let factored = saved.factor(points.row(0).to_vec())?;
    let renewed = arguments.new.renew(&factored, true)?;
    let forecast = Forecast::new(&factored, Some(&points), renewed.as_ref(), seed)?;
    let saved = &forecast.factored.saved;
    let query = saved.query(&arguments.expression)?;
    forecast.factored.require_known(&query)?;
    let predictive = query.reads_predictions().then(|| forecast.predictive()).transpose()?;
    let outputs = query.variables.iter().any(|it| it.kind != Kind::Parameter).then(|| saved.outputs());
    let (predictive, count) = (predictive.as_ref(), points.count());
    let (names, draws) = collect(&query, &points, || {
        let (mut source, mut row) = (forecast.source()?, vec![f64::NAN; saved.columns().len()]);
        let (mut predictor, mut run) = (predictive.map(|it| it.predictor()), outputs.as_ref().map(|it| it.runner()));
        let mut prediction = vec![0.0; predictive.map_or(0, |it| it.columns.len())];
        Ok(move |evaluator: &mut Evaluator, number| {
            let (point, mut rng) = source.point(number, count)?;
            if let Some(predictor) = &mut predictor
                && !predictor.predict(&point, Wanted::Draws, &mut rng, &mut prediction)?
            {
                return Err(predictor.explain(&point).into());
            }
            row[..point.len()].copy_from_slice(&point);
            run.as_mut().map_or(Ok(()), |run| run(&point, &mut rng, &mut row))?;
            Ok(evaluator.evaluate(&row, predictive.map(|it| (it, &prediction[..])), &mut rng)?)
        })
    })?;
    let mut findings = posterior.findings(&points);
    forecast.remark(&mut findings);
    Ok(Answer { names, draws, findings })
}

/// Makes as many draws as `shape` has. `start` makes one thread's function that evaluates the draw of a given number.
fn collect<F: FnMut(&mut Evaluator, usize) -> Result<(), Failure>>(
    query: &Query,
    shape: &Draws,
    start: impl Fn() -> Result<F, Failure> + Sync,
) -> Result<(Vec<String>, Draws), Failure> {
    let mut first = query.evaluator();
    start()?(&mut first, 0)?;
    let (names, width) = (first.names(), first.values.len());
    if width * shape.count() > MOST_VALUES {
        let message = format!("the query has {width} values in each draw, which are too many to hold");
        return Err(Diagnostic::new(message)
            .help("ask for a part of them, or for a summary such as their mean")
            .into());
    }
    let mut chains = vec![vec![0.0; width * shape.length]; shape.chains.len()];
    for (chain, table) in chains.iter_mut().enumerate() {
        fill_rows(table, width, || {
            let (mut evaluate, mut evaluator) = (start()?, query.evaluator());
            Ok(move |number, row: &mut [f64]| {
                evaluate(&mut evaluator, chain * shape.length + number)?;
                row.copy_from_slice(&evaluator.values);
                Ok(())
            })
        })?;
    }
    Ok((names, Draws { chains, width, length: shape.length }))
}
