//! The linear map from whitened space to the density's: a symmetric stretch, then a scale for each coordinate.

use faer::{Mat, MatRef, Side};
use fearless_simd::{f64x4, prelude::*};
use serde::{Deserialize, Serialize};

use crate::MetricKind;

pub(crate) type Block = [f64; 4];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Metric {
    scales: Vec<Block>,
    stretch: Stretch,
    rank: usize,
}

#[derive(Clone, Serialize, Deserialize)]
enum Stretch {
    None,
    /// `I + sum(excess * direction * direction')`, padded with zeros to four directions for each block of `excesses`.
    LowRank {
        directions: Vec<Block>,
        excesses: Vec<Block>,
    },
    /// The columns of the whole matrix, padded with zeros to a multiple of four.
    Dense(Vec<Block>),
}

impl Metric {
    pub fn diagonal(scales: &[f64]) -> Self {
        Self {
            scales: padded(MatRef::from_column_major_slice(scales, scales.len(), 1), 1),
            stretch: Stretch::None,
            rank: 0,
        }
    }

    /// Stretches each of the orthonormal `directions` by its factor.
    pub fn new(scales: &[f64], directions: MatRef<f64>, factors: &[f64]) -> Self {
        let (dimension, rank) = directions.shape();
        let stretch = if rank == 0 {
            Stretch::None
        } else if is_dense_cheaper(dimension, rank) {
            let weighted = Mat::from_fn(dimension, rank, |i, j| directions[(i, j)] * (factors[j] - 1.0));
            let matrix = weighted * directions.transpose();
            // Only an exactly symmetric stretch is its own transpose.
            let entry = |i: usize, j: usize| matrix[(i.max(j), i.min(j))] + f64::from(i == j);
            Stretch::Dense(padded(Mat::from_fn(dimension, dimension, entry).as_ref(), dimension.next_multiple_of(4)))
        } else {
            let excesses = padded(Mat::from_fn(rank, 1, |j, _| factors[j] - 1.0).as_ref(), 1);
            Stretch::LowRank { directions: padded(directions, rank.next_multiple_of(4)), excesses }
        };
        Self { stretch, rank, ..Self::diagonal(scales) }
    }

    /// From Stan's inverse metric: its diagonal, or the whole symmetric matrix. `None` unless it is positive definite.
    pub fn from_inverse(inverse: &[f64], dimension: usize) -> Option<Self> {
        let is_positive = |values: &[f64]| values.iter().all(|&value| value > 0.0 && value.is_finite());
        let stride =
            [(dimension, 1), (dimension * dimension, dimension + 1)].into_iter().find(|it| it.0 == inverse.len())?.1;
        let scales: Vec<f64> = inverse.iter().step_by(stride).map(|variance| variance.sqrt()).collect();
        if !is_positive(&scales) || stride == 1 {
            return is_positive(&scales).then(|| Self::diagonal(&scales));
        }
        let correlation = Mat::from_fn(dimension, dimension, |i, j| inverse[i * dimension + j] / scales[i] / scales[j]);
        let is_symmetric = (&correlation - correlation.transpose()).norm_max() < 1e-6;
        let eigen = correlation.self_adjoint_eigen(Side::Lower).ok()?;
        let factors: Vec<f64> = eigen.S().column_vector().iter().map(|variance| variance.sqrt()).collect();
        (is_symmetric && is_positive(&factors)).then(|| Self::new(&scales, eigen.U(), &factors))
    }

    /// One entry of Stan's inverse metric, which is this map times its transpose.
    pub fn inverse(&self, i: usize, j: usize) -> f64 {
        let scales = self.scales();
        let stretch = match &self.stretch {
            Stretch::None => f64::from(i == j),
            Stretch::LowRank { directions, excesses } => {
                let directions = directions.as_flattened().chunks(scales.len()).zip(excesses.as_flattened());
                f64::from(i == j)
                    + directions.map(|(way, excess)| excess * (2.0 + excess) * (way[i] * way[j])).sum::<f64>()
            }
            Stretch::Dense(matrix) => {
                matrix.as_flattened().chunks(scales.len()).map(|column| column[i] * column[j]).sum()
            }
        };
        scales[i] * scales[j] * stretch
    }

    /// Roughly the nanoseconds that the sampler adds to a gradient, with `rank` directions stretched.
    pub fn step_cost(dimension: usize, rank: usize) -> f64 {
        let passes = if is_dense_cheaper(dimension, rank) { dimension } else { 2 * rank.next_multiple_of(4) };
        50.0 + dimension as f64 * (1.5 + 0.2 * passes as f64)
    }

