//! Finds the components of each observation, or says why it has no draw.

use ppl_factors::{Application, Class, Element, Term, Variate};
use rustc_hash::FxHashMap;

use super::{Component, Plan, Predicted, Predictive};
use crate::Error;
use crate::workflow::families::Families;
use crate::workflow::probe::Probe;
use crate::workflow::saved::column;
use crate::workflow::tally::MOST_PARTS;
use crate::workflow::{Factored, span};

pub const ADD_A_DRAW: &str = "write it as a density of your own, such as `y[n] ~ mine(...)` with `mine_lpdf`, and define `mine_rng` with the same arguments";

/// The applications of one observation.
struct Parts<'f> {
    terms: &'f [&'f Term],
    /// Each with the others of the same distribution.
    components: Vec<Vec<&'f Application>>,
    cuts: Vec<&'f Application>,
    is_plain: bool,
}

impl Factored {
    /// With `is_sequential`, a row that reads other outcomes sees their draws, and not their observed values.
    /// It always does so for outcomes that are not given.
    pub fn predictive(&self, is_sequential: bool) -> Result<Predictive<'_>, Error> {
        self.require_accounted(true, "")?;
        self.require_observations()?;
        let (accounts, saved) = (&self.accounts, &self.saved);
        let number = |term: &Term| if let Class::Observation(number) = term.class { Some(number) } else { None };
        // A constant with no density is a Jacobian, which is not part of the variate's own distribution.
        let is_wanted = |term: &&Term| number(term).is_some() && !(term.is_constant && term.applications.is_empty());
        let mut terms = Vec::from_iter(accounts.terms.iter().filter(is_wanted));
        terms.sort_by_key(|term| number(term));
        let mut inner: FxHashMap<usize, Vec<&Application>> = FxHashMap::default();
        for application in accounts.applications() {
            application.outer.into_iter().for_each(|outer| inner.entry(outer as usize).or_default().push(application));
        }
        let all = terms.chunk_by(|a, b| a.class == b.class).map(|terms| self.parts(terms, &inner));
        let all = all.collect::<Result<Vec<_>, _>>()?;

        let fed_back = self.fed_back(is_sequential)?;
        let applications =
            all.iter().flat_map(|parts| parts.components.iter().flatten().chain(&parts.cuts)).map(|it| it.place);
        let compound = all.iter().filter(|parts| !parts.is_plain).flat_map(|parts| parts.terms).map(|term| term.place);
        let globals = Vec::from_iter(fed_back.iter().map(|&constant| saved.lowered.constants[constant].global));
        let probe = Probe::new(self, applications.chain(compound), &globals);

