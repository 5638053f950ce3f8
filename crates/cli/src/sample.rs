//! `ppl sample`: from a model and its data to a saved and summarised fit.

mod checkpoints;
pub mod recorder;
pub mod stop;

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ppl_infer::{Sampler, Settings};
use ppl_io::{
    Block, Data, FitError, Method, NewFit, NutsSettings, Outcome, Restart, Run, RunSettings, Timings, Tuning,
};
use ppl_model::{Diagnostic, Evaluator, Kind, Model};

use self::checkpoints::{Pace, Saved};
use self::recorder::{Place, Recorder};
use self::stop::Stop;
use crate::arguments::{MAX_DRAWS, RunningArguments, SampleArguments};
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::new_fit::Columns;
use crate::report::{self, Analysis, DRAWS_BUDGET};
use crate::{new_fit, render, terminal};

/// `--until-ess` gives up at this many times `--draws`.
const MOST_EXTENSION: usize = 100;

/// A run of NUTS, new or resumed. The fit's settings say how many draws it is to have.
pub struct Job<'a> {
    pub fit: NewFit,
    /// All but the seed and the starts.
    pub settings: Settings,
    /// The files of initial values, with what they hold.
    pub starts: Vec<(PathBuf, Data)>,
    pub running: &'a RunningArguments,
    pub began: Instant,
}

pub fn run(arguments: &SampleArguments) -> Result<(), Failure> {
    let began = Instant::now();
    let inputs = Inputs::load(&arguments.files)?;
    let starts = arguments.init.iter().map(|path| Data::read(path)).collect::<Result<Vec<_>, _>>()?;
    let fit = arguments.fit.create(&arguments.files, &inputs, &starts, run_settings(arguments))?;
    let settings = arguments.nuts.settings(&fit.run().settings);
    let starts = arguments.init.iter().cloned().zip(starts).collect();
    Job { fit, settings, starts, running: &arguments.running, began }.run(inputs)
}

fn run_settings(arguments: &SampleArguments) -> RunSettings {
    let &SampleArguments { draws, max_depth, until_ess, chain_id, .. } = arguments;
    let method = Method::Nuts(NutsSettings { max_depth, until_ess, least_draws: draws, ..NutsSettings::default() });
    let chain_ids = chain_id.map(|first| (first..first + arguments.chains()).collect());
    RunSettings { chain_ids, ..RunSettings::new(method, arguments.chains(), draws, arguments.nuts.options()) }
}

