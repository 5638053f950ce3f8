//! Gives nodes their cells, and once all have one, turns the drafts' lists of nodes into accesses.

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use ppl_ir::Span;
use ppl_ir::plan::{
    Access, Batch, Cell, Data, Inst, Kernel, Opaque, OpaqueOperand, Pattern, Plan, Recurrence, Rows, Step, Summand,
    Value,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::DraftSummand;
use super::dense::Matrices;
use crate::graph::{Form, Graph, NodeId};
use crate::trace::SiteInfo;

/// Stands for a term that a row does not have. It reads as zero.
pub const PADDING: NodeId = NodeId(u32::MAX);

/// Padding goes round this many cells, so that adding to their adjoints is not one long chain.
const PADDING_CELLS: usize = 8;

/// This few cells are copied one by one, which lets their sources stay in registers.
const SHORT_COPY: usize = 12;

const UNPLACED: Cell = Cell::MAX;

#[derive(Clone, Copy)]
pub enum Source {
    Node(NodeId),
    Cell(Cell),
}

/// The nodes that an instruction reads.
pub enum Link {
    Uniform(NodeId),
    Rows(Rc<[NodeId]>),
    /// The linear forms that give a dense matrix its rows, and the nodes that it multiplies.
    Dense {
        forms: Vec<NodeId>,
        vector: Vec<NodeId>,
    },
}

pub struct Drafted {
    pub kernel: Kernel,
    pub links: Vec<(Value, Link)>,
}

pub enum DraftStep {
    Kernel(Drafted),
    /// Several are one call, with a column for each.
    Calls(Vec<NodeId>),
    Recurrence {
        kernels: Vec<Drafted>,
        calls: Vec<NodeId>,
        batches: Vec<Batch>,
        cells: Range<Cell>,
    },
}

pub struct Layout<'g> {
    graph: &'g Graph,
    sites: &'g [SiteInfo],
    pub data: Data,
    cells: Vec<Cell>,
    inputs: u32,
    next: Cell,
    /// Cells that never change, scattered among the others.
    constants: Vec<(Cell, Vec<f64>)>,
    padding: Option<Cell>,
    /// How far apart the results of a call are, if it shares its step with others.
    strides: FxHashMap<NodeId, u32>,
    /// The runs that cells have been copied to.
    copies: FxHashMap<Vec<Cell>, Cell>,
    /// The starts of the columns and of the tables, by hash.
    columns: FxHashMap<u64, usize>,
    tables: FxHashMap<u64, usize>,
    steps: Vec<Step>,
}

impl<'g> Layout<'g> {
    pub fn new(graph: &'g Graph, sites: &'g [SiteInfo]) -> Self {
        let inputs = graph.nodes.iter().take_while(|node| node.form == Form::Input).count() as u32;
        let cells = (0..graph.nodes.len() as u32).map(|node| if node < inputs { node } else { UNPLACED }).collect();
        let (strides, copies, columns, tables) = Default::default();
        Self {
            graph,
            sites,
            data: Data::default(),
            cells,
            inputs,
            next: inputs,
            constants: Vec::new(),
            padding: None,
            strides,
            copies,
            columns,
            tables,
            steps: Vec::new(),
        }
    }

    pub fn allocate(&mut self, count: usize) -> Cell {
        // Long runs start on a boundary that suits wide loads.
        let first = if count >= 32 { self.next.next_multiple_of(4) } else { self.next };
        self.next = first + count as u32;
        first
    }

    pub fn place(&mut self, nodes: &[NodeId]) -> Cell {
        let first = self.allocate(nodes.len());
        nodes.iter().zip(first..).for_each(|(node, cell)| self.cells[node.index()] = cell);
        first
    }

    pub fn place_calls(&mut self, calls: &[NodeId]) {
        let first = self.allocate(calls.len() * self.graph.as_call(calls[0]).map_or(0, |call| call.results as usize));
        calls.iter().zip(first..).for_each(|(call, cell)| self.cells[call.index()] = cell);
        self.strides.extend(calls.iter().filter(|_| calls.len() > 1).map(|&call| (call, calls.len() as u32)));
    }

