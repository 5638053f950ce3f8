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
    pub fn begin(out: &mut Emitter, cells: &Cells<'p>, kernel: &'p Kernel, recurrent: bool) -> Self {
        let passes = Passes::new(kernel, recurrent, cells.plan.cells as usize);
        let count = kernel.body.len();
        let (reals, indices) =
            (out.address(cells.plan.data.reals.as_ptr()), out.address(cells.plan.data.indices.as_ptr()));
        let mut this = Self {
            plan: cells.plan,
            kernel,
            passes,
            cells: cells.base,
            reals,
            indices,
            scalars: vec![None; count],
            totals: vec![None; count],
        };
        if kernel.rows == 1 && !recurrent {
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

    pub fn all_rows(&mut self, out: &mut Emitter) {
        let rows = self.kernel.rows;
        if rows == 1 {
            return;
        }
        let has_calls = self.passes.passes.iter().any(|pass| !pass.calls.is_empty());
        let size = if has_calls { tile(rows).min(rows) } else { rows };
        let (zero, full) = (out.int(0), out.int(size.into()));
        if size == rows {
            return self.tile(out, Tile { start: zero, rows: full }, rows);
        }
        let each_tile = out.begin_loop(zero);
        let end = out.int(rows.into());
        let left = out.ins().isub(end, each_tile.counter);
        let tile = Tile { start: each_tile.counter, rows: out.ins().smin(left, full) };
        self.tile(out, tile, (rows - 1) % size + 1);
        let end = out.int(rows.into());
        out.end_loop(each_tile, size.into(), end);
    }

    /// Runs the rows `start..end` of a recurrence.
    pub fn batch(&mut self, out: &mut Emitter, start: ir::Value, end: ir::Value, backwards: bool) {
        let (first, stop, step) =
            if backwards { (out.offset(end, -1), out.offset(start, -1), -1) } else { (start, end, 1) };
        let each_row = out.begin_loop(first);
        self.one_row(out, 0, each_row.counter, None);
        out.end_loop(each_row, step, stop);
    }

    /// `last_rows` is the size of the last tile, the only one that need not be a multiple of the loops' step.
    fn tile(&self, out: &mut Emitter, tile: Tile, last_rows: u32) {
        for (number, pass) in self.passes.passes.iter().enumerate() {
            if !pass.goals.is_empty() {
                self.pass(out, number, tile, last_rows);
            }
            pass.calls.iter().for_each(|&call| self.call(out, call, tile));
        }
    }

    fn pass(&self, out: &mut Emitter, number: usize, tile: Tile, last_rows: u32) {
        let Pass { goals, uniforms, size, .. } = &self.passes.passes[number];
        let pairs = if *size <= SHORT_LOOP && self.kernel.rows >= 32 { 2 } else { 1 };
        let step = 2 * pairs as u32;
        let end = out.ins().iadd(tile.start, tile.rows);
        let is_even = last_rows.is_multiple_of(step);
        let paired_end = if is_even { end } else { out.ins().band_imm_s(end, -i64::from(step)) };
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
        let each_pair =
            if last_rows >= step { out.begin_loop(tile.start) } else { out.begin_loop_if_any(tile.start, paired_end) };
        for (pair, sums) in sums.iter().enumerate() {
            let mut lanes = Lanes::pair(self, number, each_pair.counter, 2 * pair as i64, tiles, &splats);
            goals.iter().for_each(|&goal| lanes.reach(out, goal, sums[goal.index()]));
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
            self.one_row(out, number, each_row.counter, Some(tiles));
            out.end_loop(each_row, 1, end);
        }
    }

    fn one_row(&self, out: &mut Emitter, pass: usize, row: ir::Value, tiles: Option<ir::Value>) {
        let mut lanes = Lanes::single(self, pass, row, tiles);
        self.passes.passes[pass].goals.iter().for_each(|&goal| lanes.reach(out, goal, self.totals[goal.index()]));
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
        out.ins().isub(self.cells, bytes)
    }

    fn call(&self, out: &mut Emitter, call: Value, tile: Tile) {
        let column = |out: &mut Emitter, value: Option<Value>| {
            let (base, offset) = match value.and_then(|value| self.passes.places[value.index()]) {
                None => return out.int(0),
                Some(Place::Tile(offset)) => return out.offset(self.cells, 8 * offset as i64),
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
        let cells = out.offset(self.cells, 8 * i64::from(matrix.base));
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
