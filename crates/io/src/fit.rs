//! Reads a fit back, or CmdStan's files as a fit.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use crate::chain::{ChainReader, Lines, stan};
use crate::error::failed_to;
use crate::run::{FORMAT, RUN_FILE, SUCCESSOR_FOLDER, chain_file};
use crate::{FORMAT_VERSION, FitError, Format, Run, SAMPLER_COLUMNS, Shortfall};

pub struct Fit {
    pub run: Run,
    /// The method's columns, then the model's.
    pub columns: Vec<String>,
    chains: Vec<ChainReader>,
}

/// Some columns of every draw: for each chain, a row-major table.
pub struct Block {
    pub columns: Range<usize>,
    pub chains: Vec<Vec<f64>>,
}

impl Fit {
    /// Opens a finished fit. Damage among the draws shows when they are read.
    pub fn open(folder: &Path) -> Result<Self, FitError> {
        let run = read_settled_run(folder)?;
        if run.outcome.is_none() {
            return Err(FitError::Unfinished(folder.into()));
        }
        let format = run.settings.format;
        Self::with_run(folder, run, format)
    }

    /// Opens a fit, finished or not. An unfinished one is cut down to chains of one length, and has a `shortfall`.
    pub fn open_so_far(folder: &Path) -> Result<Self, FitError> {
        let mut run = read_settled_run(folder)?;
        if run.outcome.is_some() {
            return Self::open(folder);
        }
        let paths = (0..run.settings.chains).map(|index| folder.join(chain_file(index, Format::Csv)));
        let chains = paths.take_while(|path| path.exists()).map(|path| ChainReader::new(path, Format::Csv)).collect();
        let wanted = run.settings.chains.saturating_mul(run.settings.draws);
        let (chains, saved) = even_out(chains, &mut run)?;
        if saved == 0 {
            return Err(FitError::NoDraws(folder.into()));
        }
        run.shortfall = Some(Shortfall { saved, wanted });
        Self::with_chains(run, chains)
    }

    /// Opens files of Stan CSV, at least one, as the chains of a fit. Warmup is left out.
    pub fn import(paths: &[PathBuf]) -> Result<Self, FitError> {
        Self::import_rows(paths, true)
    }

    /// Opens one file of Stan CSV, with any rows that come before its draws.
    pub fn import_every_row(path: &Path) -> Result<Self, FitError> {
        Self::import_rows(&[path.into()], false)
    }

    fn import_rows(paths: &[PathBuf], only_draws: bool) -> Result<Self, FitError> {
        let (mut chains, mut first, mut wanted) = (Vec::new(), None, 0usize);
        for path in paths {
            let mut lines = Lines::open(path)?;
            let columns = lines.header()?;
            if !(lines.settings.contains_key("method") || columns.iter().any(|name| name.ends_with("__"))) {
                return Err(FitError::NotStanCsv(path.clone()));
            }
            let stan::Imported { run, skipped, expected } = stan::import(&lines.settings, &columns);
            if first.get_or_insert_with(|| (run, columns.clone())).1 != columns {
                let difference = "their columns differ".into();
                return Err(FitError::Mismatch { first: paths[0].clone(), other: path.clone(), difference });
            }
            wanted = wanted.saturating_add(expected.unwrap_or_default());
            chains.push_mut(ChainReader::new(path.clone(), Format::Csv)).skipped = if only_draws { skipped } else { 0 };
        }
        let (mut run, columns) = first.expect("there is at least one path");
        let (chains, saved) = even_out(chains, &mut run)?;
        if saved == 0 {
            return Err(FitError::damaged(&paths[0], "it has no draws"));
        }
        let wanted = wanted.max(saved);
        run.shortfall = (run.settings.chains * run.settings.draws < wanted).then_some(Shortfall { saved, wanted });
        Ok(Self { run, columns, chains })
    }

    pub(crate) fn with_run(folder: &Path, run: Run, format: Format) -> Result<Self, FitError> {
        if run.settings.chains == 0 || run.settings.draws == 0 {
            return Err(FitError::damaged(&folder.join(RUN_FILE), "it lists no draws"));
        }
        let chains =
            (0..run.settings.chains).map(|index| ChainReader::new(folder.join(chain_file(index, format)), format));
        Self::with_chains(run, chains)
    }

    fn with_chains(run: Run, readers: impl IntoIterator<Item = ChainReader>) -> Result<Self, FitError> {
        let (mut chains, mut columns, own) = (Vec::new(), None, run.settings.method.columns());
        for chain in readers {
            let header = chain.header()?;
            if header.is_empty() || !header.iter().take(own.len()).eq(own) {
                return Err(FitError::damaged(
                    &chain.path,
                    format!("its header does not start with {}", own.join(",")),
                ));
            }
            if *columns.get_or_insert_with(|| header.clone()) != header {
                return Err(FitError::damaged(&chain.path, "its columns differ from the first chain's"));
            }
            chains.push(chain);
        }
        Ok(Self { run, columns: columns.unwrap_or_default(), chains })
    }

