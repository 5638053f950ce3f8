//! The standard library of ppl, written in the model language.
