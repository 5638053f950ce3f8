//! A function as written, compiled with all that it calls.

mod services;
mod solve;
mod translate;

use std::sync::Arc;

use ppl_ir::{FunctionId, Global, Module, Runtime, Solve, Stop, TapedFunction};

use crate::code::Code;
use crate::emit::WORD;
use services::{Context, DONE, REJECTED};
use translate::Unit;

/// Every generated function takes its arguments, and leaves its results, as words. A buffer is an address and a length.
type Entry = unsafe extern "C" fn(context: *mut Context, arguments: *const usize, results: *mut usize) -> usize;

/// Cheap to clone.
#[derive(Clone)]
pub struct Native(Arc<Compiled>);

struct Compiled {
    entry: Entry,
    parameters: usize,
    /// The code holds the addresses of these buffers, texts and statements.
    globals: Vec<Global>,
    _texts: Vec<Arc<str>>,
    _solves: Vec<Arc<Solve>>,
    code: Code,
}

impl Native {
    /// `entry` takes only buffers and returns nothing. The globals that it does not itself define become constants.
    pub fn compile(module: &Module, globals: &[Global], entry: FunctionId) -> Self {
        Self::build(module, globals, entry, Code::new(false))
    }

    /// The assembly that [`Self::compile`] makes.
    pub fn listing(module: &Module, globals: &[Global], entry: FunctionId) -> String {
        Self::build(module, globals, entry, Code::new(true)).0.code.listing.clone().unwrap_or_default()
    }

    fn build(module: &Module, globals: &[Global], entry: FunctionId, mut code: Code) -> Self {
        let functions: Vec<_> =
            module.reachable(entry).into_iter().map(|id| (id, code.declare(&[WORD; 3], WORD))).collect();
        let mut unit = Unit::new(module, globals, &functions);
        for &(id, native) in &functions {
            code.define(native, |emitter| unit.translate(emitter, module.function(id)));
        }
        // SAFETY: the function was declared with three words for parameters and one for its result.
        let address = unsafe { std::mem::transmute::<*const u8, Entry>(code.finish(functions[0].1)) };
        let parameters = module.function(entry).parameters.len();
        Self(Arc::new(Compiled {
            entry: address,
            parameters,
            globals: globals.to_vec(),
            _texts: unit.texts,
            _solves: unit.solves,
            code,
        }))
    }

    /// The state for running it on one thread.
    pub fn instance(&self) -> Instance {
        Instance { native: self.clone(), context: Context::new(self.0.globals.clone()), arguments: Vec::new() }
    }
}

pub struct Instance {
    native: Native,
    context: Context,
    arguments: Vec<usize>,
}

impl Instance {
    pub fn runtime(&mut self) -> &mut Runtime {
        &mut self.context.runtime
    }

    /// The globals, with those that it has defined.
    pub fn into_globals(self) -> Vec<Global> {
        self.context.globals
    }

    /// The buffers must have the lengths for which the function was lowered; it does not check them.
    pub fn run(&mut self, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) -> Result<(), Stop> {
        assert_eq!(inputs.len() + outputs.len(), self.native.0.parameters);
        self.arguments.clear();
        self.arguments.extend(inputs.iter().flat_map(|input| [input.as_ptr().expose_provenance(), input.len()]));
        self.arguments
            .extend(outputs.iter_mut().flat_map(|output| [output.as_mut_ptr().expose_provenance(), output.len()]));
        self.context.restart();
        // SAFETY: there is one buffer for each parameter, and lowering checks every index before it is used.
        outcome(unsafe { (self.native.0.entry)(&mut self.context, self.arguments.as_ptr(), std::ptr::null_mut()) })
    }
}

#[inline]
fn outcome(status: usize) -> Result<(), Stop> {
    match status {
        DONE => Ok(()),
        REJECTED => Err(Stop::Rejected),
        _ => Err(Stop::Fatal),
    }
}

impl TapedFunction for Instance {
    fn runtime(&mut self) -> &mut Runtime {
        self.runtime()
    }

    fn run(&mut self, inputs: [&[f64]; 2], mut outputs: [&mut [f64]; 2]) -> Result<(), Stop> {
        self.run(&inputs, &mut outputs)
    }
}
