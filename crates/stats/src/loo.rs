//! PSIS leave-one-out cross-validation and WAIC (Vehtari, Gelman and Gabry, 2017), from a stream of draws.
//!
//! Only the tail of the importance ratios is smoothed, so an observation keeps its lowest log likelihoods, about
//! `3 * sqrt(draws)` of them, and sums of the rest.

use rayon::prelude::*;

use crate::importance::{smooth_tail, tail_length};
use crate::sums::mean;

/// Observations are gathered this many at a time, to use whole cache lines of each row.
const TILE: usize = 8;

/// What the draws say of one observation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pointwise {
    /// The log of its mean density, given all the data.
    pub fitted: f64,
    /// The same, given all the others.
    pub left_out: f64,
    /// The variance of its log density, which is WAIC's penalty.
    pub variance: f64,
    pub pareto_k: f64,
}

#[derive(Clone)]
pub struct Loo {
    tail: usize,
    /// The lowest so far, among others that have yet to be dropped. None is above `ceiling`.
    lowest: Vec<f64>,
    ceiling: f64,
    count: f64,
    mean: f64,
    squares: f64,
    densities: LogSum,
    /// Those of the draws that are not in `lowest`.
    ratios: LogSum,
}

impl Loo {
    /// `efficiency` is the effective sample size as a share of the draws.
    pub fn new(draws: usize, efficiency: f64) -> Self {
        let (tail, none) = (tail_length(draws, efficiency), LogSum::default());
        Self {
            tail,
            lowest: Vec::new(),
            ceiling: f64::INFINITY,
            count: 0.0,
            mean: 0.0,
            squares: 0.0,
            densities: none,
            ratios: none,
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.room() * size_of::<f64>()
    }

    fn room(&self) -> usize {
        self.tail + self.tail / 2 + 2
    }

    /// Gives each of `all` its column of a row-major table, from the column `first` on, on rayon's current pool.
    pub fn add_table(all: &mut [Self], table: &[f64], width: usize, first: usize) {
        let rows = table.len() / width;
        all.par_chunks_mut(TILE).enumerate().for_each_init(
            || vec![0.0; TILE * rows],
            |gathered, (tile, some)| {
                for (row, values) in table.chunks_exact(width).enumerate() {
                    let values = values[first + tile * TILE..].iter().take(some.len());
                    values.enumerate().for_each(|(place, &value)| gathered[place * rows + row] = value);
                }
                some.iter_mut().zip(gathered.chunks_exact(rows.max(1))).for_each(|(one, values)| one.add(values));
            },
        );
    }

    pub fn add(&mut self, log_likelihoods: &[f64]) {
        let (count, centre) = (log_likelihoods.len() as f64, mean(log_likelihoods));
        let (total, gap) = (self.count + count, centre - self.mean);
        self.squares += log_likelihoods.iter().map(|it| (it - centre).powi(2)).sum::<f64>()
            + gap * gap * count * self.count / total;
        (self.count, self.mean) = (total, self.mean + gap * count / total);
        self.lowest.reserve_exact(self.room() - self.lowest.len());
        for &value in log_likelihoods {
            self.densities.add(value);
            if value >= self.ceiling {
                self.ratios.add(-value);
                continue;
            }
            self.lowest.push(value);
            if self.lowest.len() == self.room() {
                self.keep_tail();
            }
        }
    }

    fn keep_tail(&mut self) {
        if self.lowest.len() > self.tail + 1 {
            self.ceiling = *self.lowest.select_nth_unstable_by(self.tail, f64::total_cmp).1;
            self.lowest.drain(self.tail + 1..).for_each(|value| self.ratios.add(-value));
        }
    }

    /// Everything is NaN if a log likelihood was not finite.
    pub fn finish(mut self) -> Pointwise {
        if !self.mean.is_finite() {
            return Pointwise { fitted: f64::NAN, left_out: f64::NAN, variance: f64::NAN, pareto_k: f64::NAN };
        }
        self.keep_tail();
        self.lowest.sort_unstable_by(|a, b| b.total_cmp(a));
        let least = self.lowest[self.lowest.len() - 1];
        let mut weights = Vec::from_iter(self.lowest.iter().map(|value| (least - value).exp()));
        let pareto_k = smooth_tail(&mut weights, self.tail);
        // Outside the tail, a weight times its density is the same for every draw.
        let mut weighted = LogSum::default();
        weighted.add((self.count - weights.len() as f64).ln() + least);
        weights.iter().zip(&self.lowest).for_each(|(weight, value)| weighted.add(weight.ln() + value));
        let total = weights.iter().sum::<f64>() + (self.ratios.value() + least).exp();
        Pointwise {
            fitted: self.densities.value() - self.count.ln(),
            left_out: weighted.value() - total.ln(),
            variance: self.squares / self.count,
            pareto_k,
        }
    }
}

/// The log of a sum of exponentials.
#[derive(Clone, Copy)]
pub struct LogSum {
    largest: f64,
    scaled: f64,
}

impl Default for LogSum {
    fn default() -> Self {
        Self { largest: f64::MIN, scaled: 0.0 }
    }
}

impl LogSum {
    #[inline]
    pub fn add(&mut self, value: f64) {
        if value > self.largest {
            (self.scaled, self.largest) = (1.0 + self.scaled * (self.largest - value).exp(), value);
        } else {
            self.scaled += (value - self.largest).exp();
        }
    }

