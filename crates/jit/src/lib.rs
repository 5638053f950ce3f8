//! Compiles ppl's IR to native code.
