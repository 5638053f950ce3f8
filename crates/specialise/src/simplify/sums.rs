//! The algebra of sums and products. No rule knows which distribution a term comes from.

use ppl_ir::Op;
use ppl_math::primitives::LOG_INV_LOGIT;
use rustc_hash::{FxHashMap, FxHashSet};

use super::squares;
use crate::graph::{ColumnId, Form, Graph, NodeId, Origin, Term};

/// A rewrite is tried on this many similar terms or more.
const SEVERAL: usize = 4;

/// How many terms are looked at to see whether a rewrite is worth trying on all.
const SAMPLE: usize = 256;

/// How deep factored sums are themselves rewritten.
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub struct Sum {
    pub offset: f64,
    pub terms: Vec<Term>,
}

impl Sum {
    /// A constant, or a form of one term, is taken apart.
    #[inline]
    pub fn add(&mut self, graph: &Graph, node: NodeId, weight: f64) {
        let linear = graph.viewed_linear(&node);
        if linear.nodes.len() <= 1 { self.add_inlined(graph, node, weight) } else { self.terms.push((node, weight)) }
    }

    #[inline]
    pub fn add_inlined(&mut self, graph: &Graph, node: NodeId, weight: f64) {
        let linear = graph.viewed_linear(&node);
        if linear.offset != 0.0 {
            self.offset += weight * linear.offset;
        }
        self.terms.extend(linear.terms().map(|(node, inner)| (node, weight * inner)));
    }

    /// Sorts the terms, and adds up the like ones.
    pub fn merge(&mut self) {
        self.add_like_terms();
        self.terms.retain(|term| term.1 != 0.0);
    }

    fn add_like_terms(&mut self) {
        self.terms.sort_by_key(|term| term.0);
        self.terms.dedup_by(|term, kept| {
            if term.0 == kept.0 {
                kept.1 += term.1;
            }
            term.0 == kept.0
        });
    }
}

pub struct Sums {
    pub graph: Graph,
    log_inv_logit: Option<Form>,
    depth: usize,
    spare: Vec<Term>,
}

impl Sums {
    pub fn new(graph: Graph) -> Self {
        let number = graph.primitives.iter().position(|&primitive| *primitive == LOG_INV_LOGIT);
        Self { graph, log_inv_logit: number.map(|number| Form::Primitive(number as u8)), depth: 0, spare: Vec::new() }
    }

    pub fn empty(&mut self) -> Sum {
        self.spare.clear();
        Sum { offset: 0.0, terms: std::mem::take(&mut self.spare) }
    }

    pub fn node(&mut self, origin: Origin, sum: Sum) -> NodeId {
        let term = self.term(origin, sum);
        self.scaled(origin, term)
    }

    /// A sum, as a node with a scale.
    pub fn term(&mut self, origin: Origin, mut sum: Sum) -> Term {
        self.merge_keeping_domains(origin, &mut sum);
        if sum.terms.len() > 1 && self.depth < MAX_DEPTH {
            self.depth += 1;
            self.cancel_divisor(&mut sum);
            self.pair_outcomes(&mut sum);
            if sum.terms.len() >= SEVERAL {
                // Twice, for the rows of a data matrix within the forms.
                if self.inline_forms(&mut sum) {
                    self.inline_forms(&mut sum);
                }
                self.factor(&mut sum);
                squares::collapse(&mut self.graph, &mut sum);
            }
            self.depth -= 1;
        }
        let term = match sum.terms[..] {
            [term] if sum.offset == 0.0 && term.1.is_normal() => term,
            _ => (self.graph.intern_linear(origin, sum.offset, &sum.terms), 1.0),
        };
        self.spare = sum.terms;
        term
    }

    /// `x - x  =>  0 * x` where `x` may not be finite, since `log(a) - log(a)` has no value at a negative `a`.
    fn merge_keeping_domains(&mut self, origin: Origin, sum: &mut Sum) {
        sum.add_like_terms();
        let cancelled = sum.terms.extract_if(.., |term| term.1 == 0.0).map(|term| term.0);
        let kept: Vec<NodeId> = cancelled.filter(|node| self.graph.doubtful.contains(node)).collect();
        for &node in &kept {
            let zero = self.graph.constant(0.0);
            sum.terms.push((self.graph.intern(origin.part("cancelled"), Form::Op(Op::Multiply), &[zero, node]), 1.0));
        }
        if !kept.is_empty() {
            sum.merge();
        }
    }

