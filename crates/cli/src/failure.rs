//! Whatever ends a command with status 1.

use std::sync::Arc;

use ppl_io::{FileError, FitError};
use ppl_model::{Diagnostic, Sources};

pub struct Failure {
    pub sources: Arc<Sources>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Diagnostic::new(message).into()
    }

    /// For a command that has said what is wrong in its own way.
    pub fn already_reported() -> Self {
        Self { sources: Arc::default(), diagnostics: Vec::new() }
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { sources: Arc::default(), diagnostics: vec![diagnostic] }
    }
}

impl From<ppl_model::Error> for Failure {
    fn from(error: ppl_model::Error) -> Self {
        Self { sources: error.sources, diagnostics: error.diagnostics }
    }
}

impl From<FileError> for Failure {
    fn from(FileError { message, help }: FileError) -> Self {
        Diagnostic { help, ..Diagnostic::new(message) }.into()
    }
}

impl From<FitError> for Failure {
    fn from(error: FitError) -> Self {
        let diagnostic = Diagnostic::new(error.to_string());
        match error {
            FitError::Exists(_) => {
                diagnostic.help("add --force to replace it, choose another --output, or go on with `ppl resume`")
            }
            FitError::Occupied(_) => diagnostic.help("give --output a new or empty folder"),
            FitError::Unfinished(path) | FitError::NoDraws(path) => {
                diagnostic.help(format!("if it has stopped, finish it with `ppl resume {}`", path.display()))
            }
            _ => diagnostic,
        }
        .into()
    }
}
