//! The eigendecomposition of a symmetric matrix: Golub and Van Loan, "Matrix Computations", section 8.3.
//!
//! Users see the signs of the eigenvectors, so they are to be Stan's. They follow from the sign of each reflection and
//! rotation, and from when an entry counts as zero. The libraries make those choices differently.

use faer::Accum;
use fearless_simd::{Simd, SimdBase, SimdFloat, f64x4};

use crate::dense::{add_lower_triangle, add_scaled, dot, is_zero, multiply, view, view_mut, widened, with_scratch};
use crate::{Matrix, MatrixRoutine};

/// One row of ascending eigenvalues, above the eigenvectors as columns. It reads the lower triangle.
pub static SYMMETRIC_EIGEN: MatrixRoutine =
    MatrixRoutine { name: "symmetric_eigen__", arity: 1, by_columns: false, forward, reverse };

const LANES: usize = 4;
const MOST_SWEEPS_PER_VALUE: usize = 30;

fn forward(operands: &[Matrix], result: &mut [f64]) {
    let Matrix { rows: size, values, .. } = operands[0];
    if size > 0
        && !with_scratch(
            size * (padded(size) + 3),
            |scratch| widened!(simd => decompose(simd, values, size, result, scratch)),
        )
    {
        result.fill(f64::NAN);
    }
}

/// The rows of the basis are padded with zeros to whole vectors.
fn padded(size: usize) -> usize {
    size.next_multiple_of(LANES)
}

#[inline(always)]
fn decompose(simd: impl Simd, operand: &[f64], size: usize, result: &mut [f64], scratch: &mut [f64]) -> bool {
    let (values, matrix) = result.split_at_mut(size);
    let (basis, scratch) = scratch.split_at_mut(size * padded(size));
    let (couplings, scratch) = scratch.split_at_mut(size);
    let (strengths, work) = scratch.split_at_mut(size);

    for i in 0..size {
        for j in 0..=i {
            matrix[i * size + j] = operand[i * size + j];
            matrix[j * size + i] = operand[i * size + j];
        }
    }
    let scale = matrix.iter().fold(f64::MIN_POSITIVE, |scale, value| scale.max(value.abs()));
    matrix.iter_mut().for_each(|value| *value /= scale);
    if matrix.iter().any(|value| value.is_nan()) {
        return false;
    }

    tridiagonalise(matrix, values, couplings, strengths, work);
    gather_reflections(matrix, strengths, basis);
    if !diagonalise(simd, values, &mut couplings[..size - 1], basis) {
        return false;
    }

    for j in 0..size {
        let least = (j..size).fold(j, |least, k| if values[k] < values[least] { k } else { least });
        values.swap(j, least);
        values[j] *= scale;
        for i in 0..size {
            matrix[i * size + j] = basis[least * padded(size) + i];
            basis[least * padded(size) + i] = basis[j * padded(size) + i];
        }
    }
    true
}

/// Reflection `k` is `I - strengths[k] * v * v'`, and its `v` is left to the right of the diagonal in row `k`.
#[inline(always)]
fn tridiagonalise(
    matrix: &mut [f64],
    diagonal: &mut [f64],
    couplings: &mut [f64],
    strengths: &mut [f64],
    work: &mut [f64],
) {
    let size = diagonal.len();
    for k in 0..size {
        let (done, rest) = matrix.split_at_mut((k + 1) * size);
        diagonal[k] = done[k * size + k];
        let normal = &mut done[k * size + k + 1..];
        let Some((&mut first, tail)) = normal.split_first_mut() else { break };
        let tail_square = dot(tail, tail);
        if tail_square <= f64::MIN_POSITIVE {
            (couplings[k], strengths[k]) = (first, 0.0);
            continue;
        }
        let length = (first * first + tail_square).sqrt();
        let image = if first >= 0.0 { -length } else { length };
        let strength = (image - first) / image;
        (couplings[k], strengths[k]) = (image, strength);
        tail.iter_mut().for_each(|value| *value /= first - image);
        normal[0] = 1.0;

        let update = &mut work[k + 1..];
        for (update, row) in update.iter_mut().zip(rest.chunks_exact(size)) {
            *update = strength * dot(&row[k + 1..], normal);
        }
        let overlap = -0.5 * strength * dot(update, normal);
        add_scaled(update, overlap, normal);
        for (i, row) in rest.chunks_exact_mut(size).enumerate() {
            let (own_normal, own_update) = (normal[i], update[i]);
            for ((entry, normal), update) in row[k + 1..].iter_mut().zip(&*normal).zip(&*update) {
                *entry -= own_normal * update + own_update * normal;
            }
        }
    }
}

