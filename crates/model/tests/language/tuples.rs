//! Tuples.

use super::*;

#[test]
fn an_assignment_reads_every_member_before_it_writes_one() {
    let body = "tuple(real, real, vector[2], vector[2]) t = (1, 2, [3, 4]', [5, 6]');
        t = (t.2, t.1, t.4, reverse(t.3));
        real a = 7; real b = 8;
        (a, (b, t.3[1])) = (b, (t.3[1], a));
        vector[8] result = append_row([t.1, t.2, a, b]', append_row(t.3, t.4));";
    check("", "vector[8]", body, &[2.0, 1.0, 8.0, 5.0, 7.0, 6.0, 4.0, 3.0]);
}

#[test]
fn arrays_of_tuples_are_indexed_joined_and_looped_over() {
    let body = "array[3] tuple(int, array[2] tuple(real, int)) t = rep_array((0, {(0, 0), (0, 0)}), 3);
        for (i in 1:3) { t[i].1 = i; t[i].2[2] = (10 * i, -i); }
        t[{1, 3}] = t[{3, 1}];
        t[2].2[1].1 += 5;
        array[4] real result; int n = 0;
        for (entry in append_array(tail(t, 1), reverse(t))) {
          n += 1;
          result[n] = entry.1 + entry.2[1].1 + entry.2[2].1 + 100 * size(entry.2);
        }";
    check("", "array[4] real", body, &[211.0, 211.0, 227.0, 233.0]);
}

#[test]
fn tuples_pass_through_recursion_early_returns_and_promotion() {
    let functions = "tuple(int, vector) walk(tuple(int, vector) from, int steps) {
          if (steps == 0) return from;
          return walk((from.1 + 1, append_row(from.2, from.1)), steps - 1);
        }
        real pick(tuple(real, real) t) { return 1; }
        real pick(tuple(int, real) t) { return 2; }";
    let body = "tuple(real, vector[3]) t = walk((4, [9]'), 2);
        tuple(real, complex) u = t.1 > 0 ? (1, 2.5) : (0.5, 1i);
        vector[7] result = append_row(t.2, [t.1, get_real(u.2), pick((1, 1)), pick((1.0, 1))]');";
    check(functions, "vector[7]", body, &[9.0, 4.0, 5.0, 6.0, 2.5, 2.0, 1.0]);
}

#[test]
fn a_random_size_is_drawn_once_for_all_members() {
    let body = "int result = 0;
        for (i in 1:20) {
          array[1 + poisson_rng(20)] tuple(int, int) t;
          t = rep_array((0, 1), size(t));
          result += t[size(t)].2;
        }";
    check("", "int", body, &[20.0]);
}

const NESTED: &str = "parameters {
    real first;
    array[2, 2] tuple(real<lower=0>, simplex[3], array[2] tuple(complex, vector<upper=[1, 2]'>[2])) t;
    matrix[2, 2] last;
}";

#[test]
fn columns_and_coordinates_are_in_stans_order() {
    let model = compile(NESTED, "{}");
    let position: Vec<f64> = (0..model.dimension()).map(|i| i as f64 / 64.0).collect();
    let (columns, values) = (model.columns(), try_outputs(&model, &position).unwrap().1);
    let start = ["first", "t.1.1:1", "t.1.1:2.1", "t.1.1:2.2", "t.1.1:2.3", "t.1.1:3.1:1.real", "t.1.1:3.1:1.imag"];
    assert_eq!((model.dimension(), columns.len()), (49, 53));
    assert_eq!(columns[..7], start);
    let value = |name: &str| values[columns.iter().position(|column| column == name).unwrap()];
    assert_close(value("t.2.1:1"), position[12].exp());
    assert_close(value("t.1.2:3.2:1.imag"), position[31]);
    assert_close(value("t.2.2:3.1:2.2"), 2.0 - position[40].exp());
    assert_close(value("last.2.1"), position[46]);
}

#[test]
fn initial_values_give_back_their_position() {
    let text = "parameters { array[2] tuple(real<lower=0>, simplex[2], complex_vector[1]) t; real x; }";
    let values =
        r#"{"t": [{"1": 2, "2": [0.5, 0.5], "3": [[3, 4]]}, {"1": 1, "2": [0.5, 0.5], "3": [[5, 6]]}], "x": 7}"#;
    let position = compile(text, "{}").unconstrain(Data::from_json(values).unwrap()).unwrap();
    let expected = [2f64.ln(), 0.0, 3.0, 4.0, 0.0, 0.0, 5.0, 6.0, 7.0];
    assert_eq!(position.len(), expected.len());
    assert!(position.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6), "{position:?}");
    let error = compile(text, "{}").unconstrain(Data::from_json(r#"{"t": [1, 2]}"#).unwrap()).unwrap_err();
    assert!(error.to_string().contains("give each tuple of `t` as"), "{error}");
}

#[test]
fn slopes_pass_through_tuples() {
    let text = "functions {
          tuple(real, real) halve(tuple(real, real) t) { return t.1 < 1 ? t : halve((t.1 / 2, t.2 * t.1)); }
          real part(array[] tuple(int, real) rows, int first, int last, tuple(real, real) line) {
            real total = 0;
            for (row in rows) total += row.1 * line.1 + row.2 * line.2;
            return total;
          }
          real pair_lpdf(tuple(real, real) y, data tuple(int, real) by) { return y.1 * y.2 * by.2; }
        }
        data { array[2] tuple(int<lower=0>, real) d; }
        parameters { tuple(real, real) p; }
        model { target += halve(p).2 + reduce_sum(part, d, 1, p); p ~ pair(d[2]); }";
    let model = compile(text, r#"{"d": [{"1": 1, "2": 0.5}, {"1": 2, "2": 4}]}"#);
    // At x = 3, `halve` gives y * x * x / 2.
    assert_eq!(evaluate(&model, &[3.0, 5.0]), (22.5 + 31.5 + 60.0, vec![15.0 + 3.0 + 20.0, 4.5 + 4.5 + 12.0]));
}

#[test]
fn messages_name_the_member() {
    let data = "data { array[2] tuple(int<lower=0>, vector[2]) t; }";
    for (text, values, message) in [
        (data, r#"{"t": [{"1": 1}, {"1": 1}]}"#, "the data has no `t.2`"),
        (data, r#"{"t": [{"1": 1}, {"1": -1}]}"#, "element 2 of `t.1` must be at least 0, but it is -1"),
        ("transformed data { tuple(int, vector[2]) t = (1, [1]'); }", "{}", "a member of `t` has size 2, but"),
        ("transformed data { reject({(1, [2i, 3]), (4, [5, 6])}); }", "{}", "[(1,[(0,2),(3,0)]),(4,[(5,0),(6,0)])]"),
        (&format!("transformed data {{ print(({}1)); }}", "1, ".repeat(256)), "{}", "limited to 256 members"),
        (
            &format!("model {{ tuple({}int) t; print({}t); }}", "int, ".repeat(255), "t, ".repeat(5000)),
            "{}",
            "its size",
        ),
    ] {
        let error = try_compile(text, values).err().unwrap().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn library_functions_give_their_results_in_stans_order() {
    let body = "matrix[2, 2] A = [[0, 3], [3, 8]], Q, R, V; vector[2] d; vector[3] w; array[3] int v, u;
        array[5] real result;
        (V, d) = eigendecompose_sym(A);
        result[1] = sum(abs(V * diag_matrix(d) * V' - A)) < 1e-13;
        (Q, d, V) = svd(A);
        result[2] = sum(abs(Q * diag_matrix(d) * V' - A)) < 1e-13;
        (Q, R) = qr(A);
        result[3] = sum(abs(Q * R - A)) < 1e-13 && R[2, 1] == 0;
        (Q, R) = qr_thin(A);
        result[4] = sum(abs(Q * R - A)) < 1e-13 && R[2, 1] == 0;
        (w, v, u) = csr_extract(A);
        result[5] = sum(abs(csr_to_dense_matrix(2, 2, w, v, u) - A)) == 0;";
    check("", "array[5] real", body, &[1.0; 5]);
}
