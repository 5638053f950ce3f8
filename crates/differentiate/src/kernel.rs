//! Reverses one kernel. A read becomes an addition to the adjoints of its cells, and a write a read of them:
//!
//! ```text
//! v0 = cells[a + table]             v0 = cells[adjoint of b + row]
//! v1 = exp(v0)              =>      v1 = cells[b + row]
//! cells[b + row] = v1               cells[adjoint of a + table] += v0 * v1
//! ```

use std::sync::Arc;

use ppl_ir::Op;
use ppl_ir::plan::{Access, Data, Inst, Kernel, Plan, Rows, Step, Summand, Value};
use ppl_math::primitives::EXP;

use crate::rules::{Algebra, Slope, depends_on, slope};

pub struct Reverser {
    pub data: Arc<Data>,
    pub adjoint_offset: u32,
    /// Values, adjoints, then whatever is saved for the reverse steps.
    pub cells: u32,
    /// Which cells depend smoothly on the inputs.
    active: Vec<bool>,
    /// Which cells a reverse step made so far adds an adjoint to.
    pub has_adjoint: Vec<bool>,
}

impl Reverser {
    pub fn new(plan: &Plan) -> Self {
        let none = vec![false; plan.cells as usize];
        let (adjoint_offset, data) = (plan.cells, plan.data.clone());
        let mut this = Self { data, adjoint_offset, cells: 2 * plan.cells, active: none.clone(), has_adjoint: none };
        this.active[..plan.inputs as usize].fill(true);
        for step in &plan.steps {
            step.opaques()
                .iter()
                .flat_map(|opaque| opaque.result.clone())
                .for_each(|cell| this.active[cell as usize] = true);
            for kernel in step.kernels() {
                let active = this.active_values(kernel);
                for (inst, _) in kernel
                    .body
                    .iter()
                    .zip(active)
                    .filter(|(inst, active)| inst.is_effect() && (*active || matches!(step, Step::Recurrence(_))))
                {
                    inst.mark_cells(kernel.rows, &this.data, &mut this.active);
                }
            }
        }
        this
    }

    pub fn is_needed(&self, kernel: &Kernel) -> bool {
        let matters = |cell: usize| self.has_adjoint[cell] && self.active[cell];
        kernel.body.iter().any(|inst| inst.is_effect() && inst.any_cell(kernel.rows, &self.data, matters))
    }

    /// The kernel of a summand, followed in the same rows by its reverse.
    pub fn fused(&mut self, forward: &Kernel, summand: Summand) -> Kernel {
        let mut kernel = forward.clone();
        let mut seed = kernel.push(Inst::Constant(summand.weight));
        if let Some(scale) = summand.scale {
            let scale = kernel.push(Inst::Read(Access::uniform(scale)));
            seed = kernel.op(Op::Multiply, &[seed, scale]);
        }
        self.sweep(forward, &mut kernel, |_, _| seed);
        kernel.prune();
        kernel
    }

    /// The reverse of `forward`, which is made to save what is costly to compute again.
    pub fn reverse(&mut self, forward: &mut Kernel) -> Kernel {
        let mut kernel = forward.clone();
        let offset = self.adjoint_offset;
        self.sweep(forward, &mut kernel, |kernel, access| kernel.push(Inst::Read(access.shifted(offset))));
        // The forward effects are no longer wanted, and with them goes all that the reverse part does not use.
        kernel.body[..forward.body.len()]
            .iter_mut()
            .filter(|inst| inst.is_effect())
            .for_each(|inst| *inst = Inst::Constant(0.0));
        let original = forward.body.len();
        let mut used: Vec<bool> = kernel.body.iter().map(Inst::is_effect).collect();
        for i in (0..used.len()).rev() {
            if !used[i] {
                continue;
            }
            let inst = kernel.body[i];
            let saved = match inst {
                Inst::Slope(..) => Some(forward.push(inst)),
                Inst::Primitive(..) | Inst::Product(_) | Inst::Op(Op::Divide | Op::Sqrt, _) if i < original => {
                    Some(Value(i as u32))
                }
                Inst::Op(..) if i < original && written(forward, Value(i as u32)).is_some() => Some(Value(i as u32)),
                _ => None,
            };
            match saved {
                Some(value) => kernel.body[i] = Inst::Read(self.save(forward, value)),
                None => inst.operands().iter().for_each(|operand| used[operand.index()] = true),
            }
        }
        kernel.prune();
        kernel
    }

    fn save(&mut self, forward: &mut Kernel, value: Value) -> Access {
        written(forward, value).unwrap_or_else(|| {
            let access = if forward.is_scalar() { Access::uniform(self.cells) } else { Access::contiguous(self.cells) };
            self.cells += forward.rows;
            forward.push(Inst::Write(access, value));
            access
        })
    }

