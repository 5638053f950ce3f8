//! `ppl calibrate`: simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

use std::path::PathBuf;

use clap::Args;
use ppl_infer::Settings;
use ppl_model::workflow::{Predictive, Wanted};
use ppl_model::{Program, Request};
use ppl_stats::uniformity;
use rand::RngExt;
use rayon::prelude::*;
use serde_json::{Map, json};

use super::forecast::Forecast;
use super::posterior::Posterior;
use super::refit::Sampled;
use super::{print_json, print_text, table};
use crate::arguments::count;
use crate::data_arguments::DataArguments;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::{Findings, counted, labelled, listed, rounded};
use crate::sample::progress_bar;

/// The truth is ranked among this many draws, far enough apart to be nearly independent. It has one more rank.
const RANKED_DRAWS: usize = 99;
const BINS: usize = 20;
const CHAIN_DRAWS: usize = 250;
/// The chance of a false alarm, over all the parameters.
const LEVEL: f64 = 0.01;

#[derive(Args)]
pub struct CalibrateArguments {
    /// A model, or a fit whose model and data are to be used
    #[arg(value_name = "MODEL|FIT")]
    source: PathBuf,
    #[command(flatten)]
    data: DataArguments,
    /// How many data sets to simulate and fit
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = count(1, 1_000_000))]
    simulations: usize,
    /// The same seed gives the same simulations
    #[arg(long, short, default_value_t = 0)]
    seed: u64,
    /// Show every row, however many there are
    #[arg(long)]
    all: bool,
    /// Print JSON, with every rank
    #[arg(long)]
    json: bool,
}

struct Simulation {
    /// One for each column of the parameters, or none for a constant.
    ranks: Vec<Option<usize>>,
    has_converged: bool,
}

pub fn run(arguments: &CalibrateArguments) -> Result<(), Failure> {
    let (program, data, seed) = if arguments.source.is_file() {
        let program = Inputs::without_data(&arguments.source)?.program;
        let data = program.bind(&Request { is_partial: true, ..arguments.data.request() })?;
        (program, data, arguments.seed)
    } else if arguments.data.is_given() {
        return Err(Failure::new("a fit has its own data. To use other data, give the model's file"));
    } else {
        let (posterior, saved) = Posterior::open(&arguments.source)?;
        (posterior.program, saved.data(), posterior.run.seed)
    };
    let (factored, program) = (program.factor_unfitted(&data, seed)?, program.without_generated_quantities());
    let forecast = Forecast::new(&factored, None, None, arguments.seed)?;
    let predictive = forecast.predictive()?;
    predictive.require_generative()?;
    forecast.source()?.point(0, 1)?;

    let progress = progress_bar("Simulating {wide_bar} {pos}/{len}, {eta} left");
    progress.iter().for_each(|bar| bar.set_length(arguments.simulations as u64));
    let one = |number| {
        let outcome = simulate(&forecast, &predictive, (&program, seed), number);
        progress.iter().for_each(|bar| bar.inc(1));
        outcome
    };
    let outcomes: Vec<_> = (0..arguments.simulations).into_par_iter().map(one).collect();
    drop(progress);
    let (mut simulations, mut failures, mut findings) = (Vec::new(), Vec::new(), Findings::default());
    outcomes.into_iter().for_each(|outcome| outcome.map_or_else(|it| failures.push(it), |it| simulations.push(it)));
    if simulations.is_empty() {
        return Err(failures.swap_remove(0));
    } else if let Some(Failure { diagnostics, .. }) = failures.first() {
        let cause = diagnostics.last().map_or("", |it| &it.message);
        findings.warnings.push(format!(
            "{} failed, which may bias the ranks. In the first, {cause}.",
            counted(failures.len(), "simulation")
        ));
    }
    match simulations.iter().filter(|it| !it.has_converged).count() {
        0 => {}
        few if 20 * few <= simulations.len() => {
            findings.notes.push(format!("{} did not converge.", counted(few, "fit")))
        }
        many => findings.warnings.push(format!("{many} of the {} fits did not converge.", simulations.len())),
    }
    forecast.remark(&mut findings);
    let columns = factored.saved.columns().into_iter().take(factored.saved.width()).enumerate();
    let ranked = columns
        .map(|(place, column)| Ranked::new(column, simulations.iter().filter_map(|it| it.ranks[place]).collect()));
    show(
        ranked.filter(|it| !it.ranks.is_empty()).collect(),
        simulations.len(),
        &factored.saved.labels,
        findings,
        arguments,
    )
}

