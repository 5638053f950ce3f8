//! The singular value decomposition, by two-sided Jacobi rotations: Golub and Van Loan, "Matrix Computations", 8.6.
//!
//! Users see the signs of the singular vectors, so they are to be Stan's. They follow from the method, the order of the
//! rotations and the choice of each angle. The libraries use other methods.

use nalgebra::DMatrix;

use crate::dense::{add_scaled, by_rows, is_zero};
use crate::qr::{Qr, first_greatest};
use crate::{Matrix, MatrixRoutine};

/// One row of descending singular values, above the left singular vectors as columns, above the right ones.
pub static SINGULAR_DECOMPOSITION: MatrixRoutine =
    MatrixRoutine { name: "singular_decomposition__", arity: 1, by_columns: false, forward, reverse };

const MOST_SWEEPS: usize = 100;

/// `left * core * right'`, with a square core between orthonormal columns.
struct Factors {
    left: DMatrix<f64>,
    core: DMatrix<f64>,
    right: DMatrix<f64>,
}

#[derive(Clone, Copy)]
struct Rotation {
    cosine: f64,
    sine: f64,
}

fn forward(operands: &[Matrix], result: &mut [f64]) {
    if result.is_empty() || !operands[0].is_finite() {
        return result.fill(f64::NAN);
    }
    let matrix = operands[0].owned();
    let scale = matrix.amax().max(f64::MIN_POSITIVE);
    let mut factors = Factors::new(matrix / scale);
    if !(0..MOST_SWEEPS).any(|_| !factors.sweep()) {
        return result.fill(f64::NAN);
    }
    let Factors { mut left, core, mut right } = factors;
    let mut values: Vec<f64> = core.diagonal().data.into();
    for k in 0..values.len() {
        let greatest = k + first_greatest(values[k..].iter().map(|value| value.abs()));
        values.swap(k, greatest);
        left.swap_columns(k, greatest);
        right.swap_columns(k, greatest);
        if values[k] < 0.0 {
            left.column_mut(k).neg_mut();
        }
        values[k] = scale * values[k].abs();
    }
    result.copy_from_slice(&[values, by_rows(&left), by_rows(&right)].concat());
}

impl Factors {
    fn new(matrix: DMatrix<f64>) -> Self {
        let (rows, size) = matrix.shape();
        if rows == size {
            return Self { left: DMatrix::identity(size, size), core: matrix, right: DMatrix::identity(size, size) };
        } else if rows < size {
            let Self { left, core, right } = Self::new(matrix.transpose());
            return Self { left: right, core: core.transpose(), right: left };
        }
        let qr = Qr::new(matrix, true);
        let (mut left, mut core) = (qr.basis(size), qr.triangle.rows(0, size).into_owned());
        // Stan does not reflect a column that is on its axis already.
        for (k, reflection) in qr.reflections.iter().enumerate() {
            if reflection.normal[0] != 0.0 && is_zero(&reflection.normal[1..]) {
                left.column_mut(k).neg_mut();
                core.row_mut(k).neg_mut();
            }
        }
        Self { left, core, right: DMatrix::from_fn(size, size, |i, j| f64::from(qr.order[j] == i)) }
    }

    /// Clears each pair of entries off the diagonal in turn. Returns whether any needed it.
    fn sweep(&mut self) -> bool {
        let Self { left, core, right } = self;
        let (size, mut largest, mut has_turned) = (core.nrows(), core.diagonal().amax(), false);
        for (p, q) in (1..size).flat_map(|p| (0..p).map(move |q| (p, q))) {
            let block = [[core[(p, p)], core[(p, q)]], [core[(q, p)], core[(q, q)]]];
            if block[0][1].abs().max(block[1][0].abs()) <= (2.0 * f64::EPSILON * largest).max(f64::MIN_POSITIVE) {
                continue;
            }
            let (of_rows, of_columns) = diagonalising(block);
            for column in core.as_mut_slice().chunks_exact_mut(size) {
                (column[p], column[q]) = of_rows.turn(column[p], column[q]);
            }
            of_rows.turn_columns(left, p, q);
            of_columns.turn_columns(core, p, q);
            of_columns.turn_columns(right, p, q);
            largest = largest.max(core[(p, p)].abs()).max(core[(q, q)].abs());
            has_turned = true;
        }
        has_turned
    }
}

