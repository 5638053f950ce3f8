//! Tuples, and the variables that stand for the parts of a declared tuple or complex variable.

use ppl_grammar::{Span, ast, limits};
use rustc_hash::FxHashSet;

use crate::error::Fault;
use crate::tree::{Expr, ExprKind, Index, Program, Type, VariableId};
use crate::{Checker, DIMENSION_LIMIT, MEMBER_LIMIT, calls};

const BYTES_OF_A_MEMBER: usize = 8;

impl Checker {
    pub(crate) fn tuple(
        &mut self,
        items: &[ast::Expr],
        check: fn(&mut Self, &ast::Expr) -> Option<Expr>,
        span: Span,
    ) -> Option<Expr> {
        let items = self.all(items, check)?;
        Some(Expr { ty: Type::Tuple(calls::types_of(&items)), kind: ExprKind::Parts(items), span })
    }

    /// `tuple.number`.
    pub(crate) fn member(&mut self, tuple: &ast::Expr, number: i32, span: Span) -> Option<Expr> {
        let tuple = self.expect(tuple, "what precedes `.`", "a tuple", |ty| matches!(ty, Type::Tuple(_)))?;
        if !(1..=tuple.ty.parts().len()).contains(&(number as usize)) {
            return self.fail(span, Fault::NoMember { ty: tuple.ty, number });
        }
        Some(Expr { span, ..part(tuple, number as usize - 1) })
    }

    /// The left side of `(a, b[i]) = ...`.
    pub(crate) fn unpacking(&mut self, places: &[ast::Expr], span: Span) -> Option<Expr> {
        let place = self.tuple(places, Self::place, span)?;
        let (variables, mut written) = (&self.program.variables, FxHashSet::default());
        let name = |id: VariableId| variables[id.0 as usize].name.clone();
        let targets = place.targets();
        if let Some(&twice) = targets.iter().find(|&&target| !written.insert(target)) {
            return self.fail(span, Fault::UnpackedTwice(name(twice)));
        }
        self.with_settled_indices(place)
    }

    /// Refuses a place such as `x[x[1]]`, where it is not clear which `x` the index sees.
    pub(crate) fn with_settled_indices(&mut self, place: Expr) -> Option<Expr> {
        let wholes: FxHashSet<_> = place.targets().into_iter().map(|target| self.program.outermost(target)).collect();
        let mut read = Vec::new();
        mentioned(&place, false, &mut read);
        match read.into_iter().map(|id| self.program.outermost(id)).find(|id| wholes.contains(id)) {
            Some(both) => {
                self.fail(place.span, Fault::IndexedByItself(self.program.variables[both.0 as usize].name.clone()))
            }
            None => Some(place),
        }
    }

    pub(crate) fn add_parts(&mut self, whole: VariableId) {
        let variable = &self.program.variables[whole.0 as usize];
        if !variable.ty.has_parts() {
            return;
        }
        let (name, is_complex, span) = (variable.name.clone(), variable.ty.holds_complex(), variable.span);
        for (position, ty) in variable.ty.parts().into_iter().enumerate() {
            let label = if is_complex { ["real", "imag"][position].to_owned() } else { (position + 1).to_string() };
            let part = self.add_variable(format!("{name}.{label}"), ty, span);
            self.program.variables[part.0 as usize].whole = Some(whole);
            self.program.variables[whole.0 as usize].parts.push(part);
            self.add_parts(part);
        }
    }

    /// The value of a variable.
    pub(crate) fn reference(&self, id: VariableId, span: Span) -> Expr {
        let variable = &self.program.variables[id.0 as usize];
        let kind = match &variable.parts[..] {
            [] => ExprKind::Variable(id),
            parts => ExprKind::Parts(parts.iter().map(|&part| self.reference(part, span)).collect()),
        };
        Expr { kind, ty: variable.ty.clone(), span }
    }

