//! `ppl vi`, `ppl laplace` and `ppl optimize`: from a model and its data to a saved and summarised fit.

pub mod arguments;
mod doubts;
mod errors;
pub mod rows;

use std::time::Instant;

use indicatif::ProgressBar;
use ppl_infer::approximate::{self, Approximation, Family, MAX_DENSE, Optimum, Settings};
use ppl_io::{Block, Data, Labels, Method, NewFit, Outcome, RunSettings, Timings};
use ppl_model::{Diagnostic, Model, Objective, Options};

use self::arguments::{LaplaceArguments, OptimizeArguments, SearchArguments, ViArguments};
pub use self::doubts::describe;
use self::doubts::{Doubts, Names};
use crate::arguments::TableArguments;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::new_fit::{self, Columns};
use crate::report::{self, Analysis};
use crate::sample::stop::Stop;
use crate::sample::{progress_bar, unconstrain};
use crate::{render, terminal};

pub fn vi(arguments: &ViArguments) -> Result<(), Failure> {
    let run = RunSettings::new(Method::Vi, 1, arguments.draws.count, arguments.options());
    let options = Options { batch_size: arguments.batch_size, ..Options::default() };
    let job = Job::start(&arguments.search, &arguments.table, run, options)?;
    let settings = Settings {
        draws: arguments.draws.count,
        family: arguments.family,
        recentres: !arguments.no_centring,
        resamples: arguments.draws.resamples(),
        ..job.settings.clone()
    };
    let approximation = variational(&job.model, &settings)?;
    let mut doubts = Doubts::of_approximation(job.names(), &approximation);
    if arguments.batch_size.is_some() && job.model.batches().0 == 1 {
        doubts.notes.push("Every step used all the data: once compiled, it has no more rows than a batch, or than the model has parameters.".into());
    }
    job.save_draws(&approximation, None, doubts)
}

pub fn laplace(arguments: &LaplaceArguments) -> Result<(), Failure> {
    let run = RunSettings::new(Method::Laplace, 1, arguments.draws.count, arguments.options());
    let job = Job::start(&arguments.search, &arguments.table, run, Options::default())?;
    let resamples = Some(arguments.draws.resamples() == Some(true));
    let settings = Settings { draws: arguments.draws.count, resamples, ..job.settings.clone() };
    let optimum = optimum(&job.model, &settings)?;
    let log_evidence = optimum.log_evidence();
    let approximation = gaussian_at(optimum, &job.model, &job.fit.run().labels, &settings)?;
    let mut doubts = Doubts::of_approximation(job.names(), &approximation);
    doubts.notes.extend(doubts::partial_hessian(&job.model));
    job.save_draws(&approximation, Some(log_evidence), doubts)
}

pub fn optimize(arguments: &OptimizeArguments) -> Result<(), Failure> {
    let run = RunSettings::new(Method::Optimize, 1, 1, arguments.options());
    let (table, objective) = (arguments.table(), arguments.objective());
    let mut job = Job::start(&arguments.search, &table, run, Options { objective, ..Options::default() })?;
    let (model, mut optimum) = (&job.model, optimum(&job.model, &job.settings)?);
    optimum.flaws.retain(|flaw| !errors::is_idle(model, &optimum.position, flaw));
    let estimates = errors::estimates(model, &optimum, job.settings.seed)?;
    let Doubts { warnings, notes } = Doubts::of_optimum(job.names(), &optimum);

    let (mut row, mut errors) = (Vec::new(), Vec::new());
    job.columns.push_row(&[optimum.log_density], &estimates.values, &mut row);
    job.columns.push_row(&[f64::NAN], &estimates.standard_errors, &mut errors);
    let mut writer = job.fit.chain(0, &job.columns.names)?;
    writer.write_row(&row)?;
    writer.flush()?;
    let observations = model.terms().map(|terms| arguments.observations.unwrap_or(terms.observations));
    let penalty = |observations: usize| model.dimension() as f64 * (observations as f64).ln();
    job.fit.run_mut().optimum = Some(ppl_io::Optimum {
        objective: match objective {
            Objective::Constrained => ppl_io::Objective::Posterior,
            Objective::Unconstrained => ppl_io::Objective::UnconstrainedPosterior,
            Objective::Likelihood => ppl_io::Objective::Likelihood,
        },
        log_density: optimum.log_density,
        free_parameters: model.dimension(),
        observations,
        bic: observations.map(|observations| penalty(observations) - 2.0 * optimum.log_density),
        standard_errors: errors.into_iter().map(|error| error.is_finite().then_some(error)).collect(),
    });
    job.fit.run_mut().notes = notes;
    let mut analysis = Analysis::new(job.fit.run().clone(), usize::from(!estimates.is_complete), table.interval());
    analysis.read(&job.columns.names, &Block { columns: 0..row.len(), chains: vec![row] });
    job.finish(analysis, optimum.evaluations, warnings)
}

