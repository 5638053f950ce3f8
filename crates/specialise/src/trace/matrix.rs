//! Matrix routines. A small product expands to scalars, and a data matrix times a few vectors to linear forms, so that
//! the algebra can see into them. Anything else stays a call.

use std::sync::Arc;

use ppl_ir::machine::Place;
use ppl_ir::plan::{Callee, Routine};
use ppl_ir::{Global, MatrixCall};
use ppl_math::PRODUCT;

use super::range::Range;
use super::record::{Form, Product, Trace, symbol};
use super::{Stop, Tracing};

/// A product with sides this short, or with this few multiplications, gains nothing from a blocked routine.
const SHORT_SIDE: usize = 4;
const SMALL_PRODUCT: usize = 48;

pub fn call(machine: &mut Tracing, call: &MatrixCall) -> Result<(), Stop> {
    machine.semantics.at_place(call);
    let mut trace = std::mem::take(&mut machine.semantics.trace);
    let results = results(machine, call, &mut trace);
    machine.semantics.trace = trace;
    results?.into_iter().enumerate().for_each(|(i, value)| machine.store(call.result.buffer, i, value));
    Ok(())
}

fn results(machine: &Tracing, call: &MatrixCall, trace: &mut Trace) -> Result<Vec<f64>, Stop> {
    let (operands, result) = machine.matrices(call)?;
    let global = |i: usize| match machine.frame.buffers[call.operands[i].buffer.index()] {
        Place::Global(id) if let Global::Buffer(values) = &machine.globals[id.index()] => Some(values.clone()),
        _ => None,
    };
    let is_data = |i: usize| global(i).is_some() || operands[i].values.iter().all(|&value| symbol(value).is_none());
    if (0..operands.len()).all(is_data) {
        return machine.matrix_result(call);
    }
    let is_product = Routine(call.routine) == Routine(&PRODUCT);
    if is_product {
        let (left, right) = (operands[0], operands[1]);
        let (rows, inner, columns) = (left.rows, left.columns, right.columns);
        let shared = |i: usize| global(i).unwrap_or_else(|| Arc::new(operands[i].values.to_vec()));
        let is_thin = |side: usize| side <= SHORT_SIDE || inner <= 2 * SHORT_SIDE;
        if is_thin(columns) && is_data(0) {
            let vector = |j| right.values[j..].iter().step_by(columns).copied().collect();
            let by_column: Vec<_> =
                (0..columns).map(|j| Product { matrix: shared(0), strides: [inner, 1], vector: vector(j) }).collect();
            let mut by_column: Vec<_> = by_column.into_iter().map(|product| trace.rows(product, rows)).collect();
            if columns == 1 {
                return Ok(by_column.swap_remove(0));
            }
            return Ok((0..rows * columns).map(|i| by_column[i % columns][i / columns]).collect());
        }
        if is_thin(rows) && is_data(1) {
            let products = left.values.chunks(inner).map(|row| Product {
                matrix: shared(1),
                strides: [1, columns],
                vector: row.to_vec(),
            });
            return Ok(products.flat_map(|product| trace.rows(product, columns)).collect());
        }
        if (inner <= SHORT_SIDE && rows.min(columns) <= SHORT_SIDE) || rows * inner * columns <= SMALL_PRODUCT {
            let mut element = |i: usize, j: usize| {
                (0..inner).fold(0.0, |sum, k| {
                    let term = trace.multiply(left.values[i * inner + k], right.values[k * columns + j]);
                    trace.add(sum, term)
                })
            };
            return Ok((0..rows * columns).map(|i| element(i / columns, i % columns)).collect());
        }
    }
    let is_finite = is_product && operands.iter().all(|operand| trace.are_finite(operand.values));
    let operands = operands
        .iter()
        .map(|operand| (operand.values.to_vec(), [operand.rows as u32, operand.columns as u32]))
        .collect();
    let range = if is_finite { Range::FINITE } else { Range::ANY };
    Ok(trace.call(Callee::Matrix(Routine(call.routine)), operands, result.values.len(), range))
}

impl Trace {
    fn are_finite(&self, values: &[f64]) -> bool {
        values.iter().all(|&value| self.range(value).is_finite())
    }

    fn rows(&mut self, product: Product, rows: usize) -> Vec<f64> {
        if product.vector.iter().all(|&value| symbol(value).is_none()) {
            return (0..rows).map(|row| product.row(row).zip(&product.vector).map(|(a, b)| a * b).sum()).collect();
        }
        let (number, is_finite) = (self.products.len() as f64, self.are_finite(&product.vector));
        let range = |row| if is_finite && product.row(row).all(f64::is_finite) { Range::FINITE } else { Range::ANY };
        let results = (0..rows).map(|row| self.push(Form::Row, &[number, row as f64], range(row))).collect();
        self.products.push(product);
        results
    }
}
