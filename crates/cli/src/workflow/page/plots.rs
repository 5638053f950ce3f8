//! The report's plots, as SVG. None has more than a few thousand marks, however many draws there are.

use std::collections::HashSet;
use std::ops::Range;

use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use ppl_stats::{Summary, autocorrelations, quantile};

use crate::failure::Failure;
use crate::report::rounded;

const COLOURS: [RGBColor; 4] =
    [RGBColor(42, 111, 187), RGBColor(230, 138, 27), RGBColor(43, 150, 100), RGBColor(150, 96, 184)];
const INK: RGBColor = RGBColor(29, 36, 51);
const ALARM: RGBColor = RGBColor(214, 39, 40);
const SMALL: (u32, u32) = (274, 170);
const MOST_CHAINS: usize = 8;
const MOST_POINTS: usize = 500;
const GRID: usize = 100;
const BINS: usize = 20;

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
type Plot = Result<String, Failure>;

struct Frame<'a> {
    title: &'a str,
    size: (u32, u32),
    x: Range<f64>,
    y: Range<f64>,
    /// The width of the y axis, which has no labels if this is 0.
    left: u32,
    names: [&'a str; 2],
}

impl<'a> Frame<'a> {
    fn new(title: &'a str, x: Range<f64>, y: Range<f64>, left: u32) -> Self {
        Self { title, size: SMALL, x, y, left, names: [""; 2] }
    }

    fn draw(self, marks: impl FnOnce(&mut Chart) -> Drawn) -> Plot {
        let mut svg = String::new();
        let outcome = (|| {
            let area = SVGBackend::with_string(&mut svg, self.size).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            if !self.title.is_empty() {
                builder.caption(shortened(self.title), ("sans-serif", 15).into_font().color(&INK));
            }
            let below = if self.names[0].is_empty() { 20 } else { 36 };
            builder.margin(6).margin_right(16).x_label_area_size(below).y_label_area_size(self.left);
            let mut chart = builder.build_cartesian_2d(self.x.clone(), self.y.clone())?;
            let label = |range: &Range<f64>, value: f64| {
                let digits =
                    (range.start.abs().max(range.end.abs()) / (range.end - range.start)).log10().max(0.0) as usize + 3;
                let text = rounded(if value.abs() < 1e-9 * (range.end - range.start) { 0.0 } else { value }, digits);
                if text.contains('.') && !text.contains('e') {
                    text.trim_end_matches('0').trim_end_matches('.').into()
                } else {
                    text
                }
            };
            let (x_label, y_label) = (|value: &f64| label(&self.x, *value), |value: &f64| label(&self.y, *value));
            let mut mesh = chart.configure_mesh();
            mesh.disable_mesh().x_labels(5).y_labels(5).x_label_formatter(&x_label).y_label_formatter(&y_label);
            mesh.axis_style(INK.mix(0.4)).label_style(("sans-serif", 13).into_font().color(&INK));
            mesh.x_desc(shortened(self.names[0])).y_desc(shortened(self.names[1])).draw()?;
            marks(&mut chart)?;
            area.present()
        })();
        outcome.map(|()| svg).map_err(|error| Failure::new(format!("cannot draw a plot: {error}")))
    }
}

fn shortened(name: &str) -> String {
    if name.chars().count() > 28 { name.chars().take(27).chain(['…']).collect() } else { name.into() }
}

/// Leaves out the `share` at each end, and is never empty.
fn extent<'v>(values: impl IntoIterator<Item = &'v f64>, share: f64) -> Range<f64> {
    let mut sorted = Vec::from_iter(values.into_iter().copied().filter(|value| value.abs() < 1e300));
    sorted.sort_unstable_by(f64::total_cmp);
    let [low, high] =
        [share, 1.0 - share].map(|it| if sorted.len() > 1 { quantile(&sorted, it) } else { sorted.iter().sum() });
    let margin =
        if high - low > 1e-12 * high.abs().max(1e-200) { 0.04 * (high - low) } else { 0.5 + 0.01 * high.abs() };
    low - margin..high + margin
}

fn lines(title: &str, x: Range<f64>, curves: &[(Vec<(f64, f64)>, ShapeStyle)], left: u32) -> Plot {
    let y = extent(curves.iter().flat_map(|(points, _)| points.iter().map(|it| &it.1)).chain([&0.0]), 0.0);
    Frame::new(title, x, y, left).draw(|chart| {
        curves
            .iter()
            .try_for_each(|(points, style)| chart.draw_series(LineSeries::new(points.clone(), *style)).map(drop))
    })
}

