//! From the values of parameters to a position, by inverting their transforms numerically.
//!
//! The transforms are written once, forwards, in the model language. Each parameter falls into blocks that do not
//! affect each other, such as the elements of a bounded vector or the simplexes of an array. Gauss-Newton solves all
//! of its blocks at once, with one evaluation for each coordinate of a block.

use std::ops::Range;

use faer::Mat;
use faer::linalg::solvers::SolveLstsq;
use ppl_grammar::Diagnostic;
use ppl_io::Data;

use crate::{Error, Evaluator, Kind, Model, Variable};

const MOST_ITERATIONS: usize = 800;
/// The most coordinates in one block: the work is cubic in them.
const LARGEST_BLOCK: usize = 1000;
/// Wide enough for values that were written with six digits.
const TOLERANCE: f64 = 1e-5;

impl Model {
    /// The position at which parameters have the given `values`. The coordinates of the others are NaN.
    pub fn unconstrain(&self, mut values: Data) -> Result<Vec<f64>, Error> {
        let (leaves, order) = self.parameter_leaves();
        let position = (0..self.dimension()).map(generic).collect();
        let mut solver = Solver { evaluator: Reordered { evaluator: self.evaluator(), order }, position };
        let mut coordinates = 0..0;
        let mut missing: Vec<Range<usize>> = Vec::new();
        for (variable, columns) in leaves {
            coordinates = coordinates.end..coordinates.end + variable.coordinates;
            let fault = |problem: String| {
                let message = format!("the initial value of `{}` {problem}", variable.name);
                Error::new(self.sources(), Diagnostic::new(message).at(variable.span, "declared here"))
            };
            let Some(array) = values.take(&variable.name) else {
                let mut wholes = variable.name.match_indices('.').map(|(end, _)| &variable.name[..end]);
                if let Some(whole) =
                    wholes.find(|whole| variable.length() > 0 && matches!(values.get(whole), Some(Ok(_))))
                {
                    return Err(fault(format!(
                        "is missing: give each tuple of `{whole}` as {{\"1\": ..., \"2\": ...}}"
                    )));
                }
                missing.push(coordinates.clone());
                continue;
            };
            let array = array.map_err(|malformed| fault(format!("is malformed: {malformed}")))?;
            if !array.has_shape(&variable.dims) {
                return Err(fault(format!("has size {:?}, not {:?}", array.dims, variable.dims)));
            }
            if solver.depends(&columns, missing.iter().cloned().flatten()).contains(&true) {
                return Err(fault("needs values for the parameters that its constraint depends on".into()));
            }
            solver.solve(variable, coordinates.clone(), &columns, &array.values).map_err(fault)?;
        }
        missing.into_iter().for_each(|coordinates| solver.position[coordinates].fill(f64::NAN));
        Ok(solver.evaluator.restore(&solver.position))
    }

    /// The innermost parts of the parameters, each with its columns in row-major order, and all their coordinates.
    fn parameter_leaves(&self) -> (Vec<(&Variable, Vec<usize>)>, Vec<usize>) {
        let (mut leaves, mut owners, mut columns) = (Vec::new(), Vec::new(), 0..);
        for variable in self.variables().iter().filter(|variable| variable.kind == Kind::Parameter) {
            let first = leaves.len();
            leaves.extend(variable.leaves().into_iter().map(|leaf| (leaf, vec![0; leaf.length()])));
            variable.visit_columns(&mut |column| {
                leaves[first + column.leaf].1[column.element] = columns.next().unwrap_or_default();
            });
            owners.extend(variable.coordinate_leaves(0, first));
        }
        let mut order: Vec<usize> = (0..owners.len()).collect();
        order.sort_by_key(|&coordinate| owners[coordinate]);
        (leaves, order)
    }
}

/// Takes positions in which the coordinates of each part of a parameter lie together.
struct Reordered<'m> {
    evaluator: Evaluator<'m>,
    /// The model's coordinate for each of those.
    order: Vec<usize>,
}

impl Reordered<'_> {
    fn restore(&self, position: &[f64]) -> Vec<f64> {
        let mut restored = vec![0.0; position.len()];
        self.order.iter().zip(position).for_each(|(&coordinate, &value)| restored[coordinate] = value);
        restored
    }

    fn parameters(&mut self, position: &[f64], columns: &[usize]) -> Vec<f64> {
        self.evaluator.parameters(&self.restore(position), columns)
    }
}

struct Solver<'m> {
    evaluator: Reordered<'m>,
    position: Vec<f64>,
}

struct Block {
    coordinates: Range<usize>,
    /// Those of the variable's elements that move with it.
    elements: Vec<usize>,
    /// The share of the Gauss-Newton step to try next.
    damping: f64,
}

