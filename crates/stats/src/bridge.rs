//! The normalising constant of a density, by bridge sampling (Meng and Wong, 1996; Gronau and others, 2017).
//!
//! The first half of each chain fits a Gaussian. The bridge runs between that and the density made symmetric about
//! its mean, which has the same mass and no skew (Meng and Schilling's third warp).

use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::loo::LogSum;
use crate::mixing::{Mixing, Shape};
use crate::sums::{mean, variance};

/// A dense covariance needs this many draws for each coordinate.
const DRAWS_PER_COORDINATE: usize = 8;

pub struct Evidence {
    pub log_mass: f64,
    /// The Monte Carlo standard error of `log_mass`.
    pub error: f64,
}

/// `chains` are row-major, of equal length, and hold at least eight draws each. `log_density` takes such a table.
pub fn bridge<E>(
    chains: &[Vec<f64>],
    dimension: usize,
    rng: &mut impl RngExt,
    log_density: impl Fn(&[f64]) -> Result<Vec<f64>, E>,
) -> Result<Evidence, E> {
    let half = chains[0].len() / dimension / 2;
    let (count, length) = (half * chains.len(), half * dimension);
    let table = |start: usize| {
        DMatrix::from_iterator(dimension, count, chains.iter().flat_map(|it| &it[start..start + length]).copied())
    };
    let gaussian = Gaussian::fit(table(0));
    let ratios = |standard: DMatrix<f64>| {
        let mut sides = Vec::new();
        for sign in [1.0, -1.0] {
            sides.push(log_density(gaussian.place(&standard * sign).as_slice())?);
        }
        let ratio = |(draw, point): (usize, nalgebra::DVectorView<f64>)| {
            let mut sum = LogSum::default();
            sides.iter().for_each(|side| sum.add(side[draw]));
            sum.value() - std::f64::consts::LN_2 - gaussian.log_density(point.norm_squared())
        };
        Ok(Vec::from_iter(standard.column_iter().enumerate().map(ratio)))
    };
    let own = ratios(gaussian.standardise(table(length)))?;
    let proposed = ratios(DMatrix::from_fn(dimension, count, |_, _| rng.sample(StandardNormal)))?;

    // With as many of each, the optimal bridge makes the mean of these two equal.
    let share = |ratio: f64, log_mass: f64| 1.0 / (1.0 + (log_mass - ratio).exp());
    let terms = |log_mass: f64| {
        let towards = Vec::from_iter(proposed.iter().map(|&ratio| share(ratio, log_mass)));
        (towards, Vec::from_iter(own.iter().map(|&ratio| share(log_mass, ratio))))
    };
    let finite = || own.iter().chain(&proposed).copied().filter(|ratio| ratio.is_finite());
    let (mut low, mut high) = (finite().fold(f64::MAX, f64::min) - 50.0, finite().fold(f64::MIN, f64::max) + 50.0);
    for _ in 0..100 {
        let middle = f64::midpoint(low, high);
        let (towards, back) = terms(middle);
        *(if mean(&towards) > mean(&back) { &mut low } else { &mut high }) = middle;
    }
    let (towards, back) = terms(low);
    let spread = |values: &[f64]| variance(values, mean(values)) / mean(values).powi(2);
    let effective = Mixing::new(Shape { chains: chains.len(), draws: half }).ess(&back).min(count as f64);
    Ok(Evidence { log_mass: low, error: (spread(&towards) / count as f64 + spread(&back) / effective).sqrt() })
}

struct Gaussian {
    mean: DVector<f64>,
    scales: DVector<f64>,
    /// The Cholesky factor of the correlations, if there are draws enough.
    factor: Option<DMatrix<f64>>,
    log_peak: f64,
}

impl Gaussian {
    /// Each column is a draw.
    fn fit(draws: DMatrix<f64>) -> Self {
        let ((dimension, count), scales) = (draws.shape(), draws.column_variance().map(f64::sqrt));
        let mut gaussian = Self { mean: draws.column_mean(), scales, factor: None, log_peak: 0.0 };
        if count >= DRAWS_PER_COORDINATE * dimension {
            let standard = gaussian.standardise(draws);
            gaussian.factor = (&standard * standard.transpose() / count as f64).cholesky().map(|it| it.unpack());
        }
        let diagonal = gaussian.factor.iter().flat_map(|factor| (0..dimension).map(|i| factor[(i, i)]));
        let log_volume: f64 = gaussian.scales.iter().copied().chain(diagonal).map(f64::ln).sum();
        gaussian.log_peak = -log_volume - dimension as f64 / 2.0 * std::f64::consts::TAU.ln();
        gaussian
    }

    fn standardise(&self, mut draws: DMatrix<f64>) -> DMatrix<f64> {
        draws
            .column_iter_mut()
            .for_each(|mut draw| draw.zip_zip_apply(&self.mean, &self.scales, |x, m, s| *x = (*x - m) / s));
        self.factor.iter().for_each(|factor| _ = factor.solve_lower_triangular_mut(&mut draws));
        draws
    }

    fn place(&self, standard: DMatrix<f64>) -> DMatrix<f64> {
        let mut draws = if let Some(factor) = &self.factor { factor * standard } else { standard };
        draws
            .column_iter_mut()
            .for_each(|mut draw| draw.zip_zip_apply(&self.mean, &self.scales, |x, m, s| *x = m + *x * s));
        draws
    }

    fn log_density(&self, squared_length: f64) -> f64 {
        self.log_peak - squared_length / 2.0
    }
}
