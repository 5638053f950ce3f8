//! CmdStan's tree of arguments: read from a command line, and written as CSV comments or as JSON.

use std::iter::Peekable;

use serde_json::{Map, Value, json};

/// The release of CmdStan whose files and command line ppl's agree with.
pub const CMDSTAN_VERSION: [(&str, u32); 3] = [("major", 2), ("minor", 39), ("patch", 0)];

/// One argument to a line, indented beneath its group. `name = JSON` is a value with its default, `name : group`
/// chooses one of the groups beneath it, and `name !` is an argument of CmdStan's that means nothing to ppl.
const GRAMMAR: &str = include_str!("cmdstan_arguments.txt");

/// `num_samples` is padded to this width, so that it can grow in place.
pub(crate) const COUNT_WIDTH: usize = 15;

/// Arguments are named by their paths, such as `sample.adapt.delta`. A choice is left out of its groups' paths.
#[derive(Clone)]
pub struct CmdStanConfig {
    model: String,
    root: Argument,
    /// What ppl adds to CmdStan's record.
    notes: Vec<(&'static str, Value)>,
}

#[derive(Clone)]
struct Argument {
    name: &'static str,
    kind: Kind,
    value: Value,
    is_given: bool,
    children: Vec<Argument>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Group,
    Choice,
    Value,
    Refused,
}

impl CmdStanConfig {
    /// The defaults, for the model in a file with this stem.
    pub fn new(stem: &str) -> Self {
        // As an identifier, the name can neither break a line nor start a formula in a spreadsheet.
        let model = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_") + "_model";
        let root = Argument { children: read_grammar(&mut GRAMMAR.lines().peekable(), 0), ..Argument::new("") };
        Self { model, root, notes: vec![("ppl_version", env!("CARGO_PKG_VERSION").into())] }
    }

    /// The arguments that ppl takes, with their defaults.
    pub fn help() -> String {
        GRAMMAR.lines().filter(|line| !line.ends_with('!')).map(|line| line.replace(" : ", " = ") + "\n").collect()
    }

    /// Takes the words of a command line. Each belongs to the innermost open group that has it.
    pub fn read(&mut self, words: &[String]) -> Result<(), String> {
        let mut words =
            words.iter().map(|word| word.split_once('=').map_or((&**word, None), |(a, b)| (a, Some(b)))).peekable();
        self.root.take(&mut words)?;
        match words.next() {
            Some((name, _)) => Err(format!("`{name}` is either mistyped or misplaced")),
            None if !self.is_given("method") => Err("a method must be given, such as `sample`".into()),
            None => Ok(()),
        }
    }

    pub fn get(&self, path: &str) -> &Value {
        &self.argument(path).value
    }

    pub fn text(&self, path: &str) -> &str {
        self.get(path).as_str().unwrap_or_default()
    }

    pub fn flag(&self, path: &str) -> bool {
        self.get(path) == true
    }

    /// Whether the command line gave it.
    pub fn is_given(&self, path: &str) -> bool {
        self.argument(path).is_given
    }

    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let step = |argument: &Argument, name| argument.route_to(name).expect("the grammar has the path");
        let mut argument = &mut self.root;
        for name in path.split('.') {
            argument = step(argument, name).into_iter().fold(argument, |parent, child| &mut parent.children[child]);
        }
        argument.value = value.into();
    }

    pub fn note(&mut self, name: &'static str, value: impl Into<Value>) {
        self.notes.push((name, value.into()));
    }

    /// The lines that CmdStan prints as it starts.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.root.active_children().for_each(|argument| argument.print(0, &mut lines));
        lines
    }

    /// What precedes the header of a CSV file.
    pub fn comments(&self) -> String {
        let version = CMDSTAN_VERSION.map(|(part, number)| format!("stan_version_{part} = {number}"));
        let notes = self.notes.iter().map(|(name, value)| format!("{name} = {}", plain(value)));
        let lines = version.into_iter().chain([format!("model = {}", self.model)]).chain(self.lines()).chain(notes);
        lines.map(|line| format!("# {line}\n")).collect()
    }

    /// The text of a `_config.json` file.
    pub fn json(&self) -> String {
        let mut members = self.root.members();
        members
            .extend(CMDSTAN_VERSION.map(|(part, number)| (format!("stan_{part}_version"), number.to_string().into())));
        members.insert("model_name".into(), self.model.clone().into());
        members.extend(self.notes.iter().map(|(name, value)| (name.to_string(), value.clone())));
        format!("{:#}\n", Value::Object(members))
    }

    fn argument(&self, path: &str) -> &Argument {
        path.split('.').fold(&self.root, |argument, name| {
            let route = argument.route_to(name).expect("the grammar has the path");
            route.into_iter().fold(argument, |parent, child| &parent.children[child])
        })
    }
}

