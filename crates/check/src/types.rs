//! Shapes and promotion.

use std::fmt;

use crate::tree::Type;

impl Type {
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Int | Self::Real)
    }

    /// The number of indices that reach a scalar.
    pub fn axes(&self) -> usize {
        match self {
            Self::Void | Self::Int | Self::Real => 0,
            Self::Vector | Self::RowVector => 1,
            Self::Matrix => 2,
            Self::Array(entry) => 1 + entry.axes(),
        }
    }

    /// What is left without the array dimensions.
    pub fn element(&self) -> &Type {
        self.entry().map_or(self, Self::element)
    }

    pub(crate) fn entry(&self) -> Option<&Type> {
        match self {
            Self::Array(entry) => Some(entry),
            _ => None,
        }
    }

    pub(crate) fn array_dimensions(&self) -> usize {
        self.axes() - self.element().axes()
    }

    pub(crate) fn in_arrays(self, dimensions: usize) -> Type {
        (0..dimensions).fold(self, |entry, _| Self::Array(Box::new(entry)))
    }

    pub(crate) fn is_vector(&self) -> bool {
        matches!(self, Self::Vector | Self::RowVector)
    }

    pub(crate) fn is_vector_or_matrix(&self) -> bool {
        self.is_vector() || *self == Self::Matrix
    }

    pub(crate) fn holds_ints(&self) -> bool {
        *self.element() == Self::Int
    }

    /// The type of one of its numbers.
    pub(crate) fn scalar(&self) -> Type {
        if self.holds_ints() { Self::Int } else { Self::Real }
    }

    /// The same shape, with reals for ints.
    pub(crate) fn promoted(&self) -> Type {
        if self.holds_ints() { Self::Real.in_arrays(self.axes()) } else { self.clone() }
    }

    /// Whether a value of type `actual` can stand where this type is expected.
    pub(crate) fn accepts(&self, actual: &Type) -> bool {
        self == actual || *self == actual.promoted()
    }

    /// The one of the two that accepts both.
    pub(crate) fn common(&self, other: &Type) -> Option<Type> {
        [self, other].into_iter().find(|ty| ty.accepts(self) && ty.accepts(other)).cloned()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Void => "void",
            Self::Int => "int",
            Self::Real => "real",
            Self::Vector => "vector",
            Self::RowVector => "row_vector",
            Self::Matrix => "matrix",
            Self::Array(_) => {
                return write!(formatter, "array[{}] {}", ",".repeat(self.array_dimensions() - 1), self.element());
            }
        })
    }
}
