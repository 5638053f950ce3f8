//! Where the cells are. One that only uniform accesses touch is *private*: it lives in a register and never in memory,
//! so that a small model is straight-line arithmetic.

use std::collections::HashMap;
use std::ops::Range;

use cranelift_codegen::ir::types::{F64, F64X2};
use cranelift_codegen::ir::{InstBuilder, Value};
use ppl_ir::plan::{Access, Cell, Inst, Pattern, Plan};

use super::services;
use super::split::Split;
use crate::emit::Emitter;

/// The longest run of cells that is copied or cleared without a call.
const INLINE_RUN: usize = 16;

/// The longest gap that is cleared with the cells around it.
const CLEARED_GAP: usize = 256;

pub struct Cells<'p> {
    pub plan: &'p Plan,
    pub base: Value,
    position: Value,
    /// Empty if they all are.
    shared: Vec<bool>,
    /// An absent private cell is an input, or zero.
    private: HashMap<Cell, Value>,
}

impl<'p> Cells<'p> {
    /// Emits the start of an evaluation.
    pub fn new(out: &mut Emitter, plan: &'p Plan, splits: &[Option<Split>], base: Value, position: Value) -> Self {
        let cells = Self { plan, base, position, shared: shared(plan, splits), private: HashMap::new() };
        let inputs = cells.shared_within(0..plan.inputs);
        copy(out, (base, inputs.start), Some((position, inputs.start)), inputs.len());
        let mut zeroed = plan.zeroed.clone().map(|cell| cell as usize).filter(|&cell| cells.shared[cell]).peekable();
        while let Some(first) = zeroed.next() {
            let mut last = first;
            while let Some(next) = zeroed.next_if(|&next| next - last <= CLEARED_GAP.min(last - first + 2)) {
                last = next;
            }
            copy(out, (base, first), None, last + 1 - first);
        }
        cells
    }

    /// The cells as a function of its own sees them.
    pub fn in_memory(plan: &'p Plan, base: Value) -> Self {
        Self { plan, base, position: base, shared: Vec::new(), private: HashMap::new() }
    }

    fn is_shared(&self, cell: Cell) -> bool {
        self.shared.get(cell as usize) != Some(&false)
    }

    pub fn read(&self, out: &mut Emitter, cell: Cell) -> Value {
        self.current(out, cell).unwrap_or_else(|| out.real(F64, 0.0))
    }

    /// `None` is zero.
    fn current(&self, out: &mut Emitter, cell: Cell) -> Option<Value> {
        if cell < self.plan.inputs {
            Some(out.load(F64, self.position, 8 * i64::from(cell)))
        } else if self.is_shared(cell) {
            Some(out.load(F64, self.base, 8 * i64::from(cell)))
        } else {
            self.private.get(&cell).copied()
        }
    }

    pub fn write(&mut self, out: &mut Emitter, cell: Cell, value: Value) {
        if self.is_shared(cell) {
            out.store(value, self.base, 8 * i64::from(cell));
        } else {
            self.private.insert(cell, value);
        }
    }

    pub fn add(&mut self, out: &mut Emitter, cell: Cell, value: Value) {
        let sum = self.current(out, cell).map_or(value, |old| out.ins().fadd(old, value));
        self.write(out, cell, sum);
    }

    /// Also gives the sum of the cells, which is finite only if they all are.
    pub fn copy_out(&self, out: &mut Emitter, cells: Range<Cell>, to: Value) -> Value {
        let shared = self.shared_within(cells.clone());
        let (mut copied, mut total) = (Vec::new(), None);
        if shared.len() > INLINE_RUN {
            let [to, from] = [(to, shared.start - cells.start as usize), (self.base, shared.start)]
                .map(|(base, at)| out.offset(base, 8 * at as i64));
            let count = out.int(shared.len() as i64);
            total = Some(out.call_for(F64, services::copy_and_sum as _, &[to, from, count]));
        }
        let mut next = cells.start;
        while next < cells.end {
            let is_untouched = |cell: &Cell| !self.shared[*cell as usize] && !self.private.contains_key(cell);
            let untouched = (next..cells.end).take_while(is_untouched).count();
            copy(out, (to, (next - cells.start) as usize), None, untouched);
            let is_left = untouched == 0 && !(total.is_some() && self.shared[next as usize]);
            if is_left {
                let value = self.read(out, next);
                out.store(value, to, 8 * i64::from(next - cells.start));
                copied.push(value);
            }
            next += untouched.max(1) as Cell;
        }
        copied.extend(total);
        while copied.len() > 1 {
            copied =
                copied.chunks(2).map(|pair| if let [a, b] = *pair { out.ins().fadd(a, b) } else { pair[0] }).collect();
        }
        copied.pop().unwrap_or_else(|| out.real(F64, 0.0))
    }

    /// The shortest run that holds every shared cell of `cells`.
    fn shared_within(&self, cells: Range<Cell>) -> Range<usize> {
        let is_shared = |cell: &usize| self.shared[*cell];
        let cells = cells.start as usize..cells.end as usize;
        match (cells.clone().find(is_shared), cells.clone().rfind(is_shared)) {
            (Some(first), Some(last)) => first..last + 1,
            _ => cells.start..cells.start,
        }
    }
}

fn shared(plan: &Plan, splits: &[Option<Split>]) -> Vec<bool> {
    let mut shared = vec![false; plan.cells as usize];
    plan.constants.iter().for_each(|(start, values)| shared[*start as usize..][..values.len()].fill(true));
    for (step, split) in plan.steps.iter().zip(splits) {
        for kernel in step.kernels() {
            for inst in &kernel.body {
                match *inst {
                    Inst::Read(Access { pattern: Pattern::Uniform, .. })
                    | Inst::Write(Access { pattern: Pattern::Uniform, .. }, _)
                    | Inst::Add(Access { pattern: Pattern::Uniform, .. }, _)
                    | Inst::Sum(..)
                        if split.is_none() => {}
                    _ => inst.mark_cells(kernel.rows, &plan.data, &mut shared),
                }
            }
        }
        step.opaques().iter().for_each(|opaque| opaque.mark_cells(&plan.data, &mut shared));
    }
    shared
}

/// Copies reals, or clears them if there is no source. A place is an address and a number of reals beyond it.
fn copy(out: &mut Emitter, to: (Value, usize), from: Option<(Value, usize)>, count: usize) {
    let bytes = |place: (Value, usize), i: usize| 8 * (place.1 + i) as i64;
    if count > INLINE_RUN {
        let mut arguments: Vec<Value> =
            [Some(to), from].into_iter().flatten().map(|at| out.offset(at.0, bytes(at, 0))).collect();
        arguments.push(out.int(count as i64));
        out.call(if from.is_some() { services::copy as _ } else { services::zero as _ }, &arguments, None);
        return;
    }
    // A load of a pair stalls if its halves were stored apart, so only zeros go in pairs.
    let mut i = 0;
    while i < count {
        let value = match from {
            Some(from) => out.load(F64, from.0, bytes(from, i)),
            None => out.real(if i + 1 < count { F64X2 } else { F64 }, 0.0),
        };
        out.store(value, to.0, bytes(to, i));
        i += out.type_of(value).lane_count() as usize;
    }
}
