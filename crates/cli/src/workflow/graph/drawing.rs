//! Lays a graph out in layers, with each plate as one rectangle, and draws it as SVG.

use std::fmt::Write as _;

use html_escape::encode_text;
use ppl_model::graph::{Graph, Kind};

use super::{lines, plates};

const LAYER: f64 = 96.0;
const HEIGHT: f64 = 42.0;
const GAP: f64 = 18.0;
const CHARACTER: f64 = 7.4;

/// A plate, or one scalar.
struct Group<'g> {
    name: &'g str,
    top: usize,
    bottom: usize,
    width: f64,
    centre: f64,
}

struct Layout<'g> {
    groups: Vec<Group<'g>>,
    layers: Vec<usize>,
    widths: Vec<f64>,
    centres: Vec<f64>,
}

pub fn svg(graph: &Graph) -> String {
    let Layout { groups, layers, widths, centres } = Layout::of(graph);
    let middle = |layer: usize| GAP + HEIGHT / 2.0 + layer as f64 * LAYER;
    let left = groups.iter().map(|it| it.centre - it.width / 2.0).fold(0.0, f64::min);
    let width = groups.iter().map(|it| it.centre + it.width / 2.0).fold(0.0, f64::max) - left;
    let height = middle(layers.iter().copied().max().unwrap_or_default()) + LAYER / 2.0 + 4.0;
    let mut text = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" viewBox=\"{left:.0} 0 {width:.0} {height:.0}\" \
         font-family=\"sans-serif\" font-size=\"13\" text-anchor=\"middle\">\n<marker id=\"arrow\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" \
         markerWidth=\"7\" markerHeight=\"7\" orient=\"auto\"><path d=\"M0 0L8 4L0 8z\" fill=\"#667\"/></marker>\n"
    );
    for Group { name, top, bottom, width, centre, .. } in groups.iter().filter(|it| !it.name.is_empty()) {
        let (x, y, width) = (centre - (width - GAP / 2.0) / 2.0, middle(*top) - HEIGHT / 2.0 - 8.0, width - GAP / 2.0);
        let height = middle(*bottom) + HEIGHT / 2.0 + 20.0 - y;
        let _ = writeln!(
            text,
            "<rect x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{height:.0}\" rx=\"8\" fill=\"none\" stroke=\"#aab\"/>"
        );
        let _ = writeln!(
            text,
            "<text x=\"{:.0}\" y=\"{:.0}\" text-anchor=\"end\" fill=\"#667\" font-size=\"11\">{}</text>",
            x + width - 6.0,
            y + height - 5.0,
            encode_text(name)
        );
    }
    for &(from, to) in &graph.edges {
        let lean = |own: usize, other: usize| {
            centres[own] + ((centres[other] - centres[own]) / 8.0).clamp(-widths[own] / 4.0, widths[own] / 4.0)
        };
        let (x0, y0, x1, y1) =
            (lean(from, to), middle(layers[from]) + HEIGHT / 2.0, lean(to, from), middle(layers[to]) - HEIGHT / 2.0);
        let (bend, pull) = (y0 + (y1 - y0).abs() * 0.6, y1 - (y1 - y0).abs().min(LAYER) * 0.4);
        let _ = writeln!(
            text,
            "<path d=\"M{x0:.0} {y0:.0}C{x0:.0} {bend:.0} {:.0} {pull:.0} {x1:.0} {y1:.0}\" fill=\"none\" stroke=\"#667\" marker-end=\"url(#arrow)\"/>",
            x1 + (x0 - x1) / 5.0
        );
    }
    for (number, node) in graph.nodes.iter().enumerate() {
        let (x, y, width, lines) = (centres[number], middle(layers[number]), widths[number], lines(node));
        let (fill, stroke, radius) = match node.kind {
            Kind::Fixed => ("#f1f2f5", "none", 4.0),
            Kind::Parameter => ("#fff", "#223", HEIGHT / 2.0),
            Kind::Derived => ("#fff", "#223", 0.0),
            Kind::Observed => ("#cfd6e4", "#223", HEIGHT / 2.0),
        };
        let _ = writeln!(
            text,
            "<rect x=\"{:.0}\" y=\"{:.0}\" width=\"{width:.0}\" height=\"{HEIGHT}\" rx=\"{radius}\" fill=\"{fill}\" stroke=\"{stroke}\"/>",
            x - width / 2.0,
            y - HEIGHT / 2.0
        );
        for (place, line) in lines.iter().enumerate() {
            let (y, size) = (y + 4.0 + 15.0 * place as f64 - 7.0 * (lines.len() - 1) as f64, 13 - 2 * place);
            let _ = writeln!(text, "<text x=\"{x:.0}\" y=\"{y:.0}\" font-size=\"{size}\">{}</text>", encode_text(line));
        }
    }
    text + "</svg>\n"
}

