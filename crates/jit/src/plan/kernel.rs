//! The loops and calls of one kernel.

use cranelift_codegen::ir::types::{F64, F64X2};
use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_frontend::Variable;
use ppl_ir::plan::{Access, Cell, Inst, Kernel, Pattern, Plan, Rows, Storage, Value, tile};

use super::cells::Cells;
use super::passes::{Pass, Passes, Place, values};
use super::services;
use super::values::Lanes;
use crate::emit::Emitter;

/// A loop with at most this many instructions does two pairs of rows at a time, to hide the latency of its sums.
const SHORT_LOOP: usize = 24;

pub struct KernelCode<'p> {
    pub plan: &'p Plan,
    pub kernel: &'p Kernel,
    pub passes: Passes,
    /// The addresses of the cells and of the data.
    pub cells: ir::Value,
    /// Where tiles are, and the cells that are summed into: the cells themselves, or a chunk's copy.
    pub own: ir::Value,
    pub reals: ir::Value,
    pub indices: ir::Value,
    /// The uniform values, computed before any row.
    pub scalars: Vec<Option<ir::Value>>,
    /// For each effect that sums over rows, the sum so far.
    totals: Vec<Option<Variable>>,
}

/// The rows `start..start + rows`.
#[derive(Clone, Copy)]
pub struct Tile {
    pub start: ir::Value,
    pub rows: ir::Value,
}

impl<'p> KernelCode<'p> {
    pub fn begin(out: &mut Emitter, cells: &Cells<'p>, kernel: &'p Kernel, own: ir::Value) -> Self {
        let passes = Passes::new(kernel, cells.plan);
        let count = kernel.body.len();
        let (reals, indices) =
            (out.address(cells.plan.data.reals.as_ptr()), out.address(cells.plan.data.indices.as_ptr()));
        let mut this = Self {
            plan: cells.plan,
            kernel,
            passes,
            cells: cells.base,
            own,
            reals,
            indices,
            scalars: vec![None; count],
            totals: vec![None; count],
        };
        if kernel.is_scalar() {
            return this;
        }
        let mut lanes = Lanes::outside_rows(&this, Some(cells));
        let is_hoisted =
            |value: &Value| this.passes.uniform[value.index()] && !matches!(kernel.inst(*value), Inst::Constant(_));
        let hoisted: Vec<_> = values(kernel).filter(is_hoisted).map(|value| (value, lanes.get(out, value))).collect();
        hoisted.into_iter().for_each(|(value, scalar)| this.scalars[value.index()] = Some(scalar));
        for effect in values(kernel).filter(|&effect| summed_cell(kernel.inst(effect)).is_some()) {
            let (total, zero) = (out.declare_var(F64), out.real(F64, 0.0));
            out.def_var(total, zero);
            this.totals[effect.index()] = Some(total);
        }
        this
    }

    /// Has the effects on single cells. Returns the cell after the last tile.
    pub fn finish(self, out: &mut Emitter, cells: &mut Cells) -> usize {
        let mut lanes = Lanes::outside_rows(&self, Some(cells));
        // Calls come first, while there is little to spill around them; and every read comes before any write.
        for value in values(self.kernel).filter(|value| self.passes.uniform[value.index()]) {
            if let Inst::Primitive(..) = self.kernel.inst(value) {
                lanes.get(out, value);
            }
        }
        let mut effects = Vec::new();
        for (inst, total) in self.kernel.body.iter().zip(&self.totals) {
            if let Inst::Sum(base, value)
            | Inst::Write(Access { base, pattern: Pattern::Uniform }, value)
            | Inst::Add(Access { base, pattern: Pattern::Uniform }, value) = *inst
            {
                let value = if let Some(total) = *total { out.use_var(total) } else { lanes.get(out, value) };
                effects.push((base, value, matches!(inst, Inst::Add(..))));
            }
        }
        for (cell, value, adds) in effects {
            if adds { cells.add(out, cell, value) } else { cells.write(out, cell, value) }
        }
        self.passes.end + 1
    }

    /// Runs a range of rows, which is never empty, or all of them.
    pub fn rows(&mut self, out: &mut Emitter, range: Option<[ir::Value; 2]>) {
        let rows = self.kernel.rows;
        if self.kernel.is_scalar() {
            return;
        }
        let is_one_loop = matches!(&self.passes.passes[..], [only] if only.calls.is_empty());
        let size = if is_one_loop { rows } else { tile(rows).min(rows) };
        let last_rows = range.is_none().then_some((rows - 1) % size + 1);
        let [start, end] = range.unwrap_or_else(|| [out.int(0), out.int(rows.into())]);
        if size == rows {
            let rows = if range.is_some() { out.ins().isub(end, start) } else { end };
            return self.tile(out, Tile { start, rows }, last_rows);
        }
        let each_tile = out.begin_loop(start);
        let (left, full) = (out.ins().isub(end, each_tile.counter), out.int(size.into()));
        let tile = Tile { start: each_tile.counter, rows: out.ins().smin(left, full) };
        self.tile(out, tile, last_rows);
        out.end_loop(each_tile, size.into(), end);
    }