pub fn variational(model: &Model, settings: &Settings) -> Result<Approximation, Failure> {
    if settings.family == Some(Family::FullRank) && model.dimension() > MAX_DENSE {
        let message =
            format!("--family full-rank takes at most {MAX_DENSE} parameters, but the model has {}", model.dimension());
        return Err(Diagnostic::new(message).help("use --family low-rank, which is the default at this size").into());
    }
    fitting(model, |progress| approximate::variational(settings, || evaluator(model), progress))
}

pub fn optimum(model: &Model, settings: &Settings) -> Result<Optimum, Failure> {
    fitting(model, |progress| approximate::optimize(settings, || evaluator(model), progress))
}

/// The Laplace approximation, if the optimum is a smooth peak.
pub fn gaussian_at(
    optimum: Optimum,
    model: &Model,
    labels: &Labels,
    settings: &Settings,
) -> Result<Approximation, Failure> {
    doubts::require_peak(Names { model, labels }, &optimum)?;
    fitting(model, |progress| optimum.laplace(settings, || evaluator(model), progress))
}

fn evaluator(model: &Model) -> ppl_model::Evaluator<'_> {
    // The paths are few, so threads beyond them share each gradient.
    model.evaluator().with_threads(rayon::current_num_threads() > 4)
}

fn fitting<T>(
    model: &Model,
    work: impl FnOnce(approximate::Progress) -> Result<T, ppl_infer::Error<ppl_model::Error>>,
) -> Result<T, Failure> {
    if model.dimension() == 0 {
        let diagnostic = Diagnostic::new("the model has no parameters, so there is nothing to fit");
        return Err(diagnostic.help("`ppl sample` runs its generated quantities").into());
    }
    let spinner = progress_bar("Fitting: {pos} gradients, {elapsed}");
    let tick = |count| spinner.iter().for_each(|spinner: &ProgressBar| spinner.set_position(count));
    work(&tick).map_err(|error| Stop::Chain(error).explain(model))
}

/// A compiled model, and the fit that is being made of it.
struct Job<'a> {
    model: Model,
    fit: NewFit,
    columns: Columns,
    settings: Settings,
    table: &'a TableArguments,
    chosen: Vec<usize>,
    start: Instant,
    timings: Timings,
}

