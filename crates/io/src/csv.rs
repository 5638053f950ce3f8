//! Writes one chain as Stan CSV.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use crate::FitError;
use crate::fit::failed_to;

/// The columns that NUTS puts before the model's.
pub const SAMPLER_COLUMNS: [&str; 7] =
    ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];

const BUFFER_BYTES: usize = 1 << 16;

/// Room for the longest number and its comma.
const CELL_BYTES: usize = 32;

pub struct ChainWriter {
    path: PathBuf,
    file: File,
    /// Whole rows that are not yet written.
    pending: Vec<u8>,
    /// The value that each column last formatted. Empty before the first row.
    cells: Vec<Cell>,
}

#[derive(Clone, Copy)]
struct Cell {
    bits: u64,
    /// The first column that had the same value in the first row. Transformed parameters often repeat each other.
    twin: u32,
    length: u8,
    text: [u8; CELL_BYTES],
}

impl ChainWriter {
    pub(crate) fn create(path: PathBuf, columns: &[String]) -> Result<Self, FitError> {
        let mut file = File::create_new(&path).map_err(failed_to("create", &path))?;
        file.write_all((columns.join(",") + "\n").as_bytes()).map_err(failed_to("write", &path))?;
        Ok(Self { path, file, pending: Vec::new(), cells: Vec::new() })
    }

    /// Appends one value per column. A value that repeats the row above, or its twin, reuses its text.
    pub fn write_row(&mut self, row: &[f64]) -> Result<(), FitError> {
        if self.cells.is_empty() {
            let mut firsts = HashMap::new();
            let cell =
                |(&value, column): (&f64, u32)| Cell::new(value, *firsts.entry(value.to_bits()).or_insert(column));
            self.cells = row.iter().zip(0..).map(cell).collect();
        }
        for (column, &value) in row.iter().enumerate() {
            let twin = self.cells[column].twin;
            let source = if self.cells[twin as usize].bits == value.to_bits() { twin as usize } else { column };
            if self.cells[source].bits != value.to_bits() {
                self.cells[column] = Cell::new(value, twin);
            }
            // A copy of fixed length needs no call.
            let Cell { length, text, .. } = &self.cells[source];
            self.pending.extend_from_slice(text);
            self.pending.truncate(self.pending.len() - CELL_BYTES + usize::from(*length));
        }
        self.pending.pop();
        self.pending.push(b'\n');
        if self.pending.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Must follow the last row.
    pub fn flush(&mut self) -> Result<(), FitError> {
        self.file.write_all(&self.pending).map_err(failed_to("write", &self.path))?;
        self.pending.clear();
        Ok(())
    }
}

impl Cell {
    /// The shortest text that reads back as `value`, and a comma. Whole numbers have no fraction.
    fn new(value: f64, twin: u32) -> Self {
        let (whole, mut digits, mut shortest) = (value as i32, itoa::Buffer::new(), zmij::Buffer::new());
        let number =
            if f64::from(whole).to_bits() == value.to_bits() { digits.format(whole) } else { shortest.format(value) };
        let mut text = [b','; CELL_BYTES];
        text[..number.len()].copy_from_slice(number.as_bytes());
        Self { bits: value.to_bits(), twin, length: number.len() as u8 + 1, text }
    }
}