    pub fn scaled(&mut self, origin: Origin, (node, scale): Term) -> NodeId {
        if scale == 1.0 {
            return node;
        }
        let mut sum = self.empty();
        sum.add(&self.graph, node, scale);
        let node = self.graph.intern_linear(origin, sum.offset, &sum.terms);
        self.spare = sum.terms;
        node
    }

    /// `(a x) (b y)  =>  (a b) (x y)`, unless `a b` would leave the range of a double.
    pub fn product(&mut self, origin: Origin, (left, a): Term, (right, b): Term) -> Term {
        if !(a * b).is_normal() {
            let nodes = [(left, a), (right, b)].map(|term| self.scaled(origin.part("scaled"), term));
            return self.product(origin, (nodes[0], 1.0), (nodes[1], 1.0));
        }

        match (self.graph.as_constant(left), self.graph.as_constant(right)) {
            (Some(x), Some(y)) => (self.graph.constant(a * x * (b * y)), 1.0),
            (Some(0.0), _) | (_, Some(0.0)) => (self.graph.constant(0.0), 1.0),
            (Some(x), _) if (a * b * x).is_normal() => (right, a * b * x),
            (_, Some(y)) if (a * b * y).is_normal() => (left, a * b * y),
            _ if left == right => (self.graph.intern(origin, Form::Square, &[left]), a * b),

            _ => (self.graph.intern(origin, Form::Op(Op::Multiply), &[left, right]), a * b),
        }
    }

    pub fn reciprocal(&mut self, origin: Origin, (node, scale): Term) -> Term {
        match self.graph.as_constant(node) {
            Some(value) => (self.graph.constant((scale * value).recip()), 1.0),
            None => (self.graph.intern(origin, Form::Reciprocal, &[node]), scale.recip()),
        }
    }

    /// `sum(x[k] / sum(x))  =>  1`, so that a softmax needs no check that it is a simplex.
    fn cancel_divisor(&mut self, sum: &mut Sum) {
        let graph = &self.graph;
        let quotient = |node: NodeId| match (graph.form(node), graph.operands(node)) {
            (Form::Op(Op::Multiply), &[dividend, reciprocal]) if graph.form(reciprocal) == Form::Reciprocal => {
                Some((dividend, reciprocal))
            }
            _ => None,
        };
        let (first, scale) = sum.terms[0];
        let Some((_, reciprocal)) = quotient(first) else { return };
        let Some(divisor) = graph.as_linear(graph.operands(reciprocal)[0]) else { return };
        let is_share = |(&(node, weight), (part, part_weight)): (&Term, Term)| {
            quotient(node) == Some((part, reciprocal)) && weight == scale && part_weight == 1.0
        };
        if divisor.offset == 0.0
            && divisor.nodes.len() == sum.terms.len()
            && sum.terms.iter().zip(divisor.terms()).all(is_share)
        {
            sum.offset += scale;
            sum.terms.clear();
        }
    }

    /// `a L(x) + b L(-x)  =>  (a + b) L(x) - b x`, for `L = log_inv_logit`. With both outcomes present the sum is at
    /// least `min(a, b) |x|` in size, so neither tail loses digits.
    fn pair_outcomes(&mut self, sum: &mut Sum) {
        let Some(form) = self.log_inv_logit else { return };
        let graph = &self.graph;
        let candidates = || (0..sum.terms.len()).filter(|&i| graph.form(sum.terms[i].0) == form);
        let count = candidates().count();
        if count < 2 {
            return;
        }
        let mut negated = Vec::new();
        let mut partner = |terms: &[Term], i: usize| {
            let argument = graph.as_linear(graph.operands(terms[i].0)[0])?;
            negated.clear();
            negated.extend(argument.terms().map(|(node, weight)| (node, -weight)));
            let opposite = graph.find_linear(-argument.offset, &negated)?;
            let j = terms.binary_search_by_key(&graph.find(form, &[opposite])?, |term| term.0).ok()?;
            (1e-4..1e4).contains(&(terms[i].1 / terms[j].1)).then_some((j, opposite))
        };
        if !candidates().step_by(count.div_ceil(SAMPLE)).any(|i| partner(&sum.terms, i).is_some()) {
            return;
        }
        let mut linear = Vec::new();
        for i in candidates().rev().collect::<Vec<_>>() {
            if let Some((j, opposite)) = partner(&sum.terms, i) {
                let weight = std::mem::take(&mut sum.terms[i].1);
                sum.terms[j].1 += weight;
                linear.push((opposite, -weight));
            }
        }
        linear.into_iter().for_each(|(node, weight)| sum.add(graph, node, weight));
        sum.merge();
    }

