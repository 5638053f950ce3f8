//! Draws from an approximation, weighed against the density.

use std::ops::Range;

use ppl_stats::Importance;

use super::gaussian::largest;
use super::mixture::{BLOCK, Draws, Mixture, blocks};
use super::tails::Tails;
use super::workers::{Workers, height};
use crate::{Density, Error};

/// The most tries for each draw that the density accepts.
const MOST_TRIES: usize = 20;

pub struct Trial {
    pub mixture: Mixture,
    /// For every number that was tried.
    pub log_densities: Vec<f64>,
    /// The numbers of the draws that the density accepted. The rest is about those.
    pub accepted: Vec<usize>,
    pub ratios: Vec<f64>,
    pub importance: Importance,
}

impl Trial {
    pub fn run<D: Density + Send>(
        workers: &mut Workers<D>,
        mixture: Mixture,
        wanted: usize,
    ) -> Result<Self, Error<D::Error>> {
        let (log_densities, ratios, accepted) = Default::default();
        Self { mixture, log_densities, accepted, ratios, importance: Importance::default() }.extended(workers, wanted)
    }

    /// Goes on until `wanted` draws are accepted.
    pub fn extended<D: Density + Send>(self, workers: &mut Workers<D>, wanted: usize) -> Result<Self, Error<D::Error>> {
        let Self { mixture, mut log_densities, mut ratios, mut accepted, .. } = self;
        while accepted.len() < wanted {
            let tried = log_densities.len();
            if tried > MOST_TRIES * accepted.len() + wanted {
                let rejected = (0..tried).find(|number| accepted.binary_search(number).is_err()).unwrap_or_default();
                return Err(Error::Cornered { position: mixture.draws(&[rejected]).positions });
            }
            for (log_density, log_proposal) in evaluate(workers, &mixture, tried..tried + wanted - accepted.len())? {
                if (log_density - log_proposal).is_finite() {
                    accepted.push(log_densities.len());
                    ratios.push(log_density - log_proposal);
                }
                log_densities.push(log_density);
            }
        }
        Ok(Self { importance: Importance::smooth(&ratios), mixture, log_densities, accepted, ratios })
    }

    pub fn is_reliable(&self) -> bool {
        self.importance.pareto_k < Importance::pareto_k_limit(self.ratios.len())
    }

    /// The share of draws that the density accepted.
    pub fn share(&self) -> f64 {
        self.accepted.len() as f64 / self.log_densities.len() as f64
    }

    /// The approximation with heavier tails, and draws of its own.
    pub fn widened(&self) -> Mixture {
        let tails = Tails::fit(self.mixture.dimension(), &self.importance, |visit| {
            self.accepted.chunks(BLOCK).for_each(|numbers| visit(self.mixture.whitened(numbers).0.as_ref()));
        });
        Mixture { tails, seed: !self.mixture.seed, ..self.mixture.clone() }
    }

    /// The coordinate in which these draws, weighted, differ most from the `plain` ones, and by how much beyond chance:
    /// in its mean, in sds, or in its log sd.
    pub fn correction(&self, plain: &Self) -> (usize, f64) {
        let (origin, even) =
            (plain.mixture.draws(&plain.accepted[..1]).positions, (plain.accepted.len() as f64).recip());
        let before = plain.moments(&origin, &vec![even; plain.accepted.len()]);
        let change = |(plain, weighted): ([f64; 2], [f64; 2])| {
            ((weighted[0] - plain[0]) / weighted[1]).abs().max((weighted[1] / plain[1]).ln().abs())
        };
        let changes =
            Vec::from_iter(before.into_iter().zip(self.moments(&origin, &self.importance.weights)).map(change));
        let chance = (2.0 * (origin.len() as f64).ln() / self.importance.effective_draws()).sqrt();
        let coordinate = largest(changes.iter().copied());
        (coordinate, (changes[coordinate] - chance).max(0.0))
    }

    /// Each coordinate's weighted mean, from `origin`, and its sd.
    fn moments(&self, origin: &[f64], weights: &[f64]) -> Vec<[f64; 2]> {
        let mut sums = vec![[0.0; 2]; origin.len()];
        for (numbers, weights) in self.accepted.chunks(BLOCK).zip(weights.chunks(BLOCK)) {
            for (position, weight) in self.mixture.draws(numbers).positions.chunks(origin.len()).zip(weights) {
                for ([sum, squares], (value, origin)) in sums.iter_mut().zip(position.iter().zip(origin)) {
                    *sum += weight * (value - origin);
                    *squares += weight * (value - origin).powi(2);
                }
            }
        }
        sums.into_iter().map(|[mean, square]| [mean, (square - mean * mean).sqrt()]).collect()
    }
}

/// The log density and the log proposal density of each draw.
fn evaluate<D: Density + Send>(
    workers: &mut Workers<D>,
    mixture: &Mixture,
    numbers: Range<usize>,
) -> Result<Vec<(f64, f64)>, D::Error> {
    let blocks = Vec::from_iter(blocks(numbers));
    let evaluated = workers.map(blocks.len(), BLOCK, |block, worker| {
        let Draws { positions, log_proposals } = mixture.draws(&Vec::from_iter(blocks[block].clone()));
        let draws = positions.chunks(mixture.dimension()).zip(log_proposals);
        draws
            .map(|(position, own)| Ok((height(&mut worker.written, position.to_vec())?, own)))
            .collect::<Result<Vec<_>, _>>()
    })?;
    Ok(evaluated.concat())
}
