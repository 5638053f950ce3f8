//! The program specialised to its data.
//!
//! All state is one array of reals, the *cells*, which starts with the position. Steps run in order, and every value
//! has its own cell. Every number is a real here; a condition is 0 or 1.
//!
//! ```text
//! kernel of 919 rows {
//!   v0 = cells[3 + table 0]
//!   v1 = column 0
//!   v2 = subtract(v0, v1)
//!   v3 = multiply(v2, v2)
//!   cells[90] = sum of v3
//! }
//! density = -844.5 + -0.5 * cells[90] * cells[89]
//! ```

mod fold;
mod interpret;
mod opaque;
mod print;
mod verify;

use std::ops::Range;
use std::sync::Arc;

use ppl_math::{MatrixRoutine, Primitive};

use crate::{Op, Span, index_types};

pub type Cell = u32;

index_types! {
    /// The result of the instruction at this place in a kernel.
    Value,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The position is copied to the first cells.
    pub inputs: u32,
    pub cells: u32,
    /// Runs of cells that never change: each first cell, with the values.
    pub constants: Vec<(Cell, Vec<f64>)>,
    /// Cells that are zero when an evaluation starts.
    pub zeroed: Range<Cell>,
    pub data: Arc<Data>,
    pub steps: Vec<Step>,
    /// The log density is `offset` plus the summands.
    pub offset: f64,
    pub summands: Vec<Summand>,
    /// The point is rejected unless this cell ends at zero.
    pub violations: Option<Cell>,
    /// Where the gradient ends up, once the plan is differentiated.
    pub gradient: Option<Cell>,
    pub batching: Option<Batching>,
}

/// Compiled code runs one of `count` equal runs of rows in each kernel that sums into one of `sums`.
#[derive(Clone, Debug)]
pub struct Batching {
    pub count: u32,
    /// In all such kernels of the density.
    pub rows: u32,
    pub sums: Vec<Cell>,
}

/// What kernels read row by row.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pub reals: Vec<f64>,
    pub indices: Vec<u32>,
    pub ragged: Vec<Ragged>,
}

/// A sparse matrix: row `r` has the terms `starts[r]..starts[r + 1]`.
#[derive(Clone, Debug, Default)]
pub struct Ragged {
    pub starts: Vec<u32>,
    pub cells: Vec<Cell>,
    pub weights: Vec<f64>,
}

/// `weight * cells[cell] * cells[scale]`. If a kernel sums into `cell`, nothing else reads that cell.
#[derive(Clone, Copy, Debug)]
pub struct Summand {
    pub weight: f64,
    pub cell: Cell,
    pub scale: Option<Cell>,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Its rows are independent: it reads no cell that it changes.
    Kernel(Kernel),
    Recurrence(Recurrence),
    Opaque(Opaque),
}

/// The same straight-line work for every row.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub rows: u32,
    pub body: Vec<Inst>,
    /// Whether a row may read what an earlier one wrote, so that they run one at a time. Only in a recurrence.
    pub sequential: bool,
    /// Whether some of its values belong to a branch that may not be taken, and so may be NaN with no harm.
    pub guarded: bool,
    /// The statement that it mostly comes from.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inst {
    Constant(f64),
    /// `reals[start + row]`.
    Column(usize),
    Read(Access),
    Op(Op, [Value; 3]),
    Primitive(&'static Primitive, [Value; 3]),
    /// The slope of a primitive in one of its arguments.
    Slope(Value, u8),
    /// The row of a matrix, times cells.
    Product(Rows),

    Write(Access, Value),
    Add(Access, Value),
    /// Sets a cell to the sum over all rows.
    Sum(Cell, Value),
    /// Adds the row of a matrix, times a value, to cells: the reverse of `Product`.
    Spread(Rows, Value),
}

/// The cell `base`, plus what the pattern gives for the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub base: Cell,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// 0. A scalar kernel uses no other.
    Uniform,
    /// The row.
    Contiguous,
    /// `indices[start + row]`.
    Indexed(usize),
}

/// A data matrix whose columns stand for cells, counted from `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    pub base: Cell,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In `reals` from `start`: one [`tile`] of rows after another, each by columns. Not in a recurrence.
    Dense {
        start: usize,
        width: u32,
    },
    Ragged(usize),
}

/// Rows that depend on each other, run in batches.
/// A uniform access in one of its kernels is to a cell that no other access in the recurrence changes.
#[derive(Clone, Debug, Default)]
pub struct Recurrence {
    pub kernels: Vec<Kernel>,
    pub opaques: Vec<Opaque>,
    pub batches: Vec<Batch>,
    /// Whether the rows of a sequential kernel run from last to first.
    pub backwards: bool,
}

/// The rows `start..end` of a kernel, never none; or, when `kernel` is past the kernels, those opaques in order.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Batch {
    pub kernel: u32,
    pub start: u32,
    pub end: u32,
}

