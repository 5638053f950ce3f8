//! Finds location-scale hierarchies in the trace, written either way:
//!
//! ```text
//! x ~ normal(location, scale)                centred
//! x ~ normal(0, 1), and scale * x is used    not centred
//! ```
//!
//! Inference is exact whatever is found here, as long as the groups come in an order in which each is settled by those
//! before it. So a guess only has to be useful.

mod priors;
mod series;
mod standard;

use ppl_ir::Op;
use ppl_math::hierarchy::{Element, Formula, Group, Hierarchy};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::trace::{Form, Trace, symbol};
use priors::Conditional;
pub use priors::Prior;
use standard::{Effect, Uses};

/// The most effects that are correlated with each other.
const MAX_COMPONENTS: usize = 6;
/// How deeply nested, and how long, the formula of a location or a scale may be.
const MAX_DEPTH: usize = 24;
const MAX_TERMS: usize = 64;
/// Ordering the groups takes time quadratic in their number.
const MAX_GROUPS: usize = 64;

pub fn find(trace: &mut Trace, priors: &[Prior], dimension: usize) -> Hierarchy {
    let conditionals = priors::conditionals(trace, priors);
    let hierarchy = Hierarchy { dimension, ..Hierarchy::default() };
    let sources = conditionals.iter().filter_map(|it| Some((symbol(it.variate)?, it.source))).collect();
    let mut finder = Finder { trace, hierarchy, values: FxHashMap::default(), sources, uses: None };
    let (mut groups, mut places) = (Vec::<Group>::new(), FxHashMap::default());
    let mut is_taken = vec![false; dimension];
    for conditional in &conditionals {
        let Some((element, component)) = finder.element(conditional) else { continue };
        let is_centred = element.effect == element.coordinate;
        if std::mem::replace(&mut is_taken[element.coordinate as usize], true) {
            continue;
        }
        let place = *places.entry((conditional.source, component, is_centred)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Group { is_centred, elements: Vec::new(), links: Vec::new() });
        }
        groups[place].elements.push(element);
    }
    groups.iter_mut().filter(|group| group.is_centred).for_each(|group| series::link(&mut finder.hierarchy, group));
    let groups = ordered(&finder.hierarchy, groups);
    Hierarchy { groups, ..finder.hierarchy }
}

/// Puts each group after those that it depends on, and otherwise small groups first. Whatever is in a cycle is left out.
fn ordered(hierarchy: &Hierarchy, mut groups: Vec<Group>) -> Vec<Group> {
    groups.sort_by_key(|group| group.elements.len());
    let mut waiting: Vec<(Group, FxHashSet<u32>)> = Vec::new();
    for mut group in groups.split_off(groups.len().saturating_sub(MAX_GROUPS)) {
        let mut inputs = FxHashSet::from_iter(hierarchy.ancestry(group.locations_and_scales()));
        let own = FxHashSet::from_iter(group.elements.iter().map(|element| element.coordinate));
        inputs.extend(group.links.iter().map(|link| link.from as u32).filter(|from| !own.contains(from)));
        let before = group.elements.len();
        group.elements.retain(|element| !inputs.contains(&element.coordinate));
        // Of a series that could not be linked, only the end would be left.
        if group.elements.len() == before || (group.links.is_empty() && 2 * group.elements.len() >= before) {
            group.elements.sort_by_key(|element| element.coordinate);
            waiting.push((group, inputs));
        }
    }
    let mut settled = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |(_, inputs): &(Group, FxHashSet<u32>)| {
            waiting.iter().flat_map(|(other, _)| &other.elements).all(|element| !inputs.contains(&element.coordinate))
        };
        match waiting.iter().position(is_ready) {
            Some(ready) => settled.push(waiting.remove(ready).0),
            None => drop(waiting.remove(0)),
        }
    }
    settled
}

struct Finder<'t> {
    trace: &'t Trace,
    hierarchy: Hierarchy,
    /// The hierarchy's value for each of the trace's, by its bits. `None` if it has no formula.
    values: FxHashMap<u64, Option<u32>>,
    /// The density of each variate.
    sources: FxHashMap<usize, usize>,
    /// Counted once a standard variate needs them.
    uses: Option<Uses<'t>>,
}

