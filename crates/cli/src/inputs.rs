//! Reads the files that a command is given.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ppl_io::{Data, Run};
use ppl_model::Program;

use crate::arguments::ModelArguments;
use crate::failure::Failure;

pub const MAX_MODEL_MEBIBYTES: u64 = ppl_model::SOURCE_BYTES as u64 >> 20;
pub const MAX_JSON_MEBIBYTES: u64 = 2048;

pub struct Inputs {
    pub program: Program,
    /// Empty without `--data`.
    pub data: Data,
    /// The time from source text to `program`.
    pub checking: Duration,
}

impl Inputs {
    pub fn load(arguments: &ModelArguments) -> Result<Self, Failure> {
        let mut inputs = Self::without_data(&arguments.model)?;
        inputs.data = inputs.program.bind(&arguments.data.request())?;
        Ok(inputs)
    }

    /// The model, the data and the labels that the fit in `folder` was made from.
    pub fn of_fit(folder: &Path, run: &Run) -> Result<Self, Failure> {
        let mut inputs = Self::without_data(&Self::model_of_fit(folder, run)?)?;
        if let Some(file) = &run.data {
            inputs.data = Data::read(&folder.join(file))?;
        }
        inputs.data.labels = run.labels.clone();
        Ok(inputs)
    }

    pub fn model_of_fit(folder: &Path, run: &Run) -> Result<PathBuf, Failure> {
        let damaged = || Failure::new(format!("the fit in `{}` does not hold its model", folder.display()));
        Ok(folder.join(&run.sources.first().ok_or_else(damaged)?.file))
    }

    pub fn without_data(model: &Path) -> Result<Self, Failure> {
        let source = read_model(model)?;
        let start = Instant::now();
        let program = Program::check(model, source)?;
        Ok(Self { checking: start.elapsed(), program, data: Data::default() })
    }
}

/// Whether a plain file has this opening, by which ppl knows what it wrote itself.
pub fn starts_with(path: &Path, opening: &str) -> bool {
    let mut head = vec![0; opening.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
        && head == opening.as_bytes()
}

pub fn read_model(path: &Path) -> Result<String, Failure> {
    read_text(path, "the model", MAX_MODEL_MEBIBYTES)
}

/// One byte past the limit is enough for the parser to refuse it.
pub fn read_piped_model() -> Result<String, Failure> {
    io::read_to_string(io::stdin().take(ppl_model::SOURCE_BYTES as u64 + 1))
        .map_err(|error| Failure::new(format!("cannot read the model from standard input: {error}")))
}

pub fn read_text(path: &Path, what: &str, max_mebibytes: u64) -> Result<String, Failure> {
    let limit = max_mebibytes << 20;
    let read = || {
        let file = File::open(path)?;
        // A pipe has no length, so the limit is checked on both sides of the read.
        let length = file.metadata()?.len();
        if length <= limit {
            let mut text = String::with_capacity(length as usize);
            if file.take(limit + 1).read_to_string(&mut text)? as u64 <= limit {
                return Ok(text);
            }
        }
        Err(io::Error::other(format!("it is larger than the limit of {max_mebibytes} MiB")))
    };
    read().map_err(|error| Failure::new(format!("cannot read {what} `{}`: {error}", path.display())))
}
