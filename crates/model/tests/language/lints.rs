//! What each lint marks, and the sound programs that it leaves alone.

use ppl_model::Program;

const DATA: &str = "data { int N; vector[N] x; vector[N] y; }";

/// Each warning is given as its code and the text that it marks.
#[track_caller]
fn check(functions: &str, blocks: &str, expected: &[&str]) {
    let text = format!("functions {{ {functions} }} {DATA} {blocks}");
    let (program, warnings) = Program::review("test.model".as_ref(), text).unwrap();
    assert!(warnings.iter().all(|warning| warning.help.is_some()));
    let marked = |warning: &ppl_model::Diagnostic| program.sources().text(warning.labels[0].span);
    let found: Vec<_> =
        warnings.iter().map(|warning| format!("{} {}", warning.code.unwrap(), marked(warning))).collect();
    assert_eq!(found, expected, "{blocks}");
}

#[track_caller]
fn check_model(parameters: &str, model: &str, expected: &[&str]) {
    check("", &format!("parameters {{ {parameters} }} model {{ {model} }}"), expected);
}

#[test]
fn a_parameter_needs_a_use_and_a_prior() {
    check_model("real a; real<lower=0, upper=1> b;", "", &["unused-parameter a", "unused-parameter b"]);
    check_model("real m; real<lower=0> s;", "y ~ normal(m, s);", &["no-prior m", "no-prior s"]);
    check_model("real m;", "real t = normal_lpdf(y | m, 1); target += t + normal_lcdf(0 | m, 1);", &["no-prior m"]);
    check_model("vector[2] b;", "y ~ normal(b[1], 1); target += rows(b);", &["no-prior b"]);
    check("", "parameters { real m; } generated quantities { real l = normal_lpdf(m | 0, 1); }", &["no-prior m"]);
    let own = "real own_lpdf(vector v, real m) { return normal_lpdf(v | m, 1); }";
    check(own, "parameters { real m; } model { y ~ own(m); }", &["no-prior m"]);
}

#[test]
fn a_prior_may_be_bounds_or_written_in_any_way() {
    check_model("real<lower=0, upper=9> s; simplex[2] p;", "y ~ normal(p[1], s);", &[]);
    check_model("real m;", "target += -0.5 * m ^ 2;", &[]);
    check_model("matrix[2, 2] m;", "to_vector(m) ~ std_normal();", &[]);
    check_model("vector[2] m;", "for (e in m) e ~ std_normal();", &[]);
    check_model("real m;", "real lprior = 0; lprior += normal_lupdf(m | 0, 1); target += lprior;", &[]);
    check("void prior_lp(real v) { v ~ normal(0, 1); }", "parameters { real m; } model { prior_lp(m); }", &[]);
    check("real own_lpdf(real v) { return -v * v; }", "parameters { real m; } model { m ~ own(); }", &[]);
}

#[test]
fn bounds_must_keep_a_parameter_in_its_distributions() {
    for (parameter, statement) in [
        ("real p;", "p ~ gamma(2, 2);"),
        ("real<lower=-1> p;", "target += inv_gamma_lpdf(p | 2, 2);"),
        ("real<upper=0> p;", "p ~ exponential(1);"),
        ("real<lower=0> p;", "p ~ beta(2, 2);"),
        ("real<lower=0, upper=20> p;", "p ~ uniform(0, 10);"),
        ("real p;", "p ~ normal(0, 1) T[N, ];"),
        ("real p;", "p ~ normal(0, 1); y ~ normal(0, p); x ~ normal(0, p);"),
        ("vector[2] p;", "p ~ dirichlet([1, 1]');"),
        ("matrix[2, 2] p;", "p ~ lkj_corr(1);"),
    ] {
        check_model(parameter, statement, &["bounds p"]);
    }
    check_model("real<lower=1, upper=0> p;", "y ~ normal(p, 1);", &["bounds real<lower=1, upper=0>"]);
    check_model("real<lower=0> p;", "p ~ cauchy(0, 1); y ~ normal(0, p);", &[]);
    check_model("real<lower=2, upper=3> p;", "p ~ gamma(2, 2); p ~ uniform(-5, N);", &[]);
    check_model("real<lower=N> p; positive_ordered[2] q;", "p ~ pareto(N, 1); q ~ exponential(1);", &[]);
    check_model("simplex[2] p;", "p[1] ~ beta(2, 2); y ~ normal(0, p[2]);", &[]);
}

