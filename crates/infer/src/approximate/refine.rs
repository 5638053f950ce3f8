//! Moves a Gaussian to the best ELBO by Newton steps on surveys, which grow whenever their noise hides the way.

use super::curvature::Curvature;
use super::gaussian::{Gaussian, Root, largest, values};
use super::survey::{Design, Survey};
use super::workers::Workers;
use crate::{Density, Error, Rng};

const MOST_STEPS: usize = 150;
/// The most that one step widens any direction.
const WIDEST: f64 = 8.0;
/// Near the origin. It is usually the log of a scale.
const LONGEST_SCALE_STEP: f64 = 0.7;
const SMALLEST_SHARE: f64 = 0.02;
const FEWEST_LOW_RANK_PAIRS: usize = 48;
pub const MAX_RANK: usize = 48;
/// A survey holds no more reals than this in a table, unless its fewest pairs need more.
const LARGEST_TABLE: usize = 1 << 22;
/// No proper posterior is this wide, or this much wider one way than another.
const RUNAWAY_WIDTH: f64 = 1e30;
const RUNAWAY_ELONGATION: f64 = 1e11;

#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Dense,
    LowRank,
    /// The mean moves by the steps of this fuller covariance, since a diagonal one would crawl.
    Diagonal(&'a Root),
}

/// How closely to fit.
#[derive(Clone, Copy)]
pub struct Effort {
    /// A step this small ends the fit. It is a Kullback-Leibler divergence, for every ten coordinates.
    pub tolerance: f64,
    /// How often the surveys may double.
    pub doublings: u32,
}

#[derive(Clone)]
pub struct Refined {
    pub gaussian: Gaussian,
    pub elbo: f64,
    /// The standard error of the ELBO.
    pub noise: f64,
    pub is_settled: bool,
}

pub struct Refiner<'w, 'a, D> {
    pub workers: &'w mut Workers<'a, D>,
    pub rng: Rng,
    /// The coordinates on which the scales of hierarchies depend.
    pub scale_inputs: Vec<usize>,
    /// The minibatches that the next survey takes, unless it has more pairs.
    pub batches: usize,
    pub next_batch: usize,
}

impl<D: Density + Send> Refiner<'_, '_, D> {
    pub fn refine(&mut self, mut gaussian: Gaussian, shape: Shape, effort: Effort) -> Result<Refined, Error<D::Error>> {
        let tolerance = effort.tolerance * (self.workers.dimension as f64 / 10.0).max(1.0);
        let (mut doublings, mut last_size, mut is_settled) = (0, f64::INFINITY, false);
        let mut survey = self.first_survey(&mut gaussian, shape, doublings)?;
        for _ in 0..MOST_STEPS {
            let saw_all = self.batches >= self.workers.batches;
            self.batches = (2 * self.batches).min(self.workers.batches);
            let curvature = match shape {
                Shape::Dense => Curvature::dense(&survey),
                Shape::LowRank => Curvature::low_rank(&survey, gaussian.root.directions.as_ref(), WIDEST),
                Shape::Diagonal(_) => Some(Curvature::diagonal(&survey)),
            };
            let Some(change) = curvature.map(|curvature| curvature.root(WIDEST)) else { break };
            let size = divergence(&change, &survey);
            let (before, noise) = (survey.elbo, survey.elbo_error);
            let least = before - 4.0 * noise - 0.05 - 1e-12 * before.abs();

            let (mut is_crawling, mut share) = (false, if doublings > 0 { 0.7 } else { 1.0 });
            while share > SMALLEST_SHARE {
                if let Some(moved) = moved(&gaussian, &survey, &change, shape, share, &self.scale_inputs)
                    && let Some(next) = self.survey(&moved, shape, doublings)?.filter(|next| next.elbo > least)
                {
                    // After a step through noise, the slope along it has gone.
                    let step = &moved.mean - &gaussian.mean;
                    let [old, new] = [&survey, &next].map(|survey| survey.slope.transpose() * &step);
                    is_crawling = new > 0.6 * old && new > tolerance;
                    (gaussian, survey) = (moved, next);
                    break;
                }
                share /= 4.0;
            }
            self.check_proper(&gaussian)?;
            let is_blocked = share <= SMALLEST_SHARE;
            let is_noise = is_blocked || !is_crawling && size > 0.5 * last_size && survey.elbo < before + 2.0 * noise;
            last_size = size;
            is_settled = saw_all && (size < tolerance && !is_crawling || is_noise && doublings == effort.doublings);
            if is_settled {
                break;
            } else if is_noise && saw_all {
                doublings += 1;
                last_size = f64::INFINITY;
            }
            if is_blocked {
                survey = self.first_survey(&mut gaussian, shape, doublings)?;
            }
        }
        Ok(Refined { gaussian, elbo: survey.elbo, noise: survey.elbo_error, is_settled })
    }

