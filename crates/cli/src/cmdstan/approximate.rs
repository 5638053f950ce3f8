//! CmdStan's `optimize`, `laplace`, `variational` and `pathfinder`.

use std::path::Path;

use ppl_infer::approximate::{self, Approximation, Family, MAX_DENSE, Optimum, Settings};
use ppl_infer::{Density, Stream};
use ppl_io::{ChainWriter, MAX_CHAINS};
use ppl_model::{Model, Program};

use super::evaluate::{each_draw, read_point};
use super::{Call, header};
use crate::approximate::describe;
use crate::arguments::MAX_DRAWS;
use crate::failure::Failure;
use crate::sample::stop::Stop;
use crate::terminal;

/// CmdStan's codes for having stopped with a small gradient, and with a small gain.
const SMALL_GRADIENT: f64 = 30.0;
const SMALL_GAIN: f64 = 21.0;
/// A point is the mode if climbing from it gains less than this.
const MODE_TOLERANCE: f64 = 0.01;

pub fn optimize(call: &Call, program: &Program) -> Result<(), Failure> {
    call.refuse_unless("optimize.iter", 2000, "ppl climbs for up to 2000 steps")?;
    call.refuse_unless("optimize.save_iterations", false, "ppl does not keep its climbs")?;
    let model = call.compile(program, call.config.flag("optimize.jacobian"))?;
    let optimum = climb(&model, &settings(call, &model, 1)?)?;
    let mut rows = Rows::new(call, &model, &["lp__", "converged__"])?;
    let flaw = describe_flaw(&model, &optimum);
    rows.write(&[optimum.log_density, if flaw.is_some() { SMALL_GAIN } else { SMALL_GRADIENT }], &optimum.position)?;
    rows.writer.flush()?;
    flaw.iter().for_each(|flaw| terminal::print_error(&format!("Warning: {flaw}.\n")));
    terminal::print("Optimization terminated normally:\n  Convergence detected: the climb gains no more\n")
}

pub fn laplace(call: &Call, program: &Program) -> Result<(), Failure> {
    let draws = call.count("laplace.draws", 1..=MAX_DRAWS as usize)?;
    let (path, model) =
        (&call.files("laplace.mode", 1)?[0], call.compile(program, call.config.flag("laplace.jacobian"))?);
    let mode = read_mode(&model, path)?;
    let height = model.evaluator().evaluate(&mode, &mut vec![0.0; mode.len()])?;
    let settings = Settings { starts: vec![mode], draws, resamples: Some(false), ..settings(call, &model, 1)? };
    let optimum = climb(&model, &settings)?;
    let gain = optimum.log_density - height;
    let shortfall = (gain > MODE_TOLERANCE).then(|| format!("the log density is higher by {gain:.3} nearby"));
    if let Some(problem) = describe_flaw(&model, &optimum).or(shortfall) {
        return Err(Failure::new(format!("`{}` does not hold a smooth mode: {problem}", path.display())));
    }
    let fit =
        optimum.laplace(&settings, || model.evaluator(), &|_| {}).map_err(|it| Stop::Chain(it).explain(&model))?;
    let has_density = call.config.flag("laplace.calculate_lp");
    Rows::new(call, &model, &["log_p__", "log_q__"])?.write_draws(&fit, has_density, |density, own| vec![density, own])
}

pub fn variational(call: &mut Call, program: &Program) -> Result<(), Failure> {
    call.refuse_unless("variational.adapt.engaged", true, "ppl's method has no step size to fix")?;
    let (draws, model) =
        (call.count("variational.output_samples", 1..=MAX_DRAWS as usize)?, call.compile(program, true)?);
    let mut settings = Settings { draws, ..settings(call, &model, 1)? };
    if call.config.is_given("variational.algorithm") {
        let is_dense = call.config.text("variational.algorithm") == "fullrank";
        if is_dense && model.dimension() > MAX_DENSE {
            return Err(Failure::new(format!("cannot honour `algorithm=fullrank` in over {MAX_DENSE} dimensions")));
        }
        let family = Some(if is_dense { Family::FullRank } else { Family::MeanField });
        settings = Settings { family, recentres: false, resamples: Some(false), ..settings };
    }
    let fit = fit(call, &model, &settings)?;
    let mut mean = vec![0.0; model.dimension()];
    for block in fit.blocks() {
        let positions = fit.draws(block).positions;
        positions.iter().zip((0..mean.len()).cycle()).for_each(|(value, place)| mean[place] += value / draws as f64);
    }
    let mut rows = Rows::new(call, &model, &["lp__", "log_p__", "log_g__"])?;
    // Clients need these two lines, and then the mean as the first row.
    rows.writer.comment("Stepsize adaptation complete.");
    rows.writer.comment("eta = nan");
    rows.write(&[0.0; 3], &mean)?;
    rows.write_draws(&fit, true, |density, own| vec![0.0, density, own])?;
    terminal::print(if fit.is_settled { "COMPLETED.\n" } else { "The algorithm may not have converged.\n" })
}

