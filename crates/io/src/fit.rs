//! Reads a fit back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use crate::run::{FORMAT, RUN_FILE, chain_file};
use crate::{FORMAT_VERSION, Run, SAMPLER_COLUMNS};

#[derive(Debug, thiserror::Error)]
pub enum FitError {
    #[error("cannot {action} `{path}`: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is already a fit in `{0}`")]
    Exists(PathBuf),
    #[error("`{0}` exists and is not a fit, so it will not be replaced")]
    Occupied(PathBuf),
    #[error("`{0}` is not a fit: a fit is a folder with a `run.json` that ppl wrote")]
    NotAFit(PathBuf),
    #[error("the fit in `{0}` is unfinished: its run is still going, or was interrupted")]
    Unfinished(PathBuf),
    #[error("the fit in `{path}` has format version {version}, but this ppl reads version {FORMAT_VERSION}")]
    Version { path: PathBuf, version: String },
    #[error("`{path}` is damaged: {problem}")]
    Damaged { path: PathBuf, problem: String },
}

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
        fs::metadata(folder).map_err(failed_to("open", folder))?;
        let run = read_run(folder)?;
        if run.outcome.is_none() {
            return Err(FitError::Unfinished(folder.into()));
        }
        Self::with_run(folder, run)
    }

    pub(crate) fn with_run(folder: &Path, run: Run) -> Result<Self, FitError> {
        let (mut chains, mut first_header) = (Vec::new(), None);
        for index in 0..run.settings.chains {
            let path = folder.join(chain_file(index));
            let header = String::from_utf8_lossy(Lines::open(&path)?.next()?.unwrap_or_default()).into_owned();
            let own = run.settings.method.columns();
            if !header.split(',').take(own.len()).eq(own.iter().copied()) {
                return Err(damaged(&path, format!("its header does not start with {}", own.join(","))));
            }
            if *first_header.get_or_insert_with(|| header.clone()) != header {
                return Err(damaged(&path, "its columns differ from the first chain's".into()));
            }
            chains.push(ChainReader { path, cursors: Vec::new() });
        }
        let Some(header) = first_header.filter(|_| run.settings.draws > 0) else {
            return Err(damaged(&folder.join(RUN_FILE), "it lists no draws".into()));
        };
        Ok(Self { run, columns: header.split(',').map(String::from).collect(), chains })
    }

    /// Reads all columns in order, about `budget` bytes at a time, with chains on rayon's current pool.
    /// The first block holds at least the method's columns.
    pub fn blocks(self, budget: usize) -> impl Iterator<Item = Result<Block, FitError>> {
        let Self { run, columns: names, mut chains } = self;
        let width = (budget / size_of::<f64>() / chains.len() / run.settings.draws).max(SAMPLER_COLUMNS.len());
        (0..names.len()).step_by(width).map(move |start| {
            let columns = start..names.len().min(start + width);
            let tables: Vec<_> =
                chains.par_iter_mut().map(|chain| chain.read(&names, columns.clone(), run.settings.draws)).collect();
            Ok(Block { columns, chains: tables.into_iter().collect::<Result<_, _>>()? })
        })
    }
}

pub(crate) fn read_run(folder: &Path) -> Result<Run, FitError> {
    let path = folder.join(RUN_FILE);
    if !path.is_file() {
        return Err(FitError::NotAFit(folder.into()));
    }
    let bytes = fs::read(&path).map_err(failed_to("read", &path))?;
    let invalid = |error: serde_json::Error| damaged(&path, error.to_string());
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
    serde_json::from_slice(&bytes).map_err(invalid)
}

struct ChainReader {
    path: PathBuf,
    /// Where the previous block stopped in each row, so that no number is parsed twice.
    cursors: Vec<usize>,
}

impl ChainReader {
    fn read(&mut self, names: &[String], columns: Range<usize>, draws: usize) -> Result<Vec<f64>, FitError> {
        let mut lines = Lines::open(&self.path)?;
        lines.next()?;
        let (mut values, mut row) = (Vec::new(), 0);
        while let Some(line) = lines.next()? {
            if row == self.cursors.len() {
                self.cursors.push(0);
            }
            if let Err(problem) = read_cells(line, &mut self.cursors[row], names, columns.clone(), &mut values) {
                return Err(damaged(&self.path, format!("line {} {problem}", lines.number)));
            }
            row += 1;
        }
        if row != draws {
            return Err(damaged(&self.path, format!("it has {row} draws, but `{RUN_FILE}` says {draws}")));
        }
        Ok(values)
    }
}

fn read_cells(
    line: &[u8],
    cursor: &mut usize,
    names: &[String],
    columns: Range<usize>,
    values: &mut Vec<f64>,
) -> Result<(), String> {
    let miscount = || format!("has {} values for {} columns", line.split(|&byte| byte == b',').count(), names.len());
    for column in columns {
        let rest = line.get(*cursor..).ok_or_else(miscount)?;
        match fast_float2::parse_partial(rest) {
            Ok((value, length)) if rest.get(length).is_none_or(|&next| next == b',') => {
                values.push(value);
                *cursor += length + 1;
            }
            _ => return Err(format!("has no number for `{}`", names[column])),
        }
        if column + 1 == names.len() && *cursor <= line.len() {
            return Err(miscount());
        }
    }
    Ok(())
}

/// The lines of a chain's file that are neither comments nor blank.
struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    line: Vec<u8>,
    number: usize,
}

impl<'a> Lines<'a> {
    fn open(path: &'a Path) -> Result<Self, FitError> {
        let file = File::open(path).map_err(failed_to("read", path))?;
        Ok(Self { path, reader: BufReader::with_capacity(1 << 16, file), line: Vec::new(), number: 0 })
    }

    fn next(&mut self) -> Result<Option<&[u8]>, FitError> {
        loop {
            self.line.clear();
            self.number += 1;
            if self.reader.read_until(b'\n', &mut self.line).map_err(failed_to("read", self.path))? == 0 {
                return Ok(None);
            }
            if self.line.starts_with(b"#") || self.line.trim_ascii().is_empty() {
                continue;
            }
            if !self.line.ends_with(b"\n") {
                return Err(damaged(self.path, format!("line {} is cut short", self.number)));
            }
            return Ok(Some(self.line.trim_ascii()));
        }
    }
}

fn damaged(path: &Path, problem: String) -> FitError {
    FitError::Damaged { path: path.into(), problem }
}

pub(crate) fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FitError {
    move |cause| FitError::Io { action, path: path.into(), cause }
}
