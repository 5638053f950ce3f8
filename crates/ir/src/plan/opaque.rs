//! Runs the steps that are not kernels, for the interpreter and for compiled code alike.

use std::ops::Range;

use ppl_math::Matrix;

use super::{Callee, Data, Opaque};
use crate::{Differentiable, Stop};

impl Opaque {
    pub fn run(&self, data: &Data, cells: &mut [f64], outlined: &mut [impl Differentiable]) -> Result<(), Stop> {
        match self.adjoint_offset {
            None => self.forward(data, cells, outlined),
            Some(offset) => {
                let (values, adjoints) = cells.split_at_mut(offset as usize);
                self.reverse(data, values, adjoints, outlined);
                Ok(())
            }
        }
    }

    fn forward(&self, data: &Data, cells: &mut [f64], outlined: &mut [impl Differentiable]) -> Result<(), Stop> {
        for operand in &self.operands {
            for (cell, &source) in operand.cells().zip(operand.sources(data)) {
                cells[cell] = cells[source as usize];
            }
        }
        let [first, second, result] = self.split(cells);
        match self.callee {
            Callee::Matrix(routine) => (routine.0.forward)(&self.matrices([first, second])[..routine.0.arity], result),
            Callee::Outlined(number) | Callee::Solver { outlined: number, .. } => {
                outlined[number].forward(first, result)?
            }
        }
        Ok(())
    }

    fn reverse(&self, data: &Data, values: &mut [f64], adjoints: &mut [f64], outlined: &mut [impl Differentiable]) {
        let [first, second, result] = self.split(values);
        let [first_adjoint, second_adjoint, result_adjoint] = self.split(adjoints);
        match self.callee {
            Callee::Matrix(routine) => {
                let mut wanted = [first_adjoint, second_adjoint];
                for (adjoint, _) in wanted.iter_mut().zip(&self.operands).filter(|(_, operand)| operand.is_constant) {
                    *adjoint = &mut [];
                }
                let arity = routine.0.arity;
                (routine.0.reverse)(
                    &self.matrices([first, second])[..arity],
                    result,
                    result_adjoint,
                    &mut wanted[..arity],
                );
            }
            Callee::Outlined(number) | Callee::Solver { outlined: number, .. } => {
                outlined[number].reverse(result_adjoint, first_adjoint)
            }
        }
        for operand in &self.operands {
            // Many sources may be one constant, and adding zeros to it would be one long chain.
            for (cell, &source) in operand.cells().zip(operand.sources(data)) {
                if adjoints[cell] != 0.0 {
                    adjoints[source as usize] += adjoints[cell];
                }
            }
        }
    }

    /// Marks the cells that it reads or changes, but for constants; for a reverse step, their adjoints.
    pub fn mark_cells(&self, data: &Data, marks: &mut [bool]) {
        let marks = &mut marks[self.adjoint_offset.unwrap_or(0) as usize..];
        marks[self.result.start as usize..self.result.end as usize].fill(true);
        for operand in self.operands.iter().filter(|operand| !operand.is_constant) {
            marks[operand.cells()].fill(true);
            operand.sources(data).iter().for_each(|&cell| marks[cell as usize] = true);
        }
    }

    /// The cells of the two operands and of the result. Whatever is absent is empty.
    pub fn ranges(&self) -> [Range<usize>; 3] {
        let operand = |i: usize| self.operands.get(i).map_or(0..0, |operand| operand.cells());
        let result = self.result.start as usize..self.result.end as usize;
        [operand(0), operand(1), result].map(|range| if range.is_empty() { 0..0 } else { range })
    }

    fn split<'a>(&self, cells: &'a mut [f64]) -> [&'a mut [f64]; 3] {
        cells.get_disjoint_mut(self.ranges()).expect("operands and result are apart")
    }

    fn matrices<'a>(&self, values: [&'a [f64]; 2]) -> [Matrix<'a>; 2] {
        std::array::from_fn(|i| match self.operands.get(i) {
            Some(operand) => {
                Matrix { rows: operand.rows as usize, columns: operand.columns as usize, values: values[i] }
            }
            None => Matrix::default(),
        })
    }
}
