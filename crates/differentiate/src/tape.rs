//! Differentiates a function as written. Each real that depends on the inputs gets a companion that holds its slot on
//! the tape, and each operation on such reals records its slopes:
//!
//! ```text
//! r3 = multiply(r1, r2)    =>    r3 = multiply(r1, r2)
//!                                i6 = record(i4, r2, i5, r1)
//! ```
//!
//! Loops, branches and recursion need no reversing, since the tape is what ran.

use std::sync::Arc;

use ppl_ir::{Block, Buffer, Builder, Call, Function, FunctionId, Global, GlobalId, Kind, Module, Op, Reg, Region};
use ppl_ir::{Role, Solve, Stmt, SystemForm, TapeStmt, Var, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::activity::active;
use crate::linearise::linearise;
use crate::rules::{Algebra, Slope, depends_on, slope};

/// Adds the differentiated form of `entry`, a function of the buffers `(inputs, outputs)`.
/// The new function takes `(inputs, input slots, outputs, output slots)`.
pub fn tape(module: &mut Module, globals: &mut Vec<Global>, entry: FunctionId) -> FunctionId {
    let functions = module.reachable(entry);
    let lengths = globals.iter().map(|global| if let Global::Buffer(values) = global { values.len() } else { 0 });
    let zeros = Global::Buffer(Arc::new(vec![0.0; lengths.max().unwrap_or(0)]));
    globals.push(zeros);
    let (mut forms, mut linearised) = (FxHashMap::default(), FxHashMap::default());
    for &id in &functions {
        walk(&module.function(id).body, &mut |stmt| {
            if let Stmt::Solve(solve) = stmt
                && let Some((function, pattern)) = linearise(module.function(solve.system))
            {
                forms.insert(solve.system, SystemForm::Linearised(Arc::new(pattern)));
                linearised.insert(solve.system, function);
            }
        });
    }
    let shared = Shared {
        forms,
        module,
        active: active(module, &functions),
        renamed: functions
            .iter()
            .zip(module.functions.len() as u32..)
            .map(|(&id, new)| (id, FunctionId(new)))
            .collect(),
        constant_slots: GlobalId(globals.len() as u32 - 1),
    };
    let taped: Vec<Function> =
        functions.iter().map(|&id| linearised.remove(&id).unwrap_or_else(|| Recorder::function(&shared, id))).collect();
    let entry = shared.renamed[&entry];
    module.functions.extend(taped);
    entry
}

struct Shared<'a> {
    module: &'a Module,
    active: FxHashSet<(FunctionId, Var)>,
    renamed: FxHashMap<FunctionId, FunctionId>,
    /// Those of the systems that are not taped.
    forms: FxHashMap<FunctionId, SystemForm>,
    /// Zeros: the slots of any global.
    constant_slots: GlobalId,
}

struct Recorder<'a> {
    shared: &'a Shared<'a>,
    id: FunctionId,
    builder: Builder,
    companions: FxHashMap<Var, Var>,
}

impl<'a> Recorder<'a> {
    fn function(shared: &'a Shared<'a>, id: FunctionId) -> Function {
        let original = shared.module.function(id);
        let name = format!("taped {}", original.name);
        let empty =
            Function { name, registers: original.registers.clone(), buffers: original.buffers, ..Function::default() };
        let mut recorder = Self { shared, id, builder: Builder::extending(empty), companions: FxHashMap::default() };
        recorder.builder.function.parameters = recorder.with_slots(&original.parameters, id, &original.parameters);
        recorder.builder.function.results = recorder.with_slots(&original.results, id, &original.results);
        original.body.iter().for_each(|stmt| recorder.stmt(stmt));
        recorder.builder.finish()
    }