    pub fn column(&mut self, values: &[f64]) -> usize {
        let hash = values.iter().fold(0, |hash: u64, value| FxBuildHasher.hash_one((hash, value.to_bits())));
        interned(&mut self.data.reals, &mut self.columns, hash, values)
    }

    fn table(&mut self, cells: &[Cell]) -> usize {
        interned(&mut self.data.indices, &mut self.tables, FxBuildHasher.hash_one(cells), cells)
    }

    /// The plan is still without its data.
    pub fn finish(
        mut self,
        drafts: Vec<DraftStep>,
        offset: f64,
        summands: Vec<DraftSummand>,
        violations: Option<Source>,
    ) -> (Plan, Data, Matrices) {
        let mut matrices = Matrices::after(&self.data.reals);
        for draft in drafts {
            let step = match draft {
                DraftStep::Kernel(drafted) => Step::Kernel(self.kernel(drafted, &mut matrices)),
                DraftStep::Calls(calls) => Step::Opaque(self.opaque(&calls, None)),
                DraftStep::Recurrence { kernels, calls, batches, cells } => Step::Recurrence(Recurrence {
                    kernels: kernels.into_iter().map(|drafted| self.kernel(drafted, &mut matrices)).collect(),
                    opaques: calls.into_iter().map(|call| self.opaque(&[call], Some(&cells))).collect(),
                    batches,
                    backwards: false,
                }),
            };
            self.steps.push(step);
        }
        let mut ragged = std::mem::take(&mut self.data.ragged);
        ragged.iter_mut().flat_map(|ragged| &mut ragged.cells).for_each(|cell| *cell = self.cell(NodeId(*cell)));
        self.data.ragged = ragged;
        let summands = summands.into_iter().map(|(weight, value, scale)| Summand {
            weight,
            cell: self.source(value),
            scale: scale.map(|scale| self.source(scale)),
        });
        let plan = Plan {
            summands: summands.collect(),
            violations: violations.map(|source| self.source(source)),
            batching: None,
            inputs: self.inputs,
            cells: self.next,
            constants: self.constants,

            steps: self.steps,
            offset,
            ..Plan::default()
        };
        (plan, self.data, matrices)
    }

    fn source(&mut self, source: Source) -> Cell {
        match source {
            Source::Node(node) => self.cell(node),
            Source::Cell(cell) => cell,
        }
    }

    #[inline]
    fn cell(&mut self, node: NodeId) -> Cell {
        if self.cells[node.index()] == UNPLACED {
            self.cells[node.index()] = match (self.graph.as_output(node), self.graph.as_constant(node)) {
                (Some((call, result)), _) => self.cells[call.index()] + result * self.strides.get(&call).unwrap_or(&1),
                (_, Some(value)) => self.constants(vec![value]),
                _ => unreachable!("whatever is demanded is placed"),
            };
        }
        self.cells[node.index()]
    }

    fn constants(&mut self, values: Vec<f64>) -> Cell {
        let first = self.allocate(values.len());
        self.constants.push((first, values));
        first
    }

    fn cells_of(&mut self, nodes: &[NodeId]) -> Vec<Cell> {
        let mut cell = |(row, &node): (usize, &NodeId)| {
            if node != PADDING {
                return self.cell(node);
            }
            let first = self.padding.unwrap_or_else(|| self.constants(vec![0.0; PADDING_CELLS]));
            *self.padding.insert(first) + (row % PADDING_CELLS) as Cell
        };
        nodes.iter().enumerate().map(&mut cell).collect()
    }

    /// Tables count from their least cell, so that accesses of one shape share one.
    fn access(&mut self, mut cells: Vec<Cell>) -> Access {
        if is_run(&cells) {
            return Access::contiguous(cells[0]);
        }
        let base = cells.iter().copied().min().unwrap_or(0);
        cells.iter_mut().for_each(|cell| *cell -= base);
        Access { base, pattern: Pattern::Indexed(self.table(&cells)) }
    }

