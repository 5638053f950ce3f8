//! The ppl compiler as a library: from source and data to a native gradient.
