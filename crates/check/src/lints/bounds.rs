//! Parameters that are declared with values that one of their distributions rules out.

use ppl_grammar::ast::{BaseType, Block, Element, Expr, ExprKind, Index, Structure, Type, UnaryOperator};
use ppl_grammar::{Diagnostic, Sources};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lint;
use super::flow::{Density, Flow};
use super::variables::Variables;
use crate::signature::Suffix;
use crate::tree;

/// Distributions whose density is zero below zero, though the library does not reject such a variate.
const POSITIVE: [&str; 4] = ["inv_gamma", "inv_chi_square", "scaled_inv_chi_square", "weibull"];

/// Distributions of constrained vectors and matrices, with the type that they need.
const STRUCTURED: [(&str, &str); 7] = [
    ("dirichlet", "simplex"),
    ("lkj_corr", "corr_matrix"),
    ("lkj_corr_cholesky", "cholesky_factor_corr"),
    ("wishart", "cov_matrix"),
    ("inv_wishart", "cov_matrix"),
    ("wishart_cholesky", "cholesky_factor_cov"),
    ("inv_wishart_cholesky", "cholesky_factor_cov"),
];

/// The lower and the upper end of a range.
type Ends<'a> = [End<'a>; 2];

#[derive(Clone, Copy)]
enum End<'a> {
    Open,
    Number(f64),
    Computed(&'a Expr),
}

pub fn find(variables: &Variables, flow: &Flow, checked: &tree::Program, sources: &Sources) -> Vec<Diagnostic> {
    let library = checked.functions.iter().filter(|function| function.library);
    let library: FxHashMap<_, _> = library.map(|function| (function.name.as_str(), function)).collect();
    let (mut warnings, mut reported) = (Vec::new(), FxHashSet::default());
    for density in flow.densities.iter().filter(|density| density.is_library && !density.is_conditional) {
        let names = [Suffix::Lpdf, Suffix::Lpmf].map(|suffix| suffix.after(density.distribution));
        let Some(function) = names.iter().find_map(|name| library.get(name.as_str())) else { continue };
        let actuals = [density.variate].into_iter().chain(density.arguments);
        for (position, (actual, formal)) in actuals.zip(&function.arguments).enumerate() {
            let Some(number) = variables.root(actual) else { continue };
            let parameter = &variables.all[number];
            let (Some(Block::Parameters), Some(ty)) = (parameter.block, parameter.ty) else { continue };
            let Some(declared) = declared_ends(ty) else { continue };
            let (name, distribution) = (&parameter.name.text, density.distribution);
            let structure = STRUCTURED.iter().find(|row| row.0 == distribution && position == 0);
            let declaration = match structure {
                Some((_, structure)) if !matches!(ty.element, Element::Base(BaseType::Structured(_))) => {
                    Some(format!("as a `{structure}`"))
                }
                Some(_) => None,
                None if position == 0 => narrowed(declared, support(density, domain(formal, checked)), sources),
                None => narrowed(declared, domain(formal, checked), sources),
            };
            if let Some(declaration) = declaration.filter(|_| reported.insert(number)) {
                let role = checked.variables[formal.variable.0 as usize].name.replace('_', " ");
                let is_one_element = matches!(&actual.kind, ExprKind::Index(_, indices) if matches!(&indices[..], [Index::Value(Expr { kind: ExprKind::Int(_), .. })]));
                let what = if is_one_element { "this element as a parameter of its own," } else { "it" };
                let role = if position == 0 { String::new() } else { format!(" as its {role}") };
                let warning =
                    Lint::Bounds.warning(format!("`{name}` can take values that `{distribution}` rules out{role}"));
                let warning = warning.at(actual.span, "the sampler diverges at the edge").at(ty.span, "declared here");
                warnings.push(warning.help(format!("declare {what} {declaration}")));
            }
        }
    }
    warnings.extend(variables.all.iter().filter_map(|variable| {
        let ty = variable.ty?;
        let [End::Number(lower), End::Number(upper)] = declared_ends(ty)? else { return None };
        (lower > upper).then(|| {
            let warning = Lint::Bounds.warning(format!("no value of `{}` lies within its bounds", variable.name.text));
            warning.at(ty.span, "").help("make the lower bound the smaller one")
        })
    }));
    warnings
}

