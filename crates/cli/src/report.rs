//! What a fit's draws say, as a table with a verdict or as JSON.

mod approximate;
mod csv;
mod labels;
mod table;
mod verdict;

use ppl_io::{
    Approximation, Block, Declaration, Fit, FitError, Labels, NutsSettings, Optimum, Run, RunSettings, SAMPLER_COLUMNS,
    Verdict,
};
use ppl_model::Diagnostic;
use ppl_stats::{Gathering, Interval, IntervalKind, Mode, Summary, energy_fraction, summarise};
use serde::Serialize;

pub use self::csv::csv;
pub use self::labels::labelled;
use self::labels::with_positions;
pub use self::table::{MAX_ROWS, aligned, digits_for, interval_headings, rounded};
pub use self::verdict::{ESS_LIMIT, Findings, verdict_of};
use crate::arguments::TableArguments;
use crate::failure::Failure;
use crate::terminal::{Object, Real};

/// The most bytes of draws held at once. A larger fit is read from its files, a block of columns at a time.
pub const DRAWS_BUDGET: usize = 384 << 20;

/// Chains that do not overlap at all have an R-hat above this.
const SPLIT_RHAT: f64 = 1.2;

pub struct Analysis {
    /// `lp__`, then the model's columns.
    columns: Vec<Column>,
    run: Run,
    interval: Interval,
    pub divergences: usize,
    /// Draws whose trajectory reached the greatest depth allowed.
    depth_hits: usize,
    /// Each chain's E-BFMI.
    energy_fractions: Vec<f64>,
    pub rejected_outputs: usize,
    /// The places of the divergent draws, counting chain after chain.
    divergent_draws: Vec<usize>,
}

struct Column {
    name: String,
    summary: Summary,
    /// These two are sought only in parameters.
    gathering: Option<Gathering>,
    modes: Option<Vec<Mode>>,
}

impl Analysis {
    pub fn new(run: Run, rejected_outputs: usize, interval: Interval) -> Self {
        let (columns, energy_fractions, divergent_draws) = Default::default();
        Self {
            columns,
            run,
            interval,
            divergences: 0,
            depth_hits: 0,
            energy_fractions,
            rejected_outputs,
            divergent_draws,
        }
    }

    pub fn read_fit(&mut self, fit: Fit) -> Result<(), FitError> {
        let names = fit.columns.clone();
        fit.blocks(DRAWS_BUDGET).try_for_each(|block| block.map(|block| self.read(&names, &block)))
    }

    /// Blocks must come in order.
    pub fn read(&mut self, names: &[String], Block { columns, chains }: &Block) {
        let width = columns.len();
        if let (0, Some(max_depth)) = (columns.start, self.run.settings.nuts().map(|nuts| nuts.max_depth)) {
            chains.iter().for_each(|table| self.read_sampler_columns(table, width, max_depth));
        }
        let wanted: Vec<usize> = (0..width).filter(|offset| is_summarised(&names[columns.start + offset])).collect();
        for (&offset, summary) in wanted.iter().zip(summarise(chains, width, &wanted, self.interval)) {
            let summary = self.adapt(summary, columns.start + offset);
            let mut column =
                Column { name: names[columns.start + offset].clone(), summary, gathering: None, modes: None };
            let is_split = summary.rhat > SPLIT_RHAT;
            if (is_split || self.divergences > 0) && self.declaration(&column.name).is_some() {
                let draws: Vec<f64> =
                    chains.iter().flat_map(|table| table[offset..].iter().step_by(width)).copied().collect();
                column.gathering = ppl_stats::gathering(&draws, &self.divergent_draws);
                column.modes = is_split.then(|| ppl_stats::modes(&draws, self.run.settings.draws)).flatten();
            }
            self.columns.push(column);
        }
    }

