//! The model that calls one form of one overload.

use std::cell::Cell;

use ppl_check::catalogue::{Argument, Overload};
use ppl_check::tree::Type;

/// The length of every axis.
const SIZE: usize = 3;

/// The constrained type whose values lie in each domain.
const STRUCTURES: [(&str, &str); 14] = [
    ("correlation_factor", "cholesky_factor_corr[3]"),
    ("increasing", "ordered[3]"),
    ("positive_increasing", "positive_ordered[3]"),
    ("probabilities", "simplex[3]"),
    ("unit_length", "unit_vector[3]"),
    ("zero_sum", "sum_to_zero_vector[3]"),
    ("zero_margins", "sum_to_zero_matrix[3, 3]"),
    ("column_stochastic", "column_stochastic_matrix[3, 3]"),
    ("row_stochastic", "row_stochastic_matrix[3, 3]"),
    ("symmetric", "cov_matrix[3]"),
    ("semidefinite", "cov_matrix[3]"),
    ("covariance", "cov_matrix[3]"),
    ("correlation", "corr_matrix[3]"),
    ("covariance_factor", "cholesky_factor_cov[3]"),
];

pub struct Form<'a> {
    pub overload: &'a Overload,
    pub types: Vec<Type>,
    pub result: Type,
}

/// A line of `exceptions.txt`.
pub struct Exception {
    pub line: &'static str,
    pub is_used: Cell<bool>,
    functions: Vec<&'static str>,
    arguments: Vec<&'static str>,
    value: &'static str,
}

impl Form<'_> {
    pub fn program(&self, exceptions: &[Exception]) -> String {
        let Overload { name, arguments, .. } = self.overload;
        let exception = |keys: &[&str]| exceptions.iter().find_map(|exception| exception.value_for(name, keys));
        let (mut parameters, mut list) = (String::new(), String::new());
        let has_bar = ["_lpdf", "_lpmf", "_lcdf", "_lccdf"].iter().any(|suffix| name.ends_with(suffix));
        for (position, (Argument { name: own, ty: declared, qualifiers }, ty)) in
            arguments.iter().zip(&self.types).enumerate()
        {
            let (variable, number) = (format!("x{position}"), (position + 1).to_string());
            let given = exception(&[own, &number, &format!("{declared}:{own}"), &format!("{declared}:{number}")]);
            let mut words = qualifiers.iter().map(String::as_str).chain(given);
            let structure = words.find_map(|word| STRUCTURES.iter().find(|(domain, _)| *domain == word));
            let is_constant = *ty.element() == Type::Int || qualifiers.iter().any(|word| word == "data");
            let value = match given.filter(|given| STRUCTURES.iter().all(|(domain, _)| domain != given)) {
                Some(given) if is_constant && (given.starts_with('{') || ty.axes() == 0) => given.to_owned(),
                Some(given) if is_constant => repeated(given, ty),
                Some(given) => given.replace('$', &variable),
                None if *ty.element() == Type::Int => {
                    repeated(if qualifiers.contains(&"binary".into()) { "0" } else { "2" }, ty)
                }
                None if is_constant => repeated("1.5", ty),
                None if ty.holds_tuples() => format!("{{(1, {variable}), (2, -{variable}), (3, exp({variable}))}}"),
                None => variable.clone(),
            };
            if !is_constant {
                parameters += &format!("{} {variable}; ", sized(ty, structure.map(|(_, written)| *written)));
            }
            list += if position == 0 {
                ""
            } else if position == 1 && has_bar {
                " | "
            } else {
                ", "
            };
            list += &value;
        }
        let call = exception(&["result"]).unwrap_or("$").replace('$', &format!("{name}({list})"));
        let total = weighted(&call, &self.result, &mut 0);
        let blocks = match name.ends_with("_rng") {
            true => format!("generated quantities {{ real total = {total}; }}"),
            false => format!("transformed parameters {{ real total = {total}; }} model {{ target += total; }}"),
        };
        let weigh = "real weigh(vector x, int start) { return sin(linspaced_row_vector(rows(x), 1, 40) + start) * x; }";
        format!("functions {{ {weigh} }} parameters {{ {parameters}}} {blocks}")
    }
}

/// The sum of all the numbers in a value, each with its own weight.
fn weighted(value: &str, ty: &Type, start: &mut usize) -> String {
    let parts: Vec<String> = match ty {
        Type::Tuple(members) => (1..=members.len()).map(|number| format!("({value}).{number}")).collect(),
        Type::Array(entry) if ty.holds_tuples() => return weighted(&format!("({value})[1]"), entry, start),
        _ if ty.holds_complex() => vec![format!("get_real({value})"), format!("get_imag({value})")],
        _ => {
            *start += 1;
            return format!("weigh(to_vector({{{value}}}), {start})");
        }
    };
    parts.iter().zip(ty.parts()).map(|(part, ty)| weighted(part, &ty, start)).collect::<Vec<_>>().join(" + ")
}

fn repeated(scalar: &str, ty: &Type) -> String {
    (0..ty.axes()).fold(scalar.to_owned(), |entry, _| format!("{{{}}}", vec![entry; SIZE].join(", ")))
}

/// The type of the parameter behind an argument. Tuples are built around a vector.
fn sized(ty: &Type, structure: Option<&str>) -> String {
    let sizes = |axes: usize| if axes == 0 { String::new() } else { format!("{:?}", vec![SIZE; axes]) };
    let element = ty.element();
    let written = structure.map_or_else(|| format!("{element}{}", sizes(element.axes())), str::to_owned);
    match ty {
        _ if ty.holds_tuples() => sized(&Type::Vector, None),
        Type::Array(_) => format!("array{} {written}", sizes(ty.axes() - element.axes())),
        _ => written,
    }
}

impl Exception {
    pub fn parse(text: &'static str) -> Vec<Self> {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let exception = |line: &'static str| {
            let [functions, arguments, value] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
                panic!("`{line}` does not have three fields")
            };
            let (functions, arguments) = (functions.split(' ').collect(), arguments.split("; ").collect());
            Self { line, is_used: Cell::new(false), functions, arguments, value }
        };
        lines.map(exception).collect()
    }

    fn value_for(&self, name: &str, keys: &[&str]) -> Option<&'static str> {
        let is_named = |pattern: &&str| match pattern.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => *pattern == name,
        };
        let applies = self.functions.iter().any(is_named) && keys.iter().any(|key| self.arguments.contains(key));
        applies.then(|| self.is_used.set(true)).map(|()| self.value)
    }
}
