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
use super::series;

/// Coupling a group's elements costs the square of their number in each gradient.
const MAX_COUPLED: usize = 96;
/// The innovations of a series are always tied, so there it pays for longer.
const MAX_SERIES: usize = 256;
/// The standard errors by which information must exceed zero, and by which an anchor must typically matter.
const CLEAR_INFORMATION: f64 = 3.0;
const CLEAR_ANCHOR: f64 = 2.0;
/// The elements on which anchors are tried.
const TRIAL_ELEMENTS: usize = 32;
/// Below this mean squared slope in `z`, the data says too little about an element to tie it to others.
const FAINT: f64 = 0.3;

/// A value, and its column.
type Anchor = (u32, Vec<f64>);

/// A *column* has an entry for each draw.
pub struct Regression<'g> {
    group: &'g Group,
    anchors: Vec<Anchor>,
    /// The rest have a column for each element.
    scales: DMatrix<f64>,
    effects: DMatrix<f64>,
    standard: DMatrix<f64>,
    /// The slope in `z` of all but the prior, which is taken to be normal.
    slopes: DMatrix<f64>,
}

impl<'g> Regression<'g> {
    pub fn new(tape: &mut Tape, group: &'g Group, anchors: Vec<u32>, draws: &Draws) -> Self {
        let steps = Steps::towards(&tape.hierarchy, group.locations_and_scales().chain(anchors.iter().copied()));
        let mut anchors: Vec<_> = anchors.into_iter().map(|anchor| (anchor, Vec::new())).collect();
        let [mut scales, mut effects, mut standard, mut slopes] =
            std::array::from_fn(|_| DMatrix::zeros(draws.count(), group.elements.len()));
        let rows = draws.positions.chunks(draws.dimension).zip(draws.gradients.chunks(draws.dimension));
        for (row, (position, gradient)) in rows.enumerate() {
            tape.coordinates().0.copy_from_slice(position);
            tape.coordinates().1.copy_from_slice(gradient);
            tape.forward(&steps);
            series::difference(&group.links, &mut tape.values);
            series::pull_back(&group.links, &mut tape.adjoints);
            let value = |number: u32| tape.values[number as usize];
            anchors.iter_mut().for_each(|(anchor, column)| column.push(value(*anchor)));
            for (column, element) in group.elements.iter().enumerate() {
                let (written, slope) = (value(element.coordinate), tape.adjoints[element.coordinate as usize]);
                let (location, scale, at) = (value(element.location), value(element.scale), (row, column));
                let (z, by_z) =
                    if group.is_centred { ((written - location) / scale, slope * scale) } else { (written, slope) };
                (scales[at], effects[at], standard[at], slopes[at]) = (scale, location + scale * z, z, by_z + z);
            }
        }
        Self { group, anchors, scales, effects, standard, slopes }
    }

    pub fn by_element(&self) -> Evidence {
        self.independent(&self.effects, &self.slopes)
    }

    /// For elements that the data ties together, such as the weights of a spline.
    pub fn coupled(&self) -> Option<Evidence> {
        let elements = &self.group.elements;
        let is_exchangeable =
            elements.iter().all(|it| (it.location, it.scale) == (elements[0].location, elements[0].scale));
        match elements.len() {
            2..=MAX_SERIES if is_exchangeable && !self.group.links.is_empty() => self.in_basis(),
            2..=MAX_COUPLED if is_exchangeable => self.in_basis(),
            2..=MAX_COUPLED => self.in_sequence(),
            _ => None,
        }
    }