    fn block(&mut self, block: &[Stmt]) -> Block {
        self.builder.open();
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.builder.close()
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let rebuilt = match *stmt {
            Stmt::Set { to, op, operands } if self.is_active(Var::Reg(to)) => return self.set(to, op, operands),
            Stmt::Primitive { to, primitive, operands, .. } if self.is_active(Var::Reg(to)) => {
                let value = self.builder.temporary(Kind::Real);
                let slopes =
                    operands.map(|reg| self.is_active(Var::Reg(reg)).then(|| self.builder.temporary(Kind::Real)));
                self.builder.push(Stmt::Primitive { to: value, primitive, operands, slopes: Some(Box::new(slopes)) });
                let parents = (0..3).filter_map(|i| Some((self.slot(operands[i]), Slope::Times(slopes[i]?)))).collect();
                return self.define(to, value, parents);
            }
            Stmt::If { condition, ref then, ref otherwise } => {
                Stmt::If { condition, then: self.block(then).into(), otherwise: self.block(otherwise).into() }
            }
            Stmt::For { counter, start, end, ref body } => {
                Stmt::For { counter, start, end, body: self.block(body).into() }
            }
            Stmt::While { ref header, condition, ref body } => {
                Stmt::While { header: self.block(header).into(), condition, body: self.block(body).into() }
            }
            Stmt::Region(ref region) => {
                Stmt::Region(Box::new(Region { label: region.label.clone(), body: self.block(&region.body) }))
            }
            Stmt::Print(ref body) => Stmt::Print(self.block(body).into()),
            Stmt::Call(ref call) => {
                let callee = self.shared.module.function(call.function);
                Stmt::Call(Box::new(Call {
                    function: self.shared.renamed[&call.function],
                    arguments: self.with_slots(&call.arguments, call.function, &callee.parameters),
                    results: self.with_slots(&call.results, call.function, &callee.results),
                }))
            }
            Stmt::Solve(ref solve) => Stmt::Solve(Arc::new(Solve {
                system: self.shared.renamed[&solve.system],
                form: self.shared.forms.get(&solve.system).cloned().unwrap_or(SystemForm::Taped),
                slots: self.slots(solve.inputs).zip(self.slots(solve.results)).map(Into::into),
                ..**solve
            })),
            _ => stmt.clone(),
        };
        self.builder.push(rebuilt);
        if let Some(companion) = self.companion_stmt(stmt) {
            self.builder.push(companion);
        }
    }

    /// Does to the slots what `stmt` does to the values.
    fn companion_stmt(&mut self, stmt: &Stmt) -> Option<Stmt> {
        let tape = |stmt| Stmt::Tape(Box::new(stmt));
        Some(match *stmt {
            Stmt::Allocate { to, length, .. } => Stmt::Allocate { to: self.slots(to)?, length, fill: 0.0 },
            Stmt::Alias { to, from } => Stmt::Alias { to: self.slots(to)?, from: self.slots(from)? },
            Stmt::GetGlobal { to: Var::Buffer(to), .. } => {
                Stmt::GetGlobal { to: Var::Buffer(self.slots(to)?), global: self.shared.constant_slots }
            }
            Stmt::Load { to, buffer, index } if self.is_active(Var::Reg(to)) && self.is_active(Var::Buffer(buffer)) => {
                Stmt::Load { to: self.slot(to), buffer: self.slots(buffer)?, index }
            }
            Stmt::Store { buffer, index, value } => {
                Stmt::Store { buffer: self.slots(buffer)?, index, value: self.slot(value) }
            }
            Stmt::Matrix(ref call) => tape(TapeStmt::Matrix {
                result_slots: self.slots(call.result.buffer)?,
                operand_slots: call.operands.iter().map(|operand| self.slots(operand.buffer)).collect(),
                call: (**call).clone(),
            }),
            Stmt::Factor { value, .. } if self.is_active(Var::Reg(value)) => {
                tape(TapeStmt::Factor { slot: self.slot(value) })
            }
            Stmt::Target { to } => tape(TapeStmt::Target { to: self.slot(to) }),
            // A mutable register that is active elsewhere takes a constant here.
            Stmt::Load { to, .. } | Stmt::Draw { to, .. } | Stmt::GetGlobal { to: Var::Reg(to), .. }
                if self.is_active(Var::Reg(to)) =>
            {
                Stmt::Set { to: self.slot(to), op: Op::Copy, operands: [Reg::ZERO; 3] }
            }
            _ => return None,
        })
    }

