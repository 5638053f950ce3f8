//! Why a fit cannot be read or written.

use std::io;
use std::path::{Path, PathBuf};

use crate::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum FitError {
    #[error("cannot {action} `{path}`: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is already a fit in `{0}`")]
    Exists(PathBuf),
    #[error("`{0}` exists and is not a fit, so it will not be replaced")]
    Occupied(PathBuf),
    #[error("another run is writing the fit in `{0}`")]
    Locked(PathBuf),
    #[error("`{0}` is not a fit: a fit is a folder with a `run.json` that ppl wrote")]
    NotAFit(PathBuf),
    #[error("`{0}` is not Stan CSV: it has no header with a column such as `lp__`, and no `method` in its comments")]
    NotStanCsv(PathBuf),
    #[error("the fit in `{0}` is unfinished: its run is still going, or was interrupted")]
    Unfinished(PathBuf),
    #[error("the fit in `{0}` is unfinished, and has no draws yet: its run is still going, or was interrupted")]
    NoDraws(PathBuf),
    #[error("the fit in `{path}` has format version {version}, but this ppl reads version {FORMAT_VERSION}")]
    Version { path: PathBuf, version: String },
    #[error("`{path}` is damaged: {problem}")]
    Damaged { path: PathBuf, problem: String },
    #[error("`{first}` and `{other}` do not belong together: {difference}")]
    Mismatch { first: PathBuf, other: PathBuf, difference: String },
}

impl FitError {
    pub(crate) fn damaged(path: &Path, problem: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), problem: problem.into() }
    }
}

pub(crate) fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> FitError {
    move |cause| FitError::Io { action, path: path.into(), cause }
}
