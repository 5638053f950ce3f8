//! Turns the graph into a plan.
//!
//! Work starts at the roots and moves towards the inputs. The nodes of a column that later steps read become the rows of
//! one kernel, which also computes whatever only those rows need. Columns that feed each other make a recurrence.

mod columns;
mod dense;
mod kernel;
mod layout;
mod linear;
mod recurrence;

use ppl_ir::Op;
use ppl_ir::plan::{Callee, Cell, Plan};
use rustc_hash::FxHashMap;

use crate::graph::{Form, Graph, NodeId, Operand, Term};
use crate::simplify::Roots;
use crate::trace::{Site, SiteInfo};
use columns::Group;
use kernel::Draft;
use layout::{DraftStep, Layout, Source};

/// Fewer rows than this are straight-line code, which keeps everything in registers.
const MIN_ROWS: usize = 14;

/// The same for rows that have a primitive, or many operations, to share.
const MIN_COSTLY_ROWS: usize = 4;
const COSTLY: usize = 16;

/// With more scaled sums than this in the target, they are the rows of a kernel and not kernels themselves.
const MAX_SCALED_SUMS: usize = 24;

/// From this many rows on, merging logarithms pays for a kernel of its own.
const MIN_MERGED_ROWS: usize = 48;

pub fn schedule(graph: Graph, roots: Roots, sites: &mut [SiteInfo]) -> Plan {
    let uses =
        columns::uses(&graph, [roots.target, roots.violations].into_iter().chain(roots.outlined.iter().copied()));
    let groups = columns::groups(&graph, &uses);
    let mut sizes = vec![0; graph.columns.len()];
    let mut kept = FxHashMap::<(Site, Form), u32>::default();
    for group in &groups {
        let columns = match group {
            Group::Column(nodes) => std::slice::from_ref(nodes),
            Group::Cycle(cycle) => &cycle.columns,
        };
        for nodes in columns.iter().filter(|nodes| !nodes.is_empty()) {
            let size = &mut sizes[graph.node(nodes[0]).column.index()];
            *size = if let Group::Cycle(_) = group { usize::MAX } else { *size + nodes.len() };
            *kept.entry((graph.origin(nodes[0]).site, graph.form(nodes[0]))).or_default() += nodes.len() as u32;
        }
    }
    kept.into_iter().for_each(|((site, _), count)| sites[site as usize].kept = sites[site as usize].kept.max(count));
    let mut scheduler = Scheduler {
        sizes,
        graph: &graph,
        sites,
        uses,
        states: vec![State::Unseen; graph.nodes.len()],
        marks: vec![0; graph.nodes.len()],
        layout: Layout::new(&graph, sites),
        steps: Vec::new(),
    };
    let (offset, summands) = scheduler.target(roots.target);
    let violations = (graph.as_constant(roots.violations) != Some(0.0)).then(|| scheduler.demand(roots.violations));
    roots.outlined.iter().for_each(|&call| _ = scheduler.demand(call));
    for group in groups.into_iter().rev() {
        match group {
            Group::Column(nodes) => scheduler.column(nodes),
            Group::Cycle(cycle) => scheduler.recurrence(&cycle),
        }
    }
    let Scheduler { layout, mut steps, uses, marks, states, .. } = scheduler;
    drop((uses, marks, states));
    steps.reverse();
    let (plan, mut data, matrices) = layout.finish(steps, offset, summands, violations);
    drop(graph);
    matrices.finish(&mut data.reals);
    Plan { data: data.into(), ..plan }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    /// Computed within the kernel that uses it.
    Inlined,
    /// A step reads its cell.
    Demanded,
    /// A step writes its cell.
    Placed,
}

struct Scheduler<'g> {
    graph: &'g Graph,
    sites: &'g [SiteInfo],
    uses: Vec<u32>,
    /// The live nodes of each column. That of a recurrence counts as endless.
    sizes: Vec<usize>,
    states: Vec<State>,
    /// Scratch counts by node, zero between uses.
    marks: Vec<u32>,
    layout: Layout<'g>,
    /// Last first.
    steps: Vec<DraftStep>,
}

/// `weight * value * scale`.
type DraftSummand = (f64, Source, Option<Source>);

