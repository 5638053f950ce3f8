//! Draws and expected values of the observations, given a point.
//!
//! An observation's log density is taken to be `log(sum of weight * density)` over its components, less normalisers.
//! Unless it is plainly one density, the weights come from running the model with one component's result set to 0 and
//! the others' very low. That they sum to 1, and give back the true log density, shows that the form is right.

mod plan;

use std::ops::Range;

use ppl_factors::Element;
use ppl_grammar::Span;
use ppl_io::{Array, Data};
use ppl_lower::Constant;
use ppl_math::Rng;
use rand::{Rng as _, RngExt, SeedableRng};

use super::Factored;
use super::families::{Families, Limits, Worker};
use super::probe::{Probe, Probing};
use crate::Error;

/// Stands for the log of 0, without the risk of `inf - inf`.
const ABSENT: f64 = -1e4;
const TOLERANCE: f64 = 1e-6;
/// An expected value that has no formula is the mean of this many draws.
pub const AVERAGED_DRAWS: usize = 100;

pub struct Predictive<'f> {
    factored: &'f Factored,
    probe: Probe<'f>,
    families: Families<'f>,
    plans: Vec<Plan>,
    components: Vec<Component>,
    /// The outcomes that later rows read, if each row is to see the draws of those before it.
    fed_back: Vec<usize>,
    pub columns: Vec<Predicted>,
}

/// One value of a prediction.
pub struct Predicted {
    /// Such as `y.3`.
    pub column: String,
    pub observed: f64,
    /// Whether `observed` is only a bound.
    pub is_censored: bool,
    element: Option<Element>,
    /// Whether it is of that element itself, and not of a function of it.
    is_exact: bool,
}

struct Plan {
    columns: Range<usize>,
    components: Range<usize>,
    /// The index and the coefficient of each term. There are none if it is plainly one density.
    terms: Vec<(usize, f64)>,
    statement: Span,
}

struct Component {
    family: usize,
    record: Range<usize>,
    /// The starts of other records with the same distribution.
    twins: Vec<usize>,
    /// The indices of the variates of CDFs that truncate it, each with whether it is an upper tail.
    cuts: Vec<(usize, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Draws,
    Means,
}

impl Predictive<'_> {
    /// Each thread needs its own.
    pub fn predictor(&self) -> Predictor<'_> {
        let outcomes = self.fed_back.iter().map(|&it| self.factored.saved.values(self.constant(it)).to_vec()).collect();
        Predictor {
            predictive: self,
            probing: self.probe.start(outcomes),
            workers: self.families.workers(),
            records: Vec::new(),
            weights: vec![1.0; self.components.len()],
            has_averaged: false,
        }
    }

    /// The value of a data variable in each column's row.
    pub fn groups(&self, name: &str) -> Result<Vec<f64>, Error> {
        self.factored.saved.in_rows(name, self.columns.iter().map(|it| it.element))
    }

    /// Writes a prediction over the values of the data variable `name`, by rows, and gives how many it covers.
    pub fn overwrite(&self, name: &str, prediction: &[f64], values: &mut [f64]) -> usize {
        let constant = self.factored.saved.lowered.constants.iter().position(|it| it.name == name);
        let exact = self.columns.iter().zip(prediction).filter(|(column, _)| column.is_exact);
        let own = exact
            .filter_map(|(column, &value)| Some((column.element.filter(|it| Some(it.constant) == constant)?, value)));
        own.map(|(element, value)| values[element.index] = value).count()
    }

    /// The data with a prediction in place of its outcomes.
    pub fn as_data(&self, prediction: &[f64]) -> Data {
        let (saved, mut data) = (&self.factored.saved, self.factored.saved.data());
        for (constant, _) in saved.own_data().iter().zip(&self.factored.accounts.is_outcome).filter(|it| *it.1) {
            let mut values = saved.values(constant).to_vec();
            self.overwrite(&constant.name, prediction, &mut values);
            data.insert(&constant.name, Array { dims: saved.dims(constant), values });
        }
        data
    }

    /// Fails unless [`Self::as_data`] gives data as the model says that it arises.
    pub fn require_generative(&self) -> Result<(), Error> {
        let (factored, own_data) = (self.factored, self.factored.saved.own_data().len());
        for plan in &self.plans {
            let problem = self.columns[plan.columns.clone()].iter().find_map(|column| match column.element {
                _ if column.is_censored => {
                    Some("this observation is censored, and the model does not say how that comes about")
                }
                Some(element) if column.is_exact && element.constant < own_data => None,
                _ => Some("this variate is computed from the data, so a draw of it is not data"),
            });
            if let Some(problem) = problem {
                return Err(factored.fault(
                    problem,
                    plan.statement,
                    "give the density to a data variable as it stands",
                ));
            }
        }
        let mut applications = factored.accounts.applications().iter();
        applications.find(|it| it.reads_stored_outcomes() || it.reads_outcomes() && self.fed_back.is_empty()).map_or(
            Ok(()),
            |it| {
                let problem =
                    "the arguments of this density are computed from the outcomes, so the model cannot simulate them";
                Err(factored.fault(
                    problem,
                    super::span(factored.accounts.site(it).span),
                    "give such values as data of their own",
                ))
            },
        )
    }

    fn constant(&self, number: usize) -> &Constant {
        &self.factored.saved.lowered.constants[number]
    }
}

