//! A long kernel, split into chunks of rows that threads can share.
//!
//! Each chunk sums into its own copy of the cells, and the copies are added up in order. The chunks depend on the
//! kernel alone, so the result is the same on any number of threads.

use std::ops::Range;

use cranelift_codegen::ir::InstBuilder;
use cranelift_module::FuncId;
use ppl_ir::plan::{Access, Inst, Kernel, Pattern, Plan, tile};
use rayon::prelude::*;

use super::cells::Cells;
use super::kernel::KernelCode;
use super::services::Context;
use crate::code::Code;
use crate::emit::WORD;

/// The least work, in nanoseconds, that is worth waking a thread for.
const CHUNK_COST: f64 = 80_000.0;
const MAX_CHUNKS: usize = 16;

/// Adding up the copies may take about this share of the kernel's time.
const MERGING_SHARE: f64 = 0.03;

type Chunk = unsafe extern "C" fn(cells: *mut f64, own: *mut f64, start: usize, end: usize) -> usize;

pub struct Split {
    pub function: FuncId,
    rows: usize,
    chunk_rows: usize,
    /// The cells that are summed into, and those among them that start at zero.
    summed: Vec<Range<usize>>,
    fresh: Vec<usize>,
    /// The length of a copy of the cells, with the tiles. Only the pages that a chunk touches take memory.
    length: usize,
}

impl Split {
    /// Compiles the kernel as a function of a range of rows, if it is worth splitting.
    pub fn new(code: &mut Code, plan: &Plan, kernel: &Kernel) -> Option<Self> {
        let cost = kernel.cost(&plan.data);
        if cost < 2.0 * CHUNK_COST
            || plan.batches_of(kernel).is_some()
            || kernel.rows <= tile(kernel.rows)
            || has_overlapping_additions(kernel)
        {
            return None;
        }
        let mut is_summed = vec![false; plan.cells as usize];
        kernel
            .body
            .iter()
            .filter(|inst| sums_across_rows(inst))
            .for_each(|inst| inst.mark_cells(kernel.rows, &plan.data, &mut is_summed));
        let cells: Vec<usize> = (0..is_summed.len()).filter(|&cell| is_summed[cell]).collect();
        let affordable = (cost / CHUNK_COST).min(MERGING_SHARE * cost / (0.5 * cells.len() as f64)) as usize;
        let chunks = 1 << affordable.clamp(1, MAX_CHUNKS).ilog2();
        if chunks == 1 {
            return None;
        }
        let (function, mut length) = (code.declare(&[WORD; 4], WORD), 0);
        code.define(function, |out| {
            let [shared, own, start, end] = [0, 1, 2, 3].map(|i| out.parameters[i]);
            let mut kernel = KernelCode::begin(out, &Cells::in_memory(plan, shared), kernel, own);
            kernel.rows(out, Some([start, end]));
            length = kernel.finish(out, &mut Cells::in_memory(plan, own));
            out.ins().return_(&[end]);
        });
        let fresh = kernel
            .body
            .iter()
            .filter_map(|inst| if let Inst::Sum(cell, _) = inst { Some(*cell as usize) } else { None });
        Some(Self {
            function,
            rows: kernel.rows as usize,
            chunk_rows: kernel.rows.div_ceil(chunks).next_multiple_of(tile(kernel.rows)) as usize,
            summed: cells.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect(),
            fresh: fresh.collect(),
            length,
        })
    }
}

fn sums_across_rows(inst: &Inst) -> bool {
    inst.is_effect() && !matches!(inst, Inst::Write(..) | Inst::Add(Access { pattern: Pattern::Contiguous, .. }, _))
}

/// Such additions from neighbouring chunks would meet in one cell.
fn has_overlapping_additions(kernel: &Kernel) -> bool {
    let bases = || kernel.body.iter().filter_map(Inst::contiguous_addition);
    bases().any(|a| bases().any(|b| a != b && a.abs_diff(b) < kernel.rows))
}

/// Runs every chunk. `cells` are those of the plan that `split` and `chunk` were made for.
pub unsafe extern "C" fn run(context: &mut Context, cells: *mut f64, split: &Split, chunk: Chunk) {
    let count = split.rows.div_ceil(split.chunk_rows);
    context.copies.resize_with(context.copies.len().max(count), Vec::new);
    let (copies, address) = (&mut context.copies[..count], cells.expose_provenance());
    let work = |(number, own): (usize, &mut Vec<f64>)| {
        if own.len() < split.length {
            *own = vec![0.0; split.length];
        }
        let (cells, start) = (std::ptr::with_exposed_provenance_mut(address), number * split.chunk_rows);
        // SAFETY: a kernel reads no cell that it changes, and a chunk changes only its own copy and its own rows' cells.
        unsafe { chunk(cells, own.as_mut_ptr(), start, split.rows.min(start + split.chunk_rows)) };
    };
    if context.uses_threads {
        copies.par_iter_mut().enumerate().for_each(work)
    } else {
        copies.iter_mut().enumerate().for_each(work)
    }
    // SAFETY: the chunks have finished, and nothing else refers to the cells.
    let cells = unsafe { std::slice::from_raw_parts_mut(cells, context.plan.cells as usize) };
    split.fresh.iter().for_each(|&cell| cells[cell] = 0.0);
    for own in copies {
        for range in &split.summed {
            cells[range.clone()]
                .iter_mut()
                .zip(&mut own[range.clone()])
                .for_each(|(total, part)| *total += std::mem::take(part));
        }
    }
}
