//! Values: scalars in registers, and containers as strided views of buffers.

use ppl_check::tree::Type;
use ppl_ir::{Buffer, Kind, MAX_BUFFER_LENGTH, Op, Reg};

use crate::Lowerer;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Scalar(Reg),
    View(View),
    /// One for each of [`Type::parts`]. Their leading axes are those of the whole.
    Parts(Vec<Value>),
}

/// The element at indices `i` is `buffer[offset + sum(i * stride)]`. None of its registers changes while it is in use.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub buffer: Buffer,
    pub offset: Reg,
    pub axes: Vec<Axis>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub size: Reg,
    pub stride: Reg,
}

impl Value {
    /// The result of a function that has none.
    pub const VOID: Value = Value::Scalar(Reg::ZERO);

    pub fn scalar(&self) -> Reg {
        match self {
            Value::Scalar(reg) => *reg,
            _ => unreachable!("the checker gave this a scalar type"),
        }
    }

    pub fn view(self) -> View {
        match self {
            Value::View(view) => view,
            _ => unreachable!("the checker gave this a container type"),
        }
    }

    /// For tuples, these go on with the sizes of the first member.
    pub fn sizes(&self) -> Vec<Reg> {
        match self {
            Value::Scalar(_) => Vec::new(),
            Value::View(view) => view.sizes(),
            Value::Parts(parts) => parts[0].sizes(),
        }
    }
}

impl View {
    pub fn sizes(&self) -> Vec<Reg> {
        self.axes.iter().map(|axis| axis.size).collect()
    }

    /// Swaps the last two axes.
    pub fn transposed(mut self) -> View {
        if let [.., rows, columns] = &mut self.axes[..] {
            std::mem::swap(rows, columns);
        }
        self
    }
}

pub fn kind(ty: &Type) -> Kind {
    if matches!(ty.element(), Type::Int | Type::Void) { Kind::Int } else { Kind::Real }
}

impl Lowerer<'_> {
    /// A row-major view, and its number of elements.
    pub fn lay_out(&mut self, buffer: Buffer, offset: Reg, sizes: &[Reg], kind: Kind) -> (View, Reg) {
        let mut axes = Vec::with_capacity(sizes.len());
        let mut length = self.int(1);
        for &size in sizes.iter().rev() {
            if axes.len() >= 2 {
                // A length that is too large must stay so, and not wrap around.
                let too_large = self.int(MAX_BUFFER_LENGTH as i64 + 1);
                length = self.op(Op::Minimum, &[length, too_large]);
            }
            axes.push(Axis { size, stride: length });
            length = self.op(Op::IntMultiply, &[length, size]);
        }
        axes.reverse();
        (View { buffer, offset, axes, kind }, length)
    }

    pub fn length(&mut self, sizes: &[Reg]) -> Reg {
        self.lay_out(Buffer::default(), Reg::ZERO, sizes, Kind::Real).1
    }

    /// A new container of undefined elements.
    pub fn allocate(&mut self, sizes: &[Reg], kind: Kind) -> View {
        let (view, length) = self.lay_out(Buffer::default(), Reg::ZERO, sizes, kind);
        View { buffer: self.builder.allocate(length, undefined(kind)), ..view }
    }

    pub fn address(&mut self, view: &View, indices: &[Reg]) -> Reg {
        let steps = indices.iter().zip(&view.axes);
        steps.fold(view.offset, |offset, (&index, axis)| self.op(Op::Offset, &[offset, index, axis.stride]))
    }

    /// Fixes the leading axes, without a check. A scalar stands for all its entries.
    pub fn entry(&mut self, value: &Value, indices: &[Reg]) -> Value {
        match value {
            Value::Scalar(_) => value.clone(),
            Value::View(view) if indices.len() == view.axes.len() => Value::Scalar(self.load(view, indices)),
            Value::View(view) => Value::View(self.subview(view, indices)),
            Value::Parts(parts) => Value::Parts(parts.iter().map(|part| self.entry(part, indices)).collect()),
        }
    }

    pub fn subview(&mut self, view: &View, indices: &[Reg]) -> View {
        View { offset: self.address(view, indices), axes: view.axes[indices.len()..].to_vec(), ..*view }
    }

    /// `size` entries of `axis`, after skipping some, without a check.
    pub fn slice(&mut self, mut view: View, axis: usize, skipped: Reg, size: Reg) -> View {
        view.offset = self.op(Op::Offset, &[view.offset, skipped, view.axes[axis].stride]);
        view.axes[axis].size = size;
        view
    }

    pub fn load(&mut self, view: &View, indices: &[Reg]) -> Reg {
        let address = self.address(view, indices);
        self.builder.load(view.kind, view.buffer, address)
    }

    pub fn store(&mut self, view: &View, indices: &[Reg], value: Reg) {
        let (address, value) = (self.address(view, indices), self.promote(value, view.kind));
        self.builder.store(view.buffer, address, value);
    }

    pub fn fill(&mut self, view: &View, element: &mut dyn FnMut(&mut Self, &[Reg]) -> Reg) {
        self.for_each(&view.sizes(), &mut |this, indices| {
            let value = element(this, indices);
            this.store(view, indices, value);
        });
    }

    /// The two have the same sizes, and do not overlap.
    pub fn copy_into(&mut self, target: &View, value: &Value) {
        self.fill(target, &mut |this, indices| this.entry(value, indices).scalar());
    }

    pub fn duplicate(&mut self, view: View) -> View {
        let copy = self.allocate(&view.sizes(), view.kind);
        self.copy_into(&copy, &Value::View(view));
        copy
    }

    /// The same elements, row-major from the start of a buffer.
    pub fn compact(&mut self, view: View) -> View {
        let (wanted, _) = self.lay_out(view.buffer, Reg::ZERO, &view.sizes(), view.kind);
        if wanted == view { view } else { self.duplicate(view) }
    }

    /// A view of a value; that of a scalar has no axes.
    pub fn in_memory(&mut self, value: Value) -> View {
        match value {
            Value::Scalar(reg) => {
                let cell = self.allocate(&[], self.builder.kind(reg));
                self.store(&cell, &[], reg);
                cell
            }
            container => container.view(),
        }
    }

    /// The elements in Stan's order: array indices outermost, and a matrix by columns.
    pub fn flatten(&mut self, value: Value, ty: &Type) -> Value {
        self.map_parts(value, ty, |this, value, ty| {
            let view = this.in_memory(value);
            if view.axes.len() == 1 {
                return Value::View(view);
            }
            let view = this.compact(if *ty.element() == Type::Matrix { view.transposed() } else { view });
            let length = this.length(&view.sizes());
            Value::View(this.lay_out(view.buffer, Reg::ZERO, &[length], view.kind).0)
        })
    }

    /// Turns ints into reals if `kind` asks for them.
    pub fn convert(&mut self, value: Value, kind: Kind) -> Value {
        match value {
            Value::Scalar(reg) => Value::Scalar(self.promote(reg, kind)),
            Value::View(view) if kind == Kind::Real => Value::View(View { kind, ..view }),
            value => value,
        }
    }
}

/// What a variable holds before it is assigned.
pub fn undefined(kind: Kind) -> f64 {
    if kind == Kind::Int { f64::from(i32::MIN) } else { f64::NAN }
}
