//! Parquet tables, read a column at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use super::column::{Builder, Fault};
use super::numbers::Numbers;
use crate::{FileError, MAX_VALUES};

const BATCH_ROWS: usize = 1 << 13;
/// The days from 1970 within which a date has a year of four digits.
const DATES: std::ops::RangeInclusive<i32> = -719_162..=2_932_896;

pub(super) struct Parquet {
    reader: SerializedFileReader<File>,
    /// For each heading, its first column of values. A list or a record may have several.
    leaves: Vec<usize>,
}

impl Parquet {
    pub fn open(file: &str, source: File) -> Result<(Self, Vec<String>), FileError> {
        let reader = guarded(file, || SerializedFileReader::new(source))?;
        let schema = reader.metadata().file_metadata().schema_descr();
        let mut leaves: Vec<usize> = (0..schema.num_columns()).collect();
        leaves.dedup_by_key(|leaf| schema.get_column_root_idx(*leaf));
        let headings = leaves.iter().map(|&leaf| schema.get_column_root(leaf).name().trim().into()).collect();
        Ok((Self { reader, leaves }, headings))
    }

    /// Gives the number of each row.
    pub fn read(self, file: &str, builders: &mut [Builder], numbers: &mut Numbers) -> Result<Vec<u32>, FileError> {
        let groups = self.reader.metadata().row_groups();
        let rows = groups.iter().fold(0usize, |rows, group| rows.saturating_add(group.num_rows() as usize));
        if rows.saturating_mul(builders.len().max(1)) > MAX_VALUES {
            return Err(FileError::unreadable(file, format!("its {rows} rows pass the limit of {MAX_VALUES} values")));
        }
        for builder in builders {
            guarded(file, || self.read_column(builder, numbers))?;
        }
        Ok((1..=rows as u32).collect())
    }

    fn read_column(&self, builder: &mut Builder, numbers: &mut Numbers) -> Result<(), ParquetError> {
        let leaf = self.leaves[builder.wanted.column];
        let column = self.reader.metadata().file_metadata().schema_descr().column(leaf);
        if let Some(held) = unsupported(&column) {
            builder.spoil(Fault::Type(held));
            return Ok(());
        }
        for number in 0..self.reader.num_row_groups() {
            let group = self.reader.get_row_group(number)?;
            let mut chunk = Chunk { builder, numbers, column: &column, rows: group.metadata().num_rows() as usize };
            let place = group.metadata().column(leaf);
            if place.dictionary_page_offset().unwrap_or(place.data_page_offset()) < 0 || place.compressed_size() < 0 {
                return Err(ParquetError::General(format!("column `{}` has no place in the file", column.name())));
            }
            let is_unsigned = matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
            match group.get_column_reader(leaf)? {
                ColumnReader::BoolColumnReader(reader) => {
                    chunk.read(reader, |chunk, &value| chunk.text(if value { b"TRUE" } else { b"FALSE" }))
                }
                ColumnReader::Int32ColumnReader(reader) => chunk.read(reader, |chunk, &value| match value {
                    _ if is_unsigned => chunk.integer((value as u32).into()),
                    _ if chunk.column.converted_type() == ConvertedType::DATE => chunk.date(value),
                    _ => chunk.integer(value.into()),
                }),
                ColumnReader::Int64ColumnReader(reader) => chunk.read(reader, |chunk, &value| {
                    chunk.integer(if is_unsigned { (value as u64).into() } else { value.into() })
                }),
                ColumnReader::FloatColumnReader(reader) => chunk.read(reader, |chunk, &value| chunk.real(value.into())),
                ColumnReader::DoubleColumnReader(reader) => chunk.read(reader, |chunk, &value| chunk.real(value)),
                ColumnReader::ByteArrayColumnReader(reader) => {
                    chunk.read(reader, |chunk, value| chunk.bytes(value.data()))
                }
                ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                    chunk.read(reader, |chunk, value| chunk.bytes(value.data()))
                }
                ColumnReader::Int96ColumnReader(_) => unreachable!("timestamps are refused above"),
            }?;
        }
        Ok(())
    }
}

/// The library panics on some damaged pages.
fn guarded<T>(file: &str, read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, FileError> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or(Err(ParquetError::General("it is damaged".into())));
    outcome.map_err(|cause| FileError::unreadable(file, cause))
}

fn unsupported(column: &ColumnDescriptor) -> Option<&'static str> {
    use ConvertedType::{DECIMAL, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS};
    use parquet::basic::Type::{FIXED_LEN_BYTE_ARRAY, INT96};
    match (column.physical_type(), column.logical_type_ref(), column.converted_type()) {
        _ if column.max_rep_level() > 0 || column.path().parts().len() > 1 => Some("lists or records"),
        (INT96, _, _)
        | (_, Some(LogicalType::Time { .. } | LogicalType::Timestamp { .. }), _)
        | (_, _, TIME_MILLIS | TIME_MICROS | TIMESTAMP_MILLIS | TIMESTAMP_MICROS) => Some("times"),
        (FIXED_LEN_BYTE_ARRAY, _, converted) if converted != DECIMAL => Some("binary values or 16-bit floats"),
        _ => None,
    }
}

/// The part of a column that one row group holds.
struct Chunk<'a> {
    builder: &'a mut Builder,
    numbers: &'a mut Numbers,
    column: &'a ColumnDescriptor,
    rows: usize,
}

impl Chunk<'_> {
    fn read<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        push: impl Fn(&mut Self, &T::T),
    ) -> Result<(), ParquetError> {
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        while self.rows > 0 {
            values.clear();
            levels.clear();
            let (rows, ..) = reader.read_records(self.rows.min(BATCH_ROWS), Some(&mut levels), None, &mut values)?;
            if rows == 0 {
                return Err(ParquetError::EOF(format!("column `{}` ends early", self.column.name())));
            }
            let first_null = levels.iter().position(|&level| level == 0);
            values.iter().take(first_null.unwrap_or(rows)).for_each(|value| push(self, value));
            first_null.iter().for_each(|_| self.builder.spoil(Fault::Empty));
            self.rows -= rows;
        }
        Ok(())
    }

    fn real(&mut self, value: f64) {
        self.builder.push_number(value, self.numbers);
    }

    /// An ID may have more digits than a real holds.
    fn integer(&mut self, value: i128) {
        match self.column.type_scale() {
            scale @ 1.. => self.real(format!("{value}e-{scale}").parse().expect("it is written as a number")),
            _ if self.builder.wanted.as_labels => self.text(itoa::Buffer::new().format(value).as_bytes()),
            _ => self.real(value as f64),
        }
    }

    fn date(&mut self, days: i32) {
        if DATES.contains(&days) {
            self.text(Field::Date(days).to_string().as_bytes());
        } else {
            self.builder.spoil(Fault::Type("dates outside the years 1 to 9999"));
        }
    }

    /// Text, or the digits of a decimal as a signed big-endian integer.
    fn bytes(&mut self, bytes: &[u8]) {
        match bytes {
            _ if self.column.converted_type() != ConvertedType::DECIMAL => self.text(bytes),
            [first, rest @ ..] if rest.len() < size_of::<i128>() => {
                self.integer(rest.iter().fold((*first as i8).into(), |value, &byte| value << 8 | i128::from(byte)));
            }
            _ => self.builder.spoil(Fault::Type("decimals of more than 38 digits")),
        }
    }

    fn text(&mut self, text: &[u8]) {
        self.builder.push(text, self.numbers);
    }
}
