//! Makes the minibatches of a plan, or says why it has none.

use ppl_grammar::{Diagnostic, Span};
use ppl_ir::plan::Plan;
use ppl_math::Rng;
use ppl_specialise::Dependence;
use rand::SeedableRng;
use rand::seq::SliceRandom;

const ADVICE: &str = "fit it without --batch-size";

#[derive(Clone, Copy)]
pub struct Batches {
    pub size: usize,
    pub seed: u64,
}

impl Batches {
    /// `None` if the whole plan costs no more than a batch would.
    pub fn of(self, plan: &Plan) -> Result<Option<Plan>, Diagnostic> {
        // Kernels of one length get one order, which keeps the terms of an observation together where it can.
        let shuffled = |rows| {
            let mut order = Vec::from_iter(0..rows);
            order.shuffle(&mut Rng::seed_from_u64(self.seed));
            order
        };
        ppl_specialise::batched(plan, self.size, shuffled).map_err(|(dependence, span)| {
            let why = match dependence {
                Dependence::Recurrence => "each row here depends on earlier ones",
                Dependence::Matrix => "one matrix operation here ties all the rows together",
                Dependence::Combined => "the rows here are combined before they enter the density",
                Dependence::AsWritten => "this runs as written, so its rows cannot be told apart",
            };
            Diagnostic::new(format!("the model has no independent observations to take in batches: {why}"))
                .at(Span { start: span.start, end: span.end }, "")
                .help(ADVICE)
        })
    }

    pub fn unspecialised() -> Diagnostic {
        Diagnostic::new("the model has no independent observations to take in batches: all of it runs as written")
            .help(format!("`ppl profile` says why. Or {ADVICE}"))
    }
}