fn by_chain<T>(all: impl Iterator<Item = T>) -> Vec<(T, ShapeStyle)> {
    all.take(MOST_CHAINS).zip(COLOURS.iter().cycle().map(|colour| colour.mix(0.8).stroke_width(1))).collect()
}

/// The share at each value for a few ints, and otherwise a Gaussian kernel estimate that is reflected at the extremes.
fn density(values: &[f64], range: &Range<f64>) -> Vec<(f64, f64)> {
    let (count, width) = (values.len() as f64, range.end - range.start);
    if width < 40.0 && values.iter().all(|value| value.fract() == 0.0) {
        let share = |int: f64| values.iter().filter(|&&value| value == int).count() as f64 / count;
        return (range.start.ceil() as i64..=range.end.floor() as i64)
            .map(|int| (int as f64, share(int as f64)))
            .collect();
    }
    let (step, mut bins) = (width / GRID as f64, [0.0; GRID]);
    values
        .iter()
        .filter(|value| range.contains(value))
        .for_each(|value| bins[(((value - range.start) / step) as usize).min(GRID - 1)] += 1.0);
    let occupied = || (0..GRID).filter(|&bin| bins[bin] > 0.0);
    let (Some(first), Some(last)) = (occupied().next(), occupied().next_back()) else { return Vec::new() };
    // The extremes of a few values say nothing of a bound.
    let (first, last) = if values.len() < 50 { (0, GRID - 1) } else { (first, last) };
    let quartiles = extent(values, 0.25);
    let bandwidth = (0.62 * (quartiles.end - quartiles.start) * count.powf(-0.2) / step).clamp(1.0, GRID as f64 / 8.0);
    let kernel = Vec::from_iter((0..2 * GRID).map(|gap| (-0.5 * (gap as f64 / bandwidth).powi(2)).exp()));
    let height = |at: usize| {
        occupied()
            .map(|bin| {
                bins[bin]
                    * (kernel[at.abs_diff(bin)] + kernel[at + bin + 1 - 2 * first] + kernel[2 * last + 1 - at - bin])
            })
            .sum::<f64>()
    };
    let scale = count * step * bandwidth * std::f64::consts::TAU.sqrt();
    (first..=last).map(|at| (range.start + (at as f64 + 0.5) * step, height(at) / scale)).collect()
}

pub fn densities(title: &str, chains: &[&[f64]]) -> Plot {
    let x = extent(chains.iter().copied().flatten(), 0.002);
    lines(title, x.clone(), &by_chain(chains.iter().map(|chain| density(chain, &x))), 0)
}

pub fn trace(chains: &[&[f64]], divergent: &[bool]) -> Plot {
    let (length, y) = (chains[0].len(), extent(chains.iter().copied().flatten(), 0.0));
    let thinned = |chain: &&[f64]| {
        Vec::from_iter(
            chain.iter().zip(1..).map(|(&value, at)| (f64::from(at), value)).step_by(length.div_ceil(MOST_POINTS)),
        )
    };
    let marks: HashSet<usize> =
        (0..divergent.len()).filter(|&it| divergent[it]).map(|it| it % length * 2 * GRID / length).collect();
    Frame::new("Trace", 0.0..length as f64, y.clone(), 44).draw(|chart| {
        for (points, style) in by_chain(chains.iter().map(thinned)) {
            chart.draw_series(LineSeries::new(points, style.color.mix(0.7)))?;
        }
        let mark = |place: usize| {
            [y.start, y.start + 0.05 * (y.end - y.start)].map(|y| ((place * length) as f64 / (2 * GRID) as f64, y))
        };
        chart
            .draw_series((0..2 * GRID).filter(|it| marks.contains(it)).map(|it| PathElement::new(mark(it), ALARM)))
            .map(drop)
    })
}

pub fn ranks(chains: &[&[f64]]) -> Plot {
    let mut sorted = chains.concat();
    sorted.sort_unstable_by(f64::total_cmp);
    let steps = |chain: &&[f64]| {
        let mut counts = [0.0; BINS];
        for value in *chain {
            let rank = (sorted.partition_point(|it| it < value) + sorted.partition_point(|it| it <= value)) / 2;
            counts[(rank * BINS / sorted.len()).min(BINS - 1)] += 1.0;
        }
        Vec::from_iter((0..BINS).flat_map(|bin| [bin, bin + 1].map(|edge| (edge as f64 / BINS as f64, counts[bin]))))
    };
    lines("Ranks", 0.0..1.0, &by_chain(chains.iter().map(steps)), 0)
}

pub fn autocorrelation(chains: &[&[f64]]) -> Plot {
    let curve = |chain: &&[f64]| {
        Vec::from_iter((0..).map(f64::from).zip(autocorrelations(chain, 31)).filter(|it| it.1.is_finite()))
    };
    lines("Autocorrelation", 0.0..30.0, &by_chain(chains.iter().map(curve)), 34)
}

