//! Kernels over many rows, for the widest vectors that the processor has.

mod dense;
mod lanes;
mod rows;
mod sums;

pub use dense::{add_scaled, dot, product, product_transposed};
pub(crate) use rows::{in_vectors, row_by_row};
pub(crate) use sums::sum;

#[cfg(test)]
use crate::tests::level;

#[cfg(not(test))]
#[inline(always)]
fn level() -> fearless_simd::Level {
    fearless_simd::Level::new()
}
