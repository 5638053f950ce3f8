//! Makes each variable's array from its columns.

use std::collections::BTreeMap;

use ppl_grammar::Diagnostic;
use ppl_io::{Array, Cells, Column, Data, MAX_VALUES, Origin, excerpt};

use crate::coding::{Coding, Join};
use crate::declared::Declared;
use crate::factors::levels_of;
use crate::headings::{in_file, loose};
use crate::sizes::Claim;
use crate::taken::Columns;
use crate::{Binder, Outcome, diagnostic, levels, quoted};

const INTERCEPT: &str = "Intercept";

impl Binder<'_> {
    /// Adds the arrays and their labels to `data`, and gives what their shapes say of the sizes.
    pub fn make_arrays(&self, taken: Vec<Option<Columns>>, codings: &[Coding], data: &mut Data) -> Outcome<Vec<Claim>> {
        let coded = self.factors.iter().zip(codings);
        data.labels.levels =
            coded.clone().filter_map(|(it, coding)| Some((self.name(it).into(), coding.levels.clone()?))).collect();
        let shifted = coded.clone().filter(|(_, coding)| coding.levels.is_some() && coding.first_code != 1.0);
        data.labels.first_codes =
            shifted.map(|(it, coding)| (self.name(it).into(), coding.first_code as i32)).collect();
        self.add_dummy_levels(&taken, &mut data.labels.levels)?;
        let mut claims = Vec::new();
        for (number, Columns { table, terms }) in taken.into_iter().enumerate().filter_map(|(i, it)| Some((i, it?))) {
            let variable = &self.schema.data[number];
            let first = terms.iter().flatten().next().expect("not every column is of ones");
            let (file, rows, headings) = (first.file.clone(), first.rows.clone(), vec![first.heading.clone()]);
            let mut origin = Origin { file, rows, headings, extremes: Vec::new() };
            let list = self.request.columns.iter().find(|(name, _)| name == variable.name);
            data.labels.columns.extend(list.map(|(name, list)| (name.clone(), in_file(self.request, list).1)));

            let mut array = if variable.sizes.len() == 2 {
                let (array, names) = matrix(variable, terms, &data.labels.levels, &mut origin)?;
                let reason = format!("`{}` has the columns {}", variable.name, quoted(&names));
                claims.push(Claim::exactly(variable, variable.sizes[1], names.len(), reason));
                data.labels.headings.extend(list.map(|(name, _)| (name.clone(), names)));
                array
            } else {
                let (_, coding) = coded.clone().find(|(it, _)| it.members.contains(&number)).expect("it is no size");
                Self::list(variable, terms.into_iter().flatten().next().expect("a list has one column"), coding)?
            };

            let joins = coded.clone().filter(|(factor, _)| factor.spans(variable, 0)).flat_map(|(_, it)| &it.joins);
            let mut reason = format!("`{}` has {} rows", origin.file, origin.rows.len());
            if let Some(join) = joins.into_iter().find(|join| join.table == table) {
                array = joined(array, join, &mut origin)?;
                reason = format!("column `{}` of `{}` has {} levels", join.key.heading, origin.file, origin.rows.len());
            }
            claims
                .extend(variable.sizes.first().map(|&size| Claim::exactly(variable, size, origin.rows.len(), reason)));
            if variable.is_int && variable.sizes.len() == 1 {
                let values = array.values.iter().copied().enumerate();
                let order = |a: &(usize, f64), b: &(usize, f64)| a.1.total_cmp(&b.1);
                origin.extremes = values.clone().min_by(order).into_iter().chain(values.rev().max_by(order)).collect();
            }
            data.insert(variable.name, array);
            data.origins.insert(variable.name.into(), origin);
        }
        Ok(claims)
    }

    /// A vector, or a scalar from a column that has one value throughout.
    fn list(variable: &Declared, mut column: Column, coding: &Coding) -> Outcome<Array> {
        let values = match (&coding.levels, &mut column.cells) {
            (Some(levels), _) => {
                let positions = levels::positions(&column, levels)?;
                positions.into_iter().map(|position| coding.first_code + f64::from(position)).collect()
            }
            (None, Cells::Numbers(values)) => std::mem::take(values),
            (None, Cells::Text { .. }) => unreachable!("a factor with text has levels"),
        };
        if !variable.sizes.is_empty() {
            return Ok(Array { dims: vec![values.len()], values });
        }
        match values.iter().position(|value| value.to_bits() != values[0].to_bits()) {
            None => Ok(Array::scalar(values[0])),
            Some(cell) => {
                let problem =
                    format!("this differs from row {}, but `{}` is a single value", column.rows[0], variable.name);
                let help = format!("declare it as an array, or give it with --set {}=VALUE", variable.name);
                Err(diagnostic(column.error(cell, problem).help(help)).at(variable.span, ""))
            }
        }
    }

    /// Columns of one name have the same dummies in every matrix, and the levels of any variable of that name.
    fn add_dummy_levels(&self, taken: &[Option<Columns>], known: &mut BTreeMap<String, Vec<String>>) -> Outcome {
        let mut by_heading = BTreeMap::<String, Vec<&Column>>::new();
        for (number, columns) in
            taken.iter().enumerate().filter(|&(number, _)| self.schema.data[number].sizes.len() == 2)
        {
            let terms = columns.iter().flat_map(|columns| columns.terms.iter().flatten());
            for column in terms.filter(|column| !column.labels().is_empty()) {
                if self.uses.data[number].counts_from_one {
                    let variable = &self.schema.data[number];
                    let error = column.error(0, format!("this is text, but `{}` is a table of indices", variable.name));
                    return Err(
                        diagnostic(error.help("declare one array for each column of labels")).at(variable.span, "")
                    );
                }
                by_heading.entry(loose(&column.heading)).or_default().push(column);
            }
        }
        for (key, columns) in by_heading {
            let (column, given) = (columns[0], levels_of(self.request, &key));
            if known.keys().any(|name| loose(name) == key) {
                continue;
            }
            let levels = levels::collect(&columns, given)?;
            let is_numeral = |level: &String| level.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_numeric);
            let first = excerpt(&column.labels()[0].text);
            if given.is_none() && levels.iter().all(is_numeral) {
                let help = format!("write plain numbers, or to make dummies of it, add --levels '{}'", column.heading);
                return Err(diagnostic(column.error(0, format!("`{first}` is not a number")).help(help)));
            }
            if levels.len() < 2 {
                let help = "leave it out of --columns, or list its other levels in --levels";
                return Err(diagnostic(
                    column.error(0, format!("`{first}` is the only label, so it has no dummy")).help(help),
                ));
            }
            known.insert(column.heading.clone(), levels);
        }
        Ok(())
    }
}

