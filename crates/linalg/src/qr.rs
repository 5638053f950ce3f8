//! The QR decomposition by reflections: Golub and Van Loan, "Matrix Computations", sections 5.2 and 5.4.
//!
//! The last columns of a full `Q` depend on the choice of reflections, so the reverse rule retraces them.

use nalgebra::DMatrix;

use crate::dense::{add_scaled, by_rows, dot, is_zero};
use crate::{Matrix, MatrixRoutine};

/// The `Q` that gives `R` no negative entry on its diagonal. The size of the result says whether it is thin or full.
pub static QR_BASIS: MatrixRoutine =
    MatrixRoutine { name: "qr_basis__", arity: 1, by_columns: false, forward, reverse };

/// `matrix[:, order] == basis * triangle`, where the basis is the product of the reflections.
pub struct Qr {
    pub reflections: Vec<Reflection>,
    /// Of the size of the matrix.
    pub triangle: DMatrix<f64>,
    pub order: Vec<usize>,
}

/// `I - 2 * normal * normal'` on the last rows, which takes a column to `image` times their first axis.
pub struct Reflection {
    /// Of length 1, or zero if the column was.
    pub normal: Vec<f64>,
    /// The distance from the column to its image.
    gap: f64,
    image: f64,
}

fn forward(operands: &[Matrix], result: &mut [f64]) {
    if result.is_empty() || !operands[0].is_finite() {
        return result.fill(f64::NAN);
    }
    let factors = Qr::new(operands[0].owned(), false);
    let basis = factors.basis(result.len() / operands[0].rows);
    result.copy_from_slice(&by_rows(&factors.with_signs(basis)));
}

fn reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    if adjoints[0].is_empty() || is_zero(result_adjoint) {
        return;
    }
    let Matrix { rows, columns, .. } = operands[0];
    let factors = Qr::new(operands[0].owned(), false);
    let [mut basis, mut basis_adjoint] = [result, result_adjoint]
        .map(|values| factors.with_signs(DMatrix::from_row_slice(rows, result.len() / rows, values)));
    let Qr { reflections, mut triangle, .. } = factors;
    let mut normal_adjoints: Vec<_> = reflections.iter().map(|one| vec![0.0; one.normal.len()]).collect();
    for (reflection, normal_adjoint) in reflections.iter().zip(&mut normal_adjoints) {
        reflection.undo(basis.as_mut_slice(), basis_adjoint.as_mut_slice(), rows, normal_adjoint);
    }
    let mut adjoint = DMatrix::zeros(rows, columns);
    for (k, (reflection, mut normal_adjoint)) in reflections.iter().zip(normal_adjoints).enumerate().rev() {
        let later = (k + 1) * rows..;
        let (own_adjoint, later_adjoint) = adjoint.as_mut_slice().split_at_mut(later.start);
        reflection.undo(&mut triangle.as_mut_slice()[later], later_adjoint, rows, &mut normal_adjoint);
        reflection.add_column_adjoint(normal_adjoint, &mut own_adjoint[k * rows + k..]);
        reflection.apply(&mut triangle.as_mut_slice()[k * rows..][..rows], rows);
    }
    add_scaled(adjoints[0], 1.0, &by_rows(&adjoint));
}

impl Qr {
    /// With `pivoting`, each step takes the longest of the columns that are left.
    pub fn new(mut triangle: DMatrix<f64>, pivoting: bool) -> Self {
        let (rows, columns) = triangle.shape();
        let mut order: Vec<usize> = (0..columns).collect();
        let step = |k: usize| {
            if pivoting {
                let lengths = triangle.as_slice().chunks_exact(rows).skip(k).map(|all| dot(&all[k..], &all[k..]));
                let longest = k + first_greatest(lengths);
                triangle.swap_columns(k, longest);
                order.swap(k, longest);
            }
            let (column, later) = triangle.as_mut_slice()[k * rows + k..].split_at_mut(rows - k);
            let reflection = Reflection::new(column);
            reflection.apply(later, rows);
            column.fill(0.0);
            column[0] = reflection.image;
            reflection
        };
        Self { reflections: (0..rows.min(columns)).map(step).collect(), triangle, order }
    }

    /// The first `width` columns of the basis.
    pub fn basis(&self, width: usize) -> DMatrix<f64> {
        let rows = self.triangle.nrows();
        let mut basis = DMatrix::identity(rows, width);
        for (k, reflection) in self.reflections.iter().enumerate().take(width).rev() {
            reflection.apply(&mut basis.as_mut_slice()[k * rows..], rows);
        }
        basis
    }

    /// Negates the columns whose diagonal entry is negative.
    fn with_signs(&self, mut basis: DMatrix<f64>) -> DMatrix<f64> {
        let columns = basis.column_iter_mut().zip(&self.reflections);
        columns.filter(|(_, reflection)| reflection.image < 0.0).for_each(|(mut column, _)| column.neg_mut());
        basis
    }
}

impl Reflection {
    fn new(column: &[f64]) -> Self {
        let mut normal = column.to_vec();
        let scale = column.iter().fold(0.0, |scale, value| value.abs().max(scale));
        if scale == 0.0 {
            return Self { normal, gap: 0.0, image: 0.0 };
        }
        normal.iter_mut().for_each(|value| *value /= scale);
        // The image is on the far side, so that the difference does not cancel.
        let length = dot(&normal, &normal).sqrt();
        let image = if column[0] >= 0.0 { -length } else { length };
        normal[0] -= image;
        let gap = dot(&normal, &normal).sqrt();
        normal.iter_mut().for_each(|value| *value /= gap);
        Self { normal, gap: gap * scale, image: image * scale }
    }

    /// Reflects whole columns of `rows` entries each.
    fn apply(&self, columns: &mut [f64], rows: usize) {
        for column in columns.chunks_exact_mut(rows) {
            self.reflect(&mut column[rows - self.normal.len()..]);
        }
    }

    /// Gives the multiple of the normal that was added.
    fn reflect(&self, part: &mut [f64]) -> f64 {
        let weight = -2.0 * dot(&self.normal, part);
        add_scaled(part, weight, &self.normal);
        weight
    }

    /// Takes columns and their adjoints back to before `apply`. A reflection is its own inverse.
    fn undo(&self, columns: &mut [f64], adjoints: &mut [f64], rows: usize, normal_adjoint: &mut [f64]) {
        let start = rows - self.normal.len();
        for (column, adjoint) in columns.chunks_exact_mut(rows).zip(adjoints.chunks_exact_mut(rows)) {
            let (column, adjoint) = (&mut column[start..], &mut adjoint[start..]);
            add_scaled(normal_adjoint, -self.reflect(column), adjoint);
            add_scaled(normal_adjoint, self.reflect(adjoint), column);
        }
    }

    /// Reverses `new`. A zero column has no direction, and so no slope.
    fn add_column_adjoint(&self, mut normal_adjoint: Vec<f64>, adjoint: &mut [f64]) {
        if self.gap == 0.0 {
            return;
        }
        let along = dot(&self.normal, &normal_adjoint);
        add_scaled(&mut normal_adjoint, -along, &self.normal);
        add_scaled(&mut adjoint[1..], 1.0 / self.gap, &normal_adjoint[1..]);
        add_scaled(adjoint, -normal_adjoint[0] / self.image, &self.normal);
    }
}

pub fn first_greatest(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best }).map_or(0, |(index, _)| index)
}
