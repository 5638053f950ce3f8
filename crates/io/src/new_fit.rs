//! Makes a fit's folder, without harm to whatever is there already.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::fit::{failed_to, read_run};
use crate::run::{FORMAT, RUN_FILE, chain_file};
use crate::{ChainWriter, Data, FORMAT_VERSION, FitError, Outcome, Run, RunSettings, StoredSource};

const MODEL_FOLDER: &str = "model";
const RUN_DRAFT: &str = ".run.json";
const DATA_FILE: &str = "data.json";

pub enum Destination<'a> {
    /// With `replace`, a fit that is there already gives way once the new one has finished.
    Folder { path: &'a Path, replace: bool },
    /// The first of `NAME`, `NAME-2`, `NAME-3`, ... that is free.
    FreeName(&'a Path),
}

/// What a run reads.
pub struct Inputs<'a> {
    /// The path and text of each of the model's files, its own first.
    pub sources: Vec<(&'a Path, &'a str)>,
    pub data: &'a Data,
}

/// A fit being written. Dropping it unfinished removes what it wrote.
pub struct NewFit {
    folder: PathBuf,
    /// Where files go for now: `folder`, or a hidden folder inside the fit that this one will replace.
    working: PathBuf,
    owns_working: bool,
    replaced: Option<Run>,
    input_paths: HashSet<PathBuf>,
    run: Run,
    is_finished: bool,
}

impl NewFit {
    /// Claims a folder and copies the inputs into it.
    pub fn create(
        destination: Destination,
        inputs: &Inputs,
        seed: u64,
        settings: RunSettings,
    ) -> Result<Self, FitError> {
        let run = Run {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            ppl_version: env!("CARGO_PKG_VERSION").into(),
            seed,
            settings,
            sources: place_sources(&inputs.sources)?,
            data: (!inputs.data.is_empty()).then(|| DATA_FILE.into()),
            labels: inputs.data.labels.clone(),
            parameters: Vec::new(),
            tuning: None,
            outcome: None,
        };
        let (folder, is_new) = claim(&destination)?;
        let replaced = if is_new { None } else { occupant(&folder, &destination)? };
        let mut working = folder.clone();
        if replaced.is_some() {
            let hidden = tempfile::Builder::new().prefix(".new-").tempdir_in(&folder);
            working = hidden.map_err(failed_to("write in", &folder))?.keep();
        }
        let input_paths = inputs.sources.iter().filter_map(|(path, _)| path.canonicalize().ok()).collect();
        let owns_working = is_new || replaced.is_some();
        let fit = Self { folder, working, owns_working, replaced, input_paths, run, is_finished: false };
        fit.write_run(&fit.working)?;
        for (name, (_, text)) in fit.run.input_files().zip(&inputs.sources) {
            let path = fit.working.join(name);
            make_parent(&path)?;
            fs::write(&path, text).map_err(failed_to("write", &path))?;
        }
        if let Some(path) = fit.run.data.as_ref().map(|name| fit.working.join(name)) {
            fs::File::create(&path).and_then(|file| inputs.data.write_json(file)).map_err(failed_to("write", &path))?;
        }
        Ok(fit)
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// For what is learnt as the run goes. It is saved when the fit finishes.
    pub fn run_mut(&mut self) -> &mut Run {
        &mut self.run
    }

    /// Starts the file of the chain numbered `index`, from 0.
    pub fn chain(&self, index: usize, columns: &[String]) -> Result<ChainWriter, FitError> {
        ChainWriter::create(self.working.join(chain_file(index)), columns)
    }

    /// The chains written so far.
    pub fn read_back(&self) -> Result<crate::Fit, FitError> {
        crate::Fit::with_run(&self.working, self.run.clone())
    }

    /// Records the outcome, and returns the fit's folder.
    pub fn finish(mut self, outcome: Outcome) -> Result<PathBuf, FitError> {
        if let Some(old) = &self.replaced {
            // While the files are a mixture of old and new, the fit reads as unfinished.
            self.write_run(&self.folder)?;
            self.is_finished = true;
            self.take_place_of(old)?;
        }
        self.run.outcome = Some(outcome);
        self.write_run(&self.folder)?;
        self.is_finished = true;
        Ok(self.folder.clone())
    }

    /// Swaps the fit's own files only: anything else in its folder is the user's.
    fn take_place_of(&self, old: &Run) -> Result<(), FitError> {
        let old_chains = (0..old.settings.chains).map(chain_file).take_while(|name| self.folder.join(name).exists());
        let folder = self.folder.canonicalize().map_err(failed_to("find", &self.folder))?;
        for name in old.input_files().chain(old_chains) {
            let Ok(path) = folder.join(name).canonicalize() else { continue };
            if path.starts_with(&folder) && path.is_file() && !self.input_paths.contains(&path) {
                fs::remove_file(&path).map_err(failed_to("remove", &path))?;
            }
        }
        for name in self.files().collect::<HashSet<_>>() {
            let path = self.folder.join(&name);
            make_parent(&path)?;
            fs::rename(self.working.join(name), &path).map_err(failed_to("replace", &path))?;
        }
        fs::remove_dir_all(&self.working).map_err(failed_to("remove", &self.working))
    }

    fn files(&self) -> impl Iterator<Item = String> {
        self.run.input_files().chain((0..self.run.settings.chains).map(chain_file))
    }

    fn write_run(&self, folder: &Path) -> Result<(), FitError> {
        let (draft, path) = (folder.join(RUN_DRAFT), folder.join(RUN_FILE));
        let text = serde_json::to_string_pretty(&self.run).expect("a run has only string keys") + "\n";
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, &path)).map_err(failed_to("write", &path))
    }
}

