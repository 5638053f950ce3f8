//! Notices chains that are somewhere with next to none of the posterior's mass.

use serde::{Deserialize, Serialize};

use crate::step_size::median;
use crate::window::{Moments, Trace, Window};

/// A chain whose steps are this much shorter than most is caught in a narrow place.
const CRAMPED: f64 = 30.0;
/// The windows in which a chain lags, and fails to catch up, before it is stuck.
const PATIENCE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Level,
    /// Its surroundings hold far less mass than another chain's, and it is either far lower or hardly moving.
    /// A mode that is low but wide, or high but narrow, never lags.
    Lagging,
    Stuck,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    /// For each chain, the windows that it has lagged in vain, and its latest mean log density.
    records: Vec<(usize, f64)>,
}

impl Watch {
    pub fn new(chains: usize) -> Self {
        Self { records: vec![(0, f64::NEG_INFINITY); chains] }
    }

    /// At least one chain is level.
    pub fn observe(&mut self, window: &Window, step_sizes: &[f64]) -> Vec<Standing> {
        let levels: Vec<_> = window.traces.iter().map(|trace| Moments::of(&trace.log_densities, 1)).collect();
        let heights: Vec<f64> = levels.iter().map(|moments| moments.means[0]).collect();
        let volumes = window.traces.iter().map(|trace| log_volume(trace, window.dimension));
        let masses: Vec<f64> = volumes.zip(&heights).map(|(volume, height)| volume + height).collect();
        let best = (0..masses.len()).max_by(|&a, &b| masses[a].total_cmp(&masses[b])).unwrap_or_default();
        // Both estimates are rough, the more so in many dimensions or where the log density wanders.
        let margin = 7.0 + 3.0 * (window.dimension as f64 + levels[best].variances[0]).sqrt();
        let usual_step = median(step_sizes.iter().copied());
        let standing = |(chain, (lags, height)): (usize, &mut (usize, f64))| {
            let rise = heights[chain] - std::mem::replace(height, heights[chain]);
            let deficit = heights[best] - heights[chain];
            if masses[chain] < masses[best] - margin && (deficit > margin || step_sizes[chain] * CRAMPED < usual_step) {
                *lags += usize::from(rise < 0.25 * deficit.abs());
                if *lags >= PATIENCE { Standing::Stuck } else { Standing::Lagging }
            } else {
                *lags = 0;
                Standing::Level
            }
        };
        self.records.iter_mut().enumerate().map(standing).collect()
    }
}

/// The sum of the log scales of a diagonal metric fitted to this chain alone.
fn log_volume(trace: &Trace, dimension: usize) -> f64 {
    let [draws, gradients] = [&trace.positions, &trace.gradients].map(|table| Moments::of(table, dimension).variances);
    let log_scale = |(draws, gradients): (&f64, f64)| {
        if gradients > 0.0 { 0.25 * (draws / gradients).ln() } else { 0.5 * draws.ln() }
    };
    draws.iter().zip(gradients).map(log_scale).sum()
}
