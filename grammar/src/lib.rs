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

/// Adds `text` to `sources`, and parses it as expressions with commas between them.
pub fn parse_expressions(sources: &mut Sources, path: &Path, text: String) -> Result<Vec<ast::Expr>, Diagnostic> {
    // They are read as the arguments of a `print`, which spares the parser a third set of tables.
    let mut tokens = lexer::lex_model(sources, Path::new(""), "model { print( ); }".into())?;
    let own = lexer::lex_model(sources, path, text)?;
    let file = sources.files().last().expect("the text was added");
    let whole = Span::new(file.start, file.start + file.text.len() as u32);
    let closing = tokens.split_off(4).into_iter().map(|(_, token, _)| (whole.end, token, whole.end));
    tokens.extend(own.into_iter().chain(closing));
    let mut program = parser::ProgramParser::new()
        .parse(sources, tokens.iter().copied().map(Ok))
        .map_err(|error| unexpected::explain(error, &tokens, sources))?;
    let value = |item| if let ast::Printed::Value(value) = item { Some(value) } else { None };
    match program.blocks.pop().filter(|(_, body)| body.len() == 1).and_then(|(_, mut body)| body.pop()) {
        Some(ast::Stmt { kind: ast::StmtKind::Output(_, items), .. }) if program.blocks.is_empty() => {
            items.into_iter().map(value).collect()
        }
        _ => None,
    }
    .ok_or_else(|| Diagnostic::new("this is not an expression").at(whole, ""))
}

/// Parses one function of the standard library, where qualifier words are allowed. `bytes` are offsets in `sources`.
pub fn parse_library_function(sources: &Sources, bytes: Range<u32>) -> Result<ast::Function, Diagnostic> {
    let tokens = lexer::lex_library(sources, Span::new(bytes.start, bytes.end))?;
    parser::FunctionParser::new()
        .parse(sources, tokens.iter().copied().map(Ok))
        .map_err(|error| unexpected::explain(error, &tokens, sources))
}
