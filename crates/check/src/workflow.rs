//! What the commands on a fit add to a program: the companions of its densities, and a query.

use std::path::Path;

use ppl_grammar::ast::{Block, Name};
use ppl_grammar::{Diagnostic, Sources, Span};

use crate::Checker;
use crate::calls::cheapest;
use crate::scope::{Context, Role};
use crate::signature::{Origin, Suffix};
use crate::tree::{Callee, Companions, FunctionId, Mapping, Program, Query, Type};
use crate::walk::declarations;

/// In a query, `y_rep` is the prediction of the data variable `y`, unless the model has that name.
pub const REPLICA_SUFFIX: &str = "_rep";

/// The same as [`crate::check`], and fills in the program's `companions`, and its `query` if one is given.
pub fn check_for_workflow(
    path: &Path,
    text: String,
    query: Option<&str>,
) -> (Sources, Result<Program, Vec<Diagnostic>>) {
    let mut checker = Checker::default();
    let result = checker.model_with(path, text, |checker| query.into_iter().for_each(|query| checker.query(query)));
    if result.is_ok() {
        checker.find_companions();
    }
    (checker.sources, result.map(|_| checker.program))
}

impl Checker {
    fn query(&mut self, text: &str) {
        let syntax = match ppl_grammar::parse_expressions(&mut self.sources, Path::new("query"), text.to_owned()) {
            Ok(syntax) => syntax,
            Err(error) => return self.diagnostics.push(error.code("syntax")),
        };
        self.context = Context::in_block(Block::GeneratedQuantities);
        let mut replicas = Vec::new();
        for original in Vec::from_iter(declarations(&self.program.data).map(|(it, _)| it.variable)) {
            let variable = self.program.variables[original.0 as usize].clone();
            let name = Name { text: variable.name + REPLICA_SUFFIX, span: Span::default() };
            if variable.whole.is_none() && self.binding(&name.text).is_none() {
                replicas.extend(self.declare(&name, Some(variable.ty), Role::Declared).map(|it| (it, original)));
            }
        }
        self.scope.used.clear();
        let is_plain = |ty: &Type| !ty.has_parts();
        let expressions = self.all(&syntax, |checker, it| checker.expect(it, "a query", "ints or reals", is_plain));
        replicas.retain(|(replica, _)| self.scope.used.contains(replica));
        let variables = self.scope.used.iter().copied().collect();
        self.program.query = expressions.map(|expressions| Query { expressions, variables, replicas });
    }

    fn find_companions(&mut self) {
        for id in 0..self.program.functions.len() {
            let function = &self.program.functions[id];
            let (stem, suffix) = Suffix::split(&function.name);
            if !matches!(suffix, Suffix::Lpdf | Suffix::Lpmf | Suffix::Lcdf | Suffix::Lccdf) {
                continue;
            }
            let formals = function.arguments.iter().map(|it| self.program.variables[it.variable.0 as usize].ty.clone());
            let (types, stem, is_library) = (Vec::from_iter(formals), stem.to_owned(), function.library);
            let Some((variate, arguments)) = types.split_first() else { continue };
            self.context.in_library = is_library;
            let mut find = |ending: &str, types: &[Type], axes: usize| {
                let mut overloads = self.overloads(&format!("{stem}{ending}"), types);
                overloads.retain(|signature| matches!(signature.origin, Origin::User(_)) != is_library);
                let (signature, fit) = cheapest(&overloads, types).pop()?;
                let is_plain = !types.iter().chain([&fit.result]).any(Type::has_parts);
                let fits = is_plain && fit.mapping == Mapping::Once && fit.result.axes() == axes;
                match fits.then(|| self.callee(signature))? {
                    Callee::Function(function) => Some(function),
                    _ => None,
                }
            };
            let companions = Companions {
                draw: find("_draw__", &types, variate.axes()).or_else(|| find("_rng", arguments, variate.axes())),
                mean: find("_mean__", arguments, variate.axes()),
                lcdf: find("_lcdf", &types, 0),
                lccdf: find("_lccdf", &types, 0),
            };
            self.program.companions.push((FunctionId(id as u32), companions));
        }
        self.reached_library_bodies();
    }
}
