//! The options that give a model its data. docs/data.md describes them.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ppl_io::{Decimal, split_list};
use ppl_model::{Levels, Request};

#[derive(Args, Default)]
pub struct DataArguments {
    /// The model's data: JSON, an R dump, or a CSV, TSV or Parquet table; may be repeated
    #[arg(long = "data", short = 'd', value_name = "FILE")]
    pub paths: Vec<PathBuf>,
    /// Give a variable of the data, such as K=3, in place of any value in the files
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Take a variable from columns of other names, such as X=1,age,region; text becomes dummies, and 1 an intercept
    #[arg(long, value_name = "NAME=COLUMNS", value_parser = columns)]
    columns: Vec<(String, Vec<String>)>,
    /// The labels of a variable in order, such as dose=low,high; after a last '...', or with no list, they are sorted
    #[arg(long, value_name = "NAME[=LABELS]", value_parser = levels)]
    levels: Vec<Levels>,
    /// The decimal mark of the tables [default: as their numbers show]
    #[arg(long, value_name = "MARK", value_parser = decimal())]
    decimal: Option<Decimal>,
}

impl DataArguments {
    pub fn is_given(&self) -> bool {
        !self.paths.is_empty() || !self.set.is_empty()
    }

    /// The files, or words for their absence.
    pub fn description(&self) -> String {
        let paths: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
        if paths.is_empty() { "the data".into() } else { paths.join(" with ") }
    }

    pub fn request(&self) -> Request {
        let (files, values, columns, levels) =
            (self.paths.clone(), self.set.clone(), self.columns.clone(), self.levels.clone());
        Request { files, values, columns, levels, decimal: self.decimal, is_partial: false }
    }
}

/// One file, and no options.
impl From<Option<PathBuf>> for DataArguments {
    fn from(path: Option<PathBuf>) -> Self {
        Self { paths: path.into_iter().collect(), ..Self::default() }
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected a name, `=` and a value".into()),
    }
}

fn columns(text: &str) -> Result<(String, Vec<String>), String> {
    let (name, list) = assignment(text)?;
    let items = split_list(&list);
    let mut seen = std::collections::HashSet::new();
    match items.iter().find(|item| item.is_empty() || item.contains(char::is_control) || !seen.insert(*item)) {
        Some(item) if item.is_empty() => Err("the list has an empty item".into()),
        Some(item) if item.contains(char::is_control) => Err("the list has a control character".into()),
        Some(item) => Err(format!("the list has `{item}` twice")),
        None => Ok((name, items)),
    }
}

fn levels(text: &str) -> Result<Levels, String> {
    let (name, mut listed) = if text.contains('=') { columns(text)? } else { (text.trim().into(), Vec::new()) };
    let is_open = listed.pop_if(|last| last == "...").is_some() || listed.is_empty();
    if listed.iter().any(|label| label == "...") {
        return Err("`...` can only end the list".into());
    }
    Ok(Levels { name, listed, is_open })
}

fn decimal() -> impl TypedValueParser<Value = Decimal> {
    PossibleValuesParser::new(["point", "comma"])
        .map(|mark| if mark == "comma" { Decimal::Comma } else { Decimal::Point })
}
