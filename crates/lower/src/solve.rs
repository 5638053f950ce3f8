//! Calls of solvers. The problem is packed into one buffer, and a *system* unpacks the arguments for the user's function.
//!
//! The packed arguments are the scalars and the shapes of the containers, then the containers' elements. A container
//! that is data stays where it is.

use std::sync::Arc;

use ppl_check::tree::{self, Call};
use ppl_grammar::Span;
use ppl_ir::{Buffer, GlobalId, Kind, Op, Reg, Solve, Stmt, Stop, SystemForm, Var};
use ppl_solve::{HEADER, Method};

use crate::Lowerer;
use crate::emit::ir_span;
use crate::message::say;
use crate::view::{Value, View};

#[derive(Clone, PartialEq)]
pub struct System {
    pub solver: tree::Solver,
    span: Span,
    /// For each scalar and container among the arguments, the global that holds it.
    globals: Vec<Option<GlobalId>>,
}

impl<'p> Lowerer<'p> {
    pub fn solve(&mut self, solver: tree::Solver, call: &'p Call) -> Value {
        let values: Vec<Value> = call.arguments.iter().map(|argument| self.expr(argument)).collect();
        let (problem, rest) = values.split_at(solver.problem);
        let (controls, passed) = rest.split_at(solver.controls);
        let (state, times) = if solver.method == Method::Quadrature { (&[][..], problem) } else { problem.split_at(1) };
        let [size, count] = [state, times].map(|values| self.total_length(values));
        let controls = match controls {
            [relative, absolute, steps] => [relative, absolute, steps].map(Value::scalar),
            _ => self.adjoint_controls(controls, &call.arguments[solver.problem..], size),
        };

        let formals = &self.function(solver.function).arguments;
        let mut leaves = Vec::new();
        for (value, formal) in passed.iter().zip(&formals[formals.len() - passed.len()..]) {
            leaves
                .extend(self.conform(value.clone(), &self.variable(formal.variable).ty).leaves().into_iter().cloned());
        }
        let globals: Vec<_> = leaves.iter().map(|leaf| self.global_of(leaf)).collect();
        let arguments = self.packed_arguments(&leaves, &globals);
        let header: [Reg; HEADER] = [size, count, controls[0], controls[1], controls[2]];
        let inputs = self.pack(&[&header.map(Value::Scalar), problem, &arguments].concat());

        let sizes = match problem {
            [_, _, times] => vec![times.sizes()[0], size],
            [_] => vec![size],
            _ => Vec::new(),
        };
        let results = self.allocate(&sizes, Kind::Real);
        let system = self.system_id(System { solver, span: call.span, globals });
        let (name, method, span) = (solver.name, solver.method, ir_span(call.span));
        let form = SystemForm::Plain;
        let solve = Solve { name, method, system, form, inputs, results: results.buffer, slots: None, span };
        self.builder.push(Stmt::Solve(Arc::new(solve)));
        self.entry(&Value::View(results), &[])
    }

    /// Makes the function being built a system. Its inputs are the scalars that the solver sets, the size of the state,
    /// the state, and the packed arguments.
    pub fn system(&mut self, System { solver, span, globals }: System) {
        let [inputs, outputs] = self.take_buffers();
        let leading = solver.method.leading_inputs() as i64;
        let mut scalar = |place, kind| {
            let place = self.int(place);
            self.builder.load(kind, inputs, place)
        };
        let mut arguments: Vec<Value> = (0..leading).map(|place| Value::Scalar(scalar(place, Kind::Real))).collect();
        let size = scalar(leading, Kind::Int);
        if solver.method != Method::Quadrature {
            let offset = self.int(leading + 1);
            arguments.push(Value::View(self.lay_out(inputs, offset, &[size], Kind::Real).0));
        }
        let (mut place, mut globals) = (self.plus(size, leading + 1), globals.into_iter());
        let start = place;
        for formal in &self.function(solver.function).arguments[arguments.len()..] {
            arguments.push(self.by_parts(Vec::new(), &self.variable(formal.variable).ty, &mut |this, _, ty| {
                let mut leaf = this.passed(ty);
                this.unpack(&mut leaf, globals.next().flatten(), (inputs, start), &mut place);
                leaf
            }));
        }
        let result = self.invoke(solver.function, arguments, &[], span);
        let sizes = if solver.method == Method::Quadrature { Vec::new() } else { vec![size] };
        let name = &self.function(solver.function).name;
        let state = if leading == 0 { "the guess" } else { "the state" };
        self.require_same_sizes([&result.sizes(), &sizes], span, || [format!("the result of `{name}`"), state.into()]);
        let (target, _) = self.lay_out(outputs, Reg::ZERO, &sizes, Kind::Real);
        self.copy_into(&target, &result);
    }

