//! Turns a series into its innovations, where each location is a constant combination of coordinates:
//!
//! ```text
//! x[t] ~ normal(x[t - 1] + drift, scale)    =>    x[t] = e[t] + x[t - 1] + drift,  e[t] ~ normal(0, scale)
//! ```

use ppl_math::hierarchy::{Formula, Group, Hierarchy, Link};
use rustc_hash::FxHashMap;

use super::MAX_TERMS;

/// Leaves alone a group that is no such series.
pub fn link(hierarchy: &mut Hierarchy, group: &mut Group) {
    let places =
        FxHashMap::from_iter(group.elements.iter().enumerate().map(|(place, it)| (it.coordinate as usize, place)));
    let (mut links, mut offsets) = (Vec::new(), Vec::new());
    for element in &group.elements {
        let Some(offset) = expand(hierarchy, element.location, element.coordinate as usize, &mut links) else { return };
        offsets.push(offset);
    }
    let mut inner = links.iter().filter_map(|link| Some(places.get(&link.from)? < &places[&link.to])).peekable();
    if inner.peek().is_some() && inner.all(|goes_forward| goes_forward) {
        let mut constants = FxHashMap::default();
        for (element, offset) in group.elements.iter_mut().zip(offsets) {
            let constant = || hierarchy.add(Formula::Sum(offset, Vec::new()));
            element.location = *constants.entry(offset.to_bits()).or_insert_with(constant);
        }
        // With the latest element last, most of each sum need not wait for it.
        links.chunk_by_mut(|a, b| a.to == b.to).for_each(|row| row.sort_by_key(|link| places.get(&link.from)));
        group.links = links;
    }
}

/// Adds a link for each coordinate in the sum `location`, and gives its constant.
fn expand(hierarchy: &Hierarchy, location: u32, to: usize, links: &mut Vec<Link>) -> Option<f64> {
    let (mut offset, mut pending) = (0.0, vec![(location, 1.0)]);
    for _ in 0..2 * MAX_TERMS {
        let Some((value, weight)) = pending.pop() else { return Some(offset) };
        match hierarchy.formula(value) {
            None => links.push(Link { to, from: value as usize, weight }),
            Some(Formula::Sum(constant, terms)) => {
                offset += weight * constant;
                pending.extend(terms.iter().map(|&(term, share)| (term, weight * share)));
            }
            Some(_) => return None,
        }
    }
    None
}
