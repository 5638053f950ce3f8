//! Draws, means and masses of distributions, given the record of a density.

use ppl_check::tree::Companions;
use ppl_factors::{Application, Site};
use ppl_jit::Instance;
use ppl_math::Rng;
use rand::RngExt;
use rustc_hash::FxHashMap;

use super::Saved;
use super::probe::Compiled;
use crate::Error;

/// A truncated draw is sought this many times among plain ones, before its CDF is inverted.
const QUICK_TRIES: usize = 30;
/// Or this many times, if it has no CDF.
const MOST_TRIES: usize = 100_000;

/// A value must be above `lower`, and at most `upper`.
#[derive(Clone, Copy, PartialEq)]
pub struct Limits {
    pub lower: f64,
    pub upper: f64,
}

impl Limits {
    pub const NONE: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    /// Those of the record's own `T[lower, upper]`, which includes a discrete lower bound.
    pub fn of(record: &[f64], is_discrete: bool) -> Self {
        Self { lower: if is_discrete { record[1].ceil() - 1.0 } else { record[1] }, upper: record[2] }
    }

    pub fn within(self, other: Self) -> Self {
        Self { lower: self.lower.max(other.lower), upper: self.upper.min(other.upper) }
    }
}

#[derive(Default)]
pub struct Families<'s> {
    all: Vec<Family<'s>>,
    numbers: FxHashMap<u32, usize>,
}

struct Family<'s> {
    functions: Companions<Compiled<'s>>,
    is_discrete: bool,
}

impl Saved {
    pub(super) fn can_draw(&self, site: &Site) -> bool {
        site.function.and_then(|function| self.lowered.companions.get(&function)?.draw).is_some()
    }

    pub(super) fn is_library(&self, site: &Site) -> bool {
        site.function.is_some_and(|function| self.program.tree.functions[function as usize].library)
    }
}

impl<'s> Families<'s> {
    /// Compiles the companions of a density that has a draw, and gives their number.
    pub fn add(&mut self, saved: &'s Saved, site: &Site) -> usize {
        let function = site.function.unwrap_or_default();
        *self.numbers.entry(function).or_insert_with(|| {
            let compile = |entry| Compiled::new(saved, saved.lowered.module.clone(), entry);
            let tree = &saved.program.tree;
            let variate = tree.functions[function as usize].arguments[0].variable;
            let is_discrete = tree.variables[variate.0 as usize].ty.holds_ints();
            self.all.push(Family { functions: saved.lowered.companions[&function].map(compile), is_discrete });
            self.all.len() - 1
        })
    }

    /// Each thread needs its own.
    pub fn workers(&self) -> Vec<Worker<'_>> {
        let workers = self.all.iter().map(|Family { functions, is_discrete }| {
            let Companions { draw, mean, lcdf, lccdf } = functions;
            let functions =
                Companions { draw: draw.as_ref(), mean: mean.as_ref(), lcdf: lcdf.as_ref(), lccdf: lccdf.as_ref() };
            Worker {
                functions: functions.map(|it| (it, it.instance())),
                is_discrete: *is_discrete,
                operands: Vec::new(),
            }
        });
        workers.collect()
    }
}

pub struct Worker<'f> {
    functions: Companions<(&'f Compiled<'f>, Instance)>,
    pub is_discrete: bool,
    operands: Vec<f64>,
}

