//! Prints the diagnostics of each file, or with no file those of the standard library.

use std::path::Path;

fn main() {
    std::thread::Builder::new().stack_size(256 << 20).spawn(run).unwrap().join().unwrap();
}

fn run() {
    let paths: Vec<String> = std::env::args().skip(1).collect();
    if paths.is_empty() {
        let (sources, diagnostics) = ppl_check::check_library();
        print(&sources, &diagnostics);
    }
    for path in paths {
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        let (sources, result) = ppl_check::check(Path::new(&path), text);
        print(&sources, &result.err().unwrap_or_default());
    }
}

fn print(sources: &ppl_grammar::Sources, diagnostics: &[ppl_grammar::Diagnostic]) {
    for diagnostic in diagnostics {
        let span = diagnostic.labels[0].span;
        let (line, column) = sources.line_and_column(span);
        let help = diagnostic.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
        println!("{}:{line}:{column}: {}{help}", sources.file(span).path.display(), diagnostic.message);
    }
}
