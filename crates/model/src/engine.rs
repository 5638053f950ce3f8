//! How the gradient and the outputs are computed: specialise, differentiate, emit.

use std::sync::{Arc, OnceLock};

use ppl_grammar::Diagnostic;
use ppl_ir::{Differentiable, Function, FunctionId, Global, Interpreter, Module, Report, Span, Stop, Taped};
use ppl_jit::{Instance, Native, NativePlan, PlanInstance};
use ppl_lower::Lowered;
use ppl_math::Rng;
use ppl_math::hierarchy::Hierarchy;
use ppl_specialise::{Obstacle, Outlined, Refusal, Specialised, Treatment, specialise};

use crate::batches::Batches;
use crate::model::count;
use crate::{Stage, verify, with_deep_stack};

/// Within this distance of the origin, and above this log density, a NaN is more likely to come from the specialiser's
/// algebra than from a trajectory that has flown off.
const ORDINARY_POSITION: f64 = 150.0;
const ORDINARY_DENSITY: f64 = -1e30;

/// The compiled code of a model, which all threads share.
pub struct Engine {
    specialised: Result<NativePlan, Refusal>,
    /// The same density, on one minibatch at a time.
    pub batched: Option<NativePlan>,
    pub treatments: Vec<(Span, Treatment)>,
    may_underflow: bool,
    as_written: OnceLock<Native>,
    outputs: OnceLock<Native>,
    pub hierarchy: Arc<Hierarchy>,
}

impl Engine {
    pub fn new(lowered: &Lowered, globals: &[Global], batches: Option<Batches>) -> Result<Self, Diagnostic> {
        let mut batched: Result<_, Diagnostic> = Ok(None);
        let (mut treatments, mut may_underflow, mut hierarchy) = (Vec::new(), false, Arc::default());
        let specialised = specialised(lowered, globals).map(|specialised| {
            let Specialised { plan, outlined, systems, globals, .. } = specialised;
            (treatments, may_underflow) = (specialised.treatments, specialised.may_underflow);
            hierarchy = Arc::new(specialised.hierarchy);
            let mut natives: Vec<Native> = Vec::new();
            for Outlined { function, twin, .. } in outlined {
                let compile = || compile_taped(&lowered.module, &systems, &globals, function);
                natives.push(twin.map_or_else(compile, |twin| natives[twin].clone()));
            }
            let compile = |plan| NativePlan::compile(ppl_differentiate::gradient(plan), natives.clone());
            batched = batches.map_or(Ok(None), |batches| Ok(batches.of(&plan)?.map(compile)));
            compile(plan)
        });
        if batches.is_some() && matches!(specialised, Err(Refusal::AsWritten(_))) {
            return Err(Batches::unspecialised());
        }
        Ok(Self {
            specialised,
            batched: batched?,
            treatments,
            may_underflow,
            hierarchy,
            as_written: OnceLock::new(),
            outputs: OnceLock::new(),
        })
    }

    /// The specialised code, or what stands in its way.
    pub fn specialised(&self) -> Result<&NativePlan, Option<Obstacle>> {
        self.specialised
            .as_ref()
            .map_err(|refusal| if let Refusal::AsWritten(obstacle) = refusal { Some(*obstacle) } else { None })
    }

    /// Whether the data alone rules out every point.
    pub fn is_impossible(&self) -> bool {
        matches!(self.specialised, Err(Refusal::Impossible))
    }

    pub fn worker<'m>(&'m self, lowered: &'m Lowered, globals: &'m [Global]) -> Worker<'m> {
        let specialised = self.specialised.as_ref().ok().map(NativePlan::instance);
        Worker {
            engine: self,
            lowered,
            globals,
            specialised,
            other: None,
            is_batched: false,
            as_written: None,
            outputs: None,
        }
    }
}

/// The state of one thread.
pub struct Worker<'m> {
    engine: &'m Engine,
    lowered: &'m Lowered,
    globals: &'m [Global],
    specialised: Option<PlanInstance>,
    /// Whichever of the whole and the batched plan is not in use.
    other: Option<PlanInstance>,
    is_batched: bool,
    as_written: Option<Taped<Instance>>,
    outputs: Option<Instance>,
}

