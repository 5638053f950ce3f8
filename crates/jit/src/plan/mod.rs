//! A differentiated plan, compiled to one function.

mod cells;
mod kernel;
mod passes;
mod services;
mod split;
mod steps;
mod values;

use std::sync::Arc;
use std::time::{Duration, Instant};

use cranelift_codegen::ir::types::F64;
use ppl_ir::plan::{Plan, Step};
use ppl_ir::{Stop, Taped};

use crate::Native;
use crate::code::Code;
use crate::emit::WORD;
use services::Context;
use split::Split;

/// Returns the log density, or negative infinity for a point that is rejected.
type Entry =
    unsafe extern "C" fn(context: *mut Context, cells: *mut f64, position: *const f64, gradient: *mut f64) -> f64;

/// Cheap to clone.
#[derive(Clone)]
pub struct NativePlan(Arc<Compiled>);

struct Compiled {
    entry: Entry,
    /// The code holds addresses within these two.
    plan: Arc<Plan>,
    _splits: Vec<Option<Split>>,
    outlined: Vec<Native>,
    /// The plan's cells, and the tiles beyond them.
    cells: usize,
    code: Code,
}

impl NativePlan {
    /// `outlined` holds the differentiated functions of the plan's outlined statements.
    pub fn compile(plan: Plan, outlined: Vec<Native>) -> Self {
        Self::build(plan, outlined, Code::new(false), false)
    }

    /// The same, with a clock read after each step: see [`PlanInstance::laps`].
    pub fn timed(&self) -> Self {
        Self::build(self.plan().clone(), self.0.outlined.clone(), Code::new(false), true)
    }

    /// The assembly that [`Self::compile`] makes.
    pub fn listing(plan: Plan) -> String {
        Self::build(plan, Vec::new(), Code::new(true), false).0.code.listing.clone().unwrap_or_default()
    }

    fn build(plan: Plan, outlined: Vec<Native>, mut code: Code, is_timed: bool) -> Self {
        if let Err(why) = plan.verify() {
            panic!("the plan is malformed: {why}");
        }
        let (plan, id, mut cells) = (Arc::new(plan), code.declare(&[WORD; 4], F64), 0);
        let split =
            |step: &Step| if let Step::Kernel(kernel) = step { Split::new(&mut code, &plan, kernel) } else { None };
        let splits: Vec<Option<Split>> = plan.steps.iter().map(split).collect();
        code.define(id, |out| cells = steps::translate(out, &plan, &splits, is_timed));
        // SAFETY: the function was declared with four words for parameters and a real for its result.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code.finish(id)) };
        Self(Arc::new(Compiled { entry, plan, _splits: splits, outlined, cells, code }))
    }

    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// The state for running it on one thread.
    pub fn instance(&self) -> PlanInstance {
        const LINE: usize = 64;
        let mut storage = vec![0.0; self.0.cells + LINE / 8];
        let start = storage.as_ptr().align_offset(LINE);
        self.0.plan.write_constants(&mut storage[start..]);
        let outlined = self.0.outlined.iter().map(|native| Taped::new(native.instance())).collect();
        let context = Context {
            plan: self.0.plan.clone(),
            outlined,
            stop: None,
            gradient_sum: 0.0,
            uses_threads: false,
            batch: 0,
            copies: Vec::new(),
            laps: vec![Duration::ZERO; self.0.plan.steps.len() + 2],
            clock: Instant::now(),
        };
        PlanInstance {
            entry: self.0.entry,
            inputs: self.0.plan.inputs as usize,
            storage,
            start,
            context,
            _code: self.clone(),
        }
    }
}

pub struct PlanInstance {
    entry: Entry,
    inputs: usize,
    /// The cells begin at `start`, on a cache line.
    storage: Vec<f64>,
    start: usize,
    context: Context,
    _code: NativePlan,
}

impl PlanInstance {
    /// The log density, which is negative infinity where a check fails. Only an outlined statement can stop it.
    #[inline]
    pub fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Stop> {
        assert!(position.len() == self.inputs && gradient.len() == self.inputs);
        // SAFETY: the plan was verified to stay within its cells and data, and the slices are as long as its inputs.
        let density = unsafe {
            let cells = self.storage.as_mut_ptr().add(self.start);
            (self.entry)(&mut self.context, cells, position.as_ptr(), gradient.as_mut_ptr())
        };
        self.context.stop.take().map_or(Ok(density), Err)
    }

    /// Lets long kernels run on the global thread pool, which changes no result.
    pub fn use_threads(&mut self, allowed: bool) {
        self.context.uses_threads = allowed;
    }

    /// For a plan with minibatches. The numbers wrap around.
    pub fn select_batch(&mut self, batch: usize) {
        let count = self.context.plan.batching.as_ref().map_or(1, |batching| batching.count);
        self.context.batch = (batch % count as usize) as u32;
    }

    /// For timed code, the time spent so far in each step, less what reading the clock took.
    pub fn laps(&self) -> Vec<Duration> {
        let (steps, extra) = self.context.laps.split_at(self.context.plan.steps.len());
        steps.iter().map(|lap| lap.saturating_sub(extra[1])).collect()
    }

    /// Whether the last gradient was surely finite. Reading it back to see would stall on its fresh stores.
    #[inline]
    pub fn had_finite_gradient(&self) -> bool {
        self.context.gradient_sum.is_finite()
    }
}
