//! Warmup: tunes the step size and the diagonal metric from the transitions that it observes.
//!
//! The metric is fitted afresh at the end of each window. Early windows are short, so that a bad start is soon
//! forgotten. The last stretch of warmup keeps the metric and tunes the step size alone.

use crate::Settings;
use crate::hamiltonian::State;
use crate::nuts::Transition;

const SHORTEST_WINDOW: usize = 10;
/// Fewer distinct draws than this say too little, and are carried into the next window.
const FEWEST_DRAWS: f64 = 4.0;
/// The most that a scale grows in one window: a flat stretch of the density suggests no scale at all.
const MAX_GROWTH: f64 = 100.0;

pub(crate) struct Adaptation {
    iteration: usize,
    warmup: usize,
    window_end: usize,
    last_window_end: usize,
    window: Window,
    step_size: DualAverage,
}

impl Adaptation {
    /// Also makes a first guess at the `scales`, from the gradient at `start`.
    pub fn new(settings: &Settings, start: &State, scales: &mut [f64]) -> Self {
        let warmup = settings.warmup;
        let last_window_end = warmup - (warmup / 8).max(25).min(warmup / 2);
        if last_window_end >= SHORTEST_WINDOW {
            for (scale, slope) in scales.iter_mut().zip(start.gradient()) {
                *scale = slope.abs().clamp(1.0, 1e20).sqrt().recip();
            }
        }
        Self {
            iteration: 0,
            warmup,
            window_end: window_end(0, last_window_end),
            last_window_end,
            window: Window::new(scales.len()),
            step_size: DualAverage::new(settings.target_accept, 1.0),
        }
    }

    /// Learns from a transition that ended in `state`, and returns whether it changed the `scales`.
    pub fn observe(&mut self, transition: &Transition, state: &State, scales: &mut [f64]) -> bool {
        self.iteration += 1;
        self.step_size.observe(transition.acceptance);
        if self.iteration > self.last_window_end {
            return false;
        }
        if transition.moved {
            self.window.add(state);
        }
        if self.iteration < self.window_end {
            return false;
        }
        self.window_end = window_end(self.iteration, self.last_window_end);
        self.window.fit(scales)
    }

    pub fn restart_step_size(&mut self, step_size: f64) {
        self.step_size = DualAverage::new(self.step_size.target, step_size);
    }

    pub fn step_size(&self) -> f64 {
        if self.is_finished() { self.step_size.averaged } else { self.step_size.latest }.exp()
    }

    #[inline]
    pub fn is_finished(&self) -> bool {
        self.iteration >= self.warmup
    }
}

fn window_end(start: usize, last_end: usize) -> usize {
    let length = (start / if start < last_end / 3 { 4 } else { 2 }).max(SHORTEST_WINDOW);
    if start + 2 * length > last_end { last_end.max(SHORTEST_WINDOW) } else { start + length }
}

/// Nesterov's dual averaging of the log step size, with the constants of Hoffman and Gelman (2014).
struct DualAverage {
    target: f64,
    centre: f64,
    count: f64,
    shortfall: f64,
    latest: f64,
    averaged: f64,
}

impl DualAverage {
    fn new(target: f64, step_size: f64) -> Self {
        let centre = step_size.ln();
        Self { target, centre, count: 0.0, shortfall: 0.0, latest: centre, averaged: centre }
    }

    fn observe(&mut self, acceptance: f64) {
        self.count += 1.0;
        let root = self.count.sqrt();
        self.shortfall += (self.target - acceptance - self.shortfall) / (self.count + 10.0);
        // The bounds keep the step size positive and finite.
        self.latest = (self.centre - self.shortfall * root / 0.05).clamp(-300.0, 300.0);
        self.averaged += (self.latest - self.averaged) / (root * root.sqrt());
    }
}

/// The draws and gradients since the metric was last fitted.
struct Window {
    count: f64,
    draws: Vec<Moments>,
    gradients: Vec<Moments>,
}

#[derive(Clone, Copy, Default)]
struct Moments {
    mean: f64,
    /// The sum of squared deviations.
    squares: f64,
}

impl Window {
    fn new(dimension: usize) -> Self {
        let zeros = vec![Moments::default(); dimension];
        Self { count: 0.0, draws: zeros.clone(), gradients: zeros }
    }

    fn add(&mut self, state: &State) {
        self.count += 1.0;
        let share = self.count.recip();
        for (moments, values) in [(&mut self.draws, state.position()), (&mut self.gradients, state.gradient())] {
            for (moments, value) in moments.iter_mut().zip(values) {
                let deviation = value - moments.mean;
                moments.mean += deviation * share;
                moments.squares += deviation * (value - moments.mean);
            }
        }
    }

    /// Sets each squared scale to `sd(draws) / sd(gradients)`, which minimises the Fisher divergence from a standard
    /// normal (Seyboldt, Carlson and Carpenter), and empties the window. Returns false if it has too few draws.
    fn fit(&mut self, scales: &mut [f64]) -> bool {
        if self.count < FEWEST_DRAWS {
            return false;
        }
        for ((scale, draws), gradients) in scales.iter_mut().zip(&mut self.draws).zip(&mut self.gradients) {
            let (draws, gradients) = (std::mem::take(draws), std::mem::take(gradients));
            // Gradients average zero over the posterior. Counting one such gradient keeps a constant one,
            // as in an exponential tail, from suggesting an infinite scale.
            let gradient_squares = gradients.squares + gradients.mean * gradients.mean;
            let variance = if gradient_squares > 0.0 {
                (draws.squares / gradient_squares).sqrt()
            } else {
                draws.squares / self.count
            };
            if variance.is_normal() {
                *scale = variance.sqrt().min(*scale * MAX_GROWTH);
            } else if draws.squares == 0.0 {
                // The steps were too small to change this coordinate at all.
                *scale *= MAX_GROWTH;
            }
        }
        self.count = 0.0;
        true
    }
}
