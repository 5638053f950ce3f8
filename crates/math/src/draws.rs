//! The random draws that the standard library builds all others from. Invalid parameters give NaN.

use rand_distr::{Binomial, Distribution, Exp1, Gamma, Open01, Poisson, StandardNormal};

use crate::{Draw, Rng};

pub static DRAWS: &[&Draw] = &[
    &Draw { name: "uniform_draw__", arity: 0, draw: |rng, _| Open01.sample(rng) },
    &Draw { name: "normal_draw__", arity: 0, draw: |rng, _| StandardNormal.sample(rng) },
    &Draw { name: "exponential_draw__", arity: 0, draw: |rng, _| Exp1.sample(rng) },
    &Draw { name: "gamma_draw__", arity: 1, draw: |rng, [shape, ..]| gamma(rng, shape) },
    &Draw { name: "log_gamma_draw__", arity: 1, draw: |rng, [shape, ..]| log_gamma(rng, shape) },
    &Draw { name: "poisson_draw__", arity: 1, draw: |rng, [rate, ..]| poisson(rng, rate) },
    &Draw { name: "binomial_draw__", arity: 2, draw: |rng, [trials, chance, _]| binomial(rng, trials, chance) },
];

fn gamma(rng: &mut Rng, shape: f64) -> f64 {
    Gamma::new(shape, 1.0).ok().filter(|_| shape.is_finite()).map_or(f64::NAN, |gamma| gamma.sample(rng))
}

/// A draw of shape `a` is one of shape `a + 1` times `uniform^(1 / a)`, which underflows unless kept as a log.
fn log_gamma(rng: &mut Rng, shape: f64) -> f64 {
    if shape > 0.0 && shape < 1.0 {
        let exponential: f64 = Exp1.sample(rng);
        gamma(rng, shape + 1.0).ln() - exponential / shape
    } else {
        gamma(rng, shape).ln()
    }
}

fn poisson(rng: &mut Rng, rate: f64) -> f64 {
    if rate == 0.0 { 0.0 } else { Poisson::new(rate).map_or(f64::NAN, |poisson| poisson.sample(rng)) }
}

fn binomial(rng: &mut Rng, trials: f64, chance: f64) -> f64 {
    const MOST_TRIALS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if !(0.0..=MOST_TRIALS).contains(&trials) || trials.fract() != 0.0 {
        return f64::NAN;
    }
    Binomial::new(trials as u64, chance).map_or(f64::NAN, |binomial| binomial.sample(rng) as f64)
}
