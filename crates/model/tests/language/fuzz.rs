//! Mutated programs get an answer from the parser, the checker, the lints, the formatter and lowering, never a panic.
//!
//! `PPL_SEEDS=0..1000000 cargo test -p ppl-model --test language fuzz` runs for longer, and `PPL_PROGRAMS=FOLDER`
//! starts from the programs under that folder. A program that fails is left in `target/tmp`.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use ppl_math::Rng;
use ppl_model::{Program, Stage};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::format::{keeps_its_promises, tree};

const SEEDS: Range<u64> = 0..1500;
const LONGEST_PROGRAM: usize = 6000;

const GAPS: [&str; 12] =
    ["", " ", "\n", "\n\n\n", "\r\n", "\r", "\t", " // é\n", "\n// a\n\n", "/**/", " /* a\n * b */ ", "\n/* a\nb */\n"];
const ODDITIES: [&str; 12] =
    ["2147483647", "0", "1e999", "3i", ".1", ".2", "'", "[:]", "\"", "/*", "\u{feff}", "\n#include part.model\n"];

/// Words that can often stand in for each other, so that many mutants reach the later stages.
const KINDS: [&str; 6] = [
    "int real complex",
    "vector row_vector simplex ordered unit_vector cov_matrix corr_matrix complex_vector complex_row_vector",
    "matrix complex_matrix cholesky_factor_cov sum_to_zero_matrix",
    "+ - * / ^ % < > \\",
    "lower upper offset multiplier",
    "break continue return",
];

#[test]
fn unmutated_programs_never_panic() {
    let outcomes: Vec<_> = starts().iter().map(|(path, text)| (path.clone(), check(path, text))).collect();
    let faults: Vec<_> = outcomes.iter().filter(|(_, outcome)| outcome.is_err()).collect();
    assert!(faults.is_empty(), "{faults:#?}");
    println!("{} programs were valid", outcomes.iter().filter(|(_, outcome)| *outcome == Ok(true)).count());
}

#[test]
fn mutated_programs_never_panic() {
    let mut programs = starts();
    programs.retain(|(_, text)| (1..LONGEST_PROGRAM).contains(&text.len()));
    let seeds = std::env::var("PPL_SEEDS").map_or(SEEDS, |range| {
        let (start, end) = range.split_once("..").expect("PPL_SEEDS is a range, such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let (mut valid, mut faults) = (0, Vec::new());
    for seed in seeds.clone() {
        let mut rng = Rng::seed_from_u64(seed);
        let [(path, text), (_, other)] = [(); 2].map(|()| programs.choose(&mut rng).unwrap());
        let text = mutate(text, other, &mut rng);
        match check(path, &text) {
            Ok(is_valid) => valid += usize::from(is_valid),
            Err(fault) => {
                let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mutant-{seed}.model"));
                fs::write(&saved, text).unwrap();
                faults.push(format!("{}: {fault}", saved.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{} mutants fail:\n{}", faults.len(), faults.join("\n"));
    println!("{valid} mutants were valid");
    assert!(20 * valid > seeds.count(), "only {valid} mutants are valid");
}

/// Gives whether the program is valid.
fn check(path: &Path, text: &str) -> Result<bool, String> {
    std::panic::catch_unwind(|| run_stages(path, text)).unwrap_or_else(|_| Err("panics".into()))
}

fn run_stages(path: &Path, text: &str) -> Result<bool, String> {
    if tree(path, text).is_some() {
        keeps_its_promises(path, text)?;
    }
    let (sources, diagnostics, is_valid) = match Program::review(path, text.into()) {
        Ok((program, warnings)) => {
            program.emit(Stage::Ir, None).map_err(|error| error.to_string())?;
            (program.sources().clone(), warnings, true)
        }
        Err(error) => (error.sources, error.diagnostics, false),
    };
    for diagnostic in diagnostics {
        let label = diagnostic.labels.first().ok_or_else(|| format!("`{}` has no place", diagnostic.message))?;
        if sources.file(label.span).library {
            return Err(format!("`{}` blames the library", diagnostic.message));
        }
        // This panics unless each span lies between characters.
        diagnostic.labels.iter().for_each(|label| _ = sources.text(label.span));
    }
    Ok(is_valid)
}

fn starts() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let own = || {
        ["examples", "tests/benchmark", "crates/check/tests", "crates/model/tests"].map(|name| root.join(name)).into()
    };
    let folders: Vec<PathBuf> = std::env::var_os("PPL_PROGRAMS").map_or_else(own, |folder| vec![folder.into()]);
    folders.iter().flat_map(|folder| programs(folder)).collect()
}

/// In order of their paths, so that a seed always gives the same mutant.
fn programs(path: &Path) -> Vec<(PathBuf, String)> {
    if let Ok(entries) = fs::read_dir(path) {
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        return paths.iter().flat_map(|path| programs(path)).collect();
    }
    let is_model = path.extension().is_some_and(|extension| extension == "model" || extension == "stan");
    let text = is_model.then(|| fs::read_to_string(path).ok()).flatten().unwrap_or_default();
    let parts = text.split("// ---\n").filter(|part| !part.is_empty());
    parts.map(|part| (path.to_owned(), part.to_owned())).collect()
}

fn mutate(text: &str, other: &str, rng: &mut Rng) -> String {
    let (original, foreign) = (words(text), words(other));
    let mut words = original.clone();
    for _ in 0..[1, 1, 2, 4].choose(rng).copied().unwrap() {
        let at = rng.random_range(0..words.len());
        let span = at..(at + rng.random_range(1..8)).min(words.len());
        match rng.random_range(0..12) {
            0 => drop(words.splice(span, [""])),
            1 => drop(words.splice(span, run(&foreign, rng).iter().copied())),
            2 => words.insert(at, ODDITIES.choose(rng).unwrap()),
            3 => words[at] = foreign.choose(rng).unwrap(),
            4 | 5 => (0..8).for_each(|_| words.insert(rng.random_range(0..words.len()), GAPS.choose(rng).unwrap())),
            6 => {
                let lines: Vec<_> = original.split_inclusive(|&word| word == "\n").collect();
                let start = words[..at].iter().rposition(|&word| word == "\n").map_or(0, |end| end + 1);
                words.splice(start..start, lines.choose(rng).unwrap().iter().copied());
            }
            7 | 8 => {
                let kind_of = |word: &str| KINDS.iter().find(|kind| kind.split(' ').any(|each| each == word));
                if let Some((word, kind)) =
                    words[at..].iter_mut().find_map(|word| kind_of(word).map(|kind| (word, kind)))
                {
                    *word = kind.split(' ').collect::<Vec<_>>().choose(rng).unwrap();
                }
            }
            _ => {
                let names: Vec<_> = original.iter().filter(|word| word.starts_with(char::is_alphanumeric)).collect();
                let word = words[at..].iter_mut().find(|word| word.starts_with(char::is_alphanumeric));
                word.into_iter().zip(names.choose(rng)).for_each(|(word, name)| *word = name);
            }
        }
    }
    words.concat()
}

fn run<'a, 'w>(words: &'a [&'w str], rng: &mut Rng) -> &'a [&'w str] {
    let start = rng.random_range(0..words.len());
    &words[start..(start + rng.random_range(1..20)).min(words.len())]
}

/// Names, numbers, and single other characters.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        let word;
        (word, text) = text.split_at(length.max(first.len_utf8()));
        words.push(word);
    }
    words
}
