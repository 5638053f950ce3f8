//! `ppl predict`.

use std::path::PathBuf;

use clap::Args;
use ppl_io::Labels;
use ppl_model::Diagnostic;
use ppl_model::workflow::{Factored, Predicted, Wanted};
use ppl_stats::{Interval, Summary, describe};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::compare::Comparison;
use super::forecast::{Forecast, NewDataArguments};
use super::posterior::{Draws, MOST_VALUES, Posterior};
use super::refit::{RefitArguments, grouped};
use super::statistics::{Check, Statistic};
use super::{already_there, print_json, print_text, table, write_file};
use crate::arguments::{IntervalArguments, MAX_DRAWS, count};
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::{Findings, counted, digits_for, interval_headings, labelled, listed, rounded, variable_of};
use crate::terminal::Real;

const PRIOR_DRAWS: usize = 4000;

#[derive(Args)]
pub struct PredictArguments {
    /// A fit; several, to average them by their stacking weights; or a model, to predict from its prior
    #[arg(value_name = "FIT|MODEL", required = true)]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    new: NewDataArguments,
    /// Predict from the prior of a fit's model
    #[arg(long)]
    prior: bool,
    /// Give each observation's expected value, without its noise
    #[arg(long)]
    expected: bool,
    /// Check these statistics of the observations against their predictions
    #[arg(long = "stat", value_name = "NAMES", value_delimiter = ',')]
    statistics: Vec<Statistic>,
    /// Take each statistic within the groups of this data variable [default statistic: mean]
    #[arg(long, value_name = "GROUP")]
    by: Option<String>,
    /// The number of predictions [default: one for each draw of the fit, or 4000]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_DRAWS))]
    draws: Option<usize>,
    /// The same seed gives the same predictions [default: the fit's, or 0]
    #[arg(long, short)]
    seed: Option<u64>,
    /// Also save every prediction in this CSV file, one to a row
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    interval: IntervalArguments,
    /// Show every row, however many there are
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Predictions {
    columns: Vec<Predicted>,
    /// By rows.
    table: Vec<f64>,
    /// The value of `--by` for each column.
    groups: Vec<f64>,
    labels: Labels,
    findings: Findings,
}

pub fn run(arguments: &PredictArguments) -> Result<(), Failure> {
    if let Some(path) = arguments.output.as_ref().filter(|path| path.exists() && !arguments.force) {
        return Err(already_there(path));
    }
    let (mut all, is_model) = (Predictions::default(), matches!(&arguments.sources[..], [only] if only.is_file()));
    match &arguments.sources[..] {
        [model] if is_model => {
            let (program, seed) = (Inputs::without_data(model)?.program, arguments.seed.unwrap_or_default());
            let data = program.bind(&ppl_model::Request { is_partial: true, ..arguments.new.data.request() })?;
            let factored = program.factor_unfitted(&data, seed)?;
            all.add(arguments, &Forecast::new(&factored, None, None, seed)?, PRIOR_DRAWS, (0.0, 1.0))?;
        }
        [folder] => {
            let (posterior, factored, points) = Posterior::open_factored(folder)?;
            all.findings = if arguments.prior { Findings::default() } else { posterior.findings(&points) };
            all.add_fit(arguments, (&posterior, &factored, &points), points.count(), (0.0, 1.0))?;
        }
        _ if arguments.prior => return Err(Failure::new("--prior takes one fit")),
        folders => {
            let (Comparison { fits, weights, findings }, mut before) =
                (Comparison::of(folders, &RefitArguments::default())?, 0.0);
            all.findings = findings;
            let shares =
                folders.iter().zip(&weights).map(|(folder, weight)| format!("{} {weight:.2}", folder.display()));
            all.findings.notes.push(format!("The stacking weights are {}.", Vec::from_iter(shares).join(", ")));
            for (fit, weight) in fits.iter().zip(weights) {
                let unknown = || {
                    Failure::new(format!(
                        "the observations of `{}` cannot be told apart",
                        fit.posterior.folder.display()
                    ))
                };
                let parts = (&fit.posterior, fit.factored.as_ref().ok_or_else(unknown)?, &fit.points);
                all.add_fit(arguments, parts, fits[0].points.count(), (before, before + weight))?;
                before += weight;
            }
        }
    }
    if let Some(path) = &arguments.output {
        write_file(path, arguments.force, |file| {
            let mut writer = csv::Writer::from_writer(file);
            writer.write_record(all.columns.iter().map(|it| &it.column))?;
            all.table.chunks(all.columns.len()).try_for_each(|row| writer.serialize(row))?;
            writer.flush()
        })?;
    }
    all.show(arguments, is_model || arguments.prior)
}

impl Predictions {
    fn add_fit(
        &mut self,
        arguments: &PredictArguments,
        (posterior, factored, points): (&Posterior, &Factored, &Draws),
        usual: usize,
        share: (f64, f64),
    ) -> Result<(), Failure> {
        // Fits with one seed must not share their noise.
        let seed = arguments.seed.unwrap_or(posterior.run.seed).wrapping_add(self.table.len() as u64);
        let renewed = arguments.new.renew(factored, false)?;
        self.add(
            arguments,
            &Forecast::new(factored, (!arguments.prior).then_some(points), renewed.as_ref(), seed)?,
            usual,
            share,
        )
    }