    fn global_of(&self, value: &Value) -> Option<GlobalId> {
        let Value::View(view) = value else { return None };
        self.loaded.iter().position(|&var| var == Var::Buffer(view.buffer)).map(|number| GlobalId(number as u32))
    }

    fn packed_arguments(&mut self, leaves: &[Value], globals: &[Option<GlobalId>]) -> Vec<Value> {
        let (mut scalars, mut containers) = (Vec::new(), Vec::new());
        let mut end = self.int(leaves.iter().map(|leaf| 1 + 2 * leaf.sizes().len() as i64).sum());
        for (leaf, global) in leaves.iter().zip(globals) {
            match leaf {
                Value::View(view) if global.is_some() => scalars.extend(shape(view)),
                Value::View(view) => {
                    let (packed, length) = self.lay_out(view.buffer, end, &view.sizes(), view.kind);
                    end = self.op(Op::Add, &[end, length]);
                    scalars.extend(shape(&packed));
                    containers.push(leaf.clone());
                }
                scalar => scalars.push(scalar.scalar()),
            }
        }
        scalars.into_iter().map(Value::Scalar).chain(containers).collect()
    }

    /// Defines the registers of a scalar or a container from `place` onwards. The arguments begin at `start`.
    fn unpack(&mut self, leaf: &mut Value, global: Option<GlobalId>, (inputs, start): (Buffer, Reg), place: &mut Reg) {
        for to in if let Value::View(view) = leaf { shape(view) } else { vec![leaf.scalar()] } {
            self.builder.push(Stmt::Load { to, buffer: inputs, index: *place });
            *place = self.plus(*place, 1);
        }
        let Value::View(view) = leaf else { return };
        let Some(global) = global else {
            return (view.buffer, view.offset) = (inputs, self.op(Op::Add, &[start, view.offset]));
        };
        self.builder.push(Stmt::GetGlobal { to: Var::Buffer(view.buffer), global });
        self.loaded.resize(self.loaded.len().max(global.index() + 1), Var::Reg(Reg::ZERO));
        self.loaded[global.index()] = Var::Buffer(view.buffer);
    }

    fn total_length(&mut self, values: &[Value]) -> Reg {
        values.iter().fold(Reg::ZERO, |total, value| {
            let length = self.length(&value.sizes());
            self.op(Op::Add, &[total, length])
        })
    }

    /// A new buffer with the elements of each value in turn.
    fn pack(&mut self, values: &[Value]) -> Buffer {
        let total = self.total_length(values);
        let (buffer, mut offset) = (self.builder.allocate(total, 0.0), Reg::ZERO);
        for value in values {
            let (target, length) = self.lay_out(buffer, offset, &value.sizes(), Kind::Real);
            self.copy_into(&target, value);
            offset = self.op(Op::Add, &[offset, length]);
        }
        buffer
    }

    /// `ode_adjoint_tol_ctl` integrates forwards only, to the least of its absolute tolerances. All its controls are
    /// checked, as in Stan.
    fn adjoint_controls(&mut self, controls: &[Value], written: &[tree::Expr], size: Reg) -> [Reg; 3] {
        const FIRST_CHOICE: usize = 8;
        for (position, (control, expr)) in controls.iter().zip(written).enumerate() {
            let subject = self.subject(expr);
            if let Value::View(view) = control {
                let names = || [subject.quoted_or("this vector of tolerances"), "the state".into()];
                self.require_same_sizes([&view.sizes(), &[size]], expr.span, names);
            }
            let (rule, most) =
                if position < FIRST_CHOICE { ("positive and finite", f64::MAX) } else { ("1 or 2", 2.0) };
            self.for_each(&control.sizes(), &mut |this, indices| {
                let value = this.entry(control, indices).scalar();
                let (value, zero, most) =
                    (this.promote(value, Kind::Real), this.builder.real(0.0), this.builder.real(most));
                let sides = [this.op(Op::Less, &[zero, value]), this.op(Op::LessOrEqual, &[value, most])];
                let holds = this.op(Op::And, &sides);
                let stop = if position < FIRST_CHOICE { Stop::Rejected } else { Stop::Fatal };
                this.require(holds, stop, expr.span, |this| {
                    say!(this, format!("this control of `ode_adjoint_tol_ctl` must be {rule}, but "));
                    this.say_subject(subject, indices);
                    say!(this, " is ", value);
                });
            });
        }
        let (tolerances, infinity) = (controls[1].clone().view(), self.builder.real(f64::INFINITY));
        let absolute =
            self.reduce(Op::Minimum, infinity, &[size], &mut |this, indices| this.load(&tolerances, indices));
        [controls[0].scalar(), absolute, controls[6].scalar()]
    }
}

fn shape(view: &View) -> Vec<Reg> {
    [view.offset].into_iter().chain(view.axes.iter().flat_map(|axis| [axis.size, axis.stride])).collect()
}
