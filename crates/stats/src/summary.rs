//! Everything that is reported about a column of draws.

use std::collections::HashMap;

use rayon::prelude::*;

use crate::mixing::{Mixing, Shape};
use crate::ranks::{NormalScores, Sorted};
use crate::sums::{mean, variance};

/// Columns are gathered this many at a time, to use whole cache lines of each row.
const TILE: usize = 8;
/// Ranking a column takes about ten times its size, so only this many draws are ranked at once, unless one column has more.
const DRAWS_AT_ONCE: usize = 1 << 21;
const FEWEST_DRAWS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub kind: IntervalKind,
    /// Between 0 and 1.
    pub mass: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalKind {
    EqualTailed,
    HighestDensity,
}

/// What is undefined is NaN: everything if a draw is NaN, the diagnostics with fewer than four draws a chain,
/// and R-hat for one chain or a constant.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub mean: f64,
    pub sd: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    pub median: f64,
    pub lower: f64,
    pub upper: f64,
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub rhat: f64,
    pub is_constant: bool,
    pub is_finite: bool,
}

const UNDEFINED: Summary = Summary {
    mean: f64::NAN,
    sd: f64::NAN,
    mcse: f64::NAN,
    median: f64::NAN,
    lower: f64::NAN,
    upper: f64::NAN,
    ess_bulk: f64::NAN,
    ess_tail: f64::NAN,
    rhat: f64::NAN,
    is_constant: false,
    is_finite: false,
};

/// Summarises the chosen `columns`, on rayon's current pool.
/// Each chain is a row-major table of `width` columns, and all have the same number of rows.
pub fn summarise(chains: &[Vec<f64>], width: usize, columns: &[usize], interval: Interval) -> Vec<Summary> {
    let originals = originals(chains, width, columns);
    let mut distinct = originals.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let summaries = summarise_each(chains, width, &distinct, interval);
    originals.iter().map(|original| summaries[distinct.partition_point(|column| column < original)]).collect()
}

/// For each column, itself or an earlier one with the same draws. Transformed parameters often repeat each other.
fn originals(chains: &[Vec<f64>], width: usize, columns: &[usize]) -> Vec<usize> {
    let rows = || chains.iter().flat_map(|chain| chain.chunks_exact(width.max(1)));
    let Some(first_row) = rows().next() else { return columns.to_vec() };
    let mut firsts = HashMap::new();
    let candidate =
        |(place, &column): (usize, &usize)| (place, *firsts.entry(first_row[column].to_bits()).or_insert(column));
    let mut twins: Vec<_> =
        columns.iter().enumerate().map(candidate).filter(|&(place, twin)| columns[place] != twin).collect();
    rows().for_each(|row| twins.retain(|&(place, twin)| row[columns[place]].to_bits() == row[twin].to_bits()));
    let mut originals = columns.to_vec();
    twins.into_iter().for_each(|(place, twin)| originals[place] = twin);
    originals
}

fn summarise_each(chains: &[Vec<f64>], width: usize, columns: &[usize], interval: Interval) -> Vec<Summary> {
    let shape = Shape { chains: chains.len(), draws: chains.first().map_or(0, |chain| chain.len() / width.max(1)) };
    let total = shape.chains * shape.draws;
    let mut summaries = vec![UNDEFINED; columns.len()];
    if total == 0 {
        return summaries;
    }
    let scores = NormalScores::new(shape.split_total());
    let workers = (DRAWS_AT_ONCE / total).max(1);
    let tile = (summaries.len() / rayon::current_num_threads()).clamp(1, TILE.min(workers));
    let least_tiles = if workers < rayon::current_num_threads() { columns.len().div_ceil(tile * workers) } else { 1 };
    summaries.par_chunks_mut(tile).zip(columns.par_chunks(tile)).with_min_len(least_tiles.max(1)).for_each_init(
        || (Summariser::new(shape, &scores), vec![0.0; tile * total]),
        |(summariser, gathered), (summaries, columns)| {
            for (draw, row) in chains.iter().flat_map(|chain| chain.chunks_exact(width)).enumerate() {
                for (place, &column) in columns.iter().enumerate() {
                    gathered[place * total + draw] = row[column];
                }
            }
            for (summary, draws) in summaries.iter_mut().zip(gathered.chunks_exact(total)) {
                *summary = summariser.column(draws, interval);
            }
        },
    );
    summaries
}

/// One thread's working space.
struct Summariser<'a> {
    shape: Shape,
    scores: &'a NormalScores,
    mixing: Mixing,
    sorted: Sorted,
    folded: Sorted,
    /// A function of each draw, in the draws' order.
    series: Vec<f64>,
}

impl<'a> Summariser<'a> {
    fn new(shape: Shape, scores: &'a NormalScores) -> Self {
        let series = vec![0.0; shape.chains * shape.draws];
        Self { shape, scores, mixing: Mixing::new(shape), sorted: Sorted::default(), folded: Sorted::default(), series }
    }

