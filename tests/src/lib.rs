//! Tests of ppl across its crates.
