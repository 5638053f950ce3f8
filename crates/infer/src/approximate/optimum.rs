//! The mode of a density and the curvature there, which give the Laplace approximation.
//!
//! L-BFGS gets near, and Newton's method finishes. Each Hessian is taken by differences of gradients in the whitened
//! space of the one before, so its accuracy does not depend on the scales of the coordinates.

use faer::{Col, Mat};

use super::check::Approximation;
use super::curvature::Curvature;
use super::flaws::{self, Flaw, FlawKind};
use super::gaussian::{Gaussian, column, largest, standard_normals, values};
use super::mixture::{BLOCK, Component, Mixture};
use super::paths::{Climb, Summit};
use super::refine::MAX_RANK;
use super::survey::{Design, Survey};
use super::workers::Workers;
use super::{Family, MAX_DENSE, Progress, Rival, Settings};
use crate::centring::Centring;
use crate::lbfgs::Point;
use crate::{Density, Error, Rng, Stream};

/// The step of the differences, in sds.
pub(super) const SPREAD: f64 = 1e-3;
const MOST_STEPS: usize = 12;
const WIDEST: f64 = 100.0;
/// Beyond this elongation, rounding hides the curvature.
const MOST_ELONGATION: f64 = 1e7;
const MOST_SUMMITS: usize = 3;
const LOW_RANK_PAIRS: usize = 64;
/// The random directions that stand for a covariance too large to go through.
const RANDOM_AXES: usize = 256;

pub struct Optimum {
    pub position: Vec<f64>,
    pub log_density: f64,
    /// The ways in which it is not a smooth peak.
    pub flaws: Vec<Flaw>,
    pub rivals: Vec<Rival>,
    pub evaluations: u64,
    gaussian: Gaussian,
}

/// Gives the highest smooth peak that the starts lead to, or failing that the highest point.
pub fn optimize<D: Density + Send>(
    settings: &Settings,
    new_density: impl Fn() -> D,
    progress: Progress,
) -> Result<Optimum, Error<D::Error>> {
    let workers = &mut Workers::new(new_density, progress);
    let rng = &mut Stream::Sampler.rng(settings.seed, 0);
    let mut hills: Vec<Summit> = Vec::new();
    // A scale that moves before its effects have found the data collapses, even where there is a peak.
    let scales = &workers.hierarchy().scale_inputs();
    let settling =
        Climb { held: scales, scales: &[], most_steps: if scales.is_empty() { 0 } else { 30 }, least_gain: 0.1 };
    let climb = Climb { held: &[], scales, most_steps: 2000, least_gain: 1e-10 };
    for summit in settling.summits(Some(climb), workers, settings)? {
        let mut is_new = true;
        for hill in &hills {
            is_new = is_new && summit.is_parted_from(hill, 0.1, workers)?;
        }
        hills.extend(is_new.then_some(summit));
    }
    let (mut best, mut chosen) = (polish(workers, &hills[0], rng)?, 0);
    for (place, hill) in hills.iter().enumerate().take(MOST_SUMMITS).skip(1) {
        if !best.flaws.is_empty()
            && let Some(peak) = Some(polish(workers, hill, rng)?).filter(|peak| peak.flaws.is_empty())
        {
            (best, chosen) = (peak, place);
        }
    }
    hills.remove(chosen);
    let sds = best.gaussian.root.marginal_sds();
    for hill in hills.into_iter().filter(|_| best.flaws.is_empty()) {
        let distances = Col::from_fn(sds.nrows(), |i| (hill.position[i] - best.position[i]) / sds[i]);
        best.rivals.extend((distances.norm_max() > 1.0).then(|| Rival {
            coordinate: largest(distances.iter().copied()),
            log_ratio: hill.height - best.log_density,
            centres: [best.position.clone(), hill.position],
        }));
    }
    Ok(Optimum { evaluations: workers.evaluations(), ..best })
}

impl Optimum {
    /// Whether the whole Hessian was found, and not just its diagonal and strongest directions.
    pub fn is_exact(&self) -> bool {
        self.position.len() <= MAX_DENSE
    }

    /// The Laplace approximation to the log of the density's integral.
    pub fn log_evidence(&self) -> f64 {
        self.log_density + self.gaussian.root.log_volume()
    }

    /// Moves whose outer products sum to the covariance: exactly if [`Self::is_exact`], or else on average.
    pub fn axes(&self) -> impl Iterator<Item = Vec<f64>> {
        let (root, dimension, is_exact) = (&self.gaussian.root, self.position.len(), self.is_exact());
        let (count, mut rng) = (if is_exact { dimension } else { RANDOM_AXES }, Stream::Draws.rng(0, 0));
        (0..count).step_by(BLOCK).flat_map(move |start| {
            let width = BLOCK.min(count - start);
            let whitened = match is_exact {
                true => Mat::from_fn(dimension, width, |i, j| f64::from(i == start + j)),
                false => standard_normals(dimension, width, &mut rng) / (count as f64).sqrt(),
            };
            Vec::from_iter(root.apply(whitened.as_ref()).col_iter().map(values))
        })
    }