/// Sets the rows of `basis` to the columns of the product of the reflections.
#[inline(always)]
fn gather_reflections(normals: &[f64], strengths: &[f64], basis: &mut [f64]) {
    let size = strengths.len();
    basis.fill(0.0);
    basis.iter_mut().step_by(padded(size) + 1).for_each(|value| *value = 1.0);
    for k in (0..size - 1).rev() {
        let normal = &normals[k * size..][k + 1..size];
        for row in basis.chunks_exact_mut(padded(size)).skip(k + 1) {
            let weight = -strengths[k] * dot(normal, &row[k + 1..]);
            add_scaled(&mut row[k + 1..], weight, normal);
        }
    }
}

/// Sweeps the last coupled block until no coupling is left. Returns whether that happened.
#[inline(always)]
fn diagonalise(simd: impl Simd, diagonal: &mut [f64], couplings: &mut [f64], basis: &mut [f64]) -> bool {
    let width = padded(diagonal.len());
    for _ in 0..=MOST_SWEEPS_PER_VALUE * diagonal.len() {
        for (coupling, pair) in couplings.iter_mut().zip(diagonal.windows(2)) {
            if (*coupling / f64::EPSILON).powi(2) <= pair[0].abs() + pair[1].abs() {
                *coupling = 0.0;
            }
        }
        let Some(last) = couplings.iter().rposition(|&coupling| coupling != 0.0) else { return true };
        let first = couplings[..last].iter().rposition(|&coupling| coupling == 0.0).map_or(0, |gap| gap + 1);
        sweep(simd, &mut diagonal[first..last + 2], &mut couplings[first..=last], &mut basis[first * width..], width);
    }
    false
}

/// One implicit QR step with Wilkinson's shift, which chases a bulge down the block.
#[inline(always)]
fn sweep(simd: impl Simd, diagonal: &mut [f64], couplings: &mut [f64], basis: &mut [f64], width: usize) {
    let last = couplings.len() - 1;
    let half_gap = 0.5 * (diagonal[last] - diagonal[last + 1]);
    let radius = half_gap.hypot(couplings[last]);
    let distance = if half_gap < 0.0 { half_gap - radius } else { half_gap + radius };
    let shift = diagonal[last + 1] - couplings[last] * (couplings[last] / distance);

    let (mut pivot, mut bulge) = (diagonal[0] - shift, couplings[0]);
    for k in 0..=last {
        let square = pivot * pivot + bulge * bulge;
        let length = if square > 1e-290 { square.sqrt() } else { pivot.hypot(bulge) };
        let (cosine, sine) = (pivot / length, bulge / length);
        let rotate = |a: f64, b: f64| (cosine * a + sine * b, cosine * b - sine * a);
        if k > 0 {
            couplings[k - 1] = length;
        }
        let (top_left, top_right) = rotate(diagonal[k], couplings[k]);
        let (bottom_left, bottom_right) = rotate(couplings[k], diagonal[k + 1]);
        diagonal[k] = rotate(top_left, bottom_left).0;
        (couplings[k], diagonal[k + 1]) = rotate(top_right, bottom_right);

        let (upper, lower) = basis[k * width..][..2 * width].split_at_mut(width);
        for (upper, lower) in upper.as_chunks_mut::<LANES>().0.iter_mut().zip(lower.as_chunks_mut::<LANES>().0) {
            let (a, b) = (f64x4::from_slice(simd, upper), f64x4::from_slice(simd, lower));
            (*upper, *lower) = (*b.mul_add(sine, a * cosine), *a.mul_add(-sine, b * cosine));
        }
        if k < last {
            (pivot, bulge) = (couplings[k], sine * couplings[k + 1]);
            couplings[k + 1] *= cosine;
            if bulge == 0.0 {
                break;
            }
        }
    }
}

/// Giles (2008), "Collected matrix derivative results", section 3.1, folded onto the lower triangle.
fn reverse(operands: &[Matrix], result: &[f64], result_adjoint: &[f64], adjoints: &mut [&mut [f64]]) {
    let size = operands[0].rows;
    if adjoints[0].is_empty() || is_zero(result_adjoint) {
        return;
    }
    let (values, vectors) = result.split_at(size);
    let (values_adjoint, vectors_adjoint) = result_adjoint.split_at(size);
    let (vectors, vectors_adjoint) = (view(vectors, size, size), view(vectors_adjoint, size, size));
    with_scratch(2 * size * size, |scratch| {
        let (core, half_way) = scratch.split_at_mut(size * size);
        multiply(view_mut(core, size, size), Accum::Replace, 1.0, vectors.transpose(), vectors_adjoint);
        for i in 0..size {
            for j in 0..i {
                let turn = core[i * size + j] - core[j * size + i];
                let entry = if turn == 0.0 { 0.0 } else { turn / (values[j] - values[i]) };
                (core[i * size + j], core[j * size + i]) = (entry, entry);
            }
            core[i * size + i] = 2.0 * values_adjoint[i];
        }
        multiply(view_mut(half_way, size, size), Accum::Replace, 1.0, vectors, view(core, size, size));
        multiply(view_mut(core, size, size), Accum::Replace, 1.0, view(half_way, size, size), vectors.transpose());
        add_lower_triangle(adjoints[0], core, size);
    });
}
