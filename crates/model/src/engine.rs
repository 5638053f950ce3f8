//! How the transformed data, the gradient and the outputs are computed.

use std::sync::OnceLock;

use ppl_ir::machine::Limit;
use ppl_ir::{Differentiable, FunctionId, Global, Interpreter, Module, Report, Stmt, Stop, Taped, walk};
use ppl_jit::{Instance, Native};
use ppl_lower::Lowered;
use ppl_math::Rng;
use rand::SeedableRng;

use crate::{Stage, verify, with_deep_stack};

/// The loop iterations of transformed data that take about as long to interpret as it takes to compile.
const TRANSFORM_FUEL: u64 = 100_000;

/// The compiled code of a model, which all threads share.
pub struct Engine {
    gradient: Native,
    outputs: OnceLock<Native>,
}

impl Engine {
    pub fn new(lowered: &Lowered, globals: &[Global]) -> Self {
        let (module, globals, entry) = differentiate(lowered, globals);
        Self { gradient: Native::compile(&module, &globals, entry), outputs: OnceLock::new() }
    }

    pub fn worker<'m>(&'m self, lowered: &'m Lowered, globals: &'m [Global]) -> Worker<'m> {
        Worker { engine: self, lowered, globals, gradient: Taped::new(self.gradient.instance()), outputs: None }
    }
}

/// The state of one thread.
pub struct Worker<'m> {
    engine: &'m Engine,
    lowered: &'m Lowered,
    globals: &'m [Global],
    gradient: Taped<Instance>,
    outputs: Option<Instance>,
}

impl Worker<'_> {
    /// Gives the log density.
    pub fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let mut log_density = [0.0];
        gradient.fill(0.0);
        self.gradient.forward(position, &mut log_density)?;
        self.gradient.reverse(&[1.0], gradient);
        Ok(log_density[0])
    }

    pub fn outputs(&mut self, position: &[f64], rng: &mut Rng, values: &mut [f64]) -> Result<(), Stop> {
        let compile = || with_deep_stack(|| Native::compile(&self.lowered.module, self.globals, self.lowered.outputs));
        let instance = self.outputs.get_or_insert_with(|| self.engine.outputs.get_or_init(compile).instance());
        std::mem::swap(&mut instance.runtime().rng, rng);
        let outcome = instance.run(&[position], &mut [values]);
        std::mem::swap(&mut instance.runtime().rng, rng);
        outcome
    }

    /// Drops what `gradient` would print.
    pub fn silence(&mut self) {
        self.gradient.function.runtime().silent = true;
    }
}

/// Interprets the transformed data if that is quick, and otherwise compiles it.
pub fn transform_data(lowered: &Lowered, globals: Vec<Global>, seed: u64) -> Result<Vec<Global>, Report> {
    let (module, entry) = (&lowered.module, lowered.transform_data);
    let interpret = |fuel| {
        let mut interpreter = Interpreter::new(module, globals.clone()).with_fuel(fuel);
        interpreter.runtime().rng = Rng::seed_from_u64(seed);
        interpreter.runtime().silent = true;
        interpreter.run(entry, &[], &mut []).map(|()| interpreter.into_globals())
    };
    // Only the compiled run prints, so nothing is printed twice.
    if !prints(module, entry) {
        match interpret(TRANSFORM_FUEL) {
            Err(Report { limit: Some(Limit::Iterations), .. }) => {}
            outcome => return outcome,
        }
    }
    let mut instance = Native::compile(module, &globals, entry).instance();
    instance.runtime().rng = Rng::seed_from_u64(seed);
    match instance.run(&[], &mut []) {
        Ok(()) => Ok(instance.into_globals()),
        Err(_) => interpret(u64::MAX),
    }
}

/// Lists one of the stages that need the data.
pub fn emit(stage: Stage, lowered: &Lowered, globals: &[Global]) -> String {
    let (module, globals, gradient) = differentiate(lowered, globals);
    let list = |entry| module.reachable(entry).into_iter().map(|id| module.function(id).to_string()).collect();
    match stage {
        Stage::Native => Native::listing(&module, &globals, gradient),
        Stage::Gradient => list(gradient),
        _ => list(lowered.log_density),
    }
}

fn differentiate(lowered: &Lowered, globals: &[Global]) -> (Module, Vec<Global>, FunctionId) {
    let (mut module, mut globals) = (lowered.module.clone(), globals.to_vec());
    let entry = ppl_differentiate::tape(&mut module, &mut globals, lowered.log_density);
    verify(&module, "differentiate");
    (module, globals, entry)
}

fn prints(module: &Module, entry: FunctionId) -> bool {
    let mut found = false;
    for id in module.reachable(entry) {
        walk(&module.function(id).body, &mut |stmt| found |= matches!(stmt, Stmt::Print(_)));
    }
    found
}
