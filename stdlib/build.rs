//! Lists the files in `model/` and indexes their functions by name, so that a run parses only what it reaches.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

struct Entry {
    name: String,
    file: usize,
    start: usize,
    end: usize,
    summary: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=model");
    let mut names = Vec::new();
    for entry in fs::read_dir("model")? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| name.ends_with(".model"));
    names.sort();

    let mut entries = Vec::new();
    let mut code = String::from("/// Every file of the library.\npub static FILES: &[File] = &[\n");
    for (file, name) in names.iter().enumerate() {
        // The text is embedded as it was read here, so that it always agrees with the offsets.
        let text = fs::read_to_string(format!("model/{name}"))?;
        entries.extend(index(file, &text));
        writeln!(code, "File {{ name: {name:?}, text: {text:?} }},")?;
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));

    code += "];\n/// Every function, sorted by name.\npub static FUNCTIONS: &[Function] = &[\n";
    for Entry { name, file, start, end, summary } in entries {
        writeln!(code, "Function {{ name: {name:?}, file: {file}, bytes: {start}..{end}, summary: {summary:?} }},")?;
    }
    code += "];\n";
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("index.rs"), code)?)
}

/// Each function runs up to the next, so that stray text between them is a syntax error.
fn index(file: usize, text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut summary = None;
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if let Some(name) = defined_name(line) {
            if let Some(previous) = entries.last_mut() {
                previous.end = start;
            }
            let summary = summary.unwrap_or("").to_owned();
            entries.push(Entry { name: name.to_owned(), file, start, end: text.len(), summary });
        }
        summary = line.strip_prefix("///").map(|comment| summary.unwrap_or(comment.trim()));
        start += line.len();
    }
    entries
}

/// The word before the first parenthesis that does not open a tuple type.
fn defined_name(line: &str) -> Option<&str> {
    let heads = line.match_indices('(').map(|(end, _)| &line[..end]).filter(|_| line.starts_with(char::is_alphabetic));
    heads.filter_map(|head| head.rsplit([' ', '(']).next()).find(|&word| word != "tuple")
}
