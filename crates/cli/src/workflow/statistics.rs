//! Checks of statistics of the observations against those of the predictions.

use clap::ValueEnum;
use ppl_stats::{Interval, Summary, describe, quantile};
use rayon::prelude::*;

/// A check fails if the observed value is in this share of the predictions' tails, spread over all the checks.
const LEVEL: f64 = 0.02;

#[derive(Clone, Copy, ValueEnum)]
pub enum Statistic {
    Mean,
    Sd,
    Median,
    Min,
    Max,
    Sum,
    Skew,
    /// The share of zeros
    Zeros,
}

impl Statistic {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn of(self, values: &mut [f64]) -> f64 {
        let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
        let moment = |order| values.iter().map(|value| (value - sum / count).powi(order)).sum::<f64>();
        match self {
            _ if sum.is_nan() => f64::NAN,
            Self::Mean => sum / count,
            Self::Sum => sum,
            Self::Sd => (moment(2) / (count - 1.0)).sqrt(),
            Self::Skew => moment(3) * count.sqrt() / moment(2).powf(1.5),
            Self::Min => values.iter().copied().fold(f64::INFINITY, f64::min),
            Self::Max => values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            Self::Zeros => values.iter().filter(|&&value| value == 0.0).count() as f64 / count,
            Self::Median => {
                values.sort_unstable_by(f64::total_cmp);
                quantile(values, 0.5)
            }
        }
    }
}

pub struct Check {
    pub name: String,
    pub observed: f64,
    pub predicted: Summary,
    /// The share of the predictions that are above the observed value, with ties counted as half.
    pub above: f64,
}

impl Check {
    /// `table` has a row for each prediction, as wide as `observed`, and `members` are places in such a row.
    pub fn new(
        name: String,
        statistic: Statistic,
        members: &[usize],
        (observed, table): (&[f64], &[f64]),
        interval: Interval,
    ) -> Self {
        let of = |row: &[f64]| statistic.of(&mut Vec::from_iter(members.iter().map(|&it| row[it])));
        let (mut values, observed): (Vec<f64>, _) = (table.par_chunks(observed.len()).map(of).collect(), of(observed));
        let predicted = describe(&mut values, interval);
        let halves: usize = values.iter().map(|&it| usize::from(it > observed) + usize::from(it >= observed)).sum();
        let above = if observed.is_nan() { f64::NAN } else { halves as f64 / (2 * values.len()) as f64 };
        Self { name, observed, predicted, above }
    }

    pub fn fails(&self, checks: usize) -> bool {
        2.0 * self.above.min(1.0 - self.above) < LEVEL / checks as f64
    }
}