impl Worker<'_> {
    /// Gives the log density. Specialised code does not guard against `0 * inf`, so where it gives NaN at an ordinary
    /// point, the program as written decides.
    #[inline]
    pub fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        let Some(specialised) = &mut self.specialised else {
            return self.gradient_as_written(position, gradient, false);
        };
        let density = specialised.evaluate(position, gradient)?;
        let is_doubtful = match density {
            f64::NEG_INFINITY => self.engine.may_underflow && !specialised.had_finite_gradient(),
            _ if density.is_finite() => !specialised.had_finite_gradient() && density > ORDINARY_DENSITY,
            _ => self.engine.may_underflow || position.iter().all(|x| x.abs() < ORDINARY_POSITION),
        };
        if is_doubtful && !self.is_batched { self.gradient_as_written(position, gradient, true) } else { Ok(density) }
    }

    pub fn select_batch(&mut self, batch: Option<usize>) {
        let Some(batched) = &self.engine.batched else { return };
        if batch.is_some() != self.is_batched {
            self.other.get_or_insert_with(|| batched.instance());
            std::mem::swap(&mut self.specialised, &mut self.other);
            self.is_batched = batch.is_some();
        }
        self.specialised.iter_mut().zip(batch).for_each(|(plan, batch)| plan.select_batch(batch));
    }

    pub fn use_threads(&mut self, allowed: bool) {
        self.specialised.iter_mut().for_each(|specialised| specialised.use_threads(allowed));
    }

    /// A `silent` evaluation prints nothing.
    #[cold]
    pub fn gradient_as_written(&mut self, position: &[f64], gradient: &mut [f64], silent: bool) -> Result<f64, Stop> {
        let module = &self.lowered.module;
        let compile = || {
            with_deep_stack(|| {
                compile_taped(module, &[], self.globals, module.function(self.lowered.log_density).clone())
            })
        };
        let taped =
            self.as_written.get_or_insert_with(|| Taped::new(self.engine.as_written.get_or_init(compile).instance()));
        taped.function.runtime().silent = silent;
        let mut density = [0.0];
        gradient.fill(0.0);
        taped.forward(position, &mut density)?;
        taped.reverse(&[1.0], gradient);
        Ok(density[0])
    }

    pub fn outputs(&mut self, position: &[f64], rng: &mut Rng, values: &mut [f64], silent: bool) -> Result<(), Stop> {
        let compile = || with_deep_stack(|| Native::compile(&self.lowered.module, self.globals, self.lowered.outputs));
        let instance = self.outputs.get_or_insert_with(|| self.engine.outputs.get_or_init(compile).instance());
        instance.runtime().silent = silent;
        std::mem::swap(&mut instance.runtime().rng, rng);
        let outcome = instance.run(&[position], &mut [values]);
        std::mem::swap(&mut instance.runtime().rng, rng);
        outcome
    }
}

/// Interprets the log density with its slopes. A solver then takes other steps than without, and may fail otherwise.
pub fn replay_with_slopes(lowered: &Lowered, globals: &[Global], position: &[f64]) -> Result<(), Report> {
    let function = lowered.module.function(lowered.log_density).clone();
    let (module, globals, entry) = taped(&lowered.module, &[], globals, function);
    let mut interpreter = Interpreter::new(&module, globals);
    interpreter.runtime().silent = true;
    interpreter.runtime().tape.restart(position.len());
    let slots: Vec<f64> = (1..=position.len()).map(|slot| slot as f64).collect();
    interpreter.run(entry, &[position, &slots], &mut [&mut [0.0], &mut [0.0]])
}

/// Lists one of the stages that need the data.
pub fn emit(stage: Stage, lowered: &Lowered, globals: &[Global]) -> String {
    let (plan, functions, systems, globals) = match specialised(lowered, globals) {
        Ok(Specialised { plan, outlined, systems, globals, .. }) => {
            let distinct = outlined.into_iter().filter(|outlined| outlined.twin.is_none());
            (Some(plan), distinct.map(|outlined| outlined.function).collect(), systems, globals)
        }
        Err(_) => (None, vec![lowered.module.function(lowered.log_density).clone()], Vec::new(), globals.to_vec()),
    };
    let plan = plan.map(|plan| match stage {
        Stage::Native => NativePlan::listing(ppl_differentiate::gradient(plan)),
        Stage::Gradient => ppl_differentiate::gradient(plan).to_string(),
        _ => plan.to_string(),
    });
    let functions = functions.into_iter().map(|function| {
        if stage == Stage::Specialised {
            return function.to_string();
        }
        let (module, globals, entry) = taped(&lowered.module, &systems, &globals, function);
        match stage {
            Stage::Native => Native::listing(&module, &globals, entry),
            _ => module.reachable(entry).into_iter().map(|id| module.function(id).to_string()).collect(),
        }
    });
    let systems = systems.iter().filter(|_| stage == Stage::Specialised).map(Function::to_string);
    plan.into_iter().chain(functions).chain(systems).collect()
}

fn specialised(lowered: &Lowered, globals: &[Global]) -> Result<Specialised, Refusal> {
    let specialised = specialise(&lowered.module, globals, lowered.log_density, count(globals, lowered.dimension))?;
    debug_assert_eq!(specialised.plan.verify(), Ok(()), "`specialise` broke the IR");
    Ok(specialised)
}

/// A copy of the module with the differentiated form of `function`, which may call into it and into `systems`.
fn taped(
    module: &Module,
    systems: &[Function],
    globals: &[Global],
    function: Function,
) -> (Module, Vec<Global>, FunctionId) {
    let (mut module, mut globals) = (module.clone(), globals.to_vec());
    module.functions.extend_from_slice(systems);
    let plain = module.add(function);
    verify(&module, "specialise");
    let entry = ppl_differentiate::tape(&mut module, &mut globals, plain);
    verify(&module, "differentiate");
    (module, globals, entry)
}

fn compile_taped(module: &Module, systems: &[Function], globals: &[Global], function: Function) -> Native {
    let (module, globals, entry) = taped(module, systems, globals, function);
    Native::compile(&module, &globals, entry)
}
