//! `ppl compare`.

use std::path::PathBuf;

use clap::Args;
use ppl_model::Diagnostic;
use ppl_model::workflow::Observation;
use ppl_stats::{stacking_weights, total_with_error};
use serde_json::json;

use super::loo::Assessment;
use super::refit::RefitArguments;
use super::{evidence, print_json, print_text, table};
use crate::failure::Failure;
use crate::report::{Findings, bracketed, counted, rounded};

/// A smaller difference in ELPD does not matter, whatever its standard error (Sivula, Magnusson and Vehtari, 2020).
const LEAST_DIFFERENCE: f64 = 4.0;

#[derive(Args)]
pub struct CompareArguments {
    /// Folders with fits of the same observations
    #[arg(value_name = "FIT", num_args = 2.., required = true)]
    fits: Vec<PathBuf>,
    /// Also give the log Bayes factor of each fit against the first row
    #[arg(long)]
    bayes_factors: bool,
    #[command(flatten)]
    refits: RefitArguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub struct Comparison {
    pub fits: Vec<Assessment>,
    pub weights: Vec<f64>,
    pub findings: Findings,
}

impl Comparison {
    pub fn of(folders: &[PathBuf], refits: &RefitArguments) -> Result<Self, Failure> {
        let (mut fits, mut findings) = (Vec::<Assessment>::new(), Findings::default());
        for folder in folders {
            let fit = Assessment::of(folder, refits)?;
            fits.first().map_or(Ok(()), |first| require_same_observations(first, &fit, &mut findings))?;
            let about = |finding: &String| format!("{}: {finding}", folder.display());
            findings.warnings.extend(fit.findings.warnings.iter().map(about));
            findings.notes.extend(fit.findings.notes.iter().map(about));
            fits.push(fit);
        }
        let pointwise = Vec::from_iter(fits.iter().map(Assessment::left_out));
        if let Some(place) = pointwise.iter().position(|values| values.iter().any(|value| !value.is_finite())) {
            return Err(Failure::new(format!(
                "`{}` gives no density to an observation that it leaves out",
                folders[place].display()
            )));
        }
        let weights = stacking_weights(&Vec::from_iter(pointwise.iter().map(Vec::as_slice)));
        Ok(Self { fits, weights, findings })
    }
}

pub fn run(arguments: &CompareArguments) -> Result<(), Failure> {
    let Comparison { fits, weights, mut findings } = Comparison::of(&arguments.fits, &arguments.refits)?;
    let mut order = Vec::from_iter(0..fits.len());
    order.sort_by(|&a, &b| fits[b].totals()[0].1.0.total_cmp(&fits[a].totals()[0].1.0));
    let (best, mut first_evidence) = (fits[order[0]].left_out(), None);
    let (mut rows, mut objects, mut rivals) = (Vec::new(), Vec::new(), Vec::new());
    for (fit, weight) in order.iter().map(|&it| (&fits[it], weights[it])) {
        let (name, [(_, (elpd, se)), (_, (p_loo, _)), ..]) = (fit.posterior.folder.display().to_string(), fit.totals());
        let (difference, error) =
            total_with_error(&Vec::from_iter(fit.left_out().iter().zip(&best).map(|(own, best)| own - best)));
        let mut object = json!({ "fit": name, "elpd_loo": elpd, "se": se, "p_loo": p_loo, "elpd_diff": difference, "se_diff": error, "weight": weight });
        let figures = [elpd, se, p_loo, difference, error].map(|value| format!("{value:.1}"));
        let mut row = Vec::from_iter([name.clone()].into_iter().chain(figures).chain([format!("{weight:.2}")]));
        if arguments.bayes_factors {
            let factored = fit
                .factored
                .as_ref()
                .ok_or_else(|| Failure::new(format!("the prior of `{name}` cannot be told apart")))?;
            let (own, _) = evidence::estimate(&fit.posterior, factored, &fit.points, &mut findings)?;
            let (first, first_error) = *first_evidence.get_or_insert((own.log_mass, own.error));
            let (factor, error) =
                (own.log_mass - first, if rows.is_empty() { 0.0 } else { own.error.hypot(first_error) });
            (object["log_evidence"], object["log_bayes_factor"], object["bayes_factor_error"]) =
                (own.log_mass.into(), factor.into(), error.into());
            row.extend([format!("{factor:.2}"), rounded(error, 2)]);
        }
        if -difference < LEAST_DIFFERENCE.max(2.0 * error) {
            rivals.push(name);
        }
        rows.push(row);
        objects.push(object);
    }
    if arguments.json {
        return print_json(json!({ "fits": objects, "observations": best.len() }), &findings);
    }
    let heading = ["", "elpd_loo", "se", "p_loo", "elpd_diff", "se_diff", "weight", "log_bf", "error"];
    let table = table(&heading[..rows[0].len()], rows.into_iter(), true);
    let advice = match &rivals[..] {
        [only] => format!("{only} predicts best, by more than two standard errors."),
        _ => format!("The data do not tell which of these predicts best: {}.", rivals.join(", ")),
    };
    let body =
        format!("{} of {}, best first.\n\n{table}", counted(fits.len(), "fit"), counted(best.len(), "observation"));
    print_text(&body, findings, [&advice, "Do not rely on this comparison yet."])
}

fn require_same_observations(first: &Assessment, other: &Assessment, findings: &mut Findings) -> Result<(), Failure> {
    let [a, b] = [first, other].map(|fit| fit.posterior.folder.display());
    let refuse = |difference: String| {
        let message = format!("`{a}` and `{b}` are not fits of the same observations: {difference}");
        let help = "densities of different values cannot be compared. Give each model the same outcomes, in the same order \
                    and on one scale, as with `y ~ lognormal(...)` in place of `log(y) ~ normal(...)`";
        Err(Diagnostic::new(message).help(help).into())
    };
    if first.names.len() != other.names.len() {
        return refuse(format!("they have {} and {}", first.names.len(), other.names.len()));
    }
    let [own, others] = [first, other].map(|fit| fit.factored.as_ref().map(|it| it.observations()).unwrap_or_default());
    let is_same = |a: &Observation, b: &Observation| {
        a.elements == b.elements && (a.value - b.value).abs() <= 1e-9 * a.value.abs()
    };
    let pairs = || own.iter().zip(&others).filter(|_| own.len() == others.len());
    if let Some((own, other)) = pairs().find(|(a, b)| !is_same(a, b)) {
        let (name, own, other) = (bracketed(&own.column), rounded(own.value, 6), rounded(other.value, 6));
        return refuse(format!("the variate of `{name}` is {own} in one, and {other} in the other"));
    } else if let Some((own, _)) = pairs().find(|(a, b)| a.is_discrete.zip(b.is_discrete).is_some_and(|(a, b)| a != b))
    {
        return refuse(format!("`{}` has a probability in one, and a density in the other", bracketed(&own.column)));
    }
    for fit in [first, other].into_iter().filter(|fit| fit.observations().is_none()) {
        let folder = fit.posterior.folder.display();
        let warning = format!(
            "The `log_lik` of {folder} is not that of its observations in order, so it may not match the others'."
        );
        if !findings.warnings.contains(&warning) {
            findings.warnings.push(warning);
        }
    }
    Ok(())
}
