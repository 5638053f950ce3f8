//! Judges an approximation by the importance ratios of fresh draws, and chooses the draws that it will give.

use std::ops::Range;

use ppl_stats::Importance;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::mixture::{Draws, Mixture, blocks};
use super::trial::Trial;
use super::workers::Workers;
use super::{Family, Rival, Settings};
use crate::window::Moments;
use crate::{Density, Error, Rng, Stream};

/// The fewest draws that give a useful Pareto k.
const FEWEST_CHECKED: usize = 1000;
/// The most draws that are checked unless they are to be resampled, or the density rejects some.
const MOST_CHECKED: usize = 4000;
/// Heavier tails cannot save an approximation whose draws are worth fewer than this.
const HOPELESS: f64 = 10.0;
const EARLY_LIMIT: f64 = 0.55;

pub struct Approximation {
    pub family: Family,
    /// The directions in which the covariance is not diagonal.
    pub rank: usize,
    pub elbo: f64,
    pub elbo_error: f64,
    /// By importance sampling, so it is as reliable as `pareto_k` says.
    pub log_evidence: f64,
    pub pareto_k: f64,
    /// Whether the Gaussian's own Pareto k was too high, so that the weights are those of draws with heavier tails.
    pub is_widened: bool,
    /// The draws whose density was evaluated, and how many draws of the posterior their weights are worth.
    pub checked: usize,
    pub effective_draws: f64,
    /// The share of draws that the density rejected. They are replaced.
    pub rejected: f64,
    pub is_resampled: bool,
    /// If Pareto k allows weights but they were not applied: the coordinate that they would change most, and by how
    /// many sds, beyond what chance explains.
    pub correction: Option<(usize, f64)>,
    pub is_settled: bool,
    pub rivals: Vec<Rival>,
    /// Every evaluation of the density.
    pub evaluations: u64,
    mixture: Mixture,
    /// The numbers of the draws to give.
    chosen: Vec<usize>,
    /// By number.
    log_densities: Vec<f64>,
}

impl Approximation {
    pub(super) fn check<D: Density + Send>(
        workers: &mut Workers<D>,
        settings: &Settings,
        family: Family,
        mixture: Mixture,
        rivals: Vec<Rival>,
        is_settled: bool,
    ) -> Result<Self, Error<D::Error>> {
        let may_resample = settings.resamples.unwrap_or(!workers.is_costly());
        let most = if workers.is_costly() { FEWEST_CHECKED } else { MOST_CHECKED };
        let wanted = settings.draws.min(if may_resample { usize::MAX } else { most }).max(FEWEST_CHECKED);
        let mut plain = Trial::run(workers, mixture, FEWEST_CHECKED)?;
        let mut widened = None;
        // A first look often shows that heavier tails will be needed, which saves checking the rest twice.
        for (count, limit) in [(FEWEST_CHECKED, EARLY_LIMIT), (wanted, Importance::pareto_k_limit(wanted))]
            .into_iter()
            .skip(usize::from(wanted == FEWEST_CHECKED))
        {
            plain = plain.extended(workers, count)?;
            let is_hopeful = plain.mixture.components.len() == 1 && plain.importance.effective_draws() > HOPELESS;
            if plain.importance.pareto_k >= limit && is_hopeful {
                let count = if may_resample { wanted } else { FEWEST_CHECKED };
                widened = Some(Trial::run(workers, plain.widened(), count)?).filter(Trial::is_reliable);
                break;
            }
        }
        if widened.is_none() || !may_resample {
            plain = plain.extended(workers, wanted)?;
            // Where the density rejects some draws, none can go unchecked.
            let needed = if plain.share() < 1.0 { settings.draws } else { 0 };
            plain = plain.extended(workers, needed)?;
        }
        let (judge, moments) = (widened.as_ref().unwrap_or(&plain), Moments::of(&plain.ratios, 1));
        let is_resampled = may_resample && judge.is_reliable();
        let source = if is_resampled { judge } else { &plain };
        let chosen = if is_resampled {
            let places =
                resample(&judge.importance.weights, settings.draws, &mut Stream::Resampling.rng(settings.seed, 0));
            places.into_iter().map(|place| judge.accepted[place]).collect()
        } else {
            plain.accepted.iter().copied().chain(plain.log_densities.len()..).take(settings.draws).collect()
        };
        Ok(Self {
            family,
            rank: plain.mixture.components[0].gaussian.root.factors.nrows(),
            elbo: moments.means[0] + plain.share().ln(),
            elbo_error: (moments.variances[0] / plain.ratios.len() as f64).sqrt(),
            log_evidence: judge.importance.log_mean + judge.share().ln(),
            pareto_k: judge.importance.pareto_k,
            is_widened: widened.is_some(),
            checked: judge.ratios.len(),
            effective_draws: judge.importance.effective_draws(),
            rejected: 1.0 - plain.share(),
            correction: (judge.is_reliable() && !is_resampled).then(|| judge.correction(&plain)),
            evaluations: workers.evaluations(),
            mixture: source.mixture.clone(),
            log_densities: source.log_densities.clone(),
            is_resampled,
            is_settled,
            rivals,
            chosen,
        })
    }

    /// The places of all the draws, in runs of a good length for [`Self::draws`].
    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> {
        blocks(0..self.chosen.len())
    }

    pub fn draws(&self, places: Range<usize>) -> Draws {
        self.mixture.draws(&self.chosen[places])
    }

    /// NaN for a draw that was not checked.
    pub fn log_density(&self, place: usize) -> f64 {
        self.log_densities.get(self.chosen[place]).copied().unwrap_or(f64::NAN)
    }
}

/// Systematic resampling, which repeats no draw more often than its weight needs. The order is then shuffled.
fn resample(weights: &[f64], count: usize, rng: &mut Rng) -> Vec<usize> {
    let (mut chosen, mut credit) = (Vec::with_capacity(count), rng.random_range(0.0..1.0));
    for (place, weight) in weights.iter().enumerate() {
        credit += weight * count as f64;
        chosen.resize((credit as usize).min(count), place);
    }
    chosen.resize(count, weights.len() - 1);
    chosen.shuffle(rng);
    chosen
}
