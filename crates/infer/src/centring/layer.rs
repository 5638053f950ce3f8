//! The change of coordinates for one group.
//!
//! An element's effect is `location + scale * z`. Suppose that the rest of the model adds `pull - information * effect`
//! to its gradient. With a normal prior, `z` is then normal, given the location and the scale:
//!
//! ```text
//! width = 1 / sqrt(1 + information * scale^2)
//! z     = width * (u + width * scale * (pull - information * location))
//! ```
//!
//! The sampler moves `u`, which is standard normal whatever the scale. Where the scale is small this is the non-centred
//! form, and where it is large the centred one.

use fearless_simd::{Level, dispatch};
use ppl_math::hierarchy::{Group, Hierarchy};
use ppl_math::primitives::LOG;
use ppl_math::wide::{dot, product, product_transposed};
use serde::{Deserialize, Serialize};

use super::formulas::{Places, Steps, Tape};
use super::series;

/// Where a centred scale is a smaller share of its location, rounding hides `z` from the density, which would then be
/// flat. Such points are rejected.
const RESOLUTION: f64 = 1e-14;

/// What the rest of the model says about a group's effects.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    /// The elements that it is about, in its order.
    pub group: Group,
    pub coupling: Coupling,
    pub information: Vec<f64>,
    /// The values on which the pull depends, linearly.
    pub anchors: Vec<u32>,
    /// A column for each anchor, then a constant one.
    pub pull: Vec<f64>,
}

/// How the data ties the elements to each other. Matrices are square, by columns.
#[derive(Clone, Serialize, Deserialize)]
pub enum Coupling {
    None,
    /// The elements share their location and scale, and the evidence is about their effects along the columns of this
    /// orthogonal matrix.
    Basis(Vec<f64>),
    /// The pull on each element depends on the effects before it, by this strictly lower triangular matrix.
    Sequence(Vec<f64>),
}

impl Coupling {
    fn matrix(&self) -> &[f64] {
        match self {
            Self::None => &[],
            Self::Basis(matrix) | Self::Sequence(matrix) => matrix,
        }
    }

    #[inline(always)]
    fn rotate<'a>(&self, column: &'a [f64], rotated: &'a mut [f64]) -> &'a [f64] {
        let Self::Basis(basis) = self else { return column };
        rotated.fill(0.0);
        product_transposed(basis, column, rotated);
        rotated
    }

    /// May spoil `rotated`.
    #[inline(always)]
    fn rotate_back(&self, rotated: &mut Vec<f64>, column: &mut Vec<f64>) {
        match self {
            Self::Basis(basis) => product(basis, rotated, column),
            _ => std::mem::swap(rotated, column),
        }
    }
}

impl Evidence {
    /// Leaves every element not centred.
    pub fn none(group: Group, anchors: Vec<u32>) -> Self {
        let (information, pull) =
            (vec![0.0; group.elements.len()], vec![0.0; group.elements.len() * (anchors.len() + 1)]);
        Self { group, coupling: Coupling::None, information, anchors, pull }
    }
}

#[derive(Clone)]
pub struct Layer {
    is_centred: bool,
    pub evidence: Evidence,
    /// How far the pull falls as the location rises.
    location_information: Vec<f64>,
    steps: Steps,
    coordinates: Places,
    locations: Places,
    scales: Places,
    anchors: Places,
    /// Each ends with an entry for the constant.
    anchor_values: Vec<f64>,
    anchor_adjoints: Vec<f64>,
    columns: Columns,
    level: Level,
}

/// The elements at the latest point.
#[derive(Clone)]
struct Columns {
    location: Vec<f64>,
    scale: Vec<f64>,
    /// At the location.
    pull: Vec<f64>,
    width: Vec<f64>,
    u: Vec<f64>,
    z: Vec<f64>,
    work: [Vec<f64>; 5],
}

impl Layer {
    pub fn new(hierarchy: &Hierarchy, evidence: Evidence) -> Self {
        let (Evidence { group, anchors, .. }, elements) = (&evidence, &evidence.group.elements);
        let mut location_information = vec![0.0; elements.len()];
        let ones = evidence.coupling.rotate(&vec![1.0; elements.len()], &mut location_information).to_vec();
        fill(&mut location_information, [&ones, &evidence.information], |[share, information]| share * information);
        let [location, scale, pull, width, u, z, work @ ..] =
            std::array::from_fn::<_, 11, _>(|_| vec![0.0; elements.len()]);
        Self {
            is_centred: group.is_centred,
            location_information,
            steps: Steps::towards(hierarchy, group.locations_and_scales().chain(anchors.iter().copied())),
            coordinates: Places::new(elements.iter().map(|element| element.coordinate)),
            locations: Places::new(elements.iter().map(|element| element.location)),
            scales: Places::new(elements.iter().map(|element| element.scale)),
            anchors: Places::new(anchors.iter().copied()),
            anchor_values: vec![1.0; anchors.len() + 1],
            anchor_adjoints: vec![0.0; anchors.len()],
            columns: Columns { location, scale, pull, width, u, z, work },
            level: Level::new(),
            evidence,
        }
    }

