//! Where the values of top-level variables lie in a position and in a draw.
//!
//! The parts of a variable are interleaved: each entry of an array of tuples holds its members in turn, and each
//! complex number its real and then its imaginary part. So every part is a strided view.

use ppl_check::declarations;
use ppl_check::tree::{self, Type, VariableId};
use ppl_ir::{Buffer, Kind, Op, Reg};
use rustc_hash::FxHashMap;

use crate::Lowerer;
use crate::view::View;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Arrays by rows and matrices by columns, but arrays of tuples with the first index fastest.
    Position,
    /// The first index fastest.
    Draw,
}

/// For each declaration, its sizes as stored, and whether the last two are those of a matrix.
pub type Shapes = FxHashMap<VariableId, (Vec<Reg>, bool)>;

impl Lowerer<'_> {
    /// The variables of a block as the user declared them.
    pub fn wholes(&self, block: &[tree::Stmt]) -> Vec<VariableId> {
        let mut wholes: Vec<_> = declarations(block).map(|(part, _)| self.program.outermost(part.variable)).collect();
        wholes.dedup();
        wholes
    }

    /// A view for each declaration of a variable that lies at `start`, and its whole length.
    /// `depth` counts the axes of the arrays around it, which the caller adds.
    fn lay_out_variable(
        &mut self,
        (id, depth): (VariableId, usize),
        (buffer, start): (Buffer, Reg),
        shapes: &Shapes,
        layout: Layout,
    ) -> (Vec<View>, Reg) {
        let variable = self.variable(id);
        if variable.parts.is_empty() {
            let (sizes, is_matrix) = &shapes[&id];
            let (view, length) = self.lay_out_in_order(buffer, start, &sizes[depth..], layout, *is_matrix);
            return (vec![view], length);
        }
        let (mut views, mut record) = (Vec::new(), Reg::ZERO);
        for &part in &variable.parts {
            let offset = self.op(Op::Add, &[start, record]);
            let (inner, length) = self.lay_out_variable((part, variable.ty.axes()), (buffer, offset), shapes, layout);
            views.extend(inner);
            record = self.op(Op::Add, &[record, length]);
        }
        let first =
            std::iter::successors(Some(id), |&id| self.variable(id).parts.first().copied()).last().unwrap_or(id);
        let sizes = &shapes[&first].0[depth..variable.ty.axes()];
        let layout = if variable.ty.holds_tuples() { Layout::Draw } else { layout };
        let is_matrix = variable.ty.element().real_form() == Type::Matrix;
        let (mut records, count) = self.lay_out_in_order(buffer, start, sizes, layout, is_matrix);
        records.axes.iter_mut().for_each(|axis| axis.stride = self.op(Op::IntMultiply, &[axis.stride, record]));
        views.iter_mut().for_each(|view| view.axes = [&records.axes[..], &view.axes].concat());
        (views, self.op(Op::IntMultiply, &[count, record]))
    }

    fn lay_out_in_order(
        &mut self,
        buffer: Buffer,
        start: Reg,
        sizes: &[Reg],
        layout: Layout,
        is_matrix: bool,
    ) -> (View, Reg) {
        let first_reversed = match layout {
            Layout::Draw => 0,
            Layout::Position if is_matrix => sizes.len().saturating_sub(2),
            Layout::Position => sizes.len(),
        };
        let mut stored = sizes.to_vec();
        stored[first_reversed..].reverse();
        let (mut view, length) = self.lay_out(buffer, start, &stored, Kind::Real);
        view.axes[first_reversed..].reverse();
        (view, length)
    }

    /// A view for each declaration of a block that lies at `start`, and its end.
    pub fn lay_out_block(
        &mut self,
        block: &[tree::Stmt],
        (buffer, mut start): (Buffer, Reg),
        shapes: &Shapes,
        layout: Layout,
    ) -> (Vec<View>, Reg) {
        let mut all = Vec::new();
        for id in self.wholes(block) {
            let (views, length) = self.lay_out_variable((id, 0), (buffer, start), shapes, layout);
            all.extend(views);
            start = self.op(Op::Add, &[start, length]);
        }
        (all, start)
    }
}
