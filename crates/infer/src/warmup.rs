//! Warmup: the chains run side by side for a window, pool what they saw, and go on with a better metric.
//!
//! Windows grow until one holds enough effective draws and mixes no better than the one before. A last stretch keeps
//! the metric and tunes the step size alone. Every decision rests on counts, so a seed fixes them all.

use std::sync::Arc;

use crate::chain::{Chain, each_chain};
use crate::fisher::{self, Costs};
use crate::metric::Metric;
use crate::window::{Slowness, Window};
use crate::{Density, Error, MetricKind, Settings, step_size, stuck};

const SHORTEST_WINDOW: usize = 10;
pub(crate) const SHORTEST_WITH_A_METRIC: usize = 2 * SHORTEST_WINDOW;
/// No window starts after this many iterations, unless the length of warmup is given.
const LONGEST: usize = 1000;
/// In these first iterations the chains may be far from the posterior, so trees are shallow and steps are not split.
const APPROACH: usize = 30;
/// The effective draws in a window that can end warmup.
const ENOUGH_DRAWS: f64 = 60.0;
/// The most values that a window holds, unless that leaves a chain fewer rows than `SHORTEST_WINDOW`.
const WINDOW_VALUES: usize = 1 << 23;
const MOST_ROWS: usize = 500;
/// The acceptance targets that divergences lead through.
const TARGETS: [f64; 3] = [0.8, 0.9, 0.95];
/// Thinning aims at this autocorrelation time between draws.
const THINNED_TIME: f64 = 2.5;
const MOST_THINNING: f64 = 32.0;
/// Thinning stops short of this many nanoseconds for a draw.
const DRAW_BUDGET: f64 = 2.5e6;
/// A chain that has not settled, and is this far out, is running away.
const ADRIFT: f64 = 1e12;

/// What warmup arrived at.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    /// Per chain.
    pub iterations: usize,
    pub is_settled: bool,
    pub metric: MetricKind,
    /// The directions that the metric stretches, beyond its diagonal.
    pub rank: usize,
    pub target_accept: f64,
    pub thin: usize,
    pub restarts: Vec<Restart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restart {
    /// From 0.
    pub chain: usize,
    pub iteration: usize,
}

pub(crate) struct Warmup<'a, D> {
    chains: &'a mut [Chain<D>],
    settings: &'a Settings,
    progress: &'a dyn Fn(usize),
    tuning: Tuning,
    /// For each chain, the windows in a row in which it has lagged.
    lags: Vec<usize>,
}

impl<'a, D: Density + Send> Warmup<'a, D> {
    pub fn new(chains: &'a mut [Chain<D>], settings: &'a Settings, progress: &'a dyn Fn(usize)) -> Self {
        let tuning = Tuning {
            iterations: 0,
            is_settled: false,
            metric: MetricKind::Diagonal,
            rank: 0,
            target_accept: settings.target_accept.unwrap_or(TARGETS[0]),
            thin: settings.thin.unwrap_or(1),
            restarts: Vec::new(),
        };
        Self { lags: vec![0; chains.len()], chains, settings, progress, tuning }
    }

    pub fn run(mut self) -> Result<Tuning, Error<D::Error>> {
        if self.dimension() == 0 {
            self.chains.iter_mut().for_each(|chain| chain.step_size = 0.0);
            return Ok(Tuning { is_settled: true, ..self.tuning });
        }
        let slowness = self.learn_metric()?;
        let leapfrogs = self.learn_step_size()?;
        if self.settings.thin.is_none() {
            let affordable = DRAW_BUDGET / (leapfrogs * self.step_cost());
            let thin = (slowness / THINNED_TIME).round().min(affordable).min(MOST_THINNING);
            self.tuning.thin = (thin as usize).max(1);
        }
        self.set_trees(self.settings.max_depth, self.settings.splits_steps);
        let metric = &self.chains[0].hamiltonian.metric;
        Ok(Tuning { metric: metric.kind(), rank: metric.rank(), ..self.tuning })
    }

    /// Returns the autocorrelation time in the last window.
    fn learn_metric(&mut self) -> Result<f64, Error<D::Error>> {
        let (mut slowness, mut previous_effort) = (1.0, f64::INFINITY);
        while let Some(length) = self.next_window() {
            let done = self.tuning.iterations;
            let max_depth = self.settings.max_depth.min(5 + (done / SHORTEST_WINDOW) as u32 / 2);
            self.set_trees(max_depth, self.settings.splits_steps && done >= APPROACH);
            self.chains.iter_mut().try_for_each(Chain::guess_step_size)?;
            let mut window = self.explore(length)?;
            let leapfrogs = mean_leapfrogs(&window, length);
            let is_whole = self.set_aside_laggards(&mut window)?;
            let Slowness { within_chains, overall } = window.slowness();
            let (effort, draws) = (leapfrogs * overall, (length * self.chains.len()) as f64);
            // The metric that this window ran on was no great gain, so the next is unlikely to be one.
            let is_steady = effort > 0.5 * previous_effort;
            self.tuning.is_settled = done >= APPROACH && is_whole && is_steady && draws >= ENOUGH_DRAWS * overall;
            (slowness, previous_effort) = (within_chains, effort);
            self.pool(window, leapfrogs * draws * self.step_cost())?;
        }
        if !self.tuning.is_settled && self.tuning.iterations >= LONGEST / 2 {
            self.chains.iter().try_for_each(|chain| chain.check_within(ADRIFT))?;
        }
        Ok(slowness)
    }