    pub fn belongs_to(&self, group: &Group) -> bool {
        let own = self.evidence.group.elements[0].coordinate;
        group.elements.iter().any(|element| element.coordinate == own)
    }

    /// Roughly the nanoseconds that it adds to a gradient.
    pub fn cost(&self) -> f64 {
        let matrices = self.evidence.pull.len() + self.evidence.coupling.matrix().len();
        100.0
            + 3.0 * self.columns.u.len() as f64
            + 0.2 * matrices as f64
            + 6.0 * self.steps.count() as f64
            + 3.0 * self.evidence.group.links.len() as f64
    }

    /// Replaces the group's coordinates on the tape by the written ones. Gives the log of the Jacobian determinant.
    pub fn forward(&mut self, tape: &mut Tape) -> f64 {
        dispatch!(self.level, _ => self.forward_wide(tape))
    }

    /// Converts the gradient on the tape to the sampler's coordinates, at the latest point.
    pub fn pull_back(&mut self, tape: &mut Tape) {
        series::pull_back(&self.evidence.group.links, &mut tape.adjoints);
        dispatch!(self.level, _ => self.pull_back_wide(tape));
    }

    /// Converts a point and its gradient to the sampler's coordinates. Gives what that adds to the log density.
    pub fn enter(&mut self, tape: &mut Tape, position: &mut [f64], gradient: &mut [f64]) -> f64 {
        tape.coordinates().0.copy_from_slice(position);
        tape.coordinates().1.copy_from_slice(gradient);
        let log_jacobian = self.settle(tape);
        let Columns { location, scale, pull, width, u, z, work: [rotated, ..] } = &mut self.columns;
        series::difference(&self.evidence.group.links, position);
        self.coordinates.read(position, z);
        if self.is_centred {
            (0..z.len()).for_each(|i| z[i] = (z[i] - location[i]) / scale[i]);
        }
        if let Coupling::Sequence(sequence) = &self.evidence.coupling {
            (0..z.len()).for_each(|i| pull_later(sequence, i, location[i] + scale[i] * z[i], pull));
        }
        let z = self.evidence.coupling.rotate(z, rotated);
        (0..z.len()).for_each(|i| u[i] = z[i] / width[i] - width[i] * scale[i] * pull[i]);
        self.coordinates.write(position, u);
        self.pull_back(tape);
        gradient.copy_from_slice(tape.coordinates().1);
        log_jacobian
    }

    /// The inverse of [`Self::enter`].
    pub fn leave(&mut self, tape: &mut Tape, position: &mut [f64], gradient: &mut [f64]) -> f64 {
        tape.coordinates().0.copy_from_slice(position);
        let log_jacobian = self.forward(tape);
        position.copy_from_slice(tape.coordinates().0);

        let Columns { scale, width, work: [rotated, slope, by_pull, ..], .. } = &mut self.columns;
        self.coordinates.read(gradient, rotated);
        rotated.iter_mut().zip(&*width).for_each(|(slope, width)| *slope /= width);
        if let Coupling::Sequence(sequence) = &self.evidence.coupling {
            fill(by_pull, [rotated, width, scale], |[by_z, width, scale]| by_z * width * width * scale);
            (0..scale.len()).for_each(|i| rotated[i] -= scale[i] * by_later_pulls(sequence, i, by_pull));
        }
        self.evidence.coupling.rotate_back(rotated, slope);
        if self.is_centred {
            slope.iter_mut().zip(&*scale).for_each(|(slope, scale)| *slope /= scale);
        }
        let slope = slope.clone();
        // What these slopes would pass on to the other coordinates is taken away from them.
        tape.coordinates().1.fill(0.0);
        self.coordinates.write(&mut tape.adjoints, &slope);
        self.pull_back_wide(tape);
        gradient.iter_mut().zip(&tape.adjoints).for_each(|(slope, passed)| *slope -= passed);
        self.coordinates.write(gradient, &slope);
        series::push_forward(&self.evidence.group.links, gradient);
        -log_jacobian
    }

    /// Computes all that does not depend on the group's own coordinates, and gives the log of the Jacobian determinant.
    #[inline(always)]
    fn settle(&mut self, tape: &mut Tape) -> f64 {
        let Columns { location, scale, pull, width, work: [stretch, ..], .. } = &mut self.columns;
        tape.forward(&self.steps);
        self.locations.read(&tape.values, location);
        self.scales.read(&tape.values, scale);
        self.anchors.read(&tape.values, &mut self.anchor_values[..self.anchor_adjoints.len()]);
        product(&self.evidence.pull, &self.anchor_values, pull);
        let information = [&self.evidence.information[..], &self.location_information];
        settle_columns(self.is_centred, information, [location, scale], pull, width, stretch);
        LOG.wide_sum.expect("logs have a wide sum")(stretch, &mut [])
    }

