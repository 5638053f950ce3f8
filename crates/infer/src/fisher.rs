//! Fits a metric to draws and their gradients, by minimising the Fisher divergence from a standard normal
//! (Seyboldt, Carlson and Carpenter).
//!
//! Each coordinate is scaled first. Where that whitens the posterior a draw and its gradient cancel, so the principal
//! components of their sums span what is left to mend. The full problem is solved in that subspace, and held-out draws
//! decide which of its directions are worth their cost.

use faer::{Mat, MatRef, Side};

use crate::MetricKind;
use crate::metric::Metric;
use crate::window::{Moments, Trace, Window};

/// The most that a scale grows in one window: a flat stretch of the density suggests no scale at all.
const MAX_GROWTH: f64 = 100.0;
/// Added to both covariances, relative to their mean diagonal.
const RIDGE: f64 = 1e-10;
const MOST_PASSES: usize = 3;
const POWER_ITERATIONS: usize = 2;
/// The most directions that are tried unless a dense metric is asked for.
const MAX_RANK: usize = 256;

/// In nanoseconds, roughly.
pub(crate) struct Costs {
    pub gradient: f64,
    /// What the fit itself may take.
    pub budget: f64,
}

pub(crate) fn fit(window: &Window, previous: &[f64], kind: Option<MetricKind>, costs: &Costs) -> Metric {
    let mut scales = scales(window, previous);
    let (dimension, rows) = (window.dimension, window.rows() * window.traces.len());
    let mut size = dimension.min(rows / 3);
    match kind {
        Some(MetricKind::Diagonal) => size = 0,
        Some(MetricKind::Dense) => {}
        Some(MetricKind::LowRank) => size = size.min(MAX_RANK),
        None => {
            let affordable = |&size: &usize| size <= 8 || fit_cost(dimension, rows, size) <= costs.budget;
            size = (0..=size.min(MAX_RANK)).rev().find(affordable).unwrap_or_default();
        }
    }
    for passes_left in (0..MOST_PASSES).rev().filter(|_| dimension > 1 && size > 0) {
        let standard = Standardised::new(window, &scales);
        let Some((directions, factors)) = stretch(&standard, size, kind, costs.gradient) else { break };
        // A wide direction inflates the scale of every coordinate that it touches. Once it is known, they can be mended.
        let may_mend = passes_left > 0 && size < dimension && factors.iter().any(|factor| factor.ln().abs() > 0.7);
        if !(may_mend && standard.mend(&mut scales, directions.as_ref(), &factors)) {
            return Metric::new(&scales, directions.as_ref(), &factors);
        }
    }
    Metric::diagonal(&scales)
}

fn fit_cost(dimension: usize, rows: usize, size: usize) -> f64 {
    let [dimension, rows, size] = [dimension, rows, size].map(|count| count as f64);
    size * (0.7 * rows * dimension + size * (250.0 + 1.5 * size + 0.5 * dimension))
}

/// Each squared scale is `sd(draws) / sd(gradients)`.
fn scales(window: &Window, previous: &[f64]) -> Vec<f64> {
    let (draws, _) = window.moments(|trace| &trace.positions);
    let (gradients, _) = window.moments(|trace| &trace.gradients);
    let rows = (window.rows() * window.traces.len()) as f64;
    let scale = |i: usize| {
        // Gradients average zero over the posterior. Counting one such gradient keeps a constant one,
        // as in an exponential tail, from suggesting an infinite scale.
        let steepness = gradients.variances[i] + gradients.means[i].powi(2) / rows;
        let variance = if steepness > 0.0 { (draws.variances[i] / steepness).sqrt() } else { draws.variances[i] };
        match variance {
            _ if variance.is_normal() => variance.sqrt().min(previous[i] * MAX_GROWTH),
            // The steps were too small to change this coordinate at all.
            _ if draws.variances[i] == 0.0 => previous[i] * MAX_GROWTH,
            _ => previous[i],
        }
    };
    (0..window.dimension).map(scale).collect()
}

