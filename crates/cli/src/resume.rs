//! `ppl resume`: finishes an interrupted run, or adds draws to a finished one.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, Parser};
use ppl_io::{Data, Fit, MAX_CHAINS, Method, NewFit, Run};
use ppl_model::Diagnostic;

use crate::arguments::{MAX_DRAWS, NutsArguments, RunningArguments, count};
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::sample::Job;
use crate::{summary, terminal};

#[derive(Args)]
pub struct ResumeArguments {
    /// A folder that `ppl sample` wrote
    pub fit: PathBuf,
    /// Go on to this many draws per chain in all [default: as first asked]
    #[arg(long, value_name = "N", value_parser = count(1, MAX_DRAWS))]
    draws: Option<usize>,
    /// Go on until every column has this bulk and tail effective sample size
    #[arg(long, value_name = "N", value_parser = count(1, MAX_DRAWS))]
    until_ess: Option<usize>,
    #[command(flatten)]
    pub running: RunningArguments,
}

pub fn run(arguments: &ResumeArguments) -> Result<(), Failure> {
    let began = Instant::now();
    let mut fit = NewFit::reopen(&arguments.fit)?;
    let Run { outcome, settings, .. } = fit.run();
    if outcome.is_some() && arguments.until_ess.is_none() && arguments.draws.is_none_or(|draws| draws == settings.draws)
    {
        fit.tidy();
        terminal::print(&format!("The fit in {} is already finished.\n", arguments.fit.display()))?;
        return summary::print_text(Fit::open(&arguments.fit)?, &arguments.running.table);
    }
    plan(fit.run_mut(), arguments)?;
    let (run, folder) = (fit.run(), fit.working());
    let options = NutsArguments::try_parse_from(["ppl".into()].iter().chain(&run.settings.options))
        .map_err(|error| refusal(arguments, &format!("its options are damaged: {}", error.kind())))?;
    let inputs = Inputs::of_fit(folder, run)?;
    let read = |path: PathBuf| Data::read(&path).map(|values| (path, values));
    let starts = run.starts.iter().map(|name| read(folder.join(name))).collect::<Result<_, _>>()?;
    Job { settings: options.settings(&run.settings), starts, fit, running: &arguments.running, began }.run(inputs)
}

/// Checks that `run` can go on, and sets how far.
fn plan(run: &mut Run, arguments: &ResumeArguments) -> Result<(), Diagnostic> {
    let (refuse, settings) = (|why: &str| refusal(arguments, why), &mut run.settings);
    let Method::Nuts(nuts) = &mut settings.method else {
        return Err(refuse("only the chains of `ppl sample` can go on").help("run its command again, with --force"));
    };
    if !run.parts.is_empty() {
        return Err(refuse("it was merged from several runs").help("resume those, then merge them again with --force"));
    }
    if run.ppl_version != env!("CARGO_PKG_VERSION") {
        return Err(refuse(&format!("ppl {} began it, and another version may draw differently", run.ppl_version)));
    }
    if let Some(draws) = arguments.draws {
        if draws < settings.draws {
            let why = format!("it is set for {} draws per chain, which is more than --draws {draws}", settings.draws);
            return Err(refuse(&why).help("--draws counts the old draws too"));
        }
        (settings.draws, nuts.least_draws) = (draws, draws);
    }
    nuts.until_ess = arguments.until_ess.or(nuts.until_ess);
    if !(1..=MAX_CHAINS).contains(&settings.chains)
        || !(1..=MAX_DRAWS as usize / settings.chains).contains(&settings.draws)
    {
        return Err(refuse(&format!("a fit has from 1 to {MAX_CHAINS} chains, and at most {MAX_DRAWS} draws in all")));
    }
    settings.threads = rayon::current_num_threads();
    Ok(())
}

fn refusal(arguments: &ResumeArguments, why: &str) -> Diagnostic {
    Diagnostic::new(format!("cannot resume the fit in `{}`: {why}", arguments.fit.display()))
}
