//! Reads ppl's data files, and reads and writes fits. docs/fit-format.md specifies a fit.

mod csv;
mod data;
mod fit;
mod json;
mod new_fit;
mod run;

pub use csv::{ChainWriter, SAMPLER_COLUMNS};
pub use data::{Array, Data, DataError, Malformed};
pub use fit::{Block, Fit, FitError};
pub use new_fit::{Destination, Inputs, NewFit};
pub use run::{
    Declaration, FORMAT_VERSION, Method, NutsSettings, Outcome, Restart, Run, RunSettings, StoredSource, Timings,
    Tuning, Verdict,
};
