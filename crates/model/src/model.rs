//! A program compiled with its data.

use std::sync::Arc;

use ppl_check::tree;
use ppl_grammar::{Diagnostic, Sources};
use ppl_infer::Density;
use ppl_ir::{FunctionId, Global, GlobalId, Interpreter, MAX_TAPE_LENGTH, Stop};
use ppl_lower::{Lowered, Role};
use ppl_math::Rng;
use ppl_math::hierarchy::Hierarchy;

use crate::engine::{Engine, Worker, replay_with_slopes};
use crate::origins::Origins;
use crate::{Error, Program, Terms, Variable, with_deep_stack};

pub struct Model {
    sources: Arc<Sources>,
    pub(crate) tree: Arc<tree::Program>,
    lowered: Lowered,
    globals: Vec<Global>,
    origins: Origins,
    pub(crate) engine: Engine,
    variables: Vec<Variable>,
    warnings: Vec<Diagnostic>,
    pub(crate) terms: Option<Terms>,
}

impl Model {
    pub(crate) fn new(
        program: &Program,
        lowered: Lowered,
        globals: Vec<Global>,
        origins: Origins,
        engine: Engine,
        warnings: Vec<Diagnostic>,
    ) -> Result<Self, Error> {
        let variables = lowered.variables.iter().map(|variable| Variable::new(variable, &globals));
        let (sources, tree) = (program.sources.clone(), program.tree.clone());
        let model = Self {
            variables: variables.collect(),
            sources,
            tree,
            lowered,
            globals,
            origins,
            engine,
            warnings,
            terms: None,
        };
        if model.engine.is_impossible() {
            // Any point will do, as long as no two of its coordinates tie.
            return Err(model.explain(&(1..=model.dimension()).map(|i| (i as f64).sin()).collect::<Vec<_>>()));
        }
        Ok(model)
    }

    /// The number of unconstrained values.
    pub fn dimension(&self) -> usize {
        count(&self.globals, self.lowered.dimension)
    }

    /// The name of each output value, such as `L.2.1`, `t:2.1` or `z.real`. The first index runs fastest.
    pub fn columns(&self) -> Vec<String> {
        Variable::columns(&self.variables)
    }

    /// Roughly the nanoseconds that a gradient takes. It is counted, so it is the same in every run.
    pub fn cost(&self) -> f64 {
        self.engine.specialised().map_or(100.0 * (1 + self.dimension()) as f64, |native| native.plan().cost())
    }

    pub fn sources(&self) -> &Arc<Sources> {
        &self.sources
    }

    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// What was told apart, if the objective is the likelihood.
    pub fn terms(&self) -> Option<&Terms> {
        self.terms.as_ref()
    }

    /// The number of minibatches, and of the rows in all of them. Without minibatches, both are 1.
    pub fn batches(&self) -> (usize, usize) {
        let batching = self.engine.batched.as_ref().and_then(|batched| batched.plan().batching.as_ref());
        batching.map_or((1, 1), |batching| (batching.count as usize, batching.rows as usize))
    }

    /// The program as written, and the data that it reads.
    pub fn ir(&self) -> (&Lowered, &[Global]) {
        (&self.lowered, &self.globals)
    }

    /// The location-scale hierarchies among the parameters, which the sampler may reparameterise.
    pub fn hierarchy(&self) -> &Arc<Hierarchy> {
        &self.engine.hierarchy
    }

