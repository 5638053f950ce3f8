//! Learns each group's layer from warmup draws, and keeps it if it makes the posterior rounder.

use ppl_math::hierarchy::{Group, Hierarchy};

use super::formulas::Tape;
use super::layer::Layer;
use super::regression::{DRAWS_PER_COEFFICIENT, Regression};
use crate::window::{Moments, Trace, Window};

/// The regressions use at most this many draws.
const MAX_DRAWS: usize = 512;
const MAX_ANCHORS: usize = 16;
/// A coordinate less entangled than this is not worth anchoring to.
const ANCHOR_ENTANGLEMENT: f64 = 1.3;
/// How far a layer, or a coupling of its elements, must lower the log of the entanglement to be worth its time.
const WORTHWHILE_GAIN: f64 = 0.3;

/// The window is as written. The last group goes first, so that each is learnt with the pull of the
/// later ones already averaged out.
pub fn layers(tape: &mut Tape, window: &Window) -> Vec<Layer> {
    let hierarchy = tape.hierarchy.clone();
    let mut draws = Draws::from(window);
    let mut layers = Vec::new();
    for (number, group) in hierarchy.groups.iter().enumerate().rev() {
        let mut entanglement = draws.entanglement();
        let anchors = anchors(&hierarchy, number, &entanglement, draws.count());
        let regression = Regression::new(tape, group, anchors, &draws);
        let mut best = None;
        let coupled = regression.in_basis().or_else(|| regression.in_sequence());
        for evidence in [regression.by_element()].into_iter().chain(coupled) {
            let mut layer = Layer::new(&hierarchy, group, evidence);
            let converted = draws.clone().entered(&mut layer, tape);
            let after = converted.entanglement();
            let gain = gain(group, &entanglement, &after);
            if gain > WORTHWHILE_GAIN {
                (best, entanglement) = (Some((layer, converted)), after);
            }
        }
        if let Some((layer, converted)) = best {
            layers.push(layer);
            draws = converted;
        }
    }
    layers.reverse();
    layers
}

/// The fall in log entanglement: the mean over the group's elements, plus the sum over the other coordinates.
/// It is NaN if the conversion failed anywhere.
fn gain(group: &Group, before: &[f64], after: &[f64]) -> f64 {
    let falls: Vec<f64> = before.iter().zip(after).map(|(before, after)| (before / after).ln()).collect();
    let own: f64 = group.elements.iter().map(|element| falls[element.coordinate as usize]).sum();
    falls.iter().sum::<f64>() - own + own / group.elements.len() as f64
}

/// The most entangled values that are settled before group `number`, apart from those that make its scales.
fn anchors(hierarchy: &Hierarchy, number: usize, entanglement: &[f64], draws: usize) -> Vec<u32> {
    let mut values: Vec<Option<u32>> = (0..hierarchy.dimension as u32).map(Some).collect();
    for (other, group) in hierarchy.groups.iter().enumerate() {
        for element in &group.elements {
            values[element.coordinate as usize] = (other < number).then_some(element.effect);
        }
    }
    hierarchy.scale_inputs().into_iter().for_each(|input| values[input] = None);
    let ranked = entanglement.iter().zip(values).filter_map(|(&entanglement, value)| Some((entanglement, value?)));
    let mut ranked: Vec<_> = ranked.filter(|entry| entry.0 > ANCHOR_ENTANGLEMENT).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let most = MAX_ANCHORS.min((draws / DRAWS_PER_COEFFICIENT).saturating_sub(2));
    ranked.into_iter().take(most).map(|entry| entry.1).collect()
}

/// Tables with a row for each draw.
#[derive(Clone)]
pub struct Draws {
    pub dimension: usize,
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
}

impl Draws {
    fn from(window: &Window) -> Self {
        let (dimension, stride) = (window.dimension, (window.rows() * window.traces.len()).div_ceil(MAX_DRAWS));
        let thinned = |table: fn(&Trace) -> &[f64]| {
            let rows = window.traces.iter().flat_map(|trace| table(trace).chunks(dimension));
            rows.step_by(stride).collect::<Vec<_>>().concat()
        };
        Self { dimension, positions: thinned(|trace| &trace.positions), gradients: thinned(|trace| &trace.gradients) }
    }

    fn entered(mut self, layer: &mut Layer, tape: &mut Tape) -> Self {
        let rows = self.positions.chunks_mut(self.dimension).zip(self.gradients.chunks_mut(self.dimension));
        for (position, gradient) in rows {
            layer.enter(tape, position, gradient);
        }
        self
    }

    pub fn count(&self) -> usize {
        self.positions.len() / self.dimension
    }

    /// For each coordinate, the variance of its draws times that of its gradients. It is 1 for an independent normal,
    /// and otherwise about the square of how much wider the coordinate is than it looks from any one point.
    fn entanglement(&self) -> Vec<f64> {
        let [draws, gradients] = [&self.positions, &self.gradients].map(|table| Moments::of(table, self.dimension));
        let products = draws.variances.iter().zip(&gradients.variances).map(|(draws, gradients)| draws * gradients);
        // A mean is NaN if any entry is not finite.
        let is_finite = draws.means.iter().chain(&gradients.means).all(|mean| mean.is_finite());
        products.map(|product| if is_finite { product.clamp(1.0, f64::MAX) } else { f64::NAN }).collect()
    }
}
