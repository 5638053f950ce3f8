//! Turns the trace into a graph. Dead operations are dropped, equal ones become one node, and each chain of additions
//! and scalings becomes one linear form, in which repeated rows merge as like terms.

mod squares;
mod sums;
mod uses;

use ppl_ir::Op;
use ppl_ir::plan::Callee;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Call, Form, Graph, NodeId, Operand, Origin, Term};
use crate::trace::{self, Operation, SiteInfo, Trace, symbol};
use sums::{Sum, Sums};

/// In place of an operation's uses, once its operands have been replaced by its value.
const DONE: u8 = 3;

/// A matrix with this many elements is not copied into linear forms, unless that would merge rows or drop zeros.
const LARGE_MATRIX: usize = 1 << 16;
const SAMPLED_ROWS: usize = 512;

pub struct Roots {
    pub target: NodeId,
    /// Zero unless the point is rejected.
    pub violations: NodeId,
    /// The calls of outlined statements, which run whether or not their results are used.
    pub outlined: Vec<NodeId>,
}

pub fn simplify(trace: Trace, sites: &mut [SiteInfo]) -> (Graph, Roots) {
    let graph = Graph::with_primitives(trace.primitives.clone());
    let mut simplifier = Simplifier {
        uses: uses::count(&trace, sites.len()),
        borrowed: vec![None; trace.products.len()],
        sums: Sums::new(graph),
        calls: vec![None; trace.calls.len()],
        known_calls: FxHashMap::default(),
        pending: Vec::new(),
        trace,
    };
    let mut first_forms = vec![None; sites.len()];
    for number in 0..simplifier.trace.operations.len() {
        let Operation { site: place, form, .. } = simplifier.trace.operations[number];
        let site = &mut sites[place as usize];
        // A site may add several operations for a row, but seldom two of one form.
        site.traced += u32::from(*first_forms[place as usize].get_or_insert(form) == form);
        site.is_used |= simplifier.uses[number] > 0;
        if simplifier.uses[number] > 0 && !simplifier.is_deferred(number) {
            let first_new = simplifier.sums.graph.nodes.len();
            let (node, scale) = simplifier.operation(number);
            let doubtful = &mut simplifier.sums.graph.doubtful;
            if simplifier.trace.operations[number].is_finite {
                doubtful.remove(&node);
            } else if node.index() >= first_new {
                doubtful.insert(node);
            }
            simplifier.trace.operations[number].operands = [node.0.into(), scale];
            simplifier.uses[number] = DONE;
        }
    }
    simplifier.roots()
}

struct Simplifier {
    trace: Trace,
    uses: Vec<u8>,
    /// For each product that has been looked at, the place of its terms if its rows are borrowed.
    borrowed: Vec<Option<Option<usize>>>,
    sums: Sums,
    calls: Vec<Option<NodeId>>,
    known_calls: FxHashMap<(Callee, Vec<NodeId>), NodeId>,
    pending: Vec<(f64, f64)>,
}

impl Simplifier {
    fn roots(mut self) -> (Graph, Roots) {
        let [target, violations] =
            [std::mem::take(&mut self.trace.factors), std::mem::take(&mut self.trace.violations)].map(|values| {
                let mut sum = Sum::default();
                values.into_iter().for_each(|value| self.flatten(value, &mut sum));
                sum
            });
        let is_outlined = |(_, call): &(&Option<NodeId>, &trace::Call)| !matches!(call.callee, Callee::Matrix(_));
        let outlined =
            self.calls.iter().zip(&self.trace.calls).filter(is_outlined).filter_map(|(node, _)| *node).collect();
        let mut sums = self.sums;
        // As written, a data matrix already meets these with its zeros.
        for number in self.trace.products.iter().flat_map(|product| &product.vector).filter_map(|&value| symbol(value))
        {
            if self.uses[number] == DONE {
                sums.graph.doubtful.remove(&NodeId(self.trace.operations[number].operands[0] as u32));
            }
        }
        drop((self.trace, self.uses));
        let [target, violations] =
            [(target, 1), (violations, 2)].map(|(sum, part)| sums.node(Origin { site: 0, part }, sum));
        sums.graph.close();
        (sums.graph, Roots { target, violations, outlined })
    }

    /// A linear operation with one use is left for its user to take apart.
    fn is_deferred(&self, number: usize) -> bool {
        self.uses[number] == 1 && self.is_linear(number)
    }

