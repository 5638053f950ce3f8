//! Schedules a cycle. Each of its columns that is read from a cell becomes one kernel, and the rows of all of them run in
//! order of depth, so the code is as long as one step of the recurrence however many steps there are.

use std::hash::BuildHasher;

use ppl_ir::plan::{Batch, Inst};
use rustc_hash::FxBuildHasher;

use super::columns::Cycle;
use super::kernel::Draft;
use super::layout::DraftStep;
use super::{Scheduler, State};
use crate::graph::{Form, NodeId};

/// With this many rows at each depth, a kernel's primitives are worth wide calls, one per depth.
const WIDE_LEVEL: usize = 5;

impl Scheduler<'_> {
    pub(super) fn recurrence(&mut self, cycle: &Cycle) {
        let (mut kernels, mut calls, first_cell) = (Vec::new(), Vec::new(), self.layout.allocate(0));
        // The depth, kernel and number of each row. Calls count as the last kernel.
        let mut rows: Vec<(u32, u32, u32)> = Vec::new();
        while let Some(column) =
            cycle.columns.iter().find(|nodes| nodes.iter().any(|node| self.states[node.index()] == State::Demanded))
        {
            let is_left = |node: &NodeId| matches!(self.states[node.index()], State::Unseen | State::Demanded);
            let nodes: Vec<NodeId> = column
                .iter()
                .copied()
                .filter(|&node| is_left(&node) && self.graph.form(node) != Form::Output)
                .collect();
            if self.graph.form(nodes[0]) == Form::Call {
                nodes.iter().for_each(|&call| self.place_calls(&[call]));
                calls.extend(nodes);
                continue;
            }
            let parts = self.without_odd_rows(cycle, nodes);
            let mut first_cell = self.place(&parts.concat());
            for nodes in parts {
                rows.extend(nodes.iter().zip(0..).map(|(node, row)| (cycle.depths[node], kernels.len() as u32, row)));
                let (count, levels) = (nodes.len(), nodes.chunk_by(|a, b| cycle.depths[a] == cycle.depths[b]).count());
                let mut drafted = Draft::values(self, nodes, first_cell, Some(cycle));
                let has_primitive = drafted.kernel.body.iter().any(|inst| matches!(inst, Inst::Primitive(..)));
                drafted.kernel.sequential = count < levels * if has_primitive { WIDE_LEVEL } else { 3 * WIDE_LEVEL };
                kernels.push(drafted);
                first_cell += count as u32;
            }
        }
        calls.sort_by_key(|call| cycle.depths[call]);
        rows.extend(calls.iter().zip(0..).map(|(call, row)| (cycle.depths[call], kernels.len() as u32, row)));
        rows.sort_unstable();
        let batch = |rows: &[(u32, u32, u32)]| Batch {
            kernel: rows[0].1,
            start: rows[0].2,
            end: rows[0].2 + rows.len() as u32,
        };
        let batches: Vec<Batch> = rows
            .chunk_by(|a, b| {
                a.1 == b.1 && (a.0 == b.0 || kernels.get(a.1 as usize).is_none_or(|drafted| drafted.kernel.sequential))
            })
            .map(batch)
            .collect();
        if !batches.is_empty() {
            self.steps.push(DraftStep::Recurrence {
                kernels,
                calls,
                batches,
                cells: first_cell..self.layout.allocate(0),
            });
        }
    }

    /// The first steps of a recurrence often differ from the rest, and would keep the rest from being fused.
    fn without_odd_rows(&self, cycle: &Cycle, nodes: Vec<NodeId>) -> Vec<Vec<NodeId>> {
        let shapes: Vec<u64> = nodes.iter().map(|&node| self.shape(cycle, node, 4)).collect();
        let mut sorted = shapes.clone();
        sorted.sort_unstable();
        let usual = sorted.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).unwrap_or_default();
        if usual.len() == nodes.len() || 4 * usual.len() < 3 * nodes.len() {
            return vec![nodes];
        }
        // In their own order, a row's cell follows that of the row that it reads.
        let marked: Vec<(NodeId, bool)> =
            nodes.iter().zip(&shapes).map(|(&node, &shape)| (node, shape == usual[0])).collect();
        let runs: Vec<_> = marked.chunk_by(|a, b| a.1 == b.1).collect();
        if runs.len() <= 3 {
            return runs.into_iter().map(|run| run.iter().map(|row| row.0).collect()).collect();
        }
        [true, false]
            .map(|wanted| {
                nodes
                    .iter()
                    .zip(&shapes)
                    .filter(|(_, shape)| (**shape == usual[0]) == wanted)
                    .map(|(&node, _)| node)
                    .collect()
            })
            .into()
    }

    /// A hash of the part of the cycle that only this node uses.
    fn shape(&self, cycle: &Cycle, node: NodeId, depth: usize) -> u64 {
        let operands = self.graph.operands(node);
        let inner =
            operands.iter().filter(|operand| depth > 0 && operands.len() <= 16 && cycle.depths.contains_key(operand));
        let shapes = inner
            .map(|&operand| if self.uses[operand.index()] == 1 { self.shape(cycle, operand, depth - 1) } else { 1 });
        FxBuildHasher.hash_one((self.graph.form(node), shapes.fold(0, u64::wrapping_add)))
    }
}
