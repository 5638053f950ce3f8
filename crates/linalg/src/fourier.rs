//! The discrete Fourier transform, in `O(n log n)` at any length.

use std::cell::RefCell;

use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

use crate::{Matrix, MatrixRoutine};

/// Transforms each row. The operands are the real and the imaginary parts, and the result has one above the other.
pub static FOURIER: MatrixRoutine = MatrixRoutine { name: "fourier__", arity: 2, by_columns: false, forward, reverse };

fn forward(operands: &[Matrix], result: &mut [f64]) {
    let (real, imaginary) = result.split_at_mut(result.len() / 2);
    let transformed = transform(operands[0].values, operands[1].values, operands[0].columns);
    for ((real, imaginary), value) in real.iter_mut().zip(imaginary).zip(transformed) {
        (*real, *imaginary) = (value.re, value.im);
    }
}

/// The conjugate transpose of the transform is the transform itself, between two swaps of the parts.
fn reverse(operands: &[Matrix], _: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let (real, imaginary) = result_adjoint.split_at(result_adjoint.len() / 2);
    let swapped = transform(imaginary, real, operands[0].columns);
    adjoints[0].iter_mut().zip(&swapped).for_each(|(adjoint, value)| *adjoint += value.im);
    adjoints[1].iter_mut().zip(&swapped).for_each(|(adjoint, value)| *adjoint += value.re);
}

fn transform(real: &[f64], imaginary: &[f64], length: usize) -> Vec<Complex<f64>> {
    // The planner keeps its tables for each length.
    thread_local!(static PLANNER: RefCell<FftPlanner<f64>> = RefCell::new(FftPlanner::new()));
    let mut values: Vec<_> = real.iter().zip(imaginary).map(|(&re, &im)| Complex { re, im }).collect();
    if !values.is_empty() {
        PLANNER.with_borrow_mut(|planner| planner.plan_fft_forward(length)).process(&mut values);
    }
    values
}
