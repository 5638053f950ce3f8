//! A Gaussian whose covariance is a diagonal with a low-rank part. At full rank it is any Gaussian.

use faer::{Col, ColRef, Mat, MatRef};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::Rng;

/// A direction whose log factor is smaller than this is not worth its cost.
const NEGLIGIBLE: f64 = 0.02;

#[derive(Clone)]
pub struct Gaussian {
    pub mean: Col<f64>,
    pub root: Root,
}

/// A square root of a covariance: the map from *whitened* space. It stretches each of the orthonormal `directions` by its
/// factor, and then scales each coordinate.
#[derive(Clone)]
pub struct Root {
    pub scales: Col<f64>,
    pub directions: Mat<f64>,
    pub factors: Col<f64>,
}

impl Gaussian {
    /// The position of each whitened column.
    pub fn positions(&self, whitened: MatRef<f64>) -> Mat<f64> {
        let mut positions = self.root.apply(whitened);
        positions.col_iter_mut().for_each(|mut column| column += &self.mean);
        positions
    }

    /// The log density at the position of each whitened column.
    pub fn log_densities(&self, whitened: MatRef<f64>) -> Vec<f64> {
        let peak = -self.root.log_volume();
        whitened.col_iter().map(|column| peak - 0.5 * column.squared_norm_l2()).collect()
    }
}

impl Root {
    pub fn diagonal(scales: Col<f64>) -> Self {
        Self { directions: Mat::zeros(scales.nrows(), 0), factors: Col::zeros(0), scales }
    }

    pub fn dimension(&self) -> usize {
        self.scales.nrows()
    }

    pub fn apply(&self, whitened: MatRef<f64>) -> Mat<f64> {
        self.scales.as_diagonal() * self.stretch(whitened, 1)
    }

    pub fn whiten_gradients(&self, gradients: MatRef<f64>) -> Mat<f64> {
        self.stretch((self.scales.as_diagonal() * gradients).as_ref(), 1)
    }

    /// The covariance times `gradient`.
    pub fn newton_step(&self, gradient: ColRef<f64>) -> Col<f64> {
        self.apply(self.whiten_gradients(gradient.as_mat()).as_ref()).col(0).to_owned()
    }

    /// The log of the integral of a Gaussian of height 1.
    pub fn log_volume(&self) -> f64 {
        let log_determinant: f64 = self.scales.iter().chain(self.factors.iter()).map(|factor| factor.ln()).sum();
        log_determinant + 0.5 * self.dimension() as f64 * std::f64::consts::TAU.ln()
    }

    /// The sd of each coordinate.
    pub fn marginal_sds(&self) -> Col<f64> {
        Col::from_fn(self.dimension(), |i| self.scales[i] * self.diagonal_of_stretch(i, 2).sqrt())
    }

    /// The sd of each coordinate, given the others.
    pub fn conditional_sds(&self) -> Col<f64> {
        Col::from_fn(self.dimension(), |i| self.scales[i] / self.diagonal_of_stretch(i, -2).sqrt())
    }

    /// How much wider the widest direction is than the narrowest, apart from the scales.
    pub fn elongation(&self) -> f64 {
        let factors = || self.factors.iter().copied();
        factors().fold(1.0, f64::max) / factors().fold(1.0, f64::min)
    }

    /// A `share` of the way from the identity.
    pub fn partial(&self, share: f64) -> Self {
        let powers = |column: &Col<f64>| column.iter().map(|factor| factor.powf(share)).collect();
        Self { scales: powers(&self.scales), directions: self.directions.clone(), factors: powers(&self.factors) }
    }

    /// A root with the covariance of `inner` followed by `self`, less the slightest directions beyond `most_rank`.
    pub fn after(&self, inner: &Self, most_rank: usize) -> Option<Self> {
        let dimension = self.dimension();
        let mut scales = self.scales.as_diagonal() * &inner.scales;
        if self.factors.nrows() == 0 {
            return Self { scales, ..inner.clone() }.trimmed(most_rank);
        }
        let inverses: Col<f64> = inner.scales.iter().map(|scale| scale.recip()).collect();
        // With the new scales taken out, the map is the identity outside this basis.
        let basis = (2 * self.factors.nrows() + inner.factors.nrows() < dimension).then(|| {
            let [up, down] = [&inner.scales, &inverses].map(|scales| scales.as_diagonal() * &self.directions);
            faer::concat![[up, down, inner.directions]].qr().compute_thin_Q()
        });
        let identity = || Mat::identity(dimension, dimension);
        let inside = inner.apply(basis.clone().unwrap_or_else(identity).as_ref());
        let mut core = inverses.as_diagonal() * self.stretch(inside.as_ref(), 1);
        if let Some(basis) = &basis {
            core = basis.transpose() * core;
        } else if most_rank >= dimension {
            // With marginal sds for scales, the factors span no more than the correlations need.
            for (mut row, scale) in core.row_iter_mut().zip(scales.iter_mut()) {
                let length = row.norm_l2();
                row /= length;
                *scale *= length;
            }
        }
        let svd = core.is_all_finite().then(|| core.svd().ok())??;
        let directions = basis.map_or_else(|| svd.U().to_owned(), |basis| basis * svd.U());
        Self { scales, directions, factors: svd.S().column_vector().to_owned() }.trimmed(most_rank)
    }

    /// `None` if the root is not finite.
    fn trimmed(mut self, most_rank: usize) -> Option<Self> {
        if most_rank < self.dimension() {
            let size = |&j: &usize| self.factors[j].ln().abs();
            let mut kept = Vec::from_iter((0..self.factors.nrows()).filter(|j| size(j) > NEGLIGIBLE));
            kept.sort_by(|a, b| size(b).total_cmp(&size(a)));
            kept.truncate(most_rank);
            self.factors = kept.iter().map(|&j| self.factors[j]).collect();
            self.directions = chosen_columns(self.directions.as_ref(), &kept);
        }
        self.log_volume().is_finite().then_some(self)
    }

    fn stretch(&self, columns: MatRef<f64>, power: i32) -> Mat<f64> {
        let excesses: Col<f64> = self.factors.iter().map(|factor| factor.powi(power) - 1.0).collect();
        columns + &self.directions * (excesses.as_diagonal() * (self.directions.transpose() * columns))
    }

    fn diagonal_of_stretch(&self, i: usize, power: i32) -> f64 {
        let row = self.directions.row(i);
        let along = row.iter().zip(self.factors.iter()).map(|(share, factor)| share * share * factor.powi(power));
        along.sum::<f64>() + (1.0 - row.squared_norm_l2()).max(0.0)
    }
}

pub fn standard_normals(rows: usize, columns: usize, rng: &mut Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(StandardNormal))
}

pub fn chosen_columns(matrix: MatRef<f64>, chosen: &[usize]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), chosen.len(), |i, j| matrix[(i, chosen[j])])
}

pub fn column(values: &[f64]) -> Col<f64> {
    ColRef::from_slice(values).to_owned()
}

pub fn values(column: ColRef<f64>) -> Vec<f64> {
    column.iter().copied().collect()
}

/// The place of the value that is furthest from zero.
pub fn largest(values: impl Iterator<Item = f64>) -> usize {
    values.map(f64::abs).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(place, _)| place)
}
