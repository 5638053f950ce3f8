//! `ppl fmt`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::{inputs, render, terminal};

#[derive(Args)]
pub struct FormatArguments {
    /// The files to rewrite; `-` goes from standard input to standard output
    #[arg(required = true)]
    models: Vec<PathBuf>,
    /// Change nothing: list the files that are not formatted, and fail if there are any
    #[arg(long)]
    check: bool,
}

/// A file at fault does not keep the others from being formatted.
pub fn run(arguments: &FormatArguments) -> Result<(), Failure> {
    let mut outcome = Ok(());
    for path in &arguments.models {
        if let Err(failure) = format(path, arguments.check) {
            render::errors(&failure.sources, &failure.diagnostics);
            outcome = Err(Failure::already_reported());
        }
    }
    outcome
}

fn format(path: &Path, only_checks: bool) -> Result<(), Failure> {
    let is_piped = path == Path::new("-");
    let text = if is_piped { inputs::read_piped_model()? } else { inputs::read_model(path)? };
    let formatted = ppl_model::format(path, &text)?;
    if is_piped && !only_checks {
        terminal::print_verbatim(&formatted)
    } else if formatted == text {
        Ok(())
    } else if only_checks {
        terminal::print(&format!("{} is not formatted\n", path.display()))?;
        Err(Failure::already_reported())
    } else {
        replace(path, &formatted).map_err(|error| Failure::new(format!("cannot rewrite `{}`: {error}", path.display())))
    }
}

/// The file holds either its old text or its new, whenever the process or the disk fails. A link is followed.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = fs::canonicalize(path)?;
    let metadata = fs::metadata(&path)?;
    if !metadata.is_file() || metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only, or not a plain file"));
    }
    let mut new = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(text.as_bytes())?;
    let file = new.as_file();
    file.set_permissions(metadata.permissions())?;
    file.sync_all()?;
    new.persist(&path)?;
    Ok(())
}