    /// Runs the rows `start..end` of a recurrence. A row hands what it stores for the next one over in a register,
    /// which makes `x[t] = a[t] * x[t - 1] + b[t]` a scan.
    pub fn batch(&mut self, out: &mut Emitter, start: ir::Value, end: ir::Value, backwards: bool) {
        if !self.kernel.sequential {
            return self.rows(out, Some([start, end]));
        }
        let (first, stop, step) =
            if backwards { (out.offset(end, -1), out.offset(start, -1), -1) } else { (start, end, 1) };
        let carry = self.carried(step).map(|(read, effect)| {
            let (carry, value) = (out.declare_var(F64), Lanes::single(self, 0, first, None).get(out, read));
            out.def_var(carry, value);
            (read, effect, carry)
        });
        let each_row = out.begin_loop(first);
        let mut lanes = Lanes::single(self, 0, each_row.counter, None);
        carry.into_iter().for_each(|(read, _, carry)| lanes.know(read, out.use_var(carry)));
        for &goal in &self.passes.passes[0].goals {
            let stored = lanes.reach(out, goal, self.totals[goal.index()]);
            if let (Some(stored), Some((_, _, carry))) = (stored, carry.filter(|carry| carry.1 == goal)) {
                out.def_var(carry, stored);
            }
        }
        out.end_loop(each_row, step, stop);
    }

    /// A read, and the one effect of the row before that changes its cell.
    fn carried(&self, step: i64) -> Option<(Value, Value)> {
        let (kernel, data) = (self.kernel, &self.plan.data);
        values(kernel).find_map(|read| {
            let Inst::Read(Access { base, pattern: Pattern::Contiguous }) = *kernel.inst(read) else { return None };
            let is_read = |cell: usize| (base as usize..(base + kernel.rows) as usize).contains(&cell);
            let mut effects = values(kernel)
                .filter(|&v| kernel.inst(v).is_effect() && kernel.inst(v).any_cell(kernel.rows, data, is_read));
            let effect = effects.next().filter(|_| effects.next().is_none())?;
            let (Inst::Write(access, _) | Inst::Add(access, _)) = *kernel.inst(effect) else { return None };
            (access.pattern == Pattern::Contiguous && i64::from(access.base) == i64::from(base) + step)
                .then_some((read, effect))
        })
    }

    /// `last_rows`, if known, is the size of the last tile, the only one that need not be a multiple of the loops' step.
    fn tile(&self, out: &mut Emitter, tile: Tile, last_rows: Option<u32>) {
        for (number, pass) in self.passes.passes.iter().enumerate() {
            if !pass.goals.is_empty() {
                self.pass(out, number, tile, last_rows);
            }
            pass.calls.iter().for_each(|&call| self.call(out, call, tile));
        }
    }

    fn pass(&self, out: &mut Emitter, number: usize, tile: Tile, last_rows: Option<u32>) {
        let Pass { goals, uniforms, size, .. } = &self.passes.passes[number];
        let pairs = if *size <= SHORT_LOOP && self.kernel.rows >= 32 { 2 } else { 1 };
        let step = 2 * pairs as u32;
        let end = out.ins().iadd(tile.start, tile.rows);
        let is_even = last_rows.is_some_and(|rows| rows.is_multiple_of(step));
        let paired_rows = out.ins().band_imm_s(tile.rows, -i64::from(step));
        let paired_end = if is_even { end } else { out.ins().iadd(tile.start, paired_rows) };
        let tiles = self.tiles(out, tile.start);
        let splats: Vec<_> = uniforms
            .iter()
            .filter_map(|&value| Some((value, out.ins().splat(F64X2, self.scalars[value.index()]?))))
            .collect();
        let mut sums = vec![vec![None; self.totals.len()]; pairs];
        for sums in &mut sums {
            for goal in goals.iter().filter(|goal| self.totals[goal.index()].is_some()) {
                let (sum, zero) = (out.declare_var(F64X2), out.real(F64X2, 0.0));
                out.def_var(sum, zero);
                sums[goal.index()] = Some(sum);
            }
        }
        let each_pair = if last_rows >= Some(step) {
            out.begin_loop(tile.start)
        } else {
            out.begin_loop_if_any(tile.start, paired_end)
        };
        for (pair, sums) in sums.iter().enumerate() {
            let mut lanes = Lanes::pair(self, number, each_pair.counter, 2 * pair as i64, tiles, &splats);
            goals.iter().for_each(|&goal| _ = lanes.reach(out, goal, sums[goal.index()]));
        }
        out.end_loop(each_pair, step.into(), paired_end);
        for goal in goals {
            let parts: Vec<_> = sums.iter().filter_map(|sums| sums[goal.index()]).map(|sum| out.use_var(sum)).collect();
            if let Some(sum) = parts.into_iter().reduce(|a, b| out.ins().fadd(a, b)) {
                let (low, high) = (out.ins().extractlane(sum, 0), out.ins().extractlane(sum, 1));
                let sum = out.ins().fadd(low, high);
                self.add_to_total(out, *goal, sum);
            }
        }
        if !is_even {
            let each_row = out.begin_loop_if_any(paired_end, end);
            let mut lanes = Lanes::single(self, number, each_row.counter, Some(tiles));
            goals.iter().for_each(|&goal| _ = lanes.reach(out, goal, self.totals[goal.index()]));
            out.end_loop(each_row, 1, end);
        }
    }

