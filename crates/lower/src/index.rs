//! Indexing, on either side of an assignment.

use ppl_check::tree::{Expr, ExprKind, Index};
use ppl_grammar::Span;
use ppl_ir::{Op, Reg, Stop};

use crate::Lowerer;
use crate::message::{Subject, say};
use crate::view::{Value, View};

/// What an expression names, before it is read or written.
pub enum Place<'p> {
    Register(Reg),
    Selection(Selection<'p>),
    Parts(Vec<Place<'p>>),
}

/// An index, evaluated.
enum Subscript {
    Single(Reg),
    Multiple(View),
    Range([Option<Reg>; 2]),
}

/// Part of a container. With no axes left, it is one element.
#[derive(Clone)]
pub struct Selection<'p> {
    pub view: View,
    /// For each axis of `view`, the array of ints that picks from it, if any.
    pub picks: Vec<Option<Picks<'p>>>,
}

#[derive(Clone)]
pub struct Picks<'p> {
    pub positions: View,
    blame: Blame<'p>,
}

/// What to say of a bad index.
#[derive(Clone, Copy)]
struct Blame<'p> {
    container: Subject<'p>,
    /// Counts from 1, and is absent if there is only one.
    axis: Option<usize>,
    span: Span,
}

impl From<Value> for Place<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::Scalar(reg) => Place::Register(reg),
            Value::View(view) => Place::Selection(Selection::whole(view)),
            Value::Parts(parts) => Place::Parts(parts.into_iter().map(Place::from).collect()),
        }
    }
}

impl Selection<'_> {
    pub fn whole(view: View) -> Self {
        Self { picks: vec![None; view.axes.len()], view }
    }

    pub fn is_strided(&self) -> bool {
        self.picks.iter().all(Option::is_none)
    }

    pub fn sizes(&self) -> Vec<Reg> {
        let axes = self.view.axes.iter().zip(&self.picks);
        axes.map(|(axis, picks)| picks.as_ref().map_or(axis, |picks| &picks.positions.axes[0]).size).collect()
    }
}

impl<'p> Lowerer<'p> {
    pub fn place(&mut self, expr: &'p Expr) -> Place<'p> {
        match &expr.kind {
            ExprKind::Index { base, indices } => self.indexed(base, indices, expr.span),
            ExprKind::Parts(parts) => Place::Parts(parts.iter().map(|part| self.place(part)).collect()),
            ExprKind::Part(whole, position) => match self.place(whole) {
                Place::Parts(mut parts) => parts.swap_remove(*position),
                _ => unreachable!("the checker gave this a type with parts"),
            },
            _ => self.expr(expr).into(),
        }
    }

    pub fn read_place(&mut self, place: Place<'p>) -> Value {
        match place {
            Place::Register(reg) => Value::Scalar(reg),
            Place::Selection(selection) => self.read(selection),
            Place::Parts(parts) => Value::Parts(parts.into_iter().map(|part| self.read_place(part)).collect()),
        }
    }

    fn indexed(&mut self, base: &'p Expr, indices: &'p [Index], span: Span) -> Place<'p> {
        let mut place = self.place(base);
        let (container, has_many_axes) = (self.subject(base), base.ty.axes() > 1);
        let mut axis = 0;
        for (position, index) in indices.iter().enumerate() {
            let blame = Blame { container, axis: has_many_axes.then_some(position + 1), span: self.blame(span) };
            let subscript = match index {
                Index::Single(position) => Subscript::Single(self.scalar(position)),
                Index::Multiple(positions) => Subscript::Multiple(self.expr(positions).view()),
                Index::Range(first, last) => {
                    Subscript::Range([first, last].map(|end| Some(self.scalar(end.as_ref()?))))
                }
            };
            place = self.narrow_place(place, axis, &subscript, blame);
            axis += usize::from(!matches!(index, Index::Single(_)));
        }
        place
    }

