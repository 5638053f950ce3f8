//! Operators. Arithmetic on containers is a scalar intrinsic, mapped.

use ppl_grammar::Span;
use ppl_grammar::ast::{Operator, UnaryOperator};

use crate::error::Fault;
use crate::tree::Type::{Int, Matrix, Real, RowVector, Vector};
use crate::tree::{Call, Callee, Expr, ExprKind, Intrinsic, Mapping, Type};
use crate::{Checker, builtins, calls};

#[derive(Clone, Copy)]
pub enum Operation {
    Unary(UnaryOperator),
    Binary(Operator),
}

/// The operators that Stan also offers as functions.
pub static NAMED: &[(&str, Operation)] = &[
    ("minus", Operation::Unary(UnaryOperator::Minus)),
    ("plus", Operation::Unary(UnaryOperator::Plus)),
    ("logical_negation", Operation::Unary(UnaryOperator::Not)),
    ("add", Operation::Binary(Operator::Add)),
    ("subtract", Operation::Binary(Operator::Subtract)),
    ("multiply", Operation::Binary(Operator::Multiply)),
    ("divide", Operation::Binary(Operator::Divide)),
    ("modulus", Operation::Binary(Operator::Remainder)),
    ("elt_multiply", Operation::Binary(Operator::ElementMultiply)),
    ("elt_divide", Operation::Binary(Operator::ElementDivide)),
    ("logical_or", Operation::Binary(Operator::Or)),
    ("logical_and", Operation::Binary(Operator::And)),
    ("logical_eq", Operation::Binary(Operator::Equal)),
    ("logical_neq", Operation::Binary(Operator::NotEqual)),
    ("logical_lt", Operation::Binary(Operator::Less)),
    ("logical_lte", Operation::Binary(Operator::LessOrEqual)),
    ("logical_gt", Operation::Binary(Operator::Greater)),
    ("logical_gte", Operation::Binary(Operator::GreaterOrEqual)),
];

pub fn named(name: &str, arity: usize) -> Option<Operation> {
    NAMED.iter().find(|(known, operation)| *known == name && operation.arity() == arity).map(|row| row.1)
}

impl Operation {
    pub fn arity(self) -> usize {
        if let Self::Unary(_) = self { 1 } else { 2 }
    }
}

impl Checker {
    pub(crate) fn operation(&mut self, operation: Operation, operands: Vec<Expr>, span: Span) -> Option<Expr> {
        let mut operands = operands.into_iter();
        match operation {
            Operation::Unary(operator) => self.unary(operator, operands.next()?, span),
            Operation::Binary(operator) => self.binary(operator, operands.next()?, operands.next()?, span),
        }
    }

    pub(crate) fn unary(&mut self, operator: UnaryOperator, operand: Expr, span: Span) -> Option<Expr> {
        let ty = operand.ty.clone();
        match (operator, builtins::transposed(&ty)) {
            _ if ty.holds_tuples() => self.fail(span, Fault::Operand { operator, ty }),
            (UnaryOperator::Minus, _) if ty.holds_complex() => self.complex_call("negate__", vec![operand], ty, span),
            (UnaryOperator::Plus, _) if ty.entry().is_none() => Some(operand),
            (UnaryOperator::Minus, _) => Some(elementwise(Intrinsic::Negate, vec![operand], ty, span)),
            (UnaryOperator::Not, _) if ty == Int => Some(elementwise(Intrinsic::Not, vec![operand], Int, span)),
            (UnaryOperator::Transpose, Some(transposed)) => {
                Some(intrinsic(Intrinsic::Transpose, vec![operand], Mapping::Once, transposed, span))
            }
            _ => self.fail(span, Fault::Operand { operator, ty }),
        }
    }

    pub(crate) fn binary(&mut self, operator: Operator, left: Expr, right: Expr, span: Span) -> Option<Expr> {
        let function = match (operator, left.ty.real_form(), right.ty.real_form()) {
            (Operator::And | Operator::Or, Int, Int) => {
                let join = if operator == Operator::And { ExprKind::And } else { ExprKind::Or };
                return Some(Expr { kind: join(Box::new(left), Box::new(right)), ty: Int, span });
            }
            (Operator::Power | Operator::ElementPower, ..) => "pow",
            (Operator::LeftDivide, Matrix, Vector | Matrix) => "mdivide_left",
            (Operator::Divide, RowVector | Matrix, Matrix) => "mdivide_right",
            _ if left.ty.holds_complex() || right.ty.holds_complex() => {
                return self.complex_operator(operator, left, right, span);
            }
            _ => return self.intrinsic_operator(operator, left, right, span),
        };
        let operands = vec![left, right];
        let overloads = self.standard_overloads(function, &calls::types_of(&operands));
        self.apply(function, &overloads, operands, span)
    }

