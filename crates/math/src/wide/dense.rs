//! Products of a column-major matrix with a vector, a panel of columns at a time.
//!
//! Rows go four to a register. When that leaves some over, the last register overlaps the one before it.

use std::array::from_fn;

use fearless_simd::{dispatch, f64x4, prelude::*};

use super::level;

/// `out = M x`, where `M` has `out.len()` rows and `x.len()` columns.
pub fn product(matrix: &[f64], x: &[f64], out: &mut [f64]) {
    dispatch!(level(), simd => product_with(simd, matrix, x, out));
}

/// `sums += M' weights`, where `M` has `weights.len()` rows and `sums.len()` columns.
pub fn product_transposed(matrix: &[f64], weights: &[f64], sums: &mut [f64]) {
    dispatch!(level(), simd => product_transposed_with(simd, matrix, weights, sums));
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = [0.0];
    dispatch!(level(), simd => add_dots::<_, 1, 4>(simd, a, b, &mut sum));
    sum[0]
}

/// `out += scale x`.
pub fn add_scaled(scale: f64, x: &[f64], out: &mut [f64]) {
    dispatch!(level(), simd => combine::<_, 1>(simd, x, &[scale], out, true));
}

const LANES: usize = 4;
/// As many columns as leave their scales or sums in registers.
const PANEL: usize = 8;

#[inline(always)]
fn product_with<S: Simd>(simd: S, matrix: &[f64], x: &[f64], out: &mut [f64]) {
    if x.is_empty() {
        out.fill(0.0);
    }
    let mut done = 0;
    while done < x.len() {
        let (panel, x, adds) = (&matrix[done * out.len()..], &x[done..], done > 0);
        done += match x.len() {
            1 => combine::<S, 1>(simd, panel, x, out, adds),
            2 => combine::<S, 2>(simd, panel, x, out, adds),
            3 => combine::<S, 3>(simd, panel, x, out, adds),
            4..PANEL => combine::<S, 4>(simd, panel, x, out, adds),
            _ => combine::<S, PANEL>(simd, panel, x, out, adds),
        };
    }
}

#[inline(always)]
fn product_transposed_with<S: Simd>(simd: S, matrix: &[f64], weights: &[f64], sums: &mut [f64]) {
    let mut done = 0;
    while done < sums.len() {
        let (panel, sums) = (&matrix[done * weights.len()..], &mut sums[done..]);
        done += match sums.len() {
            1 => add_dots::<S, 1, 4>(simd, panel, weights, sums),
            2 => add_dots::<S, 2, 4>(simd, panel, weights, sums),
            3 => add_dots::<S, 3, 2>(simd, panel, weights, sums),
            4..PANEL => add_dots::<S, 4, 2>(simd, panel, weights, sums),
            _ => add_dots::<S, PANEL, 1>(simd, panel, weights, sums),
        };
    }
}

/// Adds the first `C` columns times their `scales` to `out`, or overwrites it. Returns `C`.
#[inline(always)]
fn combine<S: Simd, const C: usize>(simd: S, panel: &[f64], scales: &[f64], out: &mut [f64], adds: bool) -> usize {
    let (rows, scales) = (out.len(), &scales[..C]);
    let columns = columns::<C>(panel, rows);
    let Some(last) = rows.checked_sub(LANES) else {
        for (row, cell) in out.iter_mut().enumerate() {
            *cell = (0..C).fold(if adds { *cell } else { 0.0 }, |sum, c| sum + columns[c][row] * scales[c]);
        }
        return C;
    };
    let scales: [f64; C] = from_fn(|c| scales[c]);
    let mut last_sum = if adds { load(simd, out, last) } else { f64x4::splat(simd, 0.0) };
    for c in 0..C {
        last_sum = load(simd, columns[c], last).mul_add(scales[c], last_sum);
    }
    let (blocks, _) = out[..rows - 1].as_chunks_mut::<LANES>();
    let columns = blocks_of::<C, LANES, _>(columns, blocks.len());
    for (index, block) in blocks.iter_mut().enumerate() {
        let mut sum = if adds { load(simd, block, 0) } else { f64x4::splat(simd, 0.0) };
        for c in 0..C {
            sum = load(simd, &columns[c][index], 0).mul_add(scales[c], sum);
        }
        sum.store_slice(block);
    }
    last_sum.store_slice(&mut out[last..]);
    C
}

/// Adds the dot products of the first `C` columns with `weights` to `sums`, in `U` chains each. Returns `C`.
#[inline(always)]
fn add_dots<S: Simd, const C: usize, const U: usize>(
    simd: S,
    panel: &[f64],
    weights: &[f64],
    sums: &mut [f64],
) -> usize {
    let (rows, sums) = (weights.len(), &mut sums[..C]);
    let columns = columns::<C>(panel, rows);
    let Some(last) = rows.checked_sub(LANES) else {
        for (row, weight) in weights.iter().enumerate() {
            (0..C).for_each(|c| sums[c] += columns[c][row] * weight);
        }
        return C;
    };
    let zero = f64x4::splat(simd, 0.0);
    let mut chains = [[zero; C]; U];
    let (blocks, rest) = weights.as_chunks::<LANES>();
    let column_blocks = blocks_of::<C, LANES, _>(columns, blocks.len());
    let (groups, spare) = blocks.as_chunks::<U>();
    let column_groups = blocks_of::<C, U, _>(column_blocks, groups.len());
    for (index, group) in groups.iter().enumerate() {
        for u in 0..U {
            for c in 0..C {
                chains[u][c] =
                    load(simd, &column_groups[c][index][u], 0).mul_add(load(simd, &group[u], 0), chains[u][c]);
            }
        }
    }
    let mut totals = chains[0];
    for chain in &chains[1..] {
        for c in 0..C {
            totals[c] += chain[c];
        }
    }
    for index in blocks.len() - spare.len()..blocks.len() {
        for c in 0..C {
            totals[c] = load(simd, &column_blocks[c][index], 0).mul_add(load(simd, &blocks[index], 0), totals[c]);
        }
    }
    if !rest.is_empty() {
        let is_new = load(simd, &[0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0], rest.len()).simd_gt(zero);
        for c in 0..C {
            totals[c] += is_new.select(load(simd, columns[c], last) * load(simd, weights, last), zero);
        }
    }
    for c in 0..C {
        sums[c] += totals[c].reduce_sum();
    }
    C
}

#[inline(always)]
fn columns<const C: usize>(panel: &[f64], rows: usize) -> [&[f64]; C] {
    let (mut columns, mut rest) = ([panel; C], panel);
    for column in &mut columns {
        (*column, rest) = rest.split_at(rows);
    }
    columns
}

/// The first `count` blocks of each column. Knowing the lengths lets the compiler drop bounds checks.
#[inline(always)]
fn blocks_of<const C: usize, const SIZE: usize, T>(columns: [&[T]; C], count: usize) -> [&[[T; SIZE]]; C] {
    let mut blocks = [[].as_slice(); C];
    for c in 0..C {
        blocks[c] = &columns[c].as_chunks().0[..count];
    }
    blocks
}

#[inline(always)]
fn load<S: Simd>(simd: S, column: &[f64], start: usize) -> f64x4<S> {
    f64x4::from_slice(simd, &column[start..start + LANES])
}
