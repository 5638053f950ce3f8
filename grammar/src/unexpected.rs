//! Turns "unexpected token, expected one of forty" into plain words and a likely fix.

use lalrpop_util::ParseError;

use crate::actions::Failure;
use crate::ast::Block;
use crate::error::Fault;
use crate::lexer::Spanned;
use crate::token::Token;
use crate::{Diagnostic, Sources, Span, closest};

pub fn explain(failure: Failure, tokens: &[Spanned], sources: &Sources) -> Diagnostic {
    let (found, expected) = match failure {
        ParseError::User { error } => return error.into(),
        ParseError::UnrecognizedToken { token, expected } => (Some(token), expected),
        ParseError::ExtraToken { token } => (Some(token), Vec::new()),
        ParseError::UnrecognizedEof { expected, .. } => (None, expected),
        ParseError::InvalidToken { .. } => unreachable!("only lalrpop's own lexer reports this"),
    };
    let (before, rest) = tokens.split_at(tokens.iter().take_while(|&&token| Some(token) != found).count());
    let stop = Stop { sources, before, rest, expected };
    stop.removed_syntax()
        .or_else(|| stop.unclosed_block())
        .or_else(|| stop.reserved_word())
        .or_else(|| stop.misspelt_keyword())
        .or_else(|| stop.missing_semicolon())
        .unwrap_or_else(|| stop.general())
}

/// Where the parser stopped: at the first token of `rest`.
struct Stop<'a> {
    sources: &'a Sources,
    before: &'a [Spanned],
    rest: &'a [Spanned],
    /// The grammar's names for the tokens that could have come next, in quotes.
    expected: Vec<String>,
}

