//! Evaluates a density at pairs of points, mirrored about a Gaussian's mean.
//!
//! Half the difference of a pair's gradients is the curvature times its offset, free of the slope and of skew. Half
//! their sum is the slope, free of the curvature.

use std::ops::Range;

use faer::{Col, ColRef, Mat};

use super::gaussian::{Gaussian, chosen_columns, standard_normals, values};
use super::workers::Workers;
use crate::lbfgs::Point;
use crate::window::Moments;
use crate::{Density, Rng};

/// All is in whitened space, with a column for each pair that was not rejected.
pub struct Survey {
    pub offsets: Mat<f64>,
    /// How far the gradient falls over each offset. For an exact fit, it is the offset itself.
    pub falls: Mat<f64>,
    /// The mean gradient, and the same before whitening.
    pub pull: Col<f64>,
    pub slope: Col<f64>,
    /// That of the Gaussian cut to where the density is positive.
    pub elbo: f64,
    pub elbo_error: f64,
    pub is_complete: bool,
}

/// Where to look.
pub struct Design {
    pub offsets: Mat<f64>,
    /// The points lie this share of each offset from the mean.
    pub spread: f64,
    /// The minibatches that are dealt out among the pairs, or none for the whole density.
    pub batches: Range<usize>,
}

struct Pair {
    fall: Col<f64>,
    slope: Col<f64>,
    height: f64,
    batches: f64,
}

impl Design {
    /// Normal offsets, adjusted to have exactly the right variances, and covariances too if `is_dense`.
    pub fn random(dimension: usize, pairs: usize, is_dense: bool, rng: &mut Rng) -> Self {
        let mut offsets = standard_normals(dimension, pairs, rng);
        if is_dense {
            offsets = offsets.transpose().qr().compute_thin_Q().transpose().to_owned();
        }
        let scales: Col<f64> = offsets.row_iter().map(|row| (pairs as f64).sqrt() / row.norm_l2()).collect();
        Self { offsets: scales.as_diagonal() * offsets, spread: 1.0, batches: 0..0 }
    }
}

impl Survey {
    /// `None` if most pairs are rejected.
    pub fn take<D: Density + Send>(
        workers: &mut Workers<D>,
        gaussian: &Gaussian,
        design: &Design,
    ) -> Result<Option<Self>, D::Error> {
        let (count, all_batches) = (design.offsets.ncols(), workers.batches);
        let moves = gaussian.root.apply(design.offsets.as_ref());
        let pairs = workers.map(count, 2, |j, worker| {
            let zero = Col::zeros(moves.nrows());
            let mut pair = Pair { fall: zero.clone(), slope: zero, height: 0.0, batches: 0.0 };
            let dealt = design.batches.clone().skip(j).step_by(count).map(|batch| Some(batch % all_batches));
            for batch in dealt.chain(design.batches.is_empty().then_some(None)) {
                worker.select_batch(batch);
                for side in [-1.0, 1.0] {
                    let position = &gaussian.mean + moves.col(j) * (side * design.spread);
                    let Some(point) = Point::at(worker, values(position.as_ref()))? else { return Ok(None) };
                    pair.fall -= ColRef::from_slice(&point.gradient) * (0.5 * side / design.spread);
                    pair.slope += ColRef::from_slice(&point.gradient) * 0.5;
                    pair.height += 0.5 * point.log_density;
                }
                pair.batches += 1.0;
            }
            Ok(Some(pair))
        })?;
        drop(moves);
        Ok(Self::of(gaussian, design, pairs, design.batches.len() >= all_batches))
    }

    fn of(gaussian: &Gaussian, design: &Design, pairs: Vec<Option<Pair>>, is_whole_pass: bool) -> Option<Self> {
        let kept = Vec::from_iter((0..pairs.len()).filter(|&j| pairs[j].is_some()));
        let share = kept.len() as f64 / pairs.len() as f64;
        if share < 0.6 {
            return None;
        }
        let pairs = Vec::from_iter(pairs.into_iter().flatten());
        let offsets = chosen_columns(design.offsets.as_ref(), &kept);
        let batches: f64 = pairs.iter().map(|pair| pair.batches).sum();
        let slope = pairs.iter().fold(Col::zeros(offsets.nrows()), |sum, pair| sum + &pair.slope) / batches;
        let falls = Mat::from_fn(offsets.nrows(), pairs.len(), |i, j| pairs[j].fall[i] / pairs[j].batches);

        let log_densities = gaussian.log_densities(offsets.as_ref());
        let ratios =
            || pairs.iter().zip(&log_densities).map(|(pair, own)| (pair.height / pair.batches - own, pair.batches));
        let mean = ratios().map(|(ratio, weight)| ratio * weight).sum::<f64>() / batches;
        let mut elbo_error = ratios().map(|(ratio, _)| (ratio - mean).powi(2)).sum::<f64>().sqrt() / pairs.len() as f64;
        drop(pairs);
        let falls = gaussian.root.whiten_gradients(falls.as_ref());
        if is_whole_pass {
            // The batches' own heights then cancel, and only the noise in their curvatures is left.
            let misfits = offsets
                .col_iter()
                .zip(falls.col_iter())
                .map(|(offset, fall)| 0.5 * (offset.transpose() * (offset - fall)));
            elbo_error = (Moments::of(&Vec::from_iter(misfits), 1).variances[0] / kept.len() as f64).sqrt();
        }
        let survey = Self {
            falls,
            pull: gaussian.root.whiten_gradients(slope.as_mat()).col(0).to_owned(),
            elbo: mean + 0.5 * share.ln(),
            is_complete: share == 1.0,
            elbo_error,
            offsets,
            slope,
        };
        (survey.falls.squared_norm_l2() + survey.pull.squared_norm_l2() + survey.elbo_error)
            .is_finite()
            .then_some(survey)
    }
}
