//! Shapes and promotion.

use std::fmt;

use crate::tree::Type;

impl Type {
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Int | Self::Real)
    }

    /// A scalar or a complex number.
    pub(crate) fn is_number(&self) -> bool {
        self.axes() == 0 && self.real_form().is_scalar()
    }

    /// Whether it holds complex numbers or tuples.
    pub fn has_parts(&self) -> bool {
        matches!(self.element(), Self::Complex(_) | Self::Tuple(_))
    }

    /// The real and imaginary parts, or the members of a tuple. An array of tuples has one array for each member.
    pub fn parts(&self) -> Vec<Type> {
        match self.element() {
            Self::Complex(_) => vec![self.real_form(); 2],
            Self::Tuple(members) => members.iter().map(|ty| ty.clone().in_arrays(self.axes())).collect(),
            _ => Vec::new(),
        }
    }

    /// The number of indices that reach a number or a tuple.
    pub fn axes(&self) -> usize {
        match self {
            Self::Void | Self::Int | Self::Real | Self::Tuple(_) => 0,
            Self::Complex(real) => real.axes(),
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

    pub fn holds_ints(&self) -> bool {
        *self.element() == Self::Int
    }

    pub fn holds_complex(&self) -> bool {
        matches!(self.element(), Self::Complex(_))
    }

    pub fn holds_tuples(&self) -> bool {
        matches!(self.element(), Self::Tuple(_))
    }

    /// Whether all its numbers are ints, even within tuples.
    pub(crate) fn is_discrete(&self) -> bool {
        match self.element() {
            Self::Tuple(members) => members.iter().all(Self::is_discrete),
            element => *element == Self::Int,
        }
    }

    /// What is left when every axis is indexed.
    pub(crate) fn scalar(&self) -> Type {
        match self.element() {
            Self::Vector | Self::RowVector | Self::Matrix => Self::Real,
            Self::Complex(_) => Self::Real.complex_form(),
            element => element.clone(),
        }
    }

    /// The same shape, with reals for complex numbers.
    pub fn real_form(&self) -> Type {
        match self.element() {
            Self::Complex(real) => (**real).clone().in_arrays(self.array_dimensions()),
            _ => self.clone(),
        }
    }

    /// The same shape, with complex numbers for ints and reals.
    pub(crate) fn complex_form(&self) -> Type {
        if self.has_parts() {
            return self.clone();
        }
        Self::Complex(Box::new(self.element().promoted())).in_arrays(self.array_dimensions())
    }

    /// This shape, made complex if `other` is.
    pub(crate) fn complex_like(&self, other: &Type) -> Type {
        if other.holds_complex() { self.complex_form() } else { self.clone() }
    }

    /// The same shape, with reals for ints.
    pub(crate) fn promoted(&self) -> Type {
        if self.holds_ints() { Self::Real.in_arrays(self.axes()) } else { self.clone() }
    }

    /// Whether a value of type `actual` can stand where this type is expected.
    pub(crate) fn accepts(&self, actual: &Type) -> bool {
        self.promotions(actual).is_some()
    }

    /// The steps from `actual` to this type, along int, real and complex.
    pub(crate) fn promotions(&self, actual: &Type) -> Option<usize> {
        match (self, actual) {
            (Self::Array(entry), Self::Array(actual)) => entry.promotions(actual),
            (Self::Tuple(members), Self::Tuple(actual)) if members.len() == actual.len() => {
                members.iter().zip(actual).map(|(member, actual)| member.promotions(actual)).sum()
            }
            _ if self == actual => Some(0),
            (Self::Real, Self::Int) => Some(1),
            (Self::Complex(real), _) => Some(1 + real.promotions(actual)?),
            _ => None,
        }
    }

    /// The narrowest type that accepts both.
    pub(crate) fn common(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => Some(a.common(b)?.in_arrays(1)),
            (Self::Tuple(a), Self::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b).map(|(a, b)| a.common(b)).collect::<Option<_>>().map(Self::Tuple)
            }
            _ => [self, other].into_iter().find(|ty| ty.accepts(self) && ty.accepts(other)).cloned(),
        }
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
            Self::Complex(real) if real.is_scalar() => "complex",
            Self::Complex(real) => return write!(formatter, "complex_{real}"),
            Self::Tuple(members) => {
                let list = members.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
                return write!(formatter, "tuple({list}{})", if members.len() == 1 { "," } else { "" });
            }
            Self::Array(_) => {
                return write!(formatter, "array[{}] {}", ",".repeat(self.array_dimensions() - 1), self.element());
            }
        })
    }
}
