//! Translates a function as written, statement by statement.

use std::collections::HashSet;
use std::mem::offset_of;
use std::sync::Arc;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::F64;
use cranelift_codegen::ir::{Block, InstBuilder, Type, Value};
use cranelift_frontend::Variable;
use cranelift_module::FuncId;
use ppl_ir::{Buffer, Call, Function, FunctionId, Global, GlobalId, Kind, MAX_CALL_DEPTH, MatrixCall, Module, Op};
use ppl_ir::{Phrase, Reg, Role, Solve, Stmt, TapeStmt, Var, walk};

use super::services::{self, Context, DONE, FATAL, REJECTED, RawMatrix};
use crate::emit::{Emitter, WORD};

const TARGET: i64 = offset_of!(Context, runtime.target) as i64;
const ALLOCATED: i64 = offset_of!(Context, allocated) as i64;
const DEPTH: i64 = offset_of!(Context, depth) as i64;
const STACK_FLOOR: i64 = offset_of!(Context, stack_floor) as i64;

/// What the functions that are compiled together share.
pub struct Unit<'a> {
    globals: &'a [Global],
    /// Globals that the code itself defines, and so must look up as it runs.
    defined: HashSet<GlobalId>,
    functions: &'a [(FunctionId, FuncId)],
    pub texts: Vec<Arc<str>>,
    pub solves: Vec<Arc<Solve>>,
}

impl<'a> Unit<'a> {
    pub fn new(module: &Module, globals: &'a [Global], functions: &'a [(FunctionId, FuncId)]) -> Self {
        let mut defined = HashSet::new();
        for &(id, _) in functions {
            walk(&module.function(id).body, &mut |stmt| {
                if let Stmt::SetGlobal { global, .. } = stmt {
                    defined.insert(*global);
                }
            });
        }
        Self { globals, defined, functions, texts: Vec::new(), solves: Vec::new() }
    }

    fn native(&self, function: FunctionId) -> FuncId {
        self.functions.iter().find(|(id, _)| *id == function).expect("callees are declared").1
    }

    pub fn translate(&mut self, out: &mut Emitter, function: &Function) {
        let (context, arguments, results) = (out.parameters[0], out.parameters[1], out.parameters[2]);
        let registers = function.registers.iter().map(|register| match register.role {
            Role::Constant(value) => Home::Constant(value),
            Role::Temporary => Home::Unset,
            Role::Mutable => Home::Variable(out.declare_var(machine_type(register.kind))),
        });
        let (registers, mut buffers) = (registers.collect(), vec![[Home::Unset; 2]; function.buffers as usize]);
        walk(&function.body, &mut |stmt| {
            if let Stmt::Alias { to, .. } = stmt {
                buffers[to.index()] = [WORD; 2].map(|ty| Home::Variable(out.declare_var(ty)));
            }
        });
        let exits = [out.create_block(), out.create_block()];
        let mut translator = Translator { unit: self, out, function, registers, buffers, context, exits };
        translator.receive(&function.parameters, arguments);
        translator.block(&function.body);
        let words = translator.words(&function.results);
        words.into_iter().zip(0..).for_each(|(word, i)| out.store(word, results, 8 * i));
        for (exit, status) in [(None, DONE), (Some(exits[0]), REJECTED), (Some(exits[1]), FATAL)] {
            if let Some(exit) = exit {
                out.set_cold_block(exit);
                out.enter(exit);
            }
            let status = out.int(status as i64);
            out.ins().return_(&[status]);
        }
    }
}

fn machine_type(kind: Kind) -> Type {
    if kind == Kind::Int { WORD } else { F64 }
}

/// Where a register's value is.
#[derive(Clone, Copy)]
enum Home {
    Unset,
    Constant(f64),
    Value(Value),
    /// A condition, widened only if it is used as a number.
    Flag(Value),
    Variable(Variable),
}

struct Translator<'a, 'u, 'e> {
    unit: &'a mut Unit<'u>,
    out: &'a mut Emitter<'e>,
    function: &'a Function,
    registers: Vec<Home>,
    /// Addresses and lengths.
    buffers: Vec<[Home; 2]>,
    context: Value,
    /// The blocks that end with a rejection and with a fatal stop.
    exits: [Block; 2],
}

