//! Compiled code that reports some of a log density's terms and densities.

use std::ops::Range;

use ppl_factors::rewrite::Reporter;
use ppl_factors::{Application, Place};
use ppl_ir::{FunctionId, GlobalId, Interpreter, Module, Stop};
use ppl_jit::{Instance, Native};
use ppl_math::Rng;

use super::{Factored, Saved};
use crate::{Error, with_deep_stack};

/// A function over buffers, which the interpreter replays to explain a fault.
pub struct Compiled<'s> {
    saved: &'s Saved,
    module: Module,
    entry: FunctionId,
    native: Native,
}

impl<'s> Compiled<'s> {
    pub fn new(saved: &'s Saved, module: Module, entry: FunctionId) -> Self {
        crate::verify(&module, "a workflow's rewrite");
        let native = with_deep_stack(|| Native::compile(&module, &saved.globals, entry));
        Self { saved, module, entry, native }
    }

    pub fn instance(&self) -> Instance {
        let mut instance = self.native.instance();
        instance.runtime().silent = true;
        instance
    }

    /// Gives `false` for a rejection.
    pub fn run(&self, instance: &mut Instance, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) -> Result<bool, Error> {
        let before = instance.runtime().rng.clone();
        instance.runtime().target = 0.0;
        match instance.run(inputs, outputs) {
            Err(Stop::Fatal) => Err(self.explain(before, inputs, outputs)),
            outcome => Ok(outcome.is_ok()),
        }
    }

    pub fn run_with(
        &self,
        instance: &mut Instance,
        rng: &mut Rng,
        inputs: &[&[f64]],
        outputs: &mut [&mut [f64]],
    ) -> Result<bool, Error> {
        std::mem::swap(&mut instance.runtime().rng, rng);
        let outcome = self.run(instance, inputs, outputs);
        std::mem::swap(&mut instance.runtime().rng, rng);
        outcome
    }

    pub fn explain(&self, rng: Rng, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) -> Error {
        let outcome = with_deep_stack(|| {
            let mut interpreter = Interpreter::new(&self.module, self.saved.globals.clone());
            (interpreter.runtime().rng, interpreter.runtime().silent) = (rng, true);
            interpreter.run(self.entry, inputs, outputs)
        });
        let unknown = || ppl_ir::Report::new(Stop::Fatal, "the model ran out of memory or of stack".into(), None);
        Error::from_report(self.saved.sources(), outcome.err().unwrap_or_else(unknown))
    }
}

pub struct Probe<'f> {
    compiled: Compiled<'f>,
    reporter: Reporter,
    width: usize,
}

/// One thread's working space.
pub struct Probing<'p> {
    probe: &'p Probe<'p>,
    instance: Instance,
    /// Results to put in place of those of densities, by the starts of their records. NaN leaves one as it is.
    pub results: Vec<f64>,
    pub outcomes: Vec<Vec<f64>>,
    pub report: Vec<f64>,
    pub total: [f64; 1],
}

impl<'f> Probe<'f> {
    /// The globals `outcomes` are read from each [`Probing`].
    pub fn new(factored: &'f Factored, places: impl Iterator<Item = Place> + Send, outcomes: &[GlobalId]) -> Self {
        let Factored { saved, accounts, .. } = factored;
        let mut reporter = with_deep_stack(|| Reporter::new(&saved.lowered, accounts, places, outcomes));
        let mut module = saved.lowered.module.clone();
        let entry = module.add(std::mem::take(&mut reporter.function));
        Self { compiled: Compiled::new(saved, module, entry), reporter, width: saved.width() }
    }

    pub fn index(&self, place: Place) -> usize {
        self.reporter.index(place)
    }

    pub fn record(&self, application: &Application) -> Range<usize> {
        let start = self.index(application.place);
        start..start + application.length as usize
    }

    pub fn start(&self, outcomes: Vec<Vec<f64>>) -> Probing<'_> {
        let blank = || vec![f64::NAN; self.reporter.length];
        Probing {
            probe: self,
            instance: self.compiled.instance(),
            results: blank(),
            outcomes,
            report: blank(),
            total: [0.0],
        }
    }
}

impl Probing<'_> {
    /// Gives `false` if the model rejects the point.
    pub fn run(&mut self, point: &[f64]) -> Result<bool, Error> {
        self.with_buffers(point, |compiled, instance, inputs, outputs| compiled.run(instance, inputs, outputs))
    }

    /// Why it did.
    pub fn explain(&mut self, point: &[f64]) -> Error {
        self.with_buffers(point, |compiled, instance, inputs, outputs| {
            compiled.explain(instance.runtime().rng.clone(), inputs, outputs)
        })
    }

    fn with_buffers<T>(
        &mut self,
        point: &[f64],
        call: impl FnOnce(&Compiled, &mut Instance, &[&[f64]], &mut [&mut [f64]]) -> T,
    ) -> T {
        assert_eq!(point.len(), self.probe.width, "a point has every column of the parameters");
        let inputs = Vec::from_iter([point, &self.results].into_iter().chain(self.outcomes.iter().map(Vec::as_slice)));
        call(&self.probe.compiled, &mut self.instance, &inputs, &mut [&mut self.total, &mut self.report])
    }
}
