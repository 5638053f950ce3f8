//! Expressions, other than calls and operators.

use ppl_grammar::{Span, ast};

use crate::error::Fault;
use crate::scope::Effect;
use crate::tree::{Expr, ExprKind, Index, Type};
use crate::{Checker, complex};

impl Checker {
    pub(crate) fn expression(&mut self, expression: &ast::Expr) -> Option<Expr> {
        let span = expression.span;
        let checked = match &expression.kind {
            ast::ExprKind::Int(value) => Expr { kind: ExprKind::Int(*value), ty: Type::Int, span },
            ast::ExprKind::Real(value) => Expr { kind: ExprKind::Real(*value), ty: Type::Real, span },
            ast::ExprKind::Variable(name) => self.variable(name, span)?,
            ast::ExprKind::Call(call) => match self.call(call, span)? {
                Expr { ty: Type::Void, .. } => self.fail(span, Fault::VoidValue(call.name.text.clone()))?,
                value => value,
            },
            ast::ExprKind::Unary(operator, operand) => {
                let operand = self.expression(operand)?;
                self.unary(*operator, operand, span)?
            }
            ast::ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.expression(left), self.expression(right));
                let result = self.binary(*operator, left?, right?, span)?;
                if *operator == ast::Operator::Divide && result.ty == Type::Int && !self.context.in_library {
                    self.int_divisions.push(span);
                }
                result
            }
            ast::ExprKind::Conditional { condition, then, otherwise } => {
                self.conditional(condition, then, otherwise, span)?
            }
            ast::ExprKind::Index(base, indices) => self.indexed(base, indices, span)?,
            ast::ExprKind::Array(items) => self.stack(items, span, |item| Some(item.in_arrays(1)))?,
            ast::ExprKind::Row(items) => self.stack(items, span, |item| match item.real_form() {
                Type::Int | Type::Real => Some(Type::RowVector.complex_like(&item)),
                Type::RowVector => Some(Type::Matrix.complex_like(&item)),
                _ => None,
            })?,
            ast::ExprKind::Target => {
                self.require(Effect::UseTarget, "target()", span);
                Expr { kind: ExprKind::Target, ty: Type::Real, span }
            }
            ast::ExprKind::Imaginary(value) => complex::imaginary(*value, span),
            ast::ExprKind::Tuple(items) => self.tuple(items, Self::expression, span)?,
            ast::ExprKind::Projection(tuple, number) => self.member(tuple, *number, span)?,
        };
        self.check_limits(&checked.ty, span)?;
        Some(checked)
    }

    /// An expression whose type passes `test`, or else "`what` must be `expected`".
    pub(crate) fn expect(
        &mut self,
        expression: &ast::Expr,
        what: &'static str,
        expected: &str,
        test: impl FnOnce(&Type) -> bool,
    ) -> Option<Expr> {
        let checked = self.expression(expression)?;
        if !test(&checked.ty) {
            return self.fail(checked.span, Fault::Expected { what, expected: expected.to_owned(), found: checked.ty });
        }
        Some(checked)
    }

    pub(crate) fn int(&mut self, expression: &ast::Expr, what: &'static str) -> Option<Expr> {
        self.expect(expression, what, "`int`", |ty| *ty == Type::Int)
    }

    pub(crate) fn condition(&mut self, expression: &ast::Expr) -> Option<Expr> {
        let checked = self.expression(expression)?;
        if checked.ty != Type::Int {
            return self.fail(checked.span, Fault::Condition(checked.ty));
        }
        Some(checked)
    }

    fn conditional(
        &mut self,
        condition: &ast::Expr,
        then: &ast::Expr,
        otherwise: &ast::Expr,
        span: Span,
    ) -> Option<Expr> {
        let (condition, then, otherwise) =
            (self.condition(condition), self.expression(then), self.expression(otherwise));
        let (then, otherwise) = (Box::new(then?), Box::new(otherwise?));
        let ty = self.common_type("both branches of `?:`", &then.ty, then.span, &otherwise)?;
        Some(Expr { kind: ExprKind::Conditional { condition: Box::new(condition?), then, otherwise }, ty, span })
    }

    fn stack(&mut self, items: &[ast::Expr], span: Span, stacked: fn(Type) -> Option<Type>) -> Option<Expr> {
        let items = self.all(items, Self::expression)?;
        let (mut item_type, first) = items.first().map_or((Type::Real, span), |first| (first.ty.clone(), first.span));
        for item in &items {
            item_type = self.common_type("all the items of a list", &item_type, first, item)?;
        }
        let Some(ty) = stacked(item_type.clone()) else {
            let expected = "a number or a row vector".to_owned();
            return self
                .fail(first, Fault::Expected { what: "an item between `[` and `]`", expected, found: item_type });
        };
        Some(Expr { kind: ExprKind::Stack(items), ty, span })
    }

    fn common_type(&mut self, what: &'static str, ty: &Type, first: Span, other: &Expr) -> Option<Type> {
        let fault = || Fault::Disagreement { what, first: (ty.clone(), first), second: other.ty.clone() };
        ty.common(&other.ty).or_else(|| self.fail(other.span, fault()))
    }

    fn indexed(&mut self, base: &ast::Expr, indices: &[ast::Index], span: Span) -> Option<Expr> {
        let (base, indices) = (self.expression(base), self.all(indices, Self::index));
        let (base, indices) = (Box::new(base?), indices?);
        let Some(ty) = indexed_type(&base.ty, &indices) else {
            return self.fail(span, Fault::TooManyIndices { ty: base.ty, found: indices.len() });
        };
        Some(Expr { kind: ExprKind::Index { base, indices }, ty, span })
    }

    fn index(&mut self, index: &ast::Index) -> Option<Index> {
        match index {
            ast::Index::Value(value) => {
                let is_index = |ty: &Type| ty.holds_ints() && ty.axes() <= 1;
                let value = self.expect(value, "an index", "`int` or `array[] int`", is_index)?;
                Some(if value.ty == Type::Int { Index::Single(value) } else { Index::Multiple(value) })
            }
            ast::Index::Range(first, last) => {
                let [first, last] = [first, last]
                    .map(|end| self.optional(end.as_ref(), |checker, end| checker.int(end, "the end of a range")));
                Some(Index::Range(first?, last?))
            }
        }
    }
}

/// A single index removes its axis. Any other keeps it.
fn indexed_type(base: &Type, indices: &[Index]) -> Option<Type> {
    if indices.len() > base.axes() {
        return None;
    }
    let keeps = |axis: usize| !matches!(indices.get(axis), Some(Index::Single(_)));
    let dimensions = base.array_dimensions();
    let element = match (base.element().real_form(), keeps(dimensions), keeps(dimensions + 1)) {
        (Type::Vector | Type::RowVector, false, _) | (Type::Matrix, false, false) => Type::Real,
        (Type::Matrix, false, true) => Type::RowVector,
        (Type::Matrix, true, false) => Type::Vector,
        (element, ..) => element,
    };
    Some(element.complex_like(base).in_arrays((0..dimensions).filter(|&axis| keeps(axis)).count()))
}