    /// `sum(y[n] * (a + b x[n]))  =>  sum(y) a + sum(y x) b`, where that leaves no more terms.
    fn inline_forms(&mut self, sum: &mut Sum) -> bool {
        let graph = &self.graph;
        let mut inlined = FxHashSet::default();
        for (column, terms) in by_column(graph, &sum.terms, |form| form == Form::Linear) {
            let (mut atoms, limit) = (FxHashSet::<NodeId>::default(), terms.len() * 3 / 2 + 4);
            let mut fits = |term: &Term| {
                atoms.extend(graph.operands(term.0));
                atoms.len() <= limit
            };
            if terms.iter().all(&mut fits) {
                inlined.insert(column);
            }
        }
        if !inlined.is_empty() {
            let forms: Vec<Term> =
                sum.terms.extract_if(.., |term| inlined.contains(&graph.node(term.0).column)).collect();
            let mut limit = 2 * sum.terms.len() + (1 << 16);
            forms.into_iter().for_each(|(node, weight)| {
                sum.add_inlined(graph, node, weight);
                // Merging as it goes keeps a long sum of wide rows small.
                if sum.terms.len() >= limit {
                    sum.merge();
                    limit = limit.max(2 * sum.terms.len());
                }
            });
            sum.merge();
        }
        !inlined.is_empty()
    }

    /// `sum(u x[n])  =>  u sum(x[n])`, and `sum((u x[n])^2)  =>  u^2 sum(x[n]^2)`.
    fn factor(&mut self, sum: &mut Sum) {
        let mut factored = Vec::new();
        for (_, terms) in
            by_column(&self.graph, &sum.terms, |form| matches!(form, Form::Square | Form::Op(Op::Multiply)))
        {
            let is_square = self.graph.form(terms[0].0) == Form::Square;
            let products: Vec<(Term, [NodeId; 2])> =
                terms.iter().filter_map(|&term| Some((term, self.factors(term.0)?))).collect();
            let mut counts = FxHashMap::<NodeId, usize>::default();
            products
                .iter()
                .flat_map(|(_, factors)| factors)
                .for_each(|&factor| *counts.entry(factor).or_default() += 1);
            // Many small groups would only break up a good kernel, unless they are squares with enough rows to collapse.
            let width = products.first().map_or(0, |(_, factors)| {
                factors.iter().map(|&factor| self.graph.operands(factor).len()).max().unwrap_or(0)
            });
            let smallest = SEVERAL.max((terms.len() / 4).min(if is_square { 2 * width + 2 } else { usize::MAX }));
            let mut members: Vec<(NodeId, NodeId, Term)> = Vec::new();
            for (term, [a, b]) in products {
                let (shared, rest) = if counts[&a] > counts[&b] { (a, b) } else { (b, a) };
                if counts[&shared] >= smallest {
                    members.push((shared, rest, term));
                }
            }
            members.sort_by_key(|member| member.0);
            let origin = self.graph.origin(terms[0].0);
            for group in members.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() >= smallest) {
                let squared = |this: &mut Self, label, node| {
                    if is_square { this.product(origin.part(label), (node, 1.0), (node, 1.0)) } else { (node, 1.0) }
                };
                let mut inner = Sum::default();
                for &(_, rest, (node, weight)) in group {
                    let (rest, scale) = squared(self, "rest", rest);
                    inner.add(&self.graph, rest, weight * scale);
                    factored.push((node, -weight));
                }
                let (shared, inner) = (squared(self, "shared", group[0].0), self.term(origin.part("sum"), inner));
                factored.push(self.product(origin.part("product"), shared, inner));
            }
        }
        if !factored.is_empty() {
            factored.into_iter().for_each(|(node, weight)| sum.add(&self.graph, node, weight));
            sum.merge();
        }
    }

    /// The factors of a product, or of the product that is squared.
    fn factors(&self, node: NodeId) -> Option<[NodeId; 2]> {
        let product = if self.graph.form(node) == Form::Square { self.graph.operands(node)[0] } else { node };
        self.graph.operands(product).try_into().ok().filter(|_| self.graph.form(product) == Form::Op(Op::Multiply))
    }
}

/// The terms of the wanted forms and of finite weight, for each column that has several.
pub fn by_column(graph: &Graph, terms: &[Term], is_wanted: impl Fn(Form) -> bool) -> Vec<(ColumnId, Vec<Term>)> {
    let wanted = || terms.iter().filter(|term| is_wanted(graph.form(term.0)) && term.1.is_finite());
    if wanted().nth(SEVERAL - 1).is_none() {
        return Vec::new();
    }
    let mut groups = graph.by_column(wanted().copied());
    groups.retain(|(_, terms)| terms.len() >= SEVERAL);
    groups
}
