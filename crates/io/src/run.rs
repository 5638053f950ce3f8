//! `run.json`: how a fit was made and how it went.

use serde::{Deserialize, Serialize};

use crate::{Approximation, Labels, Optimum};

pub const FORMAT_VERSION: u32 = 1;
pub const MAX_CHAINS: usize = 512;
pub(crate) const FORMAT: &str = "ppl-fit";
pub(crate) const RUN_FILE: &str = "run.json";
pub(crate) const CHECKPOINT_FILE: &str = "checkpoint.bin";
/// CmdStanPy looks for this name beside the first chain.
pub(crate) const CONFIG_FILE: &str = "chain-1_config.json";
/// Where a run works until it can replace a fit.
pub(crate) const SUCCESSOR_FOLDER: &str = ".new";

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
    /// The copies of the files of initial values.
    #[serde(default)]
    pub starts: Vec<String>,
    #[serde(default)]
    pub parameters: Vec<Declaration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approximation: Option<Approximation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub optimum: Option<Optimum>,
    /// What those two found that is worth knowing, but no reason for doubt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// For a merged fit, the runs that it joins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<RunSettings>,
    /// Set by the reader of an unfinished fit.
    #[serde(skip)]
    pub shortfall: Option<Shortfall>,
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
    pub format: Format,
    /// The random stream of each chain, if they are not 1, 2, 3, ...
    pub chain_ids: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Csv,
    Parquet,
}

/// Draws in all chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub saved: usize,
    pub wanted: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Method {
    Nuts(NutsSettings),
    Vi,
    Laplace,
    Optimize,
    /// Read from CmdStan's files, and not NUTS.
    #[serde(skip)]
    Imported,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NutsSettings {
    pub warmup: usize,
    pub target_accept: f64,
    pub max_depth: u32,
    pub thin: usize,
    pub until_ess: Option<usize>,
    /// The draws per chain that were asked for, which `until_ess` may exceed.
    pub least_draws: usize,
}

impl RunSettings {
    pub fn new(method: Method, chains: usize, draws: usize, options: Vec<String>) -> Self {
        Self {
            method,
            chains,
            draws,
            threads: rayon::current_num_threads(),
            options,
            save: None,
            format: Format::Csv,
            chain_ids: None,
        }
    }

    /// The random stream of the chain numbered `index`, from 0. Streams count from 1.
    pub fn chain_id(&self, index: usize) -> usize {
        self.chain_ids.as_ref().and_then(|ids| ids.get(index).copied()).unwrap_or(index + 1)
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
            Self::Imported => &[],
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
pub(crate) fn chain_file(index: usize, format: Format) -> String {
    format!("chain-{}.{}", index + 1, if format == Format::Csv { "csv" } else { "parquet" })
}

impl Run {
    /// A run that has not begun, and has no inputs.
    pub(crate) fn new(seed: u64, settings: RunSettings) -> Self {
        Self {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            ppl_version: env!("CARGO_PKG_VERSION").into(),
            seed,
            settings,
            sources: Vec::new(),
            data: None,
            labels: Labels::default(),
            starts: Vec::new(),
            parameters: Vec::new(),
            tuning: None,
            approximation: None,
            optimum: None,
            notes: Vec::new(),
            parts: Vec::new(),
            shortfall: None,
            outcome: None,
        }
    }

    /// Every file but `run.json` that the fit may have.
    pub(crate) fn files(&self) -> impl Iterator<Item = String> {
        let chains = 0..self.settings.chains.min(MAX_CHAINS);
        let chains = chains.flat_map(|index| [Format::Csv, self.settings.format].map(|it| chain_file(index, it)));
        self.input_files().chain(chains).chain([CONFIG_FILE, CHECKPOINT_FILE].map(String::from))
    }

    /// Those of them that it has once it is finished.
    pub(crate) fn finished_files(&self) -> impl Iterator<Item = String> {
        let RunSettings { chains, format, .. } = self.settings;
        let config = (format == Format::Csv).then_some(CONFIG_FILE);
        let checkpoint = (self.settings.nuts().is_some() && self.parts.is_empty()).then_some(CHECKPOINT_FILE);
        let chains = (0..chains.min(MAX_CHAINS)).map(move |index| chain_file(index, format));
        self.input_files().chain(chains).chain(config.into_iter().chain(checkpoint).map(String::from))
    }

    /// The copies of the model's files, its data and its initial values, relative to the fit.
    pub fn input_files(&self) -> impl Iterator<Item = String> {
        self.sources.iter().map(|source| source.file.clone()).chain(self.data.clone()).chain(self.starts.clone())
    }
}
