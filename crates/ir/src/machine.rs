//! Registers, memory and control flow, shared by the interpreter and by the specialiser's evaluator.
//! What a value means, and every effect, is left to a [`Semantics`].

use ppl_math::Primitive;

use crate::{
    Buffer, Call, Function, FunctionId, Global, GlobalId, MAX_CALL_DEPTH, MAX_STACK_BYTES, MAX_WORKING_LENGTH, Module,
};
use crate::{Op, Reg, Region, Role, Stmt, Var, stack_position};

pub trait Semantics<'m>: Sized {
    type Stop: From<Limit>;

    /// `to` identifies the operation within the running function.
    fn op(&mut self, to: Reg, op: Op, operands: [f64; 3]) -> f64;

    fn primitive(&mut self, to: Reg, primitive: &'static Primitive, operands: [f64; 3]) -> f64;

    /// The plain number behind an index, a size or a loop's condition.
    fn known(value: f64) -> Result<f64, Self::Stop>;

    fn branch(machine: &mut Machine<'m, Self>, condition: f64, arms: [&'m [Stmt]; 2]) -> Result<(), Self::Stop>;

    fn region(machine: &mut Machine<'m, Self>, region: &'m Region) -> Result<(), Self::Stop>;

    fn call(machine: &mut Machine<'m, Self>, call: &'m Call) -> Result<(), Self::Stop>;

    /// Runs any statement that the machine does not.
    fn effect(machine: &mut Machine<'m, Self>, stmt: &'m Stmt) -> Result<(), Self::Stop>;

    /// How often one `while` loop may go round.
    fn most_rounds(&self) -> u64 {
        u64::MAX
    }

    /// Notes that memory at `address` held `old` until now.
    fn overwritten(&mut self, _address: usize, _old: f64) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    CallDepth,
    BufferLength,
    Iterations,
}

/// Where a buffer's reals are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Memory { start: usize, length: usize },
    Global(GlobalId),
}

pub struct Machine<'m, S> {
    pub module: &'m Module,
    pub globals: Vec<Global>,
    pub frame: Frame,
    /// Every allocated buffer, oldest first.
    pub memory: Vec<f64>,
    /// How many more loop iterations and calls may run.
    pub fuel: u64,
    depth: usize,
    /// No call is made from below this address. It rises by the size of each frame, though frames are on the heap.
    stack_floor: usize,
    pub semantics: S,
}

#[derive(Default)]
pub struct Frame {
    pub function: FunctionId,
    pub registers: Vec<f64>,
    pub buffers: Vec<Place>,
}

impl Frame {
    fn new(id: FunctionId, function: &Function) -> Self {
        let initial = |role| if let Role::Constant(value) = role { value } else { 0.0 };
        Self {
            function: id,
            registers: function.registers.iter().map(|register| initial(register.role)).collect(),
            buffers: vec![Place::Memory { start: 0, length: 0 }; function.buffers as usize],
        }
    }

    fn receive(&mut self, targets: &[Var], other: &Frame, sources: &[Var]) {
        for pair in targets.iter().zip(sources) {
            match pair {
                (Var::Reg(to), Var::Reg(from)) => self.registers[to.index()] = other.registers[from.index()],
                (Var::Buffer(to), Var::Buffer(from)) => self.buffers[to.index()] = other.buffers[from.index()],
                _ => unreachable!("the verifier matches calls to their functions"),
            }
        }
    }
}

