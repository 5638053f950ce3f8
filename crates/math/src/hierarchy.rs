//! The location-scale hierarchies of a density: what the compiler finds, and what inference may reparameterise.

use serde::{Deserialize, Serialize};

use crate::Primitive;

/// *Values* are numbered: first the coordinates, then the formulas.
#[derive(Clone, Debug, Default)]
pub struct Hierarchy {
    pub dimension: usize,
    /// Each reads only earlier values.
    pub formulas: Vec<Formula>,
    /// No coordinate is an element twice, and no location or scale depends on an element of its own or a later group.
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug)]
pub enum Formula {
    /// A constant plus weighted values.
    Sum(f64, Vec<(u32, f64)>),
    Product(u32, u32),
    Reciprocal(u32),
    Root(u32),
    /// Of one argument.
    Primitive(&'static Primitive, u32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// Whether each coordinate is `location + scale * z`, for a standard variate `z`, or else `z` itself.
    pub is_centred: bool,
    pub elements: Vec<Element>,
    /// Those of a centred series, such as a random walk, whose elements are then its innovations.
    pub links: Vec<Link>,
}

/// Taken in order, each link adds `weight` times the coordinate `from` to the coordinate `to`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub to: usize,
    pub from: usize,
    pub weight: f64,
}

/// Each field is the number of a value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Element {
    pub coordinate: u32,
    pub location: u32,
    pub scale: u32,
    /// `location + scale * z`.
    pub effect: u32,
}

impl Hierarchy {
    /// Gives the number of the formula's value.
    pub fn add(&mut self, formula: Formula) -> u32 {
        self.formulas.push(formula);
        (self.dimension + self.formulas.len() - 1) as u32
    }

    /// `None` for a coordinate.
    pub fn formula(&self, value: u32) -> Option<&Formula> {
        Some(&self.formulas[(value as usize).checked_sub(self.dimension)?])
    }

    /// The coordinates on which any scale depends.
    pub fn scale_inputs(&self) -> Vec<usize> {
        let scales = self.groups.iter().flat_map(|group| &group.elements).map(|element| element.scale);
        self.ancestry(scales).into_iter().map(|value| value as usize).filter(|&value| value < self.dimension).collect()
    }

    /// The `roots` and every value that they depend on, in order.
    pub fn ancestry(&self, roots: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let (mut found, mut pending) = (std::collections::BTreeSet::new(), Vec::from_iter(roots));
        while let Some(value) = pending.pop() {
            match self.formula(value).filter(|_| !found.contains(&value)) {
                Some(Formula::Sum(_, terms)) => pending.extend(terms.iter().map(|term| term.0)),
                Some(&Formula::Product(a, b)) => pending.extend([a, b]),
                Some(&(Formula::Reciprocal(a) | Formula::Root(a) | Formula::Primitive(_, a))) => pending.push(a),
                None => {}
            }
            found.insert(value);
        }
        found.into_iter().collect()
    }
}

impl Group {
    pub fn locations_and_scales(&self) -> impl Iterator<Item = u32> {
        self.elements.iter().flat_map(|element| [element.location, element.scale])
    }
}
