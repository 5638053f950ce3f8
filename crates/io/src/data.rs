//! A model's data: named arrays of numbers, before any declaration gives them a type.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Data {
    variables: BTreeMap<String, Result<Array, Malformed>>,
}

/// Numbers in row-major order. A scalar has no `dims`; `[]` has `[0]`, whatever shape it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub dims: Vec<usize>,
    pub values: Vec<f64>,
}

/// A variable that is valid JSON but not an array of numbers. It is an error only if the model declares it.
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
        crate::json::read_variables(text).map(|variables| Data { variables })
    }

    /// The variables not yet taken, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Option<Result<Array, Malformed>> {
        self.variables.remove(name)
    }
}
