//! Variational inference: from the top of each hill that the starts find, a Gaussian and its coordinates are refined in
//! turn, and the one with the best ELBO is kept.

use faer::Col;

use super::check::Approximation;
use super::gaussian::{Gaussian, Root, column, largest, standard_normals, values};
use super::mixture::{Component, Mixture};
use super::paths::{Climb, Summit};
use super::refine::{Effort, Refined, Refiner, Shape};
use super::workers::Workers;
use super::{Family, Progress, Rival, Settings, pathfinder};
use crate::centring::Centring;
use crate::lbfgs::Point;
use crate::window::{Moments, Trace, Window};
use crate::{Density, Error, Stream};

/// Beyond this many coordinates, a dense covariance takes longer to fit than the density takes to evaluate.
const LARGEST_DENSE: usize = 128;
const ROUGH: Effort = Effort { tolerance: 0.1, doublings: 0 };
const FINE: Effort = Effort { tolerance: 0.01, doublings: 3 };
const FINE_IF_COSTLY: Effort = Effort { tolerance: 0.01, doublings: 1 };
const MOST_RECENTRINGS: usize = 10;
/// The ELBO judges new coordinates, so they are tried unless they look clearly worse.
const LEAST_GAIN: f64 = -1.0;
/// With more noise than this in the ELBO of a whole pass, minibatches hide correlations, and all the data finishes the fit.
const MOST_BATCH_NOISE: f64 = 0.3;
const MOST_HILLS: usize = 4;
/// The draws from which coordinates are learnt, as long as a table of them has at most so many reals.
const LEARNING_DRAWS: usize = 400;
const LEARNING_REALS: usize = 1 << 20;
/// Means are of different modes if they are this many times their summed sds apart in some coordinate.
const SEPARATE: f64 = 1.7;
/// A fit whose ELBO is this far below the best has more likely stalled than found a mode.
const NEGLIGIBLE: f64 = -30.0;

/// Runs on rayon's current pool, and its result does not depend on the pool's size.
pub fn variational<D: Density + Send>(
    settings: &Settings,
    new_density: impl Fn() -> D,
    progress: Progress,
) -> Result<Approximation, Error<D::Error>> {
    let workers = &mut Workers::new(new_density, progress);
    let initial = if settings.recentres { Centring::initial(&workers.hierarchy()) } else { Centring::default() };
    workers.recentre(&initial);
    let (dimension, scale_inputs) = (workers.dimension, workers.hierarchy().scale_inputs());
    let family = settings.family.unwrap_or(if dimension <= LARGEST_DENSE { Family::FullRank } else { Family::LowRank });
    let is_dense =
        family == Family::FullRank || family == Family::MeanField && dimension <= LARGEST_DENSE || dimension < 4;
    let shape = if is_dense { Shape::Dense } else { Shape::LowRank };
    if family == Family::Pathfinder {
        let mut fits = pathfinder::fit(workers, settings)?;
        let rivals = rank(&mut fits, &scale_inputs, settings.seed);
        return Approximation::check(workers, settings, family, mixture(fits, settings.seed), rivals, true);
    }

    let recentres = settings.recentres && !workers.hierarchy().groups.is_empty();
    let hills = hills(workers, settings, &scale_inputs)?;
    let batches = (20 * dimension * workers.batches).div_ceil(workers.rows).clamp(1, workers.batches);
    let fine = if workers.is_costly() { FINE_IF_COSTLY } else { FINE };
    let mut refiner = Refiner {
        workers,
        scale_inputs: scale_inputs.clone(),
        rng: Stream::Sampler.rng(settings.seed, 0),
        batches,
        next_batch: 0,
    };
    let mut fits = Vec::new();
    for summit in &hills {
        refiner.workers.recentre(&initial);
        match climb_hill(&mut refiner, summit, shape, recentres) {
            Err(Error::Cornered { .. }) if !fits.is_empty() => {}
            fit => fits.push(fit?),
        }
    }
    let rivals = rank(&mut fits, &scale_inputs, settings.seed);
    let mut best = fits.swap_remove(0);
    if refiner.workers.batches > 1 && best.refined.noise > MOST_BATCH_NOISE {
        refiner.workers.batches = 1;
        refiner.workers.recentre(&best.centring);
        best.refined = refiner.refine(best.refined.gaussian, shape, ROUGH)?;
        best = recentre(&mut refiner, best, shape, recentres)?;
    }
    let Fit { centring, refined } = best;
    refiner.workers.recentre(&centring);
    let mut refined = refiner.refine(refined.gaussian, shape, fine)?;
    if family == Family::MeanField {
        let Gaussian { mean, root } = refined.gaussian;
        let diagonal = Gaussian { mean, root: Root::diagonal(root.conditional_sds()) };
        refined = refiner.refine(diagonal, Shape::Diagonal(&root), fine)?;
    }
    let is_settled = refined.is_settled;
    let mixture = mixture(vec![Fit { centring, refined }], settings.seed);
    Approximation::check(workers, settings, family, mixture, rivals, is_settled)
}