    pub fn value(self) -> f64 {
        self.largest + self.scaled.ln()
    }
}

/// The sum of pointwise values, and its standard error.
pub fn total_with_error(values: &[f64]) -> (f64, f64) {
    let centre = mean(values);
    (values.iter().sum(), values.iter().map(|value| (value - centre).powi(2)).sum::<f64>().sqrt())
}

/// The mixture of the models that predicts best (Yao, Vehtari, Simpson and Gelman, 2018), from their pointwise log
/// densities. Weight moves from the model with the least slope to the one with the most, until the slopes agree.
pub fn stacking_weights(models: &[&[f64]]) -> Vec<f64> {
    const MOST_MOVES: usize = 10_000;
    let count = models[0].len();
    let highest = Vec::from_iter((0..count).map(|i| models.iter().map(|model| model[i]).fold(f64::MIN, f64::max)));
    let relative = |model: &&[f64]| Vec::from_iter(model.iter().zip(&highest).map(|(value, top)| (value - top).exp()));
    let (densities, mut weights) =
        (Vec::from_iter(models.iter().map(relative)), vec![1.0 / models.len() as f64; models.len()]);
    for _ in 0..MOST_MOVES {
        let mixed =
            Vec::from_iter((0..count).map(|i| densities.iter().zip(&weights).map(|(it, w)| it[i] * w).sum::<f64>()));
        let slopes =
            Vec::from_iter(densities.iter().map(|it| it.iter().zip(&mixed).map(|(own, all)| own / all).sum::<f64>()));
        let by_slope = |a: &usize, b: &usize| slopes[*a].total_cmp(&slopes[*b]);
        let to = (0..models.len()).max_by(by_slope).unwrap_or_default();
        let from = (0..models.len()).filter(|&it| weights[it] > 0.0).min_by(by_slope).unwrap_or_default();
        if slopes[to] - slopes[from] < 1e-9 * count as f64 {
            break;
        }
        let gains = |step: f64| {
            let gaps = densities[to].iter().zip(&densities[from]).map(|(a, b)| a - b);
            gaps.zip(&mixed).map(|(gap, all)| gap / (all + step * gap).max(0.0)).sum::<f64>() >= 0.0
        };
        let (mut low, mut high) = (0.0, weights[from]);
        if gains(high) {
            low = high;
        }
        while high - low > 1e-13 {
            let middle = f64::midpoint(low, high);
            *(if gains(middle) { &mut low } else { &mut high }) = middle;
        }
        (weights[to], weights[from]) = (weights[to] + low, weights[from] - low);
    }
    weights
}
