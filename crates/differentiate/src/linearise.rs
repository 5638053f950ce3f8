//! Differentiates a solver's system forwards, if it is straight-line code. Each real carries its slopes in only the
//! inputs that it depends on, and those of the outputs are written after them. Nothing is recorded.
//!
//! ```text
//! r3 = multiply(r1, r2)          r3 = multiply(r1, r2)
//! out[0] = r3              =>    out[0] = r3; out[1] = r2; out[2] = r1
//! ```

use std::collections::BTreeMap;

use ppl_ir::{Builder, Function, Kind, Op, Reg, Stmt, Var, pad};
use ppl_solve::Pattern;
use rustc_hash::FxHashMap;

use crate::rules::{Algebra, Slope, depends_on, slope};

/// Code with more registers than this takes longer to compile than it is likely to save.
const MAX_REGISTERS: usize = 60_000;

/// By input.
type Tangent = BTreeMap<u32, Reg>;

/// `system` is a function of the buffers `(inputs, outputs)`.
pub fn linearise(system: &Function) -> Option<(Function, Pattern)> {
    let [Var::Buffer(inputs), Var::Buffer(outputs)] = system.parameters[..] else { return None };
    let empty = Function { name: format!("linearised {}", system.name), body: Vec::new(), ..system.clone() };
    let mut code = Code { builder: Builder::extending(empty), known: FxHashMap::default() };
    let (mut tangents, mut equations) = (vec![Tangent::new(); system.registers.len()], Vec::new());
    for stmt in &system.body {
        let mut rebuilt = stmt.clone();
        let mut parents = Vec::new();
        if let Stmt::Primitive { operands, slopes, .. } = &mut rebuilt {
            let wanted =
                operands.map(|reg| (!tangents[reg.index()].is_empty()).then(|| code.builder.temporary(Kind::Real)));
            parents.extend((0..3).filter_map(|i| Some((operands[i], Slope::Times(wanted[i]?)))));
            *slopes = (!parents.is_empty()).then(|| Box::new(wanted));
        }
        code.builder.push(rebuilt);
        match *stmt {
            Stmt::Load { to, buffer, index } if buffer == inputs => {
                tangents[to.index()].insert(code.builder.constant_value(index)? as u32, code.constant(1.0));
            }
            Stmt::Store { buffer, index, value }
                if buffer == outputs && code.builder.constant_value(index)? == equations.len() as f64 =>
            {
                equations.push(value);
            }
            Stmt::Set { to, op, operands } => {
                let varying =
                    (0..op.arity()).filter(|&i| depends_on(op, i) && !tangents[operands[i].index()].is_empty());
                parents.extend(varying.map(|i| (operands[i], slope(&mut code, op, i, operands, to))));
                tangents[to.index()] = code.chain(&tangents, &parents);
            }
            Stmt::Primitive { to, .. } => tangents[to.index()] = code.chain(&tangents, &parents),
            Stmt::Check { .. } => {}
            _ => return None,
        }
        if code.builder.function.registers.len() > MAX_REGISTERS {
            return None;
        }
    }
    let mut pattern = Pattern::default();
    for value in &equations {
        for (&input, &slope) in &tangents[value.index()] {
            let index = code.builder.int((equations.len() + pattern.inputs.len()) as i64);
            code.builder.store(outputs, index, slope);
            pattern.inputs.push(input);
        }
        pattern.ends.push(pattern.inputs.len() as u32);
    }
    Some((code.builder.finish(), pattern))
}

/// A builder that shares equal operations.
struct Code {
    builder: Builder,
    known: FxHashMap<(Op, [Reg; 3]), Reg>,
}

impl Code {
    fn chain(&mut self, tangents: &[Tangent], parents: &[(Reg, Slope<Reg>)]) -> Tangent {
        let (mut total, zero) = (Tangent::new(), self.constant(0.0));
        for &(parent, slope) in parents {
            for (&input, &inner) in &tangents[parent.index()] {
                let so_far = total.get(&input).copied();
                let sum = match (slope, so_far) {
                    (Slope::One, None) => inner,
                    (Slope::One, Some(so_far)) => self.op(Op::Add, &[so_far, inner]),
                    (Slope::MinusOne, None) => self.op(Op::Negate, &[inner]),
                    (Slope::MinusOne, Some(so_far)) => self.op(Op::Subtract, &[so_far, inner]),
                    (Slope::Times(outer), _) => {
                        let product = self.op(Op::Multiply, &[outer, inner]);
                        so_far.map_or(product, |so_far| self.op(Op::Add, &[so_far, product]))
                    }
                    (Slope::Where(condition, true), _) => {
                        self.op(Op::Select, &[condition, inner, so_far.unwrap_or(zero)])
                    }
                    (Slope::Where(condition, false), _) => {
                        self.op(Op::Select, &[condition, so_far.unwrap_or(zero), inner])
                    }
                };
                total.insert(input, sum);
            }
        }
        total
    }
}

impl Algebra for Code {
    type Value = Reg;

    fn constant(&mut self, value: f64) -> Reg {
        self.builder.real(value)
    }

    fn op(&mut self, op: Op, operands: &[Reg]) -> Reg {
        *self.known.entry((op, pad(operands))).or_insert_with(|| self.builder.op(op, operands))
    }
}
