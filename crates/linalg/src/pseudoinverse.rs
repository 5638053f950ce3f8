//! The Moore-Penrose inverse, by a complete orthogonal decomposition.

use nalgebra::DMatrix;

use crate::dense::{add_scaled, by_rows, is_zero};
use crate::qr::Qr;
use crate::{Matrix, MatrixRoutine};

/// The Moore-Penrose inverse. A direction that is lost in the rounding of the largest counts as absent.
pub static PSEUDOINVERSE: MatrixRoutine =
    MatrixRoutine { name: "pseudoinverse__", arity: 1, by_columns: false, forward, reverse };

fn forward(operands: &[Matrix], result: &mut [f64]) {
    let Matrix { rows, columns, .. } = operands[0];
    if result.is_empty() || !operands[0].is_finite() {
        return result.fill(f64::NAN);
    }
    let outer = Qr::new(operands[0].owned(), true);
    let noise = f64::EPSILON * rows.max(columns) as f64 * outer.triangle[0].abs();
    let rank = (0..rows.min(columns)).take_while(|&k| outer.triangle[(k, k)].abs() > noise).count();
    let inner = Qr::new(outer.triangle.rows(0, rank).transpose(), false);
    let mut solution = outer.basis(rank).transpose();
    inner.triangle.rows(0, rank).transpose().solve_lower_triangular_unchecked_mut(&mut solution);
    let shuffled = by_rows(&(inner.basis(rank) * solution));
    for (row, &place) in shuffled.chunks_exact(rows).zip(&outer.order) {
        result[place * rows..][..rows].copy_from_slice(row);
    }
}

/// Golub and Pereyra (1973), theorem 4.3, which holds while the rank stays the same.
fn reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let Matrix { rows, columns, .. } = operands[0];
    if adjoints[0].is_empty() || is_zero(result_adjoint) {
        return;
    }
    let [inverse, seed] = [result, result_adjoint].map(|values| DMatrix::from_row_slice(columns, rows, values));
    let matrix = operands[0].owned();
    let adjoint = match rows >= columns {
        true => tall_adjoint(&matrix, &inverse, &seed),
        false => tall_adjoint(&matrix.transpose(), &inverse.transpose(), &seed.transpose()).transpose(),
    };
    add_scaled(adjoints[0], 1.0, &by_rows(&adjoint));
}

/// The products are grouped so that none is a square of the longer side.
fn tall_adjoint(matrix: &DMatrix<f64>, inverse: &DMatrix<f64>, seed: &DMatrix<f64>) -> DMatrix<f64> {
    let (flipped, seed_flipped) = (inverse.transpose(), seed.transpose());
    let overlap = inverse * &seed_flipped;
    let beside_columns = (seed_flipped - matrix * &overlap) * (inverse * &flipped);
    let beside_rows = &overlap - &overlap * (inverse * matrix);
    beside_columns + flipped * (beside_rows - overlap.transpose())
}