    fn narrow_place(&mut self, place: Place<'p>, axis: usize, index: &Subscript, blame: Blame<'p>) -> Place<'p> {
        match place {
            Place::Register(_) => unreachable!("the checker gave this a container type"),
            Place::Selection(selection) => Place::Selection(self.narrow(selection, axis, index, blame)),
            Place::Parts(parts) => {
                Place::Parts(parts.into_iter().map(|part| self.narrow_place(part, axis, index, blame)).collect())
            }
        }
    }

    /// The address of an element. Positions that are picked get their check here.
    pub fn selected_address(&mut self, selection: &Selection<'p>, indices: &[Reg]) -> Reg {
        let mut resolved = indices.to_vec();
        for ((index, axis), picks) in resolved.iter_mut().zip(&selection.view.axes).zip(&selection.picks) {
            if let Some(picks) = picks {
                let position = self.load(&picks.positions, &[*index]);
                *index = self.checked_index(position, axis.size, picks.blame);
            }
        }
        self.address(&selection.view, &resolved)
    }

    fn narrow(
        &mut self,
        mut selection: Selection<'p>,
        axis: usize,
        index: &Subscript,
        blame: Blame<'p>,
    ) -> Selection<'p> {
        // `x[a][i]` is `x[a[i]]`.
        if let Some(picks) = selection.picks[axis].take() {
            let positions = self.narrow(Selection::whole(picks.positions), 0, index, blame);
            match self.read(positions) {
                Value::Scalar(position) => return self.fix(selection, axis, position, picks.blame),
                positions => selection.picks[axis] = Some(Picks { positions: positions.view(), ..picks }),
            }
            return selection;
        }
        match index {
            Subscript::Single(position) => return self.fix(selection, axis, *position, blame),
            Subscript::Multiple(positions) => {
                selection.picks[axis] = Some(Picks { positions: positions.clone(), blame })
            }
            Subscript::Range(ends) => selection.view = self.range(selection.view, axis, *ends, blame),
        }
        selection
    }

    fn fix(&mut self, mut selection: Selection<'p>, axis: usize, position: Reg, blame: Blame) -> Selection<'p> {
        selection.picks.remove(axis);
        let axis = selection.view.axes.remove(axis);
        let index = self.checked_index(position, axis.size, blame);
        selection.view.offset = self.op(Op::Offset, &[selection.view.offset, index, axis.stride]);
        selection
    }

    fn range(&mut self, view: View, axis: usize, [first, last]: [Option<Reg>; 2], blame: Blame) -> View {
        if first.is_none() && last.is_none() {
            return view;
        }
        let (one, size) = (self.int(1), view.axes[axis].size);
        let (first, last) = (first.unwrap_or(one), last.unwrap_or(size));
        let (starts_inside, ends_inside) =
            (self.op(Op::LessOrEqual, &[one, first]), self.op(Op::LessOrEqual, &[last, size]));
        let (is_inside, is_empty) =
            (self.op(Op::And, &[starts_inside, ends_inside]), self.op(Op::Less, &[last, first]));
        let is_valid = self.op(Op::Or, &[is_inside, is_empty]);
        self.require(is_valid, Stop::Fatal, blame.span, |this| {
            say!(this, "the range ", first, ":", last, blame.out_of_range(), size);
        });
        let skipped = self.plus(first, -1);
        let count = self.op(Op::Subtract, &[last, skipped]);
        let count = self.op(Op::Maximum, &[count, Reg::ZERO]);
        self.slice(view, axis, skipped, count)
    }

    /// From a position that starts at 1 to an index that starts at 0.
    fn checked_index(&mut self, position: Reg, size: Reg, blame: Blame) -> Reg {
        let is_inside = self.op(Op::Within, &[position, size]);
        self.require(is_inside, Stop::Fatal, blame.span, |this| {
            say!(this, "index ", position, blame.out_of_range(), size);
        });
        self.plus(position, -1)
    }
}

impl Blame<'_> {
    fn out_of_range(&self) -> String {
        let container = self.container.quoted_or("a container");
        match self.axis {
            Some(axis) => format!(" is out of range for {container}, whose axis {axis} has size "),
            None => format!(" is out of range for {container}, which has size "),
        }
    }
}
