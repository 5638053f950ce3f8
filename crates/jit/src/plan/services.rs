//! What a compiled plan calls in Rust.
//!
//! Every pointer lies in the cells, the tiles or the data of a verified plan, with room for the rows that go with it.
//! What a service writes overlaps nothing that it reads.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ppl_ir::plan::{Opaque, Plan, Ragged};
use ppl_ir::{Stop, Taped};
use ppl_math::{Primitive, wide};

use crate::Instance;

pub struct Context {
    pub plan: Arc<Plan>,
    pub outlined: Vec<Taped<Instance>>,
    pub stop: Option<Stop>,
    /// Not finite if any of the gradient is not.
    pub gradient_sum: f64,
    pub uses_threads: bool,
    /// The minibatch to run, which is less than the plan's count.
    pub batch: u32,
    /// For each chunk of a split kernel, its copy of the cells.
    pub copies: Vec<Vec<f64>>,
    /// If the steps are timed: the time in each so far, and when the last one ended.
    pub laps: Vec<Duration>,
    pub clock: Instant,
}

/// Runs `opaques[start..end]`. Nonzero if one of them stopped.
pub unsafe extern "C" fn opaques(
    context: &mut Context,
    cells: *mut f64,
    opaques: *const Opaque,
    start: usize,
    end: usize,
) -> usize {
    // SAFETY: see the head of the file.
    let (cells, opaques) =
        unsafe { (from_raw_parts_mut(cells, context.plan.cells as usize), from_raw_parts(opaques, end)) };
    let run = |opaque: &Opaque| opaque.run(&context.plan.data, cells, &mut context.outlined);
    context.stop = opaques[start..].iter().try_for_each(run).err();
    context.stop.is_some().into()
}

pub extern "C" fn lap(context: &mut Context, step: usize) {
    let last = std::mem::replace(&mut context.clock, Instant::now());
    context.laps[step] += context.clock - last;
}

pub unsafe extern "C" fn copy(to: *mut f64, from: *const f64, count: usize) {
    // SAFETY: see the head of the file.
    unsafe { to.copy_from_nonoverlapping(from, count) }
}

pub unsafe extern "C" fn copy_and_sum(to: *mut f64, from: *const f64, count: usize) -> f64 {
    // SAFETY: see the head of the file.
    let (to, from) = unsafe { (from_raw_parts_mut(to, count), from_raw_parts(from, count)) };
    to.copy_from_slice(from);
    // Squares would overflow sooner than a plain sum, but not where the sampler could use the point.
    wide::dot(from, from)
}

pub unsafe extern "C" fn zero(to: *mut f64, count: usize) {
    // SAFETY: see the head of the file.
    unsafe { to.write_bytes(0, count) }
}

/// Null stands for a column that is not wanted.
unsafe fn column<'a>(values: *mut f64, rows: usize) -> &'a mut [f64] {
    // SAFETY: see the head of the file.
    if values.is_null() { &mut [] } else { unsafe { from_raw_parts_mut(values, rows) } }
}

pub unsafe extern "C" fn unary(
    primitive: &Primitive,
    rows: usize,
    argument: *const f64,
    values: *mut f64,
    slopes: *mut f64,
) {
    // SAFETY: see the head of the file.
    unsafe {
        (primitive.wide)(
            &[from_raw_parts(argument, rows)],
            &mut [from_raw_parts_mut(values, rows), column(slopes, rows)],
        )
    }
}

/// `columns` holds the arguments, the values and the slopes.
pub unsafe extern "C" fn polyadic(primitive: &Primitive, rows: usize, columns: *const *mut f64) {
    let arity = primitive.arity;
    // SAFETY: there are `2 * arity + 1` columns; see also the head of the file.
    unsafe {
        let arguments: [&[f64]; 3] = std::array::from_fn(|i| from_raw_parts(*columns.add(i.min(arity - 1)), rows));
        let mut results: [&mut [f64]; 4] =
            std::array::from_fn(|i| if i > arity { &mut [] } else { column(*columns.add(arity + i), rows) });
        (primitive.wide)(&arguments[..arity], &mut results[..=arity]);
    }
}

