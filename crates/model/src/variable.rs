//! The variables of the output, and the order of their columns.

use std::fmt::Write as _;

use ppl_grammar::Span;
use ppl_ir::Global;
use ppl_lower::Role;

use crate::model::count;

/// A variable of the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub dims: Vec<usize>,
    pub is_int: bool,
    pub kind: Kind,
    /// Its number of unconstrained values, if it is a parameter.
    pub coordinates: usize,
    /// Its declaration.
    pub span: Span,
    /// The members of a tuple, such as `t.2`, or `z.real` and `z.imag`. Their `dims` start with this variable's.
    pub parts: Vec<Variable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Parameter,
    Transformed,
    Generated,
}

pub(crate) struct Column<'a> {
    pub name: &'a str,
    /// Which of the variable's leaves it belongs to.
    pub leaf: usize,
    /// Its row-major position in that leaf.
    pub element: usize,
}

impl Variable {
    pub(crate) fn new(variable: &ppl_lower::Variable, globals: &[Global]) -> Self {
        Self {
            name: variable.name.clone(),
            dims: variable.sizes.iter().map(|&size| count(globals, size)).collect(),
            is_int: variable.is_int,
            span: variable.span,
            coordinates: if let Role::Parameter { length } = variable.role { count(globals, length) } else { 0 },
            kind: match variable.role {
                Role::Transformed => Kind::Transformed,
                Role::Generated => Kind::Generated,
                Role::Parameter { .. } | Role::Data => Kind::Parameter,
            },
            parts: variable.parts.iter().map(|part| Self::new(part, globals)).collect(),
        }
    }

    /// Its number of columns.
    pub fn length(&self) -> usize {
        if self.parts.is_empty() { product(&self.dims) } else { self.parts.iter().map(Self::length).sum() }
    }

    /// Whether this is its name, or that of one of its parts.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.parts.iter().any(|part| part.answers_to(name))
    }

    /// Its innermost parts, or else itself.
    pub(crate) fn leaves(&self) -> Vec<&Variable> {
        if self.parts.is_empty() { vec![self] } else { self.parts.iter().flat_map(Self::leaves).collect() }
    }

    pub(crate) fn columns<'v>(variables: impl IntoIterator<Item = &'v Variable>) -> Vec<String> {
        let mut columns = Vec::new();
        variables.into_iter().for_each(|it| it.visit_columns(&mut |column| columns.push(column.name.into())));
        columns
    }

    /// The innermost parts of the first variables of a draw, each with its columns by rows.
    pub(crate) fn columns_of_leaves<'v>(
        variables: impl Iterator<Item = &'v Variable>,
    ) -> Vec<(&'v Variable, Vec<usize>)> {
        let (mut leaves, mut columns) = (Vec::new(), 0..);
        for whole in variables {
            let first = leaves.len();
            leaves.extend(whole.leaves().into_iter().map(|leaf| (leaf, vec![0; leaf.length()])));
            whole.visit_columns(&mut |column| {
                leaves[first + column.leaf].1[column.element] = columns.next().unwrap_or_default();
            });
        }
        leaves
    }

    fn visit_columns(&self, visit: &mut dyn FnMut(Column)) {
        self.visit_entries(0, Column { name: &self.name, leaf: 0, element: 0 }, visit);
    }

    /// `outer` is one entry of the arrays around this part, which have `depth` axes.
    fn visit_entries(&self, depth: usize, outer: Column, visit: &mut dyn FnMut(Column)) {
        let (dims, mut name) = (&self.dims[depth..], outer.name.to_owned());
        for mut rest in 0..if self.length() == 0 { 0 } else { product(dims) } {
            name.truncate(outer.name.len());
            let mut element = outer.element;
            for size in dims {
                let _ = write!(name, ".{}", rest % size + 1);
                (element, rest) = (element * size + rest % size, rest / size);
            }
            if self.parts.is_empty() {
                visit(Column { name: &name, element, ..outer });
            }
            let mut leaf = outer.leaf;
            for part in &self.parts {
                let label = &part.name[self.name.len() + 1..];
                let separator = if label.starts_with(char::is_alphabetic) { '.' } else { ':' };
                part.visit_entries(
                    self.dims.len(),
                    Column { name: &format!("{name}{separator}{label}"), leaf, element },
                    visit,
                );
                leaf += part.leaves().len();
            }
        }
    }
}

fn product(dims: &[usize]) -> usize {
    if dims.contains(&0) { 0 } else { dims.iter().product() }
}
