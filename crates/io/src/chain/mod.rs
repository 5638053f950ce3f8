//! The file of one chain, in either format.

mod csv_reader;
mod csv_writer;
mod parquet;
pub(crate) mod stan;

use std::ops::Range;
use std::path::PathBuf;

pub(crate) use self::csv_reader::Lines;
pub use self::csv_writer::{ChainWriter, SAMPLER_COLUMNS};
pub(crate) use self::parquet::write as write_parquet;
use crate::{FitError, Format};

pub(crate) struct ChainReader {
    pub path: PathBuf,
    format: Format,
    /// The rows of a CSV file that come before the draws.
    pub skipped: usize,
    /// Whether anything may follow the draws that are read, even half a line.
    pub is_open_ended: bool,
    /// Where the previous block stopped in each row of a CSV file, so that no number is parsed twice.
    cursors: Vec<usize>,
}

impl ChainReader {
    pub fn new(path: PathBuf, format: Format) -> Self {
        Self { path, format, skipped: 0, is_open_ended: false, cursors: Vec::new() }
    }

    pub fn header(&self) -> Result<Vec<String>, FitError> {
        match self.format {
            Format::Csv => Lines::open(&self.path)?.header(),
            Format::Parquet => parquet::header(&self.path),
        }
    }

    /// A row-major table of some columns. Each call must start where the one before ended.
    pub fn read(&mut self, names: &[String], columns: Range<usize>, draws: usize) -> Result<Vec<f64>, FitError> {
        let mut values = Vec::new();
        self.scan::<FitError>(names, columns, draws, &mut |row| {
            values.extend_from_slice(row);
            Ok(())
        })?;
        Ok(values)
    }

    /// As [`Self::read`], a row at a time.
    pub fn scan<E: From<FitError>>(
        &mut self,
        names: &[String],
        columns: Range<usize>,
        draws: usize,
        visit: Visit<E>,
    ) -> Result<(), E> {
        let rows = match self.format {
            Format::Csv => csv_reader::scan(self, names, columns, draws, visit)?,
            Format::Parquet => parquet::scan(&self.path, columns, visit)?,
        };
        if rows == draws {
            Ok(())
        } else {
            Err(FitError::damaged(&self.path, format!("it has {rows} draws, but `run.json` says {draws}")).into())
        }
    }
}

pub(crate) type Visit<'a, E> = &'a mut dyn FnMut(&[f64]) -> Result<(), E>;
