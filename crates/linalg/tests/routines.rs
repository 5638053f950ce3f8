//! Each routine against an identity, and each reverse rule against finite differences.

use nalgebra::DMatrix;
use ppl_linalg::{
    CHOLESKY, LOG_DETERMINANT, Matrix, MatrixRoutine, PRODUCT, PSEUDOINVERSE, QR_BASIS, SINGULAR_DECOMPOSITION, SOLVE,
    SOLVE_LOWER, SYMMETRIC_EIGEN,
};

type Dense = DMatrix<f64>;

const SIZES: [usize; 9] = [0, 1, 2, 3, 7, 16, 17, 41, 150];

fn random(rows: usize, columns: usize, mut state: u64) -> Dense {
    Dense::from_fn(rows, columns, |_, _| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 52) as f64 - 1.0
    })
}

fn covariance(size: usize) -> Dense {
    let root = random(size, size, 1);
    &root * root.transpose() / size as f64 + Dense::identity(size, size)
}

/// The lower triangle, under entries that a routine must not read.
fn spoil_upper(matrix: &Dense) -> Dense {
    matrix.map_with_location(|i, j, value| if j > i { f64::NAN } else { value })
}

fn by_rows(matrix: &Dense) -> Vec<f64> {
    matrix.transpose().as_slice().to_vec()
}

fn with_operands<T>(operands: &[Dense], work: impl FnOnce(&[Matrix]) -> T) -> T {
    let values: Vec<_> = operands.iter().map(by_rows).collect();
    let views = operands.iter().zip(&values).map(|(m, values)| Matrix { rows: m.nrows(), columns: m.ncols(), values });
    work(&views.collect::<Vec<_>>())
}

fn run(routine: &MatrixRoutine, operands: &[Dense], rows: usize, columns: usize) -> Dense {
    let mut result = vec![f64::NAN; rows * columns];
    with_operands(operands, |operands| (routine.forward)(operands, &mut result));
    Dense::from_row_slice(rows, columns, &result)
}

/// Runs the routine, and checks its reverse rule along a random direction in each operand alone.
fn checked(routine: &MatrixRoutine, operands: &[Dense], rows: usize, columns: usize) -> Dense {
    let result = run(routine, operands, rows, columns);
    let seed = random(rows, columns, 2);
    for (index, operand) in operands.iter().enumerate() {
        let mut adjoint = vec![1.0; operand.len()];
        let mut adjoints: Vec<&mut [f64]> = operands.iter().map(|_| Default::default()).collect();
        adjoints[index] = &mut adjoint;
        with_operands(operands, |views| (routine.reverse)(views, &by_rows(&result), &by_rows(&seed), &mut adjoints));

        let direction = random(operand.nrows(), operand.ncols(), 3);
        let slope: f64 = adjoint.iter().zip(by_rows(&direction)).map(|(adjoint, step)| (adjoint - 1.0) * step).sum();
        // Rounding can flip an eigenvector, so its sign is taken from the unmoved result.
        let moved = |step: f64| {
            let mut operands = operands.to_vec();
            operands[index] += step * &direction;
            let mut moved = run(routine, &operands, rows, columns);
            for j in (0..columns).filter(|_| routine.name == SYMMETRIC_EIGEN.name) {
                let mut vector = moved.view_range_mut(1.., j);
                vector *= vector.dot(&result.view_range(1.., j)).signum();
            }
            moved.dot(&seed)
        };
        let expected = (moved(1e-7) - moved(-1e-7)) / 2e-7;
        assert!((slope - expected).abs() < 1e-5 * (1.0 + expected.abs()), "{}: {slope}, {expected}", routine.name);
    }
    result
}

#[track_caller]
fn assert_close(actual: &Dense, expected: &Dense) {
    assert!((actual - expected).norm() <= 1e-11 * (1.0 + expected.norm()), "{actual} is not {expected}");
}

#[test]
fn products_match_nalgebra() {
    for rows in [0, 1, 5, 33] {
        for inner in [0, 1, 6, 70] {
            for columns in [0, 1, 3, 10, 21] {
                let operands = [random(rows, inner, 4), random(inner, columns, 5)];
                assert_close(&checked(&PRODUCT, &operands, rows, columns), &(&operands[0] * &operands[1]));
            }
        }
    }
}

#[test]
fn a_cholesky_factor_is_a_triangular_root() {
    for size in SIZES {
        let factor = checked(&CHOLESKY, &[spoil_upper(&covariance(size))], size, size);
        assert_eq!(factor, factor.lower_triangle());
        assert_close(&(&factor * factor.transpose()), &covariance(size));
    }
}

