//! Drafts a list of linear forms, one per row. The nodes that many rows share make a dense matrix. The others are lined up
//! in slots, each one operand with a column of weights; or, if the rows are too unlike for that, make a ragged matrix.

use ppl_ir::Op;
use ppl_ir::plan::{Access, Inst, Ragged, Rows, Storage, Value};

use super::kernel::Draft;
use super::layout::{Link, PADDING, Source};
use crate::graph::{ColumnId, Linear, NodeId};

/// A dense product is a call, which pays from this many columns and elements on.
const MIN_DENSE_WIDTH: usize = 4;
const MIN_DENSE_SIZE: usize = 64;

pub const MAX_SLOTS: usize = 24;

/// One term of every row.
struct Slot {
    nodes: Vec<NodeId>,
    weights: Vec<f64>,
    uses: usize,
}

impl Draft<'_, '_> {
    pub fn linear(&mut self, nodes: &[NodeId], firsts: &[bool]) -> Value {
        let graph = self.scheduler.graph;
        if self.kernel.is_scalar() {
            return self.scalar_linear(graph.viewed_linear(&nodes[0]));
        }
        let forms = || nodes.iter().map(|node| graph.viewed_linear(node));
        let shared = self.shared_nodes(forms(), nodes.len());
        // The shared nodes are marked until the end of this function.
        shared.iter().for_each(|node| self.scheduler.marks[node.index()] = 1);
        let mut terms = Vec::new();
        let is_dense =
            self.cycle.is_none() && shared.len() >= MIN_DENSE_WIDTH && shared.len() * nodes.len() >= MIN_DENSE_SIZE;
        if is_dense {
            terms.push((self.dense(nodes, &shared), 1.0));
        } else {
            let mut weights = vec![vec![0.0; nodes.len()]; shared.len()];
            for (row, form) in forms().enumerate() {
                form.among(&shared).for_each(|(place, weight)| weights[place][row] = weight);
            }
            for (&node, weights) in shared.iter().zip(weights) {
                let value = self.operand(vec![node; nodes.len()], 0);
                terms.push(self.weighted(value, &weights));
            }
        }
        match self.slots(forms(), firsts, true).or_else(|| self.slots(forms(), firsts, false)) {
            Some(slots) => {
                for Slot { nodes, weights, uses } in slots {
                    let value = self.operand(nodes, uses);
                    terms.push(self.weighted(value, &weights));
                }
            }
            None => terms.push((self.ragged(forms()), 1.0)),
        }
        shared.iter().for_each(|node| self.scheduler.marks[node.index()] = 0);
        let offsets: Vec<f64> = forms().map(|form| form.offset).collect();
        let offset = offsets.iter().any(|&offset| offset != 0.0).then(|| self.data(&offsets));
        self.total(offset, terms)
    }

    fn scalar_linear(&mut self, form: Linear) -> Value {
        let mut terms = Vec::new();
        for (source, weight) in self.scheduler.parts(form.terms(), false) {
            let value = match source {
                Source::Node(node) => self.operand(vec![node], 1),
                Source::Cell(cell) => self.kernel.push(Inst::Read(Access::uniform(cell))),
            };
            terms.push(self.weighted(value, &[weight]));
        }
        let offset = (form.offset != 0.0).then(|| self.data(&[form.offset]));
        self.total(offset, terms)
    }

    /// A value, and the sign with which to add it.
    fn weighted(&mut self, value: Value, weights: &[f64]) -> (Value, f64) {
        if weights[0].abs() == 1.0 && weights.iter().all(|&weight| weight == weights[0]) {
            return (value, weights[0]);
        }
        let weights = self.data(weights);
        (self.kernel.op(Op::Multiply, &[weights, value]), 1.0)
    }

    fn total(&mut self, offset: Option<Value>, terms: Vec<(Value, f64)>) -> Value {
        let total = terms.into_iter().fold(offset, |total, (value, sign)| {
            Some(match total {
                None if sign > 0.0 => value,
                None => self.kernel.op(Op::Negate, &[value]),
                Some(total) => self.kernel.op(if sign > 0.0 { Op::Add } else { Op::Subtract }, &[total, value]),
            })
        });
        total.unwrap_or_else(|| self.data(&[0.0]))
    }