pub unsafe extern "C" fn summed(primitive: &Primitive, rows: usize, argument: *const f64, slopes: *mut f64) -> f64 {
    // SAFETY: see the head of the file.
    primitive.wide_sum.map_or(f64::NAN, |sum| unsafe { sum(from_raw_parts(argument, rows), column(slopes, rows)) })
}

pub unsafe extern "C" fn dense_product(
    matrix: *const f64,
    width: usize,
    rows: usize,
    cells: *const f64,
    out: *mut f64,
) {
    // SAFETY: see the head of the file.
    unsafe {
        wide::product(from_raw_parts(matrix, rows * width), from_raw_parts(cells, width), from_raw_parts_mut(out, rows))
    }
}

pub unsafe extern "C" fn dense_spread(
    matrix: *const f64,
    width: usize,
    rows: usize,
    cells: *mut f64,
    weights: *const f64,
) {
    // SAFETY: see the head of the file.
    unsafe {
        wide::product_transposed(
            from_raw_parts(matrix, rows * width),
            from_raw_parts(weights, rows),
            from_raw_parts_mut(cells, width),
        );
    }
}

/// Adds each value to its cell, where most are followed by more for the same cell. Those are summed in registers:
/// through memory, each addition would wait for the last.
pub unsafe extern "C" fn add_runs(places: *const u32, rows: usize, cells: *mut f64, values: *const f64) {
    // SAFETY: see the head of the file.
    let (places, values) = unsafe { (from_raw_parts(places, rows), from_raw_parts(values, rows)) };
    let mut row = 0;
    while let Some(&place) = places.get(row) {
        let mut sums = [0.0; 4];
        while let (Some(&four), Some(values)) = (places[row..].first_chunk::<4>(), values[row..].first_chunk::<4>())
            && four == [place; 4]
        {
            sums = std::array::from_fn(|i| sums[i] + values[i]);
            row += 4;
        }
        let mut sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        while places.get(row) == Some(&place) {
            sum += values[row];
            row += 1;
        }
        // SAFETY: see the head of the file.
        unsafe { *cells.add(place as usize) += sum }
    }
}

fn terms(ragged: &Ragged, row: usize) -> (&[u32], &[f64]) {
    let range = ragged.starts[row] as usize..ragged.starts[row + 1] as usize;
    (&ragged.cells[range.clone()], &ragged.weights[range])
}

pub unsafe extern "C" fn ragged_product(ragged: &Ragged, first: usize, rows: usize, cells: *const f64, out: *mut f64) {
    for row in 0..rows {
        let (places, weights) = terms(ragged, first + row);
        // SAFETY: see the head of the file.
        let term = |place: u32, weight: f64| weight * unsafe { *cells.add(place as usize) };
        let ((places, last_places), (weights, last_weights)) = (places.as_chunks::<4>(), weights.as_chunks::<4>());
        let mut sums = [0.0; 4];
        for (places, weights) in places.iter().zip(weights) {
            sums = std::array::from_fn(|i| sums[i] + term(places[i], weights[i]));
        }
        let rest = last_places.iter().zip(last_weights).fold(0.0, |sum, (&place, &weight)| sum + term(place, weight));
        // SAFETY: see the head of the file.
        unsafe { *out.add(row) = (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest }
    }
}

pub unsafe extern "C" fn ragged_spread(
    ragged: &Ragged,
    first: usize,
    rows: usize,
    cells: *mut f64,
    scales: *const f64,
) {
    for row in 0..rows {
        let (places, weights) = terms(ragged, first + row);
        // SAFETY: see the head of the file.
        unsafe {
            let scale = *scales.add(row);
            places.iter().zip(weights).for_each(|(&place, weight)| *cells.add(place as usize) += scale * weight);
        }
    }
}
