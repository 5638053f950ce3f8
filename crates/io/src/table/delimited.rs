//! CSV and its relatives, as spreadsheets save them.

use std::cmp::Reverse;
use std::io::{Cursor, Read};

use csv::ByteRecord;

use super::column::Builder;
use super::numbers::{Decimal, Numbers};
use super::row_error;
use super::rows::{Row, Rows};
use crate::{FileError, excerpt};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is sought among this many rows that are not empty.
const HEADER_ROWS: usize = 100;
const TOTAL_WORDS: [&str; 6] = ["total", "totals", "sum", "summe", "gesamt", "totale"];
const MEAN_WORDS: [&str; 3] = ["average", "avg", "mean"];

pub(super) struct Delimited {
    rows: Rows<Box<dyn Read + Send>>,
    layout: Layout,
}

struct Layout {
    separator: u8,
    header: ByteRecord,
    header_row: u32,
    /// The rows above the header.
    titles: Vec<Row>,
}

impl Delimited {
    /// Reads up to the header, and gives its headings.
    pub fn open(
        file: &str,
        head: Vec<u8>,
        rest: impl Read + Send + 'static,
        is_wanted: &dyn Fn(&str) -> bool,
        decimal: Option<Decimal>,
    ) -> Result<(Self, Vec<String>), FileError> {
        let (separator, header_row) = find_header(&head, is_wanted, decimal);
        let source: Box<dyn Read + Send> = Box::new(Cursor::new(head).chain(rest));
        let (mut rows, mut header, mut titles) = (Rows::new(source, separator), Row::default(), Vec::new());
        while rows.next(&mut header).map_err(|cause| FileError::unreadable(file, cause))? && header.number < header_row
        {
            titles.push(std::mem::take(&mut header));
        }
        let headings = header.cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
        Ok((Self { rows, layout: Layout { separator, header: header.cells, header_row, titles } }, headings))
    }

    pub fn has_semicolons(&self) -> bool {
        self.layout.separator == b';'
    }

    /// Gives the number of each row that has data.
    pub fn read(self, file: &str, builders: &mut [Builder], numbers: &mut Numbers) -> Result<Vec<u32>, FileError> {
        let (layout, mut last, mut rows) = (self.layout, ByteRecord::new(), Vec::new());
        layout.check_titles(file, builders)?;
        self.rows.for_each(file, |row| {
            if row.cells.iter().all(is_blank) && row.cells.iter().ne([b""]) {
                return Ok(());
            }
            let expected = rows.last().unwrap_or(&layout.header_row) + 1;
            if layout.header.len() == 1 && row.number > expected {
                // With no other cell beside it, an empty cell is written as a blank line.
                builders.iter_mut().for_each(|builder| builder.push(b"", numbers));
                rows.push(expected);
            }
            if row.has_line_break {
                layout.check_quotes(file, row)?;
            }
            if row.cells.len() != layout.header.len() || row.cells.len() != last.len() {
                layout.check_width(file, row, rows.last().map(|&row| (row, last.len())))?;
            }
            for builder in &mut *builders {
                builder.push(row.cells.get(builder.wanted.column).unwrap_or_default(), numbers);
            }
            rows.push(row.number);
            std::mem::swap(&mut row.cells, &mut last);
            Ok(())
        })?;
        match rows.last() {
            Some(&row) if is_summary(&last, builders) => {
                Err(row_error(file, row, "this row holds the totals or means of those above it").help("delete it"))
            }
            _ => Ok(rows),
        }
    }
}

impl Layout {
    fn check_titles(&self, file: &str, builders: &[Builder]) -> Result<(), FileError> {
        for title in self.titles.iter().filter(|title| title.cells.len() == self.header.len()) {
            let mut cells = builders.iter().map(|builder| &title.cells[builder.wanted.column]);
            if !cells.clone().any(is_blank) && cells.any(is_number) {
                let problem = format!("this looks like data, but the header is below it, in row {}", self.header_row);
                return Err(row_error(file, title.number, problem).help("move it below the header, or delete it"));
            }
        }
        Ok(())
    }

