//! Chooses the table and the columns of each variable.

use std::collections::HashMap;

use ppl_grammar::Diagnostic;
use ppl_io::{Data, Table};

use crate::declared::{Declared, Schema, Size};
use crate::headings::{Headings, in_file, loose};
use crate::uses::Uses;
use crate::{Outcome, Request, factors, sizes};

#[derive(Clone)]
pub struct Source {
    pub table: usize,
    /// `None` is a column of ones.
    pub columns: Vec<Option<usize>>,
}

/// One answer for each variable of the data block.
pub fn find(
    schema: &Schema,
    uses: &Uses,
    request: &Request,
    tables: &[Table],
    data: &Data,
) -> Outcome<Vec<Option<Source>>> {
    let headings: Vec<_> = tables.iter().map(Headings::of).collect();
    let mut arrays = HashMap::<String, Vec<&str>>::new();
    for variable in schema.data.iter().filter(|variable| !variable.sizes.is_empty()) {
        arrays.entry(loose(variable.name)).or_default().push(variable.name);
    }
    let offers =
        schema.data.iter().map(|variable| match request.columns.iter().find(|(name, _)| name == variable.name) {
            Some(_) if schema.is_counter(variable) => {
                let message = format!("--columns names `{}`, which is a size", variable.name);
                Err(Diagnostic::new(message).help("leave it to be inferred, or give it with --set"))
            }
            Some((_, list)) => listed(variable, list, request, tables, &headings),
            None if variable.is_in(data) || request.sets(variable.name) || schema.is_counter(variable) => {
                Ok(Vec::new())
            }
            None => named(variable, &arrays, &headings),
        });
    let offers = offers.collect::<Outcome<Vec<_>>>()?;

    // A column in several tables belongs to the one whose other variables have as many rows. Elsewhere it is a key.
    let has_rows = |source: &Source, size: &Size| {
        let mut variables = schema.data.iter().zip(&offers);
        variables.any(|(it, offers)| {
            matches!(&offers[..], [only] if only.table == source.table) && it.sizes.first() == Some(size)
        })
    };
    let choose = |(number, (variable, offers)): (usize, (&Declared, &Vec<Source>))| {
        let counts = factors::counts(schema, uses, number);
        let alike = |source: &&Source| variable.sizes.first().is_some_and(|rows| has_rows(source, rows));
        let ungrouped = |source: &&Source| !counts.iter().any(|&count| has_rows(source, &Size::Of(count, 0)));
        let (alike, ungrouped): (Vec<_>, Vec<_>) =
            (offers.iter().filter(alike).collect(), offers.iter().filter(ungrouped).collect());
        match (&offers[..], &alike[..], &ungrouped[..]) {
            ([] | [_], _, _) => Ok(offers.first().cloned()),
            (_, &[only], _) | (_, [], &[only]) => Ok(Some(only.clone())),
            ([first, second, ..], _, _) => {
                let (name, first, second) = (variable.name, &tables[first.table].file, &tables[second.table].file);
                let help = format!("choose one, as in --columns '{name}={first}:{name}'. Tables are not stacked");
                Err(Diagnostic::new(format!("`{name}` is in both `{first}` and `{second}`"))
                    .at(variable.span, "")
                    .help(help))
            }
        }
    };
    schema.data.iter().zip(&offers).enumerate().map(choose).collect()
}

/// The tables that have a column of the variable's name, or for a matrix, `X.1`, `X.2` and so on.
/// `arrays` has the data's arrays by their loose names. Where two are alike, as `x` and `X`, only spelling tells.
fn named(variable: &Declared, arrays: &HashMap<String, Vec<&str>>, tables: &[Headings]) -> Outcome<Vec<Source>> {
    let find = |headings: &Headings, name: &str| {
        let is_contested = arrays.get(&loose(name)).is_some_and(|alike| alike != &[variable.name]);
        if is_contested { headings.find_exactly(name) } else { headings.find(name) }
    };
    let mut sources = Vec::new();
    for (table, headings) in tables.iter().enumerate().filter(|_| variable.sizes.len() <= 2) {
        let mut columns = Vec::new();
        while variable.sizes.len() == 2
            && let Some(column) = find(headings, &format!("{}.{}", variable.name, columns.len() + 1))?
        {
            columns.push(Some(column));
        }
        if columns.is_empty() {
            columns.extend(find(headings, variable.name)?.map(Some));
        }
        sources.extend((!columns.is_empty()).then_some(Source { table, columns }));
    }
    Ok(sources)
}

/// The tables that have every column of the list.
fn listed(
    variable: &Declared,
    list: &[String],
    request: &Request,
    tables: &[Table],
    headings: &[Headings],
) -> Outcome<Vec<Source>> {
    let (name, (file, list)) = (variable.name, in_file(request, list));
    let fail = |message: String, help: String| Err(Diagnostic::new(message).at(variable.span, "").help(help));
    if variable.sizes.len() > 2 || variable.sizes.len() < 2 && list.len() > 1 {
        let message = format!("`{name}` cannot be made of the columns that --columns lists");
        return fail(message, "a vector takes one column, and a matrix several".into());
    }
    let (mut sources, mut fewest_absent) = (Vec::new(), list.iter().collect::<Vec<_>>());
    for (table, headings) in headings.iter().enumerate() {
        if file.is_some_and(|file| file.display().to_string() != tables[table].file) {
            continue;
        }
        let columns = list.iter().map(|heading| headings.find(heading)).collect::<Outcome<Vec<_>>>()?;
        let is_absent = |(heading, column): &(&String, &Option<usize>)| column.is_none() && *heading != "1";
        let absent: Vec<_> = list.iter().zip(&columns).filter(is_absent).map(|(heading, _)| heading).collect();
        if absent.is_empty() && columns.iter().any(Option::is_some) {
            sources.push(Source { table, columns });
        } else if (1..fewest_absent.len()).contains(&absent.len()) {
            fewest_absent = absent;
        }
    }
    if sources.is_empty() && !(request.is_partial && fewest_absent.len() == list.len()) {
        let absent = fewest_absent.first().map_or("", |heading| heading.as_str());
        let message = format!("--columns gives `{name}` the column `{absent}`, which its table lacks");
        return fail(message, sizes::contents(tables).describe(absent));
    }
    Ok(sources)
}
