//! What a fit's codes and columns stand for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    /// The labels of a variable, or of a factor in a matrix, in the order of their codes.
    pub levels: BTreeMap<String, Vec<String>>,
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

    /// The names of the positions along an axis, which counts from 0. There may be fewer names than positions.
    pub fn along(&self, variable: &str, axis: usize) -> &[String] {
        let name = self.axes.get(variable).and_then(|axes| axes.get(axis)?.as_ref());
        name.and_then(|name| self.headings.get(name).or(self.levels.get(name))).map_or(&[], Vec::as_slice)
    }
}
