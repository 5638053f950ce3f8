//! Sequences of statements, and `break`, `continue` and `return` as structure.
//!
//! ```text
//! if (c) return a;      if c { result = a }         for (...) { if (c) return a; }     going = 1
//! rest              =>  else { rest }               rest                           =>  while ... { if c { going = 0 ... } }
//!                                                                                      if going { rest }
//! ```

use ppl_check::tree::{Stmt, StmtKind};
use ppl_ir::{Kind, Reg};

use crate::function::Meeting;
use crate::{Lowerer, MAX_NESTING};

/// A flag that a jump clears on its way out.
#[derive(Clone, Copy)]
pub enum Watcher {
    /// Guards the rest of a block.
    Rest(Reg),
    /// Keeps a loop running. A loop that is never left early has none.
    Loop(Option<Reg>),
}

/// The ways in which control can leave a statement early.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Jumps {
    pub returns: bool,
    pub breaks: bool,
    continues: bool,
}

impl Jumps {
    pub fn in_block(block: &[Stmt]) -> Self {
        block.iter().map(Self::of).fold(Self::default(), Self::or)
    }

    fn of(stmt: &Stmt) -> Self {
        let none = Self::default();
        match &stmt.kind {
            StmtKind::Return(_) => Self { returns: true, ..none },
            StmtKind::Break => Self { breaks: true, ..none },
            StmtKind::Continue => Self { continues: true, ..none },
            StmtKind::Block(body) => Self::in_block(body),
            StmtKind::If { then, otherwise, .. } => Self::in_block(then).or(Self::in_block(otherwise)),
            StmtKind::For { body, .. } | StmtKind::ForEach { body, .. } | StmtKind::While { body, .. } => {
                Self { returns: Self::in_block(body).returns, ..none }
            }
            _ => none,
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            returns: self.returns || other.returns,
            breaks: self.breaks || other.breaks,
            continues: self.continues || other.continues,
        }
    }
}

impl<'p> Lowerer<'p> {
    pub fn block(&mut self, block: &'p [Stmt]) {
        self.sequence(block, &[]);
    }

    /// Lowers `block`, and then each of `later` unless a jump skips it.
    pub fn sequence(&mut self, block: &'p [Stmt], later: &[&'p [Stmt]]) {
        self.nesting += 1;
        let mut blocks = std::iter::once(block).chain(later.iter().copied());
        'blocks: while let Some(block) = blocks.next() {
            for (position, stmt) in block.iter().enumerate() {
                if self.nesting > MAX_NESTING {
                    let span = self.blame(stmt.span);
                    self.shared.too_deep.get_or_insert(span);
                    break 'blocks;
                }
                let jumps = Jumps::of(stmt);
                if jumps == Jumps::default() {
                    self.stmt(stmt);
                    continue;
                }
                let rest = std::iter::once(&block[position + 1..]).chain(blocks).filter(|block| !block.is_empty());
                let rest: Vec<&[Stmt]> = rest.collect();
                if self.carries_container(jumps) {
                    self.jumping(stmt, &rest);
                } else if matches!(stmt.kind, StmtKind::For { .. } | StmtKind::ForEach { .. } | StmtKind::While { .. })
                {
                    self.guarded(&rest, |this| this.stmt(stmt));
                } else if rest.iter().any(|block| self.carries_container(Jumps::in_block(block))) {
                    self.jumping(stmt, &rest);
                } else {
                    self.statement(stmt.span, |this| this.jumping(stmt, &rest));
                }
                break 'blocks;
            }
        }
        self.nesting -= 1;
    }

    /// A container that is returned must not be freed on its way out, so no region may enclose the `return`.
    pub fn carries_container(&self, jumps: Jumps) -> bool {
        jumps.returns && self.frame.result.as_ref().is_some_and(Meeting::has_container)
    }

    fn jumping(&mut self, stmt: &'p Stmt, rest: &[&'p [Stmt]]) {
        match &stmt.kind {
            StmtKind::Break | StmtKind::Continue | StmtKind::Return(_) => self.jump(&stmt.kind),
            StmtKind::Block(body) => self.sequence(body, rest),
            StmtKind::If { condition, then, otherwise } if !(can_finish(then) && can_finish(otherwise)) => {
                let after = |arm| if can_finish(arm) { rest } else { &[] };
                self.choose(condition, [(then, after(then)), (otherwise, after(otherwise))]);
            }
            _ => self.guarded(rest, |this| this.bare_stmt(stmt)),
        }
    }

    /// Runs `rest` only if `first` makes no jump.
    fn guarded(&mut self, rest: &[&'p [Stmt]], first: impl FnOnce(&mut Self)) {
        if rest.is_empty() {
            return first(self);
        }
        let going = self.flag();
        self.frame.watchers.push(Watcher::Rest(going));
        first(self);
        self.frame.watchers.pop();
        self.branch(going, |this| this.sequence(&[], rest), |_| {});
    }

    /// A new flag, set.
    pub fn flag(&mut self) -> Reg {
        let (flag, one) = (self.builder.mutable(Kind::Int), self.int(1));
        self.builder.assign(flag, one);
        flag
    }

    fn jump(&mut self, jump: &'p StmtKind) {
        if let (StmtKind::Return(Some(value)), Some(result)) = (jump, self.frame.result.clone()) {
            let value = self.expr(value);
            self.deliver(&result, value);
        }
        for &watcher in self.frame.watchers.iter().rev() {
            match (watcher, jump) {
                (Watcher::Loop(_), StmtKind::Continue) | (Watcher::Loop(None), _) => {}
                (Watcher::Rest(flag) | Watcher::Loop(Some(flag)), _) => self.builder.assign(flag, Reg::ZERO),
            }
            if matches!(watcher, Watcher::Loop(_)) && !matches!(jump, StmtKind::Return(_)) {
                break;
            }
        }
    }
}

/// Whether control can reach the end of a block.
fn can_finish(block: &[Stmt]) -> bool {
    block.iter().all(|stmt| match &stmt.kind {
        StmtKind::Break | StmtKind::Continue | StmtKind::Return(_) | StmtKind::Reject(_) | StmtKind::FatalError(_) => {
            false
        }
        StmtKind::Block(body) => can_finish(body),
        StmtKind::If { then, otherwise, .. } => can_finish(then) || can_finish(otherwise),
        _ => true,
    })
}
