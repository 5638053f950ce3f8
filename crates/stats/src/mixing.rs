//! How well chains mix: split R-hat, effective sample size and E-BFMI.

use rayon::prelude::*;
use realfft::RealFftPlanner;

use crate::sums::{mean, sum_pairs, variance};

/// Up to this lag, direct sums cost less than a Fourier transform, which gives all lags at once.
const DIRECT_LAGS: usize = 32;

/// The estimated Bayesian fraction of missing information (E-BFMI) of one chain's energies.
pub fn energy_fraction(energies: &[f64]) -> f64 {
    let later = energies.get(1..).unwrap_or_default();
    let jumps = sum_pairs(energies, later, |before, after| (after - before) * (after - before));
    jumps / later.len() as f64 / variance(energies, mean(energies))
}

/// The effective sample size of the mean of each chosen column, where each chain is a row-major table.
pub fn effective_draws(chains: &[Vec<f64>], width: usize, columns: &[usize]) -> Vec<f64> {
    let shape = Shape { chains: chains.len(), draws: chains[0].len() / width };
    let of_column = |mixing: &mut Mixing, &column: &usize| {
        let series = Vec::from_iter(chains.iter().flat_map(|chain| chain[column..].iter().step_by(width)).copied());
        let is_constant = series.iter().all(|value| (value - series[0]).abs() < 1e-15);
        if is_constant || shape.draws < 4 { shape.split_total() as f64 } else { mixing.ess(&series) }
    };
    columns.par_iter().map_init(|| Mixing::new(shape), of_column).collect()
}

/// Those of one chain, from lag 0.
pub fn autocorrelations(series: &[f64], lags: usize) -> Vec<f64> {
    let centre = mean(series);
    let at = |lag: usize| sum_pairs(series, &series[lag..], |a, b| (a - centre) * (b - centre));
    (0..lags.min(series.len())).map(|lag| at(lag) / at(0)).collect()
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub chains: usize,
    pub draws: usize,
}

impl Shape {
    /// The number of draws in all half chains. Splitting an odd chain leaves out its middle draw.
    pub fn split_total(self) -> usize {
        self.chains * (self.draws / 2) * 2
    }

    fn halves(self, series: &[f64]) -> impl Iterator<Item = &[f64]> {
        series
            .chunks_exact(self.draws)
            .flat_map(move |chain| [&chain[..self.draws / 2], &chain[self.draws.div_ceil(2)..]])
    }
}

/// Working space for series of one shape, given chain after chain.
pub(crate) struct Mixing {
    shape: Shape,
    means: Vec<f64>,
    /// The half chains, each less its mean.
    centred: Vec<f64>,
    /// The mean autocovariance of the half chains at each lag, once a transform has been needed.
    autocovariances: Vec<f64>,
    planner: RealFftPlanner<f64>,
}

impl Mixing {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            means: Vec::new(),
            centred: Vec::new(),
            autocovariances: Vec::new(),
            planner: RealFftPlanner::new(),
        }
    }

    pub fn rhat(&mut self, series: &[f64]) -> f64 {
        let (within, pooled) = self.centre(series);
        (pooled / within).sqrt()
    }

    /// Sums pairs of autocorrelations for as long as they are positive, by Geyer's initial monotone sequence.
    pub fn ess(&mut self, series: &[f64]) -> f64 {
        let (length, total) = (self.shape.draws / 2, self.shape.split_total() as f64);
        let (within, pooled) = self.centre(series);
        if pooled == 0.0 {
            return total;
        } else if !pooled.is_finite() {
            return f64::NAN;
        }
        let mut correlation = |lag| 1.0 - (within - self.autocovariance(lag)) / pooled;
        let (mut even, mut pair) = (1.0, 1.0 + correlation(1));
        let (mut sum, mut ceiling, mut lag) = (0.0, f64::INFINITY, 2);
        while lag + 2 < length && pair > 0.0 {
            ceiling = pair.min(ceiling);
            sum += ceiling;
            even = correlation(lag);
            pair = even + correlation(lag + 1);
            lag += 2;
        }
        // The last even lag steadies the estimate for antithetic chains.
        let time = 2.0 * sum - 1.0 + if even > 0.0 || pair >= 0.0 { even } else { 0.0 };
        total / time.max(1.0 / total.log10())
    }

    /// Loads a series, and returns its variance within half chains and its variance over all of them.
    fn centre(&mut self, series: &[f64]) -> (f64, f64) {
        self.means.clear();
        self.centred.clear();
        self.autocovariances.clear();
        for half in self.shape.halves(series) {
            let mean = mean(half);
            self.means.push(mean);
            self.centred.extend(half.iter().map(|value| value - mean));
        }
        let (length, spread) = ((self.shape.draws / 2) as f64, self.autocovariance(0));
        (spread * length / (length - 1.0), spread + variance(&self.means, mean(&self.means)))
    }

    fn autocovariance(&mut self, lag: usize) -> f64 {
        if lag < DIRECT_LAGS {
            let halves = self.centred.chunks_exact(self.shape.draws / 2);
            let products: f64 = halves.map(|half| sum_pairs(half, &half[lag..], |a, b| a * b)).sum();
            return products / self.centred.len() as f64;
        }
        if self.autocovariances.is_empty() {
            self.transform();
        }
        self.autocovariances[lag]
    }

    /// The autocovariances are the inverse transform of the summed power spectra.
    fn transform(&mut self) {
        let length = self.shape.draws / 2;
        let size = (2 * length).next_power_of_two();
        let (forward, inverse) = (self.planner.plan_fft_forward(size), self.planner.plan_fft_inverse(size));
        let (mut spectrum, mut power) = (forward.make_output_vec(), forward.make_output_vec());
        let mut scratch = forward.make_scratch_vec();
        let scale = 1.0 / (size as f64 * self.centred.len() as f64);
        let signal = &mut self.autocovariances;
        for half in self.centred.chunks_exact(length) {
            signal.clear();
            signal.extend(half);
            signal.resize(size, 0.0);
            forward.process_with_scratch(signal, &mut spectrum, &mut scratch).expect("the buffers fit the plan");
            power.iter_mut().zip(&spectrum).for_each(|(power, term)| power.re += term.norm_sqr() * scale);
        }
        inverse.process(&mut power, signal).expect("a power spectrum is real");
    }
}
