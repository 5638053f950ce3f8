//! The standard library, on demand: a name's overloads are parsed when it is first called,
//! and the body of one is checked only if it is chosen.

use std::path::Path;
use std::rc::Rc;

use ppl_grammar::{Span, ast};
use rustc_hash::FxHashMap;

use crate::error::Fault;
use crate::scope::{Context, Scope};
use crate::signature::{Origin, Signature};
use crate::tree::{Domain, FunctionId, Mapping, Type};
use crate::{Checker, builtins, calls};

#[derive(Default)]
pub struct Library {
    /// Where each file that has been used starts in the sources.
    file_starts: FxHashMap<usize, u32>,
    overloads: FxHashMap<(&'static str, bool), Vec<Rc<Signature>>>,
    parsed: Vec<Parsed>,
    /// Functions that have been reached, and whose bodies await checking.
    pending: Vec<(FunctionId, Rc<ast::Function>, Rc<Signature>)>,
}

struct Parsed {
    syntax: Rc<ast::Function>,
    signature: Rc<Signature>,
    summary: &'static str,
    reached: Option<FunctionId>,
}

impl Checker {
    /// The overloads of `name` in the library and in Rust. Those in the files on complex numbers are left unparsed
    /// unless an argument is complex or there are no others.
    pub(crate) fn standard_overloads(&mut self, name: &str, arguments: &[Type]) -> Vec<Rc<Signature>> {
        let mut overloads: Vec<_> = builtins::signatures(name, arguments).into_iter().map(Rc::new).collect();
        overloads.extend_from_slice(self.library_overloads(name, false));
        if overloads.is_empty() || arguments.iter().any(Type::holds_complex) {
            overloads.extend_from_slice(self.library_overloads(name, true));
        }
        overloads
    }

    fn library_overloads(&mut self, name: &str, complex: bool) -> &[Rc<Signature>] {
        let sources @ [first, ..] = ppl_stdlib::find(name) else { return &[] };
        let key = (first.name, complex);
        if !self.library.overloads.contains_key(&key) {
            let wanted =
                sources.iter().filter(|source| ppl_stdlib::FILES[source.file].name.starts_with("complex") == complex);
            let parsed = wanted.filter_map(|source| self.parse_library_function(source)).collect();
            self.library.overloads.insert(key, parsed);
        }
        &self.library.overloads[&key]
    }

    fn parse_library_function(&mut self, source: &'static ppl_stdlib::Function) -> Option<Rc<Signature>> {
        let start = *self.library.file_starts.entry(source.file).or_insert_with(|| {
            let file = &ppl_stdlib::FILES[source.file];
            self.sources.add(Path::new("stdlib").join(file.name), file.text.to_owned(), true).start
        });
        let bytes = start + source.bytes.start as u32..start + source.bytes.end as u32;
        let syntax = ppl_grammar::parse_library_function(&self.sources, bytes)
            .map_err(|diagnostic| {
                self.diagnostics.push(diagnostic);
                self.faulty_functions.insert(source.name.to_owned());
            })
            .ok()?;
        let signature = Rc::new(self.signature(&syntax, Origin::Library(self.library.parsed.len()))?);
        let parsed = Parsed { syntax: Rc::new(syntax), signature, summary: source.summary, reached: None };
        Some(self.library.parsed.push_mut(parsed).signature.clone())
    }

    pub(crate) fn library_definition(
        &mut self,
        source: &'static ppl_stdlib::Function,
    ) -> Option<(Rc<Signature>, &ast::Function)> {
        Some((self.parse_library_function(source)?, &self.library.parsed.last()?.syntax))
    }

    pub(crate) fn reach(&mut self, index: usize) -> FunctionId {
        let Parsed { syntax, signature, reached, .. } = &self.library.parsed[index];
        if let Some(function) = reached {
            return *function;
        }
        let (syntax, signature) = (syntax.clone(), signature.clone());
        let function = self.add_function(&syntax, &signature);
        self.library.parsed[index].reached = Some(function);
        self.library.pending.push((function, syntax, signature));
        function
    }

    pub(crate) fn reached_library_bodies(&mut self) {
        self.context = Context { in_library: true, ..Context::default() };
        while let Some((function, syntax, signature)) = self.library.pending.pop() {
            self.scope = Scope::default();
            self.function_body(function, &syntax, &signature);
        }
    }

    pub(crate) fn reach_whole_library(&mut self) {
        self.context.in_library = true;
        for sources in ppl_stdlib::FUNCTIONS.chunk_by(|a, b| a.name == b.name) {
            let overloads = self.standard_overloads(sources[0].name, &[Type::Real.complex_form()]);
            for (position, signature) in overloads.iter().enumerate() {
                let Origin::Library(index) = signature.origin else { continue };
                self.reach(index);
                if overloads[..position].iter().any(|earlier| earlier.takes_same_types(signature)) {
                    let span = self.library.parsed[index].syntax.name.span;
                    self.report(span, Fault::Redefined { name: signature.name.clone(), first: None });
                }
            }
        }
    }

    /// The predicate `is_{word}__` for a value of type `ty`, for its entries or for its elements.
    pub(crate) fn domain(&mut self, word: &str, ty: &Type, span: Span) -> Option<Domain> {
        let name = format!("is_{word}__");
        let overloads = self.standard_overloads(&name, &[]);
        let mut parts = std::iter::successors(Some(ty), |ty| ty.entry()).cloned().chain([ty.scalar()]);
        let chosen = parts.find_map(|part| {
            let (signature, fit) = calls::cheapest(&overloads, &[part]).into_iter().next()?;
            match signature.origin {
                Origin::Library(index) if fit.mapping == Mapping::Once && fit.result == Type::Int => Some(index),
                _ => None,
            }
        });
        let Some(index) = chosen else { return self.fail(span, Fault::NoPredicate { name, ty: ty.clone() }) };
        let description = self.library.parsed[index].summary.trim_end_matches('.').to_owned();
        Some(Domain { predicate: self.reach(index), description })
    }
}
