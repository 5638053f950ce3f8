//! Binds data files and tables to the declarations of a model. docs/data.md gives the rules.

mod arrays;
mod coding;
mod declared;
mod factors;
mod headings;
mod levels;
mod sizes;
mod sources;
mod taken;
mod uses;

use std::path::PathBuf;

use ppl_check::tree::Program;
use ppl_grammar::{Diagnostic, closest};
use ppl_io::{Data, DataFile, Decimal, FileError, Labels, Table, excerpt};

use crate::declared::Schema;
use crate::uses::Uses;

/// Where a model's data is, and how to read its tables.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// JSON, R dumps and tables.
    pub files: Vec<PathBuf>,
    /// Variables with their values, in JSON or as a label. They override the files.
    pub values: Vec<(String, String)>,
    /// Variables with the columns that they take.
    pub columns: Vec<(String, Vec<String>)>,
    pub levels: Vec<Levels>,
    pub decimal: Option<Decimal>,
    /// Whether variables may be left out, as when an earlier fit has them. Its groups that are left out become NaN.
    pub is_partial: bool,
}

/// Says that a variable or a column holds labels, and in which order.
#[derive(Clone, Debug, PartialEq)]
pub struct Levels {
    pub name: String,
    pub listed: Vec<String>,
    /// Whether other labels may follow those listed, in sorted order.
    pub is_open: bool,
}

impl Request {
    /// The same request, for rows that go with an earlier fit: with its codes and its columns, and perhaps not every
    /// variable. A label that the fit lacks is an error, unless such labels name the positions of an output.
    pub fn like(&self, labels: &Labels) -> Self {
        let axes = Vec::from_iter(labels.axes.values().flatten().flatten().filter_map(|name| labels.levels.get(name)));
        let levels = labels.levels.iter().map(|(name, listed)| Levels {
            name: name.clone(),
            listed: listed.clone(),
            is_open: axes.contains(&listed),
        });
        let is_own = |name: &String| self.columns.iter().any(|(own, _)| own == name) || self.sets(name);
        let columns = labels.columns.clone().into_iter().filter(|(name, _)| !is_own(name)).chain(self.columns.clone());
        let own_levels = self.levels.iter().filter(|own| !labels.levels.contains_key(&own.name)).cloned();
        Self {
            columns: columns.collect(),
            levels: levels.chain(own_levels).collect(),
            is_partial: true,
            ..self.clone()
        }
    }

    /// Whether these are just the levels of an earlier fit, whose codes the user can know.
    fn is_continued(&self, given: &Levels, levels: &[String]) -> bool {
        self.is_partial && !given.listed.is_empty() && given.listed == levels
    }

    fn sets(&self, name: &str) -> bool {
        self.values.iter().any(|(set, _)| set == name)
    }
}

type Outcome<T = ()> = Result<T, Diagnostic>;

/// Gives each variable that the request supplies or implies. Types and bounds are checked when the model reads them.
pub fn bind(program: &Program, request: &Request) -> Result<Data, Diagnostic> {
    let schema = Schema::of(program);
    check_names(&schema, request)?;
    let (mut data, tables) = open_files(&schema, request)?;
    if tables.is_empty() && request.columns.is_empty() && request.levels.is_empty() {
        request.values.iter().try_for_each(|(name, value)| set(&mut data, name, value))?;
        return Ok(data);
    }
    let uses = Uses::of(program, &schema);
    let contents = sizes::contents(&tables);
    let sources = sources::find(&schema, &uses, request, &tables, &data)?;
    let factors = factors::find(&schema, &uses, request, &tables, &sources)?;
    let mut taken = taken::read(&schema, request, tables, &sources, &factors, &data)?;
    let binder = Binder { schema: &schema, uses: &uses, request, factors: &factors };
    let codings = binder.code(&mut taken, &data)?;
    binder.set_values(&codings, &mut data)?;
    let mut claims = binder.make_arrays(taken.variables, &codings, &mut data)?;
    claims.extend(binder.level_counts(&codings));
    sizes::settle(&schema, claims, &mut data)?;
    if !request.is_partial {
        sizes::require_all(&schema, &contents, &data)?;
    }
    binder.label_outputs(&codings, &mut data.labels);
    Ok(data)
}

/// What is known before any row has been read.
struct Binder<'a> {
    schema: &'a Schema<'a>,
    uses: &'a Uses,
    request: &'a Request,
    factors: &'a [factors::Factor<'a>],
}

fn check_names(schema: &Schema, request: &Request) -> Outcome {
    let set = request.values.iter().map(|(name, _)| ("--set", name));
    let named: Vec<_> = set.chain(request.columns.iter().map(|(name, _)| ("--columns", name))).collect();
    for (position, &(option, name)) in named.iter().enumerate() {
        if !schema.declares(name) {
            let names: Vec<_> = schema.data.iter().map(|variable| variable.name).collect();
            let help = match closest(name, names.iter().copied()) {
                Some(near) => format!("it declares `{near}`"),
                None if names.is_empty() => "it declares no data".into(),
                None => format!("it declares {}", quoted(&names)),
            };
            return Err(Diagnostic::new(format!("{option} names `{name}`, which is not the model's data")).help(help));
        }
        if named[..position].iter().any(|&(_, earlier)| earlier == name) {
            return Err(Diagnostic::new(format!("`{name}` is given twice on the command line")).help("keep one"));
        }
    }
    Ok(())
}

/// The variables of the files that are not tables, and the tables with only their headers read.
fn open_files(schema: &Schema, request: &Request) -> Outcome<(Data, Vec<Table>)> {
    let (mut data, mut tables) = (Data::default(), Vec::new());
    let is_wanted = headings::recogniser(schema, request);
    for path in &request.files {
        match DataFile::open(path, &is_wanted, request.decimal).map_err(diagnostic)? {
            DataFile::Table(table) => tables.push(table),
            DataFile::Variables(more) => {
                let differs = |name: &&str| data.get(name).is_some_and(|earlier| Some(earlier) != more.get(name));
                if let Some(name) =
                    more.names().filter(differs).find(|name| schema.declares(name) && !request.sets(name))
                {
                    let message = format!("`{}` gives `{name}` another value than an earlier file", path.display());
                    return Err(Diagnostic::new(message).help("remove it from one of them"));
                }
                data.extend(more);
            }
        }
    }
    Ok((data, tables))
}

fn set(data: &mut Data, name: &str, value: &str) -> Outcome {
    // R writes `TRUE`, and Python `True`.
    let parsed = Data::from_json_value(name, &value.to_lowercase()).map_err(|_| {
        Diagnostic::new(format!("--set gives `{name}` the value `{}`, which is not a number", excerpt(value)))
            .help("give a number such as 0.5, or an array in JSON such as [1, 2]")
    })?;
    data.extend(parsed);
    Ok(())
}

fn diagnostic(FileError { message, help }: FileError) -> Diagnostic {
    Diagnostic { help, ..Diagnostic::new(message) }
}

/// The first few names, each in backticks.
fn quoted(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 20;
    let shown: Vec<_> = names.iter().take(MOST).map(|name| format!("`{}`", excerpt(name.as_ref()))).collect();
    shown.join(", ") + &if names.len() > MOST { format!(" and {} more", names.len() - MOST) } else { String::new() }
}
