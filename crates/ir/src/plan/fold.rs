//! Tidies kernels: folds constants, shares equal values, and joins each run of one-row kernels into one, so that
//! a small model's forward and reverse parts become one piece of arithmetic.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Access, Cell, Inst, Kernel, Plan, Step, Value};
use crate::{Op, pad};

impl Plan {
    pub fn fold(&mut self) {
        let mut is_written = vec![true; self.cells as usize];
        is_written[self.zeroed.start as usize..self.zeroed.end as usize].fill(false);
        let mut run: Option<Run> = None;
        for mut step in std::mem::take(&mut self.steps) {
            if let Step::Kernel(kernel @ Kernel { rows: 1, .. }) = &step {
                run.get_or_insert_with(|| Run::new(kernel)).append(kernel, &mut is_written);
                continue;
            }
            self.steps.extend(run.take().map(Run::finish));
            for kernel in step.kernels_mut() {
                *kernel = folded(kernel);
                kernel
                    .body
                    .iter()
                    .filter(|inst| inst.is_effect())
                    .for_each(|inst| inst.mark_cells(kernel.rows, &self.data, &mut is_written));
            }
            step.opaques().iter().for_each(|opaque| opaque.mark_cells(&self.data, &mut is_written));
            self.steps.push(step);
        }
        self.steps.extend(run.map(Run::finish));
    }
}

fn folded(kernel: &Kernel) -> Kernel {
    let mut folder = Folder::like(kernel);
    let mut renamed = Vec::new();
    for inst in &kernel.body {
        renamed.push(folder.push(with_operands(*inst, &renamed)));
    }
    folder.finish()
}

fn with_operands(mut inst: Inst, renamed: &[Value]) -> Inst {
    inst.operands_mut().iter_mut().for_each(|operand| *operand = renamed[operand.index()]);
    inst
}

/// One-row kernels, joined. They pass values to each other directly, and write their cells at the end.
struct Run {
    folder: Folder,
    written: BTreeMap<Cell, Value>,
}

impl Run {
    fn new(first: &Kernel) -> Self {
        Self { folder: Folder::like(first), written: BTreeMap::new() }
    }

    fn append(&mut self, kernel: &Kernel, is_written: &mut [bool]) {
        let mut renamed = Vec::new();
        for inst in &kernel.body {
            let inst = with_operands(*inst, &renamed);
            let (cell, value) = match inst {
                Inst::Write(Access { base, .. }, value) | Inst::Sum(base, value) => (Some(base), value),
                Inst::Add(Access { base, .. }, value) => {
                    let old = self.read(base, is_written);
                    (Some(base), self.folder.op(Op::Add, &[old, value]))
                }
                Inst::Read(Access { base, .. }) => (None, self.read(base, is_written)),
                _ => (None, self.folder.push(inst)),
            };
            if let Some(cell) = cell {
                self.written.insert(cell, value);
                is_written[cell as usize] = true;
            }
            renamed.push(value);
        }
    }

    fn read(&mut self, cell: Cell, is_written: &[bool]) -> Value {
        let fresh = if is_written[cell as usize] { Inst::Read(Access::uniform(cell)) } else { Inst::Constant(0.0) };
        self.written.get(&cell).copied().unwrap_or_else(|| self.folder.push(fresh))
    }

    fn finish(mut self) -> Step {
        self.written
            .into_iter()
            .for_each(|(cell, value)| _ = self.folder.push(Inst::Write(Access::uniform(cell), value)));
        Step::Kernel(self.folder.finish())
    }
}

struct Folder {
    kernel: Kernel,
    known: FxHashMap<Key, Value>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Constant(u64),
    Read(Access),
    Op(Op, [Value; 3]),
}

impl Folder {
    fn like(kernel: &Kernel) -> Self {
        Self { kernel: Kernel { body: Vec::new(), ..*kernel }, known: FxHashMap::default() }
    }

    fn finish(mut self) -> Kernel {
        for i in 0..self.kernel.body.len() {
            if let Some((-1.0, value)) = self.as_scaled(Value(i as u32)) {
                self.kernel.body[i] = Inst::Op(Op::Negate, pad(&[value]));
            }
        }
        self.kernel.prune();
        self.kernel
    }

    fn push(&mut self, inst: Inst) -> Value {
        match inst {
            Inst::Op(op, _) => self.op(op, inst.operands()),
            Inst::Constant(value) => self.shared(Key::Constant(value.to_bits()), inst),
            Inst::Read(access) => self.shared(Key::Read(access), inst),
            _ => self.kernel.push(inst),
        }
    }

    fn op(&mut self, op: Op, operands: &[Value]) -> Value {
        let padded @ [a, b, c] = pad(operands);
        let constants: [Option<f64>; 3] =
            std::array::from_fn(|i| operands.get(i).map_or(Some(0.0), |&value| self.as_constant(value)));
        match (op, constants) {
            (_, [Some(a), Some(b), Some(c)]) => self.push(Inst::Constant(op.apply([a, b, c]))),
            (Op::Copy | Op::Detach, _) | (Op::Add | Op::Subtract, [_, Some(0.0), _]) => a,
            (Op::Add, [Some(0.0), ..]) => b,
            (Op::Add, _) if a == b => self.scaled(2.0, a),
            (Op::Negate, _) => self.scaled(-1.0, a),
            (Op::Multiply, [Some(factor), ..]) => self.scaled(factor, b),
            (Op::Multiply, [_, Some(factor), _]) => self.scaled(factor, a),
            (Op::Select, [Some(condition), ..]) => [c, b][usize::from(condition != 0.0)],
            // A sign moves outwards, where a sum absorbs it.
            (Op::Multiply, _) if let Some((sign, other)) = self.without_sign(a, b) => {
                let product = self.op(op, &[sign, other]);
                self.scaled(-1.0, product)
            }
            (Op::Add | Op::Multiply, _) => self.shared(Key::Op(op, pad(&[a.min(b), a.max(b)])), Inst::Op(op, padded)),
            _ => self.shared(Key::Op(op, padded), Inst::Op(op, padded)),
        }
    }

    fn without_sign(&self, a: Value, b: Value) -> Option<(Value, Value)> {
        [(a, b), (b, a)].into_iter().find_map(|(signed, other)| {
            let (factor, value) = self.as_scaled(signed)?;
            // The sign of a uniform value is hoisted with it.
            (factor == -1.0 && (self.kernel.rows == 1 || !matches!(self.kernel.inst(value), Inst::Read(access) if *access == Access::uniform(access.base)))).then_some((value, other))
        })
    }

    fn scaled(&mut self, factor: f64, value: Value) -> Value {
        let merged = self
            .as_scaled(value)
            .map(|(inner, value)| (factor * inner, value))
            .filter(|(factor, _)| factor.is_normal());
        let (factor, value) = merged.unwrap_or((factor, value));
        if factor == 1.0 {
            return value;
        }
        let operands = pad(&[self.push(Inst::Constant(factor)), value]);
        self.shared(Key::Op(Op::Multiply, operands), Inst::Op(Op::Multiply, operands))
    }

    fn as_constant(&self, value: Value) -> Option<f64> {
        if let Inst::Constant(constant) = *self.kernel.inst(value) { Some(constant) } else { None }
    }

    fn as_scaled(&self, value: Value) -> Option<(f64, Value)> {
        let Inst::Op(Op::Multiply, [factor, value, _]) = *self.kernel.inst(value) else { return None };
        Some((self.as_constant(factor)?, value))
    }

    fn shared(&mut self, key: Key, inst: Inst) -> Value {
        *self.known.entry(key).or_insert_with(|| self.kernel.push(inst))
    }
}
