//! Gives each term to an observation or to the prior.

use ppl_ir::{Global, Report, Span};
use ppl_lower::{BOUNDS, Lowered};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::follow::{Run, Watch, follow};
use crate::ledger::{Application, Element, Leaf, Ledger, Part, Place, Site, Summary, Variate};
use crate::normalisers;
use crate::tag::{DATA, EXACT, INDEXED, Member, OPAQUE, OUTCOME, SUMMARISED, Set, Sets, Source};

pub struct Accounts {
    pub terms: Vec<Term>,
    /// In the order of the data's rows.
    pub observations: Vec<Observation>,
    /// For each of the program's constants.
    pub is_outcome: Vec<bool>,
    /// For each application, whether it reaches the target.
    pub is_used: Vec<bool>,
    pub(crate) ledger: Ledger,
}

/// A value that is added to the target `coefficient` times.
#[derive(Clone, Copy)]
pub struct Term {
    pub place: Place,
    pub coefficient: f64,
    pub class: Class,
    pub statement: Span,
    /// At the point that was followed, or NaN if it is not known.
    pub value: f64,
    /// Those that went into it.
    pub applications: Set,
    /// Whether it is just the result of its one application.
    pub is_exact: bool,
    pub is_constant: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Observation(u32),
    /// A probability of data that is not that of one element.
    Likelihood,
    Prior,
    Unclear(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// It has no density.
    Bare,
    /// Its variate is neither an outcome nor a function of parameters.
    Variate,
    /// It joins priors and observations, and not by adding them.
    Entangled,
    /// It is a CDF that matches no density.
    Tail,
}

#[derive(Clone, Copy)]
pub struct Observation {
    /// Its first element. A censored observation that is only a bound has none.
    pub element: Option<Element>,
    /// How many elements it has, and the sum of the variate's values at them.
    pub elements: usize,
    pub value: f64,
    /// Whether it has a mass function or a density, if it has either.
    pub is_discrete: Option<bool>,
}

/// What the applications in a set are of.
#[derive(Clone, Copy, Default)]
pub(crate) struct Content {
    /// One of its outcomes. All of them make one observation.
    owner: Option<u32>,
    pub has_density: bool,
    has_prior: bool,
    has_literal: bool,
    is_doubtful: bool,
    /// One of its CDFs whose variate is not an outcome.
    pub tail: Option<u32>,
}

impl Accounts {
    /// `position` is any at which the model has no fault, and `seed` is that of the transformed data.
    pub fn find(lowered: &Lowered, globals: &[Global], seed: u64, position: &[f64]) -> Result<Self, Report> {
        let (run, mut unsteady) =
            (Run { lowered, globals, seed, position, entry: (lowered.log_density, 1) }, FxHashSet::default());
        let is_outcome = outcomes(&follow(&run, Watch::All, &mut unsteady)?);
        let ledger = follow(&run, Watch::Outcomes(&is_outcome), &mut unsteady)?;
        let (weights, sum_weights) = ledger.coefficients();
        let mut sorting = Sorting::new(&ledger, &weights);
        let mut classes = Vec::from_iter(ledger.leaves.iter().map(|leaf| sorting.own_class(leaf)));
        sorting.inherit(&mut classes, &sum_weights);
        let shared = normalisers::assign(&mut sorting, &weights, &mut classes);
        let mut terms = sorting.terms(&weights, &classes, &shared);
        let (observations, is_used) = (sorting.number(&mut terms), sorting.is_used);
        Ok(Self { terms, observations, is_outcome, is_used, ledger })
    }

    pub fn applications(&self) -> &[Application] {
        &self.ledger.applications
    }

    pub fn site(&self, application: &Application) -> &Site {
        self.ledger.site(application)
    }

    /// The elements of a variate that is an outcome, each with the variate's value.
    pub fn elements(&self, application: &Application) -> impl Iterator<Item = (Element, f64)> {
        let is_outcome = matches!(application.variate, Variate::Outcome { .. });
        let members = if is_outcome { self.ledger.members(application) } else { &[] };
        members.iter().map(|&(source, value)| (self.ledger.element(Source(source)), value))
    }

    /// The first value of a variate that is an outcome or a constant.
    pub fn value(&self, application: &Application) -> f64 {
        self.ledger.members(application).first().map_or(f64::NAN, |member| member.1)
    }

