//! Statements and loops.

use ppl_check::tree::{Callee, Expr, ExprKind, Index, Printed, Stmt, StmtKind, Type, VariableId};
use ppl_ir::{FactorKind, Kind, Op, Reg, Stop};
use rustc_hash::FxHashSet;

use crate::Lowerer;
use crate::index::Place;
use crate::jumps::{Jumps, Watcher};
use crate::view::Value;

/// An arm of an `if`, and the blocks that are to follow it.
pub type Arm<'a, 'p> = (&'p [Stmt], &'a [&'p [Stmt]]);

impl<'p> Lowerer<'p> {
    pub fn stmt(&mut self, stmt: &'p Stmt) {
        match &stmt.kind {
            StmtKind::Declare(declaration) => self.declare(declaration, stmt.span),
            _ => self.statement(stmt.span, |this| this.bare_stmt(stmt)),
        }
    }

    /// A statement without its region.
    pub fn bare_stmt(&mut self, stmt: &'p Stmt) {
        match &stmt.kind {
            StmtKind::Assign { place, value } => {
                let subject = self.subject(place);
                let name = || subject.quoted_or("the variable");
                match self.place(place) {
                    Place::Register(to) => {
                        let value = self.scalar_as(value, self.builder.kind(to));
                        self.builder.assign(to, value);
                    }
                    Place::Selection(target) => self.assign(target, value, stmt.span, name),
                    parts => self.assign_parts(parts, value, stmt.span, &name()),
                }
            }
            StmtKind::Target(_) | StmtKind::Jacobian(_) | StmtKind::Tilde { .. } if !self.has_factors => {}
            StmtKind::Target(value) => self.increment(FactorKind::Target, value),
            StmtKind::Jacobian(value) => self.increment(FactorKind::Jacobian, value),
            StmtKind::Tilde { density, truncation } => self.tilde(density, truncation.as_deref()),
            StmtKind::Call(call) => drop(self.call(call, &Type::Void)),
            StmtKind::If { condition, then, otherwise } => self.choose(condition, [(then, &[]), (otherwise, &[])]),
            StmtKind::For { counter, first, last, body } => self.for_range(*counter, [first, last], body),
            StmtKind::ForEach { element, container, body } => self.for_entries(*element, container, body),
            StmtKind::While { condition, body } => {
                let test = |this: &mut Self| this.scalar_statement(condition.span, |this| this.condition(condition));
                self.while_loop(body, test, |_| {});
            }
            StmtKind::Block(body) => self.block(body),
            StmtKind::Print(items) => {
                let values = self.evaluate_printed(items);
                let (phrases, ()) = self.nested(|this| this.say_printed(items, &values));
                self.builder.push(ppl_ir::Stmt::Print(phrases.into()));
            }
            StmtKind::Reject(items) | StmtKind::FatalError(items) => {
                let values = self.evaluate_printed(items);
                self.refuse_unless(Reg::ZERO, stmt, |this| this.say_printed(items, &values));
            }
            StmtKind::Declare(_) | StmtKind::Break | StmtKind::Continue | StmtKind::Return(_) => {
                unreachable!("declarations and jumps have no region of this kind")
            }
        }
    }

    pub fn choose(&mut self, condition: &'p Expr, [then, otherwise]: [Arm<'_, 'p>; 2]) {
        let condition = self.condition(condition);
        for (is_then, arm, other) in [(true, then, otherwise), (false, otherwise, then)] {
            if let Some((refusal, items)) = sole_refusal(arm.0) {
                let passes = if is_then { self.op(Op::Not, &[condition]) } else { condition };
                self.refuse_unless(passes, refusal, |this| {
                    let values = this.evaluate_printed(items);
                    this.say_printed(items, &values);
                });
                return self.sequence(other.0, other.1);
            }
        }
        self.branch(condition, |this| this.sequence(then.0, then.1), |this| this.sequence(otherwise.0, otherwise.1));
    }

    /// The user's own message is left as it is.
    fn refuse_unless(&mut self, condition: Reg, refusal: &Stmt, message: impl FnOnce(&mut Self)) {
        let stop = if matches!(refusal.kind, StmtKind::Reject(_)) { Stop::Rejected } else { Stop::Fatal };
        match self.frame.site {
            Some(site) => self.require(condition, stop, site, message),
            None => self.check(condition, stop, refusal.span, message),
        }
    }

    fn for_range(&mut self, variable: VariableId, bounds: [&'p Expr; 2], body: &'p [Stmt]) {
        let [first, last] = bounds.map(|bound| {
            let bound = self.scalar(bound);
            self.snapshot(bound)
        });
        let (start, outer) = (self.plus(first, -1), self.counters.len());
        self.counted_loop(start, last, body, |this, previous| {
            let counter = this.counter(previous, first, last);
            this.bind(variable, Value::Scalar(counter));
            if !this.in_library() {
                this.counters.push((variable, previous));
            }
        });
        self.counters.truncate(outer);
    }

    fn for_entries(&mut self, variable: VariableId, container: &'p Expr, body: &'p [Stmt]) {
        let value = self.expr(container);
        let value = if container.ty.real_form() == Type::Matrix { self.flatten(value, &container.ty) } else { value };
        let mut assigned = FxHashSet::default();
        collect_assigned(body, &mut assigned);
        let can_change = assigned.iter().filter_map(|id| self.frame.variables.get(id)).any(|target| match target {
            Value::View(target) => self.may_share(&value, target.buffer),
            _ => false,
        });
        self.counted_loop(Reg::ZERO, value.sizes()[0], body, |this, index| {
            let entry = this.entry(&value, &[index]);
            let entry = this.map_parts(entry, &this.variable(variable).ty, |this, entry, _| match entry {
                Value::View(entry) if can_change => Value::View(this.duplicate(entry)),
                entry => entry,
            });
            this.bind(variable, entry);
        });
    }

    fn counted_loop(&mut self, start: Reg, end: Reg, body: &'p [Stmt], enter: impl FnOnce(&mut Self, Reg)) {
        let jumps = Jumps::in_block(body);
        if !jumps.returns && !jumps.breaks {
            return self.count(start, end, |this, counter| this.iteration(body, None, |this| enter(this, counter)));
        }
        // The library's searches run to their end, so that their length does not depend on a parameter.
        if self.in_library() && !jumps.breaks {
            let running = self.flag();
            return self.count(start, end, |this, counter| {
                this.branch(running, |this| this.iteration(body, Some(running), |this| enter(this, counter)), |_| {});
            });
        }
        let next = self.builder.mutable(Kind::Int);
        self.builder.assign(next, start);
        let advance = |this: &mut Self| {
            let counter = this.snapshot(next);
            let following = this.plus(next, 1);
            this.builder.assign(next, following);
            enter(this, counter);
        };
        self.while_loop(body, |this| this.op(Op::Less, &[next, end]), advance);
    }

    fn while_loop(&mut self, body: &'p [Stmt], test: impl FnOnce(&mut Self) -> Reg, enter: impl FnOnce(&mut Self)) {
        let jumps = Jumps::in_block(body);
        let running = (jumps.returns || jumps.breaks).then(|| self.flag());
        let (header, condition) = self.nested(|this| {
            let Some(running) = running else { return test(this) };
            let retest = |this: &mut Self| {
                let passes = test(this);
                this.builder.assign(running, passes);
            };
            this.branch(running, retest, |_| {});
            running
        });
        let (body, ()) = self.nested(|this| this.iteration(body, running, enter));
        self.builder.push(ppl_ir::Stmt::While { header: header.into(), condition, body: body.into() });
    }

    fn iteration(&mut self, body: &'p [Stmt], running: Option<Reg>, enter: impl FnOnce(&mut Self)) {
        let run = |this: &mut Self| {
            enter(this);
            this.frame.watchers.push(Watcher::Loop(running));
            this.block(body);
            this.frame.watchers.pop();
        };
        if self.carries_container(Jumps::in_block(body)) { run(self) } else { self.scope(run) }
    }
}

/// The `reject` or `fatal_error` that is all of `block`, if its message can be left until it is needed.
fn sole_refusal(block: &[Stmt]) -> Option<(&Stmt, &[Printed])> {
    let [stmt] = block else { return None };
    match &stmt.kind {
        StmtKind::Block(inner) => sole_refusal(inner),
        StmtKind::Reject(items) | StmtKind::FatalError(items) => {
            let can_wait = items.iter().all(|item| !matches!(item, Printed::Value(value) if !is_plain(value)));
            can_wait.then_some((stmt, items))
        }
        _ => None,
    }
}

/// Whether an expression neither branches nor runs a function's body.
fn is_plain(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Variable(_) => true,
        ExprKind::Call(call) => {
            matches!(call.callee, Callee::Intrinsic(_) | Callee::Primitive(_)) && call.arguments.iter().all(is_plain)
        }
        ExprKind::Index { base, indices } => {
            is_plain(base) && indices.iter().all(|index| matches!(index, Index::Single(position) if is_plain(position)))
        }
        _ => false,
    }
}

pub fn collect_assigned(block: &[Stmt], assigned: &mut FxHashSet<VariableId>) {
    for stmt in block {
        match &stmt.kind {
            StmtKind::Assign { place, .. } => assigned.extend(place.targets()),
            StmtKind::If { then, otherwise, .. } => {
                collect_assigned(then, assigned);
                collect_assigned(otherwise, assigned);
            }
            StmtKind::For { body, .. }
            | StmtKind::ForEach { body, .. }
            | StmtKind::While { body, .. }
            | StmtKind::Block(body) => collect_assigned(body, assigned),
            _ => {}
        }
    }
}
