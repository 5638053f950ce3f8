//! Variables that are read, or written to the output, when no part of them can have been assigned.

use ppl_grammar::ast::{Block, Expr, ExprKind, Index, Operator, Program, Stmt, StmtKind};
use ppl_grammar::visit::{Visitor, walk_all, walk_expression, walk_loop_head, walk_program, walk_statement, walk_type};
use ppl_grammar::{Diagnostic, Span};

use super::Lint;
use super::priors::is_empty;
use super::variables::{SIZE_FUNCTIONS, Variable, Variables, places};

pub fn find(program: &Program, variables: &Variables) -> Vec<Diagnostic> {
    let state = |variable: &Variable| {
        let is_given = matches!(variable.block, Some(Block::Data | Block::Parameters));
        State { is_assigned: is_given || variable.ty.is_none_or(is_empty), ..State::default() }
    };
    let mut search =
        Search { variables, states: variables.all.iter().map(state).collect(), loops: Vec::new(), doubts: 0 };
    walk_program(&mut search, program);
    variables.all.iter().zip(search.states).filter_map(|(variable, state)| warning(variable, state)).collect()
}

fn warning(variable: &Variable, state: State) -> Option<Diagnostic> {
    let name = &variable.name.text;
    let is_output = matches!(variable.block, Some(Block::TransformedParameters | Block::GeneratedQuantities));
    if let Some(read) = state.early_read {
        let warning = Lint::Unassigned.warning(format!("`{name}` is used before it has a value"));
        let warning = warning.at(read.span, "").at(variable.name.span, "declared here without one");
        return Some(warning.help("assign to it first, or give it a value in its declaration"));
    }
    (is_output && !state.is_assigned).then(|| {
        let warning = Lint::Unassigned.warning(format!("`{name}` goes to the output, but never gets a value"));
        warning.at(variable.name.span, "").help("assign to it, or remove it")
    })
}

#[derive(Default)]
struct State {
    is_assigned: bool,
    /// How many loops were open at its declaration.
    loops: usize,
    early_read: Option<Read>,
}

struct Read {
    span: Span,
    /// Where the loop ends, if the read may be skipped in its first round. An assignment up to there may come first.
    excused_until: u32,
}

struct Search<'v> {
    variables: &'v Variables<'v>,
    states: Vec<State>,
    /// For each open loop, its end and the value of `doubts` at the start of its body.
    loops: Vec<(u32, usize)>,
    /// How many reasons there are why the code being visited might not run.
    doubts: usize,
}

impl<'a> Visitor<'a> for Search<'_> {
    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Declare(ty, declarators) => {
                walk_type(self, ty);
                for declarator in declarators {
                    let variable = self.variables.declared(&declarator.name);
                    self.states[variable].loops = self.loops.len();
                    walk_all(self, &declarator.value);
                    self.states[variable].is_assigned |= declarator.value.is_some();
                }
            }
            StmtKind::Assign { place, operator, value } => {
                self.expression(value);
                walk_all(self, operator.map(|_| &**place));
                places(place).into_iter().for_each(|place| self.assign(place));
            }
            StmtKind::If { condition, then, otherwise } => {
                self.expression(condition);
                self.doubts += 1;
                [then].into_iter().chain(otherwise).for_each(|branch| self.statement(branch));
                self.doubts -= 1;
            }
            // What follows it in its loop may be skipped.
            StmtKind::Continue => self.doubts += 1,
            StmtKind::Loop(head, body) => {
                walk_loop_head(self, head);
                let outer = self.doubts;
                self.doubts += 1;
                self.loops.push((statement.span.end, self.doubts));
                self.statement(body);
                self.loops.pop();
                self.doubts = outer;
            }
            _ => walk_statement(self, statement),
        }
    }

    fn expression(&mut self, expression: &'a Expr) {
        let may_be_skipped = match &expression.kind {
            ExprKind::Variable(_) => return self.read(expression),
            ExprKind::Call(call) if SIZE_FUNCTIONS.contains(&call.name.text.as_str()) => return,
            // A slice may be empty, and a function may read only a part of its argument.
            ExprKind::Index(_, indices) => indices.iter().any(|index| matches!(index, Index::Range(..))),
            ExprKind::Call(_) | ExprKind::Conditional { .. } | ExprKind::Binary(Operator::And | Operator::Or, ..) => {
                true
            }
            _ => false,
        };
        self.doubts += usize::from(may_be_skipped);
        walk_expression(self, expression);
        self.doubts -= usize::from(may_be_skipped);
    }
}

impl Search<'_> {
    fn read(&mut self, name: &Expr) {
        let Some(state) = self.variables.root(name).map(|variable| &mut self.states[variable]) else { return };
        if !state.is_assigned && state.early_read.is_none() {
            let outermost = self.loops.get(state.loops).filter(|&&(_, doubts)| self.doubts > doubts);
            state.early_read = Some(Read { span: name.span, excused_until: outermost.map_or(0, |&(end, _)| end) });
        }
    }

    fn assign(&mut self, place: &Expr) {
        match &place.kind {
            ExprKind::Index(base, indices) => {
                walk_all(self, indices.iter().flat_map(Index::parts));
                self.assign(base);
            }
            ExprKind::Projection(base, _) => self.assign(base),
            _ => {
                let Some(state) = self.variables.root(place).map(|variable| &mut self.states[variable]) else { return };
                state.is_assigned = true;
                state.early_read.take_if(|read| self.loops.iter().any(|&(end, _)| end == read.excused_until));
            }
        }
    }
}
