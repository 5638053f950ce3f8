//! A run as CmdStan would record it, and CmdStan's record as a run.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use crate::run::chain_file;
use crate::{CmdStanConfig, Format, Method, NutsSettings, Run, RunSettings, SAMPLER_COLUMNS};

/// CmdStanPy wants two lines of comment after the draws. Without times, the same seed gives the same file.
pub const FOOTER: &str = "# \n# The timings are in run.json.\n";

/// The record in the file of the chain numbered `index`, from 0.
pub fn chain_config(run: &Run, index: usize) -> CmdStanConfig {
    let stem = run.sources.first().and_then(|source| Path::new(&source.file).file_stem());
    let (mut config, settings) = (CmdStanConfig::new(&stem.unwrap_or_default().to_string_lossy()), &run.settings);
    match &settings.method {
        Method::Nuts(nuts) => {
            config.set("sample.num_samples", settings.draws * nuts.thin);
            config.set("sample.num_warmup", nuts.warmup);
            config.set("sample.thin", nuts.thin);
            config.set("sample.adapt.delta", nuts.target_accept);
            config.set("sample.hmc.nuts.max_depth", nuts.max_depth);
            if run.tuning.as_ref().is_some_and(|tuning| tuning.rank > 0) {
                config.set("sample.hmc.metric", "dense_e");
            }
        }
        Method::Optimize => {
            config.set("method", "optimize");
            config.set("optimize.jacobian", settings.options.iter().any(|option| option == "--jacobian"));
        }
        // Readers would drop the first row of `variational`, and look for another file beside `laplace`.
        _ => {
            config.set("sample.num_samples", settings.draws);
            config.set("sample.num_warmup", 0);
            config.set("sample.adapt.engaged", false);
            config.set("sample.algorithm", "fixed_param");
        }
    }
    config.set("id", settings.chain_id(index));
    config.set("random.seed", run.seed);
    config.set("output.file", chain_file(index, Format::Csv));
    config
}

/// The record of all chains, from which CmdStanPy finds their files.
pub fn fit_config(run: &Run) -> CmdStanConfig {
    let mut config = chain_config(run, 0);
    let files: Vec<_> = (0..run.settings.chains).map(|index| chain_file(index, Format::Csv)).collect();
    config.set("sample.num_chains", files.len());
    config.set("output.file", files.join(","));
    config.set("output.sig_figs", 17);
    config
}

/// What the comments of a CmdStan file say of its run.
pub struct Imported {
    pub run: Run,
    /// The rows before the draws.
    pub skipped: usize,
    /// The draws that a finished file has, if that is known.
    pub expected: Option<usize>,
}

pub fn import(comments: &HashMap<String, String>, columns: &[String]) -> Imported {
    fn number<T: FromStr>(comments: &HashMap<String, String>, name: &str) -> Option<T> {
        comments.get(name)?.parse().ok()
    }
    let is = |name: &str, values: &[&str]| comments.get(name).is_some_and(|value| values.contains(&value.as_str()));
    let (warmup, thin) =
        (number(comments, "num_warmup").unwrap_or(0usize), number(comments, "thin").unwrap_or(1).max(1));
    let method = if columns.iter().take(SAMPLER_COLUMNS.len()).eq(SAMPLER_COLUMNS) {
        let (target_accept, max_depth) =
            (number(comments, "delta").unwrap_or(0.8), number(comments, "max_depth").unwrap_or(10));
        Method::Nuts(NutsSettings { warmup, target_accept, max_depth, thin, ..NutsSettings::default() })
    } else {
        Method::Imported
    };
    let has_warmup = is("save_warmup", &["1", "true"]) && !is("algorithm", &["fixed_param"]);
    // The first row of a variational fit is its mean.
    let skipped = if has_warmup { warmup.div_ceil(thin) } else { is("method", &["variational"]).into() };
    let run = Run::new(number(comments, "seed").unwrap_or(0), RunSettings::new(method, 0, 0, Vec::new()));
    Imported { run, skipped, expected: number::<usize>(comments, "num_samples").map(|count| count.div_ceil(thin)) }
}
