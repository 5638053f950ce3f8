//! Statements, other than declarations.

use ppl_grammar::ast::{self, Block, Loop, Operator, Output};
use ppl_grammar::{Span, closest};

use crate::error::Fault;
use crate::scope::{Effect, Role};
use crate::signature::Suffix;
use crate::tree::{Call, Callee, Expr, ExprKind, Index, Printed, Stmt, StmtKind, Truncation, Type};
use crate::{Checker, calls};

impl Checker {
    pub(crate) fn statements(&mut self, statements: &[ast::Stmt]) -> Vec<Stmt> {
        let mut checked = Vec::new();
        for ast::Stmt { kind, span, .. } in statements {
            match (kind, self.context.block) {
                (ast::StmtKind::Empty, _) => {}
                (ast::StmtKind::Declare(ty, declarators), _) => {
                    checked.extend(self.declarations(ty, declarators, *span))
                }
                (_, block @ (Block::Data | Block::Parameters)) => self.report(*span, Fault::OnlyDeclarations(block)),
                _ => checked.extend(self.statement(kind, *span).map(|kind| Stmt { kind, span: *span })),
            }
        }
        checked
    }

    pub(crate) fn nested(&mut self, statements: &[ast::Stmt]) -> Vec<Stmt> {
        self.scoped(|checker| checker.statements(statements))
    }

    /// The body of a branch, a loop or a function.
    pub(crate) fn body(&mut self, body: &ast::Stmt) -> Vec<Stmt> {
        match &body.kind {
            ast::StmtKind::Block(statements) => self.nested(statements),
            _ => self.nested(std::slice::from_ref(body)),
        }
    }

    fn statement(&mut self, statement: &ast::StmtKind, span: Span) -> Option<StmtKind> {
        Some(match statement {
            ast::StmtKind::Assign { place, operator, value } => self.assignment(place, *operator, value, span)?,
            ast::StmtKind::Target(value) => {
                self.require(Effect::AddToTarget, "target +=", span);
                StmtKind::Target(self.term(value)?)
            }
            ast::StmtKind::Tilde(tilde) => self.tilde(tilde, span)?,
            ast::StmtKind::Call(call) => match self.call(call, span)? {
                Expr { kind: ExprKind::Call(call), ty: Type::Void, .. } => StmtKind::Call(call),
                _ => self.fail(call.name.span, Fault::UnusedResult(call.name.text.clone()))?,
            },
            ast::StmtKind::If { condition, then, otherwise } => {
                let (condition, then) = (self.condition(condition), self.body(then));
                let otherwise = otherwise.as_ref().map(|otherwise| self.body(otherwise)).unwrap_or_default();
                StmtKind::If { condition: condition?, then, otherwise }
            }
            ast::StmtKind::Loop(head, body) => {
                let was_in_loop = std::mem::replace(&mut self.context.in_loop, true);
                let checked = self.scoped(|checker| checker.repetition(head, body));
                self.context.in_loop = was_in_loop;
                checked?
            }
            ast::StmtKind::Block(body) => StmtKind::Block(self.nested(body)),
            ast::StmtKind::Break | ast::StmtKind::Continue if !self.context.in_loop => {
                self.fail(span, Fault::OutsideLoop)?
            }
            ast::StmtKind::Break => StmtKind::Break,
            ast::StmtKind::Continue => StmtKind::Continue,
            ast::StmtKind::Return(value) => StmtKind::Return(self.returned(value.as_ref(), span)?),
            ast::StmtKind::Output(output, items) => {
                let items = self.all(items, |checker, item| match item {
                    ast::Printed::Text(text) => Some(Printed::Text(text.clone())),
                    ast::Printed::Value(value) => checker.expression(value).map(Printed::Value),
                })?;
                match output {
                    Output::Print => StmtKind::Print(items),
                    Output::Reject => StmtKind::Reject(items),
                    Output::FatalError => StmtKind::FatalError(items),
                }
            }
            ast::StmtKind::Declare(..) | ast::StmtKind::Empty => unreachable!("these are not one statement each"),
        })
    }

