//! Heavier tails for a Gaussian, along the few whitened coordinates where its largest importance ratios lie.
//!
//! A posterior with an exponential tail has unbounded ratios under any Gaussian, however good the fit is. Under a
//! Student t they are bounded.

use faer::MatRef;
use ppl_stats::Importance;
use rand::RngExt;
use rand_distr::ChiSquared;

use crate::Rng;

const MOST_AXES: usize = 8;
const DEGREES_OF_FREEDOM: f64 = 6.0;
/// Weights that are worth fewer draws than this say nothing of where the posterior's centre is.
const FEWEST_EFFECTIVE: f64 = 50.0;

/// A multivariate t on some whitened coordinates. The default leaves all of them normal.
#[derive(Clone, Default)]
pub struct Tails(Vec<Axis>);

#[derive(Clone, Copy)]
struct Axis {
    coordinate: usize,
    centre: f64,
    scale: f64,
}

impl Tails {
    /// `each_block` goes through the whitened draws that `importance` weighs.
    pub fn fit(
        dimension: usize,
        importance: &Importance,
        each_block: impl FnOnce(&mut dyn FnMut(MatRef<f64>)),
    ) -> Self {
        let mut sorted = importance.weights.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let least_in_tail = sorted[sorted.len() / 20];
        let (mut weights, mut sums) = (importance.weights.iter(), vec![[0.0; 4]; dimension]);
        each_block(&mut |block| {
            for (draw, &weight) in block.col_iter().zip(&mut weights) {
                let in_tail = f64::from(weight > least_in_tail);
                for (sums, &z) in sums.iter_mut().zip(draw.iter()) {
                    let terms = [weight * z, weight * z * z, in_tail * z, in_tail * (z * z - 1.0)];
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                }
            }
        });
        let involvement = |&i: &usize| sums[i][2].powi(2) + 0.5 * sums[i][3].max(0.0).powi(2);
        let mut order = Vec::from_iter(0..dimension);
        order.sort_by(|a, b| involvement(b).total_cmp(&involvement(a)));
        let trusts_weights = importance.effective_draws() > FEWEST_EFFECTIVE;
        let axis = |coordinate: usize| {
            let [mean, square, ..] = if trusts_weights { sums[coordinate] } else { [0.0; 4] };
            Axis { coordinate, centre: mean, scale: (square - mean * mean).max(1.0).sqrt() }
        };
        Self(order.into_iter().take(MOST_AXES).map(axis).collect())
    }

    /// Turns a standard normal draw into one with these tails. Gives its log density, less the standard normal's there.
    pub fn widen(&self, draw: &mut [f64], rng: &mut Rng) -> f64 {
        if self.0.is_empty() {
            return 0.0;
        }
        let (freedom, half_rank) = (DEGREES_OF_FREEDOM, 0.5 * self.0.len() as f64);
        let stretch = (freedom / rng.sample(ChiSquared::new(freedom).expect("the degrees are positive"))).sqrt();
        let (mut squares, mut log_ratio) = (0.0, 0.0);
        for &Axis { coordinate, centre, scale } in &self.0 {
            let standard = stretch * draw[coordinate];
            draw[coordinate] = centre + scale * standard;
            squares += standard * standard;
            log_ratio += 0.5 * draw[coordinate].powi(2) - scale.ln();
        }
        let lgamma = |x: f64| (ppl_math::primitives::LGAMMA.value)(x, 0.0, 0.0);
        let half = 0.5 * freedom;
        log_ratio + lgamma(half + half_rank)
            - lgamma(half)
            - half_rank * half.ln()
            - (half + half_rank) * (squares / freedom).ln_1p()
    }
}
