//! Containers whose elements are computed on demand, so that a tree of elementwise operations is one loop.

use ppl_check::tree::{Expr, ExprKind, Mapping};
use ppl_grammar::Span;
use ppl_ir::{Buffer, Kind, Reg};

use crate::Lowerer;
use crate::call::Application;
use crate::index::{Place, Selection};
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
            ExprKind::Index { .. } => match self.place(expr) {
                Place::Selection(selection) if !selection.is_strided() => Source::Picked(selection),
                place => Source::Value(self.read_place(place)),
            },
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
    pub fn assign(&mut self, target: Selection<'p>, value: &'p Expr, span: Span, name: impl FnOnce() -> String) {
        let (mut source, subject) = (self.source(value), self.subject(value));
        let sizes = target.sizes();
        self.require_same_sizes([&sizes, &source.sizes()], span, || [name(), subject.quoted_or("the value assigned")]);
        if self.would_clobber(&target, &source, true) {
            source = Source::Value(Value::View(self.collect(&source, kind(&value.ty))));
        }
        self.write_selection(target, &source);
    }

    /// Every part is read before any is written.
    pub fn assign_parts(&mut self, target: Place<'p>, value: &'p Expr, span: Span, name: &str) {
        let (mut pairs, whole, subject) = (Vec::new(), self.expr(value), self.subject(value));
        self.pair_leaves(target, whole, &mut pairs);
        let mut buffers = Vec::new();
        for (target, _) in &pairs {
            if let Place::Selection(target) = target {
                buffers.push(target.view.buffer);
            }
        }
        for (_, leaf) in &mut pairs {
            if let Value::Scalar(reg) = leaf {
                *reg = self.snapshot(*reg);
            } else if buffers.iter().any(|&buffer| self.may_share(leaf, buffer)) {
                *leaf = Value::View(self.duplicate(leaf.clone().view()));
            }
        }
        let lead = if value.ty.holds_tuples() { "a member of " } else { "" };
        let names = || [name, &subject.quoted_or("the value assigned")].map(|name| format!("{lead}{name}"));
        for (target, leaf) in pairs {
            match target {
                Place::Register(to) => {
                    let value = self.promote(leaf.scalar(), self.builder.kind(to));
                    self.builder.assign(to, value);
                }
                Place::Selection(target) => {
                    self.require_same_sizes([&target.sizes(), &leaf.sizes()], span, names);
                    self.write_selection(target, &Source::Value(leaf));
                }
                Place::Parts(_) => unreachable!("these are the leaves"),
            }
        }
    }

    fn pair_leaves(&mut self, target: Place<'p>, value: Value, pairs: &mut Vec<(Place<'p>, Value)>) {
        match target {
            Place::Parts(parts) => {
                parts.into_iter().zip(self.split(value)).for_each(|(part, value)| self.pair_leaves(part, value, pairs));
            }
            leaf => pairs.push((leaf, value)),
        }
    }

    fn write_selection(&mut self, mut target: Selection<'p>, source: &Source<'p>) {
        for picks in target.picks.iter_mut().flatten() {
            if self.may_overlap(picks.positions.buffer, target.view.buffer) {
                picks.positions = self.duplicate(picks.positions.clone());
            }
        }
        self.for_each(&target.sizes(), &mut |this, indices| {
            let element = this.source_entry(source, indices).scalar();
            let (element, address) = (this.promote(element, target.view.kind), this.selected_address(&target, indices));
            this.builder.store(target.view.buffer, address, element);
        });
    }

    /// Whether writing `target` element by element could change what is still to be read from `source`.
    /// `in_step` says that each element of `source` is read just before the same one of `target` is written.
    fn would_clobber(&self, target: &Selection, source: &Source, in_step: bool) -> bool {
        let overlaps = |view: &View| self.may_overlap(view.buffer, target.view.buffer);
        match source {
            Source::Value(Value::View(view)) => {
                overlaps(view) && !(in_step && target.is_strided() && *view == target.view)
            }
            Source::Value(value) => self.may_share(value, target.view.buffer),
            Source::Picked(selection) => {
                overlaps(&selection.view) || selection.picks.iter().flatten().any(|picks| overlaps(&picks.positions))
            }
            Source::Mapped(application) => {
                let mut operands = application.operands.iter();
                operands.any(|operand| self.would_clobber(target, &operand.source, in_step && operand.is_mapped))
            }
        }
    }

    pub fn may_share(&self, value: &Value, variable: Buffer) -> bool {
        match value {
            Value::Scalar(_) => false,
            Value::View(view) => self.may_overlap(view.buffer, variable),
            Value::Parts(parts) => parts.iter().any(|part| self.may_share(part, variable)),
        }
    }

    pub fn may_overlap(&self, buffer: Buffer, variable: Buffer) -> bool {
        buffer == variable || self.aliases.contains(&buffer)
    }
}
