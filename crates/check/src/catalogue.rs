//! Everything that a model may call by name, for the function reference and for tests. Functions that take a function
//! are not here.

use ppl_grammar::Span;

use crate::signature::Signature;
use crate::tree::{Expr, ExprKind, Type};
use crate::{Checker, builtins, operators};

#[derive(Debug)]
pub struct Overload {
    pub name: &'static str,
    /// Its definition, if it is in the standard library.
    pub source: Option<&'static ppl_stdlib::Function>,
    pub arguments: Vec<Argument>,
    pub result: Type,
    /// The types of the arguments and of the result when as many arguments as may be are wider than declared.
    pub mapped: Option<(Vec<Type>, Type)>,
}

#[derive(Debug)]
pub struct Argument {
    /// Empty outside the standard library.
    pub name: String,
    pub ty: Type,
    /// The words before its type, such as `any`, `positive` or `data`.
    pub qualifiers: Vec<String>,
}

/// The library's overloads, then Rust's. What has endless overloads is listed for a sample of types.
pub fn overloads() -> Vec<Overload> {
    let mut checker = Checker::default();
    checker.context.in_library = true;
    let mut all = Vec::new();
    for source in ppl_stdlib::FUNCTIONS {
        let (signature, syntax) = checker.library_definition(source).expect("the library's signatures are sound");
        let mut overload = Overload { source: Some(source), ..Overload::new(source.name, &signature) };
        for (argument, written) in overload.arguments.iter_mut().zip(&syntax.arguments) {
            argument.qualifiers = written.qualifiers.iter().map(|word| word.text.clone()).collect();
        }
        all.push(overload);
    }
    for name in builtins::names() {
        let lists = samples().flat_map(|ty| (0..4).map(move |ints| [vec![ty.clone()], vec![Type::Int; ints]].concat()));
        for signature in lists.flat_map(|list| builtins::signatures(name, &list)) {
            let overload = Overload::new(name, &signature);
            if !all.iter().any(|known| known.name == name && known.types() == overload.types()) {
                all.push(overload);
            }
        }
    }
    all.extend(checker.named_operators());
    all.retain(|overload| !overload.name.ends_with("__"));
    all
}

impl Overload {
    pub fn types(&self) -> Vec<Type> {
        self.arguments.iter().map(|argument| argument.ty.clone()).collect()
    }

    fn new(name: &'static str, signature: &Signature) -> Self {
        let arguments = signature.parameters.iter().map(|parameter| Argument {
            name: parameter.name.clone(),
            ty: parameter.ty.clone(),
            qualifiers: parameter.data_only.then(|| "data".to_owned()).into_iter().collect(),
        });
        let (arguments, result) = (arguments.collect(), signature.returns.clone());
        Self { name, source: None, arguments, result, mapped: mapped(signature) }
    }
}

fn mapped(signature: &Signature) -> Option<(Vec<Type>, Type)> {
    let mut types: Vec<Type> = signature.parameters.iter().map(|parameter| parameter.ty.clone()).collect();
    let mut result = None;
    for (position, parameter) in signature.parameters.iter().enumerate() {
        let array = parameter.ty.clone().in_arrays(1);
        let wider = if parameter.ty == Type::Real { [Type::Vector, array] } else { [array, Type::Real.in_arrays(1)] };
        let fits = wider.into_iter().filter(|ty| !parameter.ty.accepts(ty)).find_map(|ty| {
            let tried = [&types[..position], &[ty], &types[position + 1..]].concat();
            signature.fit(&tried).ok().map(|fit| (tried, fit.result))
        });
        if let Some(found) = fits {
            (types, result) = (found.0, Some(found.1));
        }
    }
    Some((types, result?))
}

fn samples() -> impl Iterator<Item = Type> {
    use Type::{Int, Matrix, Real, RowVector, Vector};
    let reals = [Real, Vector, RowVector, Matrix, Real.in_arrays(1), Vector.in_arrays(2)];
    let others = [Int, Int.in_arrays(1), Type::Tuple(vec![Int, Vector]).in_arrays(1)];
    others.into_iter().chain(reals.clone()).chain(reals.map(|ty| ty.complex_form()))
}

impl Checker {
    fn named_operators(&mut self) -> Vec<Overload> {
        let singles = samples().map(|ty| vec![ty]);
        let pairs = samples().flat_map(|left| samples().map(move |right| vec![left.clone(), right]));
        let span = Span::new(0, 0);
        let mut found = Vec::new();
        for types in singles.chain(pairs) {
            for &(name, operation) in operators::NAMED.iter().filter(|(_, known)| known.arity() == types.len()) {
                let operands = types.iter().map(|ty| Expr { kind: ExprKind::Target, ty: ty.clone(), span });
                let Some(Expr { ty: result, .. }) = self.operation(operation, operands.collect(), span) else {
                    continue;
                };
                let arguments =
                    types.iter().map(|ty| Argument { name: String::new(), ty: ty.clone(), qualifiers: Vec::new() });
                found.push(Overload { name, source: None, arguments: arguments.collect(), result, mapped: None });
            }
        }
        found
    }
}
