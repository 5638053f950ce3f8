//! Drafts a kernel from its rows' nodes down. Each operand is a list of nodes, one per row. A list that is all constants
//! is a data column. One that is all of one form, and that nothing outside the kernel uses, is computed in place.
//! Any other is read from cells.

use std::collections::BinaryHeap;
use std::rc::Rc;

use ppl_ir::Op;
use ppl_ir::plan::{Access, Cell, Inst, Kernel, Value};
use rustc_hash::FxHashMap;

use super::columns::Cycle;
use super::layout::{Drafted, Link, PADDING};
use super::linear::MAX_SLOTS;
use super::{Scheduler, State};
use crate::graph::{Form, NodeId, Term};

pub struct Draft<'a, 'g> {
    pub scheduler: &'a mut Scheduler<'g>,
    pub cycle: Option<&'a Cycle>,
    /// Its instructions are in no order yet.
    pub kernel: Kernel,
    pub links: Vec<(Value, Link)>,
    lists: Vec<List>,
    known: FxHashMap<Rc<[NodeId]>, usize>,
    /// By the largest node, so that a list is taken after all its users.
    pending: BinaryHeap<(NodeId, usize)>,
}

struct List {
    nodes: Rc<[NodeId]>,
    value: Value,
    /// How many uses of its nodes are by nodes that this kernel computes.
    uses_inside: usize,
}

impl<'a, 'g> Draft<'a, 'g> {
    /// A kernel that writes the nodes to the cells from `first_cell` on.
    pub fn values(
        scheduler: &'a mut Scheduler<'g>,
        nodes: Vec<NodeId>,
        first_cell: Cell,
        cycle: Option<&'a Cycle>,
    ) -> Drafted {
        let mut draft = Self::new(scheduler, nodes[0], nodes.len(), cycle);
        let inst = draft.computed(&nodes, &vec![true; nodes.len()]);
        let value = draft.kernel.push(inst);
        let access =
            if draft.kernel.is_scalar() { Access::uniform(first_cell) } else { Access::contiguous(first_cell) };
        draft.finish(Inst::Write(access, value))
    }

    /// A kernel that sums the terms into `cell`, and the weight that it leaves to be applied to the sum.
    pub fn sum(scheduler: &'a mut Scheduler<'g>, terms: Vec<Term>, cell: Cell) -> (Drafted, f64) {
        let mut draft = Self::new(scheduler, terms[0].0, terms.len(), None);
        let (nodes, weights): (Vec<NodeId>, Vec<f64>) = terms.into_iter().unzip();
        let mut value = draft.operand(nodes, weights.len());
        let common = Some(weights[0]).filter(|&first| weights.iter().all(|&weight| weight == first));
        if common.is_none() {
            let weights = draft.data(&weights);
            value = draft.kernel.op(Op::Multiply, &[weights, value]);
        }
        drop(weights);
        (draft.finish(Inst::Sum(cell, value)), common.unwrap_or(1.0))
    }

    fn new(scheduler: &'a mut Scheduler<'g>, first: NodeId, rows: usize, cycle: Option<&'a Cycle>) -> Self {
        let span = scheduler.sites[scheduler.graph.origin(first).site as usize].span;
        let kernel = Kernel { rows: rows as u32, span, sequential: cycle.is_some(), ..Kernel::default() };
        Self {
            scheduler,
            cycle,
            kernel,
            links: Vec::new(),
            lists: Vec::new(),
            known: FxHashMap::default(),
            pending: BinaryHeap::new(),
        }
    }

    pub fn is_in_cycle(&self, node: NodeId) -> bool {
        self.cycle.is_some_and(|cycle| cycle.depths.contains_key(&node))
    }