impl Solver<'_> {
    fn solve(
        &mut self,
        variable: &Variable,
        coordinates: Range<usize>,
        columns: &[usize],
        target: &[f64],
    ) -> Result<(), String> {
        let mut blocks = self.blocks(variable, coordinates, columns);
        if blocks.first().is_some_and(|block| block.coordinates.len() > LARGEST_BLOCK) {
            return Err(format!("ties more than the limit of {LARGEST_BLOCK} values together"));
        }
        for _ in 0..MOST_ITERATIONS {
            if blocks.is_empty() {
                break;
            }
            self.improve(&mut blocks, columns, target);
            blocks.retain(|block| block.damping > 1e-15);
        }
        let reached = self.evaluator.parameters(&self.position, columns);
        let is_met = |i: usize| (reached[i] - target[i]).abs() <= TOLERANCE * target[i].abs() + 1e-12;
        match (0..target.len()).find(|&i| !(is_met(i) && target[i].is_finite())) {
            Some(i) => {
                Err(format!("breaks its constraint: it holds {} where the nearest is {}", target[i], reached[i]))
            }
            None => Ok(()),
        }
    }

    /// One damped step in each block. A block that gains nothing more is left with no damping.
    fn improve(&mut self, blocks: &mut [Block], columns: &[usize], target: &[f64]) {
        let values = self.evaluator.parameters(&self.position, columns);
        let width = blocks[0].coordinates.len();
        let nudge = |value: f64| 1e-6 * (1.0 + value.abs());
        let nudged: Vec<Vec<f64>> = (0..width)
            .map(|j| {
                let mut position = self.position.clone();
                blocks.iter().map(|block| block.coordinates.start + j).for_each(|i| position[i] += nudge(position[i]));
                self.evaluator.parameters(&position, columns)
            })
            .collect();
        let mut trial = self.position.clone();
        for Block { coordinates, elements, damping } in blocks.iter() {
            // The last rows are a slight ridge, for directions that change nothing, such as a unit vector's length.
            let slope = |i: usize, j: usize| {
                (nudged[j][elements[i]] - values[elements[i]]) / nudge(self.position[coordinates.start + j])
            };
            let mut slopes = Mat::from_fn(elements.len(), width, slope);
            let gap = |row: usize| elements.get(row).map_or(0.0, |&i| target[i] - values[i]);
            let gaps = Mat::from_fn(elements.len() + width, 1, |row, _| gap(row));
            let ridges: Vec<f64> =
                slopes.col_iter().map(|column| column.norm_max() * gaps.norm_max().clamp(1e-6, 0.02)).collect();
            slopes.resize_with(gaps.nrows(), width, |i, j| ridges[j] * f64::from(i == elements.len() + j));
            let step = slopes.qr().solve_lstsq(gaps);
            let reach = self.position[coordinates.clone()].iter().fold(2.0, |reach, value| value.abs().max(reach));
            let share = damping * (reach / step.norm_max()).min(1.0);
            coordinates.clone().enumerate().for_each(|(j, i)| trial[i] += share * step[(j, 0)]);
        }
        let tried = self.evaluator.parameters(&trial, columns);
        for Block { coordinates, elements, damping } in blocks {
            // The fall in the squared error, factored so that a huge target does not round it away.
            let fall = |&i: &usize| (tried[i] - values[i]) * ((target[i] - values[i]) + (target[i] - tried[i]));
            let is_still = |i: usize| (trial[i] - self.position[i]).abs() <= 1e-12 * self.position[i].abs();
            if coordinates.clone().all(is_still) {
                *damping = 0.0;
            } else if elements.iter().map(fall).sum::<f64>() > 0.0 {
                self.position[coordinates.clone()].copy_from_slice(&trial[coordinates.clone()]);
                *damping = 1.0;
            } else {
                *damping /= 8.0;
            }
        }
    }

    /// The finest split, along the leading dimensions, in which each element moves with at most one block.
    fn blocks(&mut self, variable: &Variable, coordinates: Range<usize>, columns: &[usize]) -> Vec<Block> {
        let counts = (0..=variable.dims.len()).rev().map(|axes| variable.dims[..axes].iter().product::<usize>());
        'coarser: for count in
            counts.filter(|&count| !coordinates.is_empty() && coordinates.len().is_multiple_of(count))
        {
            let width = coordinates.len() / count;
            // Moving the blocks whose number has a certain bit spells out the number of each element's block.
            let mut owners = vec![None; columns.len()];
            for bit in 0..=count.ilog2() {
                let [clear, set] = [0, 1].map(|value| {
                    self.depends(
                        columns,
                        coordinates.clone().filter(|i| ((i - coordinates.start) / width) >> bit & 1 == value),
                    )
                });
                for (element, owner) in owners.iter_mut().enumerate() {
                    match (clear[element], set[element]) {
                        (true, true) => continue 'coarser,
                        (false, false) => {}
                        (_, is_set) => *owner.get_or_insert(0) |= usize::from(is_set) << bit,
                    }
                }
            }
            let block = |start| Block { coordinates: start..start + width, elements: Vec::new(), damping: 1.0 };
            let mut blocks: Vec<Block> = coordinates.clone().step_by(width).map(block).collect();
            for (element, owner) in owners.into_iter().enumerate() {
                if let Some(block) = owner.and_then(|owner| blocks.get_mut(owner)) {
                    block.elements.push(element);
                }
            }
            return blocks;
        }
        Vec::new()
    }

    /// For each of `columns`, whether it changes when `coordinates` move.
    fn depends(&mut self, columns: &[usize], coordinates: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut moved = self.position.clone();
        coordinates.for_each(|i| moved[i] += generic(i + 1));
        let [before, after] = [&self.position, &moved].map(|at| self.evaluator.parameters(at, columns));
        before.iter().zip(after).map(|(before, after)| before.to_bits() != after.to_bits()).collect()
    }
}

/// Small values with no ties or zeros.
fn generic(index: usize) -> f64 {
    0.1 * ((index + 1) as f64).sin()
}
