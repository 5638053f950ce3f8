//! Function definitions: their signatures, their bodies, and whether every path returns.

use std::rc::Rc;

use ppl_grammar::Span;
use ppl_grammar::ast::{self, ExprKind, Loop, Output, StmtKind};
use rustc_hash::FxHashMap;

use crate::error::Fault;
use crate::scope::Role;
use crate::signature::{Origin, Parameter, Signature, Suffix, Takes};
use crate::tree::{self, Argument, Callee, Function, FunctionId, Type};
use crate::{Checker, OVERLOAD_LIMIT, calls};

impl Checker {
    /// Every signature is entered before any body is checked, so a function may be used before its definition.
    pub(crate) fn user_definitions(&mut self, functions: &[ast::Function]) {
        let mut entered = FxHashMap::default();
        let mut bodies = Vec::new();
        for syntax in functions {
            let Some((function, signature)) = self.enter(syntax) else { continue };
            let name = syntax.name.text.clone();
            let (declaration, definition) = entered.entry(function).or_insert((None, None));
            let slot = if syntax.body.is_some() { &mut *definition } else { declaration };
            if let Some(first) = slot.replace(syntax.name.span) {
                self.report(syntax.name.span, Fault::Redefined { name, first: Some(first) });
            } else {
                bodies.push((function, syntax, signature));
            }
        }
        for (function, syntax, signature) in bodies {
            let is_defined_elsewhere = syntax.body.is_none() && entered[&function].1.is_some();
            if !is_defined_elsewhere {
                self.function_body(function, syntax, &signature);
            }
        }
    }

    /// Adds the function, or finds the one with the same arguments.
    fn enter(&mut self, syntax: &ast::Function) -> Option<(FunctionId, Signature)> {
        let ast::Name { text: name, span } = &syntax.name;
        self.check_new_name(&syntax.name);
        if calls::is_reduce_sum(name) {
            self.report(*span, Fault::Reserved(name.clone()));
        }
        let next = FunctionId(self.program.functions.len() as u32);
        let signature = self.signature(syntax, Origin::User(Callee::Function(next)))?;
        let overloads = self.user_functions.entry(name.clone()).or_default();
        if let Some(earlier) = overloads.iter().find(|earlier| earlier.takes_same_types(&signature))
            && let Origin::User(Callee::Function(function)) = earlier.origin
        {
            let mut pairs = earlier.parameters.iter().zip(&signature.parameters);
            if earlier.returns != signature.returns || pairs.any(|(a, b)| a.data_only != b.data_only) {
                let first = self.program.functions[function.0 as usize].span;
                self.faulty_functions.insert(name.clone());
                return self.fail(*span, Fault::ConflictingOverload { name: name.clone(), first });
            }
            return Some((function, signature));
        }
        if overloads.len() == OVERLOAD_LIMIT {
            return self.fail(*span, Fault::TooManyOverloads(name.clone()));
        }
        overloads.push(Rc::new(signature.clone()));
        self.check_probability_signature(syntax, &signature);
        Some((self.add_function(syntax, &signature), signature))
    }

    fn check_probability_signature(&mut self, syntax: &ast::Function, signature: &Signature) {
        let suffix = Suffix::of(&signature.name);
        let variate_is_discrete = signature.parameters.first().map(|variate| variate.ty.is_discrete());
        let rule = match (suffix, variate_is_discrete) {
            _ if !suffix.is_probability() => return,
            _ if signature.returns != Type::Real => "return `real`",
            (_, None) => "take the variate as its first argument",
            (Suffix::Lpdf, Some(true)) => "take reals as its first argument; use `_lpmf` for ints",
            (Suffix::Lpmf, Some(false)) => "take ints as its first argument; use `_lpdf` for reals",
            _ => return,
        };
        self.faulty_functions.insert(signature.name.clone());
        self.report(syntax.name.span, Fault::ProbabilitySignature { suffix: suffix.text(), rule });
    }

    pub(crate) fn signature(&mut self, syntax: &ast::Function, origin: Origin) -> Option<Signature> {
        let returns = syntax.returns.as_ref().map_or(Some(Type::Void), |returns| self.plain_type(returns));
        let parameters = self.all(&syntax.arguments, |checker, argument| {
            let mut words = argument.qualifiers.iter();
            Some(Parameter {
                name: argument.name.text.clone(),
                ty: checker.plain_type(&argument.ty)?,
                takes: words.clone().find_map(|word| shape_qualifier(&word.text)).unwrap_or(Takes::Plain),
                data_only: words.any(|word| word.text == "data"),
            })
        });
        let name = syntax.name.text.clone();
        let Some((returns, parameters)) = returns.zip(parameters) else {
            self.faulty_functions.insert(name);
            return None;
        };
        for word in syntax.qualifiers.iter().filter(|word| word.text != "same") {
            self.report(word.span, Fault::ResultQualifier(word.text.clone()));
        }
        Some(Signature { name, parameters, returns, same: !syntax.qualifiers.is_empty(), origin })
    }

