//! CmdStan's command line, for the executables of `ppl build`. See `docs/cmdstan.md`.

mod approximate;
mod evaluate;
mod sample;

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::Args;
use ppl_infer::{Density, Stream};
use ppl_io::{CMDSTAN_VERSION, ChainWriter, CmdStanConfig, Data, MAX_CHAINS};
use ppl_model::{Model, Objective, Options, Program};
use rand::RngExt;

use crate::arguments::{MAX_THREADS, threads_for};
use crate::failure::Failure;
use crate::{build, in_pool, render, terminal};

/// The random points that are tried for each start.
const TRIES: usize = 100;

#[derive(Args)]
pub struct CmdStanArguments {
    executable: PathBuf,
    #[arg(last = true)]
    words: Vec<String>,
}

/// One call of an executable.
struct Call {
    config: CmdStanConfig,
    seed: u64,
    /// That of the first chain.
    id: usize,
    /// One for each chain.
    outputs: Vec<PathBuf>,
}

pub fn run(arguments: &CmdStanArguments) -> Result<(), Failure> {
    // Clients find a failure by a line that starts so.
    let announce = |failure: &Failure| {
        let messages = failure.diagnostics.iter().map(|diagnostic| terminal::printable(&diagnostic.message));
        messages.for_each(|message| terminal::print_error(&format!("Error: {message}\n")));
    };
    match arguments.words.first().map(String::as_str) {
        Some("info") => terminal::print(&info()),
        _ if arguments.words.iter().any(|word| matches!(word.as_str(), "help" | "help-all" | "--help")) => {
            let usage = format!("Usage: {} METHOD [ARGUMENT=VALUE ...]", arguments.executable.display());
            terminal::print(&format!(
                "{usage}\nThe arguments are CmdStan's, with its defaults:\n\n{}",
                CmdStanConfig::help()
            ))
        }
        _ => call(arguments).inspect_err(announce),
    }
}

fn info() -> String {
    let version = CMDSTAN_VERSION.map(|(part, number)| format!("stan_version_{part} = {number}\n")).concat();
    let flags = "STAN_THREADS=true\nSTAN_MPI=false\nSTAN_OPENCL=false\nSTAN_NO_RANGE_CHECKS=false";
    format!("{version}{flags}\nppl_version = {}\n", env!("CARGO_PKG_VERSION"))
}

fn call(arguments: &CmdStanArguments) -> Result<(), Failure> {
    let (program, stem) = build::unpack(&arguments.executable)?;
    let mut config = CmdStanConfig::new(&stem);
    config.read(&arguments.words).map_err(Failure::new)?;
    let mut call = Call::new(config)?;
    let threads = call.threads()?;
    call.config.set("num_threads", threads);
    terminal::print(&(call.config.lines().join("\n") + "\n\n"))?;
    in_pool(threads, || match call.config.text("method").to_owned().as_str() {
        "sample" => sample::run(&mut call, &program),
        "generate_quantities" => evaluate::generate_quantities(&call, program),
        "log_prob" => evaluate::log_prob(&call, &program),
        "optimize" => approximate::optimize(&call, &program),
        "variational" => approximate::variational(&mut call, &program),
        "pathfinder" => approximate::pathfinder(&mut call, &program),
        _ => approximate::laplace(&call, &program),
    })
}

