//! Writes data as JSON that reads back exactly.

use std::io::{self, BufWriter, Write};

use crate::Data;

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

fn write_array(output: &mut impl Write, dims: &[usize], values: &[f64]) -> io::Result<()> {
    let (length, inner) = match (dims.split_first(), values) {
        (_, []) => return output.write_all(b"[]"),
        (None, &[value, ..]) => return write_number(output, value),
        (Some(split), _) => split,
    };
    for (position, part) in values.chunks(values.len() / length).enumerate() {
        output.write_all(if position == 0 { b"[" } else { b"," })?;
        write_array(output, inner, part)?;
    }
    output.write_all(b"]")
}

fn write_number(output: &mut impl Write, value: f64) -> io::Result<()> {
    let (whole, mut digits, mut shortest) = (value as i32, itoa::Buffer::new(), zmij::Buffer::new());
    let text = match value {
        _ if f64::from(whole).to_bits() == value.to_bits() => digits.format(whole),
        _ if value.is_finite() => shortest.format_finite(value),
        f64::INFINITY => "\"Inf\"",
        f64::NEG_INFINITY => "\"-Inf\"",
        _ => "\"NaN\"",
    };
    output.write_all(text.as_bytes())
}