impl Translator<'_, '_, '_> {
    fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match *stmt {
            Stmt::Set { to, op, operands } => self.op(to, op, operands),
            Stmt::Primitive { to, primitive, operands, ref slopes } => {
                let slopes = slopes.as_deref().copied().unwrap_or_default();
                let wanted = (0..3).map(|i| u8::from(slopes[i].is_some()) << i).sum();
                let operands: Vec<Value> = operands[..primitive.arity].iter().map(|&reg| self.get(reg)).collect();
                let (value, values) = self.out.primitive(primitive, &operands, wanted);
                self.set(to, value);
                slopes
                    .into_iter()
                    .zip(values)
                    .filter_map(|(to, value)| to.zip(value))
                    .for_each(|(to, v)| self.set(to, v));
            }
            Stmt::Draw { to, draw, operands } => {
                let [a, b, c] = operands.map(|reg| self.get_real(reg));
                let draw = self.out.address(draw);
                let value = self.out.call_for(F64, services::draw as _, &[self.context, draw, a, b, c]);
                self.set(to, value);
            }
            Stmt::Allocate { to, length, fill } => {
                let (length, fill) = (self.get(length), self.out.real(F64, fill));
                let address = self.out.call_for(WORD, services::allocate as _, &[self.context, length, fill]);
                self.out.continue_if(address, true, self.exits[1], &[]);
                self.set_buffer(to, [address, length].map(Home::Value));
            }
            Stmt::Alias { to, from } => self.set_buffer(to, self.buffers[from.index()]),
            Stmt::Load { to, buffer, index } => {
                let address = self.element(buffer, index);
                let value = self.out.load(F64, address, 0);
                self.set_from_real(to, value);
            }
            Stmt::Store { buffer, index, value } => {
                let (value, address) = (self.get_real(value), self.element(buffer, index));
                self.out.store(value, address, 0);
            }
            Stmt::GetGlobal { to, global } => self.get_global(to, global),
            Stmt::SetGlobal { global, from } => {
                let mut arguments = vec![self.context, self.out.int(global.0.into())];
                match from {
                    Var::Reg(reg) => arguments.push(self.get_real(reg)),
                    Var::Buffer(_) => arguments.extend(self.words(&[from])),
                }
                let service = if arguments.len() == 3 { services::set_scalar as _ } else { services::set_buffer as _ };
                self.out.call(service, &arguments, None);
            }
            Stmt::Input { .. } => unreachable!("data is read by the interpreter"),
            Stmt::Matrix(ref call) => {
                let arguments = self.matrices(call, &[]);
                self.out.call(services::matrix as _, &arguments, None);
            }
            Stmt::Call(ref call) => self.call(call),
            Stmt::Solve(ref solve) => self.solve(solve),
            Stmt::If { condition, ref then, ref otherwise } => self.branch(condition, then, otherwise),
            Stmt::For { counter, start, end, ref body } => {
                if let (Some(start), Some(end)) = (self.constant(start), self.constant(end))
                    && end - start <= 1.0
                {
                    self.assign(counter, Home::Constant(start));
                    return self.block(if end > start { body } else { &[] });
                }
                let (start, end) = (self.get(start), self.get(end));
                let counted = self.out.begin_loop_if_any(start, end);
                self.set(counter, counted.counter);
                self.block(body);
                self.out.end_loop(counted, 1, end);
            }
            Stmt::While { ref header, condition, ref body } => {
                let (top, exit) = (self.out.create_block(), self.out.create_block());
                self.out.ins().jump(top, &[]);
                self.out.switch_to_block(top);
                self.block(header);
                let condition = self.condition(condition);
                self.out.continue_if(condition, true, exit, &[]);
                self.block(body);
                self.out.ins().jump(top, &[]);
                self.out.seal_block(top);
                self.out.enter(exit);
            }
            Stmt::Region(ref region) => {
                let mark = allocates(&region.body).then(|| self.out.load(WORD, self.context, ALLOCATED));
                self.block(&region.body);
                mark.into_iter().for_each(|mark| self.out.store(mark, self.context, ALLOCATED));
            }
            Stmt::Check { condition, .. } if self.constant(condition).is_some_and(|holds| holds != 0.0) => {}
            Stmt::Check { condition, ref failure } => {
                let condition = self.condition(condition);
                self.out.continue_if(condition, true, self.exits[usize::from(failure.fatal)], &[]);
            }
            Stmt::Factor { value, .. } => {
                let (value, target) = (self.get(value), self.out.load(F64, self.context, TARGET));
                let sum = self.out.ins().fadd(target, value);
                self.out.store(sum, self.context, TARGET);
            }
            Stmt::Target { to } => {
                let target = self.out.load(F64, self.context, TARGET);
                self.set(to, target);
            }
            Stmt::Print(ref phrases) => {
                self.block(phrases);
                self.out.call(services::print_line as _, &[self.context], None);
            }
            Stmt::Say(Phrase::Text(ref text)) => {
                let arguments = [self.context, self.out.address(text.as_ptr()), self.out.int(text.len() as i64)];
                self.out.call(services::say_text as _, &arguments, None);
                self.unit.texts.push(text.clone());
            }
            Stmt::Say(ref phrase @ (Phrase::Value(reg) | Phrase::Rounded(reg))) => {
                let value = self.get_real(reg);
                let say = if let Phrase::Rounded(_) = phrase { services::say_rounded } else { services::say_value };
                self.out.call(say as _, &[self.context, value], None);
            }
            Stmt::Tape(ref stmt) => self.tape(stmt),
        }
    }

    /// Sizes are constants here, so much of the index arithmetic and many checks fold away.
    fn op(&mut self, to: Reg, op: Op, operands: [Reg; 3]) {
        let divides = matches!(op, Op::Quotient | Op::Remainder);
        match operands.map(|reg| self.constant(reg)) {
            [_, Some(0.0), _] if divides => return self.assign(to, Home::Constant(0.0)),
            [Some(a), Some(b), Some(c)] => return self.assign(to, Home::Constant(op.apply([a, b, c]))),
            _ => {}
        }
        let home = match op {
            Op::Select => {
                let (condition, then, otherwise) =
                    (self.condition(operands[0]), self.get(operands[1]), self.get(operands[2]));
                Home::Value(self.out.select(condition, then, otherwise))
            }
            Op::ToReal => Home::Value(self.get_real(operands[0])),
            _ => {
                let values: Vec<Value> = operands[..op.arity()].iter().map(|&reg| self.get(reg)).collect();
                match (self.function.register(operands[0]).kind, op.is_condition()) {
                    (Kind::Int, true) => Home::Flag(int_condition(self.out, op, &values)),
                    (Kind::Int, false) => Home::Value(int_arithmetic(self.out, op, &values)),
                    (Kind::Real, true) => Home::Flag(self.out.compare(op, &values)),
                    (Kind::Real, false) if op == Op::Truncate => return self.set_from_real(to, values[0]),
                    (Kind::Real, false) => Home::Value(self.out.arithmetic(op, &values)),
                }
            }
        };
        self.assign(to, home);
    }

    fn branch(&mut self, condition: Reg, then: &[Stmt], otherwise: &[Stmt]) {
        if let Some(known) = self.constant(condition) {
            return self.block(if known != 0.0 { then } else { otherwise });
        }
        let (condition, second, join) = (self.condition(condition), self.out.create_block(), self.out.create_block());
        self.out.continue_if(condition, true, second, &[]);
        for (arm, next) in [(then, second), (otherwise, join)] {
            self.block(arm);
            self.out.ins().jump(join, &[]);
            self.out.enter(next);
        }
    }

    fn call(&mut self, call: &Call) {
        let depth = self.out.load(WORD, self.context, DEPTH);
        let has_room = self.out.ins().icmp_imm_s(IntCC::SignedLessThan, depth, MAX_CALL_DEPTH as i64);
        self.out.continue_if(has_room, true, self.exits[1], &[]);
        let deeper = self.out.offset(depth, 1);
        self.out.store(deeper, self.context, DEPTH);
        let words = self.words(&call.arguments);
        let (arguments, results) = (self.out.spill(&words, words.len()), self.out.spill(&[], 2 * call.results.len()));
        // The arguments lie in this function's frame, so their address says how far the stack has reached.
        let floor = self.out.load(WORD, self.context, STACK_FLOOR);
        let has_stack = self.out.ins().icmp(IntCC::UnsignedGreaterThan, arguments, floor);
        self.out.continue_if(has_stack, true, self.exits[1], &[]);
        let status = self.out.call_generated(self.unit.native(call.function), &[self.context, arguments, results]);
        self.leave_if_stopped(status);
        self.out.store(depth, self.context, DEPTH);
        self.receive(&call.results, results);
    }

    fn solve(&mut self, solve: &Arc<Solve>) {
        let buffers = [solve.inputs, solve.results].into_iter().chain(solve.slots.into_iter().flatten());
        let words = self.words(&buffers.map(Var::Buffer).collect::<Vec<_>>());
        let system = self.out.generated_address(self.unit.native(solve.system));
        let arguments =
            [self.context, self.out.address(Arc::as_ptr(solve)), system, self.out.spill(&words, words.len())];
        let status = self.out.call_for(WORD, super::solve::solve as _, &arguments);
        self.leave_if_stopped(status);
        self.unit.solves.push(solve.clone());
    }

    fn leave_if_stopped(&mut self, status: Value) {
        for (exit, stop) in self.exits.into_iter().zip([REJECTED, FATAL]) {
            let stopped = self.out.ins().icmp_imm_s(IntCC::Equal, status, stop as i64);
            self.out.continue_if(stopped, false, exit, &[]);
        }
    }

    fn get_global(&mut self, to: Var, global: GlobalId) {
        if self.unit.defined.contains(&global) {
            let (global, words) = (self.out.int(global.0.into()), self.out.spill(&[], 2));
            self.out.call(services::get_global as _, &[self.context, global, words], None);
            let Var::Reg(to) = to else { return self.receive(&[to], words) };
            let value = self.out.load(F64, words, 0);
            return self.set_from_real(to, value);
        }
        match (to, &self.unit.globals[global.index()]) {
            (Var::Reg(to), &Global::Scalar(value)) => self.assign(to, Home::Constant(value)),
            (Var::Buffer(to), Global::Buffer(values)) => {
                // An address has at most 52 bits, so a real holds it exactly.
                let words = [values.as_ptr().expose_provenance(), values.len()];
                self.set_buffer(to, words.map(|word| Home::Constant(word as f64)));
            }
            _ => unreachable!("a global is read as it was defined"),
        }
    }

    fn tape(&mut self, stmt: &TapeStmt) {
        match *stmt {
            TapeStmt::Record { to, parents: [a, b] } => {
                let [a, b, slope_a, slope_b] = [a.0, b.0, a.1, b.1].map(|reg| self.get(reg));
                let slot = self.out.call_for(WORD, services::record as _, &[self.context, a, b, slope_a, slope_b]);
                self.set(to, slot);
            }
            TapeStmt::Factor { slot } => {
                let slot = self.get(slot);
                self.out.call(services::record_factor as _, &[self.context, slot], None);
            }
            TapeStmt::Target { to } => {
                let slot = self.out.call_for(WORD, services::target_slot as _, &[self.context]);
                self.set(to, slot);
            }
            TapeStmt::Matrix { ref call, ref operand_slots, result_slots } => {
                let slots: Vec<_> = operand_slots.iter().copied().chain([Some(result_slots)]).collect();
                let [routine, matrices] = self.matrices(call, &slots);
                self.out.call(services::record_matrix as _, &[self.context, routine, matrices], None);
            }
        }
    }

    /// The addresses of the routine and of its [`RawMatrix`] list.
    fn matrices(&mut self, call: &MatrixCall, slots: &[Option<Buffer>]) -> [Value; 2] {
        let mut words = Vec::new();
        for (i, matrix) in call.operands.iter().chain([&call.result]).enumerate() {
            let slots =
                slots.get(i).copied().flatten().map_or(Home::Constant(0.0), |slots| self.buffers[slots.index()][0]);
            let values = self.read(self.buffers[matrix.buffer.index()][0], WORD);
            let raw: [Value; RawMatrix::WORDS] =
                [values, self.get(matrix.rows), self.get(matrix.columns), self.read(slots, WORD)];
            words.extend(raw);
        }
        [self.out.address(call.routine), self.out.spill(&words, words.len())]
    }

    fn words(&mut self, vars: &[Var]) -> Vec<Value> {
        let mut words = Vec::new();
        for &var in vars {
            match var {
                Var::Reg(reg) => words.push(self.get(reg)),
                Var::Buffer(buffer) => words.extend(self.buffers[buffer.index()].map(|home| self.read(home, WORD))),
            }
        }
        words
    }

    /// Sets `vars` from the words at `address`.
    fn receive(&mut self, vars: &[Var], address: Value) {
        let mut offsets = (0..).step_by(8);
        let mut next = |out: &mut Emitter, ty| Home::Value(out.load(ty, address, offsets.next().unwrap_or_default()));
        for &var in vars {
            match var {
                Var::Reg(reg) => {
                    let home = next(self.out, machine_type(self.function.register(reg).kind));
                    self.assign(reg, home);
                }
                Var::Buffer(buffer) => {
                    let homes = [next(self.out, WORD), next(self.out, WORD)];
                    self.set_buffer(buffer, homes);
                }
            }
        }
    }

    fn element(&mut self, buffer: Buffer, index: Reg) -> Value {
        let base = self.read(self.buffers[buffer.index()][0], WORD);
        if let Some(index) = self.constant(index) {
            return self.out.offset(base, (index as i64).wrapping_mul(8));
        }
        let index = self.get(index);
        self.out.element(base, index, 3)
    }

    fn constant(&self, reg: Reg) -> Option<f64> {
        if let Home::Constant(value) = self.registers[reg.index()] { Some(value) } else { None }
    }

    fn condition(&mut self, reg: Reg) -> Value {
        if let Home::Flag(flag) = self.registers[reg.index()] { flag } else { self.get(reg) }
    }

    fn get(&mut self, reg: Reg) -> Value {
        self.read(self.registers[reg.index()], machine_type(self.function.register(reg).kind))
    }

    fn get_real(&mut self, reg: Reg) -> Value {
        let value = self.read(self.registers[reg.index()], F64);
        if self.out.type_of(value) == F64 { value } else { self.out.ins().fcvt_from_sint(F64, value) }
    }

    /// `ty` is the type that a constant takes.
    fn read(&mut self, home: Home, ty: Type) -> Value {
        match home {
            Home::Constant(value) if ty == F64 => self.out.real(F64, value),
            Home::Constant(value) => self.out.int(value as i64),
            Home::Value(value) => value,
            Home::Flag(flag) => self.out.ins().uextend(WORD, flag),
            Home::Variable(variable) => self.out.use_var(variable),
            Home::Unset => unreachable!("the verifier finds reads before writes"),
        }
    }

    fn set(&mut self, reg: Reg, value: Value) {
        self.assign(reg, Home::Value(value));
    }

    fn set_from_real(&mut self, reg: Reg, real: Value) {
        let is_int = self.function.register(reg).kind == Kind::Int;
        let value = if is_int { self.out.ins().fcvt_to_sint_sat(WORD, real) } else { real };
        self.set(reg, value);
    }

    fn assign(&mut self, reg: Reg, home: Home) {
        let ty = machine_type(self.function.register(reg).kind);
        self.registers[reg.index()] = self.moved(self.registers[reg.index()], home, ty);
    }

    fn set_buffer(&mut self, buffer: Buffer, homes: [Home; 2]) {
        let old = self.buffers[buffer.index()];
        self.buffers[buffer.index()] = [0, 1].map(|i| self.moved(old[i], homes[i], WORD));
    }

    /// The home of a register that was at `old` once it takes the value at `new`.
    fn moved(&mut self, old: Home, new: Home, ty: Type) -> Home {
        let Home::Variable(variable) = old else { return new };
        let value = self.read(new, ty);
        self.out.def_var(variable, value);
        old
    }
}

