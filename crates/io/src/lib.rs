//! Reads ppl's data files, and reads and writes fits. docs/fit-format.md specifies a fit.

mod csv;
mod data;
mod fit;
mod json;
mod labels;
mod new_fit;
mod rdump;
mod run;
mod scanner;
mod table;

pub use csv::{ChainWriter, SAMPLER_COLUMNS};
pub use data::{Array, Data, DataError, DataFile, FileError, MAX_VALUES, Malformed, Origin};
pub use fit::{Block, Fit, FitError};
pub use labels::Labels;
pub use new_fit::{Destination, Inputs, NewFit};
pub use run::{
    Declaration, FORMAT_VERSION, Method, NutsSettings, Outcome, Restart, Run, RunSettings, StoredSource, Timings,
    Tuning, Verdict,
};
pub use scanner::excerpt;
pub use table::{Cells, Column, Decimal, Label, Table, Wanted, label, split_list};
