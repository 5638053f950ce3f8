//! Evaluates a hierarchy's formulas, and differentiates them in reverse.

use std::sync::Arc;

use ppl_math::hierarchy::{Formula, Hierarchy};

/// Holds an entry for each of the hierarchy's values. Between passes, the adjoints of formulas are zero.
#[derive(Clone, Default)]
pub struct Tape {
    pub hierarchy: Arc<Hierarchy>,
    pub values: Vec<f64>,
    pub adjoints: Vec<f64>,
    /// Of the formulas of one operand.
    slopes: Vec<f64>,
}

impl Tape {
    pub fn new(hierarchy: &Arc<Hierarchy>) -> Self {
        let length = if hierarchy.groups.is_empty() { 0 } else { hierarchy.dimension + hierarchy.formulas.len() };
        let [values, adjoints, slopes] = std::array::from_fn(|_| vec![0.0; length]);
        Self { hierarchy: hierarchy.clone(), values, adjoints, slopes }
    }

    /// The position and the gradient.
    #[inline]
    pub fn coordinates(&mut self) -> (&mut [f64], &mut [f64]) {
        let dimension = self.hierarchy.dimension;
        (&mut self.values[..dimension], &mut self.adjoints[..dimension])
    }

    #[inline]
    pub fn forward(&mut self, Steps(steps): &Steps) {
        let Self { hierarchy, values, slopes, .. } = self;
        for step in steps.iter().map(|&step| step as usize) {
            let value = |number: u32| values[number as usize];
            (values[step], slopes[step]) = match hierarchy.formulas[step - hierarchy.dimension] {
                Formula::Sum(offset, ref terms) => {
                    (terms.iter().fold(offset, |sum, &(term, weight)| sum + weight * value(term)), 0.0)
                }
                Formula::Product(a, b) => (value(a) * value(b), 0.0),
                Formula::Reciprocal(a) => {
                    let reciprocal = value(a).recip();
                    (reciprocal, -reciprocal * reciprocal)
                }
                Formula::Root(a) => {
                    // A variance that has underflowed stays zero nearby.
                    let root = value(a).sqrt();
                    (root, if root == 0.0 { 0.0 } else { 0.5 / root })
                }
                Formula::Primitive(primitive, a) => {
                    let mut slopes = [0.0; 3];
                    ((primitive.value_and_slopes)(value(a), 0.0, 0.0, 1, &mut slopes), slopes[0])
                }
            };
        }
    }

    /// Moves the adjoints of the formulas to the coordinates.
    #[inline]
    pub fn reverse(&mut self, Steps(steps): &Steps) {
        let Self { hierarchy, values, adjoints, slopes } = self;
        for step in steps.iter().rev().map(|&step| step as usize) {
            let adjoint = std::mem::take(&mut adjoints[step]);
            let mut add = |number: u32, slope: f64| adjoints[number as usize] += adjoint * slope;
            match hierarchy.formulas[step - hierarchy.dimension] {
                Formula::Sum(_, ref terms) => terms.iter().for_each(|&(term, weight)| add(term, weight)),
                Formula::Product(a, b) => {
                    add(a, values[b as usize]);
                    add(b, values[a as usize]);
                }
                Formula::Reciprocal(a) | Formula::Root(a) | Formula::Primitive(_, a) => add(a, slopes[step]),
            }
        }
    }
}

/// The formulas that some values need, in order.
#[derive(Clone)]
pub struct Steps(Vec<u32>);

impl Steps {
    pub fn towards(hierarchy: &Hierarchy, values: impl IntoIterator<Item = u32>) -> Self {
        let mut steps = hierarchy.ancestry(values);
        steps.retain(|&value| hierarchy.formula(value).is_some());
        Self(steps)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// Where on the tape each entry of a column is. The regular cases vectorise.
#[derive(Clone)]
pub enum Places {
    Same(usize),
    From(usize),
    Scattered(Vec<u32>),
}

impl Places {
    pub fn new(places: impl IntoIterator<Item = u32>) -> Self {
        match Vec::from_iter(places) {
            places if places.is_empty() => Self::Scattered(places),
            places if places.windows(2).all(|pair| pair[1] == pair[0] + 1) => Self::From(places[0] as usize),
            places if places.windows(2).all(|pair| pair[1] == pair[0]) => Self::Same(places[0] as usize),
            places => Self::Scattered(places),
        }
    }

    #[inline(always)]
    pub fn read(&self, all: &[f64], column: &mut [f64]) {
        match self {
            Self::Same(place) => column.fill(all[*place]),
            Self::From(start) => column.copy_from_slice(&all[*start..][..column.len()]),
            Self::Scattered(places) => column.iter_mut().zip(places).for_each(|(to, &place)| *to = all[place as usize]),
        }
    }

    /// Replaces each entry by `combine(old, new)`.
    #[inline(always)]
    fn update(&self, all: &mut [f64], column: &[f64], combine: impl Fn(f64, f64) -> f64) {
        match self {
            Self::Same(place) => all[*place] = combine(all[*place], sum(column)),
            Self::From(start) => all[*start..].iter_mut().zip(column).for_each(|(to, &new)| *to = combine(*to, new)),
            Self::Scattered(places) => {
                for (&place, &new) in places.iter().zip(column) {
                    all[place as usize] = combine(all[place as usize], new);
                }
            }
        }
    }

    /// The places are distinct.
    #[inline(always)]
    pub fn write(&self, all: &mut [f64], column: &[f64]) {
        self.update(all, column, |_, new| new);
    }

    #[inline(always)]
    pub fn add(&self, all: &mut [f64], column: &[f64]) {
        self.update(all, column, |old, new| old + new);
    }
}

/// Keeps several partial sums, so that it vectorises.
#[inline(always)]
fn sum(column: &[f64]) -> f64 {
    let (blocks, rest) = column.as_chunks::<8>();
    let partial = blocks.iter().fold([0.0; 8], |sums, block| std::array::from_fn(|i| sums[i] + block[i]));
    partial.iter().chain(rest).sum()
}
