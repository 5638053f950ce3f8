//! All that one run of a program showed.

use std::ops::Range;
use std::sync::Arc;

use ppl_ir::Span;

use crate::tag::{OUTCOME, STORED, SUMMARISED, Set, Sets, Source, Tag};

/// A statement that can report values: a factor, a step of a sum, or a density.
pub struct Site {
    pub(crate) address: usize,
    /// How many values it reports in one run of the program.
    pub(crate) length: u32,
    /// For a density: its name, its place among the checked functions, and its call.
    pub name: Arc<str>,
    pub function: Option<u32>,
    pub span: Span,
}

impl Site {
    pub fn is_cdf(&self) -> bool {
        self.name.ends_with("cdf")
    }

    /// `normal` for `normal_lpdf`.
    pub fn family(&self) -> &str {
        self.name.rsplit_once('_').map_or(&self.name, |(family, _)| family)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub site: u32,
    pub offset: u32,
}

/// An element of one of the program's constants, by rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Element {
    pub constant: usize,
    pub index: usize,
}

/// One run of a density. Its record holds its result, the bounds of its truncation, and its operands.
pub struct Application {
    pub place: Place,
    /// The length of its record, or 0 if it runs under a branch on a parameter and has none.
    pub length: u32,
    pub variate: Variate,
    /// The variate's places in the ledger's `members`.
    pub(crate) members: Range<u32>,
    /// The coordinates that its arguments and bounds depend on.
    pub parents: Set,
    pub(crate) flags: u16,
    /// Equal for applications of one family to equal arguments.
    pub key: u64,
    /// The user's density that it is a part of.
    pub outer: Option<u32>,
    /// Whether a branch on its own outcome chose it over another term.
    pub is_forked: bool,
    /// Whether its last arguments, if it has any, are 0 and 1.
    pub is_standard: bool,
}

impl Application {
    /// The length of a record before its operands.
    pub const HEAD: usize = 3;

    pub fn reads_outcomes(&self) -> bool {
        self.flags & OUTCOME != 0
    }

    /// Whether outcomes reach its arguments through the transformed data, or through a summary such as their mean.
    pub fn reads_stored_outcomes(&self) -> bool {
        self.flags & (STORED | SUMMARISED) != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variate {
    /// Elements of the outcomes, or a function of each.
    Outcome { is_exact: bool },
    /// Coordinates of the position, as they stand.
    Parameter,
    /// A function of these coordinates.
    Latent(Set),
    /// A function of parameters and of a container of data.
    Mixed,
    /// A number, a bound, or a function of several elements.
    Constant,
}

/// A value that is added to the target, or to a sum, and that is not a sum itself.
pub(crate) struct Leaf {
    pub place: Place,
    pub tag: Tag,
    pub value: f64,
    pub statement: Span,
    /// The outermost loop around it, counting from 1.
    pub nest: u32,
    /// Whether it is a Jacobian, or lies in the user's density of a parameter.
    pub is_prior: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Leaf(u32),
    Sum(u32),
}

pub(crate) struct Sum {
    pub site: u32,
    pub parts: [Option<(f64, Part)>; 2],
}

/// A call such as `mean(x)`, with its results in order.
#[derive(Clone, Default)]
pub struct Summary {
    pub values: Vec<f64>,
    /// Whether it ever depended on a parameter, or on a draw that is made with one.
    pub varies: bool,
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub sites: Vec<Site>,
    pub applications: Vec<Application>,
    /// The sources or coordinates of variates, each with its value.
    pub members: Vec<(u32, f64)>,
    pub leaves: Vec<Leaf>,
    pub sums: Vec<Sum>,
    pub factors: Vec<Part>,
    pub coordinates: Sets,
    pub results: Sets,
    /// For each coordinate, whether it is multiplied by something that depends on a parameter.
    pub is_scaled: Vec<bool>,
    /// In the order of a walk through the transformed data, the log density and the outputs.
    pub summaries: Vec<Summary>,
    /// The source of each constant's first element.
    pub firsts: Vec<u32>,
    /// Whether each value of the result, and each constant, depends on an outcome.
    pub dependents: (Vec<bool>, Vec<bool>),
}

impl Ledger {
    /// How many times each leaf and each sum is added to the target.
    pub fn coefficients(&self) -> (Vec<f64>, Vec<f64>) {
        let mut totals = (vec![0.0; self.leaves.len()], vec![0.0; self.sums.len()]);
        let add = |totals: &mut (Vec<f64>, Vec<f64>), part, amount| match part {
            Part::Leaf(leaf) => totals.0[leaf as usize] += amount,
            Part::Sum(sum) => totals.1[sum as usize] += amount,
        };
        self.factors.iter().for_each(|&part| add(&mut totals, part, 1.0));
        for (number, sum) in self.sums.iter().enumerate().rev() {
            let outer = totals.1[number];
            if outer != 0.0 {
                sum.parts.iter().flatten().for_each(|&(inner, part)| add(&mut totals, part, outer * inner));
            }
        }
        totals
    }

    pub fn site(&self, application: &Application) -> &Site {
        &self.sites[application.place.site as usize]
    }

    pub fn members(&self, application: &Application) -> &[(u32, f64)] {
        &self.members[application.members.start as usize..application.members.end as usize]
    }

    pub fn element(&self, source: Source) -> Element {
        let earlier = self.firsts.iter().enumerate().filter(|&(_, &first)| first <= source.0);
        let (constant, first) = earlier.max_by_key(|&(_, first)| first).expect("a source is of some constant");
        Element { constant, index: (source.0 - first) as usize }
    }
}
