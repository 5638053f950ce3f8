//! `ppl summary`.

use ppl_io::Fit;

use crate::arguments::{SummaryArguments, TableArguments};
use crate::failure::Failure;
use crate::report::{self, Analysis};
use crate::terminal;

pub fn run(arguments: &SummaryArguments) -> Result<(), Failure> {
    let fit = match &arguments.fit[..] {
        [folder] if !folder.is_file() => Fit::open_so_far(folder)?,
        files => Fit::import(files)?,
    };
    if arguments.json {
        let (analysis, chosen) = analyse(fit, &arguments.table)?;
        terminal::print_json(&report::json(&analysis, &chosen))
    } else if arguments.csv {
        let (analysis, chosen) = analyse(fit, &arguments.table)?;
        terminal::print(&report::csv(&analysis, &chosen))
    } else {
        print_text(fit, &arguments.table)
    }
}

pub fn print_text(fit: Fit, table: &TableArguments) -> Result<(), Failure> {
    let (analysis, chosen) = analyse(fit, table)?;
    terminal::print(&report::text(&analysis, &chosen, table))
}

pub fn analyse(fit: Fit, table: &TableArguments) -> Result<(Analysis, Vec<usize>), Failure> {
    let chosen = report::choose(&fit.columns, &fit.run.labels, &table.variables)?;
    let rejected_outputs = fit.run.outcome.as_ref().map_or(0, |outcome| outcome.rejected_outputs);
    let mut analysis = Analysis::new(fit.run.clone(), rejected_outputs, table.interval());
    analysis.read_fit(fit)?;
    Ok((analysis, chosen))
}
