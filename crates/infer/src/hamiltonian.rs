//! Phase space, and the steps of a trajectory through it.
//!
//! Momenta are kept whitened: they are standard normal, and the metric appears only in the leapfrog step.
//! Vectors are padded with zeros to blocks of four.

use std::sync::Arc;

use fearless_simd::{Level, dispatch, f64x4, prelude::*};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::metric::{Block, Metric, load, total};
use crate::{Density, Rng};

/// A step whose energy varies by more than this is split.
const TOLERANCE: f64 = 3.0;
const MOST_HALVINGS: u32 = 10;
/// A rejected point that this many halvings do not avoid is a wall.
const HALVINGS_AT_A_WALL: u32 = 3;

pub(crate) struct Hamiltonian<D> {
    pub density: D,
    pub evaluations: u64,
    pub metric: Arc<Metric>,
    scratch: Vec<Block>,
    /// Where split steps are tried.
    spares: Vec<State>,
    level: Level,
}

/// How a step that was too coarse has been mended.
pub(crate) enum Split {
    Done {
        turns: bool,
    },
    /// The way back would be split differently, so the trajectory must end before this step.
    Irreversible,
    Divergent,
}

enum Search {
    Found { halvings: u32 },
    Wall,
    Exhausted,
}

impl<D: Density> Hamiltonian<D> {
    pub fn new(density: D) -> Self {
        let dimension = density.dimension();
        let (metric, scratch) = (Metric::diagonal(&vec![1.0; dimension]).into(), vec![[0.0; 4]; dimension.div_ceil(4)]);
        Self { density, evaluations: 0, metric, scratch, spares: Vec::new(), level: Level::new() }
    }

    /// Steps from `from` into `to`, backwards in time if `step` is negative.
    /// Returns whether those two states already make a U-turn.
    #[inline]
    pub fn leapfrog(&mut self, from: &State, to: &mut State, step: f64) -> Result<bool, D::Error> {
        dispatch!(self.level, simd => kick_and_drift(simd, &self.metric, &mut self.scratch, from, to, step));
        self.evaluate(to)?;
        Ok(dispatch!(self.level, simd => {
            self.metric.force(simd, &to.gradient, &mut self.scratch, &mut to.force);
            final_kick(simd, from, to, step)
        }))
    }

    /// Takes a step again in 2, 4, 8, ... parts, as few as hold the energy steady. This is the deterministic
    /// within-orbit adaptation of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu).
    #[cold]
    pub fn split(&mut self, from: &State, to: &mut State, step: f64) -> Result<Split, D::Error> {
        let mut spares = std::mem::take(&mut self.spares);
        spares.resize_with(2, || from.clone());
        let [spare, back] = &mut spares[..] else { unreachable!("there are two spares") };
        let split = match self.search(from, to, spare, step, 1..MOST_HALVINGS + 1)? {
            Search::Found { halvings } => match self.search(to, back, spare, -step, 0..halvings)? {
                // A kick of no length only links the two states.
                Search::Exhausted => Split::Done {
                    turns: dispatch!(self.level, simd => final_kick(simd, from, to, 0f64.copysign(step))),
                },
                _ => Split::Irreversible,
            },
            _ => Split::Divergent,
        };
        self.spares = spares;
        Ok(split)
    }