impl Argument {
    fn new(line: &'static str) -> Self {
        let mut parts = line.splitn(3, ' ');
        let (name, mark, default) = (parts.next().unwrap_or_default(), parts.next(), parts.next().unwrap_or_default());
        let (kind, value) = match mark {
            None => (Kind::Group, Value::Null),
            Some("!") => (Kind::Refused, Value::Null),
            Some(":") => (Kind::Choice, default.into()),
            Some(_) => (Kind::Value, serde_json::from_str(default).expect("a default is JSON")),
        };
        Self { name, kind, value, is_given: false, children: Vec::new() }
    }

    /// The place of a child, or of a choice and then its group.
    fn route_to(&self, name: &str) -> Option<Vec<usize>> {
        let place = |parent: &Self| parent.children.iter().position(|child| child.name == name);
        let mut choices = self.children.iter().enumerate().filter(|(_, child)| child.kind == Kind::Choice);
        place(self).map(|child| vec![child]).or_else(|| choices.find_map(|(at, choice)| Some(vec![at, place(choice)?])))
    }

    /// Takes words until one is not in this group.
    fn take<'w>(
        &mut self,
        words: &mut Peekable<impl Iterator<Item = (&'w str, Option<&'w str>)>>,
    ) -> Result<(), String> {
        while let Some((route, (name, text))) = words.peek().and_then(|&word| Some((self.route_to(word.0)?, word))) {
            words.next();
            let child = &mut self.children[route[0]];
            match (child.kind, text, route.len()) {
                (Kind::Refused, ..) => return Err(refusal(name)),
                (Kind::Group, None, _) => child.take(words)?,
                (Kind::Choice, None, 2) => child.choose(name)?.take(words)?,
                (Kind::Choice, Some(text), 1) => child.choose(text)?.take(words)?,
                (Kind::Value, Some(text), _) => child.assign(text)?,
                (_, Some(_), _) => return Err(format!("`{name}` takes no value")),
                (_, None, _) => return Err(format!("`{name}` needs a value, as in `{name}={}`", plain(&child.value))),
            }
        }
        Ok(())
    }

    fn choose(&mut self, name: &str) -> Result<&mut Self, String> {
        let Some(place) = self.children.iter().position(|group| group.name == name) else {
            let groups = self.children.iter().filter(|group| group.kind == Kind::Group);
            let names: Vec<_> = groups.map(|group| group.name).collect();
            return Err(format!("`{}` must be one of {}, not `{name}`", self.name, names.join(", ")));
        };
        if self.children[place].kind == Kind::Refused {
            return Err(refusal(&format!("{}={name}", self.name)));
        }
        self.give(name.into())?;
        Ok(&mut self.children[place])
    }

    fn assign(&mut self, text: &str) -> Result<(), String> {
        let (value, expected) = match (&self.value, text) {
            (Value::Bool(_), "1" | "true" | "0" | "false") => (Some(matches!(text, "1" | "true").into()), ""),
            (Value::Bool(_), _) => (None, "0 or 1"),
            (Value::String(_), _) => (Some(text.into()), ""),
            (default, _) if default.is_i64() => (text.parse::<i64>().ok().map(Value::from), "a whole number"),
            _ => (text.parse::<f64>().ok().filter(|real| real.is_finite()).map(Value::from), "a number"),
        };
        self.give(value.ok_or_else(|| format!("`{}` must be {expected}, not `{text}`", self.name))?)
    }

    fn give(&mut self, value: Value) -> Result<(), String> {
        if self.is_given && self.value != value {
            return Err(format!("`{}` is given twice", self.name));
        }
        (self.value, self.is_given) = (value, true);
        Ok(())
    }

    fn active_children(&self) -> impl Iterator<Item = &Self> {
        let is_active = |child: &&Self| {
            if self.kind == Kind::Choice { self.value == child.name } else { child.kind != Kind::Refused }
        };
        self.children.iter().filter(is_active)
    }

    fn print(&self, indent: usize, lines: &mut Vec<String>) {
        let width = if self.name == "num_samples" { COUNT_WIDTH } else { 0 };
        let value = if self.kind == Kind::Group { String::new() } else { format!(" = {:width$}", plain(&self.value)) };
        lines.push(format!("{:indent$}{}{value}", "", self.name));
        self.active_children().for_each(|child| child.print(indent + 2, lines));
    }

    fn members(&self) -> Map<String, Value> {
        let member =
            |child: &Self| if child.kind == Kind::Value { child.value.clone() } else { child.members().into() };
        let mut members: Map<_, _> = self.active_children().map(|child| (child.name.into(), member(child))).collect();
        if self.kind == Kind::Choice {
            members.insert("value".into(), json!(self.value));
        }
        members
    }
}

fn read_grammar(lines: &mut Peekable<std::str::Lines<'static>>, indent: usize) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some(line) = lines.next_if(|line| line.len() - line.trim_start().len() == indent) {
        arguments.push(Argument { children: read_grammar(lines, indent + 2), ..Argument::new(line.trim_start()) });
    }
    arguments
}

fn refusal(argument: &str) -> String {
    format!("ppl cannot honour `{argument}`, since its algorithms differ from CmdStan's there")
}

/// A value on one line, without quotes.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.replace(char::is_control, "?"))
}
