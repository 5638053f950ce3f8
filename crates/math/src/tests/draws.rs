use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Gamma, Normal, Poisson};

use super::*;
use crate::DRAWS;

fn draw(name: &str, rng: &mut Rng, parameters: [f64; 3]) -> f64 {
    (DRAWS.iter().find(|draw| draw.name == name).expect("a draw").draw)(rng, parameters)
}

/// Kolmogorov's test at the level 1e-5, on the last of each run of equal draws.
fn check(name: &str, parameters: [f64; 3], cdf: impl Fn(f64) -> f64) {
    const COUNT: usize = 10_000;
    let mut rng = seeded();
    let mut draws: Vec<f64> = (0..COUNT).map(|_| draw(name, &mut rng, parameters)).collect();
    draws.sort_by(f64::total_cmp);
    let mut seen = 0;
    for run in draws.chunk_by(|a, b| a == b) {
        seen += run.len();
        let distance = (seen as f64 / COUNT as f64 - cdf(run[0])).abs();
        assert!(distance < 2.5 / (COUNT as f64).sqrt(), "{name}{parameters:?} is off by {distance} at {}", run[0]);
    }
}

#[test]
fn draws_follow_their_distributions() {
    check("uniform_draw__", [NAN; 3], |x| x);
    check("normal_draw__", [NAN; 3], |x| Normal::standard().cdf(x));
    check("exponential_draw__", [NAN; 3], |x| 1.0 - (-x).exp());
    for shape in [0.3, 1.0, 4.5, 1000.0] {
        let gamma = Gamma::new(shape, 1.0).unwrap();
        check("gamma_draw__", [shape, NAN, NAN], |x| gamma.cdf(x));
        check("log_gamma_draw__", [shape, NAN, NAN], |x| gamma.cdf(x.exp()));
    }
    // For a tiny shape, the distribution function is x^shape.
    check("log_gamma_draw__", [1e-9, NAN, NAN], |log| (1e-9 * log).exp());
    for rate in [0.1, 5.0, 13.0, 1e4] {
        check("poisson_draw__", [rate, NAN, NAN], |n| Poisson::new(rate).unwrap().cdf(n as u64));
    }
    for (trials, chance) in [(0, 0.5), (1, 0.3), (7, 0.0), (7, 1.0), (20, 0.9), (1000, 0.4)] {
        let binomial = Binomial::new(chance, trials).unwrap();
        check("binomial_draw__", [trials as f64, chance, NAN], |n| binomial.cdf(n as u64));
    }
}

#[test]
fn invalid_parameters_give_nan() {
    let mut rng = seeded();
    for entry in DRAWS {
        for mut point in special_points(entry.arity) {
            let is_invalid = point.iter().any(|x| !(0.0..INF).contains(x));
            point.resize(3, NAN);
            let found = (entry.draw)(&mut rng, [point[0], point[1], point[2]]);
            assert!(found.is_nan() || !is_invalid, "{}{point:?} gives {found}", entry.name);
        }
    }
    assert!(draw("binomial_draw__", &mut rng, [2.5, 0.5, NAN]).is_nan());
    assert_eq!(draw("poisson_draw__", &mut rng, [0.0; 3]), 0.0);
}