/// One column per draw, centred within its chain and scaled. The last quarter of each chain is held out.
struct Standardised {
    draws: Mat<f64>,
    gradients: Mat<f64>,
    /// The number of leading columns that are not held out.
    training: usize,
}

impl Standardised {
    fn new(window: &Window, scales: &[f64]) -> Self {
        let inverses: Vec<f64> = scales.iter().map(|scale| scale.recip()).collect();
        Self {
            draws: centred(window, |trace| &trace.positions, &inverses),
            gradients: centred(window, |trace| &trace.gradients, scales),
            training: window.traces.len() * (window.rows() - window.rows() / 4),
        }
    }

    /// Refits `scales` to what a stretch leaves, and returns true, unless they would hardly change.
    fn mend(&self, scales: &mut [f64], directions: MatRef<f64>, factors: &[f64]) -> bool {
        let squares = |table: &Mat<f64>, power: i32| {
            let mut along = directions.transpose() * table;
            along.row_iter_mut().zip(factors).for_each(|(mut row, factor)| row *= factor.powi(power) - 1.0);
            let whitened = table + directions * along;
            let mut sums = vec![0.0; table.nrows()];
            for j in 0..whitened.ncols() {
                sums.iter_mut().zip(whitened.col_as_slice(j)).for_each(|(sum, value)| *sum += value * value);
            }
            sums
        };
        let ratios = squares(&self.draws, -1).into_iter().zip(squares(&self.gradients, 1)).map(|(a, b)| a / b);
        let changes: Vec<f64> = ratios.map(|ratio| if ratio.is_normal() { 0.25 * ratio.ln() } else { 0.0 }).collect();
        let is_worthwhile = changes.iter().map(|change| change * change).sum::<f64>() > 0.01 * changes.len() as f64;
        if is_worthwhile {
            scales.iter_mut().zip(changes).for_each(|(scale, change)| *scale *= change.clamp(-3.0, 3.0).exp());
        }
        is_worthwhile
    }
}

/// Orthonormal directions, and the sd along each. `None` if the numbers are too wild for an eigendecomposition.
fn stretch(standard: &Standardised, size: usize, kind: Option<MetricKind>, cost: f64) -> Option<(Mat<f64>, Vec<f64>)> {
    let &Standardised { ref draws, ref gradients, training } = standard;
    let dimension = draws.nrows();
    let basis = if size < dimension {
        principal_subspace((draws.subcols(0, training) + gradients.subcols(0, training)).as_ref(), size)
    } else {
        Mat::identity(size, size)
    };
    let (draws, gradients) = (basis.transpose() * draws, basis.transpose() * gradients);
    let axes = axes(draws.subcols(0, training), gradients.subcols(0, training))?;
    let (draws, gradients) = (axes.transpose() * draws, axes.transpose() * gradients);
    let log_variance = |axis: usize, from: usize| {
        let norm = |table: &Mat<f64>| table.get(axis, from..).iter().map(|value| value * value).sum::<f64>();
        0.5 * (norm(&draws) / norm(&gradients)).ln()
    };
    let direction = |axis| Direction { axis, fitted: log_variance(axis, 0), held_out: log_variance(axis, training) };
    let mut directions: Vec<_> = (0..size).map(direction).filter(|it| (it.fitted + it.held_out).is_finite()).collect();
    directions.sort_by(|a, b| b.confirmed().total_cmp(&a.confirmed()));
    directions.truncate(match kind {
        None => best_rank(&directions, dimension, cost),
        Some(MetricKind::Dense) => size,
        Some(_) => directions.partition_point(|direction| direction.confirmed() > 2f64.ln()),
    });
    let chosen = Mat::from_fn(size, directions.len(), |i, j| axes[(i, directions[j].axis)]);
    let factor = |direction: &Direction| (0.5 * direction.fitted).exp().clamp(1e-6, 1e6);
    Some((basis * chosen, directions.iter().map(factor).collect()))
}