    pub(crate) fn check_limits(&mut self, ty: &Type, span: Span) -> Option<()> {
        match dimensions_and_members(ty) {
            (dimensions, _) if dimensions > DIMENSION_LIMIT => self.fail(span, Fault::TooManyDimensions),
            (_, members) if members > MEMBER_LIMIT => self.fail(span, Fault::TooManyMembers),
            (_, 0) => Some(()),
            (_, members) => {
                // Each use of a tuple costs as much as naming all its members, which could take quadratic memory.
                self.repeated_bytes += members * BYTES_OF_A_MEMBER;
                if self.repeated_bytes > limits::SOURCE_BYTES {
                    self.fail(span, Fault::TooManyTuples)
                } else {
                    Some(())
                }
            }
        }
    }
}

impl Program {
    /// The variable as it was declared: `t` for `t.2.1`.
    pub fn outermost(&self, id: VariableId) -> VariableId {
        self.variables[id.0 as usize].whole.map_or(id, |whole| self.outermost(whole))
    }
}

impl Expr {
    /// The variables that an assignment to this place writes.
    pub fn targets(&self) -> Vec<VariableId> {
        match &self.kind {
            ExprKind::Variable(id) => vec![*id],
            ExprKind::Index { base, .. } => base.targets(),
            ExprKind::Parts(places) => places.iter().flat_map(Self::targets).collect(),
            _ => Vec::new(),
        }
    }
}

/// A part of a declared variable is a variable itself: `t[i].2` is `t.2[i]`.
fn part(whole: Expr, position: usize) -> Expr {
    let (ty, span, is_declared) = (whole.ty.parts().swap_remove(position), whole.span, is_declared(&whole));
    let kind = match whole.kind {
        ExprKind::Parts(mut parts) if is_declared => parts.swap_remove(position).kind,
        ExprKind::Index { base, indices } if is_declared => {
            ExprKind::Index { base: Box::new(part(*base, position)), indices }
        }
        _ => ExprKind::Part(Box::new(whole), position),
    };
    Expr { kind, ty, span }
}

/// Whether an expression is made of variables, perhaps indexed, so that dropping some of them drops no effect.
fn is_declared(whole: &Expr) -> bool {
    fn is_variables(expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Parts(parts) => parts.iter().all(is_variables),
            kind => matches!(kind, ExprKind::Variable(_)),
        }
    }
    match &whole.kind {
        ExprKind::Index { base, .. } => is_declared(base),
        kind => matches!(kind, ExprKind::Parts(_)) && is_variables(whole),
    }
}

/// Lists the variables in the indices of an expression, and the others too if it `is_read`.
fn mentioned(expr: &Expr, is_read: bool, found: &mut Vec<VariableId>) {
    let operands: Vec<&Expr> = match &expr.kind {
        ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Target => return,
        ExprKind::Variable(id) => return found.extend(is_read.then_some(id)),
        ExprKind::Call(call) => call.arguments.iter().collect(),
        ExprKind::Stack(items) | ExprKind::Parts(items) => items.iter().collect(),
        ExprKind::And(left, right) | ExprKind::Or(left, right) => vec![left, right],
        ExprKind::Conditional { condition, then, otherwise } => vec![condition, then, otherwise],
        ExprKind::Part(base, _) => vec![base],
        ExprKind::Index { base, indices } => {
            for index in indices {
                match index {
                    Index::Single(at) | Index::Multiple(at) => mentioned(at, true, found),
                    Index::Range(first, last) => first.iter().chain(last).for_each(|end| mentioned(end, true, found)),
                }
            }
            vec![base]
        }
    };
    operands.into_iter().for_each(|operand| mentioned(operand, is_read, found));
}

/// The most array dimensions around any number, and the members of all the tuples.
fn dimensions_and_members(ty: &Type) -> (usize, usize) {
    let Type::Tuple(members) = ty.element() else { return (ty.array_dimensions(), 0) };
    let (deepest, count) = (members.iter().map(dimensions_and_members))
        .fold((0, members.len()), |(deepest, count), inner| (deepest.max(inner.0), count + inner.1));
    (ty.array_dimensions() + deepest, count)
}
