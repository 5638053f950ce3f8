//! Shows diagnostics on standard error, with the source that they point to.

use std::ops::Range;

use console::Term;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report, Severity};
use ppl_model::{Diagnostic, Label, SourceFile, Sources};

use crate::terminal::{print_error, printable};

const MAX_DIAGNOSTICS: usize = 20;
/// A span of more lines is marked on its first line only.
const MAX_MARKED_LINES: usize = 6;
/// Beside a longer line, a place is given in words and not drawn.
const MAX_LINE_BYTES: usize = 400;
const EXCERPT_CHARACTERS: usize = 60;

pub fn errors(sources: &Sources, diagnostics: &[Diagnostic]) {
    show(sources, diagnostics, Severity::Error);
}

pub fn warnings(sources: &Sources, diagnostics: &[Diagnostic]) {
    show(sources, diagnostics, Severity::Warning);
}

fn show(sources: &Sources, diagnostics: &[Diagnostic], severity: Severity) {
    if diagnostics.is_empty() {
        return;
    }
    let theme = if console::colors_enabled_stderr() { GraphicalTheme::unicode() } else { GraphicalTheme::none() };
    let handler = GraphicalReportHandler::new_themed(theme).with_break_words(false);
    let handler = match Term::stderr().size_checked() {
        Some((_, columns)) => handler.with_width(usize::from(columns).max(40)),
        None => handler.with_wrap_lines(false),
    };
    let mut text = String::new();
    for diagnostic in diagnostics.iter().take(MAX_DIAGNOSTICS) {
        if !text.is_empty() {
            text.push('\n');
        }
        for report in reports(sources, diagnostic, severity) {
            if handler.render_report(&mut text, report.as_ref()).is_err() {
                text += &format!("{report}\n");
            }
        }
    }
    if diagnostics.len() > MAX_DIAGNOSTICS {
        text += &format!("\n  ... and {} more\n", diagnostics.len() - MAX_DIAGNOSTICS);
    }
    print_error(&text);
}

/// miette draws one file at a time, so labels in further files follow as reports of their own.
fn reports(sources: &Sources, diagnostic: &Diagnostic, severity: Severity) -> Vec<Report> {
    let mut heading = MietteDiagnostic::new(printable(&diagnostic.message)).with_severity(severity);
    heading.help = diagnostic.help.as_deref().map(printable);
    heading.code = diagnostic.code.filter(|_| severity == Severity::Warning).map(|code| format!("warning: {code}"));
    if diagnostic.labels.is_empty() {
        return vec![Report::new(heading)];
    }
    let further = MietteDiagnostic::new("see also").with_severity(Severity::Advice);
    let headings = std::iter::once(heading).chain(std::iter::repeat(further));
    let groups = diagnostic.labels.chunk_by(|a, b| sources.file(a.span).start == sources.file(b.span).start);
    groups.zip(headings).map(|(labels, heading)| annotate(heading, sources.file(labels[0].span), labels)).collect()
}

fn annotate(mut heading: MietteDiagnostic, file: &SourceFile, labels: &[Label]) -> Report {
    let (name, text) = (printable(&file.path.display().to_string()), printable(&file.text));
    let marks: Vec<_> = labels.iter().map(|label| (marked_range(file, label), printable(&label.text))).collect();
    if marks.iter().all(|(range, _)| has_short_lines(&text, range)) {
        for (index, (range, words)) in marks.into_iter().enumerate() {
            let label = if index == 0 { LabeledSpan::new_primary_with_span } else { LabeledSpan::new_with_span };
            heading = heading.and_label(label(Some(words).filter(|words| !words.is_empty()), range));
        }
        return Report::new(heading).with_source_code(NamedSource::new(name, text));
    }
    for (range, words) in marks {
        let before = &text[..range.start];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let excerpt: String = text[range].chars().take_while(|&c| c != '\n').take(EXCERPT_CHARACTERS).collect();
        heading.message += format!("\nat {name}:{line}:{column}: `{excerpt}` {words}").trim_end();
    }
    Report::new(heading)
}

fn marked_range(file: &SourceFile, label: &Label) -> Range<usize> {
    let offset = |position: u32| file.text.floor_char_boundary(position.saturating_sub(file.start) as usize);
    let (start, end) = (offset(label.span.start), offset(label.span.end.max(label.span.start)));
    if start == file.text.len() {
        // Nothing can be drawn under the end of a file, so mark its last character.
        return file.text.trim_end().char_indices().next_back().map_or(0..0, |(at, last)| at..at + last.len_utf8());
    }
    let mut lines = file.text[start..end].lines();
    let first_line = start..start + lines.next().map_or(0, str::len);
    if lines.count() < MAX_MARKED_LINES { start..end } else { first_line }
}

/// Whether the marked lines and their neighbours are fit to be drawn.
fn has_short_lines(text: &str, range: &Range<usize>) -> bool {
    let before = text[..range.start].rsplit('\n').take(2);
    let after = text[range.end..].split('\n').take(2);
    before.chain(text[range.clone()].lines()).chain(after).all(|line| line.len() <= MAX_LINE_BYTES)
}
