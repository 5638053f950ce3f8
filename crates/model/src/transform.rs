//! Runs the transformed data.

use ppl_ir::machine::Limit;
use ppl_ir::{Global, Interpreter, Report};
use ppl_jit::Native;
use ppl_lower::Lowered;
use ppl_math::Rng;
use rand::SeedableRng;

/// The loop iterations of transformed data that take about as long to interpret as it takes to compile.
const TRANSFORM_FUEL: u64 = 100_000;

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
    if !module.prints(entry) {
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