    /// Those of a variate that is a parameter.
    pub fn coordinates(&self, application: &Application) -> impl Iterator<Item = usize> {
        let members = if application.variate == Variate::Parameter { self.ledger.members(application) } else { &[] };
        members.iter().map(|&(coordinate, _)| coordinate as usize)
    }

    pub fn sets_of_coordinates(&self) -> &Sets {
        &self.ledger.coordinates
    }

    pub fn sets_of_applications(&self) -> &Sets {
        &self.ledger.results
    }

    pub fn summaries(&self) -> &[Summary] {
        &self.ledger.summaries
    }

    /// Whether a coordinate is multiplied by something that depends on a parameter.
    pub fn is_scaled(&self, coordinate: usize) -> bool {
        self.ledger.is_scaled[coordinate]
    }
}

/// The constants whose elements are the variate of a density, or of a CDF that is not a normaliser.
fn outcomes(ledger: &Ledger) -> Vec<bool> {
    let (weights, _) = ledger.coefficients();
    let sorting = Sorting::new(ledger, &weights);
    let is_censored = |&(leaf, &weight): &(&Leaf, &f64)| {
        weight > 0.0 && !leaf.tag.parents.is_empty() && !sorting.content(leaf.tag.applications).has_density
    };
    let censored = ledger.leaves.iter().zip(&weights).filter(is_censored).map(|(leaf, _)| leaf.tag.applications);
    let (is_censored, _) = ledger.results.reached(censored, ledger.applications.len());
    let mut is_outcome = vec![false; ledger.firsts.len()];
    for (number, application) in ledger.applications.iter().enumerate() {
        let is_cdf = ledger.site(application).is_cdf();
        if matches!(application.variate, Variate::Outcome { .. })
            && if is_cdf { is_censored[number] } else { sorting.is_used[number] }
        {
            // A scalar bound may be shared by many censored rows.
            let is_element = |source: u32| !is_cdf || source >= Source::FIRST + ledger.firsts.len() as u32;
            for &(source, _) in ledger.members(application).iter().filter(|member| is_element(member.0)) {
                is_outcome[ledger.element(Source(source)).constant] = true;
            }
        }
    }
    is_outcome
}

/// Until the end, an observation goes by one of its sources, or by a number beyond them if it has none.
pub(crate) struct Sorting<'l> {
    pub ledger: &'l Ledger,
    pub is_used: Vec<bool>,
    singles: Vec<Content>,
    unions: Vec<Content>,
    /// A forest in which the sources of one observation share a root.
    links: FxHashMap<u32, u32>,
    anonymous: u32,
}

impl<'l> Sorting<'l> {
    fn new(ledger: &'l Ledger, weights: &[f64]) -> Self {
        let roots = ledger.leaves.iter().zip(weights).filter(|it| *it.1 != 0.0).map(|it| it.0.tag.applications);
        let (is_used, unions) = ledger.results.reached(roots, ledger.applications.len());
        let links = FxHashMap::default();
        let mut sorting = Self { ledger, is_used, singles: Vec::new(), unions: Vec::new(), links, anonymous: u32::MAX };
        for (number, application) in ledger.applications.iter().enumerate() {
            let content =
                if sorting.is_used[number] { sorting.single(application, number) } else { Content::default() };
            sorting.singles.push(content);
        }
        for (&pair, is_reached) in ledger.results.unions.iter().zip(unions) {
            let content =
                if is_reached { sorting.merge(pair.map(|set| sorting.content(set))) } else { Content::default() };
            sorting.unions.push(content);
        }
        sorting
    }

    fn single(&mut self, application: &Application, number: usize) -> Content {
        let site = self.ledger.site(application);
        let content = Content { has_density: !site.is_cdf(), ..Content::default() };
        match application.variate {
            Variate::Outcome { .. } => {
                let sources = self.ledger.members(application).iter().map(|&(source, _)| source);
                Content { owner: sources.reduce(|a, b| self.link(a, b)), ..content }
            }
            _ if site.is_cdf() => Content { tail: Some(number as u32), ..content },
            Variate::Parameter | Variate::Latent(_) => Content { has_prior: true, ..content },
            _ if &*site.name == BOUNDS => Content { has_prior: true, ..content },
            Variate::Constant if site.name.ends_with("pmf") => Content { has_literal: true, ..content },
            Variate::Constant | Variate::Mixed => Content { is_doubtful: true, ..content },
        }
    }

