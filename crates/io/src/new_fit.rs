//! Writes a fit. Whenever the process ends, the folder is in a state that `NewFit::reopen` can go on from.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::chain::{ChainReader, stan, write_parquet};
use crate::error::failed_to;
use crate::fit::read_run;
use crate::folder::{Claim, LOCK_FILE, draft_of, make_parent, replace_file};
use crate::run::{CHECKPOINT_FILE, CONFIG_FILE, RUN_FILE, chain_file};
use crate::{ChainWriter, Data, Destination, Fit, FitError, Format, Outcome, Run, RunSettings, StoredSource};

const MODEL_FOLDER: &str = "model";
const DATA_FILE: &str = "data.json";

/// What a run reads.
pub struct Inputs<'a> {
    /// The path and text of each of the model's files, its own first.
    pub sources: Vec<(&'a Path, &'a str)>,
    pub data: &'a Data,
    /// Initial values.
    pub starts: &'a [Data],
}

/// A fit being written. Dropping it unfinished removes what it wrote, unless there is work to keep.
pub struct NewFit {
    claim: Claim,
    /// Where files go for now: the fit's folder, or a hidden one inside the fit that this one will replace.
    working: PathBuf,
    input_paths: HashSet<PathBuf>,
    run: Run,
    is_kept: AtomicBool,
}

impl NewFit {
    /// Claims a folder and copies the inputs into it.
    pub fn create(
        destination: Destination,
        inputs: &Inputs,
        seed: u64,
        settings: RunSettings,
    ) -> Result<Self, FitError> {
        let data = Some(inputs.data).filter(|data| !data.is_empty());
        let run = Run {
            sources: place_sources(&inputs.sources)?,
            data: data.map(|_| DATA_FILE.into()),
            labels: inputs.data.labels.clone(),
            starts: (1..=inputs.starts.len()).map(|number| format!("init-{number}.json")).collect(),
            ..Run::new(seed, settings)
        };
        let mut fit = Self::begin(&destination, run)?;
        fit.input_paths = inputs.sources.iter().filter_map(|(path, _)| path.canonicalize().ok()).collect();
        for (name, (_, text)) in fit.run.input_files().zip(&inputs.sources) {
            let path = fit.working.join(name);
            make_parent(&path)?;
            fs::write(&path, text).map_err(failed_to("write", &path))?;
        }
        for (name, values) in fit.run.data.iter().chain(&fit.run.starts).zip(data.into_iter().chain(inputs.starts)) {
            let path = fit.working.join(name);
            fs::File::create(&path).and_then(|file| values.write_json(file)).map_err(failed_to("write", &path))?;
        }
        fit.save_run().map(|()| fit)
    }

    /// Claims a folder for `run`, and copies into it the inputs of the fit in `source`.
    pub fn copy_of(destination: Destination, source: &Path, run: Run) -> Result<Self, FitError> {
        let fit = Self::begin(&destination, run)?;
        for name in fit.run.input_files() {
            let path = fit.working.join(&name);
            make_parent(&path)?;
            fs::copy(source.join(&name), &path).map_err(failed_to("copy", &source.join(name)))?;
        }
        fit.save_run().map(|()| fit)
    }

    fn begin(destination: &Destination, run: Run) -> Result<Self, FitError> {
        let mut claim = Claim::new(destination)?;
        let mut working = claim.folder.clone();
        if claim.occupant.is_some() {
            settle(&mut claim)?;
            working = claim.successor();
            let _ = fs::remove_dir_all(&working);
            fs::create_dir(&working).map_err(failed_to("write in", &claim.folder))?;
        }
        let fit = Self { claim, working, input_paths: HashSet::new(), run, is_kept: false.into() };
        // Until `run.json` vouches for whole inputs, its draft marks the folder as one that may be used again.
        let draft = draft_of(&fit.working.join(RUN_FILE));
        fs::write(&draft, "").map_err(failed_to("write", &draft)).map(|()| fit)
    }

    /// Claims the fit in `folder`, or the unfinished run that was to replace it.
    pub fn reopen(folder: &Path) -> Result<Self, FitError> {
        let mut claim = Claim::of_fit(folder)?;
        settle(&mut claim)?;
        let working = if claim.successor().join(RUN_FILE).exists() { claim.successor() } else { folder.into() };
        Ok(Self { run: read_run(&working)?, claim, working, input_paths: HashSet::new(), is_kept: true.into() })
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// For what is learnt as the run goes. It is saved by [`Self::save_run`], and when the fit finishes.
    pub fn run_mut(&mut self) -> &mut Run {
        &mut self.run
    }

    /// The folder that the user knows.
    pub fn folder(&self) -> &Path {
        &self.claim.folder
    }

    /// The folder that holds this run's files for now.
    pub fn working(&self) -> &Path {
        &self.working
    }

    pub fn save_run(&self) -> Result<(), FitError> {
        let text = serde_json::to_string_pretty(&self.run).expect("a run has only string keys") + "\n";
        replace_file(&self.working.join(RUN_FILE), text.as_bytes(), self.is_kept())
    }

    /// From now on, the fit stays even if it is dropped unfinished.
    pub fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }

    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    /// Starts the file of the chain numbered `index`, from 0. Chains are CSV until the fit finishes.
    pub fn chain(&self, index: usize, columns: &[String]) -> Result<ChainWriter, FitError> {
        ChainWriter::create(self.chain_path(index, Format::Csv), &stan::chain_config(&self.run, index), columns)
    }

    /// Goes on with a chain's file after its first `rows` draws.
    pub fn chain_after(&self, index: usize, columns: &[String], rows: usize) -> Result<ChainWriter, FitError> {
        if rows == 0 {
            self.chain(index, columns)
        } else {
            ChainWriter::append(self.chain_path(index, Format::Csv), columns, rows)
        }
    }

