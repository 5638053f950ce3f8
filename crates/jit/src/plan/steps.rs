//! Translates the steps of a plan, in order.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{F64, I32};
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cranelift_frontend::Switch;
use ppl_ir::Op;
use ppl_ir::plan::{Batch, Opaque, Plan, Recurrence, Step};

use super::cells::Cells;
use super::kernel::KernelCode;
use super::services;
use super::split::{self, Split};
use crate::emit::{Emitter, WORD};

const GRADIENT_SUM: i64 = offset_of!(services::Context, gradient_sum) as i64;

/// Returns how many cells the code needs, its tiles included.
pub fn translate(out: &mut Emitter, plan: &Plan, splits: &[Option<Split>], is_timed: bool) -> usize {
    let [context, base, position, gradient] = [0, 1, 2, 3].map(|i| out.parameters[i]);
    let mut steps = Steps {
        cells: Cells::new(out, plan, splits, base, position),
        context,
        rejected: out.create_block(),
        end: plan.cells as usize,
    };
    let lap = |out: &mut Emitter, number: usize| {
        if is_timed {
            let number = out.int(number as i64);
            out.call(services::lap as _, &[context, number], None);
        }
    };
    // Two laps past the steps: the time between evaluations, and that of an empty step.
    [0, 1].into_iter().for_each(|extra| lap(out, plan.steps.len() + extra));
    for (number, step) in plan.steps.iter().enumerate() {
        match step {
            _ if let Some(split) = &splits[number] => {
                let arguments = [context, base, out.address(split), out.generated_address(split.function)];
                out.call(split::run as _, &arguments, None);
            }
            Step::Kernel(kernel) => {
                let mut code = KernelCode::begin(out, &steps.cells, kernel, base);
                match plan.batches_of(kernel) {
                    Some(count) => batch(out, context, &mut code, count),
                    None => code.rows(out, None),
                }
                steps.end = steps.end.max(code.finish(out, &mut steps.cells));
            }
            Step::Recurrence(recurrence) => steps.recurrence(out, recurrence),
            Step::Opaque(opaque) => {
                let range = [out.int(0), out.int(1)];
                steps.opaques(out, std::slice::from_ref(opaque), range);
            }
        }
        lap(out, number);
    }
    steps.conclude(out, gradient);
    steps.end
}

/// Runs the rows of the selected one of `count` minibatches, if it has any.
fn batch(out: &mut Emitter, context: Value, code: &mut KernelCode, count: u32) {
    let batch = out.load_u32(context, offset_of!(services::Context, batch) as i64);
    let [start, end] = [0, 1].map(|end| {
        let (batch, count) = (out.offset(batch, end), out.int(count.into()));
        let product = out.ins().imul_imm_s(batch, i64::from(code.kernel.rows));
        out.ins().udiv(product, count)
    });
    let (rows, done) = (out.ins().isub(end, start), out.create_block());
    out.continue_if(rows, true, done, &[]);
    code.rows(out, Some([start, end]));
    out.ins().jump(done, &[]);
    out.enter(done);
}

struct Steps<'p> {
    cells: Cells<'p>,
    context: Value,
    rejected: Block,
    /// The end of the tiles.
    end: usize,
}

impl<'p> Steps<'p> {
    fn opaques(&self, out: &mut Emitter, opaques: &[Opaque], [start, end]: [Value; 2]) {
        let arguments = [self.context, self.cells.base, out.address(opaques.as_ptr()), start, end];
        let stopped = out.call_for(WORD, services::opaques as _, &arguments);
        out.continue_if(stopped, false, self.rejected, &[]);
    }

    /// A loop over the batches, which jumps to the code of each one's kernel.
    fn recurrence(&mut self, out: &mut Emitter, recurrence: &'p Recurrence) {
        let mut kernels: Vec<_> = recurrence
            .kernels
            .iter()
            .map(|kernel| KernelCode::begin(out, &self.cells, kernel, self.cells.base))
            .collect();
        let batches = recurrence.batches.as_ptr_range();
        let first = out.address(batches.start);
        let each_batch = out.begin_loop(first);
        let [kernel, start, end] = [offset_of!(Batch, kernel), offset_of!(Batch, start), offset_of!(Batch, end)]
            .map(|field| out.load_u32(each_batch.counter, field as i64));
        let arms: Vec<Block> =
            (0..kernels.len() + usize::from(!recurrence.opaques.is_empty())).map(|_| out.create_block()).collect();
        let (mut switch, join) = (Switch::new(), out.create_block());
        arms[..arms.len() - 1].iter().zip(0..).for_each(|(&arm, number)| switch.set_entry(number, arm));
        let kernel = out.ins().ireduce(I32, kernel);
        switch.emit(out, kernel, arms[arms.len() - 1]);
        for (number, arm) in arms.into_iter().enumerate() {
            out.enter(arm);
            match kernels.get_mut(number) {
                Some(code) => code.batch(out, start, end, recurrence.backwards),
                None => self.opaques(out, &recurrence.opaques, [start, end]),
            }
            out.ins().jump(join, &[]);
        }
        out.enter(join);
        let last = out.address(batches.end);
        out.end_loop(each_batch, size_of::<Batch>() as i64, last);
        kernels.into_iter().for_each(|code| self.end = self.end.max(code.finish(out, &mut self.cells)));
    }

    fn conclude(&self, out: &mut Emitter, gradient: Value) {
        let (cells, plan) = (&self.cells, self.cells.plan);
        if let Some(cell) = plan.violations {
            let operands = [cells.read(out, cell), out.real(F64, 0.0)];
            let holds = out.compare(Op::Equal, &operands);
            out.continue_if(holds, true, self.rejected, &[]);
        }
        if let Some(start) = plan.gradient {
            let sum = cells.copy_out(out, start..start + plan.inputs, gradient);
            out.store(sum, self.context, GRADIENT_SUM);
        }
        let mut density = out.real(F64, plan.offset);
        for summand in &plan.summands {
            let mut factor = out.real(F64, summand.weight);
            if let Some(scale) = summand.scale {
                let scale = cells.read(out, scale);
                factor = out.ins().fmul(factor, scale);
            }
            let value = cells.read(out, summand.cell);
            density = out.multiply_add(factor, value, density);
        }
        out.ins().return_(&[density]);
        out.set_cold_block(self.rejected);
        out.enter(self.rejected);
        let zero = out.real(F64, 0.0);
        out.store(zero, self.context, GRADIENT_SUM);
        let impossible = out.real(F64, f64::NEG_INFINITY);
        out.ins().return_(&[impossible]);
    }
}