/// The rotations of the rows and of the columns: one that makes the block symmetric, then the least that clears it.
fn diagonalising([[a, b], [c, d]]: [[f64; 2]; 2]) -> (Rotation, Rotation) {
    let skew = c - b;
    let balance = Rotation::towards((a + d) * skew.signum(), skew.abs());
    let ((first, _), (coupling, second)) = (balance.turn(a, c), balance.turn(b, d));
    let half_gap = 0.5 * (first - second);
    let side = if half_gap > 0.0 { 1.0 } else { -1.0 };
    let clear = Rotation::towards(half_gap.abs() + half_gap.hypot(coupling), side * coupling);
    let (cosine, sine) = Rotation { sine: -clear.sine, ..clear }.turn(balance.cosine, balance.sine);
    (Rotation { cosine, sine }, clear)
}

impl Rotation {
    /// By the angle of the point, or by none if that is on the horizontal axis.
    fn towards(x: f64, y: f64) -> Self {
        let radius = x.hypot(y);
        if y.abs() < f64::MIN_POSITIVE {
            Self { cosine: 1.0, sine: 0.0 }
        } else {
            Self { cosine: x / radius, sine: y / radius }
        }
    }

    fn turn(self, x: f64, y: f64) -> (f64, f64) {
        (self.cosine * x + self.sine * y, self.cosine * y - self.sine * x)
    }

    /// `later` is greater than `earlier`.
    fn turn_columns(self, matrix: &mut DMatrix<f64>, later: usize, earlier: usize) {
        let rows = matrix.nrows();
        let (before, after) = matrix.as_mut_slice().split_at_mut(later * rows);
        for (x, y) in after[..rows].iter_mut().zip(&mut before[earlier * rows..]) {
            (*x, *y) = self.turn(*x, *y);
        }
    }
}

/// Townsend (2016), "Differentiating the singular value decomposition". An adjoint of zero wins over a tie or a zero
/// among the values.
fn reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let Matrix { rows, columns, .. } = operands[0];
    if adjoints[0].is_empty() || is_zero(result_adjoint) {
        return;
    }
    let size = rows.min(columns);
    let [[left, right], [left_adjoint, right_adjoint]] = [result, result_adjoint].map(|all| {
        let (left, right) = all[size..].split_at(rows * size);
        [DMatrix::from_row_slice(rows, size, left), DMatrix::from_row_slice(columns, size, right)]
    });
    let (values, values_adjoint) = (&result[..size], &result_adjoint[..size]);
    let ratio = |top: f64, bottom: f64| if top == 0.0 { 0.0 } else { top / bottom };
    let (left_turn, right_turn) = (left.transpose() * &left_adjoint, right.transpose() * &right_adjoint);
    let core = DMatrix::from_fn(size, size, |i, j| {
        let [left, right] = [&left_turn, &right_turn].map(|turn| 0.5 * (turn[(i, j)] - turn[(j, i)]));
        let turns = ratio(left + right, values[j] - values[i]) + ratio(left - right, values[j] + values[i]);
        if i == j { values_adjoint[i] } else { turns }
    });
    // Only the vectors of the longer side can leave their span.
    let outside = |rest: DMatrix<f64>| rest.map_with_location(|_, j, entry| ratio(entry, values[j]));
    let mut adjoint = &left * core * right.transpose();
    if rows > size {
        adjoint += outside(left_adjoint - &left * left_turn) * right.transpose();
    } else if columns > size {
        adjoint += left * outside(right_adjoint - &right * right_turn).transpose();
    }
    add_scaled(adjoints[0], 1.0, &by_rows(&adjoint));
}
