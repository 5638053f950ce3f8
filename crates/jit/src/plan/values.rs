//! A kernel's instructions for one row or one pair of rows, each emitted where it is first needed.

use cranelift_codegen::ir::types::{F64, F64X2};
use cranelift_codegen::ir::{self, InstBuilder, Type};
use cranelift_frontend::Variable;
use ppl_ir::Op;
use ppl_ir::plan::{Access, Inst, Pattern, Rows, Value};

use super::cells::Cells;
use super::kernel::{KernelCode, Tile};
use super::passes::Place;
use crate::emit::Emitter;

pub struct Lanes<'a, 'p> {
    code: &'a KernelCode<'p>,
    /// Only outside the rows.
    cells: Option<&'a Cells<'p>>,
    ty: Type,
    pass: usize,
    /// The first row is this plus `shift`.
    row: Option<ir::Value>,
    shift: i64,
    tiles: Option<ir::Value>,
    values: Vec<Option<ir::Value>>,
    conditions: Vec<Option<ir::Value>>,
    /// The entries of index tables, by table and lane.
    indices: Vec<((usize, i64), ir::Value)>,
}

impl<'a, 'p> Lanes<'a, 'p> {
    pub fn outside_rows(code: &'a KernelCode<'p>, cells: Option<&'a Cells<'p>>) -> Self {
        let (values, conditions) = (code.scalars.clone(), vec![None; code.scalars.len()]);
        Self {
            code,
            cells,
            ty: F64,
            pass: 0,
            row: None,
            shift: 0,
            tiles: None,
            values,
            conditions,
            indices: Vec::new(),
        }
    }

    pub fn single(code: &'a KernelCode<'p>, pass: usize, row: ir::Value, tiles: Option<ir::Value>) -> Self {
        Self { pass, row: Some(row), tiles, ..Self::outside_rows(code, None) }
    }

    pub fn pair(
        code: &'a KernelCode<'p>,
        pass: usize,
        row: ir::Value,
        shift: i64,
        tiles: ir::Value,
        splats: &[(Value, ir::Value)],
    ) -> Self {
        let mut values = vec![None; code.scalars.len()];
        splats.iter().for_each(|&(value, splat)| values[value.index()] = Some(splat));
        Self { ty: F64X2, shift, values, ..Self::single(code, pass, row, Some(tiles)) }
    }

    /// Has an effect, or stores a value in its place. An effect on a single cell goes to `sum`.
    /// Gives what it leaves in a contiguous cell.
    pub fn reach(&mut self, out: &mut Emitter, goal: Value, sum: Option<Variable>) -> Option<ir::Value> {
        match (*self.inst(goal), sum) {
            (Inst::Sum(_, value) | Inst::Add(_, value), Some(sum)) => {
                let old = out.use_var(sum);
                let new = self.combine(out, old, value, false);
                out.def_var(sum, new);
            }
            (Inst::Write(access, value), _) => return Some(self.store(out, Place::Cells(access.base as usize), value)),
            (Inst::Add(Access { base, pattern: Pattern::Contiguous }, value), _) => {
                let (address, offset) = self.address(out, Place::Cells(base as usize));
                let old = out.load(self.ty, address, offset);
                let new = self.combine(out, old, value, false);
                out.store(new, address, offset);
                return Some(new);
            }
            (Inst::Add(access, value), _) => {
                let values = self.get(out, value);
                // Lane by lane, since both may be the same cell.
                for lane in 0..self.ty.lane_count() as u8 {
                    let value = if self.ty == F64 { values } else { out.ins().extractlane(values, lane) };
                    let (address, offset) = self.indexed(out, self.code.own, access, lane.into());
                    let old = out.load(F64, address, offset);
                    let new = out.ins().fadd(value, old);
                    out.store(new, address, offset);
                }
            }
            (Inst::Spread(matrix, value), _) => {
                let weight = self.get(out, value);
                let weight = out.spill(&[weight], 1);
                self.matrix_row(out, matrix, true, weight);
            }
            _ => _ = self.store(out, self.code.passes.places[goal.index()].expect("a goal has a place"), goal),
        }
        None
    }