    /// Narrows the Gaussian until the density accepts most of it.
    fn first_survey(
        &mut self,
        gaussian: &mut Gaussian,
        shape: Shape,
        doublings: u32,
    ) -> Result<Survey, Error<D::Error>> {
        for _ in 0..20 {
            match self.survey(gaussian, shape, doublings)? {
                Some(survey) => return Ok(survey),
                None => gaussian.root.scales /= 4.0,
            }
        }
        Err(Error::Cornered { position: self.written(gaussian) })
    }

    fn survey(&mut self, gaussian: &Gaussian, shape: Shape, doublings: u32) -> Result<Option<Survey>, D::Error> {
        let dimension = self.workers.dimension;
        let is_dense = matches!(shape, Shape::Dense);
        let fewest = if is_dense { 2 * dimension + 12 } else { FEWEST_LOW_RANK_PAIRS };
        let pairs = (fewest << doublings).min(LARGEST_TABLE / dimension).max(fewest);
        let mut design = Design::random(dimension, pairs, is_dense, &mut self.rng);
        if self.workers.batches > 1 {
            // Over whole passes through the data, the batches' errors in the gradient cancel.
            self.batches = self.batches.max(pairs).min(self.workers.batches);
            design.batches = self.next_batch..self.next_batch + pairs.next_multiple_of(self.batches);
            self.next_batch = design.batches.end % self.workers.batches;
        }
        Survey::take(self.workers, gaussian, &design)
    }

    fn check_proper(&self, gaussian: &Gaussian) -> Result<(), Error<D::Error>> {
        let Gaussian { mean, root } = gaussian;
        let sds = root.marginal_sds();
        if sds.norm_max().max(mean.norm_max()) < RUNAWAY_WIDTH && root.elongation() < RUNAWAY_ELONGATION {
            return Ok(());
        }
        let coordinate = largest(sds.iter().zip(mean.iter()).map(|(sd, mean)| sd + mean.abs()));
        Err(Error::Improper { coordinate, position: self.written(gaussian) })
    }

    fn written(&self, gaussian: &Gaussian) -> Vec<f64> {
        self.workers.centring().written(&values(gaussian.mean.as_ref())).0.to_vec()
    }
}

/// Takes a `share` of the Newton step.
fn moved(
    gaussian: &Gaussian,
    survey: &Survey,
    change: &Root,
    shape: Shape,
    share: f64,
    scale_inputs: &[usize],
) -> Option<Gaussian> {
    let Gaussian { mean, root } = gaussian;
    let partial = change.partial(share);
    let step = match shape {
        Shape::Diagonal(fuller) => fuller.newton_step(survey.slope.as_ref()),
        _ => {
            // A narrowing counts in full, since it is what keeps the step from overshooting.
            let cautious =
                |whole: &faer::Col<f64>| whole.iter().map(|&factor| factor.min(factor.powf(share))).collect();
            let change =
                Root { scales: cautious(&change.scales), factors: cautious(&change.factors), ..partial.clone() };
            root.apply(change.newton_step(survey.pull.as_ref()).as_mat()).col(0).to_owned()
        }
    };
    // A hierarchy whose scale overshoots towards zero loses sight of its data, and stays there.
    let leap =
        scale_inputs.iter().map(|&i| step[i].abs() / (LONGEST_SCALE_STEP + 0.15 * mean[i].abs())).fold(1.0, f64::max);
    let most_rank = if matches!(shape, Shape::Dense) { mean.nrows() } else { MAX_RANK };
    Some(Gaussian { mean: mean + step * share.min(leap.recip()), root: root.after(&partial, most_rank)? })
}

/// Roughly the Kullback-Leibler divergence between the Gaussians before and after a whole step.
fn divergence(change: &Root, survey: &Survey) -> f64 {
    let reshaping: f64 = change.scales.iter().chain(change.factors.iter()).map(|factor| factor.ln().powi(2)).sum();
    reshaping + 0.5 * change.whiten_gradients(survey.pull.as_mat()).squared_norm_l2()
}
