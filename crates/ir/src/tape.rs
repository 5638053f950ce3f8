//! The record that differentiated code leaves for the reverse sweep: slopes, and no values.

use std::ops::Range;

use ppl_math::{Matrix, MatrixRoutine};

use crate::{Differentiable, Runtime, Stop};

/// The most operations on one tape.
pub const MAX_TAPE_LENGTH: usize = 1 << 27;

#[derive(Default)]
pub struct Tape {
    /// One entry per slot.
    entries: Vec<Entry>,
    target: u32,
    matrix_calls: Vec<MatrixEntry>,
    /// Operands and results of the matrix calls, and the operands' slots.
    saved_values: Vec<f64>,
    saved_slots: Vec<u32>,
    adjoints: Vec<f64>,
    operand_adjoints: [Vec<f64>; 2],
}

#[derive(Clone, Copy, Default)]
struct Entry {
    parents: [u32; 2],
    slopes: [f64; 2],
}

struct MatrixEntry {
    routine: &'static MatrixRoutine,
    operands: [SavedOperand; 2],
    result: Range<usize>,
    first_slot: usize,
}

#[derive(Default)]
struct SavedOperand {
    rows: usize,
    columns: usize,
    values: Range<usize>,
    slots: Range<usize>,
}

impl Tape {
    /// Forgets everything, and gives slots `1..=inputs` to the inputs.
    pub fn restart(&mut self, inputs: usize) {
        self.entries.clear();
        self.entries.resize(inputs + 1, Entry::default());
        self.target = 0;
        self.matrix_calls.clear();
        self.saved_values.clear();
        self.saved_slots.clear();
    }

    /// A full tape records nothing more, and its evaluation fails.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_TAPE_LENGTH || self.saved_values.len() >= MAX_TAPE_LENGTH
    }

    #[inline]
    pub fn record(&mut self, parents: [u32; 2], slopes: [f64; 2]) -> u32 {
        if self.entries.len() >= MAX_TAPE_LENGTH {
            return 0;
        }
        self.entries.push(Entry { parents, slopes });
        self.entries.len() as u32 - 1
    }

    #[inline]
    pub fn add_factor(&mut self, slot: u32) {
        self.target = self.record([self.target, slot], [1.0; 2]);
    }

    pub fn target(&self) -> u32 {
        self.target
    }

    /// `operand_slots` is empty for a constant operand.
    pub fn record_matrix(
        &mut self,
        routine: &'static MatrixRoutine,
        operands: &[Matrix],
        operand_slots: &[&[f64]],
        result: &[f64],
        result_slots: &mut [f64],
    ) {
        if self.is_full() {
            return;
        }
        let mut saved = [SavedOperand::default(), SavedOperand::default()];
        for ((saved, operand), slots) in saved.iter_mut().zip(operands).zip(operand_slots) {
            let values = append(&mut self.saved_values, operand.values.iter().copied());
            let slots = append(&mut self.saved_slots, slots.iter().map(|&slot| slot as u32));
            *saved = SavedOperand { rows: operand.rows, columns: operand.columns, values, slots };
        }
        let result = append(&mut self.saved_values, result.iter().copied());
        let first_slot = self.entries.len();
        self.matrix_calls.push(MatrixEntry { routine, operands: saved, result, first_slot });
        result_slots.iter_mut().for_each(|slot| *slot = f64::from(self.record([0; 2], [0.0; 2])));
    }

    /// Seeds `output_slots` with `output_adjoints`, sweeps back, and adds to the inputs' adjoints.
    pub fn sweep(&mut self, output_slots: &[f64], output_adjoints: &[f64], input_adjoints: &mut [f64]) {
        self.adjoints.clear();
        self.adjoints.resize(self.entries.len(), 0.0);
        for (&slot, adjoint) in output_slots.iter().zip(output_adjoints) {
            self.adjoints[slot as usize] += adjoint;
        }
        let mut end = self.entries.len();
        for call in (0..self.matrix_calls.len()).rev() {
            let start = self.matrix_calls[call].first_slot;
            self.sweep_scalars(start..end);
            self.sweep_matrix(call);
            end = start;
        }
        self.sweep_scalars(input_adjoints.len() + 1..end);
        input_adjoints.iter_mut().zip(&self.adjoints[1..]).for_each(|(total, adjoint)| *total += adjoint);
    }

    /// A zero on either side wins over an infinity on the other.
    fn sweep_scalars(&mut self, slots: Range<usize>) {
        for slot in slots.rev() {
            let (adjoint, entry) = (self.adjoints[slot], self.entries[slot]);
            for (parent, slope) in entry.parents.into_iter().zip(entry.slopes) {
                if adjoint != 0.0 && slope != 0.0 {
                    self.adjoints[parent as usize] += adjoint * slope;
                }
            }
        }
    }

    fn sweep_matrix(&mut self, call: usize) {
        let MatrixEntry { routine, operands, result, first_slot } = &self.matrix_calls[call];
        let result_adjoint = &self.adjoints[*first_slot..][..result.len()];
        if result_adjoint.iter().all(|&adjoint| adjoint == 0.0) {
            return;
        }
        let matrices = operands.each_ref().map(|saved| Matrix {
            rows: saved.rows,
            columns: saved.columns,
            values: &self.saved_values[saved.values.clone()],
        });
        for (adjoints, saved) in self.operand_adjoints.iter_mut().zip(operands) {
            adjoints.clear();
            adjoints.resize(saved.slots.len(), 0.0);
        }
        let mut adjoints = self.operand_adjoints.each_mut().map(Vec::as_mut_slice);
        let result = &self.saved_values[result.clone()];
        (routine.reverse)(&matrices[..routine.arity], result, result_adjoint, &mut adjoints[..routine.arity]);
        for (adjoints, saved) in self.operand_adjoints.iter().zip(operands) {
            for (&slot, adjoint) in self.saved_slots[saved.slots.clone()].iter().zip(adjoints) {
                self.adjoints[slot as usize] += adjoint;
            }
        }
    }
}

