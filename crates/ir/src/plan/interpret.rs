//! Runs a plan plainly, one row at a time. It is the oracle for compiled plans.

use super::{Access, Inst, Kernel, Pattern, Plan, Rows, Step, Storage, dense_row};
use crate::{Differentiable, Stop};

impl Plan {
    /// The log density, and the gradient if the plan is differentiated.
    pub fn interpret(&self, position: &[f64], outlined: &mut [impl Differentiable]) -> Result<(f64, Vec<f64>), Stop> {
        let mut cells = vec![0.0; self.cells as usize];
        self.write_constants(&mut cells);
        cells[..position.len()].copy_from_slice(position);
        for step in &self.steps {
            match step {
                Step::Kernel(kernel) => (0..kernel.rows).for_each(|row| self.run_row(kernel, row, &mut cells)),
                Step::Opaque(opaque) => opaque.run(&self.data, &mut cells, outlined)?,
                Step::Recurrence(recurrence) => {
                    for batch in &recurrence.batches {
                        for i in batch.start..batch.end {
                            match recurrence.kernels.get(batch.kernel as usize) {
                                Some(kernel) if recurrence.backwards => {
                                    self.run_row(kernel, batch.end - 1 - (i - batch.start), &mut cells);
                                }
                                Some(kernel) => self.run_row(kernel, i, &mut cells),
                                None => recurrence.opaques[i as usize].run(&self.data, &mut cells, outlined)?,
                            }
                        }
                    }
                }
            }
        }
        let read = |cell: u32| cells[cell as usize];
        if self.violations.is_some_and(|cell| read(cell) != 0.0) {
            return Err(Stop::Rejected);
        }
        let summands = self.summands.iter().map(|term| term.weight * read(term.cell) * term.scale.map_or(1.0, read));
        let gradient = self.gradient.iter().flat_map(|&start| (start..start + self.inputs).map(read));
        Ok((self.offset + summands.sum::<f64>(), gradient.collect()))
    }

    fn run_row(&self, kernel: &Kernel, row: u32, cells: &mut [f64]) {
        let cell = |access: Access| match access.pattern {
            Pattern::Uniform => access.base as usize,
            Pattern::Contiguous => (access.base + row) as usize,
            Pattern::Indexed(start) => (access.base + self.data.indices[start + row as usize]) as usize,
        };
        let mut values = vec![0.0; kernel.body.len()];
        for (i, &inst) in kernel.body.iter().enumerate() {
            let get = |value: super::Value| values[value.index()];
            match inst {
                Inst::Constant(value) => values[i] = value,
                Inst::Column(start) => values[i] = self.data.reals[start + row as usize],
                Inst::Read(access) => values[i] = cells[cell(access)],
                Inst::Op(op, operands) => values[i] = op.apply(operands.map(get)),
                Inst::Primitive(primitive, [a, b, c]) => values[i] = (primitive.value)(get(a), get(b), get(c)),
                Inst::Slope(of, argument) => {
                    let Inst::Primitive(primitive, [a, b, c]) = *kernel.inst(of) else {
                        unreachable!("only a primitive has slopes")
                    };
                    let mut slopes = [0.0; 3];
                    (primitive.value_and_slopes)(get(a), get(b), get(c), 1 << argument, &mut slopes);
                    values[i] = slopes[argument as usize];
                }
                Inst::Product(matrix) => {
                    values[i] =
                        self.terms(matrix, kernel.rows, row).iter().map(|&(at, weight)| weight * cells[at]).sum();
                }
                Inst::Write(access, value) => cells[cell(access)] = get(value),
                Inst::Add(access, value) => cells[cell(access)] += get(value),
                Inst::Sum(cell, value) => cells[cell as usize] += get(value),
                Inst::Spread(matrix, value) => {
                    self.terms(matrix, kernel.rows, row)
                        .iter()
                        .for_each(|&(at, weight)| cells[at] += weight * get(value));
                }
            }
        }
    }

    /// The cells and weights of one row of a matrix.
    fn terms(&self, matrix: Rows, rows: u32, row: u32) -> Vec<(usize, f64)> {
        let base = matrix.base as usize;
        match matrix.storage {
            Storage::Dense { start, width } => {
                let (first, stride) = dense_row(rows, width, row);
                (0..width as usize).map(|k| (base + k, self.data.reals[start + first + k * stride])).collect()
            }
            Storage::Ragged(ragged) => {
                let ragged = &self.data.ragged[ragged];
                let terms = ragged.starts[row as usize] as usize..ragged.starts[row as usize + 1] as usize;
                terms.map(|term| (base + ragged.cells[term] as usize, ragged.weights[term])).collect()
            }
        }
    }
}
