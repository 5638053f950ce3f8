//! Reads one chain of Stan CSV.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use super::{ChainReader, Visit};
use crate::FitError;
use crate::error::failed_to;

/// Gives the number of rows.
pub fn scan<E: From<FitError>>(
    chain: &mut ChainReader,
    names: &[String],
    columns: Range<usize>,
    draws: usize,
    visit: Visit<E>,
) -> Result<usize, E> {
    let mut lines = Lines::open(&chain.path)?;
    lines.skip(1 + chain.skipped)?;
    let (mut values, mut rows) = (Vec::new(), 0);
    while !(chain.is_open_ended && rows == draws) {
        let Some(line) = lines.next()? else { break };
        let mut cursor = chain.cursors.get(rows).copied().unwrap_or_default();
        values.clear();
        if let Err(problem) = read_cells(line, &mut cursor, names, columns.clone(), &mut values) {
            return Err(FitError::damaged(&chain.path, format!("line {} {problem}", lines.number)).into());
        }
        if let Some(kept) = chain.cursors.get_mut(rows) {
            *kept = cursor;
        } else if columns.end < names.len() {
            chain.cursors.push(cursor);
        }
        visit(&values)?;
        rows += 1;
    }
    if lines.is_cut_short {
        return Err(FitError::damaged(&chain.path, format!("line {} is cut short", lines.number)).into());
    }
    Ok(rows)
}

fn read_cells(
    line: &[u8],
    cursor: &mut usize,
    names: &[String],
    columns: Range<usize>,
    values: &mut Vec<f64>,
) -> Result<(), String> {
    let miscount = || format!("has {} values for {} columns", line.split(|&byte| byte == b',').count(), names.len());
    for column in columns {
        let rest = line.get(*cursor..).ok_or_else(miscount)?;
        match fast_float2::parse_partial(rest) {
            Ok((value, length)) if rest.get(length).is_none_or(|&next| next == b',') => {
                values.push(value);
                *cursor += length + 1;
            }
            _ => return Err(format!("has no number for `{}`", names[column])),
        }
        if column + 1 == names.len() && *cursor <= line.len() {
            return Err(miscount());
        }
    }
    Ok(())
}

/// The whole lines of a chain's file that are neither comments nor blank.
pub struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    line: Vec<u8>,
    number: usize,
    /// The bytes read so far.
    pub offset: u64,
    /// The first value of each `name = value` in the comments so far.
    pub settings: HashMap<String, String>,
    is_cut_short: bool,
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path) -> Result<Self, FitError> {
        let reader = BufReader::with_capacity(1 << 16, File::open(path).map_err(failed_to("read", path))?);
        Ok(Self { path, reader, line: Vec::new(), number: 0, offset: 0, settings: HashMap::new(), is_cut_short: false })
    }

    pub fn header(&mut self) -> Result<Vec<String>, FitError> {
        Ok(String::from_utf8_lossy(self.next()?.unwrap_or_default()).split(',').map(String::from).collect())
    }

    /// Passes over at most `count` lines, and says how many there were.
    pub fn skip(&mut self, count: usize) -> Result<usize, FitError> {
        let mut skipped = 0;
        while skipped < count && self.next()?.is_some() {
            skipped += 1;
        }
        Ok(skipped)
    }

    fn next(&mut self) -> Result<Option<&[u8]>, FitError> {
        loop {
            self.line.clear();
            if self.reader.read_until(b'\n', &mut self.line).map_err(failed_to("read", self.path))? == 0 {
                return Ok(None);
            }
            self.number += 1;
            self.offset += self.line.len() as u64;
            if let Some(comment) = self.line.strip_prefix(b"#") {
                if let Some((name, value)) = String::from_utf8_lossy(comment).split_once('=') {
                    self.settings.entry(name.trim().into()).or_insert(value.replace("(Default)", "").trim().into());
                }
            } else if !self.line.trim_ascii().is_empty() {
                self.is_cut_short = !self.line.ends_with(b"\n");
                return Ok((!self.is_cut_short).then(|| self.line.trim_ascii()));
            }
        }
    }
}
