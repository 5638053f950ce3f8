//! Warnings about programs that are valid but probably wrong. Each lint stays quiet where it is in doubt.
//!
//! They read the syntax tree, which has what was written, and may assume that it has passed the checker.

mod bounds;
mod deprecated;
mod flow;
mod priors;
mod shape;
mod unassigned;
mod variables;

use ppl_grammar::{Diagnostic, Sources, Span, ast};

use crate::tree;
use flow::Flow;
use variables::Variables;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lint {
    UnusedParameter,
    NoPrior,
    Bounds,
    Jacobian,
    IntegerDivision,
    Unassigned,
    Deprecated,
    DroppedConstants,
}

impl Lint {
    pub const ALL: [Self; 8] = [
        Self::UnusedParameter,
        Self::NoPrior,
        Self::Bounds,
        Self::Jacobian,
        Self::IntegerDivision,
        Self::Unassigned,
        Self::Deprecated,
        Self::DroppedConstants,
    ];

    pub fn code(self) -> &'static str {
        match self {
            Self::UnusedParameter => "unused-parameter",
            Self::NoPrior => "no-prior",
            Self::Bounds => "bounds",
            Self::Jacobian => "jacobian",
            Self::IntegerDivision => "integer-division",
            Self::Unassigned => "unassigned",
            Self::Deprecated => "deprecated",
            Self::DroppedConstants => "dropped-constants",
        }
    }

    pub fn warning(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).code(self.code())
    }
}

/// `divisions` are where `/` has two ints.
pub(crate) fn find(
    syntax: &ast::Program,
    checked: &tree::Program,
    sources: &Sources,
    divisions: &[Span],
) -> Vec<Diagnostic> {
    let variables = Variables::of(syntax);
    let flow = Flow::of(syntax, &variables);
    let mut warnings = priors::find(&variables, &flow);
    warnings.extend(bounds::find(&variables, &flow, checked, sources));
    warnings.extend(unassigned::find(syntax, &variables));
    warnings.extend(deprecated::find(syntax, &variables));
    warnings.extend(divisions.iter().map(|&span| {
        let warning = Lint::IntegerDivision.warning("`/` between two ints rounds towards zero").at(span, "");
        warning.help("for the real quotient, multiply the left side by `1.0`; to round on purpose, write `(a) %/% b`")
    }));
    warnings
}
