//! CmdStan's `sample`.

use std::path::Path;
use std::time::Instant;

use ppl_infer::{Adaptation, Draw, MAX_DEPTH, MetricKind, Sampler, Settings, Sink, Stream};
use ppl_io::{ChainWriter, Data, SAMPLER_COLUMNS};
use ppl_model::{Evaluator, Model, Program};
use serde_json::json;

use super::{Call, header, write_beside};
use crate::arguments::{MAX_DRAWS, MAX_THIN};
use crate::failure::Failure;
use crate::new_fit::Columns;
use crate::sample::recorder::{Place, Recorder};
use crate::sample::stop::Stop;
use crate::terminal;

pub fn run(call: &mut Call, program: &Program) -> Result<(), Failure> {
    let samples = call.count("sample.num_samples", 0..=MAX_DRAWS as usize)?;
    let thin = call.count("sample.thin", 1..=MAX_THIN as usize)?;
    let (refresh, chains) = (call.count("output.refresh", 0..=i32::MAX as usize)?, call.outputs.len());
    let mut console = Console { refresh, first_id: (chains > 1).then_some(call.id), warmup: 0, samples };
    if call.config.text("sample.algorithm") == "fixed_param" {
        return fixed_param(call, &call.compile(program, true)?, &console, thin);
    }
    let settings = settings(call, chains, thin)?;
    let model = call.compile(program, true)?;
    let settings = Settings { starts: call.starts(&model, chains)?, ..settings };

    let began = Instant::now();
    let explain = |error| Stop::Chain(error).explain(&model);
    let evaluator = || model.evaluator().with_threads(rayon::current_num_threads() > chains);
    let mut sampler = Sampler::start(&settings, evaluator).map_err(explain)?;
    while !sampler.is_warm() {
        let before = sampler.tuning().iterations;
        sampler.tune().map_err(explain)?;
        let done = sampler.tuning().iterations;
        console.warmup = settings.warmup.unwrap_or(done);
        (0..chains).for_each(|index| console.advance(index, before, done));
    }
    let warmup_seconds = began.elapsed().as_secs_f64();
    call.config.set("sample.num_warmup", console.warmup);
    call.config.note("transitions_per_draw", sampler.tuning().thin);
    call.config.note("final_delta", sampler.tuning().target_accept);

    let columns = Columns::all(header(&SAMPLER_COLUMNS, &model), &model);
    let mut chains = Vec::new();
    for index in 0..settings.chains {
        let mut writer = call.writer(index, &columns.names)?;
        write_adaptation(call, &sampler, index, model.dimension(), &mut writer)?;
        let recorder = Recorder::new(writer, &columns, Place::start(&settings, index), None);
        chains.push(Chain { recorder, index, thin, console: &console });
    }
    sampler.draw(samples.div_ceil(thin), &mut chains).map_err(|stop| stop.explain(&model))?;
    let seconds = [warmup_seconds, began.elapsed().as_secs_f64() - warmup_seconds];
    finish(chains.iter_mut().map(|chain| &mut chain.recorder.writer), seconds)
}

/// What is not given is left to ppl. Whatever is given turns off the automatic parts that would depart from it.
fn settings(call: &Call, chains: usize, thin: usize) -> Result<Settings, Failure> {
    call.refuse_unless("sample.save_warmup", false, "ppl does not keep the draws of warmup")?;
    call.refuse_unless("sample.hmc.stepsize_jitter", 0.0, "ppl does not jitter its steps")?;
    let config = &call.config;
    let real = |path: &str, limit: f64, range: &str| {
        let value = config.get(path).as_f64().filter(|&value| 0.0 < value && value < limit);
        value.ok_or_else(|| Failure::new(format!("`{}` must be {range}", super::last_name(path))))
    };
    let (adaptation, metric) = match config.text("sample.hmc.metric") {
        _ if !config.flag("sample.adapt.engaged") => (Adaptation::Nothing, None),
        "unit_e" => (Adaptation::StepSize, None),
        "dense_e" => (Adaptation::Everything, Some(MetricKind::Dense)),
        _ => (Adaptation::Everything, Some(MetricKind::Diagonal)),
    };
    let has_file = !config.text("sample.hmc.metric_file").is_empty();
    let has_metric = has_file || config.is_given("sample.hmc.metric");
    let files = if has_file { call.input_files("sample.hmc.metric_file", chains)? } else { Vec::new() };
    // Clients that run a process for each chain require them to agree on the length of warmup.
    let has_length = config.is_given("sample.num_warmup") || chains == 1 || adaptation != Adaptation::Everything;
    let target_accept = real("sample.adapt.delta", 1.0, "between 0 and 1")?;
    let has_thin = ["sample.thin", "sample.num_samples"].iter().any(|path| config.is_given(path))
        || adaptation != Adaptation::Everything;
    Ok(Settings {
        seed: call.seed,
        chains,
        first_chain: call.first_stream(),
        warmup: has_length.then(|| call.count("sample.num_warmup", 0..=MAX_DRAWS as usize)).transpose()?,
        thin: has_thin.then_some(thin),
        target_accept: config.is_given("sample.adapt.delta").then_some(target_accept),
        max_depth: call.count("sample.hmc.nuts.max_depth", 1..=MAX_DEPTH as usize)? as u32,
        metric: metric.filter(|_| has_metric),
        recentres: !has_metric,
        searches_starts: adaptation == Adaptation::Everything,
        splits_steps: adaptation != Adaptation::Nothing,
        adaptation,
        step_size: real("sample.hmc.stepsize", f64::INFINITY, "positive")?,
        inverse_metrics: files
            .iter()
            .map(|path| read_metric(path, config.text("sample.hmc.metric")))
            .collect::<Result<_, _>>()?,
        ..Settings::default()
    })
}

