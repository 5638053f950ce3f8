//! What `run.json` records of a fit that ran no Markov chain.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approximation {
    pub family: String,
    pub rank: usize,
    /// 1 without minibatches.
    pub batches: usize,
    pub elbo: f64,
    pub elbo_error: f64,
    pub log_evidence: f64,
    /// `None` is infinite.
    pub pareto_k: Option<f64>,
    /// Whether `pareto_k` and the weights are those of draws with heavier tails than the Gaussian's.
    pub widened: bool,
    pub checked_draws: usize,
    pub effective_draws: f64,
    pub resampled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optimum {
    pub objective: Objective,
    pub log_density: f64,
    pub free_parameters: usize,
    /// These two are for the likelihood only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observations: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bic: Option<f64>,
    /// One for each column of the fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standard_errors: Vec<Option<f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    Posterior,
    UnconstrainedPosterior,
    Likelihood,
}
