//! Finds a group's [`Evidence`] in draws and their gradients.
//!
//! A gradient less its prior's part is the slope of all that the data says, and is nearly linear in the effect and in
//! a few other values. So a regression finds it from few draws, even before they have reached the posterior.

use nalgebra::{DMatrix, DVector};
use ppl_math::hierarchy::Group;
use ppl_math::wide::{add_scaled, dot};

use super::formulas::{Steps, Tape};
use super::layer::{Coupling, Evidence};
use super::learn::Draws;

pub const DRAWS_PER_COEFFICIENT: usize = 6;
/// Coupling a group's elements costs the square of their number in each gradient.
const MAX_COUPLED: usize = 96;
/// The standard errors by which information must exceed zero.
const CLEAR: f64 = 3.0;

/// Each matrix has a row for each draw.
pub struct Regression {
    anchors: Vec<u32>,
    anchor_values: DMatrix<f64>,
    /// The rest have a column for each element.
    scales: DMatrix<f64>,
    effects: DMatrix<f64>,
    /// The slope in `z` of all but the prior, which is taken to be normal.
    slopes: DMatrix<f64>,
    is_exchangeable: bool,
}

impl Regression {
    pub fn new(tape: &mut Tape, group: &Group, anchors: Vec<u32>, draws: &Draws) -> Self {
        let steps = Steps::towards(&tape.hierarchy, group.locations_and_scales().chain(anchors.iter().copied()));
        let mut anchor_values = DMatrix::zeros(draws.count(), anchors.len());
        let [mut scales, mut effects, mut slopes] =
            std::array::from_fn(|_| DMatrix::zeros(draws.count(), group.elements.len()));
        let rows = draws.positions.chunks(draws.dimension).zip(draws.gradients.chunks(draws.dimension));
        for (row, (position, gradient)) in rows.enumerate() {
            tape.coordinates().0.copy_from_slice(position);
            tape.forward(&steps);
            let value = |number: u32| tape.values[number as usize];
            anchors.iter().enumerate().for_each(|(column, &anchor)| anchor_values[(row, column)] = value(anchor));
            for (column, element) in group.elements.iter().enumerate() {
                let (written, slope) = (value(element.coordinate), gradient[element.coordinate as usize]);
                let (location, scale, at) = (value(element.location), value(element.scale), (row, column));
                (scales[at], effects[at], slopes[at]) = match group.is_centred {
                    true => (scale, written, slope * scale + (written - location) / scale),
                    false => (scale, location + scale * written, slope + written),
                };
            }
        }
        let first = group.elements[0];
        let is_exchangeable = group.elements.iter().all(|it| (it.location, it.scale) == (first.location, first.scale));
        Self { anchors, anchor_values, scales, effects, slopes, is_exchangeable }
    }

    pub fn by_element(&self) -> Evidence {
        self.evidence(&self.effects, &self.slopes, false)
    }

    /// Each element is fitted given those before it.
    pub fn in_sequence(&self) -> Option<Evidence> {
        let is_small = (2..=MAX_COUPLED).contains(&self.effects.ncols());
        (is_small && !self.is_exchangeable).then(|| self.evidence(&self.effects, &self.slopes, true))
    }

    /// Elements that the data entangles, such as the weights of a spline, are independent along the eigenvectors of
    /// their joint information, and an exchangeable normal prior is the same in any orthogonal basis.
    pub fn in_basis(&self) -> Option<Evidence> {
        let (draws, elements) = self.effects.shape();
        let needed = 2 * (elements + self.anchors.len() + 1);
        if !self.is_exchangeable || !(2..=MAX_COUPLED).contains(&elements) || draws < needed {
            return None;
        }
        let fit = self.fit(0, &Vec::from_iter(self.effects.as_slice().chunks(draws)), self.slopes.as_slice())?;
        let joint = fit.coefficients.rows(self.anchors.len(), elements);
        let basis = (joint + joint.transpose()).try_symmetric_eigen(f64::EPSILON, 100 * elements)?.eigenvectors;
        let evidence = self.evidence(&(&self.effects * &basis), &(&self.slopes * &basis), false);
        Some(Evidence { coupling: Coupling::Basis(basis.data.into()), ..evidence })
    }

