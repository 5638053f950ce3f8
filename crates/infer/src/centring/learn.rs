//! Learns each group's layer from warmup draws, and keeps it if it makes the posterior rounder.

use ppl_math::hierarchy::{Element, Group, Hierarchy};

use super::formulas::Tape;
use super::layer::Layer;
use super::regression::Regression;
use crate::window::{Moments, Trace, Window};

/// The regressions use fewer than twice this many draws.
const ENOUGH_DRAWS: usize = 400;
const MAX_ANCHORS: usize = 16;
const DRAWS_PER_ANCHOR: usize = 6;
/// Elements that are less entangled than this are not worth coupling.
const COUPLING_ENTANGLEMENT: f64 = 2.0;
/// A coordinate less entangled than this is not worth anchoring to.
const ANCHOR_ENTANGLEMENT: f64 = 1.3;
/// How far a layer, or a coupling of its elements, must lower the log of the entanglement to be worth its time.
pub const WORTHWHILE_GAIN: f64 = 0.3;

/// The window is as written. The last group goes first, so that each is learnt with the pull of the
/// later ones already averaged out.
pub fn layers(tape: &mut Tape, window: &Window, previous: &[Layer], least_gain: f64) -> Vec<Layer> {
    let hierarchy = tape.hierarchy.clone();
    let mut draws = Draws::thinned(window);
    let mut layers = Vec::new();
    for (number, group) in hierarchy.groups.iter().enumerate().rev() {
        let anchors = anchors(&hierarchy, number, &draws.entanglement, draws.count());
        let regression = Regression::new(tape, group, anchors, &draws);
        let mut choice = Choice { group, as_written: &draws, best: None };
        choice.consider(tape, Layer::new(&hierarchy, regression.by_element()), least_gain);
        let is_tangled = |it: &Element| choice.entanglement()[it.coordinate as usize] > COUPLING_ENTANGLEMENT;
        if group.elements.iter().any(is_tangled) {
            // A window can mislead, so what has worked so far gets a hearing too.
            let earlier = previous.iter().filter(|layer| layer.belongs_to(group)).cloned();
            let coupled = regression.coupled().map(|evidence| Layer::new(&hierarchy, evidence));
            coupled.into_iter().chain(earlier).for_each(|layer| choice.consider(tape, layer, WORTHWHILE_GAIN));
        }
        if let Some((layer, converted)) = choice.best {
            layers.push(layer);
            draws = converted;
        }
    }
    layers.reverse();
    layers
}

struct Choice<'a> {
    group: &'a Group,
    as_written: &'a Draws,
    best: Option<(Layer, Draws)>,
}

impl Choice<'_> {
    fn entanglement(&self) -> &[f64] {
        &self.best.as_ref().map_or(self.as_written, |best| &best.1).entanglement
    }

    /// The gain is the fall in log entanglement: its mean over the group's elements, plus its sum over the other
    /// coordinates. It is NaN if the conversion failed anywhere.
    fn consider(&mut self, tape: &mut Tape, mut layer: Layer, least_gain: f64) {
        let converted = self.as_written.entered(&mut layer, tape);
        let pairs = self.entanglement().iter().zip(&converted.entanglement);
        let falls = Vec::from_iter(pairs.map(|(before, after)| (before / after).ln()));
        let own: f64 = self.group.elements.iter().map(|element| falls[element.coordinate as usize]).sum();
        let gain = falls.iter().sum::<f64>() - own + own / self.group.elements.len() as f64;
        if gain > least_gain {
            self.best = Some((layer, converted));
        }
    }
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
    let most = MAX_ANCHORS.min((draws / DRAWS_PER_ANCHOR).saturating_sub(2));
    ranked.into_iter().take(most).map(|entry| entry.1).collect()
}

/// Tables with a row for each draw.
pub struct Draws {
    pub dimension: usize,
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    /// For each coordinate, the variance of its draws times that of its gradients. It is 1 for an independent normal,
    /// and otherwise about the square of how much wider the coordinate is than it looks from any one point.
    entanglement: Vec<f64>,
}

impl Draws {
    fn new(dimension: usize, positions: Vec<f64>, gradients: Vec<f64>) -> Self {
        let [draws, slopes] = [&positions, &gradients].map(|table| Moments::of(table, dimension));
        let products = draws.variances.iter().zip(&slopes.variances).map(|(draws, slopes)| draws * slopes);
        let is_finite = draws.means.iter().chain(&slopes.means).all(|mean| mean.is_finite());
        let entanglement = products.map(|product| if is_finite { product.clamp(1.0, f64::MAX) } else { f64::NAN });
        Self { dimension, positions, gradients, entanglement: entanglement.collect() }
    }

    fn thinned(window: &Window) -> Self {
        let (dimension, stride) = (window.dimension, (window.rows() * window.traces.len() / ENOUGH_DRAWS).max(1));
        let thinned = |table: fn(&Trace) -> &[f64]| {
            let rows = window.traces.iter().flat_map(|trace| table(trace).chunks(dimension));
            rows.step_by(stride).collect::<Vec<_>>().concat()
        };
        Self::new(dimension, thinned(|trace| &trace.positions), thinned(|trace| &trace.gradients))
    }

    fn entered(&self, layer: &mut Layer, tape: &mut Tape) -> Self {
        let (mut positions, mut gradients) = (self.positions.clone(), self.gradients.clone());
        for (position, gradient) in positions.chunks_mut(self.dimension).zip(gradients.chunks_mut(self.dimension)) {
            layer.enter(tape, position, gradient);
        }
        Self::new(self.dimension, positions, gradients)
    }

    pub fn count(&self) -> usize {
        self.positions.len() / self.dimension
    }
}
