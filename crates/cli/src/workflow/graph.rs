//! `ppl graph`.

mod drawing;

use std::fmt::Write as _;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use ppl_io::Run;
use ppl_model::graph::{Graph, Kind, Node};
use serde_json::json;

pub use self::drawing::svg;
use super::write_file;
use crate::failure::Failure;
use crate::inputs::Inputs;
use crate::terminal;

#[derive(Args)]
pub struct GraphArguments {
    /// A model, or a folder that a fit was saved in
    #[arg(value_name = "MODEL|FIT")]
    source: PathBuf,
    /// [default: svg if --output ends in .svg, and otherwise dot]
    #[arg(long)]
    format: Option<Format>,
    /// Write to this file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file
    #[arg(long, requires = "output")]
    force: bool,
    /// Give the nodes and edges as JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Dot,
    Svg,
}

pub fn run(arguments: &GraphArguments) -> Result<(), Failure> {
    let source = &arguments.source;
    let path = if source.is_dir() { Inputs::model_of_fit(source, &Run::read(source)?)? } else { source.clone() };
    let graph = Inputs::without_data(&path)?.program.graph();
    let is_svg =
        arguments.output.as_ref().and_then(|path| path.extension()).is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    let text = match arguments.format.unwrap_or(if is_svg { Format::Svg } else { Format::Dot }) {
        _ if arguments.json => {
            let node = |it: &Node| json!({ "name": it.name, "kind": format!("{:?}", it.kind).to_lowercase(), "distributions": it.distributions, "plate": it.plate });
            let edges = graph.edges.iter().map(|&(from, to)| [from, to].map(|it| &graph.nodes[it].name));
            format!(
                "{}\n",
                json!({ "nodes": Vec::from_iter(graph.nodes.iter().map(node)), "edges": Vec::from_iter(edges) })
            )
        }
        Format::Dot => dot(&graph),
        Format::Svg => svg(&graph),
    };
    match &arguments.output {
        Some(path) => write_file(path, arguments.force, |file| file.write_all(text.as_bytes())),
        None => terminal::print_verbatim(&text),
    }
}

fn dot(graph: &Graph) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let mut text = String::from("digraph model {\n  node [fontname=\"sans-serif\"];\n");
    for (number, (plate, members)) in plates(graph).into_iter().enumerate() {
        let indent = if plate.is_empty() { "  " } else { "    " };
        if !plate.is_empty() {
            let _ = writeln!(
                text,
                "  subgraph cluster_{number} {{\n    label={}; labelloc=b; labeljust=r; style=rounded;",
                quoted(plate)
            );
        }
        for member in members {
            let node = &graph.nodes[member];
            let style = match node.kind {
                Kind::Fixed => "shape=plaintext",
                Kind::Parameter => "shape=ellipse",
                Kind::Derived => "shape=box",
                Kind::Observed => "shape=ellipse, style=filled, fillcolor=lightgrey",
            };
            let _ = writeln!(text, "{indent}n{member} [label={}, {style}];", quoted(&lines(node).join("\n")));
        }
        text += if plate.is_empty() { "" } else { "  }\n" };
    }
    text.extend(graph.edges.iter().map(|(from, to)| format!("  n{from} -> n{to};\n")));
    text + "}\n"
}

/// Each plate with its nodes. The scalars have one with no name.
fn plates(graph: &Graph) -> Vec<(&str, Vec<usize>)> {
    let mut plates: Vec<(&str, Vec<usize>)> = Vec::new();
    for (number, node) in graph.nodes.iter().enumerate() {
        match plates.iter_mut().find(|(name, _)| *name == node.plate) {
            Some((_, members)) => members.push(number),
            None => plates.push((&node.plate, vec![number])),
        }
    }
    plates
}

fn lines(node: &Node) -> Vec<String> {
    [node.name.clone()]
        .into_iter()
        .chain((!node.distributions.is_empty()).then(|| format!("~ {}", node.distributions.join(", "))))
        .collect()
}
