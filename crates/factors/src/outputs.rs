//! What the transformed parameters and generated quantities are made from.

use ppl_ir::{Global, Report};
use ppl_lower::Lowered;

use crate::Summary;
use crate::follow::{Run, Watch, follow};

pub struct Outputs {
    /// As in the accounts, but for the outputs in place of the log density.
    pub summaries: Vec<Summary>,
    /// Whether each column of a draw, and each constant, depends on a watched constant.
    pub columns: Vec<bool>,
    pub constants: Vec<bool>,
}

impl Outputs {
    /// `watched` has an entry for each constant, and `width` counts the columns.
    pub fn follow(
        (lowered, globals, seed): (&Lowered, &[Global], u64),
        position: &[f64],
        watched: &[bool],
        width: usize,
    ) -> Result<Self, Report> {
        let run = Run { lowered, globals, seed, position, entry: (lowered.outputs, width) };
        let ledger = follow(&run, Watch::Outcomes(watched), &mut Default::default())?;
        let (columns, constants) = ledger.dependents;
        Ok(Self { summaries: ledger.summaries, columns, constants })
    }
}
