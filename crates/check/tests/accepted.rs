//! The types of expressions, and what the checked tree holds. The types are those of Stan's functions reference.

use std::path::Path;

use ppl_check::tree::{Callee, Constraint, Expr, ExprKind, Mapping, Program, StmtKind};

const DATA: &str = "data {
    int n; real x; vector[n] v; row_vector[n] r; matrix[n, n] m;
    array[n] int ns; array[n] real xs; array[n] vector[n] vs; array[n, n] matrix[n, n] ms;
}";

/// `expected` is the type, then for a call of a function its mapping and its argument types.
#[track_caller]
fn check(functions: &str, expression: &str, expected: &str) {
    let program = program(&format!("functions {{ {functions} }} {DATA} transformed data {{ print({expression}); }}"));
    let StmtKind::Print(items) = &program.transformed_data[0].kind else { panic!("not a print") };
    let [ppl_check::tree::Printed::Value(value)] = &items[..] else { panic!("not one value") };
    assert_eq!(describe(value, &program), expected, "{expression}");
}

fn describe(value: &Expr, program: &Program) -> String {
    let ExprKind::Call(call) = &value.kind else { return value.ty.to_string() };
    let mapping = if call.mapping == Mapping::Once { String::new() } else { format!(" by {:?}", call.mapping) };
    let callee = match call.callee {
        Callee::Function(id) | Callee::ReduceSum(id) if !program.functions[id.0 as usize].library => {
            let arguments = program.functions[id.0 as usize].arguments.iter();
            let types = arguments.map(|argument| program.variables[argument.variable.0 as usize].ty.to_string());
            format!(" from ({})", types.collect::<Vec<_>>().join(", "))
        }
        _ => String::new(),
    };
    format!("{}{mapping}{callee}", value.ty)
}

#[track_caller]
fn program(text: &str) -> Program {
    ppl_check::check(Path::new("test.model"), text.to_owned()).1.unwrap()
}

#[test]
fn the_whole_library_is_clean() {
    let (sources, diagnostics) = ppl_check::check_library();
    let places = diagnostics.iter().map(|diagnostic| (diagnostic.labels[0].span, &diagnostic.message));
    let found: Vec<_> =
        places.map(|(span, text)| (&sources.file(span).path, sources.line_and_column(span), text)).collect();
    assert!(found.is_empty(), "{found:#?}");
    assert_eq!(sources.files().len(), ppl_stdlib::FILES.len());
}

#[test]
fn operators() {
    for (expression, expected) in [
        ("n / n", "int"),
        ("n ./ n", "int"),
        ("n / x", "real"),
        ("n ^ n", "real"),
        ("x < n", "int"),
        ("n && !n", "int"),
        ("n - v", "vector by Each"),
        ("x / m", "matrix by Each"),
        ("r .* r", "row_vector by Each"),
        ("v .^ 2", "vector by Each"),
        ("-ns", "array[] int by Each"),
        ("r * v", "real"),
        ("v * r", "matrix"),
        ("m' * v", "vector"),
        ("r / m", "row_vector"),
        ("m \\ v", "vector"),
        ("n ? ns : xs", "array[] real"),
        ("multiply(r, m)", "row_vector"),
    ] {
        check("", expression, expected);
    }
}

#[test]
fn indices_and_lists() {
    for (expression, expected) in [
        ("m[1]", "row_vector"),
        ("m[:, 1]", "vector"),
        ("m[ns]", "matrix"),
        ("m[1, ns]", "row_vector"),
        ("vs[ns, 1]", "array[] real"),
        ("ms[1, 2:, , 1]", "array[] vector"),
        ("ms[1][1][1][1]", "real"),
        ("{ns, xs}", "array[,] real"),
        ("[r, [1, x]]", "matrix"),
        ("[]", "row_vector"),
    ] {
        check("", expression, expected);
    }
}

#[test]
fn vectorisation() {
    for (expression, expected) in [
        ("exp(ns)", "array[] real by Each"),
        ("abs(ns)", "array[] int by Each"),
        ("sqrt(ms)", "array[,] matrix by Each"),
        ("pow(ns, v)", "vector by Each"),
        ("fmax(n, n)", "real"),
        ("max(n, n)", "int"),
        ("sum(ns)", "int"),
        ("sum(m)", "real"),
        ("normal_lpdf(x | n, x)", "real"),
        ("normal_lpdf(ns | r, xs)", "real by Sum"),
        ("normal_cdf(x | 0, 1)", "real by ExpOfSum"),
        ("multi_normal_lpdf(vs | r, m)", "real by Sum"),
        ("normal_rng(v, 1)", "array[] real by Each"),
        ("poisson_rng(xs)", "array[] int by Each"),
        ("multi_normal_rng(vs, m)", "array[] vector by Each"),
        ("rep_array(v, 2, 3)", "array[,] vector"),
        ("append_array(ns, xs)", "array[] real"),
        ("segment(vs, 1, 2)", "array[] vector"),
    ] {
        check("", expression, expected);
    }
}

