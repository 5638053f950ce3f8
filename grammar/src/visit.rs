//! Walks a syntax tree in the order in which it runs.

use crate::ast::*;

/// Each method visits the parts of its node. One that is overridden calls its `walk_` function to go on doing so.
pub trait Visitor<'a>: Sized {
    fn block(&mut self, _block: Block, body: &'a [Stmt]) {
        body.iter().for_each(|statement| self.statement(statement));
    }

    fn function(&mut self, function: &'a Function) {
        walk_function(self, function);
    }

    fn statement(&mut self, statement: &'a Stmt) {
        walk_statement(self, statement);
    }

    fn expression(&mut self, expression: &'a Expr) {
        walk_expression(self, expression);
    }

    /// A new variable. Only one that a declaration makes has a type here: arguments and loop variables do not.
    fn name(&mut self, _name: &'a Name, _ty: Option<&'a Type>) {}
}

pub fn walk_program<'a>(visitor: &mut impl Visitor<'a>, program: &'a Program) {
    program.functions.iter().for_each(|function| visitor.function(function));
    program.blocks.iter().for_each(|(block, body)| visitor.block(*block, body));
}

pub fn walk_function<'a>(visitor: &mut impl Visitor<'a>, function: &'a Function) {
    function.arguments.iter().for_each(|argument| visitor.name(&argument.name, None));
    function.body.iter().for_each(|body| visitor.statement(body));
}

pub fn walk_statement<'a>(visitor: &mut impl Visitor<'a>, statement: &'a Stmt) {
    match &statement.kind {
        StmtKind::Declare(ty, declarators) => {
            walk_type(visitor, ty);
            for Declarator { name, value } in declarators {
                visitor.name(name, Some(ty));
                walk_all(visitor, value);
            }
        }
        StmtKind::Assign { place, value, .. } => walk_all(visitor, [&**value, place]),
        StmtKind::Target(value) | StmtKind::Return(Some(value)) => visitor.expression(value),
        StmtKind::Tilde(tilde) => {
            let bounds = tilde.truncation.iter().flat_map(|truncation| [&truncation.lower, &truncation.upper]);
            walk_all(visitor, [&tilde.variate].into_iter().chain(&tilde.arguments).chain(bounds.flatten()));
        }
        StmtKind::Call(call) => walk_all(visitor, &call.arguments),
        StmtKind::If { condition, then, otherwise } => {
            visitor.expression(condition);
            [then].into_iter().chain(otherwise).for_each(|branch| visitor.statement(branch));
        }
        StmtKind::Loop(head, body) => {
            walk_loop_head(visitor, head);
            visitor.statement(body);
        }
        StmtKind::Block(body) => body.iter().for_each(|statement| visitor.statement(statement)),
        StmtKind::Output(_, items) => {
            for item in items {
                if let Printed::Value(value) = item {
                    visitor.expression(value);
                }
            }
        }
        StmtKind::Break | StmtKind::Continue | StmtKind::Return(None) | StmtKind::Empty => {}
    }
}

pub fn walk_loop_head<'a>(visitor: &mut impl Visitor<'a>, head: &'a Loop) {
    match head {
        Loop::While(condition) => visitor.expression(condition),
        Loop::Range { counter, first, last } => {
            walk_all(visitor, [first, last]);
            visitor.name(counter, None);
        }
        Loop::Each { element, container } => {
            visitor.expression(container);
            visitor.name(element, None);
        }
    }
}

pub fn walk_type<'a>(visitor: &mut impl Visitor<'a>, ty: &'a Type) {
    let Constraints { lower, upper, offset, multiplier } = &ty.constraints;
    walk_all(visitor, ty.sizes.iter().chain([lower, upper, offset, multiplier].into_iter().flat_map(Option::as_deref)));
    if let Element::Tuple(items) = &ty.element {
        items.iter().for_each(|item| walk_type(visitor, item));
    }
}

pub fn walk_expression<'a>(visitor: &mut impl Visitor<'a>, expression: &'a Expr) {
    expression.kind.for_each_part(|part| visitor.expression(part));
}

pub fn walk_all<'a>(visitor: &mut impl Visitor<'a>, expressions: impl IntoIterator<Item = &'a Expr>) {
    expressions.into_iter().for_each(|expression| visitor.expression(expression));
}

impl ExprKind {
    /// Visits the expressions directly inside this one.
    pub fn for_each_part<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        match self {
            Self::Int(_) | Self::Real(_) | Self::Imaginary(_) | Self::Variable(_) | Self::Target => {}
            Self::Call(call) => call.arguments.iter().for_each(visit),
            Self::Unary(_, operand) | Self::Projection(operand, _) => visit(operand),
            Self::Binary(_, left, right) => [&**left, right].into_iter().for_each(visit),
            Self::Conditional { condition, then, otherwise } => {
                [&**condition, then, otherwise].into_iter().for_each(visit)
            }
            Self::Array(items) | Self::Row(items) | Self::Tuple(items) => items.iter().for_each(visit),
            Self::Index(base, indices) => {
                visit(base);
                indices.iter().flat_map(Index::parts).for_each(visit);
            }
        }
    }
}

impl Index {
    pub fn parts(&self) -> impl Iterator<Item = &Expr> {
        let parts = match self {
            Self::Value(value) => [Some(value), None],
            Self::Range(first, last) => [first.as_ref(), last.as_ref()],
        };
        parts.into_iter().flatten()
    }
}
