//! One sort of a column, from which all its ranks follow.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

const RADIX_BITS: u32 = 10;
const RADIX: usize = 1 << RADIX_BITS;

/// Draws in rising order, with the place that each came from.
#[derive(Default)]
pub(crate) struct Sorted {
    pub values: Vec<f64>,
    origins: Vec<u32>,
    /// Pairs of a bucket and an origin, and the radix sort's second buffer.
    keys: [Vec<(u32, u32)>; 2],
}

impl Sorted {
    /// Radix-sorts into a million equal buckets, and compares only the draws that share one. No draw may be NaN.
    pub fn sort(&mut self, draws: &[f64]) {
        let (mut least, mut greatest) = (f64::INFINITY, f64::NEG_INFINITY);
        for &draw in draws {
            least = if draw < least { draw } else { least };
            greatest = if draw > greatest { draw } else { greatest };
        }
        let last_bucket = (RADIX * RADIX - 1) as u32;
        let scale = f64::from(last_bucket) / (greatest - least);
        let [keys, spare] = &mut self.keys;
        keys.clear();
        keys.extend(
            draws.iter().zip(0..).map(|(draw, origin)| ((((draw - least) * scale) as u32).min(last_bucket), origin)),
        );
        spare.resize(keys.len(), (0, 0));
        distribute(keys, spare, 0);
        distribute(spare, keys, RADIX_BITS);
        for bucket in keys.chunk_by_mut(|a, b| a.0 == b.0).filter(|bucket| bucket.len() > 1) {
            bucket.sort_unstable_by(|a, b| draws[a.1 as usize].total_cmp(&draws[b.1 as usize]));
        }
        self.origins.clear();
        self.origins.extend(keys.iter().map(|key| key.1));
        self.values.clear();
        self.values.extend(self.origins.iter().map(|&origin| draws[origin as usize]));
    }

    pub fn retain(&mut self, keeps_origin: impl Fn(usize) -> bool) {
        let mut origins = self.origins.iter();
        self.values.retain(|_| origins.next().is_some_and(|&origin| keeps_origin(origin as usize)));
        self.origins.retain(|&origin| keeps_origin(origin as usize));
    }

    /// Becomes the distances of an even number of draws from their median, by merging the two sides.
    pub fn fold(&mut self, draws: &Sorted) {
        let count = draws.values.len();
        let median = (draws.values[count / 2 - 1] + draws.values[count / 2]) / 2.0;
        self.values.resize(count, 0.0);
        self.origins.resize(count, 0);
        let (mut low, mut end) = (0, count);
        for (value, origin) in self.values.iter_mut().zip(&mut self.origins).rev() {
            let is_low = median - draws.values[low] > draws.values[end - 1] - median;
            let furthest = std::hint::select_unpredictable(is_low, low, end - 1);
            (*value, *origin) = ((draws.values[furthest] - median).abs(), draws.origins[furthest]);
            low += usize::from(is_low);
            end -= usize::from(!is_low);
        }
    }
}

/// One stable pass of a radix sort.
fn distribute(from: &[(u32, u32)], to: &mut [(u32, u32)], shift: u32) {
    let digit = |bucket: u32| (bucket >> shift) as usize % RADIX;
    let mut places = [0u32; RADIX];
    from.iter().for_each(|key| places[digit(key.0)] += 1);
    let mut start = 0;
    for place in &mut places {
        start += std::mem::replace(place, start);
    }
    for &key in from {
        let place = &mut places[digit(key.0)];
        to[*place as usize] = key;
        *place += 1;
    }
}

/// The normal quantile of each whole and half rank among a fixed number of draws, with Blom's offset.
pub(crate) struct NormalScores(Vec<f64>);

impl NormalScores {
    pub fn new(count: usize) -> Self {
        let score = |half_steps| {
            let rank = 1.0 + half_steps as f64 / 2.0;
            -SQRT_2 * erfc_inv(2.0 * (rank - 0.375) / (count as f64 + 0.25))
        };
        let mut scores: Vec<f64> = (0..count).map(score).collect();
        scores.extend((0..count.saturating_sub(1)).rev().map(|below| -scores[below]).collect::<Vec<_>>());
        Self(scores)
    }

    /// Writes each draw's score at its origin. Ties share their mean rank.
    pub fn assign(&self, sorted: &Sorted, scores: &mut [f64]) {
        let mut start = 0;
        for ties in sorted.values.chunk_by(|a, b| a == b) {
            let score = self.0[2 * start + ties.len() - 1];
            sorted.origins[start..start + ties.len()].iter().for_each(|&origin| scores[origin as usize] = score);
            start += ties.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

    use super::*;

    #[test]
    fn sorts_and_folds_at_any_scale() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let extremes = [f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324, 0.0];
        let (mut sorted, mut folded) = (Sorted::default(), Sorted::default());
        for _ in 0..500 {
            let (scale, power) = (10f64.powi(rng.random_range(-320..300)), rng.random_range(1..30));
            let count = 2 * rng.random_range(4..100);
            let mut draws: Vec<f64> = (0..count).map(|_| rng.random_range(-1f64..1.0).powi(power) * scale).collect();
            for draw in &mut draws[..rng.random_range(0..3)] {
                *draw = extremes[rng.random_range(0..extremes.len())];
            }
            sorted.sort(&draws);
            folded.fold(&sorted);
            assert!(sorted.values.is_sorted() && folded.values.is_sorted(), "{draws:?}");
            folded.origins.sort_unstable();
            assert!(folded.origins.iter().copied().eq(0..count));
        }
    }
}
