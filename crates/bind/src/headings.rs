//! Matches names to the headings of tables.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ppl_grammar::Diagnostic;
use ppl_io::Table;
use unicode_normalization::UnicodeNormalization;

use crate::declared::Schema;
use crate::{Outcome, Request};

/// A name without its case, spaces and punctuation: `Log radon` and `log_radon` give the same.
pub fn loose(name: &str) -> String {
    let key: String = name.nfkc().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if key.is_empty() { name.into() } else { key }
}

/// Whether a cell could be the heading of a column that the model takes.
pub fn recogniser(schema: &Schema, request: &Request) -> impl Fn(&str) -> bool + use<> {
    let variables = schema.data.iter().filter(|variable| !schema.is_counter(variable));
    let matrices: HashSet<_> = variables.clone().filter(|it| it.sizes.len() == 2).map(|it| loose(it.name)).collect();
    let listed = request.columns.iter().flat_map(|(_, list)| in_file(request, list).1);
    let names: HashSet<_> = variables.map(|it| loose(it.name)).chain(listed.map(|name| loose(&name))).collect();
    move |cell| {
        let key = loose(cell);
        names.contains(&key) || key.strip_suffix('1').is_some_and(|stem| matrices.contains(stem))
    }
}

/// Splits a list such as `new.csv:age,sex` into its file, if it names one, and its headings.
pub fn in_file<'r>(request: &'r Request, list: &[String]) -> (Option<&'r Path>, Vec<String>) {
    let mut headings = list.to_vec();
    for path in &request.files {
        for name in [path.as_os_str(), path.file_name().unwrap_or_default()] {
            if let Some(heading) = list.first().and_then(|first| first.strip_prefix(&format!("{}:", name.display()))) {
                headings[0] = heading.into();
                return (Some(path), headings);
            }
        }
    }
    (None, headings)
}

pub struct Headings<'t> {
    table: &'t Table,
    /// The columns of each loose name.
    columns: HashMap<String, Vec<usize>>,
}

impl<'t> Headings<'t> {
    pub fn of(table: &'t Table) -> Self {
        let mut columns = HashMap::<_, Vec<_>>::new();
        table.headings.iter().enumerate().for_each(|(column, it)| columns.entry(loose(it)).or_default().push(column));
        Self { table, columns }
    }

    /// The column of exactly this name, or else of one like it.
    pub fn find(&self, name: &str) -> Outcome<Option<usize>> {
        match self.find_exactly(name)? {
            None => self.only(name, |_| true),
            found => Ok(found),
        }
    }

    pub fn find_exactly(&self, name: &str) -> Outcome<Option<usize>> {
        self.only(name, |heading| heading == name)
    }

    fn only(&self, name: &str, accepts: impl Fn(&str) -> bool) -> Outcome<Option<usize>> {
        let alike = self.columns.get(&loose(name)).into_iter().flatten().copied();
        let mut found = alike.filter(|&column| accepts(&self.table.headings[column]));
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                let [a, b] =
                    [first, second].map(|column| format!("{} (`{}`)", column + 1, self.table.headings[column]));
                let message = format!("in `{}`, columns {a} and {b} could both be `{name}`", self.table.file);
                Err(Diagnostic::new(message).help("rename or delete one of them"))
            }
            (found, _) => Ok(found),
        }
    }
}