    fn finish(mut self, effect: Inst) -> Drafted {
        while let Some((_, list)) = self.pending.pop() {
            let List { ref nodes, value, uses_inside } = self.lists[list];
            let nodes = nodes.clone();
            self.known.remove(&nodes);
            self.lists[list].nodes = Rc::default();
            self.kernel.body[value.index()] = self.resolved(value, nodes, uses_inside);
        }
        let effect = self.kernel.push(effect);
        let mut sorted = Kernel { body: Vec::new(), ..self.kernel };
        let mut renamed = vec![None; self.kernel.body.len()];
        sort(&self.kernel, effect, &mut sorted, &mut renamed);
        let links = self.links.into_iter().filter_map(|(value, link)| Some((renamed[value.index()]?, link))).collect();
        Drafted { kernel: sorted, links }
    }

    /// The value of a list, which is worked out once all its users are.
    pub fn operand(&mut self, nodes: Vec<NodeId>, uses: usize) -> Value {
        let list = self.known.get(&nodes[..]).copied().unwrap_or_else(|| {
            let (nodes, value): (Rc<[NodeId]>, _) = (nodes.into(), self.kernel.push(Inst::Constant(f64::NAN)));
            self.pending.push((
                nodes.iter().copied().filter(|&node| node != PADDING).max().unwrap_or_default(),
                self.lists.len(),
            ));
            self.known.insert(nodes.clone(), self.lists.len());
            self.lists.push(List { nodes, value, uses_inside: 0 });
            self.lists.len() - 1
        });
        self.lists[list].uses_inside += uses;
        self.lists[list].value
    }

    /// A constant or a column.
    pub fn data(&mut self, values: &[f64]) -> Value {
        let inst = self.data_inst(values);
        let known = self.kernel.body.iter().position(|other| *other == inst && matches!(inst, Inst::Column(_)));
        known.map_or_else(|| self.kernel.push(inst), |known| Value(known as u32))
    }

    fn data_inst(&mut self, values: &[f64]) -> Inst {
        match values.iter().all(|value| value.to_bits() == values[0].to_bits() || *value == values[0]) {
            true => Inst::Constant(values[0]),
            false => Inst::Column(self.scheduler.layout.column(values)),
        }
    }

    fn resolved(&mut self, value: Value, nodes: Rc<[NodeId]>, uses_inside: usize) -> Inst {
        let graph = self.scheduler.graph;
        if !nodes.contains(&PADDING) {
            if let Some(constants) = nodes.iter().map(|&node| graph.as_constant(node)).collect::<Option<Vec<f64>>>() {
                return self.data_inst(&constants);
            }
            if let Some(firsts) = self.worth_computing(&nodes, uses_inside) {
                return self.computed(&nodes, &firsts);
            }
        }
        nodes.iter().filter(|&&node| node != PADDING).for_each(|&node| _ = self.scheduler.demand(node));
        let is_uniform = nodes.iter().all(|&node| node == nodes[0]) && !self.is_in_cycle(nodes[0]);
        self.links.push((value, if is_uniform { Link::Uniform(nodes[0]) } else { Link::Rows(nodes) }));
        Inst::Read(Access::uniform(0))
    }

