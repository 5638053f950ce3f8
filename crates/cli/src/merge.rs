//! `ppl merge`: joins chains that were run apart.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use ppl_io::{Destination, Fit, FitError, MAX_CHAINS, Method, NewFit, Outcome, Restart, Run, Timings};
use ppl_model::Diagnostic;

use crate::arguments::{MAX_DRAWS, TableArguments};
use crate::failure::Failure;
use crate::report::{self, Analysis};
use crate::terminal;

#[derive(Args)]
pub struct MergeArguments {
    /// Finished fits of one model, data and seed, each with its own --chain-id
    #[arg(required = true)]
    fits: Vec<PathBuf>,
    /// The folder for the joined fit
    #[arg(long, short, value_name = "FIT")]
    output: PathBuf,
    /// Replace the fit in the output folder, once the new one has finished
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    table: TableArguments,
}

struct Part<'a> {
    folder: &'a Path,
    fit: Fit,
}

pub fn run(arguments: &MergeArguments) -> Result<(), Failure> {
    let mut parts = arguments.fits.iter().map(|folder| Part::open(folder)).collect::<Result<Vec<_>, _>>()?;
    parts.sort_by_key(|part| part.fit.run.settings.chain_id(0));
    for (place, part) in parts.iter().enumerate().skip(1) {
        part.check_against(&parts[0])?;
        parts[..place].iter().try_for_each(|earlier| part.check_streams(earlier))?;
    }
    let (run, columns) = (joined_run(&parts)?, parts[0].fit.columns.clone());
    let chosen = report::choose(&columns, &run.labels, &arguments.table.variables)?;
    let destination = Destination::Folder { path: &arguments.output, replace: arguments.force };
    let mut fit = NewFit::copy_of(destination, parts[0].folder, run)?;
    let mut chains = 0;
    for part in &mut parts {
        for index in 0..part.fit.run.settings.chains {
            let mut writer = fit.chain(chains, &columns)?;
            part.fit.scan(index, |row| writer.write_row(row))?;
            writer.flush()?;
            chains += 1;
        }
    }

    let outcomes = || parts.iter().flat_map(|part| &part.fit.run.outcome);
    let rejected_outputs = outcomes().map(|outcome| outcome.rejected_outputs).sum();
    let mut analysis = Analysis::new(fit.run().clone(), rejected_outputs, arguments.table.interval());
    analysis.read_fit(fit.read_back()?)?;
    let total = |seconds: fn(&Timings) -> f64| outcomes().map(|outcome| seconds(&outcome.timings)).sum();
    let findings = analysis.findings();
    let folder = fit.finish(Outcome {
        timings: Timings {
            load_seconds: total(|timings| timings.load_seconds),
            compile_seconds: total(|timings| timings.compile_seconds),
            sample_seconds: total(|timings| timings.sample_seconds),
            summary_seconds: total(|timings| timings.summary_seconds),
        },
        gradient_evaluations: outcomes().map(|outcome| outcome.gradient_evaluations).sum(),
        divergences: Some(analysis.divergences),
        rejected_outputs,
        verdict: findings.verdict(),
        reasons: findings.warnings,
    })?;
    terminal::print(&format!("Saved in {}.\n{}", folder.display(), report::text(&analysis, &chosen, &arguments.table)))
}

/// Where the parts were tuned differently, the whole has the greatest of their values.
fn joined_run(parts: &[Part]) -> Result<Run, Failure> {
    let mut run = Run { starts: Vec::new(), parts: Vec::new(), outcome: None, ..parts[0].fit.run.clone() };
    let mut ids = Vec::new();
    run.tuning.iter_mut().for_each(|tuning| tuning.restarts.clear());
    for part in parts {
        let own = &part.fit.run;
        if let (Method::Nuts(all), Some(own)) = (&mut run.settings.method, own.settings.nuts()) {
            (all.warmup, all.thin, all.until_ess) = (all.warmup.max(own.warmup), all.thin.max(own.thin), None);
            all.target_accept = all.target_accept.max(own.target_accept);
        }
        if let (Some(all), Some(own)) = (&mut run.tuning, &own.tuning) {
            all.settled &= own.settled;
            all.restarts.extend(own.restarts.iter().map(|&it| Restart { chain: it.chain + ids.len(), ..it }));
            if own.rank > all.rank {
                (all.metric, all.rank) = (own.metric.clone(), own.rank);
            }
        }
        run.parts.extend_from_slice(if own.parts.is_empty() {
            std::slice::from_ref(&own.settings)
        } else {
            &own.parts
        });
        ids.extend(part.ids());
    }
    if ids.len() > MAX_CHAINS || ids.len().saturating_mul(run.settings.draws) > MAX_DRAWS as usize {
        return Err(Failure::new(format!("a fit has at most {MAX_CHAINS} chains, and {MAX_DRAWS} draws in all")));
    }
    (run.settings.chains, run.settings.chain_ids) = (ids.len(), Some(ids));
    Ok(run)
}

