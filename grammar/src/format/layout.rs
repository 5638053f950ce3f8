//! Chooses the white space between pieces.
//!
//! A second run changes nothing, because the layout depends only on the pieces and on the line breaks that it keeps:
//! those around asides, the one before an unbraced body, and blank lines between statements.

use std::fmt;
use std::ops::Range;

use pretty::{Arena, DocAllocator, DocBuilder};

use super::pieces::{Level, Piece, Role};
use crate::token::Token;

type Doc<'a> = DocBuilder<'a, Arena<'a>>;

const INDENT: isize = 2;
const CONTINUATION: isize = 4;

/// `None` if it takes more than `most_bytes`, as deep nesting can.
pub fn lay_out(pieces: &[Piece], width: usize, most_bytes: usize) -> Option<String> {
    let arena = Arena::new();
    let (layout, end) = (Layout { arena: &arena, pieces }, pieces.len() - 1);
    let mut output = Bounded { text: String::new(), most_bytes };
    (layout.statements(0..end) + layout.asides(end, true)).render_fmt(width, &mut output).ok()?;
    Some(output.text)
}

struct Layout<'a> {
    arena: &'a Arena<'a>,
    pieces: &'a [Piece<'a>],
}

/// What parts two pieces that have no aside between them.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Nothing,
    Space,
    /// A line break if the group around it is too long.
    NothingOrBreak,
    SpaceOrBreak,
    Break,
    /// A line break, and a blank line if there was one.
    Paragraph,
}