impl Job<'_> {
    pub fn run(mut self, inputs: Inputs) -> Result<(), Failure> {
        let (Inputs { program, data, checking }, seed) = (inputs, self.fit.run().seed);
        let load_seconds = (self.began.elapsed() - checking).as_secs_f64();
        let model = program.compile(data, seed)?;
        render::warnings(program.sources(), model.warnings());
        let columns = new_fit::describe(&mut self.fit, &model)?;
        let chosen = report::choose(&columns.names, &self.fit.run().labels, &self.running.table.variables)?;
        let starts = self.starts.drain(..).map(|(path, values)| unconstrain(&model, &path, values));
        (self.settings.seed, self.settings.starts) = (seed, starts.collect::<Result<_, _>>()?);
        let compile_seconds = self.began.elapsed().as_secs_f64() - load_seconds;

        let timings = Timings { load_seconds, compile_seconds, ..Timings::default() };
        let analysis = self.sample(&model, &columns, timings).map_err(|stop| self.explain(stop, &model))?;
        let (folder, seconds) = (self.fit.folder().display(), self.began.elapsed().as_secs_f64());
        let text = report::text(&analysis, &chosen, &self.running.table);
        terminal::print(&format!("Saved in {folder} after {seconds:.2} s, with seed {seed}.\n{text}"))
    }

    fn sample(&mut self, model: &Model, columns: &Columns, mut timings: Timings) -> Result<Analysis, Stop> {
        let mut lap_start = Instant::now();
        let mut lap = || std::mem::replace(&mut lap_start, Instant::now()).elapsed().as_secs_f64();
        let mut pace = Pace::new(self.running.checkpoint_seconds);
        let (mut sampler, places) = self.warm_up(model, &mut pace)?;
        record_warmup(self.fit.run_mut(), sampler.tuning());

        let progress = progress_bar("Sampling {wide_bar} {percent:>3}%, {eta} left");
        progress.iter().for_each(|bar| bar.set_position(places.iter().map(|place| place.draws as u64).sum()));
        let is_afresh = places.iter().all(|place| place.draws == 0);
        let mut recorders = Vec::new();
        for (index, place) in places.into_iter().enumerate() {
            let writer = self.fit.chain_after(index, &columns.names, place.draws)?;
            recorders.push(Recorder::new(writer, columns, place, progress.as_ref()));
        }
        let analysis = loop {
            self.fit.save_run()?;
            let RunSettings { chains, draws, .. } = self.fit.run().settings;
            progress.iter().for_each(|bar| bar.set_length((draws * chains) as u64));
            let is_small = draws.saturating_mul(columns.names.len()) <= DRAWS_BUDGET / size_of::<f64>() / chains;
            let keeps_draws = is_afresh && is_small;
            recorders.iter_mut().for_each(|recorder| recorder.keep(keeps_draws.then_some(draws)));
            checkpoints::draw(&mut sampler, &mut recorders, &self.fit, &mut pace)?;
            timings.sample_seconds += lap();

            let analysis = self.analyse(&columns.names, &mut recorders, keeps_draws)?;
            timings.summary_seconds += lap();
            match draws_needed(&self.fit.run().settings, analysis.least_ess()) {
                Some(draws) => self.fit.run_mut().settings.draws = draws,
                None => break analysis,
            }
        };
        let findings = analysis.findings();
        self.fit.finish(Outcome {
            timings,
            gradient_evaluations: sampler.gradient_evaluations(),
            divergences: Some(analysis.divergences),
            rejected_outputs: analysis.rejected_outputs,
            verdict: findings.verdict(),
            reasons: findings.warnings,
        })?;
        Ok(analysis)
    }

    /// Goes on from the fit's checkpoint, if it has one.
    fn warm_up<'m>(&mut self, model: &'m Model, pace: &mut Pace) -> Result<(Sampler<Evaluator<'m>>, Vec<Place>), Stop> {
        let settings = &self.settings;
        let spinner = progress_bar("Warming up: {pos} iterations, {elapsed}");
        let evaluator = || model.evaluator().with_threads(rayon::current_num_threads() > settings.chains);
        let (mut sampler, places) = match self.fit.checkpoint()? {
            Some(Saved { sampler, places }) => (Sampler::restore(settings, evaluator, &sampler)?, places),
            None => (
                Sampler::start(settings, evaluator)?,
                (0..settings.chains).map(|it| Place::start(settings, it)).collect(),
            ),
        };
        if self.fit.run().outcome.is_some() {
            self.fit.unfinish()?;
        }
        while !sampler.is_warm() {
            sampler.tune()?;
            spinner.iter().for_each(|spinner| spinner.set_position(sampler.tuning().iterations as u64));
            if pace.is_due() {
                pace.save(&self.fit, &Saved { sampler: sampler.checkpoint(), places: places.clone() })?;
            }
        }
        Ok((sampler, places))
    }

    fn analyse(&self, columns: &[String], recorders: &mut [Recorder], keeps_draws: bool) -> Result<Analysis, FitError> {
        let rejected_outputs = recorders.iter().map(|recorder| recorder.place.rejected_outputs).sum();
        let mut analysis = Analysis::new(self.fit.run().clone(), rejected_outputs, self.running.table.interval());
        if keeps_draws {
            let chains = recorders.iter_mut().map(|recorder| std::mem::take(&mut recorder.rows)).collect();
            let block = Block { columns: 0..columns.len(), chains };
            analysis.read(columns, &block);
            recorders.iter_mut().zip(block.chains).for_each(|(recorder, rows)| recorder.rows = rows);
        } else {
            analysis.read_fit(self.fit.read_back()?)?;
        }
        Ok(analysis)
    }

    /// A fault in the model would only recur, but a fault in the disk may be mended.
    fn explain(&self, stop: Stop, model: &Model) -> Failure {
        let Stop::Writing(error @ FitError::Io { .. }) = stop else { return stop.explain(model) };
        self.fit.keep();
        let help = format!("the work so far is kept: go on with `ppl resume {}`", self.fit.folder().display());
        Diagnostic::new(error.to_string()).help(help).into()
    }
}

pub fn unconstrain(model: &Model, path: &Path, values: Data) -> Result<Vec<f64>, Failure> {
    let is_known = |name: &str| model.variables().iter().any(|variable| variable.answers_to(name));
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

/// The draws per chain that `--until-ess` calls for, if it wants more than have given `ess`.
fn draws_needed(settings: &RunSettings, ess: f64) -> Option<usize> {
    let nuts = settings.nuts()?;
    let target = nuts.until_ess.filter(|&target| ess < target as f64)?;
    let growth = (1.05 * target as f64 / ess).clamp(1.1, 4.0);
    let most = nuts.least_draws.saturating_mul(MOST_EXTENSION).min(MAX_DRAWS as usize / settings.chains);
    Some(((settings.draws as f64 * growth).ceil() as usize).min(most)).filter(|&draws| draws > settings.draws)
}

/// `None` unless standard error is a terminal.
pub fn progress_bar(template: &str) -> Option<ProgressBar> {
    let bar = Some(ProgressBar::no_length()).filter(|bar| !bar.is_hidden())?;
    Some(bar.with_style(ProgressStyle::with_template(template).ok()?).with_finish(ProgressFinish::AndClear))
}