    /// Reads all columns in order, about `budget` bytes at a time, with chains on rayon's current pool.
    /// The first block holds at least the method's columns.
    pub fn blocks(self, budget: usize) -> impl Iterator<Item = Result<Block, FitError>> {
        let end = self.columns.len();
        self.blocks_before(end, budget)
    }

    /// The same, for the columns before `end`.
    pub fn blocks_before(self, end: usize, budget: usize) -> impl Iterator<Item = Result<Block, FitError>> {
        let Self { run, columns: names, mut chains } = self;
        let width = (budget / size_of::<f64>() / chains.len() / run.settings.draws).max(SAMPLER_COLUMNS.len());
        (0..end).step_by(width).map(move |start| {
            let columns = start..end.min(start + width);
            let tables: Vec<_> =
                chains.par_iter_mut().map(|chain| chain.read(&names, columns.clone(), run.settings.draws)).collect();
            Ok(Block { columns, chains: tables.into_iter().collect::<Result<_, _>>()? })
        })
    }

    /// Hands `visit` each row of the chain numbered `index`, from 0.
    pub fn scan<E: From<FitError>>(
        &mut self,
        index: usize,
        mut visit: impl FnMut(&[f64]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.chains[index].scan(&self.columns, 0..self.columns.len(), self.run.settings.draws, &mut visit)
    }
}

/// Keeps the chains, and the length, that give the most draws. Also gives the number of draws in all the files.
fn even_out(chains: Vec<ChainReader>, run: &mut Run) -> Result<(Vec<ChainReader>, usize), FitError> {
    let count = |chain: &ChainReader| {
        Ok(Lines::open(&chain.path)?.skip(usize::MAX)?.saturating_sub(chain.skipped.saturating_add(1)))
    };
    let lengths = chains.par_iter().map(count).collect::<Result<Vec<usize>, FitError>>()?;
    let reaching = |draws: usize| lengths.iter().filter(|&&length| length >= draws).count();
    let draws =
        lengths.iter().copied().max_by_key(|&draws| (draws * reaching(draws), reaching(draws))).unwrap_or_default();
    (run.settings.chains, run.settings.draws) = (reaching(draws), draws);
    let mut kept: Vec<_> = chains.into_iter().zip(&lengths).filter(|it| *it.1 >= draws).map(|it| it.0).collect();
    kept.iter_mut().for_each(|chain| chain.is_open_ended = true);
    Ok((kept, lengths.iter().sum()))
}

/// Refuses a fit whose files are being swapped for those of another.
fn read_settled_run(folder: &Path) -> Result<Run, FitError> {
    fs::metadata(folder).map_err(failed_to("open", folder))?;
    if read_run(&folder.join(SUCCESSOR_FOLDER)).is_ok_and(|run| run.outcome.is_some()) {
        return Err(FitError::Unfinished(folder.into()));
    }
    read_run(folder)
}

impl Run {
    pub fn read(folder: &Path) -> Result<Self, FitError> {
        read_run(folder)
    }
}

pub(crate) fn read_run(folder: &Path) -> Result<Run, FitError> {
    let path = folder.join(RUN_FILE);
    if !path.is_file() {
        return Err(FitError::NotAFit(folder.into()));
    }
    let bytes = fs::read(&path).map_err(failed_to("read", &path))?;
    let invalid = |error: serde_json::Error| FitError::damaged(&path, error.to_string());
    let fields: Value = serde_json::from_slice(&bytes).map_err(invalid)?;
    if fields["format"] != FORMAT {
        return Err(FitError::NotAFit(folder.into()));
    }
    if fields["format_version"] != FORMAT_VERSION {
        return Err(FitError::Version { path: folder.into(), version: fields["format_version"].to_string() });
    }
    if fields.get("verdict").is_some() {
        // As part of a run, a damaged outcome would pass for an absent one.
        serde_json::from_slice::<crate::Outcome>(&bytes).map_err(invalid)?;
    }
    let run: Run = serde_json::from_slice(&bytes).map_err(invalid)?;
    let outside = run.input_files().find(|name| !stays_inside(name.as_ref()));
    match outside {
        Some(name) => Err(FitError::damaged(&path, format!("it lists `{name}`, which is outside the fit"))),
        None => Ok(run),
    }
}

/// Whether a relative path cannot lead out of its folder.
pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, std::path::Component::Normal(_)))
}
