//! Special functions, wide kernels and random draws for ppl.

mod coefficients;
mod draws;
mod functions;
pub mod hierarchy;
pub mod primitives;
mod real;
mod routines;
#[cfg(test)]
mod tests;
pub mod wide;

use std::hash::{Hash, Hasher};

pub use draws::DRAWS;
pub use ppl_linalg::{MATRIX_ROUTINES, Matrix, MatrixRoutine, PRODUCT};
pub use primitives::PRIMITIVES;
pub use routines::SPECIAL_ROUTINES;

pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A function of up to three reals, with its slopes. Unused arguments are ignored.
#[derive(Debug)]
pub struct Primitive {
    /// Its name in the language. A name that ends in `__` is for the standard library alone.
    pub name: &'static str,
    pub arity: usize,
    pub value: extern "C" fn(f64, f64, f64) -> f64,
    /// The value. Bit `i` of `wanted` asks for `slopes[i]`.
    pub value_and_slopes: extern "C" fn(f64, f64, f64, wanted: usize, slopes: &mut [f64; 3]) -> f64,
    /// The same for many rows. `results` holds the values, then one column of slopes per argument;
    /// an empty column of slopes is not wanted.
    pub wide: fn(arguments: &[&[f64]], results: &mut [&mut [f64]]),
    /// The sum of the values of many rows, where that is quicker than `wide`. Empty `slopes` are not wanted.
    pub wide_sum: Option<WideSum>,
    /// Whether `wide` uses SIMD, so that it is worth calling for a few rows.
    pub is_simd: bool,
    /// In exact arithmetic, the value lies in `image` wherever every argument lies in `domain`. Both are closed
    /// intervals, in which `f64::MAX` stands for "any finite number" and `f64::MIN_POSITIVE` for "just above zero".
    pub domain: (f64, f64),
    pub image: (f64, f64),
    /// Whether it has one argument and rises over all of `domain`.
    pub increasing: bool,
}

pub type WideSum = fn(argument: &[f64], slopes: &mut [f64]) -> f64;

impl PartialEq for Primitive {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Primitive {}

impl Hash for Primitive {
    /// The name is unique, and unlike the address it is the same in every run.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// A random real, given up to three valid parameters.
#[derive(Debug)]
pub struct Draw {
    /// Its name in the standard library.
    pub name: &'static str,
    pub arity: usize,
    pub draw: fn(&mut Rng, [f64; 3]) -> f64,
}
