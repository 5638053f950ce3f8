//! Reads locations and scales off the densities that the trace meets. Only this file knows families by name.

use ppl_ir::machine::{Machine, Semantics};
use ppl_ir::{Density, Op, Operand};
use ppl_math::primitives::EXP;

use super::MAX_COMPONENTS;
use crate::trace::{Trace, symbol};

/// A density of a location-scale family, applied to something that depends on parameters.
pub struct Prior {
    /// Tells apart the densities of the source.
    source: usize,
    family: Family,
    /// The variate, the location and the scale, each row-major.
    operands: [Vec<f64>; 3],
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// A scale that is a matrix is a Cholesky factor.
    Plain,
    /// The log of the variate has the location and the scale.
    Logarithmic,
    Covariance,
}

/// One component of a variate, given the components before it.
pub struct Conditional {
    pub source: usize,
    pub component: usize,
    pub variate: f64,
    pub location: f64,
    pub scale: f64,
}

impl Prior {
    pub fn of<'m, S: Semantics<'m>>(machine: &Machine<'m, S>, density: &Density) -> Option<Prior> {
        if matches!(density.operands.first()?, Operand::Scalar(variate) if symbol(machine.get(*variate)).is_none()) {
            return None;
        }
        let (family, first) = match density.name.strip_suffix("_lpdf")? {
            "std_normal" | "normal" | "cauchy" | "logistic" | "double_exponential" => (Family::Plain, 1),
            "multi_normal_cholesky" => (Family::Plain, 1),
            "student_t" => (Family::Plain, 2),
            "lognormal" => (Family::Logarithmic, 1),
            "multi_normal" => (Family::Covariance, 1),
            _ => return None,
        };
        let read = |place: usize, default: f64| match density.operands.get(place) {
            Some(operand) => entries(machine, operand),
            None => Some(vec![default]),
        };
        let variate = read(0, 0.0).filter(|variate| variate.iter().any(|&entry| symbol(entry).is_some()))?;
        let (location, scale) = (read(first, 0.0)?, read(first + 1, 1.0)?);
        let fits = location.len() == variate.len() && scale.len() == variate.len().pow(2);
        fits.then_some(Prior { source: (&raw const *density).addr(), family, operands: [variate, location, scale] })
    }

    fn scale_bits(&self) -> impl Iterator<Item = u64> {
        self.operands[2].iter().map(|entry| entry.to_bits())
    }
}

fn entries<'m, S: Semantics<'m>>(machine: &Machine<'m, S>, operand: &Operand) -> Option<Vec<f64>> {
    let (buffer, offset, axes) = match operand {
        Operand::Scalar(reg) => return Some(vec![machine.get(*reg)]),
        Operand::Container { buffer, offset, axes } => (buffer, offset, axes),
    };
    let known = |reg| S::known(machine.get(reg)).ok();
    let mut places = vec![known(*offset)?];
    for &(size, stride) in axes {
        let (size, stride) = (known(size).filter(|&size| size <= MAX_COMPONENTS as f64)? as usize, known(stride)?);
        places = places.iter().flat_map(|start| (0..size).map(move |i| start + stride * i as f64)).collect();
    }
    places.into_iter().map(|place| machine.contents(*buffer).get(place as usize).copied()).collect()
}

/// Adds the arithmetic of conditioning to the trace, where nothing uses it.
pub fn conditionals(trace: &mut Trace, priors: &[Prior]) -> Vec<Conditional> {
    let (mut all, mut factored) = (Vec::new(), None::<(&Prior, Vec<f64>)>);
    for prior in priors {
        let (&Prior { source, family, .. }, [variate, location, scale]) = (prior, &prior.operands);
        let size = variate.len();
        factored.take_if(|(earlier, _)| earlier.source != source || !earlier.scale_bits().eq(prior.scale_bits()));
        let (_, factor) = factored.get_or_insert_with(|| (prior, regressions(trace, family, scale, size)));
        let mut residuals = Vec::new();
        for (component, (&variate, &mean)) in variate.iter().zip(location).enumerate() {
            let row = &factor[component * size..];
            let shift = dot(trace, row, &residuals);
            let location = trace.add(mean, shift);
            if component + 1 < size {
                residuals.push(trace.op(Op::Subtract, &[variate, location]));
            }
            let variate = if family == Family::Logarithmic { trace.argument_of(&EXP, variate) } else { Some(variate) };
            all.extend(variate.map(|variate| Conditional {
                source,
                component,
                variate,
                location,
                scale: row[component],
            }));
        }
    }
    all
}

/// On the diagonal, the conditional scales. Below it, the slope of each component in each earlier one's residual.
fn regressions(trace: &mut Trace, family: Family, scale: &[f64], size: usize) -> Vec<f64> {
    let mut factor = scale.to_vec();
    let lower = || (0..size).flat_map(|i| (0..=i).map(move |j| (i, j)));
    for (i, j) in lower().filter(|_| family == Family::Covariance) {
        let explained = dot(trace, &factor[i * size..][..j], &factor[j * size..]);
        let rest = trace.op(Op::Subtract, &[scale[i * size + j], explained]);
        factor[i * size + j] =
            if i == j { trace.op(Op::Sqrt, &[rest]) } else { trace.op(Op::Divide, &[rest, factor[j * size + j]]) };
    }
    for (i, j) in lower().filter(|(i, j)| i != j) {
        factor[i * size + j] = trace.op(Op::Divide, &[factor[i * size + j], factor[j * size + j]]);
    }
    factor
}

fn dot(trace: &mut Trace, left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).fold(0.0, |sum, (&a, &b)| {
        let term = trace.multiply(a, b);
        trace.add(sum, term)
    })
}
