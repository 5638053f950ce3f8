//! Generated quantities for the draws of an earlier fit.

use std::sync::Arc;

use ppl_check::tree::{Constraint, StmtKind};

use crate::{Model, Program};

impl Program {
    /// The program with no model block, and with parameters that are free of their constraints. A position then
    /// holds the parameters' own values, so outputs follow from saved draws exactly, with nothing to invert.
    pub fn without_transforms(mut self) -> Self {
        let tree = Arc::make_mut(&mut self.tree);
        tree.model.clear();
        for statement in &mut tree.parameters {
            if let StmtKind::Declare(declaration) = &mut statement.kind {
                (declaration.constraint, declaration.transform) = (Constraint::None, None);
            }
        }
        self
    }

    pub fn without_generated_quantities(&self) -> Self {
        let mut program = self.clone();
        Arc::make_mut(&mut program.tree).generated_quantities.clear();
        program
    }
}

impl Model {
    /// For a program [without transforms](Program::without_transforms), the coordinate of each column of a parameter.
    pub fn coordinates_of_columns(&self) -> Vec<usize> {
        let numbers: Vec<f64> = (0..self.dimension()).map(|coordinate| coordinate as f64).collect();
        self.evaluator()
            .parameters(&numbers, &Vec::from_iter(0..numbers.len()))
            .into_iter()
            .map(|number| number as usize)
            .collect()
    }
}
