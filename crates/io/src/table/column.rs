//! One column of a table, as numbers or as labels.

use std::collections::HashMap;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::Wanted;
use super::numbers::Numbers;
use crate::{FileError, excerpt};

const MISSING_HELP: &str = "fill it in, or delete its row. To model missing values, give them a number, and mark them \
                            in another column";

pub struct Column {
    pub file: String,
    pub heading: String,
    /// The row of the file that each cell is in.
    pub rows: Arc<[u32]>,
    pub cells: Cells,
}

pub enum Cells {
    Numbers(Vec<f64>),
    /// Each cell is a position in `labels`, which are in the order of their first use.
    Text {
        labels: Vec<Label>,
        cells: Vec<u32>,
    },
}

pub struct Label {
    pub text: String,
    /// With any spaces around it.
    pub spelling: String,
    /// The first cell that has it.
    pub first: usize,
}

impl Column {
    /// Such as "`radon.csv`, row 3, column `floor`".
    pub fn place(&self, cell: usize) -> String {
        format!("`{}`, row {}, column `{}`", self.file, self.rows[cell], excerpt(&self.heading))
    }

    pub fn error(&self, cell: usize, problem: impl std::fmt::Display) -> FileError {
        FileError { message: format!("{}: {problem}", self.place(cell)), help: None }
    }

    /// Empty in a column of numbers.
    pub fn labels(&self) -> &[Label] {
        if let Cells::Text { labels, .. } = &self.cells { labels } else { &[] }
    }

    /// Fails if the label is what R, pandas, a database or a spreadsheet writes for no value.
    pub fn require_present(&self, Label { text, first, .. }: &Label) -> Result<(), FileError> {
        const MARKS: [&str; 15] = [
            "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "-", ".", "?", "#N/A", "#DIV/0!", "#VALUE!",
            "#REF!",
        ];
        if !MARKS.contains(&text.as_str()) {
            return Ok(());
        }
        let help = format!("{MISSING_HELP}. If it is a label, list it: --levels '{}={text},...'", self.heading);
        Err(self.error(*first, format!("`{text}` marks a missing value")).help(help))
    }
}

/// A label in its one form: trimmed, with composed accents, and `7` for `7.0`.
pub fn label(text: &str) -> String {
    let text = text.trim();
    let is_all = |text: &str, allowed: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(allowed);
    match text.split_once('.') {
        Some((whole, zeros)) if is_all(whole, u8::is_ascii_digit) && is_all(zeros, |&byte| byte == b'0') => {
            whole.into()
        }
        _ => text.nfc().collect(),
    }
}

/// Takes a column's cells in order. The first decides whether it holds numbers or text.
pub(super) struct Builder {
    pub wanted: Wanted,
    pub numbers: Vec<f64>,
    is_text: bool,
    labels: Vec<Label>,
    positions: HashMap<Box<[u8]>, u32>,
    cells: Vec<u32>,
    /// The first bad cell. Those after it are passed over.
    fault: Option<(usize, Fault)>,
}

pub(super) enum Fault {
    Empty,
    NotUtf8,
    Control(char),
    StrayText(String),
    StrayNumber(String),
    /// Says what the column holds in place of numbers or text.
    Type(&'static str),
}

impl Builder {
    pub fn new(wanted: Wanted) -> Self {
        let (numbers, labels, positions, cells) = Default::default();
        Self { wanted, numbers, is_text: wanted.as_labels, labels, positions, cells, fault: None }
    }

    #[inline]
    pub fn push(&mut self, cell: &[u8], numbers: &mut Numbers) {
        if self.fault.is_some() {
            return;
        }
        if !self.is_text
            && let Some(number) = numbers.parse(cell, (self.wanted.column, self.numbers.len()))
        {
            return self.numbers.push(number);
        }
        match self.positions.get(cell) {
            Some(&position) => self.cells.push(position),
            None => self.push_new_text(cell),
        }
    }

    /// For a file that stores numbers as such.
    #[inline]
    pub fn push_number(&mut self, number: f64, numbers: &mut Numbers) {
        if self.is_text {
            self.push(number.to_string().as_bytes(), numbers);
        } else {
            self.numbers.push(number);
        }
    }

    /// Marks the next cell as bad.
    pub fn spoil(&mut self, fault: Fault) {
        self.fault.get_or_insert((self.numbers.len() + self.cells.len(), fault));
    }

    fn push_new_text(&mut self, cell: &[u8]) {
        let Ok(spelling) = str::from_utf8(cell) else { return self.spoil(Fault::NotUtf8) };
        let text = label(spelling);
        if text.is_empty() {
            return self.spoil(Fault::Empty);
        } else if let Some(control) = text.chars().find(|c| c.is_control()) {
            return self.spoil(Fault::Control(control));
        } else if !self.numbers.is_empty() {
            return self.spoil(Fault::StrayText(text));
        } else if !self.wanted.as_labels && Numbers::new(None, false).parse(cell, (0, 0)).is_some() {
            return self.spoil(Fault::StrayNumber(text));
        }
        let (position, first) = (self.labels.len() as u32, self.cells.len());
        let spelling = spelling.replacen(spelling.trim(), &text, 1);
        self.is_text = true;
        self.labels.push(Label { text, spelling, first });
        self.positions.insert(cell.into(), position);
        self.cells.push(position);
    }

    /// `blank` gives the column of a number, with no cells.
    pub fn finish(mut self, blank: impl Fn(usize) -> Column) -> Result<Column, FileError> {
        let column = blank(self.wanted.column);
        let Some((cell, fault)) = self.fault else {
            self.numbers.shrink_to_fit();
            let text = Cells::Text { labels: self.labels, cells: self.cells };
            return Ok(Column { cells: if self.is_text { text } else { Cells::Numbers(self.numbers) }, ..column });
        };
        let mixed_help = format!("correct the cell. If the column holds labels, add --levels '{}'", column.heading);
        let not_a_number = |label: &Label| {
            let error = column.error(label.first, format!("`{}` is not a number", excerpt(&label.text)));
            column.require_present(label).err().unwrap_or(error.help(&mixed_help))
        };
        Err(match fault {
            Fault::Empty => column.error(cell, "the cell is empty").help(MISSING_HELP),
            Fault::NotUtf8 => column.error(cell, "the cell is not UTF-8 text").help("save the file as CSV UTF-8"),
            Fault::Control(control) => {
                let problem = format!("the cell holds the control character `{}`", control.escape_default());
                column.error(cell, problem).help("remove it, or close the quotes that take it in")
            }
            Fault::StrayText(text) => not_a_number(&Label { text, spelling: String::new(), first: cell }),
            // One odd value at the top of a column of numbers, such as a unit.
            Fault::StrayNumber(_) if self.labels.len() == 1 => not_a_number(&self.labels[0]),
            Fault::StrayNumber(number) => {
                let (number, text) = (excerpt(&number), excerpt(&self.labels[0].text));
                let problem = format!("`{number}` is a number, but row {} has the text `{text}`", column.rows[0]);
                column.require_present(&self.labels[0]).err().unwrap_or(column.error(cell, problem).help(&mixed_help))
            }
            Fault::Type(held) => {
                let message = format!("`{}`, column `{}`: it holds {held}", column.file, excerpt(&column.heading));
                FileError { message, help: None }.help("convert it to numbers or text")
            }
        })
    }
}