    /// Adds the rows from one share of them all to another.
    fn add(
        &mut self,
        arguments: &PredictArguments,
        forecast: &Forecast,
        usual: usize,
        (from, to): (f64, f64),
    ) -> Result<(), Failure> {
        let predictive = forecast.predictive()?;
        let (width, most) = (predictive.columns.len(), (MOST_VALUES / predictive.columns.len()).max(1));
        let total = arguments.draws.unwrap_or(usual.min(most));
        if total > most {
            return Err(Diagnostic::new(format!("{total} predictions of {width} values are too many"))
                .help(format!("ask for at most {most}"))
                .into());
        } else if !self.columns.is_empty() && self.columns.len() != width {
            return Err(Failure::new("the fits do not predict the same rows"));
        }
        let count = (to * total as f64).round() as usize - (from * total as f64).round() as usize;
        let more =
            forecast.simulate(&predictive, if arguments.expected { Wanted::Means } else { Wanted::Draws }, count)?;
        if self.table.is_empty() {
            self.table = more
        } else {
            self.table.extend(more)
        }
        forecast.remark(&mut self.findings);
        self.findings.notes.dedup();
        if self.columns.is_empty() {
            self.groups = arguments.by.as_ref().map(|name| predictive.groups(name)).transpose()?.unwrap_or_default();
            (self.columns, self.labels) = (predictive.columns, forecast.factored.saved.labels.clone());
        }
        Ok(())
    }

    fn show(mut self, arguments: &PredictArguments, is_prior: bool) -> Result<(), Failure> {
        let (interval, width) = (arguments.interval.interval(), self.columns.len());
        let summaries = summarise_columns(&self.table, width, interval);
        let checks = self.checks(arguments)?;
        let failed =
            Vec::from_iter(checks.iter().filter(|it| it.fails(checks.len()) && !arguments.expected).map(|it| &it.name));
        if !failed.is_empty() {
            self.findings.warnings.push(format!("The predictions do not reproduce {}.", listed(&failed, 5)));
        }
        let undefined = Vec::from_iter(checks.iter().filter(|it| it.predicted.mean.is_nan()).map(|it| &it.name));
        if !undefined.is_empty() {
            self.findings.warnings.push(format!("These are not defined: {}.", listed(&undefined, 3)));
        }
        if let undefined @ 1.. = self.table.iter().filter(|value| !value.is_finite()).count() {
            let cause = if arguments.expected {
                "the distribution has no finite mean"
            } else {
                "a draw overflowed or was rejected"
            };
            self.findings
                .warnings
                .push(format!("{undefined} of the {} values are not finite, where {cause}.", self.table.len()));
        }
        let known = || self.columns.iter().zip(&summaries).filter(|(it, _)| !it.observed.is_nan() && !it.is_censored);
        let coverage = known().filter(|(it, own)| (own.lower..=own.upper).contains(&it.observed)).count() as f64
            / known().count() as f64;
        let (kind, count) = (if is_prior { "prior" } else { "posterior" }, self.table.len() / width);
        if arguments.json {
            let figures = |Summary { mean, sd, median, lower, upper, .. }: Summary, observed: f64| json!({ "mean": Real(mean), "sd": Real(sd), "median": Real(median), "lower": Real(lower), "upper": Real(upper), "observed": observed });
            let variables =
                self.columns.iter().zip(summaries).map(|(it, own)| (it.column.clone(), figures(own, it.observed)));
            let check = |it: &Check| {
                let mut object = figures(it.predicted, it.observed);
                object["p_above"] = it.above.into();
                (it.name.clone(), object)
            };
            let (variables, statistics) =
                (Value::Object(variables.collect()), Map::from_iter(checks.iter().map(check)));
            let object = json!({ "kind": kind, "expected": arguments.expected, "draws": count, "mass": interval.mass, "variables": variables, "statistics": statistics });
            return print_json(object, &self.findings);
        }
        if !coverage.is_nan() && !arguments.expected {
            self.findings
                .notes
                .push(format!("{:.0}% of the observed values are within their intervals.", 100.0 * coverage));
        }
        let [lower, upper] = interval_headings(interval);
        let heading = ["", "mean", "sd", &lower, &upper, "observed", "p_above"];
        let table = if checks.is_empty() {
            let rows = self
                .columns
                .iter()
                .zip(&summaries)
                .map(|(it, own)| cells(labelled(&self.labels, &it.column), own, it.observed, it.is_censored));
            table(&heading[..6], rows, arguments.all)
        } else {
            let above = |it: &Check| if it.above.is_nan() { "-".into() } else { format!("{:.3}", it.above) };
            table(
                &heading,
                checks
                    .iter()
                    .map(|it| [cells(it.name.clone(), &it.predicted, it.observed, false), vec![above(it)]].concat()),
                arguments.all,
            )
        };
        let what = if arguments.expected { "expected values" } else { "predictions" };
        let body =
            format!("The {kind} {what} of {}, from {}.\n\n{table}", counted(width, "value"), counted(count, "draw"));
        let advice = if checks.iter().all(|it| it.above.is_nan()) || arguments.expected {
            "Every draw was made."
        } else {
            "The predictions reproduce each statistic."
        };
        print_text(&body, self.findings, [advice, "Look into these before you use the predictions."])
    }

