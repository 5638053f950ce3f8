//! `ppl build`: an executable with CmdStan's command line. It is a shell script that carries the model and calls ppl.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use ppl_model::{Diagnostic, Program};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::inputs::{MAX_MODEL_MEBIBYTES, read_model, read_text, starts_with};
use crate::terminal;

const HEAD: &str = "#!/bin/sh\n# Made by `ppl build`. The last line holds the model.\n";

#[derive(Args)]
pub struct BuildArguments {
    /// A .model or .stan file
    model: PathBuf,
    /// The executable [default: MODEL without its extension]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace a file that `ppl build` did not make, such as CmdStan's own executable
    #[arg(long)]
    force: bool,
}

#[derive(Serialize, Deserialize)]
struct Source {
    /// Where it lies among the others.
    file: PathBuf,
    text: String,
}

pub fn run(arguments: &BuildArguments) -> Result<(), Failure> {
    let program = Program::check(&arguments.model, read_model(&arguments.model)?)?;
    let own_files = program.sources().files().iter().filter(|file| !file.library);
    let files: Vec<_> = own_files.map(|file| (file.path.as_path(), file.text.as_str())).collect();
    let path = arguments.output.clone().unwrap_or_else(|| arguments.model.with_extension(""));
    if let Ok(identity) = path.canonicalize() {
        if files.iter().any(|(file, _)| file.canonicalize().is_ok_and(|file| file == identity)) {
            let message = format!("`{}` is the model's source, so it will not be replaced", path.display());
            return Err(Diagnostic::new(message).help("name the executable with --output").into());
        }
        if !arguments.force && !starts_with(&path, HEAD) {
            let message = format!("`{}` exists, and `ppl build` did not make it", path.display());
            return Err(Diagnostic::new(message).help("add --force to replace it, or choose another --output").into());
        }
    }
    let places = ppl_io::place_sources(&files)?.into_iter().zip(&files);
    let sources: Vec<_> =
        places.map(|(place, &(_, text))| Source { file: place.file.into(), text: text.into() }).collect();
    write_script(&path, &sources)
        .map_err(|error| Failure::new(format!("cannot write `{}`: {error}", path.display())))?;
    terminal::print(&format!("Built {}.\n", path.display()))
}

/// The shell stops reading at `exec`. If ppl has moved, the one on the path takes its place.
fn write_script(path: &Path, sources: &[Source]) -> std::io::Result<()> {
    let ppl = std::env::current_exe()?.display().to_string().replace('\'', r"'\''");
    let call = format!("ppl='{ppl}'\n[ -x \"$ppl\" ] || ppl=ppl\nexec \"$ppl\" cmdstan \"$0\" -- \"$@\"\n");
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o777));
    let mut draft = builder.tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(format!("{HEAD}{call}# {}\n", serde_json::to_string(sources)?).as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

/// The model that an executable carries, with the stem of its file.
pub fn unpack(executable: &Path) -> Result<(Program, String), Failure> {
    // An escape in JSON takes up to six bytes.
    let script = read_text(executable, "the executable", 7 * MAX_MODEL_MEBIBYTES)?;
    let line = script.strip_prefix(HEAD).and_then(|rest| rest.lines().last()?.strip_prefix("# "));
    let sources: Vec<Source> = line.and_then(|line| serde_json::from_str(line).ok()).unwrap_or_default();
    let Some(model) = sources.first().filter(|_| sources.iter().all(|source| ppl_io::stays_inside(&source.file)))
    else {
        return Err(Failure::new(format!("`{}` is damaged: make it again with `ppl build`", executable.display())));
    };
    let stem = model.file.file_stem().unwrap_or_default().display().to_string();
    if let [Source { file, text }] = &sources[..] {
        return Ok((Program::check(file.file_name().unwrap_or_default().as_ref(), text.clone())?, stem));
    }
    let lay_out = || {
        let folder = tempfile::tempdir()?;
        for Source { file, text } in &sources {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, text)?;
        }
        Ok(folder)
    };
    let folder =
        lay_out().map_err(|error: std::io::Error| Failure::new(format!("cannot unpack the model's files: {error}")))?;
    Ok((Program::check(&folder.path().join(&model.file), model.text.clone())?, stem))
}
