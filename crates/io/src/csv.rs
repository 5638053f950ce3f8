//! Writes one chain as Stan CSV.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use crate::FitError;
use crate::fit::failed_to;

/// The columns that come before the model's.
pub const SAMPLER_COLUMNS: [&str; 7] =
    ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];

const BUFFER_BYTES: usize = 1 << 16;

pub struct ChainWriter {
    path: PathBuf,
    file: File,
    /// Text not yet written. It always ends with the whole of the latest row.
    pending: Vec<u8>,
    row_start: usize,
    /// The latest row: the bits of each value, and where its text lies in that row.
    cells: Vec<(u64, Range<usize>)>,
}

impl ChainWriter {
    pub(crate) fn create(path: PathBuf, columns: &[String]) -> Result<Self, FitError> {
        let mut file = File::create_new(&path).map_err(failed_to("create", &path))?;
        file.write_all((columns.join(",") + "\n").as_bytes()).map_err(failed_to("write", &path))?;
        Ok(Self { path, file, pending: Vec::new(), row_start: 0, cells: vec![(0, 0..0); columns.len()] })
    }

    /// Appends one value per column. A value that repeats the row above reuses its text.
    pub fn write_row(&mut self, row: &[f64]) -> Result<(), FitError> {
        debug_assert_eq!(row.len(), self.cells.len());
        let (above, start) = (self.row_start, self.pending.len());
        for (&value, (bits, text)) in row.iter().zip(&mut self.cells) {
            let offset = self.pending.len() - start;
            if value.to_bits() == *bits && text.end > 0 {
                self.pending.extend_from_within(above + text.start..above + text.end);
            } else {
                write_number(&mut self.pending, value);
            }
            (*bits, *text) = (value.to_bits(), offset..self.pending.len() - start);
            self.pending.push(b',');
        }
        self.pending.pop();
        self.pending.push(b'\n');
        self.row_start = start;
        if start >= BUFFER_BYTES { self.write_out(start) } else { Ok(()) }
    }

    /// Must follow the last row.
    pub fn flush(&mut self) -> Result<(), FitError> {
        self.cells.fill((0, 0..0));
        self.write_out(self.pending.len())
    }

    fn write_out(&mut self, length: usize) -> Result<(), FitError> {
        self.file.write_all(&self.pending[..length]).map_err(failed_to("write", &self.path))?;
        self.pending.drain(..length);
        self.row_start = 0;
        Ok(())
    }
}

/// The shortest text that reads back as `value`. Whole numbers have no fraction.
fn write_number(text: &mut Vec<u8>, value: f64) {
    let whole = value as i32;
    if f64::from(whole).to_bits() == value.to_bits() {
        text.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    } else {
        text.extend_from_slice(zmij::Buffer::new().format(value).as_bytes());
    }
}
