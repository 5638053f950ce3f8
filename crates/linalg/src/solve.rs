//! Linear systems and determinants.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Par};
use nalgebra::{DMatrix, DMatrixViewMut};

use crate::dense::{add_scaled, dot, is_zero, multiply, settle, view, view_mut, widened, with_scratch};
use crate::{Matrix, MatrixRoutine};

/// `inverse(L) * B`. It reads the lower triangle of `L`.
pub static SOLVE_LOWER: MatrixRoutine = MatrixRoutine {
    name: "solve_lower__",
    arity: 2,
    by_columns: true,
    forward: solve_lower,
    reverse: solve_lower_reverse,
};

/// `inverse(A) * B`.
pub static SOLVE: MatrixRoutine =
    MatrixRoutine { name: "solve__", arity: 2, by_columns: true, forward: solve, reverse: solve_reverse };

/// The log of the determinant's absolute value, then its sign, in one row.
pub static LOG_DETERMINANT: MatrixRoutine = MatrixRoutine {
    name: "log_determinant__",
    arity: 1,
    by_columns: false,
    forward: log_determinant,
    reverse: log_determinant_reverse,
};

fn solve_lower(operands: &[Matrix], result: &mut [f64]) {
    let (lower, Matrix { rows, columns, values }) = (operands[0], operands[1]);
    result.copy_from_slice(values);
    if lower.values.iter().step_by(rows + 1).any(|&pivot| pivot == 0.0) {
        result.fill(f64::NAN);
    } else if columns == 1 {
        widened!(_ => substitute(lower.values, result));
    } else {
        solve_lower_triangular_in_place(lower.view(), view_mut(result, rows, columns), Par::Seq);
        settle();
    }
}

fn solve_lower_reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let (lower, Matrix { rows, columns, .. }) = (operands[0], operands[1]);
    if is_zero(result_adjoint) {
        return;
    }
    with_scratch(result.len(), |seed| {
        seed.copy_from_slice(result_adjoint);
        if columns == 1 {
            widened!(_ => substitute_reverse(lower.values, result, seed, adjoints[0]));
        } else {
            solve_upper_triangular_in_place(lower.view().transpose(), view_mut(seed, rows, columns), Par::Seq);
            settle();
            if !adjoints[0].is_empty() {
                use BlockStructure::{Rectangular, TriangularLower};
                let adjoint = view_mut(adjoints[0], rows, rows);
                let (left, right) = (view(seed, rows, columns), view(result, rows, columns).transpose());
                matmul(adjoint, TriangularLower, Accum::Add, left, Rectangular, right, Rectangular, -1.0, Par::Seq);
                settle();
            }
        }
        add_scaled(adjoints[1], 1.0, seed);
    });
}

#[inline(always)]
fn substitute(lower: &[f64], vector: &mut [f64]) {
    for i in 0..vector.len() {
        let row = &lower[i * vector.len()..][..=i];
        vector[i] = (vector[i] - dot(&row[..i], vector)) / row[i];
    }
}

/// Turns `seed` from the solution's adjoint into that of the right-hand side.
#[inline(always)]
fn substitute_reverse(lower: &[f64], solution: &[f64], seed: &mut [f64], lower_adjoint: &mut [f64]) {
    for i in (0..seed.len()).rev() {
        let row = i * seed.len()..i * seed.len() + i + 1;
        let weight = seed[i] / lower[row.end - 1];
        seed[i] = weight;
        add_scaled(&mut seed[..i], -weight, &lower[row.clone()]);
        if let Some(adjoint) = lower_adjoint.get_mut(row) {
            add_scaled(adjoint, -weight, solution);
        }
    }
}

fn solve(operands: &[Matrix], result: &mut [f64]) {
    result.copy_from_slice(operands[1].values);
    solve_in_place(operands[0].owned(), result, operands[1].columns);
}

fn solve_reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let Matrix { rows, columns, .. } = operands[1];
    if is_zero(result_adjoint) {
        return;
    }
    with_scratch(result.len(), |seed| {
        seed.copy_from_slice(result_adjoint);
        solve_in_place(operands[0].owned().transpose(), seed, columns);
        if !adjoints[0].is_empty() {
            let (left, right) = (view(seed, rows, columns), view(result, rows, columns).transpose());
            multiply(view_mut(adjoints[0], rows, rows), Accum::Add, -1.0, left, right);
        }
        add_scaled(adjoints[1], 1.0, seed);
    });
}

fn solve_in_place(matrix: DMatrix<f64>, values: &mut [f64], columns: usize) {
    if values.is_empty() {
        return;
    }
    let rows = matrix.nrows();
    let mut solution = DMatrix::from_row_slice(rows, columns, values);
    if matrix.lu().solve_mut(&mut solution) {
        solution.transpose_to(&mut DMatrixViewMut::from_slice(values, columns, rows));
    } else {
        values.fill(f64::NAN);
    }
}

fn log_determinant(operands: &[Matrix], result: &mut [f64]) {
    let factors = operands[0].owned().lu();
    let pivots = factors.lu_internal().iter().step_by(operands[0].rows + 1);
    result[0] = pivots.clone().map(|pivot| pivot.abs().ln()).sum();
    result[1] = pivots.fold(factors.p().determinant(), |sign: f64, pivot| sign * pivot.signum());
}

fn log_determinant_reverse(operands: &[Matrix], _: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    if result_adjoint[0] == 0.0 || adjoints[0].is_empty() {
        return;
    }
    // The slopes are the transposed inverse, which is the inverse as nalgebra lays it out.
    match operands[0].owned().lu().try_inverse() {
        Some(inverse) => add_scaled(adjoints[0], result_adjoint[0], inverse.as_slice()),
        None => adjoints[0].fill(f64::NAN),
    }
}