fn simulate(
    forecast: &Forecast,
    predictive: &Predictive,
    (program, seed): (&Program, u64),
    number: usize,
) -> Result<Simulation, Failure> {
    let ((truth, mut rng), mut prediction) =
        (forecast.source()?.point(number, 1)?, vec![0.0; predictive.columns.len()]);
    if !predictive.predictor().predict(&truth, Wanted::Draws, &mut rng, &mut prediction)?
        || prediction.iter().any(|it| !it.is_finite())
    {
        return Err(Failure::new("the simulated data overflowed"));
    }
    let model = program.compile(predictive.as_data(&prediction), seed)?;
    let fit = Sampled::new(&model, &Settings { seed: rng.random(), ..Settings::default() }, CHAIN_DRAWS, truth.len())?;
    let rank = |(place, &value): (usize, &f64)| {
        let draws = || (0..RANKED_DRAWS).map(|it| fit.draws.row(it * fit.draws.count() / RANKED_DRAWS)[place]);
        let ties = draws().filter(|&draw| draw == value).count();
        (ties < RANKED_DRAWS).then(|| draws().filter(|&draw| draw < value).count() + rng.random_range(0..=ties))
    };
    Ok(Simulation { ranks: truth.iter().enumerate().map(rank).collect(), has_converged: fit.has_converged() })
}

struct Ranked {
    column: String,
    ranks: Vec<usize>,
    counts: [usize; BINS],
    p_value: f64,
}

impl Ranked {
    fn new(column: String, ranks: Vec<usize>) -> Self {
        let mut counts = [0; BINS];
        ranks.iter().for_each(|rank| counts[rank * BINS / (RANKED_DRAWS + 1)] += 1);
        Self { column, ranks, counts, p_value: uniformity(&counts) }
    }

    /// How often the central interval, which leaves out so many bins at each end, held the truth.
    fn coverage(&self, margin: usize) -> f64 {
        self.counts[margin..BINS - margin].iter().sum::<usize>() as f64 / self.ranks.len() as f64
    }

    fn histogram(&self) -> String {
        let pairs = Vec::from_iter(self.counts.chunks(2).map(|pair| pair[0] + pair[1]));
        let highest = pairs.iter().copied().fold(self.ranks.len().div_ceil(BINS / 4), usize::max);
        pairs.iter().map(|count| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][count * 7 / highest]).collect()
    }
}

fn show(
    mut all: Vec<Ranked>,
    count: usize,
    labels: &ppl_io::Labels,
    mut findings: Findings,
    arguments: &CalibrateArguments,
) -> Result<(), Failure> {
    let level = LEVEL / all.len() as f64;
    all.sort_by_key(|it| it.p_value >= level);
    let failed = Vec::from_iter(all.iter().filter(|it| it.p_value < level).map(|it| labelled(labels, &it.column)));
    if !failed.is_empty() {
        findings.warnings.insert(0, format!("The ranks of the truth are not uniform for {}.", listed(&failed, 5)));
    }
    if arguments.json {
        let member = |it: &Ranked| {
            (
                it.column.clone(),
                json!({ "p_value": it.p_value, "coverage_50": it.coverage(BINS / 4), "coverage_90": it.coverage(1), "ranks": it.ranks }),
            )
        };
        return print_json(
            json!({ "simulations": count, "greatest_rank": RANKED_DRAWS, "variables": Map::from_iter(all.iter().map(member)) }),
            &findings,
        );
    }
    let rows = all.iter().map(|it| {
        let [half, most] = [BINS / 4, 1].map(|margin| format!("{:.0}%", 100.0 * it.coverage(margin)));
        vec![labelled(labels, &it.column), half, most, rounded(it.p_value, 2), it.histogram()]
    });
    let table = table(&["", "in 50%", "in 90%", "p", "ranks"], rows, arguments.all);
    let body = format!("Where the truth fell in the posterior, over {}.\n\n{table}", counted(count, "simulation"));
    print_text(
        &body,
        findings,
        ["The ranks of the truth are consistent with being uniform.", "The fits may not recover the truth."],
    )
}
