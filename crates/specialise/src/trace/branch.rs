//! A branch on a parameter. Both arms run, and whatever they leave different becomes a select:
//!
//! ```text
//! if c { x = a } else { target += b }    =>    x = select(c, a, x); target += select(not c, b, 0)
//! ```

use ppl_ir::{Op, Reg, Role, Stmt, Var, walk};

use super::record::same;
use super::{Stop, Tracing};
use crate::Obstacle;

/// What an arm changed.
struct Outcome {
    registers: Vec<f64>,
    /// Sorted by address.
    memory: Vec<(usize, f64)>,
}

pub fn both_ways<'m>(machine: &mut Tracing<'m>, condition: f64, arms: [&'m [Stmt]; 2]) -> Result<(), Stop> {
    let place = if arms[0].is_empty() { arms[1] } else { arms[0] };
    machine.semantics.at_place(place);
    let condition = machine.semantics.trace.truth(condition);
    if condition == 0.0 || condition == 1.0 {
        return machine.run(arms[usize::from(condition == 0.0)]);
    }
    let negation = machine.semantics.trace.op(Op::Not, &[condition]);
    let registers = assigned(machine, arms)?;
    let outcomes =
        [run_arm(machine, condition, arms[0], &registers)?, run_arm(machine, negation, arms[1], &registers)?];
    machine.semantics.at_place(place);
    let (then, otherwise) = match &outcomes {
        [Some(then), Some(otherwise)] => (then, otherwise),
        [None, None] => return Err(Stop::DeadEnd),
        [Some(only), None] | [None, Some(only)] => {
            machine.semantics.check(if outcomes[0].is_some() { condition } else { negation }, false)?;
            (only, only)
        }
    };
    for ((&reg, &a), &b) in registers.iter().zip(&then.registers).zip(&otherwise.registers) {
        let merged = machine.semantics.trace.select(condition, a, b);
        machine.set(reg, merged);
    }
    let mut addresses: Vec<usize> = then.memory.iter().chain(&otherwise.memory).map(|&(address, _)| address).collect();
    addresses.sort_unstable();
    addresses.dedup();
    for address in addresses {
        let old = machine.memory[address];
        let [a, b] = [then, otherwise]
            .map(|arm| arm.memory.binary_search_by_key(&address, |entry| entry.0).map_or(old, |i| arm.memory[i].1));
        machine.memory[address] = machine.semantics.trace.select(condition, a, b);
        if machine.semantics.is_guarded() && !same(old, machine.memory[address]) {
            machine.semantics.overwritten.push((address, old));
        }
    }
    Ok(())
}

/// The mutable registers that the arms write. A buffer cannot be selected, so one that leaves an arm is an obstacle.
fn assigned(machine: &Tracing, arms: [&[Stmt]; 2]) -> Result<Vec<Reg>, Stop> {
    let function = machine.module.function(machine.frame.function);
    let (mut registers, mut aliased) = (Vec::new(), Vec::new());
    for arm in arms {
        walk(arm, &mut |stmt| {
            stmt.writes(|var| match var {
                Var::Reg(reg) if function.register(reg).role == Role::Mutable => registers.push(reg),
                Var::Buffer(buffer) if matches!(stmt, Stmt::Alias { .. }) => aliased.push(buffer),
                _ => {}
            })
        });
    }
    if super::outline::any_escapes(function, &aliased, &arms) {
        return Err(Stop::Obstacle(Obstacle::Shape));
    }
    registers.sort_unstable();
    registers.dedup();
    Ok(registers)
}

/// Runs an arm and undoes it. `None` if it rejects every point.
fn run_arm<'m>(
    machine: &mut Tracing<'m>,
    condition: f64,
    arm: &'m [Stmt],
    registers: &[Reg],
) -> Result<Option<Outcome>, Stop> {
    let before: Vec<f64> = registers.iter().map(|&reg| machine.get(reg)).collect();
    let (allocated, tracer) = (machine.memory.len(), &mut machine.semantics);
    let (outer, first_write) = (tracer.guard, tracer.overwritten.len());
    tracer.guard = tracer.trace.op(Op::And, &[outer, condition]);
    let ending = machine.run(arm);
    machine.semantics.guard = outer;
    machine.memory.truncate(allocated);
    let mut writes = machine.semantics.overwritten.split_off(first_write);
    writes.retain(|&(address, _)| address < allocated);
    let mut memory: Vec<(usize, f64)> = writes.iter().map(|&(address, _)| (address, machine.memory[address])).collect();
    memory.sort_unstable_by_key(|entry| entry.0);
    writes.into_iter().rev().for_each(|(address, old)| machine.memory[address] = old);
    let after = registers.iter().map(|&reg| machine.get(reg)).collect();
    registers.iter().zip(before).for_each(|(&reg, value)| machine.set(reg, value));
    match ending {
        Ok(()) => Ok(Some(Outcome { registers: after, memory })),
        Err(Stop::DeadEnd) => Ok(None),
        Err(stop) => Err(stop),
    }
}
