//! A solver that has no answer rejects the point or stops the run, in every way alike, and says why and where.

use ppl_ir::Stop::{Fatal, Rejected};

use crate::ways::{Ways, as_sampled};
use crate::{check_all, compile};

const FUNCTIONS: &str = "
  vector decay(real t, vector y, real k) { return -k * y; }
  vector burst(real t, vector y, real k) { return k * square(y); }
  vector short(real t, vector y, real k) { return [k]'; }
  vector picky(real t, vector y, real k) { if (t > k) reject(\"too late\"); return -y; }
  vector wild(real t, vector y, real k) { return [y[1 + (t > k)]]'; }
  vector ripple(real t, vector y, real k) { return [(k - 1) * cos(100 * t)]'; }
  vector above(vector y, real k) { return square(y) + k; }
  vector steep(vector y, real k) { return exp(y) - k; }
  vector pair(vector y, real k) { return [k, k]'; }
  vector endless(vector y, real k) { return solve_newton(endless, y, k); }
  real power(real x, real xc, array[] real p, array[] real r, array[] int n) { return x^p[1]; }
";

#[test]
fn failures_name_their_cause_and_place() {
    let adjoint = |controls| format!("ode_adjoint_tol_ctl(decay, [1]', 0, {{1}}, 1e-8, {controls}, a)");
    let cases = [
        ("ode_rk45(decay, [1]', a, {1, 2}, a)", Rejected, "needs its initial time, 1, to be before its first time, 1"),
        ("ode_bdf(decay, [1]', 0, {2, a}, a)", Rejected, "`ode_bdf` needs its times in order, but 1 follows 2"),
        ("ode_rk45(decay, [log(a - 1)]', 0, {1}, a)", Rejected, "initial state to be finite, but it is -inf"),
        ("ode_rk45(decay, [1]', 0, {1 / (a - 1)}, a)", Rejected, "each of its times to be finite, but it is inf"),
        ("ode_rk45(decay, [1]', 0, {1}, sqrt(-a))", Rejected, "not finite at the initial state"),
        ("ode_rk45(decay, [1]', 0, rep_array(1.0, 0), a)", Fatal, "`ode_rk45` needs at least one time"),
        ("ode_rk45(decay, rep_vector(1, 0), 0, {1}, a)", Fatal, "at least one element in its initial state"),
        ("ode_ckrk_tol(decay, [1]', 0, {1}, 0, 1, 9, a)", Rejected, "relative tolerance to be positive and finite"),
        ("ode_adams_tol(decay, [1]', 0, {1}, 1, -1, 9, a)", Rejected, "absolute tolerance to be positive and finite"),
        ("ode_bdf_tol(decay, [1]', 0, {1}, 1, 1, 0, a)", Rejected, "limit on steps to be positive"),
        ("ode_rk45_tol(decay, [1]', 0, {1}, 1e-6, 1e-6, 50, 1e4 * a)", Rejected, "took its limit of 50 steps"),
        ("ode_bdf_tol(decay, [1]', 0, {9}, 1e-12, 1e-12, 5, a)", Rejected, "took its limit of 5 steps"),
        // Only the sensitivity needs many steps.
        ("ode_rk45_tol(ripple, [1]', 0, {9}, 1e-6, 1e-6, 50, a)", Rejected, "took its limit of 50 steps"),
        ("ode_rk45(burst, [1]', 0, {2}, a)", Rejected, "cannot get past time"),
        ("ode_bdf(burst, [1]', 0, {2}, a)", Rejected, "cannot get past time"),
        ("ode_rk45(short, [1, 2]', 0, {2}, a)", Fatal, "the result of `short` has size 1, but the state has size 2"),
        ("ode_bdf(picky, [1]', 0, {2}, a)", Rejected, "too late"),
        ("ode_bdf(wild, [1]', 0, {2}, a)", Fatal, "index"),
        (&adjoint("[1, 1]', 1, [1]', 1, 1, 99, 9, 1, 1, 1"), Fatal, "has size 2, but the state has size 1"),
        (&adjoint("[1]', 1, [-1]', 1, 1, 99, 9, 1, 1, 1"), Rejected, "must be positive and finite"),
        (&adjoint("[1]', 1, [1]', 1, 1, 99, 9, 1, 3, 1"), Fatal, "must be 1 or 2, but it is 3"),
        ("solve_newton(above, [3]', a)", Rejected, "`solve_newton` found no root"),
        ("solve_powell(above, [3]', a)", Rejected, "`solve_powell` found no root"),
        ("solve_powell_tol(steep, [30]', 1e-9, 1e-9, 3, a)", Rejected, "took its limit of 3 steps"),
        ("solve_newton_tol(steep, [0]', 1e-9, -1, 3, a)", Rejected, "function tolerance to be at least 0"),
        ("solve_newton(steep, [1e4]', a)", Rejected, "not finite at the guess"),
        ("solve_newton(pair, [0]', a)", Fatal, "the result of `pair` has size 2, but the guess has size 1"),
        ("solve_newton(endless, [0]', a)", Fatal, "solvers are nested more than 32 deep"),
        ("integrate_1d(power, 2, a, {a}, {0.0}, {0})", Rejected, "but they are 2 and 1"),
        ("integrate_1d(power, 0, 1, {-a}, {0.0}, {0}, 1e-4)", Rejected, "`integrate_1d` did not converge"),
        ("integrate_1d(power, -2, -1, {a / 2}, {0.0}, {0})", Rejected, "not finite at -1.5"),
    ];
    check_all(cases, |(call, stop, expected)| {
        // The call counts although nothing reads its result.
        let text = format!(
            "functions {{ {FUNCTIONS} }} parameters {{ real a; }} model {{ if (size({{{call}}}) == 1) target += a; }}"
        );
        let error = match crate::try_compile(&text, "{}") {
            Ok(model) => {
                for (way, outcome) in Ways::new(&model).outcomes(&[1.0]) {
                    if as_sampled(&outcome) != Err(stop) {
                        return Err(format!("{call}: {way:?} gives {outcome:?}"));
                    }
                }
                model.explain(&[1.0])
            }
            Err(error) => error,
        };
        let diagnostic = &error.diagnostics[0];
        let is_told = diagnostic.message.contains(expected) && !diagnostic.labels.is_empty();
        if is_told { Ok(()) } else { Err(format!("{call}: {diagnostic:?}")) }
    });
}

#[test]
fn a_check_spares_a_later_solver() {
    let model = compile(
        &format!(
            "functions {{ {FUNCTIONS} }} parameters {{ real a; }}
             model {{ if (a < 2) reject(\"small\"); target += ode_bdf(wild, [1]', 0, {{2}}, a)[1]; }}"
        ),
        "{}",
    );
    for (way, outcome) in Ways::new(&model).outcomes(&[1.0]) {
        assert_eq!(as_sampled(&outcome), Err(Rejected), "{way:?}");
    }
}