    /// Finds the fewest `halvings` that take `from` steadily to `to`.
    fn search(
        &mut self,
        from: &State,
        to: &mut State,
        spare: &mut State,
        step: f64,
        halvings: std::ops::Range<u32>,
    ) -> Result<Search, D::Error> {
        'finer: for halvings in halvings {
            let (mut least, mut greatest) = (from.energy(), from.energy());
            for part in 0..1 << halvings {
                std::mem::swap(to, spare);
                self.leapfrog(if part == 0 { from } else { spare }, to, step / f64::from(1 << halvings))?;
                (least, greatest) = (least.min(to.energy()), greatest.max(to.energy()));
                if greatest.is_infinite() && halvings >= HALVINGS_AT_A_WALL {
                    return Ok(Search::Wall);
                } else if !is_steady(least, greatest) {
                    continue 'finer;
                }
            }
            return Ok(Search::Found { halvings });
        }
        Ok(Search::Exhausted)
    }

    /// Whether two adjacent stretches, given by their ends in the order of travel, make a U-turn: as a whole, or
    /// either one with the nearest state of the other. `direction` is the sign of time along that order.
    #[inline]
    pub fn turns(&self, ends: [&State; 4], direction: f64) -> bool {
        dispatch!(self.level, simd => turns(simd, ends, direction))
    }

    /// Puts `state` at `position`, under the present density and metric.
    pub fn place(&mut self, state: &mut State, position: &[f64]) -> Result<(), D::Error> {
        state.position.as_flattened_mut()[..state.dimension].copy_from_slice(position);
        self.evaluate(state)?;
        dispatch!(self.level, simd => self.metric.force(simd, &state.gradient, &mut self.scratch, &mut state.force));
        Ok(())
    }

    #[inline]
    fn evaluate(&mut self, state: &mut State) -> Result<(), D::Error> {
        self.evaluations += 1;
        let position = &state.position.as_flattened()[..state.dimension];
        state.log_density =
            self.density.evaluate(position, &mut state.gradient.as_flattened_mut()[..state.dimension])?;
        Ok(())
    }
}

#[inline]
pub(crate) fn is_steady(energy: f64, other: f64) -> bool {
    (energy - other).abs() <= TOLERANCE
}

#[derive(Clone)]
pub(crate) struct State {
    dimension: usize,
    position: Vec<Block>,
    gradient: Vec<Block>,
    /// The whitened gradient.
    force: Vec<Block>,
    momentum: Vec<Block>,
    /// Twice the trapezoid sum of momenta from the trajectory's start. The momenta from state `a` to a later
    /// state `b` sum to `(b.travel - a.travel + a.momentum + b.momentum) / 2`, so subtrees keep no sums.
    travel: Vec<Block>,
    pub log_density: f64,
    kinetic_energy: f64,
}

impl State {
    pub fn new(dimension: usize) -> Self {
        let [position, gradient, force, momentum, travel] =
            std::array::from_fn(|_| vec![[0.0; 4]; dimension.div_ceil(4)]);
        Self { dimension, position, gradient, force, momentum, travel, log_density: 0.0, kinetic_energy: 0.0 }
    }

    #[inline]
    pub fn position(&self) -> &[f64] {
        &self.position.as_flattened()[..self.dimension]
    }

    #[inline]
    pub fn gradient(&self) -> &[f64] {
        &self.gradient.as_flattened()[..self.dimension]
    }

    /// Infinite at a rejected point. A gradient that is not finite shows in the kinetic energy.
    #[inline]
    pub fn energy(&self) -> f64 {
        let energy = self.kinetic_energy - self.log_density;
        if energy.is_finite() { energy } else { f64::INFINITY }
    }

    /// Makes this the start of a new trajectory.
    pub fn refresh_momentum(&mut self, rng: &mut Rng) {
        let mut squares = 0.0;
        for momentum in &mut self.momentum.as_flattened_mut()[..self.dimension] {
            *momentum = rng.sample(StandardNormal);
            squares += *momentum * *momentum;
        }
        self.kinetic_energy = 0.5 * squares;
        self.travel.fill([0.0; 4]);
    }
}

#[inline(always)]
fn kick_and_drift<S: Simd>(simd: S, metric: &Metric, scratch: &mut [Block], from: &State, to: &mut State, step: f64) {
    for ((halfway, momentum), force) in to.momentum.iter_mut().zip(&from.momentum).zip(&from.force) {
        (load(simd, momentum) + load(simd, force) * (0.5 * step)).store_array(halfway);
    }
    metric.drift(simd, &from.position, &to.momentum, step, scratch, &mut to.position);
}

