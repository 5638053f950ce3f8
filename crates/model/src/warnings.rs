//! Finds where Stan, which drops normalising constants, would give another posterior.

use ppl_check::Lint;
use ppl_check::tree::{Call, Callee, Expr, ExprKind, Index, Intrinsic, Program, Stmt, StmtKind, VariableId};
use ppl_grammar::{Diagnostic, Sources, Span};
use rustc_hash::FxHashSet;

pub fn find(program: &Program, sources: &Sources) -> Vec<Diagnostic> {
    let mut search =
        Search { program, sources, varying: FxHashSet::default(), causes: FxHashSet::default(), warnings: Vec::new() };
    for stmt in &program.parameters {
        if let StmtKind::Declare(declaration) = &stmt.kind {
            search.varying.insert(declaration.variable);
        }
    }
    search.block(&program.transformed_parameters, None);
    search.block(&program.model, None);
    search.warnings
}

struct Search<'p> {
    program: &'p Program,
    sources: &'p Sources,
    /// The variables seen to depend on a parameter.
    varying: FxHashSet<VariableId>,
    /// Each gets one warning.
    causes: FxHashSet<Span>,
    warnings: Vec<Diagnostic>,
}

impl Search<'_> {
    /// `guard` is the innermost condition around the block that depends on a parameter.
    fn block(&mut self, block: &[Stmt], guard: Option<Span>) {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Declare(declaration) if let Some(value) = &declaration.value => {
                    self.assignment(declaration.variable, value, guard);
                }
                StmtKind::Assign { place, value } => {
                    place.targets().into_iter().for_each(|variable| self.assignment(variable, value, guard));
                }
                StmtKind::Target(value) => self.term(value, guard, None),
                StmtKind::Tilde { density, .. } if self.is_library(density) => self.dropped(stmt.span, guard, None),
                StmtKind::If { condition, then, otherwise } => {
                    let guard = self.varies(condition).then_some(condition.span).or(guard);
                    self.block(then, guard);
                    self.block(otherwise, guard);
                }
                StmtKind::While { condition, body } => {
                    self.block(body, self.varies(condition).then_some(condition.span).or(guard));
                }
                StmtKind::For { body, .. } | StmtKind::ForEach { body, .. } | StmtKind::Block(body) => {
                    self.block(body, guard);
                }
                _ => {}
            }
        }
    }

    fn assignment(&mut self, variable: VariableId, value: &Expr, guard: Option<Span>) {
        self.term(value, guard, None);
        if guard.is_some() || self.varies(value) {
            self.varying.insert(variable);
        }
    }

    /// `within` is the innermost call around the expression that is not linear in it.
    fn term(&mut self, expr: &Expr, guard: Option<Span>, within: Option<Span>) {
        match &expr.kind {
            ExprKind::Call(call) if self.is_unnormalised(call) => self.dropped(call.span, guard, within),
            ExprKind::Call(call) => {
                let within = if self.is_linear(call) { within } else { Some(call.span) };
                call.arguments.iter().for_each(|argument| self.term(argument, guard, within));
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                let guard = self.varies(condition).then_some(condition.span).or(guard);
                self.term(then, guard, within);
                self.term(otherwise, guard, within);
            }
            ExprKind::Stack(items) | ExprKind::Parts(items) => {
                items.iter().for_each(|item| self.term(item, guard, within))
            }
            _ => {}
        }
    }

    /// Stan drops constants at `span`.
    fn dropped(&mut self, span: Span, guard: Option<Span>, within: Option<Span>) {
        let (cause, why) = match (guard, within) {
            (_, Some(call)) => (call, "the constants do not cancel out of this"),
            (Some(condition), _) => (condition, "this depends on a parameter"),
            (None, None) => return,
        };
        if self.causes.insert(cause) {
            let warning = Lint::DroppedConstants
                .warning("Stan may give another posterior for this model, as it drops constants here")
                .at(span, "ppl keeps this density's normalising constant")
                .at(cause, why)
                .help("use `target +=` with `_lpdf` or `_lpmf` to get the same posterior from both");
            self.warnings.push(warning);
        }
    }

    fn is_library(&self, call: &Call) -> bool {
        matches!(call.callee, Callee::Function(id) if self.program.functions[id.0 as usize].library)
    }

    /// The checker has resolved `_lupdf` to `_lpdf`, so only the source tells them apart.
    fn is_unnormalised(&self, call: &Call) -> bool {
        let text = self.sources.text(call.span);
        let name = text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        matches!(call.callee, Callee::Function(id) if {
            let resolved = &self.program.functions[id.0 as usize].name;
            name != resolved && name.replace("_lup", "_lp") == *resolved
        })
    }

    fn is_linear(&self, call: &Call) -> bool {
        match call.callee {
            Callee::Intrinsic(Intrinsic::Add | Intrinsic::Subtract | Intrinsic::Negate) => true,
            Callee::Intrinsic(Intrinsic::Multiply) => !call.arguments.iter().all(|factor| self.varies(factor)),
            Callee::Intrinsic(Intrinsic::Divide) => !self.varies(&call.arguments[1]),
            Callee::Function(id) => self.program.functions[id.0 as usize].name == "sum",
            _ => false,
        }
    }

    fn varies(&self, expr: &Expr) -> bool {
        use Intrinsic::{Cols, Dims, NumElements, Rows, Size};
        match &expr.kind {
            ExprKind::Int(_) | ExprKind::Real(_) => false,
            ExprKind::Target => true,
            ExprKind::Variable(id) => self.varying.contains(id),
            ExprKind::Call(Call { callee: Callee::Intrinsic(Size | Rows | Cols | Dims | NumElements), .. }) => false,
            ExprKind::Call(Call { arguments: parts, .. }) | ExprKind::Stack(parts) | ExprKind::Parts(parts) => {
                parts.iter().any(|part| self.varies(part))
            }
            ExprKind::Part(whole, _) => self.varies(whole),
            ExprKind::And(left, right) | ExprKind::Or(left, right) => self.varies(left) || self.varies(right),
            ExprKind::Conditional { condition, then, otherwise } => {
                [condition, then, otherwise].into_iter().any(|part| self.varies(part))
            }
            ExprKind::Index { base, indices } => {
                self.varies(base) || indices.iter().any(|index| matches!(index, Index::Single(at) if self.varies(at)))
            }
        }
    }
}
