//! Schedules a cycle. Each of its columns that is read from a cell becomes one kernel, and the rows of all of them run in
//! order of depth, so the code is as long as one step of the recurrence however many steps there are.

use ppl_ir::plan::Batch;

use super::columns::Cycle;
use super::kernel::Draft;
use super::layout::DraftStep;
use super::{Scheduler, State};
use crate::graph::{Form, NodeId};

impl Scheduler<'_> {
    pub(super) fn recurrence(&mut self, cycle: &Cycle) {
        let (mut kernels, mut calls) = (Vec::new(), Vec::new());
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
                nodes.iter().for_each(|&call| self.place_call(call));
                calls.extend(nodes);
                continue;
            }
            for nodes in self.without_odd_rows(nodes) {
                rows.extend(nodes.iter().zip(0..).map(|(node, row)| (cycle.depths[node], kernels.len() as u32, row)));
                let first_cell = self.place(&nodes);
                kernels.push(Draft::values(self, nodes, first_cell, Some(cycle)));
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
        let batches: Vec<Batch> = rows.chunk_by(|a, b| a.1 == b.1).map(batch).collect();
        if !batches.is_empty() {
            self.steps.push(DraftStep::Recurrence { kernels, calls, batches });
        }
    }

    /// The first steps of a recurrence often differ from the rest, and would keep the rest from being fused.
    fn without_odd_rows(&self, nodes: Vec<NodeId>) -> Vec<Vec<NodeId>> {
        let shapes: Vec<u64> = nodes.iter().map(|&node| self.shape(node, 4)).collect();
        let mut sorted = shapes.clone();
        sorted.sort_unstable();
        let usual = sorted.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).unwrap_or_default();
        if usual.len() == nodes.len() || 4 * usual.len() < 3 * nodes.len() {
            return vec![nodes];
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

    /// A hash of the forms in the expression that only this node uses.
    fn shape(&self, node: NodeId, depth: usize) -> u64 {
        let operands = self.graph.operands(node);
        let inner =
            operands.iter().filter(|operand| depth > 0 && operands.len() <= 16 && self.uses[operand.index()] == 1);
        let inner = inner.fold(0u64, |sum, &operand| sum.wrapping_add(self.shape(operand, depth - 1)));
        std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (self.graph.form(node), inner))
    }
}
