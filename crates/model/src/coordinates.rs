//! What the unconstrained coordinates stand for.

use std::ops::Range;

use crate::{Kind, Model, Variable};

/// A parameter, with its places in a position and in the outputs.
pub struct Parameter<'m> {
    pub variable: &'m Variable,
    pub coordinates: Range<usize>,
    pub columns: Range<usize>,
}

impl Model {
    /// The parameter that has this coordinate.
    pub fn parameter_of(&self, coordinate: usize) -> Parameter<'_> {
        let (mut coordinates, mut columns) = (0..0, 0..0);
        let mut parameters =
            self.variables().iter().filter(|variable| variable.kind == Kind::Parameter).map(|variable| {
                coordinates = coordinates.end..coordinates.end + variable.coordinates;
                columns = columns.end..columns.end + variable.length();
                Parameter { variable, coordinates: coordinates.clone(), columns: columns.clone() }
            });
        parameters.find(|parameter| parameter.coordinates.contains(&coordinate)).expect("the coordinate is in range")
    }

    /// The first column that a coordinate moves, near `position`.
    pub fn column_of(&self, position: &[f64], coordinate: usize) -> usize {
        let (columns, mut moved) = (self.parameter_of(coordinate).columns, position.to_vec());
        moved[coordinate] = if position[coordinate].abs() > 1.0 { 0.0 } else { 2.0 };
        let [before, after] = [position, &moved].map(|position| self.parameters_at(position, columns.clone()));
        columns.start + before.iter().zip(after).position(|(a, b)| (a - b).abs() > 0.0).unwrap_or_default()
    }

    /// Some columns of the parameters.
    pub fn parameters_at(&self, position: &[f64], columns: Range<usize>) -> Vec<f64> {
        self.evaluator().parameters(position, &Vec::from_iter(columns))
    }
}