fn read_metric(path: &Path, kind: &str) -> Result<Vec<f64>, Failure> {
    let array = Data::read(path)?.take("inv_metric").and_then(Result::ok);
    let problem = match (kind, array) {
        ("diag_e", Some(array)) if array.dims.len() <= 1 => return Ok(array.values),
        ("dense_e", Some(array)) if matches!(array.dims[..], [rows, columns] if rows == columns) => {
            return Ok(array.values);
        }
        ("diag_e", _) => "`metric=diag_e` needs a vector `inv_metric`",
        ("dense_e", _) => "`metric=dense_e` needs a square matrix `inv_metric`",
        _ => "`metric=unit_e` takes no file",
    };
    Err(Failure::new(format!("cannot use `{}`: {problem}", path.display())))
}

fn write_adaptation(
    call: &Call,
    sampler: &Sampler<Evaluator>,
    index: usize,
    dimension: usize,
    writer: &mut ChainWriter,
) -> Result<(), Failure> {
    // Clients refuse a step of 0, which a model without parameters has.
    let (kind, step_size) =
        (call.config.text("sample.hmc.metric"), if dimension == 0 { 1.0 } else { sampler.step_size(index) });
    let entry = |row, column| sampler.inverse_metric(index, row, column);
    let (title, rows): (_, Vec<Vec<f64>>) = match kind {
        "dense_e" => ("Elements", (0..dimension).map(|i| (0..dimension).map(|j| entry(i, j)).collect()).collect()),
        _ => ("Diagonal elements", vec![(0..dimension).map(|i| entry(i, i)).collect()]),
    };
    writer.end_adaptation(step_size);
    if dimension > 0 {
        writer.comment(&format!("{title} of inverse mass matrix:"));
        rows.iter()
            .for_each(|row| writer.comment(&row.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>().join(", ")));
    }
    if call.config.flag("sample.adapt.save_metric") {
        let inverse = if kind == "dense_e" { json!(rows) } else { json!(rows[0]) };
        let record = json!({"stepsize": step_size, "metric_type": kind, "inv_metric": inverse});
        write_beside(&call.outputs[index], "_metric.json", &format!("{record}\n"))?;
    }
    Ok(())
}

/// The parameters stay at their initial values.
fn fixed_param(call: &Call, model: &Model, console: &Console, thin: usize) -> Result<(), Failure> {
    let (began, columns) = (Instant::now(), header(&["lp__", "accept_stat__"], model));
    let (starts, mut row, mut writers) =
        (call.starts(model, call.outputs.len())?, vec![0.0; columns.len()], Vec::new());
    for index in 0..call.outputs.len() {
        let position = call.fill(model, starts.iter().cycle().nth(index).map_or(&[], Vec::as_slice), 2.0, index)?;
        let (mut evaluator, mut rng) = (model.evaluator(), Stream::Outputs.rng(call.seed, call.first_stream() + index));
        let writer = writers.push_mut(call.writer(index, &columns)?);
        for done in (0..console.samples).step_by(thin) {
            evaluator.outputs(&position, &mut rng, &mut row[2..])?;
            writer.write_row(&row)?;
            console.advance(index, done, done + thin);
        }
    }
    finish(writers.iter_mut(), [0.0, began.elapsed().as_secs_f64()])
}

/// Clients read the times from these exact columns, both in the files and on the console.
fn finish<'a>(writers: impl Iterator<Item = &'a mut ChainWriter>, [warmup, sampling]: [f64; 2]) -> Result<(), Failure> {
    let lines = [
        String::new(),
        format!(" Elapsed Time: {warmup:.6} seconds (Warm-up)"),
        format!("               {sampling:.6} seconds (Sampling)"),
        format!("               {:.6} seconds (Total)", warmup + sampling),
        String::new(),
    ];
    for writer in writers {
        lines.iter().for_each(|line| writer.comment(line));
        writer.flush()?;
    }
    terminal::print(&lines.join("\n"))
}

struct Chain<'a> {
    recorder: Recorder<'a>,
    index: usize,
    thin: usize,
    console: &'a Console,
}

impl<'m> Sink<Evaluator<'m>> for Chain<'_> {
    type Error = Stop;

    fn record(&mut self, draw: Draw<'_>, evaluator: &mut Evaluator<'m>) -> Result<(), Stop> {
        let before = self.console.warmup + self.recorder.place.draws * self.thin;
        self.recorder.record(draw, evaluator)?;
        self.console.advance(self.index, before, before + self.thin);
        Ok(())
    }
}

/// The lines from which clients draw their progress bars.
struct Console {
    refresh: usize,
    /// Only several chains are named.
    first_id: Option<usize>,
    warmup: usize,
    samples: usize,
}

impl Console {
    fn advance(&self, index: usize, before: usize, after: usize) {
        let total = self.warmup + self.samples;
        let done = after.min(total);
        if self.refresh > 0 && done > before && (done == total || done / self.refresh > before / self.refresh) {
            let chain = self.first_id.map_or(String::new(), |id| format!("Chain [{}] ", id + index));
            let (percent, phase) = (100 * done / total, if done <= self.warmup { "Warmup" } else { "Sampling" });
            // The draws matter more than a console that has gone away.
            let _ = terminal::print(&format!("{chain}Iteration: {done:>4} / {total} [{percent:>3}%]  ({phase})\n"));
        }
    }
}
