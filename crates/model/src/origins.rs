//! Adds the table, row and column of the data that a message is about.
//!
//! Messages are written by the program itself, which knows no files. They quote an element as `y[17]`, or as `y[n]`
//! with ", where n = 17", or as "element 17 of `y`".

use std::collections::BTreeMap;

use ppl_grammar::Sources;
use ppl_io::Origin;

use crate::Error;

const MOST_CELLS: usize = 3;

#[derive(Clone, Default)]
pub struct Origins(pub BTreeMap<String, Origin>);

impl Origins {
    pub fn locate(&self, mut error: Error) -> Error {
        for diagnostic in &mut error.diagnostics {
            let code = diagnostic.labels.first().map_or("", |label| Sources::text(&error.sources, label.span));
            let quoted = diagnostic.message.split('`').skip(1).step_by(2);
            let mut cells: Vec<String> = quoted.flat_map(|text| self.cells(text, &diagnostic.message)).collect();
            if cells.is_empty() {
                cells = self.cells(code, &diagnostic.message);
            }
            cells.dedup();
            cells.truncate(MOST_CELLS);
            if !cells.is_empty() {
                cells.extend(diagnostic.help.take());
                diagnostic.help = Some(cells.join("\n"));
            }
        }
        error
    }

    /// A sentence for each element of a table in `code` whose position `message` gives.
    fn cells(&self, code: &str, message: &str) -> Vec<String> {
        let word_after = |lead: &str| message.split_once(lead)?.1.split([' ', ',']).next();
        let counters = message.rsplit_once(", where ").map_or("", |(_, counters)| counters);
        let position = |index: &str| {
            let mut values = counters.split(", ").filter_map(|counter| counter.split_once(" = "));
            let value = values.find(|&(name, _)| name == index.trim()).map_or(index, |(_, value)| value);
            value.trim().parse::<usize>().ok()?.checked_sub(1)
        };
        let cell = |piece: &str, rest: &str| {
            let name = piece.trim_end_matches(|c| !is_in_name(c));
            let origin = self.0.get(name)?;
            let (row, column) = if piece.ends_with('[') {
                let mut indices = rest.split(']').next()?.split(',');
                (position(indices.next()?)?, indices.next().and_then(position))
            } else if let Some(element) = word_after("element ") {
                (position(element)?, None)
            } else {
                let index: f64 = word_after("index ")?.parse().ok()?;
                (origin.extremes.iter().find(|&&(_, value)| value == index)?.0, None)
            };
            let heading = if let [only] = &origin.headings[..] {
                Some(only)
            } else {
                origin.headings.get(column.unwrap_or(usize::MAX))
            };
            let heading = heading.map_or(String::new(), |heading| format!(", column `{heading}`"));
            Some(format!("`{name}[{}]` comes from `{}`, row {}{heading}", row + 1, origin.file, origin.rows.get(row)?))
        };
        let mut rest = code;
        let pieces = code.split_inclusive(|c| !is_in_name(c));
        pieces
            .filter_map(|piece| {
                rest = &rest[piece.len()..];
                cell(piece, rest)
            })
            .collect()
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
