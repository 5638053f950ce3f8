//! Reverse-mode differentiation of ppl's IR.
