//! The log density in parts: by observation, or as the top-level priors and the likelihood.

use std::collections::BTreeSet;

use ppl_factors::{Class, Term, Variate};
use ppl_grammar::{Diagnostic, Span};
use ppl_lower::BOUNDS;

use super::probe::{Probe, Probing};
use super::{Factored, span};
use crate::{Error, Variable};

/// The most steps in listing the densities that make one term.
pub(super) const MOST_PARTS: usize = 1000;

pub struct Tally<'f> {
    factored: &'f Factored,
    probe: Probe<'f>,
    /// Each term's index in the report, its part, and its coefficient. The last part is all that is not wanted.
    entries: Vec<(u32, u32, f64)>,
    pub parts: usize,
}

impl Factored {
    /// One part for each observation.
    pub fn pointwise(&self) -> Result<Tally<'_>, Error> {
        self.require_accounted(true, ". Or give `generated quantities` a variable `log_lik`, with one value for each")?;
        self.require_observations()?;
        let part = |term: &Term| if let Class::Observation(number) = term.class { Some(number) } else { None };
        Ok(Tally::new(self, self.accounts.observations.len(), part))
    }

    /// The top-level priors, and then the likelihood. Also gives the statements of the first.
    pub fn prior_and_likelihood(&self) -> Result<(Tally<'_>, Vec<Span>), Error> {
        self.require_accounted(false, "")?;
        let (accounts, is_effect) = (&self.accounts, self.standardised_effects());
        let is_top_level = |number: &usize| {
            let application = &accounts.applications()[*number];
            application.parents.is_empty()
                && &*accounts.site(application).name != BOUNDS
                && !accounts.coordinates(application).any(|it| is_effect[it])
        };
        let mut statements = BTreeSet::new();
        let tally = Tally::new(self, 2, |term| match term.class {
            Class::Prior if term.is_constant => None,
            Class::Prior => {
                let parts = accounts.sets_of_applications().list(term.applications, MOST_PARTS)?;
                (!parts.is_empty() && parts.iter().all(is_top_level)).then(|| _ = statements.insert(term.statement))?;
                Some(0)
            }
            _ => Some(1),
        });
        Ok((tally, statements.into_iter().map(span).collect()))
    }

    /// The columns of group-level parameters whose priors are fixed only because they are not centred. Such a container
    /// has a standard prior, and is unbounded and scaled by a parameter, or is as long as one that is, as local scales are.
    fn standardised_effects(&self) -> Vec<bool> {
        let accounts = &self.accounts;
        let [mut is_standard, mut is_bounded] = [(); 2].map(|()| vec![false; self.point.len()]);
        for application in accounts.applications().iter().filter(|it| it.variate == Variate::Parameter) {
            let (marks, mark) = match &*accounts.site(application).name {
                BOUNDS => (&mut is_bounded, true),
                _ => (&mut is_standard, application.is_standard),
            };
            accounts.coordinates(application).for_each(|it| marks[it] |= mark);
        }
        let leaves = Variable::columns_of_leaves(self.saved.parameters()).into_iter().map(|(_, columns)| columns);
        let standard =
            Vec::from_iter(leaves.filter(|columns| columns.len() > 1 && columns.iter().all(|&it| is_standard[it])));
        let is_scaled =
            |columns: &&Vec<usize>| !is_bounded[columns[0]] && columns.iter().any(|&it| accounts.is_scaled(it));
        let lengths = Vec::from_iter(standard.iter().filter(is_scaled).map(Vec::len));
        let effects = standard
            .iter()
            .filter(|columns| is_scaled(columns) || is_bounded[columns[0]] && lengths.contains(&columns.len()));
        let mut is_effect = vec![false; self.point.len()];
        effects.flatten().for_each(|&it| is_effect[it] = true);
        is_effect
    }
}

impl<'f> Tally<'f> {
    fn new(factored: &'f Factored, parts: usize, mut part: impl FnMut(&Term) -> Option<u32>) -> Self {
        let terms = &factored.accounts.terms;
        let probe = Probe::new(factored, terms.iter().map(|term| term.place), &[]);
        let entry =
            |term: &Term| (probe.index(term.place) as u32, part(term).unwrap_or(parts as u32), term.coefficient);
        Self { factored, entries: terms.iter().map(entry).collect(), probe, parts }
    }

    /// Each thread needs its own.
    pub fn tallier(&self) -> Tallier<'_> {
        Tallier { tally: self, probing: self.probe.start(Vec::new()), sums: vec![0.0; self.parts + 1] }
    }
}

pub struct Tallier<'t> {
    tally: &'t Tally<'t>,
    probing: Probing<'t>,
    sums: Vec<f64>,
}

impl Tallier<'_> {
    pub fn evaluate(&mut self, point: &[f64]) -> Result<&[f64], Error> {
        if !self.probing.run(point)? {
            return Err(self.probing.explain(point));
        }
        let (mut total, mut size) = (0.0, 1.0);
        self.sums.fill(0.0);
        for &(index, part, coefficient) in &self.tally.entries {
            let term = coefficient * self.probing.report[index as usize];
            self.sums[part as usize] += term;
            (total, size) = (total + term, size + term.abs());
        }
        if (total - self.probing.total[0]).abs() > 1e-8 * size {
            let fault =
                Diagnostic::new("the model's terms change from one draw to another, so they cannot be told apart")
                    .help("add each term directly with `target +=` or `~`, and not through a branch on a parameter");
            return Err(Error::new(self.tally.factored.saved.sources(), fault));
        }
        Ok(&self.sums[..self.tally.parts])
    }
}
