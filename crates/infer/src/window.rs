//! What the chains saw in one stretch of warmup.

use ppl_stats::{Interval, IntervalKind, summarise};

use crate::hamiltonian::State;

pub(crate) struct Window {
    pub dimension: usize,
    /// Transitions per chain.
    pub length: usize,
    /// Transitions per row.
    pub stride: usize,
    /// One for each chain, all with the same number of rows.
    pub traces: Vec<Trace>,
}

/// One chain's draws, row after row.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
    pub leapfrogs: u64,
    pub divergences: usize,
}

/// The mean and variance of each column of a table.
pub(crate) struct Moments {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
}

/// The autocorrelation time of the slowest coordinate, in transitions.
pub(crate) struct Slowness {
    pub within_chains: f64,
    /// Counts disagreement between chains too.
    pub overall: f64,
}

impl Window {
    /// In each trace.
    pub fn rows(&self) -> usize {
        self.traces[0].log_densities.len()
    }

    /// Per transition.
    pub fn mean_leapfrogs(&self) -> f64 {
        self.traces.iter().map(|trace| trace.leapfrogs).sum::<u64>() as f64 / (self.length * self.traces.len()) as f64
    }

    /// The moments within chains, averaged over them, and the variance of their means.
    pub fn moments(&self, table: impl Fn(&Trace) -> &[f64]) -> (Moments, Vec<f64>) {
        let each: Vec<_> = self.traces.iter().map(|trace| Moments::of(table(trace), self.dimension)).collect();
        let means: Vec<f64> = each.iter().flat_map(|moments| &moments.means).copied().collect();
        let variances: Vec<f64> = each.iter().flat_map(|moments| &moments.variances).copied().collect();
        let between = Moments::of(&means, self.dimension);
        (Moments { means: between.means, variances: Moments::of(&variances, self.dimension).means }, between.variances)
    }

    /// Windows are too short to sum autocorrelations, so this fits an exponential decay to the clear ones.
    pub fn slowness(&self) -> Slowness {
        let (within, between) = self.moments(|trace| &trace.positions);
        let overall: Vec<f64> = within.variances.iter().zip(&between).map(|(a, b)| a + b).collect();
        let mut times = [1f64; 2];
        for lag in [1, 4, 16].into_iter().filter(|&lag| lag == 1 || 8 * lag <= self.rows()) {
            let pairs = (self.traces.len() * (self.rows() - lag)) as f64;
            let mut jumps = vec![0.0; self.dimension];
            for trace in &self.traces {
                let rows = trace.positions.chunks_exact(self.dimension);
                for (before, after) in rows.clone().zip(rows.skip(lag)) {
                    jumps.iter_mut().zip(before.iter().zip(after)).for_each(|(sum, (a, b))| *sum += (a - b) * (a - b));
                }
            }
            let noise = 0.1 + (2.0 * (2.0 * self.dimension as f64).ln() * lag as f64 / pairs).sqrt();
            for (time, variances) in times.iter_mut().zip([&within.variances, &overall]) {
                let shares = jumps.iter().zip(variances).map(|(jumps, variance)| jumps / (2.0 * pairs * variance));
                // A coordinate that never moved gives NaN, and counts as slowest.
                let correlation = 1.0 - shares.fold(1.0, |least, share| share.max(1e-9).min(least));
                if correlation > noise.min(0.9) {
                    let decay = correlation.powf(1.0 / (lag * self.stride) as f64);
                    *time = time.max((1.0 + decay) / (1.0 - decay));
                }
            }
        }
        Slowness { within_chains: times[0], overall: times[1] }
    }

    /// The longest autocorrelation time by bulk or tail ESS, which also sees rare, long excursions.
    pub fn rank_slowness(&self) -> f64 {
        let tables: Vec<_> = self.traces.iter().map(|trace| trace.positions.clone()).collect();
        let columns: Vec<usize> = (0..self.dimension).collect();
        let any_interval = Interval { kind: IntervalKind::EqualTailed, mass: 0.5 };
        let summaries = summarise(&tables, self.dimension, &columns, any_interval);
        let transitions = (self.rows() * self.stride * tables.len()) as f64;
        summaries.iter().map(|summary| transitions / summary.ess_bulk.min(summary.ess_tail)).fold(1.0, f64::max)
    }
}

impl Trace {
    pub fn with_capacity(rows: usize, dimension: usize) -> Self {
        let [positions, gradients, log_densities] = [rows * dimension, rows * dimension, rows].map(Vec::with_capacity);
        Self { positions, gradients, log_densities, ..Self::default() }
    }

    pub fn push(&mut self, state: &State) {
        self.positions.extend_from_slice(state.position());
        self.gradients.extend_from_slice(state.gradient());
        self.log_densities.push(state.log_density);
    }
}

impl Moments {
    pub fn of(table: &[f64], width: usize) -> Self {
        let share = width as f64 / table.len() as f64;
        // Summing differences from the first row keeps the variance of a constant at exactly zero.
        let first = &table[..width];
        let (mut means, mut variances) = (vec![0.0; width], vec![0.0; width]);
        for row in table.chunks_exact(width) {
            for ((sum, squares), (value, first)) in means.iter_mut().zip(&mut variances).zip(row.iter().zip(first)) {
                *sum += value - first;
                *squares += (value - first) * (value - first);
            }
        }
        for ((mean, variance), first) in means.iter_mut().zip(&mut variances).zip(first) {
            let shift = *mean * share;
            (*mean, *variance) = (first + shift, (*variance * share - shift * shift).max(0.0));
        }
        Self { means, variances }
    }
}
