//! A fault in a model, its data or its run.

use std::fmt;
use std::sync::Arc;

use ppl_grammar::{Diagnostic, Sources, Span};
use ppl_ir::Report;

#[derive(Clone)]
pub struct Error {
    /// What the spans of `diagnostics` refer to.
    pub sources: Arc<Sources>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub(crate) fn new(sources: &Arc<Sources>, diagnostic: Diagnostic) -> Self {
        Self { sources: sources.clone(), diagnostics: vec![diagnostic] }
    }

    pub(crate) fn from_report(sources: &Arc<Sources>, report: Report) -> Self {
        let mut diagnostic = match report.message.split_once('\n') {
            Some((message, advice)) => Diagnostic::new(message).help(advice),
            None => Diagnostic::new(report.message),
        };
        if let Some(ppl_ir::Span { start, end }) = report.span {
            diagnostic = diagnostic.at(Span { start, end }, "");
        }
        Self::new(sources, diagnostic)
    }
}

/// The messages, one to a line.
impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let messages: Vec<&str> = self.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
        formatter.write_str(&messages.join("\n"))
    }
}

/// Leaves out the sources.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.diagnostics.fmt(formatter)
    }
}

impl std::error::Error for Error {}