    /// If the list is better computed here than read, which of its rows are the first with their node.
    fn worth_computing(&mut self, nodes: &[NodeId], uses_inside: usize) -> Option<Vec<bool>> {
        let graph = self.scheduler.graph;
        let linear = || nodes.iter().filter(|&&node| graph.form(node) == Form::Linear);
        let (linear, only_scales) = (linear().count(), linear().all(|&node| graph.operands(node).len() == 1));
        let form =
            if 2 * linear >= nodes.len() || (linear > 0 && only_scales) { Form::Linear } else { graph.form(nodes[0]) };
        let is_computed = |node: NodeId| graph.form(node) == form;
        if matches!(form, Form::Input | Form::Constant | Form::Output)
            || (form != Form::Linear && !nodes.iter().all(|&node| is_computed(node)))
        {
            return None;
        }
        let marks = &mut self.scheduler.marks;
        let mut firsts = vec![true; nodes.len()];
        if !nodes.is_sorted_by(|a, b| a < b) {
            firsts
                .iter_mut()
                .zip(nodes)
                .for_each(|(first, node)| *first = std::mem::replace(&mut marks[node.index()], 1) == 0);
            nodes.iter().for_each(|node| marks[node.index()] = 0);
        }
        let (mut distinct, mut uses, mut repeated, mut largest_column) = (0, 0, 0, 0);
        for (&node, _) in nodes.iter().zip(&firsts).filter(|(_, first)| **first) {
            distinct += 1;
            if is_computed(node) {
                uses += self.scheduler.uses[node.index()] as usize;
                repeated += usize::from(self.scheduler.states[node.index()] != State::Unseen);
                largest_column = largest_column.max(self.scheduler.sizes[graph.node(node).column.index()]);
            } else {
                uses += 1;
            }
        }
        let pays = match self.cycle {
            // What does not depend on the last step is better computed beforehand, for all steps at once.
            Some(_) => uses <= uses_inside && repeated == 0 && nodes.iter().all(|&node| self.is_in_cycle(node)),
            // A kernel of a few rows would otherwise swallow, as straight-line code, what is better as a loop of its own.
            None if largest_column > MAX_SLOTS * nodes.len() => false,
            // Scaling is cheaper to do again than to store.
            None => {
                2 * distinct > nodes.len()
                    && ((linear > 0 && only_scales) || (4 * uses <= 5 * uses_inside && 5 * repeated <= distinct))
            }
        };
        pays.then_some(firsts)
    }

    /// Computes nodes of one form; or, if most are linear, any nodes as linear forms.
    fn computed(&mut self, nodes: &[NodeId], firsts: &[bool]) -> Inst {
        let graph = self.scheduler.graph;
        let form = if nodes.iter().any(|&node| graph.form(node) == Form::Linear) {
            Form::Linear
        } else {
            graph.form(nodes[0])
        };
        for &node in nodes.iter().filter(|&&node| graph.form(node) == form) {
            self.kernel.guarded |=
                form != Form::Linear && self.scheduler.sites[graph.origin(node).site as usize].guarded;
            if self.scheduler.states[node.index()] == State::Unseen {
                self.scheduler.states[node.index()] = State::Inlined;
            }
        }
        if form == Form::Linear {
            return Inst::Op(Op::Copy, ppl_ir::pad(&[self.linear(nodes, firsts)]));
        }
        let distinct = firsts.iter().filter(|&&first| first).count();
        let mut operands = [Value::default(); 3];
        for (i, operand) in operands.iter_mut().enumerate().take(graph.operands(nodes[0]).len()) {
            *operand = self.operand(nodes.iter().map(|&node| graph.operands(node)[i]).collect(), distinct);
        }
        match form {
            Form::Op(op) => Inst::Op(op, operands),
            Form::Square => Inst::Op(Op::Multiply, ppl_ir::pad(&[operands[0]; 2])),
            Form::Reciprocal => {
                Inst::Op(Op::Divide, ppl_ir::pad(&[self.kernel.push(Inst::Constant(1.0)), operands[0]]))
            }
            Form::Primitive(number) => Inst::Primitive(graph.primitives[number as usize], operands),
            _ => unreachable!("{form:?} is never computed in a kernel"),
        }
    }
}

/// Copies `value` to `sorted`, after its operands.
fn sort(draft: &Kernel, value: Value, sorted: &mut Kernel, renamed: &mut [Option<Value>]) -> Value {
    if let Some(known) = renamed[value.index()] {
        return known;
    }
    let mut inst = *draft.inst(value);
    inst.operands_mut().iter_mut().for_each(|operand| *operand = sort(draft, *operand, sorted, renamed));
    let new = if let Inst::Op(Op::Copy, [same, ..]) = inst { same } else { sorted.push(inst) };
    *renamed[value.index()].insert(new)
}
