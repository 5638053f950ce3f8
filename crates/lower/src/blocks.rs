//! The entry points, and the globals through which they share data.

use ppl_check::declarations;
use ppl_check::tree::{self, VariableId};
use ppl_grammar::Span;
use ppl_ir::{Buffer, GlobalId, Kind, Op, Reg, Stmt, Stop, Var};
use rustc_hash::FxHashMap;

use crate::layout::Layout;
use crate::message::say;
use crate::view::{Value, kind};
use crate::{Constant, Lowerer, Role, Variable};

/// The most values in a draw. Each one costs some hundreds of bytes in the compiler and in each chain.
pub const MAX_COLUMNS: i64 = 1 << 24;

#[derive(Default)]
pub struct Globals {
    all: Vec<Global>,
    /// Where the data and transformed data are.
    values: Vec<(VariableId, GlobalId)>,
    /// The sizes of every variable at the top level of a block, but the model's.
    sizes: FxHashMap<VariableId, Vec<GlobalId>>,
}

#[derive(Clone, Copy)]
enum Global {
    Scalar(Kind),
    Constant(Kind, f64),
    Buffer,
}

impl Globals {
    /// The data, then the transformed data.
    pub fn constants(&self, program: &tree::Program) -> Vec<Constant> {
        let describe = |&(id, global): &(VariableId, GlobalId)| {
            let tree::Variable { name, ty, span, .. } = &program.variables[id.0 as usize];
            Constant {
                name: name.clone(),
                is_int: kind(ty) == Kind::Int,
                span: *span,
                sizes: self.sizes[&id].clone(),
                global,
            }
        };
        self.values.iter().map(describe).collect()
    }

    fn add(&mut self, global: Global) -> GlobalId {
        self.all.push(global);
        GlobalId(self.all.len() as u32 - 1)
    }
}

impl<'p> Lowerer<'p> {
    pub fn read_data(&mut self) -> Vec<Variable> {
        let mut table = Vec::new();
        for (declaration, span) in declarations(&self.program.data) {
            let (id, sizes) = (declaration.variable, self.declared_sizes(declaration));
            let (global, buffer) = (self.shared.globals.add(Global::Buffer), self.builder.buffer());
            self.builder.push(Stmt::Input { global, variable: table.len() as u32, sizes: sizes.clone().into() });
            self.builder.push(Stmt::GetGlobal { to: Var::Buffer(buffer), global });
            let (view, _) = self.lay_out(buffer, Reg::ZERO, &sizes, kind(&self.variable(id).ty));
            let value = self.entry(&Value::View(view), &[]);
            let global = if let Value::Scalar(reg) = value { self.publish(reg) } else { global };
            self.shared.globals.values.push((id, global));
            self.bind(id, value);
            self.require_constraint(declaration, span);
            table.push(self.publish_sizes(id, &sizes, Role::Data, span));
        }
        table
    }