impl Stop<'_> {
    fn removed_syntax(&self) -> Option<Diagnostic> {
        let &[(start, Token::Less, middle), (next, Token::Minus, end), ..] = self.rest else { return None };
        (middle == next).then(|| Fault::ArrowAssignment.at(Span::new(start, end)).into())
    }

    fn unclosed_block(&self) -> Option<Diagnostic> {
        let is_heading = |token: &&Spanned| matches!(token.1, Token::BlockWord | Token::Data | Token::Functions);
        let after_heading = self.rest.iter().find(|token| !is_heading(token));
        let at_block = self.rest.first().is_some_and(|token| is_heading(&token))
            && after_heading.is_some_and(|token| token.1 == Token::OpenBrace);
        if !self.expects("}") || !(at_block || self.rest.is_empty()) {
            return None;
        }
        let diagnostic = Diagnostic::new(format!("expected `}}`, found {}", self.found()));
        Some(
            diagnostic.at(self.span(), "").at(span(self.unclosed()?), "this is still open").help("add the missing `}`"),
        )
    }

    fn reserved_word(&self) -> Option<Diagnostic> {
        let is_keyword = |token: &Spanned| {
            !matches!(token.1, Token::Identifier | Token::Truncate) && self.text(token).starts_with(char::is_alphabetic)
        };
        let [word, next, ..] = self.rest else { return None };
        let ends_name = matches!(
            next.1,
            Token::Semicolon | Token::Assign | Token::Comma | Token::CloseParenthesis | Token::In | Token::Tilde
        );
        let names_function = next.1 == Token::OpenParenthesis && self.expectation() == "a name";
        (self.expects("name") && is_keyword(word) && (ends_name || names_function)).then(|| {
            let word = self.text(word);
            let diagnostic = Diagnostic::new(format!("`{word}` is a reserved word, so it cannot be a name"));
            diagnostic.at(self.span(), "").help(format!("choose another name, such as `{word}_`"))
        })
    }

    /// `rael x;` stops at `x`, `vectr[N] x;` too, and `rael<lower=0> x;` at `=`.
    fn misspelt_keyword(&self) -> Option<Diagnostic> {
        const KEYWORDS: &str = "int real vector row_vector matrix array ordered positive_ordered simplex unit_vector \
            sum_to_zero_vector sum_to_zero_matrix cholesky_factor_corr cholesky_factor_cov corr_matrix cov_matrix \
            column_stochastic_matrix row_stochastic_matrix void return while for else";
        let is_boundary = |token: &Spanned| matches!(token.1, Token::Semicolon | Token::OpenBrace | Token::CloseBrace);
        let word = match self.expects("type") && !self.expects("integer") {
            true => self.rest.first()?,
            false => self.before.rsplit(is_boundary).next()?.first()?,
        };
        let text = self.text(word);
        let is_new = || !self.before.iter().any(|earlier| earlier != word && self.text(earlier) == text);
        if word.1 != Token::Identifier || self.starts_line() && word != self.rest.first()? || !is_new() {
            return None;
        }
        let keyword = match text {
            "float" | "double" => "real",
            "integer" | "bool" => "int",
            "elif" | "elseif" => "else if",
            _ => closest(text, KEYWORDS.split(' '))?,
        };
        let diagnostic = Diagnostic::new(format!("`{text}` is not a type or a keyword")).at(span(word), "");
        Some(diagnostic.help(format!("did you mean `{keyword}`?")))
    }

    fn missing_semicolon(&self) -> Option<Diagnostic> {
        let last = self.before.last()?;
        let starts_statement = self.rest.first().is_none_or(|token| {
            token.1.starts_type() || matches!(token.1, Token::CloseBrace | Token::Target | Token::Else)
        });
        (self.expects(";") && !self.expects("if") && (starts_statement || self.starts_line())).then(|| {
            let diagnostic =
                Diagnostic::new(format!("expected `;` at the end of the statement, found {}", self.found()));
            diagnostic.at(span(last), "").help(format!("add `;` after `{}`", self.text(last)))
        })
    }

    fn general(&self) -> Diagnostic {
        let message = format!("expected {}, found {}", self.expectation(), self.found());
        let mut diagnostic = Diagnostic::new(message).at(self.span(), "");
        if let Some(open) = self.unclosed().filter(|_| self.expects(")") || self.expects("]")) {
            diagnostic = diagnostic.at(span(open), "this is still open");
        }
        Diagnostic { help: self.hint(), ..diagnostic }
    }

    fn hint(&self) -> Option<String> {
        let (last, found) = (self.before.last(), self.rest.first()?.1);
        let hint = match (last.map(|token| token.1), found) {
            (_, Token::CloseBrace) if self.expects("functions") => "remove this `}`, or add the `{` that it closes",
            _ if self.expects("functions") => {
                return Some(format!("everything goes inside a block: {}", Block::ALL.map(Block::name).join(", ")));
            }
            (Some(Token::Type(_)), Token::OpenBracket | Token::Less) => {
                "a signature has no sizes or bounds: write `vector x`, or `array[] real x` for `real[] x`"
            }
            (Some(Token::Target), _) => "add to it with `target += ...;`, or read it with `target()`",
            (Some(Token::CloseBracket), Token::Less) => "bounds come before sizes, as in `vector<lower=0>[N]`",
            (Some(Token::Product(_)), Token::Product(_)) => "a power is written `a ^ b`",
            _ if matches!(self.before, [.., (_, Token::Plus, _), (_, Token::Plus, _)]) => {
                "there is no `++`; write `+= 1`"
            }
            (_, Token::Assign) if self.expects("in") => "write `for (n in 1:N)`",
            (_, Token::Assign) if self.expects(")") && !self.expects(",") => "compare with `==`",
            (_, Token::Bar) => {
                "`|` follows only the first argument of a call such as `normal_lpdf`; logical or is `||`"
            }
            (_, Token::Text) => "strings belong only in `print`, `reject`, `fatal_error` and `profile`",
            (_, Token::Else) => "an `else` follows one statement or one braced block after an `if`",
            _ => return None,
        };
        Some(hint.to_owned())
    }

    fn expectation(&self) -> String {
        // The first token of each row is enough to tell what is wanted.
        let phrases = [
            ("functions", "a block, such as `data` or `model`"),
            ("if", "a statement"),
            ("integer", "an expression"),
            ("void", "a function, starting with the type that it returns"),
            ("type", "a type"),
            ("block word", "`{`"),
            ("name", "a name"),
            ("string", "a string"),
            ("~", "`=`, `~` or the rest of the statement"),
        ];
        if let Some((_, phrase)) = phrases.iter().find(|(token, _)| self.expects(token)) {
            return (*phrase).to_owned();
        }
        // Leave out what could continue any expression.
        let in_expression = self.expects("^");
        let wanted = [";", ",", ")", "]", "}", ":", "in", "=", "+=", "(", "[", "{", ">"].into_iter().filter(|token| {
            let continues = matches!(*token, "(" | "[") || *token == ">" && self.expects("<");
            // After a declared name, `[` is accepted only to explain the old array syntax.
            let is_removed = *token == "[" && self.expects(";");
            self.expects(token) && !(in_expression && continues || is_removed)
        });
        let wanted: Vec<String> = wanted.map(|token| format!("`{token}`")).collect();
        match wanted.split_last() {
            None => "the end of the function".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{} or {last}", others.join(", ")),
        }
    }

    fn expects(&self, token: &str) -> bool {
        self.expected.iter().any(|quoted| quoted.trim_matches('"') == token)
    }

    /// The innermost bracket that is still open.
    fn unclosed(&self) -> Option<&Spanned> {
        let mut depth = 0;
        self.before.iter().rfind(|token| {
            match token.1 {
                Token::CloseBrace | Token::CloseBracket | Token::CloseParenthesis => depth += 1,
                Token::OpenBrace | Token::OpenBracket | Token::OpenParenthesis => depth -= 1,
                _ => {}
            }
            depth < 0
        })
    }

    fn starts_line(&self) -> bool {
        let (Some(last), Some(found)) = (self.before.last(), self.rest.first()) else { return true };
        self.sources.text(Span::new(last.2, found.0)).contains('\n')
    }

    fn found(&self) -> String {
        self.rest.first().map_or("the end of the file".to_owned(), |token| format!("`{}`", self.text(token)))
    }

    /// The unexpected token, or at the end of the file the last one.
    fn span(&self) -> Span {
        self.rest.first().or(self.before.last()).map(span).unwrap_or_default()
    }

    fn text(&self, token: &Spanned) -> &str {
        self.sources.text(span(token))
    }
}

fn span(&(start, _, end): &Spanned) -> Span {
    Span::new(start, end)
}
