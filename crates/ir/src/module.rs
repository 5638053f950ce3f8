//! The program as written.
//!
//! ```text
//! function log_density(b0) {
//!   statement 41..62 {
//!     b1 = global 2
//!     for i3 in 0..i1 {
//!       r4 = b1[i3]
//!       r5 = log(r4)
//!       target += r5
//!     }
//!   }
//! }
//! ```

use std::sync::Arc;

use ppl_math::{Draw, MatrixRoutine, Primitive};

use crate::{Op, Solve};

/// Defines `u32` index types.
#[macro_export]
macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index_types! {
    /// A scalar register of one function.
    Reg,
    /// A register that refers to a flat run of reals. Ints are stored as whole reals.
    Buffer,
    FunctionId,
    GlobalId,
}

impl Reg {
    /// The int 0 in every function. It also fills the unused operands of an operation.
    pub const ZERO: Reg = Reg(0);
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    pub functions: Vec<Function>,
}

/// The value of a global: data, or something computed from data alone.
#[derive(Clone, Debug)]
pub enum Global {
    Scalar(f64),
    /// Never written to.
    Buffer(Arc<Vec<f64>>),
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub registers: Vec<Register>,
    pub buffers: u32,
    pub parameters: Vec<Var>,
    /// Read when the body ends. Buffers that the function allocated outside any region live on in its caller.
    pub results: Vec<Var>,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Int,
    Real,
}

#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub kind: Kind,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Constant(f64),
    /// Written by one statement, and read only after it within the same block.
    Temporary,
    /// Written any number of times, and zero until then. The only way for a scalar to leave a block.
    Mutable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Var {
    Reg(Reg),
    Buffer(Buffer),
}

/// A range of bytes in the sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

pub type Block = Vec<Stmt>;

/// `Load` and `Store` trust their index: lowering puts a `Check` before any that could be out of range.
#[derive(Clone, Debug)]
pub enum Stmt {
    Set {
        to: Reg,
        op: Op,
        operands: [Reg; 3],
    },
    Primitive {
        to: Reg,
        primitive: &'static Primitive,
        operands: [Reg; 3],
        /// Only differentiated code asks for slopes.
        slopes: Option<Box<[Option<Reg>; 3]>>,
    },
    Draw {
        to: Reg,
        draw: &'static Draw,
        operands: [Reg; 3],
    },
    /// The buffer lives until the innermost enclosing region ends.
    Allocate {
        to: Buffer,
        length: Reg,
        fill: f64,
    },
    /// Makes `to` refer to the same reals as `from`. The only way for a buffer to leave a block.
    Alias {
        to: Buffer,
        from: Buffer,
    },
    /// Indices start at 0. `to` may be of either kind.
    Load {
        to: Reg,
        buffer: Buffer,
        index: Reg,
    },
    Store {
        buffer: Buffer,
        index: Reg,
        value: Reg,
    },
    GetGlobal {
        to: Var,
        global: GlobalId,
    },
    /// Defines a global as a copy of `from`.
    SetGlobal {
        global: GlobalId,
        from: Var,
    },
    /// Defines a global buffer as data variable number `variable`, row-major, which must have these sizes.
    /// Only the interpreter runs it.
    Input {
        global: GlobalId,
        variable: u32,
        sizes: Box<[Reg]>,
    },
    Matrix(Box<MatrixCall>),
    Call(Box<Call>),
    Solve(Arc<Solve>),
    /// `condition` is an int, and any but zero is true.
    If {
        condition: Reg,
        then: Box<[Stmt]>,
        otherwise: Box<[Stmt]>,
    },
    /// `for counter in start..end`, without `end`. The bounds are read once.
    For {
        counter: Reg,
        start: Reg,
        end: Reg,
        body: Box<[Stmt]>,
    },
    /// `loop { header; if condition == 0 { break }; body }`. The body sees the header's temporaries.
    While {
        header: Box<[Stmt]>,
        condition: Reg,
        body: Box<[Stmt]>,
    },
    Region(Box<Region>),
    /// Stops the evaluation if the int `condition` is zero.
    Check {
        condition: Reg,
        failure: Box<Failure>,
    },
    /// Adds `value` to the log density. Its statement, loops and guards are the statements around it.
    Factor {
        kind: FactorKind,
        value: Reg,
    },
    /// Reads the log density so far.
    Target {
        to: Reg,
    },
    /// Runs a block of `Say`s, and prints the line.
    Print(Box<[Stmt]>),
    /// Adds to the line or message being written.
    Say(Phrase),
    /// Only in differentiated code.
    Tape(Box<TapeStmt>),
}

