//! What follows from a model's factors: pointwise likelihoods, predictions, draws from the prior, and refits.
//!
//! Here a *point* is the parameters' columns of one draw.

mod families;
mod new_data;
mod predictive;
mod prior;
mod probe;
mod query;
mod refit;
mod saved;
mod tally;

use ppl_factors::{Accounts, Class, Doubt, Element, Term};
use ppl_grammar::{Diagnostic, Span};
use ppl_infer::Density;
use ppl_io::Data;
use ppl_math::Rng;
use rand::{RngExt, SeedableRng};

pub use self::new_data::Renewed;
pub use self::predictive::{AVERAGED_DRAWS, Predicted, Predictive, Predictor, Wanted};
pub use self::prior::{Normaliser, Prior, PriorSampler};
pub use self::query::{Evaluator, Query};
pub use self::refit::Refitter;
pub use self::saved::{Outputs, Saved};
pub use self::tally::{Tallier, Tally};
use crate::{Error, Program, with_deep_stack};

/// Values to try for outcomes that are not given. They only have to pass the model's checks.
const PLACEHOLDERS: [f64; 4] = [1.0, 0.0, 0.5, 2.0];

/// A model and its data, with each term of the log density given to an observation or to the prior.
pub struct Factored {
    pub saved: Saved,
    accounts: Accounts,
    /// The point at which that was found.
    point: Vec<f64>,
}

impl Program {
    /// For a model with no fit. Its outcomes may be left out of the data.
    pub fn factor_unfitted(&self, data: &Data, seed: u64) -> Result<Factored, Error> {
        let attempt = |data: Data| {
            let model = self.compile(data.clone(), seed)?;
            let (mut evaluator, mut rng) = (model.evaluator(), Rng::seed_from_u64(seed));
            let (mut position, mut gradient) = (vec![0.0; model.dimension()], vec![0.0; model.dimension()]);
            for _ in 0..100 {
                position.fill_with(|| rng.random_range(-1.0..1.0));
                if evaluator.evaluate(&position, &mut gradient)?.is_finite() {
                    let saved = self.saved(data, seed)?;
                    let point = model.parameters_at(&position, 0..saved.width());
                    return saved.factor(point);
                }
            }
            Err(model.explain(&position))
        };
        let filled = |value: f64| {
            let mut full = data.clone();
            let absent =
                crate::data::complete(&self.lower().ok()?, &mut full, |_, length| Some(vec![value; length])).ok()?;
            let mut factored = attempt(full).ok()?;
            factored.saved.absent = absent;
            factored.saved.absent.iter().all(|&constant| factored.accounts.is_outcome[constant]).then_some(factored)
        };
        with_deep_stack(|| {
            attempt(data.clone()).or_else(|error| PLACEHOLDERS.into_iter().find_map(filled).ok_or(error))
        })
    }
}

impl Saved {
    /// `point` is any at which the model has no fault.
    pub fn factor(self, point: Vec<f64>) -> Result<Factored, Error> {
        assert_eq!(point.len(), self.width(), "a point has every column of the parameters");
        let accounts = with_deep_stack(|| Accounts::find(&self.lowered, &self.globals, self.seed, &point));
        let accounts = accounts.map_err(|report| Error::from_report(self.sources(), report))?;
        Ok(Factored { saved: self, accounts, point })
    }
}

/// One outcome element, or several that the model does not tell apart.
pub struct Observation {
    /// Such as `y.3`.
    pub column: String,
    /// The number of its elements, and the sum of their values as the model's densities take them.
    pub elements: usize,
    pub value: f64,
    /// It has neither a mass function nor a density if it is censored, or only chooses a branch.
    pub is_discrete: Option<bool>,
}

impl Factored {
    pub fn observations(&self) -> Vec<Observation> {
        let describe = |(number, it): (usize, &ppl_factors::Observation)| Observation {
            column: it.element.map_or(format!("censored.{}", number + 1), |element| self.saved.column_of(element)),
            elements: it.elements.max(1),
            value: it.element.filter(|_| it.elements == 0).map_or(it.value, |element| self.saved.value_of(element)),
            is_discrete: it.is_discrete,
        };
        self.accounts.observations.iter().enumerate().map(describe).collect()
    }

    /// The value of a data variable in each observation's row.
    pub fn groups(&self, name: &str) -> Result<Vec<f64>, Error> {
        self.saved.in_rows(name, self.accounts.observations.iter().map(|it| it.element))
    }

    /// A statement in which the distribution of an observation depends on other outcomes.
    pub fn dependence(&self) -> Option<Span> {
        let applications = self.accounts.applications().iter().zip(&self.accounts.is_used);
        let mut dependent = applications.filter(|&(it, &is_used)| is_used && it.reads_outcomes());
        let (application, _) = dependent.find(|(it, _)| matches!(it.variate, ppl_factors::Variate::Outcome { .. }))?;
        Some(span(self.accounts.site(application).span))
    }

    /// The declaration of a parameter whose bounds are computed from the outcomes.
    pub fn bound_by_outcomes(&self) -> Option<Span> {
        let mut bounds = self.accounts.applications().iter().map(|it| (it, self.accounts.site(it)));
        let found = bounds
            .find(|(it, site)| &*site.name == ppl_lower::BOUNDS && (it.reads_outcomes() || it.reads_stored_outcomes()));
        found.map(|(_, site)| span(site.span))
    }

    /// Fails unless every term is the prior's or the likelihood's, and if `pointwise`, one observation's.
    fn require_accounted(&self, pointwise: bool, remedy: &str) -> Result<(), Error> {
        let fault = |term: &Term| {
            let (problem, advice) = match term.class {
                Class::Unclear(Doubt::Bare) => (
                    "this term has no variate, so it is neither clearly a prior nor part of one observation",
                    "write it as a density, with `~` or `_lpdf`, whose variate is the outcome or the parameter",
                ),
                Class::Unclear(Doubt::Variate) => (
                    "the variate of this density is neither an outcome nor a parameter",
                    "put the outcome alone before the `~` or `|`, after computing it in `transformed data` if need be",
                ),
                Class::Unclear(Doubt::Entangled) => (
                    "this term joins a prior and an observation, other than by adding them",
                    "add the prior in a statement of its own",
                ),
                Class::Unclear(Doubt::Tail) => (
                    "this CDF is neither a censored outcome nor the normaliser of a density with the same arguments",
                    "truncate with `T[lower, upper]`, or give the CDF the same arguments as its density",
                ),
                Class::Likelihood if pointwise => (
                    "this term is part of the likelihood, but its variate is not one element of the data",
                    "add one term for each observation, with an element of a data variable as its variate",
                ),
                _ => return None,
            };
            Some(self.fault(problem, span(term.statement), format!("{advice}{remedy}")))
        };
        self.accounts.terms.iter().find_map(fault).map_or(Ok(()), Err)
    }

    fn require_observations(&self) -> Result<(), Error> {
        if !self.accounts.observations.is_empty() {
            return Ok(());
        }
        let help = "an observation is an element of the data with a density, such as `y ~ normal(mu, sigma)`";
        Err(Error::new(self.saved.sources(), Diagnostic::new("the model has no observations").help(help)))
    }

    fn fault(&self, problem: impl Into<String>, place: Span, advice: impl Into<String>) -> Error {
        Error::new(self.saved.sources(), Diagnostic::new(problem).at(place, "").help(advice))
    }

    fn name_of(&self, element: Element) -> &str {
        &self.saved.lowered.constants[element.constant].name
    }
}

fn span(ppl_ir::Span { start, end }: ppl_ir::Span) -> Span {
    Span { start, end }
}
