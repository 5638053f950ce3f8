//! Prints a module.

use std::fmt::{self, Display, Formatter};

use crate::{
    Buffer, FactorKind, Function, Kind, Label, MatrixCall, Module, Op, Phrase, Reg, Role, Stmt, TapeStmt, Var,
};

impl Display for Module {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.functions.iter().enumerate().try_for_each(|(id, function)| writeln!(out, "function {id} {function}"))
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let printer = Printer(self);
        writeln!(out, "{}({}) -> ({}) {{", self.name, printer.vars(&self.parameters), printer.vars(&self.results))?;
        printer.block(out, &self.body, 1)?;
        writeln!(out, "}}")
    }
}

impl Display for Op {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}", format!("{self:?}").to_lowercase())
    }
}

impl Display for Buffer {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "b{}", self.0)
    }
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

struct Printer<'a>(&'a Function);

impl Printer<'_> {
    fn block(&self, out: &mut Formatter, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for stmt in block {
            write!(out, "{indent}{}", self.head(stmt))?;
            let [first, second] = stmt.blocks();
            if !first.is_empty() || !second.is_empty() {
                writeln!(out, " {{")?;
                self.block(out, first, depth + 1)?;
                match stmt {
                    Stmt::While { condition, .. } => writeln!(out, "{indent}}} while {} {{", self.reg(*condition))?,
                    _ if !second.is_empty() => writeln!(out, "{indent}}} else {{")?,
                    _ => {}
                }
                self.block(out, second, depth + 1)?;
                write!(out, "{indent}}}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn head(&self, stmt: &Stmt) -> String {
        let mut written = Vec::new();
        stmt.writes(|var| written.push(var));
        let to = self.vars(&written);
        let reg = |reg: &Reg| self.reg(*reg);
        let apply = |name: &dyn Display, operands: &[Reg]| format!("{to} = {name}({})", list(operands.iter().map(reg)));
        match stmt {
            Stmt::Set { op: Op::Copy, operands, .. } => format!("{to} = {}", reg(&operands[0])),
            Stmt::Set { op, operands, .. } => apply(op, &operands[..op.arity()]),
            Stmt::Primitive { primitive, operands, .. } => apply(&primitive.name, &operands[..primitive.arity]),
            Stmt::Draw { draw, operands, .. } => apply(&draw.name, &operands[..draw.arity]),
            Stmt::Allocate { length, fill, .. } => format!("{to} = [{fill}; {}]", reg(length)),
            Stmt::Alias { from, .. } => format!("{to} = {from}"),
            Stmt::Load { buffer, index, .. } => format!("{to} = {buffer}[{}]", reg(index)),
            Stmt::Store { buffer, index, value } => format!("{buffer}[{}] = {}", reg(index), reg(value)),
            Stmt::GetGlobal { global, .. } => format!("{to} = global {}", global.0),
            Stmt::SetGlobal { global, from } => format!("global {} = {}", global.0, self.vars(&[*from])),
            Stmt::Input { global, variable, sizes } => {
                format!("global {} = input {variable} [{}]", global.0, list(sizes.iter().map(reg)))
            }
            Stmt::Matrix(call) => self.matrix(call),
            Stmt::Call(call) => format!("({to}) = function {}({})", call.function.0, self.vars(&call.arguments)),
            Stmt::Solve(solve) => {
                format!("{} <- {}(function {}, {})", solve.results, solve.name, solve.system.0, solve.inputs)
            }
            Stmt::If { condition, .. } => format!("if {}", reg(condition)),
            Stmt::For { start, end, .. } => format!("for {to} in {}..{}", reg(start), reg(end)),
            Stmt::While { .. } => "loop".into(),
            Stmt::Region(region) => match &region.label {
                Label::Scope => "scope".into(),
                Label::Summary(result) => format!("summary -> {}", reg(result)),
                Label::Library(_) => "library statement".into(),
                Label::Statement(span) => format!("statement {}..{}", span.start, span.end),
                Label::Parameter { variable, .. } => format!("parameter {variable}"),
                Label::Density(density) => format!("density {} -> {}", density.name, reg(&density.result)),
            },
            Stmt::Check { condition, failure } => {
                format!("{} unless {}", if failure.fatal { "fail" } else { "reject" }, reg(condition))
            }
            Stmt::Factor { kind: FactorKind::Jacobian, value } => format!("jacobian += {}", reg(value)),
            Stmt::Factor { value, .. } => format!("target += {}", reg(value)),
            Stmt::Target { .. } => format!("{to} = target"),
            Stmt::Print(_) => "print".into(),
            Stmt::Say(Phrase::Text(text)) => format!("say {text:?}"),
            Stmt::Say(Phrase::Rounded(value)) => format!("say rounded {}", reg(value)),
            Stmt::Say(Phrase::Value(value)) => format!("say {}", reg(value)),
            Stmt::Tape(tape) => match &**tape {
                TapeStmt::Record { parents: [a, b], .. } => apply(&"record", &[a.0, a.1, b.0, b.1]),
                TapeStmt::Factor { slot } => format!("record target += {}", reg(slot)),
                TapeStmt::Target { .. } => format!("{to} = slot of target"),
                TapeStmt::Matrix { call, result_slots, .. } => format!("{result_slots} = record {}", self.matrix(call)),
            },
        }
    }

    fn matrix(&self, call: &MatrixCall) -> String {
        let operands =
            call.operands.iter().map(|m| format!("{}[{}, {}]", m.buffer, self.reg(m.rows), self.reg(m.columns)));
        format!("{} <- {}({})", call.result.buffer, call.routine.name, list(operands))
    }

    fn vars(&self, vars: &[Var]) -> String {
        list(vars.iter().map(|var| match var {
            Var::Reg(reg) => self.reg(*reg),
            Var::Buffer(buffer) => buffer.to_string(),
        }))
    }

    /// Mutable registers are in upper case.
    fn reg(&self, reg: Reg) -> String {
        let register = self.0.register(reg);
        match (register.role, register.kind) {
            (Role::Constant(value), Kind::Int) => format!("{value}"),
            (Role::Constant(value), Kind::Real) => format!("{value:?}"),
            (Role::Temporary, Kind::Int) => format!("i{}", reg.0),
            (Role::Temporary, Kind::Real) => format!("r{}", reg.0),
            (Role::Mutable, Kind::Int) => format!("I{}", reg.0),
            (Role::Mutable, Kind::Real) => format!("R{}", reg.0),
        }
    }
}
