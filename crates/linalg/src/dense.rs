//! What the routines share: views, scratch space and the loops over rows.

use std::cell::Cell;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use nalgebra::DMatrix;

use crate::Matrix;

impl<'a> Matrix<'a> {
    pub(crate) fn view(&self) -> MatRef<'a, f64> {
        view(self.values, self.rows, self.columns)
    }

    pub(crate) fn owned(&self) -> DMatrix<f64> {
        DMatrix::from_row_slice(self.rows, self.columns, self.values)
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.values.iter().all(|value| value.is_finite())
    }
}

/// The entries of a nalgebra matrix, in our order.
pub fn by_rows(matrix: &DMatrix<f64>) -> Vec<f64> {
    matrix.transpose().data.into()
}

pub fn view(values: &[f64], rows: usize, columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, rows, columns)
}

pub fn view_mut(values: &mut [f64], rows: usize, columns: usize) -> MatMut<'_, f64> {
    MatMut::from_row_major_slice_mut(values, rows, columns)
}

/// Sets `result` to `scale * left * right`, or adds that to it.
pub fn multiply(result: MatMut<f64>, mode: Accum, scale: f64, left: MatRef<f64>, right: MatRef<f64>) {
    // faer is quickest with a column-major result, which is the transpose of ours.
    matmul(result.transpose_mut(), mode, right.transpose(), left.transpose(), scale, Par::Seq);
    settle();
}

/// Follows each call of faer. Its assembly kernels leave the upper halves of the vector registers in use, and on some
/// processors every 128-bit instruction after that is a hundred times slower.
pub fn settle() {
    #[cfg(target_arch = "x86_64")]
    {
        fearless_simd::kernel!(
            fn clear_upper_halves(avx2: Avx2) {
                std::arch::x86_64::_mm256_zeroupper();
            }
        );
        fearless_simd::Level::new().as_avx2().into_iter().for_each(clear_upper_halves);
    }
}

/// Lends `length` values of no particular content. The thread keeps them for its next call.
pub fn with_scratch<T>(length: usize, work: impl FnOnce(&mut [f64]) -> T) -> T {
    thread_local!(static SCRATCH: Cell<Vec<f64>> = const { Cell::new(Vec::new()) });
    let mut scratch = SCRATCH.take();
    scratch.resize(scratch.len().max(length), 0.0);
    let result = work(&mut scratch[..length]);
    SCRATCH.set(scratch);
    result
}

/// Evaluates an expression with the processor's widest vectors, which reach only the functions inlined into it.
macro_rules! widened {
    ($simd:pat => $work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $work)
    };
}
pub(crate) use widened;

/// Whether a reverse rule has nothing to add. It must then not run: zero times a failed result's NaN is NaN.
pub fn is_zero(adjoint: &[f64]) -> bool {
    adjoint.iter().all(|&value| value == 0.0)
}

#[inline(always)]
pub fn add_scaled(target: &mut [f64], scale: f64, source: &[f64]) {
    target.iter_mut().zip(source).for_each(|(target, source)| *target += scale * source);
}

#[inline(always)]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (left_chunks, left_rest) = left.as_chunks::<4>();
    let (right_chunks, right_rest) = right[..left.len()].as_chunks::<4>();
    let mut lanes = [0.0; 4];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        lanes = std::array::from_fn(|lane| lanes[lane] + left[lane] * right[lane]);
    }
    let total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    left_rest.iter().zip(right_rest).fold(total, |total, (left, right)| total + left * right)
}

/// Adds the adjoint of a lower triangle, given that adjoint plus its transpose.
pub fn add_lower_triangle(adjoint: &mut [f64], symmetric: &[f64], size: usize) {
    for (i, (adjoint, row)) in adjoint.chunks_exact_mut(size).zip(symmetric.chunks_exact(size)).enumerate() {
        add_scaled(&mut adjoint[..i], 1.0, row);
        adjoint[i] += 0.5 * row[i];
    }
}
