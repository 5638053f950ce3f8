//! Shares evaluations of a density among threads, and counts them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use ppl_math::hierarchy::Hierarchy;
use rayon::prelude::*;

use super::Progress;
use crate::Density;
use crate::centring::{Centring, Recentred};

/// The least work, in nanoseconds, that is worth waking a thread for.
const SHARED_WORK: f64 = 1e5;
/// Above these nanoseconds, a gradient is what a fit waits for, and is used sparingly.
const COSTLY: f64 = 1e6;

pub struct Workers<'a, D> {
    workers: Vec<Worker<'a, D>>,
    pub dimension: usize,
    pub batches: usize,
    /// The observations in all batches.
    pub rows: usize,
    cost: f64,
}

pub type Worker<'a, D> = Recentred<Counted<'a, D>>;

pub struct Counted<'a, D> {
    density: D,
    count: Arc<AtomicU64>,
    progress: Progress<'a>,
}

impl<'a, D: Density + Send> Workers<'a, D> {
    /// One for each thread of rayon's current pool.
    pub fn new(new_density: impl Fn() -> D, progress: Progress<'a>) -> Self {
        let count = Arc::new(AtomicU64::new(0));
        let worker = |_| Recentred {
            written: Counted { density: new_density(), count: count.clone(), progress },
            centring: Centring::default(),
        };
        let workers = Vec::from_iter((0..rayon::current_num_threads()).map(worker));
        let first = &workers[0].written.density;
        let (batches, rows) = first.batches();
        Self { dimension: first.dimension(), batches, rows, cost: first.cost(), workers }
    }

    pub fn evaluations(&self) -> u64 {
        self.workers[0].written.count.load(Ordering::Relaxed)
    }

    pub fn hierarchy(&self) -> Arc<Hierarchy> {
        self.workers[0].written.density.hierarchy()
    }

    pub fn is_costly(&self) -> bool {
        self.cost > COSTLY
    }

    pub fn centring(&self) -> Centring {
        self.workers[0].centring.clone()
    }

    pub fn recentre(&mut self, centring: &Centring) {
        self.workers.iter_mut().for_each(|worker| worker.centring = centring.clone());
    }

    /// Does `jobs` pieces of work, each of about so many `evaluations`. Of several failures it gives the first job's.
    pub fn map<T: Send, E: Send>(
        &mut self,
        jobs: usize,
        evaluations: usize,
        work: impl Fn(usize, &mut Worker<'a, D>) -> Result<T, E> + Sync,
    ) -> Result<Vec<T>, E> {
        let next = AtomicUsize::new(0);
        let take_jobs = |worker: &mut Worker<'a, D>| {
            let mut done = Vec::new();
            while let Some(job) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&job| job < jobs) {
                worker.select_batch(None);
                let outcome = work(job, worker);
                if outcome.is_err() {
                    next.store(jobs, Ordering::Relaxed);
                }
                done.push((job, outcome));
            }
            done
        };
        let threads = ((jobs * evaluations) as f64 * self.cost / SHARED_WORK) as usize;
        let threads = threads.min(jobs).clamp(1, self.workers.len());
        let mut done: Vec<_> =
            self.workers[..threads].par_iter_mut().with_max_len(1).flat_map_iter(take_jobs).collect();
        done.sort_unstable_by_key(|(job, _)| *job);
        done.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// The log density, or negative infinity if the point is rejected.
    pub fn height(&mut self, position: Vec<f64>) -> Result<f64, D::Error> {
        self.workers[0].select_batch(None);
        height(&mut self.workers[0], position)
    }
}

/// The log density, or negative infinity if the point is rejected.
pub fn height<D: Density>(density: &mut D, position: Vec<f64>) -> Result<f64, D::Error> {
    Ok(crate::lbfgs::Point::at(density, position)?.map_or(f64::NEG_INFINITY, |point| point.log_density))
}

impl<D: Density> Density for Counted<'_, D> {
    type Error = D::Error;

    fn dimension(&self) -> usize {
        self.density.dimension()
    }

    fn select_batch(&mut self, batch: Option<usize>) {
        self.density.select_batch(batch);
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, D::Error> {
        (self.progress)(self.count.fetch_add(1, Ordering::Relaxed) + 1);
        self.density.evaluate(position, gradient)
    }
}