    fn repetition(&mut self, head: &Loop, body: &ast::Stmt) -> Option<StmtKind> {
        Some(match head {
            Loop::While(condition) => {
                let (condition, body) = (self.condition(condition), self.body(body));
                StmtKind::While { condition: condition?, body }
            }
            Loop::Range { counter, first, last } => {
                let [first, last] = [first, last].map(|bound| self.int(bound, "a bound of a loop"));
                let counter = self.declare(counter, Some(Type::Int), Role::Counter);
                let body = self.body(body);
                StmtKind::For { counter: counter?, first: first?, last: last?, body }
            }
            Loop::Each { element, container } => {
                let expected = "a range such as `1:N`, an array, a vector or a matrix";
                let container = self.expect(container, "what a loop runs over", expected, |ty| ty.axes() > 0);
                let ty = container
                    .as_ref()
                    .map(|container| container.ty.entry().cloned().unwrap_or_else(|| container.ty.scalar()));
                let element = self.declare(element, ty, Role::Counter);
                if let (Some(element), Some(container)) = (element, &container) {
                    self.inherit_constancy(element, container);
                }
                let body = self.body(body);
                StmtKind::ForEach { element: element?, container: container?, body }
            }
        })
    }

    fn returned(&mut self, value: Option<&ast::Expr>, span: Span) -> Option<Option<Expr>> {
        let Some((_, returns)) = self.context.function.clone() else { return self.fail(span, Fault::OutsideFunction) };
        match (value, &returns) {
            (None, Type::Void) => Some(None),
            (None, _) | (_, Type::Void) => self.fail(span, Fault::ReturnForm(returns)),
            (Some(value), _) => {
                self.expect(value, "the returned value", &format!("`{returns}`"), |ty| returns.accepts(ty)).map(Some)
            }
        }
    }

    fn term(&mut self, value: &ast::Expr) -> Option<Expr> {
        self.expect(value, "a term of the log density", "real, or a container of reals", |ty| !ty.has_parts())
    }

    fn assignment(
        &mut self,
        place: &ast::Expr,
        operator: Option<Operator>,
        value: &ast::Expr,
        span: Span,
    ) -> Option<StmtKind> {
        if operator == Some(Operator::Add) && matches!(&place.kind, ast::ExprKind::Variable(name) if name == "jacobian")
        {
            self.require(Effect::AddToJacobian, "jacobian +=", span);
            return self.term(value).map(StmtKind::Jacobian);
        }
        let value = self.expression(value);
        let (place, mut value) = (self.place(place)?, value?);
        if let Some(operator) = operator {
            if place.ty.is_number() && matches!(operator, Operator::ElementMultiply | Operator::ElementDivide) {
                return self.fail(span, Fault::ElementwiseOnScalar(operator));
            }
            value = self.binary(operator, place.clone(), value, span)?;
        }
        self.check_assignable(&place.ty, place.span, &value)?;
        Some(StmtKind::Assign { place, value })
    }

    pub(crate) fn check_assignable(&mut self, ty: &Type, place: Span, value: &Expr) -> Option<()> {
        if ty.accepts(&value.ty) {
            return Some(());
        }
        self.fail(value.span, Fault::Assignment { place: (ty.clone(), place), value: value.ty.clone() })
    }

    pub(crate) fn place(&mut self, written: &ast::Expr) -> Option<Expr> {
        if let ast::ExprKind::Tuple(places) = &written.kind {
            return self.unpacking(places, written.span);
        }
        let place = self.expression(written)?;
        let mut root = written;
        while let ast::ExprKind::Index(base, _) | ast::ExprKind::Projection(base, _) = &root.kind {
            root = base;
        }
        let ast::ExprKind::Variable(name) = &root.kind else { return self.fail(written.span, Fault::NotAPlace) };
        let binding = self.binding(name)?;
        if binding.role != Role::Declared || binding.block != self.context.block {
            return self.fail(root.span, Fault::ReadOnly { name: name.clone(), binding });
        }
        let mut outer = &place;
        while let ExprKind::Index { base, .. } = &outer.kind {
            if let ExprKind::Index { indices, .. } = &base.kind
                && !indices.iter().all(|index| matches!(index, Index::Single(_)))
            {
                return self.fail(written.span, Fault::IndexedSlice);
            }
            outer = base;
        }
        if self.context.in_library { Some(place) } else { self.with_settled_indices(place) }
    }

