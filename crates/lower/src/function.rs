//! Function bodies: inlined where possible, and otherwise called.

use ppl_check::tree::{self, StmtKind, Type, VariableId};
use ppl_grammar::Span;
use ppl_ir::{Buffer, Call, FunctionId, Kind, Reg, Stmt, Var};
use rustc_hash::FxHashMap;

use crate::call::Operand;
use crate::jumps::{Jumps, Watcher};
use crate::message::Subject;
use crate::solve::System;
use crate::view::{Axis, Value, View, kind};
use crate::{ENTRY_POINTS, Lowerer};

/// A function with more registers than this inlines nothing more.
const MAX_INLINED_REGISTERS: usize = 50_000;

const MAX_INLINED_DEPTH: usize = 32;

/// Once a module has inlined this much of the user's source, it only calls the user's functions. Without it, functions
/// that each call the next twice would take exponential time.
const MAX_INLINED_BYTES: usize = 2 << 20;

/// The state of one block of the program, or of one call.
#[derive(Default)]
pub struct Frame<'p> {
    pub variables: FxHashMap<VariableId, Value>,
    /// Within the library, the user's call that led here.
    pub site: Option<Span>,
    /// Within the library, what the user wrote for the arguments.
    pub origins: FxHashMap<VariableId, Subject<'p>>,
    pub watchers: Vec<Watcher>,
    /// Where a `return` leaves its value.
    pub result: Option<Meeting>,
}

/// Registers that take a value from whichever of several branches runs.
#[derive(Clone)]
pub enum Meeting {
    Scalar(Reg),
    /// Row-major from the start of `buffer`.
    Container {
        buffer: Buffer,
        sizes: Vec<Reg>,
        kind: Kind,
    },
    Parts(Vec<Meeting>),
}

impl Meeting {
    pub fn has_container(&self) -> bool {
        match self {
            Meeting::Scalar(_) => false,
            Meeting::Container { .. } => true,
            Meeting::Parts(parts) => parts.iter().any(Meeting::has_container),
        }
    }
}

/// A function that is not inlined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Subroutine {
    pub function: tree::FunctionId,
    site: Option<Span>,
    pub has_factors: bool,
    wrapper: Option<Wrapper>,
}

/// What makes a function take flat buffers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wrapper {
    /// The system of a solver.
    System(usize),
    /// It is a companion of this density.
    Companion(tree::FunctionId),
}