pub fn pathfinder(call: &mut Call, program: &Program) -> Result<(), Failure> {
    call.refuse_unless("pathfinder.max_lbfgs_iters", 1000, "ppl's paths have up to 1000 steps")?;
    call.refuse_unless("pathfinder.num_elbo_draws", 25, "ppl judges each step by 25 draws")?;
    call.refuse_unless("pathfinder.save_single_paths", false, "ppl does not keep its paths")?;
    let (paths, has_density) =
        (call.count("pathfinder.num_paths", 1..=MAX_CHAINS)?, call.config.flag("pathfinder.calculate_lp"));
    let resamples = paths > 1 && has_density && call.config.flag("pathfinder.psis_resample");
    let draws = if resamples {
        if call.config.is_given("pathfinder.num_draws") {
            return Err(Failure::new("cannot honour `num_draws`: ppl chooses how many draws to resample from"));
        }
        call.count("pathfinder.num_psis_draws", 1..=MAX_DRAWS as usize)?
    } else {
        paths * call.count("pathfinder.num_draws", 1..=MAX_DRAWS as usize / paths)?
    };
    let model = call.compile(program, true)?;
    let (family, common) = (Some(Family::Pathfinder), settings(call, &model, paths)?);
    let fit = fit(call, &model, &Settings { family, draws, paths: Some(paths), resamples: Some(resamples), ..common })?;
    Rows::new(call, &model, &["lp_approx__", "lp__"])?.write_draws(&fit, has_density, |density, own| vec![own, density])
}

fn settings(call: &Call, model: &Model, paths: usize) -> Result<Settings, Failure> {
    if model.dimension() == 0 {
        return Err(Failure::new("the model has no parameters to fit"));
    }
    // An `id` has its own random stream.
    let seed = call.seed ^ (call.first_stream() as u64) << 32;
    Ok(Settings { seed, starts: call.starts(model, paths)?, ..Settings::default() })
}

fn climb(model: &Model, settings: &Settings) -> Result<Optimum, Failure> {
    approximate::optimize(settings, || model.evaluator(), &|_| {}).map_err(|error| Stop::Chain(error).explain(model))
}

fn fit(call: &mut Call, model: &Model, settings: &Settings) -> Result<Approximation, Failure> {
    let fit = approximate::variational(settings, || model.evaluator(), &|_| {})
        .map_err(|it| Stop::Chain(it).explain(model))?;
    call.config.note("family", fit.family.name());
    call.config.note("resampled", fit.is_resampled);
    call.config.note("pareto_k", fit.pareto_k);
    Ok(fit)
}

fn describe_flaw(model: &Model, optimum: &Optimum) -> Option<String> {
    let flaw = optimum.flaws.first()?;
    let name = &model.parameter_of(*flaw.coordinates.first()?).variable.name;
    Some(describe(flaw.kind, &format!("`{name}`")).0)
}

/// The last row of Stan CSV, or values as for `init`.
fn read_mode(model: &Model, path: &Path) -> Result<Vec<f64>, Failure> {
    if path.extension().is_none_or(|extension| extension != "csv") {
        return read_point(model, path);
    }
    let mut last = Vec::new();
    each_draw(model, path, |values| {
        last = values.to_vec();
        Ok(())
    })?;
    Ok(model.unconstrain_rows()?(&last)?)
}

struct Rows<'m> {
    writer: ChainWriter,
    evaluator: ppl_model::Evaluator<'m>,
    rng: ppl_infer::Rng,
    row: Vec<f64>,
}

impl<'m> Rows<'m> {
    fn new(call: &Call, model: &'m Model, own: &[&str]) -> Result<Self, Failure> {
        let (columns, rng) = (header(own, model), Stream::Outputs.rng(call.seed, call.first_stream()));
        Ok(Self { writer: call.writer(0, &columns)?, evaluator: model.evaluator(), rng, row: vec![0.0; columns.len()] })
    }

    fn write(&mut self, own: &[f64], position: &[f64]) -> Result<(), Failure> {
        let (head, outputs) = self.row.split_at_mut(own.len());
        head.copy_from_slice(own);
        self.evaluator.outputs(position, &mut self.rng, outputs)?;
        Ok(self.writer.write_row(&self.row)?)
    }

    /// `lead` makes a row's first columns from its log densities under the model and under the approximation.
    fn write_draws(
        mut self,
        fit: &Approximation,
        has_density: bool,
        lead: impl Fn(f64, f64) -> Vec<f64>,
    ) -> Result<(), Failure> {
        let mut gradient = vec![0.0; self.evaluator.dimension()];
        for block in fit.blocks() {
            let draws = fit.draws(block.clone());
            for ((place, position), own) in block.zip(draws.positions.chunks(gradient.len())).zip(draws.log_proposals) {
                let density = match fit.log_density(place) {
                    _ if !has_density => f64::NAN,
                    unchecked if unchecked.is_nan() => self.evaluator.evaluate(position, &mut gradient)?,
                    density => density,
                };
                self.write(&lead(density, own), position)?;
            }
        }
        self.writer.flush()?;
        let advice = if fit.pareto_k > 0.7 { ", so the approximation is poor: use `sample`" } else { "" };
        terminal::print(&format!("Pareto k is {:.2}{advice}.\n", fit.pareto_k))
    }
}
