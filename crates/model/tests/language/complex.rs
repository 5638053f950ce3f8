//! Complex numbers.

use super::*;

/// The parts of each element of a complex expression, a matrix by columns.
#[track_caller]
fn parts(declarations: &str, expression: &str) -> Vec<f64> {
    let text = format!(
        "transformed data {{ {declarations} }}
        generated quantities {{ complex_vector[num_elements({expression})] result = to_vector({expression}); }}"
    );
    try_outputs(&compile(&text, "{}"), &[]).unwrap().1
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    let size = expected.iter().fold(0.0, |size: f64, value| size.hypot(*value));
    let is_near = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * size);
    assert!(is_near && actual.len() == expected.len(), "{what}: {actual:?} is not {expected:?}");
}

#[test]
fn functions_have_the_true_values_slopes_and_cuts() {
    let lines: Vec<Vec<&str>> =
        include_str!("complex_values.txt").lines().map(|line| line.split(' ').collect()).collect();
    for cases in lines.chunk_by(|a, b| a[0] == b[0]) {
        let name = cases[0][0];
        let text = format!(
            "parameters {{ complex z; }} transformed parameters {{ complex w = {name}(z); }}
            model {{ target += get_real(w) + 2 * get_imag(w); }}"
        );
        let model = compile(&text, "{}");
        for case in cases {
            let numbers: Vec<f64> = case[1..].iter().map(|word| word.parse().unwrap()).collect();
            let (z, what) = (&numbers[..2], case.join(" "));
            assert_near(&try_outputs(&model, z).unwrap().1[2..], &numbers[2..4], 1e-14, &what);
            let (density, gradient) = evaluate(&model, z);
            assert_near(&[density], &[numbers[2] + 2.0 * numbers[3]], 1e-12, &what);
            // A slope is compared with the value too, since rounding swamps one that is far smaller.
            if let [_, _, value, _, re, im] = numbers[..] {
                assert_near(&[gradient[0], gradient[1], value], &[re + 2.0 * im, 2.0 * re - im, value], 1e-12, &what);
            }
        }
    }
}

#[test]
fn operators_and_container_functions_give_values_worked_out_by_hand() {
    let given = "complex z = 1 + 2i; complex_vector[2] v = [z, 3 - 1i]'; complex_matrix[2, 2] A = [[z, 2], [1i, -1]];";
    let cases: &[(&str, &[f64])] = &[
        ("{z * z, z / (3 + 4i), 5 / z, z ^ 2, -z}", &[-3.0, 4.0, 0.44, 0.08, 1.0, -2.0, -3.0, 4.0, -1.0, -2.0]),
        ("{z == z, z != 1, 1e300 * z / (1e300i), 0i ^ z}", &[1.0, 0.0, 1.0, 0.0, 2.0, -1.0, 0.0, 0.0]),
        ("{norm(z), arg(1i) / pi(), polar(2, pi() / 2), proj(z)}", &[5.0, 0.0, 0.5, 0.0, 0.0, 2.0, 1.0, 2.0]),
        ("A * v", &[3.0, 2.0, -5.0, 2.0]),
        ("[1, 2] * A - conj(v')", &[0.0, 6.0, -3.0, -1.0]),
        ("(v' * A) / A", &[1.0, 2.0, 3.0, -1.0]),
        ("v .* v ./ [1, 2]'", &[-3.0, 4.0, 4.0, -3.0]),
        ("{sum(A), prod(v), trace(A), v' * v}", &[2.0, 3.0, 5.0, 5.0, 0.0, 2.0, 5.0, -2.0]),
        ("{dot_product(v, [1, 1i]), dot_self(v)}", &[0.0, 1.0, 15.0, 0.0]),
        ("rows_dot_product(A, A) + rows_dot_self(A)", &[10.0, 4.0, 2.0, 0.0]),
        ("cumulative_sum(append_row(1, v))", &[1.0, 0.0, 2.0, 2.0, 5.0, 1.0]),
        ("symmetrize_from_lower_tri(add_diag(A, 1))", &[2.0, 2.0, 0.0, 1.0, 0.0, -1.0, 0.0, 0.0]),
        ("diag_pre_multiply([1i, 2], A)[{2, 1}, 1]", &[0.0, 2.0, -2.0, 1.0]),
        ("to_complex(abs([3 + 4i, 1]), 2)", &[5.0, 2.0, 1.0, 2.0]),
        (
            "fft([1, 1i, -1]')",
            &[0.0, 1.0, 1.5 + 0.75f64.sqrt(), -0.5 - 0.75f64.sqrt(), 1.5 - 0.75f64.sqrt(), 0.75f64.sqrt() - 0.5],
        ),
        ("sqrt(2) * eigenvectors([[0, -1], [1, 0]])", &[-1.0, 0.0, 0.0, 1.0, -1.0, 0.0, 0.0, -1.0]),
        ("fft2(A)", &[2.0, 3.0, 4.0, 1.0, 0.0, 3.0, -2.0, 1.0]),
        ("append_row(inv_fft(fft(v)), inv_fft2(fft2(A))[:, 2])", &[1.0, 2.0, 3.0, -1.0, 2.0, 0.0, -1.0, 0.0]),
    ];
    for (expression, expected) in cases {
        assert_near(&parts(given, expression), expected, 1e-14, expression);
    }
}

