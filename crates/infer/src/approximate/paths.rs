//! Climbs by L-BFGS from several starts, and tells which of them end on the same hill.

use super::Settings;
use super::gaussian::{Gaussian, Root, column};
use super::workers::{Worker, Workers};
use crate::lbfgs::Lbfgs;
use crate::{Density, Error, Rng, Stream, start};

const MEMORY: usize = 10;
/// A climb ends once this many steps together gain little.
const PATIENCE: usize = 5;

#[derive(Clone, Copy)]
pub struct Climb {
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
    path: impl Fn(Lbfgs, &mut Worker<'a, D>, &mut Rng) -> Result<T, D::Error> + Sync,
) -> Result<Vec<T>, Error<D::Error>> {
    let usual = if workers.is_costly() { 4 } else { 8 };
    let count = settings.paths.unwrap_or(if settings.starts.is_empty() { usual } else { settings.starts.len() });
    let (random, batches) = (vec![f64::NAN; workers.dimension], workers.batches);
    let outcomes = workers.map(count, 100, |index, worker| {
        let mut rng = Stream::Starts.rng(settings.seed, index);
        let given = settings.starts.get(index % settings.starts.len().max(1)).unwrap_or(&random);
        worker.select_batch((batches > 1).then_some(0));
        match start::complete(worker, &mut rng, given, &mut 0) {
            Ok(start) => Ok(Ok(path(Lbfgs::new(start, MEMORY), worker, &mut rng)?)),
            Err(error @ Error::NoStart { .. }) => Ok(Err(error)),
            Err(error) => Err(error),
        }
    })?;
    if outcomes.iter().all(Result::is_err) {
        return outcomes.into_iter().collect();
    }
    Ok(outcomes.into_iter().flatten().collect())
}

impl Climb {
    /// `visit` sees every step.
    pub fn run<D: Density>(
        self,
        mut lbfgs: Lbfgs,
        density: &mut D,
        mut visit: impl FnMut(&Lbfgs, &mut D) -> Result<(), D::Error>,
    ) -> Result<Summit, D::Error> {
        let mut heights = vec![lbfgs.current().log_density];
        while heights.len() <= self.most_steps && lbfgs.step(density)?.is_some() {
            visit(&lbfgs, density)?;
            let height = lbfgs.current().log_density;
            heights.push(height);
            if heights.iter().nth_back(PATIENCE).is_some_and(|earlier| height - earlier < self.least_gain) {
                break;
            }
        }
        let top = lbfgs.current();
        Ok(Summit { position: top.position.clone(), height: top.log_density, variances: lbfgs.variances().to_vec() })
    }

    /// The highest comes first.
    pub fn summits<D: Density + Send>(
        self,
        workers: &mut Workers<D>,
        settings: &Settings,
    ) -> Result<Vec<Summit>, Error<D::Error>> {
        let mut summits =
            from_each_start(workers, settings, |lbfgs, worker, _| self.run(lbfgs, worker, |_, _| Ok(())))?;
        summits.sort_by(|a, b| b.height.total_cmp(&a.height));
        Ok(summits)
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