/// Completes `to`, and returns whether it makes a U-turn with `from`.
#[inline(always)]
fn final_kick<S: Simd>(simd: S, from: &State, to: &mut State, step: f64) -> bool {
    let blocks = from.momentum.len();
    let (old_momentum, old_travel) = (&from.momentum[..blocks], &from.travel[..blocks]);
    let (force, momentum, travel) = (&to.force[..blocks], &mut to.momentum[..blocks], &mut to.travel[..blocks]);
    let direction = 1f64.copysign(step);
    let [mut squares, mut overlap] = [f64x4::splat(simd, 0.0); 2];
    for i in 0..blocks {
        let old = load(simd, &old_momentum[i]);
        let new = load(simd, &momentum[i]) + load(simd, &force[i]) * (0.5 * step);
        new.store_array(&mut momentum[i]);
        (load(simd, &old_travel[i]) + (old + new) * direction).store_array(&mut travel[i]);
        squares += new * new;
        overlap += old * new;
    }
    to.kinetic_energy = 0.5 * total(squares);
    2.0 * from.kinetic_energy.min(to.kinetic_energy) + total(overlap) <= 0.0
}

/// Betancourt's generalised criterion: a stretch has turned once the momentum at either end opposes their sum.
#[inline(always)]
fn turns<S: Simd>(simd: S, [a, b, c, d]: [&State; 4], direction: f64) -> bool {
    let blocks = a.momentum.len();
    let momenta = [&a.momentum[..blocks], &b.momentum[..blocks], &c.momentum[..blocks], &d.momentum[..blocks]];
    let travels = [&a.travel[..blocks], &b.travel[..blocks], &c.travel[..blocks], &d.travel[..blocks]];
    let mut products = [[f64x4::splat(simd, 0.0); 2]; 3];
    for i in 0..blocks {
        for (products, (first, last)) in products.iter_mut().zip([(0, 3), (0, 2), (1, 3)]) {
            let (start, end) = (load(simd, &momenta[first][i]), load(simd, &momenta[last][i]));
            let sum = (load(simd, &travels[last][i]) - load(simd, &travels[first][i])) * direction + (start + end);
            products[0] += sum * start;
            products[1] += sum * end;
        }
    }
    let mut turned = false;
    for &product in products.as_flattened() {
        turned |= total(product) <= 0.0;
    }
    turned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    struct Quartic(usize);

    impl Density for Quartic {
        type Error = ();

        fn dimension(&self) -> usize {
            self.0
        }

        fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, ()> {
            gradient.iter_mut().zip(position).for_each(|(slope, x)| *slope = -x.powi(3));
            Ok(position.iter().map(|x| -x.powi(4) / 4.0).sum())
        }
    }

    fn turns_by_definition(stretch: &[State]) -> bool {
        let momentum = |state: &State, i: usize| state.momentum.as_flattened()[i];
        [&stretch[0], &stretch[stretch.len() - 1]].iter().any(|end| {
            let terms =
                stretch.iter().flat_map(|state| (0..end.dimension).map(|i| momentum(state, i) * momentum(end, i)));
            terms.sum::<f64>() <= 0.0
        })
    }

    #[test]
    fn wide_u_turn_checks_match_their_definition() {
        let mut rng = Stream::Sampler.rng(1, 0);
        let mut outcomes = [0; 2];
        for case in 0..600 {
            let (dimension, half) = (1 + case % 11, rng.random_range(1..6));
            let step: f64 = rng.random_range(-0.6..0.6);
            let mut hamiltonian = Hamiltonian::new(Quartic(dimension));
            let mut uniform = |low, high| (0..dimension).map(|_| rng.random_range(low..high)).collect::<Vec<f64>>();
            hamiltonian.metric = Metric::diagonal(&uniform(0.5, 1.0)).into();
            let mut path = vec![State::new(dimension); 2 * half];
            hamiltonian.place(&mut path[0], &uniform(-1.5, 1.5)).unwrap();
            path[0].refresh_momentum(&mut rng);
            for i in 1..path.len() {
                let [from, to] = path.get_disjoint_mut([i - 1, i]).unwrap();
                let turned = hamiltonian.leapfrog(from, to, step).unwrap();
                assert_eq!(turned, turns_by_definition(&path[i - 1..=i]));
            }
            let expected = [&path[..], &path[..=half], &path[half - 1..]].into_iter().any(turns_by_definition);
            assert_eq!(hamiltonian.turns([0, half - 1, half, 2 * half - 1].map(|i| &path[i]), step.signum()), expected);
            outcomes[usize::from(expected)] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
    }
}
