//! `ppl loo`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::Args;
use ppl_infer::Stream;
use ppl_model::Diagnostic;
use ppl_model::workflow::{Factored, Observation, Saved};
use ppl_stats::{Importance, Loo, Pointwise, effective_draws, total_with_error};
use rayon::prelude::*;
use serde_json::json;

use super::posterior::{Draws, Posterior, fill_rows};
use super::refit::{self, RefitArguments};
use super::{place, print_json, print_text, table};
use crate::failure::Failure;
use crate::report::{DRAWS_BUDGET, Findings, counted, labelled, listed, rounded, variable_of};
use crate::terminal::Real;

/// A model with a variable of this name gives its own pointwise log likelihood.
const OWN_VARIABLE: &str = "log_lik";
/// The most values of the pointwise log likelihood that are computed before they are summed up.
const BATCH_VALUES: usize = 1 << 23;
/// The most bytes of tails. More observations than that holds take further passes over the draws.
const TAILS_BUDGET: usize = 1 << 30;

#[derive(Args)]
pub struct LooArguments {
    /// A folder that a fit was saved in
    fit: PathBuf,
    #[command(flatten)]
    refits: RefitArguments,
    /// Print JSON, with the values for each observation
    #[arg(long)]
    json: bool,
}

pub struct Assessment {
    pub posterior: Posterior,
    /// It may be missing if the model has its own `log_lik`.
    pub factored: Option<Factored>,
    pub points: Draws,
    /// Each observation's column.
    pub names: Vec<String>,
    pub pointwise: Vec<Pointwise>,
    /// Whether its value comes from a refit.
    pub is_refitted: Vec<bool>,
    pub method: String,
    pub findings: Findings,
}

pub fn run(arguments: &LooArguments) -> Result<(), Failure> {
    let assessment = Assessment::of(&arguments.fit, &arguments.refits)?;
    let totals = assessment.totals();
    let Assessment { names, pointwise, is_refitted, method, findings, .. } = &assessment;
    if arguments.json {
        let each = |value: fn(&Pointwise) -> f64| Vec::from_iter(pointwise.iter().map(|it| Real(value(it))));
        let [loo, p_loo, waic, p_waic] = totals.map(|it| it.1);
        let object = json!({
            "elpd_loo": loo.0, "se": loo.1, "p_loo": p_loo.0, "elpd_waic": waic.0, "se_waic": waic.1, "p_waic": p_waic.0,
            "method": method, "observations": names, "pointwise": each(|it| it.left_out),
            "pareto_k": each(|it| it.pareto_k), "pareto_k_limit": assessment.limit(), "refitted": is_refitted,
        });
        return print_json(object, findings);
    }
    let body =
        format!("{}\n\n{}", assessment.heading(), table(&["", "estimate", "se"], assessment.rows().into_iter(), true));
    let advice = ["No Pareto k is too high for the estimate that rests on it.", "Do not rely on this estimate yet."];
    print_text(&body, assessment.findings, advice)
}

impl Assessment {
    pub fn of(folder: &Path, refits: &RefitArguments) -> Result<Self, Failure> {
        let (posterior, saved) = Posterior::open(folder)?;
        let own = saved
            .variables
            .iter()
            .position(|it| it.name == OWN_VARIABLE && it.length() > 0)
            .filter(|_| !refits.is_asked());
        let stored = own.and(range_of(&posterior.columns));
        let Reading { points, efficiency, whole } = read(&posterior, &saved, stored.is_some())?;
        let (blank, mut findings) = (
            Loo::new(if stored.is_some() { posterior.count() } else { points.count() }, efficiency),
            posterior.findings(&points),
        );
        let (names, pointwise, factored) = if own.is_some() {
            let all = saved.columns();
            let range = range_of(&all).unwrap_or_default();
            if range.len() == 1 && !saved.variables.iter().any(|it| it.name == OWN_VARIABLE && it.dims == [1]) {
                let help = "give it one value for each observation, or remove it";
                return Err(Diagnostic::new(format!("`{OWN_VARIABLE}` is a single number")).help(help).into());
            }
            let pointwise = match stored {
                Some(stored) => from_file(&posterior, stored, whole, &blank)?,
                None => from_outputs(&posterior, &saved, &points, range.clone(), &blank)?,
            };
            findings.notes.push(format!("The pointwise log likelihood is the model's own `{OWN_VARIABLE}`."));
            (all[range].to_vec(), pointwise, saved.factor(points.row(0).to_vec()).ok())
        } else {
            let factored = saved.factor(points.row(0).to_vec())?;
            let (tally, observations) = (factored.pointwise()?, factored.observations());
            require_several(&factored, &mut findings)?;
            let start = || {
                let mut tallier = tally.tallier();
                move |point: &[f64], _, some: Range<usize>, row: &mut [f64]| {
                    row.copy_from_slice(&tallier.evaluate(point)?[some]);
                    Ok(())
                }
            };
            let pointwise = stream(&points, tally.parts, &blank, start)?;
            (observations.into_iter().map(|it| it.column).collect(), pointwise, Some(factored))
        };
        if let Some(first) = pointwise.iter().position(|it| it.fitted.is_nan()) {
            return Err(Failure::new(format!("the log likelihood of `{}` is not finite in some draws", names[first])));
        }
        if let Some((sources, span)) = factored.as_ref().and_then(|it| Some((it.saved.sources(), it.dependence()?))) {
            findings.warnings.push(format!(
                "Later rows depend on earlier outcomes, at {}. An observation that is left out still enters the others' \
                 densities, so this judges one-step predictions with the rest known, and not forecasts.",
                place(sources, span)
            ));
        }
        if let Some((sources, span)) =
            factored.as_ref().and_then(|it| Some((it.saved.sources(), it.bound_by_outcomes()?)))
        {
            let place = place(sources, span);
            findings
                .warnings
                .push(format!("The bound at {place} comes from the outcomes, so none is wholly left out."));
        }
        let (is_refitted, method) = (vec![false; names.len()], "PSIS-LOO".into());
        let mut assessment = Self { posterior, factored, points, names, pointwise, is_refitted, method, findings };
        refit::apply(&mut assessment, refits)?;
        assessment.judge();
        Ok(assessment)
    }

