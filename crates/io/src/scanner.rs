//! A window that slides over a text, so that a file is never held whole.

use std::io::Read;

use crate::DataError;

const CHUNK_BYTES: u64 = 1 << 16;
/// This much of a token is always in the window.
const LOOKAHEAD_BYTES: usize = 1 << 11;

pub(crate) struct Scanner<'a> {
    source: Option<&'a mut dyn Read>,
    window: Vec<u8>,
    /// The next byte of the window.
    pub at: usize,
    /// The line and column at which the window starts.
    start: (usize, usize),
    failure: Option<std::io::Error>,
}

/// Runs `read` over `source`. A failure to read ends the text early, and is then the error.
pub(crate) fn scan<T>(
    source: &mut dyn Read,
    read: impl FnOnce(&mut Scanner) -> Result<T, DataError>,
) -> Result<T, DataError> {
    let mut scanner = Scanner { source: Some(source), window: Vec::new(), at: 0, start: (1, 1), failure: None };
    scanner.extend();
    if scanner.window.starts_with(BYTE_ORDER_MARK) {
        scanner.window.drain(..BYTE_ORDER_MARK.len());
    }
    let outcome = read(&mut scanner);
    scanner.failure.take().map_or(outcome, |failure| Err(scanner.error(failure.to_string())))
}

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Scanner<'_> {
    /// Moves to the next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                byte if byte.is_ascii_whitespace() => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        if self.at + LOOKAHEAD_BYTES > self.window.len() && self.source.is_some() {
            self.slide();
        }
        self.window.get(self.at).copied()
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.window[self.at..]
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, byte: u8, expected: &str) -> Result<(), DataError> {
        if self.eat(byte) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    /// The length, with its quotes, of the quoted text that starts here. All of it is then in the window.
    pub fn quoted_length(&mut self) -> Result<usize, DataError> {
        let (quote, mut length) = (self.rest()[0], 1);
        loop {
            match self.rest().get(length) {
                Some(&byte) if byte == quote => return Ok(length + 1),
                Some(&byte) => length += if byte == b'\\' { 2 } else { 1 },
                None if self.source.is_some() => self.extend(),
                None => return Err(self.error(format!("this text has no closing `{}`", char::from(quote)))),
            }
        }
    }

    /// The number that starts here, and its length.
    #[inline]
    pub fn number(&self) -> Result<Option<(f64, usize)>, DataError> {
        match fast_float2::parse_partial::<f64, _>(self.rest()) {
            Ok((value, length)) if value.is_infinite() && self.rest()[..length].iter().any(u8::is_ascii_digit) => {
                Err(self.error(format!("`{}` is too large for a real", excerpt(self.word()))))
            }
            number => Ok(number.ok()),
        }
    }

    pub fn word(&self) -> &str {
        let word = self.rest().split(|&byte| !is_in_word(byte)).next().unwrap_or_default();
        str::from_utf8(word).expect("a word is ASCII")
    }

    #[cold]
    pub fn unexpected(&self, expected: &str) -> DataError {
        let found = match (self.word(), String::from_utf8_lossy(self.rest()).chars().next()) {
            (_, None) => "the end of the file".into(),
            ("", Some(symbol)) if symbol.is_ascii_graphic() => format!("`{symbol}`"),
            ("", Some(symbol)) => format!("`{}` (U+{:04X})", symbol.escape_debug(), u32::from(symbol)),
            (word, _) => format!("`{}`", excerpt(word)),
        };
        self.error(format!("expected {expected}, but found {found}"))
    }

    #[cold]
    pub fn error(&self, message: String) -> DataError {
        let (line, column) = self.place();
        DataError { message, line, column }
    }

    fn place(&self) -> (usize, usize) {
        let before = &self.window[..self.at];
        let characters = |bytes: &[u8]| count(bytes, |byte| byte & 0xc0 != 0x80);
        match memchr::memrchr(b'\n', before) {
            Some(last) => (self.start.0 + count(before, |byte| byte == b'\n'), characters(&before[last..])),
            None => (self.start.0, self.start.1 + characters(before)),
        }
    }

    #[cold]
    fn slide(&mut self) {
        self.start = self.place();
        self.window.drain(..std::mem::take(&mut self.at));
        self.extend();
    }

    fn extend(&mut self) {
        let Some(source) = &mut self.source else { return };
        self.window.reserve(CHUNK_BYTES as usize);
        match source.take(CHUNK_BYTES).read_to_end(&mut self.window) {
            Ok(length) if length as u64 == CHUNK_BYTES => {}
            outcome => (self.source, self.failure) = (None, outcome.err()),
        }
    }
}

/// Sums of single bytes vectorise eight times as wide as a plain count.
fn count(bytes: &[u8], is_counted: impl Fn(u8) -> bool) -> usize {
    let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(is_counted(byte))).sum::<u8>();
    bytes.chunks(128).map(|chunk| usize::from(in_chunk(chunk))).sum()
}

#[inline]
pub(crate) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-' | b'_')
}

/// A user's text, cut to a length that suits a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