    fn is_linear(&self, number: usize) -> bool {
        let operation = &self.trace.operations[number];
        match operation.form {
            trace::Form::Op(Op::Add | Op::Subtract) | trace::Form::Row => true,
            trace::Form::Op(Op::Multiply) => self.trace.operands(operation)[0].is_normal(),
            _ => false,
        }
    }

    fn operation(&mut self, number: usize) -> Term {
        let operation = self.trace.operations[number];
        let (origin, [a, b, c]) = (Origin { site: operation.site, part: 0 }, self.trace.operands(&operation));
        let node = match operation.form {
            _ if self.is_linear(number) => return self.linear(number),
            trace::Form::Input => self.sums.graph.push(Origin { site: 0, part: 0 }, Form::Input, &[]),
            trace::Form::Op(Op::Multiply) if symbol(a).is_some() => {
                let left = self.term(a);
                let right = if a.to_bits() == b.to_bits() { left } else { self.term(b) };
                return self.sums.product(origin, left, right);
            }
            trace::Form::Reciprocal => {
                let divisor = self.term(a);
                return self.sums.reciprocal(origin, divisor);
            }
            trace::Form::Op(op) => {
                self.applied(origin, Form::Op(op), &[a, b, c][..op.arity()], |operands| op.apply(operands))
            }
            trace::Form::Primitive(number) => {
                let primitive = self.trace.primitives[number as usize];
                self.applied(origin, Form::Primitive(number), &[a, b, c][..primitive.arity], |[a, b, c]| {
                    (primitive.value)(a, b, c)
                })
            }
            trace::Form::Output => {
                let call = self.calls[a as usize].unwrap_or_else(|| self.call(a as usize));
                self.calls[a as usize] = Some(call);
                let origin = self.sums.graph.origin(call);
                self.sums.graph.intern(origin, Form::Output, &[call, NodeId(b as u32)])
            }
            trace::Form::Row => unreachable!("a row is linear"),
        };
        (node, 1.0)
    }

    fn applied(&mut self, origin: Origin, form: Form, operands: &[f64], apply: impl Fn([f64; 3]) -> f64) -> NodeId {
        let mut nodes = [NodeId::default(); 3];
        (0..operands.len()).for_each(|i| nodes[i] = self.node(origin.part(i), operands[i]));
        let graph = &mut self.sums.graph;
        let constants =
            std::array::from_fn(|i| if i < operands.len() { graph.as_constant(nodes[i]) } else { Some(0.0) });
        match constants {
            [Some(a), Some(b), Some(c)] => graph.constant(apply([a, b, c])),
            [Some(condition), ..] if form == Form::Op(Op::Select) => nodes[if condition != 0.0 { 1 } else { 2 }],
            _ => graph.intern(origin, form, &nodes[..operands.len()]),
        }
    }

    fn call(&mut self, number: usize) -> NodeId {
        let traced = &mut self.trace.calls[number];
        let (callee, origin, results) = (traced.callee, Origin { site: traced.site, part: 0 }, traced.results as u32);
        let mut operands = Vec::new();
        for (values, shape) in std::mem::take(&mut traced.operands) {
            operands.push(match values.iter().all(|&value| symbol(value).is_none()) {
                true => Operand { shape, nodes: Vec::new(), data: values },
                false => Operand {
                    shape,
                    nodes: values.into_iter().map(|value| self.node(origin, value)).collect(),
                    data: Vec::new(),
                },
            });
        }
        let (graph, key) = (
            &mut self.sums.graph,
            (callee, operands.iter().flat_map(|operand| operand.nodes.iter().copied()).collect()),
        );
        let is_same = |known: &&NodeId| {
            graph.as_call(**known).is_some_and(|call| call.operands == operands && call.results == results)
        };
        if let Some(&known) = self.known_calls.get(&key).filter(is_same) {
            return known;
        }
        graph.calls.push(Call { callee, operands, results });
        let node = graph.push(origin, Form::Call, &[NodeId(graph.calls.len() as u32 - 1)]);
        self.known_calls.insert(key, node);
        node
    }

    /// A value as a node, made at `origin` if it has to be scaled.
    fn node(&mut self, origin: Origin, value: f64) -> NodeId {
        let term = self.term(value);
        self.sums.scaled(origin, term)
    }