pub struct Predictor<'p> {
    predictive: &'p Predictive<'p>,
    probing: Probing<'p>,
    workers: Vec<Worker<'p>>,
    /// The report of the run in which no result was replaced.
    records: Vec<f64>,
    weights: Vec<f64>,
    /// Whether some expected value has been a mean of draws.
    pub has_averaged: bool,
}

impl Predictor<'_> {
    /// Writes one value for each column, or NaN where a draw is rejected. Gives `false` if the model rejects the point.
    pub fn predict(&mut self, point: &[f64], wanted: Wanted, rng: &mut Rng, out: &mut [f64]) -> Result<bool, Error> {
        let Predictive { plans, fed_back, columns, factored, .. } = self.predictive;
        if fed_back.is_empty() {
            return Ok(self.weigh(point)?
                && plans.iter().try_for_each(|plan| self.one(plan, wanted, rng, out)).map(|()| true)?);
        }
        // Each observation keeps its random numbers from pass to pass, so it settles once those that it reads have.
        let seed = rng.next_u64();
        for (values, &constant) in self.probing.outcomes.iter_mut().zip(fed_back) {
            values.copy_from_slice(factored.saved.values(self.predictive.constant(constant)));
        }
        for _ in 0..=plans.len() {
            if !self.weigh(point)? {
                return Ok(false);
            }
            let stream = |number: usize| Rng::seed_from_u64(seed.wrapping_add(number as u64));
            plans.iter().enumerate().try_for_each(|(i, plan)| self.one(plan, Wanted::Draws, &mut stream(i), out))?;
            let mut has_changed = false;
            for (element, &value) in columns.iter().zip(&*out).filter_map(|(it, value)| Some((it.element?, value))) {
                if let Some(place) = fed_back.iter().position(|&it| it == element.constant) {
                    has_changed |= std::mem::replace(&mut self.probing.outcomes[place][element.index], value) != value;
                }
            }
            if out.iter().any(|value| !value.is_finite()) {
                return Ok(false);
            } else if !has_changed {
                return plans
                    .iter()
                    .filter(|_| wanted == Wanted::Means)
                    .try_for_each(|plan| self.one(plan, wanted, rng, out))
                    .map(|()| true);
            }
        }
        let place = factored.dependence().unwrap_or(plans[0].statement);
        Err(factored.fault("these outcomes depend on each other in a cycle", place, "give them one joint density"))
    }

    /// Why the model rejected a point.
    pub fn explain(&mut self, point: &[f64]) -> Error {
        self.probing.explain(point)
    }

    /// Runs the model, and finds the weights of the components.
    fn weigh(&mut self, point: &[f64]) -> Result<bool, Error> {
        let Predictive { plans, components, factored, .. } = self.predictive;
        if !self.probing.run(point)? {
            return Ok(false);
        }
        self.records.clone_from(&self.probing.report);
        let compound = || plans.iter().filter(|plan| !plan.terms.is_empty());
        let total =
            |plan: &Plan, report: &[f64]| plan.terms.iter().map(|&(index, times)| times * report[index]).sum::<f64>();
        for chosen in 0..compound().map(|plan| plan.components.len()).max().unwrap_or(0) {
            for (number, it) in compound().flat_map(|plan| components[plan.components.clone()].iter().enumerate()) {
                let result = if number == chosen { 0.0 } else { ABSENT };
                it.twins.iter().chain([&it.record.start]).for_each(|&start| self.probing.results[start] = result);
            }
            let is_accepted = self.probing.run(point)?;
            for plan in compound().filter(|plan| chosen < plan.components.len()) {
                self.weights[plan.components.start + chosen] =
                    if is_accepted { total(plan, &self.probing.report) } else { f64::NAN };
            }
            self.probing.results.fill(f64::NAN);
        }
        for plan in compound() {
            let (actual, mut share, mut sum) = (total(plan, &self.records), 0.0, 0.0);
            for number in plan.components.clone() {
                let (it, weight) = (&components[number], self.weights[number]);
                share += (weight + self.records[it.record.start] - actual).exp();
                let mass = self.workers[it.family].log_mass(&self.records[it.record.clone()], it.cut(&self.records))?;
                self.weights[number] = (weight + mass).exp();
                sum += self.weights[number];
            }
            let is_one = |value: f64| (value - 1.0).abs() < TOLERANCE * (1.0 + 1e-6 * actual.abs());
            if !((sum - 1.0).abs() < TOLERANCE && (is_one(share) || !actual.is_finite())) {
                let problem = "this is not a density, a truncated one or a mixture, so no draw is defined for it";
                return Err(factored.fault(problem, plan.statement, plan::ADD_A_DRAW));
            }
        }
        Ok(true)
    }

    fn one(&mut self, plan: &Plan, wanted: Wanted, rng: &mut Rng, out: &mut [f64]) -> Result<(), Error> {
        let out = &mut out[plan.columns.clone()];
        if wanted == Wanted::Draws {
            let mut rest = if plan.components.len() > 1 { rng.random::<f64>() } else { 0.0 };
            let is_chosen = |number: &usize| {
                rest -= self.weights[*number];
                rest < 0.0
            };
            let chosen = plan.components.clone().find(is_chosen).unwrap_or(plan.components.end - 1);
            return self.draw(chosen, rng, out);
        }
        let mut part = vec![0.0; out.len()];
        out.fill(0.0);
        for number in plan.components.clone() {
            let it = &self.predictive.components[number];
            let (record, worker) = (&self.records[it.record.clone()], &mut self.workers[it.family]);
            let is_exact = worker.has_mean()
                && it.limits(&self.records, worker) == Limits::NONE
                && worker.mean(record, &mut part)?;
            let count = if is_exact { 1 } else { AVERAGED_DRAWS };
            self.has_averaged |= !is_exact;
            for _ in 0..count {
                if !is_exact {
                    self.draw(number, rng, &mut part)?;
                }
                out.iter_mut()
                    .zip(&part)
                    .for_each(|(mean, value)| *mean += self.weights[number] * value / count as f64);
            }
        }
        Ok(())
    }

    fn draw(&mut self, number: usize, rng: &mut Rng, out: &mut [f64]) -> Result<(), Error> {
        let it = &self.predictive.components[number];
        let worker = &mut self.workers[it.family];
        if !worker.draw(&self.records[it.record.clone()], it.limits(&self.records, worker), rng, out)? {
            out.fill(f64::NAN);
        }
        Ok(())
    }
}

impl Component {
    /// What the CDFs that are written by hand leave.
    fn cut(&self, records: &[f64]) -> Limits {
        match self.cuts[..] {
            [(index, true)] => Limits { lower: records[index], ..Limits::NONE },
            [(index, false)] => Limits { upper: records[index], ..Limits::NONE },
            [(a, _), (b, _)] => Limits { lower: records[a].min(records[b]), upper: records[a].max(records[b]) },
            _ => Limits::NONE,
        }
    }

    fn limits(&self, records: &[f64], worker: &Worker) -> Limits {
        Limits::of(&records[self.record.clone()], worker.is_discrete).within(self.cut(records))
    }
}