    pub fn know(&mut self, value: Value, known: ir::Value) {
        self.values[value.index()] = Some(known);
    }

    pub fn get(&mut self, out: &mut Emitter, value: Value) -> ir::Value {
        let result = match (self.values[value.index()], self.place(value)) {
            (Some(known), _) => known,
            (None, Some(place)) => {
                let (address, offset) = self.address(out, place);
                out.load(self.ty, address, offset)
            }
            (None, None) => self.compute(out, value),
        };
        *self.values[value.index()].insert(result)
    }

    /// `total` plus or minus `value`, fused with the product or negation that `value` is, if nothing else needs that.
    fn combine(&mut self, out: &mut Emitter, total: ir::Value, value: Value, subtracts: bool) -> ir::Value {
        match self.fusable(value) {
            Some(Inst::Op(Op::Negate, [negated, ..])) => self.combine(out, total, negated, !subtracts),
            Some(Inst::Op(Op::Multiply, [a, b, _])) => {
                let [a, b] = self.both(out, a, b);
                let a = if subtracts { out.ins().fneg(a) } else { a };
                out.multiply_add(a, b, total)
            }
            _ => {
                let value = self.get(out, value);
                out.arithmetic(if subtracts { Op::Subtract } else { Op::Add }, &[total, value])
            }
        }
    }

    fn fusable(&self, value: Value) -> Option<Inst> {
        let passes = &self.code.passes;
        let is_free = passes.uses[value.index()] == 1
            && passes.places[value.index()].is_none()
            && self.values[value.index()].is_none();
        Some(*self.inst(value)).filter(|inst| is_free && matches!(inst, Inst::Op(Op::Negate | Op::Multiply, _)))
    }

    /// A load comes last, so that it can become a memory operand.
    fn both(&mut self, out: &mut Emitter, a: Value, b: Value) -> [ir::Value; 2] {
        let order = if self.place(a).is_some() { [b, a] } else { [a, b] };
        order.map(|value| self.get(out, value))
    }

    fn compute(&mut self, out: &mut Emitter, value: Value) -> ir::Value {
        match *self.inst(value) {
            Inst::Constant(constant) => out.real(self.ty, constant),
            Inst::Read(access) if let Some(cells) = self.cells => cells.read(out, access.base),
            Inst::Read(access) => {
                let (address, offset) = self.indexed(out, self.code.cells, access, 0);
                let first = out.load(F64, address, offset);
                if self.ty == F64 {
                    return first;
                }
                let pair = out.ins().splat(F64X2, first);
                let (address, offset) = self.indexed(out, self.code.cells, access, 1);
                let second = out.load(F64, address, offset);
                out.ins().insertlane(pair, second, 1)
            }
            Inst::Op(op, _) if op.is_condition() => {
                let (condition, one, zero) =
                    (self.condition(out, value), out.real(self.ty, 1.0), out.real(self.ty, 0.0));
                out.select(condition, one, zero)
            }
            Inst::Op(Op::Select, [condition, then, otherwise]) => {
                let (then, otherwise, condition) =
                    (self.get(out, then), self.get(out, otherwise), self.condition(out, condition));
                out.select(condition, then, otherwise)
            }
            Inst::Op(op @ (Op::Add | Op::Subtract), [a, b, _]) => {
                let swaps = op == Op::Add
                    && self.fusable(b).is_none()
                    && (self.fusable(a).is_some() || self.place(a).is_some());
                let (total, value) = if swaps { (b, a) } else { (a, b) };
                let total = self.get(out, total);
                self.combine(out, total, value, op == Op::Subtract)
            }
            Inst::Op(Op::Multiply, [a, b, _]) => {
                let operands = self.both(out, a, b);
                out.arithmetic(Op::Multiply, &operands)
            }
            Inst::Op(op, _) => {
                let operands = self.operands(out, value);
                out.arithmetic(op, &operands)
            }
            Inst::Primitive(primitive, _) => {
                let (operands, slopes) = (self.operands(out, value), self.code.passes.slopes[value.index()]);
                let (result, computed) =
                    out.primitive(primitive, &operands, (0..3).map(|i| u8::from(slopes[i].is_some()) << i).sum());
                slopes
                    .into_iter()
                    .zip(computed)
                    .for_each(|(slope, computed)| slope.iter().for_each(|s| self.values[s.index()] = computed));
                result
            }
            Inst::Slope(of, _) => {
                self.get(out, of);
                self.values[value.index()].expect("a primitive gives its slopes")
            }
            Inst::Product(matrix) => {
                let result = out.spill(&[], 1);
                self.matrix_row(out, matrix, false, result);
                out.load(F64, result, 0)
            }
            _ => unreachable!("columns have places, and effects no values"),
        }
    }

