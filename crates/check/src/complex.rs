//! Complex operators, and the complex forms of container functions, which are derived from the real ones.

use std::rc::Rc;

use ppl_grammar::Span;
use ppl_grammar::ast::Operator;

use crate::error::Fault;
use crate::operators::{self, elementwise};
use crate::signature::{Origin, Parameter, Signature, Takes};
use crate::tree::{Argument, Call, Callee, Expr, ExprKind, Function, FunctionId, Intrinsic, Mapping};
use crate::tree::{Stmt, StmtKind, Type};
use crate::{Checker, calls};

/// How a function of complex arguments follows from the same function `f` of reals.
#[derive(Clone, Copy)]
enum Lifting {
    /// `f(a + bi) = f(a) + f(b) i`, in all its arguments together.
    Linear,
    /// `f(a + bi, c + di) = f(a, c) - f(b, d) + (f(a, d) + f(b, c)) i`.
    Bilinear,
    /// The same, of the conjugate of the first argument.
    Sesquilinear,
    /// `f(a + bi) = f(a) + f(b)`: a sum of squared magnitudes.
    Squares,
}

fn lifting(name: &str) -> Option<Lifting> {
    Some(match name {
        "add_diag" | "append_col" | "append_row" | "block" | "col" | "cumulative_sum" | "diag_matrix" | "diagonal"
        | "rep_matrix" | "rep_row_vector" | "rep_vector" | "row" | "sub_col" | "sub_row" | "sum" | "to_array_1d"
        | "to_array_2d" | "to_matrix" | "to_row_vector" | "to_vector" | "trace" => Lifting::Linear,
        "columns_dot_product" | "diag_post_multiply" | "diag_pre_multiply" | "rows_dot_product" => Lifting::Bilinear,
        "dot_product" => Lifting::Sesquilinear,
        "columns_dot_self" | "dot_self" | "rows_dot_self" => Lifting::Squares,
        _ => return None,
    })
}

/// The literal `2i`.
pub fn imaginary(value: f64, span: Span) -> Expr {
    let parts = [0.0, value].map(|part| Expr { kind: ExprKind::Real(part), ty: Type::Real, span });
    Expr { kind: ExprKind::Parts(parts.into()), ty: Type::Real.complex_form(), span }
}

impl Checker {
    /// An operator with a complex operand has the shapes that it has with reals.
    pub(crate) fn complex_operator(&mut self, operator: Operator, left: Expr, right: Expr, span: Span) -> Option<Expr> {
        let shapes = [left.ty.real_form(), right.ty.real_form()];
        if let Some(ty) = operators::product(&shapes[0], &shapes[1]).filter(|_| operator == Operator::Multiply) {
            let types = shapes.map(|shape| shape.complex_form());
            let real = |factors| operators::intrinsic(Intrinsic::Product, factors, Mapping::Once, ty.clone(), span);
            let callee = self.lift("multiply", &types, Lifting::Bilinear, &real, span);
            let call = Call { callee, arguments: vec![left, right], mapping: Mapping::Once, span };
            return Some(Expr { kind: ExprKind::Call(call), ty: ty.complex_form(), span });
        }
        let (function, ty) = match operators::scalar_operator(operator, &shapes[0], &shapes[1]) {
            Some((Intrinsic::Add, ty)) => ("add__", ty.complex_form()),
            Some((Intrinsic::Subtract, ty)) => ("subtract__", ty.complex_form()),
            Some((Intrinsic::Multiply, ty)) => ("multiply__", ty.complex_form()),
            Some((Intrinsic::Divide, ty)) => ("divide__", ty.complex_form()),
            Some((Intrinsic::Equal, ty)) => ("are_equal__", ty),
            Some((Intrinsic::NotEqual, ty)) => ("are_unequal__", ty),
            _ => {
                let fault = Fault::Operands { operator, left: (left.ty, left.span), right: (right.ty, right.span) };
                return self.fail(span, fault);
            }
        };
        self.complex_call(function, vec![left, right], ty, span)
    }

