//! Reads the files that a command is given.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use ppl_io::Data;
use ppl_model::Program;

use crate::arguments::ModelArguments;
use crate::failure::Failure;

const MAX_MODEL_MEBIBYTES: u64 = 16;
pub const MAX_JSON_MEBIBYTES: u64 = 2048;

pub struct Inputs {
    pub program: Program,
    /// Empty without `--data`.
    pub data: Data,
    pub data_text: Option<String>,
    /// The time from source text to `program`.
    pub checking: Duration,
}

impl Inputs {
    pub fn load(arguments: &ModelArguments) -> Result<Self, Failure> {
        let source = read_text(&arguments.model, "the model", MAX_MODEL_MEBIBYTES)?;
        let start = Instant::now();
        let program = Program::check(&arguments.model, source)?;
        let mut inputs = Self { checking: start.elapsed(), program, data: Data::default(), data_text: None };
        if let Some(path) = &arguments.data {
            let (data, text) = read_variables(path, "the data")?;
            (inputs.data, inputs.data_text) = (data, Some(text));
        }
        Ok(inputs)
    }
}

/// A file of CmdStan's JSON, with its text.
pub fn read_variables(path: &Path, what: &str) -> Result<(Data, String), Failure> {
    let text = read_text(path, what, MAX_JSON_MEBIBYTES)?;
    let data = Data::from_json(&text)
        .map_err(|error| Failure::new(format!("cannot read `{}` as JSON data: {error}", path.display())))?;
    Ok((data, text))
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