impl Call {
    fn new(mut config: CmdStanConfig) -> Result<Self, Failure> {
        let seed = config.get("random.seed").as_u64().unwrap_or_else(|| rand::random::<u32>().into());
        config.set("random.seed", seed);
        // With `fixed_param`, CmdStanPy lists a file for each chain but leaves out `num_chains`.
        if config.text("sample.algorithm") == "fixed_param" && !config.is_given("sample.num_chains") {
            config.set("sample.num_chains", config.text("output.file").split(',').count());
        }
        let mut call = Self { config, seed, id: 0, outputs: Vec::new() };
        call.id = call.count("id", 0..=i32::MAX as usize)?;
        call.refuse_unless("output.diagnostic_file", "", "ppl writes no diagnostic file")?;
        if call.config.get("output.sig_figs") != -1 {
            call.count("output.sig_figs", 0..=18)?;
        }
        let chains = match call.config.text("method") {
            method @ ("sample" | "generate_quantities") => {
                call.count(&format!("{method}.num_chains"), 1..=MAX_CHAINS)?
            }
            _ => 1,
        };
        call.outputs = call.files("output.file", chains)?;
        for path in &mut call.outputs {
            if path.extension().is_none() && !path.exists() {
                path.set_extension("csv");
            }
            // A long run should not end in finding that it cannot write.
            let file = fs::File::options().append(true).create(true).open(&path);
            file.map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))?;
        }
        if (1..chains).any(|index| call.outputs[..index].contains(&call.outputs[index])) {
            return Err(Failure::new("`file` gives two chains the same name"));
        }
        Ok(call)
    }

    fn threads(&self) -> Result<usize, Failure> {
        let given = self.config.is_given("num_threads").then(|| self.config.get("num_threads").to_string());
        let Some(text) = given.or(std::env::var("STAN_NUM_THREADS").ok()) else {
            return Ok(threads_for(self.outputs.len()));
        };
        let count = if text == "-1" { Some(threads_for(1)) } else { text.parse().ok() };
        count.filter(|count| (1..=MAX_THREADS as usize).contains(count)).ok_or_else(|| {
            Failure::new(format!(
                "`num_threads` and STAN_NUM_THREADS must be -1, or from 1 to {MAX_THREADS}, not `{text}`"
            ))
        })
    }

    fn count(&self, path: &str, range: RangeInclusive<usize>) -> Result<usize, Failure> {
        let value = self.config.get(path);
        value.as_u64().map(|count| count as usize).filter(|count| range.contains(count)).ok_or_else(|| {
            Failure::new(format!(
                "`{}` must be from {} to {}, not {value}",
                last_name(path),
                range.start(),
                range.end()
            ))
        })
    }

    /// For an argument of which ppl can honour only one value.
    fn refuse_unless(&self, path: &str, value: impl Into<serde_json::Value>, why: &str) -> Result<(), Failure> {
        let given = self.config.get(path);
        if *given == value.into() {
            Ok(())
        } else {
            Err(Failure::new(format!("cannot honour `{}={given}`: {why}", last_name(path))))
        }
    }

    /// A list with commas, or else one name into which each chain's id goes: `output_2.csv`.
    fn files(&self, path: &str, chains: usize) -> Result<Vec<PathBuf>, Failure> {
        let text = self.config.text(path);
        let names: Vec<PathBuf> = text.split(',').map(PathBuf::from).collect();
        let numbered = |id| {
            let extension = names[0].extension().map_or(String::new(), |extension| format!(".{}", extension.display()));
            beside(&names[0], &format!("_{id}{extension}"))
        };
        match names.len() {
            _ if text.is_empty() => Err(Failure::new(format!("`{}` must name a file", last_name(path)))),
            _ if chains == 1 => Ok(vec![text.into()]),
            1 => Ok((self.id..self.id + chains).map(numbered).collect()),
            count if count == chains => Ok(names),
            count => Err(Failure::new(format!("`{}` names {count} files for {chains} chains", last_name(path)))),
        }
    }

    /// As [`Self::files`], but one file serves all chains if there are no numbered ones.
    fn input_files(&self, path: &str, chains: usize) -> Result<Vec<PathBuf>, Failure> {
        let (files, text) = (self.files(path, chains)?, self.config.text(path));
        Ok(if text.contains(',') || files[0].exists() { files } else { vec![text.into()] })
    }

    /// The random stream of the first chain. Chain 1 has that of `ppl sample`.
    fn first_stream(&self) -> usize {
        (self.id as u32).wrapping_sub(1) as usize
    }

    fn compile(&self, program: &Program, has_jacobian: bool) -> Result<Model, Failure> {
        let objective = if has_jacobian { Objective::Unconstrained } else { Objective::Constrained };
        let model = program.compile_with(self.data()?, self.seed, Options { objective, ..Options::default() })?;
        render::warnings(program.sources(), model.warnings());
        Ok(model)
    }

    fn data(&self) -> Result<Data, Failure> {
        match self.config.text("data.file") {
            "" => Ok(Data::default()),
            path => Ok(Data::read(path.as_ref())?),
        }
    }

    /// What `init` gives: nothing, or points that `count` chains take in turn. NaN is left to chance.
    fn starts(&self, model: &Model, count: usize) -> Result<Vec<Vec<f64>>, Failure> {
        let read = |path: &PathBuf| Ok(model.unconstrain(Data::read(path)?)?);
        match self.config.text("init").parse::<f64>() {
            _ if !self.config.is_given("init") => Ok(Vec::new()),
            Ok(radius @ 0.0..1e300) => (0..count).map(|index| self.fill(model, &[], radius, index)).collect(),
            Ok(radius) => Err(Failure::new(format!("`init` must be a file, or a radius of 0 or more, not {radius}"))),
            Err(_) => self.input_files("init", count)?.iter().map(read).collect(),
        }
    }

    /// Completes `given` within `radius` of the origin, to a point that the model accepts if one is found.
    fn fill(&self, model: &Model, given: &[f64], radius: f64, index: usize) -> Result<Vec<f64>, Failure> {
        let (mut rng, mut evaluator) = (Stream::Starts.rng(self.seed, self.first_stream() + index), model.evaluator());
        let (mut position, mut gradient) = (vec![0.0; model.dimension()], vec![0.0; model.dimension()]);
        for _ in 0..TRIES {
            for (place, value) in position.iter_mut().enumerate() {
                let known = given.get(place).filter(|value| !value.is_nan());
                *value = known.copied().unwrap_or_else(|| rng.random_range(-radius..=radius));
            }
            if evaluator.evaluate(&position, &mut gradient)?.is_finite() && gradient.iter().all(|it| it.is_finite()) {
                return Ok(position);
            }
        }
        Err(model.explain(&position).into())
    }

    /// Starts the file of one chain. With the first goes the record in JSON, if that was asked for.
    fn writer(&self, index: usize, columns: &[String]) -> Result<ChainWriter, Failure> {
        let mut config = self.config.clone();
        if index == 0 && config.flag("output.save_cmdstan_config") {
            let names: Vec<_> = self.outputs.iter().map(|path| path.display().to_string()).collect();
            config.set("output.file", names.join(","));
            write_beside(&self.outputs[0], "_config.json", &config.json())?;
        }
        config.set("id", self.id + index);
        config.set("output.file", self.outputs[index].display().to_string());
        Ok(ChainWriter::create(self.outputs[index].clone(), &config, columns)?)
    }
}

fn last_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

/// `path` with `ending` in place of its extension.
fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.with_extension("");
    name.as_mut_os_string().push(ending);
    name
}

fn write_beside(path: &Path, ending: &str, text: &str) -> Result<(), Failure> {
    let path = beside(path, ending);
    fs::write(&path, text).map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))
}

/// A method's own columns, then the model's.
fn header(own: &[&str], model: &Model) -> Vec<String> {
    own.iter().map(|&name| name.into()).chain(model.columns()).collect()
}