    /// Gives the table of output variables, and the global that holds the unconstrained dimension.
    pub fn transform_data(&mut self) -> (Vec<Variable>, GlobalId) {
        let program = self.program;
        self.load_globals();
        self.checked_block(&program.transformed_data);
        for (declaration, span) in declarations(&program.transformed_data) {
            let (id, value) = (declaration.variable, self.bound(declaration.variable));
            let global = match &value {
                Value::Scalar(reg) => self.publish(*reg),
                container => {
                    let global = self.shared.globals.add(Global::Buffer);
                    self.builder.push(Stmt::SetGlobal { global, from: Var::Buffer(container.clone().view().buffer) });
                    global
                }
            };
            self.shared.globals.values.push((id, global));
            self.publish_sizes(id, &value.sizes(), Role::Data, span);
        }

        let (mut table, mut dimension, mut columns) = (Vec::new(), Reg::ZERO, Reg::ZERO);
        let blocks = [
            (&program.parameters, None),
            (&program.transformed_parameters, Some(Role::Transformed)),
            (&program.generated_quantities, Some(Role::Generated)),
        ];
        for (block, role) in blocks {
            let mut declared = Vec::new();
            for (declaration, span) in declarations(block) {
                let sizes = self.declared_sizes(declaration);
                columns = self.add_columns(columns, &sizes, span);
                let mut length = Reg::ZERO;
                let role = role.unwrap_or_else(|| {
                    self.require_inhabited(declaration, &sizes, span);
                    let free = self.free_shape(declaration, &sizes);
                    length = self.length(&free.sizes);
                    dimension = self.op(Op::Add, &[dimension, length]);
                    Role::Parameter { length: self.publish(length) }
                });
                declared.push((self.publish_sizes(declaration.variable, &sizes, role, span), length));
                self.bind_shape(declaration.variable, &sizes);
            }
            let mut declared = declared.into_iter();
            table.extend(self.wholes(block).into_iter().map(|id| self.gather(id, &mut declared).0));
        }
        (table, self.publish(dimension))
    }

    pub fn log_density(&mut self) {
        let (program, [position, out]) = (self.program, self.take_buffers());
        self.load_globals();
        self.parameters(position);
        self.checked_block(&program.transformed_parameters);
        if let (Some(first), Some(last)) = (program.model.first(), program.model.last()) {
            // A region of last resort, as for a local variable whose size depends on a parameter.
            self.statement(Span { end: last.span.end, ..first.span }, |this| this.block(&program.model));
        }
        let total = self.builder.temporary(Kind::Real);
        self.builder.push(Stmt::Target { to: total });
        self.builder.store(out, Reg::ZERO, total);
    }

    pub fn outputs(&mut self) {
        let (program, [position, out]) = (self.program, self.take_buffers());
        self.load_globals();
        self.parameters(position);
        let mut start = self.write(&program.parameters, out, Reg::ZERO);
        for block in [&program.transformed_parameters, &program.generated_quantities] {
            self.checked_block(block);
            start = self.write(block, out, start);
        }
    }

    /// Writes the variables of a block from `start`, first index fastest, and gives the end.
    fn write(&mut self, block: &[tree::Stmt], out: Buffer, start: Reg) -> Reg {
        let variables = || declarations(block).map(|(declaration, _)| declaration.variable);
        let shapes = variables().map(|id| (id, (self.bound(id).sizes(), false))).collect();
        let (targets, end) = self.lay_out_block(block, (out, start), &shapes, Layout::Draw);
        variables().zip(targets).for_each(|(id, target)| self.copy_into(&target, &self.bound(id)));
        end
    }

    /// The entry of the table for a variable, from those for its declarations, each with its unconstrained length.
    fn gather(&mut self, id: VariableId, declared: &mut impl Iterator<Item = (Variable, Reg)>) -> (Variable, Reg) {
        let variable = self.variable(id);
        if variable.parts.is_empty() {
            return declared.next().expect("each innermost part is declared");
        }
        let (parts, lengths): (Vec<_>, Vec<_>) = variable.parts.iter().map(|&part| self.gather(part, declared)).unzip();
        let length = lengths.into_iter().fold(Reg::ZERO, |total, length| self.op(Op::Add, &[total, length]));
        let role = match parts[0].role {
            Role::Parameter { .. } => Role::Parameter { length: self.publish(length) },
            role => role,
        };
        let (sizes, span) = (parts[0].sizes[..variable.ty.axes()].to_vec(), parts[0].span);
        let is_int = parts.iter().all(|part| part.is_int);
        (Variable { name: variable.name.clone(), is_int, role, span, sizes, parts }, length)
    }

    fn checked_block(&mut self, block: &'p [tree::Stmt]) {
        self.block(block);
        declarations(block).for_each(|(declaration, span)| self.require_constraint(declaration, span));
    }