#[test]
fn solutions_satisfy_their_systems() {
    for size in SIZES {
        for columns in [0, 1, 5] {
            let right = random(size, columns, 6);
            let solution = checked(&SOLVE_LOWER, &[spoil_upper(&covariance(size)), right.clone()], size, columns);
            assert_close(&(covariance(size).lower_triangle() * solution), &right);
            let general = random(size, size, 7);
            assert_close(&(&general * checked(&SOLVE, &[general.clone(), right.clone()], size, columns)), &right);
        }
    }
}

#[test]
fn determinants_have_their_size_and_sign() {
    for size in SIZES {
        let matrix = random(size, size, 8);
        let parts = checked(&LOG_DETERMINANT, std::slice::from_ref(&matrix), 1, 2);
        assert!((parts[1] * parts[0].exp() / matrix.determinant() - 1.0).abs() < 1e-10);
    }
}

#[test]
fn eigenvectors_are_orthonormal_and_rebuild_the_matrix() {
    for size in SIZES {
        let result = checked(&SYMMETRIC_EIGEN, &[spoil_upper(&covariance(size))], size + 1, size);
        let (values, vectors) = (result.row(0).transpose(), result.rows(1, size));
        assert!(values.iter().is_sorted());
        assert_close(&(vectors.transpose() * vectors), &Dense::identity(size, size));
        assert_close(&(vectors * Dense::from_diagonal(&values) * vectors.transpose()), &covariance(size));
    }
}

#[test]
fn eigenvectors_have_the_signs_that_stan_gives() {
    // The first row of the eigenvectors from Eigen 3.4, which Stan calls.
    let expected = Dense::from_row_slice(
        1,
        6,
        &[-0.2244031390515, -0.1917421932075, 0.4591340674097, 0.0679617033733, -0.5499530262743, 0.6284957807639],
    );
    let matrix = Dense::from_fn(6, 6, |i, j| (((i + 1) * (j + 1)) as f64).sin());
    assert_close(&run(&SYMMETRIC_EIGEN, &[matrix], 7, 6).rows(1, 1).into(), &expected);
}

#[test]
fn repeated_eigenvalues_have_finite_slopes() {
    let identity = [Dense::identity(2, 2)];
    let result = by_rows(&run(&SYMMETRIC_EIGEN, &identity, 3, 2));
    let mut adjoint = [0.0; 4];
    let seed = [1.0, 1.0, 0.0, 0.0, 0.0, 0.0];
    with_operands(&identity, |operands| (SYMMETRIC_EIGEN.reverse)(operands, &result, &seed, &mut [&mut adjoint]));
    assert_eq!(adjoint, [1.0, 0.0, 0.0, 1.0]);
}

const SHAPES: [(usize, usize); 10] = [(0, 0), (0, 3), (3, 0), (1, 1), (1, 4), (4, 1), (5, 5), (7, 3), (3, 7), (40, 17)];

/// Matrices of rank 0, 1 and 2, with zero columns and repeated ones.
fn deficient() -> [Dense; 5] {
    let low = random(6, 2, 10) * random(2, 4, 11);
    [Dense::zeros(3, 2), Dense::repeat(3, 3, 1.0), low.transpose(), low.clone().insert_column(1, 0.0), low]
}

#[track_caller]
fn assert_orthonormal(basis: &Dense) {
    assert_close(&basis.tr_mul(basis), &Dense::identity(basis.ncols(), basis.ncols()));
}

#[test]
fn a_qr_basis_makes_its_matrix_triangular() {
    let check = |matrix: &Dense, basis: Dense| {
        let triangle = basis.tr_mul(matrix).map_with_location(|i, j, value| if i > j { 0.0 } else { value });
        assert_orthonormal(&basis);
        assert_close(&(basis * &triangle), matrix);
        assert!((0..triangle.nrows().min(triangle.ncols())).all(|k| triangle[(k, k)] > -1e-14));
    };
    for (rows, columns) in SHAPES {
        for width in [rows.min(columns), rows] {
            for matrix in [random(rows, columns, 12), Dense::identity(rows, columns)] {
                check(&matrix, checked(&QR_BASIS, std::slice::from_ref(&matrix), rows, width));
            }
        }
    }
    for matrix in deficient() {
        check(&matrix, run(&QR_BASIS, std::slice::from_ref(&matrix), matrix.nrows(), matrix.nrows()));
    }
}

