//! Columns by the labels of their positions: `alpha.27` as `alpha[Hennepin]`.

use ppl_io::{Labels, label};

use super::{bracketed, variable_of};

pub fn labelled(labels: &Labels, column: &str) -> String {
    let variable = variable_of(column);
    if !labels.axes.contains_key(variable) {
        return bracketed(column);
    }
    let name = |(axis, index): (usize, &str)| {
        let label =
            index.parse::<usize>().ok().and_then(|index| labels.along(variable, axis).get(index.checked_sub(1)?));
        label.map_or(index, String::as_str).to_owned()
    };
    format!("{variable}[{}]", column.split('.').skip(1).enumerate().map(name).collect::<Vec<_>>().join(","))
}

/// A request such as `alpha[Hennepin]` with positions for its labels, or `None` if an index could be either.
pub fn with_positions(labels: &Labels, request: &str) -> Option<String> {
    let Some((variable, indices)) = request.trim().strip_suffix(']').and_then(|request| request.split_once('[')) else {
        return Some(request.into());
    };
    let (variable, parts) = (variable.trim(), indices.split(',').collect::<Vec<_>>());
    let (mut rest, mut positions) = (&parts[..], Vec::new());
    while let [index, ..] = rest {
        let names = labels.along(variable, positions.len());
        // A label may hold commas.
        let find = |length: usize| {
            let wanted = label(&rest[..length].join(","));
            Some((names.iter().position(|name| *name == wanted)?, length))
        };
        let (position, length) = match (1..=rest.len()).rev().find_map(find) {
            Some((position, length)) => ((position + 1).to_string(), length),
            None if names.iter().any(|name| name.parse::<u128>().is_ok()) => return None,
            None => (index.to_string(), 1),
        };
        positions.push(position);
        rest = &rest[length..];
    }
    Some(format!("{variable}[{}]", positions.join(",")))
}