impl<'p> Lowerer<'p> {
    /// Runs a function, without checking its domains. `operands`, if given, name the arguments in messages.
    pub fn invoke(
        &mut self,
        id: tree::FunctionId,
        arguments: Vec<Value>,
        operands: &[Operand<'p>],
        span: Span,
    ) -> Value {
        let function = self.function(id);
        let formals = function.arguments.iter().map(|argument| argument.variable);
        let arguments: Vec<Value> = (arguments.into_iter().zip(formals.clone()))
            .map(|(value, formal)| self.conform(value, &self.variable(formal).ty))
            .collect();
        let site = function.library.then(|| self.blame(span));
        if self.inlining.contains(&id)
            || self.inlining.len() == MAX_INLINED_DEPTH
            || self.builder.function.registers.len() > MAX_INLINED_REGISTERS
            || !function.library && self.shared.inlined_bytes > MAX_INLINED_BYTES
        {
            return self.call_subroutine(
                Subroutine { function: id, site, has_factors: self.has_factors, wrapper: None },
                &arguments,
            );
        }
        if !function.library {
            let end = function.body.last().map_or(function.span.end, |last| last.span.end);
            self.shared.inlined_bytes += end.abs_diff(function.span.start) as usize;
        }
        let origins = formals.zip(operands).filter(|(_, operand)| function.library && !operand.is_mapped);
        let origins = origins.map(|(formal, operand)| (formal, operand.subject)).collect();
        self.inline(id, arguments, Frame { site, origins, ..Frame::default() })
    }

    fn inline(&mut self, id: tree::FunctionId, arguments: Vec<Value>, frame: Frame<'p>) -> Value {
        let function = self.function(id);
        let caller = std::mem::replace(&mut self.frame, frame);
        self.inlining.push(id);
        function.arguments.iter().zip(arguments).for_each(|(formal, value)| self.bind(formal.variable, value));
        let result = self.body(function);
        self.inlining.pop();
        self.frame = caller;
        self.conform(result, &function.returns)
    }

    fn body(&mut self, function: &'p tree::Function) -> Value {
        if function.returns == Type::Void {
            self.block(&function.body);
            return Value::VOID;
        }
        if let Some((last, before)) = function.body.split_last()
            && let StmtKind::Return(Some(value)) = &last.kind
            && !Jumps::in_block(before).returns
            && self.nesting < crate::MAX_NESTING
        {
            self.block(before);
            if function.returns.is_scalar() {
                return Value::Scalar(self.scalar_statement(last.span, |this| this.scalar(value)));
            }
            return self.expr(value);
        }
        let meeting = self.meeting(&function.returns);
        if meeting.has_container() {
            // Defines the buffer even if every path rejects.
            let empty = self.by_parts(Vec::new(), &function.returns, &mut |this, _, ty| match ty.axes() {
                0 => Value::Scalar(Reg::ZERO),
                axes => Value::View(this.allocate(&vec![Reg::ZERO; axes], kind(ty))),
            });
            self.deliver(&meeting, empty);
        }
        self.frame.result = Some(meeting.clone());
        self.block(&function.body);
        self.received(&meeting)
    }

    pub fn meeting(&mut self, ty: &Type) -> Meeting {
        if ty.has_parts() {
            return Meeting::Parts(ty.parts().iter().map(|ty| self.meeting(ty)).collect());
        }
        if ty.axes() == 0 {
            return Meeting::Scalar(self.settled(kind(ty)));
        }
        let buffer = self.builder.buffer();
        self.aliases.insert(buffer);
        Meeting::Container { buffer, sizes: (0..ty.axes()).map(|_| self.settled(Kind::Int)).collect(), kind: kind(ty) }
    }

    pub fn deliver(&mut self, meeting: &Meeting, value: Value) {
        match meeting {
            Meeting::Scalar(to) => {
                let value = self.promote(value.scalar(), self.builder.kind(*to));
                self.builder.assign(*to, value);
            }
            Meeting::Container { buffer, sizes, .. } => {
                let view = self.compact(value.view());
                self.builder.push(Stmt::Alias { to: *buffer, from: view.buffer });
                sizes.iter().zip(view.axes).for_each(|(&to, axis)| self.builder.assign(to, axis.size));
            }
            Meeting::Parts(parts) => {
                parts.iter().zip(self.split(value)).for_each(|(part, value)| self.deliver(part, value));
            }
        }
    }

    pub fn received(&mut self, meeting: &Meeting) -> Value {
        match meeting {
            Meeting::Scalar(reg) => Value::Scalar(*reg),
            Meeting::Container { buffer, sizes, kind } => Value::View(self.lay_out(*buffer, Reg::ZERO, sizes, *kind).0),
            Meeting::Parts(parts) => Value::Parts(parts.iter().map(|part| self.received(part)).collect()),
        }
    }

    pub fn system_id(&mut self, system: System) -> FunctionId {
        let (function, systems) = (system.solver.function, &mut self.shared.systems);
        let number = systems.iter().position(|known| *known == system).unwrap_or_else(|| {
            systems.push(system);
            systems.len() - 1
        });
        self.wrapped(function, Wrapper::System(number))
    }

    pub fn wrapped(&mut self, function: tree::FunctionId, wrapper: Wrapper) -> FunctionId {
        self.subroutine_id(Subroutine { function, site: None, has_factors: false, wrapper: Some(wrapper) })
    }

    fn subroutine_id(&mut self, subroutine: Subroutine) -> FunctionId {
        let subroutines = &mut self.shared.subroutines;
        *self.shared.subroutine_ids.entry(subroutine).or_insert_with(|| {
            subroutines.push(subroutine);
            FunctionId(ENTRY_POINTS + subroutines.len() as u32 - 1)
        })
    }

    fn call_subroutine(&mut self, subroutine: Subroutine, arguments: &[Value]) -> Value {
        let function = self.subroutine_id(subroutine);
        let result = self.passed(&self.function(subroutine.function).returns);
        for leaf in result.leaves() {
            if let Value::View(view) = leaf {
                self.aliases.insert(view.buffer);
            }
        }
        let call = Call { function, arguments: arguments.iter().flat_map(parts).collect(), results: parts(&result) };
        self.builder.push(Stmt::Call(Box::new(call)));
        result
    }

    /// Makes the function being built the body of `subroutine`.
    pub fn subroutine(&mut self, subroutine: Subroutine) {
        match subroutine.wrapper {
            Some(Wrapper::System(number)) => return self.system(self.shared.systems[number].clone()),
            Some(Wrapper::Companion(density)) => return self.companion_of(subroutine.function, density),
            None => {}
        }
        let formals = &self.function(subroutine.function).arguments;
        let arguments: Vec<Value> =
            formals.iter().map(|formal| self.passed(&self.variable(formal.variable).ty)).collect();
        self.builder.function.parameters = arguments.iter().flat_map(parts).collect();
        let result = self.inline(subroutine.function, arguments, Frame { site: subroutine.site, ..Frame::default() });
        self.builder.function.results = parts(&result);
    }

    /// New registers for a value that crosses a call.
    pub fn passed(&mut self, ty: &Type) -> Value {
        if ty.has_parts() {
            return Value::Parts(ty.parts().iter().map(|ty| self.passed(ty)).collect());
        }
        if ty.axes() == 0 {
            return Value::Scalar(self.builder.temporary(kind(ty)));
        }
        let buffer = self.builder.buffer();
        let mut int = || self.builder.temporary(Kind::Int);
        let axes = (0..ty.axes()).map(|_| Axis { size: int(), stride: int() }).collect();
        Value::View(View { buffer, offset: int(), axes, kind: kind(ty) })
    }
}

fn parts(value: &Value) -> Vec<Var> {
    match value {
        Value::Scalar(reg) => vec![Var::Reg(*reg)],
        Value::View(view) => {
            let axes = view.axes.iter().flat_map(|axis| [axis.size, axis.stride]).map(Var::Reg);
            [Var::Buffer(view.buffer), Var::Reg(view.offset)].into_iter().chain(axes).collect()
        }
        Value::Parts(values) => values.iter().flat_map(parts).collect(),
    }
}
