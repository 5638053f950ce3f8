//! The work that the methods take. Their answers are tested through the language.

use crate::{Evaluation, Method, Problem, Solver, Stopped, System};

/// Counts its evaluations. Its slopes are by central differences, which are exact for these quadratic systems.
struct Counted<F> {
    function: F,
    has_slopes: bool,
    calls: usize,
}

impl<F: Fn(&[f64]) -> Vec<f64>> System for Counted<F> {
    fn has_slopes(&self) -> bool {
        self.has_slopes
    }

    fn begin(&mut self, at: &mut Evaluation) {
        let (equations, inputs) = (at.equations as u32, at.inputs.len() as u32 - 2);
        at.pattern.ends = (1..=equations).map(|equation| equation * inputs).collect();
        at.pattern.inputs = (0..equations).flat_map(|_| 2..2 + inputs).collect();
    }

    fn evaluate(&mut self, at: &mut Evaluation, _: bool) -> Result<(), Stopped> {
        self.calls += 1;
        at.outputs = (self.function)(&at.inputs);
        for (slope, &input) in at.pattern.inputs.iter().enumerate() {
            let step = at.inputs[input as usize].abs().max(1e-6);
            let [up, down] = [step, -step].map(|step| {
                let mut inputs = at.inputs.clone();
                inputs[input as usize] += step;
                (self.function)(&inputs)[slope / (at.inputs.len() - 2)]
            });
            at.outputs.push((up - down) / (2.0 * step));
        }
        Ok(())
    }
}

/// The state at `end`, and how many evaluations it took.
fn integrate(
    function: impl Fn(&[f64]) -> Vec<f64>,
    [state, arguments]: [&[f64]; 2],
    end: f64,
    tolerances: [f64; 2],
    has_slopes: bool,
) -> (Vec<f64>, usize) {
    let controls = [tolerances[0], tolerances[1], 1e6];
    let problem = Problem { method: Method::Stiff, controls, state, times: &[0.0, end], arguments };
    let (mut system, mut results) = (Counted { function, has_slopes, calls: 0 }, vec![0.0; state.len()]);
    let varies = |input| has_slopes && input >= problem.first_argument();
    Solver::default().solve(problem, &varies, &mut system, &mut results).unwrap();
    (results, system.calls)
}

#[track_caller]
fn assert_near(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert!(
        actual.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < tolerance),
        "{actual:?} is not {expected:?}"
    );
}

/// The true values of this test and the next are from SciPy's Radau method at a tolerance of 1e-13.
#[test]
fn robertsons_reaction_takes_few_steps() {
    let rates = |x: &[f64]| {
        let (forward, pairing) = (x[5] * x[2] - x[6] * x[3] * x[4], x[7] * x[3] * x[3]);
        vec![-forward, forward - pairing, pairing]
    };
    for has_slopes in [false, true] {
        for (tolerances, accuracy, most_calls) in [([1e-10, 1e-14], 1e-7, 4000), ([1e-6, 1e-10], 1e-3, 1200)] {
            let (state, calls) = integrate(rates, [&[1.0, 0.0, 0.0], &[0.04, 1e4, 3e7]], 4e5, tolerances, has_slopes);
            assert_near(&state, &[4.9382745210e-03, 1.9849940880e-08, 9.9506170563e-01], accuracy);
            assert!(calls < most_calls, "{calls}");
        }
    }
}

#[test]
fn van_der_pols_oscillator_takes_few_steps() {
    let rates = |x: &[f64]| vec![x[3], x[4] * (1.0 - x[2] * x[2]) * x[3] - x[2]];
    for has_slopes in [false, true] {
        for (tolerance, accuracy, most_calls) in [(1e-10, 1e-6, 9000), (1e-6, 1e-3, 3000)] {
            let (state, calls) = integrate(rates, [&[2.0, 0.0], &[1000.0]], 2000.0, [tolerance; 2], has_slopes);
            assert_near(&state, &[1.7061677322e+00, -8.9280970102e-04], accuracy);
            assert!(calls < most_calls, "{calls}");
        }
    }
}

/// The solution is `cos(t)` at any stiffness, and the work should hardly depend on it.
#[test]
fn no_degree_of_stiffness_is_costly() {
    for tolerance in [1e-10, 1e-6] {
        for stiffness in [0.1, 1.0, 10.0, 30.0, 100.0, 1e3, 1e4, 1e6, 1e9] {
            let rate = |x: &[f64]| vec![stiffness * (x[0].cos() - x[2]) - x[0].sin()];
            let (state, calls) = integrate(rate, [&[1.0], &[]], 10.0, [tolerance; 2], true);
            assert_near(&state, &[10f64.cos()], 100.0 * tolerance);
            assert!(calls < 1500, "{calls} at a stiffness of {stiffness}");
        }
    }
}
