//! Tables of data: CSV and its relatives, and Parquet. Only the columns that are asked for are kept.

mod column;
mod delimited;
mod numbers;
mod parquet;
mod rows;

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use self::column::Builder;
pub use self::column::{Cells, Column, Label, label};
use self::delimited::Delimited;
pub use self::numbers::Decimal;
use self::numbers::Numbers;
use self::parquet::Parquet;
use crate::FileError;

pub struct Table {
    /// Its path, as messages show it.
    pub file: String,
    pub headings: Vec<String>,
    body: Body,
    decimal: Option<Decimal>,
}

enum Body {
    Delimited(Box<Delimited>),
    Parquet(Parquet),
}

/// A column to read. The same one may be wanted twice.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub column: usize,
    /// Whether even its numbers are labels. Otherwise it must hold only numbers, or only text.
    pub as_labels: bool,
}

impl Table {
    pub(crate) fn delimited(
        file: String,
        head: Vec<u8>,
        rest: impl Read + Send + 'static,
        is_wanted: &dyn Fn(&str) -> bool,
        decimal: Option<Decimal>,
    ) -> Result<Self, FileError> {
        let (body, headings) = Delimited::open(&file, head, rest, is_wanted, decimal)?;
        Ok(Self { file, headings, body: Body::Delimited(Box::new(body)), decimal })
    }

    pub(crate) fn parquet(file: String, source: File, decimal: Option<Decimal>) -> Result<Self, FileError> {
        let (body, headings) = Parquet::open(&file, source)?;
        Ok(Self { file, headings, body: Body::Parquet(body), decimal })
    }

    /// A bad cell spoils only its own column, which the caller may be able to do without.
    pub fn read(self, wanted: &[Wanted]) -> Result<Vec<Result<Column, FileError>>, FileError> {
        let Self { file, headings, body, decimal } = self;
        let mut builders: Vec<Builder> = wanted.iter().copied().map(Builder::new).collect();
        let mut numbers = Numbers::new(decimal, matches!(&body, Body::Delimited(body) if body.has_semicolons()));
        let rows: Arc<[u32]> = match body {
            Body::Delimited(body) => body.read(&file, &mut builders, &mut numbers)?.into(),
            Body::Parquet(body) => body.read(&file, &mut builders, &mut numbers)?.into(),
        };
        if rows.is_empty() {
            return Err(FileError::unreadable(&file, "it has a header but no rows").help("save or export it again"));
        }
        let column = |number: usize| Column {
            file: file.clone(),
            heading: headings[number].clone(),
            rows: rows.clone(),
            cells: Cells::Numbers(Vec::new()),
        };
        numbers.settle(column)?;
        Ok(builders.into_iter().map(|builder| builder.finish(column)).collect())
    }
}

/// The items of a list such as `a,"b, c",d`.
pub fn split_list(list: &str) -> Vec<String> {
    let mut reader = ::csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(list.as_bytes());
    reader.records().flatten().flat_map(|record| record.iter().map(label).collect::<Vec<_>>()).collect()
}

fn row_error(file: &str, row: u32, problem: impl std::fmt::Display) -> FileError {
    FileError { message: format!("`{file}`, row {row}: {problem}"), help: None }
}
