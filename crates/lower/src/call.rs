//! Calls: their arguments, their domains, and their vectorised forms.

use ppl_check::tree::{self, Call, Callee, Intrinsic, Mapping, Type};
use ppl_grammar::Span;
use ppl_ir::{Kind, Op, Reg, Stmt, Stop, pad};
use ppl_math::PRIMITIVES;

use crate::message::Subject;
use crate::source::Source;
use crate::view::{Value, kind};
use crate::{Form, Lowerer};

/// A call whose shared arguments are evaluated and checked, and whose mapped ones agree in size.
pub struct Application<'p> {
    pub call: &'p Call,
    pub operands: Vec<Operand<'p>>,
    /// The axes that it is mapped over.
    pub sizes: Vec<Reg>,
}

pub struct Operand<'p> {
    pub source: Source<'p>,
    pub is_mapped: bool,
    pub subject: Subject<'p>,
}

impl<'p> Lowerer<'p> {
    pub fn call(&mut self, call: &'p Call, ty: &Type) -> Value {
        match call.callee {
            Callee::Intrinsic(intrinsic) if let Some(value) = self.container_intrinsic(intrinsic, call, ty) => {
                return value;
            }
            Callee::Matrix(routine) => return Value::View(self.matrix_routine(routine, call)),
            Callee::ReduceSum(function) => return self.reduce_sum(function, call),
            Callee::Solve(solver) => return self.solve(solver, call),
            Callee::MapRect(function) => return self.map_rect(function, call),
            _ if self.is_summary(call, ty) => return self.summary(call),
            _ => {}
        }
        let application = self.prepare(call);
        match call.mapping {
            Mapping::Once => self.apply(&application, &[]),
            Mapping::Each if ty.holds_complex() => self.collect_complex(&Source::Mapped(application)),
            Mapping::Each if self.gives_scalar(call) => {
                Value::View(self.collect(&Source::Mapped(application), kind(ty)))
            }
            Mapping::Each => self.collect_containers(&application, ty),
            Mapping::Sum => Value::Scalar(self.sum(&application)),
            Mapping::ExpOfSum => {
                let exp = PRIMITIVES.iter().find(|primitive| primitive.name == "exp").expect("the table has `exp`");
                let sum = self.sum(&application);
                Value::Scalar(self.builder.primitive(exp, &[sum]))
            }
        }
    }

    pub fn gives_scalar(&self, call: &Call) -> bool {
        self.callee(call).is_none_or(|function| function.returns.axes() == 0)
    }