        let (mut families, mut plans, mut components, mut columns) =
            (Families::default(), Vec::new(), Vec::new(), Vec::new());
        for parts in &all {
            let (first_column, first_component) = (columns.len(), components.len());
            columns.extend(self.predicted(parts.components[0][0], plans.len()));
            components.extend(parts.components.iter().map(|same| {
                let cut = |it: &&Application| {
                    (probe.record(it).start + Application::HEAD, accounts.site(it).name.ends_with("ccdf"))
                };
                Component {
                    family: families.add(saved, accounts.site(same[0])),
                    record: probe.record(same[0]),
                    twins: same[1..].iter().map(|it| probe.record(it).start).collect(),
                    cuts: parts.cuts.iter().filter(|it| it.key == same[0].key).map(cut).collect(),
                }
            }));
            let terms = parts.terms.iter().filter(|_| !parts.is_plain);
            plans.push(Plan {
                columns: first_column..columns.len(),
                components: first_component..components.len(),
                terms: terms.map(|term| (probe.index(term.place), term.coefficient)).collect(),
                statement: span(parts.terms[0].statement),
            });
        }
        self.name_transformed(&mut columns);
        self.require_simulated(&columns)?;
        Ok(Predictive { factored: self, probe, families, plans, components, fed_back, columns })
    }

    fn parts<'f>(
        &'f self,
        terms: &'f [&'f Term],
        inner: &FxHashMap<usize, Vec<&'f Application>>,
    ) -> Result<Parts<'f>, Error> {
        let (accounts, statement) = (&self.accounts, span(terms[0].statement));
        let refuse =
            |problem: &str| self.fault(format!("{problem}, so no draw is defined for it"), statement, ADD_A_DRAW);
        let mut parts = Parts { terms, components: Vec::new(), cuts: Vec::new(), is_plain: true };
        let mut pending = Vec::new();
        for term in terms {
            let numbers = accounts.sets_of_applications().list(term.applications, MOST_PARTS);
            let numbers = numbers.ok_or_else(|| refuse("this term joins many densities"))?;
            let is_censored = || numbers.iter().all(|&it| accounts.site(&accounts.applications()[it]).is_cdf());
            parts.is_plain &= term.coefficient > 0.0 && !numbers.is_empty() && (term.is_exact || is_censored());
            for &number in &numbers {
                let application = &accounts.applications()[number];
                let site = accounts.site(application);
                if site.is_cdf()
                    && (term.coefficient < 0.0 || !is_censored())
                    && application.variate == Variate::Constant
                {
                    parts.cuts.push(application);
                } else if self.saved.can_draw(site) || application.variate == Variate::Constant && !site.is_cdf() {
                    pending.push(application);
                } else {
                    // The user's density may be a mixture or a truncation of the library's.
                    let own = inner.get(&number).map_or(&[][..], Vec::as_slice);
                    let is_outcome = |it: &&Application| matches!(it.variate, Variate::Outcome { .. }) && !it.is_forked;
                    let is_cut = |it: &&Application| accounts.site(it).is_cdf() && it.variate == Variate::Constant;
                    let is_usable =
                        |it: &&Application| is_cut(it) || is_outcome(it) && self.saved.can_draw(accounts.site(it));
                    if !own.iter().any(is_outcome) || !own.iter().all(is_usable) {
                        let family = site.family();
                        let advice =
                            format!("define `{family}_rng`, with the arguments of `{}` after its variate", site.name);
                        return Err(self.fault(format!("`{family}` has no `_rng` function"), span(site.span), advice));
                    }
                    own.iter().for_each(|it| if is_cut(it) { parts.cuts.push(it) } else { pending.push(it) });
                    parts.is_plain = false;
                }
            }
        }
        // A literal variate, as in `bernoulli_lpmf(1 | p)`, is only a weight.
        pending.retain(|it| accounts.site(it).is_cdf() || it.variate != Variate::Constant);
        let Some(&first) = pending.first() else { return Err(refuse("this term has no density of its outcome")) };
        let variate = |it: &Application| Vec::from_iter(accounts.elements(it).filter(|_| !accounts.site(it).is_cdf()));
        for application in pending {
            if application.is_forked {
                return Err(refuse("a branch on the outcome itself chooses this term"));
            } else if application.length == 0 || parts.cuts.iter().any(|it| it.length == 0) {
                return Err(refuse("a branch on a parameter chooses this term"));
            } else if application.key != first.key && variate(application) != variate(first) {
                return Err(refuse("this term joins the densities of several outcomes"));
            } else if accounts.elements(application).any(|(it, _)| self.saved.absent.contains(&it.constant))
                && application.length > 0
                && variate(application).len() > 1
                && accounts.site(application).name.ends_with("pmf")
            {
                let advice = "give the outcome too, with any counts that have the right totals";
                return Err(self.fault("the number of trials is the total of this outcome", statement, advice));
            }
            match parts.components.iter_mut().find(|same| same[0].key == application.key) {
                Some(same)
                    if variate(application).is_empty()
                        || variate(application) == variate(same[0])
                        || variate(same[0]).is_empty() =>
                {
                    same.push(application)
                }
                Some(_) => return Err(refuse("this term joins the densities of several outcomes")),
                None => parts.components.push(vec![application]),
            }
        }
        parts.is_plain &= parts.components.len() == 1 && parts.cuts.is_empty();
        Ok(parts)
    }

    fn predicted(&self, application: &Application, number: usize) -> Vec<Predicted> {
        let (is_censored, is_exact) =
            (self.accounts.site(application).is_cdf(), application.variate == Variate::Outcome { is_exact: true });
        if application.variate == Variate::Constant {
            return vec![Predicted {
                column: format!("censored.{}", number + 1),
                observed: self.accounts.value(application),
                is_censored,
                element: None,
                is_exact,
            }];
        }
        let predicted = |(element, value): (Element, f64)| {
            let observed = if self.saved.absent.contains(&element.constant) { f64::NAN } else { value };
            Predicted { column: self.saved.column_of(element), observed, is_censored, element: Some(element), is_exact }
        };
        self.accounts.elements(application).map(predicted).collect()
    }

    /// A variate such as `log(y)` goes by the transformed data that holds it, or else as `y_transformed`.
    fn name_transformed(&self, columns: &mut [Predicted]) {
        let (saved, constants) = (&self.saved, &self.saved.lowered.constants);
        for (number, constant) in constants.iter().enumerate().filter(|it| self.accounts.is_outcome[it.0]) {
            let index_of = |it: &Predicted| {
                it.element.filter(|element| !it.is_exact && element.constant == number).map(|it| it.index)
            };
            let holds_all = |other: &&ppl_lower::Constant| {
                let is_held =
                    |it: &Predicted| index_of(it).is_none_or(|index| saved.values(other)[index] == it.observed);
                saved.dims(other) == saved.dims(constant) && columns.iter().all(is_held)
            };
            let holder = constants[saved.own_data().len()..].iter().find(holds_all);
            let (name, dims) =
                (holder.map_or(format!("{}_transformed", constant.name), |it| it.name.clone()), saved.dims(constant));
            for it in columns.iter_mut() {
                index_of(it).into_iter().for_each(|index| it.column = column(&name, &dims, index));
            }
        }
    }

    /// A row must not read a placeholder that no draw replaces, such as the first of a series.
    fn require_simulated(&self, columns: &[Predicted]) -> Result<(), Error> {
        let Some(place) = self.dependence() else { return Ok(()) };
        for &number in &self.saved.absent {
            let (constant, is_own) = (&self.saved.lowered.constants[number], |it: &Element| it.constant == number);
            if columns.iter().filter_map(|it| it.element).filter(is_own).count() < self.saved.values(constant).len() {
                let problem = format!(
                    "these rows read other outcomes, and some of `{}` has no density to be drawn from",
                    constant.name
                );
                return Err(self.fault(problem, place, format!("give `{}` in the data", constant.name)));
            }
        }
        Ok(())
    }

    /// The outcomes whose draws can be handed back to the model, if any density reads one.
    fn fed_back(&self, is_sequential: bool) -> Result<Vec<usize>, Error> {
        let is_wanted =
            |number: usize| self.accounts.is_outcome[number] && is_sequential || self.saved.absent.contains(&number);
        let constants = self.saved.lowered.constants.iter().enumerate().filter(|it| is_wanted(it.0));
        let Some(place) = self.dependence().filter(|_| constants.clone().next().is_some()) else {
            return Ok(Vec::new());
        };
        let is_indirect = |it: &Application| {
            it.reads_outcomes() && it.reads_stored_outcomes() || it.variate == Variate::Outcome { is_exact: false }
        };
        if constants.clone().any(|(_, it)| it.sizes.is_empty()) || self.accounts.applications().iter().any(is_indirect)
        {
            let problem =
                "these rows read other outcomes through transformed data, so they cannot be simulated in turn";
            return Err(self.fault(problem, place, "read the outcome's container directly, in the `model` block"));
        }
        Ok(constants.map(|(number, _)| number).collect())
    }
}
