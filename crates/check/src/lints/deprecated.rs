//! Forms that Stan 2.39 accepts but means to remove.

use ppl_grammar::Diagnostic;
use ppl_grammar::ast::{Block, Expr, ExprKind, Name, Program, Stmt, StmtKind};
use ppl_grammar::visit::{Visitor, walk_expression, walk_program, walk_statement};

use super::Lint;
use super::variables::Variables;
use crate::signature::Suffix;

/// Each name with what replaces it.
const FUNCTIONS: [(&str, &str); 7] = [
    ("integrate_ode", "`ode_rk45`, whose function takes and returns a vector"),
    ("integrate_ode_rk45", "`ode_rk45`, whose function takes and returns a vector"),
    ("integrate_ode_adams", "`ode_adams`, whose function takes and returns a vector"),
    ("integrate_ode_bdf", "`ode_bdf`, whose function takes and returns a vector"),
    ("algebra_solver", "`solve_powell`, which passes any further arguments to its function"),
    ("algebra_solver_newton", "`solve_newton`, which passes any further arguments to its function"),
    ("lkj_cov", "`lkj_corr` for the correlations and `lognormal` for the scales"),
];

pub fn find(program: &Program, variables: &Variables) -> Vec<Diagnostic> {
    let mut search = Search { variables, block: Block::Functions, warnings: Vec::new() };
    walk_program(&mut search, program);
    search.warnings
}

struct Search<'v> {
    variables: &'v Variables<'v>,
    block: Block,
    warnings: Vec<Diagnostic>,
}

impl<'a> Visitor<'a> for Search<'_> {
    fn block(&mut self, block: Block, body: &'a [Stmt]) {
        self.block = block;
        body.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Call(call) => self.call(&call.name),
            StmtKind::Tilde(tilde) => self.call(&tilde.distribution),
            _ => {}
        }
        walk_statement(self, statement);
    }

    fn expression(&mut self, expression: &'a Expr) {
        if let ExprKind::Call(call) = &expression.kind {
            self.call(&call.name);
        }
        walk_expression(self, expression);
    }
}

impl Search<'_> {
    fn call(&mut self, Name { text: name, span }: &Name) {
        let (stem, suffix) = Suffix::split(name);
        let (message, replacement) = match FUNCTIONS.iter().find(|row| row.0 == stem) {
            _ if suffix == Suffix::Lp && self.block == Block::TransformedParameters => (
                "calling an `_lp` function in `transformed parameters` is deprecated".to_owned(),
                "a `_jacobian` function with `jacobian +=` for a change of variables, or move the call to `model`",
            ),
            Some(row) if !self.variables.is_user_function(name) => (format!("`{stem}` is deprecated"), row.1),
            _ => return,
        };
        self.warnings.push(Lint::Deprecated.warning(message).at(*span, "").help(format!("use {replacement}")));
    }
}
