//! Every way to compute a gradient, side by side.

use ppl_infer::Density;
use ppl_ir::plan::Plan;
use ppl_ir::{Differentiable, Function, FunctionId, Global, Interpreter, Module, Stop, Taped, TapedFunction};
use ppl_jit::{Instance, Native, NativePlan, PlanInstance};
use ppl_model::{Evaluator, Model};
use ppl_specialise::{Refusal, Specialised, specialise};

/// The log density and its gradient.
pub type Outcome = Result<(f64, Vec<f64>), Stop>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    InterpretedTape,
    CompiledTape,
    InterpretedPlan,
    CompiledPlan,
    ThreadedPlan,
    /// What a sampler calls.
    Evaluator,
}

pub struct Ways<'m> {
    model: &'m Model,
    tape: Tape,
    compiled_tape: Taped<Instance>,
    plan: Option<Plans>,
    evaluator: Evaluator<'m>,
}

struct Plans {
    plan: Plan,
    outlined: Vec<Tape>,
    compiled: PlanInstance,
    threaded: PlanInstance,
}

/// A differentiated function.
struct Tape {
    module: Module,
    globals: Vec<Global>,
    entry: FunctionId,
}

impl<'m> Ways<'m> {
    pub fn new(model: &'m Model) -> Self {
        let (lowered, globals) = model.ir();
        let tape = Tape::new(&lowered.module, globals, lowered.module.function(lowered.log_density).clone());
        let plan = specialised(model).ok().map(|Specialised { plan, outlined, systems, globals, .. }| {
            let module = Module { functions: [&lowered.module.functions[..], &systems].concat() };
            let plan = ppl_differentiate::gradient(plan);
            assert_eq!(plan.verify(), Ok(()));
            let outlined: Vec<Tape> =
                outlined.into_iter().map(|outlined| Tape::new(&module, &globals, outlined.function)).collect();
            let compiled = NativePlan::compile(plan.clone(), outlined.iter().map(Tape::compile).collect());
            let mut threaded = compiled.instance();
            threaded.use_threads(true);
            Plans { plan, outlined, compiled: compiled.instance(), threaded }
        });
        Self { model, compiled_tape: Taped::new(tape.compile().instance()), tape, plan, evaluator: model.evaluator() }
    }

    /// The first is the interpreted tape. Compiled code keeps its state from one call to the next, as in a sampler.
    pub fn outcomes(&mut self, position: &[f64]) -> Vec<(Way, Outcome)> {
        let mut outcomes = vec![
            (Way::InterpretedTape, sweep(&mut self.tape.interpreter(), position)),
            (Way::CompiledTape, sweep(&mut self.compiled_tape, position)),
        ];
        if let Some(Plans { plan, outlined, compiled, threaded }) = &mut self.plan {
            let mut outlined: Vec<_> = outlined.iter().map(Tape::interpreter).collect();
            outcomes.push((Way::InterpretedPlan, plan.interpret(position, &mut outlined)));
            outcomes.push((Way::CompiledPlan, filling(position, |gradient| compiled.evaluate(position, gradient))));
            outcomes.push((Way::ThreadedPlan, filling(position, |gradient| threaded.evaluate(position, gradient))));
        }
        let evaluate = |gradient: &mut [f64]| self.evaluator.evaluate(position, gradient).map_err(|_| Stop::Fatal);
        outcomes.push((Way::Evaluator, filling(position, evaluate)));
        outcomes
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref().map(|plans| &plans.plan)
    }

    pub fn log_density(&self, position: &[f64]) -> Result<f64, Stop> {
        log_density(self.model, position)
    }
}

impl Way {
    /// A plan may answer with a NaN or an infinity where the true value is finite. The evaluator then uses the tape.
    pub fn defers(self, outcome: &Outcome) -> bool {
        matches!(self, Way::InterpretedPlan | Way::CompiledPlan | Way::ThreadedPlan)
            && outcome
                .as_ref()
                .is_ok_and(|(density, gradient)| !gradient.iter().chain([density]).all(|x| x.is_finite()))
    }
}

/// Interprets the program as written, with no derivatives.
pub fn log_density(model: &Model, position: &[f64]) -> Result<f64, Stop> {
    let (lowered, globals) = model.ir();
    let mut density = [0.0];
    let mut interpreter = Interpreter::new(&lowered.module, globals.to_vec());
    interpreter.run(lowered.log_density, &[position], &mut [&mut density]).map_err(|report| report.stop)?;
    Ok(density[0])
}

pub fn specialised(model: &Model) -> Result<Specialised, Refusal> {
    let (lowered, globals) = model.ir();
    specialise(&lowered.module, globals, lowered.log_density, model.dimension())
}

/// The density is held to `tolerance` of its size, and the gradient to `tolerance` of its largest element. Sizes below
/// `floor` count as `floor`.
pub fn compare(actual: &Outcome, expected: &Outcome, tolerance: f64, floor: f64) -> Result<(), String> {
    let [actual, expected] = [actual, expected].map(as_sampled);
    let (Ok((density, gradient)), Ok((true_density, true_gradient))) = (actual, expected) else {
        let [actual, expected] = [actual, expected].map(|outcome| outcome.map(|(density, _)| density));
        return if actual == expected { Ok(()) } else { Err(format!("gives {actual:?}, not {expected:?}")) };
    };
    let is_close = |x: f64, truth: f64, size: f64| x == truth || (x - truth).abs() <= tolerance * size.max(floor);
    if !is_close(*density, *true_density, true_density.abs()) {
        return Err(format!("gives the density {density:e}, not {true_density:e}"));
    }
    let largest = true_gradient.iter().fold(0.0, |largest, slope| slope.abs().max(largest));
    match (0..gradient.len()).find(|&i| !is_close(gradient[i], true_gradient[i], largest)) {
        Some(i) => Err(format!("gives {:e} for slope {i}, not {:e}", gradient[i], true_gradient[i])),
        None => Ok(()),
    }
}

/// A sampler treats a density of NaN or negative infinity as a rejection.
pub fn as_sampled(outcome: &Outcome) -> Result<&(f64, Vec<f64>), Stop> {
    outcome.as_ref().map_err(|&stop| stop).and_then(|answer| match answer.0 > f64::NEG_INFINITY {
        true => Ok(answer),
        false => Err(Stop::Rejected),
    })
}

impl Tape {
    fn new(module: &Module, globals: &[Global], function: Function) -> Self {
        let (mut module, mut globals) = (module.clone(), globals.to_vec());
        let plain = module.add(function);
        let entry = ppl_differentiate::tape(&mut module, &mut globals, plain);
        assert_eq!(ppl_ir::verify(&module), Ok(()));
        Self { module, globals, entry }
    }

    fn compile(&self) -> Native {
        Native::compile(&self.module, &self.globals, self.entry)
    }

    fn interpreter(&self) -> Taped<(Interpreter<'_>, FunctionId)> {
        Taped::new((Interpreter::new(&self.module, self.globals.clone()), self.entry))
    }
}

fn sweep(taped: &mut Taped<impl TapedFunction>, position: &[f64]) -> Outcome {
    let (mut density, mut gradient) = ([0.0], vec![0.0; position.len()]);
    taped.forward(position, &mut density)?;
    taped.reverse(&[1.0], &mut gradient);
    Ok((density[0], gradient))
}

/// The gradient starts as NaN, so that an element left unwritten shows.
fn filling(position: &[f64], evaluate: impl FnOnce(&mut [f64]) -> Result<f64, Stop>) -> Outcome {
    let mut gradient = vec![f64::NAN; position.len()];
    Ok((evaluate(&mut gradient)?, gradient))
}
