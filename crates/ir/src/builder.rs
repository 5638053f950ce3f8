//! Builds a function, folding what is constant.

use ppl_math::Primitive;
use rustc_hash::FxHashMap;

use crate::{Block, Buffer, Function, Kind, Op, Reg, Register, Role, Stmt};

pub struct Builder {
    pub function: Function,
    /// The blocks under construction, innermost last.
    open: Vec<Block>,
    constants: FxHashMap<(Kind, u64), Reg>,
}

impl Builder {
    pub fn new(name: impl Into<String>) -> Self {
        let zero = Register { kind: Kind::Int, role: Role::Constant(0.0) };
        Self::extending(Function { name: name.into(), registers: vec![zero], ..Function::default() })
    }

    /// Builds a new body over the registers of `function`.
    pub fn extending(function: Function) -> Self {
        Self { function, open: vec![Vec::new()], constants: FxHashMap::from_iter([((Kind::Int, 0), Reg::ZERO)]) }
    }

    pub fn finish(mut self) -> Function {
        self.function.body = self.close();
        self.function
    }

    /// Starts a nested block, which receives every statement until [`Self::close`].
    pub fn open(&mut self) {
        self.open.push(Vec::new());
    }

    pub fn close(&mut self) -> Block {
        self.open.pop().expect("a block is open")
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.open.last_mut().expect("a block is open").push(stmt);
    }

    pub fn register(&mut self, kind: Kind, role: Role) -> Reg {
        self.function.registers.push(Register { kind, role });
        Reg(self.function.registers.len() as u32 - 1)
    }

    pub fn temporary(&mut self, kind: Kind) -> Reg {
        self.register(kind, Role::Temporary)
    }

    pub fn mutable(&mut self, kind: Kind) -> Reg {
        self.register(kind, Role::Mutable)
    }

    pub fn buffer(&mut self) -> Buffer {
        self.function.buffers += 1;
        Buffer(self.function.buffers - 1)
    }

    pub fn constant(&mut self, kind: Kind, value: f64) -> Reg {
        if let Some(&reg) = self.constants.get(&(kind, value.to_bits())) {
            return reg;
        }
        let reg = self.register(kind, Role::Constant(value));
        self.constants.insert((kind, value.to_bits()), reg);
        reg
    }

    pub fn int(&mut self, value: i64) -> Reg {
        self.constant(Kind::Int, value as f64)
    }

    pub fn real(&mut self, value: f64) -> Reg {
        self.constant(Kind::Real, value)
    }

    pub fn kind(&self, reg: Reg) -> Kind {
        self.function.register(reg).kind
    }

    pub fn constant_value(&self, reg: Reg) -> Option<f64> {
        match self.function.register(reg).role {
            Role::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The result may be one of the operands, so a mutable operand must not change while the result is in use.
    pub fn op(&mut self, op: Op, operands: &[Reg]) -> Reg {
        let kind = match op {
            Op::ToReal => Kind::Real,
            Op::Truncate => Kind::Int,
            Op::Select => self.kind(operands[1]),
            _ if op.is_condition() => Kind::Int,
            _ => self.kind(operands[0]),
        };
        let operands = pad(operands);
        let [a, b, c] = operands;
        match (op, operands.map(|reg| self.constant_value(reg))) {
            (Op::Quotient | Op::Remainder, [_, Some(0.0), _]) => return Reg::ZERO,
            (_, [Some(a), Some(b), Some(c)]) => return self.constant(kind, op.apply([a, b, c])),
            (Op::Select, [Some(condition), ..]) => return if condition != 0.0 { b } else { c },
            (Op::Add | Op::Subtract, [_, Some(0.0), _]) if kind == Kind::Int => return a,
            (Op::Add, [Some(0.0), ..]) if kind == Kind::Int => return b,
            (Op::IntMultiply | Op::Multiply | Op::Divide | Op::And, [_, Some(1.0), _]) => return a,
            (Op::IntMultiply | Op::Multiply | Op::And, [Some(1.0), ..]) => return b,
            (Op::Offset, [_, Some(0.0), _] | [_, _, Some(0.0)]) => return a,
            (Op::Offset, [_, _, Some(1.0)]) => return self.op(Op::Add, &[a, b]),
            (Op::Equal, _) if a == b && self.kind(a) == Kind::Int => return self.int(1),
            _ => {}
        }
        let to = self.temporary(kind);
        self.push(Stmt::Set { to, op, operands });
        to
    }

    pub fn primitive(&mut self, primitive: &'static Primitive, operands: &[Reg]) -> Reg {
        let operands = pad(operands);
        if let [Some(a), Some(b), Some(c)] = operands.map(|reg| self.constant_value(reg)) {
            return self.real((primitive.value)(a, b, c));
        }
        let to = self.temporary(Kind::Real);
        self.push(Stmt::Primitive { to, primitive, operands, slopes: None });
        to
    }

    pub fn assign(&mut self, to: Reg, value: Reg) {
        self.push(Stmt::Set { to, op: Op::Copy, operands: pad(&[value]) });
    }

    pub fn allocate(&mut self, length: Reg, fill: f64) -> Buffer {
        let to = self.buffer();
        self.push(Stmt::Allocate { to, length, fill });
        to
    }

    pub fn load(&mut self, kind: Kind, buffer: Buffer, index: Reg) -> Reg {
        let to = self.temporary(kind);
        self.push(Stmt::Load { to, buffer, index });
        to
    }

    pub fn store(&mut self, buffer: Buffer, index: Reg, value: Reg) {
        self.push(Stmt::Store { buffer, index, value });
    }
}

/// Fills the unused operands.
pub fn pad<T: Copy + Default>(operands: &[T]) -> [T; 3] {
    std::array::from_fn(|i| operands.get(i).copied().unwrap_or_default())
}