    fn independent(&self, effects: &DMatrix<f64>, slopes: &DMatrix<f64>) -> Evidence {
        let elements = effects.ncols();
        let fit = |i, anchors: &[Anchor]| self.fit(i, anchors, &[column(effects, i)], column(slopes, i));
        // An anchor that does not matter would only add noise.
        let trials = (0..elements).step_by(elements.div_ceil(TRIAL_ELEMENTS));
        let trials = Vec::from_iter(trials.filter_map(|i| fit(i, &self.anchors)));
        let clarity = |anchor: usize| trials.iter().map(|fit| fit.clarity[anchor].powi(2)).sum::<f64>();
        let kept = (0..self.anchors.len()).filter(|&i| clarity(i) > CLEAR_ANCHOR.powi(2) * trials.len() as f64);
        let anchors = Vec::from_iter(kept.map(|i| self.anchors[i].clone()));

        let mut evidence = self.no_evidence(0..elements, &anchors);
        for i in 0..elements {
            if let Some(fit) = fit(i, &anchors).filter(Fit::is_informed) {
                fit.record(&mut evidence, i);
            }
        }
        evidence
    }

    /// Effects are independent along the eigenvectors of their joint information, and an exchangeable normal prior is
    /// the same in any orthogonal basis.
    fn in_basis(&self) -> Option<Evidence> {
        let elements = self.effects.ncols();
        let effects = Vec::from_iter((0..elements).map(|i| column(&self.effects, i)));
        let fit = (elements <= self.most_effects())
            .then(|| self.fit(0, &self.anchors, &effects, self.slopes.as_slice()))??;
        let joint = fit.coefficients.rows(self.anchors.len(), elements);
        let basis = (joint + joint.transpose()).try_symmetric_eigen(f64::EPSILON, 100 * elements)?.eigenvectors;
        let evidence = self.independent(&(&self.effects * &basis), &(&self.slopes * &basis));
        Some(Evidence { coupling: Coupling::Basis(basis.data.into()), ..evidence })
    }

    /// Each element is taken given those before it, with those after it averaged out. The best informed come last:
    /// their priors hardly matter, so averaging them out is much the same at any scale.
    fn in_sequence(&self) -> Option<Evidence> {
        let strengths = self.slopes.map(|slope| slope * slope).row_mean();
        let mut order = Vec::from_iter(0..strengths.len());
        order.sort_by(|&a, &b| strengths[a].total_cmp(&strengths[b]));
        let faint = order.partition_point(|&i| strengths[i] < FAINT);
        // An element with no evidence is not centred, which takes no work if it is written so.
        let (left_out, first) = if self.group.is_centred { (0, faint) } else { (faint, 0) };
        let order = order.split_off(left_out);
        if !(2..=self.most_effects()).contains(&(order.len() - first)) {
            return None;
        }
        let (mut evidence, mut slopes) = (self.no_evidence(order.iter().copied(), &self.anchors), self.slopes.clone());
        let mut sequence = DMatrix::zeros(order.len(), order.len());
        for (place, &i) in order.iter().enumerate().skip(first).rev() {
            let effects = Vec::from_iter(order[first..=place].iter().map(|&other| column(&self.effects, other)));
            let Some(fit) = self.fit(i, &self.anchors, &effects, column(&slopes, i)).filter(Fit::is_informed) else {
                continue;
            };
            fit.record(&mut evidence, place);
            let reach = self.scales.column(i).map(|scale| scale / (1.0 + evidence.information[place] * scale * scale));
            let by_pull = (slopes.column(i) - self.standard.column(i)).component_mul(&reach);
            for (earlier, &weight) in (first..place).zip(&fit.coefficients.as_slice()[self.anchors.len()..]) {
                sequence[(place, earlier)] = weight;
                let passed = by_pull.component_mul(&self.scales.column(order[earlier]));
                slopes.column_mut(order[earlier]).axpy(weight, &passed, 1.0);
            }
        }
        Some(Evidence { coupling: Coupling::Sequence(sequence.data.into()), ..evidence })
    }

    fn no_evidence(&self, order: impl Iterator<Item = usize>, anchors: &[Anchor]) -> Evidence {
        let elements = order.map(|i| self.group.elements[i]).collect();
        Evidence::none(
            Group { elements, links: self.group.links.clone(), ..*self.group },
            anchors.iter().map(|anchor| anchor.0).collect(),
        )
    }

