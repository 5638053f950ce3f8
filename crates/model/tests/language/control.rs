use crate::{assert_close, check, compile, evaluate, try_compile, try_outputs};

#[test]
fn break_and_continue_leave_the_innermost_loop() {
    let body = "int result = 0;
        for (i in 1:5) {
          if (i == 2) continue;
          for (j in 1:5) { if (j > 1) { if (j == i) break; result += 100; } result += 1; }
          if (i == 4) { break; }
          result += 10000;
        }";
    check("", "int", body, &[20_710.0]);
    let body = "int result = 0; int n = 0; while (1) { n += 1; if (n % 2) continue; if (n > 6) break; result += n; }";
    check("", "int", body, &[12.0]);
}

#[test]
fn return_leaves_every_loop() {
    let functions = "int find(array[,] int grid, int wanted) {
          for (i in 1:size(grid)) { for (x in grid[i]) { if (x == wanted) return i; } }
          return -1;
        }
        vector first_above(real limit) {
          for (n in 1:10) { vector[n] v = rep_vector(n, n); if (sum(v) > limit) return 2 * v; }
          reject(\"none\");
        }";
    let body = "array[2, 2] int g = {{1, 2}, {3, 1}}; array[3] int result = {find(g, 1), find(g, 3), find(g, 9)};";
    check(functions, "array[3] int", body, &[1.0, 2.0, -1.0]);
    check(functions, "vector[3]", "vector[3] result = first_above(5) + first_above(4);", &[12.0; 3]);
}

#[test]
fn recursion_passes_scalars_and_containers() {
    let functions = "int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        vector backwards(vector v) { if (rows(v) < 2) return v; return append_row(backwards(v[2:]), v[1]); }";
    check(functions, "int", "int result = fibonacci(15);", &[610.0]);
    check(functions, "vector[4]", "vector[4] result = backwards([1, 2, 3, 4]');", &[4.0, 3.0, 2.0, 1.0]);
}

#[test]
fn recursion_is_differentiated() {
    let text = "functions { real power(real x, int n) { if (n == 0) return 1; return x * power(x, n - 1); } }
        parameters { real x; } model { target += power(x, 5); }";
    assert_eq!(evaluate(&compile(text, "{}"), &[2.0]), (32.0, vec![80.0]));
}

#[test]
fn operators_are_lazy() {
    let body = "array[1] int a = {4}; int i = a[1];
        array[3] int result = {i < 2 && a[i] > 0, i > 2 || a[i] > 0, i > 2 ? 7 : a[i]};";
    check("", "array[3] int", body, &[0.0, 1.0, 7.0]);
}

#[test]
fn loops_read_their_bounds_once_and_matrices_by_columns() {
    check("", "int", "int result = 3; for (i in 1:result) result += 1;", &[6.0]);
    check("", "real", "real result = 0; for (x in [[1, 2], [3, 4]]) result = 10 * result + x;", &[1324.0]);
}

#[test]
fn ints_round_towards_zero() {
    let body = "array[1] int a = {-7}; array[3] int result = {a[1] %/% 2, a[1] % 2, to_int(a[1] / 2.0)};";
    check("", "array[3] int", body, &[-3.0, -1.0, -3.0]);
}

#[test]
fn long_transformed_data_gives_the_same_draws() {
    let draw = |count: usize| {
        let text = format!(
            "transformed data {{ real u = uniform_rng(0, 1); real total = 0; for (n in 1:{count}) total += n; }}
             generated quantities {{ real draw = u; real copy = total; }}"
        );
        try_outputs(&compile(&text, "{}"), &[]).unwrap().1
    };
    assert_eq!(draw(1_000_000), [draw(10)[0], 500_000_500_000.0]);
}

#[test]
fn a_rejection_in_generated_quantities_keeps_the_parameters() {
    let model = compile("parameters { real x; } generated quantities { real<lower=0> y = x; }", "{}");
    let (accepted, values) = try_outputs(&model, &[-1.0]).unwrap();
    assert!(!accepted && values[0] == -1.0 && values[1].is_nan());
}

#[test]
fn doubling_calls_do_not_double_the_code() {
    let mut functions = "real f0(real x) { return x + 1; }".to_owned();
    for level in 1..40 {
        functions += &format!("real f{level}(real x) {{ return x > 0 ? f{0}(x) : f{0}(-x); }}", level - 1);
    }
    let text = format!("functions {{ {functions} }} transformed data {{ real y = f39(uniform_rng(1, 2)); }}");
    assert_close(evaluate(&compile(&text, "{}"), &[]).0, 0.0);
}

#[test]
fn too_many_early_returns_are_refused() {
    let returns = "if (x < 0) return x;".repeat(3000);
    let text = format!(
        "functions {{ real f(real x) {{ {returns} return 1; }} }} parameters {{ real x; }} model {{ target += f(x); }}"
    );
    assert_eq!(try_compile(&text, "{}").err().unwrap().to_string(), "statements are nested more than 2000 deep");
}
