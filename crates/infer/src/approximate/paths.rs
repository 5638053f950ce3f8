//! Climbs by L-BFGS from several starts, and tells which of them end on the same hill.

use super::Settings;
use super::gaussian::{Gaussian, Root, column};
use super::workers::{Worker, Workers};
use crate::lbfgs::{Lbfgs, Point};
use crate::{Density, Error, Rng, Stream, start};

const MEMORY: usize = 10;
/// A climb ends once this many steps together gain little.
const PATIENCE: usize = 5;
/// The log of a scale that is all but zero.
const COLLAPSED: f64 = -16.0;
const HELD_VALUE: f64 = 0.1;
const HELD_SD: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Climb<'a> {
    /// Coordinates that stay as they start. Unless they are given, that is the same on every path.
    pub held: &'a [usize],
    /// The climb ends if one of these has collapsed, since it would only go on down a funnel.
    pub scales: &'a [usize],
    pub most_steps: usize,
    pub least_gain: f64,
}

/// Where a climb ended.
pub struct Summit {
    pub position: Vec<f64>,
    pub height: f64,
    pub variances: Vec<f64>,
}

/// Gives what `path` makes of each start.
pub fn from_each_start<'a, D: Density + Send, T: Send>(
    workers: &mut Workers<'a, D>,
    settings: &Settings,
    path: impl Fn(Point, &mut Worker<'a, D>, &mut Rng) -> Result<T, D::Error> + Sync,
) -> Result<Vec<T>, Error<D::Error>> {
    let usual = if workers.is_costly() { 4 } else { 8 };
    let count = settings.paths.unwrap_or(if settings.starts.is_empty() { usual } else { settings.starts.len() });
    let (random, batches) = (vec![f64::NAN; workers.dimension], workers.batches);
    let outcomes = workers.map(count, 100, |index, worker| {
        let mut rng = Stream::Starts.rng(settings.seed, index);
        let given = settings.starts.get(index % settings.starts.len().max(1)).unwrap_or(&random);
        worker.select_batch((batches > 1).then_some(0));
        match start::complete(worker, &mut rng, given, &mut 0) {
            Ok(start) => Ok(Ok(path(start, worker, &mut rng)?)),
            Err(error @ Error::NoStart { .. }) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    })?;
    if outcomes.iter().all(Result::is_err) {
        return outcomes.into_iter().collect();
    }
    Ok(outcomes.into_iter().flatten().collect())
}

impl Climb<'_> {
    /// `visit` sees every step.
    pub fn run<D: Density>(
        self,
        mut start: Point,
        density: &mut D,
        mut visit: impl FnMut(&Lbfgs, &mut D) -> Result<(), D::Error>,
    ) -> Result<Summit, D::Error> {
        self.held.iter().for_each(|&i| start.gradient[i] = 0.0);
        let (mut heights, mut lbfgs) = (vec![start.log_density], Lbfgs::new(start, MEMORY));
        while heights.len() <= self.most_steps && lbfgs.step(&mut Holding { density, held: self.held })?.is_some() {
            visit(&lbfgs, density)?;
            let height = lbfgs.current().log_density;
            heights.push(height);
            let has_collapsed = self.scales.iter().any(|&i| lbfgs.current().position[i] < COLLAPSED);
            if has_collapsed
                || heights.iter().nth_back(PATIENCE).is_some_and(|earlier| height - earlier < self.least_gain)
            {
                break;
            }
        }
        let (top, mut variances) = (lbfgs.current(), lbfgs.variances().to_vec());
        self.held.iter().for_each(|&i| variances[i] = HELD_SD * HELD_SD);
        Ok(Summit { position: top.position.clone(), height: top.log_density, variances })
    }

    /// Each path goes on by the climb `then`, if there is one. The highest comes first.
    pub fn summits<D: Density + Send>(
        self,
        then: Option<Climb>,
        workers: &mut Workers<D>,
        settings: &Settings,
    ) -> Result<Vec<Summit>, Error<D::Error>> {
        let mut summits = from_each_start(workers, settings, |mut start, worker, _| {
            if settings.starts.is_empty() && !self.held.is_empty() {
                let mut position = start.position.clone();
                self.held.iter().for_each(|&i| position[i] = HELD_VALUE);
                start = Point::at(worker, position)?.unwrap_or(start);
            }
            let summit = self.run(start, worker, |_, _| Ok(()))?;
            let Some(then) = then else { return Ok(summit) };
            Point::at(worker, summit.position.clone())?
                .map_or(Ok(summit), |start| then.run(start, worker, |_, _| Ok(())))
        })?;
        summits.sort_by(|a, b| b.height.total_cmp(&a.height));
        Ok(summits)
    }
}

/// A density that seems level in some coordinates.
struct Holding<'a, D> {
    density: &'a mut D,
    held: &'a [usize],
}

impl<D: Density> Density for Holding<'_, D> {
    type Error = D::Error;

    fn dimension(&self) -> usize {
        self.density.dimension()
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, D::Error> {
        let log_density = self.density.evaluate(position, gradient)?;
        self.held.iter().for_each(|&i| gradient[i] = 0.0);
        Ok(log_density)
    }
}

impl Summit {
    /// With a `share` of the sds that the climb suggests.
    pub fn gaussian(&self, share: f64) -> Gaussian {
        let scales = self.variances.iter().map(|variance| share * variance.sqrt()).collect();
        Gaussian { mean: column(&self.position), root: Root::diagonal(scales) }
    }

    /// Whether the straight way to `other` dips by more than `depth` below both ends.
    pub fn is_parted_from<D: Density + Send>(
        &self,
        other: &Self,
        depth: f64,
        workers: &mut Workers<D>,
    ) -> Result<bool, D::Error> {
        for share in [0.5, 0.25, 0.75, 0.1, 0.9] {
            let between = self.position.iter().zip(&other.position).map(|(a, b)| a + share * (b - a));
            if workers.height(between.collect())? < self.height.min(other.height) - depth {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