    /// The smallest bulk or tail ESS of the columns that vary. It is 0 with too few draws to tell.
    pub fn least_ess(&self) -> f64 {
        let varying = self.columns.iter().map(|column| &column.summary).filter(|summary| !summary.is_constant);
        let least = varying.flat_map(|summary| [summary.ess_bulk, summary.ess_tail]).fold(f64::INFINITY, f64::min);
        if self.run.settings.draws < 4 { 0.0 } else { least }
    }

    /// A column's name as the model writes it, with labels for its positions.
    fn shown(&self, column: &str) -> String {
        labelled(&self.run.labels, column)
    }

    fn figures(&self, summary: &Summary) -> Vec<(&'static str, f64)> {
        if self.run.optimum.is_some() {
            return vec![("estimate", summary.mean), ("se", summary.sd)];
        }
        let mut figures = vec![
            ("mean", summary.mean),
            ("sd", summary.sd),
            ("mcse", summary.mcse),
            ("median", summary.median),
            ("lower", summary.lower),
            ("upper", summary.upper),
            ("ess_bulk", summary.ess_bulk),
            ("ess_tail", summary.ess_tail),
        ];
        figures.extend(self.run.approximation.is_none().then_some(("rhat", summary.rhat)));
        figures
    }

    fn declaration(&self, column: &str) -> Option<&Declaration> {
        self.run.parameters.iter().find(|parameter| parameter.name == variable_of(column))
    }

    fn read_sampler_columns(&mut self, table: &[f64], width: usize, max_depth: u32) {
        let mut energies = Vec::new();
        for row in table.chunks_exact(width).filter_map(|row| row.first_chunk::<{ SAMPLER_COLUMNS.len() }>()) {
            let &[_, _, _, depth, _, divergent, energy] = row;
            self.depth_hits += usize::from(depth >= max_depth.into());
            if divergent != 0.0 {
                self.divergences += 1;
                self.divergent_draws.push(self.energy_fractions.len() * self.run.settings.draws + energies.len());
            }
            energies.push(energy);
        }
        self.energy_fractions.push(energy_fraction(&energies));
    }
}

/// Of a method's own columns, only `lp__` is a function of the posterior.
fn is_summarised(column: &str) -> bool {
    column == "lp__" || !column.ends_with("__")
}

