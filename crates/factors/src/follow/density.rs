//! Records each application of a density.

use std::hash::{Hash, Hasher};

use ppl_ir::machine::Semantics;
use ppl_ir::{Density, Operand, Report, Stmt, walk};
use rustc_hash::FxHasher;

use super::{Follower, Outcome, is_density};
use crate::ledger::{Application, Variate};
use crate::tag::{EXACT, ROWS, Set, Tag};

impl<'m, S: Semantics<'m, Stop = Box<Report>>> Follower<'m, S> {
    pub fn density(&mut self, stmt: &'m Stmt, density: &'m Density, body: &'m [Stmt]) -> Outcome {
        let mut has_inner = false;
        walk(body, &mut |inner| has_inner |= is_density(inner));
        let Some((first, rest)) = density.operands.split_first() else { return self.block(body) };
        let variate = self.elements(first);
        if has_inner && matches!(first, Operand::Container { .. }) {
            // A GLM, or the user's density of many values, is the sum of the densities in it.
            self.context.in_prior = variate.iter().any(|(tag, _)| !tag.parents.is_empty() && !tag.has(ROWS));
            return self.block(body);
        }

        let family = density.name.rsplit_once('_').unwrap_or_default().0;
        let (mut arguments, mut key, mut last) = (Tag::default(), FxHasher::default(), [0.0, 1.0]);
        let mut length = Application::HEAD + axes(first) + variate.len();
        family.hash(&mut key);
        for operand in rest {
            length += axes(operand);
            for (tag, value) in self.elements(operand) {
                (arguments, last, length) = (self.join(arguments, tag), [last[1], value], length + 1);
                // Fx alone mixes too little for reals that differ only in their high bits.
                key.write_u64(value.to_bits() ^ value.to_bits() >> 32);
            }
        }
        density.truncation.iter().flatten().for_each(|&bound| arguments = self.join(arguments, self.tag(bound)));

        let length = if self.context.is_unsteady { 0 } else { length as u32 };
        let (kind, parents) = self.classify(&variate);
        let start = self.ledger.members.len() as u32;
        self.ledger.members.extend(variate.iter().filter_map(|&(tag, value)| match kind {
            Variate::Outcome { .. } => Some((tag.source.0, value)),
            Variate::Parameter => Some((tag.parents.only()? as u32, value)),
            Variate::Constant => Some((0, value)),
            _ => None,
        }));
        let application = Application {
            place: self.place(stmt, length),
            length,
            variate: kind,
            members: start..self.ledger.members.len() as u32,
            parents: arguments.parents,
            flags: arguments.flags,
            key: key.finish(),
            outer: self.context.outer,
            is_forked: self.context.is_fork && variate.iter().any(|(tag, _)| tag.source == self.context.guard),
            is_standard: last == [0.0, 1.0],
        };
        let number = self.ledger.applications.len();
        self.ledger.applications.push(application);

        let outer = self.context;
        (self.context.takes_sums_apart, self.context.outer) = (false, outer.outer.or(Some(number as u32)));
        if has_inner { self.block(body) } else { self.machine.run(body) }?;
        self.context = outer;
        let parents = self.ledger.coordinates.union(parents, arguments.parents);
        // Arguments may be made of other densities, as in a filter. Those belong to their own terms.
        self.set(density.result, Tag { parents, applications: Set::of(number), flags: EXACT, ..Tag::default() });
        Ok(())
    }

    fn classify(&mut self, variate: &[(Tag, f64)]) -> (Variate, Set) {
        let all = |holds: fn(Tag) -> bool| variate.iter().all(|&(tag, _)| holds(tag));
        let whole = variate.iter().fold(Tag::default(), |whole, &(tag, _)| self.join(whole, tag));
        let kind = if whole.parents.is_empty() {
            let is_outcome = !variate.is_empty() && all(|tag| tag.source.is_single());
            if is_outcome { Variate::Outcome { is_exact: all(|tag| tag.has(EXACT)) } } else { Variate::Constant }
        } else if all(|tag| tag.has(EXACT) && tag.parents.only().is_some() && tag.applications.is_empty()) {
            Variate::Parameter
        } else if whole.has(ROWS) {
            Variate::Mixed
        } else {
            Variate::Latent(whole.parents)
        };
        (kind, whole.parents)
    }

    /// By rows.
    fn elements(&self, operand: &Operand) -> Vec<(Tag, f64)> {
        let number = |reg| self.machine.get(reg) as i64;
        match operand {
            &Operand::Scalar(reg) => vec![(self.tag(reg), self.machine.get(reg))],
            Operand::Container { buffer, offset, axes } => {
                let along = |starts: Vec<i64>, &(size, stride)| {
                    let row = |start| (0..number(size)).map(move |index| start + index * number(stride));
                    starts.into_iter().flat_map(row).collect()
                };
                let element =
                    |index| (self.element(*buffer, index as usize), self.machine.contents(*buffer)[index as usize]);
                axes.iter().fold(vec![number(*offset)], along).into_iter().map(element).collect()
            }
        }
    }
}

fn axes(operand: &Operand) -> usize {
    if let Operand::Container { axes, .. } = operand { axes.len() } else { 0 }
}