#[test]
fn a_nonlinear_variate_needs_a_jacobian() {
    check_model("real<lower=0> s;", "log(s) ~ normal(0, 1);", &["jacobian log(s)"]);
    check_model("real<lower=0> s;", "target += gamma_lpdf(1 / s | 1, 1);", &["jacobian 1 / s"]);
    check_model("real m; real<lower=1, upper=2> s;", "(y - m) / s ~ std_normal();", &["jacobian (y - m) / s"]);
    let transformed = |statement: &str, expected| {
        let blocks = format!("parameters {{ real u; }} transformed parameters {{ real s = exp(u); {statement} }}");
        check("", &format!("{blocks} model {{ s ~ exponential(1); }}"), expected);
    };
    transformed("", &["jacobian s"]);
    transformed("jacobian += u;", &[]);
    check_model("real<lower=0> s;", "log(s) ~ normal(0, 1); target += -log(s);", &[]);
    check_model("vector[N] v;", "sum(v) / N ~ normal(0, 1); 2 * v[2:] - x[1] * v[1] ~ std_normal();", &[]);
    check_model(
        "real<lower=0, upper=1> r; vector[N] v;",
        "v[2] - r * v[1] ~ std_normal(); log(y) ~ normal(r, 1);",
        &[],
    );
}

#[test]
fn division_of_ints_is_marked() {
    check_model("", "target += 1 / 2 * x[1] + N / 3;", &["integer-division 1 / 2", "integer-division N / 3"]);
    check_model("", "target += x[N %/% 2] / 2 + 1.0 * N / 3 + mean(x);", &[]);
}

#[test]
fn a_variable_is_assigned_before_it_is_read() {
    for body in [
        "real t; target += t; t = 1;",
        "real t = t + 1;",
        "real t; for (n in 1:N) t += x[n];",
        "vector[N] t; for (n in 2:N) t[n] = t[n - 1];",
        "for (n in 1:N) { real t; if (n > 1) target += t; t = 1; }",
        "int t; vector[N] v; v[t] = 1;",
    ] {
        check_model("", body, &["unassigned t"]);
    }
    check("", "generated quantities { real t; }", &["unassigned t"]);
    for body in [
        "real t; if (N > 0) t = 1; if (N > 0) target += t;",
        "real t; for (n in 1:N) { if (n > 1) target += t; t = x[n]; }",
        "vector[N] t; for (n in 1:N) { for (k in 1:n - 1) target += t[k]; t[n] = 1; }",
        "vector[N] t; for (n in 1:rows(t)) t[n] = sum(t[:n - 1]);",
        "array[0] real t; target += sum(t);",
    ] {
        check_model("", body, &[]);
    }
}

#[test]
fn tuples_are_followed() {
    check_model("tuple(real, real<lower=0>) p;", "y ~ normal(p.1, p.2);", &["no-prior p"]);
    check_model("tuple(real, real) p;", "real a, b; (a, b) = p; [a, b] ~ std_normal();", &[]);
}

#[test]
fn a_constant_that_stan_drops_under_a_branch_is_marked() {
    check_model("real m;", "if (m > 0) m ~ normal(0, 2);", &["dropped-constants m ~ normal(0, 2);"]);
}

#[test]
fn deprecated_forms_are_marked() {
    let function = "real add_lp(real v) { target += -v * v; return v; }";
    check(function, "parameters { real u; } transformed parameters { real v = add_lp(u); }", &["deprecated add_lp"]);
    check(function, "parameters { real u; } model { real v = add_lp(u); }", &[]);
}
