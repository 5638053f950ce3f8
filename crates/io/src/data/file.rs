//! Opens a data file of any kind.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::scanner::{BYTE_ORDER_MARK, Scanner, scan};
use crate::{Data, DataError, Decimal, Table, json, rdump};

const MAX_FILE_GIBIBYTES: u64 = 2;
/// The start of a file, which shows its kind and holds a table's header.
const HEAD_BYTES: u64 = 1 << 20;

pub enum DataFile {
    /// JSON or an R dump, read whole.
    Variables(Data),
    /// Only its header has been read.
    Table(Table),
}

/// A fault in a data file. The message names the file and the place.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FileError {
    pub message: String,
    /// What to change.
    pub help: Option<String>,
}

impl FileError {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn unreadable(file: &str, cause: impl std::fmt::Display) -> Self {
        Self { message: format!("cannot read `{file}`: {cause}"), help: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Json,
    RDump,
    Delimited,
    Parquet,
}

impl DataFile {
    /// `is_wanted` recognises the headings of a table's header, which need not be its first row.
    pub fn open(path: &Path, is_wanted: &dyn Fn(&str) -> bool, decimal: Option<Decimal>) -> Result<Self, FileError> {
        let name = path.display().to_string();
        let unreadable = |cause: io::Error| FileError::unreadable(&name, cause);
        let mut rest = Bounded::open(path).map_err(unreadable)?;
        let mut head = Vec::new();
        rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).map_err(unreadable)?;
        if head.starts_with(BYTE_ORDER_MARK) {
            head.drain(..BYTE_ORDER_MARK.len());
        }
        let (format, read): (_, fn(&mut Scanner) -> _) = match kind(path, &head)? {
            Kind::Json => ("JSON data", json::read_variables),
            Kind::RDump => ("an R dump", rdump::read_variables),
            Kind::Parquet => return Table::parquet(name, rest.file, decimal).map(Self::Table),
            Kind::Delimited => return Table::delimited(name, head, rest, is_wanted, decimal).map(Self::Table),
        };
        let invalid =
            |error: DataError| FileError { message: format!("cannot read `{name}` as {format}: {error}"), help: None };
        scan(&mut Cursor::new(head).chain(rest), read)
            .map(|variables| Self::Variables(variables.into()))
            .map_err(invalid)
    }
}

impl Data {
    /// Reads a file of JSON or an R dump.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        match DataFile::open(path, &|_| true, None)? {
            DataFile::Variables(data) => Ok(data),
            DataFile::Table(table) => Err(FileError::unreadable(&table.file, "it is neither JSON nor an R dump")),
        }
    }
}

/// By the extension, or if that says nothing, as for a pipe, by the first line.
fn kind(path: &Path, head: &[u8]) -> Result<Kind, FileError> {
    let refuse = |cause, help| Err(FileError::unreadable(&path.display().to_string(), cause).help(help));
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let first_line = lines.find(|line| !line.is_empty() && !line.starts_with(b"#")).unwrap_or_default();
    Ok(match extension.as_str() {
        "parquet" | "pq" => Kind::Parquet,
        _ if head.starts_with(b"PAR1\x15") => Kind::Parquet,
        "xlsx" | "xls" | "xlsm" | "ods" | "numbers" => {
            return refuse("it is a workbook", "save the sheet as CSV UTF-8");
        }
        _ if head.trim_ascii().is_empty() && extension != "r" => {
            return refuse("it is empty", "save or export it again");
        }
        _ if head.iter().take(16).any(|&byte| byte == 0) => {
            return refuse("it is not UTF-8 text", "save it uncompressed, as CSV UTF-8, JSON or Parquet");
        }
        "json" => Kind::Json,
        "r" | "rdump" => Kind::RDump,
        "csv" | "tsv" => Kind::Delimited,
        _ if first_line.starts_with(b"{") => Kind::Json,
        _ if memchr::memmem::find(first_line, b"<-").is_some() => Kind::RDump,
        _ => Kind::Delimited,
    })
}

/// A file that fails once it passes the limit. A pipe has no length to check beforehand.
struct Bounded {
    file: File,
    bytes_read: u64,
}

impl Bounded {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        check_length(file.metadata()?.len())?;
        Ok(Self { file, bytes_read: 0 })
    }
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.bytes_read += length as u64;
        check_length(self.bytes_read).map(|()| length)
    }
}

fn check_length(bytes: u64) -> io::Result<()> {
    if bytes > MAX_FILE_GIBIBYTES << 30 {
        return Err(io::Error::other(format!("it is larger than the limit of {MAX_FILE_GIBIBYTES} GiB")));
    }
    Ok(())
}