    pub fn prepare(&mut self, call: &'p Call) -> Application<'p> {
        let function = self.callee(call);
        let mut application = Application { call, operands: Vec::new(), sizes: Vec::new() };
        for (position, argument) in call.arguments.iter().enumerate() {
            let formal = function.map(|function| &function.arguments[position]);
            let taken = formal.map_or(0, |formal| self.variable(formal.variable).ty.axes());
            let is_flat = formal.is_some_and(|formal| formal.flat);
            let extra = if is_flat { 0 } else { argument.ty.axes() - taken };
            let source = if is_flat {
                let value = self.expr(argument);
                Source::Value(self.flatten(value, &argument.ty))
            } else if extra > 0 && taken == 0 {
                self.source(argument)
            } else {
                Source::Value(self.expr(argument))
            };
            let subject = self.subject(argument);
            if extra > 0 {
                let sizes = source.sizes()[..extra].to_vec();
                match application.operands.iter().find(|operand| operand.is_mapped) {
                    None => application.sizes = sizes,
                    Some(first) => self.require_same_sizes([&application.sizes, &sizes], call.span, || {
                        [first.subject.quoted_or("one operand"), subject.quoted_or("another")]
                    }),
                }
            }
            application.operands.push(Operand { source, is_mapped: extra > 0, subject });
        }
        for (position, operand) in application.operands.iter().enumerate() {
            if let (Source::Value(value), false) = (&operand.source, operand.is_mapped) {
                self.require_domains(call, position, value, (operand.subject, &[]));
            }
        }
        application
    }

    /// The arguments of one application, checked against their domains.
    pub fn arguments_at(&mut self, application: &Application<'p>, indices: &[Reg]) -> Vec<Value> {
        let mut arguments = Vec::with_capacity(application.operands.len());
        for (position, operand) in application.operands.iter().enumerate() {
            let value = self.source_entry(&operand.source, if operand.is_mapped { indices } else { &[] });
            if operand.is_mapped {
                self.require_domains(application.call, position, &value, (operand.subject, indices));
            }
            arguments.push(value);
        }
        arguments
    }

    pub fn apply(&mut self, application: &Application<'p>, indices: &[Reg]) -> Value {
        let call = application.call;
        if self.shows_densities() && self.callee(call).is_some_and(|function| density_family(&function.name).is_some())
        {
            return Value::Scalar(self.density(application, indices, None));
        }
        let arguments = self.arguments_at(application, indices);
        let mut reals = || arguments.iter().map(|value| self.promote(value.scalar(), Kind::Real)).collect::<Vec<_>>();
        Value::Scalar(match call.callee {
            Callee::Primitive(primitive) => {
                let operands = reals();
                self.builder.primitive(primitive, &operands)
            }
            Callee::Draw(draw) => {
                let (operands, to) = (pad(&reals()), self.builder.temporary(Kind::Real));
                self.builder.push(Stmt::Draw { to, draw, operands });
                to
            }
            Callee::Intrinsic(Intrinsic::ToComplex) => {
                return Value::Parts(reals().into_iter().map(Value::Scalar).collect());
            }
            Callee::Intrinsic(intrinsic) => {
                let operands: Vec<Reg> = arguments.iter().map(Value::scalar).collect();
                self.scalar_intrinsic(intrinsic, &operands, call.span)
            }
            Callee::Function(id) => {
                let result = self.invoke(id, arguments, &application.operands, call.span);
                self.require_ints_fit(self.function(id), &result, call.span);
                return result;
            }
            Callee::Matrix(_) | Callee::ReduceSum(_) | Callee::MapRect(_) | Callee::Solve(_) => {
                unreachable!("these are never mapped")
            }
        })
    }

    /// The user's densities get regions. So do the rows of a GLM, where observations are to be told apart.
    fn shows_densities(&self) -> bool {
        let in_glm = || self.inlining.last().is_some_and(|&id| self.function(id).name.contains("_glm_"));
        !self.in_library() || self.shared.form != Form::Fitting && in_glm()
    }

    /// The library's ints may be wider than 32 bits until they reach the user. Overflow in arithmetic on ints stops the
    /// run, but an int that comes from reals or from a draw only rejects the point.
    fn require_ints_fit(&mut self, function: &tree::Function, result: &Value, span: Span) {
        if function.library && *function.returns.element() == Type::Int && !self.in_library() {
            let takes_int = |formal: &tree::Argument| *self.variable(formal.variable).ty.element() == Type::Int;
            let is_arithmetic = function.arguments.iter().all(takes_int) && !function.name.ends_with("_rng");
            self.for_each(&result.sizes(), &mut |this, indices| {
                let element = this.entry(result, indices).scalar();
                this.require_fits(element, if is_arithmetic { Stop::Fatal } else { Stop::Rejected }, span);
            });
        }
    }

    fn callee(&self, call: &Call) -> Option<&'p tree::Function> {
        if let Callee::Function(id) = call.callee { Some(self.function(id)) } else { None }
    }

    fn require_domains(&mut self, call: &Call, position: usize, value: &Value, place: (Subject, &[Reg])) {
        let Some(function) = self.callee(call) else { return };
        let formal = &function.arguments[position];
        let name = &self.variable(formal.variable).name;
        let role = || {
            let family = density_family(&function.name).or(function.name.strip_suffix("_rng"));
            format!("the {} of `{}`", name.replace('_', " "), family.unwrap_or(&function.name).trim_end_matches('_'))
        };
        formal.domains.iter().for_each(|domain| self.require_domain(domain, value, place, &role));
    }

    fn sum(&mut self, application: &Application<'p>) -> Reg {
        let zero = self.builder.real(0.0);
        self.reduce(Op::Add, zero, &application.sizes, &mut |this, indices| this.apply(application, indices).scalar())
    }

    /// Maps a function that gives containers over an array. Only the first result says how large the whole is.
    fn collect_containers(&mut self, application: &Application<'p>, ty: &Type) -> Value {
        let (meeting, outer) = (self.meeting(ty), &application.sizes[..]);
        let empty = self.allocate(&[outer, &vec![Reg::ZERO; ty.axes() - outer.len()]].concat(), kind(ty));
        self.deliver(&meeting, Value::View(empty));
        self.count_all(outer, &mut |this, indices| {
            let entry = this.apply(application, indices);
            let start = |this: &mut Self| {
                let whole = this.allocate(&[outer, &entry.sizes()].concat(), kind(ty));
                this.deliver(&meeting, Value::View(whole));
            };
            let is_later = indices.iter().fold(Reg::ZERO, |sum, &index| this.op(Op::Add, &[sum, index]));
            this.branch(is_later, |_| {}, start);
            let whole = this.received(&meeting).view();
            let target = this.subview(&whole, indices);
            let names = || ["the first result".into(), "another".into()];
            this.require_same_sizes([&target.sizes(), &entry.sizes()], application.call.span, names);
            this.copy_into(&target, &entry);
        });
        self.received(&meeting)
    }
}

/// `normal` for `normal_lpdf` or `normal_lcdf`.
pub fn density_family(name: &str) -> Option<&str> {
    let (family, suffix) = name.rsplit_once('_')?;
    matches!(suffix, "lpdf" | "lpmf" | "lcdf" | "lccdf").then_some(family)
}
