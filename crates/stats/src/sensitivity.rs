//! Sensitivity to raising a part of the density to a power (Kallioinen, Paananen, Bürkner and Vehtari, 2024).

use crate::Importance;

const POWER: f64 = 1.01;

/// Weights for the draws, with that part a little weaker and a little stronger.
pub struct PowerScaling([Vec<f64>; 2]);

impl PowerScaling {
    /// Above this, the authors take a parameter to be sensitive.
    pub const THRESHOLD: f64 = 0.05;

    pub fn new(log_part: &[f64]) -> Self {
        let weights =
            |power: f64| Importance::smooth(&Vec::from_iter(log_part.iter().map(|it| (power - 1.0) * it))).weights;
        Self([POWER.recip(), POWER].map(weights))
    }

    /// How far the distribution of `draws` moves, for each doubling of the power. `order` sorts them.
    pub fn sensitivity(&self, draws: &[f64], order: &[usize]) -> f64 {
        let either_way = |weights: &Vec<f64>| {
            let sorted = || order.iter().map(|&draw| (draws[draw], weights[draw]));
            distance(sorted(), order.len()).max(distance(sorted().rev(), order.len()))
        };
        self.0.iter().map(either_way).sum::<f64>() / (2.0 * POWER.log2())
    }
}

/// The cumulative Jensen-Shannon distance between the draws with equal weights and with their own.
fn distance(mut sorted: impl Iterator<Item = (f64, f64)>, count: usize) -> f64 {
    let Some((mut previous, mut weighted)) = sorted.next() else { return 0.0 };
    let (mut divergence, mut bound) = (0.0, 0.0);
    for (rank, (value, weight)) in (1..).zip(sorted) {
        let (width, plain) = ((value - previous).abs(), f64::from(rank) / count as f64);
        // With both CDFs as `middle * (1 ± gap)`, nothing cancels when they are close.
        let (middle, gap) = ((plain + weighted) / 2.0, (plain - weighted) / (plain + weighted));
        let series = || gap * gap * (1.0 + gap * gap * (1.0 / 6.0 + gap * gap / 15.0));
        let exact = || (1.0 + gap) * gap.ln_1p() + if gap < 1.0 { (1.0 - gap) * (-gap).ln_1p() } else { 0.0 };
        divergence += width * middle * if gap.abs() < 0.03 { series() } else { exact() };
        (bound, previous, weighted) = (bound + 2.0 * width * middle, value, weighted + weight);
    }
    if bound > 0.0 { (divergence / std::f64::consts::LN_2 / bound).sqrt() } else { 0.0 }
}