impl<'g> Layout<'g> {
    /// From the bottom up, each group goes to the free place that is nearest to what depends on it.
    fn of(graph: &'g Graph) -> Self {
        let width = |node| {
            lines(node).iter().map(|line| line.chars().count()).max().unwrap_or_default() as f64 * CHARACTER + 24.0
        };
        let (layers, widths) = (layers(graph), Vec::from_iter(graph.nodes.iter().map(|node| width(node).max(HEIGHT))));
        let mut layout = Self { groups: Vec::new(), layers, widths, centres: vec![f64::NAN; graph.nodes.len()] };
        let parts = |(name, members): (&'g str, Vec<usize>)| match name {
            "" => members.into_iter().map(|it| (name, vec![it])).collect(),
            _ => vec![(name, members)],
        };
        let mut pending = Vec::from_iter(plates(graph).into_iter().flat_map(parts));
        pending.sort_by_key(|(_, members)| std::cmp::Reverse(members.iter().map(|&it| layout.layers[it]).max()));
        pending.into_iter().for_each(|(name, members)| layout.add(graph, name, members));
        layout
    }

    fn add(&mut self, graph: &Graph, name: &'g str, mut members: Vec<usize>) {
        let Self { groups, layers, widths, centres } = self;
        members.sort_by_key(|&it| layers[it]);
        let rows = Vec::from_iter(members.chunk_by(|&a, &b| layers[a] == layers[b]));
        let length = |row: &[usize]| row.iter().map(|&it| widths[it] + GAP).sum::<f64>();
        let width = rows.iter().map(|row| length(row)).fold(name.len() as f64 * CHARACTER, f64::max)
            + if name.is_empty() { 0.0 } else { GAP / 2.0 };
        let (top, bottom) = (layers[members[0]], layers[members[members.len() - 1]]);
        let children = graph.edges.iter().filter(|(from, _)| members.contains(from)).map(|&(_, to)| centres[to]);
        let children = Vec::from_iter(children.filter(|centre| !centre.is_nan()));
        let wanted = children.iter().sum::<f64>() / children.len().max(1) as f64;
        let beside = Vec::from_iter(groups.iter().filter(|it| it.top <= bottom && top <= it.bottom));
        let places =
            beside.iter().flat_map(|it| [-0.5, 0.5].map(|side| it.centre + side * (it.width + width))).chain([wanted]);
        let is_free = |place: &f64| beside.iter().all(|it| (it.centre - place).abs() >= (it.width + width) / 2.0 - 0.5);
        let centre =
            places.filter(is_free).min_by(|a, b| (a - wanted).abs().total_cmp(&(b - wanted).abs())).unwrap_or(wanted);
        for row in &rows {
            let mut edge = centre - length(row) / 2.0;
            for &member in *row {
                (centres[member], edge) = (edge + (widths[member] + GAP) / 2.0, edge + widths[member] + GAP);
            }
        }
        groups.push(Group { name, top, bottom, width, centre });
    }
}

/// Each node lies just above the highest that depends on it. An edge that would close a cycle is passed over.
fn layers(graph: &Graph) -> Vec<usize> {
    fn height(node: usize, children: &[Vec<usize>], known: &mut [Option<usize>]) -> usize {
        if known[node].is_none() {
            known[node] = Some(0);
            known[node] =
                Some(children[node].iter().map(|&child| 1 + height(child, children, known)).max().unwrap_or(0));
        }
        known[node].unwrap_or_default()
    }
    let (mut children, mut known) = (vec![Vec::new(); graph.nodes.len()], vec![None; graph.nodes.len()]);
    graph.edges.iter().for_each(|&(from, to)| children[from].push(to));
    let heights = Vec::from_iter((0..children.len()).map(|node| height(node, &children, &mut known)));
    let highest = heights.iter().copied().max().unwrap_or_default();
    heights.into_iter().map(|height| highest - height).collect()
}
