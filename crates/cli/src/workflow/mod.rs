//! The commands that check, compare and use fits. docs/workflow.md describes them.

mod calibrate;
mod compare;
mod evidence;
mod forecast;
mod graph;
mod loo;
mod page;
mod posterior;
mod predict;
mod query;
mod refit;
mod sensitivity;
mod statistics;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use clap::Subcommand;
use ppl_model::{Diagnostic, Sources, Span};
use serde_json::Value;

use crate::failure::Failure;
use crate::report::{Findings, MAX_ROWS, aligned};
use crate::terminal;

#[derive(Subcommand)]
pub enum Command {
    /// Draw predictions from a fit, or from a model's prior, and check them against the data
    Predict(predict::PredictArguments),
    /// Estimate how well a fit predicts, by cross-validation
    Loo(loo::LooArguments),
    /// Estimate the log marginal likelihood, by bridge sampling
    Evidence(evidence::EvidenceArguments),
    /// Compare fits of the same observations
    Compare(compare::CompareArguments),
    /// Find which parameters depend on the prior, and where it conflicts with the data
    Sensitivity(sensitivity::SensitivityArguments),
    /// Summarise any expression over a fit's draws or predictions
    Query(query::QueryArguments),
    /// Fit data simulated from the prior, and check that the truth is recovered
    Calibrate(calibrate::CalibrateArguments),
    /// Draw the model's dependency graph
    Graph(graph::GraphArguments),
    /// Write one HTML page with a fit's summary, plots and checks
    Report(page::ReportArguments),
}

impl Command {
    pub fn run(&self) -> Result<(), Failure> {
        match self {
            Self::Predict(arguments) => predict::run(arguments),
            Self::Loo(arguments) => loo::run(arguments),
            Self::Evidence(arguments) => evidence::run(arguments),
            Self::Compare(arguments) => compare::run(arguments),
            Self::Sensitivity(arguments) => sensitivity::run(arguments),
            Self::Query(arguments) => query::run(arguments),
            Self::Calibrate(arguments) => calibrate::run(arguments),
            Self::Graph(arguments) => graph::run(arguments),
            Self::Report(arguments) => page::run(arguments),
        }
    }
}

/// Prints an object, with the verdict among its members.
fn print_json(mut object: Value, findings: &Findings) -> Result<(), Failure> {
    object["verdict"] = serde_json::json!(findings.verdict());
    object["reasons"] = findings.warnings.clone().into();
    object["notes"] = findings.notes.clone().into();
    terminal::print_json(&object)
}

/// `advice` is for a verdict of `ok`, and then for a warning.
fn print_text(body: &str, mut findings: Findings, advice: [&str; 2]) -> Result<(), Failure> {
    findings.advice = advice[usize::from(!findings.warnings.is_empty())].into();
    terminal::print(&format!("{body}\n{findings}"))
}

/// Unless `all` is asked for, only the first rows are made.
fn table(heading: &[&str], rows: impl ExactSizeIterator<Item = Vec<String>>, all: bool) -> String {
    let (count, most) = (rows.len(), if all { usize::MAX } else { MAX_ROWS });
    let heading = heading.iter().map(|&cell| cell.to_owned()).collect();
    let text = aligned(&Vec::from_iter([heading].into_iter().chain(rows.take(most))));
    if count > most { format!("{text}\nThese are {most} of {count} rows. See the others with --all.\n") } else { text }
}

/// Such as `radon.model:21`.
fn place(sources: &Sources, span: Span) -> String {
    format!("{}:{}", sources.file(span).path.file_name().unwrap_or_default().display(), sources.line_and_column(span).0)
}

/// A file that is there already is replaced only with `force`.
fn write_file(path: &Path, force: bool, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let outcome = if force { File::create(path) } else { File::create_new(path) }.and_then(|file| {
        let mut file = BufWriter::new(file);
        write(&mut file).and_then(|()| file.flush())
    });
    outcome.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => already_there(path),
        _ => Failure::new(format!("cannot write `{}`: {error}", path.display())),
    })
}

fn already_there(path: &Path) -> Failure {
    let help = "add --force to replace it, or choose another --output";
    Diagnostic::new(format!("`{}` is there already", path.display())).help(help).into()
}