    /// How many effects one regression can take.
    fn most_effects(&self) -> usize {
        (self.scales.nrows() / 2).saturating_sub(self.anchors.len() + 1)
    }

    /// Fits `slope = scale * (constant + coefficients . [anchors, effects])` for each column of `slopes`, with the
    /// scale of `element`. Draws are weighted by about the squared width, which minimises the Fisher divergence of the
    /// sampler's coordinate from a standard normal.
    fn fit(&self, element: usize, anchors: &[Anchor], effects: &[&[f64]], slopes: &[f64]) -> Option<Fit> {
        let (draws, scales) = (self.scales.nrows(), column(&self.scales, element));
        let precision = DVector::from_column_slice(effects.last()?).variance().recip();
        let widths = Vec::from_iter(scales.iter().map(|scale| (1.0 + precision * scale * scale).sqrt().recip()));
        let times = |left: &[f64], right: &[f64]| Vec::from_iter(left.iter().zip(right).map(|(a, b)| a * b));
        let weights = times(&widths, scales);
        let total = dot(&weights, &weights);
        // Taking out the weighted means keeps the normal equations well conditioned.
        let centred = |mut column: Vec<f64>| {
            let mean = dot(&column, &weights) / total;
            add_scaled(-mean, &weights, &mut column);
            (column, mean)
        };
        let columns = anchors.iter().map(|anchor| &anchor.1[..]).chain(effects.iter().copied());
        let (design, means): (Vec<_>, Vec<_>) = columns.map(|column| centred(times(column, &weights))).unzip();
        let responses = Vec::from_iter(slopes.chunks(draws).map(|column| centred(times(column, &widths))));

        let gram = DMatrix::from_fn(design.len(), design.len(), |i, j| match i.cmp(&j) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => dot(&design[i], &design[i]) * (1.0 + 1e-10),
            std::cmp::Ordering::Greater => dot(&design[i], &design[j]),
        });
        let inverse = gram.cholesky()?.inverse();
        let moments = DMatrix::from_fn(design.len(), responses.len(), |i, j| dot(&design[i], &responses[j].0));
        let coefficients = &inverse * &moments;

        let ((response, mean), first) = (&responses[0], coefficients.column(0));
        let residual = dot(response, response) - first.dot(&moments.column(0));
        let noise = residual.max(0.0) / draws.checked_sub(design.len() + 1)? as f64;
        let clarity = first.zip_map(&inverse.diagonal(), |coefficient, share| coefficient / (noise * share).sqrt());
        let constant = mean - dot(first.as_slice(), &means);
        (constant.is_finite() && !clarity.iter().any(|it| it.is_nan())).then_some(Fit {
            coefficients,
            constant,
            clarity,
        })
    }
}

fn column(matrix: &DMatrix<f64>, number: usize) -> &[f64] {
    &matrix.as_slice()[number * matrix.nrows()..][..matrix.nrows()]
}

struct Fit {
    /// A column for each response. The other fields are about the first.
    coefficients: DMatrix<f64>,
    constant: f64,
    /// Each coefficient, in standard errors.
    clarity: DVector<f64>,
}

impl Fit {
    /// Whether the slope clearly falls as the last effect rises.
    fn is_informed(&self) -> bool {
        self.clarity[self.clarity.len() - 1] < -CLEAR_INFORMATION
    }

    fn record(&self, evidence: &mut Evidence, place: usize) {
        evidence.information[place] = -self.coefficients[self.clarity.len() - 1];
        let row = self.coefficients.iter().take(evidence.anchors.len()).chain([&self.constant]);
        evidence.pull[place..]
            .iter_mut()
            .step_by(evidence.information.len())
            .zip(row)
            .for_each(|(to, from)| *to = *from);
    }
}
