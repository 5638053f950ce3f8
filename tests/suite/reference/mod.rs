//! Writes `docs/functions.md` from the library's signatures and `///` lines, and from Rust's functions.
//!
//! `introduction.md` is the start of the page, and `builtins.txt` describes what has no `///` lines.

use std::fmt::Write;

use expect_test::expect_file;
use ppl_check::catalogue::{self, Overload};
use ppl_stdlib::{FILES, FUNCTIONS, Function};

use crate::check_all;

const INTRODUCTION: &str = include_str!("introduction.md");
const BUILTINS: &str = include_str!("builtins.txt");

/// An overload with no `///` line shares that of the one before it, if their names differ by no more than these.
const SUFFIXES: [&str; 7] = ["_lpdf", "_lpmf", "_lcdf", "_lccdf", "_rng", "_constrain", "_jacobian"];

struct Section {
    title: String,
    lead: String,
    rows: Vec<Row>,
}

struct Row {
    family: &'static str,
    signatures: Vec<String>,
    meaning: String,
}

#[test]
fn the_function_reference_is_current() {
    expect_file!["../../../docs/functions.md"].assert_eq(&page(&sections(&catalogue::overloads())));
}

#[test]
fn every_function_is_described() {
    let overloads = catalogue::overloads();
    let sections = sections(&overloads);
    let rows: Vec<&Row> = sections.iter().flat_map(|section| &section.rows).collect();
    let is_call = |text: &String, name: &str| format!(" {text}").contains(&format!(" {name}("));
    check_all(&overloads, |Overload { name, .. }| {
        let mut own = rows.iter().filter(|row| row.signatures.iter().any(|text| is_call(text, name))).peekable();
        let is_described = own.peek().is_some() && own.all(|row| !row.meaning.is_empty());
        is_described.then_some(()).ok_or(format!("`{name}` needs a `///` line, or a line in builtins.txt"))
    });
}

fn sections(overloads: &[Overload]) -> Vec<Section> {
    let mut sections: Vec<Section> = builtin_sections(overloads).chain((0..FILES.len()).map(library_section)).collect();
    sections.retain(|section| !section.rows.is_empty());
    sections.sort_by(|a, b| a.title.cmp(&b.title));
    sections
}

fn page(sections: &[Section]) -> String {
    let link = |Section { title, .. }: &Section| format!("[{title}](#{})", title.to_lowercase().replace(' ', "-"));
    let contents: Vec<String> = sections.iter().map(link).collect();
    let mut page = INTRODUCTION.replace("CONTENTS", &contents.join(" ·\n")).replace("DOMAINS", &domains());
    for Section { title, lead, rows } in sections {
        write!(page, "\n## {title}\n\n{lead}\n\n| Function | Meaning |\n| --- | --- |\n").unwrap();
        for Row { signatures, meaning, .. } in rows {
            let cells = [format!("`{}`", signatures.join("`<br>`")), meaning.clone()];
            writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
        }
    }
    page
}

/// The predicates that some signature names.
fn domains() -> String {
    let signatures: Vec<String> = FUNCTIONS.iter().filter(|function| is_public(function)).map(signature).collect();
    let words: Vec<&str> = signatures.iter().flat_map(|text| text.split([' ', '('])).collect();
    let rows = FUNCTIONS.iter().filter_map(|Function { name, summary, .. }| {
        let word = name.strip_prefix("is_")?.strip_suffix("__")?;
        words.contains(&word).then(|| format!("| `{word}` | {summary} |"))
    });
    rows.collect::<Vec<_>>().join("\n")
}

fn library_section(file: usize) -> Section {
    let ppl_stdlib::File { name, text } = FILES[file];
    let mut functions: Vec<&Function> = FUNCTIONS.iter().filter(|function| function.file == file).collect();
    functions.sort_by_key(|function| function.bytes.start);
    let mut rows: Vec<Row> = Vec::new();
    for function in functions.into_iter().filter(|function| is_public(function)) {
        let mut lines: Vec<&str> =
            text[..function.bytes.start].lines().rev().map_while(|line| line.strip_prefix("/// ")).collect();
        lines.reverse();
        let family = SUFFIXES.iter().find_map(|suffix| function.name.strip_suffix(suffix)).unwrap_or(function.name);
        let meaning = lines.join(" ");
        match rows.last_mut() {
            Some(row) if if meaning.is_empty() { row.family == family } else { row.meaning == meaning } => {
                row.signatures.push(signature(function));
            }
            _ => rows.push(Row { family, signatures: vec![signature(function)], meaning }),
        }
    }
    let lead: Vec<&str> = text.lines().map_while(|line| line.strip_prefix("// ")).collect();
    let words = name.trim_end_matches(".model").replace('_', " ").replace("markov", "Markov");
    Section { title: words[..1].to_uppercase() + &words[1..], lead: lead.join("\n"), rows }
}

fn is_public(function: &Function) -> bool {
    !function.name.ends_with("__")
}

fn signature(function: &Function) -> String {
    let (head, _) = FILES[function.file].text[function.bytes.clone()].split_once('{').unwrap();
    head.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn builtin_sections(overloads: &[Overload]) -> impl Iterator<Item = Section> {
    BUILTINS.split("\n## ").skip(1).map(|text| {
        let mut lines = text.lines().filter(|line| !line.is_empty());
        let [title, lead] = [(); 2].map(|()| lines.next().unwrap().to_owned());
        let row = |line: &'static str| {
            let (calls, meaning) = line.split_once(": ").unwrap();
            let signatures = calls.split("; ").flat_map(|call| typed(call, overloads)).collect();
            Row { family: calls, signatures, meaning: meaning.to_owned() }
        };
        Section { title, lead, rows: lines.map(row).collect() }
    })
}

/// Adds the types to `atan2(y, x)`. A call that may take containers or functions stays as it is written.
fn typed(call: &str, overloads: &[Overload]) -> Vec<String> {
    let (name, words) = call.trim_end_matches(')').split_once('(').unwrap();
    let own: Vec<&Overload> = overloads.iter().filter(|one| one.name == name && one.source.is_none()).collect();
    assert!(!own.is_empty() || words.starts_with("f,"), "Rust does not provide `{name}`");
    if own.is_empty() || own.iter().flat_map(|overload| overload.types()).any(|ty| ty.axes() > 0) {
        return vec![call.to_owned()];
    }
    let written = |Overload { arguments, result, mapped, .. }: &Overload| {
        let only = if mapped.is_some() { "" } else { "only " };
        assert_eq!(arguments.len(), words.split(", ").count(), "`{call}` has the wrong number of arguments");
        let arguments = arguments.iter().zip(words.split(", ")).map(|(argument, word)| {
            let qualifiers: String = argument.qualifiers.iter().map(|word| format!("{word} ")).collect();
            format!("{only}{qualifiers}{} {word}", argument.ty)
        });
        format!("{result} {name}({})", arguments.collect::<Vec<_>>().join(", "))
    };
    own.into_iter().map(written).collect()
}