impl<'a> Layout<'a> {
    fn statements(&self, range: Range<usize>) -> Doc<'a> {
        let (mut doc, mut at) = (self.arena.nil(), range.start);
        while at < range.end {
            doc += self.gap(at, Gap::Paragraph);
            doc += self.statement(&mut at, range.end);
        }
        doc
    }

    /// Moves `at` past the statement, the function or the top-level block that starts there.
    fn statement(&self, at: &mut usize, end: usize) -> Doc<'a> {
        let start = *at;
        if let Role::OpenBlock(close) = self.pieces[start].role {
            *at = close + 1;
            return self.block(start, close);
        }
        if let Some(keyword @ (Token::If | Token::While | Token::For)) = self.pieces[start].token
            && let Role::Open(close) = self.pieces[start + 1].role
        {
            *at = close + 1;
            let mut doc = self.phrase(start..*at) + self.body(at, end);
            if keyword == Token::If && *at < end && self.pieces[*at].token == Some(Token::Else) {
                let gap = if self.pieces[*at - 1].role == Role::CloseBlock { Gap::Space } else { Gap::Break };
                doc += self.gap(*at, gap) + self.text(*at);
                *at += 1;
                doc += self.body(at, end);
            }
            return doc;
        }
        for position in self.outermost(start..end) {
            let piece = &self.pieces[position];
            *at = position;
            if let Role::OpenBlock(_) = piece.role {
                return self.phrase(start..position) + self.gap(position, Gap::Space) + self.statement(at, end);
            } else if position > start && piece.token == Some(Token::Semicolon) {
                *at += 1;
                return self.phrase(start..position) + self.gap(position, Gap::Nothing) + self.text(position);
            } else if piece.role == Role::CloseBlock
                || matches!(piece.token, Some(Token::Semicolon))
                || piece.is_lone_brace()
            {
                *at += 1;
                return self.phrase(start..*at);
            }
        }
        *at = end;
        self.phrase(start..end)
    }

    /// What an `if`, an `else` or a loop governs.
    fn body(&self, at: &mut usize, end: usize) -> Doc<'a> {
        if *at == end {
            return self.arena.nil();
        }
        let piece = &self.pieces[*at];
        let is_else_if = piece.token == Some(Token::If) && self.pieces[*at - 1].token == Some(Token::Else);
        let is_in_line = piece.breaks == 0 && piece.asides.is_empty();
        if matches!(piece.role, Role::OpenBlock(_)) || is_else_if || is_in_line {
            self.gap(*at, Gap::Space) + self.statement(at, end)
        } else {
            (self.gap(*at, Gap::Break) + self.statement(at, end)).nest(INDENT)
        }
    }

    fn block(&self, open: usize, close: usize) -> Doc<'a> {
        if close == open + 1 && self.pieces[close].asides.is_empty() {
            return self.text(open) + self.text(close);
        }
        let inside = self.statements(open + 1..close) + self.asides(close, true);
        self.text(open) + inside.nest(INDENT) + self.arena.hardline() + self.text(close)
    }

    /// Part of a statement, without the gap before it. It is divided at its loosest operators.
    fn phrase(&self, range: Range<usize>) -> Doc<'a> {
        let Some(level) = self.operators(range.clone()).map(|(_, level)| level).min() else { return self.term(range) };
        let cuts: Vec<usize> = self.operators(range.clone()).filter(|cut| cut.1 == level).map(|cut| cut.0).collect();
        let is_simple = || self.operators(range.clone()).count() == 1;
        let mut rest = self.arena.nil();
        for (&cut, end) in cuts.iter().zip(cuts[1..].iter().copied().chain([range.end])) {
            let (before, after) = match level {
                Level::List if self.pieces[cut].token == Some(Token::Bar) => (Gap::Space, Gap::SpaceOrBreak),
                Level::List => (Gap::Nothing, Gap::SpaceOrBreak),
                Level::Range if is_simple() => (Gap::Nothing, Gap::Nothing),
                Level::Assignment | Level::Range | Level::Power => (Gap::Space, Gap::Space),
                // The comment after the operator already ends the line.
                _ if !self.pieces[cut + 1].asides.is_empty() => (Gap::Space, Gap::Space),
                _ => (Gap::SpaceOrBreak, Gap::Space),
            };
            // The gap before the first piece is the caller's.
            let operator = if cut == range.start { self.text(cut) } else { self.gap(cut, before) + self.text(cut) };
            if cut + 1 == end {
                rest += operator;
                continue;
            }
            let (gap, operand) = (self.gap(cut + 1, after), self.phrase(cut + 1..end));
            rest += match level {
                // A comment after a comma must not count against the item that follows it.
                Level::List if !self.pieces[cut + 1].asides.is_empty() => operator + gap + operand,
                Level::List => operator + (gap + operand).group(),
                Level::Assignment => operator + gap.nest(CONTINUATION) + operand,
                _ => (operator + gap + operand).group().nest(CONTINUATION),
            };
        }
        let is_in_brackets = matches!(self.pieces[range.start.saturating_sub(1)].role, Role::Open(_));
        self.phrase(range.start..cuts[0])
            + rest.nest(if level == Level::List && !is_in_brackets { CONTINUATION } else { 0 })
    }

    /// Pieces with no infix operator between them.
    fn term(&self, range: Range<usize>) -> Doc<'a> {
        self.arena.concat(self.outermost(range.clone()).map(|position| {
            let gap = match position == range.start {
                true => self.arena.nil(),
                false => self.gap(position, self.gap_in_term(position)),
            };
            match self.pieces[position].role {
                Role::Open(close) => gap + self.brackets(position, close),
                Role::OpenBlock(close) => gap + self.block(position, close),
                _ => gap + self.text(position),
            }
        }))
    }

    fn gap_in_term(&self, position: usize) -> Gap {
        let (last, piece) = (&self.pieces[position - 1], &self.pieces[position]);
        match (last.role, piece.role) {
            (Role::Prefix | Role::Joint, _) | (_, Role::Postfix | Role::Joint) => Gap::Nothing,
            (Role::Operand | Role::Postfix | Role::Close, Role::Open(_)) => Gap::Nothing,
            _ => Gap::Space,
        }
    }

    fn brackets(&self, open: usize, close: usize) -> Doc<'a> {
        let follows_value =
            open > 0 && matches!(self.pieces[open - 1].role, Role::Operand | Role::Postfix | Role::Close);
        let is_index = follows_value && self.pieces[open].token != Some(Token::OpenParenthesis);
        let has_asides = self.pieces[open + 1..=close].iter().take(2).any(|piece| !piece.asides.is_empty());
        let edge = if (is_index || close <= open + 2) && !has_asides { Gap::Nothing } else { Gap::NothingOrBreak };
        let mut inside = self.arena.nil();
        if close > open + 1 {
            inside = self.gap(open + 1, edge) + self.phrase(open + 1..close);
        }
        // `T[0, ]` and `x[i, ]`, but `array[,]` and `(a,)`.
        let is_open_ended = is_index
            && self.pieces[close - 1].token == Some(Token::Comma)
            && !matches!(self.pieces[close - 2].role, Role::Open(_) | Role::Infix(Level::List));
        let last = self.after_asides(close, if is_open_ended { Gap::Space } else { edge });
        (self.text(open) + (inside + self.asides(close, false)).nest(INDENT) + last + self.text(close)).group()
    }

    /// The positions in `range` that are in none of its brackets. A pair of brackets is given by its first.
    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |&position: &usize| match self.pieces.get(position)?.role {
            Role::Open(close) | Role::OpenBlock(close) => Some(close + 1),
            _ => Some(position + 1),
        };
        std::iter::successors(Some(range.start), next).take_while(move |&position| position < range.end)
    }

    fn operators(&self, range: Range<usize>) -> impl Iterator<Item = (usize, Level)> {
        self.outermost(range).filter_map(|position| match self.pieces[position].role {
            Role::Infix(level) => Some((position, level)),
            _ => None,
        })
    }

    /// All that comes between a piece and the one before it.
    fn gap(&self, position: usize, gap: Gap) -> Doc<'a> {
        self.asides(position, gap == Gap::Paragraph) + self.after_asides(position, gap)
    }

    fn asides(&self, position: usize, keeps_blanks: bool) -> Doc<'a> {
        let is_first = self.starts_block(position);
        self.arena.concat(self.pieces[position].asides.iter().enumerate().map(|(number, aside)| {
            let space = match aside.breaks {
                0 => self.uncounted(" "),
                breaks => self.line_break(breaks > 1 && keeps_blanks && !(is_first && number == 0)),
            };
            let lines = || aside.text.split('\n').map(str::trim_ascii);
            if aside.is_include() {
                return space + self.arena.intersperse(aside.text.split('\n').map(str::trim_ascii), " ");
            }
            // The stars down the side of a comment move with it. Any other comment is left exactly as it is.
            match lines().skip(1).all(|line| line.starts_with('*')) {
                true => {
                    space
                        + self.arena.intersperse(lines().map(|line| self.uncounted(line)), self.arena.hardline() + " ")
                }
                false => space + self.uncounted(aside.text),
            }
        }))
    }

    fn after_asides(&self, position: usize, gap: Gap) -> Doc<'a> {
        let Piece { asides, breaks, .. } = &self.pieces[position];
        match gap {
            Gap::Paragraph => self.line_break(*breaks > 1 && !(asides.is_empty() && self.starts_block(position))),
            Gap::Break => self.arena.hardline(),
            _ if asides.last().is_some_and(|aside| *breaks > 0 || aside.is_include()) => self.arena.hardline(),
            _ if !asides.is_empty() => self.arena.space(),
            Gap::Nothing => self.arena.nil(),
            Gap::Space => self.arena.space(),
            Gap::NothingOrBreak => self.arena.line_(),
            Gap::SpaceOrBreak => self.arena.line(),
        }
    }

    fn starts_block(&self, position: usize) -> bool {
        position > 0 && matches!(self.pieces[position - 1].role, Role::OpenBlock(_))
    }

    fn line_break(&self, with_blank_line: bool) -> Doc<'a> {
        self.arena.hardline() + if with_blank_line { self.arena.hardline() } else { self.arena.nil() }
    }

    fn text(&self, position: usize) -> Doc<'a> {
        self.arena.text(self.pieces[position].text)
    }

    /// Text that takes no width, so that a long comment does not break the code before it.
    fn uncounted(&self, text: &'a str) -> Doc<'a> {
        let text = self.arena.alloc(pretty::Doc::BorrowedText(text));
        DocBuilder(self.arena, pretty::Doc::RenderLen(0, text).into())
    }
}

impl Piece<'_> {
    /// Whether it opens a block that an included file closes.
    fn is_lone_brace(&self) -> bool {
        self.token == Some(Token::OpenBrace) && self.role == Role::Keyword
    }
}

struct Bounded {
    text: String,
    most_bytes: usize,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.push_str(text);
        if self.text.len() > self.most_bytes { Err(fmt::Error) } else { Ok(()) }
    }
}