    /// The nodes that are in enough rows to be worth a column of weights each, in order.
    fn shared_nodes<'f>(&mut self, forms: impl Iterator<Item = Linear<'f>>, rows: usize) -> Vec<NodeId> {
        let (marks, mut nodes, mut terms) = (&mut self.scheduler.marks, Vec::new(), 0);
        for &node in forms.flat_map(|form| form.nodes) {
            if marks[node.index()] == 0 {
                nodes.push(node);
            }
            marks[node.index()] += 1;
            terms += 1;
        }
        let counts: Vec<usize> = nodes.iter().map(|node| std::mem::take(&mut marks[node.index()]) as usize).collect();
        let is_all_dense = nodes.len() * rows <= 5 * terms && 2 * terms >= 5 * rows && 2 * nodes.len() <= terms;
        let least = match self.cycle {
            Some(_) => rows.max(2),
            None if is_all_dense => 1,
            None => (rows / 5).max(3),
        };
        // A row without the node gives it a weight of zero.
        let doubtful = &self.scheduler.graph.doubtful;
        let is_shared =
            |&(node, count): &(NodeId, usize)| count >= if doubtful.contains(&node) { least.max(rows) } else { least };
        let mut shared: Vec<NodeId> = nodes.into_iter().zip(counts).filter(is_shared).map(|(node, _)| node).collect();
        shared.sort_unstable();
        shared.truncate(if self.cycle.is_some() { MAX_SLOTS } else { usize::MAX });
        shared
    }

    /// The matrix is filled in last, when there is least else in memory.
    fn dense(&mut self, rows: &[NodeId], shared: &[NodeId]) -> Value {
        shared.iter().for_each(|&node| _ = self.scheduler.demand(node));
        let value = self.kernel.push(Inst::Product(Rows { base: 0, storage: Storage::Dense { start: 0, width: 0 } }));
        self.links.push((value, Link::Dense { forms: rows.to_vec(), vector: shared.to_vec() }));
        value
    }

    /// Lines up the terms that are not shared: by their columns, so that each slot is of one form, or else as they come.
    fn slots<'f>(
        &self,
        forms: impl Iterator<Item = Linear<'f>> + Clone,
        firsts: &[bool],
        by_column: bool,
    ) -> Option<Vec<Slot>> {
        let (graph, marks, rows) = (self.scheduler.graph, &self.scheduler.marks, firsts.len());
        // For each column: the last row that had it, how often, and its slots.
        let mut columns: Vec<(ColumnId, usize, usize, Vec<usize>)> = Vec::new();
        let (mut slots, mut filled): (Vec<Slot>, usize) = (Vec::new(), 0);
        for (row, form) in forms.enumerate() {
            for (node, weight) in form.terms().filter(|term| marks[term.0.index()] == 0) {
                let column = if by_column { graph.node(node).column } else { ColumnId(0) };
                let (_, last_row, seen, own) = match columns.iter().position(|known| known.0 == column) {
                    Some(known) => &mut columns[known],
                    None => columns.push_mut((column, 0, 0, Vec::new())),
                };
                *seen = if std::mem::replace(last_row, row + 1) == row + 1 { *seen + 1 } else { 0 };
                if *seen == own.len() {
                    if slots.len() == MAX_SLOTS {
                        return None;
                    }
                    own.push(slots.len());
                    slots.push(Slot { nodes: vec![PADDING; rows], weights: vec![0.0; rows], uses: 0 });
                }
                let slot = &mut slots[own[*seen]];
                (slot.nodes[row], slot.weights[row]) = (node, weight);
                slot.uses += usize::from(firsts[row]);
                filled += 1;
            }
        }
        let spare = if by_column { filled / 4 + rows / 2 } else { filled + 2 * rows };
        if slots.len() * rows > filled + spare {
            return None;
        }
        // Padding reads as zero, so its weight may be whatever makes the column constant.
        for Slot { nodes, weights, .. } in &mut slots {
            let usual = weights.iter().copied().find(|weight| weight.is_normal()).unwrap_or(0.0);
            weights
                .iter_mut()
                .zip(nodes.iter())
                .filter(|(_, node)| **node == PADDING)
                .for_each(|(weight, _)| *weight = usual);
        }
        Some(slots)
    }

    /// Its cells are the numbers of nodes until the layout is finished.
    fn ragged<'f>(&mut self, forms: impl Iterator<Item = Linear<'f>>) -> Value {
        let mut ragged = Ragged { starts: vec![0], ..Ragged::default() };
        for form in forms {
            for (node, weight) in form.terms() {
                if self.scheduler.marks[node.index()] == 0 {
                    self.scheduler.demand(node);
                    ragged.cells.push(node.0);
                    ragged.weights.push(weight);
                }
            }
            ragged.starts.push(ragged.cells.len() as u32);
        }
        let all = &mut self.scheduler.layout.data.ragged;
        all.push(ragged);
        self.kernel.push(Inst::Product(Rows { base: 0, storage: Storage::Ragged(all.len() - 1) }))
    }
}
