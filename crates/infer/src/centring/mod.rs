//! Automatic non-centring: a change of coordinates that takes the funnels out of a hierarchy. See `docs/centring.md`.

mod formulas;
mod layer;
mod learn;
mod regression;
mod series;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ppl_math::hierarchy::Hierarchy;

use crate::Density;
use crate::window::Window;
use formulas::Tape;
pub(crate) use layer::Evidence;
use layer::Layer;

/// A start that is more standard deviations than this from its prior's location leaves a chain unable to move.
const FURTHEST_START: f64 = 1e3;

/// A density in the sampler's coordinates.
pub(crate) struct Recentred<D> {
    pub written: D,
    pub centring: Centring,
}

impl<D: Density> Density for Recentred<D> {
    type Error = D::Error;

    fn dimension(&self) -> usize {
        self.written.dimension()
    }

    fn cost(&self) -> f64 {
        self.written.cost() + self.centring.layers.iter().map(Layer::cost).sum::<f64>()
    }

    fn select_batch(&mut self, batch: Option<usize>) {
        self.written.select_batch(batch);
    }

    #[inline]
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, D::Error> {
        if self.centring.layers.is_empty() {
            return self.written.evaluate(position, gradient);
        }
        let log_jacobian = self.centring.forward(position);
        let Centring { layers, tape } = &mut self.centring;
        let (position, slopes) = tape.coordinates();
        let log_density = self.written.evaluate(position, slopes)?;
        layers.iter_mut().rev().for_each(|layer| layer.pull_back(tape));
        gradient.copy_from_slice(tape.coordinates().1);
        Ok(log_density + log_jacobian)
    }
}

/// A triangular map from the *sampler's* coordinates to those of the density as *written*. The default is the identity.
/// It holds working memory, so each chain needs its own copy.
#[derive(Clone, Default)]
pub(crate) struct Centring {
    /// In the order of their groups. Groups that are best as written have none.
    layers: Vec<Layer>,
    tape: Tape,
}

impl Centring {
    /// Where warmup starts. No group but a series is centred, because the density of a centred one peaks deep in its funnel.
    pub fn initial(hierarchy: &Arc<Hierarchy>) -> Self {
        let centred = hierarchy.groups.iter().filter(|group| group.is_centred && group.links.is_empty());
        Self::from_evidence(hierarchy, centred.map(|group| Evidence::none(group.clone(), Vec::new())))
    }

    pub fn from_evidence(hierarchy: &Arc<Hierarchy>, evidence: impl Iterator<Item = Evidence>) -> Self {
        Self { layers: evidence.map(|evidence| Layer::new(hierarchy, evidence)).collect(), tape: Tape::new(hierarchy) }
    }

    /// All that has been learnt.
    pub fn evidence(&self) -> Vec<Evidence> {
        self.layers.iter().map(|layer| layer.evidence.clone()).collect()
    }

    /// Learns new coordinates from `window`, and converts it and `points` to them.
    pub fn learn(&mut self, window: &mut Window, points: &mut [Vec<f64>]) {
        self.learn_keeping(window, points, learn::WORTHWHILE_GAIN);
    }

    /// The same, where a group leaves its written form if that lowers the log of its entanglement by `least_gain`.
    pub fn learn_keeping(&mut self, window: &mut Window, points: &mut [Vec<f64>], least_gain: f64) {
        if self.tape.hierarchy.groups.is_empty() {
            return;
        }
        self.convert(window, points, Self::leave);
        self.layers = learn::layers(&mut self.tape, window, &self.layers, least_gain);
        let mut gradient = vec![0.0; window.dimension];
        if !points.iter().all(|point| self.enter(&mut point.clone(), &mut gradient).is_finite()) {
            self.layers.clear();
        }
        self.convert(window, points, Self::enter);
    }

    /// The point of the sampler that has the written values `given`, and is like `filled` where they are NaN.
    /// If a given scale is too small for a chain to leave, it is raised.
    pub fn start(&mut self, given: &[f64], mut filled: Vec<f64>) -> Vec<f64> {
        let hierarchy = self.tape.hierarchy.clone();
        if self.layers.is_empty() || given.iter().all(|value| value.is_nan()) {
            return filled;
        }
        let (mut given, scale_inputs) = (given.to_vec(), hierarchy.scale_inputs());
        let (mut best, mut nearest) = (filled.clone(), f64::INFINITY);
        for _ in 0..f64::MAX_EXP.ilog2() {
            let written = self.written(&filled).0.iter().zip(&given);
            let mut point = Vec::from_iter(written.map(|(&drawn, &given)| if given.is_nan() { drawn } else { given }));
            let is_finite = self.enter(&mut point, &mut vec![0.0; given.len()]).is_finite();
            let elements = hierarchy.groups.iter().flat_map(|group| &group.elements);
            let distance = elements.map(|element| point[element.coordinate as usize].abs()).fold(0.0, f64::max);
            if is_finite && distance < nearest {
                (best, nearest) = (point, distance);
            }
            if nearest <= FURTHEST_START {
                break;
            }
            for &input in &scale_inputs {
                filled[input] /= 2.0;
                given[input] /= 2.0;
            }
        }
        best
    }

    /// A point of the sampler as written, and the log of the Jacobian determinant that its density includes.
    pub fn written<'a>(&'a mut self, position: &'a [f64]) -> (&'a [f64], f64) {
        if self.layers.is_empty() {
            return (position, 0.0);
        }
        let log_jacobian = self.forward(position);
        (self.tape.coordinates().0, log_jacobian)
    }

    /// Converts a point and its gradient to the sampler's coordinates. Gives what that adds to the log density.
    fn enter(&mut self, position: &mut [f64], gradient: &mut [f64]) -> f64 {
        self.layers.iter_mut().rev().map(|layer| layer.enter(&mut self.tape, position, gradient)).sum()
    }

    /// The inverse of [`Self::enter`].
    fn leave(&mut self, position: &mut [f64], gradient: &mut [f64]) -> f64 {
        self.layers.iter_mut().map(|layer| layer.leave(&mut self.tape, position, gradient)).sum()
    }

    fn convert(
        &mut self,
        window: &mut Window,
        points: &mut [Vec<f64>],
        way: fn(&mut Self, &mut [f64], &mut [f64]) -> f64,
    ) {
        let dimension = window.dimension;
        for trace in &mut window.traces {
            let draws = trace.positions.chunks_mut(dimension).zip(trace.gradients.chunks_mut(dimension));
            for ((position, gradient), log_density) in draws.zip(&mut trace.log_densities) {
                *log_density += way(self, position, gradient);
            }
        }
        for point in points {
            way(self, point, &mut vec![0.0; dimension]);
        }
    }

    /// Leaves the written coordinates on the tape, and gives the log of the Jacobian determinant.
    fn forward(&mut self, position: &[f64]) -> f64 {
        self.tape.coordinates().0.copy_from_slice(position);
        self.layers.iter_mut().map(|layer| layer.forward(&mut self.tape)).sum()
    }
}
