//! Whether the draws can be trusted, in plain words, and what to do if not.

use std::collections::HashSet;
use std::fmt;

use ppl_io::{Shortfall, Verdict};
use ppl_stats::Summary;

use super::table::rounded;
use super::{Analysis, Column, counted, listed, variable_of};

const RHAT_LIMIT: f64 = 1.01;
pub const ESS_LIMIT: f64 = 400.0;
const ENERGY_FRACTION_LIMIT: f64 = 0.3;
const WIDTH: usize = 80;

#[derive(Default)]
pub struct Findings {
    /// What the verdict means for this method.
    pub advice: String,
    /// Reasons to doubt the draws.
    pub warnings: Vec<String>,
    /// Worth knowing, but no reason for doubt.
    pub notes: Vec<String>,
}

impl Findings {
    pub fn verdict(&self) -> Verdict {
        verdict_of(&self.warnings)
    }
}

pub fn verdict_of(warnings: &[String]) -> Verdict {
    if warnings.is_empty() { Verdict::Ok } else { Verdict::Warning }
}

impl Analysis {
    /// Judges every column, whichever are shown.
    pub fn findings(&self) -> Findings {
        if let Some(findings) = self.stored_findings() {
            return findings;
        }
        let warnings = [
            self.unfinished(),
            self.divergent(),
            self.separate_modes().or_else(|| self.disagreement()),
            self.few_effective_draws(),
            self.short_of_target(),
            self.low_energy(),
            self.rejected(),
        ];
        let notes = [self.restarted(), self.depth_reached(), self.not_finite()];
        let warnings = Vec::from_iter(warnings.into_iter().flatten());
        let advice = match verdict_of(&warnings) {
            Verdict::Ok => format!(
                "The chains agree (R-hat < {RHAT_LIMIT}), there are enough effective draws (ESS > {ESS_LIMIT}), and \
                 there is no divergence or low E-BFMI."
            ),
            Verdict::Warning => "Do not rely on these draws yet.".into(),
        };
        Findings { advice, warnings, notes: notes.into_iter().flatten().collect() }
    }

    fn unfinished(&self) -> Option<String> {
        let Shortfall { saved, wanted } = self.run.shortfall?;
        let remedy =
            if self.run.sources.is_empty() { "" } else { " If the run has stopped, `ppl resume` goes on with it." };
        Some(format!(
            "The fit is unfinished: it has {saved} of its {wanted} draws. This summary takes as many as it can from \
             chains of one length.{remedy}"
        ))
    }

    fn divergent(&self) -> Option<String> {
        let target_accept = self.run.settings.nuts()?.target_accept;
        let higher = [0.95, 0.99].into_iter().find(|&target| target > target_accept);
        let remedy = higher.map_or("Try".into(), |target| format!("Try --target-accept {target}. If they remain, try"));
        (self.divergences > 0).then(|| {
            format!(
                "{} ended in a divergence, so part of the posterior may be missed.{} {remedy} non-centred hierarchies, \
                 tighter priors, and declared bounds that match what the model allows.",
                self.share(self.divergences),
                self.gatherings().unwrap_or_default()
            )
        })
    }

    /// The clearest element of each of the few parameters in whose tails the divergences lie.
    fn gatherings(&self) -> Option<String> {
        let chance_level = (self.columns.len() as f64).ln() + 2.0;
        let mut found: Vec<_> =
            self.columns.iter().filter_map(|column| Some((&column.name, column.gathering?))).collect();
        found.retain(|(_, gathering)| gathering.surprise > chance_level);
        found.sort_by(|a, b| b.1.surprise.total_cmp(&a.1.surprise));
        let mut seen = HashSet::new();
        let places =
            found.iter().filter(|(name, _)| seen.insert(variable_of(name))).take(3).map(|(name, gathering)| {
                let side = if gathering.share_below < 0.5 { "low" } else { "high" };
                format!("{} is {side}, near {}", self.located(name), rounded(gathering.value, 3))
            });
        let places = places.collect::<Vec<_>>().join("; and where ");
        (!places.is_empty()).then(|| format!(" They gather where {places}."))
    }

    fn separate_modes(&self) -> Option<String> {
        let split = self.columns.iter().filter_map(|column| Some((column, column.modes.as_ref()?)));
        let (column, modes) = split.max_by(|a, b| a.0.summary.rhat.total_cmp(&b.0.summary.rhat))?;
        let places = modes.iter().take(4).map(|mode| {
            let numbers: Vec<_> = mode.chains.iter().map(|chain| (chain + 1).to_string()).collect();
            let noun = if numbers.len() == 1 { "chain" } else { "chains" };
            format!("near {} in {noun} {}", rounded(mode.centre, 3), listed(&numbers, 8))
        });
        Some(format!(
            "The chains are in different modes: {} is {}. R-hat is {:.2}, and the share of draws in a mode says \
             nothing about its mass. If the modes are relabellings, order the parameters. Otherwise use a prior or \
             --init to choose among them.",
            self.located(&column.name),
            places.collect::<Vec<_>>().join("; "),
            column.summary.rhat
        ))
    }

