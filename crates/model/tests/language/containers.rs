use rand::{RngExt, SeedableRng};

use crate::{check, compile, try_outputs};

const MATRIX: &str = "matrix[2, 3] m = [[1, 2, 3], [4, 5, 6]];";

#[track_caller]
fn check_vector(statements: &str, expected: &[f64]) {
    let functions = "vector same(vector v) { return v; }
        vector either(int c, vector a, vector b) { if (c) return a; return b; }";
    check(functions, "vector[4]", &format!("vector[4] result = [1, 2, 3, 4]'; {statements}"), expected);
}

#[test]
fn indices_select_parts() {
    let row = |size: usize, value: &str, expected: &[f64]| {
        check("", &format!("row_vector[{size}]"), &format!("{MATRIX} row_vector[{size}] result = {value};"), expected);
    };
    row(3, "m[2]", &[4.0, 5.0, 6.0]);
    row(2, "m[:, 2]'", &[2.0, 5.0]);
    row(2, "m[1, 2:]", &[2.0, 3.0]);
    row(3, "m[2, {3, 1, 1}]", &[6.0, 4.0, 4.0]);
    row(2, "m[{2, 1}, {3, 1}][2]", &[3.0, 1.0]);
    row(2, "m'[2:3][:, 1]'", &[2.0, 3.0]);
    row(2, "tail(reverse(m[1]), 2)", &[2.0, 1.0]);
    row(1, "segment(head(m[2], 2), 2, 1)", &[5.0]);
    row(0, "m[1, 5:4]", &[]);
    row(6, "to_row_vector(m)", &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
}

#[test]
fn the_right_side_is_complete_before_any_write() {
    check_vector("result[2:4] = result[1:3];", &[1.0, 1.0, 2.0, 3.0]);
    check_vector("result[{4, 3, 2, 1}] = result;", &[4.0, 3.0, 2.0, 1.0]);
    check_vector("result = result[{2, 1, 1, 3}];", &[2.0, 1.0, 1.0, 3.0]);
    check_vector("result = result + reverse(same(result));", &[5.0; 4]);
    check_vector("result = result / result[2];", &[0.5, 1.0, 1.5, 2.0]);
    check_vector("result[2:4] = either(result[1] > 0, result, -result)[1:3];", &[1.0, 1.0, 2.0, 3.0]);
    check("", "matrix[2, 2]", "matrix[2, 2] result = [[1, 2], [3, 4]]; result = result';", &[1.0, 2.0, 3.0, 4.0]);
    check("", "array[3] int", "array[3] int at = {2, 3, 1}, result; result[at] = {7, 8, 9};", &[9.0, 7.0, 8.0]);
}

#[test]
fn nested_indices_can_be_assigned() {
    let body = format!("{MATRIX} m[2][{{3, 1}}] = [7, 8]; m[1][2:] += [10, 20]; matrix[2, 3] result = m;");
    check("", "matrix[2, 3]", &body, &[1.0, 8.0, 12.0, 5.0, 23.0, 7.0]);
}

#[test]
fn sizes_and_copies_keep_their_first_values() {
    let body = "int n = 2; int before = n + 0; vector[n] v; n = 5; array[2] int result = {rows(v), before};";
    check("", "array[2] int", body, &[2.0, 2.0]);
}

#[test]
fn products_and_array_functions() {
    let body =
        |ty: &str, value: &str, expected: &[f64]| check("", ty, &format!("{MATRIX} {ty} result = {value};"), expected);
    body("matrix[2, 2]", "m * m'", &[14.0, 32.0, 32.0, 77.0]);
    body("vector[2]", "m[:, 2:3] * m[:, 1]", &[14.0, 29.0]);
    body("row_vector[3]", "[1, -1] * m", &[-3.0; 3]);
    body("real", "m[1] * m[2]'", &[32.0]);
    body("matrix[2, 2]", "m[:, 1] * [1, 10]", &[1.0, 4.0, 10.0, 40.0]);
    body("array[3] int", "dims(rep_array(m, 4))", &[4.0, 2.0, 3.0]);
    body("array[3] real", "append_array(rep_array(7, 2), {0.5})", &[7.0, 7.0, 0.5]);
}

#[test]
fn parameters_are_read_and_written_in_stans_orders() {
    let model = compile("parameters { array[2] matrix[2, 2] a; real b; }", "{}");
    let position: Vec<f64> = (0..9).map(f64::from).collect();
    assert_eq!(model.columns()[..3], ["a.1.1.1", "a.2.1.1", "a.1.2.1"]);
    assert_eq!(try_outputs(&model, &position).unwrap().1, [0.0, 4.0, 1.0, 5.0, 2.0, 6.0, 3.0, 7.0, 8.0]);
}

#[test]
fn draws_of_vectors_map_over_arrays() {
    let text = "generated quantities {
        array[2] vector[2] draws = multi_normal_rng({[1, 2]', [3, 4]'}, 1e-7 * identity_matrix(2)); }";
    let (_, values) = try_outputs(&compile(text, "{}"), &[]).unwrap();
    assert_eq!(values.iter().map(|value| value.round()).collect::<Vec<_>>(), [1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn random_overlapping_assignments_match_a_copy() {
    let mut rng = ppl_math::Rng::seed_from_u64(7);
    for _ in 0..20 {
        let (mut expected, mut statements) = (vec![1.0, 2.0, 3.0, 4.0], String::new());
        for _ in 0..4 {
            let count = rng.random_range(1..=4);
            let [(to, targets), (a, left), (b, right)] = [(); 3].map(|()| {
                let first = rng.random_range(1..=5 - count);
                if rng.random_bool(0.5) {
                    return (format!("{first}:{}", first + count - 1), (first..first + count).collect());
                }
                let picks: Vec<usize> = (0..count).map(|_| rng.random_range(1..=4)).collect();
                (format!("{picks:?}").replace('[', "{").replace(']', "}"), picks)
            });
            statements += &format!("result[{to}] = result[{a}] - 2 * result[{b}];");
            let old = expected.clone();
            (0..count).for_each(|i| expected[targets[i] - 1] = old[left[i] - 1] - 2.0 * old[right[i] - 1]);
        }
        check_vector(&statements, &expected);
    }
}
