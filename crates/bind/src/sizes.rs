//! Infers sizes such as `N`, and says what is still missing.

use std::collections::HashMap;

use ppl_grammar::{Diagnostic, Span, closest};
use ppl_io::{Array, Data, Table};

use crate::coding::Coding;
use crate::declared::{Declared, Schema, Size};
use crate::{Binder, Outcome, quoted};

/// What the data says that a size is.
pub struct Claim {
    size: Size,
    value: i64,
    /// Whether a greater size would do: a level need not be observed.
    is_least: bool,
    reason: String,
    span: Span,
}

impl Claim {
    pub fn exactly(variable: &Declared, size: Size, value: usize, reason: String) -> Self {
        Self { size, value: value as i64, is_least: false, reason, span: variable.span }
    }
}

impl Binder<'_> {
    pub fn level_counts(&self, codings: &[Coding]) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (factor, coding) in self.factors.iter().zip(codings) {
            let Some((count, reason)) = &coding.count else { continue };
            let is_spanned = |variable: &Declared| (0..variable.sizes.len()).any(|axis| factor.spans(variable, axis));
            let is_least = !self.schema.data.iter().any(is_spanned);
            let fixed =
                factor.axes.iter().map(|axis| self.uses.sizes[axis]).filter(|size| matches!(size, Size::Fixed(_)));
            let sizes = factor.counts.iter().map(|&count| Size::Of(count, 0)).chain(fixed);
            let member = &self.schema.data[factor.members[0]];
            claims.extend(sizes.map(|size| Claim { is_least, ..Claim::exactly(member, size, *count, reason.clone()) }));
        }
        claims
    }
}

/// Gives each size that the data lacks its first claim, and holds the others to it.
pub fn settle(schema: &Schema, claims: Vec<Claim>, data: &mut Data) -> Outcome {
    let mut inferred: HashMap<&str, Claim> = HashMap::new();
    for claim in claims {
        let (actual, subject) = match claim.size {
            Size::Fixed(size) => (size, format!("the model declares {size}")),
            Size::Of(id, plus) if let Some(Declared { name, .. }) = schema.data_scalar(id) => {
                let Some(known) = data.get(name) else {
                    data.insert(name, Array::scalar((claim.value - plus) as f64));
                    inferred.insert(name, claim);
                    continue;
                };
                let Ok(&[value]) = known.as_ref().map(|array| &array.values[..]) else { continue };
                let subject = match inferred.get(name) {
                    Some(first) => format!("`{name}` is {value}, because {}", first.reason),
                    None => format!("`{name}` is given as {value}"),
                };
                ((value as i64).saturating_add(plus), subject)
            }
            _ => continue,
        };
        if actual < claim.value || actual > claim.value && !claim.is_least {
            let help = "make them agree. A size that a table shows need not be given";
            return Err(Diagnostic::new(format!("{}, but {subject}", claim.reason)).at(claim.span, "").help(help));
        }
    }
    Ok(())
}

/// Fails if a variable is absent that cannot be empty. Lists come first, as they would have given the sizes.
pub fn require_all(schema: &Schema, contents: &Contents, data: &Data) -> Outcome {
    let could_be_zero = |size: &Size| match *size {
        Size::Fixed(size) => size == 0,
        Size::Of(id, plus) => matches!(data.get(schema.name(id)), Some(Ok(it)) if it.values == [-plus as f64]),
        Size::Other => true,
    };
    let absent = schema.data.iter().filter(|it| !it.is_in(data) && !it.sizes.iter().any(could_be_zero));
    let Some(variable) = absent.min_by_key(|variable| variable.sizes.is_empty()) else { return Ok(()) };
    let name = variable.name;
    let help = match variable.sizes.len() {
        0 => format!("give it with --set {name}=VALUE"),
        1 => format!("{}. Name a column `{name}`, or choose one with --columns {name}=COLUMN", contents.describe(name)),
        2 => format!("{}. Choose its columns with --columns {name}=FIRST,SECOND", contents.describe(name)),
        _ => "give it in a JSON file, with another --data".into(),
    };
    Err(Diagnostic::new(format!("the data has no `{name}`")).at(variable.span, "").help(help))
}

/// The file and the headings of each table.
pub struct Contents(Vec<(String, Vec<String>)>);

pub fn contents(tables: &[Table]) -> Contents {
    Contents(tables.iter().map(|table| (table.file.clone(), table.headings.clone())).collect())
}

impl Contents {
    /// The column most like `name`, or else all of them.
    pub fn describe(&self, name: &str) -> String {
        let near = |(file, headings): &(String, Vec<String>)| {
            closest(name, headings.iter().map(String::as_str)).map(|near| format!("`{file}` has `{near}`"))
        };
        let all: Vec<_> = self.0.iter().map(|(file, headings)| format!("`{file}` has {}", quoted(headings))).collect();
        self.0.iter().find_map(near).unwrap_or(if all.is_empty() {
            "no file is a table".into()
        } else {
            all.join(", and ")
        })
    }
}
