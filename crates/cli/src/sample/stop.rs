//! Explains why a fit stopped.

use ppl_io::FitError;
use ppl_model::{Diagnostic, Model};

use crate::failure::Failure;
use crate::report::bracketed;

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
            Self::Chain(ref error @ ppl_infer::Error::Cornered { .. }) => {
                let advice = "declare the bounds that the model enforces, or use `ppl sample`";
                Diagnostic::new(error.to_string()).help(advice).into()
            }
            Self::Chain(ref error @ ppl_infer::Error::Improper { coordinate, ref position }) => {
                let name = bracketed(&model.columns()[model.column_of(position, coordinate)]);
                let diagnostic = Diagnostic::new(error.to_string())
                    .at(model.parameter_of(coordinate).variable.span, format!("`{name}` ran away"))
                    .help(format!("give `{name}` a proper prior, or bounds"));
                Failure { sources: model.sources().clone(), diagnostics: vec![diagnostic] }
            }
        }
    }
}
