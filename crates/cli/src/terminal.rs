//! Standard output and standard error.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use serde::{Serialize, Serializer};

use crate::failure::Failure;

pub fn print(text: &str) -> Result<(), Failure> {
    write_output(|output| output.write_all(printable(text).as_bytes()))
}

/// For text that is a file in its own right, and must arrive byte for byte.
pub fn print_verbatim(text: &str) -> Result<(), Failure> {
    if io::stdout().is_terminal() { print(text) } else { write_output(|output| output.write_all(text.as_bytes())) }
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    write_output(|output| {
        serde_json::to_writer(&mut *output, value)?;
        writeln!(output)
    })
}

/// `text` may hold colours, so what came from the user must already be [`printable`].
pub fn print_error(text: &str) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(text.as_bytes());
}

fn write_output(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut output = BufWriter::new(io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        // A closed pipe means that the reader has all it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Replaces each character that could steer a terminal by a mark of as many bytes, so that spans stay true.
pub fn printable(text: &str) -> String {
    let mark = |c: char| match c {
        '\n' | '\t' => c,
        '\r' => ' ',
        '\0'..='\x1f' | '\x7f' => '?',
        '\u{80}'..='\u{9f}' => '¿',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(mark).collect()
}

/// A real in JSON, which has no infinities: they become text, and NaN becomes null.
#[derive(Clone, Copy)]
pub struct Real(pub f64);

impl Serialize for Real {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            f64::INFINITY => serializer.serialize_str("Infinity"),
            f64::NEG_INFINITY => serializer.serialize_str("-Infinity"),
            value => serializer.serialize_f64(value),
        }
    }
}

/// A JSON object whose members keep their order.
pub struct Object<'a, T>(pub Vec<(&'a str, T)>);

impl<T> Object<'_, T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Serialize> Serialize for Object<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
