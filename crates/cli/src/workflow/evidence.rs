//! `ppl evidence`.

use std::path::PathBuf;

use clap::Args;
use ppl_infer::{Density, Stream};
use ppl_model::Diagnostic;
use ppl_model::workflow::Factored;
use ppl_stats::Evidence;
use serde_json::json;

use super::posterior::{Draws, Posterior, fill_rows};
use super::{print_json, print_text, table};
use crate::failure::Failure;
use crate::report::{Findings, rounded};

const FEWEST_DRAWS: usize = 100;
/// The prior's form is checked at this many of the draws.
const CHECKED_DRAWS: usize = 50;
const DOUBTFUL_ERROR: f64 = 0.1;
/// Beyond this, so few draws carry the bridge that its error is itself unknown.
const HOPELESS_ERROR: f64 = 0.5;

#[derive(Args)]
pub struct EvidenceArguments {
    /// A folder that `ppl sample` wrote
    fit: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &EvidenceArguments) -> Result<(), Failure> {
    let (posterior, factored, points) = Posterior::open_factored(&arguments.fit)?;
    let mut findings = posterior.findings(&points);
    let (Evidence { log_mass, error }, prior) = estimate(&posterior, &factored, &points, &mut findings)?;
    if arguments.json {
        return print_json(json!({ "log_evidence": log_mass, "error": error, "log_prior_mass": prior }), &findings);
    }
    if prior.abs() > 1e-9 {
        findings.notes.push(format!(
            "As written, the prior has a mass of exp({}). That has been divided out.",
            rounded(prior, 4)
        ));
    }
    let row = vec!["log evidence".into(), format!("{log_mass:.3}"), rounded(error, 2)];
    let body = format!(
        "Bridge sampling, from {} draws.\n\n{}",
        points.count(),
        table(&["", "estimate", "error"], [row].into_iter(), true)
    );
    print_text(&body, findings, ["The Monte Carlo error is small.", "Do not rely on this estimate yet."])
}

/// Also gives the log mass of the prior as it is written.
pub fn estimate(
    posterior: &Posterior,
    factored: &Factored,
    points: &Draws,
    findings: &mut Findings,
) -> Result<(Evidence, f64), Failure> {
    let folder = posterior.folder.display();
    if posterior.run.settings.nuts().is_none() || points.length < FEWEST_DRAWS {
        let message =
            format!("bridge sampling needs chains of at least {FEWEST_DRAWS} draws from the posterior itself");
        return Err(Diagnostic::new(message).help(format!("`{folder}` has none: make them with `ppl sample`")).into());
    }
    let normaliser =
        factored.normaliser((0..points.count()).step_by(points.count() / CHECKED_DRAWS).map(|it| points.row(it)))?;
    let model = posterior.program.without_generated_quantities().compile(factored.saved.data(), posterior.run.seed)?;
    let (dimension, unconstrain) = (model.dimension(), model.unconstrain_rows()?);
    if dimension == 0 {
        let log_mass = model.evaluator().evaluate(&[], &mut [])? - normaliser.log_mass;
        return Ok((Evidence { log_mass, error: 0.0 }, normaliser.log_mass));
    }
    let mut positions = vec![0.0; points.count() * dimension];
    fill_rows(&mut positions, dimension, || {
        Ok(|number, row: &mut [f64]| {
            row.copy_from_slice(&unconstrain(points.row(number))?);
            Ok(())
        })
    })?;
    let chains = Vec::from_iter(positions.chunks(points.length * dimension).map(Vec::from));
    let log_density = |table: &[f64]| {
        let mut values = vec![0.0; table.len() / dimension];
        fill_rows(&mut values, 1, || {
            let (mut evaluator, mut gradient) = (model.evaluator(), vec![0.0; dimension]);
            Ok(move |number: usize, value: &mut [f64]| {
                let density = evaluator.evaluate(&table[number * dimension..][..dimension], &mut gradient)?;
                value[0] = if density.is_finite() { density } else { f64::NEG_INFINITY };
                Ok(())
            })
        })?;
        Ok::<_, Failure>(values)
    };
    let bridge = ppl_stats::bridge(&chains, dimension, &mut Stream::Bridge.rng(posterior.run.seed, 0), log_density)?;
    let (error, more) =
        (bridge.error.hypot(normaliser.error), format!("`ppl resume {folder} --draws {}`", 10 * points.length));
    if error.is_nan() || error >= HOPELESS_ERROR {
        let message = format!(
            "the posterior in `{folder}` is too far from a Gaussian, in {dimension} dimensions, for this many draws"
        );
        return Err(Diagnostic::new(message)
            .help(format!("add draws with {more}, or compare models with `ppl loo`"))
            .into());
    } else if error > DOUBTFUL_ERROR {
        findings
            .warnings
            .push(format!("The error of the evidence is {error:.2}, and may be more. Add draws with {more}."));
    }
    Ok((Evidence { log_mass: bridge.log_mass - normaliser.log_mass, error }, normaliser.log_mass))
}
