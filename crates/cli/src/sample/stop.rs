//! Explains why sampling stopped.

use ppl_infer::Stream;
use ppl_io::FitError;
use ppl_model::{Diagnostic, Model};

use crate::failure::Failure;
use crate::report::{bracketed, variable_of};

pub enum Stop {
    Chain(ppl_infer::Error<ppl_model::Error>),
    Writing(FitError),
}

impl From<ppl_infer::Error<ppl_model::Error>> for Stop {
    fn from(error: ppl_infer::Error<ppl_model::Error>) -> Self {
        Self::Chain(error)
    }
}

impl From<FitError> for Stop {
    fn from(error: FitError) -> Self {
        Self::Writing(error)
    }
}

impl From<ppl_model::Error> for Stop {
    fn from(error: ppl_model::Error) -> Self {
        Self::Chain(error.into())
    }
}

impl Stop {
    pub fn explain(self, model: &Model) -> Failure {
        match self {
            Self::Writing(error) => error.into(),
            Self::Chain(ppl_infer::Error::Density(error)) => error.into(),
            Self::Chain(error @ (ppl_infer::Error::Changed | ppl_infer::Error::Metric { .. })) => {
                Failure::new(error.to_string())
            }
            Self::Chain(ppl_infer::Error::NoStart { position, tries: 1 }) => model.explain(&position).into(),
            Self::Chain(ref error @ ppl_infer::Error::NoStart { ref position, .. }) => {
                let mut failure = Failure::from(model.explain(position));
                failure.diagnostics.insert(0, Diagnostic::new(format!("{error}. At the first of them:")));
                failure
            }
            Self::Chain(ref error @ ppl_infer::Error::Improper { coordinate, ref position }) => {
                let mut diagnostic = Diagnostic::new(error.to_string());
                if let Some(column) = column_moved_by(model, position, coordinate) {
                    let name = bracketed(&column);
                    diagnostic = diagnostic.help(format!("give `{name}` a proper prior, or bounds"));
                    if let Some(variable) = model.variables().iter().find(|it| it.name == variable_of(&column)) {
                        diagnostic = diagnostic.at(variable.span, format!("`{name}` ran away"));
                    }
                }
                Failure { sources: model.sources().clone(), diagnostics: vec![diagnostic] }
            }
        }
    }
}

/// The first output column that depends on an unconstrained coordinate.
fn column_moved_by(model: &Model, position: &[f64], coordinate: usize) -> Option<String> {
    let columns = model.columns();
    let outputs = |value| {
        let (mut position, mut values) = (position.to_vec(), vec![f64::NAN; columns.len()]);
        position[coordinate] = value;
        model.evaluator().outputs(&position, &mut Stream::Outputs.rng(0, 0), &mut values).ok().map(|_| values)
    };
    let moved = outputs(position[coordinate])?.into_iter().zip(outputs(0.0)?).position(|(a, b)| (a - b).abs() > 0.0)?;
    columns.into_iter().nth(moved)
}
