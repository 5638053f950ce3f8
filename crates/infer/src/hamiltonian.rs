//! Phase space, and all the vector arithmetic of a trajectory.
//!
//! Momenta are kept whitened: they are standard normal, and the metric appears only in the leapfrog step.
//! Vectors are padded with zeros to blocks of four, and nothing is fused into a multiply-add, so every
//! instruction set rounds alike.

use fearless_simd::{Level, dispatch, f64x4, prelude::*};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::{Density, Rng};

type Block = [f64; 4];

pub(crate) struct Hamiltonian<D> {
    pub density: D,
    pub evaluations: u64,
    /// The square root of the inverse metric's diagonal.
    scales: Vec<Block>,
    level: Level,
}

impl<D: Density> Hamiltonian<D> {
    pub fn new(density: D) -> Self {
        let scales = vec![[1.0; 4]; density.dimension().div_ceil(4)];
        Self { density, evaluations: 0, scales, level: Level::new() }
    }

    /// Steps from `from` into `to`, backwards in time if `step` is negative.
    /// Returns whether those two states already make a U-turn.
    #[inline]
    pub fn leapfrog(&mut self, from: &State, to: &mut State, step: f64) -> Result<bool, D::Error> {
        dispatch!(self.level, simd => kick_and_drift(simd, &self.scales, from, to, step));
        self.evaluate(to)?;
        let overlap = dispatch!(self.level, simd => final_kick(simd, &self.scales, from, to, step));
        Ok(2.0 * from.kinetic_energy.min(to.kinetic_energy) + overlap <= 0.0)
    }

    /// Whether two adjacent stretches, given by their ends in the order of travel, make a U-turn: as a whole, or
    /// either one with the nearest state of the other. `direction` is the sign of time along that order.
    #[inline]
    pub fn turns(&self, ends: [&State; 4], direction: f64) -> bool {
        dispatch!(self.level, simd => turns(simd, ends, direction))
    }

    #[inline]
    pub fn evaluate(&mut self, state: &mut State) -> Result<(), D::Error> {
        self.evaluations += 1;
        let position = &state.position.as_flattened()[..state.dimension];
        state.log_density =
            self.density.evaluate(position, &mut state.gradient.as_flattened_mut()[..state.dimension])?;
        Ok(())
    }

    pub fn scales_mut(&mut self) -> &mut [f64] {
        &mut self.scales.as_flattened_mut()[..self.density.dimension()]
    }
}

#[derive(Clone)]
pub(crate) struct State {
    dimension: usize,
    position: Vec<Block>,
    gradient: Vec<Block>,
    momentum: Vec<Block>,
    /// Twice the trapezoid sum of momenta from the trajectory's start. The momenta from state `a` to a later
    /// state `b` sum to `(b.travel - a.travel + a.momentum + b.momentum) / 2`, so subtrees keep no sums.
    travel: Vec<Block>,
    pub log_density: f64,
    kinetic_energy: f64,
}

impl State {
    pub fn new(dimension: usize) -> Self {
        let [position, gradient, momentum, travel] = std::array::from_fn(|_| vec![[0.0; 4]; dimension.div_ceil(4)]);
        Self { dimension, position, gradient, momentum, travel, log_density: 0.0, kinetic_energy: 0.0 }
    }

    #[inline]
    pub fn position(&self) -> &[f64] {
        &self.position.as_flattened()[..self.dimension]
    }

    pub fn position_mut(&mut self) -> &mut [f64] {
        &mut self.position.as_flattened_mut()[..self.dimension]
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
fn kick_and_drift<S: Simd>(simd: S, scales: &[Block], from: &State, to: &mut State, step: f64) {
    let blocks = scales.len();
    let (position, gradient, momentum) = (&from.position[..blocks], &from.gradient[..blocks], &from.momentum[..blocks]);
    let (new_position, new_momentum) = (&mut to.position[..blocks], &mut to.momentum[..blocks]);
    for i in 0..blocks {
        let stride = load(simd, &scales[i]) * step;
        let halfway = load(simd, &momentum[i]) + stride * 0.5 * load(simd, &gradient[i]);
        halfway.store_array(&mut new_momentum[i]);
        (load(simd, &position[i]) + stride * halfway).store_array(&mut new_position[i]);
    }
}

/// Completes `to`, and returns the inner product of the two states' momenta.
#[inline(always)]
fn final_kick<S: Simd>(simd: S, scales: &[Block], from: &State, to: &mut State, step: f64) -> f64 {
    let blocks = scales.len();
    let (old_momentum, old_travel) = (&from.momentum[..blocks], &from.travel[..blocks]);
    let (gradient, momentum, travel) = (&to.gradient[..blocks], &mut to.momentum[..blocks], &mut to.travel[..blocks]);
    let direction = 1f64.copysign(step);
    let [mut squares, mut overlap] = [f64x4::splat(simd, 0.0); 2];
    for i in 0..blocks {
        let old = load(simd, &old_momentum[i]);
        let new = load(simd, &momentum[i]) + load(simd, &scales[i]) * step * 0.5 * load(simd, &gradient[i]);
        new.store_array(&mut momentum[i]);
        (load(simd, &old_travel[i]) + (old + new) * direction).store_array(&mut travel[i]);
        squares += new * new;
        overlap += old * new;
    }
    to.kinetic_energy = 0.5 * total(squares);
    total(overlap)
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

#[inline(always)]
fn load<S: Simd>(simd: S, block: &Block) -> f64x4<S> {
    f64x4::load_array_ref(simd, block)
}

#[inline(always)]
fn total<S: Simd>(lanes: f64x4<S>) -> f64 {
    let [a, b, c, d] = lanes.to_array();
    (a + c) + (b + d)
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
            hamiltonian.scales_mut().fill_with(|| rng.random_range(0.5..1.0));
            let mut path = vec![State::new(dimension); 2 * half];
            path[0].position_mut().fill_with(|| rng.random_range(-1.5..1.5));
            path[0].refresh_momentum(&mut rng);
            hamiltonian.evaluate(&mut path[0]).unwrap();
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
