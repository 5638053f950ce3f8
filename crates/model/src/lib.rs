//! The ppl compiler as a library: from source and data to a native gradient.
//!
//! ```
#![doc = include_str!("../examples/fit.rs")]
//! ```

mod batches;
mod coordinates;
mod data;
mod engine;
mod error;
mod listing;
mod model;
mod objective;
mod origins;
mod profile;
mod quantities;
mod terms;
mod transform;
mod unconstrain;
mod variable;
mod warnings;
pub mod workflow;

use std::path::Path;
use std::sync::Arc;

pub use ppl_bind::{Levels, Request};
pub use ppl_check::{Lint, graph};
use ppl_check::{Reviewed, tree};
pub use ppl_grammar::limits::SOURCE_BYTES;
pub use ppl_grammar::{Diagnostic, Label, SourceFile, Sources, Span};
use ppl_io::Data;
use ppl_ir::{Global, Module};
use ppl_lower::{Form, Lowered};

use crate::batches::Batches;
pub use crate::coordinates::Parameter;
use crate::engine::Engine;
pub use crate::error::Error;
pub use crate::model::{Evaluator, Model};
pub use crate::objective::Objective;
use crate::origins::Origins;
pub use crate::terms::Terms;
pub use crate::variable::{Kind, Variable};

pub use crate::profile::{Obstacle, Profile, StatementProfile, Treatment};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub objective: Objective,
    /// Also compiles the density for minibatches of about this many observations.
    pub batch_size: Option<usize>,
}

/// A program that has passed the checker.
#[derive(Clone)]
pub struct Program {
    sources: Arc<Sources>,
    tree: Arc<tree::Program>,
}

impl Program {
    pub fn check(path: &Path, text: String) -> Result<Program, Error> {
        Self::checked(with_deep_stack(|| ppl_check::check(path, text)))
    }

    fn checked((sources, outcome): (Sources, Result<tree::Program, Vec<Diagnostic>>)) -> Result<Program, Error> {
        let sources = Arc::new(sources);
        match outcome {
            Ok(tree) => Ok(Program { sources, tree: Arc::new(tree) }),
            Err(diagnostics) => Err(Error { sources, diagnostics }),
        }
    }

    /// The same as [`Self::check`], with the warnings of every [`Lint`] in the order of the source.
    pub fn review(path: &Path, text: String) -> Result<(Program, Vec<Diagnostic>), Error> {
        with_deep_stack(|| {
            let (sources, outcome) = ppl_check::review(path, text);
            let sources = Arc::new(sources);
            let Reviewed { program: tree, mut warnings } =
                outcome.map_err(|diagnostics| Error { sources: sources.clone(), diagnostics })?;
            warnings.extend(warnings::find(&tree, &sources));
            warnings.sort_by_key(Diagnostic::start);
            Ok((Program { sources, tree: Arc::new(tree) }, warnings))
        })
    }

    pub fn sources(&self) -> &Arc<Sources> {
        &self.sources
    }

    pub fn graph(&self) -> graph::Graph {
        with_deep_stack(|| graph::Graph::of(&self.tree, &self.sources))
    }

    /// Reads data files, and binds the columns of tables to the declarations.
    pub fn bind(&self, request: &Request) -> Result<Data, Error> {
        with_deep_stack(|| ppl_bind::bind(&self.tree, request)).map_err(|fault| Error::new(&self.sources, fault))
    }

    /// Checks the data against its declarations, and runs the transformed data.
    pub fn check_data(&self, data: Data, seed: u64) -> Result<(), Error> {
        with_deep_stack(|| self.load(&self.lower()?, data, seed).map(drop))
    }

    /// `seed` is for the draws in transformed data.
    pub fn compile(&self, data: Data, seed: u64) -> Result<Model, Error> {
        self.compile_with(data, seed, Options::default())
    }

    pub fn compile_with(&self, data: Data, seed: u64, options: Options) -> Result<Model, Error> {
        with_deep_stack(|| {
            let (mut lowered, origins) = (self.lower()?, Origins(data.origins.clone()));
            let globals = self.load(&lowered, data, seed)?;
            let failed = |fault| Error::new(&self.sources, fault);
            let terms = options.objective.apply(&mut lowered, &globals).map_err(failed)?;
            let batches = options.batch_size.map(|size| Batches { size, seed });
            if batches.is_some() {
                Terms::find(&lowered, &globals)
                    .require_observations("there is nothing to take in batches")
                    .map_err(failed)?;
            }
            let engine = Engine::new(&lowered, &globals, batches).map_err(failed)?;
            let warnings = warnings::find(&self.tree, &self.sources);
            let mut model = Model::new(self, lowered, globals, origins, engine, warnings)?;
            model.terms = terms;
            Ok(model)
        })
    }

    /// The program as it stands after `stage`. The stages after [`Stage::Ir`] need the data, if it declares any.
    pub fn emit(&self, stage: Stage, data: Option<Data>) -> Result<String, Error> {
        with_deep_stack(|| match stage {
            Stage::Checked => Ok(listing::list(&self.tree)),
            Stage::Ir => Ok(self.lower()?.module.to_string()),
            Stage::Specialised | Stage::Gradient | Stage::Native => {
                let lowered = self.lower()?;
                let globals = self.load(&lowered, data.unwrap_or_default(), 0)?;
                Ok(engine::emit(stage, &lowered, &globals))
            }
        })
    }

    fn lower(&self) -> Result<Lowered, Error> {
        self.lower_as(Form::Fitting)
    }

    fn lower_as(&self, form: Form) -> Result<Lowered, Error> {
        let lowered =
            ppl_lower::lower(&self.tree, &self.sources, form).map_err(|fault| Error::new(&self.sources, fault))?;
        verify(&lowered.module, "lower");
        Ok(lowered)
    }

    fn load(&self, lowered: &Lowered, data: Data, seed: u64) -> Result<Vec<Global>, Error> {
        let origins = Origins(data.origins.clone());
        data::read(lowered, data)
            .and_then(|globals| transform::transform_data(lowered, globals, seed))
            .map_err(|report| origins.locate(Error::from_report(&self.sources, report)))
    }
}

/// The model laid out in the standard style. Only its white space changes.
pub fn format(path: &Path, text: &str) -> Result<String, Error> {
    let mut sources = Sources::default();
    let outcome = with_deep_stack(|| ppl_grammar::format(&mut sources, path, text));
    outcome.map_err(|diagnostic| Error::new(&Arc::new(sources), diagnostic))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Checked,
    Ir,
    Specialised,
    Gradient,
    Native,
}

impl Stage {
    pub const ALL: [Stage; 5] = [Stage::Checked, Stage::Ir, Stage::Specialised, Stage::Gradient, Stage::Native];

    pub fn name(self) -> &'static str {
        match self {
            Stage::Checked => "checked",
            Stage::Ir => "ir",
            Stage::Specialised => "specialised",
            Stage::Gradient => "gradient",
            Stage::Native => "native",
        }
    }
}

fn verify(module: &Module, pass: &str) {
    if cfg!(debug_assertions)
        && let Err(why) = ppl_ir::verify(module)
    {
        panic!("`{pass}` broke the IR: {why}");
    }
}

/// The passes recurse as deeply as a model is nested, and the interpreter as deeply as it calls.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    const STACK_BYTES: usize = 256 << 20;
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        worker.expect("the system can start a thread").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