    /// Appends the reverse of `forward` to `kernel`, which starts with the same instructions.
    /// `seed` gives the adjoint of the cells that an effect sets.
    fn sweep(&mut self, forward: &Kernel, kernel: &mut Kernel, mut seed: impl FnMut(&mut Kernel, Access) -> Value) {
        let active = self.active_values(forward);
        let mut adjoints: Vec<Option<Value>> = vec![None; forward.body.len()];
        for (i, inst) in forward.body.iter().enumerate().rev().filter(|&(i, _)| active[i]) {
            let adjoint = match (inst, adjoints[i]) {
                (&Inst::Write(access, _), _) => seed(kernel, access),
                (&Inst::Sum(cell, _), _) => seed(kernel, Access::uniform(cell)),
                (_, Some(adjoint)) => adjoint,
                (_, None) => continue,
            };
            match *inst {
                Inst::Read(access) => _ = kernel.push(Inst::Add(access.shifted(self.adjoint_offset), adjoint)),
                Inst::Product(rows) => {
                    kernel.push(Inst::Spread(Rows { base: rows.base + self.adjoint_offset, ..rows }, adjoint));
                }
                _ => {}
            }
            if !inst.is_effect() {
                inst.mark_cells(forward.rows, &self.data, &mut self.has_adjoint);
            }
            let result = Value(i as u32);
            for (k, &operand) in inst.operands().iter().enumerate().filter(|(_, operand)| active[operand.index()]) {
                let slope = match *inst {
                    Inst::Op(op, _) if !depends_on(op, k) => continue,
                    // One product, where the general rule would make two and add them.
                    Inst::Op(Op::Multiply, [a, b, _]) if a == b => {
                        if k == 0 {
                            let doubled = kernel.op(Op::Add, &[adjoint, adjoint]);
                            accumulate(kernel, &mut adjoints[operand.index()], doubled, Slope::Times(a));
                        }
                        continue;
                    }
                    // The slope of `1 / b` is the negated square of the result.
                    Inst::Op(Op::Divide, [a, ..]) if *forward.inst(a) == Inst::Constant(1.0) => {
                        let negated = kernel.op(Op::Negate, &[result]);
                        Slope::Times(kernel.op(Op::Multiply, &[negated, result]))
                    }
                    Inst::Op(op, operands) => slope(kernel, op, k, operands, result),
                    Inst::Primitive(primitive, _) if *primitive == EXP => Slope::Times(result),
                    Inst::Primitive(..) => Slope::Times(kernel.push(Inst::Slope(result, k as u8))),
                    _ => Slope::One,
                };
                accumulate(kernel, &mut adjoints[operand.index()], adjoint, slope);
            }
        }
    }

    /// Which instructions depend smoothly on the inputs. One in a recurrence may read what a later one writes.
    fn active_values(&self, kernel: &Kernel) -> Vec<bool> {
        let mut active: Vec<bool> = Vec::with_capacity(kernel.body.len());
        for inst in &kernel.body {
            active.push(match inst {
                Inst::Read(_) | Inst::Product(_) => inst.any_cell(kernel.rows, &self.data, |cell| self.active[cell]),
                Inst::Op(op, _) => {
                    inst.operands().iter().enumerate().any(|(k, v)| depends_on(*op, k) && active[v.index()])
                }
                _ => inst.operands().iter().any(|operand| active[operand.index()]),
            });
        }
        active
    }
}

fn written(kernel: &Kernel, value: Value) -> Option<Access> {
    kernel.body.iter().find_map(|inst| match *inst {
        Inst::Write(access, written) if written == value => Some(access),
        _ => None,
    })
}

/// `total += adjoint * slope`.
fn accumulate(kernel: &mut Kernel, total: &mut Option<Value>, adjoint: Value, slope: Slope<Value>) {
    let is_one = |kernel: &Kernel, value| *kernel.inst(value) == Inst::Constant(1.0);
    let share = match slope {
        Slope::One => adjoint,
        Slope::MinusOne => kernel.op(Op::Negate, &[adjoint]),
        Slope::Times(slope) if is_one(kernel, adjoint) => slope,
        Slope::Times(slope) => {
            let product = kernel.op(Op::Multiply, &[adjoint, slope]);
            // On a branch not taken, the slope may be anything and the adjoint is zero.
            if kernel.guarded && !matches!(kernel.inst(slope), Inst::Constant(_) | Inst::Column(_)) {
                kernel.op(Op::Select, &[adjoint, product, adjoint])
            } else {
                product
            }
        }
        Slope::Where(condition, truth) => {
            let zero = kernel.push(Inst::Constant(0.0));
            kernel.op(Op::Select, &if truth { [condition, adjoint, zero] } else { [condition, zero, adjoint] })
        }
    };
    *total = Some(total.map_or(share, |total| kernel.op(Op::Add, &[total, share])));
}

impl Algebra for Kernel {
    type Value = Value;

    fn constant(&mut self, value: f64) -> Value {
        self.push(Inst::Constant(value))
    }

    fn op(&mut self, op: Op, operands: &[Value]) -> Value {
        Kernel::op(self, op, operands)
    }
}