    /// The Gaussian at the mode, which should have no flaws.
    pub fn laplace<D: Density + Send>(
        self,
        settings: &Settings,
        new_density: impl Fn() -> D,
        progress: Progress,
    ) -> Result<Approximation, Error<D::Error>> {
        let family = if self.is_exact() { Family::FullRank } else { Family::LowRank };
        let components = vec![Component { centring: Centring::default(), gaussian: self.gaussian }];
        let mixture = Mixture::new(components, settings.seed);
        let progress = |count| progress(self.evaluations + count);
        let workers = &mut Workers::new(new_density, &progress);
        let mut approximation = Approximation::check(workers, settings, family, mixture, self.rivals, true)?;
        approximation.evaluations += self.evaluations;
        Ok(approximation)
    }
}

fn polish<D: Density + Send>(workers: &mut Workers<D>, summit: &Summit, rng: &mut Rng) -> Result<Optimum, D::Error> {
    let (dimension, is_dense) = (workers.dimension, workers.dimension <= MAX_DENSE);
    let mut gaussian = summit.gaussian(1.0);
    let mut top = point(workers, &gaussian.mean)?.expect("a climb ends at a point that it has evaluated");
    for _ in 0..MOST_STEPS {
        let survey = (0..4).try_fold(None, |found, _| match found {
            None => survey(workers, &gaussian, SPREAD, rng).inspect(|found| {
                if found.is_none() {
                    gaussian.root.scales /= 30.0;
                }
            }),
            found => Ok(found),
        })?;
        let Some(survey) = survey else { break };
        let is_whitened = is_dense && (&survey.falls - &survey.offsets).norm_max() < 1e-4;
        if !is_whitened {
            let change = curvature(&survey, &gaussian).map(|curvature| curvature.root(WIDEST));
            let most_rank = if is_dense { dimension } else { MAX_RANK };
            let Some(root) = change.and_then(|change| gaussian.root.after(&change, most_rank)) else { break };
            gaussian.root = root;
        }
        let step = gaussian.root.newton_step(column(&top.gradient).as_ref());
        let gain: f64 = step.iter().zip(&top.gradient).map(|(step, slope)| step * slope).sum();
        let least = top.log_density - 1e-13 * top.log_density.abs();
        for share in [1.0, 0.3, 0.1, 0.01, 0.001] {
            let next = point(workers, &(&gaussian.mean + &step * share))?;
            if let Some(next) = next.filter(|next| next.log_density >= least) {
                (gaussian.mean, top) = (column(&next.position), next);
                break;
            }
        }
        if is_whitened && gain < 1e-8 || gaussian.root.elongation() > MOST_ELONGATION {
            break;
        }
    }
    let mut flaws = flaws::find(workers, &gaussian, &top, rng)?;
    let collapsed =
        Vec::from_iter(workers.hierarchy().scale_inputs().into_iter().filter(|&i| top.position[i] < -flaws::FAR));
    if !flaws.is_empty() && !collapsed.is_empty() {
        // In the neck of a funnel, whatever else seems wrong is rounding.
        let is_steep = collapsed.iter().any(|&i| top.gradient[i].abs() > 0.1);
        flaws = vec![Flaw {
            kind: if is_steep { FlawKind::Unbounded } else { FlawKind::Infinite },
            coordinates: collapsed,
        }];
    }
    Ok(Optimum {
        position: top.position,
        log_density: top.log_density,
        flaws,
        rivals: Vec::new(),
        evaluations: 0,
        gaussian,
    })
}

fn point<D: Density + Send>(workers: &mut Workers<D>, position: &Col<f64>) -> Result<Option<Point>, D::Error> {
    Ok(workers.map(1, 1, |_, worker| Point::at(worker, values(position.as_ref())))?.pop().flatten())
}

/// `None` if any point of it is rejected.
pub(super) fn survey<D: Density + Send>(
    workers: &mut Workers<D>,
    gaussian: &Gaussian,
    spread: f64,
    rng: &mut Rng,
) -> Result<Option<Survey>, D::Error> {
    let dimension = workers.dimension;
    let offsets = match dimension {
        ..=MAX_DENSE => Mat::identity(dimension, dimension),
        _ => standard_normals(dimension, LOW_RANK_PAIRS, rng),
    };
    Ok(Survey::take(workers, gaussian, &Design { offsets, spread, batches: 0..0 })?.filter(|survey| survey.is_complete))
}

pub(super) fn curvature(survey: &Survey, gaussian: &Gaussian) -> Option<Curvature> {
    match gaussian.mean.nrows() {
        ..=MAX_DENSE => Curvature::dense(survey),
        _ => Curvature::low_rank(survey, gaussian.root.directions.as_ref(), WIDEST),
    }
}
