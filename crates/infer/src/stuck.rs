//! Notices chains that are somewhere with next to none of the posterior's mass.

use crate::step_size::median;
use crate::window::{Moments, Window};

/// A chain whose steps are this much shorter than most is caught in a narrow place.
const CRAMPED: f64 = 30.0;

/// For each chain, whether its surroundings hold far less mass than another chain's, and it is either far lower or
/// hardly moving. A mode that is low but wide, or high but narrow, is never counted.
pub(crate) fn lagging(window: &Window, step_sizes: &[f64]) -> Vec<bool> {
    let dimension = window.dimension;
    let heights: Vec<f64> = window.traces.iter().map(|trace| Moments::of(&trace.log_densities, 1).means[0]).collect();
    let masses: Vec<f64> = (window.traces.iter().zip(&heights))
        .map(|(trace, height)| {
            let [draws, gradients] = [&trace.positions, &trace.gradients].map(|table| Moments::of(table, dimension));
            let ratios = draws.variances.iter().zip(&gradients.variances).map(|(draws, gradients)| {
                if *gradients > 0.0 { 0.25 * (draws / gradients).ln() } else { 0.5 * draws.ln() }
            });
            height + ratios.sum::<f64>()
        })
        .collect();
    let best = (0..masses.len()).max_by(|&a, &b| masses[a].total_cmp(&masses[b])).unwrap_or_default();
    let margin = 7.0 + 3.0 * (dimension as f64).sqrt();
    let usual_step = median(step_sizes.iter().copied());
    let lags = |chain: usize| {
        masses[chain] < masses[best] - margin
            && (heights[chain] < heights[best] - margin || step_sizes[chain] * CRAMPED < usual_step)
    };
    (0..masses.len()).map(lags).collect()
}