    /// The observed values that the pointwise ones are of, unless the model's own `log_lik` is of something else.
    pub fn observations(&self) -> Option<Vec<Observation>> {
        let factored = self.factored.as_ref()?;
        let (observations, columns) = (factored.observations(), factored.saved.columns());
        if variable_of(&self.names[0]) != OWN_VARIABLE {
            return Some(observations);
        }
        let (point, mut row, tally) = (self.points.row(0), vec![0.0; columns.len()], factored.pointwise().ok()?);
        factored.saved.outputs().runner()(point, &mut Stream::Predictions.rng(0, 0), &mut row).ok()?;
        let (own, mut tallier) = (&row[range_of(&columns)?], tally.tallier());
        let found = tallier.evaluate(point).ok()?;
        let agrees =
            own.len() == found.len() && own.iter().zip(found).all(|(a, b)| (a - b).abs() < 1e-6 * (1.0 + b.abs()));
        agrees.then_some(observations)
    }

    pub fn limit(&self) -> f64 {
        Importance::pareto_k_limit(self.points.count())
    }

    /// The observations whose estimates rest on a Pareto k that is too high.
    pub fn doubtful(&self) -> Vec<usize> {
        (0..self.names.len())
            .filter(|&it| self.pointwise[it].pareto_k > self.limit() && !self.is_refitted[it])
            .collect()
    }

    fn judge(&mut self) {
        let mut doubtful = self.doubtful();
        doubtful.sort_by(|&a, &b| self.pointwise[b].pareto_k.total_cmp(&self.pointwise[a].pareto_k));
        let describe = |&it: &usize| {
            format!("{} ({:.2})", labelled(&self.posterior.run.labels, &self.names[it]), self.pointwise[it].pareto_k)
        };
        if !doubtful.is_empty() {
            self.findings.warnings.push(format!(
                "Pareto k is above {:.2} for {}: {}. Add --refit to fit the model again without each, or use --folds 10.",
                self.limit(),
                counted(doubtful.len(), "observation"),
                listed(&Vec::from_iter(doubtful.iter().map(describe)), 5)
            ));
        }
    }

    pub fn left_out(&self) -> Vec<f64> {
        self.pointwise.iter().map(|it| it.left_out).collect()
    }

