//! The prior as a distribution: draws from it, and its total mass.
//!
//! It is taken apart into *units*, each of which is drawn given those before it. That is right only if the model's
//! prior terms exceed the units' normalised log densities by a constant, which is checked at every draw.

pub(super) mod units;

use std::ops::Range;

use ppl_factors::Class;
use ppl_grammar::Span;
use ppl_math::Rng;
use rand::{RngExt, SeedableRng};

use super::families::{Families, Limits, Worker};
use super::probe::{Probe, Probing};
use super::{Factored, span};
use crate::{Error, Kind};

const MOST_TRIES: usize = 1000;
/// The chance that values with different densities fall in order is found from this many tries.
const ORDER_TRIES: usize = 400_000;
const CHECKED_DRAWS: usize = 200;

pub struct Prior<'f> {
    factored: &'f Factored,
    probe: Probe<'f>,
    families: Families<'f>,
    /// Those of one level depend only on the levels before.
    levels: Vec<Vec<Unit>>,
    /// The index and the coefficient of each prior term, if the units are the whole prior.
    terms: Vec<(usize, f64)>,
    is_whole: bool,
}

/// One law, or those of the elements of an ordered vector.
struct Unit {
    laws: Vec<Law>,
    /// Whether all its laws are the same, so that a draw needs only sorting.
    is_exchangeable: bool,
    name: String,
    span: Span,
}

struct Law {
    form: Form,
    coordinates: Vec<usize>,
    /// The start of the record of its declared bounds.
    bounds: Option<usize>,
    floor: f64,
}

enum Form {
    Density { family: usize, record: Range<usize> },
    Uniform,
    UniformSimplex,
}

/// The log of the prior's total mass.
pub struct Normaliser {
    pub log_mass: f64,
    /// Its Monte Carlo error, which is 0 unless an ordering had to be simulated.
    pub error: f64,
}

impl Factored {
    pub fn prior(&self) -> Result<Prior<'_>, Error> {
        self.require_accounted(false, "")?;
        units::find(self, &vec![true; self.point.len()], false)
    }

    /// `points` are draws from the posterior, at which the prior's form is also checked.
    pub fn normaliser<'p>(&self, points: impl Iterator<Item = &'p [f64]>) -> Result<Normaliser, Error> {
        self.require_accounted(false, "")?;
        if let Some(place) = self.bound_by_outcomes() {
            let problem = "this bound comes from the outcomes, so it may cut the prior or be the likelihood's support";
            return Err(self.fault(problem, place, "declare only the prior's own bounds"));
        }
        let prior = units::find(self, &vec![true; self.point.len()], true)?;
        let (mut sampler, mut rng) = (prior.sampler()?, Rng::seed_from_u64(0));
        for point in points {
            if sampler.probing.run(point)? {
                sampler.check()?;
            }
        }
        for _ in 0..CHECKED_DRAWS {
            let mut point = self.point.clone();
            if !sampler.attempt(&mut point, &mut rng)? {
                self.require_no_cut(sampler.probing.explain(&point))?;
            }
        }
        sampler.probing.run(&self.point)?;
        let (mut log_mass, mut variance) = (sampler.reference.0, 0.0);
        for unit in prior.levels.iter().flatten().filter(|unit| !unit.is_exchangeable) {
            let (mut point, mut hits) = (self.point.clone(), 0.0);
            for _ in 0..ORDER_TRIES {
                hits += f64::from(sampler.draw_once(unit, &mut point, &mut rng)?);
            }
            if hits < 1000.0 {
                let problem = format!("the prior of `{}` has too little mass in order to be normalised", unit.name);
                return Err(self.fault(problem, unit.span, "give its elements one density"));
            }
            (log_mass, variance) =
                (log_mass + (hits / ORDER_TRIES as f64).ln(), variance + 1.0 / hits - 1.0 / ORDER_TRIES as f64);
        }
        Ok(Normaliser { log_mass, error: variance.sqrt() })
    }

    /// A rejection by the user's own rule cuts the prior. Any other is overflow at an extreme draw.
    fn require_no_cut(&self, rejection: Error) -> Result<(), Error> {
        let Some(place) = rejection.diagnostics[0].labels.first().map(|label| label.span) else { return Ok(()) };
        let mut transformed = self.saved.variables.iter().filter(|it| it.kind == Kind::Transformed);
        if transformed.any(|it| it.span == place)
            || rejection.diagnostics[0].message.starts_with(ppl_lower::IMPOSSIBLE)
            || self.saved.sources().text(place).starts_with("reject")
        {
            let problem = "this rejects some draws from the prior, and the mass that it leaves is not known";
            return Err(self.fault(problem, place, "state the constraint as a bound of a parameter"));
        }
        Ok(())
    }
}