#[derive(Clone, Debug)]
pub enum Phrase {
    Text(Arc<str>),
    Value(Reg),
    /// A real to six significant digits, as Stan prints it.
    Rounded(Reg),
}

#[derive(Clone, Debug)]
pub struct MatrixCall {
    pub routine: &'static MatrixRoutine,
    pub operands: Vec<MatrixOperand>,
    /// Already allocated, and none of the operands.
    pub result: MatrixOperand,
}

/// The first `rows * columns` reals of a buffer, row-major.
#[derive(Clone, Copy, Debug)]
pub struct MatrixOperand {
    pub buffer: Buffer,
    pub rows: Reg,
    pub columns: Reg,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: FunctionId,
    /// Buffers are passed by reference, and the callee does not write to them.
    pub arguments: Vec<Var>,
    pub results: Vec<Var>,
}

/// A labelled block. What is allocated in it is freed when it ends.
#[derive(Clone, Debug)]
pub struct Region {
    pub label: Label,
    pub body: Block,
}

#[derive(Clone, Debug)]
pub enum Label {
    /// Only bounds the life of buffers.
    Scope,
    /// A statement of the user's. This is the unit that the specialiser outlines.
    Statement(Span),
    /// The same for a statement of the library, with the span of the user's call.
    Library(Span),
    /// The transform of a parameter, with its Jacobian factors. `variable` counts the parameters' declarations.
    Parameter {
        variable: u32,
        span: Span,
    },
    Density(Box<Density>),
    /// A call such as `mean(x)`, which leaves its result in this mutable register. Only the commands on a fit ask for it.
    Summary(Reg),
}

