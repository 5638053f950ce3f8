//! Ints stay within 32 bits, and programs past a limit stop with an error.

use ppl_infer::Density;

use crate::{check, try_compile, try_outputs};

/// The error of `body` when it is interpreted, compiled as written, and specialised.
fn errors(functions: &str, body: &str) -> [String; 3] {
    let run = |blocks: String| {
        let model = try_compile(
            &format!("functions {{ {functions} }} data {{ int big; }} {blocks}"),
            r#"{"big": 2147483647}"#,
        )?;
        model.evaluator().evaluate(&[0.5], &mut [0.0])?;
        try_outputs(&model, &[0.5]).map(drop)
    };
    let programs = [
        format!("transformed data {{ int one = 1; {body} }} parameters {{ real x; }}"),
        format!("parameters {{ real x; }} generated quantities {{ int one = x > 0; {{ {body} }} }}"),
        format!("parameters {{ real x; }} model {{ int one = x > 0; {body} }}"),
    ];
    let all = || programs.map(|blocks| run(blocks).expect_err(body).to_string());
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, all).unwrap().join().unwrap()
    })
}

#[test]
fn every_overflow_is_an_error() {
    for expression in [
        "big + one",
        "-big - 2 * one",
        "big * (2 * one)",
        "-(-big - one)",
        "(-big - one) %/% -1",
        "(-big - one) / -1",
        "abs(-big - one)",
        "abs({-big - one})[1]",
        "(-{-big - one})[1]",
        "add(big, one)",
        "sum({big, one})",
        "prod({65536, 65536, 65536, 65536 * one})",
        "cumulative_sum({big, one, -1})[3]",
    ] {
        for message in errors("", &format!("int k = {expression};")) {
            assert!(message.contains("does not fit in a 32-bit int"), "{expression}: {message}");
        }
    }
}

#[test]
fn ints_reach_both_ends_of_their_range() {
    let body = "int big = 2147483647; int least = -big - 1; int rounds = 0; for (n in big - 1:big) rounds += 1;
        array[6] int result = {least, least % -1, -7 %/% 2, -7 % 2, rounds, prod({big, big, big, 0})};";
    check("", "array[6] int", body, &[-2147483648.0, 0.0, -3.0, -1.0, 2.0, 0.0]);
}

#[test]
fn memory_is_limited_in_total() {
    for message in errors("", "vector[1000] a; vector[268435000] b; print(a[one], b[one]);") {
        assert!(message.contains("limit of 268435456 elements"), "{message}");
    }
}

#[test]
fn recursion_is_limited_in_depth_and_in_stack() {
    let nested = (0..600).map(|i| format!("for (i{i} in n:n) ")).collect::<String>() + "k = f(n + 1);";
    for body in ["k = f(n + 1);", &nested] {
        let function = format!("int f(int n) {{ int k = 0; {body} return k; }}");
        let text = format!("functions {{ {function} }} transformed data {{ int k = f(1); }}");
        assert!(try_compile(&text, "{}").err().unwrap().to_string().contains("calls are nested"));
    }
    for message in errors("int f(int n) { return f(n) + 1; }", "int k = f(one);") {
        assert!(message.contains("more than 10000 deep"), "{message}");
    }
}

#[test]
fn inlining_is_not_exponential() {
    let functions: String = (1..200).map(|n| format!("void f{n}() {{ f{0}(); f{0}(); }}", n - 1)).collect();
    let text = format!("functions {{ void f0() {{}} {functions} }} generated quantities {{ f199(); }}");
    let program = ppl_model::Program::check("test.model".as_ref(), text).unwrap();
    assert!(program.emit(ppl_model::Stage::Ir, None).unwrap().lines().count() < 1_000_000);
}
