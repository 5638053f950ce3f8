//! The sampler on densities whose answers are known.

use std::sync::atomic::{AtomicU64, Ordering};

use ppl_infer::{Density, Draw, Error, Sampler, Settings, Sink};

type Failure = Error<&'static str>;

struct Function<'a, F>(usize, &'a F);

impl<F: Fn(&[f64], &mut [f64]) -> Result<f64, &'static str>> Density for Function<'_, F> {
    type Error = &'static str;

    fn dimension(&self) -> usize {
        self.0
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Self::Error> {
        self.1(position, gradient)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Kept {
    positions: Vec<Vec<f64>>,
    leapfrogs: u64,
    divergences: usize,
}

impl<D: Density<Error = &'static str>> Sink<D> for Kept {
    type Error = Failure;

    fn record(&mut self, draw: Draw<'_>, _: &mut D) -> Result<(), Failure> {
        self.positions.push(draw.position.to_vec());
        self.leapfrogs += draw.leapfrogs;
        self.divergences += usize::from(draw.divergent);
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
struct Fit {
    chains: Vec<Kept>,
    gradients: u64,
}

impl Fit {
    fn mean(&self, of: impl Fn(&[f64]) -> f64) -> f64 {
        let values: Vec<f64> = self.chains.iter().flat_map(|chain| &chain.positions).map(|x| of(x)).collect();
        values.iter().sum::<f64>() / values.len() as f64
    }

    #[track_caller]
    fn expect(&self, of: impl Fn(&[f64]) -> f64, expected: f64, tolerance: f64) {
        let mean = self.mean(of);
        assert!((mean - expected).abs() < tolerance, "{mean} is not {expected}");
    }
}

fn fit(
    dimension: usize,
    (draws, settings): (usize, Settings),
    density: impl Fn(&[f64], &mut [f64]) -> Result<f64, &'static str> + Sync,
) -> Result<Fit, Failure> {
    let mut chains = vec![Kept::default(); 4];
    let mut sampler = Sampler::warm_up(&settings, || Function(dimension, &density), |_| {})?;
    sampler.draw(draws, &mut chains)?;
    Ok(Fit { chains, gradients: sampler.gradient_evaluations() })
}

fn draws(draws: usize) -> (usize, Settings) {
    (draws, Settings::default())
}

fn standard_normal(x: &[f64], gradient: &mut [f64]) -> Result<f64, &'static str> {
    gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = -x);
    Ok(x.iter().map(|x| -0.5 * x * x).sum())
}

#[test]
fn learns_scales_far_apart_from_a_start_far_away() {
    let normals = [(1.0, 1e-8), (-300.0, 1e-2), (0.0, 1.0), (1e6, 1e3), (0.0, 1e9)];
    let fit = fit(5, draws(2000), |x, gradient| {
        let terms = normals.iter().enumerate().map(|(i, (mean, sd))| {
            let z = (x[i] - mean) / sd;
            gradient[i] = -z / sd;
            -0.5 * z * z
        });
        Ok(terms.sum())
    })
    .unwrap();
    for (i, (mean, sd)) in normals.into_iter().enumerate() {
        fit.expect(|x| (x[i] - mean) / sd, 0.0, 0.05);
        fit.expect(|x| ((x[i] - mean) / sd).powi(2), 1.0, 0.1);
    }
    assert!(fit.chains.iter().all(|chain| chain.leapfrogs < 8 * 2000 && chain.divergences == 0));
}

#[test]
fn deep_trees_keep_a_strong_correlation_exact() {
    let rho = 0.99;
    let fit = fit(2, draws(25_000), |x, gradient| {
        gradient[0] = (rho * x[1] - x[0]) / (1.0 - rho * rho);
        gradient[1] = (rho * x[0] - x[1]) / (1.0 - rho * rho);
        Ok(0.5 * (x[0] * gradient[0] + x[1] * gradient[1]))
    })
    .unwrap();
    fit.expect(|x| x[0] * x[1], rho, 0.04);
    fit.expect(|x| (x[0] - x[1]).powi(2) / (2.0 - 2.0 * rho), 1.0, 0.025);
}

#[test]
fn large_energy_errors_leave_a_skewed_density_exact() {
    // The log of an exponential variate.
    let fit = fit(1, (100_000, Settings { target_accept: Some(0.6), ..Settings::default() }), |x, gradient| {
        gradient[0] = 1.0 - x[0].exp();
        Ok(x[0] - x[0].exp())
    })
    .unwrap();
    fit.expect(|x| x[0], -0.577_215_664_9, 0.015);
    fit.expect(|x| f64::from(x[0] > 0.0), (-1f64).exp(), 0.005);
}

#[test]
fn a_constant_gradient_does_not_spoil_the_metric() {
    let fit = fit(2, draws(5000), |x, gradient| {
        gradient.copy_from_slice(&[-(x[0] - 5000.0).signum(), -x[1]]);
        Ok(-(x[0] - 5000.0).abs() - 0.5 * x[1] * x[1])
    })
    .unwrap();
    fit.expect(|x| (x[0] - 5000.0).abs(), 1.0, 0.06);
    fit.expect(|x| x[1] * x[1], 1.0, 0.08);
}

#[test]
fn every_kind_of_rejection_is_a_wall() {
    for (value, slope) in [(f64::NEG_INFINITY, 0.0), (f64::NAN, 0.0), (f64::INFINITY, 0.0), (0.0, f64::NAN)] {
        let fit = fit(1, draws(5000), |x, gradient| {
            gradient[0] = slope;
            if x[0] < 0.0 { Ok(value) } else { standard_normal(x, gradient) }
        })
        .unwrap();
        assert_eq!(fit.mean(|x| f64::from(x[0] < 0.0)), 0.0);
        fit.expect(|x| x[0], (2.0 / std::f64::consts::PI).sqrt(), 0.04);
        assert!(fit.chains[0].divergences > 0);
    }
}

#[test]
fn a_seed_fixes_the_draws_for_any_number_of_threads() {
    let run = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit(7, (50, Settings { seed, ..Settings::default() }), standard_normal).unwrap())
    };
    let reference = run(1, 5);
    assert_eq!(reference, run(3, 5));
    assert!(run(1, 6).chains.iter().all(|chain| !reference.chains.contains(chain)));
    assert_ne!(reference.chains[0], reference.chains[1]);
}

