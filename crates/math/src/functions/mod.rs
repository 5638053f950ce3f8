//! The values and slopes of the primitives that take more than a line.

pub mod bessel;
pub mod beta;
pub mod dual;
pub mod elementary;
pub mod gamma;
pub mod hypergeometric;
pub mod incomplete;
mod integral;
pub mod lambert;
pub mod logistic;
pub mod normal;
pub mod rising;
pub mod von_mises;
pub mod wiener;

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

/// Newton's method, where `step` is the residual over its slope. It ends where the steps are only rounding.
fn newton(mut x: f64, step: impl Fn(f64) -> f64) -> f64 {
    let mut last = f64::INFINITY;
    for _ in 0..1000 {
        let step = step(x);
        x -= step;
        let size = step.abs();
        if size.is_nan() || size <= f64::EPSILON * x.abs() || (size >= last && size < 1e-11 * x.abs().max(1.0)) {
            break;
        }
        last = size;
    }
    x
}
