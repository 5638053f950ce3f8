//! Containers whose elements are computed on demand, so that a tree of elementwise operations is one loop.

use ppl_check::tree::{Expr, ExprKind, Mapping};
use ppl_grammar::Span;
use ppl_ir::{Buffer, Kind, Reg};

use crate::Lowerer;
use crate::call::Application;
use crate::index::Selection;
use crate::view::{Value, View, kind};

/// Each element is to be asked for once.
pub enum Source<'p> {
    Value(Value),
    Picked(Selection<'p>),
    Mapped(Application<'p>),
}

impl Source<'_> {
    pub fn sizes(&self) -> Vec<Reg> {
        match self {
            Source::Value(value) => value.sizes(),
            Source::Picked(selection) => selection.sizes(),
            Source::Mapped(application) => application.sizes.clone(),
        }
    }
}

impl<'p> Lowerer<'p> {
    pub fn source(&mut self, expr: &'p Expr) -> Source<'p> {
        match &expr.kind {
            ExprKind::Call(call) if call.mapping == Mapping::Each && self.gives_scalar(call) => {
                Source::Mapped(self.prepare(call))
            }
            ExprKind::Index { .. } => {
                let selection = self.select(expr);
                if selection.is_strided() { Source::Value(self.read(selection)) } else { Source::Picked(selection) }
            }
            _ => Source::Value(self.expr(expr)),
        }
    }

    /// Only a `Source::Value` may be given fewer indices than it has axes.
    pub fn source_entry(&mut self, source: &Source<'p>, indices: &[Reg]) -> Value {
        match source {
            Source::Value(value) => self.entry(value, indices),
            Source::Picked(selection) => {
                let address = self.selected_address(selection, indices);
                Value::Scalar(self.builder.load(selection.view.kind, selection.view.buffer, address))
            }
            Source::Mapped(application) => self.apply(application, indices),
        }
    }

    pub fn read(&mut self, selection: Selection<'p>) -> Value {
        if selection.is_strided() {
            return self.entry(&Value::View(selection.view), &[]);
        }
        let kind = selection.view.kind;
        Value::View(self.collect(&Source::Picked(selection), kind))
    }

    /// Copies the elements to a new buffer.
    pub fn collect(&mut self, source: &Source<'p>, kind: Kind) -> View {
        let result = self.allocate(&source.sizes(), kind);
        self.fill(&result, &mut |this, indices| this.source_entry(source, indices).scalar());
        result
    }

    /// `name` is what messages call the target.
    pub fn assign(&mut self, mut target: Selection<'p>, value: &'p Expr, span: Span, name: impl FnOnce() -> String) {
        let (mut source, subject) = (self.source(value), self.subject(value));
        let sizes = target.sizes();
        self.require_same_sizes([&sizes, &source.sizes()], span, || [name(), subject.quoted_or("the value assigned")]);
        if self.would_clobber(&target, &source, true) {
            source = Source::Value(Value::View(self.collect(&source, kind(&value.ty))));
        }
        for picks in target.picks.iter_mut().flatten() {
            if self.may_overlap(picks.positions.buffer, target.view.buffer) {
                picks.positions = self.duplicate(picks.positions.clone());
            }
        }
        self.for_each(&sizes, &mut |this, indices| {
            let element = this.source_entry(&source, indices).scalar();
            let (element, address) = (this.promote(element, target.view.kind), this.selected_address(&target, indices));
            this.builder.store(target.view.buffer, address, element);
        });
    }

    /// Whether writing `target` element by element could change what is still to be read from `source`.
    /// `in_step` says that each element of `source` is read just before the same one of `target` is written.
    fn would_clobber(&self, target: &Selection, source: &Source, in_step: bool) -> bool {
        let overlaps = |view: &View| self.may_overlap(view.buffer, target.view.buffer);
        match source {
            Source::Value(Value::Scalar(_)) => false,
            Source::Value(Value::View(view)) => {
                overlaps(view) && !(in_step && target.is_strided() && *view == target.view)
            }
            Source::Picked(selection) => {
                overlaps(&selection.view) || selection.picks.iter().flatten().any(|picks| overlaps(&picks.positions))
            }
            Source::Mapped(application) => {
                let mut operands = application.operands.iter();
                operands.any(|operand| self.would_clobber(target, &operand.source, in_step && operand.is_mapped))
            }
        }
    }

    pub fn may_overlap(&self, buffer: Buffer, variable: Buffer) -> bool {
        buffer == variable || self.aliases.contains(&buffer)
    }
}