/// The matrix, and the names of its columns. Each level of a factor but the first gets a column of 0 and 1.
fn matrix(
    variable: &Declared,
    terms: Vec<Option<Column>>,
    levels: &BTreeMap<String, Vec<String>>,
    origin: &mut Origin,
) -> Outcome<(Array, Vec<String>)> {
    let levels_of = |column: &Column| {
        let found =
            levels.iter().find(|(name, _)| !column.labels().is_empty() && loose(name) == loose(&column.heading));
        found.map(|(_, levels)| levels)
    };
    let (mut names, mut starts) = (Vec::new(), Vec::new());
    origin.headings.clear();
    for term in &terms {
        let heading = term.as_ref().map_or(INTERCEPT, |column| &column.heading);
        starts.push(names.len());
        match term.as_ref().and_then(levels_of) {
            Some(levels) => names.extend(levels[1..].iter().map(|level| format!("{heading}={level}"))),
            None => names.push(heading.into()),
        }
        origin.headings.resize(names.len(), heading.into());
    }
    let (rows, width) = (origin.rows.len(), names.len());
    if rows.saturating_mul(width) > MAX_VALUES {
        let message = format!("`{}` would have {rows} x {width} values, past the limit of {MAX_VALUES}", variable.name);
        return Err(Diagnostic::new(message).at(variable.span, "").help("use a factor of many levels as an index"));
    }
    let mut values = vec![0.0; rows * width];
    for (term, start) in terms.into_iter().zip(starts) {
        let rows = values.chunks_exact_mut(width.max(1));
        match &term {
            None => rows.for_each(|row| row[start] = 1.0),
            Some(Column { cells: Cells::Numbers(numbers), .. }) => {
                rows.zip(numbers).for_each(|(row, &it)| row[start] = it)
            }
            Some(column) => {
                let positions = levels::positions(column, levels_of(column).expect("text in a matrix has levels"))?;
                let marked = rows.zip(positions).filter(|&(_, position)| position > 0);
                marked.for_each(|(row, position)| row[start + position as usize - 1] = 1.0);
            }
        }
    }
    Ok((Array { dims: vec![rows, width], values }, names))
}

/// One row for each level, in their order. Rows of the same level must agree.
fn joined(Array { mut dims, values }: Array, join: &Join, origin: &mut Origin) -> Outcome<Array> {
    let width = values.len() / join.levels.len();
    let row = |row: usize| &values[row * width..][..width];
    for (later, &level) in join.levels.iter().enumerate() {
        let first = join.firsts[level as usize].unwrap_or(later);
        if let Some(column) = row(later).iter().zip(row(first)).position(|(a, b)| a != b && !(a.is_nan() && b.is_nan()))
        {
            let problem = format!("row {} has the same, but another `{}`", origin.rows[first], origin.headings[column]);
            let help = "a variable with one entry for each level needs one row for each, or rows that agree";
            return Err(diagnostic(join.key.error(later, problem).help(help)));
        }
    }
    origin.rows = join.firsts.iter().map(|first| first.map_or(0, |first| origin.rows[first])).collect();
    dims[0] = join.firsts.len();
    let blank = vec![f64::NAN; width];
    Ok(Array { dims, values: join.firsts.iter().flat_map(|first| first.map_or(&blank[..], row)).copied().collect() })
}