impl Prior<'_> {
    /// Each thread needs its own.
    pub fn sampler(&self) -> Result<PriorSampler<'_>, Error> {
        let (probing, workers) = (self.probe.start(Vec::new()), self.families.workers());
        let mut sampler = PriorSampler { prior: self, probing, workers, reference: Default::default(), rejections: 0 };
        if !sampler.probing.run(&self.factored.point)? {
            return Err(sampler.probing.explain(&self.factored.point));
        }
        if self.is_whole {
            sampler.reference = sampler.excess()?;
            let mut masses = self.levels.iter().flatten().zip(&sampler.reference.1);
            if let Some((Unit { name, span, .. }, _)) = masses.find(|(_, mass)| mass.is_nan()) {
                let problem = format!("the bounds of `{name}` cut a density that has no CDF");
                return Err(self.factored.fault(problem, *span, "define its `_lcdf` function"));
            }
        }
        Ok(sampler)
    }

    pub fn point(&self) -> &[f64] {
        &self.factored.point
    }
}

pub struct PriorSampler<'p> {
    prior: &'p Prior<'p>,
    probing: Probing<'p>,
    workers: Vec<Worker<'p>>,
    /// The excess at the first point.
    reference: (f64, Vec<f64>),
    /// Draws that the model rejected, and that were made again.
    pub rejections: usize,
}

