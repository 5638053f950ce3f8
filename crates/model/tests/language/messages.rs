use ppl_infer::Density;
use ppl_model::{Error, Model};

use crate::{compile, evaluate, try_compile, try_outputs};

/// The message, then the source under its label, then any advice.
fn show(error: &Error) -> String {
    let diagnostic = &error.diagnostics[0];
    let advice = diagnostic.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
    format!("{} @ {}{advice}", diagnostic.message, error.sources.text(diagnostic.labels[0].span))
}

#[track_caller]
fn check_load(text: &str, data: &str, expected: &str) {
    assert_eq!(show(&try_compile(text, data).err().unwrap()), expected);
}

fn try_compile_with_x(body: &str) -> Result<Model, Error> {
    let text = format!("data {{ vector[3] v; matrix[2, 3] m; int big; }} parameters {{ real x; }} model {{ {body} }}");
    try_compile(&text, r#"{"v": [1, 0, -1], "m": [[1, 2, 3], [4, 5, 6]], "big": 2000000000}"#)
}

#[track_caller]
fn check_fatal(body: &str, expected: &str) {
    let error = match try_compile_with_x(body) {
        Ok(model) => model.evaluator().evaluate(&[0.0], &mut [0.0]).unwrap_err(),
        Err(error) => error,
    };
    assert_eq!(show(&error), expected);
}

#[track_caller]
fn check_rejected(body: &str, expected: &str) {
    // What the data alone rules out is named at load.
    let model = match try_compile_with_x(body) {
        Ok(model) => model,
        Err(error) => return assert_eq!(show(&error), expected),
    };
    let (value, gradient) = evaluate(&model, &[0.0]);
    assert!(!(value + gradient[0]).is_finite());
    assert_eq!(show(&model.explain(&[0.0])), expected);
}

#[test]
fn wrong_data_is_named() {
    let text = "data { int N; array[N, 2] int<lower=0> count; }";
    let check = |data: &str, message: &str, advice: &str| {
        check_load(text, data, &format!("{message} @ array[N, 2] int<lower=0> count;{advice}"));
    };
    check(
        r#"{"N": 1, "counts": 1}"#,
        "the data has no `count`",
        " (it has `counts`, which the model does not declare)",
    );
    check(r#"{"N": 1, "count": [1, 2]}"#, "`count` is declared as 1 x 2 values, but the data has 2 values", "");
    check(r#"{"N": 1, "count": [[1, 2.5]]}"#, "`count[1, 2]` must be an int, but it is 2.5", "");
    check(r#"{"N": 1, "count": [[3e9, 2]]}"#, "`count[1, 1]` must fit in a 32-bit int, but it is 3000000000.0", "");
    check(r#"{"N": 2, "count": [[1, 2], [-1, 0]]}"#, "`count[2, 1]` must be at least 0, but it is -1", "");
    check_load(text, r#"{"N": -1}"#, "the size of `count` must not be negative, but `N` is -1 @ N");
}

#[test]
fn empty_data_may_be_absent() {
    let text = "data { matrix[0, 3] a; array[2, 0] int b; } generated quantities { int n = cols(a) + size(b); }";
    assert_eq!(try_outputs(&compile(text, r#"{"b": []}"#), &[]).unwrap().1, [5.0]);
}

#[test]
fn declarations_are_checked_at_load() {
    let message = "`p` must have at least one element, but it has size 0 @ simplex[0] p;";
    check_load("parameters { simplex[0] p; }", "{}", message);
    let message = "`t` must be at most 1, but it is nan @ real<upper=1> t;";
    check_load("transformed data { real<upper=1> t; }", "{}", message);
    let message = "with a variable of size 65536 x 65536 x 65536 x 65536, a draw has more than 16777216 values";
    let declaration = "array[65536, 65536] matrix[65536, 65536] p;";
    check_load(&format!("parameters {{ {declaration} }}"), "{}", &format!("{message} @ {declaration}"));
}

#[test]
fn bad_indices_stop_the_run() {
    check_fatal(
        "for (n in 1:4) target += v[n];",
        "index 4 is out of range for `v`, which has size 3, where n = 4 @ v[n]",
    );
    check_fatal(
        "for (n in 1:3) target += v[n - 1];",
        "index 0 is out of range for `v`, which has size 3, where n = 1 @ v[n - 1]",
    );
    check_fatal("target += m[1, {1, 4}];", "index 4 is out of range for `m`, whose axis 2 has size 3 @ m[1, {1, 4}]");
    check_fatal("int i; target += v[i];", "index -2147483648 is out of range for `v`, which has size 3 @ v[i]");
    check_fatal("target += v[2:4];", "the range 2:4 is out of range for `v`, which has size 3 @ v[2:4]");
    check_fatal("target += tail(v, 4);", "cannot take 4 entries from `v`, which has size 3 @ tail(v, 4)");
}

#[test]
fn bad_sizes_stop_the_run() {
    check_fatal("vector[2] w = v;", "`w` has size 2, but `v` has size 3 @ vector[2] w = v;");
    check_fatal("target += v + m[:, 1];", "`v` has size 3, but `m[:, 1]` has size 2 @ v + m[:, 1]");
    check_fatal("target += m * m;", "`m` has 3 columns, but `m` has 2 rows @ m * m");
    check_fatal(
        "target += dot_product(v, v[2:]);",
        "one operand has size 3, but another has size 2 @ dot_product(v, v[2:])",
    );
    check_fatal("target += big + big;", "the result 4000000000 does not fit in a 32-bit int @ big + big");
    check_fatal("fatal_error(\"m is \", m);", "m is [[1,2,3],[4,5,6]] @ fatal_error(\"m is \", m);");
}

#[test]
fn rejections_are_explained() {
    check_rejected("x ~ normal(0, v);", "the scale of `normal` must be positive, but `v[2]` is 0 @ v");
    let message = "the scale of `normal` must be positive, but element 1 of `v - 1` is 0 @ v - 1";
    check_rejected("x ~ normal(0, v - 1);", message);
    let message = "the scale of `normal` must be positive, but `v[n]` is 0, where n = 2 @ v[n]";
    check_rejected("for (n in 1:3) x ~ normal(0, v[n]);", message);
    check_rejected("if (x < 1) reject(\"x is \", x);", "x is 0 @ reject(\"x is \", x);");
    check_rejected("target += 1 %/% (big - big);", "the int 1 is divided by zero @ 1 %/% (big - big)");
    check_rejected(
        "target += to_int(2.0 * big);",
        "4000000000 cannot be converted to a 32-bit int @ to_int(2.0 * big)",
    );
}

#[test]
fn densities_and_gradients_that_are_not_finite_are_explained() {
    check_rejected("v ~ uniform(x, 2);", "`v[3]` = -1 has no density under `uniform`(0, 2) @ v ~ uniform(x, 2);");
    check_rejected("target += log(x);", "this adds -inf to the log density @ target += log(x);");
    let advice = "look for a function of it at the edge of its domain, such as `sqrt` at 0";
    check_rejected("target += sqrt(x);", &format!("the gradient with respect to `x` is inf @ real x; ({advice})"));
}

#[test]
fn a_fault_after_a_draw_is_replayed_with_the_same_draw() {
    let model = compile("generated quantities { real u = uniform_rng(0, 1); if (u > 0) fatal_error(u); }", "{}");
    let drawn = try_outputs(&compile("generated quantities { real u = uniform_rng(0, 1); }", "{}"), &[]).unwrap().1[0];
    let replayed: f64 = try_outputs(&model, &[]).unwrap_err().to_string().parse().unwrap();
    assert!((replayed - drawn).abs() < 1e-6, "{replayed} is not {drawn}");
}