/// The chains take turns, so that each one's late draws come last.
fn centred(window: &Window, table: impl Fn(&Trace) -> &[f64], scales: &[f64]) -> Mat<f64> {
    let (chains, rows, dimension) = (window.traces.len(), window.rows(), window.dimension);
    let mut matrix = Mat::zeros(dimension, chains * rows);
    for (chain, trace) in window.traces.iter().enumerate() {
        let means = Moments::of(table(trace), dimension).means;
        for (index, row) in table(trace).chunks_exact(dimension).enumerate() {
            let column = matrix.col_as_slice_mut(index * chains + chain);
            for ((entry, value), (mean, scale)) in column.iter_mut().zip(row).zip(means.iter().zip(scales)) {
                *entry = (value - mean) * scale;
            }
        }
    }
    matrix
}

/// An orthonormal basis near the first `size` principal components of the columns, by subspace iteration.
fn principal_subspace(columns: MatRef<f64>, size: usize) -> Mat<f64> {
    let mut basis = Mat::from_fn(columns.nrows(), size, |i, j| columns[(i, j * columns.ncols() / size)]);
    for _ in 0..POWER_ITERATIONS {
        basis = (columns * (columns.transpose() * basis)).qr().compute_thin_Q();
    }
    basis
}

/// The eigenvectors of the covariance `S` that solves `S cov(gradients) S = cov(draws)`.
fn axes(draws: MatRef<f64>, gradients: MatRef<f64>) -> Option<Mat<f64>> {
    let covariance = |columns: MatRef<f64>| {
        let mut matrix = columns * columns.transpose();
        let ridge = RIDGE * matrix.diagonal().column_vector().sum() / matrix.nrows() as f64;
        (0..matrix.nrows()).for_each(|i| matrix[(i, i)] += ridge);
        ridge.is_normal().then_some(matrix)
    };
    // With cov(gradients) = L L', S = L'^-1 sqrt(L' cov(draws) L) L^-1.
    let cholesky = covariance(gradients)?.llt(Side::Lower).ok()?;
    let lower = cholesky.L();
    let middle = (lower.transpose() * covariance(draws)? * lower).self_adjoint_eigen(Side::Lower).ok()?;
    let (vectors, values) = (middle.U(), middle.S());
    let mut root = Mat::from_fn(lower.nrows(), lower.nrows(), |i, j| vectors[(i, j)] * values[j].abs().sqrt().sqrt());
    lower.transpose().solve_upper_triangular_in_place(&mut root);
    Some((&root * root.transpose()).self_adjoint_eigen(Side::Lower).ok()?.U().to_owned())
}

/// An axis, with the log of the posterior's variance along it.
struct Direction {
    axis: usize,
    fitted: f64,
    held_out: f64,
}

impl Direction {
    /// How much of the fitted log variance the held-out draws bear out.
    fn confirmed(&self) -> f64 {
        self.fitted.abs().min(self.held_out * self.fitted.signum())
    }
}

/// How many of the leading directions to stretch, for the least time per effective draw.
///
/// A trajectory lasts as long as the widest direction, and its steps shrink as the fourth root of the summed squared
/// precisions (Langmore, Dikovsky, Geraedts, Norgaard and von Behren).
fn best_rank(directions: &[Direction], dimension: usize, gradient_cost: f64) -> usize {
    let time = |rank: usize| {
        let (mut width, mut stiffness) = (1.0, (dimension - directions.len()) as f64);
        for (index, direction) in directions.iter().enumerate() {
            let variance = (direction.held_out - if index < rank { direction.fitted } else { 0.0 }).exp();
            width += (variance.powi(8) - 1.0).max(0.0);
            stiffness += variance.powi(-2);
        }
        width.powf(1.0 / 16.0) * stiffness.powf(0.25) * (gradient_cost + Metric::step_cost(dimension, rank))
    };
    let times = (0..=directions.len()).map(|rank| (rank, time(rank)));
    times.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(rank, _)| rank)
}
