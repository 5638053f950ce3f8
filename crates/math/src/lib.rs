//! Special functions, wide kernels and random draws for ppl.

pub use ppl_linalg::{MATRIX_ROUTINES, Matrix, MatrixRoutine};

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
    /// Whether `wide` uses SIMD, so that it is worth calling for a few rows.
    pub is_simd: bool,
    /// In exact arithmetic, the value lies in `image` wherever every argument lies in `domain`. Both are closed
    /// intervals, in which `f64::MAX` stands for "any finite number" and `f64::MIN_POSITIVE` for "just above zero".
    pub domain: (f64, f64),
    pub image: (f64, f64),
    /// Whether it has one argument and rises over all of `domain`.
    pub increasing: bool,
}

/// A random real, given up to three valid parameters.
#[derive(Debug)]
pub struct Draw {
    /// Its name in the standard library.
    pub name: &'static str,
    pub arity: usize,
    pub draw: fn(&mut Rng, [f64; 3]) -> f64,
}

pub static PRIMITIVES: &[&Primitive] = &[];
pub static DRAWS: &[&Draw] = &[];