/// One application of a log density or log CDF that the user's code calls, such as one row of `y ~ normal(mu, 1)`.
#[derive(Clone, Debug)]
pub struct Density {
    /// Such as `normal_lpdf`.
    pub name: Arc<str>,
    /// Its place among the checked program's functions.
    pub function: Option<u32>,
    pub span: Span,
    /// The variate, then the arguments, all defined before the region.
    pub operands: Vec<Operand>,
    /// The bounds of `T[lower, upper]`, whose normaliser is part of the region.
    pub truncation: [Option<Reg>; 2],
    /// A mutable register that holds the log density when the region ends.
    pub result: Reg,
    /// Says which observation this is and what its operands are. It runs, after the body, only to explain a failure.
    pub description: Block,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Scalar(Reg),
    /// The element at indices `i` is `buffer[offset + sum(i * stride)]`. An axis is its size and its stride.
    Container {
        buffer: Buffer,
        offset: Reg,
        axes: Vec<(Reg, Reg)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactorKind {
    Tilde,
    Target,
    Jacobian,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// A fatal failure, such as a bad index, stops the run. Any other rejects the point.
    pub fatal: bool,
    pub span: Span,
    /// Says what is wrong. Only the interpreter runs it. What follows a line break is advice.
    pub message: Block,
}

/// A *slot* is an int that names a real on the [`Tape`](crate::Tape). Constants have slot 0.
#[derive(Clone, Debug)]
pub enum TapeStmt {
    /// Makes a slot for a real that depends on two slots, each with its slope.
    Record { to: Reg, parents: [(Reg, Reg); 2] },
    /// Adds a slot to the log density.
    Factor { slot: Reg },
    /// The slot of the log density so far.
    Target { to: Reg },
    /// Follows `call`: reads the slots of the operands that have any, and writes those of the result.
    Matrix { call: MatrixCall, operand_slots: Vec<Option<Buffer>>, result_slots: Buffer },
}

impl Function {
    pub fn register(&self, reg: Reg) -> Register {
        self.registers[reg.index()]
    }
}

impl Stmt {
    /// The nested blocks that run in an ordinary evaluation, so not the messages.
    pub fn blocks(&self) -> [&[Stmt]; 2] {
        match self {
            Stmt::If { then, otherwise, .. } => [then, otherwise],
            Stmt::While { header, body, .. } => [header, body],
            Stmt::For { body, .. } | Stmt::Print(body) => [body, &[]],
            Stmt::Region(region) => [&region.body, &[]],
            _ => [&[], &[]],
        }
    }

    /// Visits the registers that this statement reads, apart from its nested blocks.
    /// A buffer whose contents it changes counts as read.
    pub fn reads(&self, mut visit: impl FnMut(Var)) {
        let mut all = |regs: &[Reg], buffers: &[Buffer]| {
            regs.iter().for_each(|&reg| visit(Var::Reg(reg)));
            buffers.iter().for_each(|&buffer| visit(Var::Buffer(buffer)));
        };
        let mut matrices = |call: &MatrixCall| {
            call.operands.iter().chain([&call.result]).for_each(|m| all(&[m.rows, m.columns], &[m.buffer]));
        };
        match self {
            Stmt::Set { op, operands, .. } => all(&operands[..op.arity()], &[]),
            Stmt::Primitive { primitive, operands, .. } => all(&operands[..primitive.arity], &[]),
            Stmt::Draw { draw, operands, .. } => all(&operands[..draw.arity], &[]),
            Stmt::Alias { from, .. } => all(&[], &[*from]),
            Stmt::Load { buffer, index, .. } => all(&[*index], &[*buffer]),
            Stmt::Store { buffer, index, value } => all(&[*index, *value], &[*buffer]),
            Stmt::SetGlobal { from, .. } => visit(*from),
            Stmt::Input { sizes, .. } => all(sizes, &[]),
            Stmt::Matrix(call) => matrices(call),
            Stmt::Call(call) => call.arguments.iter().copied().for_each(visit),
            Stmt::Solve(solve) => {
                solve.slots.iter().chain([&[solve.inputs, solve.results]]).for_each(|pair| all(&[], pair))
            }
            Stmt::For { start, end, .. } => all(&[*start, *end], &[]),
            Stmt::Allocate { length: reg, .. }
            | Stmt::If { condition: reg, .. }
            | Stmt::While { condition: reg, .. }
            | Stmt::Check { condition: reg, .. }
            | Stmt::Factor { value: reg, .. }
            | Stmt::Say(Phrase::Value(reg) | Phrase::Rounded(reg)) => all(&[*reg], &[]),
            Stmt::Tape(tape) => match &**tape {
                TapeStmt::Record { parents: [a, b], .. } => all(&[a.0, a.1, b.0, b.1], &[]),
                TapeStmt::Factor { slot } => all(&[*slot], &[]),
                TapeStmt::Target { .. } => {}
                TapeStmt::Matrix { call, operand_slots, result_slots } => {
                    matrices(call);
                    operand_slots.iter().flatten().chain([result_slots]).for_each(|&slots| all(&[], &[slots]));
                }
            },
            Stmt::GetGlobal { .. } | Stmt::Region(_) | Stmt::Target { .. } | Stmt::Print(_) | Stmt::Say(_) => {}
        }
    }

    /// Visits the registers that this statement writes, apart from its nested blocks.
    pub fn writes(&self, mut visit: impl FnMut(Var)) {
        match self {
            Stmt::Set { to, .. }
            | Stmt::Draw { to, .. }
            | Stmt::Load { to, .. }
            | Stmt::For { counter: to, .. }
            | Stmt::Target { to } => visit(Var::Reg(*to)),
            Stmt::Primitive { to, slopes, .. } => {
                visit(Var::Reg(*to));
                slopes.iter().flat_map(|slopes| slopes.iter().flatten()).for_each(|&slope| visit(Var::Reg(slope)));
            }
            Stmt::Allocate { to, .. } | Stmt::Alias { to, .. } => visit(Var::Buffer(*to)),
            Stmt::GetGlobal { to, .. } => visit(*to),
            Stmt::Call(call) => call.results.iter().copied().for_each(visit),
            Stmt::Tape(tape) => {
                if let TapeStmt::Record { to, .. } | TapeStmt::Target { to } = **tape {
                    visit(Var::Reg(to));
                }
            }
            _ => {}
        }
    }
}

/// Visits every statement that an ordinary evaluation of `block` can run, outer ones first.
pub fn walk<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks().into_iter().for_each(|nested| walk(nested, visit));
    }
}

impl Module {
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub fn add(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() as u32 - 1)
    }

    /// `entry`, then every function that it can call.
    pub fn reachable(&self, entry: FunctionId) -> Vec<FunctionId> {
        let mut found = vec![entry];
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            walk(&self.function(id).body, &mut |stmt| {
                let callee = match stmt {
                    Stmt::Call(call) => call.function,
                    Stmt::Solve(solve) => solve.system,
                    _ => return,
                };
                if !found.contains(&callee) {
                    found.push(callee);
                }
            });
            next += 1;
        }
        found
    }

    pub fn prints(&self, entry: FunctionId) -> bool {
        let mut found = false;
        for id in self.reachable(entry) {
            walk(&self.function(id).body, &mut |stmt| found |= matches!(stmt, Stmt::Print(_)));
        }
        found
    }
}
