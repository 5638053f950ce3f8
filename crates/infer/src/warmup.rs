//! Warmup: the chains run side by side for a window, pool what they saw, and go on with a better metric.
//!
//! Windows grow until one holds enough effective draws and mixes no better than the one before. A last stretch keeps
//! the metric and tunes the step size alone. Every decision rests on counts, so a seed fixes them all.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::chain::{Chain, each_chain};
use crate::fisher::{self, Costs};
use crate::metric::Metric;
use crate::stuck::{Standing, Watch};
use crate::window::{Slowness, Window};
use crate::{Adaptation, Density, Error, MetricKind, Settings, step_size};

const SHORTEST_WINDOW: usize = 10;
pub(crate) const SHORTEST_WITH_A_METRIC: usize = 2 * SHORTEST_WINDOW;
/// No window starts after this many iterations, unless the length of warmup is given.
const LONGEST: usize = 1000;
/// In these first iterations the chains may be far from the posterior, so trees are shallow and steps are not split.
const APPROACH: usize = 30;
/// The effective draws in a window that can end warmup.
const ENOUGH_DRAWS: f64 = 80.0;
/// An autocorrelation time that NUTS may have even on a standard normal.
const BRISK: f64 = 3.5;
/// The most values that a window holds, unless that leaves a chain fewer rows than `SHORTEST_WINDOW`.
const WINDOW_VALUES: usize = 1 << 23;
const MOST_ROWS: usize = 500;
/// The acceptance targets that divergences lead through.
const TARGETS: [f64; 3] = [0.8, 0.9, 0.95];
const MOST_THINNING: f64 = 100.0;
/// Fewer rows than this are too few for rank-normalised estimates.
const LONG_WINDOW: usize = 50;
/// Thinning stops short of this many nanoseconds for a draw.
const DRAW_BUDGET: f64 = 3e6;
/// A chain that has not settled, and is this far out, is running away.
const ADRIFT: f64 = 1e12;

/// What warmup arrived at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    /// From 0.
    pub chain: usize,
    pub iteration: usize,
}

/// How far warmup has come.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Course {
    pub tuning: Tuning,
    pub is_over: bool,
    watch: Watch,
    /// The autocorrelation time in the latest window, and its leapfrogs per effective draw.
    slowness: f64,
    effort: f64,
}

impl Course {
    pub fn new(settings: &Settings) -> Self {
        let tuning = Tuning {
            iterations: 0,
            is_settled: false,
            metric: MetricKind::Diagonal,
            rank: 0,
            target_accept: settings.target_accept.unwrap_or(TARGETS[0]),
            thin: settings.thin.unwrap_or(1),
            restarts: Vec::new(),
        };
        Self { tuning, is_over: false, watch: Watch::new(settings.chains), slowness: 1.0, effort: f64::INFINITY }
    }
}

pub(crate) struct Warmup<'a, D> {
    pub chains: &'a mut [Chain<D>],
    pub settings: &'a Settings,
    pub course: &'a mut Course,
}

