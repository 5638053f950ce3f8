//! `ppl report`: one HTML page, with its plots inline and no script.

mod checks;
mod plots;

use std::fmt::Write as _;
use std::path::PathBuf;

use clap::Args;
use html_escape::encode_text;
use ppl_io::Fit;
use serde_json::json;

use super::posterior::{Draws, Posterior};
use super::{already_there, graph, print_json, write_file};
use crate::arguments::TableArguments;
use crate::failure::Failure;
use crate::inputs::starts_with;
use crate::report::{self, Analysis, Findings, labelled};
use crate::{summary, terminal};

/// A file that starts so is a report, and may be replaced.
const OPENING: &str = "<!doctype html>\n<meta name=\"generator\" content=\"ppl report\">\n";
const TABLE_ROWS: usize = 100;
const INTERVAL_ROWS: usize = 60;
const PLOTTED_COLUMNS: usize = 10;
const PAIRED_COLUMNS: usize = 5;
const MOST_NODES: usize = 300;
const MOST_SOURCE_BYTES: usize = 200_000;

#[derive(Args)]
pub struct ReportArguments {
    /// A folder that a fit was saved in
    fit: PathBuf,
    /// The file to write [default: FIT.html]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file, even if it is not a report
    #[arg(long)]
    force: bool,
    /// Show only these variables or elements, such as 'mu,theta[2],alpha[Hennepin]'
    #[arg(long, value_name = "NAMES")]
    variables: Vec<String>,
    /// Print the file's name and the verdict as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &ReportArguments) -> Result<(), Failure> {
    let (posterior, _) = Posterior::open(&arguments.fit)?;
    let folder = std::path::absolute(&arguments.fit)
        .and_then(|path| path.canonicalize())
        .unwrap_or_else(|_| arguments.fit.clone());
    let beside =
        if arguments.fit.file_name().is_some() { arguments.fit.components().collect() } else { folder.clone() };
    let path = arguments.output.clone().unwrap_or_else(|| beside.with_added_extension("html"));
    if path.exists() && !arguments.force && !starts_with(&path, OPENING) {
        return Err(already_there(&path));
    }
    let (analysis, chosen) =
        summary::analyse(Fit::open(&arguments.fit)?, &TableArguments::showing(arguments.variables.clone(), false))?;
    let (title, findings) = (folder.file_name().unwrap_or_default().display().to_string(), analysis.findings());
    let mut page =
        Page(format!("{OPENING}{}<title>{1}</title>\n<h1>{1}</h1>\n", include_str!("head.html"), encode_text(&title)));
    page.paragraph(&report::heading(&analysis));
    page.verdict(&findings);
    page.summary(&analysis, &chosen, &posterior)?;
    let parameters = Vec::from_iter(posterior.run.parameters.iter().map(|it| it.name.clone()));
    let present = Vec::from_iter(
        parameters.into_iter().filter(|name| posterior.columns.iter().any(|it| report::variable_of(it) == name)),
    );
    let plotted = if arguments.variables.is_empty() {
        report::choose(&posterior.columns, &posterior.run.labels, &present)?
    } else {
        chosen
    };
    page.chains(&analysis, &plotted, &posterior)?;
    checks::add(&mut page, &posterior)?;
    page.model(&posterior);
    write_file(&path, true, |file| file.write_all(page.0.as_bytes()))?;
    if arguments.json {
        return print_json(json!({ "file": path.display().to_string(), "bytes": page.0.len() }), &findings);
    }
    terminal::print(&format!("Saved the report in {}.\n\n{findings}", path.display()))
}

/// Its methods escape the text that they are given.
struct Page(String);

impl Page {
    fn section(&mut self, title: &str, lead: &str) {
        let _ = writeln!(self.0, "<h2>{}</h2>", encode_text(title));
        self.paragraph(lead);
    }

    fn paragraph(&mut self, text: &str) {
        let _ = writeln!(self.0, "<p>{}</p>", encode_text(text));
    }

    fn verdict(&mut self, Findings { advice, warnings, notes }: &Findings) {
        let word = if warnings.is_empty() { "ok" } else { "warning" };
        let _ = write!(self.0, "<div class=\"verdict {word}\"><b>Verdict: {word}.</b> {}<ul>", encode_text(advice));
        self.0.extend(warnings.iter().chain(notes).map(|finding| format!("<li>{}</li>", encode_text(finding))));
        self.0 += "</ul></div>\n";
    }