impl<'a> Job<'a> {
    fn start(
        arguments: &SearchArguments,
        table: &'a TableArguments,
        run: RunSettings,
        options: Options,
    ) -> Result<Self, Failure> {
        let start = Instant::now();
        let inputs = Inputs::load(&arguments.files)?;
        let starts = arguments.init.iter().map(|path| Data::read(path)).collect::<Result<Vec<_>, _>>()?;
        let mut fit = arguments.fit.create(&arguments.files, &inputs, &starts, run)?;
        let seed = fit.run().seed;
        let Inputs { program, data, checking } = inputs;
        let load_seconds = (start.elapsed() - checking).as_secs_f64();

        let model = program.compile_with(data, seed, options)?;
        render::warnings(program.sources(), model.warnings());
        let columns = new_fit::describe(&mut fit, &model)?;
        let chosen = report::choose(&columns.names, &fit.run().labels, &table.variables)?;
        let starts = arguments.init.iter().zip(starts).map(|(path, values)| unconstrain(&model, path, values));
        let starts = starts.collect::<Result<_, _>>()?;
        let settings = Settings { seed, starts, paths: arguments.paths, ..Settings::default() };
        let compile_seconds = start.elapsed().as_secs_f64() - load_seconds;
        let timings = Timings { load_seconds, compile_seconds, ..Timings::default() };
        Ok(Self { model, fit, columns, settings, table, chosen, start, timings })
    }

    fn names(&self) -> Names<'_> {
        Names { model: &self.model, labels: &self.fit.run().labels }
    }

    fn save_draws(
        mut self,
        approximation: &Approximation,
        laplace: Option<f64>,
        doubts: Doubts,
    ) -> Result<(), Failure> {
        self.fit.run_mut().notes = doubts.notes;
        self.fit.run_mut().approximation = Some(ppl_io::Approximation {
            family: approximation.family.name().into(),
            rank: approximation.rank,
            batches: self.model.batches().0,
            elbo: approximation.elbo,
            elbo_error: approximation.elbo_error,
            log_evidence: laplace.unwrap_or(approximation.log_evidence),
            pareto_k: Some(approximation.pareto_k).filter(|k| k.is_finite()),
            widened: approximation.is_widened,
            checked_draws: approximation.checked,
            effective_draws: approximation.effective_draws,
            resampled: approximation.is_resampled,
        });
        let (model, columns, run) = (&self.model, &self.columns, self.fit.run());
        let mut writer = self.fit.chain(0, &columns.names)?;
        let mut analysis = Analysis::new(run.clone(), 0, self.table.interval());
        let (mut is_read, width) = (false, columns.names.len());
        let progress = progress_bar("Drawing {wide_bar} {percent:>3}%, {eta} left");
        progress.iter().for_each(|bar| bar.set_length(run.settings.draws as u64));
        let rejected = rows::each_table(model, approximation, columns, run.seed, |table| {
            is_read = table.len() == run.settings.draws * width;
            let block = Block { columns: 0..width, chains: vec![table] };
            let write = || {
                let rows = block.chains[0].chunks(width).inspect(|_| progress.iter().for_each(|bar| bar.inc(1)));
                rows.into_iter().try_for_each(|row| writer.write_row(row)).and_then(|()| writer.flush())
            };
            Ok(rayon::join(write, || is_read.then(|| analysis.read(&columns.names, &block))).0?)
        })?;
        drop((progress, writer));
        analysis.rejected_outputs = rejected;
        if !is_read {
            analysis.read_fit(self.fit.read_back()?)?;
        }
        self.finish(analysis, approximation.evaluations, doubts.warnings)
    }

    fn finish(mut self, mut analysis: Analysis, evaluations: u64, mut reasons: Vec<String>) -> Result<(), Failure> {
        let (seconds, Timings { load_seconds, compile_seconds, .. }) =
            (self.start.elapsed().as_secs_f64(), self.timings);
        reasons.extend(analysis.rejected());
        let outcome = Outcome {
            timings: Timings { sample_seconds: seconds - load_seconds - compile_seconds, ..self.timings },
            gradient_evaluations: evaluations,
            divergences: None,
            rejected_outputs: analysis.rejected_outputs,
            verdict: report::verdict_of(&reasons),
            reasons,
        };
        analysis.conclude(outcome.clone());
        let folder = self.fit.finish(outcome)?;
        let heading = format!("Saved in {} after {seconds:.2} s, with seed {}.", folder.display(), self.settings.seed);
        terminal::print(&format!("{heading}\n{}", report::text(&analysis, &self.chosen, self.table)))
    }
}
