//! Tokens, grammar and syntax tree of the ppl language.

mod diagnostic;
mod source;

pub use diagnostic::{Diagnostic, Label};
pub use source::{SourceFile, Sources, Span};
