//! Differentiates a plan. Every cell gets an adjoint, and the steps are followed by their reverses, last first.
//!
//! A kernel that sums straight into the density knows its adjoint beforehand, so it runs forward and back in one pass
//! and saves nothing.

use ppl_ir::Op;
use ppl_ir::plan::{Access, Batch, Cell, Inst, Kernel, Opaque, Plan, Recurrence, Step, Summand};

use crate::kernel::Reverser;

pub fn gradient(mut plan: Plan) -> Plan {
    let adjoint_offset = plan.cells;
    let mut reverser = Reverser::new(&plan);
    let (mut forward, mut fused, mut summands) = (Vec::new(), Vec::new(), plan.summands.clone());
    let mut seeds = Vec::new();
    for step in std::mem::take(&mut plan.steps) {
        match (&step, sole_sum(&step).and_then(|cell| summands.iter().position(|summand| summand.cell == cell))) {
            (Step::Kernel(kernel), Some(position)) => {
                let summand = summands.swap_remove(position);
                fused.push(Step::Kernel(reverser.fused(kernel, summand)));
                seeds.extend(summand.scale.map(|scale| Summand { cell: scale, scale: Some(summand.cell), ..summand }));
            }
            _ => forward.push(step),
        }
    }
    for summand in summands {
        seeds.push(summand);
        seeds.extend(summand.scale.map(|scale| Summand { cell: scale, scale: Some(summand.cell), ..summand }));
    }
    let seeds: Vec<Step> = seeds.into_iter().map(|summand| seed(&mut reverser, summand, adjoint_offset)).collect();
    let reverse: Vec<Step> = forward.iter_mut().rev().filter_map(|step| reverse(&mut reverser, step)).collect();
    plan.steps = forward.into_iter().chain(fused).chain(seeds).chain(reverse).collect();
    plan.zeroed = adjoint_offset..2 * adjoint_offset;
    plan.gradient = Some(adjoint_offset);
    plan.cells = reverser.cells;
    plan.fold();
    plan
}

fn sole_sum(step: &Step) -> Option<Cell> {
    if let Step::Kernel(kernel) = step { kernel.sole_sum() } else { None }
}

/// Adds the slope of a summand in its `cell` to that cell's adjoint.
fn seed(reverser: &mut Reverser, summand: Summand, adjoint_offset: u32) -> Step {
    let mut kernel = Kernel { rows: 1, ..Kernel::default() };
    let mut slope = kernel.push(Inst::Constant(summand.weight));
    if let Some(scale) = summand.scale {
        let scale = kernel.push(Inst::Read(Access::uniform(scale)));
        slope = kernel.op(Op::Multiply, &[slope, scale]);
    }
    kernel.push(Inst::Add(Access::uniform(summand.cell + adjoint_offset), slope));
    reverser.has_adjoint[summand.cell as usize] = true;
    Step::Kernel(kernel)
}

/// Also makes the forward step save what its reverse needs.
fn reverse(reverser: &mut Reverser, step: &mut Step) -> Option<Step> {
    match step {
        Step::Kernel(kernel) => reverser.is_needed(kernel).then(|| Step::Kernel(reverser.reverse(kernel))),
        Step::Opaque(opaque) => is_needed(reverser, opaque).then(|| Step::Opaque(reverse_opaque(reverser, opaque))),
        Step::Recurrence(Recurrence { kernels, opaques, batches, .. }) => {
            if !kernels.iter().any(|kernel| reverser.is_needed(kernel))
                && !opaques.iter().any(|o| is_needed(reverser, o))
            {
                return None;
            }
            let count = opaques.len() as u32;
            let mirrored = |batch: &Batch| match batch.kernel as usize >= kernels.len() {
                true => Batch { start: count - batch.end, end: count - batch.start, ..*batch },
                false => *batch,
            };
            Some(Step::Recurrence(Recurrence {
                batches: batches.iter().rev().map(mirrored).collect(),
                kernels: kernels.iter_mut().map(|kernel| reverser.reverse(kernel)).collect(),
                opaques: opaques.iter().rev().map(|opaque| reverse_opaque(reverser, opaque)).collect(),
                backwards: true,
            }))
        }
    }
}

fn is_needed(reverser: &Reverser, opaque: &Opaque) -> bool {
    opaque.result.clone().any(|cell| reverser.has_adjoint[cell as usize])
}

fn reverse_opaque(reverser: &mut Reverser, opaque: &Opaque) -> Opaque {
    opaque.mark_cells(&reverser.data, &mut reverser.has_adjoint);
    Opaque { adjoint_offset: Some(reverser.adjoint_offset), ..opaque.clone() }
}
