//! Kernels over many rows.

use crate::functions::{Formula, Sloped, elementary::Log, logistic::LogInvLogit};

pub(crate) fn row_by_row<const N: usize>(
    function: impl Fn([f64; N], usize) -> Sloped<f64, N>,
    arguments: &[&[f64]],
    results: &mut [&mut [f64]],
) {
    let wanted = results[1..].iter().enumerate().map(|(i, column)| usize::from(!column.is_empty()) << i).sum();
    for row in 0..arguments[0].len() {
        let (value, slopes) = function(std::array::from_fn(|i| arguments[i][row]), wanted);
        for (column, result) in results.iter_mut().zip([value].into_iter().chain(slopes)) {
            if let Some(cell) = column.get_mut(row) {
                *cell = result;
            }
        }
    }
}

fn sum<F: Formula<1>>(argument: &[f64], slopes: &mut [f64]) -> f64 {
    let mut values = vec![0.0; argument.len()];
    row_by_row(F::scalar, &[argument], &mut [&mut values, slopes]);
    values.iter().sum()
}

pub(crate) fn sum_of_log(argument: &[f64], slopes: &mut [f64]) -> f64 {
    sum::<Log>(argument, slopes)
}

pub(crate) fn sum_of_log_inv_logit(argument: &[f64], slopes: &mut [f64]) -> f64 {
    sum::<LogInvLogit>(argument, slopes)
}

pub fn product(matrix: &[f64], x: &[f64], out: &mut [f64]) {
    out.fill(0.0);
    matrix.chunks(out.len().max(1)).zip(x).for_each(|(column, &scale)| add_scaled(scale, column, out));
}

pub fn product_transposed(matrix: &[f64], weights: &[f64], sums: &mut [f64]) {
    matrix.chunks(weights.len().max(1)).zip(sums).for_each(|(column, sum)| *sum += dot(column, weights));
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add_scaled(scale: f64, x: &[f64], out: &mut [f64]) {
    out.iter_mut().zip(x).for_each(|(out, x)| *out += scale * x);
}
