//! Visits the parts of a checked tree.

use ppl_grammar::Span;

use crate::tree::{Constraint, Declaration, Expr, ExprKind, Index, Stmt, StmtKind, VariableId};

/// The declarations at the top level of a block.
pub fn declarations(block: &[Stmt]) -> impl Iterator<Item = (&Declaration, Span)> {
    block.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Declare(declaration) => Some((&**declaration, stmt.span)),
        _ => None,
    })
}

impl Expr {
    pub fn mentions(&self, id: VariableId) -> bool {
        matches!(self.kind, ExprKind::Variable(own) if own == id) || self.parts().iter().any(|part| part.mentions(id))
    }

    /// The expressions directly within this one.
    pub fn parts(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Target | ExprKind::Variable(_) => Vec::new(),
            ExprKind::Call(call) => call.arguments.iter().collect(),
            ExprKind::And(left, right) | ExprKind::Or(left, right) => vec![left, right],
            ExprKind::Conditional { condition, then, otherwise } => vec![condition, then, otherwise],
            ExprKind::Index { base, indices } => {
                [&**base].into_iter().chain(indices.iter().flat_map(Index::parts)).collect()
            }
            ExprKind::Stack(items) | ExprKind::Parts(items) => items.iter().collect(),
            ExprKind::Part(whole, _) => vec![whole],
        }
    }
}

impl Index {
    fn parts(&self) -> Vec<&Expr> {
        match self {
            Index::Single(index) | Index::Multiple(index) => vec![index],
            Index::Range(first, last) => first.iter().chain(last).collect(),
        }
    }
}

impl Constraint {
    /// Its bounds, or its offset and multiplier.
    pub fn parts(&self) -> Vec<&Expr> {
        match self {
            Constraint::Bounds { lower: first, upper: second }
            | Constraint::Affine { offset: first, multiplier: second } => first.iter().chain(second).collect(),
            Constraint::None | Constraint::Structured { .. } => Vec::new(),
        }
    }
}