impl<'m, S: Semantics<'m>> Machine<'m, S> {
    pub fn new(module: &'m Module, globals: Vec<Global>, semantics: S) -> Self {
        Self {
            module,
            globals,
            frame: Frame::default(),
            memory: Vec::new(),
            fuel: u64::MAX,
            depth: 0,
            stack_floor: 0,
            semantics,
        }
    }

    /// Runs a function whose parameters are all buffers. They are added in order to `memory`.
    pub fn enter(&mut self, id: FunctionId, arguments: &[&[f64]]) -> Result<(), S::Stop> {
        let body = self.begin(id, arguments);
        self.run(body)
    }

    /// Gets ready to run such a function, and gives its body.
    pub fn begin(&mut self, id: FunctionId, arguments: &[&[f64]]) -> &'m [Stmt] {
        let function = self.module.function(id);
        self.frame = Frame::new(id, function);
        if self.depth == 0 {
            self.stack_floor = stack_position().saturating_sub(MAX_STACK_BYTES);
        }
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            let Var::Buffer(buffer) = parameter else { unreachable!("an entry point takes only buffers") };
            self.frame.buffers[buffer.index()] = Place::Memory { start: self.memory.len(), length: argument.len() };
            self.memory.extend_from_slice(argument);
        }
        &function.body
    }

    /// Runs a function of the buffers `inputs`, then `outputs`, and goes back to the present one.
    /// What it wrote before a stop is kept.
    pub fn call_on(&mut self, id: FunctionId, inputs: &[&[f64]], outputs: &mut [&mut [f64]]) -> Result<(), S::Stop> {
        self.spend_fuel()?;
        let (caller, allocated) = (std::mem::take(&mut self.frame), self.memory.len());
        let arguments: Vec<&[f64]> = inputs.iter().copied().chain(outputs.iter().map(|output| &**output)).collect();
        let outcome = self.enter(id, &arguments);
        let mut start = allocated + inputs.iter().map(|input| input.len()).sum::<usize>();
        for output in outputs {
            output.copy_from_slice(&self.memory[start..start + output.len()]);
            start += output.len();
        }
        self.memory.truncate(allocated);
        self.frame = caller;
        outcome
    }

    pub fn run(&mut self, block: &'m [Stmt]) -> Result<(), S::Stop> {
        for stmt in block {
            match stmt {
                &Stmt::Set { to, op, operands } => {
                    let value = self.semantics.op(to, op, self.operands(operands));
                    self.set(to, value);
                }
                &Stmt::Primitive { to, primitive, operands, slopes: None } => {
                    let value = self.semantics.primitive(to, primitive, self.operands(operands));
                    self.set(to, value);
                }
                &Stmt::Load { to, buffer, index } => self.set(to, self.contents(buffer)[self.index(index)?]),
                &Stmt::Store { buffer, index, value } => self.store(buffer, self.index(index)?, self.get(value)),
                &Stmt::Allocate { to, length, fill } => {
                    let (start, length) = (self.memory.len(), self.index(length)?);
                    if start.saturating_add(length) > MAX_WORKING_LENGTH || self.memory.try_reserve(length).is_err() {
                        return Err(Limit::BufferLength.into());
                    }
                    self.memory.resize(start + length, fill);
                    self.frame.buffers[to.index()] = Place::Memory { start, length };
                }
                &Stmt::Alias { to, from } => self.frame.buffers[to.index()] = self.frame.buffers[from.index()],
                &Stmt::GetGlobal { to, global } => match (to, &self.globals[global.index()]) {
                    (Var::Reg(to), &Global::Scalar(value)) => self.set(to, value),
                    (Var::Buffer(to), Global::Buffer(_)) => self.frame.buffers[to.index()] = Place::Global(global),
                    _ => unreachable!("a global is read as it was defined"),
                },
                Stmt::If { condition, then, otherwise } => S::branch(self, self.get(*condition), [then, otherwise])?,
                Stmt::For { counter, start, end, body } => {
                    for count in S::known(self.get(*start))? as i64..S::known(self.get(*end))? as i64 {
                        self.spend_fuel()?;
                        self.set(*counter, count as f64);
                        self.run(body)?;
                    }
                }
                Stmt::While { header, condition, body } => {
                    for round in 0.. {
                        self.spend_fuel()?;
                        if round == self.semantics.most_rounds() {
                            return Err(Limit::Iterations.into());
                        }
                        self.run(header)?;
                        if S::known(self.get(*condition))? == 0.0 {
                            break;
                        }
                        self.run(body)?;
                    }
                }
                Stmt::Region(region) => {
                    let allocated = self.memory.len();
                    S::region(self, region)?;
                    self.memory.truncate(allocated);
                }
                Stmt::Call(call) => S::call(self, call)?,
                Stmt::Check { condition, .. } if self.get(*condition) == 1.0 => {}
                _ => S::effect(self, stmt)?,
            }
        }
        Ok(())
    }

    pub fn call(&mut self, call: &'m Call) -> Result<(), S::Stop> {
        if self.depth == MAX_CALL_DEPTH || stack_position() < self.stack_floor {
            return Err(Limit::CallDepth.into());
        }
        self.spend_fuel()?;
        let function = self.module.function(call.function);
        let mut other = Frame::new(call.function, function);
        other.receive(&function.parameters, &self.frame, &call.arguments);
        std::mem::swap(&mut self.frame, &mut other);
        let bytes = size_of_val(&self.frame.registers[..]) + size_of_val(&self.frame.buffers[..]);
        (self.depth, self.stack_floor) = (self.depth + 1, self.stack_floor + bytes);
        let outcome = self.run(&function.body);
        (self.depth, self.stack_floor) = (self.depth - 1, self.stack_floor - bytes);
        std::mem::swap(&mut self.frame, &mut other);
        self.frame.receive(&call.results, &other, &function.results);
        outcome
    }

    #[inline]
    pub fn get(&self, reg: Reg) -> f64 {
        self.frame.registers[reg.index()]
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, value: f64) {
        self.frame.registers[reg.index()] = value;
    }

    #[inline]
    pub fn operands(&self, [a, b, c]: [Reg; 3]) -> [f64; 3] {
        [self.get(a), self.get(b), self.get(c)]
    }

    #[inline]
    pub fn index(&self, reg: Reg) -> Result<usize, S::Stop> {
        Ok(S::known(self.get(reg))? as i64 as usize)
    }

    #[inline]
    pub fn contents(&self, buffer: Buffer) -> &[f64] {
        match self.frame.buffers[buffer.index()] {
            Place::Memory { start, length } => &self.memory[start..start + length],
            Place::Global(global) => match &self.globals[global.index()] {
                Global::Buffer(values) => values,
                Global::Scalar(_) => unreachable!("a global is read as it was defined"),
            },
        }
    }

    #[inline]
    pub fn store(&mut self, buffer: Buffer, index: usize, value: f64) {
        let Place::Memory { start, length } = self.frame.buffers[buffer.index()] else {
            unreachable!("globals are never written to")
        };
        let old = std::mem::replace(&mut self.memory[start..start + length][index], value);
        self.semantics.overwritten(start + index, old);
    }

    #[inline]
    fn spend_fuel(&mut self) -> Result<(), Limit> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Limit::Iterations)?;
        Ok(())
    }
}

impl Global {
    /// Defines or replaces `globals[id]`.
    pub fn define(self, globals: &mut Vec<Global>, id: GlobalId) {
        if globals.len() <= id.index() {
            globals.resize(id.index() + 1, Global::Scalar(f64::NAN));
        }
        globals[id.index()] = self;
    }
}
