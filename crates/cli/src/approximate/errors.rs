//! Standard errors of a model's outputs at a mode, by the delta method.

use ppl_infer::Stream;
use ppl_infer::approximate::{Flaw, FlawKind, Optimum};
use ppl_model::{Error, Evaluator, Model, Parameter};

/// The longest step of the differences, in sds and in any unconstrained coordinate.
const STEP: f64 = 1e-4;

/// One for each output column.
pub struct Estimates {
    pub values: Vec<f64>,
    /// NaN for an int, a random draw, or a value that moves along a flaw of the mode.
    pub standard_errors: Vec<f64>,
    pub is_complete: bool,
}

pub fn estimates(model: &Model, optimum: &Optimum, seed: u64) -> Result<Estimates, Error> {
    let (mut outputs, mode) = (Outputs::new(model), &optimum.position);
    let (values, is_complete) = outputs.at(mode, seed)?;
    outputs.evaluator.silence();
    let mut variances = vec![0.0; values.len()];
    for axis in optimum.axes() {
        let step = STEP / axis.iter().fold(1.0, |longest, change| change.abs().max(longest));
        let moved = |by: f64| Vec::from_iter(mode.iter().zip(&axis).map(|(value, change)| value + by * change));
        let (above, below) = (outputs.at(&moved(step), seed)?.0, outputs.at(&moved(-step), seed)?.0);
        let slopes = above.iter().zip(below).map(|(above, below)| (above - below) / (2.0 * step));
        variances.iter_mut().zip(slopes).for_each(|(variance, slope)| *variance += slope * slope);
    }
    let mut shifted = mode.clone();
    for &coordinate in optimum.flaws.iter().flat_map(|flaw| &flaw.coordinates) {
        // No two are shifted alike, so that no sum of them stays as it was.
        shifted[coordinate] = 0.5 * mode[coordinate] + 0.1 * (1.0 + coordinate as f64).sin();
    }
    let (other, _) = outputs.at(&shifted, seed.wrapping_add(1))?;
    let is_int = model.variables().iter().flat_map(|variable| std::iter::repeat_n(variable.is_int, variable.length()));
    let is_unbounded = optimum.flaws.iter().any(|flaw| flaw.kind == FlawKind::Unbounded);
    let error = |(column, is_int): (usize, bool)| {
        if is_unbounded || is_int || other[column] != values[column] { f64::NAN } else { variances[column].sqrt() }
    };
    Ok(Estimates { standard_errors: is_int.enumerate().map(error).collect(), values, is_complete })
}

/// Whether a flaw only changes the length of the free values of a `unit_vector`, which no output shows.
pub fn is_idle(model: &Model, position: &[f64], flaw: &Flaw) -> bool {
    let Parameter { coordinates, columns, .. } = model.parameter_of(flaw.coordinates[0]);
    let mut doubled = position.to_vec();
    doubled[coordinates.clone()].iter_mut().for_each(|value| *value *= 2.0);
    flaw.coordinates.iter().all(|coordinate| coordinates.contains(coordinate))
        && coordinates.len() > 1
        && position[coordinates].iter().any(|value| (0.01..20.0).contains(&value.abs()))
        && model.parameters_at(position, columns.clone()) == model.parameters_at(&doubled, columns)
}

struct Outputs<'m> {
    evaluator: Evaluator<'m>,
    width: usize,
}

impl<'m> Outputs<'m> {
    fn new(model: &'m Model) -> Self {
        Self { evaluator: model.evaluator(), width: model.variables().iter().map(|variable| variable.length()).sum() }
    }

    fn at(&mut self, position: &[f64], seed: u64) -> Result<(Vec<f64>, bool), Error> {
        let mut values = vec![0.0; self.width];
        let is_complete = self.evaluator.outputs(position, &mut Stream::Outputs.rng(seed, 0), &mut values)?;
        Ok((values, is_complete))
    }
}