#[test]
fn data_parameters_and_columns_hold_pairs() {
    let text = "data { array[1] complex_row_vector[2] d; } parameters { array[2] complex_matrix[1, 2] z; }
        generated quantities { complex last = d[1, 2]; last *= last; }";
    let model = compile(text, r#"{"d": [[[1, 2], [3, 4]]]}"#);
    assert_eq!(model.columns()[..3], ["z.1.1.1.real", "z.1.1.1.imag", "z.2.1.1.real"]);
    let values = try_outputs(&model, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]).unwrap().1;
    assert_eq!(values, [1.0, 2.0, 5.0, 6.0, 3.0, 4.0, 7.0, 8.0, -7.0, 24.0]);
}

#[test]
fn decompositions_multiply_back_even_for_awkward_matrices() {
    let text = "data { int N; matrix[N, N] A; matrix[N, N] B; }
        transformed data {
          complex_matrix[N, N] Z = to_complex(A, B), H = Z + conj(Z'), U, V;
          complex_vector[N] d;
          array[6] complex_matrix[N, N] errors;
          (U, V) = complex_schur_decompose(Z);
          errors[1] = U * V * conj(U') - Z;
          errors[2] = symmetrize_from_lower_tri(V) - diag_matrix(diagonal(V));
          (V, d) = eigendecompose(Z);
          errors[3] = Z * V - diag_post_multiply(V, d);
          (V, d) = eigendecompose(A);
          errors[4] = A * V - diag_post_multiply(V, d);
          (V, d) = eigendecompose_sym(H);
          errors[5] = diag_post_multiply(V, d) * conj(V') - H;
          (U, d, V) = svd(Z);
          errors[6] = diag_post_multiply(U, d) * conj(V') - Z;
          for (k in 1:6) if (!(sum(abs(errors[k])) <= 1e-12 * sum(abs(Z)))) reject(k, errors[k]);
        }";
    let program = Program::check("test.model".as_ref(), text.into()).unwrap();
    let entries: [fn(usize, usize, usize) -> f64; 6] = [
        |_, i, j| ((3 * i * i + j * j * (i + 2) + 1) as f64).sin(),
        |size, i, j| f64::from((i + 1) % size == j),
        |_, i, j| f64::from(j == i + 1),
        |_, i, j| 1e100 * (i + j) as f64,
        |_, _, _| 1.0,
        |_, _, _| 0.0,
    ];
    for (size, real, imaginary) in
        [(0, 0, 0), (1, 0, 0), (2, 1, 5), (5, 1, 5), (7, 0, 1), (4, 2, 2), (4, 3, 3), (6, 4, 5), (3, 5, 5)]
    {
        let matrix = |kind: usize| -> Vec<Vec<f64>> {
            (0..size).map(|i| (0..size).map(|j| entries[kind](size, i, j)).collect()).collect()
        };
        let data = format!(r#"{{"N": {size}, "A": {:?}, "B": {:?}}}"#, matrix(real), matrix(imaginary));
        program.check_data(Data::from_json(&data).unwrap(), 1).unwrap_or_else(|error| panic!("{data}: {error}"));
    }
}

/// The figures are from Eigen 3.4, which Stan uses.
#[test]
fn decompositions_have_stans_order_and_phases() {
    let given = "complex_matrix[3, 3] Z;
        for (i in 1:3) for (j in 1:3) Z[i, j] = sin(2 + 3 * i * i + j * j * (i + 1)) + 1i * cos(2 + i * j * (j + 2));";
    for (expression, expected) in [
        ("eigenvalues(get_real(Z))", [0.537857, 1.229306, 0.537857, -1.229306, 1.170661, 0.0]),
        ("eigenvectors(get_real(Z))[:, 3]", [-0.396046, 0.0, 0.703739, 0.0, 0.58983, 0.0]),
        ("eigenvalues(Z)", [0.53113, 0.593383, 1.217887, 1.314727, 0.497356, -1.956466]),
        ("eigenvectors(Z)[:, 2]", [0.098706, -0.53404, 0.537838, 0.624183, 0.156639, -0.040596]),
        ("complex_schur_decompose_t(Z)[:, 3]", [-0.019825, -0.600037, -0.143032, 0.179565, 1.217887, 1.314727]),
        ("eigenvectors_sym(Z + Z')[:, 2]", [-0.820839, 0.0, -0.004541, 0.031898, 0.340117, -0.457718]),
    ] {
        assert_near(&parts(given, expression), &expected, 1e-6, expression);
    }
}

#[test]
fn a_long_transform_of_prime_length_matches_its_definition() {
    let given = "complex_vector[1009] z; for (n in 1:1009) z[n] = polar(1, n * n);";
    let term = |n: i32| f64::from(n * n) - std::f64::consts::TAU * f64::from(400 * (n - 1) % 1009) / 1009.0;
    let expected = [f64::cos, f64::sin].map(|part| (1..=1009).map(|n| part(term(n))).sum());
    assert_near(&parts(given, "fft(z)[401:401]"), &expected, 1e-9, "fft");
}

#[test]
fn slopes_of_matrix_functions_match_finite_differences() {
    let expressions = [
        "fft2(Z[:2]) + inv_fft2(Z[2:])",
        "Z[:2] / Z'",
        "append_row(complex_schur_decompose(Z).1, eigenvectors(Z))",
        "append_row(eigenvectors(get_real(Z)), eigenvalues(get_imag(Z))')",
        "eigenvectors_sym(Z + conj(Z'))",
        "append_row(svd_V(Z[:2]), singular_values(Z[:, :2])')",
    ];
    for expression in expressions {
        let text = format!(
            "parameters {{ complex_matrix[3, 3] Z; }}
            model {{ real k = 0; for (z in {expression}) {{ k += 1; target += get_real(polar(1, k) * z); }} }}"
        );
        let model = compile(&text, "{}");
        let at = |step: f64| (1..=18).map(|i| f64::from(i * i).sin() + step * f64::from(i).cos()).collect::<Vec<_>>();
        let slope: f64 =
            evaluate(&model, &at(0.0)).1.iter().zip(1..).map(|(slope, i)| slope * f64::from(i).cos()).sum();
        let difference = (evaluate(&model, &at(1e-6)).0 - evaluate(&model, &at(-1e-6)).0) / 2e-6;
        assert_near(&[slope], &[difference], 1e-6, expression);
    }
}