#[test]
fn counts_every_gradient_at_any_length_of_warmup() {
    for warmup in 0..70 {
        let calls = AtomicU64::new(0);
        let fit = fit(
            3,
            (
                20,
                Settings {
                    warmup: Some(warmup),
                    thin: Some(1),
                    splits_steps: false,
                    max_depth: 2,
                    ..Settings::default()
                },
            ),
            |x, gradient| {
                calls.fetch_add(1, Ordering::Relaxed);
                standard_normal(x, gradient)
            },
        )
        .unwrap();
        assert_eq!(fit.gradients, calls.into_inner());
        assert!(fit.chains.iter().all(|chain| chain.positions.len() == 20 && chain.leapfrogs <= 3 * 20));
    }
}

#[test]
fn an_improper_posterior_ends() {
    for slope in [0.0, 1.0] {
        let outcome = fit(1, draws(1000), |x, gradient| {
            gradient[0] = slope;
            Ok(slope * x[0])
        });
        assert!(matches!(outcome, Err(Error::Improper { coordinate: 0, .. })), "slope {slope}");
    }
}

#[test]
fn no_chain_starts_where_rounding_would_freeze_it() {
    // Outside (-1, 1) the density collapses, as that of an explosive recurrence does.
    for seed in 0..5 {
        let fit = fit(1, (200, Settings { seed, ..Settings::default() }), |x, gradient| {
            gradient[0] = -400.0 * x[0].powi(399) - 100.0 * x[0];
            Ok(-x[0].powi(400) - 50.0 * x[0] * x[0])
        });
        fit.unwrap().expect(|x| x[0] * x[0], 0.01, 0.003);
    }
}

#[test]
fn a_failed_start_hands_back_a_point() {
    let Err(Error::NoStart { tries: 100, position }) = fit(3, draws(1), |_, _| Ok(f64::NEG_INFINITY)) else {
        panic!("a start was found");
    };
    assert!(position.len() == 3 && position.iter().all(|x| x.abs() < 2.0));
}

#[test]
fn a_fault_stops_the_run() {
    let outcome =
        fit(1, draws(1000), |x, gradient| if x[0] > 2.5 { Err("index") } else { standard_normal(x, gradient) });
    assert_eq!(outcome, Err(Error::Density("index")));
}

#[test]
fn no_parameters_need_no_transitions() {
    let fit = fit(0, draws(10), standard_normal).unwrap();
    assert_eq!((fit.gradients, fit.chains[3].positions.len()), (8, 10));
}
