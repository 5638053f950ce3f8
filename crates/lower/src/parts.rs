//! Tuples and complex numbers. Each is held as its parts, and an array of them as one array for each part,
//! so that the IR has only ints and reals.

use ppl_check::tree::Type;
use ppl_ir::{Kind, Reg};

use crate::Lowerer;
use crate::source::Source;
use crate::view::{Axis, Value, kind};

impl Value {
    /// The scalars and views that it is made of.
    pub fn leaves(&self) -> Vec<&Value> {
        match self {
            Value::Parts(parts) => parts.iter().flat_map(Value::leaves).collect(),
            leaf => vec![leaf],
        }
    }
}

impl<'p> Lowerer<'p> {
    /// Builds a value of type `ty`. Each of its leaves comes from the corresponding leaves of `values`.
    pub fn by_parts(
        &mut self,
        values: Vec<Value>,
        ty: &Type,
        leaf: &mut dyn FnMut(&mut Self, Vec<Value>, &Type) -> Value,
    ) -> Value {
        if !ty.has_parts() {
            return leaf(self, values, ty);
        }
        let mut split: Vec<_> = values.into_iter().map(|value| self.split(value).into_iter()).collect();
        let types = ty.parts();
        let parts = types.iter().map(|ty| self.by_parts(split.iter_mut().flat_map(Iterator::next).collect(), ty, leaf));
        Value::Parts(parts.collect())
    }

    /// The same for one value.
    pub fn map_parts(
        &mut self,
        value: Value,
        ty: &Type,
        mut leaf: impl FnMut(&mut Self, Value, &Type) -> Value,
    ) -> Value {
        if !ty.has_parts() {
            return leaf(self, value, ty);
        }
        self.by_parts(vec![value], ty, &mut |this, mut values, ty| leaf(this, values.remove(0), ty))
    }

    /// Promotes a value to a type that accepts it.
    pub fn conform(&mut self, value: Value, ty: &Type) -> Value {
        self.map_parts(value, ty, |this, value, ty| this.convert(value, kind(ty)))
    }

    /// A value that has no parts stands for complex numbers whose imaginary parts are zero.
    pub fn split(&mut self, value: Value) -> Vec<Value> {
        match value {
            Value::Parts(parts) => parts,
            real => {
                let zero = self.builder.real(0.0);
                let imaginary = self.repeated(Value::Scalar(zero), &real.sizes());
                vec![self.convert(real, Kind::Real), imaginary]
            }
        }
    }

    /// A scalar or a view along new leading axes, without a copy.
    pub fn repeated(&mut self, entry: Value, sizes: &[Reg]) -> Value {
        if sizes.is_empty() {
            return entry;
        }
        let mut view = self.in_memory(entry);
        view.axes.splice(..0, sizes.iter().map(|&size| Axis { size, stride: Reg::ZERO }));
        Value::View(view)
    }

    /// Copies complex elements to two new buffers.
    pub fn collect_complex(&mut self, source: &Source<'p>) -> Value {
        let sizes = source.sizes();
        let parts = [(); 2].map(|()| self.allocate(&sizes, Kind::Real));
        self.for_each(&sizes, &mut |this, indices| {
            let element = this.source_entry(source, indices);
            parts.iter().zip(element.leaves()).for_each(|(part, value)| this.store(part, indices, value.scalar()));
        });
        Value::Parts(parts.map(Value::View).into())
    }
}