pub fn pair((x_name, xs): &(String, Vec<f64>), (y_name, ys): &(String, Vec<f64>), divergent: &[bool]) -> Plot {
    let frame =
        Frame { size: (274, 230), names: [x_name, y_name], ..Frame::new("", extent(xs, 0.0), extent(ys, 0.0), 58) };
    let marked = Vec::from_iter((0..divergent.len()).filter(|&it| divergent[it]));
    frame.draw(|chart| {
        let plain = (0..xs.len()).step_by(xs.len().div_ceil(2 * MOST_POINTS)).map(|it| (it, COLOURS[0].mix(0.3)));
        let red = marked.iter().step_by(marked.len().div_ceil(MOST_POINTS).max(1)).map(|&it| (it, ALARM.mix(0.9)));
        chart
            .draw_series(plain.chain(red).map(|(it, colour)| Circle::new((xs[it], ys[it]), 2, colour.filled())))
            .map(drop)
    })
}

pub fn energy(energies: &[f64], length: usize) -> Plot {
    let mean = energies.iter().sum::<f64>() / energies.len() as f64;
    let centred = Vec::from_iter(energies.iter().map(|energy| energy - mean));
    let changes =
        Vec::from_iter(energies.chunks(length).flat_map(|chain| chain.windows(2).map(|pair| pair[1] - pair[0])));
    densities("", &[&centred, &changes])
}

pub fn intervals(rows: &[(String, Summary)]) -> Plot {
    let x = extent(rows.iter().flat_map(|(_, it)| [&it.lower, &it.upper]), 0.0);
    let frame =
        Frame { size: (SMALL.0, 34 + 28 * rows.len() as u32), ..Frame::new("", x.clone(), 0.0..rows.len() as f64, 0) };
    frame.draw(|chart| {
        for ((name, it), y) in rows.iter().rev().zip((0..).map(|row| f64::from(row) + 0.3)) {
            chart.draw_series([Text::new(
                shortened(name),
                (x.start, y + 0.6),
                ("sans-serif", 13).into_font().color(&INK),
            )])?;
            chart.draw_series([PathElement::new([(it.lower, y), (it.upper, y)], COLOURS[0].stroke_width(2))])?;
            chart.draw_series([Circle::new((it.median, y), 3, COLOURS[0].filled())])?;
        }
        Ok(())
    })
}

pub fn overlay(observed: &[f64], predictions: &[&[f64]]) -> Plot {
    let (own, theirs) = (extent(observed, 0.0), extent(predictions.iter().take(5).copied().flatten(), 0.005));
    let x = own.start.min(theirs.start)..own.end.max(theirs.end);
    let curves = predictions.iter().map(|values| (density(values, &x), COLOURS[0].mix(0.25).stroke_width(1)));
    lines("Density", x.clone(), &Vec::from_iter(curves.chain([(density(observed, &x), INK.stroke_width(2))])), 0)
}

pub fn statistic(name: &str, values: &[f64], observed: f64) -> Plot {
    let own = extent(values, 0.005);
    let x = extent(&[own.start, own.end, observed], 0.0);
    let curve = density(values, &x);
    let mark = vec![(observed, 0.0), (observed, curve.iter().map(|it| it.1).fold(1e-300, f64::max))];
    lines(name, x, &[(curve, COLOURS[0].stroke_width(2)), (mark, INK.stroke_width(2))], 0)
}

/// Of many observations, each mark is the highest of some neighbours.
pub fn pareto_k(values: &[f64], limit: f64) -> Plot {
    let step = values.len().div_ceil(4 * MOST_POINTS);
    let highest = |(part, some): (usize, &[f64])| {
        ((part * step + 1) as f64, some.iter().copied().fold(f64::MIN, f64::max).min(3.0))
    };
    let (points, end) = (Vec::from_iter(values.chunks(step).enumerate().map(highest)), values.len() as f64 + 1.0);
    let y = extent(points.iter().map(|it| &it.1).chain([&limit, &0.0]), 0.0);
    Frame { size: (830, 220), names: ["observation", "Pareto k"], ..Frame::new("", 0.0..end, y, 50) }.draw(|chart| {
        chart.draw_series([PathElement::new([(0.0, limit), (end, limit)], ALARM.mix(0.6))])?;
        chart
            .draw_series(
                points.iter().map(|&it| Circle::new(it, 2, if it.1 > limit { ALARM } else { COLOURS[0] }.filled())),
            )
            .map(drop)
    })
}
