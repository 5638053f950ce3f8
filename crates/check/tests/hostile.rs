//! Huge, deep and mangled programs get an answer, never a panic or an overflow.

use std::path::Path;

use ppl_grammar::limits::NESTING;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The messages, found on a stack of the size that the compiler has.
fn check(text: String) -> Vec<String> {
    let run = move || {
        let (sources, result) = ppl_check::check(Path::new("test.model"), text);
        let diagnostics = result.err().unwrap_or_default();
        for label in diagnostics.iter().flat_map(|diagnostic| &diagnostic.labels) {
            assert_eq!(sources.text(label.span).len() as u32, label.span.end - label.span.start);
        }
        diagnostics.into_iter().map(|diagnostic| diagnostic.message).collect()
    };
    std::thread::Builder::new().stack_size(256 << 20).spawn(run).unwrap().join().unwrap()
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_refused_beyond() {
    for (start, open, middle, close, end) in [
        ("print(", "", "1", " + 1", ");"),
        ("print(", "2 ^ ", "1", "", ");"),
        ("print(", "-", "1", "", ");"),
        ("print(", "exp(", "1", ")", ");"),
        ("print(", "1 ? 2 : ", "1", "", ");"),
        ("print(", "", "[1]", "[:]", ");"),
        ("", "if (1) break; else ", ";", "", ""),
        ("", "while (1) ", ";", "", ""),
        ("", "{", "", "}", ""),
    ] {
        let nested = |levels: u32| {
            let (open, close) = (open.repeat(levels as usize), close.repeat(levels as usize));
            check(format!("model {{ while (1) {start}{open}{middle}{close}{end} }}"))
        };
        assert_eq!(nested(NESTING - 2), [""; 0], "{open}{close}");
        assert_eq!(nested(NESTING * 20), [format!("this is nested more deeply than the limit of {NESTING} levels")]);
    }
}

#[test]
fn types_are_limited() {
    let only_error = |text: String, part: &str| {
        let messages = check(text);
        assert!(messages.len() == 1 && messages[0].contains(part), "{messages:?}");
    };
    only_error(format!("data {{ {}int{} x; }}", "tuple(".repeat(50_000), ",)".repeat(50_000)), "nested");
    only_error(format!("data {{ array[1{}] int x; }}", ", 1".repeat(50_000)), "dimensions");
    only_error(format!("model {{ print({}1{}); }}", "{".repeat(1000), "}".repeat(1000)), "dimensions");
    let names: String = (0..5000).map(|n| format!("x{n}, ")).collect();
    only_error(format!("data {{ vector[size({{1{}}})] {names} y; }}", ", 1".repeat(5000)), "limit on its size");
}

#[test]
fn errors_are_limited() {
    let statements: String = (0..10_000).map(|n| format!("real known{n} = unknown{n};")).collect();
    assert_eq!(check(format!("model {{ {statements} }}")).len(), ppl_check::ERROR_LIMIT);
}

#[test]
fn mangled_programs_never_panic() {
    const PROGRAM: &str = "functions { real f_lpmf ( array [ ] int y , int a , int b , data real c ) { return c ; }
        real g_lpdf ( real y ) { return y ; } void h ( ) { return ; } }
        data { int < lower = 0 > N ; array [ N ] int y ; matrix [ N , 2 ] X ; } parameters { simplex [ 2 ] p ; real s ; }
        transformed parameters { vector [ N ] m = X * p ; jacobian += s ; m [ 1 : 2 ] .*= [ 1 , .5 ] ' ; }
        model { for ( n in y ) if ( n > 0 ) m ~ normal ( s , 1 ) T [ 0 , ] ; else s ~ g ( ) ; h ( ) ;
        target += reduce_sum ( f_lupmf , y , 1 , 2.0 ) + normal_lcdf ( head ( m , 1 ) | 0 , 1 ) ; /* é */ }";
    assert_eq!(check(PROGRAM.to_owned()), [""; 0]);
    let words: Vec<_> = PROGRAM.split_whitespace().collect();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut rejected = 0;
    for _ in 0..3000 {
        let mut mangled = words.clone();
        let (place, word) = (rng.random_range(0..words.len()), words[rng.random_range(0..words.len())]);
        match rng.random_range(0..6) {
            0 => mangled.truncate(place),
            1 => mangled.insert(place, word),
            2 => drop(mangled.drain(place..(place + 2).min(words.len()))),
            _ => mangled[place] = word,
        }
        rejected += usize::from(!check(mangled.join(" ")).is_empty());
    }
    assert!(rejected > 2500);
}
