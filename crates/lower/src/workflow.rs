//! What the commands on a fit need lowered: parameters as a draw holds them, companions of densities, and queries.

use ppl_check::declarations;
use ppl_check::tree::{self, Call, Callee, Constraint, Declaration, Mapping, Query, Type};
use ppl_grammar::Span;
use ppl_ir::{Buffer, Density, FactorKind, Kind, Label, Op, Operand, Reg, Stmt, Stop, Var};

use crate::call::density_family;
use crate::emit::ir_span;
use crate::layout::Layout;
use crate::message::{Subject, say};
use crate::view::{Value, View, kind};
use crate::{BOUNDS, Form, Lowerer};

/// The most axes of a query's result, whose sizes lead its output.
pub const QUERY_AXES: usize = ppl_check::DIMENSION_LIMIT + 2;

impl<'p> Lowerer<'p> {
    /// Binds the variables of a block to their columns, which begin at `start`, and gives their end.
    fn bind_columns(&mut self, block: &'p [tree::Stmt], row: Buffer, start: Reg) -> Reg {
        let shapes = declarations(block).map(|(it, _)| (it.variable, (self.declared_sizes(it), false))).collect();
        let (views, end) = self.lay_out_block(block, (row, start), &shapes, Layout::Draw);
        for ((declaration, _), view) in declarations(block).zip(views) {
            let view = View { kind: kind(&self.variable(declaration.variable).ty), ..view };
            let value = self.entry(&Value::View(view), &[]);
            self.bind(declaration.variable, value);
        }
        end
    }

    pub fn parameters_as_saved(&mut self, row: Buffer) {
        self.bind_columns(&self.program.parameters, row, Reg::ZERO);
        if self.has_factors {
            for (declaration, span) in declarations(&self.program.parameters) {
                self.statement(span, |this| this.note_bounds(declaration, span));
            }
        }
    }

    /// Each bounded element gets a flat density, truncated to its bounds.
    fn note_bounds(&mut self, declaration: &'p Declaration, span: Span) {
        let Constraint::Bounds { lower, upper } = &declaration.constraint else { return };
        let value = self.bound(declaration.variable);
        let bounds = [lower, upper].map(|bound| Some(self.companion(bound.as_ref()?, declaration, &value.sizes())));
        self.for_each(&value.sizes(), &mut |this, indices| {
            let operands = vec![Operand::Scalar(this.entry(&value, indices).scalar())];
            let truncation = [0, 1].map(|side| Some(this.entry(bounds[side].as_ref()?, indices).scalar()));
            let (result, zero) = (this.settled(Kind::Real), this.builder.real(0.0));
            let (body, ()) = this.nested(|this| this.builder.assign(result, zero));
            let (name, span, description) = (BOUNDS.into(), ir_span(span), Vec::new());
            let density = Density { name, function: None, span, operands, truncation, result, description };
            this.region(Label::Density(Box::new(density)), body);
            this.builder.push(Stmt::Factor { kind: FactorKind::Target, value: result });
        });
    }

    /// Whether a call is one of the user's that takes a container to a real, as `mean(x)` does.
    pub fn is_summary(&self, call: &Call, ty: &Type) -> bool {
        let Callee::Function(id) = call.callee else { return false };
        let function = self.function(id);
        self.shared.form != Form::Fitting
            && !self.in_library()
            && function.library
            && (call.mapping, ty) == (Mapping::Once, &Type::Real)
            && call.arguments.first().is_some_and(|first| first.ty.axes() > 0)
            && density_family(&function.name).is_none()
            && !function.name.ends_with("_rng")
    }

    pub fn summary(&mut self, call: &'p Call) -> Value {
        let result = self.settled(Kind::Real);
        let (body, ()) = self.nested(|this| {
            let application = this.prepare(call);
            let value = this.apply(&application, &[]).scalar();
            this.builder.assign(result, value);
        });
        self.region(Label::Summary(result), body);
        Value::Scalar(result)
    }

    /// Makes the function being built apply `companion` to a record of the operands of `density`.
    pub fn companion_of(&mut self, companion: tree::FunctionId, density: tree::FunctionId) {
        let ([record, out], density) = (self.take_buffers(), self.function(density));
        let (mut place, mut operands) = (Reg::ZERO, Vec::new());
        for formal in &density.arguments {
            let ty = &self.variable(formal.variable).ty;
            let mut size = |_| {
                let size = self.builder.load(Kind::Int, record, place);
                place = self.plus(place, 1);
                size
            };
            let sizes = Vec::from_iter((0..ty.axes()).map(&mut size));
            let (view, length) = self.lay_out(record, place, &sizes, kind(ty));
            place = self.op(Op::Add, &[place, length]);
            operands.push(self.entry(&Value::View(view), &[]));
        }
        let (function, span, sizes) = (self.function(companion), density.span, operands[0].sizes());
        let arguments = operands.split_off(operands.len() - function.arguments.len());
        for (formal, value) in function.arguments.iter().zip(&arguments) {
            let role =
                || format!("the {} of `{}`", self.program.variables[formal.variable.0 as usize].name, function.name);
            let (role, subject) = (role(), Subject { span, text: None });
            formal
                .domains
                .iter()
                .for_each(|domain| self.require_domain(domain, value, (subject, &[]), &|| role.clone()));
        }
        let result = self.invoke(companion, arguments, &[], span);
        if function.returns.axes() > 0 {
            self.require_same_sizes([&sizes, &result.sizes()], span, || ["the variate".into(), "its draw".into()]);
        }
        let (target, _) = self.lay_out(out, Reg::ZERO, &result.sizes(), Kind::Real);
        self.copy_into(&target, &result);
    }

    pub fn query(&mut self, query: &'p Query) {
        let (program, buffers @ [row, predictions, sizes, out]) =
            (self.program, [(); 4].map(|()| self.builder.buffer()));
        self.builder.function.parameters = buffers.map(Var::Buffer).into();
        self.load_globals();
        let blocks = [&program.parameters, &program.transformed_parameters, &program.generated_quantities];
        blocks.into_iter().fold(Reg::ZERO, |start, block| self.bind_columns(block, row, start));
        let mut start = Reg::ZERO;
        for &(replica, original) in &query.replicas {
            let (shape, kind) = (self.bound(original).sizes(), kind(&self.variable(original).ty));
            let (view, length) = self.lay_out(predictions, start, &shape, kind);
            start = self.op(Op::Add, &[start, length]);
            let value = self.entry(&Value::View(view), &[]);
            self.bind(replica, value);
        }
        let (room, mut start) = (self.builder.load(Kind::Int, sizes, Reg::ZERO), Reg::ZERO);
        for (number, expression) in query.expressions.iter().enumerate() {
            let value = self.expr(expression);
            for (axis, size) in value.sizes().into_iter().enumerate() {
                let (place, size) = (self.int((1 + number * QUERY_AXES + axis) as i64), self.promote(size, Kind::Real));
                self.builder.store(sizes, place, size);
            }
            let (target, length) = self.lay_out(out, start, &value.sizes(), Kind::Real);
            start = self.op(Op::Add, &[start, length]);
            let (fits, most) = (self.op(Op::LessOrEqual, &[start, room]), self.int(crate::blocks::MAX_COLUMNS));
            let is_small = self.op(Op::LessOrEqual, &[start, most]);
            self.require(is_small, Stop::Fatal, expression.span, |this| {
                say!(this, "this has more than ", most, " values")
            });
            self.branch(fits, |this| this.copy_into(&target, &value), |_| {});
        }
    }
}
