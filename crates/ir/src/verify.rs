//! Checks the invariants of a module:
//!
//! - a constant is never written, and a temporary is written once;
//! - a temporary, or a buffer that is not the target of an `Alias`, is read only after its definition and within its block;
//! - every operand and result has the kind that its statement needs;
//! - a call matches the parameters and results of its function.

use crate::{Function, Kind, Label, Module, Op, Reg, Role, Stmt, SystemForm, Var, walk};

pub fn verify(module: &Module) -> Result<(), String> {
    module.functions.iter().try_for_each(|function| {
        Verifier::new(module, function).function().map_err(|why| format!("{why}, in `{}`", function.name))
    })
}

struct Verifier<'a> {
    module: &'a Module,
    function: &'a Function,
    /// Registers, then buffers.
    states: Vec<State>,
    /// What the open blocks have defined.
    visible: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Constant,
    Mutable,
    Undefined,
    Visible,
    Ended,
}

impl<'a> Verifier<'a> {
    fn new(module: &'a Module, function: &'a Function) -> Self {
        let registers = function.registers.iter().map(|register| match register.role {
            Role::Constant(_) => State::Constant,
            Role::Temporary => State::Undefined,
            Role::Mutable => State::Mutable,
        });
        let mut states: Vec<State> = registers.chain((0..function.buffers).map(|_| State::Undefined)).collect();
        walk(&function.body, &mut |stmt| {
            if let Stmt::Alias { to, .. } = stmt {
                states[function.registers.len() + to.index()] = State::Mutable;
            }
        });
        Self { module, function, states, visible: Vec::new() }
    }

    fn function(&mut self) -> Result<(), String> {
        let function = self.function;
        function.parameters.iter().try_for_each(|&var| self.write(var))?;
        function.body.iter().try_for_each(|stmt| self.stmt(stmt))?;
        function.results.iter().try_for_each(|&var| self.read(var))
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        let outer = self.visible.len();
        inside(self)?;
        self.visible.drain(outer..).for_each(|slot| self.states[slot] = State::Ended);
        Ok(())
    }

    fn block(&mut self, block: &[Stmt]) -> Result<(), String> {
        self.scoped(|this| block.iter().try_for_each(|stmt| this.stmt(stmt)))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), String> {
        if !self.kinds_fit(stmt) {
            return Err(format!("wrong kinds in {:.200}", format!("{stmt:?}")));
        }
        if let Stmt::While { header, condition, body } = stmt {
            return self.scoped(|this| {
                header.iter().try_for_each(|stmt| this.stmt(stmt))?;
                this.read(Var::Reg(*condition))?;
                this.block(body)
            });
        }
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        stmt.reads(|var| reads.push(var));
        stmt.writes(|var| writes.push(var));
        reads.into_iter().try_for_each(|var| self.read(var))?;
        if let Stmt::For { body, .. } = stmt {
            return self.scoped(|this| this.write(writes[0]).and_then(|()| this.block(body)));
        }
        writes.into_iter().try_for_each(|var| self.write(var))?;
        stmt.blocks().into_iter().try_for_each(|block| self.block(block))?;
        match stmt {
            Stmt::Check { failure, .. } => self.block(&failure.message),
            Stmt::Region(region) if let Label::Density(density) = &region.label => {
                self.read(Var::Reg(density.result))?;
                self.block(&density.description)
            }
            _ => Ok(()),
        }
    }

    fn kinds_fit(&self, stmt: &Stmt) -> bool {
        let kind = |reg: &Reg| self.function.register(*reg).kind;
        let all = |wanted: Kind, regs: &[Reg]| regs.iter().all(|reg| kind(reg) == wanted);
        match stmt {
            Stmt::Set { to, op, operands } => {
                let operands = &operands[..op.arity()];
                let (operand_kind, result_kind) = signature(*op, kind(&operands[operands.len() - 1]));
                let (conditions, values) = operands.split_at(usize::from(*op == Op::Select));
                all(Kind::Int, conditions) && all(operand_kind, values) && kind(to) == result_kind
            }
            Stmt::Primitive { to, primitive, operands, .. } => {
                all(Kind::Real, &[*to]) && all(Kind::Real, &operands[..primitive.arity])
            }
            Stmt::Draw { to, draw, operands } => all(Kind::Real, &[*to]) && all(Kind::Real, &operands[..draw.arity]),
            Stmt::Allocate { length: reg, .. }
            | Stmt::Load { index: reg, .. }
            | Stmt::Store { index: reg, .. }
            | Stmt::If { condition: reg, .. }
            | Stmt::While { condition: reg, .. }
            | Stmt::Check { condition: reg, .. } => kind(reg) == Kind::Int,
            Stmt::For { counter, start, end, .. } => all(Kind::Int, &[*counter, *start, *end]),
            Stmt::Factor { value: reg, .. } | Stmt::Target { to: reg } => kind(reg) == Kind::Real,
            Stmt::Matrix(call) => {
                call.operands.len() == call.routine.arity
                    && call.operands.iter().chain([&call.result]).all(|m| all(Kind::Int, &[m.rows, m.columns]))
            }
            Stmt::Call(call) => {
                let callee = self.module.function(call.function);
                kinds(self.function, &call.arguments) == kinds(callee, &callee.parameters)
                    && kinds(self.function, &call.results) == kinds(callee, &callee.results)
            }
            Stmt::Solve(solve) => {
                let (system, buffers) =
                    (self.module.function(solve.system), if let SystemForm::Taped = solve.form { 4 } else { 2 });
                kinds(system, &system.parameters) == vec![None; buffers] && system.results.is_empty()
            }
            _ => true,
        }
    }

    fn slot(&self, var: Var) -> usize {
        match var {
            Var::Reg(reg) => reg.index(),
            Var::Buffer(buffer) => self.function.registers.len() + buffer.index(),
        }
    }

    fn read(&self, var: Var) -> Result<(), String> {
        match self.states[self.slot(var)] {
            State::Undefined | State::Ended => Err(format!("{var:?} is read where it is not defined")),
            _ => Ok(()),
        }
    }

    fn write(&mut self, var: Var) -> Result<(), String> {
        let slot = self.slot(var);
        match self.states[slot] {
            State::Mutable => {}
            State::Undefined => {
                self.states[slot] = State::Visible;
                self.visible.push(slot);
            }
            _ => return Err(format!("{var:?} is written but is not mutable")),
        }
        Ok(())
    }
}

/// The kinds of the operands and of the result, given the kind of the last operand.
fn signature(op: Op, given: Kind) -> (Kind, Kind) {
    use Op::*;
    match op {
        Copy | Add | Subtract | Abs | Minimum | Maximum | Select => (given, given),
        Multiply | Divide | Negate | Sqrt | Floor | Detach => (Kind::Real, Kind::Real),
        IntMultiply | Offset | Quotient | Remainder | Within | Fits | And | Or | Not => (Kind::Int, Kind::Int),
        ToReal => (Kind::Int, Kind::Real),
        Truncate | IsFinite => (Kind::Real, Kind::Int),
        Less | LessOrEqual | Equal | NotEqual => (given, Kind::Int),
    }
}

/// `None` stands for a buffer.
fn kinds(function: &Function, vars: &[Var]) -> Vec<Option<Kind>> {
    vars.iter().map(|var| if let Var::Reg(reg) = var { Some(function.register(*reg).kind) } else { None }).collect()
}
