//! `ppl sensitivity`.

use std::path::PathBuf;

use clap::Args;
use ppl_model::Diagnostic;
use ppl_stats::PowerScaling;
use rayon::prelude::*;
use serde_json::json;

use super::posterior::{Posterior, fill_rows};
use super::{place, print_json, print_text, table};
use crate::failure::Failure;
use crate::report::{self, labelled, listed};

#[derive(Args)]
pub struct SensitivityArguments {
    /// A folder that a fit was saved in
    fit: PathBuf,
    /// Judge these variables or elements, such as 'mu,theta[2]' [default: the parameters]
    #[arg(long, value_name = "NAMES")]
    variables: Vec<String>,
    /// Show every row, however many there are
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const CONFLICT: &str = "prior-data conflict";
const WEAK: &str = "weak likelihood";

pub fn run(arguments: &SensitivityArguments) -> Result<(), Failure> {
    let (posterior, factored, points) = Posterior::open_factored(&arguments.fit)?;
    let ((tally, statements), mut findings) = (factored.prior_and_likelihood()?, posterior.findings(&points));
    let mut parts = vec![0.0; 2 * points.count()];
    fill_rows(&mut parts, 2, || {
        let (mut tallier, points) = (tally.tallier(), &points);
        Ok(move |number, row: &mut [f64]| {
            row.copy_from_slice(tallier.evaluate(points.row(number))?);
            Ok(())
        })
    })?;
    if parts.iter().any(|value| !value.is_finite()) {
        return Err(Failure::new("the log density is not finite in some draws"));
    }
    let scalings = [0, 1].map(|part| PowerScaling::new(&Vec::from_iter(parts[part..].iter().step_by(2).copied())));

    let (first, labels) = (posterior.parameters(&factored.saved), &posterior.run.labels);
    let (columns, count) = (&posterior.columns[first.start..], points.count());
    let (chosen, draws) = if arguments.variables.is_empty() {
        (Vec::from_iter(first), points)
    } else {
        let chosen = Vec::from_iter(
            report::choose(columns, labels, &arguments.variables)?.into_iter().map(|it| first.start + it),
        );
        let draws = posterior.read(&chosen)?;
        (chosen, draws)
    };
    if draws.count() != count {
        return Err(Diagnostic::new("these variables have too many draws to hold at once").help("choose fewer").into());
    }
    let measure = |place: usize| {
        let (values, mut order) = (draws.column(place), Vec::from_iter(0..count));
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let [prior, likelihood] = scalings.each_ref().map(|it| it.sensitivity(&values, &order));
        let is_sensitive = |value| value >= PowerScaling::THRESHOLD;
        let diagnosis = is_sensitive(prior).then_some(if is_sensitive(likelihood) { CONFLICT } else { WEAK });
        (&posterior.columns[chosen[place]], prior, likelihood, diagnosis)
    };
    let mut rows: Vec<_> = (0..chosen.len()).into_par_iter().map(measure).collect();
    let meanings = [
        (CONFLICT, "The prior and the data pull different ways", "Check that the prior is one that you believe."),
        (WEAK, "The prior decides, and the data say little,", "Check that this is as you meant."),
    ];
    for (diagnosis, meaning, advice) in meanings {
        let names =
            Vec::from_iter(rows.iter().filter(|row| row.3 == Some(diagnosis)).map(|row| labelled(labels, row.0)));
        findings.warnings.extend((!names.is_empty()).then(|| format!("{meaning} for {}. {advice}", listed(&names, 5))));
    }
    let scaled = Vec::from_iter(statements.into_iter().map(|span| place(factored.saved.sources(), span)));
    if arguments.json {
        let member = |&(name, prior, likelihood, diagnosis): &(&String, _, _, _)| {
            (name.clone(), json!({ "prior": prior, "likelihood": likelihood, "diagnosis": diagnosis }))
        };
        return print_json(
            json!({ "variables": serde_json::Map::from_iter(rows.iter().map(member)), "scaled_priors": scaled }),
            &findings,
        );
    }
    findings.notes.push(match &scaled[..] {
        [] => "The model has no top-level prior to scale.".into(),
        _ => format!("The priors that were scaled are at {}.", listed(&scaled, 12)),
    });
    rows.sort_by_key(|row| row.3.is_none());
    let cells = rows.iter().map(|&(name, prior, likelihood, diagnosis)| {
        vec![labelled(labels, name), format!("{prior:.3}"), format!("{likelihood:.3}"), diagnosis.unwrap_or("-").into()]
    });
    let table = table(&["", "prior", "likelihood", "diagnosis"], cells, arguments.all);
    let body =
        format!("How far each posterior moves when the prior or the likelihood is raised to a power.\n\n{table}");
    let advice = format!("No sensitivity to the prior reaches {}.", PowerScaling::THRESHOLD);
    print_text(&body, findings, [&advice, "Some results depend on the prior."])
}
