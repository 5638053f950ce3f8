//! `ppl sample`: from a model and its data to a saved and summarised fit.

use std::path::PathBuf;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ppl_infer::{Draw, Rng, Sampler, Settings, Sink, Stream};
use ppl_io::{Block, ChainWriter, Destination, FitError, NewFit, Outcome, RunSettings, SAMPLER_COLUMNS, Timings};
use ppl_model::{Diagnostic, Evaluator, Model, Program};

use crate::arguments::SampleArguments;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::{self, Analysis, DRAWS_BUDGET};
use crate::{render, terminal};

pub fn run(arguments: &SampleArguments) -> Result<(), Failure> {
    let &SampleArguments { chains, warmup, draws, target_accept, max_depth, .. } = arguments;
    let seed = arguments.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let threads = rayon::current_num_threads();
    let recorded = RunSettings {
        method: "nuts".into(),
        chains,
        warmup: warmup.unwrap_or(0),
        draws,
        threads,
        target_accept: target_accept.unwrap_or(0.8),
        max_depth,
    };
    let start = Instant::now();
    let mut lap_start = start;
    let mut lap = || std::mem::replace(&mut lap_start, Instant::now()).elapsed().as_secs_f64();

    let Inputs { program, data, data_text, checking } = Inputs::load(&arguments.files)?;
    let fit = create_fit(arguments, &program, data_text, seed, recorded.clone())?;
    let load_seconds = lap() - checking.as_secs_f64();

    let model = program.compile(data, seed)?;
    render::warnings(program.sources(), model.warnings());
    let columns: Vec<String> = SAMPLER_COLUMNS.map(String::from).into_iter().chain(model.columns()).collect();
    let chosen = report::choose(&columns, &arguments.table.variables)?;
    let compile_seconds = lap() + checking.as_secs_f64();

    let settings = Settings { seed, chains, warmup, target_accept, max_depth, ..Settings::default() };
    let Sampled { kept, gradient_evaluations, rejected_outputs } =
        run_chains(&model, &settings, draws, &fit, &columns)?;
    let sample_seconds = lap();

    let blocks: Box<dyn Iterator<Item = _>> = match kept {
        Some(block) => Box::new(std::iter::once(Ok(block))),
        None => Box::new(fit.read_back()?.blocks(DRAWS_BUDGET)),
    };
    let analysis = Analysis::new(columns, blocks, recorded, rejected_outputs, arguments.table.interval())?;
    let findings = analysis.findings();
    let folder = fit.finish(Outcome {
        timings: Timings { load_seconds, compile_seconds, sample_seconds, summary_seconds: lap() },
        gradient_evaluations,
        divergences: analysis.divergences,
        rejected_outputs,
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
    settings: RunSettings,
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
    NewFit::create(destination, &inputs, seed, settings)
}

struct Sampled {
    /// Every draw, if they fit the budget.
    kept: Option<Block>,
    gradient_evaluations: u64,
    rejected_outputs: usize,
}

fn run_chains(
    model: &Model,
    settings: &Settings,
    draws: usize,
    fit: &NewFit,
    columns: &[String],
) -> Result<Sampled, Failure> {
    let chains = settings.chains;
    let progress = progress_bar((chains * draws) as u64);
    let values_per_chain = draws.saturating_mul(columns.len());
    let keeps_draws = values_per_chain <= DRAWS_BUDGET / size_of::<f64>() / chains;
    let recorder = |index| {
        Ok(Recorder {
            writer: fit.chain(index, columns)?,
            rows: Vec::with_capacity(if keeps_draws { values_per_chain } else { columns.len() }),
            keeps_draws,
            width: columns.len(),
            rng: Stream::Outputs.rng(settings.seed, index),
            rejected_outputs: 0,
            progress: progress.as_ref(),
        })
    };
    let mut recorders = (0..chains).map(recorder).collect::<Result<Vec<_>, FitError>>()?;
    let mut sampler =
        Sampler::warm_up(settings, || model.evaluator(), |_| {}).map_err(|error| Stop::Chain(error).explain(model))?;
    sampler.draw(draws, &mut recorders).map_err(|stop| stop.explain(model))?;
    let gradient_evaluations = sampler.gradient_evaluations();

    let rejected_outputs = recorders.iter().map(|recorder| recorder.rejected_outputs).sum();
    let tables = recorders.into_iter().map(|recorder| recorder.writer.finish().map(|()| recorder.rows));
    let block = Block { columns: 0..columns.len(), chains: tables.collect::<Result<_, _>>()? };
    Ok(Sampled { kept: keeps_draws.then_some(block), gradient_evaluations, rejected_outputs })
}

/// `None` unless standard error is a terminal.
fn progress_bar(iterations: u64) -> Option<ProgressBar> {
    let bar = Some(ProgressBar::new(iterations)).filter(|bar| !bar.is_hidden())?;
    let style = ProgressStyle::with_template("Sampling {wide_bar} {percent:>3}%, {eta} left").ok()?;
    Some(bar.with_style(style).with_finish(ProgressFinish::AndClear))
}

/// Turns one chain's draws into rows of its file. The alignment keeps threads off each other's cache lines.
#[repr(align(128))]
struct Recorder<'a> {
    writer: ChainWriter,
    /// Every row so far if `keeps_draws`, or else the latest.
    rows: Vec<f64>,
    keeps_draws: bool,
    width: usize,
    rng: Rng,
    rejected_outputs: usize,
    progress: Option<&'a ProgressBar>,
}

impl Recorder<'_> {
    fn tick(&self) {
        self.progress.inspect(|bar| bar.inc(1));
    }
}

