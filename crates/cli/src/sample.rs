//! `ppl sample`: from a model and its data to a saved and summarised fit.

mod recorder;
mod stop;

use std::path::Path;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ppl_infer::{Sampler, Settings};
use ppl_io::{
    Block, Data, FitError, Method, NewFit, NutsSettings, Outcome, Restart, Run, RunSettings, Timings, Tuning,
};
use ppl_model::{Diagnostic, Kind, Model};

use self::recorder::Recorder;
use self::stop::Stop;
use crate::arguments::{MAX_DRAWS, SampleArguments};
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::{self, Analysis, DRAWS_BUDGET};
use crate::{new_fit, render, terminal};

/// `--until-ess` gives up at this many times `--draws`.
const MOST_EXTENSION: usize = 100;

pub fn run(arguments: &SampleArguments) -> Result<(), Failure> {
    let start = Instant::now();
    let mut lap_start = start;
    let mut lap = || std::mem::replace(&mut lap_start, Instant::now()).elapsed().as_secs_f64();
    let mut timings = Timings::default();

    let inputs = Inputs::load(&arguments.files)?;
    let mut fit = arguments.fit.create(&arguments.files, &inputs, run_settings(arguments))?;
    let seed = fit.run().seed;
    let Inputs { program, data, checking } = inputs;
    timings.load_seconds = lap() - checking.as_secs_f64();

    let model = program.compile(data, seed)?;
    render::warnings(program.sources(), model.warnings());
    let columns = new_fit::describe(&mut fit, &model)?;
    let chosen = report::choose(&columns.names, &fit.run().labels, &arguments.table.variables)?;
    let starts = arguments.init.iter().map(|path| read_start(&model, path)).collect::<Result<_, _>>()?;
    timings.compile_seconds = lap() + checking.as_secs_f64();

    let settings = Settings { seed, starts, ..arguments.settings() };
    let spinner = progress_bar("Warming up: {pos} iterations, {elapsed}");
    let tick = |iterations| spinner.iter().for_each(|spinner| spinner.set_position(iterations as u64));
    let mut sampler = Sampler::warm_up(
        &settings,
        || model.evaluator().with_threads(rayon::current_num_threads() > settings.chains),
        tick,
    )
    .map_err(|error| Stop::Chain(error).explain(&model))?;
    drop(spinner);
    record_warmup(fit.run_mut(), sampler.tuning());

    let progress = progress_bar("Sampling {wide_bar} {percent:>3}%, {eta} left");
    let recorder =
        |index| Ok(Recorder::new(fit.chain(index, &columns.names)?, &columns, seed, index, progress.as_ref()));
    let mut recorders = (0..settings.chains).map(recorder).collect::<Result<Vec<_>, FitError>>()?;
    let (mut done, mut wanted) = (0, arguments.draws);
    let analysis = loop {
        progress.iter().for_each(|bar| bar.set_length((wanted * settings.chains) as u64));
        let keeps_draws =
            wanted.saturating_mul(columns.names.len()) <= DRAWS_BUDGET / size_of::<f64>() / settings.chains;
        recorders.iter_mut().for_each(|recorder| recorder.keep(keeps_draws.then_some(wanted)));
        sampler.draw(wanted - done, &mut recorders).map_err(|stop| stop.explain(&model))?;
        recorders.iter_mut().try_for_each(|recorder| recorder.writer.flush())?;
        fit.run_mut().settings.draws = wanted;
        timings.sample_seconds += lap();

        let analysis = analyse(&fit, &columns.names, &mut recorders, keeps_draws, arguments)?;
        timings.summary_seconds += lap();
        (done, wanted) = (wanted, draws_needed(arguments, wanted, analysis.least_ess()));
        if wanted <= done {
            break analysis;
        }
    };
    drop(recorders);
    drop(progress);

    let findings = analysis.findings();
    let folder = fit.finish(Outcome {
        timings,
        gradient_evaluations: sampler.gradient_evaluations(),
        divergences: Some(analysis.divergences),
        rejected_outputs: analysis.rejected_outputs,
        verdict: findings.verdict(),
        reasons: findings.warnings,
    })?;
    let heading =
        format!("Saved in {} after {:.2} s, with seed {seed}.", folder.display(), start.elapsed().as_secs_f64());
    terminal::print(&format!("{heading}\n{}", report::text(&analysis, &chosen, &arguments.table)))
}

