//! Declarations, and the checks of their constraints.

use ppl_check::tree::{Constraint, Declaration, Expr};
use ppl_grammar::Span;
use ppl_ir::{Kind, Op, Reg, Stop};

use crate::Lowerer;
use crate::index::Selection;
use crate::message::{Subject, say};
use crate::view::{Value, kind, undefined};

impl<'p> Lowerer<'p> {
    pub fn declare(&mut self, declaration: &'p Declaration, span: Span) {
        let variable = self.variable(declaration.variable);
        let kind = kind(&variable.ty);
        if declaration.sizes.is_empty() {
            let value = self.declare_scalar(declaration, kind, span);
            return self.bind(declaration.variable, Value::Scalar(value));
        }
        let sizes = self.declared_sizes(declaration);
        let view = self.allocate(&sizes, kind);
        self.bind(declaration.variable, Value::View(view.clone()));
        if let Some(value) = &declaration.value {
            let in_library = self.in_library();
            let name = || if in_library { "the variable".into() } else { format!("`{}`", variable.name) };
            self.statement(span, |this| this.assign(Selection::whole(view), value, span, name));
        }
    }

    fn declare_scalar(&mut self, declaration: &'p Declaration, kind: Kind, span: Span) -> Reg {
        let undefined = self.builder.constant(kind, undefined(kind));
        // The initial value may mention the variable.
        self.bind(declaration.variable, Value::Scalar(undefined));
        let initial =
            |this: &mut Self| declaration.value.as_ref().map_or(undefined, |value| this.scalar_as(value, kind));
        if !self.shared.assigned.contains(&declaration.variable) {
            let value = self.scalar_statement(span, initial);
            return self.snapshot(value);
        }
        let variable = self.builder.mutable(kind);
        self.statement(span, |this| {
            let value = initial(this);
            this.builder.assign(variable, value);
        });
        variable
    }

    pub fn declared_sizes(&mut self, declaration: &'p Declaration) -> Vec<Reg> {
        if let Some(sizes) = self.global_sizes(declaration.variable) {
            return sizes;
        }
        let name = &self.variable(declaration.variable).name;
        let owner = if self.in_library() { "the result".into() } else { format!("`{name}`") };
        declaration.sizes.iter().map(|size| self.size(size, &owner)).collect()
    }

    pub fn size(&mut self, expr: &'p Expr, owner: &str) -> Reg {
        let size = self.scalar_statement(expr.span, |this| this.scalar(expr));
        let size = self.snapshot(size);
        let (is_valid, subject) = (self.op(Op::LessOrEqual, &[Reg::ZERO, size]), self.subject(expr));
        self.require(is_valid, Stop::Fatal, subject.span, |this| {
            say!(this, format!("the size of {owner} must not be negative, but {} is ", subject.quoted_or("it")), size);
        });
        size
    }

    /// A bound, offset or multiplier: a scalar, or a container of the variable's sizes.
    pub fn companion(&mut self, expr: &'p Expr, declaration: &Declaration, sizes: &[Reg]) -> Value {
        let (value, subject, name) = (self.expr(expr), self.subject(expr), &self.variable(declaration.variable).name);
        let names = || [format!("`{name}`"), subject.quoted_or("its constraint")];
        self.require_same_sizes([sizes, &value.sizes()], expr.span, names);
        value
    }

    pub fn require_constraint(&mut self, declaration: &'p Declaration, span: Span) {
        let (value, name) = (self.bound(declaration.variable), self.variable(declaration.variable).name.as_str());
        let subject = Subject { span, text: Some(name) };
        self.statement(span, |this| match &declaration.constraint {
            Constraint::None | Constraint::Affine { .. } => {}
            Constraint::Structured { domain, .. } => {
                this.require_domain(domain, &value, (subject, &[]), &|| format!("`{name}`"));
            }
            Constraint::Bounds { lower, upper } => {
                let sizes = value.sizes();
                let bounds = [lower, upper].map(|bound| Some(this.companion(bound.as_ref()?, declaration, &sizes)));
                this.for_each(&sizes, &mut |this, indices| this.require_bounds(&value, &bounds, subject, indices));
            }
        });
    }

    fn require_bounds(&mut self, value: &Value, bounds: &[Option<Value>; 2], subject: Subject, indices: &[Reg]) {
        let element = self.entry(value, indices).scalar();
        for (bound, is_lower) in bounds.iter().zip([true, false]) {
            let Some(bound) = bound else { continue };
            let bound = self.entry(bound, indices).scalar();
            let (bound, element) =
                (self.promote(bound, self.builder.kind(element)), self.promote(element, self.builder.kind(bound)));
            let holds = self.op(Op::LessOrEqual, &if is_lower { [bound, element] } else { [element, bound] });
            self.require(holds, Stop::Rejected, subject.span, |this| {
                this.say_subject(subject, indices);
                say!(
                    this,
                    if is_lower { " must be at least " } else { " must be at most " },
                    bound,
                    ", but it is ",
                    element
                );
            });
        }
    }
}
