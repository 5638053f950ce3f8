//! Sums with independent partial totals, which the compiler vectorises.

const LANES: usize = 8;

pub(crate) fn mean(values: &[f64]) -> f64 {
    sum_pairs(values, values, |value, _| value) / values.len() as f64
}

/// The unbiased variance of `values`, whose mean is given.
pub(crate) fn variance(values: &[f64], mean: f64) -> f64 {
    sum_pairs(values, values, |value, _| (value - mean) * (value - mean)) / (values.len() as f64 - 1.0)
}

/// Sums `term` over the pairs of two slices, as far as the shorter goes.
#[inline]
pub(crate) fn sum_pairs(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let length = left.len().min(right.len());
    let (left_blocks, left_rest) = left[..length].as_chunks::<LANES>();
    let (right_blocks, right_rest) = right[..length].as_chunks::<LANES>();
    let mut totals = [0.0; LANES];
    for (left, right) in left_blocks.iter().zip(right_blocks) {
        for lane in 0..LANES {
            totals[lane] += term(left[lane], right[lane]);
        }
    }
    totals.into_iter().chain(left_rest.iter().zip(right_rest).map(|(&left, &right)| term(left, right))).sum()
}