#[test]
fn the_overload_with_fewest_promotions_is_chosen() {
    let functions = "real f(real a, real b) { return 1; } real f(int a, real b) { return 2; }";
    check(functions, "f(n, n)", "real from (int, real)");
    check(functions, "f(x, n)", "real from (real, real)");
}

#[test]
fn functions_may_be_declared_ahead_used_early_and_recursive() {
    let functions = "int odd(int k); int even(int k) { return k ? odd(k - 1) : one(); }
        int odd(int k) { return k && even(k - 1); } int one() { return 1; }";
    check(functions, "odd(n)", "int from (int)");
}

#[test]
fn reduce_sum_takes_a_function() {
    let functions = "real part(array[] real slice, int first, int last, vector shared) { return sum(slice); }";
    check(functions, "reduce_sum(part, ns, 1, v)", "real from (array[] real, int, int, vector)");
}

#[test]
fn a_replacement_leaves_the_library_alone() {
    let replacement = "real square(real a) { return 0; }";
    check(replacement, "square(x)", "real from (real)");
    check(replacement, "square(v)", "vector by Each");

    let with = program(&format!("functions {{ {replacement} }} model {{ 1 ~ normal(0, 1); }}"));
    assert!(!format!("{:?}", with.functions).contains("Function(FunctionId(0))"));
}

#[test]
fn a_variable_may_share_a_name_with_the_library() {
    let program = program("transformed data { real sum = sum({1.5}), exp = 0; exp += sum; }");
    assert!(matches!(program.transformed_data[2].kind, StmtKind::Assign { .. }));
}

#[test]
fn only_reached_functions_are_loaded() {
    let (sources, result) = ppl_check::check(Path::new("test.model"), "model { 1 ~ normal(0, 1); }".into());
    let functions = result.unwrap().functions;
    assert!(functions.iter().any(|function| function.name == "normal_lpdf"));
    assert!(functions.iter().all(|function| !function.name.ends_with("_rng")));
    assert!(!sources.files()[0].library && sources.files().len() < ppl_stdlib::FILES.len());
}

#[test]
fn every_constrained_parameter_has_its_transform() {
    for (ty, transform, axes) in [
        ("real<lower=0>", "lower_bound", 0),
        ("vector<upper=[1, 2]'>[2]", "upper_bound", 1),
        ("array[2] real<upper=1, lower={0, -1}>", "lower_upper_bound", 1),
        ("matrix<multiplier=2>[2, 3]", "offset_multiplier", 2),
        ("ordered[2]", "ordered", 1),
        ("positive_ordered[2]", "positive_ordered", 1),
        ("array[4] simplex[2]", "simplex", 2),
        ("unit_vector[2]", "unit_vector", 1),
        ("sum_to_zero_vector[2]", "sum_to_zero", 1),
        ("sum_to_zero_matrix[2, 3]", "sum_to_zero", 2),
        ("cholesky_factor_corr[2]", "cholesky_factor_corr", 2),
        ("cholesky_factor_cov[2]", "cholesky_factor_cov", 2),
        ("corr_matrix[2]", "corr_matrix", 2),
        ("array[4] cov_matrix[2]", "cov_matrix", 3),
        ("column_stochastic_matrix[2, 3]", "stochastic_column", 2),
        ("row_stochastic_matrix[2, 3]", "stochastic_row", 2),
    ] {
        let program = program(&format!("parameters {{ {ty} p; }}"));
        let StmtKind::Declare(declaration) = &program.parameters[0].kind else { panic!("not a declaration") };
        assert_eq!(program.functions[declaration.transform.unwrap().0 as usize].name, format!("{transform}_jacobian"));
        assert_eq!(declaration.sizes.len(), axes);
        if let Constraint::Structured { domain, .. } = &declaration.constraint {
            assert!(!domain.description.is_empty());
        }
    }
}

#[test]
fn truncation_finds_the_distribution_functions() {
    let program = program("model { {2, 3} ~ poisson(1) T[1, 5]; }");
    let StmtKind::Tilde { truncation: Some(truncation), .. } = &program.model[0].kind else { panic!("not truncated") };
    let names = [truncation.lcdf, truncation.lccdf, truncation.mass_between.unwrap()]
        .map(|function| program.functions[function.0 as usize].name.as_str());
    assert_eq!(names, ["poisson_lcdf", "poisson_lccdf", "log_mass_between__"]);
}

#[test]
fn a_function_that_returns_only_from_a_loop_cannot_run_off_its_end() {
    let program = program("functions { int first(array[] int ns) { for (n in ns) return n; } }");
    assert!(matches!(program.functions[0].body[1].kind, StmtKind::FatalError(_)));
}

#[test]
fn a_variable_exists_before_a_value_that_names_it() {
    let program = program("transformed data { vector[2] v = rep_vector(0, rows(v)); }");
    assert!(matches!(&program.transformed_data[0].kind, StmtKind::Declare(declaration) if declaration.value.is_none()));
    assert!(matches!(program.transformed_data[1].kind, StmtKind::Assign { .. }));
}