    /// A row may differ from the header by blank cells at its end, but only if every row does: else it has shifted.
    fn check_width(&self, file: &str, own: &Row, above: Option<(u32, usize)>) -> Result<(), FileError> {
        let (record, width) = (&own.cells, self.header.len());
        let (row, length) = match above {
            Some((_, length)) if length != record.len() && record.len() != width => (own.number, record.len()),
            Some((row, length)) if length != record.len() => (row, length),
            _ if record.iter().skip(width).chain(self.header.iter().skip(record.len())).all(is_blank) => return Ok(()),
            _ => (own.number, record.len()),
        };
        let cells = if length == 1 { "1 cell".into() } else { format!("{length} cells") };
        let problem = format!("the row has {cells}, but the header, in row {}, has {width}", self.header_row);
        let help = match self.separator {
            _ if length < width => "give it a cell in each column. If it is a note, delete it".into(),
            b',' if width == 1 => "if the numbers have decimal commas, add --decimal comma".into(),
            separator => {
                format!("name every column, and put quotes around a cell that holds {:?}", char::from(separator))
            }
        };
        Err(row_error(file, row, problem).help(help))
    }

    /// A stray quote takes the rows after it into one cell, with nothing else amiss.
    fn check_quotes(&self, file: &str, own: &Row) -> Result<(), FileError> {
        let last_column = self.header.len() - 1;
        for (column, cell) in own.cells.iter().enumerate() {
            let lines = cell.split(|&byte| byte == b'\n').enumerate().filter(|(i, line)| *i == 0 || !is_blank(line));
            let mut counts = lines.map(|(_, line)| memchr::memchr_iter(self.separator, line).count());
            if counts.next() == last_column.checked_sub(column) && counts.next().is_some_and(|next| next >= column) {
                let heading = excerpt(&String::from_utf8_lossy(self.header.get(column).unwrap_or_default()));
                let problem = format!("a quote in column `{heading}` is not closed, so the cell takes in the next row");
                return Err(row_error(file, own.number, problem).help("close the quote, or remove the line break"));
            }
        }
        Ok(())
    }
}

/// The separator and the row that give the most wanted headings.
fn find_header(head: &[u8], is_wanted: &dyn Fn(&str) -> bool, decimal: Option<Decimal>) -> (u8, u32) {
    let mut separators = SEPARATORS;
    separators.rotate_left(usize::from(decimal == Some(Decimal::Comma)));
    let mut best = None;
    for separator in separators {
        let (mut rows, mut row) = (Rows::new(head, separator), Row::default());
        for _ in 0..HEADER_ROWS {
            if !rows.next(&mut row).unwrap_or_default() {
                break;
            }
            let words: Vec<&[u8]> = row.cells.iter().filter(|cell| !is_blank(cell) && !is_number(cell)).collect();
            let mut wanted: Vec<_> =
                words.iter().filter(|word| is_wanted(String::from_utf8_lossy(word).trim())).collect();
            wanted.sort_unstable();
            wanted.dedup();
            let merit = (wanted.len(), words.len(), row.cells.len(), Reverse(row.number));
            if best.is_none_or(|(best, _)| merit > best) {
                best = Some((merit, separator));
            }
        }
    }
    best.map_or((separators[0], 1), |((.., Reverse(row)), separator)| (separator, row))
}

/// Whether a row calls itself a total or a mean, and one of its numbers bears that out.
fn is_summary(record: &ByteRecord, builders: &[Builder]) -> bool {
    let mentions = |known: &[&str]| {
        let mut words = record.iter().flat_map(|cell| cell.split(|byte| !byte.is_ascii_alphabetic()));
        words.any(|word| known.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes())))
    };
    let (is_total, is_mean) = (mentions(&TOTAL_WORDS), mentions(&MEAN_WORDS));
    let adds_up = |builder: &Builder| {
        let Some((last, others)) = builder.numbers.split_last() else { return false };
        let sum: f64 = others.iter().sum();
        let is_near = |expected: f64| (last - expected).abs() <= 1e-3 * expected.abs();
        let is_telling = others.iter().any(|other| other != last && *other != 0.0);
        is_telling && (is_total && is_near(sum) || is_mean && is_near(sum / others.len() as f64))
    };
    (is_total || is_mean) && builders.iter().any(adds_up)
}

fn is_blank(cell: &[u8]) -> bool {
    cell.iter().all(u8::is_ascii_whitespace)
}

/// `nan` and `true` could be headings.
fn is_number(cell: &[u8]) -> bool {
    cell.iter().any(u8::is_ascii_digit) && Numbers::new(None, false).parse(cell, (0, 0)).is_some()
}