    fn set(&mut self, to: Reg, op: Op, operands: [Reg; 3]) {
        let value = self.builder.temporary(Kind::Real);
        self.builder.push(Stmt::Set { to: value, op, operands });
        let mut parents = Vec::new();
        for i in 0..op.arity() {
            if depends_on(op, i) && self.is_active(Var::Reg(operands[i])) {
                parents.push((self.slot(operands[i]), slope(&mut self.builder, op, i, operands, value)));
            }
        }
        self.define(to, value, parents);
    }

    /// Assigns `to` last, since it may be one of the operands. Passing a value on takes no new slot.
    fn define(&mut self, to: Reg, value: Reg, parents: Vec<(Reg, Slope<Reg>)>) {
        let one = self.builder.real(1.0);
        let (mut slot, mut weight) = (Reg::ZERO, one);
        for (parent, slope) in parents {
            let slope = match slope {
                Slope::One => one,
                Slope::MinusOne => self.builder.real(-1.0),
                Slope::Times(slope) => slope,
                Slope::Where(condition, truth) => {
                    let [chosen, other] = if truth { [parent, slot] } else { [slot, parent] };
                    slot = self.builder.op(Op::Select, &[condition, chosen, other]);
                    continue;
                }
            };
            (slot, weight) = match slot {
                Reg::ZERO => (parent, slope),
                _ => (self.record([(slot, weight), (parent, slope)]), one),
            };
        }
        if weight != one {
            slot = self.record([(slot, weight), (Reg::ZERO, one)]);
        }
        let companion = self.slot(to);
        self.builder.assign(companion, slot);
        self.builder.assign(to, value);
    }

    fn record(&mut self, parents: [(Reg, Reg); 2]) -> Reg {
        let to = self.builder.temporary(Kind::Int);
        self.builder.push(Stmt::Tape(Box::new(TapeStmt::Record { to, parents })));
        to
    }

    /// `vars`, each followed by its companion where the matching one of `function`'s `formals` has one.
    fn with_slots(&mut self, vars: &[Var], function: FunctionId, formals: &[Var]) -> Vec<Var> {
        let mut all = Vec::new();
        for (&var, &formal) in vars.iter().zip(formals) {
            all.push(var);
            if self.shared.active.contains(&(function, formal)) {
                all.push(self.companion(var).unwrap_or(Var::Reg(Reg::ZERO)));
            }
        }
        all
    }

    fn is_active(&self, var: Var) -> bool {
        self.shared.active.contains(&(self.id, var))
    }

    fn companion(&mut self, var: Var) -> Option<Var> {
        let builder = &mut self.builder;
        self.shared.active.contains(&(self.id, var)).then(|| {
            *self.companions.entry(var).or_insert_with(|| match var {
                Var::Reg(reg) if builder.function.register(reg).role == Role::Mutable => {
                    Var::Reg(builder.mutable(Kind::Int))
                }
                Var::Reg(_) => Var::Reg(builder.temporary(Kind::Int)),
                Var::Buffer(_) => Var::Buffer(builder.buffer()),
            })
        })
    }

    fn slot(&mut self, reg: Reg) -> Reg {
        if let Some(Var::Reg(slot)) = self.companion(Var::Reg(reg)) { slot } else { Reg::ZERO }
    }

    fn slots(&mut self, buffer: Buffer) -> Option<Buffer> {
        if let Some(Var::Buffer(slots)) = self.companion(Var::Buffer(buffer)) { Some(slots) } else { None }
    }
}

impl Algebra for Builder {
    type Value = Reg;

    fn constant(&mut self, value: f64) -> Reg {
        self.real(value)
    }

    fn op(&mut self, op: Op, operands: &[Reg]) -> Reg {
        Builder::op(self, op, operands)
    }
}