/// `None` where the elements have different ranges.
fn declared_ends(ty: &Type) -> Option<Ends<'_>> {
    match ty.element {
        Element::Base(BaseType::Structured(Structure::PositiveOrdered)) => Some([End::Number(0.0), End::Open]),
        Element::Base(BaseType::Structured(Structure::Ordered)) => Some([End::Open; 2]),
        Element::Base(BaseType::Structured(_)) | Element::Tuple(_) => None,
        Element::Base(_) => Some([&ty.constraints.lower, &ty.constraints.upper].map(|bound| End::of(bound.as_deref()))),
    }
}

/// The range that the library requires of an argument.
fn domain(formal: &tree::Argument, checked: &tree::Program) -> Ends<'static> {
    let predicates = formal.domains.iter().map(|domain| checked.functions[domain.predicate.0 as usize].name.as_str());
    let mut ranges = predicates.filter_map(|predicate| match predicate {
        "is_probability__" | "is_proportion__" => Some([End::Number(0.0), End::Number(1.0)]),
        _ if predicate.starts_with("is_positive") || predicate.starts_with("is_non_negative") => {
            Some([End::Number(0.0), End::Open])
        }
        _ => None,
    });
    ranges.next().unwrap_or([End::Open; 2])
}

fn support<'a>(density: &Density<'a>, domain: Ends<'a>) -> Ends<'a> {
    let argument = |position| End::of(density.arguments.get(position));
    let mut ends = match density.distribution {
        "uniform" => [argument(0), argument(1)],
        "pareto" | "pareto_type_2" => [argument(0), End::Open],
        name if POSITIVE.contains(&name) => [End::Number(0.0), End::Open],
        _ => domain,
    };
    let truncation = density.truncation.iter().flat_map(|truncation| [&truncation.lower, &truncation.upper]);
    for (end, bound) in ends.iter_mut().zip(truncation).filter(|(_, bound)| bound.is_some()) {
        *end = End::of(bound.as_ref());
    }
    ends
}

/// How to declare a parameter that is known to reach beyond `allowed`.
fn narrowed(declared: Ends, allowed: Ends, sources: &Sources) -> Option<String> {
    let is_beyond = |side: usize| match (declared[side], allowed[side]) {
        (End::Open, End::Number(_) | End::Computed(_)) => true,
        (End::Number(declared), End::Number(allowed)) => {
            if side == 0 {
                declared < allowed
            } else {
                declared > allowed
            }
        }
        _ => false,
    };
    let bounds = ["lower", "upper"].iter().enumerate().filter_map(|(side, word)| {
        // A declared end that lies past the other allowed one cannot stay.
        let is_stranded = matches!((declared[side], allowed[1 - side]), (End::Number(end), End::Number(other))
            if if side == 0 { end >= other } else { end <= other });
        match if is_beyond(side) || is_stranded { allowed[side] } else { declared[side] } {
            End::Open => None,
            End::Number(number) => Some(format!("{word}={number}")),
            End::Computed(bound) => Some(format!("{word}={}", sources.text(bound.span))),
        }
    });
    (is_beyond(0) || is_beyond(1)).then(|| format!("with `<{}>`", bounds.collect::<Vec<_>>().join(", ")))
}

impl<'a> End<'a> {
    fn of(bound: Option<&'a Expr>) -> Self {
        bound.map_or(Self::Open, |bound| number(bound).map_or(Self::Computed(bound), Self::Number))
    }
}

fn number(expression: &Expr) -> Option<f64> {
    match &expression.kind {
        ExprKind::Int(value) => Some(f64::from(*value)),
        ExprKind::Real(value) => Some(*value),
        ExprKind::Unary(UnaryOperator::Minus, operand) => number(operand).map(|value| -value),
        _ => None,
    }
}