    /// Applies a library function on numbers, element by element.
    pub(crate) fn complex_call(&mut self, name: &str, arguments: Vec<Expr>, ty: Type, span: Span) -> Option<Expr> {
        let numbers: Vec<_> = arguments.iter().map(|argument| argument.ty.scalar()).collect();
        let callee = Callee::Function(self.standard_function(name, &numbers, span)?);
        let mapping = if ty.axes() == 0 { Mapping::Once } else { Mapping::Each };
        Some(Expr { kind: ExprKind::Call(Call { callee, arguments, mapping, span }), ty, span })
    }

    /// The complex form of a container function, for just these arguments.
    pub(crate) fn lifted_overload(&mut self, name: &str, arguments: &[Type]) -> Option<Rc<Signature>> {
        let lifting = arguments.iter().any(Type::holds_complex).then(|| lifting(name))??;
        let shapes: Vec<_> = arguments.iter().map(Type::real_form).collect();
        let overloads = self.standard_overloads(name, &shapes);
        let (signature, fit) = calls::cheapest(&overloads, &shapes).pop()?;
        let parameters: Vec<_> = (signature.parameters.iter().zip(arguments))
            .map(|(real, actual)| {
                let ty = if real.ty.holds_ints() { actual.clone() } else { actual.complex_form() };
                Parameter { ty, takes: Takes::Only, ..real.clone() }
            })
            .collect();
        let callee @ Callee::Function(function) = self.callee(signature) else { return None };
        let span = self.program.functions[function.0 as usize].span;
        let real = |arguments| {
            let call = Call { callee: callee.clone(), arguments, mapping: fit.mapping, span };
            Expr { kind: ExprKind::Call(call), ty: fit.result.clone(), span }
        };
        let types: Vec<_> = parameters.iter().map(|parameter| parameter.ty.clone()).collect();
        let origin = Origin::Builtin(self.lift(name, &types, lifting, &real, span));
        Some(Rc::new(Signature {
            parameters,
            returns: fit.result.complex_form(),
            same: false,
            origin,
            ..signature.clone()
        }))
    }

    /// Adds a library function of `types`, whose body applies `real` to their parts. Ints go to every application.
    fn lift(
        &mut self,
        name: &str,
        types: &[Type],
        lifting: Lifting,
        real: &dyn Fn(Vec<Expr>) -> Expr,
        span: Span,
    ) -> Callee {
        use Intrinsic::{Add, Subtract};
        let formals: Vec<_> = types.iter().map(|ty| self.add_variable("z".into(), ty.clone(), span)).collect();
        // The part of the first argument, and that of the others.
        let of = |first: usize, others: usize| {
            let arguments = formals.iter().enumerate().map(|(position, &formal)| match self.reference(formal, span) {
                whole if whole.ty.holds_complex() => {
                    let part = if position == 0 { first } else { others };
                    Expr { ty: whole.ty.real_form(), kind: ExprKind::Part(Box::new(whole), part), span }
                }
                ints => ints,
            });
            real(arguments.collect())
        };
        let shape = of(0, 0).ty;
        let join = |sign, a, b| elementwise(sign, vec![a, b], shape.clone(), span);
        let returns = shape.complex_form();
        let from_parts = |parts: [Expr; 2]| Expr { kind: ExprKind::Parts(parts.into()), ty: returns.clone(), span };
        let value = match lifting {
            Lifting::Linear => from_parts([of(0, 0), of(1, 1)]),
            Lifting::Bilinear => from_parts([join(Subtract, of(0, 0), of(1, 1)), join(Add, of(0, 1), of(1, 0))]),
            Lifting::Sesquilinear => from_parts([join(Add, of(0, 0), of(1, 1)), join(Subtract, of(0, 1), of(1, 0))]),
            Lifting::Squares => join(Add, of(0, 0), of(1, 1)),
        };
        let arguments =
            formals.iter().map(|&variable| Argument { variable, flat: false, domains: Vec::new() }).collect();
        let body = vec![Stmt { kind: StmtKind::Return(Some(value)), span }];
        self.program.functions.push(Function { name: name.into(), arguments, returns, body, library: true, span });
        Callee::Function(FunctionId(self.program.functions.len() as u32 - 1))
    }
}
