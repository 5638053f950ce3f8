//! Lowers checked ppl programs to the IR.
