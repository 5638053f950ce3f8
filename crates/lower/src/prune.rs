//! Drops the statements whose results nothing needs, such as a Jacobian that is not added to anything.

use ppl_ir::{Block, Function, Label, Operand, Stmt, Var};

pub fn prune(function: &mut Function) {
    let registers = function.registers.len();
    let mut needs = Needs { registers, needed: vec![false; registers + function.buffers as usize], grew: true };
    function.parameters.iter().chain(&function.results).for_each(|&var| needs.add(var));
    // A loop carries values backwards, so one pass is not always enough.
    while std::mem::take(&mut needs.grew) {
        needs.mark_block(&function.body);
    }
    needs.sweep(&mut function.body);
}

struct Needs {
    registers: usize,
    /// Registers, then buffers.
    needed: Vec<bool>,
    grew: bool,
}

impl Needs {
    fn slot(&self, var: Var) -> usize {
        match var {
            Var::Reg(reg) => reg.index(),
            Var::Buffer(buffer) => self.registers + buffer.index(),
        }
    }

    fn add(&mut self, var: Var) {
        let slot = self.slot(var);
        self.grew |= !std::mem::replace(&mut self.needed[slot], true);
    }

    /// Whether a statement is needed for its own sake, and not for what is nested in it.
    fn wants(&self, stmt: &Stmt) -> bool {
        let result = match stmt {
            Stmt::Set { to, .. } | Stmt::Primitive { to, .. } | Stmt::Load { to, .. } | Stmt::Target { to } => {
                Var::Reg(*to)
            }
            Stmt::Allocate { to, .. } | Stmt::Alias { to, .. } | Stmt::Store { buffer: to, .. } => Var::Buffer(*to),
            Stmt::GetGlobal { to, .. } => *to,
            Stmt::Matrix(call) => Var::Buffer(call.result.buffer),
            Stmt::If { .. } | Stmt::For { .. } => return false,
            Stmt::Region(region) => return matches!(region.label, Label::Parameter { .. }),
            _ => return true,
        };
        self.needed[self.slot(result)]
    }

    /// Whether any statement of the block is needed.
    fn mark_block(&mut self, block: &[Stmt]) -> bool {
        block.iter().rev().fold(false, |any, stmt| self.mark(stmt) | any)
    }

    fn mark(&mut self, stmt: &Stmt) -> bool {
        let [first, second] = stmt.blocks();
        if !(self.mark_block(second) | self.mark_block(first) || self.wants(stmt)) {
            return false;
        }
        stmt.reads(|var| self.add(var));
        match stmt {
            Stmt::Check { failure, .. } => drop(self.mark_block(&failure.message)),
            Stmt::Region(region) if let Label::Density(density) = &region.label => {
                self.mark_block(&density.description);
                density.truncation.iter().flatten().chain([&density.result]).for_each(|&reg| self.add(Var::Reg(reg)));
                density.operands.iter().for_each(|operand| self.mark_operand(operand));
            }
            Stmt::Region(region) if let Label::Summary(result) = region.label => self.add(Var::Reg(result)),
            _ => {}
        }
        true
    }

    fn mark_operand(&mut self, operand: &Operand) {
        match operand {
            Operand::Scalar(reg) => self.add(Var::Reg(*reg)),
            Operand::Container { buffer, offset, axes } => {
                self.add(Var::Buffer(*buffer));
                axes.iter()
                    .flat_map(|&(size, stride)| [size, stride])
                    .chain([*offset])
                    .for_each(|reg| self.add(Var::Reg(reg)));
            }
        }
    }

    fn sweep(&self, block: &mut Block) {
        block.retain_mut(|stmt| {
            match stmt {
                Stmt::If { then: first, otherwise: second, .. } | Stmt::While { header: first, body: second, .. } => {
                    self.sweep_boxed(first);
                    self.sweep_boxed(second);
                }
                Stmt::For { body, .. } | Stmt::Print(body) => self.sweep_boxed(body),
                Stmt::Check { failure, .. } => self.sweep(&mut failure.message),
                Stmt::Region(region) => {
                    self.sweep(&mut region.body);
                    if let Label::Density(density) = &mut region.label {
                        self.sweep(&mut density.description);
                    }
                }
                _ => {}
            }
            self.wants(stmt) || stmt.blocks().iter().any(|nested| !nested.is_empty())
        });
    }

    fn sweep_boxed(&self, block: &mut Box<[Stmt]>) {
        let mut kept = std::mem::take(block).into_vec();
        self.sweep(&mut kept);
        *block = kept.into();
    }
}