impl<'m> Sink<Evaluator<'m>> for Recorder<'_> {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        let start = if self.keeps_draws { self.rows.len() } else { 0 };
        self.rows.resize(start + self.width, f64::NAN);
        let (statistics, outputs) = self.rows[start..].split_at_mut(SAMPLER_COLUMNS.len());
        statistics.copy_from_slice(&[
            draw.log_density,
            draw.acceptance,
            draw.step_size,
            draw.depth.into(),
            draw.leapfrogs as f64,
            draw.divergent.into(),
            draw.energy,
        ]);
        let is_complete =
            evaluator.outputs(draw.position, &mut self.rng, outputs).map_err(ppl_infer::Error::Density)?;
        self.rejected_outputs += usize::from(!is_complete);
        self.tick();
        self.writer.write_row(&self.rows[start..]).map_err(Stop::Writing)
    }
}

enum Stop {
    Chain(ppl_infer::Error<ppl_model::Error>),
    Writing(FitError),
}

impl From<ppl_infer::Error<ppl_model::Error>> for Stop {
    fn from(error: ppl_infer::Error<ppl_model::Error>) -> Self {
        Self::Chain(error)
    }
}

impl Stop {
    fn explain(self, model: &Model) -> Failure {
        match self {
            Self::Writing(error) => error.into(),
            Self::Chain(ppl_infer::Error::Density(error)) => error.into(),
            Self::Chain(ppl_infer::Error::NoStart { position, .. }) if position.is_empty() => model.explain(&[]).into(),
            Self::Chain(ref error @ ppl_infer::Error::NoStart { ref position, .. }) => {
                let mut failure = Failure::from(model.explain(position));
                failure.diagnostics.insert(0, Diagnostic::new(format!("{error}. At the first of them:")));
                failure
            }
            Self::Chain(ref error @ ppl_infer::Error::Improper { coordinate, ref position }) => {
                let culprit = column_moved_by(model, position, coordinate);
                let culprit =
                    culprit.map_or("every parameter".into(), |name| format!("`{}`", report::bracketed(&name)));
                Diagnostic::new(error.to_string()).help(format!("give {culprit} a proper prior, or bounds")).into()
            }
        }
    }
}

/// The first output column that depends on an unconstrained coordinate.
fn column_moved_by(model: &Model, position: &[f64], coordinate: usize) -> Option<String> {
    let columns = model.columns();
    let outputs = |value| {
        let (mut position, mut values) = (position.to_vec(), vec![f64::NAN; columns.len()]);
        position[coordinate] = value;
        model.evaluator().outputs(&position, &mut Stream::Outputs.rng(0, 0), &mut values).ok().map(|_| values)
    };
    let moved = outputs(position[coordinate])?.into_iter().zip(outputs(0.0)?).position(|(a, b)| (a - b).abs() > 0.0)?;
    columns.into_iter().nth(moved)
}
