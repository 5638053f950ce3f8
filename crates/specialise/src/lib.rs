//! Specialises ppl's IR to its data.