    fn column(&mut self, draws: &[f64], interval: Interval) -> Summary {
        let mean = mean(draws);
        if mean.is_nan() && draws.iter().any(|draw| draw.is_nan()) {
            return UNDEFINED;
        }
        if draws.iter().all(|&draw| draw == draws[0]) {
            return self.constant(draws[0]);
        }
        self.sorted.sort(draws);
        let sorted = &self.sorted.values;
        let mut summary = located(sorted, mean, variance(draws, mean).sqrt(), interval);
        if self.shape.draws >= FEWEST_DRAWS {
            // ArviZ takes a range this narrow for a constant.
            let is_narrow = sorted[sorted.len() - 1] - sorted[0] < 1e-15;
            let ess_mean = if is_narrow { self.shape.split_total() as f64 } else { self.mixing.ess(draws) };
            summary.mcse = summary.sd / ess_mean.sqrt();
            summary.ess_tail = self.quantile_ess(draws, 0.05).min(self.quantile_ess(draws, 0.95));
            (summary.ess_bulk, summary.rhat) = self.rank_diagnostics();
        }
        summary
    }

    fn constant(&self, value: f64) -> Summary {
        let ess = if self.shape.draws >= FEWEST_DRAWS { self.shape.split_total() as f64 } else { f64::NAN };
        Summary {
            mean: value,
            sd: 0.0,
            mcse: 0.0,
            median: value,
            lower: value,
            upper: value,
            ess_bulk: ess,
            ess_tail: ess,
            rhat: f64::NAN,
            is_constant: true,
            is_finite: value.is_finite(),
        }
    }

    fn quantile_ess(&mut self, draws: &[f64], probability: f64) -> f64 {
        // Between tied draws the rounding of this sum decides their side, so it is taken just as ArviZ takes it.
        let (below, above, share) = neighbours(&self.sorted.values, probability);
        let threshold = (1.0 - share) * below + share * above;
        self.series.iter_mut().zip(draws).for_each(|(is_below, &draw)| *is_below = f64::from(draw <= threshold));
        self.mixing.ess(&self.series)
    }

    /// The bulk ESS, and the larger R-hat of the ranks and of the ranks of distances from the median.
    fn rank_diagnostics(&mut self) -> (f64, f64) {
        let draws = self.shape.draws;
        if draws % 2 == 1 {
            self.sorted.retain(|index| index % draws != draws / 2);
        }
        self.scores.assign(&self.sorted, &mut self.series);
        let ess = self.mixing.ess(&self.series);
        if self.shape.chains == 1 {
            return (ess, f64::NAN);
        }
        let bulk = self.mixing.rhat(&self.series);
        self.folded.fold(&self.sorted);
        self.scores.assign(&self.folded, &mut self.series);
        (ess, bulk.max(self.mixing.rhat(&self.series)))
    }
}

/// The figures of draws that need no chains: all but the MCSE and the diagnostics. It sorts them, and leaves out NaN.
pub fn describe(draws: &mut Vec<f64>, interval: Interval) -> Summary {
    draws.retain(|draw| !draw.is_nan());
    draws.sort_unstable_by(f64::total_cmp);
    if draws.is_empty() {
        UNDEFINED
    } else {
        located(draws, mean(draws), variance(draws, mean(draws)).sqrt(), interval)
    }
}

fn located(sorted: &[f64], mean: f64, sd: f64, interval: Interval) -> Summary {
    let (lower, upper) = match interval.kind {
        IntervalKind::EqualTailed => {
            (quantile(sorted, 0.5 - interval.mass / 2.0), quantile(sorted, 0.5 + interval.mass / 2.0))
        }
        IntervalKind::HighestDensity => narrowest(sorted, interval.mass),
    };
    let is_finite = sorted[0].is_finite() && sorted[sorted.len() - 1].is_finite();
    Summary { mean, sd, median: quantile(sorted, 0.5), lower, upper, is_finite, ..UNDEFINED }
}

pub fn quantile(sorted: &[f64], probability: f64) -> f64 {
    let (below, above, share) = neighbours(sorted, probability);
    if below == above || share == 0.0 { below } else { (1.0 - share) * below + share * above }
}

/// The draws on either side of a quantile (Hyndman and Fan's type 7), and the weight of the upper one.
fn neighbours(sorted: &[f64], probability: f64) -> (f64, f64, f64) {
    let place = sorted.len() as f64 * probability + (1.0 - probability);
    let above = (place as usize).clamp(1, sorted.len() - 1);
    (sorted[above - 1], sorted[above], (place - above as f64).clamp(0.0, 1.0))
}

fn narrowest(sorted: &[f64], mass: f64) -> (f64, f64) {
    let reach = ((mass * sorted.len() as f64) as usize).min(sorted.len() - 1);
    let width = |(lower, upper): (f64, f64)| if lower == upper { 0.0 } else { upper - lower };
    let intervals = sorted.iter().copied().zip(sorted[reach..].iter().copied());
    intervals.fold((sorted[0], sorted[reach]), |best, next| if width(next) < width(best) { next } else { best })
}
