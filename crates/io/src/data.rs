//! A model's data: named arrays of numbers, before any declaration gives them a type.

mod file;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::file::{DataFile, FileError};
use crate::scanner::scan;
use crate::{Labels, json};

/// The most values that may come of a short text, a compressed file or a factor's dummies: 2 GiB of them.
pub const MAX_VALUES: usize = 1 << 28;

pub(crate) type Variables = BTreeMap<String, Result<Array, Malformed>>;

#[derive(Clone, Debug, Default)]
pub struct Data {
    variables: Variables,
    pub labels: Labels,
    /// For each variable that came from a table.
    pub origins: BTreeMap<String, Origin>,
}

/// The cells that a variable was taken from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub file: String,
    /// One for each position on its second axis, or one in all.
    pub headings: Vec<String>,
    /// One for each position on its first axis.
    pub rows: Arc<[u32]>,
    /// The positions and values of the least and the greatest in an array of ints.
    pub extremes: Vec<(usize, f64)>,
}

/// Numbers in row-major order. A scalar has no `dims`; `[]` has `[0]`, whatever shape it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
}

/// A variable that is valid in its format but not an array of numbers. It is an error only if the model declares it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{element}` {problem}")]
pub struct Malformed {
    /// Such as `y[2, 3]`.
    pub element: String,
    pub problem: String,
}

/// A file that cannot be read as data at all.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct DataError {
    pub message: String,
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
}

impl Data {
    /// Reads CmdStan's JSON.
    pub fn from_json(text: &str) -> Result<Data, DataError> {
        scan(&mut text.as_bytes(), json::read_variables).map(Self::from)
    }

    /// One variable, from its value in JSON.
    pub fn from_json_value(name: &str, text: &str) -> Result<Data, DataError> {
        scan(&mut text.as_bytes(), |scanner| json::read_value(scanner, name)).map(Self::from)
    }

    pub fn get(&self, name: &str) -> Option<&Result<Array, Malformed>> {
        self.variables.get(name)
    }

    pub fn insert(&mut self, name: &str, array: Array) {
        self.variables.insert(name.into(), Ok(array));
    }

    /// Adds the variables of `other`, in place of any with the same names.
    pub fn extend(&mut self, other: Data) {
        self.variables.extend(other.variables);
    }

    pub fn is_empty(&self) -> bool {
        self.variables.is_empty()
    }

    /// The variables not yet taken, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// A member of a tuple is named like `t.2`. The parts of complex numbers are `z.real`, and after it `z.imag`.
    pub fn take(&mut self, name: &str) -> Option<Result<Array, Malformed>> {
        if let Some(whole) = name.strip_suffix(".real")
            && let Some(pairs) = self.variables.remove(whole)
        {
            let part = |part| pairs.as_ref().map_err(Malformed::clone)?.part_of_pairs(whole, part);
            self.variables.insert(format!("{whole}.imag"), part(1));
            return Some(part(0));
        }
        self.variables.remove(name)
    }
}

impl From<Variables> for Data {
    fn from(variables: Variables) -> Self {
        Self { variables, ..Self::default() }
    }
}

impl Array {
    pub fn scalar(value: f64) -> Self {
        Self { dims: Vec::new(), values: vec![value] }
    }

    /// `[]` has any empty shape. R does not tell a scalar from a list of one, so either stands for the other.
    pub fn has_shape(&self, sizes: &[usize]) -> bool {
        match self.values.len() {
            0 => sizes.contains(&0),
            1 if self.dims.len() <= 1 => sizes.iter().all(|&size| size == 1),
            _ => self.dims == sizes,
        }
    }

    fn part_of_pairs(&self, name: &str, part: usize) -> Result<Array, Malformed> {
        match self.dims.split_last() {
            Some((0, _)) => Ok(self.clone()),
            Some((2, dims)) => {
                Ok(Array { dims: dims.to_vec(), values: self.values.iter().skip(part).step_by(2).copied().collect() })
            }
            _ => {
                let problem = "is complex, so each number must be a pair: [real part, imaginary part]".into();
                Err(Malformed { element: name.into(), problem })
            }
        }
    }
}
