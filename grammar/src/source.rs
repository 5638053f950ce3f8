//! Source files, laid end to end so that one offset names a file and a place in it.

use std::path::PathBuf;

/// A range of bytes in [`Sources`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: u32, end: u32) -> Self {
        Self { start, end }
    }

    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Self {
        Self::new(self.start, last.end)
    }
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    /// The offset of the first byte of `text`.
    pub start: u32,
    /// Whether this is part of the standard library.
    pub library: bool,
}

/// The model first, then whatever it includes or uses.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
}

impl Sources {
    pub fn add(&mut self, path: PathBuf, text: String, library: bool) -> &SourceFile {
        // The gap keeps the end of one file apart from the start of the next.
        let start = self.files.last().map_or(0, |last| last.start + last.text.len() as u32 + 1);
        self.files.push_mut(SourceFile { path, text, start, library })
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    pub fn file(&self, span: Span) -> &SourceFile {
        &self.files[self.files.partition_point(|file| file.start <= span.start) - 1]
    }

    /// The line and column where `span` starts, counted from 1.
    pub fn line_and_column(&self, span: Span) -> (usize, usize) {
        let before = self.text(Span::new(self.file(span).start, span.start));
        let line = before.rsplit('\n').next().unwrap_or(before);
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    /// The text under `span`, cut at the end of the file where it starts.
    pub fn text(&self, span: Span) -> &str {
        let file = self.file(span);
        let start = (span.start - file.start) as usize;
        &file.text[start..(span.end.saturating_sub(file.start) as usize).clamp(start, file.text.len())]
    }
}
