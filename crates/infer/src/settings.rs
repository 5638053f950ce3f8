//! What a user may choose about the sampler. The defaults choose everything during warmup.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    pub chains: usize,
    /// The first chain's random stream, from 0. The others take the next ones.
    pub first_chain: usize,
    /// Iterations per chain. `None` goes on until adaptation has settled.
    pub warmup: Option<usize>,
    /// Transitions per draw. `None` takes more than one if warmup finds that the chains mix slowly.
    pub thin: Option<usize>,
    /// `None` starts at 0.8, and rises if warmup meets divergences.
    pub target_accept: Option<f64>,
    /// From 1 to [`crate::MAX_DEPTH`].
    pub max_depth: u32,
    /// `None` weighs the gain of each against its cost.
    pub metric: Option<MetricKind>,
    /// Unconstrained starting points, which the chains take in turn. A NaN is drawn at random.
    pub starts: Vec<Vec<f64>>,
    /// Whether random starts are chosen among several, each improved by L-BFGS.
    pub searches_starts: bool,
    /// Whether a chain that is stuck in warmup is moved to where another has been.
    pub restarts: bool,
    /// Whether a step that upsets the energy is taken again in parts.
    pub splits_steps: bool,
    /// Whether warmup learns how far to centre each element of a hierarchy.
    pub recentres: bool,
    pub adaptation: Adaptation,
    /// The step size before any tuning.
    pub step_size: f64,
    /// Inverse metrics to begin with, which the chains take in turn: each a diagonal, or a whole matrix.
    pub inverse_metrics: Vec<Vec<f64>>,
}

/// What warmup tunes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adaptation {
    Everything,
    StepSize,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MetricKind {
    Diagonal,
    LowRank,
    Dense,
}

impl MetricKind {
    pub const ALL: [Self; 3] = [Self::Diagonal, Self::LowRank, Self::Dense];

    pub fn name(self) -> &'static str {
        match self {
            Self::Diagonal => "diagonal",
            Self::LowRank => "low-rank",
            Self::Dense => "dense",
        }
    }
}

impl Settings {
    pub(crate) fn learns_centring(&self) -> bool {
        self.recentres && self.has_windows()
    }

    /// Whether warmup is long enough to learn more than a step size.
    pub(crate) fn has_windows(&self) -> bool {
        self.adaptation == Adaptation::Everything
            && self.warmup.is_none_or(|warmup| warmup >= crate::warmup::SHORTEST_WITH_A_METRIC)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 0,
            chains: 4,
            first_chain: 0,
            warmup: None,
            thin: None,
            target_accept: None,
            max_depth: 10,
            metric: None,
            starts: Vec::new(),
            searches_starts: true,
            restarts: true,
            splits_steps: true,
            recentres: true,
            adaptation: Adaptation::Everything,
            step_size: 1.0,
            inverse_metrics: Vec::new(),
        }
    }
}