    /// Each with its standard error.
    pub fn totals(&self) -> [(&'static str, (f64, f64)); 4] {
        let total = |value: fn(&Pointwise) -> f64| total_with_error(&Vec::from_iter(self.pointwise.iter().map(value)));
        [
            ("elpd_loo", total(|it| it.left_out)),
            ("p_loo", total(|it| it.fitted - it.left_out)),
            ("elpd_waic", total(|it| it.fitted - it.variance)),
            ("p_waic", total(|it| it.variance)),
        ]
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        self.totals()
            .map(|(name, (total, error))| vec![name.into(), format!("{total:.1}"), format!("{error:.1}")])
            .into()
    }

    pub fn heading(&self) -> String {
        let highest = self.pointwise.iter().map(|it| it.pareto_k).fold(f64::MIN, f64::max);
        let observations = counted(self.names.len(), "observation");
        format!("{} of {observations}. The highest Pareto k is {}.", self.method, rounded(highest, 2))
    }
}

fn range_of(columns: &[String]) -> Option<Range<usize>> {
    let is_own = |column: &String| variable_of(column) == OWN_VARIABLE;
    Some(columns.iter().position(is_own)?..columns.iter().rposition(is_own)? + 1)
}

fn require_several(factored: &Factored, findings: &mut Findings) -> Result<(), Failure> {
    let observations = factored.observations();
    let most = observations.iter().map(|it| it.elements).max().unwrap_or_default();
    if let ([only], 2..) = (&observations[..], most) {
        let message = format!(
            "all {most} values of `{}` share one joint density, so none can be left out",
            variable_of(&only.column)
        );
        let help = format!(
            "give `generated quantities` a variable `{OWN_VARIABLE}`, with each value's density given the others"
        );
        return Err(Diagnostic::new(message).help(help).into());
    } else if most > 1 {
        findings
            .notes
            .push(format!("Values that share a joint density are left out together, up to {most} at a time."));
    }
    Ok(())
}

struct Reading {
    points: Draws,
    /// The mean effective sample size of the model's columns, as a share of the draws. It is 1 for a single chain.
    efficiency: f64,
    /// All the draws, if they are wanted and fit in one block.
    whole: Option<Vec<Vec<f64>>>,
}

fn read(posterior: &Posterior, saved: &Saved, keeps_whole: bool) -> Result<Reading, Failure> {
    let (wanted, columns) = (Vec::from_iter(posterior.parameters(saved)), &posterior.columns);
    let (mut points, mut sizes, mut whole) = (posterior.room_for(wanted.len()), Vec::new(), None);
    let is_counted = |column: &String| !column.ends_with("__") && variable_of(column) != OWN_VARIABLE;
    let is_small = posterior.count() * columns.len() <= DRAWS_BUDGET / size_of::<f64>();
    let end = if keeps_whole && is_small {
        columns.len()
    } else {
        columns.iter().rposition(is_counted).map_or(0, |last| last + 1)
    };
    for block in ppl_io::Fit::open(&posterior.folder)?.blocks_before(end, DRAWS_BUDGET) {
        let block = block?;
        points.take(&block, &wanted);
        let counted = Vec::from_iter(
            (0..block.columns.len()).filter(|offset| is_counted(&columns[block.columns.start + offset])),
        );
        if block.chains.len() > 1 {
            sizes.extend(
                effective_draws(&block.chains, block.columns.len(), &counted).into_iter().filter(|it| it.is_finite()),
            );
        }
        whole = (keeps_whole && block.columns.len() == columns.len()).then_some(block.chains);
    }
    let efficiency =
        if sizes.is_empty() { 1.0 } else { sizes.iter().sum::<f64>() / (sizes.len() * posterior.count()) as f64 };
    Ok(Reading { points, efficiency, whole })
}

fn from_file(
    posterior: &Posterior,
    range: Range<usize>,
    whole: Option<Vec<Vec<f64>>>,
    blank: &Loo,
) -> Result<Vec<Pointwise>, Failure> {
    let mut pointwise = Vec::new();
    let mut add = |ppl_io::Block { columns, chains }: &ppl_io::Block| {
        let own = columns.start.max(range.start)..columns.end.min(range.end);
        let mut all = vec![blank.clone(); own.len()];
        chains.iter().for_each(|table| Loo::add_table(&mut all, table, columns.len(), own.start - columns.start));
        pointwise.par_extend(all.into_par_iter().map(Loo::finish));
    };
    match whole {
        Some(chains) => add(&ppl_io::Block { columns: 0..posterior.columns.len(), chains }),
        None => posterior.blocks(range.end, add)?,
    }
    Ok(pointwise)
}

fn from_outputs(
    posterior: &Posterior,
    saved: &Saved,
    points: &Draws,
    range: Range<usize>,
    blank: &Loo,
) -> Result<Vec<Pointwise>, Failure> {
    let (outputs, width) = (saved.outputs(), saved.columns().len());
    let start = || {
        let (mut run, mut all) = (outputs.runner(), vec![0.0; width]);
        move |point: &[f64], number, some: Range<usize>, row: &mut [f64]| {
            run(point, &mut Stream::Predictions.rng(posterior.run.seed, number), &mut all)?;
            row.copy_from_slice(&all[range.start..][some]);
            Ok(())
        }
    };
    stream(points, range.len(), blank, start)
}

/// `start` makes a function that writes some observations' log likelihoods at a point, given its number.
fn stream<F: FnMut(&[f64], usize, Range<usize>, &mut [f64]) -> Result<(), Failure>>(
    points: &Draws,
    count: usize,
    blank: &Loo,
    start: impl Fn() -> F + Sync,
) -> Result<Vec<Pointwise>, Failure> {
    let (mut pointwise, mut table, step) = (Vec::new(), Vec::new(), TAILS_BUDGET / blank.bytes());
    for some in (0..count).step_by(step).map(|first| first..count.min(first + step)) {
        let (mut all, batch) = (vec![blank.clone(); some.len()], (BATCH_VALUES / some.len()).max(32));
        for first in (0..points.count()).step_by(batch) {
            table.resize(batch.min(points.count() - first) * some.len(), 0.0);
            fill_rows(&mut table, some.len(), || {
                let (mut evaluate, some) = (start(), &some);
                Ok(move |row, values: &mut [f64]| evaluate(points.row(first + row), first + row, some.clone(), values))
            })?;
            Loo::add_table(&mut all, &table, some.len(), 0);
        }
        pointwise.par_extend(all.into_par_iter().map(Loo::finish));
    }
    Ok(pointwise)
}
