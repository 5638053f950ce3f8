//! The shape of parsed expressions and statements.

use std::path::Path;

use ppl_grammar::ast::{Expr, ExprKind, Index, Stmt, StmtKind};
use ppl_grammar::{Sources, parse, parse_library_function};

/// `expected` has parentheses around every operation.
#[track_caller]
fn check(statement: &str, expected: &str) {
    let mut sources = Sources::default();
    let program = parse(&mut sources, Path::new("test.model"), format!("model {{ {statement} }}")).unwrap();
    assert_eq!(show_statement(&program.blocks[0].1[0], &sources), expected);
}

fn show_statement(statement: &Stmt, sources: &Sources) -> String {
    match &statement.kind {
        StmtKind::Target(value) => show(value),
        StmtKind::If { then, otherwise, .. } => {
            let branches = [then].into_iter().chain(otherwise).map(|branch| show_statement(branch, sources));
            format!("if({})", branches.collect::<Vec<_>>().join(" else "))
        }
        StmtKind::Loop(_, body) => format!("loop({})", show_statement(body, sources)),
        _ => sources.text(statement.span).to_owned(),
    }
}

fn show(expression: &Expr) -> String {
    let list = |items: &[Expr]| items.iter().map(show).collect::<Vec<_>>().join(" ");
    match &expression.kind {
        ExprKind::Int(value) => value.to_string(),
        ExprKind::Real(value) => format!("{value:?}"),
        ExprKind::Imaginary(value) => format!("{value:?}i"),
        ExprKind::Variable(name) => name.clone(),
        ExprKind::Target => "target".into(),
        ExprKind::Call(call) => format!("{}({})", call.name.text, list(&call.arguments)),
        ExprKind::Unary(operator, operand) => format!("({operator} {})", show(operand)),
        ExprKind::Binary(operator, left, right) => format!("({} {operator} {})", show(left), show(right)),
        ExprKind::Conditional { condition, then, otherwise } => {
            format!("({} ? {} : {})", show(condition), show(then), show(otherwise))
        }
        ExprKind::Array(items) => format!("array({})", list(items)),
        ExprKind::Row(items) => format!("row({})", list(items)),
        ExprKind::Tuple(items) => format!("tuple({})", list(items)),
        ExprKind::Projection(tuple, place) => format!("({} . {place})", show(tuple)),
        ExprKind::Index(base, indices) => {
            let end = |end: &Option<Expr>| end.as_ref().map(show).unwrap_or_default();
            let indices = indices.iter().map(|index| match index {
                Index::Value(value) => show(value),
                Index::Range(first, last) => format!("{}:{}", end(first), end(last)),
            });
            format!("{}[{}]", show(base), indices.collect::<Vec<_>>().join(" "))
        }
    }
}

#[test]
fn precedence_follows_the_reference_manual() {
    check("target += a || b && c == d < e + f * g \\ h;", "(a || (b && (c == (d < (e + (f * (g \\ h)))))))");
    check("target += a - b - c;", "((a - b) - c)");
    check("target += a * b %/% c % d;", "((a * (b %/% c)) % d)");
    check("target += -a ^ b ^ c;", "(- (a ^ (b ^ c)))");
    check("target += a .^ -b' .* c;", "((a .^ (- (' b))) .* c)");
    check("target += !a == b;", "((! a) == b)");
    check("target += a ? b : c ? d : e;", "(a ? b : (c ? d : e))");
    check("target += a<-1;", "(a < (- 1))");
}

#[test]
fn literals() {
    check("target += {1_000, 2147483647};", "array(1000 2147483647)");
    check("target += [1., .5, 1e3, .5E-1, 1_0.2_5, 2i, .5i];", "row(1.0 0.5 1000.0 0.05 10.25 2.0i 0.5i)");
    check("target += (a, (b,), []).2.1;", "((tuple(a tuple(b) row()) . 2) . 1)");
    check("target += 1./x;", "(1.0 / x)");
}

#[test]
fn indices_and_calls() {
    check("target += x[, :, 1:, :2, a ? b : c : d][i];", "x[: : 1: :2 (a ? b : c):d][i]");
    check("target += f(y | a, b) + g(y |) + target();", "((f(y a b) + g(y)) + target)");
}

#[test]
fn else_belongs_to_the_nearest_if() {
    check("if (a) if (b) break; else continue;", "if(if(break; else continue;))");
    check(
        "if (a) while (b) if (c) break; else continue; else return;",
        "if(loop(if(break; else continue;)) else return;)",
    );
}

#[test]
fn a_statement_spans_exactly_its_text() {
    for statement in [
        "array[2] tuple(real<lower=0>, complex_vector[3]) a, b = c;",
        "vector<multiplier=2, offset=-a[1]>[3] x;",
        "cholesky_factor_cov[3] L;",
        "{1, 2} ~ T(T) T[, T[1]];",
        "(a, b.1) = f();",
        "jacobian += lower;",
        "profile(\"a // b\") { /* } */ print(\"\", 1); }",
    ] {
        check(statement, statement);
    }
}

#[test]
fn qualifiers_are_only_for_the_library() {
    let function = "same vector f(any positive vector x, data real y) { return x; }";
    let mut sources = Sources::default();
    sources.add("library.model".into(), function.into(), true);
    let parsed = parse_library_function(&sources, 0..function.len() as u32).unwrap();
    let words = parsed.qualifiers.iter().chain(parsed.arguments.iter().flat_map(|argument| &argument.qualifiers));
    assert_eq!(words.map(|word| word.text.as_str()).collect::<Vec<_>>(), ["same", "any", "positive", "data"]);
    assert!(parse(&mut sources, Path::new("test.model"), format!("functions {{ {function} }}")).is_err());
}
