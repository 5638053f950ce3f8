//! Finds the mean curvature of a density in a survey, by regressing the falls of its gradient on the offsets.
//!
//! The Gaussian with the best ELBO is the one whose precision equals that curvature, so that in its whitened space the
//! curvature is the identity.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, MatRef, RowRef, Side};

use super::gaussian::{Root, chosen_columns};
use super::survey::Survey;

/// The pairs for each direction that is sought.
const PAIRS_PER_DIRECTION: usize = 6;
/// The standard errors by which the curvature along a coordinate, or along an axis, must differ from 1.
const CLEAR_COORDINATE: f64 = 1.5;
const CLEAR_AXIS: f64 = 3.0;

/// First each coordinate is scaled to have a curvature of 1. What is left lies `along` the orthonormal `axes`.
pub struct Curvature {
    pub diagonal: Col<f64>,
    pub axes: Mat<f64>,
    pub along: Col<f64>,
}

impl Curvature {
    /// Needs at least as many pairs as coordinates.
    pub fn dense(survey: &Survey) -> Option<Self> {
        let (axes, along) = principal_axes(survey.offsets.as_ref(), survey.falls.as_ref())?;
        Some(Self { diagonal: Col::ones(axes.nrows()), axes, along })
    }

    pub fn diagonal(survey: &Survey) -> Self {
        let rows = survey.offsets.row_iter().zip(survey.falls.row_iter());
        let diagonal: Col<f64> = rows.map(|(offsets, falls)| clear_slope(offsets, falls, 0.0)).collect();
        Self { axes: Mat::zeros(diagonal.nrows(), 0), along: Col::zeros(0), diagonal }
    }

    /// Half of the pairs suggest new axes. The other half measure the curvature along those and the `known` ones.
    pub fn low_rank(survey: &Survey, known: MatRef<f64>, widest: f64) -> Option<Self> {
        let Survey { offsets, falls, pull, .. } = survey;
        let (half, sought) = (offsets.ncols() / 2, (offsets.ncols() / PAIRS_PER_DIRECTION).min(offsets.nrows() / 2));
        // A stiff direction would swamp the coordinates' own curvatures, so its pattern over the pairs is taken out.
        let patterns = leading_patterns((falls - offsets).as_ref(), sought)?;
        let [plain_offsets, plain_falls] =
            [offsets, falls].map(|table| table - table * &patterns * patterns.transpose());
        let rows = plain_offsets.row_iter().zip(plain_falls.row_iter());
        let diagonal: Col<f64> = rows.map(|(offsets, falls)| clear_slope(offsets, falls, CLEAR_COORDINATE)).collect();
        drop((plain_offsets, plain_falls));

        let scales = factors(&diagonal, widest);
        let inverses: Col<f64> = scales.iter().map(|scale| scale.recip()).collect();
        let (offsets, falls) = (inverses.as_diagonal() * offsets, scales.as_diagonal() * falls);
        let errors = falls.subcols(0, half) - offsets.subcols(0, half);
        let basis = (&errors * leading_patterns(errors.as_ref(), sought)?).qr().compute_thin_Q();
        let [trial_offsets, trial_falls] = [&offsets, &falls].map(|table| basis.transpose() * table.subcols(0, half));
        let (axes, along) = principal_axes(trial_offsets.as_ref(), trial_falls.as_ref())?;
        let mut order = Vec::from_iter(0..sought);
        order.sort_by(|&a, &b| (along[b] - 1.0).abs().total_cmp(&(along[a] - 1.0).abs()));
        let (new, pull) = (basis * chosen_columns(axes.as_ref(), &order), scales.as_diagonal() * pull);
        let axes = faer::concat![[new, known, pull.as_mat()]].qr().compute_thin_Q();

        let [offsets, falls] = [&offsets, &falls].map(|table| axes.transpose() * table.get(.., half..));
        let rows = offsets.row_iter().zip(falls.row_iter());
        let along = Vec::from_iter(rows.map(|(offsets, falls)| clear_slope(offsets, falls, CLEAR_AXIS)));
        let kept = Vec::from_iter((0..along.len()).filter(|&j| along[j] != 1.0));
        Some(Self {
            diagonal,
            axes: chosen_columns(axes.as_ref(), &kept),
            along: kept.iter().map(|&j| along[j]).collect(),
        })
    }

    /// The change of whitened space that makes the curvature the identity, but widens nothing beyond `widest` times.
    pub fn root(&self, widest: f64) -> Root {
        Root {
            scales: factors(&self.diagonal, widest),
            directions: self.axes.clone(),
            factors: factors(&self.along, widest),
        }
    }
}

/// Where the density curves upwards no width is right, and a cautious one is taken.
fn factors(curvatures: &Col<f64>, widest: f64) -> Col<f64> {
    let factor = |curvature: f64| curvature.abs().sqrt().recip().min(if curvature < -0.01 { 2.0 } else { widest });
    curvatures.iter().copied().map(factor).collect()
}

/// The eigenvectors and eigenvalues of the symmetric part of the regression.
fn principal_axes(offsets: MatRef<f64>, falls: MatRef<f64>) -> Option<(Mat<f64>, Col<f64>)> {
    let slopes = (offsets * offsets.transpose()).llt(Side::Lower).ok()?.solve(offsets * falls.transpose());
    let symmetric = (&slopes + slopes.transpose()) * 0.5;
    let eigen = symmetric.is_all_finite().then(|| symmetric.self_adjoint_eigen(Side::Lower).ok())??;
    Some((eigen.U().to_owned(), eigen.S().column_vector().to_owned()))
}

/// The first `count` right singular vectors.
fn leading_patterns(table: MatRef<f64>, count: usize) -> Option<Mat<f64>> {
    let gram = table.transpose() * table;
    let eigen = gram.is_all_finite().then(|| gram.self_adjoint_eigen(Side::Lower).ok())??;
    Some(eigen.U().reverse_cols().subcols(0, count).to_owned())
}

/// The slope through the origin, drawn towards 1. Within `clear` standard errors of 1, it is 1.
fn clear_slope(offsets: RowRef<f64>, falls: RowRef<f64>, clear: f64) -> f64 {
    let (mut spread, mut joint, mut total) = (0.0, 0.0, 0.0);
    for (offset, fall) in offsets.iter().zip(falls.iter()) {
        let error = fall - offset;
        (spread, joint, total) = (spread + offset * offset, joint + offset * error, total + error * error);
    }
    let excess = joint / spread;
    let variance = (total - excess * joint).max(0.0) / spread / offsets.ncols() as f64;
    if excess * excess > clear * clear * variance { 1.0 + excess - clear.min(1.0) * variance / excess } else { 1.0 }
}
