//! The Cholesky factorisation.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Par};

use crate::dense::{add_lower_triangle, add_scaled, is_zero, multiply, settle, view, view_mut, widened, with_scratch};
use crate::{Matrix, MatrixRoutine};

/// The lower triangular `L` with `L * L' = A`. It reads the lower triangle of `A`.
pub static CHOLESKY: MatrixRoutine =
    MatrixRoutine { name: "cholesky__", arity: 1, by_columns: false, forward, reverse };

/// The largest block that the reverse rule takes row by row.
const SMALL_BLOCK: usize = 16;

fn forward(operands: &[Matrix], result: &mut [f64]) {
    let size = operands[0].rows;
    // faer wants columns, so it works in what is our upper triangle.
    for i in 0..size {
        for (j, &value) in operands[0].values[i * size..][..=i].iter().enumerate() {
            result[j * size + i] = value;
        }
    }
    let columns = view_mut(result, size, size).transpose_mut();
    thread_local!(static STACK: RefCell<Vec<MaybeUninit<u8>>> = const { RefCell::new(Vec::new()) });
    let outcome = STACK.with_borrow_mut(|stack| {
        let needed = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        stack.resize(needed.unaligned_bytes_required(), MaybeUninit::uninit());
        cholesky_in_place(columns, Default::default(), Par::Seq, MemStack::new(stack), Default::default())
    });
    settle();
    if outcome.is_err() {
        return result.fill(f64::NAN);
    }
    for i in 0..size {
        for j in 0..i {
            result[i * size + j] = std::mem::take(&mut result[j * size + i]);
        }
    }
}

fn reverse(operands: &[Matrix], factor: &[f64], factor_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let size = operands[0].rows;
    if adjoints[0].is_empty() || is_zero(factor_adjoint) {
        return;
    }
    with_scratch(size * size, |work| {
        work.copy_from_slice(factor_adjoint);
        reverse_block(factor, work, size, 0..size);
        add_lower_triangle(adjoints[0], work, size);
    });
}

/// Turns a diagonal block of `work` from the factor's adjoint into the operand's adjoint plus its transpose.
/// This is the blocked rule of Murray (2016), "Differentiation of the Cholesky decomposition", applied by halves.
fn reverse_block(factor: &[f64], work: &mut [f64], size: usize, block: Range<usize>) {
    if block.len() <= SMALL_BLOCK {
        return widened!(_ => reverse_rows(factor, work, size, block));
    }
    let half = (block.len() / 2).next_multiple_of(4);
    reverse_block(factor, work, size, block.start + half..block.end);

    let (top, _, below, _) = view(factor, size, size).get(block.clone(), block.clone()).split_at(half, half);
    let (top_adjoint, mut mirror, mut below_adjoint, bottom_adjoint) =
        view_mut(work, size, size).get_mut(block.clone(), block.clone()).split_at_mut(half, half);
    multiply(below_adjoint.rb_mut(), Accum::Add, -1.0, bottom_adjoint.rb(), below);
    mirror.copy_from(below_adjoint.rb().transpose());
    solve_upper_triangular_in_place(top.transpose(), mirror.rb_mut(), Par::Seq);
    settle();
    below_adjoint.copy_from(mirror.rb().transpose());
    multiply(top_adjoint, Accum::Add, -1.0, mirror.rb(), below);

    reverse_block(factor, work, size, block.start..block.start + half);
}

#[inline(always)]
fn reverse_rows(factor: &[f64], work: &mut [f64], size: usize, block: Range<usize>) {
    for j in block.clone().rev() {
        let row = |i: usize| i * size + block.start..i * size + j + 1;
        let last = j - block.start;
        let reciprocal = 1.0 / factor[j * size + j];
        for i in j + 1..block.end {
            let weight = work[i * size + j] * reciprocal;
            add_scaled(&mut work[row(i)][..last], -weight, &factor[row(j)]);
            add_scaled(&mut work[row(j)], -weight, &factor[row(i)]);
            work[i * size + j] = weight;
            work[j * size + i] = weight;
        }
        let weight = work[j * size + j] * reciprocal;
        add_scaled(&mut work[row(j)][..last], -weight, &factor[row(j)]);
        work[j * size + j] = weight;
    }
}