impl PriorSampler<'_> {
    /// Draws the units into `point`, whose other columns are given. All of them must start at valid values.
    pub fn draw(&mut self, point: &mut [f64], rng: &mut Rng) -> Result<(), Error> {
        let start = point.to_vec();
        for _ in 0..MOST_TRIES {
            point.copy_from_slice(&start);
            if self.attempt(point, rng)? {
                return Ok(());
            }
            self.rejections += 1;
        }
        let mut error = self.probing.explain(point);
        let context = format!("the model rejected {MOST_TRIES} draws from its prior in a row. At the last:");
        error.diagnostics.insert(0, ppl_grammar::Diagnostic::new(context));
        Err(error)
    }

    fn attempt(&mut self, point: &mut [f64], rng: &mut Rng) -> Result<bool, Error> {
        for level in &self.prior.levels {
            if !self.probing.run(point)? {
                return Ok(false);
            }
            for unit in level {
                let tries = if unit.is_exchangeable { 1 } else { ORDER_TRIES };
                let mut outcomes = (0..tries).map(|_| self.draw_once(unit, point, rng));
                if outcomes.find(|it| !matches!(it, Ok(false))).transpose()?.is_none() {
                    return Ok(false);
                }
            }
        }
        Ok(self.probing.run(point)? && self.check().map(|()| true)?)
    }

    fn draw_once(&mut self, unit: &Unit, point: &mut [f64], rng: &mut Rng) -> Result<bool, Error> {
        let (report, mut values) = (&self.probing.report, Vec::new());
        for law in &unit.laws {
            let (limits, start) = (law.limits(report), values.len());
            values.resize(start + law.coordinates.len(), 0.0);
            let out = &mut values[start..];
            match &law.form {
                Form::Density { family, record } => {
                    let record = &report[record.clone()];
                    if !self.workers[*family].draw(record, limits.within(Limits::of(record, false)), rng, out)? {
                        return Ok(false);
                    }
                }
                Form::Uniform => out[0] = limits.lower + (limits.upper - limits.lower) * rng.random::<f64>(),
                Form::UniformSimplex => {
                    out.fill_with(|| -(-rng.random::<f64>()).ln_1p());
                    let total: f64 = out.iter().sum();
                    out.iter_mut().for_each(|share| *share /= total);
                }
            }
        }
        if unit.laws.len() > 1 && unit.is_exchangeable {
            values.sort_by(f64::total_cmp);
        }
        unit.laws
            .iter()
            .flat_map(|law| &law.coordinates)
            .zip(&values)
            .for_each(|(&place, &value)| point[place] = value);
        Ok(unit.laws.len() == 1 || values.is_sorted())
    }

    /// At the last run: the prior terms less the units' normalised log densities, and the log mass left to each unit.
    fn excess(&mut self) -> Result<(f64, Vec<f64>), Error> {
        let report = &self.probing.report;
        let mut excess: f64 = self.prior.terms.iter().map(|&(index, times)| times * report[index]).sum();
        let (mut masses, mut size) = (Vec::new(), 0.0);
        let log_factorial = |count: usize| (1..=count).map(|k| (k as f64).ln()).sum::<f64>();
        for unit in self.prior.levels.iter().flatten() {
            let mut mass = if unit.is_exchangeable { -log_factorial(unit.laws.len()) } else { 0.0 };
            for law in &unit.laws {
                let limits = law.limits(report);
                mass += match &law.form {
                    Form::Uniform => (limits.upper - limits.lower).ln(),
                    Form::UniformSimplex => -log_factorial(law.coordinates.len() - 1),
                    Form::Density { family, record } => {
                        let (record, worker) = (&report[record.clone()], &mut self.workers[*family]);
                        let (own, both) = (Limits::of(record, false), Limits::of(record, false).within(limits));
                        (excess, size) = (excess - record[0], size + record[0].abs());
                        if own == both { 0.0 } else { worker.log_mass(record, both)? - worker.log_mass(record, own)? }
                    }
                };
            }
            masses.push(mass);
        }
        // So far out, rounding would hide the constant.
        Ok((if size < 1e8 { excess + masses.iter().sum::<f64>() } else { f64::NAN }, masses))
    }

    fn check(&mut self) -> Result<(), Error> {
        let differs = |a: f64, b: f64| (a - b).abs() > 1e-6;
        let (excess, masses) = if self.prior.is_whole { self.excess()? } else { return Ok(()) };
        if !differs(excess, self.reference.0) {
            return Ok(());
        }
        let Prior { factored, levels, probe, .. } = self.prior;
        let terms = factored
            .accounts
            .terms
            .iter()
            .filter(|term| term.class == Class::Prior && !term.is_exact && !term.is_constant);
        let mut changed = terms
            .filter(|term| term.value.is_nan() || differs(term.value, self.probing.report[probe.index(term.place)]));
        let mut units = levels.iter().flatten().zip(masses.into_iter().zip(&self.reference.1));
        Err(match (changed.next(), units.find(|(_, (now, before))| differs(*now, **before))) {
            (None, Some((Unit { name, span, .. }, _))) => factored.fault(
                format!("the bounds of `{name}` cut its prior, and the mass that they leave depends on a parameter"),
                *span,
                "give it a density that is truncated to its bounds, as in `x ~ normal(mu, sigma) T[0, ];`",
            ),
            (term, _) => {
                let prior = |term: &&ppl_factors::Term| {
                    term.class == Class::Prior && term.coefficient != 1.0 && !term.is_constant
                };
                let place = term
                    .or(factored.accounts.terms.iter().find(prior))
                    .map_or(levels[0][0].span, |term| span(term.statement));
                let problem = "this term changes the prior, and is neither a parameter's density nor its normaliser";
                factored.fault(
                    problem,
                    place,
                    "give each parameter one density, with `~` or `_lpdf`, and add nothing else",
                )
            }
        })
    }
}

impl Law {
    fn limits(&self, report: &[f64]) -> Limits {
        self.bounds.map_or(Limits { lower: self.floor, ..Limits::NONE }, |start| Limits::of(&report[start..], false))
    }
}