fn append<T>(pool: &mut Vec<T>, items: impl Iterator<Item = T>) -> Range<usize> {
    let start = pool.len();
    pool.extend(items);
    start..pool.len()
}

/// A way to run a differentiated function of the buffers `(inputs, input slots, outputs, output slots)`.
pub trait TapedFunction {
    fn runtime(&mut self) -> &mut Runtime;

    fn run(&mut self, inputs: [&[f64]; 2], outputs: [&mut [f64]; 2]) -> Result<(), Stop>;
}

/// A differentiated function with the slots of its last evaluation.
pub struct Taped<F> {
    pub function: F,
    input_slots: Vec<f64>,
    output_slots: Vec<f64>,
}

impl<F> Taped<F> {
    pub fn new(function: F) -> Self {
        Self { function, input_slots: Vec::new(), output_slots: Vec::new() }
    }
}

impl<F: TapedFunction> Differentiable for Taped<F> {
    fn forward(&mut self, inputs: &[f64], outputs: &mut [f64]) -> Result<(), Stop> {
        if self.input_slots.len() != inputs.len() {
            self.input_slots = (1..=inputs.len()).map(|slot| slot as f64).collect();
        }
        self.output_slots.resize(outputs.len(), 0.0);
        let runtime = self.function.runtime();
        runtime.target = 0.0;
        runtime.tape.restart(inputs.len());
        self.function.run([inputs, &self.input_slots], [outputs, &mut self.output_slots])?;
        if self.function.runtime().tape.is_full() { Err(Stop::Fatal) } else { Ok(()) }
    }

    fn reverse(&mut self, output_adjoints: &[f64], input_adjoints: &mut [f64]) {
        self.function.runtime().tape.sweep(&self.output_slots, output_adjoints, input_adjoints);
    }
}
