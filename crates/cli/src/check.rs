//! `ppl check`: errors and lints, for people or for editors.

use std::collections::HashMap;

use clap::Args;
use clap::builder::PossibleValuesParser;
use ppl_model::{Diagnostic, Label, Lint, Program, Sources, Span};
use serde_json::{Value, json};

use crate::arguments::ModelArguments;
use crate::data_arguments::DataArguments;
use crate::failure::Failure;
use crate::report::counted;
use crate::{FIXED_SEED, inputs, render, terminal};

#[derive(Args)]
pub struct CheckArguments {
    #[command(flatten)]
    files: ModelArguments,
    /// Print the errors and warnings as JSON, on standard output
    #[arg(long)]
    json: bool,
    /// Leave out the warnings with these codes
    #[arg(long, value_name = "CODES", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Lint::ALL.map(Lint::code)))]
    allow: Vec<String>,
}

pub fn run(arguments: &CheckArguments) -> Result<(), Failure> {
    let ModelArguments { model, data, .. } = &arguments.files;
    let reviewed = inputs::read_model(model).and_then(|text| Ok(Program::review(model, text)?));
    let (program, mut warnings) = match reviewed {
        Err(failure) if arguments.json => return report(Err(failure), "input", Vec::new()),
        reviewed => reviewed?,
    };
    warnings.retain(|warning| !arguments.allow.iter().any(|code| warning.code == Some(code)));
    let sources = program.sources().clone();
    if !arguments.json {
        render::warnings(&sources, &warnings);
    }
    let outcome = check_data(&program, data);
    if arguments.json {
        return report(outcome, "data", describe(&sources, &warnings, "warning", ""));
    }
    outcome?;
    let mut message = format!("{} is a valid model", model.display());
    if !warnings.is_empty() {
        message += &format!(" with {}", counted(warnings.len(), "warning"));
    }
    if data.is_given() {
        message += &format!(", and {} fits its declarations", data.description());
    }
    terminal::print(&(message + ".\n"))
}

fn check_data(program: &Program, data: &DataArguments) -> Result<(), Failure> {
    if data.is_given() {
        program.check_data(program.bind(&data.request())?, FIXED_SEED)?;
    }
    Ok(())
}

/// Prints the JSON. `code` is for the errors that have none of their own.
fn report(outcome: Result<(), Failure>, code: &str, warnings: Vec<Value>) -> Result<(), Failure> {
    let errors = outcome.as_ref().err().map(|failure| describe(&failure.sources, &failure.diagnostics, "error", code));
    let diagnostics = [errors.unwrap_or_default(), warnings].concat();
    terminal::print_json(&json!({"valid": outcome.is_ok(), "diagnostics": diagnostics}))?;
    outcome.map_err(|_| Failure::already_reported())
}

fn describe(sources: &Sources, diagnostics: &[Diagnostic], severity: &str, code: &str) -> Vec<Value> {
    let places = Places::new(sources, diagnostics);
    let describe = |diagnostic: &Diagnostic| {
        let mut labels = diagnostic.labels.iter().map(|label| places.describe(label));
        let mut described = labels.next().unwrap_or_else(|| json!({}));
        described["related"] = labels.collect();
        described["severity"] = severity.into();
        described["code"] = diagnostic.code.unwrap_or(code).into();
        described["message"] = diagnostic.message.as_str().into();
        described["fix"] = diagnostic.help.as_deref().into();
        described
    };
    diagnostics.iter().map(describe).collect()
}

/// The line and column of both ends of each label, found in one pass however many there are.
struct Places<'s> {
    sources: &'s Sources,
    found: HashMap<u32, (usize, usize)>,
}

impl<'s> Places<'s> {
    fn new(sources: &'s Sources, diagnostics: &[Diagnostic]) -> Self {
        let labels = diagnostics.iter().flat_map(|diagnostic| &diagnostic.labels);
        let mut offsets: Vec<u32> = labels.flat_map(|label| ends(sources, label.span)).collect();
        offsets.sort_unstable();
        let (mut found, mut last, mut place) = (HashMap::new(), 0, (1, 1));
        for offset in offsets {
            let file_start = sources.file(Span::new(offset, offset)).start;
            if last <= file_start {
                (last, place) = (file_start, (1, 1));
            }
            for character in sources.text(Span::new(last, offset)).chars().filter(|&c| c != '\u{feff}') {
                place = if character == '\n' { (place.0 + 1, 1) } else { (place.0, place.1 + 1) };
            }
            found.insert(offset, place);
            last = offset;
        }
        Self { sources, found }
    }

    fn describe(&self, label: &Label) -> Value {
        let (file, [start, end]) = (self.sources.file(label.span), ends(self.sources, label.span));
        let ((line, column), (end_line, end_column)) = (self.found[&start], self.found[&end]);
        json!({
            "file": file.path.to_string_lossy(),
            "line": line,
            "column": column,
            "end_line": end_line,
            "end_column": end_column,
            "span": {"start": start - file.start, "end": end - file.start},
            "label": label.text,
        })
    }
}

/// A span that runs into another file is cut at the end of its first.
fn ends(sources: &Sources, span: Span) -> [u32; 2] {
    [span.start, span.start + sources.text(span).len() as u32]
}
