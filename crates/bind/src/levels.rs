//! From the labels in some columns to one list of levels, and from cells to their places in it.

use std::collections::{HashMap, HashSet};

use ppl_io::{Cells, Column, Label, excerpt};
use unicode_normalization::UnicodeNormalization;

use crate::{Levels, Outcome, diagnostic, quoted};

/// Those that are listed, then the others in sorted order if the list allows any.
pub fn collect(columns: &[&Column], given: Option<&Levels>) -> Outcome<Vec<String>> {
    let listed = given.map_or(&[][..], |given| &given.listed);
    if given.is_some_and(|given| !given.is_open) {
        return Ok(listed.to_vec());
    }
    let is_listed: HashSet<&String> = listed.iter().collect();
    let listed_forms: HashMap<String, &String> = listed.iter().map(|text| (folded(text), text)).collect();
    let mut seen: HashMap<String, (&Column, &Label)> = HashMap::new();
    let mut others = Vec::new();
    for &column in columns {
        for label in column.labels().iter().filter(|label| !is_listed.contains(&label.text)) {
            column.require_present(label).map_err(diagnostic)?;
            let form = folded(&label.text);
            if let Some(twin) = listed_forms.get(&form) {
                return Err(near_twins(column, label, twin, "--levels"));
            }
            match seen.insert(form, (column, label)) {
                None => others.push(label.text.clone()),
                // One file may pad all its cells and another none.
                Some((other, twin)) if twin.text == label.text && !std::ptr::eq(other, column) => {}
                Some((_, twin)) if twin.spelling == label.spelling => {}
                Some((other, twin)) => return Err(near_twins(column, label, &twin.spelling, &other.place(twin.first))),
            }
        }
    }
    sort(&mut others);
    Ok([listed, &others].concat())
}

/// The place of each cell's label among `levels`, from 0.
pub fn positions(column: &Column, levels: &[String]) -> Outcome<Vec<u32>> {
    let Cells::Text { labels, cells } = &column.cells else { unreachable!("a factor with levels has only text") };
    let places: HashMap<&String, u32> = levels.iter().zip(0..).collect();
    let place = |label: &Label| {
        places.get(&label.text).copied().ok_or_else(|| {
            let error = column.error(label.first, format!("`{}` is not among its levels", excerpt(&label.text)));
            diagnostic(
                error.help(format!("the levels are {}. Correct the cell, or add it to --levels", quoted(levels))),
            )
        })
    };
    let places = labels.iter().map(place).collect::<Outcome<Vec<_>>>()?;
    Ok(cells.iter().map(|&cell| places[cell as usize]).collect())
}

/// How to list the levels on a command line, or only the option's form if they are many.
pub fn option(name: &str, levels: &[String]) -> String {
    let is_plain = |level: &String| level.len() <= 40 && !level.contains([',', '"', '\'']);
    let is_short = levels.len() <= 12 && levels.iter().all(is_plain);
    format!("--levels '{name}={}'", if is_short { levels.join(",") } else { "FIRST,SECOND,...".into() })
}

fn near_twins(column: &Column, label: &Label, twin: &str, place: &str) -> ppl_grammar::Diagnostic {
    let (own, twin) = (excerpt(&label.spelling), excerpt(twin));
    let problem = format!("\"{own}\" differs only in case, spaces or form from \"{twin}\" in {place}");
    diagnostic(column.error(label.first, problem).help("spell them alike. If they are distinct, list both in --levels"))
}

/// What is left of a label without the differences that are most likely slips.
fn folded(label: &str) -> String {
    let plain = |c: char| match c {
        '\u{2018}' | '\u{2019}' => Some('\''),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{200b}' | '\u{feff}' | '\u{ad}' => None,
        _ => Some(c).filter(|c| !c.is_whitespace()),
    };
    let form: String = label.nfkc().filter_map(plain).flat_map(char::to_lowercase).collect();
    let is_integer = form.bytes().all(|byte| byte.is_ascii_digit());
    if is_integer { form.trim_start_matches('0').into() } else { form.trim_end_matches('.').into() }
}

/// By value if all are numbers, and otherwise by their letters, whatever the case and the locale.
fn sort(labels: &mut [String]) {
    let value = |label: &String| label.parse::<f64>().ok();
    if labels.iter().all(|label| value(label).is_some()) {
        // Long IDs may be equal as reals.
        labels.sort_by(|a, b| value(a).unwrap_or_default().total_cmp(&value(b).unwrap_or_default()).then(a.cmp(b)));
    } else {
        labels
            .sort_by_cached_key(|label| (label.nfd().flat_map(char::to_lowercase).collect::<String>(), label.clone()));
    }
}