impl Drop for NewFit {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        // The run's own error is on its way to the user, so a failure to tidy up goes unreported.
        for name in self.files().chain([RUN_FILE.into(), RUN_DRAFT.into()]) {
            let _ = fs::remove_file(self.working.join(name));
        }
        let _ = fs::remove_dir_all(self.working.join(MODEL_FOLDER));
        if self.owns_working {
            let _ = fs::remove_dir(&self.working);
        }
    }
}

/// The fit's folder, and whether this call made it.
fn claim(destination: &Destination) -> Result<(PathBuf, bool), FitError> {
    let (Destination::Folder { path, .. } | Destination::FreeName(path)) = *destination;
    make_parent(path)?;
    let (mut folder, mut number) = (path.to_owned(), 1);
    loop {
        match (fs::create_dir(&folder), destination) {
            (Ok(()), _) => return Ok((folder, true)),
            (Err(error), _) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed_to("create", &folder)(error));
            }
            (Err(_), Destination::Folder { .. }) => return Ok((folder, false)),
            (Err(_), Destination::FreeName(_)) => {
                number += 1;
                folder = path.into();
                folder.as_mut_os_string().push(format!("-{number}"));
            }
        }
    }
}

/// The fit to be replaced in an existing `folder`, or `None` if the folder is empty.
fn occupant(folder: &Path, destination: &Destination) -> Result<Option<Run>, FitError> {
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        return Ok(None);
    }
    match (read_run(folder), destination) {
        (Ok(run), Destination::Folder { replace: true, .. }) => Ok(Some(run)),
        (Ok(_), _) => Err(FitError::Exists(folder.into())),
        (Err(FitError::NotAFit(_)), _) => Err(FitError::Occupied(folder.into())),
        (Err(error), _) => Err(error),
    }
}

/// Lays the sources out as they lie beneath their common folder, so that relative includes still resolve.
fn place_sources(sources: &[(&Path, &str)]) -> Result<Vec<StoredSource>, FitError> {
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

fn make_parent(path: &Path) -> Result<(), FitError> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(failed_to("create", parent)))
}
