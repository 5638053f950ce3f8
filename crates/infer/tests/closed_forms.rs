//! The sampler on densities whose answers are known.

use std::sync::atomic::{AtomicU64, Ordering};

use ppl_infer::{Density, Draw, Error, MetricKind, Sampler, Settings, Sink, Tuning};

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
    tuning: Tuning,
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
    Ok(Fit { chains, gradients: sampler.gradient_evaluations(), tuning: sampler.tuning().clone() })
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
    let settings = Settings { metric: Some(MetricKind::Diagonal), thin: Some(1), ..Settings::default() };
    let fit = fit(2, (25_000, settings), |x, gradient| {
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

/// A standard normal but for the direction `(1, 1, ...)`, along which the sd is 100.
fn one_long_direction(x: &[f64], gradient: &mut [f64]) -> Result<f64, &'static str> {
    let pull = (1.0 - 1e-4) * x.iter().sum::<f64>() / x.len() as f64;
    gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = pull - x);
    Ok(x.iter().zip(gradient).map(|(x, slope)| 0.5 * x * *slope).sum())
}

#[test]
fn the_metric_suits_the_posterior_and_its_size() {
    for (dimension, kind) in [(5, MetricKind::Dense), (203, MetricKind::LowRank)] {
        let fit = fit(dimension, draws(2000), one_long_direction).unwrap();
        assert_eq!(fit.tuning.metric, kind);
        assert!(fit.tuning.iterations < 300 && fit.chains[0].leapfrogs < 16 * 2000, "{:?}", fit.tuning);
        fit.expect(|x| x.iter().sum::<f64>().powi(2) / dimension as f64 / 1e4, 1.0, 0.1);
        fit.expect(|x| (x[0] - x[dimension - 1]).powi(2), 2.0, 0.2);
    }
    let plain = fit(203, draws(1), standard_normal).unwrap().tuning;
    assert_eq!((plain.metric, plain.thin, plain.is_settled), (MetricKind::Diagonal, 1, true));
}

#[test]
fn split_steps_find_the_mass_in_the_neck_of_neals_funnel() {
    let fit = fit(10, (5000, Settings { thin: Some(20), ..Settings::default() }), |x, gradient| {
        let (precision, squares) = ((-x[0]).exp(), x[1..].iter().map(|x| x * x).sum::<f64>());
        gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = -x * precision);
        gradient[0] = -x[0] / 9.0 + 0.5 * squares * precision - 4.5;
        Ok(-x[0] * x[0] / 18.0 - 0.5 * squares * precision - 4.5 * x[0])
    })
    .unwrap();
    // The standard normal's mass below -1 and -2.
    fit.expect(|x| f64::from(x[0] < -3.0), 0.158_655, 0.025);
    fit.expect(|x| f64::from(x[0] < -6.0), 0.022_750, 0.01);
    assert!(fit.chains.iter().all(|chain| chain.divergences < 5));
}

#[test]
fn frequent_split_steps_leave_a_density_exact() {
    // A low target makes steps so long that most trajectories split one.
    let fit = fit(
        2,
        (100_000, Settings { target_accept: Some(0.3), thin: Some(1), ..Settings::default() }),
        |x, gradient| {
            gradient.copy_from_slice(&[1.0 - x[0].exp(), -x[1].powi(3)]);
            Ok(x[0] - x[0].exp() - x[1].powi(4) / 4.0)
        },
    )
    .unwrap();
    fit.expect(|x| f64::from(x[0] > 1.0), (-1f64.exp()).exp(), 0.003);
    fit.expect(|x| x[1].powi(4), 1.0, 0.025);
}

/// A mixture of two round normals, each given as mean, sd and log mass.
fn mixture(parts: [(f64, f64, f64); 2]) -> impl Fn(&[f64], &mut [f64]) -> Result<f64, &'static str> {
    move |x, gradient| {
        let logs = parts
            .map(|(mean, sd, mass)| mass + x.iter().map(|x| -0.5 * ((x - mean) / sd).powi(2) - sd.ln()).sum::<f64>());
        let total = logs[0].max(logs[1]) + (-(logs[0] - logs[1]).abs()).exp().ln_1p();
        for (slope, x) in gradient.iter_mut().zip(x) {
            *slope =
                parts.iter().zip(logs).map(|((mean, sd, _), log)| (log - total).exp() * (mean - x) / (sd * sd)).sum();
        }
        Ok(total)
    }
}

#[test]
fn two_modes_of_equal_mass_both_get_a_chain() {
    for dimension in [1, 5] {
        let finds_both = |&seed: &u64| {
            let settings = Settings { seed, warmup: Some(100), ..Settings::default() };
            let fit = fit(dimension, (1, settings), mixture([(-8.0, 1.0, 0.0), (8.0, 1.0, 0.0)])).unwrap();
            (0.1..0.9).contains(&fit.mean(|x| f64::from(x[0] > 0.0)))
        };
        assert!((0..20).filter(finds_both).count() >= 19);
    }
}

#[test]
fn a_restart_leaves_only_a_mode_without_mass() {
    let restarts = |sd: f64, mass| {
        let starts = vec![vec![-500.0; 10], vec![500.0; 10]];
        let settings = Settings { starts, warmup: Some(300), ..Settings::default() };
        let fit = fit(10, (1, settings), mixture([(-500.0, 1.0, 0.0), (500.0, sd, mass)])).unwrap();
        fit.tuning.restarts.iter().map(|restart| restart.chain).collect::<Vec<_>>()
    };
    assert_eq!(restarts(1.0, -60.0), [1, 3]);
    assert_eq!([restarts(1.0, -3.0), restarts(30.0, 0.0), restarts(0.001, 0.0)], [[]; 3]);
}

#[test]
fn divergences_in_warmup_shorten_the_step() {
    let run = |target_accept| {
        let walled =
            |x: &[f64], gradient: &mut [f64]| if x[0] < -1.5 { Ok(f64::NAN) } else { standard_normal(x, gradient) };
        fit(1, (1, Settings { target_accept, ..Settings::default() }), walled).unwrap().tuning.target_accept
    };
    assert!(run(None) > 0.8);
    assert_eq!(run(Some(0.8)), 0.8);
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
fn a_flat_direction_among_proper_ones_is_named() {
    for seed in 0..10 {
        let outcome = fit(6, (1, Settings { seed, ..Settings::default() }), |x, gradient| {
            gradient[5] = 0.0;
            standard_normal(&x[..5], gradient)
        });
        assert!(matches!(outcome, Err(Error::Improper { coordinate: 5, .. })), "{:?}", outcome.map(|fit| fit.tuning));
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