    /// Each thread needs its own.
    pub fn evaluator(&self) -> Evaluator<'_> {
        let width = self.variables.iter().map(Variable::length).sum();
        Evaluator {
            model: self,
            worker: self.engine.worker(&self.lowered, &self.globals),
            dimension: self.dimension(),
            width,
            is_silent: false,
        }
    }

    /// Why the density or its gradient is not finite at `position`.
    pub fn explain(&self, position: &[f64]) -> Error {
        let mut total = [0.0];
        let interpreter = |model| Self::interpreter(model).explaining();
        let outcome = with_deep_stack(|| {
            interpreter(self).run(self.lowered.log_density, &[position], &mut [&mut total])?;
            replay_with_slopes(&self.lowered, &self.globals, position)
        });
        match outcome {
            Err(report) => self.origins.locate(Error::from_report(&self.sources, report)),
            Ok(()) if total[0].is_finite() => Error::new(&self.sources, self.explain_gradient(position)),
            Ok(()) => Error::new(&self.sources, Diagnostic::new(format!("the log density overflows to {}", total[0]))),
        }
    }

    fn explain_gradient(&self, position: &[f64]) -> Diagnostic {
        let (mut worker, mut gradient) = (self.evaluator().worker, vec![0.0; position.len()]);
        let _ = worker.gradient_as_written(position, &mut gradient, true);
        let mut rest = &gradient[..];
        for variable in &self.lowered.variables {
            let Role::Parameter { length } = variable.role else { break };
            let own;
            (own, rest) = rest.split_at(count(&self.globals, length));
            if let Some(slope) = own.iter().find(|slope| !slope.is_finite()) {
                return Diagnostic::new(format!("the gradient with respect to `{}` is {slope}", variable.name))
                    .at(variable.span, "")
                    .help("look for a function of it at the edge of its domain, such as `sqrt` at 0");
            }
        }
        Diagnostic::new("the log density and its gradient are finite at this point")
    }

    /// Replays a fatal stop of compiled code, to say what it was.
    fn replay(&self, function: FunctionId, position: &[f64], rng: Option<Rng>, out: &mut [f64]) -> Error {
        let outcome = with_deep_stack(|| {
            let mut interpreter = self.interpreter();
            interpreter.runtime().silent = true;
            rng.into_iter().for_each(|rng| interpreter.runtime().rng = rng);
            interpreter.run(function, &[position], &mut [out])?;
            if function == self.lowered.outputs {
                Ok(())
            } else {
                replay_with_slopes(&self.lowered, &self.globals, position)
            }
        });
        match outcome {
            Err(report) => self.origins.locate(Error::from_report(&self.sources, report)),
            Ok(()) => {
                let limit = format!("a gradient may take {MAX_TAPE_LENGTH} operations that run as written");
                Error::new(&self.sources, Diagnostic::new("the model ran out of memory or of stack").help(limit))
            }
        }
    }

    fn interpreter(&self) -> Interpreter<'_> {
        Interpreter::new(&self.lowered.module, self.globals.clone())
    }
}

pub struct Evaluator<'m> {
    model: &'m Model,
    worker: Worker<'m>,
    dimension: usize,
    width: usize,
    is_silent: bool,
}

impl Evaluator<'_> {
    /// Lets a large model share each gradient among the threads of the current `rayon` pool. No result changes.
    pub fn with_threads(mut self, allowed: bool) -> Self {
        self.worker.use_threads(allowed);
        self
    }

    /// Stops [`Self::outputs`] from running the model's `print` statements.
    pub fn silence(&mut self) {
        self.is_silent = true;
    }

    /// Some columns of the parameters, which are written before anything can stop the rest.
    pub(crate) fn parameters(&mut self, position: &[f64], columns: &[usize]) -> Vec<f64> {
        let mut values = vec![f64::NAN; self.width];
        let _ = self.worker.outputs(position, &mut rand::SeedableRng::seed_from_u64(0), &mut values, true);
        columns.iter().map(|&column| values[column]).collect()
    }

    /// Writes one value per column. Gives `false` if the point was rejected; what was not computed is then NaN.
    pub fn outputs(&mut self, position: &[f64], rng: &mut Rng, values: &mut [f64]) -> Result<bool, Error> {
        // Compiled code trusts these lengths.
        assert_eq!((position.len(), values.len()), (self.dimension(), self.width), "lengths must match the model");
        values.fill(f64::NAN);
        let before = rng.clone();
        match self.worker.outputs(position, rng, values, self.is_silent) {
            Ok(()) => Ok(true),
            Err(Stop::Rejected) => Ok(false),
            Err(Stop::Fatal) => Err(self.model.replay(self.model.lowered.outputs, position, Some(before), values)),
        }
    }
}

impl Density for Evaluator<'_> {
    type Error = Error;

    fn dimension(&self) -> usize {
        self.model.dimension()
    }

    fn cost(&self) -> f64 {
        self.model.cost()
    }

    fn hierarchy(&self) -> Arc<Hierarchy> {
        self.model.hierarchy().clone()
    }

    fn batches(&self) -> (usize, usize) {
        self.model.batches()
    }

    fn select_batch(&mut self, batch: Option<usize>) {
        self.worker.select_batch(batch);
    }

    #[inline]
    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
        assert!(position.len() == self.dimension && gradient.len() == self.dimension, "lengths must match the model");
        match self.worker.gradient(position, gradient) {
            Ok(log_density) => Ok(log_density),
            Err(Stop::Rejected) => Ok(f64::NEG_INFINITY),
            Err(Stop::Fatal) => Err(self.model.replay(self.model.lowered.log_density, position, None, &mut [0.0])),
        }
    }
}

pub(crate) fn count(globals: &[Global], id: GlobalId) -> usize {
    match globals[id.index()] {
        Global::Scalar(value) => value as usize,
        Global::Buffer(_) => unreachable!("a size is a scalar"),
    }
}
