//! Writes data as JSON that reads back exactly.

use std::io::{self, BufWriter, Write};

use rayon::prelude::*;

use crate::Data;

const BLOCK_VALUES: usize = 1 << 12;
const BATCH_BLOCKS: usize = 32;

impl Data {
    /// One variable to a line, in alphabetical order, so that equal data gives equal bytes.
    pub fn write_json(&self, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        output.write_all(b"{")?;
        let arrays = self.variables.iter().filter_map(|(name, array)| Some((name, array.as_ref().ok()?)));
        for (position, (name, array)) in arrays.enumerate() {
            output.write_all(if position == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut output, name)?;
            output.write_all(b": ")?;
            write_array(&mut output, &array.dims, &array.values)?;
        }
        output.write_all(b"\n}\n")?;
        output.flush()
    }
}

/// A long array is formatted in blocks, several at once.
fn write_array(output: &mut impl Write, dims: &[usize], values: &[f64]) -> io::Result<()> {
    let Some((length, inner)) = dims.split_first().filter(|_| values.len() > BLOCK_VALUES) else {
        let mut text = Vec::new();
        format_array(&mut text, dims, values);
        return output.write_all(&text);
    };
    let entry = values.len() / length;
    let block = entry * (BLOCK_VALUES / entry).max(1);
    let format = |block: &[f64]| {
        let mut text = Vec::new();
        format_entries(&mut text, inner, block, entry);
        text
    };
    let batch = if entry > BLOCK_VALUES { entry } else { block * BATCH_BLOCKS };
    for (position, batch) in values.chunks(batch).enumerate() {
        output.write_all(if position == 0 { b"[" } else { b"," })?;
        if entry > BLOCK_VALUES {
            write_array(output, inner, batch)?;
        } else {
            output.write_all(&batch.par_chunks(block).map(format).collect::<Vec<_>>().join(&b','))?;
        }
    }
    output.write_all(b"]")
}

fn format_array(text: &mut Vec<u8>, dims: &[usize], values: &[f64]) {
    match (dims.split_first(), values) {
        (_, []) => text.extend(b"[]"),
        (None, &[value, ..]) => format_number(text, value),
        (Some((length, inner)), _) => {
            text.push(b'[');
            format_entries(text, inner, values, values.len() / length);
            text.push(b']');
        }
    }
}

/// Entries of `entry` values and of the shape `dims`, with commas between them.
fn format_entries(text: &mut Vec<u8>, dims: &[usize], values: &[f64], entry: usize) {
    for part in values.chunks(entry) {
        format_array(text, dims, part);
        text.push(b',');
    }
    text.pop();
}

fn format_number(text: &mut Vec<u8>, value: f64) {
    let (whole, mut digits, mut shortest) = (value as i32, itoa::Buffer::new(), zmij::Buffer::new());
    let number = match value {
        _ if f64::from(whole).to_bits() == value.to_bits() => digits.format(whole),
        _ if value.is_finite() => shortest.format_finite(value),
        f64::INFINITY => "\"Inf\"",
        f64::NEG_INFINITY => "\"-Inf\"",
        _ => "\"NaN\"",
    };
    text.extend_from_slice(number.as_bytes());
}
