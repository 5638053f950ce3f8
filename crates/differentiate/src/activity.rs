//! Finds the registers and buffers of a module that can depend on the inputs, wherever they are in the flow of control.

use ppl_ir::{Function, FunctionId, Kind, Module, Stmt, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::rules::depends_on;

type Place = (FunctionId, Var);

/// `functions[0]` is the entry point, all of whose parameters are active, as are those of a solver's system.
pub fn active(module: &Module, functions: &[FunctionId]) -> FxHashSet<Place> {
    let mut flows = Flows::default();
    let mut pending: Vec<Place> =
        module.function(functions[0]).parameters.iter().map(|&var| (functions[0], var)).collect();
    for &id in functions {
        walk(&module.function(id).body, &mut |stmt| match stmt {
            Stmt::Target { to } => pending.push((id, Var::Reg(*to))),
            Stmt::Solve(solve) => {
                flows.add((id, Var::Buffer(solve.inputs)), (id, Var::Buffer(solve.results)));
                pending.extend(module.function(solve.system).parameters.iter().map(|&var| (solve.system, var)));
            }
            _ => flows.add_stmt(module, id, stmt),
        });
    }
    let mut active = FxHashSet::default();
    while let Some(place) = pending.pop() {
        if can_be_active(module.function(place.0), place.1) && active.insert(place) {
            pending.extend(flows.0.get(&place).into_iter().flatten());
        }
    }
    active
}

fn can_be_active(function: &Function, var: Var) -> bool {
    !matches!(var, Var::Reg(reg) if function.register(reg).kind == Kind::Int)
}

/// What becomes active with each place.
#[derive(Default)]
struct Flows(FxHashMap<Place, Vec<Place>>);

impl Flows {
    fn add_stmt(&mut self, module: &Module, id: FunctionId, stmt: &Stmt) {
        let (reg, buffer) = (|reg: &_| (id, Var::Reg(*reg)), |buffer: &_| (id, Var::Buffer(*buffer)));
        match stmt {
            Stmt::Set { to, op, operands } => {
                (0..op.arity()).filter(|&i| depends_on(*op, i)).for_each(|i| self.add(reg(&operands[i]), reg(to)));
            }
            Stmt::Primitive { to, .. } => stmt.reads(|operand| self.add((id, operand), reg(to))),
            Stmt::Load { to, buffer: from, .. } => self.add(buffer(from), reg(to)),
            Stmt::Store { buffer: to, value, .. } => self.add(reg(value), buffer(to)),
            Stmt::Alias { to, from } => self.pass(buffer(from), buffer(to)),
            Stmt::Matrix(call) => {
                call.operands.iter().for_each(|operand| self.add(buffer(&operand.buffer), buffer(&call.result.buffer)));
            }
            Stmt::Call(call) => {
                let callee = module.function(call.function);
                for (&argument, &parameter) in call.arguments.iter().zip(&callee.parameters) {
                    self.pass((id, argument), (call.function, parameter));
                }
                for (&returned, &result) in callee.results.iter().zip(&call.results) {
                    self.pass((call.function, returned), (id, result));
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, from: Place, to: Place) {
        self.0.entry(from).or_default().push(to);
    }

    /// Two names for one buffer both have slots, or neither has.
    fn pass(&mut self, from: Place, to: Place) {
        self.add(from, to);
        if let Var::Buffer(_) = from.1 {
            self.add(to, from);
        }
    }
}
