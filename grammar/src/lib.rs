//! Tokens, grammar and syntax tree of the ppl language.

mod actions;
pub mod ast;
mod diagnostic;
mod error;
mod format;
mod lexer;
pub mod limits;
mod source;
mod token;
mod unexpected;
pub mod visit;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    parser
);

use std::ops::Range;
use std::path::Path;

pub use diagnostic::{Diagnostic, Label, closest};
pub use format::format;
pub use source::{SourceFile, Sources, Span};

/// Adds the model and the files that it includes to `sources`, and parses it.
pub fn parse(sources: &mut Sources, path: &Path, text: String) -> Result<ast::Program, Diagnostic> {
    let tokens = lexer::lex_model(sources, path, text)?;
    parser::ProgramParser::new()
        .parse(sources, tokens.iter().copied().map(Ok))
        .map_err(|error| unexpected::explain(error, &tokens, sources))
}

/// Parses one function of the standard library, where qualifier words are allowed. `bytes` are offsets in `sources`.
pub fn parse_library_function(sources: &Sources, bytes: Range<u32>) -> Result<ast::Function, Diagnostic> {
    let tokens = lexer::lex_library(sources, Span::new(bytes.start, bytes.end))?;
    parser::FunctionParser::new()
        .parse(sources, tokens.iter().copied().map(Ok))
        .map_err(|error| unexpected::explain(error, &tokens, sources))
}
