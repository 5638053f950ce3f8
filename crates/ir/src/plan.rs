//! The program specialised to its data.
