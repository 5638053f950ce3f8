//! The matrix product.

use faer::Accum;

use crate::dense::{add_scaled, dot, multiply, view, view_mut, widened};
use crate::{Matrix, MatrixRoutine};

/// `A * B`.
pub static PRODUCT: MatrixRoutine = MatrixRoutine { name: "product__", arity: 2, by_columns: true, forward, reverse };

fn forward(operands: &[Matrix], result: &mut [f64]) {
    let (left, right) = (operands[0], operands[1]);
    if left.values.is_empty() || right.values.is_empty() {
        result.fill(0.0);
    } else if right.columns == 1 {
        widened!(_ => times_vector(left.values, right.values, result));
    } else if left.rows == 1 {
        result.fill(0.0);
        widened!(_ => add_row_times(left.values, right.values, result));
    } else {
        multiply(view_mut(result, left.rows, right.columns), Accum::Replace, 1.0, left.view(), right.view());
    }
}

fn reverse(operands: &[Matrix], _: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let (left, right) = (operands[0], operands[1]);
    if left.values.is_empty() || right.values.is_empty() {
        return;
    }
    if right.columns == 1 {
        return widened!(_ => times_vector_reverse(left.values, right.values, result_adjoint, adjoints));
    }
    if left.rows == 1 {
        return widened!(_ => row_times_reverse(left.values, right.values, result_adjoint, adjoints));
    }
    let seed = view(result_adjoint, left.rows, right.columns);
    if !adjoints[0].is_empty() {
        multiply(view_mut(adjoints[0], left.rows, left.columns), Accum::Add, 1.0, seed, right.view().transpose());
    }
    if !adjoints[1].is_empty() {
        multiply(view_mut(adjoints[1], right.rows, right.columns), Accum::Add, 1.0, left.view().transpose(), seed);
    }
}

#[inline(always)]
fn times_vector(matrix: &[f64], vector: &[f64], result: &mut [f64]) {
    for (result, row) in result.iter_mut().zip(matrix.chunks_exact(vector.len())) {
        *result = dot(row, vector);
    }
}

#[inline(always)]
fn add_row_times(row: &[f64], matrix: &[f64], result: &mut [f64]) {
    for (&weight, matrix_row) in row.iter().zip(matrix.chunks_exact(result.len())) {
        add_scaled(result, weight, matrix_row);
    }
}

#[inline(always)]
fn row_times_reverse(row: &[f64], matrix: &[f64], seed: &[f64], adjoints: &mut [&mut [f64]]) {
    for (adjoint, matrix_row) in adjoints[0].iter_mut().zip(matrix.chunks_exact(seed.len())) {
        *adjoint += dot(matrix_row, seed);
    }
    for (adjoint, &weight) in adjoints[1].chunks_exact_mut(seed.len()).zip(row) {
        add_scaled(adjoint, weight, seed);
    }
}

#[inline(always)]
fn times_vector_reverse(matrix: &[f64], vector: &[f64], seed: &[f64], adjoints: &mut [&mut [f64]]) {
    for (row, &weight) in adjoints[0].chunks_exact_mut(vector.len()).zip(seed) {
        add_scaled(row, weight, vector);
    }
    if !adjoints[1].is_empty() {
        add_row_times(seed, matrix, adjoints[1]);
    }
}