    fn term(&mut self, value: f64) -> Term {
        match symbol(value) {
            None => (self.sums.graph.constant(value), 1.0),
            Some(number) if self.is_deferred(number) => self.linear(number),
            Some(number) => self.value(number),
        }
    }

    fn value(&self, number: usize) -> Term {
        let [node, scale] = self.trace.operations[number].operands;
        (NodeId(node as u32), scale)
    }

    fn add_value(&self, number: usize, weight: f64, sum: &mut Sum) {
        let (node, scale) = self.value(number);
        sum.add(&self.sums.graph, node, weight * scale);
    }

    /// The place of a product's terms, if its matrix is best left as it is.
    fn borrowed(&mut self, number: usize) -> Option<usize> {
        if let Some(known) = self.borrowed[number] {
            return known;
        }
        let product = &self.trace.products[number];
        let is_plain = |term: &Term| term.1 == 1.0 && self.sums.graph.as_constant(term.0).is_none();
        let node = |&value: &f64| symbol(value).map(|number| self.value(number)).filter(is_plain).map(|term| term.0);
        let nodes = product.vector.iter().map(node).collect::<Option<Vec<NodeId>>>();
        let nodes =
            nodes.filter(|nodes| nodes.len() > 1 && nodes.is_sorted_by(|a, b| a < b) && is_large_and_varied(product));
        *self.borrowed[number].insert(nodes.map(|nodes| self.sums.graph.borrow(product.matrix.clone(), &nodes)))
    }

    fn linear(&mut self, number: usize) -> Term {
        let mut sum = self.sums.empty();
        self.take_apart(number, 1.0, &mut sum);
        self.drain(&mut sum);
        self.sums.term(Origin { site: self.trace.operations[number].site, part: 0 }, sum)
    }

    fn flatten(&mut self, value: f64, sum: &mut Sum) {
        self.pending.push((value, 1.0));
        self.drain(sum);
    }

    /// Adds the pending values, each with its weight.
    fn drain(&mut self, sum: &mut Sum) {
        while let Some((value, weight)) = self.pending.pop() {
            match symbol(value) {
                None => sum.offset += weight * value,
                Some(number) if self.is_deferred(number) => self.take_apart(number, weight, sum),
                Some(number) => self.add_value(number, weight, sum),
            }
        }
    }

    fn take_apart(&mut self, number: usize, weight: f64, sum: &mut Sum) {
        let operation = self.trace.operations[number];
        let [a, b, _] = self.trace.operands(&operation);
        match operation.form {
            trace::Form::Op(Op::Add) => self.pending.extend([(a, weight), (b, weight)]),
            trace::Form::Op(Op::Subtract) => self.pending.extend([(a, weight), (b, -weight)]),
            trace::Form::Op(_) => self.pending.push((b, weight * a)),
            _ if let Some(terms) = self.borrowed(a as usize) => {
                let (origin, width) = (
                    Origin { site: operation.site, part: 0 }.part("row"),
                    self.trace.products[a as usize].vector.len(),
                );
                sum.terms.push((self.sums.graph.push_borrowed(origin, terms, b as usize, width), weight));
            }
            _ => {
                let product = &self.trace.products[a as usize];
                for (element, &value) in
                    product.row(b as usize).zip(&product.vector).filter(|(element, _)| *element != 0.0)
                {
                    match symbol(value) {
                        None => sum.offset += weight * element * value,
                        Some(number) => self.add_value(number, weight * element, sum),
                    }
                }
            }
        }
    }
}

/// Whether a matrix is stored by rows, is mostly not zero, and has few equal rows, going by a sample.
fn is_large_and_varied(product: &trace::Product) -> bool {
    let width = product.vector.len();
    if product.strides != [width, 1] || product.matrix.len() < LARGE_MATRIX {
        return false;
    }
    let sample: Vec<&[f64]> =
        product.matrix.chunks_exact(width).step_by(product.matrix.len().div_ceil(width * SAMPLED_ROWS)).collect();
    let zeros = sample.iter().flat_map(|row| row.iter()).filter(|&&element| element == 0.0).count();
    let distinct: FxHashSet<Vec<u64>> =
        sample.iter().map(|row| row.iter().map(|element| element.to_bits()).collect()).collect();
    2 * zeros < sample.len() * width && distinct.len() == sample.len()
}