impl Worker<'_> {
    /// `out` has the variate's length. Gives `false` if the draw was rejected, as one too large for an int is.
    pub fn draw(&mut self, record: &[f64], limits: Limits, rng: &mut Rng, out: &mut [f64]) -> Result<bool, Error> {
        let has_cdf = self.functions.lcdf.is_some() || self.functions.lccdf.is_some();
        for _ in 0..if has_cdf { QUICK_TRIES } else { MOST_TRIES } {
            let Some((compiled, instance)) = &mut self.functions.draw else { return Ok(false) };
            if !compiled.run_with(instance, rng, &[&record[Application::HEAD..]], &mut [out])? {
                return Ok(false);
            }
            if limits == Limits::NONE || out.iter().all(|&value| limits.lower < value && value <= limits.upper) {
                return Ok(true);
            }
        }
        if has_cdf && let [value] = out {
            *value = self.quantile(record, limits, rng.random(), *value)?;
        }
        Ok(has_cdf && out.len() == 1 && out[0].is_finite())
    }

    /// Gives `false` if the library has no formula for it.
    pub fn mean(&mut self, record: &[f64], out: &mut [f64]) -> Result<bool, Error> {
        let Some((compiled, instance)) = &mut self.functions.mean else { return Ok(false) };
        compiled.run(instance, &[&record[Application::HEAD..]], &mut [out])
    }

    pub fn has_mean(&self) -> bool {
        self.functions.mean.is_some()
    }

    /// The log of the mass within `limits`, or NaN if there is no CDF.
    pub fn log_mass(&mut self, record: &[f64], limits: Limits) -> Result<f64, Error> {
        let (_, [near, far]) = self.tails(record, limits)?;
        Ok(far + (-(near - far).exp()).ln_1p())
    }

    /// Whether the upper tail is the more precise, and the log masses of that tail at the limits, smaller first.
    fn tails(&mut self, record: &[f64], Limits { lower, upper }: Limits) -> Result<(bool, [f64; 2]), Error> {
        let (none, all) = (f64::NEG_INFINITY, 0.0);
        // A limit that the CDF refuses is outside the support, and cuts nothing.
        let below = self.tail(record, lower, false)?.unwrap_or(none);
        if below > -std::f64::consts::LN_2 {
            let ends =
                [self.tail(record, upper, true)?.unwrap_or(none), self.tail(record, lower, true)?.unwrap_or(all)];
            return Ok((true, ends));
        }
        Ok((false, [below, self.tail(record, upper, false)?.unwrap_or(all)]))
    }

    fn tail(&mut self, record: &[f64], at: f64, is_upper: bool) -> Result<Option<f64>, Error> {
        if !at.is_finite() {
            return Ok(None);
        }
        let Companions { lcdf, lccdf, .. } = &mut self.functions;
        let (own, other) = if is_upper { (lccdf, lcdf) } else { (lcdf, lccdf) };
        let is_own = own.is_some();
        let Some((compiled, instance)) = own.as_mut().or(other.as_mut()) else { return Ok(Some(f64::NAN)) };
        self.operands.clear();
        self.operands.push(if self.is_discrete { at.floor() } else { at });
        self.operands.extend_from_slice(&record[Application::HEAD + 1..]);
        let mut value = [0.0];
        let is_defined = compiled.run(instance, &[&self.operands], &mut [&mut value])? && !value[0].is_nan();
        Ok(is_defined.then(|| if is_own { value[0] } else { (-value[0].exp_m1()).ln() }))
    }

    /// Bisects the reals, in the order of their bits, for the value at `share` of the mass. `inside` is in the support.
    fn quantile(&mut self, record: &[f64], limits: Limits, share: f64, inside: f64) -> Result<f64, Error> {
        let (is_upper, [near, far]) = self.tails(record, limits)?;
        let wanted = far + (share + (1.0 - share) * (near - far).exp()).ln();
        let reach = if self.is_discrete { f64::from(i32::MAX) } else { 1e300 };
        let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
        let [mut low, mut high] =
            [limits.lower.max(-reach), limits.upper.min(reach)].map(|it| flip(it.to_bits() as i64));
        let real = |rank: i64| f64::from_bits(flip(rank) as u64);
        while low.abs_diff(high) > 1 {
            let middle = low.midpoint(high);
            let is_reached = match self.tail(record, real(middle), is_upper)? {
                Some(tail) => (tail >= wanted) != is_upper,
                None => real(middle) > inside,
            };
            *(if is_reached { &mut high } else { &mut low }) = middle;
        }
        let value = if self.is_discrete { real(high).round() + 0.0 } else { real(high) };
        Ok(if wanted.is_finite() { value } else { f64::NAN })
    }
}
