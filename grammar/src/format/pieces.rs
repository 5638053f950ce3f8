//! The tokens of one file, each with the part that it plays in the layout and with the comments before it.

use logos::Logos;

use crate::limits::NESTING;
use crate::token::Token;

pub struct Piece<'a> {
    /// `None` is the end of the file.
    pub token: Option<Token>,
    pub text: &'a str,
    pub role: Role,
    pub asides: Vec<Aside<'a>>,
    /// The line breaks between it and the last of its asides, or the piece before.
    pub breaks: usize,
}

/// A comment or an `#include`.
pub struct Aside<'a> {
    pub text: &'a str,
    pub breaks: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A name, a literal or a type.
    Operand,
    Keyword,
    /// It has no space after it.
    Prefix,
    /// It has no space before it.
    Postfix,
    /// The `=` of a constraint, which has no space on either side.
    Joint,
    Infix(Level),
    /// A bracket within a statement, with the position of its partner.
    Open(usize),
    /// The brace that starts a block, with the position of its partner.
    OpenBlock(usize),
    Close,
    CloseBlock,
    End,
}

/// Where a long statement is divided, from the first choice to the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    List,
    Assignment,
    Range,
    Conditional,
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Power,
}

/// `text` must hold only tokens. Fails with the offset of a bracket that is nested too deeply.
pub fn split(text: &str) -> Result<Vec<Piece<'_>>, usize> {
    let mut splitter = Splitter::default();
    let (mut asides, mut end) = (Vec::new(), 0);
    let tokens = Token::lexer(text).spanned().map(|(token, bytes)| (token.ok(), bytes));
    for (token, bytes) in tokens.chain([(None, text.len()..text.len())]) {
        let breaks = comments(&text[end..bytes.start], &mut asides);
        let text = &text[bytes.clone()];
        if token == Some(Token::Include) {
            asides.push(Aside { text, breaks: breaks.max(1) });
        } else {
            let role = token.map_or(Role::End, |token| splitter.role(token, &asides));
            splitter.pieces.push(Piece { token, text, role, asides: std::mem::take(&mut asides), breaks });
        }
        // An index and a constraint are brackets but not levels, so a model at the limit has a few more.
        if splitter.open.len() > 3 * NESTING as usize {
            return Err(bytes.start);
        }
        end = bytes.end;
    }
    Ok(splitter.pieces)
}

/// Every token and every word of the asides, in order.
pub fn words<'a>(pieces: &'a [Piece]) -> impl Iterator<Item = &'a str> {
    pieces
        .iter()
        .flat_map(|piece| piece.asides.iter().flat_map(|aside| aside.text.split_whitespace()).chain([piece.text]))
}

/// Collects the comments of what lies between two tokens, and counts the line breaks after the last.
fn comments<'a>(mut gap: &'a str, asides: &mut Vec<Aside<'a>>) -> usize {
    loop {
        let (space, rest) = gap.split_at(gap.find('/').unwrap_or(gap.len()));
        let breaks = space.matches('\n').count().max(usize::from(space.contains('\r')));
        let length = match rest.get(..2) {
            Some("//") => rest.find(['\r', '\n']),
            Some(_) => rest[2..].find("*/").map(|inner| inner + "/**/".len()),
            None => return breaks,
        };
        let text;
        (text, gap) = rest.split_at(length.unwrap_or(rest.len()));
        asides.push(Aside { text, breaks });
    }
}

#[derive(Default)]
struct Splitter<'a> {
    pieces: Vec<Piece<'a>>,
    /// The positions of the open brackets.
    open: Vec<usize>,
    /// For each `?` that awaits its `:`, how many brackets were open.
    questions: Vec<usize>,
    head_end: Option<usize>,
}

impl Splitter<'_> {
    fn role(&mut self, token: Token, asides: &[Aside]) -> Role {
        use Token::*;
        let last = self.pieces.last();
        let follows_value = last.is_some_and(|last| match last.role {
            Role::Operand | Role::Postfix => last.token != Some(Semicolon),
            Role::Close => !self.has_closed_head(),
            _ => false,
        });
        let in_constraint = self.open.last().is_some_and(|&open| self.pieces[open].token == Some(Less));
        match token {
            Less if !matches!(last.and_then(|last| last.token), Some(Type(_))) => Role::Infix(Level::Comparison),
            Greater if !in_constraint => Role::Infix(Level::Comparison),
            OpenBrace | OpenBracket | OpenParenthesis | Less => {
                self.open.push(self.pieces.len());
                // So it stays if its partner is in an included file.
                Role::Keyword
            }
            CloseBrace => {
                let ends_statements =
                    |last: &Piece| last.role == Role::CloseBlock || matches!(last.token, Some(Semicolon | OpenBrace));
                self.close(last.is_none_or(ends_statements) || asides.iter().any(Aside::is_include))
            }
            CloseBracket | CloseParenthesis | Greater => self.close(false),
            Question => {
                self.questions.push(self.open.len());
                Role::Infix(Level::Conditional)
            }
            Colon if self.questions.pop_if(|depth| *depth == self.open.len()).is_some() => {
                Role::Infix(Level::Conditional)
            }
            Colon => Role::Infix(Level::Range),
            Comma | Bar => Role::Infix(Level::List),
            Assign if in_constraint => Role::Joint,
            Assign | PlusAssign | OtherAssign(_) | Tilde | In => Role::Infix(Level::Assignment),
            Or(_) => Role::Infix(Level::Or),
            And(_) => Role::Infix(Level::And),
            Equality(_) | OrEqual(_) => Role::Infix(Level::Comparison),
            Plus | Minus if follows_value => Role::Infix(Level::Sum),
            Product(_) | Quotient(_) => Role::Infix(Level::Product),
            Power(_) => Role::Infix(Level::Power),
            Plus | Minus | Not => Role::Prefix,
            // Joined to an integer, it would read as a fraction.
            DotDigits if follows_value && last.is_some_and(|last| last.token != Some(Integer)) => Role::Postfix,
            Transpose | Semicolon => Role::Postfix,
            If | Else | While | For | Return => Role::Keyword,
            _ => Role::Operand,
        }
    }

    fn close(&mut self, is_block: bool) -> Role {
        let Some(open) = self.open.pop() else { return if is_block { Role::CloseBlock } else { Role::Postfix } };
        let position = self.pieces.len();
        let is_block = is_block && self.pieces[open].token == Some(Token::OpenBrace);
        let before = open.checked_sub(1).and_then(|before| self.pieces[before].token);
        self.head_end = matches!(before, Some(Token::If | Token::While | Token::For)).then_some(position);
        self.pieces[open].role = if is_block { Role::OpenBlock(position) } else { Role::Open(position) };
        if is_block { Role::CloseBlock } else { Role::Close }
    }

    /// Whether the last piece ends the parentheses of an `if`, a `while` or a `for`.
    fn has_closed_head(&self) -> bool {
        self.head_end == Some(self.pieces.len() - 1)
    }
}

impl Aside<'_> {
    pub fn is_include(&self) -> bool {
        self.text.starts_with('#')
    }
}
