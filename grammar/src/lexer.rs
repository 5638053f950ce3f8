//! Text to tokens, with included files spliced in.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use logos::Logos;

use crate::error::{Error, Fault};
use crate::token::Token;
use crate::{Sources, Span, limits};

/// A token between its offsets in [`Sources`].
pub type Spanned = (u32, Token, u32);

pub fn lex_model(sources: &mut Sources, path: &Path, text: String) -> Result<Vec<Spanned>, Error> {
    if text.len() > limits::SOURCE_BYTES {
        let start = sources.add(path.to_owned(), String::new(), false).start;
        return Err(Fault::TooLarge.at(Span::new(start, start)));
    }
    let bytes_left = limits::SOURCE_BYTES - text.len();
    let mut splicer = Splicer { sources, tokens: Vec::new(), open: Vec::new(), bytes_left, includes: 0 };
    splicer.splice(path, text)?;
    Ok(splicer.tokens)
}

pub fn lex_library(sources: &Sources, span: Span) -> Result<Vec<Spanned>, Error> {
    let mut tokens = lex(sources, span)?;
    let mut before_type = false;
    for (_, token, _) in tokens.iter_mut().rev() {
        if before_type && *token == Token::Identifier {
            *token = Token::Qualifier;
        }
        before_type = token.starts_type() || matches!(token, Token::Qualifier | Token::Data);
    }
    Ok(tokens)
}

fn lex(sources: &Sources, within: Span) -> Result<Vec<Spanned>, Error> {
    let text = sources.text(within);
    let mut tokens = Vec::new();
    for (token, bytes) in Token::lexer(text).spanned() {
        let span = Span::new(within.start + bytes.start as u32, within.start + bytes.end as u32);
        match token {
            Ok(Token::UnclosedComment) => return Err(Fault::UnclosedComment.at(span)),
            Ok(token) => tokens.push((span.start, token, span.end)),
            Err(()) => return Err(stray(&text[bytes.start..], span.start)),
        }
    }
    Ok(tokens)
}

/// Why no token starts `rest`.
fn stray(rest: &str, start: u32) -> Error {
    let character = rest.chars().next().unwrap_or_default();
    let fault = match character {
        '"' => Fault::UnclosedString,
        '#' if rest.starts_with("#include") => Fault::IncludeWithoutFile,
        '#' => Fault::HashComment,
        _ => Fault::StrayCharacter(character),
    };
    fault.at(Span::new(start, start + character.len_utf8() as u32))
}

struct Splicer<'a> {
    sources: &'a mut Sources,
    tokens: Vec<Spanned>,
    /// The chain of files being read.
    open: Vec<PathBuf>,
    bytes_left: usize,
    includes: usize,
}

impl Splicer<'_> {
    fn splice(&mut self, path: &Path, text: String) -> Result<(), Error> {
        let file = self.sources.add(path.to_owned(), text, false);
        let end = file.start + file.text.len() as u32;
        let start = end - file.text.trim_start_matches('\u{feff}').len() as u32;
        self.open.push(path.to_owned());
        for (start, token, end) in lex(self.sources, Span::new(start, end))? {
            match token {
                Token::Include => self.include(path, Span::new(start, end))?,
                _ => self.tokens.push((start, token, end)),
            }
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, from: &Path, directive: Span) -> Result<(), Error> {
        let name = self.sources.text(directive)["#include".len()..].trim_start().trim_matches(['"', '<', '>']);
        let path = from.parent().unwrap_or(from).join(name);
        let text = self.read(&path).map_err(|fault| fault.at(directive))?;
        self.splice(&path, text)
    }

    fn read(&mut self, path: &Path) -> Result<String, Fault> {
        let unreadable = |cause: io::Error| Fault::UnreadableInclude { path: path.to_owned(), cause };
        let identity = path.canonicalize().map_err(unreadable)?;
        if self.open.iter().any(|open| open.canonicalize().is_ok_and(|open| open == identity)) {
            return Err(Fault::IncludeCycle(path.to_owned()));
        }
        self.includes += 1;
        if self.open.len() > limits::INCLUDE_DEPTH || self.includes > limits::INCLUDES {
            return Err(Fault::TooManyIncludes);
        }
        let file = File::open(path).map_err(unreadable)?;
        let text = io::read_to_string(file.take(self.bytes_left as u64 + 1)).map_err(unreadable)?;
        self.bytes_left = self.bytes_left.checked_sub(text.len()).ok_or(Fault::TooLarge)?;
        Ok(text)
    }
}
