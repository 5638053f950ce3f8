//! Applies a function to every row of a tile.

use std::array::from_fn;

use fearless_simd::{Simd, dispatch};

use super::lanes::Lanes;
use super::level;
use crate::functions::{Formula, Sloped};
use crate::real::Real;

/// Runs `K` registers at a time, then redoes in scalar code any rows that the formula does not cover.
pub fn in_vectors<F: Formula<N>, const N: usize, const K: usize>(arguments: &[&[f64]], results: &mut [&mut [f64]]) {
    if !dispatch!(level(), simd => sweep::<_, F, N, K>(simd, arguments, results)) {
        redo_uncovered::<F, N>(arguments, results);
    }
}

pub fn row_by_row<const N: usize>(
    function: impl Fn([f64; N], usize) -> Sloped<f64, N>,
    arguments: &[&[f64]],
    results: &mut [&mut [f64]],
) {
    let wanted = wanted(results);
    for row in 0..arguments[0].len() {
        write_row(results, row, function(read_row(arguments, row), wanted));
    }
}

/// Returns whether every row was covered.
#[inline(always)]
fn sweep<S: Simd, F: Formula<N>, const N: usize, const K: usize>(
    simd: S,
    arguments: &[&[f64]],
    results: &mut [&mut [f64]],
) -> bool {
    let rows = arguments[0].len();
    let arguments: [&[f64]; N] = from_fn(|i| &arguments[i][..rows]);
    let mut columns = results.iter_mut().map(|column| &mut **column);
    let values = columns.next().unwrap_or_default();
    let mut slope_columns: [&mut [f64]; N] = from_fn(|_| columns.next().unwrap_or_default());
    let (mut start, mut covered) = (0, true);

    while const { K > 2 } && start + Lanes::<S, K>::WIDTH <= rows {
        covered &= step::<S, F, N, K>(simd, arguments, start, values, &mut slope_columns);
        start += Lanes::<S, K>::WIDTH;
    }
    // The last pair of registers may overlap rows that are done.
    while start + Lanes::<S, 1>::WIDTH < rows && Lanes::<S, 2>::WIDTH <= rows {
        start = start.min(rows - Lanes::<S, 2>::WIDTH);
        covered &= step::<S, F, N, 2>(simd, arguments, start, values, &mut slope_columns);
        start += Lanes::<S, 2>::WIDTH;
    }
    while start < rows {
        let mut lanes = [Lanes::<S, 1>::splat(simd, 0.0); N];
        for i in 0..N {
            lanes[i] = Lanes::load_last(simd, arguments[i], start);
        }
        covered &= Lanes::all(F::covers(lanes));
        let (value, slopes) = F::evaluate(lanes);
        value.store_last(values, start);
        for i in 0..N {
            slopes[i].store_last(slope_columns[i], start);
        }
        start += Lanes::<S, 1>::WIDTH;
    }
    covered
}

#[inline(always)]
fn step<S: Simd, F: Formula<N>, const N: usize, const K: usize>(
    simd: S,
    arguments: [&[f64]; N],
    start: usize,
    values: &mut [f64],
    slope_columns: &mut [&mut [f64]; N],
) -> bool {
    let mut lanes = [Lanes::<S, K>::splat(simd, 0.0); N];
    for i in 0..N {
        lanes[i] = Lanes::load(simd, &arguments[i][start..]);
    }
    let covered = Lanes::all(F::covers(lanes));
    let (value, slopes) = F::evaluate(lanes);
    value.store(values, start);
    for i in 0..N {
        slopes[i].store(slope_columns[i], start);
    }
    covered
}

#[cold]
#[inline(never)]
fn redo_uncovered<F: Formula<N>, const N: usize>(arguments: &[&[f64]], results: &mut [&mut [f64]]) {
    let wanted = wanted(results);
    for row in 0..arguments[0].len() {
        let point = read_row(arguments, row);
        if !F::covers(point) {
            write_row(results, row, F::scalar(point, wanted));
        }
    }
}

fn wanted(results: &[&mut [f64]]) -> usize {
    results.iter().skip(1).enumerate().map(|(i, column)| usize::from(!column.is_empty()) << i).sum()
}

fn read_row<const N: usize>(arguments: &[&[f64]], row: usize) -> [f64; N] {
    from_fn(|i| arguments[i][row])
}

fn write_row<const N: usize>(results: &mut [&mut [f64]], row: usize, (value, slopes): Sloped<f64, N>) {
    for (i, column) in results.iter_mut().take(N + 1).enumerate() {
        if let Some(cell) = column.get_mut(row) {
            *cell = if i == 0 { value } else { slopes[i - 1] };
        }
    }
}
