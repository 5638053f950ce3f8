//! The tags of the data and the transformed data.

use ppl_ir::{Global, GlobalId};
use ppl_lower::{Constant, Lowered};
use rustc_hash::FxHashMap;

use crate::tag::{DATA, EXACT, OUTCOME, ROWS, STORED, SUMMARISED, Source, Tag};

/// The constants whose elements are followed.
#[derive(Clone, Copy)]
pub enum Watch<'a> {
    /// To find the outcomes. An element of the transformed data is its own source unless it comes from just one
    /// other, and no element beside it does.
    All,
    Outcomes(&'a [bool]),
}

pub struct Constants<'m> {
    lowered: &'m Lowered,
    watch: Watch<'m>,
    /// The source of each constant's first element.
    pub firsts: Vec<u32>,
    /// The first source that is not a scalar.
    pub containers: u32,
    numbers: FxHashMap<GlobalId, usize>,
    /// For the transformed data. One tag stands for all where they are equal.
    stored: FxHashMap<GlobalId, Vec<Tag>>,
}

impl<'m> Constants<'m> {
    pub fn new(lowered: &'m Lowered, globals: &[Global], watch: Watch<'m>) -> Self {
        let containers = Source::FIRST + lowered.constants.len() as u32;
        let (mut next, mut firsts) = (containers, Vec::new());
        for (constant, number) in lowered.constants.iter().zip(0..) {
            firsts.push(match &globals[constant.global.index()] {
                Global::Buffer(values) if !values.is_empty() => {
                    next += values.len() as u32;
                    next - values.len() as u32
                }
                _ => Source::FIRST + number,
            });
        }
        // Scalars that are copies share a global, which goes by the first of them.
        let numbers = lowered.constants.iter().enumerate().rev().map(|(number, it)| (it.global, number)).collect();
        Self { lowered, watch, firsts, containers, numbers, stored: FxHashMap::default() }
    }

    pub fn tag(&self, global: GlobalId, index: usize) -> Tag {
        let Some(&number) = self.numbers.get(&global) else { return Tag { flags: DATA, ..Tag::default() } };
        let kind = if self.lowered.constants[number].sizes.is_empty() { DATA } else { DATA | ROWS };
        let own = |flags| Tag { source: Source(self.firsts[number] + index as u32), flags, ..Tag::default() };
        let stored = self.stored.get(&global).map(|tags| tags[index.min(tags.len() - 1)]);
        match (self.watch, stored) {
            (Watch::Outcomes(is_outcome), _) if is_outcome[number] => own(kind | EXACT | OUTCOME),
            (Watch::Outcomes(_), None) => Tag { flags: kind, ..Tag::default() },
            (Watch::Outcomes(_), Some(tag)) => {
                Tag { flags: tag.flags | if tag.has(OUTCOME) { kind | STORED } else { kind }, ..tag }
            }
            (Watch::All, Some(tag)) if tag.source.is_single() && (kind == DATA || tag.source.0 >= self.containers) => {
                tag
            }
            (Watch::All, _) => own(kind | EXACT),
        }
    }

    /// Whether each constant depends on an outcome.
    pub fn dependents(&self) -> Vec<bool> {
        let depends = |(number, constant): (usize, &Constant)| {
            matches!(self.watch, Watch::Outcomes(is_outcome) if is_outcome[number])
                || self
                    .stored
                    .get(&constant.global)
                    .is_some_and(|tags| tags.iter().any(|it| it.has(OUTCOME | SUMMARISED)))
        };
        self.lowered.constants.iter().enumerate().map(depends).collect()
    }

    pub fn define(&mut self, global: GlobalId, tags: &[Tag]) {
        let mut sources = Vec::from_iter(tags.iter().map(|tag| tag.source).filter(|it| it.is_single()).map(|it| it.0));
        sources.sort_unstable();
        if matches!(self.watch, Watch::All) && sources.windows(2).any(|pair| pair[0] == pair[1]) {
            return;
        }
        if let Some(first) = tags.first() {
            self.stored.insert(global, if tags.iter().all(|tag| tag == first) { vec![*first] } else { tags.to_vec() });
        }
    }
}
