//! Climbs a log density by limited-memory BFGS, one step at a time, so that callers see the whole path.

use std::collections::VecDeque;

use crate::Density;

const SUFFICIENT_GAIN: f64 = 1e-4;
const SUFFICIENT_FLATTENING: f64 = 0.9;
const MOST_TRIALS: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub position: Vec<f64>,
    pub gradient: Vec<f64>,
    pub log_density: f64,
}

impl Point {
    /// Evaluates `density` once. A rejected point is `None`.
    pub fn at<D: Density>(density: &mut D, position: Vec<f64>) -> Result<Option<Self>, D::Error> {
        let mut gradient = vec![0.0; position.len()];
        let log_density = density.evaluate(&position, &mut gradient)?;
        let is_finite = log_density.is_finite() && gradient.iter().all(|slope| slope.is_finite());
        Ok(is_finite.then_some(Self { position, gradient, log_density }))
    }
}

pub struct Lbfgs {
    current: Point,
    /// The latest steps, oldest first.
    pairs: VecDeque<Pair>,
    memory: usize,
    variances: Vec<f64>,
    evaluations: u64,
}

/// A step, and the fall in the gradient over it.
struct Pair {
    step: Vec<f64>,
    fall: Vec<f64>,
    curvature: f64,
}

impl Lbfgs {
    /// `memory` is the number of steps that shape the next.
    pub fn new(start: Point, memory: usize) -> Self {
        let variances = vec![1.0; start.position.len()];
        Self { current: start, pairs: VecDeque::new(), memory, variances, evaluations: 0 }
    }

    /// Moves to a higher point and returns it, or `None` if the line search finds none.
    pub fn step<D: Density>(&mut self, density: &mut D) -> Result<Option<&Point>, D::Error> {
        let Some(next) = self.line_search(density, &self.solve(&self.current.gradient))? else { return Ok(None) };
        let step = moved(&next.position, -1.0, &self.current.position);
        let fall = moved(&self.current.gradient, -1.0, &next.gradient);
        self.remember(Pair { curvature: dot(&step, &fall), step, fall });
        self.current = next;
        Ok(Some(&self.current))
    }

    pub fn current(&self) -> &Point {
        &self.current
    }

    /// A diagonal estimate of the inverse of the negated Hessian.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }

    /// Those of all steps so far. The start's is not among them.
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// The steps that are remembered, each with the fall in the gradient over it.
    pub fn pairs(&self) -> impl Iterator<Item = (&[f64], &[f64])> {
        self.pairs.iter().map(|pair| (&pair.step[..], &pair.fall[..]))
    }

    /// The estimated inverse of the negated Hessian, times `gradient`.
    /// This is the two-loop recursion: Nocedal and Wright, "Numerical Optimization", algorithm 7.4.
    pub fn solve(&self, gradient: &[f64]) -> Vec<f64> {
        let mut direction = gradient.to_vec();
        let mut weights = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            let weight = dot(&pair.step, &direction) / pair.curvature;
            add_scaled(&mut direction, -weight, &pair.fall);
            weights.push(weight);
        }
        direction.iter_mut().zip(&self.variances).for_each(|(value, variance)| *value *= variance);
        for (pair, weight) in self.pairs.iter().zip(weights.iter().rev()) {
            let correction = weight - dot(&pair.fall, &direction) / pair.curvature;
            add_scaled(&mut direction, correction, &pair.step);
        }
        direction
    }

    /// Brackets a point that meets the weak Wolfe conditions. Failing that, any with sufficient gain will do.
    fn line_search<D: Density>(&mut self, density: &mut D, direction: &[f64]) -> Result<Option<Point>, D::Error> {
        let slope = dot(&self.current.gradient, direction);
        if slope.is_nan() || slope <= 0.0 {
            return Ok(None);
        }
        let longest = direction.iter().fold(1.0, |longest, value| value.abs().max(longest));
        let mut length = if self.pairs.is_empty() { longest.recip() } else { 1.0 };
        let (mut short, mut long, mut best) = (0.0, f64::INFINITY, None);
        for _ in 0..MOST_TRIALS {
            self.evaluations += 1;
            let trial = Point::at(density, moved(&self.current.position, length, direction))?;
            let gain = trial.as_ref().map_or(f64::NEG_INFINITY, |trial| trial.log_density - self.current.log_density);
            match trial.filter(|_| gain > SUFFICIENT_GAIN * length * slope) {
                Some(trial) if dot(&trial.gradient, direction) <= SUFFICIENT_FLATTENING * slope || long.is_finite() => {
                    return Ok(Some(trial));
                }
                Some(trial) => (short, best, length) = (length, Some(trial), 4.0 * length),
                None => {
                    // The top of the parabola through what is known.
                    let share = 0.5 * slope * length / (slope * length - gain);
                    long = length;
                    length = short + (long - short) * if share > 0.1 { share.min(0.5) } else { 0.1 };
                }
            }
        }
        Ok(best)
    }

    /// Also updates the diagonal, by equation 4.9 of Gilbert and Lemaréchal (1989).
    fn remember(&mut self, pair: Pair) {
        let Pair { step, fall, curvature } = &pair;
        let fall_norm: f64 = fall.iter().zip(&self.variances).map(|(fall, variance)| fall * fall * variance).sum();
        let step_norm: f64 = step.iter().zip(&self.variances).map(|(step, variance)| step * step / variance).sum();
        if !(*curvature > 1e-12 * fall_norm.sqrt() * step_norm.sqrt() && curvature.is_finite()) {
            return;
        }
        for ((variance, step), fall) in self.variances.iter_mut().zip(step).zip(fall) {
            let kept = (1.0 - step * step / *variance / step_norm).max(0.0);
            let updated = curvature / (fall_norm / *variance * kept + fall * fall);
            if updated.is_normal() {
                *variance = updated;
            }
        }
        self.pairs.push_back(pair);
        if self.pairs.len() > self.memory {
            self.pairs.pop_front();
        }
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

fn add_scaled(sum: &mut [f64], weight: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += weight * term);
}

fn moved(start: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    let mut end = start.to_vec();
    add_scaled(&mut end, length, direction);
    end
}
