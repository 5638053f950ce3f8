//! Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

/// Log ratios that differ by less than this are equal but for rounding, whose shape means nothing.
const EQUAL: f64 = 1e-6;
const SHORTEST_TAIL: usize = 5;

#[derive(Default)]
pub struct Importance {
    /// They sum to 1.
    pub weights: Vec<f64>,
    /// The shape of the ratios' upper tail. It is 0 if they are all equal, and infinite if they are too few to tell.
    pub pareto_k: f64,
    /// The log of the mean smoothed ratio.
    pub log_mean: f64,
}

impl Importance {
    /// `log_ratios` are of independent draws. At least one must be finite, and none NaN or positive infinity.
    pub fn smooth(log_ratios: &[f64]) -> Self {
        let count = log_ratios.len() as f64;
        let mut order = Vec::from_iter(0..log_ratios.len());
        order.sort_by(|&a, &b| log_ratios[a].total_cmp(&log_ratios[b]));
        let highest = log_ratios[order[order.len() - 1]];
        let mut weights = Vec::from_iter(log_ratios.iter().map(|ratio| (ratio - highest).exp()));

        let length = tail_length(log_ratios.len(), 1.0);
        let tail = &order[order.len().saturating_sub(length + 1)..];
        let mut smoothed = Vec::from_iter(tail.iter().map(|&draw| weights[draw]));
        let pareto_k = smooth_tail(&mut smoothed, length);
        tail.iter().zip(smoothed).for_each(|(&draw, weight)| weights[draw] = weight);
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Self { weights, pareto_k, log_mean: highest + (total / count).ln() }
    }

    /// The greatest Pareto k at which estimates from this many draws are reliable.
    pub fn pareto_k_limit(draws: usize) -> f64 {
        (1.0 - (draws as f64).log10().recip()).min(0.7)
    }

    pub fn effective_draws(&self) -> f64 {
        self.weights.iter().map(|weight| weight * weight).sum::<f64>().recip()
    }
}

/// `efficiency` is the effective sample size as a share of the draws.
pub(crate) fn tail_length(draws: usize, efficiency: f64) -> usize {
    (draws as f64 / 5.0).min(3.0 * (draws as f64 / efficiency).sqrt()).ceil() as usize
}

/// `weights` are the `length` largest and the one before them, in rising order up to 1. Gives their Pareto k.
pub(crate) fn smooth_tail(weights: &mut [f64], length: usize) -> f64 {
    let cutoff = weights[0].max(f64::MIN_POSITIVE);
    let first = weights.partition_point(|&weight| weight <= cutoff);
    let tail = &mut weights[first..];
    if length >= SHORTEST_TAIL && cutoff > 1.0 - EQUAL {
        return 0.0;
    } else if tail.len() < SHORTEST_TAIL {
        return f64::INFINITY;
    }
    let (count, (shape, scale)) = (tail.len() as f64, fit_pareto(&Vec::from_iter(tail.iter().map(|it| it - cutoff))));
    for (rank, weight) in tail.iter_mut().enumerate().filter(|_| shape.is_finite()) {
        let log_survival = (-(rank as f64 + 0.5) / count).ln_1p();
        *weight = (cutoff + scale * (-shape * log_survival).exp_m1() / shape).min(1.0);
    }
    if shape.is_nan() { f64::INFINITY } else { shape }
}

/// The shape and scale of a generalised Pareto distribution, by Zhang and Stephens (2009). The shape is then drawn
/// towards 0.5, as by ten more draws.
fn fit_pareto(sorted: &[f64]) -> (f64, f64) {
    let count = sorted.len() as f64;
    let shape_at = |rate: f64| {
        // One log serves several factors, unless their product overflows, or is too near 1 to keep its digits.
        let log_product = |some: &[f64]| match some.iter().map(|excess| 1.0 - rate * excess).product::<f64>().ln() {
            log if (1e-4..700.0).contains(&log.abs()) => log,
            _ => some.iter().map(|excess| (-rate * excess).ln_1p()).sum(),
        };
        sorted.chunks(16).map(log_product).sum::<f64>() / count
    };
    let (points, quartile) = (30 + count.sqrt() as usize, sorted[(count / 4.0 + 0.5) as usize - 1]);
    let grid = Vec::from_iter((0..points).map(|j| {
        let rate =
            sorted[sorted.len() - 1].recip() + (1.0 - (points as f64 / (j as f64 + 0.5)).sqrt()) / (3.0 * quartile);
        let shape = shape_at(rate);
        (rate, count * ((-rate / shape).ln() - shape - 1.0))
    }));
    let best = grid.iter().fold(f64::NEG_INFINITY, |best, point| best.max(point.1));
    let weighted = |of: fn(f64) -> f64| grid.iter().map(|&(rate, fit)| of(rate) * (fit - best).exp()).sum::<f64>();
    let rate = weighted(|rate| rate) / weighted(|_| 1.0);
    let shape = shape_at(rate);
    ((count * shape + 5.0) / (count + 10.0), -shape / rate)
}