impl<'a> Part<'a> {
    fn open(folder: &'a Path) -> Result<Self, Failure> {
        let fit = Fit::open(folder)?;
        if fit.run.settings.nuts().is_none() {
            return Err(Failure::new(format!(
                "`{}` has no chains to merge: `ppl sample` did not make it",
                folder.display()
            )));
        }
        Ok(Self { folder, fit })
    }

    fn check_against(&self, first: &Self) -> Result<(), Failure> {
        let [a, b] = [&first.fit.run, &self.fit.run];
        let [a_files, b_files] = [first, self].map(Self::model_and_data);
        let max_depth = |run: &Run| run.settings.nuts().map(|nuts| nuts.max_depth);
        let mismatch = |difference: String, help: &str| Err(self.mismatch(first, difference, help));
        if a_files.len() != b_files.len() {
            return mismatch("their models or their data differ".into(), "only fits of one posterior can be merged");
        }
        let read =
            |path: &PathBuf| fs::read(path).map_err(|cause| FitError::Io { action: "read", path: path.clone(), cause });
        for (place, (a_file, b_file)) in a_files.iter().zip(&b_files).enumerate() {
            if read(a_file)? != read(b_file)? {
                let what = if place < a.sources.len() { "models" } else { "data" };
                return mismatch(
                    format!("their {what} differ"),
                    &format!("compare `{}` with `{}`", a_file.display(), b_file.display()),
                );
            }
        }
        if a.labels != b.labels {
            mismatch("their data have different labels".into(), "give each run the same --data and --levels")
        } else if a.seed != b.seed {
            let help = "give each run the same --seed, which transformed data draws from, and its own --chain-id";
            mismatch(format!("their seeds are {} and {}", a.seed, b.seed), help)
        } else if first.fit.columns != self.fit.columns {
            mismatch("they saved different variables".into(), "give each run the same --save")
        } else if max_depth(a) != max_depth(b) {
            mismatch("their tree depths have different limits".into(), "give each run the same --max-depth")
        } else if a.settings.draws != b.settings.draws {
            let help = format!(
                "lengthen the shorter with `ppl resume FIT --draws {}`",
                a.settings.draws.max(b.settings.draws)
            );
            mismatch(format!("their chains have {} and {} draws", a.settings.draws, b.settings.draws), &help)
        } else {
            Ok(())
        }
    }

    fn check_streams(&self, other: &Self) -> Result<(), Failure> {
        let Some(id) = self.ids().find(|&id| other.ids().any(|other| other == id)) else { return Ok(()) };
        let difference = format!("both have chain {id}, so their draws are not independent");
        Err(self.mismatch(other, difference, "give each run its own --chain-id"))
    }

    fn mismatch(&self, first: &Self, difference: String, help: &str) -> Failure {
        let error = FitError::Mismatch { first: first.folder.into(), other: self.folder.into(), difference };
        Diagnostic::new(error.to_string()).help(help).into()
    }

    fn ids(&self) -> impl Iterator<Item = usize> {
        let settings = &self.fit.run.settings;
        (0..settings.chains).map(|index| settings.chain_id(index))
    }

    fn model_and_data(&self) -> Vec<PathBuf> {
        let run = &self.fit.run;
        run.input_files().filter(|name| !run.starts.contains(name)).map(|name| self.folder.join(name)).collect()
    }
}