    fn merge(&mut self, [a, b]: [Content; 2]) -> Content {
        Content {
            owner: a.owner.into_iter().chain(b.owner).reduce(|a, b| self.link(a, b)),
            has_density: a.has_density | b.has_density,
            has_prior: a.has_prior | b.has_prior,
            has_literal: a.has_literal | b.has_literal,
            is_doubtful: a.is_doubtful | b.is_doubtful,
            tail: a.tail.or(b.tail),
        }
    }

    pub fn content(&self, set: Set) -> Content {
        match set.member() {
            Member::None => Content::default(),
            Member::One(number) => self.singles[number],
            Member::Union(number) => self.unions[number],
        }
    }

    fn root(&mut self, source: u32) -> u32 {
        let root = std::iter::successors(Some(source), |it| self.links.get(it).copied()).last().unwrap_or(source);
        let mut next = source;
        while next != root {
            next = self.links.insert(next, root).unwrap_or(root);
        }
        root
    }

    fn link(&mut self, a: u32, b: u32) -> u32 {
        let (a, b) = (self.root(a), self.root(b));
        if a != b {
            self.links.insert(a.max(b), a.min(b));
        }
        a.min(b)
    }

    /// The class of a density on its own.
    pub fn class_of(&mut self, application: usize) -> Option<Class> {
        match self.singles[application] {
            Content { owner: Some(source), .. } => Some(Class::Observation(self.root(source))),
            Content { has_prior: true, .. } => Some(Class::Prior),
            _ => None,
        }
    }

    pub fn new_observation(&mut self) -> Class {
        self.anonymous -= 1;
        Class::Observation(self.anonymous)
    }

    /// What a leaf shows by itself.
    fn own_class(&mut self, leaf: &Leaf) -> Option<Class> {
        let (tag, content) = (leaf.tag, self.content(leaf.tag.applications));
        let owner = content.owner.or(Some(tag.source.0).filter(|_| tag.source.is_single()));
        Some(match content {
            _ if tag.has(OPAQUE) => Class::Unclear(Doubt::Bare),
            Content { is_doubtful: true, .. } => Class::Unclear(Doubt::Variate),
            Content { has_prior: true, owner: None, has_literal: false, .. } => Class::Prior,
            Content { has_prior: true, .. } => Class::Unclear(Doubt::Entangled),
            _ => Class::Observation(self.root(owner?)),
        })
    }

    /// In `log(p) + poisson_lpmf(y[n] | rate)`, the first term is that observation's too. The start of a running total
    /// is not its first observation's.
    fn inherit(&self, classes: &mut [Option<Class>], sum_weights: &[f64]) {
        const MIXED: Class = Class::Unclear(Doubt::Entangled);
        let Ledger { sums, factors, .. } = self.ledger;
        let mut wholes: Vec<Option<Class>> = Vec::with_capacity(sums.len());
        for sum in sums {
            let parts = sum.parts.iter().flatten().filter_map(|&(_, part)| match part {
                Part::Leaf(leaf) => classes[leaf as usize],
                Part::Sum(sum) => wholes[sum as usize],
            });
            wholes.push(parts.reduce(|a, b| if a == b { a } else { MIXED }));
        }
        let own = |sum: u32| wholes[sum as usize].filter(|class| matches!(class, Class::Observation(_)));
        let mut given = vec![None; sums.len()];
        for part in factors {
            if let &Part::Sum(sum) = part {
                given[sum as usize] = own(sum);
            }
        }
        for (number, sum) in sums.iter().enumerate().rev().filter(|&(number, _)| sum_weights[number] != 0.0) {
            for (side, part) in sum.parts.iter().enumerate() {
                match *part {
                    Some((_, Part::Leaf(leaf))) => classes[leaf as usize] = classes[leaf as usize].or(given[number]),
                    Some((_, Part::Sum(inner))) => {
                        let is_added = side == 1 && sums[inner as usize].site != sum.site;
                        given[inner as usize] = given[number].or(own(inner).filter(|_| is_added));
                    }
                    None => {}
                }
            }
        }
    }

