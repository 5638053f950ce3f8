//! Matrix products and factorisations with their reverse rules. Matrices are dense and row-major.

mod cholesky;
mod dense;
mod eigen;
mod fourier;
mod product;
mod pseudoinverse;
mod qr;
mod singular;
mod solve;

pub use cholesky::CHOLESKY;
pub use eigen::SYMMETRIC_EIGEN;
pub use fourier::FOURIER;
pub use product::PRODUCT;
pub use pseudoinverse::PSEUDOINVERSE;
pub use qr::QR_BASIS;
pub use singular::SINGULAR_DECOMPOSITION;
pub use solve::{LOG_DETERMINANT, SOLVE, SOLVE_LOWER};

pub static MATRIX_ROUTINES: &[&MatrixRoutine] = &[
    &PRODUCT,
    &CHOLESKY,
    &SOLVE_LOWER,
    &SOLVE,
    &LOG_DETERMINANT,
    &SYMMETRIC_EIGEN,
    &QR_BASIS,
    &SINGULAR_DECOMPOSITION,
    &PSEUDOINVERSE,
    &FOURIER,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Matrix<'a> {
    pub rows: usize,
    pub columns: usize,
    pub values: &'a [f64],
}

/// A function from one or two matrices to a matrix. It never fails: where it has no answer, the result is all NaN.
#[derive(Debug)]
pub struct MatrixRoutine {
    /// Its name in the standard library.
    pub name: &'static str,
    pub arity: usize,
    /// Whether each column of the result depends on no column of the second operand but its own.
    pub by_columns: bool,
    /// Overwrites `result`.
    pub forward: fn(operands: &[Matrix], result: &mut [f64]),
    /// Adds to each operand's adjoint. An empty one is not wanted.
    pub reverse: Reverse,
}

pub type Reverse = fn(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]);