impl Scheduler<'_> {
    /// A term of the target that is a scaled sum is summed straight into the density too, so its adjoint is known.
    fn target(&mut self, target: NodeId) -> (f64, Vec<DraftSummand>) {
        let graph = self.graph;
        let linear = graph.viewed_linear(&target);
        let scaled_sum = |node: NodeId| {
            let is_sum = |&factor: &NodeId| {
                self.uses[factor.index()] == 1
                    && graph.as_linear(factor).is_some_and(|sum| sum.nodes.len() >= MIN_COSTLY_ROWS)
            };
            let factors = (graph.form(node) == Form::Op(Op::Multiply) && self.uses[node.index()] == 1)
                .then(|| graph.operands(node))?;
            factors.iter().position(is_sum).map(|i| (factors[i], factors[1 - i]))
        };
        let mut scaled: Vec<_> =
            linear.terms().filter_map(|(node, weight)| Some((node, weight, scaled_sum(node)?))).collect();
        if scaled.len() > MAX_SCALED_SUMS {
            scaled.clear();
        }
        let plain = linear.terms().filter(|term| !scaled.iter().any(|(node, ..)| *node == term.0));
        let mut summands: Vec<DraftSummand> =
            self.parts(plain, true).into_iter().map(|(source, weight)| (weight, source, None)).collect();
        for (_, weight, (sum, scale)) in scaled {
            let (sum, scale) = (graph.viewed_linear(&sum), self.demand(scale));
            summands.extend(
                self.parts(sum.terms(), true).into_iter().map(|(source, inner)| (weight * inner, source, Some(scale))),
            );
            summands.extend((sum.offset != 0.0).then_some((weight * sum.offset, scale, None)));
        }
        (linear.offset, summands)
    }

    /// Sums each large group of like terms in a kernel. Gives those sums and the other terms, with their weights.
    fn parts(&mut self, terms: impl Iterator<Item = Term>, demands_rest: bool) -> Vec<(Source, f64)> {
        let mut parts = Vec::new();
        for terms in self
            .graph
            .by_column(terms)
            .into_iter()
            .flat_map(|(_, terms)| self.split_for_merging(terms))
            .collect::<Vec<_>>()
        {
            if terms.first().is_none_or(|first| !self.deserves_loop(first.0, terms.len())) {
                parts.extend(
                    terms.into_iter().map(|(node, weight)| {
                        (if demands_rest { self.demand(node) } else { Source::Node(node) }, weight)
                    }),
                );
                continue;
            }
            let cell = self.layout.allocate(1);
            let (kernel, weight) = Draft::sum(self, terms, cell);
            self.steps.push(DraftStep::Kernel(kernel));
            parts.push((Source::Cell(cell), weight));
        }
        parts
    }

    fn deserves_loop(&self, sample: NodeId, rows: usize) -> bool {
        rows >= MIN_ROWS || (rows >= MIN_COSTLY_ROWS && self.own_cost(sample, 6) >= COSTLY)
    }

    /// The operations of a node and of what only it uses.
    fn own_cost(&self, node: NodeId, depth: usize) -> usize {
        let operands = self.graph.operands(node);
        let own = operands.iter().filter(|operand| depth > 0 && self.uses[operand.index()] == 1).take(COSTLY);
        let cost = if let Form::Primitive(_) = self.graph.form(node) { COSTLY } else { operands.len() };
        cost + own.map(|&operand| self.own_cost(operand, depth - 1)).sum::<usize>()
    }

    /// A sum of logs is cheaper as the log of a product, which needs equal weights.
    fn split_for_merging(&self, mut terms: Vec<Term>) -> Vec<Vec<Term>> {
        let mut groups = Vec::new();
        if let Form::Primitive(number) = self.graph.form(terms[0].0)
            && self.graph.primitives[number as usize].wide_sum.is_some()
        {
            let mut weights: Vec<f64> = terms.iter().map(|term| term.1).collect();
            weights.sort_unstable_by(f64::total_cmp);
            let commonest = weights.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).unwrap_or_default();
            if commonest.len() >= MIN_MERGED_ROWS.max(terms.len() / 3) {
                groups.push(terms.extract_if(.., |term| term.1 == commonest[0]).collect());
            }
        }
        groups.push(terms);
        groups
    }

    fn demand(&mut self, node: NodeId) -> Source {
        let producer = self.graph.as_output(node).map_or(node, |(call, _)| call);
        if self.states[producer.index()] != State::Placed {
            self.states[producer.index()] = State::Demanded;
        }
        Source::Node(node)
    }

    fn column(&mut self, mut nodes: Vec<NodeId>) {
        nodes.retain(|node| self.states[node.index()] == State::Demanded);
        let Some(&first) = nodes.first() else { return };
        match self.graph.form(first) {
            Form::Input | Form::Constant => {}
            Form::Call => {
                for calls in nodes.chunk_by(|&a, &b| can_share_a_call(self.graph, a, b)).rev() {
                    self.place_calls(calls);
                    self.steps.push(DraftStep::Calls(calls.to_vec()));
                }
            }
            form => {
                let terms = if form == Form::Linear {
                    nodes.iter().map(|&node| self.graph.operands(node).len()).sum()
                } else {
                    0
                };
                let is_few_long_sums = nodes.len() < 8 && terms > 16 * nodes.len();
                let first_cell = self.place(&nodes);
                if self.deserves_loop(first, nodes.len()) && !is_few_long_sums {
                    let kernel = Draft::values(self, nodes, first_cell, None);
                    return self.steps.push(DraftStep::Kernel(kernel));
                }
                for (node, cell) in nodes.into_iter().zip(first_cell..) {
                    // The kernels that sum its terms are drafted with it, and must run before it.
                    let position = self.steps.len();
                    let kernel = Draft::values(self, vec![node], cell, None);
                    self.steps.insert(position, DraftStep::Kernel(kernel));
                }
            }
        }
    }

    /// Gives the nodes consecutive cells.
    fn place(&mut self, nodes: &[NodeId]) -> Cell {
        nodes.iter().for_each(|node| self.states[node.index()] = State::Placed);
        self.layout.place(nodes)
    }

    fn place_calls(&mut self, calls: &[NodeId]) {
        self.layout.place_calls(calls);
        for &call in calls {
            self.states[call.index()] = State::Placed;
            self.graph.for_each_operand(call, |operand| _ = self.demand(operand));
        }
    }
}

/// `A \ x[1]`, `A \ x[2]`, ...  =>  `A \ [x[1], x[2], ...]`, and the same for products.
fn can_share_a_call(graph: &Graph, a: NodeId, b: NodeId) -> bool {
    let (Some(a), Some(b)) = (graph.as_call(a), graph.as_call(b)) else { return false };
    let is_vector = |operand: &Operand| operand.shape[1] == 1 && !operand.nodes.is_empty();
    matches!(a.callee, Callee::Matrix(routine) if routine.0.by_columns)
        && a.callee == b.callee
        && is_vector(&a.operands[1])
        && is_vector(&b.operands[1])
        && a.operands[0] == b.operands[0]
}
