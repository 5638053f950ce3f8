//! The terms that are only CDFs. One that is subtracted truncates a density with the same arguments.
//! One that is added is a censored observation.

use rustc_hash::FxHashMap;

use crate::accounts::{Class, Sorting};
use crate::ledger::Variate;
use crate::tag::Set;

/// Also gives the leaves that several observations share equally, as in `-N * normal_lccdf(0 | mu, sigma)`.
pub fn assign(sorting: &mut Sorting, weights: &[f64], classes: &mut [Option<Class>]) -> FxHashMap<usize, Vec<Class>> {
    let ledger = sorting.ledger;
    let mut groups: FxHashMap<u64, (Vec<usize>, Vec<Class>)> = FxHashMap::default();
    for (number, leaf) in ledger.leaves.iter().enumerate() {
        let content = sorting.content(leaf.tag.applications);
        let Some(tail) = content.tail.filter(|_| !content.has_density && classes[number].is_none()) else { continue };
        let tail = &ledger.applications[tail as usize];
        match weights[number] {
            ..0.0 => groups.entry(tail.key).or_default().0.push(number),
            0.0 => {}
            _ if tail.variate != Variate::Constant || leaf.tag.parents.is_empty() => {}
            1.0 => classes[number] = Some(sorting.new_observation()),
            _ => classes[number] = Some(Class::Likelihood),
        }
    }
    for (number, application) in ledger.applications.iter().enumerate() {
        if let Some((_, owners)) = groups.get_mut(&application.key)
            && sorting.content(Set::of(number)).tail.is_none()
        {
            owners.extend(sorting.class_of(number));
        }
    }
    let mut shared = FxHashMap::default();
    for (leaves, owners) in groups.into_values().filter(|(_, owners)| !owners.is_empty()) {
        if owners.iter().all(|&owner| owner == Class::Prior) {
            leaves.iter().for_each(|&leaf| classes[leaf] = Some(Class::Prior));
        } else if leaves.len() == owners.len() {
            leaves.iter().zip(owners).for_each(|(&leaf, owner)| classes[leaf] = Some(owner));
        } else if let [leaf] = leaves[..]
            && weights[leaf] == -(owners.len() as f64)
        {
            shared.insert(leaf, owners);
        }
    }
    shared
}