    fn add_columns(&mut self, columns: Reg, sizes: &[Reg], span: Span) -> Reg {
        let (length, most) = (self.length(sizes), self.int(MAX_COLUMNS));
        let columns = self.op(Op::Add, &[columns, length]);
        let fits = self.op(Op::LessOrEqual, &[columns, most]);
        self.require(fits, Stop::Fatal, span, |this| {
            say!(this, "with a variable of size ", sizes, ", a draw has more than ", most, " values");
        });
        columns
    }

    /// Lets a later size mention this variable's, as in `vector[rows(beta)] copy`.
    fn bind_shape(&mut self, id: VariableId, sizes: &[Reg]) {
        let kind = kind(&self.variable(id).ty);
        let unset = self.builder.constant(kind, crate::view::undefined(kind));
        let value = self.repeated(Value::Scalar(unset), sizes);
        self.bind(id, value);
    }

    pub fn take_buffers(&mut self) -> [Buffer; 2] {
        let buffers = [self.builder.buffer(), self.builder.buffer()];
        self.builder.function.parameters = buffers.map(Var::Buffer).into();
        buffers
    }

    /// A global that holds the final value of `reg`. Sizes that share a register thus share one in later functions.
    fn publish(&mut self, reg: Reg) -> GlobalId {
        *self.published.entry(reg).or_insert_with(|| {
            let kind = self.builder.kind(reg);
            let constant = self.builder.constant_value(reg).map(|value| Global::Constant(kind, value));
            let global = self.shared.globals.add(constant.unwrap_or(Global::Scalar(kind)));
            self.builder.push(Stmt::SetGlobal { global, from: Var::Reg(reg) });
            global
        })
    }

    fn publish_sizes(&mut self, id: VariableId, sizes: &[Reg], role: Role, span: Span) -> Variable {
        let sizes: Vec<GlobalId> = sizes.iter().map(|&size| self.publish(size)).collect();
        self.shared.globals.sizes.insert(id, sizes.clone());
        let variable = self.variable(id);
        Variable {
            name: variable.name.clone(),
            is_int: kind(&variable.ty) == Kind::Int,
            role,
            span,
            sizes,
            parts: Vec::new(),
        }
    }

    /// Reads every global so far. Pruning drops those that go unused.
    pub fn load_globals(&mut self) {
        for (number, global) in self.shared.globals.all.clone().into_iter().enumerate() {
            let id = GlobalId(number as u32);
            let to = match global {
                Global::Constant(kind, value) => Var::Reg(self.builder.constant(kind, value)),
                Global::Scalar(kind) => Var::Reg(self.builder.temporary(kind)),
                Global::Buffer => Var::Buffer(self.builder.buffer()),
            };
            if !matches!(global, Global::Constant(..)) {
                self.builder.push(Stmt::GetGlobal { to, global: id });
            }
            if let Var::Reg(reg) = to {
                self.published.insert(reg, id);
            }
            self.loaded.push(to);
        }
        for size in self.shared.globals.sizes.values().flatten() {
            if let Var::Reg(size) = self.loaded[size.index()] {
                self.facts.mark_size(size);
            }
        }
        for (id, global) in self.shared.globals.values.clone() {
            let value = match self.loaded[global.index()] {
                Var::Reg(reg) => Value::Scalar(reg),
                Var::Buffer(buffer) => {
                    let sizes = self.global_sizes(id).unwrap_or_default();
                    Value::View(self.lay_out(buffer, Reg::ZERO, &sizes, kind(&self.variable(id).ty)).0)
                }
            };
            self.bind(id, value);
        }
    }

    /// The sizes of a variable, if an earlier entry point has computed them.
    pub fn global_sizes(&self, id: VariableId) -> Option<Vec<Reg>> {
        let register =
            |size: &GlobalId| if let Var::Reg(reg) = self.loaded.get(size.index())? { Some(*reg) } else { None };
        self.shared.globals.sizes.get(&id)?.iter().map(register).collect()
    }
}
