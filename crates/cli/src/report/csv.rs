//! The summary as CSV.

use csv::{QuoteStyle, WriterBuilder};

use super::Analysis;

/// A label stands inside the quoted name of its variable, so no spreadsheet takes it for a formula, a number or a date.
pub fn csv(analysis: &Analysis, chosen: &[usize]) -> String {
    let write = || {
        let mut writer = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
        for (row, column) in chosen.iter().map(|&place| &analysis.columns[place]).enumerate() {
            let figures = analysis.figures(&column.summary);
            if row == 0 {
                writer.write_record(["variable"].into_iter().chain(figures.iter().map(|(key, _)| *key)))?;
            }
            writer.write_field(analysis.shown(&column.name))?;
            writer.write_record(figures.iter().map(|(_, value)| format!("{value:?}")))?;
        }
        writer.into_inner().map_err(|error| error.into_error())
    };
    String::from_utf8_lossy(&write().expect("memory takes every record")).into_owned()
}
