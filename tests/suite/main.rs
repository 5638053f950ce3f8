//! Tests of ppl across its crates. They share one binary, which keeps linking cheap.

mod draws;
mod edges;
mod generated;
mod library;
mod multivariate;
mod reference;
mod scalars;
mod signatures;
mod solvers;
mod specialiser;
mod tails;
mod ways;

use ppl_io::Data;
use ppl_model::{Error, Model, Program};

fn try_compile(text: &str, data: &str) -> Result<Model, Error> {
    Program::check("test.model".as_ref(), text.into())?.compile(Data::from_json(data).unwrap(), 1)
}

#[track_caller]
fn compile(text: &str, data: &str) -> Model {
    try_compile(text, data).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// Runs every case, so that one run shows all that fail.
#[track_caller]
fn check_all<Case>(cases: impl IntoIterator<Item = Case>, check: impl FnMut(Case) -> Result<(), String>) {
    let outcomes: Vec<_> = cases.into_iter().map(check).collect();
    let faults: Vec<&str> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).map(String::as_str).collect();
    assert!(!outcomes.is_empty(), "there are no cases");
    assert!(faults.is_empty(), "{} of {} cases fail:\n{}", faults.len(), outcomes.len(), faults.join("\n"));
}
