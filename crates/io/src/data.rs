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

impl Array {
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
