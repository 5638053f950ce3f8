//! The `ppl` command. docs/commands.md describes its calls.

mod arguments;
mod data_arguments;
mod failure;
mod inputs;
mod log_density;
mod new_fit;
mod profile;
mod render;
mod report;
mod sample;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use ppl_io::Fit;

use crate::arguments::{Command, CompileArguments, ModelArguments, SummaryArguments};
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::Analysis;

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
    let outcome = match rayon::ThreadPoolBuilder::new().num_threads(command.threads()).stack_size(STACK_BYTES).build() {
        Ok(pool) => pool.install(|| run(&command)),
        Err(error) => Err(Failure::new(format!("cannot start {} threads: {error}", command.threads()))),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            render::errors(&failure.sources, &failure.diagnostics);
            ExitCode::FAILURE
        }
    }
}

fn run(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Check(arguments) => check(arguments),
        Command::Sample(arguments) => sample::run(arguments),
        Command::Summary(arguments) => summary(arguments),
        Command::LogDensity(arguments) => log_density::run(arguments),
        Command::Profile(arguments) => profile::run(arguments),
        Command::Compile(arguments) => compile(arguments),
    }
}

fn check(arguments: &ModelArguments) -> Result<(), Failure> {
    let inputs = Inputs::load(arguments)?;
    let mut message = format!("{} is a valid model", arguments.model.display());
    if arguments.data.is_given() {
        inputs.program.check_data(inputs.data, FIXED_SEED)?;
        message += &format!(", and {} fits its declarations", arguments.data.description());
    }
    terminal::print(&(message + ".\n"))
}

fn summary(arguments: &SummaryArguments) -> Result<(), Failure> {
    let fit = Fit::open(&arguments.fit)?;
    let chosen = report::choose(&fit.columns, &fit.run.labels, &arguments.table.variables)?;
    let rejected_outputs = fit.run.outcome.as_ref().map_or(0, |outcome| outcome.rejected_outputs);
    let mut analysis = Analysis::new(fit.run.clone(), rejected_outputs, arguments.table.interval());
    analysis.read_fit(fit)?;
    if arguments.json {
        terminal::print_json(&report::json(&analysis, &chosen))
    } else {
        terminal::print(&report::text(&analysis, &chosen, &arguments.table))
    }
}

fn compile(arguments: &CompileArguments) -> Result<(), Failure> {
    let inputs = Inputs::load(&arguments.files)?;
    let data = arguments.files.data.is_given().then_some(inputs.data);
    terminal::print(&format!("{}\n", inputs.program.emit(arguments.emit, data)?.trim_end()))
}
