//! Reads ppl's data files, and reads and writes fits.