    fn table<'c>(&mut self, heading: &[impl AsRef<str>], rows: impl Iterator<Item = &'c Vec<String>>) {
        self.0 += "<div class=\"scroll\"><table><tr>";
        self.0.extend(heading.iter().map(|cell| format!("<th>{}</th>", encode_text(cell.as_ref()))));
        for row in rows {
            self.0 += "</tr>\n<tr>";
            self.0.extend(row.iter().map(|cell| format!("<td>{}</td>", encode_text(cell))));
        }
        self.0 += "</tr></table></div>\n";
    }

    /// `plots` are SVG.
    fn figures(&mut self, caption: &str, plots: &[String]) {
        let _ = writeln!(
            self.0,
            "<figure><figcaption>{}</figcaption><div>{}</div></figure>",
            encode_text(caption),
            plots.concat()
        );
    }

    fn summary(&mut self, analysis: &Analysis, chosen: &[usize], posterior: &Posterior) -> Result<(), Failure> {
        let (heading, rows) = analysis.cells(chosen, TABLE_ROWS);
        let choice = format!(
            "These are {} of {} columns: the first of each variable, and the worst mixed.",
            rows.len(),
            chosen.len()
        );
        self.section("Summary", if rows.len() < TABLE_ROWS { "" } else { &choice });
        self.table(&heading, rows.iter().map(|row| &row.2));

        self.section("Intervals", "The median and the central 95% of each column. Each variable has its own scale.");
        let mut rows = analysis.cells(chosen, INTERVAL_ROWS).1;
        rows.retain(|(_, summary, _)| summary.is_finite && !summary.is_constant);
        let variables = Vec::from_iter(rows.chunk_by(|a, b| report::variable_of(a.0) == report::variable_of(b.0)));
        let plot = |rows: &&[(&str, _, _)]| {
            plots::intervals(&Vec::from_iter(rows.iter().map(|it| (labelled(&posterior.run.labels, it.0), it.1))))
        };
        self.figures("", &variables.iter().map(plot).collect::<Result<Vec<_>, _>>()?);
        Ok(())
    }

    fn chains(&mut self, analysis: &Analysis, chosen: &[usize], posterior: &Posterior) -> Result<(), Failure> {
        let varying = |most: usize| {
            let rows = analysis.cells(chosen, most).1.into_iter().filter(|(_, it, _)| it.is_finite && !it.is_constant);
            Vec::from_iter(rows.map(|row| row.0))
        };
        let (plotted, paired) = (varying(PLOTTED_COLUMNS), varying(PAIRED_COLUMNS));
        let is_wanted = |column: &str| {
            plotted.contains(&column) || paired.contains(&column) || ["divergent__", "energy__"].contains(&column)
        };
        let wanted = Vec::from_iter((0..posterior.columns.len()).filter(|&it| is_wanted(&posterior.columns[it])));
        let draws: Draws = posterior.read(&wanted)?;
        let series = |name: &str| {
            wanted
                .iter()
                .position(|&it| posterior.columns[it] == name)
                .map(|place| draws.column(place))
                .unwrap_or_default()
        };
        let (divergent, is_chain) = (
            Vec::from_iter(series("divergent__").iter().map(|&it| it != 0.0)),
            posterior.run.settings.nuts().is_some(),
        );
        let name = |column: &str| labelled(&posterior.run.labels, column);

        let lead = "Each colour is a chain. Chains that agree have the same density, flat ranks and quickly falling autocorrelation.";
        self.section(if is_chain { "Chains" } else { "Densities" }, if is_chain { lead } else { "" });
        let mut densities = Vec::new();
        for column in plotted {
            let values = series(column);
            let chains = Vec::from_iter(values.chunks(draws.length));
            let density = plots::densities(&if is_chain { "Density".into() } else { name(column) }, &chains)?;
            if is_chain {
                self.figures(
                    &name(column),
                    &[
                        density,
                        plots::trace(&chains, &divergent)?,
                        plots::ranks(&chains)?,
                        plots::autocorrelation(&chains)?,
                    ],
                );
            } else {
                densities.push(density);
            }
        }
        self.figures("", &densities);
        if paired.len() > 1 {
            self.section(
                "Pairs",
                if is_chain {
                    "Divergent draws are red. Where they gather, the sampler cannot follow the posterior."
                } else {
                    ""
                },
            );
            let columns = Vec::from_iter(paired.iter().map(|column| (name(column), series(column))));
            for (row, y) in columns.iter().enumerate().skip(1) {
                self.figures(
                    "",
                    &columns[..row].iter().map(|x| plots::pair(x, y, &divergent)).collect::<Result<Vec<_>, _>>()?,
                );
            }
        }
        if is_chain {
            self.section("Energy", "If the changes of energy (orange) are much narrower than the energy (blue), the chains explore the tails slowly.");
            self.figures("", &[plots::energy(&series("energy__"), draws.length)?]);
        }
        Ok(())
    }

    fn model(&mut self, posterior: &Posterior) {
        let graph = posterior.program.graph();
        self.section("Graph", "Ovals are random, and grey if they are observed. Boxes are computed. A plate gives the size of what is in it.");
        if graph.nodes.len() <= MOST_NODES {
            let _ = writeln!(self.0, "<div class=\"graph\">{}</div>", graph::svg(&graph));
        } else {
            self.paragraph("It is too large to show here. `ppl graph` draws it.");
        }
        self.section("Source", "");
        let mut room = MOST_SOURCE_BYTES;
        for file in posterior.program.sources().files().iter().filter(|file| !file.library) {
            let shown = &file.text[..file.text.floor_char_boundary(room)];
            room -= shown.len();
            self.paragraph(&file.path.file_name().unwrap_or_default().display().to_string());
            let _ = writeln!(
                self.0,
                "<pre>{}{}</pre>",
                encode_text(shown),
                if shown.len() < file.text.len() { "\n…" } else { "" }
            );
        }
    }
}