    /// A flag or a mask for where `value` is not zero.
    fn condition(&mut self, out: &mut Emitter, value: Value) -> ir::Value {
        if let Some(known) = self.conditions[value.index()] {
            return known;
        }
        let is_hoisted = self.code.scalars[value.index()].is_some();
        let condition = match *self.inst(value) {
            Inst::Op(op, [a, b, _]) if op.is_condition() && self.place(value).is_none() && !is_hoisted => match op {
                Op::And | Op::Or => {
                    let (a, b) = (self.condition(out, a), self.condition(out, b));
                    if op == Op::And { out.ins().band(a, b) } else { out.ins().bor(a, b) }
                }
                Op::Not => {
                    let holds = self.condition(out, a);
                    if self.ty == F64 { out.ins().bxor_imm_u(holds, 1) } else { out.ins().bnot(holds) }
                }
                _ => {
                    let operands = self.operands(out, value);
                    out.compare(op, &operands)
                }
            },
            _ => {
                let operands = [self.get(out, value), out.real(self.ty, 0.0)];
                out.compare(Op::NotEqual, &operands)
            }
        };
        *self.conditions[value.index()].insert(condition)
    }

    fn operands(&mut self, out: &mut Emitter, value: Value) -> Vec<ir::Value> {
        self.inst(value).operands().iter().map(|&operand| self.get(out, operand)).collect()
    }

    fn matrix_row(&mut self, out: &mut Emitter, matrix: Rows, spreads: bool, column: ir::Value) {
        let tile = Tile { start: self.row(), rows: out.int(1) };
        self.code.matrix(out, matrix, spreads, tile, column);
    }

    fn store(&mut self, out: &mut Emitter, place: Place, value: Value) -> ir::Value {
        let (value, (address, offset)) = (self.get(out, value), self.address(out, place));
        out.store(value, address, offset);
        value
    }

    /// Where to load a value that this pass does not compute.
    fn place(&self, value: Value) -> Option<Place> {
        let passes = &self.code.passes;
        passes.places[value.index()].filter(|_| {
            !passes.uniform[value.index()] && passes.computed_in[value.index()].is_none_or(|pass| pass < self.pass)
        })
    }

    fn address(&self, out: &mut Emitter, place: Place) -> (ir::Value, i64) {
        let (base, offset) = match place {
            Place::Cells(offset) => (self.code.cells, offset),
            Place::Data(offset) => (self.code.reals, offset),
            Place::Tile(offset) => (self.tiles.expect("only a tiled kernel has tiles"), offset),
        };
        (out.element(base, self.row(), 3), 8 * (offset as i64 + self.shift))
    }

    fn indexed(&mut self, out: &mut Emitter, cells: ir::Value, access: Access, lane: i64) -> (ir::Value, i64) {
        let Pattern::Indexed(table) = access.pattern else { unreachable!("other accesses are hoisted or have places") };
        let known = self.indices.iter().find(|(key, _)| *key == (table, lane)).map(|&(_, index)| index);
        let index = known.unwrap_or_else(|| {
            let entry = out.element(self.code.indices, self.row(), 2);
            let index = out.load_u32(entry, 4 * (table as i64 + self.shift + lane));
            self.indices.push(((table, lane), index));
            index
        });
        (out.element(cells, index, 3), 8 * i64::from(access.base))
    }

    fn row(&self) -> ir::Value {
        self.row.expect("only uniform values are computed outside the rows")
    }

    fn inst(&self, value: Value) -> &'p Inst {
        self.code.kernel.inst(value)
    }
}
