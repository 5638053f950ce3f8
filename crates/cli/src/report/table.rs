//! The summary as a table of a terminal's size.

use std::collections::BTreeSet;

use console::{Alignment, measure_text_width, pad_str};
use ppl_stats::{Interval, IntervalKind, Summary};

use super::{Analysis, Column, variable_of};

pub const MAX_ROWS: usize = 30;
/// An abridged table adds this many of the worst columns by each of R-hat, bulk ESS and tail ESS.
const WORST_ROWS: usize = 2;
const MAX_NAME_WIDTH: usize = 60;

type Row = Vec<String>;

pub fn draw(analysis: &Analysis, chosen: &[usize], in_full: bool) -> String {
    let mut columns: Vec<&Column> = chosen.iter().map(|&place| &analysis.columns[place]).collect();
    let is_chain = analysis.approximate_heading().is_none();
    // A mode's heading gives its density, and not every draw of an approximation has one.
    columns.retain(|column| is_chain || column.name != "lp__");
    let shown = if in_full || columns.len() <= MAX_ROWS {
        (0..columns.len()).collect()
    } else {
        abridge(&columns, is_chain, MAX_ROWS)
    };
    let rows: Vec<Row> =
        std::iter::once(heading(analysis)).chain(shown.iter().map(|&i| row(analysis, columns[i]))).collect();
    let mut text = aligned(&rows);
    if shown.len() < columns.len() {
        text += &format!(
            "\nThese are {} of {} columns: the first of each variable{}.\n",
            shown.len(),
            columns.len(),
            if is_chain { " and the worst mixed" } else { "" }
        );
        text += "See others with `ppl summary FIT --variables NAMES`, or with --all.\n";
    }
    text
}

/// The first cell of each row goes to the left, and the others to the right.
pub fn aligned(rows: &[Row]) -> String {
    let width = |i: usize| rows.iter().map(|row| measure_text_width(&row[i])).max().unwrap_or_default();
    let widths = Vec::from_iter((0..rows[0].len()).map(width));
    let gap = if widths.iter().sum::<usize>() + 2 * (widths.len() - 1) <= 80 { 2 } else { 1 };
    let mut text = String::new();
    for row in rows {
        text += &pad_str(&row[0], widths[0].min(MAX_NAME_WIDTH), Alignment::Left, None);
        text.extend(row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("{cell:>0$}", width + gap)));
        text.push('\n');
    }
    text
}

/// The worst columns, then each variable's first element, each one's second, and so on until the table is full.
fn abridge(columns: &[&Column], is_chain: bool, most: usize) -> BTreeSet<usize> {
    let mut shown = BTreeSet::new();
    let measures: [fn(&Summary) -> f64; 3] = [|s| -s.rhat, |s| s.ess_bulk, |s| s.ess_tail];
    for goodness in measures.into_iter().filter(|_| is_chain) {
        let varying = columns.iter().enumerate().filter(|(_, column)| !column.summary.is_constant);
        let mut ranked: Vec<_> = varying.map(|(i, column)| (goodness(&column.summary), i)).collect();
        ranked.retain(|(goodness, _)| !goodness.is_nan());
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        shown.extend(ranked.iter().take(WORST_ROWS).map(|&(_, i)| i));
    }
    let variables = columns.chunk_by(|a, b| variable_of(&a.name) == variable_of(&b.name));
    let mut by_element: Vec<(usize, usize)> = variables.flat_map(|elements| 0..elements.len()).zip(0..).collect();
    by_element.sort_unstable();
    for (_, place) in by_element {
        if shown.len() < most {
            shown.insert(place);
        }
    }
    shown
}

pub fn interval_headings(Interval { kind, mass }: Interval) -> [String; 2] {
    let percent = |share: f64| format!("{}%", (share * 1e8).round() / 1e6);
    match kind {
        IntervalKind::EqualTailed => [0.5 - mass / 2.0, 0.5 + mass / 2.0].map(percent),
        IntervalKind::HighestDensity => [format!("{} hdi", percent(mass)), "to".into()],
    }
}

fn heading(analysis: &Analysis) -> Row {
    let [lower, upper] = interval_headings(analysis.interval);
    let names = ["", "mean", "sd", "mcse", &lower, &upper, "ess_bulk", "ess_tail", "rhat"];
    let names = if analysis.run.optimum.is_some() { &["", "estimate", "se"] } else { &names[..cells(analysis)] };
    names.iter().map(|&name| name.into()).collect()
}

/// Independent draws have no diagnostics of mixing.
fn cells(analysis: &Analysis) -> usize {
    if analysis.run.approximation.is_some() { 6 } else { 9 }
}

/// A location needs enough digits to show its spread: 2019.37 with an sd of 0.12, not 2019.
pub fn digits_for(summary: &Summary) -> usize {
    let excess = (summary.mean.abs() / summary.sd).log10().floor();
    if excess.is_finite() { (excess + 2.0).clamp(3.0, 10.0) as usize } else { 3 }
}

impl Analysis {
    /// The heading and at most `most` rows, each with the name of its column, as [`draw`] would choose them.
    pub fn cells(&self, chosen: &[usize], most: usize) -> (Row, Vec<(&str, Summary, Row)>) {
        let columns = Vec::from_iter(chosen.iter().map(|&place| &self.columns[place]).filter(|it| it.name != "lp__"));
        let shown = abridge(&columns, self.approximate_heading().is_none(), most).into_iter().map(|i| columns[i]);
        (heading(self), shown.map(|it| (it.name.as_str(), it.summary, row(self, it))).collect())
    }
}

fn row(analysis: &Analysis, Column { name, summary, .. }: &Column) -> Row {
    let digits = digits_for(summary);
    if analysis.run.optimum.is_some() {
        let error = if summary.sd.is_nan() { "-".into() } else { rounded(summary.sd, 3) };
        return vec![analysis.shown(name), rounded(summary.mean, digits + 1), error];
    }
    let diagnostic = |value: f64, decimals: usize| match value {
        _ if summary.is_constant || value.is_nan() => "-".into(),
        100.0.. if decimals > 0 => ">99".into(),
        _ => format!("{value:.decimals$}"),
    };
    let all = [
        analysis.shown(name),
        rounded(summary.mean, digits),
        rounded(summary.sd, 3),
        rounded(summary.mcse, 2),
        rounded(summary.lower, digits),
        rounded(summary.upper, digits),
        diagnostic(summary.ess_bulk, 0),
        diagnostic(summary.ess_tail, 0),
        diagnostic(summary.rhat, 3),
    ];
    all.into_iter().take(cells(analysis)).collect()
}

/// `value` to `digits` significant digits, or to its units if that is finer and still short.
pub fn rounded(value: f64, digits: usize) -> String {
    let exponent = value.abs().log10().floor();
    if !value.is_finite() || value.fract() == 0.0 && exponent < 7.0 {
        format!("{}", value + 0.0)
    } else if (-3.0..7.0).contains(&exponent) {
        format!("{value:.*}", (digits as f64 - 1.0 - exponent).max(0.0) as usize)
    } else {
        format!("{value:.*e}", digits - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::rounded;

    #[test]
    fn numbers_are_short_at_any_size() {
        let values = [0.66666, -12.345, 123456.7, 0.001234, 1.234e-9, 1e300, 3.0, -0.0, f64::NAN, f64::NEG_INFINITY];
        let expected = ["0.667", "-12.3", "123457", "0.00123", "1.23e-9", "1.00e300", "3", "0", "NaN", "-inf"];
        assert_eq!(values.map(|value| rounded(value, 3)), expected);
    }
}
