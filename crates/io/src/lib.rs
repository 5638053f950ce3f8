//! Reads ppl's data files, and reads and writes fits.

mod data;
mod json;

pub use data::{Array, Data, DataError, Malformed};