    fn checks(&self, arguments: &PredictArguments) -> Result<Vec<Check>, Failure> {
        let usual = arguments.by.iter().map(|_| Statistic::Mean).filter(|_| arguments.statistics.is_empty());
        let statistics = Vec::from_iter(arguments.statistics.iter().copied().chain(usual));
        let observed = Vec::from_iter(self.columns.iter().map(|it| it.observed));
        if let Some(it) =
            self.columns.iter().find(|it| it.is_censored && !it.observed.is_nan() && !statistics.is_empty())
        {
            let message = format!(
                "`{}` is censored, so the statistics of the observations are not known",
                labelled(&self.labels, &it.column)
            );
            return Err(Diagnostic::new(message)
                .help("use `ppl query` on the predictions, and censor them in the same way")
                .into());
        }
        let mut names =
            Vec::from_iter(self.columns.iter().map(|it| variable_of(&it.column)).filter(|_| !statistics.is_empty()));
        names.sort_unstable();
        names.dedup();
        let mut checks = Vec::new();
        for (name, statistic) in names.into_iter().flat_map(|name| statistics.iter().map(move |&it| (name, it))) {
            let own = Vec::from_iter((0..observed.len()).filter(|&it| variable_of(&self.columns[it].column) == name));
            for (value, members) in
                grouped(&Vec::from_iter(own.iter().map(|&it| self.groups.get(it).copied().unwrap_or_default())))
            {
                let group =
                    arguments.by.as_ref().map_or(String::new(), |by| format!(" for {by} = {}", self.label(by, value)));
                let (name, members) = (
                    format!("{}({name}){group}", statistic.name()),
                    Vec::from_iter(members.into_iter().map(|it| own[it])),
                );
                checks.push(Check::new(
                    name,
                    statistic,
                    &members,
                    (&observed, &self.table),
                    arguments.interval.interval(),
                ));
            }
        }
        Ok(checks)
    }

    fn label(&self, variable: &str, code: f64) -> String {
        self.labels.of_code(variable, code).cloned().unwrap_or_else(|| code.to_string())
    }
}

fn summarise_columns(table: &[f64], width: usize, interval: Interval) -> Vec<Summary> {
    (0..width)
        .into_par_iter()
        .map(|place| describe(&mut table[place..].iter().step_by(width).copied().collect(), interval))
        .collect()
}

fn cells(name: String, summary: &Summary, observed: f64, is_censored: bool) -> Vec<String> {
    let located = |value| rounded(value, digits_for(summary));
    let observed = if is_censored {
        "censored".into()
    } else if observed.is_nan() {
        "-".into()
    } else {
        located(observed)
    };
    vec![name, located(summary.mean), rounded(summary.sd, 3), located(summary.lower), located(summary.upper), observed]
}