pub(super) struct Fit {
    pub centring: Centring,
    pub refined: Refined,
}

fn mixture(fits: Vec<Fit>, seed: u64) -> Mixture {
    let component = |fit: Fit| Component { centring: fit.centring, gaussian: fit.refined.gaussian };
    Mixture::new(fits.into_iter().map(component).collect(), seed)
}

/// The summits that a valley parts from every higher one, and that are high enough to hold some of the mass.
/// The scales of hierarchies are `held`, since their joint mode is at zero or is far too wide.
fn hills<D: Density + Send>(
    workers: &mut Workers<D>,
    settings: &Settings,
    held: &[usize],
) -> Result<Vec<Summit>, Error<D::Error>> {
    let dimension = workers.dimension as f64;
    let most_steps = match () {
        // A long climb would fit the noise of one batch.
        _ if workers.batches > 1 => 10,
        _ if workers.is_costly() => 60,
        _ => 200,
    };
    let mut summits = Climb { held, scales: &[], most_steps, least_gain: 0.01 * dimension.max(10.0) }
        .summits(None, workers, settings)?;
    let floor = summits[0].height - 20.0 - 3.0 * dimension;
    summits.retain(|summit| summit.height >= floor);
    summits.truncate(if workers.batches > 1 { 1 } else { usize::MAX });
    let mut hills: Vec<Summit> = Vec::new();
    for summit in summits {
        let mut is_new = hills.len() < MOST_HILLS;
        for hill in &hills {
            is_new = is_new && summit.is_parted_from(hill, 0.5 + 0.1 * dimension, workers)?;
        }
        hills.extend(is_new.then_some(summit));
    }
    Ok(hills)
}

fn climb_hill<D: Density + Send>(
    refiner: &mut Refiner<D>,
    summit: &Summit,
    shape: Shape,
    recentres: bool,
) -> Result<Fit, Error<D::Error>> {
    // The first coordinates are seldom the best, so a costly hierarchy does not wait for a fit in them.
    if recentres && refiner.workers.is_costly() {
        let refined =
            Refined { gaussian: summit.gaussian(0.5), elbo: f64::NEG_INFINITY, noise: 0.0, is_settled: false };
        return recentre(refiner, Fit { centring: refiner.workers.centring(), refined }, shape, true);
    }
    let refined = refiner.refine(summit.gaussian(0.3), shape, ROUGH)?;
    recentre(refiner, Fit { centring: refiner.workers.centring(), refined }, shape, recentres)
}

/// Learns coordinates and refines in them, for as long as that helps.
fn recentre<D: Density + Send>(
    refiner: &mut Refiner<D>,
    mut best: Fit,
    shape: Shape,
    is_wanted: bool,
) -> Result<Fit, Error<D::Error>> {
    for _ in (0..MOST_RECENTRINGS).filter(|_| is_wanted) {
        let Some((centring, start)) = recentred(refiner, &best)? else { break };
        refiner.workers.recentre(&centring);
        let refined = match refiner.refine(start, shape, ROUGH) {
            Err(Error::Cornered { .. } | Error::Improper { .. }) => break,
            refined => refined?,
        };
        let gain = refined.elbo - best.refined.elbo;
        if gain > 0.0 {
            best = Fit { centring, refined };
        }
        if gain < 0.5 {
            break;
        }
    }
    Ok(best)
}

