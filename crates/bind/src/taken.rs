//! Reads the columns that the variables take, and those by which a table of groups may be joined.

use std::collections::HashSet;

use ppl_grammar::Diagnostic;
use ppl_io::{Column, Data, Table, Wanted};

use crate::declared::Schema;
use crate::factors::{Factor, levels_of};
use crate::headings::Headings;
use crate::sources::Source;
use crate::{Outcome, Request, diagnostic, quoted};

pub struct Taken {
    /// One for each variable of the data block.
    pub variables: Vec<Option<Columns>>,
    pub keys: Vec<Key>,
}

pub struct Columns {
    pub table: usize,
    /// `None` is a column of ones. At least one is not.
    pub terms: Vec<Option<Column>>,
}

/// The columns of a table that could say which level of a factor each row is about.
pub struct Key {
    pub factor: usize,
    pub table: usize,
    pub candidates: Vec<Column>,
    /// Whether there is just one, named like a member of the factor. Otherwise their labels must tell.
    pub is_named: bool,
}

enum Purpose {
    Term(usize, usize),
    Key(usize),
}

pub fn read(
    schema: &Schema,
    request: &Request,
    tables: Vec<Table>,
    sources: &[Option<Source>],
    factors: &[Factor],
    data: &Data,
) -> Outcome<Taken> {
    let empty = |source: &Source| Columns { table: source.table, terms: source.columns.iter().map(|_| None).collect() };
    let variables = sources.iter().map(|source| source.as_ref().map(empty)).collect();
    let mut taken = Taken { variables, keys: Vec::new() };
    let first_heading = |source: &Source| Some(tables[source.table].headings[source.columns[0]?].clone());
    let first_headings: Vec<_> = sources.iter().map(|source| first_heading(source.as_ref()?)).collect();

    for (number, table) in tables.into_iter().enumerate() {
        let own = |variable: usize| sources[variable].as_ref().filter(|source| source.table == number);
        let mut plan = Vec::new();
        for factor in factors {
            for (variable, source) in factor.members.iter().filter_map(|&member| Some((member, own(member)?))) {
                for (term, column) in source.columns.iter().enumerate().filter_map(|(term, it)| Some((term, (*it)?))) {
                    let as_labels = factor.given.or(levels_of(request, &table.headings[column])).is_some();
                    plan.push((Purpose::Term(variable, term), Wanted { column, as_labels }));
                }
            }
        }
        if plan.is_empty() {
            return Err(unused(schema, &table));
        }

        let headings = Headings::of(&table);
        let bound: HashSet<usize> = plan.iter().map(|(_, wanted)| wanted.column).collect();
        for (position, factor) in factors.iter().enumerate() {
            let arrays = (0..sources.len()).filter(|&it| own(it).is_some()).map(|it| &schema.data[it]);
            let level_sizes: Vec<_> = arrays.filter(|it| factor.spans(it, 0)).map(|it| it.sizes[0]).collect();
            if level_sizes.is_empty() {
                continue;
            }
            let mut named = None;
            for &member in factor.members.iter().filter(|&&member| schema.data[member].sizes.len() == 1) {
                named = match (named, own(member), &first_headings[member]) {
                    (Some(_), ..) => break,
                    // An index into its own table, such as a permutation, is no key.
                    (_, Some(_), _) if level_sizes.contains(&schema.data[member].sizes[0]) => None,
                    (_, Some(source), _) => source.columns[0],
                    (_, None, Some(heading)) => headings.find(heading)?.or(headings.find(schema.data[member].name)?),
                    (_, None, None) => headings.find(schema.data[member].name)?,
                };
            }
            let could_have_labels = factor.given.is_some() || factor.members.iter().any(|&it| sources[it].is_some());
            let spare = (0..table.headings.len()).filter(|column| could_have_labels && !bound.contains(column));
            let columns = named.map_or_else(|| spare.collect(), |column| vec![column]);
            let wanted =
                |column| (Purpose::Key(taken.keys.len()), Wanted { column, as_labels: factor.given.is_some() });
            plan.extend(columns.into_iter().map(wanted));
            taken.keys.push(Key { factor: position, table: number, candidates: Vec::new(), is_named: named.is_some() });
        }

        for variable in schema.data.iter().filter(|it| !it.sizes.is_empty() && it.is_in(data) && !request.sets(it.name))
        {
            let is_key =
                |column| plan.iter().any(|(purpose, it)| matches!(purpose, Purpose::Key(_)) && it.column == column);
            if headings.find_exactly(variable.name)?.is_some_and(|column| !is_key(column) && !bound.contains(&column)) {
                let message =
                    format!("`{}` is a column of `{}`, but another file gives it too", variable.name, table.file);
                return Err(Diagnostic::new(message).at(variable.span, "").help("remove it from one of them"));
            }
        }

        let wanted: Vec<_> = plan.iter().map(|&(_, wanted)| wanted).collect();
        for ((purpose, _), column) in plan.into_iter().zip(table.read(&wanted).map_err(diagnostic)?) {
            match purpose {
                Purpose::Term(variable, term) => {
                    let column = column.map_err(diagnostic)?;
                    taken.variables[variable].as_mut().expect("it has a source").terms[term] = Some(column);
                }
                Purpose::Key(key) if taken.keys[key].is_named => {
                    taken.keys[key].candidates.push(column.map_err(diagnostic)?)
                }
                Purpose::Key(key) => taken.keys[key].candidates.extend(column),
            }
        }
    }
    Ok(taken)
}

fn unused(schema: &Schema, table: &Table) -> Diagnostic {
    let names: Vec<_> = schema.data.iter().filter(|it| !it.sizes.is_empty()).map(|it| it.name).collect();
    let wanted = if names.is_empty() { "no lists".into() } else { quoted(&names) };
    Diagnostic::new(format!("the model takes no column of `{}`", table.file)).help(format!(
        "the model declares {wanted}, and the table's header is {}. Name the columns like the variables, or pair \
         them with --columns VARIABLE=COLUMN",
        quoted(&table.headings)
    ))
}