impl Finder<'_> {
    /// Also says how many correlated elements its location depends on.
    fn element(&mut self, conditional: &Conditional) -> Option<(Element, usize)> {
        let &Conditional { source, component, variate, location, scale } = conditional;
        let Some(coordinate) = self.coordinate(variate) else {
            let coordinate = self.multiplied_coordinate(variate, scale)?;
            return self.standard(coordinate, Effect { factors: vec![scale], terms: Vec::new() });
        };
        if symbol(location).is_some() || symbol(scale).is_some() {
            let (location, scale) = (self.value(location, MAX_DEPTH)?, self.value(scale, MAX_DEPTH)?);
            return Some((Element { coordinate, location, scale, effect: coordinate }, component));
        }
        if (location, scale) != (0.0, 1.0) {
            return None;
        }
        let is_sibling = |other| symbol(other).is_some_and(|other| self.sources.get(&other) == Some(&source));
        let effect = self.uses.get_or_insert_with(|| Uses::count(self.trace)).effect(coordinate as usize, is_sibling);
        self.standard(coordinate, effect)
    }

    /// The rest of the location is left to be learnt, as any other term of a linear predictor is.
    fn standard(&mut self, coordinate: u32, Effect { factors, terms }: Effect) -> Option<(Element, usize)> {
        let factors: Vec<u32> = factors.into_iter().map_while(|factor| self.value(factor, MAX_DEPTH)).collect();
        let scale = factors.into_iter().reduce(|a, b| self.hierarchy.add(Formula::Product(a, b)))?;
        let mut effect = self.hierarchy.add(Formula::Product(scale, coordinate));
        let mut location = self.value(0.0, MAX_DEPTH)?;
        if !terms.is_empty() {
            let sum = self.sum(terms.iter().map(|&term| (term, 1.0)), MAX_DEPTH)?;
            location = self.hierarchy.add(sum);
            effect = self.hierarchy.add(Formula::Sum(0.0, vec![(location, 1.0), (effect, 1.0)]));
        }
        Some((Element { coordinate, location, scale, effect }, terms.len()))
    }

    fn coordinate(&self, value: f64) -> Option<u32> {
        symbol(value).filter(|&number| number < self.hierarchy.dimension).map(|number| number as u32)
    }

    /// The `z` of `offset + scale * z`, which is what a declaration with a `multiplier` makes.
    fn multiplied_coordinate(&self, variate: f64, scale: f64) -> Option<u32> {
        match self.trace.origin(variate)? {
            (Form::Op(Op::Add), [_, last, _]) if symbol(last).is_some() => match self.trace.origin(last)? {
                (Form::Op(Op::Multiply), _) => self.multiplied_coordinate(last, scale),
                _ => None,
            },
            (Form::Op(Op::Multiply), [factor, z, _]) if symbol(factor)? == symbol(scale)? => self.coordinate(z),
            _ => None,
        }
    }

    fn value(&mut self, traced: f64, depth: usize) -> Option<u32> {
        if let Some(coordinate) = self.coordinate(traced) {
            return Some(coordinate);
        }
        if let Some(&known) = self.values.get(&traced.to_bits()) {
            return known;
        }
        let value = self.formula(traced, depth).map(|formula| self.hierarchy.add(formula));
        self.values.insert(traced.to_bits(), value);
        value
    }

    fn formula(&mut self, traced: f64, depth: usize) -> Option<Formula> {
        let trace = self.trace;
        let Some((form, [a, b, _])) = trace.origin(traced) else { return Some(Formula::Sum(traced, Vec::new())) };
        let depth = depth.checked_sub(1)?;
        Some(match form {
            Form::Op(Op::Add) => self.sum([(a, 1.0), (b, 1.0)], depth)?,
            Form::Op(Op::Subtract) => self.sum([(a, 1.0), (b, -1.0)], depth)?,
            Form::Op(Op::Multiply) if symbol(a).is_none() => self.sum([(b, a)], depth)?,
            Form::Op(Op::Multiply) => Formula::Product(self.value(a, depth)?, self.value(b, depth)?),
            Form::Op(Op::Sqrt) => Formula::Root(self.value(a, depth)?),
            Form::Reciprocal => Formula::Reciprocal(self.value(a, depth)?),
            Form::Primitive(number) if trace.primitives[number as usize].arity == 1 => {
                Formula::Primitive(trace.primitives[number as usize], self.value(a, depth)?)
            }
            Form::Row if trace.products[a as usize].vector.len() <= MAX_TERMS => {
                let product = &trace.products[a as usize];
                self.sum(product.vector.iter().copied().zip(product.row(b as usize)), depth)?
            }
            _ => return None,
        })
    }

    fn sum(&mut self, terms: impl IntoIterator<Item = (f64, f64)>, depth: usize) -> Option<Formula> {
        let (mut offset, mut values) = (0.0, Vec::new());
        for (term, weight) in terms.into_iter().filter(|term| term.1 != 0.0) {
            match symbol(term) {
                Some(_) => values.push((self.value(term, depth)?, weight)),
                None => offset += term * weight,
            }
        }
        Some(Formula::Sum(offset, values))
    }
}
