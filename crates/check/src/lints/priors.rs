//! Parameters that the log density leaves flat, and densities of transformed values that lack a Jacobian.

use ppl_grammar::Diagnostic;
use ppl_grammar::ast::{BaseType, Element, ExprKind, Structure, Type};

use super::Lint;
use super::flow::Flow;
use super::shape::Shape;
use super::variables::{Variable, Variables};

pub fn find(variables: &Variables, flow: &Flow) -> Vec<Diagnostic> {
    let has_prior = flow.behind(flow.densities.iter().map(|density| density.variate_node).chain([flow.terms]));
    let flat = variables.parameters().filter(|&(number, _)| !has_prior[number]);
    let mut warnings: Vec<_> = flat.filter_map(|(_, parameter)| without_prior(parameter)).collect();

    // Any term written by hand in one of the same parameters is taken to be the adjustment.
    let in_term = flow.behind([flow.terms].into_iter());
    let is_adjusted = flow.ahead(variables.parameters().map(|(number, _)| number).filter(|&number| in_term[number]));
    for density in &flow.densities {
        if density.shape == Shape::Nonlinear && !is_adjusted[density.variate_node] {
            let warning =
                Lint::Jacobian.warning("this is a nonlinear function of parameters, and its Jacobian is missing");
            warnings.push(warning.at(density.variate.span, "so it will not follow this distribution").help(
                "give the distribution to a parameter itself, or add the log absolute slope of the transform with `target +=`",
            ));
        }
    }
    warnings
}

fn without_prior(parameter: &Variable) -> Option<Diagnostic> {
    let (name, ty) = (&parameter.name.text, parameter.ty.filter(|ty| !is_empty(ty))?);
    if !parameter.is_used {
        let warning = Lint::UnusedParameter.warning(format!("the parameter `{name}` is never used"));
        return Some(warning.at(parameter.name.span, "").help("remove it, or use it in the model"));
    }
    let is_flat_array = ty.array_dimensions == 1 && ty.sizes.len() == 1;
    let example = match ty.element {
        _ if is_bounded(ty) => return None,
        Element::Base(BaseType::Real | BaseType::Vector | BaseType::RowVector)
            if ty.array_dimensions == 0 || is_flat_array =>
        {
            format!(", such as `{name} ~ normal(0, 1);` with a scale that suits it")
        }
        _ => String::new(),
    };
    let warning = Lint::NoPrior.warning(format!("the parameter `{name}` has no prior"));
    Some(
        warning
            .at(parameter.name.span, "flat over an unbounded range")
            .help(format!("give it one in the `model` block{example}")),
    )
}

/// Whether a flat density over the type is proper.
fn is_bounded(ty: &Type) -> bool {
    use Structure::*;
    match &ty.element {
        Element::Tuple(items) => items.iter().all(is_bounded),
        Element::Base(BaseType::Structured(structure)) => matches!(
            structure,
            Simplex | UnitVector | CholeskyFactorCorr | CorrMatrix | ColumnStochasticMatrix | RowStochasticMatrix
        ),
        Element::Base(_) => ty.constraints.lower.is_some() && ty.constraints.upper.is_some(),
    }
}

pub fn is_empty(ty: &Type) -> bool {
    ty.sizes.iter().any(|size| matches!(size.kind, ExprKind::Int(0)))
}
