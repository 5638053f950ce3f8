//! Fits that run no Markov chain: variational inference, the Laplace approximation and the mode.
//! See `docs/approximations.md`.

mod check;
mod curvature;
mod flaws;
mod gaussian;
mod mixture;
mod optimum;
mod pathfinder;
mod paths;
mod refine;
mod survey;
mod tails;
mod trial;
mod variational;
mod workers;

pub use check::Approximation;
pub use flaws::{Flaw, FlawKind};
pub use mixture::Draws;
pub use optimum::{Optimum, optimize};
pub use variational::variational;

/// The most coordinates that [`Family::FullRank`] takes, and for which a mode's whole Hessian is found.
pub const MAX_DENSE: usize = 1500;

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    pub draws: usize,
    /// `None` is dense in few dimensions, and a diagonal with a low-rank part in many.
    pub family: Option<Family>,
    /// L-BFGS paths. `None` takes fewer where gradients are costly.
    pub paths: Option<usize>,
    /// The paths take these in turn. NaN is filled at random.
    pub starts: Vec<Vec<f64>>,
    pub recentres: bool,
    /// Whether to resample by importance, where Pareto k allows. `None` does so unless gradients are costly.
    pub resamples: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, draws: 4000, family: None, paths: None, starts: Vec::new(), recentres: true, resamples: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    MeanField,
    LowRank,
    FullRank,
    Pathfinder,
}

impl Family {
    pub const ALL: [Self; 4] = [Self::MeanField, Self::LowRank, Self::FullRank, Self::Pathfinder];

    pub fn name(self) -> &'static str {
        match self {
            Self::MeanField => "mean-field",
            Self::LowRank => "low-rank",
            Self::FullRank => "full-rank",
            Self::Pathfinder => "pathfinder",
        }
    }
}

/// A mode other than the one that was fitted.
#[derive(Clone, Debug)]
pub struct Rival {
    /// The centres of the fitted mode and of this one.
    pub centres: [Vec<f64>; 2],
    /// The coordinate that tells them apart best.
    pub coordinate: usize,
    /// The log of its mass, or for an [`Optimum`] of its height, relative to the fitted one's.
    pub log_ratio: f64,
}

/// Hears the number of evaluations so far.
pub type Progress<'a> = &'a (dyn Fn(u64) + Sync);
