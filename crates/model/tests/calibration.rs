//! Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018): when parameters come from the
//! prior and data from them, their ranks among the draws of an exact sampler are uniform.

use ppl_infer::{Draw, Rng, Sampler, Settings, Sink, Stream};
use ppl_io::Data;
use ppl_model::{Evaluator, Program};

const FITS: u64 = 300;
const BINS: usize = 10;
/// The 99.99% point of chi-squared with 9 degrees of freedom.
const LIMIT: f64 = 33.72;

/// For each of the model's last columns, which hold `draw < truth`, how often it was true.
struct Ranks {
    counts: Vec<usize>,
    row: Vec<f64>,
    rng: Rng,
}

impl<'m> Sink<Evaluator<'m>> for Ranks {
    type Error = ppl_infer::Error<ppl_model::Error>;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Self::Error> {
        evaluator.outputs(draw.position, &mut self.rng, &mut self.row)?;
        self.counts.iter_mut().zip(self.row.iter().rev()).for_each(|(count, &below)| *count += below as usize);
        Ok(())
    }
}

fn assert_calibrated(text: &str, quantities: usize) {
    let program = Program::check("a.model".as_ref(), text.into()).unwrap();
    let mut histograms = vec![[0.0; BINS]; quantities];
    for seed in 0..FITS {
        let model = program.compile(Data::default(), seed).unwrap();
        let settings = Settings { seed, chains: 3, thin: Some(8), ..Settings::default() };
        let row = vec![0.0; model.columns().len()];
        let mut sinks = [0, 1, 2].map(|chain| Ranks {
            counts: vec![0; quantities],
            row: row.clone(),
            rng: Stream::Outputs.rng(seed, chain),
        });
        // 99 draws give 100 ranks.
        Sampler::warm_up(&settings, || model.evaluator(), |_| {}).unwrap().draw(33, &mut sinks).unwrap();
        for (quantity, histogram) in histograms.iter_mut().enumerate() {
            histogram[sinks.iter().map(|sink| sink.counts[quantity]).sum::<usize>() * BINS / 100] += 1.0;
        }
    }
    let expected = FITS as f64 / BINS as f64;
    for histogram in histograms {
        let statistic: f64 = histogram.iter().map(|count| (count - expected).powi(2) / expected).sum();
        assert!(statistic < LIMIT, "{histogram:?}");
    }
}

#[test]
fn a_regression_is_calibrated() {
    assert_calibrated(
        "transformed data {
           real a0 = normal_rng(0, 5), b0 = normal_rng(0, 1), s0 = lognormal_rng(0, 1);
           vector[8] x = linspaced_vector(8, 10, 14);
           array[8] real y = normal_rng(a0 + b0 * x, s0);
         }
         parameters { real a, b; real<lower=0> s; }
         model { a ~ normal(0, 5); b ~ normal(0, 1); s ~ lognormal(0, 1); y ~ normal(a + b * x, s); }
         generated quantities {
           array[4] int below =
             {a < a0, b < b0, s < s0, normal_lpdf(y | a + b * x, s) < normal_lpdf(y | a0 + b0 * x, s0)};
         }",
        4,
    );
}

#[test]
fn a_centred_hierarchy_is_calibrated() {
    assert_calibrated(
        "transformed data {
           real mu0 = normal_rng(0, 3), tau0 = lognormal_rng(0, 1);
           array[6] real theta0 = normal_rng(rep_vector(mu0, 6), tau0);
           vector[6] noise = linspaced_vector(6, 0.3, 4);
           array[6] real y = normal_rng(theta0, noise);
         }
         parameters { real mu; real<lower=0> tau; vector[6] theta; }
         model { mu ~ normal(0, 3); tau ~ lognormal(0, 1); theta ~ normal(mu, tau); y ~ normal(theta, noise); }
         generated quantities {
           array[5] int below = {mu < mu0, tau < tau0, theta[1] < theta0[1], theta[6] < theta0[6],
                                 normal_lpdf(y | theta, noise) < normal_lpdf(y | theta0, noise)};
         }",
        5,
    );
}