    /// An element that the data does not clearly inform is left with no evidence, so that it is not centred.
    fn evidence(&self, effects: &DMatrix<f64>, slopes: &DMatrix<f64>, in_sequence: bool) -> Evidence {
        let ((draws, elements), anchors) = (effects.shape(), self.anchors.len());
        let (mut information, mut pull) = (vec![0.0; elements], DMatrix::zeros(elements, anchors + 1));
        let mut sequence = vec![0.0; if in_sequence { elements * elements } else { 0 }];
        let (mut earlier, effects) = (Vec::new(), Vec::from_iter(effects.as_slice().chunks(draws)));
        for (element, slopes) in slopes.as_slice().chunks(draws).enumerate() {
            let columns: Vec<&[f64]> = earlier.iter().chain([&element]).map(|&other| effects[other]).collect();
            let Some(Fit { coefficients, constants, clarity }) = self.fit(element, &columns, slopes) else { continue };
            if clarity > -CLEAR {
                continue;
            }
            information[element] = -coefficients[anchors + earlier.len()];
            (0..anchors).for_each(|anchor| pull[(element, anchor)] = coefficients[anchor]);
            pull[(element, anchors)] = constants[0];
            for (other, coefficient) in earlier.iter().zip(&coefficients.as_slice()[anchors..]) {
                sequence[other * elements + element] = *coefficient;
            }
            if in_sequence && DRAWS_PER_COEFFICIENT * (anchors + earlier.len() + 3) <= 2 * draws {
                earlier.push(element);
            }
        }
        let coupling = if in_sequence { Coupling::Sequence(sequence) } else { Coupling::None };
        Evidence { coupling, information, anchors: self.anchors.clone(), pull: pull.data.into() }
    }

    /// Fits `slope = scale * (constant + coefficients . [anchors, effects])` for each column of `slopes`, with the
    /// scale of `element`. Draws are weighted by about the squared width, which minimises the Fisher divergence of the
    /// sampler's coordinate from a standard normal.
    fn fit(&self, element: usize, effects: &[&[f64]], slopes: &[f64]) -> Option<Fit> {
        let (draws, scales) = (self.scales.nrows(), self.scales.column(element));
        let spread = DVector::from_column_slice(effects.last()?).variance();
        let widths = scales.map(|scale| (1.0 + scale * scale / spread).sqrt().recip());
        let weights = widths.component_mul(&scales);
        let (widths, weights, total) = (widths.as_slice(), weights.as_slice(), weights.norm_squared());

        // Taking out the weighted means keeps the normal equations well conditioned.
        let (mut design, mut means) = (Vec::new(), Vec::new());
        for column in self.anchor_values.as_slice().chunks(draws).chain(effects.iter().copied()) {
            let mut weighted: Vec<f64> = column.iter().zip(weights).map(|(value, weight)| value * weight).collect();
            let mean = dot(&weighted, weights) / total;
            add_scaled(-mean, weights, &mut weighted);
            design.push(weighted);
            means.push(mean);
        }
        let weighted = |column: &[f64]| column.iter().zip(widths).map(|(slope, width)| slope * width).collect();
        let responses: Vec<Vec<f64>> = slopes.chunks(draws).map(weighted).collect();
        let gram = DMatrix::from_fn(design.len(), design.len(), |i, j| match i.cmp(&j) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => dot(&design[i], &design[i]) * (1.0 + 1e-10),
            std::cmp::Ordering::Greater => dot(&design[i], &design[j]),
        });
        let moments = DMatrix::from_fn(design.len(), responses.len(), |i, j| dot(&design[i], &responses[j]));
        let (cholesky, last) = (gram.cholesky()?, design.len() - 1);
        let coefficients = cholesky.solve(&moments);
        let explained = coefficients.column(0).dot(&moments.column(0)) + dot(&responses[0], weights).powi(2) / total;
        let noise = (dot(&responses[0], &responses[0]) - explained).max(0.0) / draws.saturating_sub(last + 2) as f64;
        let clarity = coefficients[last] * cholesky.l_dirty()[(last, last)] / noise.sqrt();
        let constants = DVector::from_fn(responses.len(), |j, _| {
            dot(&responses[j], weights) / total - dot(coefficients.column(j).as_slice(), &means)
        });
        let is_usable = !clarity.is_nan() && constants.iter().all(|constant| constant.is_finite());
        is_usable.then_some(Fit { coefficients, constants, clarity })
    }
}

/// Has a column of coefficients, and a constant, for each response.
struct Fit {
    coefficients: DMatrix<f64>,
    constants: DVector<f64>,
    /// The first response's last coefficient, in standard errors.
    clarity: f64,
}
