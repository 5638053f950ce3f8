//! Blocks, regions, branches and loops.

use ppl_grammar::Span;
use ppl_ir::{Block, Kind, Label, Op, Reg, Region, Stmt, pad};

use crate::Lowerer;

impl Lowerer<'_> {
    /// Collects what `body` emits.
    pub fn nested<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> (Block, T) {
        let mark = self.facts.mark();
        self.builder.open();
        let result = body(self);
        self.facts.forget(mark);
        (self.builder.close(), result)
    }

    pub fn splice(&mut self, block: Block) {
        block.into_iter().for_each(|stmt| self.builder.push(stmt));
    }

    pub fn region(&mut self, label: Label, body: Block) {
        self.builder.push(Stmt::Region(Box::new(Region { label, body })));
    }

    /// Emits one statement of the source, in a region if it needs one.
    pub fn statement(&mut self, span: Span, body: impl FnOnce(&mut Self)) {
        self.scalar_statement(span, |this| {
            body(this);
            Reg::ZERO
        });
    }

    /// The same, for a statement that computes a scalar.
    pub fn scalar_statement(&mut self, span: Span, body: impl FnOnce(&mut Self) -> Reg) -> Reg {
        let mark = self.facts.mark();
        self.builder.open();
        let mut value = body(self);
        let mut block = self.builder.close();
        if if self.in_library() { is_straight(&block) } else { is_arithmetic(&block) } {
            self.splice(block);
            return value;
        }
        self.facts.forget(mark);
        if self.builder.constant_value(value).is_none() {
            let result = self.settled(self.builder.kind(value));
            block.push(copy(result, value));
            value = result;
        }
        let label = if self.in_library() { Label::Library } else { Label::Statement };
        self.region(label(ir_span(self.blame(span))), block);
        value
    }

    pub fn branch(&mut self, condition: Reg, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        match self.builder.constant_value(condition) {
            Some(0.0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let (then, otherwise) = (self.nested(then).0, self.nested(otherwise).0);
                self.push_if(condition, then, otherwise);
            }
        }
    }

    pub fn push_if(&mut self, condition: Reg, then: Block, otherwise: Block) {
        self.builder.push(Stmt::If { condition, then: then.into(), otherwise: otherwise.into() });
    }

    /// `for counter in start..end`. What the body allocates outlives the loop.
    pub fn count(&mut self, start: Reg, end: Reg, body: impl FnOnce(&mut Self, Reg)) {
        let counter = self.builder.temporary(Kind::Int);
        let (body, ()) = self.nested(|this| body(this, counter));
        self.builder.push(Stmt::For { counter, start, end, body: body.into() });
    }

    /// Frees what `body` allocates.
    pub fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        let (block, ()) = self.nested(body);
        if allocates(&block) { self.region(Label::Scope, block) } else { self.splice(block) }
    }

    /// Runs `body` at all indices below `sizes`, the last fastest.
    pub fn for_each(&mut self, sizes: &[Reg], body: &mut dyn FnMut(&mut Self, &[Reg])) {
        if sizes.is_empty() {
            return body(self, &[]);
        }
        self.count_all(sizes, &mut |this, indices| this.scope(|this| body(this, indices)));
    }

    /// The same, but what the body allocates outlives the loops.
    pub fn count_all(&mut self, sizes: &[Reg], body: &mut dyn FnMut(&mut Self, &[Reg])) {
        self.for_remaining(sizes, &mut Vec::new(), body);
    }

    fn for_remaining(&mut self, sizes: &[Reg], indices: &mut Vec<Reg>, body: &mut dyn FnMut(&mut Self, &[Reg])) {
        match sizes.get(indices.len()) {
            None => body(self, indices),
            Some(&size) => self.count(Reg::ZERO, size, |this, index| {
                indices.push(index);
                this.for_remaining(sizes, indices, body);
            }),
        }
    }

    /// Combines the terms at all indices below `sizes` with `op`, starting from `initial`.
    pub fn reduce(
        &mut self,
        op: Op,
        initial: Reg,
        sizes: &[Reg],
        term: &mut dyn FnMut(&mut Self, &[Reg]) -> Reg,
    ) -> Reg {
        if sizes.is_empty() {
            return term(self, &[]);
        }
        let total = self.builder.mutable(self.builder.kind(initial));
        self.builder.assign(total, initial);
        self.for_each(sizes, &mut |this, indices| {
            let term = term(this, indices);
            let next = this.op(op, &[total, term]);
            this.builder.assign(total, next);
        });
        total
    }
}

pub fn copy(to: Reg, from: Reg) -> Stmt {
    Stmt::Set { to, op: Op::Copy, operands: pad(&[from]) }
}

pub fn ir_span(span: Span) -> ppl_ir::Span {
    ppl_ir::Span { start: span.start, end: span.end }
}

/// Such a block is never outlined, and its checks have their own spans. A fatal check may have to be outlined.
fn is_arithmetic(block: &[Stmt]) -> bool {
    block.iter().all(|stmt| match stmt {
        Stmt::Check { failure, .. } => !failure.fatal,
        _ => matches!(stmt, Stmt::Set { .. } | Stmt::Primitive { .. }),
    })
}

/// Whether a block neither loops nor allocates, apart from its own regions.
fn is_straight(block: &[Stmt]) -> bool {
    block.iter().all(|stmt| match stmt {
        Stmt::If { then, otherwise, .. } => is_straight(then) && is_straight(otherwise),
        Stmt::For { .. } | Stmt::While { .. } | Stmt::Allocate { .. } | Stmt::Call(_) | Stmt::Print(_) => false,
        _ => true,
    })
}

fn allocates(block: &[Stmt]) -> bool {
    block.iter().any(|stmt| match stmt {
        Stmt::Allocate { .. } | Stmt::Call(_) => true,
        Stmt::Region(_) => false,
        _ => stmt.blocks().into_iter().any(allocates),
    })
}