    /// The chains written so far.
    pub fn read_back(&self) -> Result<Fit, FitError> {
        Fit::with_run(&self.working, self.run.clone(), Format::Csv)
    }

    /// Once the fit is kept, this waits for the disk.
    pub fn save_checkpoint(&self, state: &impl Serialize) -> Result<(), FitError> {
        let mut bytes = postcard::to_extend(state, Vec::new()).expect("a checkpoint is plain data");
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        replace_file(&self.working.join(CHECKPOINT_FILE), &bytes, self.is_kept())
    }

    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>, FitError> {
        let path = self.working.join(CHECKPOINT_FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(failed_to("read", &path))?,
        };
        let checked = bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        let state = checked.and_then(|(body, _)| postcard::from_bytes(body).ok());
        state.map(Some).ok_or_else(|| FitError::damaged(&path, "delete it, and the run can begin again from its seed"))
    }

    /// Makes a finished fit unfinished, so that its chains can grow.
    pub fn unfinish(&mut self) -> Result<(), FitError> {
        if self.run.outcome.is_some() && self.run.settings.format == Format::Parquet {
            let mut fit = Fit::open(&self.working)?;
            for index in 0..self.run.settings.chains {
                let mut writer = self.chain(index, &fit.columns)?;
                fit.scan(index, |row| writer.write_row(row))?;
                writer.sync()?;
            }
        }
        self.run.outcome = None;
        self.save_run()?;
        self.remove_chains(Format::Parquet);
        Ok(())
    }

    /// Completes the chains' files and records the outcome. Gives the fit's folder.
    pub fn finish(&mut self, outcome: Outcome) -> Result<PathBuf, FitError> {
        let (RunSettings { chains, draws, format, .. }, run) = (self.run.settings.clone(), &self.run);
        let seal = |index| {
            let count = draws * run.settings.nuts().map_or(1, |nuts| nuts.thin);
            ChainWriter::seal(&self.chain_path(index, Format::Csv), count, stan::FOOTER)
        };
        let convert = |index| {
            let mut source = ChainReader::new(self.chain_path(index, Format::Csv), Format::Csv);
            let names = source.header()?;
            write_parquet(&self.chain_path(index, Format::Parquet), &mut source, &names, draws, self.is_kept())
        };
        if format == Format::Csv {
            (0..chains).try_for_each(seal)?;
            let path = self.working.join(CONFIG_FILE);
            fs::write(&path, stan::fit_config(run).json()).map_err(failed_to("write", &path))?;
        } else {
            (0..chains).into_par_iter().try_for_each(convert).inspect_err(|_| self.remove_chains(Format::Parquet))?;
        }
        self.run.outcome = Some(outcome);
        self.save_run()?;
        self.keep();
        self.tidy();
        if self.working != self.claim.folder {
            self.claim.swap(&self.run, &self.input_paths)?;
        }
        Ok(self.claim.folder.clone())
    }

    /// Removes what a finished fit no longer needs.
    pub fn tidy(&self) {
        if self.run.outcome.is_some() && self.run.settings.format == Format::Parquet {
            self.remove_chains(Format::Csv);
        }
    }

    fn chain_path(&self, index: usize, format: Format) -> PathBuf {
        self.working.join(chain_file(index, format))
    }

    /// Only for a Parquet fit, which has chains in both formats for a while. Leftovers do no harm.
    fn remove_chains(&self, format: Format) {
        if self.run.settings.format == Format::Parquet {
            (0..self.run.settings.chains).for_each(|index| drop(fs::remove_file(self.chain_path(index, format))));
        }
    }
}

impl Drop for NewFit {
    fn drop(&mut self) {
        if self.is_kept() {
            return;
        }
        // The run's own error is on its way to the user, so a failure to tidy up goes unreported.
        for path in [RUN_FILE.into()].into_iter().chain(self.run.files()).map(|name| self.working.join(name)) {
            let _ = (fs::remove_file(&path), fs::remove_file(draft_of(&path)));
        }
        let _ = (fs::remove_dir_all(self.working.join(MODEL_FOLDER)), fs::remove_file(self.working.join(LOCK_FILE)));
        if self.claim.is_new || self.working != self.claim.folder {
            let _ = fs::remove_dir(&self.working);
        }
    }
}

/// Completes a swap that was interrupted.
fn settle(claim: &mut Claim) -> Result<(), FitError> {
    if let Ok(run @ Run { outcome: Some(_), .. }) = read_run(&claim.successor()) {
        claim.swap(&run, &HashSet::new())?;
        claim.occupant = Some(run);
    }
    Ok(())
}

/// Lays the sources out as they lie beneath their common folder, so that relative includes still resolve.
pub fn place_sources(sources: &[(&Path, &str)]) -> Result<Vec<StoredSource>, FitError> {
    let paths = sources.iter().map(|(path, _)| names_from_root(path)).collect::<Result<Vec<_>, _>>()?;
    let shared = |names: &Vec<String>| {
        let folders = &names[..names.len().saturating_sub(1)];
        folders.iter().zip(&paths[0]).take_while(|(a, b)| a == b).count()
    };
    let common = paths.iter().map(shared).min().unwrap_or_default();
    let place = |((original, _), names): (&(&Path, &str), &Vec<String>)| StoredSource {
        original: original.display().to_string(),
        file: format!("{MODEL_FOLDER}/{}", names[common..].join("/")),
    };
    Ok(sources.iter().zip(&paths).map(place).collect())
}

fn names_from_root(path: &Path) -> Result<Vec<String>, FitError> {
    let mut names = Vec::new();
    for component in std::path::absolute(path).map_err(failed_to("find", path))?.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    Ok(names)
}
