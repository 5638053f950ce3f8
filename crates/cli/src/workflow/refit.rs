//! Cross-validation by fitting the model again, and fits that stay in memory.

use clap::Args;
use ppl_infer::{Draw, Rng, Sampler, Settings, Sink, Stream};
use ppl_model::{Evaluator, Model};
use ppl_stats::{Interval, IntervalKind, LogSum, summarise};
use rand::seq::SliceRandom;

use super::loo::Assessment;
use super::posterior::Draws;
use crate::arguments::count;
use crate::failure::Failure;
use crate::report::counted;
use crate::sample::progress_bar;
use crate::sample::stop::Stop;

/// A fit in memory with an R-hat above this has not converged.
const RHAT_LIMIT: f64 = 1.05;
const REFIT_DRAWS: usize = 1000;

#[derive(Args, Default)]
pub struct RefitArguments {
    /// Fit the model again without each observation whose Pareto k is too high
    #[arg(long, conflicts_with_all = ["folds", "by"])]
    refit: bool,
    /// Split the observations at random into K folds, and fit the model again without each
    #[arg(long, value_name = "K", value_parser = count(2, 1_000_000))]
    folds: Option<usize>,
    /// Leave out whole groups: the rows with one value of this data variable
    #[arg(long, value_name = "GROUP")]
    by: Option<String>,
}

impl RefitArguments {
    pub fn is_asked(&self) -> bool {
        self.refit || self.folds.is_some() || self.by.is_some()
    }
}

pub fn apply(assessment: &mut Assessment, arguments: &RefitArguments) -> Result<(), Failure> {
    let Some(factored) = assessment.factored.as_ref().filter(|_| arguments.is_asked()) else { return Ok(()) };
    let mut folds = match &arguments.by {
        Some(name) => grouped(&factored.groups(name)?).into_iter().map(|(_, members)| members).collect(),
        None if arguments.refit => assessment.doubtful().into_iter().map(|it| vec![it]).collect(),
        None => Vec::from_iter((0..assessment.names.len()).map(|it| vec![it])),
    };
    let units = arguments.by.as_ref().map_or("observations".into(), |name| format!("values of `{name}`"));
    if !arguments.refit && folds.len() < arguments.folds.unwrap_or(2) {
        return Err(Failure::new(format!("there are too few {units} for the folds: only {}", folds.len())));
    }
    if let Some(count) = arguments.folds {
        // Every fit of the same rows gets the same folds, so that they can be compared.
        folds.shuffle(&mut Stream::Folds.rng(0, 0));
        folds = (0..count).map(|fold| folds.iter().skip(fold).step_by(count).flatten().copied().collect()).collect();
    }
    let (refitter, tally, mut unsound) = (factored.refitter()?, factored.pointwise()?, 0);
    let progress = progress_bar("Refitting {wide_bar} {pos}/{len}, {eta} left");
    progress.iter().for_each(|bar| bar.set_length(folds.len() as u64));
    let mut tallier = tally.tallier();
    for (number, fold) in folds.iter().enumerate() {
        let mut is_left_out = vec![false; tally.parts];
        fold.iter().for_each(|&it| is_left_out[it] = true);
        let model = refitter.without(|it| is_left_out[it])?;
        let settings =
            Settings { seed: assessment.posterior.run.seed.wrapping_add(1 + number as u64), ..Settings::default() };
        let fit = Sampled::new(&model, &settings, REFIT_DRAWS, factored.saved.width())?;
        unsound += usize::from(!fit.has_converged());
        let mut sums = vec![LogSum::default(); fold.len()];
        for draw in 0..fit.draws.count() {
            let values = tallier.evaluate(fit.draws.row(draw))?;
            sums.iter_mut().zip(fold).for_each(|(sum, &it)| sum.add(values[it]));
        }
        for (sum, &it) in sums.into_iter().zip(fold) {
            (assessment.pointwise[it].left_out, assessment.is_refitted[it]) =
                (sum.value() - (fit.draws.count() as f64).ln(), true);
        }
        progress.iter().for_each(|bar| bar.inc(1));
    }
    assessment.method = match &arguments.by {
        _ if arguments.refit => format!("PSIS-LOO with {}", counted(folds.len(), "refit")),
        Some(name) => format!("{}-fold cross-validation by {name}", folds.len()),
        None => format!("{}-fold cross-validation", folds.len()),
    };
    if unsound > 0 {
        assessment.findings.warnings.push(format!("{unsound} of the {} refits did not converge.", folds.len()));
    }
    Ok(())
}

/// Each value, in rising order, with its places.
pub fn grouped(values: &[f64]) -> Vec<(f64, Vec<usize>)> {
    let mut order = Vec::from_iter(0..values.len());
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order.chunk_by(|&a, &b| values[a] == values[b]).map(|members| (values[members[0]], members.to_vec())).collect()
}

/// The first columns of a run of NUTS.
pub struct Sampled {
    pub draws: Draws,
    divergences: usize,
}

impl Sampled {
    pub fn new(model: &Model, settings: &Settings, length: usize, width: usize) -> Result<Self, Failure> {
        let outputs = model.variables().iter().map(|variable| variable.length()).sum();
        let keeper = |chain| Keeper {
            rows: Vec::new(),
            width,
            outputs: vec![0.0; outputs],
            rng: Stream::Outputs.rng(settings.seed, chain),
            divergences: 0,
        };
        let mut keepers = Vec::from_iter((0..settings.chains).map(keeper));
        let evaluator = || {
            let mut evaluator = model.evaluator();
            evaluator.silence();
            evaluator
        };
        let outcome = Sampler::warm_up(settings, evaluator, |_| {}).map_err(Stop::Chain);
        outcome.and_then(|mut sampler| sampler.draw(length, &mut keepers)).map_err(|stop| stop.explain(model))?;
        let divergences = keepers.iter().map(|it| it.divergences).sum();
        Ok(Self {
            draws: Draws { chains: keepers.into_iter().map(|it| it.rows).collect(), width, length },
            divergences,
        })
    }

    /// At most one draw in a hundred may be divergent.
    pub fn has_converged(&self) -> bool {
        let (Draws { chains, width, .. }, interval) =
            (&self.draws, Interval { kind: IntervalKind::EqualTailed, mass: 0.9 });
        let summaries = summarise(chains, *width, &Vec::from_iter(0..*width), interval);
        100 * self.divergences <= self.draws.count() && !summaries.iter().any(|it| it.rhat > RHAT_LIMIT)
    }
}

struct Keeper {
    rows: Vec<f64>,
    width: usize,
    outputs: Vec<f64>,
    rng: Rng,
    divergences: usize,
}

impl<'m> Sink<Evaluator<'m>> for Keeper {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        evaluator.outputs(draw.position, &mut self.rng, &mut self.outputs)?;
        self.rows.extend_from_slice(&self.outputs[..self.width]);
        self.divergences += usize::from(draw.divergent);
        Ok(())
    }
}
