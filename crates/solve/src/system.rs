//! The function that a solver calls: a right-hand side, a residual or an integrand.

use std::ops::Range;

use ppl_linalg::{Matrix, SOLVE};

use crate::Problem;

pub trait System {
    /// Whether it can give its slopes. If not, finite differences stand in for those in the state.
    fn has_slopes(&self) -> bool;

    /// Called once for each problem, before any evaluation.
    fn begin(&mut self, at: &mut Evaluation);

    /// Sets the outputs from the inputs.
    fn evaluate(&mut self, at: &mut Evaluation, with_slopes: bool) -> Result<(), Stopped>;
}

/// The system refused a point, and remembers why.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

#[derive(Default)]
pub struct Evaluation {
    pub inputs: Vec<f64>,
    /// Which inputs are the state.
    pub state: Range<usize>,
    /// For each input, 0 unless it is an argument that varies, and then its column among the slopes, from 1.
    pub columns: Vec<u32>,
    pub equations: usize,
    /// The value of each equation, then the slopes that `pattern` lists.
    pub outputs: Vec<f64>,
    pub pattern: Pattern,
}

/// The slopes that may not be zero, equation by equation.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    /// Where each equation's slopes end.
    pub ends: Vec<u32>,
    /// The input that each slope is in.
    pub inputs: Vec<u32>,
}

impl Evaluation {
    pub(crate) fn begin(&mut self, problem: &Problem, varying: &[usize]) {
        let leading = problem.method.leading_inputs();
        (self.state, self.equations) = (leading + 1..leading + 1 + problem.state.len(), problem.equations());
        refill(&mut self.inputs, leading, 0.0);
        self.inputs.push(problem.state.len() as f64);
        self.inputs.extend_from_slice(problem.state);
        self.inputs.extend_from_slice(problem.arguments);
        refill(&mut self.columns, self.inputs.len(), 0);
        for (input, column) in varying.iter().zip(1..) {
            self.columns[self.state.end + input - problem.first_argument()] = column;
        }
        refill(&mut self.outputs, self.equations, 0.0);
        refill(&mut self.pattern.ends, self.equations, 0);
        self.pattern.inputs.clear();
    }

    pub(crate) fn values(&self) -> &[f64] {
        &self.outputs[..self.equations]
    }

    pub(crate) fn set_state(&mut self, state: &[f64]) {
        self.inputs[self.state.clone()].copy_from_slice(state);
    }

    /// Visits each equation, input and slope.
    #[inline]
    pub(crate) fn for_each_slope(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let mut start = 0;
        for (equation, &end) in self.pattern.ends.iter().enumerate() {
            for slope in start..end as usize {
                visit(equation, self.pattern.inputs[slope] as usize, self.outputs[self.equations + slope]);
            }
            start = end as usize;
        }
    }
}

pub struct Caller<'a> {
    pub system: &'a mut dyn System,
    pub at: &'a mut Evaluation,
}

impl Caller<'_> {
    #[inline]
    pub fn evaluate(&mut self, with_slopes: bool) -> Result<(), Stopped> {
        self.system.evaluate(self.at, with_slopes)
    }

    /// The slopes in the state, row-major, where the system was last evaluated. That evaluation had slopes if the
    /// system has any. No finite difference is shorter than `least_step`.
    pub fn jacobian(&mut self, least_step: f64, jacobian: &mut Vec<f64>) -> Result<(), Stopped> {
        let (state, size) = (self.at.state.clone(), self.at.equations);
        refill(jacobian, size * size, 0.0);
        if self.system.has_slopes() {
            self.at.for_each_slope(|equation, input, slope| {
                if state.contains(&input) {
                    jacobian[equation * size + input - state.start] = slope;
                }
            });
            return Ok(());
        }
        jacobian.chunks_exact_mut(size).zip(self.at.values()).for_each(|(row, &value)| row.fill(value));
        for (column, input) in state.enumerate() {
            let before = self.at.inputs[input];
            let after = before + (f64::EPSILON.sqrt() * before.abs()).max(least_step).copysign(before);
            self.at.inputs[input] = after;
            self.evaluate(false)?;
            self.at.inputs[input] = before;
            for (row, value) in jacobian.chunks_exact_mut(size).zip(self.at.values()) {
                row[column] = (value - row[column]) / (after - before);
            }
        }
        Ok(())
    }
}

/// `inverse(matrix) * right`, or NaN if there is no inverse.
pub fn divide(size: usize, matrix: &[f64], right: &[f64], result: &mut Vec<f64>) {
    refill(result, right.len(), 0.0);
    let operands = [matrix, right].map(|values| Matrix { rows: size, columns: values.len() / size, values });
    (SOLVE.forward)(&operands, result);
}

pub fn refill<T: Clone>(vector: &mut Vec<T>, length: usize, value: T) {
    vector.clear();
    vector.resize(length, value);
}