    fn add_to_total(&self, out: &mut Emitter, effect: Value, part: ir::Value) {
        let total = self.totals[effect.index()].expect("the effect is a sum");
        let old = out.use_var(total);
        let new = out.ins().fadd(old, part);
        out.def_var(total, new);
    }

    /// The base from which a place in a tile is addressed by the row's own number.
    fn tiles(&self, out: &mut Emitter, start: ir::Value) -> ir::Value {
        let bytes = out.ins().ishl_imm_u(start, 3);
        out.ins().isub(self.own, bytes)
    }

    fn call(&self, out: &mut Emitter, call: Value, tile: Tile) {
        let column = |out: &mut Emitter, value: Option<Value>| {
            let (base, offset) = match value.and_then(|value| self.passes.places[value.index()]) {
                None => return out.int(0),
                Some(Place::Tile(offset)) => return out.offset(self.own, 8 * offset as i64),
                Some(Place::Cells(offset)) => (self.cells, offset),
                Some(Place::Data(offset)) => (self.reals, offset),
            };
            let row = out.element(base, tile.start, 3);
            out.offset(row, 8 * offset as i64)
        };
        match *self.kernel.inst(call) {
            Inst::Product(matrix) => {
                let results = column(out, Some(call));
                self.matrix(out, matrix, false, tile, results);
            }
            Inst::Spread(matrix, weights) => {
                let weights = column(out, Some(weights));
                self.matrix(out, matrix, true, tile, weights);
            }
            Inst::Add(Access { base, pattern: Pattern::Indexed(table) }, value) => {
                let first = out.address(&self.plan.data.indices[table]);
                let arguments = [
                    out.element(first, tile.start, 2),
                    tile.rows,
                    out.offset(self.own, 8 * i64::from(base)),
                    column(out, Some(value)),
                ];
                out.call(services::add_runs as _, &arguments, None);
            }
            Inst::Primitive(primitive, operands) => {
                let slopes = &self.passes.slopes[call.index()][..primitive.arity];
                let wanted = operands[..primitive.arity]
                    .iter()
                    .chain([&call])
                    .map(|&value| Some(value))
                    .chain(slopes.iter().copied());
                let columns: Vec<_> = wanted.map(|value| column(out, value)).collect();
                let address = out.address(primitive);
                if let Some(effect) = self.passes.summed_by[call.index()] {
                    let sum = out.call_for(F64, services::summed as _, &[address, tile.rows, columns[0], columns[2]]);
                    self.add_to_total(out, effect, sum);
                } else if let [argument, values, slopes] = columns[..] {
                    out.call(services::unary as _, &[address, tile.rows, argument, values, slopes], None);
                } else {
                    let columns = out.spill(&columns, columns.len());
                    out.call(services::polyadic as _, &[address, tile.rows, columns], None);
                }
            }
            _ => unreachable!("nothing else is called"),
        }
    }

    /// Multiplies the tile's rows of a matrix into `column`, or spreads `column` back over them.
    pub fn matrix(&self, out: &mut Emitter, matrix: Rows, spreads: bool, tile: Tile, column: ir::Value) {
        let cells = out.offset(if spreads { self.own } else { self.cells }, 8 * i64::from(matrix.base));
        let (services, matrix, extent): ([*const (); 2], _, _) = match matrix.storage {
            Storage::Dense { start, width } => {
                let (first, skipped) =
                    (out.address(&self.plan.data.reals[start]), out.ins().imul_imm_s(tile.start, i64::from(width)));
                (
                    [services::dense_product as _, services::dense_spread as _],
                    out.element(first, skipped, 3),
                    out.int(width.into()),
                )
            }
            Storage::Ragged(ragged) => (
                [services::ragged_product as _, services::ragged_spread as _],
                out.address(&self.plan.data.ragged[ragged]),
                tile.start,
            ),
        };
        out.call(services[usize::from(spreads)], &[matrix, extent, tile.rows, cells, column], None);
    }
}

fn summed_cell(inst: &Inst) -> Option<Cell> {
    match *inst {
        Inst::Sum(base, _) | Inst::Add(Access { base, pattern: Pattern::Uniform }, _) => Some(base),
        _ => None,
    }
}
