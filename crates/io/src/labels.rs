//! What a fit's codes and columns stand for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    /// The labels of a variable, or of a factor in a matrix, in the order of their codes.
    pub levels: BTreeMap<String, Vec<String>>,
    /// The code of a variable's first label, where that is not 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub first_codes: BTreeMap<String, i32>,
    /// The columns of a table that a variable was told to take.
    pub columns: BTreeMap<String, Vec<String>>,
    /// The name of each column of a matrix, dummies included.
    pub headings: BTreeMap<String, Vec<String>>,
    /// For each axis of an output variable, the entry of `headings` or `levels` that names its positions.
    pub axes: BTreeMap<String, Vec<Option<String>>>,
}

impl Labels {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_code(&self, variable: &str, code: f64) -> Option<&String> {
        let first = self.first_codes.get(variable).copied().unwrap_or(1);
        self.levels.get(variable)?.get(usize::try_from(code as i64 - i64::from(first)).ok()?)
    }

    /// The names of the positions along an axis, which counts from 0. There may be fewer names than positions.
    pub fn along(&self, variable: &str, axis: usize) -> &[String] {
        let name = self.axes.get(variable).and_then(|axes| axes.get(axis)?.as_ref());
        name.and_then(|name| self.headings.get(name).or(self.levels.get(name))).map_or(&[], Vec::as_slice)
    }
}
