//! Names, types, overloads and block rules of the ppl language.

pub mod tree;
