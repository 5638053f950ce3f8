//! What the specialiser makes of solvers.

use ppl_specialise::Obstacle;

use super::program;
use crate::compile;
use crate::ways::{Ways, compare, specialised};

#[test]
fn only_a_system_that_cannot_be_traced_runs_as_written() {
    for (value, expected) in [
        ("ode_rk45(dosed, [0]', 0, {1}, a, b)[1, 1]", &[Obstacle::Solver][..]),
        ("ode_rk45(linear, rep_vector(1, 9), 0, {1}, rep_matrix(a, 9, 9))[1, 1]", &[Obstacle::Solver]),
        ("integrate_1d(bell, 0, 1, {a, b}, x, n)", &[Obstacle::Solver]),
        ("ode_rk45(slow_decay, [1]', 0, {1}, a)[1, 1]", &[Obstacle::System]),
        ("a * ode_rk45(decay, [1]', 0, {1}, 2)[1, 1]", &[]),
    ] {
        let outlined = specialised(&compile(&program(value), "{}")).unwrap().outlined;
        assert_eq!(outlined.iter().map(|outlined| outlined.reason).collect::<Vec<_>>(), expected, "{value}");
    }
}

#[test]
fn subjects_share_one_system_and_pay_only_for_their_own_arguments() {
    let text = |level: &str| {
        format!(
            "functions {{ vector own(real t, vector y, vector k, vector dose, int i) {{ return dose[i] - k[i] * y; }} }}
             data {{ int N; }}
             transformed data {{ vector[N] dose = linspaced_vector(N, 2, 3); }}
             parameters {{ vector[N] k; }}
             model {{ for (i in 1:N) for (j in 1:1 + i % 2) 1.5 ~ lognormal(log({level}), k[i]); }}"
        )
    };
    let solved = text("ode_bdf(own, [0]', 0, linspaced_array(1 + j, 1, 2), k, dose, i)[1 + j, 1]");
    let [few, many] = [4, 40].map(|subjects| compile(&solved, &format!(r#"{{"N": {subjects}}}"#)));
    assert_eq!(specialised(&many).unwrap().systems.len(), 1);
    assert!((9.0..11.0).contains(&(many.cost() / few.cost())), "{} and {}", few.cost(), many.cost());

    let closed = compile(&text("dose[i] * (1 - exp(-2 * k[i])) / k[i]"), r#"{"N": 4}"#);
    let position = [0.3, 0.9, 1.7, 0.6];
    let expected = Ways::new(&closed).outcomes(&position).remove(0).1;
    for (way, outcome) in Ways::new(&few).outcomes(&position) {
        assert_eq!(compare(&outcome, &expected, 1e-8, 1.0), Ok(()), "{way:?}");
    }
}
