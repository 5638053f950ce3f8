//! The report's predictive checks and cross-validation. Where one cannot be made, the page says why.

use ppl_model::workflow::{Factored, Wanted};

use super::{Page, plots};
use crate::failure::Failure;
use crate::report::variable_of;
use crate::workflow::forecast::Forecast;
use crate::workflow::loo::Assessment;
use crate::workflow::posterior::{Draws, Posterior};
use crate::workflow::refit::RefitArguments;
use crate::workflow::statistics::Statistic;

/// Cross-validation is left to `ppl loo` beyond this many draws times observations.
const MOST_DENSITIES: usize = 200_000_000;
/// The predictions have about this many values in all.
const PREDICTED_VALUES: usize = 10_000_000;
const OVERLAID_DRAWS: usize = 30;
const MOST_OUTCOMES: usize = 4;

pub fn add(page: &mut Page, posterior: &Posterior) -> Result<(), Failure> {
    let explain = |page: &mut Page, Failure { diagnostics, .. }| {
        let reasons = diagnostics.iter().flat_map(|it| [Some(&it.message), it.help.as_ref()]).flatten().cloned();
        page.paragraph(&format!("Not made: {}.", Vec::from_iter(reasons).join("; ")));
    };
    page.section("Predictive checks", "Data that the fit predicts (blue) should look like the observed data (black).");
    let mut observations = 0;
    let outcome = Posterior::open_factored(&posterior.folder).and_then(|(_, factored, points)| {
        observations = factored.observations().len();
        predictions(page, &factored, &points, posterior.run.seed)
    });
    outcome.unwrap_or_else(|failure| explain(page, failure));

    page.section("Cross-validation", "");
    if observations * posterior.count() > MOST_DENSITIES {
        page.paragraph("Not made, as it would take a while with so many observations. `ppl loo` makes it.");
        return Ok(());
    }
    match Assessment::of(&posterior.folder, &RefitArguments::default()) {
        Err(failure) => explain(page, failure),
        Ok(mut assessment) => {
            page.paragraph(&assessment.heading());
            page.table(&["", "estimate", "se"], assessment.rows().iter());
            page.figures(
                "",
                &[plots::pareto_k(
                    &Vec::from_iter(assessment.pointwise.iter().map(|it| it.pareto_k)),
                    assessment.limit(),
                )?],
            );
            assessment.findings.advice = String::new();
            page.verdict(&assessment.findings);
        }
    }
    Ok(())
}

fn predictions(page: &mut Page, factored: &Factored, points: &Draws, seed: u64) -> Result<(), Failure> {
    let forecast = Forecast::new(factored, Some(points), None, seed)?;
    let predictive = forecast.predictive()?;
    let (columns, width) = (&predictive.columns, predictive.columns.len());
    if columns.iter().any(|it| it.is_censored) {
        return Err(Failure::new("some outcomes are censored, and their predictions are not"));
    }
    let table =
        forecast.simulate(&predictive, Wanted::Draws, (PREDICTED_VALUES / width).clamp(OVERLAID_DRAWS, 1000))?;
    let mut names = Vec::new();
    for name in columns.iter().map(|it| variable_of(&it.column)) {
        if names.len() < MOST_OUTCOMES && !names.contains(&name) {
            names.push(name);
        }
    }
    for name in names {
        let own = Vec::from_iter((0..width).filter(|&it| variable_of(&columns[it].column) == name));
        let observed = Vec::from_iter(own.iter().map(|&it| columns[it].observed));
        let mut rows = Vec::from_iter(table.chunks(width).map(|row| Vec::from_iter(own.iter().map(|&it| row[it]))));
        let mut figures = Vec::new();
        if own.len() > 1 {
            figures.push(plots::overlay(
                &observed,
                &Vec::from_iter(rows.iter().step_by(rows.len() / OVERLAID_DRAWS).map(Vec::as_slice)),
            )?);
        }
        for statistic in
            [Statistic::Mean, Statistic::Sd, Statistic::Max].into_iter().take(if own.len() > 1 { 3 } else { 1 })
        {
            let values = Vec::from_iter(rows.iter_mut().map(|row| statistic.of(row)));
            figures.push(plots::statistic(&statistic.name(), &values, statistic.of(&mut observed.clone()))?);
        }
        page.figures(name, &figures);
    }
    Ok(())
}