/// The places, among the summarised columns, of those that `--variables` asks for: all, if it is not given.
pub fn choose(names: &[String], labels: &Labels, lists: &[String]) -> Result<Vec<usize>, Failure> {
    let names: Vec<&String> = names.iter().filter(|name| is_summarised(name)).collect();
    let mut is_chosen = vec![lists.is_empty(); names.len()];
    for request in lists.iter().flat_map(|list| split_outside_brackets(list)) {
        let dotted =
            with_positions(labels, request).unwrap_or_default().replace(['[', ',', ':'], ".").replace([']', ' '], "");
        let matches = |name: &str| {
            name.replace(':', ".").strip_prefix(&dotted).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if !names.iter().any(|name| matches(name)) {
            let mut known: Vec<&str> = names.iter().map(|name| variable_of(name)).collect();
            known.dedup();
            let message = format!("the fit has no variable or element `{request}`");
            let variable = request.split('[').next().unwrap_or_default().trim();
            let help = if labels.axes.contains_key(variable) {
                let elements = names.iter().filter(|name| variable_of(name) == variable);
                format!("it has {}", listed(&elements.map(|name| labelled(labels, name)).collect::<Vec<_>>(), 30))
            } else {
                format!("its variables are {}", listed(&known, 30))
            };
            return Err(Diagnostic::new(message).help(help).into());
        }
        is_chosen.iter_mut().zip(&names).for_each(|(is_chosen, name)| *is_chosen |= matches(name));
    }
    Ok((0..names.len()).filter(|&place| is_chosen[place]).collect())
}

fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    list.split(move |c| {
        depth = (depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
        c == ',' && depth == 0
    })
}

pub fn text(analysis: &Analysis, chosen: &[usize], arguments: &TableArguments) -> String {
    let table = table::draw(analysis, chosen, arguments.all || !arguments.variables.is_empty());
    format!("{}\n\n{table}\n{}", heading(analysis), analysis.findings())
}

pub fn heading(analysis: &Analysis) -> String {
    let RunSettings { chains, draws, .. } = analysis.run.settings;
    let (chains, draws) = (counted(chains, "chain"), counted(draws, "draw"));
    let history = analysis.run.settings.nuts().map_or(String::new(), |&NutsSettings { warmup, thin, .. }| {
        let thinning = if thin > 1 { format!(", {thin} transitions apart") } else { String::new() };
        format!("{thinning}, after {warmup} of warmup")
    });
    let state = if analysis.run.shortfall.is_some() { "Unfinished: " } else { "" };
    format!("{state}{}", analysis.approximate_heading().unwrap_or(format!("{chains} of {draws}{history}.")))
}

#[derive(Serialize)]
pub struct Json<'a> {
    variables: Object<'a, Object<'a, Real>>,
    /// The chosen columns whose positions have labels.
    #[serde(skip_serializing_if = "Object::is_empty")]
    labels: Object<'a, String>,
    interval: &'static str,
    mass: f64,
    chains: usize,
    draws: usize,
    finished: bool,
    #[serde(flatten)]
    details: Details<'a>,
    verdict: Verdict,
    reasons: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    Chains { divergences: usize, max_depth_hits: usize, e_bfmi: Vec<Real> },
    Approximation(&'a Approximation),
    Optimum(Optimum),
}

pub fn json<'a>(analysis: &'a Analysis, chosen: &[usize]) -> Json<'a> {
    let member = |&place: &usize| {
        let Column { name, summary, .. } = &analysis.columns[place];
        (name.as_str(), Object(analysis.figures(summary).into_iter().map(|(key, value)| (key, Real(value))).collect()))
    };
    let names = chosen.iter().map(|&place| analysis.columns[place].name.as_str());
    let labels = names.filter(|name| analysis.run.labels.axes.contains_key(variable_of(name)));
    let findings = analysis.findings();
    Json {
        labels: Object(labels.map(|name| (name, analysis.shown(name))).collect()),
        variables: Object(chosen.iter().map(member).collect()),
        interval: match analysis.interval.kind {
            IntervalKind::EqualTailed => "equal-tailed",
            IntervalKind::HighestDensity => "highest-density",
        },
        mass: analysis.interval.mass,
        chains: analysis.run.settings.chains,
        draws: analysis.run.settings.draws,
        finished: analysis.run.shortfall.is_none(),
        details: match (&analysis.run.approximation, &analysis.run.optimum) {
            (Some(approximation), _) => Details::Approximation(approximation),
            (_, Some(optimum)) => Details::Optimum(Optimum { standard_errors: Vec::new(), ..optimum.clone() }),
            _ => Details::Chains {
                divergences: analysis.divergences,
                max_depth_hits: analysis.depth_hits,
                e_bfmi: analysis.energy_fractions.iter().copied().map(Real).collect(),
            },
        },
        verdict: findings.verdict(),
        reasons: findings.warnings,
        notes: findings.notes,
    }
}

/// A column as the model writes it: `L[2,1]` for `L.2.1`, and `t[3].2.real` for `t.3:2.real`.
pub fn bracketed(column: &str) -> String {
    let member = |member: &str| {
        let mut words = member.split('.');
        let name = words.next().unwrap_or_default();
        let (indices, part): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let indexed = if indices.is_empty() { name.into() } else { format!("{name}[{}]", indices.join(",")) };
        [&[indexed.as_str()], &part[..]].concat().join(".")
    };
    column.split(':').map(member).collect::<Vec<_>>().join(".")
}

pub fn variable_of(column: &str) -> &str {
    column.split_once(['.', ':']).map_or(column, |(name, _)| name)
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `most` names, and how many follow.
pub fn listed(names: &[impl AsRef<str>], most: usize) -> String {
    let shown = names.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > most { format!("{shown} and {} more", names.len() - most) } else { shown }
}
