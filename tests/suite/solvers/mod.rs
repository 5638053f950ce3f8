//! The solvers, computed in every way, against closed forms, mpmath and finite differences.

mod failures;
mod plans;

use ppl_math::Rng;
use rand::{RngExt, SeedableRng};

use crate::ways::{Ways, compare};
use crate::{check_all, compile};

const FUNCTIONS: &str = "
  vector drift(real t, vector y, real k, vector w) { return [-k * y[1], w[2] * t + y[1]]'; }
  array[] real old_drift(real t, array[] real y, array[] real theta, array[] real x, array[] int n) {
    return {-theta[1] * y[n[1]], x[1] * theta[2] * t + y[1]};
  }
  real drifted(real k, real w, real y, real t0, real t) {
    real first = y * exp(-k * (t - t0));
    return first + 2 * (1 + w * (t^2 - t0^2) / 2 + (y - first) / k);
  }
  real score(array[] vector y) { return y[1, 1] + 2 * y[1, 2] + 3 * (y[2, 1] + 2 * y[2, 2]); }
  real old_score(array[,] real y) { return score({to_vector(y[1]), to_vector(y[2])}); }
  vector decay(real t, vector y, real k) { return -k * y; }
  vector slow_decay(real t, vector y, real k) {
    real whole = 0;
    while (whole + 1 <= t) whole += 1;
    return -k * y * (1 + (whole > t));
  }
  vector relax(real t, vector y, real k, real w) { return k * (w * cos(t) - y) - w * sin(t); }
  vector linear(real t, vector y, matrix rates) { return rates * y; }
  vector divided(real t, vector y, matrix mass) { return -(mass \\ y); }
  vector prey(real t, vector y, real a, real b) { return [(b - a * y[2]) * y[1], (y[1] - 1) * y[2]]'; }
  vector dosed(real t, vector y, real k, real dose) { return (t > 0 ? dose * exp(-t) : 0) - fmax(k, 0.1) * y; }
  vector rooted(real t, vector y, real k) { return [1, k * sqrt(y[1])]'; }
  vector circle(vector y, real radius, real slope) { return [y[1]^2 + y[2]^2 - radius^2, y[2] - slope * y[1]]'; }
  vector old_circle(vector y, vector theta, array[] real x, array[] int n) { return circle(y, theta[1], theta[n[1]]); }
  vector lambert(vector y, real z) { return y .* exp(y) - z; }
  vector flat(vector y, real z) { return atan(y - z); }
  vector valley(vector y, real z) { return [10 * (y[2] - y[1]^2), z - y[1]]'; }
  vector half_life(vector y, real k) { return ode_rk45_tol(decay, [1]', 0, {y[1]}, 1e-10, 1e-10, 1000, k)[1] - 0.5; }
  vector implicit_decay(real t, vector y, real k) { return solve_newton(flat, [0]', -k * y[1]); }
  real power(real x, real xc, array[] real p, array[] real r, array[] int n) { return x^p[1]; }
  real bell(real x, real xc, array[] real p, array[] real r, array[] int n) {
    return is_nan(xc) ? exp(normal_lpdf(x | p[1], p[2])) : exp(-0.5 * square((x - p[1]) / p[2])) / p[2] / sqrt(2 * pi());
  }
  real beta_kernel(real x, real xc, array[] real p, array[] real r, array[] int n) {
    return x^(p[1] - 1) * (x > 0.5 ? xc : 1 - x)^(p[2] - 1);
  }
  real gamma_kernel(real x, real xc, array[] real p, array[] real r, array[] int n) { return x^(p[1] - 1) * exp(-p[2] * x); }
  real kink(real x, real xc, array[] real p, array[] real r, array[] int n) { return p[1] * abs(x); }
  real inner(real x, real xc, array[] real p, data array[] real r, array[] int n) { return integrate_1d(power, 0, x, p, r, n); }
  real ripple(real x, real xc, array[] real p, array[] real r, array[] int n) { return exp(-x * x) * cos(p[2] * x) * log(x + p[1]); }
  real slice(array[] real times, int first, int last, real k) {
    real total = 0;
    for (t in times) total += ode_bdf(decay, [1]', 0, {t}, k)[1, 1];
    return total;
  }
  vector job(vector shared, vector own, data array[] real r, data array[] int n) { return ode_bdf(decay, own, 0, r, shared[1])[1]; }
  vector mixed(real t, vector y, tuple(int, array[] real) m, complex z, complex_vector w) {
    return -(m.2[m.1] + get_imag(z) + get_real(w[2])) * y;
  }
  real halved(real k, int times) { return times == 0 ? k : solve_newton(halving, [0]', k, times)[1]; }
  vector halving(vector y, real k, int times) { return 2 * y - halved(k, times - 1); }
";

/// `value` is an expression in the positive parameters `a`, `b`, `c` and `d`, and is the whole log density.
fn program(value: &str) -> String {
    format!(
        "functions {{ {FUNCTIONS} }}
         transformed data {{ array[1] real x = {{1}}; array[2] int n = {{2, 1}}; vector[2] tight = [1e-10, 1e-9]'; }}
         parameters {{ real a, b, c, d; }}
         model {{ target += {value}; }}
         generated quantities {{ real value = {value}; }}"
    )
}

/// Holds every way, the output and finite differences to the closed form, at a few points.
fn agrees(solved: &str, closed: &str, tolerance: f64) -> Result<(), String> {
    let (model, truth) = (compile(&program(solved), "{}"), compile(&program(closed), "{}"));
    let (mut ways, mut rng) = (Ways::new(&model), Rng::seed_from_u64(1));
    for _ in 0..2 {
        let position: [f64; 4] = std::array::from_fn(|_| rng.random_range(0.4..1.4));
        let mut gradient = vec![0.0; 4];
        let value = ppl_infer::Density::evaluate(&mut truth.evaluator(), &position, &mut gradient).unwrap();
        let expected = Ok((value, gradient));
        for (way, outcome) in ways.outcomes(&position) {
            compare(&outcome, &expected, tolerance, 1.0).map_err(|why| format!("{solved}: {way:?} {why}"))?;
        }
        let difference = |i: usize| {
            let at =
                |step| ways.log_density(&std::array::from_fn::<_, 4, _>(|j| position[j] + step * f64::from(i == j)));
            Ok((at(1e-3)? - at(-1e-3)?) / 2e-3)
        };
        let mut values = [0.0; 5];
        model.evaluator().outputs(&position, &mut rng, &mut values).unwrap();
        let differences = (0..4).map(difference).collect::<Result<_, _>>().map(|slopes| (value, slopes));
        compare(&differences, &expected, 1e-3, 1.0).map_err(|why| format!("{solved}: a difference {why}"))?;
        let output = expected.clone().map(|(_, gradient)| (values[4], gradient));
        compare(&output, &expected, tolerance, 1.0).map_err(|why| format!("{solved}: the output {why}"))?;
    }
    Ok(())
}

#[test]
fn every_ode_solver_has_slopes_in_its_state_times_and_arguments() {
    let closed = "drifted(a, b, c, d - 1, d) + 3 * drifted(a, b, c, d - 1, 3 + a)";
    let new = |name: &str, controls: &str| {
        format!("score({name}(drift, [c, 1]', d - 1, {{d, 3 + a}}, {controls} a, [0, b]'))")
    };
    let old = |name: &str, controls: &str| {
        format!("old_score({name}(old_drift, {{c, 1}}, d - 1, {{d, 3 + a}}, {{a, b}}, x, n[2:] {controls}))")
    };
    let adjoint = "1e-10, tight, 1e-8, tight, 1e-8, 1e-8, 10000, 150, 1, 2, 2,";
    let mut cases = vec![(new("ode_adjoint_tol_ctl", adjoint), 1e-8), (old("integrate_ode", ""), 1e-5)];
    for (name, tolerance) in [("rk45", 1e-5), ("ckrk", 1e-5), ("adams", 1e-8), ("bdf", 1e-8)] {
        cases.push((new(&format!("ode_{name}"), ""), tolerance));
        cases.push((new(&format!("ode_{name}_tol"), "1e-12, 1e-12, 10000,"), 1e-10));
        if name != "ckrk" {
            cases.push((old(&format!("integrate_ode_{name}"), ""), tolerance));
            cases.push((old(&format!("integrate_ode_{name}"), ", 1e-12, 1e-12, 1e4"), 1e-10));
        }
    }
    check_all(cases, |(solved, tolerance)| agrees(&solved, closed, tolerance));
}

#[test]
fn any_right_hand_side_will_do() {
    let cases = [
        ("ode_bdf(relax, [b]', 0, {1, 1, 2}, 1e6 * a, b)[2, 1]", "b * cos(1)"),
        ("ode_bdf(slow_decay, [b]', 0, {2.5}, a)[1, 1]", "b * exp(-2.5 * a)"),
        ("ode_bdf(divided, [b, c]', 0, {d}, [[1e-6 * a, 0], [0, a]])[1, 2]", "c * exp(-d / a)"),
        ("ode_bdf(dosed, [0]', 0, {d}, 1 + a, b)[1, 1]", "b * (exp(-d) - exp(-(1 + a) * d)) / a"),
        (
            "sum(ode_bdf(linear, b * linspaced_vector(9, 1, 9), 0, {c}, diag_matrix(-a * linspaced_vector(9, 1, 9)))[1])",
            "b * dot_product(linspaced_vector(9, 1, 9), exp(-a * c * linspaced_vector(9, 1, 9)))",
        ),
        ("ode_bdf(linear, [a, b]', 0, {c}, [[0, 1], [-1, 0]])[1, 1]", "a * cos(c) + b * sin(c)"),
        ("ode_bdf(rooted, [0, 0]', 0, {b}, a)[1, 2]", "a * b^1.5 / 1.5"),
        ("ode_bdf(mixed, [1]', 0, {1}, (2, {9, a}), to_complex(3, b), [0, c]')[1, 1]", "exp(-a - b - c)"),
        ("ode_bdf(mixed, [1]', 0, {1}, (1, n), a, tight)[1, 1]", "exp(-2 - 1e-9)"),
        ("a * ode_bdf(prey, [1, 1]', 0, {5}, 0.7, 1.5)[1, 1]", "a * 0.7428054958602353"),
    ];
    check_all(cases, |(solved, closed)| agrees(solved, closed, 1e-7));
}

#[test]
fn every_root_has_the_slopes_of_an_implicit_function() {
    let on_circle = "a * (1 + b) / sqrt(1 + b^2)";
    let mut cases = Vec::new();
    for name in ["solve_newton", "solve_powell"] {
        cases.push((format!("sum({name}(circle, [c, d]', a, b))"), on_circle));
        cases.push((format!("sum({name}_tol(circle, [c, d]', 1e-9, 1e-9, 50, a, b))"), on_circle));
        cases.push((format!("{name}(flat, [30]', a)[1]"), "a"));
        cases.push((format!("{name}(valley, [-1.2, 1]', a)[2]"), "a^2"));
        cases.push((format!("a * {name}(lambert, [0]', 1.05)[1]"), "a * 0.5849754915624187"));
    }
    for name in ["algebra_solver", "algebra_solver_newton"] {
        let call = |controls| format!("sum({name}(old_circle, [c, d]', [a, b]', x, n {controls}))");
        cases.extend(["", ", 1e-9, 1e-9, 1e2"].map(|controls| (call(controls), on_circle)));
    }
    check_all(cases, |(solved, closed)| agrees(&solved, closed, 1e-11));
}

#[test]
fn integrals_take_infinite_limits_and_singular_ends() {
    let cases = [
        ("power, b, b + c, {a}", "((b + c)^(a + 1) - b^(a + 1)) / (a + 1)"),
        ("power, 0, b, {-0.6 * a}", "b^(1 - 0.6 * a) / (1 - 0.6 * a)"),
        ("power, b, positive_infinity(), {-1 - a}", "b^-a / a"),
        ("power, b, b, {a}", "0"),
        ("bell, -c, d, {a, b}", "Phi((d - a) / b) - Phi((-c - a) / b)"),
        ("bell, negative_infinity(), c, {a, b}", "Phi((c - a) / b)"),
        ("bell, negative_infinity(), -c, {a, b}", "Phi((-c - a) / b)"),
        ("bell, -c, positive_infinity(), {a, b}", "Phi((c + a) / b)"),
        ("bell, negative_infinity(), positive_infinity(), {40 * a, b}", "1"),
        ("beta_kernel, 0, 1, {a / 2, b / 2}", "exp(lbeta(a / 2, b / 2))"),
        ("gamma_kernel, 0, positive_infinity(), {4 * a, b}", "tgamma(4 * a) / b^(4 * a)"),
        ("kink, -b, c, {a}", "a * (b^2 + c^2) / 2"),
        ("ripple, 0, positive_infinity(), {0.7, 1.5}", "-0.03540476820854961"),
    ];
    check_all(cases, |(problem, closed)| agrees(&format!("integrate_1d({problem}, x, n)"), closed, 1e-8));
    assert_eq!(agrees("integrate_1d(power, 0, 1, {a}, x, n, 1e-13)", "1 / (1 + a)", 1e-13), Ok(()));
}

#[test]
fn solvers_run_wherever_a_function_may() {
    let cases = [
        ("solve_newton(half_life, [0.5]', a)[1]", "log(2) / a"),
        ("ode_bdf(implicit_decay, [b]', 0, {c}, a)[1, 1]", "b * exp(-a * c)"),
        ("integrate_1d(inner, 0, b, {a}, x, n)", "b^(a + 2) / (a + 1) / (a + 2)"),
        ("reduce_sum(slice, {b, c, 2}, 1, a)", "sum(exp(-a * [b, c, 2]))"),
        ("sum(map_rect(job, [a]', {[b]', [c]'}, {{1}, {2}}, {n, n}))", "b * exp(-a) + c * exp(-2 * a)"),
        ("halved(a, 3)", "a / 8"),
        // The arm that is not taken would fail.
        ("a < 0 ? ode_bdf(decay, [1]', 0, {-b}, a)[1, 1] : ode_bdf(decay, [1]', 0, {b}, a)[1, 1]", "exp(-a * b)"),
        ("ode_bdf(decay, [1]', 0, {1, 2}, a)[1 + (b < 5), 1]", "exp(-2 * a)"),
        ("ode_bdf(decay, ode_bdf(decay, [c]', 0, {1}, a)[1], 1, {2}, b)[1, 1]", "c * exp(-a - b)"),
    ];
    check_all(cases, |(solved, closed)| agrees(solved, closed, 1e-8));
}

#[test]
fn transformed_data_may_solve() {
    // The second has too many steps to be interpreted.
    for end in [1.0f64, 1000.0] {
        let text = format!(
            "functions {{ {FUNCTIONS} }}
             transformed data {{
               matrix[2, 2] turn = [[0, 1], [-1, 0]];
               real level = ode_bdf(linear, [1, 0]', 0, {{{end:?}}}, turn)[1, 1];
             }}
             generated quantities {{ real copy = level; }}"
        );
        let mut values = [0.0];
        compile(&text, "{}").evaluator().outputs(&[], &mut Rng::seed_from_u64(1), &mut values).unwrap();
        assert!((values[0] - end.cos()).abs() < 1e-6, "{values:?}");
    }
}
