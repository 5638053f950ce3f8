//! Counts the uses of each operation, which decide whether a linear one is taken apart by its user.

use ppl_ir::Op;

use crate::trace::{self, Operation, Trace, symbol};

/// How often each operation is used: never, once or more. Every input is used.
pub fn count(trace: &Trace, sites: usize) -> Vec<u8> {
    let mut uses = vec![0u8; trace.operations.len()];
    let add = |uses: &mut [u8], values: &[f64], times: u8| {
        values
            .iter()
            .filter_map(|&value| symbol(value))
            .for_each(|number| uses[number] = (uses[number] + times).min(2));
    };
    add(&mut uses, &trace.factors, 1);
    add(&mut uses, &trace.violations, 1);
    let (mut products, mut calls) = (vec![false; trace.products.len()], vec![false; trace.calls.len()]);
    let mut has_shared_sums = false;
    for (number, operation) in trace.operations.iter().enumerate().rev() {
        has_shared_sums |= uses[number] > 1 && is_sum(trace, operation);
        let [a, b, c] = trace.operands(operation);
        match operation.form {
            trace::Form::Input => uses[number] = 2,
            _ if uses[number] == 0 => {}
            trace::Form::Row if !std::mem::replace(&mut products[a as usize], true) => {
                add(&mut uses, &trace.products[a as usize].vector, 2)
            }
            trace::Form::Output if !std::mem::replace(&mut calls[a as usize], true) => {
                trace.calls[a as usize].operands.iter().for_each(|(values, _)| add(&mut uses, values, 2));
            }
            trace::Form::Op(Op::Multiply) if a.to_bits() == b.to_bits() => add(&mut uses, &[a], 1),
            _ => add(&mut uses, &[a, b, c], 1),
        }
    }
    if has_shared_sums {
        even_out(trace, sites, &mut uses);
    }
    uses
}

/// Where a site's operand is a shared sum in most rows, it counts as one in all, so that the rows keep one shape.
fn even_out(trace: &Trace, sites: usize, uses: &mut [u8]) {
    let summed_operands = || {
        let users = trace.operations.iter().filter(|operation| matches!(operation.form, trace::Form::Op(_)));
        users.flat_map(|user| {
            let operands = trace.operands(user).into_iter().zip(3 * user.site as usize..);
            operands.filter_map(|(value, place)| {
                Some((symbol(value).filter(|&n| is_sum(trace, &trace.operations[n]))?, place))
            })
        })
    };
    let mut majorities = vec![0i64; 3 * sites];
    summed_operands().for_each(|(number, place)| majorities[place] += [0, -1, 1][usize::from(uses[number])]);
    for (number, place) in summed_operands() {
        if majorities[place] > 0 && uses[number] == 1 {
            uses[number] = 2;
        }
    }
}

/// Whether it has several terms that depend on parameters.
fn is_sum(trace: &Trace, operation: &Operation) -> bool {
    match operation.form {
        trace::Form::Op(Op::Add | Op::Subtract) => {
            trace.operands(operation)[..2].iter().all(|&value| symbol(value).is_some())
        }
        form => form == trace::Form::Row,
    }
}