/// Learns coordinates from draws of a fit, and gives a start in them.
fn recentred<D: Density + Send>(refiner: &mut Refiner<D>, fit: &Fit) -> Result<Option<(Centring, Gaussian)>, D::Error> {
    let (Refiner { workers, rng, .. }, gaussian) = (refiner, &fit.refined.gaussian);
    let dimension = workers.dimension;
    let count = (LEARNING_REALS / dimension).clamp(40, LEARNING_DRAWS / if workers.is_costly() { 4 } else { 1 });
    let positions = gaussian.positions(standard_normals(dimension, count, rng).as_ref());
    let points = workers.map(count, 1, |j, worker| Point::at(worker, values(positions.col(j))))?;
    drop(positions);
    let mut trace = Trace::with_capacity(count, dimension);
    for point in points.into_iter().flatten() {
        trace.positions.extend(point.position);
        trace.gradients.extend(point.gradient);
        trace.log_densities.push(point.log_density);
    }
    if trace.log_densities.len() < count / 2 {
        return Ok(None);
    }
    let mut window = Window { dimension, length: count, stride: 1, traces: vec![trace] };
    let (mut centring, mut centre) = (fit.centring.clone(), [values(gaussian.mean.as_ref())]);
    centring.learn_keeping(&mut window, &mut centre, LEAST_GAIN);
    let Trace { positions, gradients, .. } = &window.traces[0];
    let [positions, gradients] = [positions, gradients].map(|table| Moments::of(table, dimension).variances);
    let scales = Col::from_fn(dimension, |i| positions[i].min(gradients[i].recip()).sqrt());
    Ok(scales.is_all_finite().then(|| (centring, Gaussian { mean: column(&centre[0]), root: Root::diagonal(scales) })))
}

/// Puts the best fit first, and gives the modes of the others where they differ from all that are better.
/// Fits of a hierarchy stall at different scales, so those do not count.
fn rank(fits: &mut [Fit], scale_inputs: &[usize], seed: u64) -> Vec<Rival> {
    const DRAWS: usize = 32;
    if fits.len() == 1 {
        return Vec::new();
    }
    fits.sort_by(|a, b| b.refined.elbo.total_cmp(&a.refined.elbo));
    let moments = Vec::from_iter(fits.iter().map(|Fit { centring, refined }| {
        let components = vec![Component { centring: centring.clone(), gaussian: refined.gaussian.clone() }];
        let draws = Mixture::new(components, seed).draws(&Vec::from_iter(0..DRAWS));
        Moments::of(&draws.positions, draws.positions.len() / DRAWS)
    }));
    let distances = |a: &Moments, b: &Moments| {
        let distance = |i: usize| (a.means[i] - b.means[i]).abs() / (a.variances[i].sqrt() + b.variances[i].sqrt());
        let mut distances = Vec::from_iter((0..a.means.len()).map(distance));
        scale_inputs.iter().for_each(|&input| distances[input] = 0.0);
        distances
    };
    let is_separate = |a, b| distances(a, b).iter().any(|&distance| distance > SEPARATE);
    let rival = |place: usize| Rival {
        centres: [0, place].map(|place| moments[place].means.clone()),
        coordinate: largest(distances(&moments[0], &moments[place]).into_iter()),
        log_ratio: fits[place].refined.elbo - fits[0].refined.elbo,
    };
    let is_new = |&place: &usize| moments[..place].iter().all(|better| is_separate(better, &moments[place]));
    (1..fits.len()).filter(is_new).map(rival).filter(|rival| rival.log_ratio > NEGLIGIBLE).collect()
}
