//! Reads ppl's data files, and reads and writes fits. docs/fit-format.md specifies a fit.

mod approximation;
mod chain;
mod cmdstan;
mod data;
mod error;
mod fit;
mod folder;
mod json;
mod labels;
mod new_fit;
mod rdump;
mod run;
mod scanner;
mod table;

pub use approximation::{Approximation, Objective, Optimum};
pub use chain::{ChainWriter, SAMPLER_COLUMNS};
pub use cmdstan::{CMDSTAN_VERSION, CmdStanConfig};
pub use data::{Array, Data, DataError, DataFile, FileError, MAX_VALUES, Malformed, Origin};
pub use error::FitError;
pub use fit::{Block, Fit, stays_inside};
pub use folder::Destination;
pub use labels::Labels;
pub use new_fit::{Inputs, NewFit, place_sources};
pub use run::{
    Declaration, FORMAT_VERSION, Format, MAX_CHAINS, Method, NutsSettings, Outcome, Restart, Run, RunSettings,
    Shortfall, StoredSource, Timings, Tuning, Verdict,
};
pub use scanner::excerpt;
pub use table::{Cells, Column, Decimal, Label, Table, Wanted, label, split_list};
