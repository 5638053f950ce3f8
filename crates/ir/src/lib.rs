//! The intermediate representation of ppl, with its printer, verifier and interpreter.
