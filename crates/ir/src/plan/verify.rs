//! Checks the invariants of a plan, on which the safety of compiled code rests:
//!
//! - every cell, column, table and batch is in range;
//! - an instruction uses only earlier values, and `Slope` names an argument of a primitive;
//! - a dense matrix and `Sum` appear only outside recurrences, and a lone kernel of one row has only uniform accesses;
//! - a kernel that runs in minibatches has no dense matrix;
//! - the operands and the result of an opaque step are apart.

use super::{Access, Inst, Kernel, Opaque, Pattern, Plan, Recurrence, Step, Storage};

macro_rules! ensure {
    ($holds:expr, $($why:tt)+) => {
        if !$holds {
            return Err(format!($($why)+));
        }
    };
}

impl Plan {
    pub fn verify(&self) -> Result<(), String> {
        let named = self.summands.iter().flat_map(|summand| [Some(summand.cell), summand.scale]);
        ensure!(named.chain([self.violations]).flatten().all(|cell| cell < self.cells), "a result is out of range");
        let ends = [self.inputs, self.zeroed.end, self.gradient.unwrap_or(0) + self.inputs];
        ensure!(ends.iter().all(|&end| end <= self.cells), "the inputs or their adjoints are out of range");
        for ragged in &self.data.ragged {
            let count = ragged.cells.len();
            let is_whole = ragged.starts.last() == Some(&(count as u32)) && ragged.weights.len() == count;
            ensure!(ragged.starts.is_sorted() && is_whole, "a ragged matrix is malformed");
        }
        self.steps
            .iter()
            .enumerate()
            .try_for_each(|(i, step)| self.verify_step(step).map_err(|why| format!("step {i}: {why}")))
    }

    fn verify_step(&self, step: &Step) -> Result<(), String> {
        if let Step::Recurrence(recurrence) = step {
            verify_batches(recurrence)?;
        }
        step.opaques().iter().try_for_each(|opaque| self.verify_opaque(opaque))?;
        step.kernels().iter().try_for_each(|kernel| self.verify_kernel(kernel, matches!(step, Step::Recurrence(_))))
    }

    fn verify_kernel(&self, kernel: &Kernel, recurrent: bool) -> Result<(), String> {
        ensure!(kernel.rows > 0, "a kernel has no rows");
        let (rows, data) = (kernel.rows as usize, &self.data);
        ensure!(if recurrent { !kernel.is_scalar() } else { !kernel.sequential }, "a kernel does not suit its step");
        let is_scalar = kernel.is_scalar();
        for (i, inst) in kernel.body.iter().enumerate() {
            let is_value = |operand: &super::Value| operand.index() < i && !kernel.inst(*operand).is_effect();
            ensure!(inst.operands().iter().all(is_value), "v{i} uses what is not an earlier value");
            let fits = match *inst {
                Inst::Column(start) => !is_scalar && start + rows <= data.reals.len(),
                Inst::Read(Access { pattern, .. })
                | Inst::Write(Access { pattern, .. }, _)
                | Inst::Add(Access { pattern, .. }, _) => match pattern {
                    Pattern::Uniform => is_scalar || !matches!(inst, Inst::Write(..)),
                    Pattern::Contiguous => !is_scalar,
                    Pattern::Indexed(start) => {
                        !is_scalar && !matches!(inst, Inst::Write(..)) && start + rows <= data.indices.len()
                    }
                },
                Inst::Slope(of, argument) => {
                    matches!(kernel.inst(of), Inst::Primitive(primitive, _) if (argument as usize) < primitive.arity)
                }
                Inst::Product(matrix) | Inst::Spread(matrix, _) => match matrix.storage {
                    _ if is_scalar => false,
                    Storage::Dense { .. } if self.batches_of(kernel).is_some() => false,
                    Storage::Dense { start, width } => !recurrent && start + rows * width as usize <= data.reals.len(),
                    Storage::Ragged(ragged) => data.ragged.get(ragged).is_some_and(|r| r.starts.len() == rows + 1),
                },
                Inst::Sum(..) => !recurrent,
                Inst::Constant(_) | Inst::Op(..) | Inst::Primitive(..) => true,
            };
            ensure!(fits, "v{i} does not fit its kernel: {inst:?}");
            ensure!(!inst.any_cell(kernel.rows, data, |cell| cell >= self.cells as usize), "v{i} is out of range");
        }
        Ok(())
    }

    fn verify_opaque(&self, opaque: &Opaque) -> Result<(), String> {
        let limit = (self.cells - opaque.adjoint_offset.unwrap_or(0)) as usize;
        let ranges = opaque.ranges();
        for (i, range) in ranges.iter().enumerate() {
            ensure!(range.end <= limit, "an opaque step is out of range");
            let is_apart = ranges[..i].iter().all(|other| other.end <= range.start || range.end <= other.start);
            ensure!(is_apart, "the operands of an opaque step overlap");
        }
        let mut sources = opaque.operands.iter().flat_map(|operand| operand.sources(&self.data));
        ensure!(sources.all(|&cell| (cell as usize) < limit), "an opaque step gathers out of range");
        Ok(())
    }
}

fn verify_batches(recurrence: &Recurrence) -> Result<(), String> {
    ensure!(!recurrence.batches.is_empty(), "a recurrence has no batches");
    for batch in &recurrence.batches {
        let kernel = recurrence.kernels.get(batch.kernel as usize);
        let count = kernel.map_or(recurrence.opaques.len() as u32, |kernel| kernel.rows);
        ensure!(batch.start < batch.end && batch.end <= count, "{batch:?} is out of range");
    }
    Ok(())
}