fn run_settings(arguments: &SampleArguments) -> RunSettings {
    let &SampleArguments { chains, draws, max_depth, until_ess, .. } = arguments;
    let method = Method::Nuts(NutsSettings { max_depth, until_ess, ..NutsSettings::default() });
    RunSettings::new(method, chains, draws, arguments.options())
}

fn read_start(model: &Model, path: &Path) -> Result<Vec<f64>, Failure> {
    let values = Data::read(path)?;
    let is_known = |name: &str| model.variables().iter().any(|variable| variable.name == name);
    if let Some(name) = values.names().find(|name| !is_known(name)) {
        let parameters = model.variables().iter().filter(|variable| variable.kind == Kind::Parameter);
        let names: Vec<_> = parameters.map(|variable| &variable.name).collect();
        let message = format!("`{}` gives an initial value to `{name}`, which is not a parameter", path.display());
        return Err(Diagnostic::new(message).help(format!("the parameters are {}", report::listed(&names, 30))).into());
    }
    Ok(model.unconstrain(values)?)
}

fn record_warmup(run: &mut Run, tuning: &ppl_infer::Tuning) {
    if let Method::Nuts(nuts) = &mut run.settings.method {
        (nuts.warmup, nuts.thin, nuts.target_accept) = (tuning.iterations, tuning.thin, tuning.target_accept);
    }
    let restart = |restart: &ppl_infer::Restart| Restart { chain: restart.chain + 1, iteration: restart.iteration };
    run.tuning = Some(Tuning {
        settled: tuning.is_settled,
        metric: tuning.metric.name().into(),
        rank: tuning.rank,
        restarts: tuning.restarts.iter().map(restart).collect(),
    });
}

fn analyse(
    fit: &NewFit,
    columns: &[String],
    recorders: &mut [Recorder],
    keeps_draws: bool,
    arguments: &SampleArguments,
) -> Result<Analysis, FitError> {
    let rejected_outputs = recorders.iter().map(|recorder| recorder.rejected_outputs).sum();
    let mut analysis = Analysis::new(fit.run().clone(), rejected_outputs, arguments.table.interval());
    if keeps_draws {
        let chains = recorders.iter_mut().map(|recorder| std::mem::take(&mut recorder.rows)).collect();
        let block = Block { columns: 0..columns.len(), chains };
        analysis.read(columns, &block);
        recorders.iter_mut().zip(block.chains).for_each(|(recorder, rows)| recorder.rows = rows);
    } else {
        analysis.read_fit(fit.read_back()?)?;
    }
    Ok(analysis)
}

/// The draws per chain that `--until-ess` calls for, after `done` have given `ess`.
fn draws_needed(arguments: &SampleArguments, done: usize, ess: f64) -> usize {
    let Some(target) = arguments.until_ess.filter(|&target| ess < target as f64) else { return done };
    let growth = (1.05 * target as f64 / ess).clamp(1.1, 4.0);
    let most = (MOST_EXTENSION * arguments.draws).min(MAX_DRAWS as usize / arguments.chains);
    ((done as f64 * growth).ceil() as usize).min(most)
}

/// `None` unless standard error is a terminal.
fn progress_bar(template: &str) -> Option<ProgressBar> {
    let bar = Some(ProgressBar::no_length()).filter(|bar| !bar.is_hidden())?;
    Some(bar.with_style(ProgressStyle::with_template(template).ok()?).with_finish(ProgressFinish::AndClear))
}
