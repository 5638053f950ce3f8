//! One chain as Parquet: a required double column for each column of the draws.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{Compression, Repetition, Type as Physical};
use parquet::column::reader::ColumnReader;
use parquet::data_type::DoubleType;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::{ChainReader, Visit};
use crate::FitError;
use crate::error::failed_to;

/// The values in a row group, which is held whole.
const GROUP_VALUES: usize = 8 << 20;

/// Copies a chain to `path`. A `durable` copy waits for the disk.
pub fn write(
    path: &Path,
    source: &mut ChainReader,
    names: &[String],
    draws: usize,
    durable: bool,
) -> Result<(), FitError> {
    let failed = |error| failed_to("write", path)(io_error(error));
    let file = File::create(path).map_err(failed_to("create", path))?;
    let mut writer = new_writer(file, names).map_err(failed)?;
    let mut rows = Vec::new();
    source.scan(names, 0..names.len(), draws, &mut |row| {
        rows.extend_from_slice(row);
        if rows.len() >= GROUP_VALUES {
            write_group(&mut writer, &mut rows, names.len()).map_err(failed)
        } else {
            Ok(())
        }
    })?;
    if !rows.is_empty() {
        write_group(&mut writer, &mut rows, names.len()).map_err(failed)?;
    }
    writer.finish().map_err(failed)?;
    if durable { writer.inner().sync_data().map_err(failed_to("write", path)) } else { Ok(()) }
}

fn new_writer(file: File, names: &[String]) -> Result<SerializedFileWriter<File>, ParquetError> {
    let field = |name: &String| {
        Type::primitive_type_builder(name, Physical::DOUBLE).with_repetition(Repetition::REQUIRED).build().map(Arc::new)
    };
    let schema = Type::group_type_builder("draws").with_fields(names.iter().map(field).collect::<Result<_, _>>()?);
    // Draws seldom repeat, and their order says nothing of their range.
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    SerializedFileWriter::new(file, schema.build()?.into(), properties.build().into())
}

fn write_group(writer: &mut SerializedFileWriter<File>, rows: &mut Vec<f64>, width: usize) -> Result<(), ParquetError> {
    let (mut group, mut column) = (writer.next_row_group()?, 0);
    while let Some(mut output) = group.next_column()? {
        let values: Vec<f64> = rows[column..].iter().step_by(width).copied().collect();
        output.typed::<DoubleType>().write_batch(&values, None, None)?;
        output.close()?;
        column += 1;
    }
    rows.clear();
    group.close().map(drop)
}

pub fn header(path: &Path) -> Result<Vec<String>, FitError> {
    let reader = open(path)?;
    Ok(reader.metadata().file_metadata().schema_descr().columns().iter().map(|column| column.name().into()).collect())
}

/// Gives the number of rows.
pub fn scan<E: From<FitError>>(path: &Path, columns: Range<usize>, visit: Visit<E>) -> Result<usize, E> {
    let (reader, mut total, mut row) = (open(path)?, 0, Vec::new());
    for group in 0..reader.num_row_groups() {
        let table =
            read_group(&reader, group, columns.clone()).map_err(|error| FitError::damaged(path, error.to_string()))?;
        for place in 0..table[0].len() {
            row.clear();
            row.extend(table.iter().map(|column| column[place]));
            visit(&row)?;
        }
        total += table[0].len();
    }
    Ok(total)
}

fn read_group(reader: &impl FileReader, group: usize, columns: Range<usize>) -> Result<Vec<Vec<f64>>, ParquetError> {
    let group = reader.get_row_group(group)?;
    let read = |column| {
        let (mut values, mut levels, rows) = (Vec::new(), Vec::new(), group.metadata().num_rows());
        if let ColumnReader::DoubleColumnReader(mut reader) = group.get_column_reader(column)? {
            reader.read_records(usize::MAX, Some(&mut levels), None, &mut values)?;
        }
        let name = group.metadata().column(column).column_descr().name();
        let is_whole = values.len() as i64 == rows;
        is_whole.then_some(values).ok_or_else(|| ParquetError::General(format!("`{name}` is not {rows} doubles")))
    };
    columns.map(read).collect()
}

fn open(path: &Path) -> Result<SerializedFileReader<File>, FitError> {
    let file = File::open(path).map_err(failed_to("read", path))?;
    SerializedFileReader::new(file).map_err(|error| FitError::damaged(path, error.to_string()))
}

fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        error => io::Error::other(error),
    }
}