#[test]
fn singular_vectors_are_orthonormal_and_rebuild_the_matrix() {
    type Runner = fn(&MatrixRoutine, &[Dense], usize, usize) -> Dense;
    let generic = SHAPES.map(|(rows, columns)| (random(rows, columns, 13), checked as Runner));
    for (matrix, run) in generic.into_iter().chain(deficient().map(|matrix| (matrix, run as Runner))) {
        let (rows, columns) = matrix.shape();
        let result = run(&SINGULAR_DECOMPOSITION, std::slice::from_ref(&matrix), 1 + rows + columns, rows.min(columns));
        let (values, left, right) = (result.row(0).transpose(), result.rows(1, rows), result.rows(1 + rows, columns));
        assert!(values.iter().chain(&[0.0]).is_sorted_by(|a, b| a >= b));
        assert_orthonormal(&left.into());
        assert_orthonormal(&right.into());
        assert_close(&(left * Dense::from_diagonal(&values) * right.transpose()), &matrix);
    }
}

#[test]
fn singular_vectors_and_full_bases_have_the_signs_that_stan_gives() {
    // The starts of the first rows from Eigen 3.4, which Stan calls.
    let cases: [(usize, usize, &[f64], &[f64]); 3] = [
        (4, 4, &[-0.0850578746705, 0.7878873132429, 0.5559520405665, 0.2508307560434], &[-0.6423822326628]),
        (
            5,
            3,
            &[-0.1631266638912, -0.0177308209373, 0.8637196585604],
            &[-0.5337114151957, 0.6477054791288, -0.2618512491154, -0.2186368630843, 0.4233929416436],
        ),
        (3, 5, &[-0.2429409833521, 0.4270021032741, -0.8710045249064], &[-0.7797803267752, 0.6158521955079]),
    ];
    for (rows, columns, left, basis) in cases {
        let entry = |i: usize, j: usize| ((i * i + 3 * j * j + i * j) as f64).sin();
        let matrix = [Dense::from_fn(rows, columns, |i, j| entry(i + 1, j + 1))];
        let singular = run(&SINGULAR_DECOMPOSITION, &matrix, 1 + rows + columns, rows.min(columns));
        for (found, row, expected) in [(singular, 1, left), (run(&QR_BASIS, &matrix, rows, rows), 0, basis)] {
            let expected = Dense::from_row_slice(1, expected.len(), expected);
            assert_close(&found.view((row, 0), expected.shape()).into(), &expected);
        }
    }
}

#[test]
fn a_pseudoinverse_meets_the_four_conditions_of_penrose() {
    let check = |matrix: &Dense, inverse: Dense| {
        let (left, right) = (matrix * &inverse, &inverse * matrix);
        assert_close(&(&left * matrix), matrix);
        assert_close(&(&right * &inverse), &inverse);
        assert_close(&left.transpose(), &left);
        assert_close(&right.transpose(), &right);
    };
    for (rows, columns) in SHAPES {
        let matrix = random(rows, columns, 14);
        check(&matrix, checked(&PSEUDOINVERSE, std::slice::from_ref(&matrix), columns, rows));
    }
    for matrix in deficient() {
        check(&matrix, run(&PSEUDOINVERSE, std::slice::from_ref(&matrix), matrix.ncols(), matrix.nrows()));
    }
}

#[test]
fn no_answer_is_all_nan() {
    for size in [2, 7, 150] {
        let (zero, right) = (Dense::zeros(size, size), random(size, 2, 9));
        let mut unknown = covariance(size);
        unknown[(size - 1, 0)] = f64::NAN;
        for result in [
            run(&CHOLESKY, &[-covariance(size)], size, size),
            run(&CHOLESKY, std::slice::from_ref(&zero), size, size),
            run(&CHOLESKY, std::slice::from_ref(&unknown), size, size),
            run(&QR_BASIS, std::slice::from_ref(&unknown), size, size),
            run(&SINGULAR_DECOMPOSITION, std::slice::from_ref(&unknown), 2 * size + 1, size),
            run(&PSEUDOINVERSE, std::slice::from_ref(&unknown), size, size),
            run(&SYMMETRIC_EIGEN, &[unknown], size + 1, size),
            run(&SOLVE_LOWER, &[zero.clone(), right.clone()], size, 2),
            run(&SOLVE, &[zero, right], size, 2),
        ] {
            assert!(result.iter().all(|value| value.is_nan()));
        }
    }
}