impl<D: Density + Send> Warmup<'_, D> {
    /// Runs one window, or the last stretch.
    pub fn advance(&mut self) -> Result<(), Error<D::Error>> {
        if self.dimension() == 0 {
            self.chains.iter_mut().for_each(|chain| chain.step_size = 0.0);
            (self.course.tuning.is_settled, self.course.is_over) = (true, true);
            return Ok(());
        }
        if let Some(length) = self.next_window() {
            return self.learn_metric(length);
        }
        if !self.course.tuning.is_settled && self.course.tuning.iterations >= LONGEST / 2 {
            self.chains.iter().try_for_each(|chain| chain.check_within(ADRIFT))?;
        }
        let last =
            if self.settings.adaptation == Adaptation::Nothing { self.burn_in()? } else { self.learn_step_size()? };
        // A short window can look brisk by luck, so the last stretch gives a second opinion.
        let is_hasty = self.settings.warmup.is_none() && self.course.tuning.iterations < LONGEST / 4;
        if is_hasty && last.as_ref().is_some_and(|last| last.slowness().overall > 1.6 * self.course.slowness.max(BRISK))
        {
            (self.course.tuning.is_settled, self.course.slowness, self.course.effort) = (false, 1.0, f64::INFINITY);
        } else {
            self.finish(last.map_or(1.0, |last| last.mean_leapfrogs()));
        }
        Ok(())
    }

    fn finish(&mut self, leapfrogs: f64) {
        if self.settings.thin.is_none() {
            let affordable = DRAW_BUDGET / (leapfrogs * self.step_cost());
            // Warmup sees too little of a slow chain, and underestimates a long time by more than a short one.
            let thin = (self.course.slowness / BRISK).powf(1.4).round().min(affordable).min(MOST_THINNING);
            self.course.tuning.thin = (thin as usize).max(1);
        }
        self.set_trees(self.settings.max_depth, self.settings.splits_steps);
        let metric = &self.chains[0].hamiltonian.metric;
        (self.course.tuning.metric, self.course.tuning.rank, self.course.is_over) =
            (metric.kind(), metric.rank(), true);
    }

    fn learn_metric(&mut self, length: usize) -> Result<(), Error<D::Error>> {
        let done = self.course.tuning.iterations;
        let max_depth = self.settings.max_depth.min(5 + (done / SHORTEST_WINDOW) as u32 / 2);
        self.set_trees(max_depth, self.settings.splits_steps && done >= APPROACH);
        self.chains.iter_mut().try_for_each(Chain::guess_step_size)?;
        let mut window = self.explore(length)?;
        let leapfrogs = window.mean_leapfrogs();
        let is_whole = self.set_aside_laggards(&mut window)?;
        let Slowness { within_chains, overall } = window.slowness();
        let (effort, draws) = (leapfrogs * overall, (length * self.chains.len()) as f64);
        // The metric that this window ran on was no great gain, so the next is unlikely to be one.
        let is_steady = effort > 0.5 * self.course.effort;
        self.course.tuning.is_settled =
            done >= APPROACH && is_whole && is_steady && (overall <= BRISK || draws >= ENOUGH_DRAWS * overall);
        let is_last_and_long = window.rows() >= LONG_WINDOW && self.next_window().is_none();
        // The window before also counts: rare excursions may have missed this one.
        let slower = self.course.slowness.max(within_chains);
        self.course.slowness =
            if is_last_and_long && slower > BRISK { slower.max(window.rank_slowness()) } else { within_chains };
        self.course.effort = effort;
        self.pool(window, leapfrogs * draws * self.step_cost())
    }

    /// Moves the chains on, and learns nothing.
    fn burn_in(&mut self) -> Result<Option<Window>, Error<D::Error>> {
        let length = self.settings.warmup.unwrap_or_default();
        self.set_trees(self.settings.max_depth, self.settings.splits_steps);
        each_chain(self.chains, |_, chain| Ok(chain.draw(length).map(drop)?))?;
        self.course.tuning.iterations = length;
        Ok(None)
    }

    /// The one place where the chains learn from each other. `work` is the window's cost in nanoseconds.
    fn pool(&mut self, mut window: Window, work: f64) -> Result<(), Error<D::Error>> {
        let mut points: Vec<Vec<f64>> = self.chains.iter().map(|chain| chain.position().to_vec()).collect();
        let mut centring = self.chains[0].hamiltonian.density.centring.clone();
        centring.learn(&mut window, &mut points);
        self.chains.iter_mut().for_each(|chain| chain.hamiltonian.density.centring = centring.clone());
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
        if !self.settings.has_windows() {
            return None;
        }
        let done = self.course.tuning.iterations;
        let length = (done / 2).max(SHORTEST_WINDOW);
        let Some(total) = self.settings.warmup else {
            return (!self.course.tuning.is_settled && done < LONGEST).then_some(length);
        };
        let left = (total - (total / 8).max(25).min(total / 2)).saturating_sub(done);
        (left > 0).then_some(if left < 2 * length { left } else { length })
    }

    /// Takes lagging chains out of `window`, and restarts those that are stuck. Returns whether there were none.
    fn set_aside_laggards(&mut self, window: &mut Window) -> Result<bool, Error<D::Error>> {
        let step_sizes: Vec<f64> = self.chains.iter().map(|chain| chain.step_size).collect();
        let standings = self.course.watch.observe(window, &step_sizes);
        let leaders: Vec<usize> = (0..standings.len()).filter(|&chain| standings[chain] == Standing::Level).collect();
        for (chain, &standing) in standings.iter().enumerate() {
            if standing == Standing::Stuck && self.settings.restarts {
                let leader = leaders[chain % leaders.len()];
                let row = window.rows() / 2 * window.dimension;
                self.chains[chain].move_to(&window.traces[leader].positions[row..row + window.dimension])?;
                self.chains[chain].step_size = step_sizes[leader];
                self.course.tuning.restarts.push(Restart { chain, iteration: self.course.tuning.iterations });
            }
        }
        let mut each = standings.iter();
        window.traces.retain(|_| each.next() == Some(&Standing::Level));
        Ok(leaders.len() == standings.len())
    }

    /// Returns its last window.
    fn learn_step_size(&mut self) -> Result<Option<Window>, Error<D::Error>> {
        self.set_trees(self.settings.max_depth, self.settings.splits_steps);
        self.chains.iter_mut().try_for_each(Chain::guess_step_size)?;
        let (done, mut last) = (self.course.tuning.iterations, None);
        let first_target = self.course.tuning.target_accept;
        let mut higher_targets =
            TARGETS.iter().filter(|&&target| target > first_target && self.settings.target_accept.is_none());
        let mut left = self.settings.warmup.map(|total| total - done);
        while left != Some(0) {
            // A given length is spent in two halves, so that the first can still raise the target.
            let usual = (done / 8).max(30);
            let length = left.map_or(usual, |left| if left >= 2 * usual { left / 2 } else { left });
            left = left.map(|left| left - length);
            let window = self.explore(length)?;
            let mut step_sizes: Vec<f64> = self.chains.iter().map(|chain| chain.step_size).collect();
            step_size::pool(&mut step_sizes);
            self.chains.iter_mut().zip(step_sizes).for_each(|(chain, step_size)| chain.step_size = step_size);
            let diverged = left != Some(0) && window.traces.iter().any(|trace| trace.divergences > 0);
            last = Some(window);
            match if diverged { higher_targets.next() } else { None } {
                Some(&target) => self.course.tuning.target_accept = target,
                None if left.is_none() => break,
                None => {}
            }
        }
        Ok(last)
    }

    fn explore(&mut self, length: usize) -> Result<Window, Error<D::Error>> {
        let (dimension, target) = (self.dimension(), self.course.tuning.target_accept);
        let rows = (WINDOW_VALUES / (2 * dimension * self.chains.len())).clamp(SHORTEST_WINDOW, MOST_ROWS);
        let stride = length.div_ceil(rows);
        let traces = each_chain(self.chains, |_, chain| chain.explore(length, stride, target))?;
        self.course.tuning.iterations += length;
        Ok(Window { dimension, length, stride, traces })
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
