//! Runs a solver on a compiled system.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use ppl_ir::{Host, Runtime, Solve, Stop};

use super::services::{Context, DONE, FATAL, REJECTED};
use super::{Entry, outcome};

/// A buffer, as generated code passes it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawBuffer {
    values: *mut f64,
    length: usize,
}

/// `buffers` has the inputs and the results, then their slots if the statement has any. Gives the status.
pub unsafe extern "C" fn solve(
    context: &mut Context,
    solve: &Solve,
    system: Entry,
    buffers: *const RawBuffer,
) -> usize {
    // SAFETY: these are distinct buffers of the running function, and the system can reach none of them.
    let pair = |first: usize| unsafe {
        let [read, written] = [*buffers.add(first), *buffers.add(first + 1)];
        (from_raw_parts(read.values, read.length), from_raw_parts_mut(written.values, written.length))
    };
    let ((inputs, results), slots) = (pair(0), solve.slots.map(|_| pair(2)));
    match solve.run(&mut Compiled { context, system }, inputs, results, slots).map_err(|halt| halt.stop()) {
        Ok(()) => DONE,
        Err(Stop::Rejected) => REJECTED,
        Err(Stop::Fatal) => FATAL,
    }
}

struct Compiled<'a> {
    context: &'a mut Context,
    system: Entry,
}

impl Host for Compiled<'_> {
    fn runtime(&mut self) -> &mut Runtime {
        &mut self.context.runtime
    }

    #[inline]
    fn call<const N: usize>(&mut self, inputs: [&[f64]; N], outputs: [&mut [f64]; N]) -> Result<(), Stop> {
        let arguments = [
            inputs.map(|input| RawBuffer { values: input.as_ptr().cast_mut(), length: input.len() }),
            outputs.map(|output| RawBuffer { values: output.as_mut_ptr(), length: output.len() }),
        ];
        let before = (self.context.allocated, self.context.depth);
        // SAFETY: the statement's form says how many buffers the system takes. It was built for the layout of the
        // statement's inputs, which the solver keeps, and writes one output for each equation and listed slope.
        let status = unsafe { (self.system)(self.context, arguments.as_ptr().cast(), std::ptr::null_mut()) };
        (self.context.allocated, self.context.depth) = before;
        outcome(status)
    }
}