    fn kernel(&mut self, Drafted { mut kernel, links }: Drafted, matrices: &mut Matrices) -> Kernel {
        for (value, link) in links {
            kernel.body[value.index()] = match link {
                Link::Uniform(node) => Inst::Read(Access::uniform(self.cell(node))),
                Link::Rows(nodes) => {
                    let cells = self.cells_of(&nodes);
                    Inst::Read(self.access(cells))
                }
                Link::Dense { forms, vector } => {
                    let cells = self.cells_of(&vector);
                    let base = self.in_a_run(cells, kernel.span);
                    Inst::Product(Rows {
                        base,
                        storage: matrices.add(self.graph, &forms, &vector, &mut self.data.reals),
                    })
                }
            };
        }
        kernel
    }

    /// The start of a run that holds the cells, which a new step copies there if need be.
    fn in_a_run(&mut self, cells: Vec<Cell>, span: Span) -> Cell {
        if let Some(first) = is_run(&cells).then(|| cells[0]).or_else(|| self.copies.get(&cells).copied()) {
            return first;
        }
        let (first, count) = (self.allocate(cells.len()), cells.len());
        self.copies.insert(cells.clone(), first);
        let mut kernel = Kernel { rows: if count <= SHORT_COPY { 1 } else { count as u32 }, span, ..Kernel::default() };
        let moves = match kernel.rows {
            1 => {
                cells.into_iter().zip(first..).map(|(from, to)| (Access::uniform(from), Access::uniform(to))).collect()
            }
            _ => vec![(self.access(cells), Access::contiguous(first))],
        };
        for (from, to) in moves {
            let value = kernel.push(Inst::Read(from));
            kernel.push(Inst::Write(to, value));
        }
        self.steps.push(Step::Kernel(kernel));
        first
    }

    /// `recurrence` holds the cells that change from one of its calls to the next.
    fn opaque(&mut self, calls: &[NodeId], recurrence: Option<&Range<Cell>>) -> Opaque {
        let graph = self.graph;
        let called = |node: &NodeId| graph.as_call(*node).expect("the step is a call");
        let (call, span) = (called(&calls[0]), self.sites[graph.origin(calls[0]).site as usize].span);
        let mut operands: Vec<OpaqueOperand> = Vec::new();
        for (number, operand) in call.operands.iter().enumerate() {
            let shared = if number == 0 { &calls[..1] } else { calls };
            let nodes = (0..operand.nodes.len())
                .flat_map(|i| shared.iter().map(move |call| called(call).operands[number].nodes[i]));
            let cells = self.cells_of(&nodes.collect::<Vec<_>>());
            let is_settled = recurrence.is_some_and(|changing| !cells.iter().any(|cell| changing.contains(cell)));
            let (count, is_constant) = (cells.len(), cells.is_empty());
            let run = (!is_constant && (is_settled || is_run(&cells))).then(|| self.in_a_run(cells.clone(), span));
            let is_apart = |first: &Cell| {
                let first = *first as usize;
                operands.iter().all(|other| first + count <= other.cells().start || other.cells().end <= first)
            };
            let (start, gather) = match run.filter(is_apart) {
                Some(first) => (first, None),
                None if is_constant => (self.constants(operand.data.clone()), None),
                None => (self.allocate(count), Some(self.table(&cells))),
            };
            let [rows, columns] = operand.shape;
            operands.push(OpaqueOperand { start, rows, columns: columns * shared.len() as u32, gather, is_constant });
        }
        let first = self.cells[calls[0].index()];
        Opaque {
            callee: call.callee,
            operands,
            result: first..first + call.results * calls.len() as u32,
            adjoint_offset: None,
            span,
        }
    }
}

fn is_run(cells: &[Cell]) -> bool {
    cells.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

/// Where `values` start in `pool`, which takes them unless it has them already.
fn interned<T: Copy + PartialEq>(
    pool: &mut Vec<T>,
    starts: &mut FxHashMap<u64, usize>,
    hash: u64,
    values: &[T],
) -> usize {
    starts.get(&hash).copied().filter(|&start| pool[start..].starts_with(values)).unwrap_or_else(|| {
        pool.extend_from_slice(values);
        *starts.entry(hash).insert_entry(pool.len() - values.len()).get()
    })
}