    /// Gives a class to the leaves that still have none.
    fn terms(&self, weights: &[f64], classes: &[Option<Class>], shared: &FxHashMap<usize, Vec<Class>>) -> Vec<Term> {
        let leaves = || self.ledger.leaves.iter().enumerate().filter(|&(number, _)| weights[number] != 0.0);
        let is_observed = |number: usize| matches!(classes[number], Some(Class::Observation(_)));
        let nests: FxHashSet<u32> = leaves().filter(|it| is_observed(it.0)).map(|(_, leaf)| leaf.nest).collect();
        let mut terms = Vec::new();
        for (number, &Leaf { place, tag, value, statement, nest, is_prior }) in leaves() {
            let is_constant = tag.parents.is_empty();
            let class = classes[number].unwrap_or_else(|| match self.content(tag.applications) {
                Content { has_literal: true, .. } => Class::Likelihood,
                Content { tail: Some(_), .. } if !is_constant => Class::Unclear(Doubt::Tail),
                Content { tail: Some(_), .. } => Class::Prior,
                _ if is_constant && tag.has(OUTCOME | SUMMARISED) => Class::Unclear(Doubt::Bare),
                _ if is_constant || is_prior => Class::Prior,
                _ if tag.has(DATA | OUTCOME) || nest > 0 && (tag.has(INDEXED) || nests.contains(&nest)) => {
                    Class::Unclear(Doubt::Bare)
                }
                _ => Class::Prior,
            });
            let (applications, coefficient) = (tag.applications, weights[number]);
            let is_exact = tag.has(EXACT) && !applications.is_empty();
            let term = Term { place, coefficient, class, statement, value, applications, is_exact, is_constant };
            match shared.get(&number) {
                Some(all) => {
                    let coefficient = coefficient / all.len() as f64;
                    terms.extend(all.iter().map(|&class| Term { class, coefficient, ..term }));
                }
                None if is_constant && value == 0.0 && applications.is_empty() => {}
                None => terms.push(term),
            }
        }
        terms
    }

    /// Puts the observations in the order of the data, and gives the terms their numbers.
    fn number(&mut self, terms: &mut [Term]) -> Vec<Observation> {
        let (ledger, mut places, mut observations) = (self.ledger, FxHashMap::default(), Vec::new());
        for term in terms.iter_mut() {
            if let Class::Observation(root) = &mut term.class {
                let element = (*root < self.anonymous).then(|| ledger.element(Source(*root)));
                *root = *places.entry(*root).or_insert_with(|| {
                    let bound = self.content(term.applications).tail.filter(|_| element.is_none());
                    let value =
                        bound.and_then(|it| ledger.members(&ledger.applications[it as usize]).first().map(|it| it.1));
                    let (elements, value) = value.map_or((0, 0.0), |value| (1, value));
                    observations.push(Observation { element, elements, value, is_discrete: None });
                    observations.len() as u32 - 1
                });
            }
        }
        let mut seen = FxHashSet::default();
        for (number, application) in ledger.applications.iter().enumerate() {
            if let Some(Class::Observation(root)) = self.class_of(number)
                && let Some(&place) = places.get(&root)
            {
                let observation = &mut observations[place as usize];
                let site = ledger.site(application);
                observation.is_discrete =
                    observation.is_discrete.max((!site.is_cdf()).then(|| site.name.ends_with("pmf")));
                for &(_, value) in ledger.members(application).iter().filter(|member| seen.insert(member.0)) {
                    (observation.elements, observation.value) = (observation.elements + 1, observation.value + value);
                }
            }
        }
        // Variables that never share an index are columns of one table, as a time and a censoring time may be.
        let mut order = Vec::from_iter(0..observations.len());
        if let Some(elements) = observations.iter().map(|it| it.element).collect::<Option<Vec<_>>>() {
            let is_one_table = elements.iter().map(|it| it.index).collect::<FxHashSet<_>>().len() == elements.len();
            order.sort_by_key(|&i| (if is_one_table { 0 } else { elements[i].constant }, elements[i].index));
        }
        let mut ranks = vec![0; order.len()];
        order.iter().zip(0..).for_each(|(&place, rank)| ranks[place] = rank);
        for term in terms {
            if let Class::Observation(number) = &mut term.class {
                *number = ranks[*number as usize];
            }
        }
        order.into_iter().map(|place| observations[place]).collect()
    }
}