    fn intrinsic_operator(&mut self, operator: Operator, left: Expr, right: Expr, span: Span) -> Option<Expr> {
        if let Some(ty) = product(&left.ty, &right.ty).filter(|_| operator == Operator::Multiply) {
            return Some(intrinsic(Intrinsic::Product, vec![left, right], Mapping::Once, ty, span));
        }
        let Some((intrinsic, ty)) = scalar_operator(operator, &left.ty, &right.ty) else {
            let fault = Fault::Operands { operator, left: (left.ty, left.span), right: (right.ty, right.span) };
            return self.fail(span, fault);
        };
        Some(elementwise(intrinsic, vec![left, right], ty, span))
    }
}

pub fn product(left: &Type, right: &Type) -> Option<Type> {
    match (left, right) {
        (RowVector, Vector) => Some(Real),
        (RowVector, Matrix) => Some(RowVector),
        (Matrix, Vector) => Some(Vector),
        (Vector, RowVector) | (Matrix, Matrix) => Some(Matrix),
        _ => None,
    }
}

pub fn scalar_operator(operator: Operator, left: &Type, right: &Type) -> Option<(Intrinsic, Type)> {
    let comparison = || (left.is_scalar() && right.is_scalar()).then_some(Int);
    let ints = || (*left == Int && *right == Int).then_some(Int);
    let with_scalar = || match (left, right) {
        _ if left.is_scalar() && right.is_scalar() => left.common(right),
        (Int | Real, container) | (container, Int | Real) => container.is_vector_or_matrix().then(|| container.clone()),
        _ => None,
    };
    let paired = || with_scalar().or_else(|| (left == right && left.is_vector_or_matrix()).then(|| left.clone()));
    Some(match operator {
        Operator::Add => (Intrinsic::Add, paired()?),
        Operator::Subtract => (Intrinsic::Subtract, paired()?),
        Operator::ElementMultiply => (Intrinsic::Multiply, paired()?),
        Operator::ElementDivide => (Intrinsic::Divide, paired()?),
        Operator::Multiply => (Intrinsic::Multiply, with_scalar()?),
        Operator::Divide => (Intrinsic::Divide, with_scalar()?),
        Operator::IntegerDivide => (Intrinsic::Divide, ints()?),
        Operator::Remainder => (Intrinsic::Remainder, ints()?),
        Operator::Equal => (Intrinsic::Equal, comparison()?),
        Operator::NotEqual => (Intrinsic::NotEqual, comparison()?),
        Operator::Less => (Intrinsic::Less, comparison()?),
        Operator::LessOrEqual => (Intrinsic::LessOrEqual, comparison()?),
        Operator::Greater => (Intrinsic::Greater, comparison()?),
        Operator::GreaterOrEqual => (Intrinsic::GreaterOrEqual, comparison()?),
        Operator::And | Operator::Or | Operator::LeftDivide | Operator::Power | Operator::ElementPower => return None,
    })
}

pub fn to_real(operand: Expr) -> Expr {
    let (ty, span) = (operand.ty.promoted(), operand.span);
    if operand.ty.holds_ints() { elementwise(Intrinsic::ToReal, vec![operand], ty, span) } else { operand }
}

pub fn elementwise(scalar: Intrinsic, arguments: Vec<Expr>, ty: Type, span: Span) -> Expr {
    intrinsic(scalar, arguments, if ty.axes() == 0 { Mapping::Once } else { Mapping::Each }, ty, span)
}

pub fn intrinsic(intrinsic: Intrinsic, arguments: Vec<Expr>, mapping: Mapping, ty: Type, span: Span) -> Expr {
    Expr { kind: ExprKind::Call(Call { callee: Callee::Intrinsic(intrinsic), arguments, mapping, span }), ty, span }
}
