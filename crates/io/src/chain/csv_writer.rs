//! Writes one chain as Stan CSV.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Lines;
use crate::cmdstan::COUNT_WIDTH;
use crate::error::failed_to;
use crate::{CmdStanConfig, FitError};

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
    /// Whether the comment that ends NUTS's adaptation is still to come.
    owes_adaptation: bool,
    /// Significant digits, if not all.
    digits: Option<usize>,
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
    pub fn create(path: PathBuf, config: &CmdStanConfig, columns: &[String]) -> Result<Self, FitError> {
        let mut file = File::create(&path).map_err(failed_to("create", &path))?;
        let head = config.comments() + &columns.join(",") + "\n";
        file.write_all(head.as_bytes()).map_err(failed_to("write", &path))?;
        let owes_adaptation = columns.iter().take(SAMPLER_COLUMNS.len()).eq(SAMPLER_COLUMNS);
        let digits = config.get("output.sig_figs").as_u64().map(|digits| digits.max(1) as usize).filter(|&it| it < 17);
        Ok(Self { path, file, pending: Vec::new(), cells: Vec::new(), owes_adaptation, digits })
    }

    /// Cuts a file after its first `rows` draws, to go on from there.
    pub(crate) fn append(path: PathBuf, columns: &[String], rows: usize) -> Result<Self, FitError> {
        let mut lines = Lines::open(&path)?;
        if lines.header()? != columns {
            return Err(FitError::damaged(&path, "its columns are not those of the model"));
        }
        let found = lines.skip(rows)?;
        if found < rows {
            return Err(FitError::damaged(&path, format!("it has {found} draws, but its checkpoint says {rows}")));
        }
        let file = File::options().append(true).open(&path).and_then(|file| file.set_len(lines.offset).map(|()| file));
        let file = file.map_err(failed_to("write", &path))?;
        Ok(Self { path, file, pending: Vec::new(), cells: Vec::new(), owes_adaptation: false, digits: None })
    }

    /// Brings `num_samples` up to date in a whole file, and ends it with `footer`.
    pub(crate) fn seal(path: &Path, count: usize, footer: &str) -> Result<(), FitError> {
        const KEY: &[u8] = b" num_samples = ";
        let seal = || {
            let (mut file, mut head) = (File::options().read(true).write(true).open(path)?, Vec::new());
            (&file).take(1024).read_to_end(&mut head)?;
            if let Some(place) = head.windows(KEY.len()).position(|window| window == KEY) {
                file.seek(SeekFrom::Start((place + KEY.len()) as u64))?;
                file.write_all(format!("{count:<COUNT_WIDTH$}").as_bytes())?;
            }
            file.seek(SeekFrom::End(0))?;
            file.write_all(footer.as_bytes())
        };
        seal().map_err(failed_to("write", path))
    }

    pub fn comment(&mut self, line: &str) {
        self.pending.extend_from_slice(format!("# {line}\n").as_bytes());
    }

    /// Writes the comment that ends NUTS's adaptation. Otherwise the first row brings it.
    pub fn end_adaptation(&mut self, step_size: f64) {
        self.comment("Adaptation terminated");
        self.comment(&format!("Step size = {step_size}"));
        self.owes_adaptation = false;
    }

    /// Appends one value per column. A value that repeats the row above, or its twin, reuses its text.
    pub fn write_row(&mut self, row: &[f64]) -> Result<(), FitError> {
        let digits = self.digits;
        if self.cells.is_empty() {
            if let (true, &[_, _, step_size, ..]) = (self.owes_adaptation, row) {
                self.end_adaptation(step_size);
            }
            let mut firsts = HashMap::new();
            let cell = |(&value, column): (&f64, u32)| {
                Cell::new(value, *firsts.entry(value.to_bits()).or_insert(column), digits)
            };
            self.cells = row.iter().zip(0..).map(cell).collect();
        }
        for (column, &value) in row.iter().enumerate() {
            let twin = self.cells[column].twin;
            let source = if self.cells[twin as usize].bits == value.to_bits() { twin as usize } else { column };
            if self.cells[source].bits != value.to_bits() {
                self.cells[column] = Cell::new(value, twin, digits);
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

    /// Flushes, and waits for the disk.
    pub fn sync(&mut self) -> Result<(), FitError> {
        self.flush()?;
        self.file.sync_data().map_err(failed_to("write", &self.path))
    }
}

impl Cell {
    /// The shortest text that reads back as the value, and a comma. Whole numbers have no fraction.
    fn new(exact: f64, twin: u32, significant: Option<usize>) -> Self {
        let rounded = |count: usize| format!("{exact:.*e}", count - 1).parse().ok();
        let value = significant.filter(|_| f64::from(exact as i32) != exact).and_then(rounded).unwrap_or(exact);
        let (whole, mut digits, mut shortest) = (value as i32, itoa::Buffer::new(), zmij::Buffer::new());
        let number =
            if f64::from(whole).to_bits() == value.to_bits() { digits.format(whole) } else { shortest.format(value) };
        let mut text = [b','; CELL_BYTES];
        text[..number.len()].copy_from_slice(number.as_bytes());
        Self { bits: exact.to_bits(), twin, length: number.len() as u8 + 1, text }
    }
}
