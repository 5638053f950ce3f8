//! The trace: the operations that depend on parameters, in the order in which they ran.
//!
//! A value is a plain real. One that depends on parameters is a NaN whose payload is the number of its operation, so the
//! machine's registers and buffers, and the data itself, hold both kinds as they are.

use std::sync::Arc;

use ppl_ir::Op;
use ppl_ir::plan::Callee;
use ppl_math::Primitive;
use ppl_math::primitives::DEFER;
use rustc_hash::FxHashMap;

use super::range::{PackedRange, Range};

/// No arithmetic makes this NaN.
const SYMBOL_TAG: u64 = 0x7FF9_5A5A;

#[inline(always)]
pub fn symbol(value: f64) -> Option<usize> {
    (value.to_bits() >> 32 == SYMBOL_TAG).then_some(value.to_bits() as u32 as usize)
}

#[inline(always)]
pub fn symbolic(number: usize) -> f64 {
    f64::from_bits(SYMBOL_TAG << 32 | number as u64)
}

pub fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits()
}

/// An operation of the program, on one path of calls.
pub type Site = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Input,
    /// Subtraction, negation and most divisions arrive as sums, products and reciprocals.
    Op(Op),
    Reciprocal,
    /// With its place in [`Trace::primitives`].
    Primitive(u8),
    /// One row of a data matrix times a vector. Its operands are the numbers of the product and of the row.
    Row,
    /// Its operands are the numbers of the call and of the result.
    Output,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub form: Form,
    /// Whether it moves only in steps, as a count does.
    pub is_stepwise: bool,
    /// Whether it is finite at every point that is not rejected. Set when the trace is closed.
    pub is_finite: bool,
    pub site: Site,
    /// With three operands, the second is the place of the last two in [`Trace::extra_operands`].
    /// The simplifier leaves its result here.
    pub operands: [f64; 2],
}

/// A data matrix and a vector.
pub struct Product {
    pub matrix: Arc<Vec<f64>>,
    /// How far apart rows, and the elements of a row, are.
    pub strides: [usize; 2],
    pub vector: Vec<f64>,
}

/// A call of a matrix routine or of an outlined statement.
pub struct Call {
    pub callee: Callee,
    pub site: Site,
    /// Each with its rows and columns.
    pub operands: Vec<(Vec<f64>, [u32; 2])>,
    pub results: usize,
}

#[derive(Default)]
pub struct Trace {
    /// The inputs come first.
    pub operations: Vec<Operation>,
    ranges: Vec<PackedRange>,
    /// By operation, up to the last for which it holds: whether a choice may give its value.
    pub is_candidate: Vec<bool>,
    extra_operands: Vec<[f64; 2]>,
    pub primitives: Vec<&'static Primitive>,
    pub products: Vec<Product>,
    pub calls: Vec<Call>,
    /// The log density is their sum.
    pub factors: Vec<f64>,
    /// Conditions, any of which rejects the point.
    pub violations: Vec<f64>,
    /// For each value that was made as the log of a non-negative one, that one.
    pub antilogs: FxHashMap<usize, f64>,
    /// Whether a sum was taken out of log space, and so may underflow where the program as written does not.
    pub may_underflow: bool,
    /// Conditions that were taken to be false. Where one is true, the point is evaluated as written.
    pub rare_cases: Vec<f64>,
    /// The site of the operations that are being added.
    pub site: Site,
}

impl Trace {
    #[inline]
    pub fn push(&mut self, form: Form, operands: &[f64], range: Range) -> f64 {
        let is_stepwise = match form {
            Form::Input | Form::Row | Form::Output => false,
            Form::Op(op) if op.is_condition() || matches!(op, Op::Floor | Op::Truncate) => true,
            _ => operands.iter().all(|&operand| self.is_stepwise(operand)),
        };
        let operands = match *operands {
            [a, b, c] => {
                self.extra_operands.push([b, c]);
                [a, (self.extra_operands.len() - 1) as f64]
            }
            [a, b] => [a, b],
            [a] => [a, 0.0],
            _ => [0.0; 2],
        };
        self.operations.push(Operation { form, is_stepwise, is_finite: false, site: self.site, operands });
        self.ranges.push(range.into());
        symbolic(self.operations.len() - 1)
    }

    /// Those that the operation does not have are zero.
    #[inline]
    pub fn operands(&self, operation: &Operation) -> [f64; 3] {
        let [a, b] = operation.operands;
        match operation.form {
            Form::Op(Op::Select) => {}
            Form::Primitive(number) if self.primitives[number as usize].arity == 3 => {}
            _ => return [a, b, 0.0],
        }
        let [b, c] = self.extra_operands[b as usize];
        [a, b, c]
    }

    /// How a value was made, unless it is a constant.
    #[inline]
    pub fn origin(&self, value: f64) -> Option<(Form, [f64; 3])> {
        let operation = &self.operations[symbol(value)?];
        Some((operation.form, self.operands(operation)))
    }

    /// The argument, if the value is this primitive of one.
    pub fn argument_of(&self, primitive: &Primitive, value: f64) -> Option<f64> {
        match self.origin(value)? {
            (Form::Primitive(number), [argument, ..]) if self.primitives[number as usize] == primitive => {
                Some(argument)
            }
            _ => None,
        }
    }

    #[inline]
    pub fn range(&self, value: f64) -> Range {
        symbol(value).map_or_else(|| Range::exactly(value), |number| self.ranges[number].into())
    }

    #[inline]
    pub fn is_stepwise(&self, value: f64) -> bool {
        symbol(value).is_none_or(|number| self.operations[number].is_stepwise)
    }

    /// Notes that points where the value is outside `range` are rejected.
    pub fn assume(&mut self, value: f64, range: Range) {
        if let Some(number) = symbol(value) {
            self.ranges[number] = self.range(value).within(range).into();
        }
    }

    /// Adds the term that defers the rare cases, and frees what only adding operations needs.
    pub fn close(&mut self) {
        if let Some(last) = self.rare_cases.last().and_then(|&case| symbol(case)) {
            self.site = self.operations[last].site;
            let count = std::mem::take(&mut self.rare_cases).into_iter().fold(0.0, |count, case| self.add(count, case));
            let term = self.primitive(&DEFER, &[count, symbolic(0)]);
            self.factors.push(term);
        }
        self.antilogs = FxHashMap::default();
        for (operation, range) in self.operations.iter_mut().zip(std::mem::take(&mut self.ranges)) {
            operation.is_finite = Range::from(range).is_finite();
        }
    }

    pub fn primitive_form(&mut self, primitive: &'static Primitive) -> Form {
        let number = self.primitives.iter().position(|&known| known == primitive).unwrap_or_else(|| {
            self.primitives.push(primitive);
            self.primitives.len() - 1
        });
        Form::Primitive(number as u8)
    }

    /// Adds a call, and gives its results.
    pub fn call(
        &mut self,
        callee: Callee,
        operands: Vec<(Vec<f64>, [u32; 2])>,
        results: usize,
        range: Range,
    ) -> Vec<f64> {
        let call = self.calls.len() as f64;
        self.calls.push(Call { callee, site: self.site, operands, results });
        (0..results).map(|result| self.push(Form::Output, &[call, result as f64], range)).collect()
    }
}

impl Product {
    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        self.matrix[row * self.strides[0]..].iter().step_by(self.strides[1]).take(self.vector.len()).copied()
    }
}