/// Whether a block can leave buffers that no inner region frees.
fn allocates(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| match stmt {
        Stmt::Allocate { .. } | Stmt::Call(_) => true,
        Stmt::Region(_) => false,
        _ => stmt.blocks().into_iter().any(allocates),
    })
}

fn int_arithmetic(out: &mut Emitter, op: Op, operands: &[Value]) -> Value {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    match op {
        Op::Copy => a,
        Op::Add => out.ins().iadd(a, b),
        Op::Subtract => out.ins().isub(a, b),
        Op::IntMultiply => out.ins().imul(a, b),
        Op::Abs => out.ins().iabs(a),
        Op::Minimum => out.ins().smin(a, b),
        Op::Maximum => out.ins().smax(a, b),
        Op::Quotient => out.ins().sdiv(a, b),
        Op::Remainder => out.ins().srem(a, b),
        Op::Offset => {
            let product = out.ins().imul(operands[1], b);
            out.ins().iadd(a, product)
        }
        _ => unreachable!("{op} is not arithmetic on ints"),
    }
}

fn int_condition(out: &mut Emitter, op: Op, operands: &[Value]) -> Value {
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    match op {
        Op::Less => out.ins().icmp(IntCC::SignedLessThan, a, b),
        Op::LessOrEqual => out.ins().icmp(IntCC::SignedLessThanOrEqual, a, b),
        Op::Equal => out.ins().icmp(IntCC::Equal, a, b),
        Op::NotEqual => out.ins().icmp(IntCC::NotEqual, a, b),
        Op::Not => out.ins().icmp_imm_s(IntCC::Equal, a, 0),
        Op::And | Op::Or => {
            let bits = if op == Op::And { out.ins().band(a, b) } else { out.ins().bor(a, b) };
            out.ins().icmp_imm_s(IntCC::NotEqual, bits, 0)
        }
        Op::Within => {
            let (above, below) = (
                out.ins().icmp_imm_s(IntCC::SignedGreaterThan, a, 0),
                out.ins().icmp(IntCC::SignedLessThanOrEqual, a, b),
            );
            out.ins().band(above, below)
        }
        Op::Fits => {
            let narrow = out.ins().ireduce(cranelift_codegen::ir::types::I32, a);
            let widened = out.ins().sextend(WORD, narrow);
            out.ins().icmp(IntCC::Equal, widened, a)
        }
        _ => unreachable!("{op} is not a condition on ints"),
    }
}