/// Work that is done outside the kernels.
#[derive(Clone, Debug)]
pub struct Opaque {
    pub callee: Callee,
    /// Their cells overlap neither each other nor the result.
    pub operands: Vec<OpaqueOperand>,
    pub result: Range<Cell>,
    /// If set, this is the reverse step, and each cell's adjoint lies this far beyond it.
    pub adjoint_offset: Option<u32>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    Matrix(Routine),
    /// The outlined statement with this number, which runs once in an evaluation.
    Outlined(usize),
    /// The same for an outlined solver, with roughly the nanoseconds that it takes.
    Solver {
        outlined: usize,
        cost: u32,
    },
}

/// A matrix routine that compares by name.
#[derive(Clone, Copy, Debug)]
pub struct Routine(pub &'static MatrixRoutine);

#[derive(Clone, Copy, Debug)]
pub struct OpaqueOperand {
    pub start: Cell,
    pub rows: u32,
    pub columns: u32,
    /// If set, the operand's cells are first filled from the cells listed in `indices` from here.
    pub gather: Option<usize>,
    pub is_constant: bool,
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl Eq for Routine {}

impl std::hash::Hash for Routine {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.name.hash(state);
    }
}

/// How many of a kernel's rows are worked on together, so that their columns stay in the first-level cache.
/// Tiles are of even size, and a multiple of any vector's width.
pub fn tile(rows: u32) -> u32 {
    const LARGEST: u32 = 192;
    rows.div_ceil(rows.div_ceil(LARGEST)).next_multiple_of(16)
}

/// Where a dense matrix of `rows` by `width` keeps the first element of a row, and how far apart that row's elements are.
pub fn dense_row(rows: u32, width: u32, row: u32) -> (usize, usize) {
    let tile = tile(rows);
    let first = row - row % tile;
    (first as usize * width as usize + (row - first) as usize, tile.min(rows - first) as usize)
}

impl Plan {
    /// Readies zeroed cells for any number of evaluations.
    pub fn write_constants(&self, cells: &mut [f64]) {
        for (start, values) in &self.constants {
            cells[*start as usize..][..values.len()].copy_from_slice(values);
        }
    }
}

impl Plan {
    /// How many batches a kernel's rows are split into, if they are.
    pub fn batches_of(&self, kernel: &Kernel) -> Option<u32> {
        let Batching { count, sums, .. } = self.batching.as_ref()?;
        let is_batched = kernel.body.iter().any(|inst| matches!(inst, Inst::Sum(cell, _) if sums.contains(cell)));
        is_batched.then_some(*count)
    }

    /// Roughly the nanoseconds that an evaluation takes. It is counted, so it is the same in every run.
    pub fn cost(&self) -> f64 {
        let kernels = self.steps.iter().flat_map(Step::kernels).map(|kernel| kernel.cost(&self.data));
        10.0 + kernels.chain(self.steps.iter().flat_map(Step::opaques).map(Opaque::cost)).sum::<f64>()
    }
}

impl Opaque {
    pub fn cost(&self) -> f64 {
        let sizes = self.ranges().map(|range| range.len() as f64 + 1.0);
        50.0 + match self.callee {
            Callee::Matrix(routine) if routine.0.arity == 1 => 0.08 * sizes[0].powf(1.5),
            Callee::Matrix(_) => 0.08 * sizes.iter().product::<f64>().sqrt(),
            Callee::Outlined(_) => 20.0 * sizes.iter().sum::<f64>(),
            Callee::Solver { cost, .. } => f64::from(cost),
        }
    }
}

impl Step {
    pub fn kernels(&self) -> &[Kernel] {
        match self {
            Step::Kernel(kernel) => std::slice::from_ref(kernel),
            Step::Recurrence(recurrence) => &recurrence.kernels,
            Step::Opaque(_) => &[],
        }
    }

    pub fn kernels_mut(&mut self) -> &mut [Kernel] {
        match self {
            Step::Kernel(kernel) => std::slice::from_mut(kernel),
            Step::Recurrence(recurrence) => &mut recurrence.kernels,
            Step::Opaque(_) => &mut [],
        }
    }

    pub fn opaques(&self) -> &[Opaque] {
        match self {
            Step::Kernel(_) => &[],
            Step::Recurrence(recurrence) => &recurrence.opaques,
            Step::Opaque(opaque) => std::slice::from_ref(opaque),
        }
    }
}

impl Kernel {
    pub fn push(&mut self, inst: Inst) -> Value {
        self.body.push(inst);
        Value(self.body.len() as u32 - 1)
    }

    pub fn op(&mut self, op: Op, operands: &[Value]) -> Value {
        self.push(Inst::Op(op, crate::pad(operands)))
    }

    /// The cell that it sums into, if it does nothing else.
    pub fn sole_sum(&self) -> Option<Cell> {
        let mut effects = self.body.iter().filter(|inst| inst.is_effect());
        match (effects.next(), effects.next()) {
            (Some(&Inst::Sum(cell, _)), None) => Some(cell),
            _ => None,
        }
    }

    pub fn is_scalar(&self) -> bool {
        self.rows == 1 && !self.sequential
    }

    pub fn inst(&self, value: Value) -> &Inst {
        &self.body[value.index()]
    }

    /// Roughly the nanoseconds that it takes.
    pub fn cost(&self, data: &Data) -> f64 {
        let rows = f64::from(self.rows);
        let cost = |inst: &Inst| match *inst {
            Inst::Primitive(primitive, _) if primitive.is_simd => 8.0 + 2.0 * rows,
            Inst::Primitive(..) => 50.0 * rows,
            Inst::Product(matrix) | Inst::Spread(matrix, _) => match matrix.storage {
                Storage::Dense { width, .. } => 10.0 + 0.1 * rows * f64::from(width),
                Storage::Ragged(ragged) => 0.5 * data.ragged[ragged].cells.len() as f64,
            },
            Inst::Read(access) | Inst::Add(access, _) if matches!(access.pattern, Pattern::Indexed(_)) => 0.4 * rows,
            Inst::Constant(_) => 0.0,
            _ => 0.1 * rows,
        };
        self.body.iter().map(cost).sum::<f64>() * if self.sequential { 4.0 } else { 1.0 }
    }

    /// Drops the instructions that no effect needs.
    pub fn prune(&mut self) {
        let mut needed: Vec<bool> = self.body.iter().map(Inst::is_effect).collect();
        for (i, inst) in self.body.iter().enumerate().rev() {
            if needed[i] {
                inst.operands().iter().for_each(|operand| needed[operand.index()] = true);
            }
        }
        let mut renamed = vec![Value(0); needed.len()];
        for (i, mut inst) in std::mem::take(&mut self.body).into_iter().enumerate().filter(|&(i, _)| needed[i]) {
            inst.operands_mut().iter_mut().for_each(|operand| *operand = renamed[operand.index()]);
            renamed[i] = self.push(inst);
        }
    }
}

macro_rules! operands {
    ($inst:expr, $one:path, $($borrow:tt)+) => {
        match $inst {
            Inst::Op(op, operands) => $($borrow)+ operands[..op.arity()],
            Inst::Primitive(primitive, operands) => $($borrow)+ operands[..primitive.arity],
            Inst::Slope(value, _)
            | Inst::Write(_, value)
            | Inst::Add(_, value)
            | Inst::Sum(_, value)
            | Inst::Spread(_, value) => $one(value),
            Inst::Constant(_) | Inst::Column(_) | Inst::Read(_) | Inst::Product(_) => $($borrow)+ [],
        }
    };
}

impl Inst {
    pub fn operands(&self) -> &[Value] {
        operands!(self, std::slice::from_ref, &)
    }

    pub fn operands_mut(&mut self) -> &mut [Value] {
        operands!(self, std::slice::from_mut, &mut)
    }

    pub fn is_effect(&self) -> bool {
        matches!(self, Inst::Write(..) | Inst::Add(..) | Inst::Sum(..) | Inst::Spread(..))
    }

    /// The first cell, if this adds to a run of cells.
    pub fn contiguous_addition(&self) -> Option<Cell> {
        if let Inst::Add(Access { base, pattern: Pattern::Contiguous }, _) = *self { Some(base) } else { None }
    }

    /// Whether `test` holds for any cell that this instruction touches in a kernel of `rows` rows.
    pub fn any_cell(&self, rows: u32, data: &Data, mut test: impl FnMut(usize) -> bool) -> bool {
        let (base, run, listed): (Cell, u32, &[u32]) = match *self {
            Inst::Read(access) | Inst::Write(access, _) | Inst::Add(access, _) => match access.pattern {
                Pattern::Uniform => (access.base, 1, &[]),
                Pattern::Contiguous => (access.base, rows, &[]),
                Pattern::Indexed(start) => (access.base, 0, &data.indices[start..][..rows as usize]),
            },
            Inst::Sum(cell, _) => (cell, 1, &[]),
            Inst::Product(matrix) | Inst::Spread(matrix, _) => match matrix.storage {
                Storage::Dense { width, .. } => (matrix.base, width, &[]),
                Storage::Ragged(ragged) => (matrix.base, 0, &data.ragged[ragged].cells),
            },
            _ => return false,
        };
        (0..run).chain(listed.iter().copied()).any(|offset| test(base as usize + offset as usize))
    }

    /// Marks the cells that this instruction touches.
    pub fn mark_cells(&self, rows: u32, data: &Data, marks: &mut [bool]) {
        self.any_cell(rows, data, |cell| {
            marks[cell] = true;
            false
        });
    }
}

impl Access {
    pub fn uniform(base: Cell) -> Self {
        Self { base, pattern: Pattern::Uniform }
    }

    pub fn contiguous(base: Cell) -> Self {
        Self { base, pattern: Pattern::Contiguous }
    }

    pub fn shifted(self, by: u32) -> Self {
        Self { base: self.base + by, ..self }
    }
}

impl OpaqueOperand {
    pub fn cells(&self) -> Range<usize> {
        self.start as usize..self.start as usize + self.rows as usize * self.columns as usize
    }

    /// The cells that it is gathered from, if it is.
    pub fn sources<'a>(&self, data: &'a Data) -> &'a [Cell] {
        self.gather.map_or(&[], |start| &data.indices[start..][..self.cells().len()])
    }
}