    fn tilde(&mut self, tilde: &ast::Tilde, span: Span) -> Option<StmtKind> {
        self.require(Effect::AddToTarget, "~", span);
        let name = &tilde.distribution;
        if let Some(family) = crate::solvers::left_out(&name.text).filter(|_| self.is_unknown_density(&name.text)) {
            return self.fail(name.span, Fault::LeftOut { name: name.text.clone(), family });
        }
        let arguments = self.all([&tilde.variate].into_iter().chain(&tilde.arguments), Self::expression);
        let densities = [Suffix::Lpdf, Suffix::Lpmf].map(|suffix| suffix.after(&name.text));
        let [continuous, mut overloads] = densities.each_ref().map(|density| self.overloads(density, &[]));
        // A mass function that fits is preferred to any density.
        if calls::cheapest(&overloads, &arguments.as_deref().map(calls::types_of).unwrap_or_default()).is_empty() {
            overloads.extend(continuous);
        }
        if densities.iter().any(|density| self.faulty_functions.contains(density)) {
            return None;
        }
        if overloads.is_empty() {
            return self.unknown_distribution(name);
        }
        let ExprKind::Call(density) = self.apply(&name.text, &overloads, arguments?, span)?.kind else {
            unreachable!("`apply` makes a call")
        };
        let written = tilde.truncation.as_ref().filter(|written| written.lower.is_some() || written.upper.is_some());
        let truncation =
            self.optional(written, |checker, written| checker.truncation(&name.text, &density, written))?;
        Some(StmtKind::Tilde { density, truncation: truncation.map(Box::new) })
    }

    fn is_unknown_density(&mut self, stem: &str) -> bool {
        [Suffix::Lpdf, Suffix::Lpmf].iter().all(|suffix| !self.is_function(&suffix.after(stem)))
    }

    fn unknown_distribution<T>(&mut self, name: &ast::Name) -> Option<T> {
        if self.has_enough_errors() {
            return None;
        }
        let densities = self.function_names().map(Suffix::split);
        let stems = densities.filter(|(_, suffix)| matches!(suffix, Suffix::Lpdf | Suffix::Lpmf)).map(|(stem, _)| stem);
        let help = match (Suffix::split(&name.text), closest(&name.text, stems)) {
            ((stem, suffix), _) if suffix.is_probability() => format!("after `~`, write `{stem}` without a suffix"),
            _ if self.user_functions.contains_key(&format!("{}_log", name.text)) => {
                format!("`_log` no longer marks a density; rename `{0}_log` to `{0}_lpdf` or `{0}_lpmf`", name.text)
            }
            (_, Some(similar)) => format!("did you mean `{similar}`?"),
            _ => format!("define `{0}_lpdf` or `{0}_lpmf` in the `functions` block", name.text),
        };
        self.fail(name.span, Fault::UnknownDistribution { name: name.text.clone(), help })
    }

    fn truncation(&mut self, distribution: &str, density: &Call, written: &ast::Truncation) -> Option<Truncation> {
        let mut types = calls::types_of(&density.arguments);
        if types[0].has_parts() {
            let (what, expected) = ("a truncated variate", "real or `int`".to_owned());
            return self.fail(density.arguments[0].span, Fault::Expected { what, expected, found: types.remove(0) });
        }
        let is_discrete = matches!(density.callee, Callee::Function(function)
            if Suffix::of(&self.program.functions[function.0 as usize].name) == Suffix::Lpmf);
        let widest = if is_discrete { Type::Int } else { Type::Real };
        let [lower, upper] = [&written.lower, &written.upper].map(|bound| {
            self.optional(bound.as_ref(), |checker, bound| {
                checker.expect(bound, "a bound of this truncation", &format!("`{widest}`"), |ty| widest.accepts(ty))
            })
        });
        let (lower, upper) = (lower?, upper?);
        types[0] = widest;
        let mut cumulative = |suffix: Suffix| {
            let name = suffix.after(distribution);
            let overloads = self.overloads(&name, &types);
            let fault = || Fault::Untruncatable { name: name.clone(), types: types.clone() };
            self.function_for(&overloads, &types).or_else(|| self.fail(written.span, fault()))
        };
        let (lcdf, lccdf) = (cumulative(Suffix::Lcdf)?, cumulative(Suffix::Lccdf)?);
        let mass_between = self.optional(lower.as_ref().and(upper.as_ref()), |checker, _| {
            checker.standard_function("log_mass_between__", &[const { Type::Real }; 4], written.span)
        })?;
        Some(Truncation { lower, upper, lcdf, lccdf, mass_between })
    }
}
