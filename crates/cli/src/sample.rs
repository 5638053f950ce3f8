//! `ppl sample`: from a model and its data to a saved and summarised fit.

mod recorder;
mod stop;

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ppl_infer::{Sampler, Settings};
use ppl_io::{
    Block, Declaration, Destination, FitError, NewFit, Outcome, Restart, Run, RunSettings, SAMPLER_COLUMNS, Timings,
    Tuning,
};
use ppl_model::{Diagnostic, Kind, Model, Program};

use self::recorder::Recorder;
use self::stop::Stop;
use crate::arguments::{MAX_DRAWS, SampleArguments};
use crate::failure::Failure;
use crate::inputs::{self, Inputs};
use crate::report::{self, Analysis, DRAWS_BUDGET};
use crate::{render, terminal};

/// `--until-ess` gives up at this many times `--draws`.
const MOST_EXTENSION: usize = 100;

pub fn run(arguments: &SampleArguments) -> Result<(), Failure> {
    let seed = arguments.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let start = Instant::now();
    let mut lap_start = start;
    let mut lap = || std::mem::replace(&mut lap_start, Instant::now()).elapsed().as_secs_f64();
    let mut timings = Timings::default();

    let Inputs { program, data, data_text, checking } = Inputs::load(&arguments.files)?;
    let mut fit = create_fit(arguments, &program, data_text, seed)?;
    timings.load_seconds = lap() - checking.as_secs_f64();

    let model = program.compile(data, seed)?;
    render::warnings(program.sources(), model.warnings());
    let columns: Vec<String> = SAMPLER_COLUMNS.map(String::from).into_iter().chain(model.columns()).collect();
    let chosen = report::choose(&columns, &arguments.table.variables)?;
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
    record_warmup(fit.run_mut(), &model, sampler.tuning());

    let progress = progress_bar("Sampling {wide_bar} {percent:>3}%, {eta} left");
    let recorder =
        |index| Ok(Recorder::new(fit.chain(index, &columns)?, columns.len(), seed, index, progress.as_ref()));
    let mut recorders = (0..settings.chains).map(recorder).collect::<Result<Vec<_>, FitError>>()?;
    let (mut done, mut wanted) = (0, arguments.draws);
    let analysis = loop {
        progress.iter().for_each(|bar| bar.set_length((wanted * settings.chains) as u64));
        let keeps_draws = wanted.saturating_mul(columns.len()) <= DRAWS_BUDGET / size_of::<f64>() / settings.chains;
        recorders.iter_mut().for_each(|recorder| recorder.keep(keeps_draws.then_some(wanted)));
        sampler.draw(wanted - done, &mut recorders).map_err(|stop| stop.explain(&model))?;
        recorders.iter_mut().try_for_each(|recorder| recorder.writer.flush())?;
        fit.run_mut().settings.draws = wanted;
        timings.sample_seconds += lap();

        let analysis = analyse(&fit, &columns, &mut recorders, keeps_draws, arguments)?;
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
        divergences: analysis.divergences,
        rejected_outputs: analysis.rejected_outputs,
        verdict: findings.verdict(),
        reasons: findings.warnings,
    })?;
    let heading =
        format!("Saved in {} after {:.2} s, with seed {seed}.", folder.display(), start.elapsed().as_secs_f64());
    terminal::print(&format!("{heading}\n{}", report::text(&analysis, &chosen, &arguments.table)))
}

fn create_fit(
    arguments: &SampleArguments,
    program: &Program,
    data_text: Option<String>,
    seed: u64,
) -> Result<NewFit, FitError> {
    let mut name = PathBuf::from(arguments.files.model.file_stem().unwrap_or_default());
    name.as_mut_os_string().push("-fit");
    let destination = match &arguments.output {
        Some(path) => Destination::Folder { path, replace: arguments.force },
        None => Destination::FreeName(&name),
    };
    let own_files = program.sources().files().iter().filter(|file| !file.library);
    let inputs = ppl_io::Inputs {
        sources: own_files.map(|file| (file.path.as_path(), file.text.as_str())).collect(),
        data: arguments.files.data.as_deref().zip(data_text.as_deref()),
    };
    let &SampleArguments { chains, draws, max_depth, until_ess, .. } = arguments;
    let (method, threads, options) = ("nuts".into(), rayon::current_num_threads(), arguments.options());
    let settings =
        RunSettings { method, chains, draws, threads, max_depth, until_ess, options, ..RunSettings::default() };
    NewFit::create(destination, &inputs, seed, settings)
}

fn read_start(model: &Model, path: &Path) -> Result<Vec<f64>, Failure> {
    let (values, _) = inputs::read_variables(path, "the initial values")?;
    let is_known = |name: &str| model.variables().iter().any(|variable| variable.name == name);
    if let Some(name) = values.names().find(|name| !is_known(name)) {
        let parameters = model.variables().iter().filter(|variable| variable.kind == Kind::Parameter);
        let names: Vec<_> = parameters.map(|variable| &variable.name).collect();
        let message = format!("`{}` gives an initial value to `{name}`, which is not a parameter", path.display());
        return Err(Diagnostic::new(message).help(format!("the parameters are {}", report::listed(&names, 30))).into());
    }
    Ok(model.unconstrain(values)?)
}

fn record_warmup(run: &mut Run, model: &Model, tuning: &ppl_infer::Tuning) {
    (run.settings.warmup, run.settings.thin) = (tuning.iterations, tuning.thin);
    run.settings.target_accept = tuning.target_accept;
    let restart = |restart: &ppl_infer::Restart| Restart { chain: restart.chain + 1, iteration: restart.iteration };
    run.tuning = Some(Tuning {
        settled: tuning.is_settled,
        metric: tuning.metric.name().into(),
        rank: tuning.rank,
        restarts: tuning.restarts.iter().map(restart).collect(),
    });
    let parameters = model.variables().iter().filter(|variable| variable.kind == Kind::Parameter);
    let declarations = parameters.map(|variable| Declaration {
        name: variable.name.clone(),
        file: model.sources().file(variable.span).path.file_name().unwrap_or_default().display().to_string(),
        line: model.sources().line_and_column(variable.span).0,
    });
    run.parameters = declarations.collect();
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
