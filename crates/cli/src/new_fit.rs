//! What every fitting command shares: where its fit goes, and what the fit records of the model.

use std::ops::Range;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use ppl_io::{Data, Declaration, Destination, FitError, Format, NewFit, RunSettings};
use ppl_model::{Diagnostic, Kind, Model};

use crate::arguments::ModelArguments;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::report::listed;

#[derive(Args)]
pub struct FitArguments {
    /// The folder for the fit [default: MODEL-fit, or the next free name]
    #[arg(long, short, value_name = "FIT")]
    pub output: Option<PathBuf>,
    /// Replace the fit in the output folder, once the new one has finished
    #[arg(long, requires = "output")]
    pub force: bool,
    /// The same seed gives the same draws [default: random]
    #[arg(long, short)]
    pub seed: Option<u64>,
    /// Save only the parameters and these variables, such as 'y_new,log_lik'; '' saves no others [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub save: Option<Vec<String>>,
    /// The format of the draws' files
    #[arg(long, value_name = "FORMAT", default_value = "csv")]
    format: FormatChoice,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatChoice {
    Csv,
    Parquet,
}

impl FitArguments {
    /// Claims the fit's folder and copies the inputs and initial values into it. The seed is then `fit.run().seed`.
    pub fn create(
        &self,
        files: &ModelArguments,
        inputs: &Inputs,
        starts: &[Data],
        settings: RunSettings,
    ) -> Result<NewFit, FitError> {
        let mut name = PathBuf::from(files.model.file_stem().unwrap_or_default());
        name.as_mut_os_string().push("-fit");
        let destination = match &self.output {
            Some(path) => Destination::Folder { path, replace: self.force },
            None => Destination::FreeName(&name),
        };
        let own_files = inputs.program.sources().files().iter().filter(|file| !file.library);
        let inputs = ppl_io::Inputs {
            sources: own_files.map(|file| (file.path.as_path(), file.text.as_str())).collect(),
            data: &inputs.data,
            starts,
        };
        let names = |list: &Vec<String>| {
            list.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        let format = match self.format {
            FormatChoice::Csv => Format::Csv,
            FormatChoice::Parquet => Format::Parquet,
        };
        let settings = RunSettings { save: self.save.as_ref().map(names), format, ..settings };
        NewFit::create(destination, &inputs, self.seed.unwrap_or_else(|| rand::random::<u32>().into()), settings)
    }
}

/// The columns that a fit saves: the method's own, then those of the model that `--save` keeps.
pub struct Columns {
    pub names: Vec<String>,
    /// How many values the model gives for a draw, saved or not.
    pub outputs: usize,
    kept: Vec<Range<usize>>,
}

impl Columns {
    /// `names` end with every column of the model.
    pub fn all(names: Vec<String>, model: &Model) -> Self {
        let outputs = model.variables().iter().map(|variable| variable.length()).sum();
        Self { names, outputs, kept: std::iter::once(0..outputs).collect() }
    }

    /// Appends the saved values of one draw to `rows`.
    pub fn push_row(&self, own: &[f64], outputs: &[f64], rows: &mut Vec<f64>) {
        rows.extend_from_slice(own);
        self.kept.iter().for_each(|range| rows.extend_from_slice(&outputs[range.clone()]));
    }
}

/// Records the model's parameters in `fit`, and chooses its columns.
pub fn describe(fit: &mut NewFit, model: &Model) -> Result<Columns, Failure> {
    let parameters = model.variables().iter().filter(|variable| variable.kind == Kind::Parameter);
    let declarations = parameters.map(|variable| Declaration {
        name: variable.name.clone(),
        file: model.sources().file(variable.span).path.file_name().unwrap_or_default().display().to_string(),
        line: model.sources().line_and_column(variable.span).0,
    });
    fit.run_mut().parameters = declarations.collect();

    let RunSettings { method, save, .. } = &fit.run().settings;
    let known: Vec<&String> = model.variables().iter().map(|variable| &variable.name).collect();
    if let Some(name) = save.iter().flatten().find(|name| !known.contains(name)) {
        let diagnostic = Diagnostic::new(format!("--save names `{name}`, which is not an output of the model"));
        return Err(diagnostic.help(format!("its variables are {}", listed(&known, 30))).into());
    }
    let (all, mut outputs, mut kept) = (model.columns(), 0, Vec::<Range<usize>>::new());
    for variable in model.variables() {
        let range = outputs..outputs + variable.length();
        outputs = range.end;
        if variable.kind == Kind::Parameter || save.as_ref().is_none_or(|save| save.contains(&variable.name)) {
            match kept.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => kept.push(range),
            }
        }
    }
    let saved = kept.iter().flat_map(|range| &all[range.clone()]).cloned();
    Ok(Columns { names: method.columns().iter().map(|&name| name.into()).chain(saved).collect(), outputs, kept })
}
