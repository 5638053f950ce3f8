//! Splits delimited text into rows, numbered as a spreadsheet shows them.

use std::io::{self, Chain, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};

use crate::FileError;

/// A batch ends at whichever of these it reaches first.
const BATCH_ROWS: usize = 1 << 12;
const BATCH_BYTES: u64 = 1 << 19;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub cells: ByteRecord,
    pub number: u32,
    pub has_line_break: bool,
}

/// The CSV reader passes over empty lines, but counts them.
pub(super) struct Rows<R> {
    reader: Reader<LineEnds<Chain<R, &'static [u8]>>>,
    latest: u32,
    /// The line breaks inside cells so far.
    inner_breaks: u64,
}

impl<R: Read + Send> Rows<R> {
    pub fn new(source: R, separator: u8) -> Self {
        let source = LineEnds { source: source.chain(&b"\n"[..]), is_after_return: false };
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator).buffer_capacity(1 << 16);
        Self { reader: builder.from_reader(source), latest: 0, inner_breaks: 0 }
    }

    pub fn next(&mut self, row: &mut Row) -> csv::Result<bool> {
        let (start, found) = (self.reader.position().line(), self.reader.read_byte_record(&mut row.cells)?);
        let end = self.reader.position().line();
        let breaks = if end > start + 1 { memchr::memchr_iter(b'\n', row.cells.as_slice()).count() } else { 0 };
        self.inner_breaks += breaks as u64;
        // A quote that is never closed also takes in the last line end.
        self.latest = ((end - 1 - self.inner_breaks) as u32).max(self.latest + 1);
        (row.number, row.has_line_break) = (self.latest, breaks > 0);
        Ok(found)
    }

    /// Visits the remaining rows in order. Splitting costs as much as parsing, so the next batch is split meanwhile.
    pub fn for_each(
        mut self,
        file: &str,
        mut visit: impl FnMut(&mut Row) -> Result<(), FileError> + Send,
    ) -> Result<(), FileError> {
        let (mut batch, mut next) = (Vec::new(), Vec::new());
        let mut has_more = self.fill(&mut batch);
        while has_more.map_err(|cause| FileError::unreadable(file, cause))? {
            let visited;
            (has_more, visited) = rayon::join(|| self.fill(&mut next), || batch.iter_mut().try_for_each(&mut visit));
            visited?;
            std::mem::swap(&mut batch, &mut next);
        }
        batch.iter_mut().try_for_each(visit)
    }

    /// Reads a batch into the rows of an earlier one, and says whether more may follow.
    fn fill(&mut self, batch: &mut Vec<Row>) -> csv::Result<bool> {
        let (end, mut length, mut has_more) = (self.reader.position().byte() + BATCH_BYTES, 0, true);
        while has_more && length < BATCH_ROWS && self.reader.position().byte() < end {
            if length == batch.len() {
                batch.push(Row::default());
            }
            has_more = self.next(&mut batch[length])?;
            length += usize::from(has_more);
        }
        batch.truncate(length);
        Ok(has_more)
    }
}

/// Turns the line ends of Windows and of old Macs into `\n`, the only kind that the CSV reader counts.
struct LineEnds<R> {
    source: R,
    is_after_return: bool,
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.source.read(buffer)?;
            let (mut from, mut to) = (0, 0);
            while from < length {
                from += usize::from(self.is_after_return && buffer[from] == b'\n');
                let found = memchr::memchr(b'\r', &buffer[from..length]);
                let end = found.map_or(length, |offset| from + offset + 1);
                if from != to {
                    buffer.copy_within(from..end, to);
                }
                (from, to, self.is_after_return) = (end, to + end - from, found.is_some());
                if self.is_after_return {
                    buffer[to - 1] = b'\n';
                }
            }
            // Nothing read would mean the end.
            if to > 0 || length == 0 {
                return Ok(to);
            }
        }
    }
}