    /// The one place where the chains learn from each other. `work` is the window's cost in nanoseconds.
    fn pool(&mut self, window: Window, work: f64) -> Result<(), Error<D::Error>> {
        let points: Vec<Vec<f64>> = self.chains.iter().map(|chain| chain.position().to_vec()).collect();
        let first = &self.chains[0].hamiltonian;
        let costs = Costs { gradient: first.density.cost(), budget: 0.25 * work };
        let metric = Arc::new(fisher::fit(&window, first.metric.scales(), self.settings.metric, &costs));
        for (chain, point) in self.chains.iter_mut().zip(&points) {
            chain.hamiltonian.metric = metric.clone();
            chain.move_to(point)?;
        }
        Ok(())
    }

    fn next_window(&self) -> Option<usize> {
        let done = self.tuning.iterations;
        let length = (done / 2).max(SHORTEST_WINDOW);
        let Some(total) = self.settings.warmup else {
            return (!self.tuning.is_settled && done < LONGEST).then_some(length);
        };
        let left = (total - (total / 8).max(25).min(total / 2)).saturating_sub(done);
        (total >= SHORTEST_WITH_A_METRIC && left > 0).then_some(if left < 2 * length { left } else { length })
    }

    /// Takes lagging chains out of `window`, and restarts those that keep lagging. Returns whether there were none.
    fn set_aside_laggards(&mut self, window: &mut Window) -> Result<bool, Error<D::Error>> {
        let step_sizes: Vec<f64> = self.chains.iter().map(|chain| chain.step_size).collect();
        let lagging = stuck::lagging(window, &step_sizes);
        let leaders: Vec<usize> = (0..lagging.len()).filter(|&chain| !lagging[chain]).collect();
        for (chain, lags) in self.lags.iter_mut().enumerate() {
            *lags = if lagging[chain] { *lags + 1 } else { 0 };
            if *lags >= 3 && self.settings.restarts {
                let leader = leaders[chain % leaders.len()];
                let row = window.rows() / 2 * window.dimension;
                self.chains[chain].move_to(&window.traces[leader].positions[row..row + window.dimension])?;
                self.chains[chain].step_size = step_sizes[leader];
                self.tuning.restarts.push(Restart { chain, iteration: self.tuning.iterations });
                *lags = 0;
            }
        }
        let mut is_lagging = lagging.iter();
        window.traces.retain(|_| is_lagging.next() == Some(&false));
        Ok(leaders.len() == lagging.len())
    }

    /// Returns the leapfrog steps in a transition.
    fn learn_step_size(&mut self) -> Result<f64, Error<D::Error>> {
        self.set_trees(self.settings.max_depth, self.settings.splits_steps);
        self.chains.iter_mut().try_for_each(Chain::guess_step_size)?;
        let (done, mut leapfrogs) = (self.tuning.iterations, 1.0);
        let mut higher_targets = TARGETS[1..].iter().filter(|_| self.settings.target_accept.is_none());
        let mut left = self.settings.warmup.map(|total| total - done);
        while left != Some(0) {
            // A given length is spent in two halves, so that the first can still raise the target.
            let usual = (done / 8).max(20);
            let length = left.map_or(usual, |left| if left >= 2 * usual { left / 2 } else { left });
            left = left.map(|left| left - length);
            let window = self.explore(length)?;
            leapfrogs = mean_leapfrogs(&window, length);
            let mut step_sizes: Vec<f64> = self.chains.iter().map(|chain| chain.step_size).collect();
            step_size::pool(&mut step_sizes);
            self.chains.iter_mut().zip(step_sizes).for_each(|(chain, step_size)| chain.step_size = step_size);
            let diverged = left != Some(0) && window.traces.iter().any(|trace| trace.divergences > 0);
            match if diverged { higher_targets.next() } else { None } {
                Some(&target) => self.tuning.target_accept = target,
                None if left.is_none() => break,
                None => {}
            }
        }
        Ok(leapfrogs)
    }

    fn explore(&mut self, length: usize) -> Result<Window, Error<D::Error>> {
        let (dimension, target) = (self.dimension(), self.tuning.target_accept);
        let rows = (WINDOW_VALUES / (2 * dimension * self.chains.len())).clamp(SHORTEST_WINDOW, MOST_ROWS);
        let stride = length.div_ceil(rows);
        let traces = each_chain(self.chains, |_, chain| chain.explore(length, stride, target))?;
        self.tuning.iterations += length;
        (self.progress)(self.tuning.iterations);
        Ok(Window { dimension, stride, traces })
    }

    fn set_trees(&mut self, max_depth: u32, splits_steps: bool) {
        for chain in self.chains.iter_mut() {
            (chain.nuts.max_depth, chain.nuts.splits_steps) = (max_depth, splits_steps);
        }
    }

    fn dimension(&self) -> usize {
        self.chains[0].position().len()
    }

    fn step_cost(&self) -> f64 {
        let first = &self.chains[0].hamiltonian;
        first.density.cost() + Metric::step_cost(self.dimension(), first.metric.rank())
    }
}

fn mean_leapfrogs(window: &Window, length: usize) -> f64 {
    window.traces.iter().map(|trace| trace.leapfrogs).sum::<u64>() as f64 / (length * window.traces.len()) as f64
}