    #[inline(always)]
    fn forward_wide(&mut self, tape: &mut Tape) -> f64 {
        let log_jacobian = self.settle(tape);
        let Columns { location, scale, pull, width, u, z, work: [result, ..] } = &mut self.columns;
        self.coordinates.read(&tape.values, u);
        let standard = |[u, width, scale, pull]: [f64; 4]| width * (u + width * scale * pull);
        if let Coupling::Sequence(sequence) = &self.evidence.coupling {
            for i in 0..u.len() {
                result[i] = standard([u[i], width[i], scale[i], pull[i]]);
                pull_later(sequence, i, location[i] + scale[i] * result[i], pull);
            }
        } else {
            fill(result, [u, width, scale, pull], standard);
        }
        self.evidence.coupling.rotate_back(result, z);
        if self.is_centred {
            fill(result, [location, scale, z], |[location, scale, z]| location + scale * z);
        }
        self.coordinates.write(&mut tape.values, if self.is_centred { result } else { z });
        series::accumulate(&self.evidence.group.links, &mut tape.values);
        log_jacobian
    }

    #[inline(always)]
    fn pull_back_wide(&mut self, tape: &mut Tape) {
        let Columns { scale, pull, width, u, z, work: [by_effect, by_z, rotated, by_pull, result], .. } =
            &mut self.columns;
        let Evidence { coupling, information, pull: weights, .. } = &self.evidence;
        if self.is_centred {
            self.coordinates.read(&tape.adjoints, by_effect);
            fill(by_z, [by_effect, scale], |[by_effect, scale]| by_effect * scale);
        } else {
            self.coordinates.read(&tape.adjoints, by_z);
            by_effect.fill(0.0);
        }
        if let Coupling::Sequence(sequence) = coupling {
            for i in (0..u.len()).rev() {
                let passed = by_later_pulls(sequence, i, by_pull);
                by_effect[i] += passed;
                by_z[i] += passed * scale[i];
                by_pull[i] = by_z[i] * (width[i] * width[i] * scale[i]);
            }
        }
        let by_z = coupling.rotate(by_z, rotated);

        fill(result, [by_z, width], |[by_z, width]| by_z * width);
        self.coordinates.write(&mut tape.adjoints, result);
        fill(by_pull, [result, width, scale], |[by_u, width, scale]| by_u * width * scale);
        self.anchor_adjoints.fill(0.0);
        product_transposed(weights, by_pull, &mut self.anchor_adjoints);
        self.anchors.add(&mut tape.adjoints, &self.anchor_adjoints);

        let is_centred = self.is_centred;
        let columns = [by_z, by_effect, information, width, scale, pull, u, z];
        fill(result, columns, |[by_z, by_effect, information, width, scale, pull, u, z]| {
            let by_log_width = 1.0 + by_z * width * (u + 2.0 * width * scale * pull);
            let direct = by_effect * z + if is_centred { scale.recip() } else { 0.0 };
            direct + width * width * (by_z * pull - information * scale * by_log_width)
        });
        self.scales.add(&mut tape.adjoints, result);
        let columns = [&by_effect[..], by_pull, &self.location_information];
        fill(result, columns, |[by_effect, by_pull, information]| by_effect - by_pull * information);
        self.locations.add(&mut tape.adjoints, result);
        tape.reverse(&self.steps);
    }
}

/// `stretch` is the slope of each written coordinate in the sampler's.
#[inline(always)]
fn settle_columns(
    is_centred: bool,
    [information, location_information]: [&[f64]; 2],
    [location, scale]: [&[f64]; 2],
    pull: &mut [f64],
    width: &mut [f64],
    stretch: &mut [f64],
) {
    fill(width, [information, scale], |[information, scale]| (1.0 + information * scale * scale).sqrt().recip());
    if is_centred {
        let is_resolved = |location: f64, scale| scale > RESOLUTION * location.abs();
        fill(
            stretch,
            [width, location, scale],
            |[width, location, scale]| {
                if is_resolved(location, scale) { width * scale } else { 0.0 }
            },
        );
    } else {
        stretch.copy_from_slice(width);
    }
    for ((pull, information), location) in pull.iter_mut().zip(location_information).zip(location) {
        *pull -= information * location;
    }
}

/// Computes a column from others, in a loop that vectorises.
#[inline(always)]
fn fill<const N: usize>(result: &mut [f64], columns: [&[f64]; N], formula: impl Fn([f64; N]) -> f64) {
    let columns: [&[f64]; N] = std::array::from_fn(|k| &columns[k][..result.len()]);
    for (i, result) in result.iter_mut().enumerate() {
        *result = formula(std::array::from_fn(|k| columns[k][i]));
    }
}

/// Adds what the `effect` of element `i` does to the pulls on those after it.
#[inline(always)]
fn pull_later(sequence: &[f64], i: usize, effect: f64, pull: &mut [f64]) {
    // Starting on a whole block lets each load be forwarded from the store before it.
    let (column, start) = (&sequence[i * pull.len()..], i / 4 * 4);
    pull[start..].iter_mut().zip(&column[start..]).for_each(|(pull, weight)| *pull += weight * effect);
}

/// The reverse of [`pull_later`].
#[inline(always)]
fn by_later_pulls(sequence: &[f64], i: usize, by_pull: &[f64]) -> f64 {
    dot(&sequence[i * by_pull.len()..][i + 1..by_pull.len()], &by_pull[i + 1..])
}
