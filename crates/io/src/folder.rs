//! Claims a fit's folder and swaps its files, without harm to whatever is there already.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::failed_to;
use crate::fit::read_run;
use crate::run::{RUN_FILE, SUCCESSOR_FOLDER};
use crate::{FitError, Run};

pub const LOCK_FILE: &str = ".lock";

pub enum Destination<'a> {
    /// With `replace`, a fit that is there already gives way once the new one has finished.
    Folder { path: &'a Path, replace: bool },
    /// The first of `NAME`, `NAME-2`, `NAME-3`, ... that is free.
    FreeName(&'a Path),
}

/// The sole right to write a folder. The system takes it back however the process ends.
pub struct Claim {
    pub folder: PathBuf,
    /// Whether the claim made the folder.
    pub is_new: bool,
    /// The fit that was there.
    pub occupant: Option<Run>,
    _lock: File,
}

impl Claim {
    pub fn new(destination: &Destination) -> Result<Self, FitError> {
        let (folder, is_new) = make(destination)?;
        // The first look keeps a lock file out of a stranger's folder. The second is the one to trust.
        occupant(&folder)?;
        let claim = Self { _lock: lock(&folder)?, occupant: occupant(&folder)?, folder, is_new };
        match destination {
            Destination::Folder { replace: true, .. } => Ok(claim),
            _ if claim.occupant.is_some() => Err(FitError::Exists(claim.folder)),
            _ => Ok(claim),
        }
    }

    pub fn of_fit(folder: &Path) -> Result<Self, FitError> {
        fs::metadata(folder).map_err(failed_to("open", folder))?;
        read_run(folder)?;
        Ok(Self { _lock: lock(folder)?, occupant: Some(read_run(folder)?), folder: folder.into(), is_new: false })
    }

    /// Where a run that will replace the occupant works.
    pub fn successor(&self) -> PathBuf {
        self.folder.join(SUCCESSOR_FOLDER)
    }

    /// Moves a finished successor's files up, and removes the occupant's own, but for the `spared`.
    /// `run.json` goes last, so that an interrupted swap can be made again.
    pub fn swap(&self, new: &Run, spared: &HashSet<PathBuf>) -> Result<(), FitError> {
        let (successor, names) = (self.successor(), new.finished_files().collect::<HashSet<_>>());
        let folder = self.folder.canonicalize().map_err(failed_to("find", &self.folder))?;
        for name in self.occupant.iter().flat_map(Run::files).filter(|name| !names.contains(name)) {
            let Ok(path) = folder.join(name).canonicalize() else { continue };
            if path.starts_with(&folder) && path.is_file() && !spared.contains(&path) {
                fs::remove_file(&path).map_err(failed_to("remove", &path))?;
            }
        }
        for name in names.iter().map(String::as_str).chain([RUN_FILE]).filter(|name| successor.join(name).exists()) {
            let path = self.folder.join(name);
            make_parent(&path)?;
            fs::rename(successor.join(name), &path).map_err(failed_to("replace", &path))?;
        }
        fs::remove_dir_all(&successor).map_err(failed_to("remove", &successor))
    }
}

/// The fit's folder, and whether this call made it.
fn make(destination: &Destination) -> Result<(PathBuf, bool), FitError> {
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

/// The fit in `folder`. There is none if it is empty, or if a run stopped there before it had copied its inputs.
fn occupant(folder: &Path) -> Result<Option<Run>, FitError> {
    let is_lock = |entry: std::io::Result<fs::DirEntry>| entry.is_ok_and(|entry| entry.file_name() == LOCK_FILE);
    let is_vacant = || fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_lock));
    let is_abandoned = || draft_of(&folder.join(RUN_FILE)).exists() && !folder.join(RUN_FILE).exists();
    match read_run(folder) {
        Err(FitError::NotAFit(_)) if is_vacant() || is_abandoned() => Ok(None),
        Err(FitError::NotAFit(_)) => Err(FitError::Occupied(folder.into())),
        run => run.map(Some),
    }
}

fn lock(folder: &Path) -> Result<File, FitError> {
    let path = folder.join(LOCK_FILE);
    let file = File::options().append(true).create(true).open(&path).map_err(failed_to("write in", folder))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(FitError::Locked(folder.into())),
        // Some clusters mount their file systems without locks.
        Err(TryLockError::Error(error)) if error.kind() != ErrorKind::Unsupported => {
            Err(failed_to("lock", &path)(error))
        }
        _ => Ok(file),
    }
}

/// The hidden file that becomes `path` once it is whole.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.draft", path.file_name().unwrap_or_default().display()))
}

/// Replaces a file at a stroke. A `durable` one also outlasts a power cut, which takes milliseconds.
pub fn replace_file(path: &Path, bytes: &[u8], durable: bool) -> Result<(), FitError> {
    let draft = draft_of(path);
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        if durable {
            file.sync_data()?;
        }
        fs::rename(&draft, path)
    };
    write().map_err(failed_to("write", path))
}

pub fn make_parent(path: &Path) -> Result<(), FitError> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(failed_to("create", parent)))
}
