//! `run.json`: how a fit was made and how it went.

use serde::{Deserialize, Serialize};

use crate::Labels;

pub const FORMAT_VERSION: u32 = 1;
pub(crate) const FORMAT: &str = "ppl-fit";
pub(crate) const RUN_FILE: &str = "run.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub format: String,
    pub format_version: u32,
    pub ppl_version: String,
    pub seed: u64,
    pub settings: RunSettings,
    /// The model first, then the files that it includes.
    pub sources: Vec<StoredSource>,
    /// The name of the file in the fit that holds the data.
    pub data: Option<String>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default)]
    pub parameters: Vec<Declaration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// Absent until the run has finished.
    #[serde(flatten)]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    #[serde(flatten)]
    pub method: Method,
    pub chains: usize,
    /// Per chain.
    pub draws: usize,
    pub threads: usize,
    /// The options that overrode an automatic choice.
    pub options: Vec<String>,
    /// The variables that are saved beside the parameters, if not all.
    pub save: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Method {
    Nuts(NutsSettings),
    Vi,
    Laplace,
    Optimize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NutsSettings {
    pub warmup: usize,
    pub target_accept: f64,
    pub max_depth: u32,
    pub thin: usize,
    pub until_ess: Option<usize>,
}

impl RunSettings {
    pub fn new(method: Method, chains: usize, draws: usize, options: Vec<String>) -> Self {
        Self { method, chains, draws, threads: rayon::current_num_threads(), options, save: None }
    }

    pub fn nuts(&self) -> Option<&NutsSettings> {
        if let Method::Nuts(nuts) = &self.method { Some(nuts) } else { None }
    }
}

impl Method {
    /// The columns that come before the model's.
    pub fn columns(&self) -> &'static [&'static str] {
        match self {
            Self::Nuts(_) => &crate::SAMPLER_COLUMNS,
            Self::Vi | Self::Laplace => &["lp__", "log_p__", "log_g__"],
            Self::Optimize => &["lp__"],
        }
    }
}

/// Where a parameter is declared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub file: String,
    pub line: usize,
}

/// What warmup arrived at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub settled: bool,
    pub metric: String,
    pub rank: usize,
    pub restarts: Vec<Restart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    /// From 1.
    pub chain: usize,
    pub iteration: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSource {
    /// Where the file was read from.
    pub original: String,
    /// Its copy, relative to the fit.
    pub file: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub timings: Timings,
    pub gradient_evaluations: u64,
    /// For NUTS only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub divergences: Option<usize>,
    /// Draws in which the generated quantities were rejected.
    pub rejected_outputs: usize,
    pub verdict: Verdict,
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub load_seconds: f64,
    pub compile_seconds: f64,
    pub sample_seconds: f64,
    pub summary_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
}

/// The name of the chain numbered `index`, from 0.
pub(crate) fn chain_file(index: usize) -> String {
    format!("chain-{}.csv", index + 1)
}

impl Run {
    /// The copies of the model's files and of its data, relative to the fit.
    pub(crate) fn input_files(&self) -> impl Iterator<Item = String> {
        self.sources.iter().map(|source| source.file.clone()).chain(self.data.clone())
    }
}
