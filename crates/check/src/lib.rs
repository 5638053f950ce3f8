//! Names, types, overloads and block rules of the ppl language.
//!
//! A method that returns `None` has reported why, so its callers stay silent and one mistake gives one error.

mod builtins;
mod calls;
pub mod catalogue;
mod complex;
mod declarations;
mod error;
mod expressions;
mod functions;
pub mod graph;
mod library;
mod lints;
mod operators;
mod scope;
mod signature;
mod solvers;
mod statements;
pub mod tree;
mod tuples;
mod types;
mod walk;
mod workflow;

use std::path::Path;
use std::rc::Rc;

use ppl_grammar::ast::{self, Block};
use ppl_grammar::{Diagnostic, Sources, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Fault;
use crate::library::Library;
pub use crate::lints::Lint;
use crate::scope::{Context, Scope};
use crate::signature::Signature;
pub use crate::walk::declarations;
pub use crate::workflow::{REPLICA_SUFFIX, check_for_workflow};

/// The most errors that one run reports.
pub const ERROR_LIMIT: usize = 30;

/// The most dimensions that an array may have.
pub const DIMENSION_LIMIT: usize = 32;

/// The most members that a tuple may have, counting those of the tuples within it.
pub const MEMBER_LIMIT: usize = 256;

/// The most functions that a model may define with one name.
pub const OVERLOAD_LIMIT: usize = 100;

/// Parses and checks a model. It is the first of the sources; the included and library files follow.
///
/// This recurses as deeply as the model is nested, up to [`ppl_grammar::limits::NESTING`], so it needs a large stack.
pub fn check(path: &Path, text: String) -> (Sources, Result<tree::Program, Vec<Diagnostic>>) {
    let mut checker = Checker::default();
    let result = checker.model(path, text).map(|_| checker.program);
    (checker.sources, result)
}

/// The same as [`check`], and a valid model comes with the warnings of the lints.
pub fn review(path: &Path, text: String) -> (Sources, Result<Reviewed, Vec<Diagnostic>>) {
    let mut checker = Checker::default();
    let result = checker.model(path, text).map(|syntax| {
        let warnings = lints::find(&syntax, &checker.program, &checker.sources, &checker.int_divisions);
        Reviewed { program: checker.program, warnings }
    });
    (checker.sources, result)
}

pub struct Reviewed {
    pub program: tree::Program,
    pub warnings: Vec<Diagnostic>,
}

/// Checks every function of the standard library.
pub fn check_library() -> (Sources, Vec<Diagnostic>) {
    let mut checker = Checker::default();
    checker.reach_whole_library();
    checker.reached_library_bodies();
    (checker.sources, checker.diagnostics)
}

#[derive(Default)]
struct Checker {
    sources: Sources,
    program: tree::Program,
    diagnostics: Vec<Diagnostic>,
    context: Context,
    scope: Scope,
    user_functions: FxHashMap<String, Vec<Rc<Signature>>>,
    library: Library,
    /// Functions that are unknown or whose signatures are at fault, and that have been reported once.
    faulty_functions: FxHashSet<String>,
    /// How much longer the source would be with one name in each declaration.
    repeated_bytes: usize,
    /// Where the model has `/` between two ints.
    int_divisions: Vec<Span>,
}

impl Checker {
    fn model(&mut self, path: &Path, text: String) -> Result<ast::Program, Vec<Diagnostic>> {
        self.model_with(path, text, |_| {})
    }

    /// `after_blocks` runs while the top-level variables are still in scope.
    fn model_with(
        &mut self,
        path: &Path,
        text: String,
        after_blocks: impl FnOnce(&mut Self),
    ) -> Result<ast::Program, Vec<Diagnostic>> {
        let syntax = ppl_grammar::parse(&mut self.sources, path, text).map_err(|error| vec![error.code("syntax")])?;
        self.blocks(&syntax);
        after_blocks(self);
        self.reached_library_bodies();
        self.diagnostics.sort_by_key(Diagnostic::start);
        if self.diagnostics.is_empty() { Ok(syntax) } else { Err(std::mem::take(&mut self.diagnostics)) }
    }

    fn blocks(&mut self, program: &ast::Program) {
        self.user_definitions(&program.functions);
        for (block, body) in &program.blocks {
            self.context = Context::in_block(*block);
            let body = match block {
                Block::Model => self.nested(body),
                _ => self.statements(body),
            };
            *match block {
                Block::Data => &mut self.program.data,
                Block::TransformedData => &mut self.program.transformed_data,
                Block::Parameters => &mut self.program.parameters,
                Block::TransformedParameters => &mut self.program.transformed_parameters,
                Block::Model => &mut self.program.model,
                Block::GeneratedQuantities => &mut self.program.generated_quantities,
                Block::Functions => unreachable!("functions are parsed apart"),
            } = body;
        }
    }

    fn report(&mut self, span: Span, fault: Fault) {
        if !self.has_enough_errors() {
            self.diagnostics.push(fault.diagnostic(span).code("semantics"));
        }
    }

    fn fail<T>(&mut self, span: Span, fault: Fault) -> Option<T> {
        self.report(span, fault);
        None
    }

    fn has_enough_errors(&self) -> bool {
        self.diagnostics.len() >= ERROR_LIMIT && !self.context.in_library
    }

    /// Checks every item, even after one has failed.
    fn all<'a, A: 'a, B>(
        &mut self,
        items: impl IntoIterator<Item = &'a A>,
        mut check: impl FnMut(&mut Self, &'a A) -> Option<B>,
    ) -> Option<Vec<B>> {
        let checked: Vec<_> = items.into_iter().map(|item| check(self, item)).collect();
        checked.into_iter().collect()
    }

    fn optional<A, B>(&mut self, item: Option<A>, check: impl FnOnce(&mut Self, A) -> Option<B>) -> Option<Option<B>> {
        item.map_or(Some(None), |item| check(self, item).map(Some))
    }
}