    fn disagreement(&self) -> Option<String> {
        if self.run.settings.chains == 1 {
            return Some("R-hat needs several chains to compare. Use --chains 4.".into());
        }
        let (count, worst, rhat) = self.failing(|summary| summary.rhat, |rhat| rhat >= RHAT_LIMIT, f64::gt)?;
        Some(format!(
            "The chains disagree: R-hat is {RHAT_LIMIT} or more for {count}, and {rhat:.3} for {worst}. Try more \
             --warmup and --draws. If it stays high, look for several modes, a parameter with no proper prior, or \
             parameters that the data cannot tell apart."
        ))
    }

    fn few_effective_draws(&self) -> Option<String> {
        if self.run.settings.draws < 4 {
            return Some("There are too few draws to judge. Use --draws 1000.".into());
        }
        let smaller = |summary: &Summary| summary.ess_bulk.min(summary.ess_tail);
        let (count, worst, ess) = self.failing(smaller, |ess| ess <= ESS_LIMIT, f64::lt)?;
        Some(format!(
            "Some estimates are noisy: the bulk or tail effective sample size (ESS) is {ESS_LIMIT} or less for \
             {count}, and {ess:.0} for {worst}. Use more --draws."
        ))
    }

    fn short_of_target(&self) -> Option<String> {
        let (target, least) = (self.run.settings.nuts()?.until_ess?, self.least_ess());
        (least < target as f64).then(|| {
            format!(
                "Sampling reached its limit with an ESS of {least:.0}, short of --until-ess {target}. Use more --draws."
            )
        })
    }

    fn restarted(&self) -> Option<String> {
        let restarts = self.run.tuning.iter().flat_map(|tuning| &tuning.restarts);
        let events: Vec<_> = restarts.map(|it| format!("chain {} at iteration {}", it.chain, it.iteration)).collect();
        (!events.is_empty()).then(|| {
            format!(
                "Warmup restarted a chain that was stuck where the posterior has next to no mass: {}. To see such \
                 places, use --no-restarts.",
                listed(&events, 4)
            )
        })
    }

    fn low_energy(&self) -> Option<String> {
        let low = self.energy_fractions.iter().copied().filter(|&fraction| fraction < ENERGY_FRACTION_LIMIT);
        let (chains, lowest) = (counted(low.clone().count(), "chain"), low.reduce(f64::min)?);
        Some(format!(
            "The tails may be under-explored: E-BFMI is below {ENERGY_FRACTION_LIMIT} in {chains}, down to \
             {lowest:.2}. Try non-centred hierarchies, or priors with lighter tails."
        ))
    }

    pub fn rejected(&self) -> Option<String> {
        (self.rejected_outputs > 0).then(|| {
            format!(
                "The generated quantities were rejected in {}, where what they did not compute is NaN. Check their \
                 bounds and the arguments of their functions.",
                self.share(self.rejected_outputs)
            )
        })
    }

    fn depth_reached(&self) -> Option<String> {
        let max_depth = self.run.settings.nuts()?.max_depth;
        (self.depth_hits > 0).then(|| {
            format!(
                "{} reached the tree depth limit of {max_depth}. That slows mixing but adds no bias. Centre and scale the \
                 predictors, or raise --max-depth.",
                self.share(self.depth_hits)
            )
        })
    }

    pub(super) fn not_finite(&self) -> Option<String> {
        let columns = self.columns.iter().filter(|column| !column.summary.is_finite && column.name != "lp__");
        let names: Vec<_> = columns.map(|column| self.shown(&column.name)).collect();
        (!names.is_empty()).then(|| format!("There are NaN or infinite values in {}.", listed(&names, 3)))
    }

    /// How many columns fail by some measure, the name of the worst, and its measure. Constants cannot fail.
    fn failing(
        &self,
        measure: impl Fn(&Summary) -> f64,
        fails: impl Fn(f64) -> bool,
        is_worse: impl Fn(&f64, &f64) -> bool,
    ) -> Option<(String, String, f64)> {
        let varying = self.columns.iter().filter(|column| !column.summary.is_constant);
        let measured = varying.map(|Column { name, summary, .. }| (name, measure(summary)));
        let failing: Vec<_> = measured.filter(|&(_, value)| fails(value)).collect();
        let &(name, value) =
            failing.iter().reduce(|worst, next| if is_worse(&next.1, &worst.1) { next } else { worst })?;
        Some((counted(failing.len(), "column"), self.shown(name), value))
    }

    /// A column's name, with the line that declares it.
    fn located(&self, column: &str) -> String {
        let place = self.declaration(column).map(|it| format!(" ({}:{})", it.file, it.line));
        self.shown(column) + &place.unwrap_or_default()
    }

    fn share(&self, draws: usize) -> String {
        format!("{draws} of {}", counted(self.run.settings.chains * self.run.settings.draws, "draw"))
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = format!("Verdict: {}. {}", if self.warnings.is_empty() { "ok" } else { "warning" }, self.advice);
        let warnings = self.warnings.iter().map(|warning| format!("- {warning}"));
        let notes = self.notes.iter().map(|note| format!("Note: {note}"));
        for paragraph in std::iter::once(verdict).chain(warnings).chain(notes) {
            let options = textwrap::Options::new(WIDTH).subsequent_indent("  ");
            writeln!(
                formatter,
                "{}",
                textwrap::fill(
                    &paragraph,
                    options
                        .word_splitter(textwrap::WordSplitter::NoHyphenation)
                        .word_separator(textwrap::WordSeparator::AsciiSpace)
                )
            )?;
        }
        Ok(())
    }
}
