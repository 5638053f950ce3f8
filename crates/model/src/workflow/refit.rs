//! The model with some observations left out.

use ppl_factors::{Accounts, Class, rewrite};
use ppl_ir::Global;
use ppl_lower::{Form, Lowered};

use super::Factored;
use crate::engine::Engine;
use crate::origins::Origins;
use crate::{Error, Model, Program, with_deep_stack};

pub struct Refitter {
    program: Program,
    lowered: Lowered,
    globals: Vec<Global>,
    accounts: Accounts,
}

impl Factored {
    pub fn refitter(&self) -> Result<Refitter, Error> {
        with_deep_stack(|| {
            let (program, seed) = (self.saved.program.without_generated_quantities(), self.saved.seed);
            let position = program.compile(self.saved.data(), seed)?.unconstrain_rows()?(&self.point)?;
            let lowered = program.lower_as(Form::Labelled)?;
            let globals = program.load(&lowered, self.saved.data(), seed)?;
            let accounts = Accounts::find(&lowered, &globals, seed, &position);
            let accounts = accounts.map_err(|report| Error::from_report(program.sources(), report))?;
            let elements = |accounts: &Accounts| Vec::from_iter(accounts.observations.iter().map(|it| it.element));
            if elements(&accounts) != elements(&self.accounts) {
                let problem = ppl_grammar::Diagnostic::new("the observations cannot be told apart for a refit");
                return Err(Error::new(program.sources(), problem));
            }
            Ok(Refitter { program, lowered, globals, accounts })
        })
    }
}

impl Refitter {
    /// The model has no generated quantities. Its terms for these observations cancel when it is specialised.
    pub fn without(&self, is_left_out: impl Fn(usize) -> bool) -> Result<Model, Error> {
        let terms = self
            .accounts
            .terms
            .iter()
            .filter(|term| matches!(term.class, Class::Observation(it) if is_left_out(it as usize)));
        let changes = Vec::from_iter(terms.map(|term| (term.place, -term.coefficient)));
        with_deep_stack(|| {
            let mut globals = self.globals.clone();
            let lowered = rewrite::reweighted(&self.lowered, &self.accounts, &changes, &mut globals);
            crate::verify(&lowered.module, "reweighted");
            let engine =
                Engine::new(&lowered, &globals, None).map_err(|fault| Error::new(self.program.sources(), fault))?;
            Model::new(&self.program, lowered, globals, Origins(Default::default()), engine, Vec::new())
        })
    }
}
