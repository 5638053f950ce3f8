//! The values and slopes of the primitives that take more than a line.

mod dual;
pub mod elementary;
pub mod gamma;
pub mod incomplete;
pub mod logistic;
pub mod normal;
pub mod rising;

use crate::coefficients::{GAUSS_NODES, GAUSS_WEIGHTS};
use crate::real::Real;

/// A value and its slope in each argument. A slope that was not wanted holds any number.
pub type Sloped<R, const N: usize> = (R, [R; N]);

/// A function of `N` reals whose ordinary cases are written once, for scalars and vectors.
pub trait Formula<const N: usize> {
    /// Where `evaluate` is right for vectors.
    fn covers<R: Real>(arguments: [R; N]) -> R::Mask;

    /// It is always inlined, so unused slopes cost nothing.
    fn evaluate<R: Real>(arguments: [R; N]) -> Sloped<R, N>;

    /// The function at any arguments. Bit `i` of `wanted` asks for slope `i`.
    #[inline(always)]
    fn scalar(arguments: [f64; N], _wanted: usize) -> Sloped<f64, N> {
        Self::evaluate(arguments)
    }
}

const HALF_LOG_TAU: f64 = 0.918_938_533_204_672_8;

/// The nodes and weights that integrate a smooth function from 0 to `end`.
fn quadrature(end: f64) -> impl Iterator<Item = (f64, f64)> {
    GAUSS_NODES.iter().zip(&GAUSS_WEIGHTS).map(move |(node, weight)| (node * end, weight * end))
}
