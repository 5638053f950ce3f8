//! Lays a model out in one style.
//!
//! It works on tokens, not on the syntax tree, and changes only the white space between them. So comments, `#include`
//! lines, parentheses and the spelling of numbers all stay as they were written.

mod layout;
mod pieces;

use std::path::Path;

use crate::error::Fault;
use crate::{Diagnostic, Sources, Span, limits};

const WIDTH: usize = 100;

/// The model must parse, with the files that it includes. Its byte-order mark and its kind of line ending are kept.
///
/// This recurses as deeply as the model is nested, so it needs a large stack.
pub fn format(sources: &mut Sources, path: &Path, text: &str) -> Result<String, Diagnostic> {
    let position = sources.files().len();
    crate::parse(sources, path, text.to_owned())?;
    let body = text.trim_start_matches('\u{feff}');
    let mark = &text[..text.len() - body.len()];
    let start = sources.files()[position].start + mark.len() as u32;
    let refuse = |fault: Fault, offset| fault.at(Span::new(start + offset, start + offset));

    let pieces = pieces::split(body).map_err(|offset| refuse(Fault::TooDeep, offset as u32))?;
    let laid_out = layout::lay_out(&pieces, WIDTH, limits::SOURCE_BYTES);
    let laid_out = laid_out.ok_or_else(|| refuse(Fault::TooLargeFormatted, 0))?;
    let ending = if body.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" };
    let lines = laid_out.trim_ascii().lines().flat_map(|line| [line.trim_end_matches([' ', '\t', '\r']), ending]);
    let formatted: String = [mark].into_iter().chain(lines).collect();

    match pieces::split(&formatted[mark.len()..]) {
        _ if formatted.len() > limits::SOURCE_BYTES => Err(refuse(Fault::TooLargeFormatted, 0).into()),
        Ok(after) if pieces::words(&after).eq(pieces::words(&pieces)) => Ok(formatted),
        _ => Err(refuse(Fault::ChangedByFormatting, 0).into()),
    }
}
