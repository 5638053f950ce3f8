//! What a compiled function calls in Rust.
//!
//! A pointer with a length comes from a buffer of the running function, and is valid for that many reals.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use ppl_ir::{Global, GlobalId, MAX_STACK_BYTES, MAX_WORKING_LENGTH, Runtime, stack_position};
use ppl_math::{Draw, Matrix, MatrixRoutine};

pub const DONE: usize = 0;
pub const REJECTED: usize = 1;
pub const FATAL: usize = 2;

pub struct Context {
    pub runtime: Runtime,
    pub globals: Vec<Global>,
    /// How many of `buffers` are in use. A region puts it back when it ends.
    pub allocated: usize,
    pub depth: usize,
    /// No call is made from below this address.
    pub stack_floor: usize,
    /// Kept from run to run, so that a run like the last allocates nothing.
    buffers: Vec<Vec<f64>>,
    /// The sum of their capacities.
    held: usize,
}

impl Context {
    pub fn new(globals: Vec<Global>) -> Self {
        Self {
            runtime: Runtime::default(),
            globals,
            allocated: 0,
            depth: 0,
            stack_floor: 0,
            buffers: Vec::new(),
            held: 0,
        }
    }

    pub fn restart(&mut self) {
        (self.allocated, self.depth) = (0, 0);
        self.stack_floor = stack_position().saturating_sub(MAX_STACK_BYTES);
        self.runtime.take_line();
    }

    /// Gives the next buffer room for `length` reals, unless that passes the limit.
    #[cold]
    fn grow(&mut self, length: usize) -> bool {
        if self.held.saturating_add(length) > MAX_WORKING_LENGTH {
            self.held -= self.buffers.drain(self.allocated..).map(|spare| spare.capacity()).sum::<usize>();
        }
        let mut buffer = Vec::new();
        if self.held.saturating_add(length) > MAX_WORKING_LENGTH || buffer.try_reserve_exact(length).is_err() {
            return false;
        }
        self.held += buffer.capacity();
        match self.buffers.get_mut(self.allocated) {
            Some(small) => self.held -= std::mem::replace(small, buffer).capacity(),
            None => self.buffers.push(buffer),
        }
        true
    }
}

/// Null if the buffer is too large.
pub extern "C" fn allocate(context: &mut Context, length: usize, fill: f64) -> *mut f64 {
    if context.buffers.get(context.allocated).is_none_or(|buffer| buffer.capacity() < length) && !context.grow(length) {
        return std::ptr::null_mut();
    }
    let buffer = &mut context.buffers[context.allocated];
    buffer.clear();
    buffer.resize(length, fill);
    context.allocated += 1;
    buffer.as_mut_ptr()
}

pub extern "C" fn draw(context: &mut Context, draw: &Draw, a: f64, b: f64, c: f64) -> f64 {
    (draw.draw)(&mut context.runtime.rng, [a, b, c])
}

pub extern "C" fn set_scalar(context: &mut Context, global: usize, value: f64) {
    Global::Scalar(value).define(&mut context.globals, GlobalId(global as u32));
}

pub unsafe extern "C" fn set_buffer(context: &mut Context, global: usize, values: *const f64, length: usize) {
    // SAFETY: see the head of the file.
    let values = unsafe { from_raw_parts(values, length) };
    Global::Buffer(Arc::new(values.to_vec())).define(&mut context.globals, GlobalId(global as u32));
}

/// Writes a scalar's bits, or a buffer's address and length.
pub extern "C" fn get_global(context: &Context, global: usize, words: &mut [usize; 2]) {
    *words = match &context.globals[global] {
        Global::Scalar(value) => [value.to_bits() as usize, 0],
        Global::Buffer(values) => [values.as_ptr().expose_provenance(), values.len()],
    };
}

pub unsafe extern "C" fn say_text(context: &mut Context, text: *const u8, length: usize) {
    // SAFETY: these are the bytes of a `str` that lives as long as the code.
    context.runtime.say_text(unsafe { str::from_utf8_unchecked(from_raw_parts(text, length)) });
}

pub extern "C" fn say_value(context: &mut Context, value: f64) {
    context.runtime.say_value(value);
}

pub extern "C" fn say_rounded(context: &mut Context, value: f64) {
    context.runtime.say_rounded(value);
}

pub extern "C" fn print_line(context: &mut Context) {
    context.runtime.print_line();
}

pub extern "C" fn record(context: &mut Context, a: usize, b: usize, slope_a: f64, slope_b: f64) -> usize {
    context.runtime.tape.record([a as u32, b as u32], [slope_a, slope_b]) as usize
}

pub extern "C" fn record_factor(context: &mut Context, slot: usize) {
    context.runtime.tape.add_factor(slot as u32);
}

pub extern "C" fn target_slot(context: &Context) -> usize {
    context.runtime.tape.target() as usize
}

/// The operands of a matrix call, then its result. `slots` is null where there are none.
#[repr(C)]
pub struct RawMatrix {
    values: *mut f64,
    rows: usize,
    columns: usize,
    slots: *mut f64,
}

impl RawMatrix {
    pub const WORDS: usize = 4;

    fn length(&self) -> usize {
        self.rows * self.columns
    }

    unsafe fn matrix(&self) -> Matrix<'_> {
        // SAFETY: lowering passes buffers of at least `rows * columns` reals.
        Matrix { rows: self.rows, columns: self.columns, values: unsafe { from_raw_parts(self.values, self.length()) } }
    }
}

pub unsafe extern "C" fn matrix(routine: &MatrixRoutine, raw: *const RawMatrix) {
    // SAFETY: there are `arity` operands and a result, which is none of them.
    unsafe {
        let (result, raw) = from_raw_parts(raw, routine.arity + 1).split_last().expect("there is a result");
        let operands = [raw[0].matrix(), raw[raw.len() - 1].matrix()];
        (routine.forward)(&operands[..raw.len()], from_raw_parts_mut(result.values, result.length()));
    }
}

pub unsafe extern "C" fn record_matrix(context: &mut Context, routine: &'static MatrixRoutine, raw: *const RawMatrix) {
    // SAFETY: as in `matrix`; a buffer of slots is as long as the buffer of their values.
    unsafe {
        let (result, raw) = from_raw_parts(raw, routine.arity + 1).split_last().expect("there is a result");
        let pair = [&raw[0], &raw[raw.len() - 1]];
        let operands = pair.map(|raw| raw.matrix());
        let slots = pair.map(|raw| if raw.slots.is_null() { &[] } else { from_raw_parts(raw.slots, raw.length()) });
        let result_slots = from_raw_parts_mut(result.slots, result.length());
        context.runtime.tape.record_matrix(
            routine,
            &operands[..raw.len()],
            &slots,
            result.matrix().values,
            result_slots,
        );
    }
}