    pub(crate) fn add_function(&mut self, syntax: &ast::Function, signature: &Signature) -> FunctionId {
        self.program.functions.push(Function {
            name: signature.name.clone(),
            arguments: Vec::new(),
            returns: signature.returns.clone(),
            body: Vec::new(),
            library: matches!(signature.origin, Origin::Library(_)),
            span: syntax.name.span,
        });
        FunctionId(self.program.functions.len() as u32 - 1)
    }

    pub(crate) fn function_body(&mut self, function: FunctionId, syntax: &ast::Function, signature: &Signature) {
        let Some(body) = &syntax.body else {
            return self.report(syntax.name.span, Fault::NeverDefined(signature.name.clone()));
        };
        if !matches!(body.kind, StmtKind::Block(_)) {
            self.report(body.span, Fault::Unbraced);
        }
        self.context.function = Some((Suffix::of(&signature.name), signature.returns.clone()));
        let (arguments, mut statements) = self.scoped(|checker| {
            let pairs = syntax.arguments.iter().zip(&signature.parameters);
            let arguments = pairs.filter_map(|(argument, parameter)| checker.argument(argument, parameter)).collect();
            (arguments, checker.body(body))
        });
        let Signature { name, returns, .. } = signature;
        let end = Span::new(body.span.end - 1, body.span.end);
        match leaving(body) {
            _ if *returns == Type::Void => {}
            Leaving::Always => {}
            Leaving::IfLoopsRun => {
                let message = tree::Printed::Text(format!("`{name}` reached its end without returning a value"));
                statements.push(tree::Stmt { kind: tree::StmtKind::FatalError(vec![message]), span: end });
            }
            Leaving::NotAlways => self.report(end, Fault::MissingReturn { name: name.clone(), ty: returns.clone() }),
        }
        let function = &mut self.program.functions[function.0 as usize];
        (function.arguments, function.body, function.span) = (arguments, statements, syntax.name.span);
    }

    fn argument(&mut self, argument: &ast::Argument, parameter: &Parameter) -> Option<Argument> {
        let Parameter { ty, takes, data_only, .. } = parameter;
        let variable = self.declare(&argument.name, Some(ty.clone()), Role::Argument { data_only: *data_only })?;
        let words =
            argument.qualifiers.iter().filter(|word| word.text != "data" && shape_qualifier(&word.text).is_none());
        let domains = self.all(words, |checker, word| checker.domain(&word.text, ty, word.span))?;
        Some(Argument { variable, flat: *takes == Takes::Flat, domains })
    }
}

fn shape_qualifier(word: &str) -> Option<Takes> {
    match word {
        "only" => Some(Takes::Only),
        "each" => Some(Takes::Each),
        "any" => Some(Takes::Any),
        "flat" => Some(Takes::Flat),
        _ => None,
    }
}

/// Whether a statement leaves its function. Stan trusts a loop to run at least once, so that is checked at run time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Leaving {
    NotAlways,
    IfLoopsRun,
    Always,
}

fn leaving(statement: &ast::Stmt) -> Leaving {
    match &statement.kind {
        StmtKind::Return(_) | StmtKind::Output(Output::Reject | Output::FatalError, _) => Leaving::Always,
        StmtKind::If { then, otherwise: Some(otherwise), .. } => leaving(then).min(leaving(otherwise)),
        StmtKind::Block(body) => body.iter().map(leaving).max().unwrap_or(Leaving::NotAlways),
        StmtKind::Loop(head, body) if !may_break(body) => match **head {
            Loop::While(ast::Expr { kind: ExprKind::Int(1..), .. }) => Leaving::Always,
            _ => leaving(body).min(Leaving::IfLoopsRun),
        },
        _ => Leaving::NotAlways,
    }
}

fn may_break(statement: &ast::Stmt) -> bool {
    match &statement.kind {
        StmtKind::Break => true,
        StmtKind::If { then, otherwise, .. } => may_break(then) || otherwise.as_deref().is_some_and(may_break),
        StmtKind::Block(body) => body.iter().any(may_break),
        _ => false,
    }
}
