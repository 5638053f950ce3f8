//! The `ppl` command. docs/commands.md describes its calls.

mod approximate;
mod arguments;
mod build;
mod check;
mod cmdstan;
mod data_arguments;
mod failure;
mod format;
mod inputs;
mod log_density;
mod merge;
mod new_fit;
mod profile;
mod render;
mod report;
mod resume;
mod sample;
mod summary;
mod terminal;
mod workflow;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::arguments::{Command, CompileArguments};
use crate::failure::Failure;
use crate::inputs::Inputs;

/// The compiler and the interpreter recurse over the model. Pages that they never touch cost nothing.
const STACK_BYTES: usize = 256 << 20;

/// The seed of transformed data's draws in commands that make no fit.
const FIXED_SEED: u64 = 0;

fn main() -> ExitCode {
    let command = match Command::try_parse().and_then(Command::validated) {
        Ok(command) => command,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(wrong_call) => {
            terminal::print_error(&terminal::printable(&wrong_call.to_string()));
            return ExitCode::from(2);
        }
    };
    match in_pool(command.threads(), || run(&command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            render::errors(&failure.sources, &failure.diagnostics);
            ExitCode::FAILURE
        }
    }
}

fn in_pool(threads: usize, work: impl FnOnce() -> Result<(), Failure> + Send) -> Result<(), Failure> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
    pool.map_err(|error| Failure::new(format!("cannot start {threads} threads: {error}")))?.install(work)
}

fn run(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Check(arguments) => check::run(arguments),
        Command::Fmt(arguments) => format::run(arguments),
        Command::Sample(arguments) => sample::run(arguments),
        Command::Vi(arguments) => approximate::vi(arguments),
        Command::Laplace(arguments) => approximate::laplace(arguments),
        Command::Optimize(arguments) => approximate::optimize(arguments),
        Command::Summary(arguments) => summary::run(arguments),
        Command::Workflow(command) => command.run(),
        Command::Resume(arguments) => resume::run(arguments),
        Command::Merge(arguments) => merge::run(arguments),
        Command::LogDensity(arguments) => log_density::run(arguments),
        Command::Profile(arguments) => profile::run(arguments),
        Command::Compile(arguments) => compile(arguments),
        Command::Build(arguments) => build::run(arguments),
        Command::Cmdstan(arguments) => cmdstan::run(arguments),
        Command::Completions { shell } => completions(*shell),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "ppl", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))
}

fn compile(arguments: &CompileArguments) -> Result<(), Failure> {
    let inputs = Inputs::load(&arguments.files)?;
    let data = arguments.files.data.is_given().then_some(inputs.data);
    terminal::print(&format!("{}\n", inputs.program.emit(arguments.emit, data)?.trim_end()))
}