    /// Padded with zeros.
    pub fn scales(&self) -> &[f64] {
        self.scales.as_flattened()
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn kind(&self) -> MetricKind {
        match self.stretch {
            Stretch::None => MetricKind::Diagonal,
            Stretch::LowRank { .. } => MetricKind::LowRank,
            Stretch::Dense(_) => MetricKind::Dense,
        }
    }

    /// Moves from `start` to `end` with a whitened `momentum`.
    #[inline(always)]
    pub fn drift<S: Simd>(
        &self,
        simd: S,
        start: &[Block],
        momentum: &[Block],
        step: f64,
        scratch: &mut [Block],
        end: &mut [Block],
    ) {
        let velocity = if self.rank == 0 {
            momentum
        } else {
            self.stretch(simd, momentum, scratch);
            scratch
        };
        for (((end, start), scale), velocity) in end.iter_mut().zip(start).zip(&self.scales).zip(velocity) {
            (load(simd, start) + load(simd, scale) * step * load(simd, velocity)).store_array(end);
        }
    }

    /// Whitens a gradient.
    #[inline(always)]
    pub fn force<S: Simd>(&self, simd: S, gradient: &[Block], scratch: &mut [Block], force: &mut [Block]) {
        let scaled = if self.rank == 0 { &mut *force } else { &mut *scratch };
        for ((scaled, scale), gradient) in scaled.iter_mut().zip(&self.scales).zip(gradient) {
            (load(simd, scale) * load(simd, gradient)).store_array(scaled);
        }
        self.stretch(simd, scratch, force);
    }

    /// Leaves `output` alone if there is no stretch.
    #[inline(always)]
    fn stretch<S: Simd>(&self, simd: S, input: &[Block], output: &mut [Block]) {
        let blocks = input.len();
        match &self.stretch {
            Stretch::None => {}
            Stretch::LowRank { directions, excesses } => {
                for (group, excesses) in excesses.iter().enumerate() {
                    let columns = four_columns(directions, group, blocks);
                    let mut sums = [f64x4::splat(simd, 0.0); 4];
                    for i in 0..blocks {
                        for j in 0..4 {
                            sums[j] = load(simd, &columns[j][i]).mul_add(load(simd, &input[i]), sums[j]);
                        }
                    }
                    let mut weights = *excesses;
                    for j in 0..4 {
                        weights[j] *= total(sums[j]);
                    }
                    if group == 0 {
                        output.copy_from_slice(input);
                    }
                    combine(simd, columns, &weights, true, output);
                }
            }
            Stretch::Dense(matrix) => {
                for (group, weights) in input.iter().enumerate() {
                    combine(simd, four_columns(matrix, group, blocks), weights, group > 0, output);
                }
            }
        }
    }
}

fn is_dense_cheaper(dimension: usize, rank: usize) -> bool {
    rank > 0 && dimension <= 2 * rank.next_multiple_of(4) + 8
}

/// The columns of `matrix` in blocks, followed by zeros up to `columns` columns.
fn padded(matrix: MatRef<f64>, columns: usize) -> Vec<Block> {
    let height = matrix.nrows().div_ceil(4);
    let mut blocks = vec![[0.0; 4]; height * columns];
    for (j, column) in matrix.col_iter().enumerate() {
        blocks[j * height..].as_flattened_mut().iter_mut().zip(column.iter()).for_each(|(to, from)| *to = *from);
    }
    blocks
}

#[inline(always)]
fn four_columns(matrix: &[Block], group: usize, height: usize) -> [&[Block]; 4] {
    let column = |j: usize| &matrix[(4 * group + j) * height..][..height];
    [column(0), column(1), column(2), column(3)]
}

/// Sets `output` to a weighted sum of columns, or adds that to it.
#[inline(always)]
fn combine<S: Simd>(simd: S, columns: [&[Block]; 4], weights: &Block, adds: bool, output: &mut [Block]) {
    for (i, output) in output[..columns[0].len()].iter_mut().enumerate() {
        let mut sum = load(simd, &columns[0][i]) * weights[0];
        for j in 1..4 {
            sum = load(simd, &columns[j][i]).mul_add(f64x4::splat(simd, weights[j]), sum);
        }
        if adds { sum + load(simd, output) } else { sum }.store_array(output);
    }
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, block: &Block) -> f64x4<S> {
    f64x4::load_array_ref(simd, block)
}

#[inline(always)]
pub(crate) fn total<S: Simd>(lanes: f64x4<S>) -> f64 {
    let [a, b, c, d] = lanes.to_array();
    (a + c) + (b + d)
}
