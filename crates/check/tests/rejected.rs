//! Each program in `rejected/` gives the errors in the `.txt` file beside it. `UPDATE_EXPECT=1` rewrites those.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use ppl_grammar::{Diagnostic, Sources};

#[test]
fn rejected_programs_give_their_messages() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rejected");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "model")).collect();
    assert!(!models.is_empty());
    models.iter().for_each(|model| check(model));
}

/// A line of `// ---` separates programs, since a syntax error ends a run.
fn check(path: &Path) {
    let mut messages = String::new();
    for program in fs::read_to_string(path).unwrap().split("// ---\n") {
        let (sources, result) = ppl_check::check(path, program.to_owned());
        for diagnostic in result.err().unwrap_or_else(|| panic!("accepted:\n{program}")) {
            render(&diagnostic, &sources, &mut messages).unwrap();
        }
    }
    expect_test::expect_file![path.with_extension("txt")].assert_eq(&messages);
}

fn render(diagnostic: &Diagnostic, sources: &Sources, output: &mut String) -> std::fmt::Result {
    writeln!(output, "{}", diagnostic.message)?;
    for label in &diagnostic.labels {
        let (line, column) = sources.line_and_column(label.span);
        let width = sources.text(label.span).lines().next().map_or(1, |text| text.chars().count());
        let marks = format!("{}{} {}", " ".repeat(column - 1), "^".repeat(width), label.text);
        writeln!(output, "  | {}", sources.file(label.span).text.lines().nth(line - 1).unwrap())?;
        writeln!(output, "  | {}", marks.trim_end())?;
    }
    if let Some(help) = &diagnostic.help {
        writeln!(output, "  help: {help}")?;
    }
    writeln!(output)
}
