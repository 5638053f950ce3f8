//! Adaptive quadrature of a positive function with one peak, given by its log, so that nothing underflows.
//!
//! The Clenshaw-Curtis rules include the ends of a panel. However narrow the peak is, the panels beside it therefore see
//! the highest value so far and are split.

use std::f64::consts::PI;
use std::sync::LazyLock;

use super::dual::Dual;

/// Between a rule and that of half its order. The finer rule is then right to about rounding.
const TOLERANCE: f64 = 1e-9;
const MOST_PANELS: usize = 200;
const ORDER: usize = 32;

/// The log of the integral from 0 to 1. The integrand is zero where `log` is NaN.
pub fn log_over_unit<const N: usize>(log: &dyn Fn(f64) -> Dual<N>) -> Dual<N> {
    let mut panels = vec![Panel::new(log, 0.0, 1.0)];
    loop {
        let total = panels.iter().fold(Dual::LOG_ZERO, |total, panel| total.log_add(panel.log));
        let worst = (0..panels.len()).max_by(|&i, &j| panels[i].log_error.total_cmp(&panels[j].log_error)).unwrap_or(0);
        let Panel { from, to, log_error, .. } = panels[worst];
        // A large log is itself rounded.
        let tolerance = TOLERANCE.max(4.0 * f64::EPSILON * total.value.abs()).min(0.01);
        if log_error <= total.value + tolerance.ln() || panels.len() == MOST_PANELS {
            return total;
        }
        let middle = 0.5 * (from + to);
        panels[worst] = Panel::new(log, from, middle);
        panels.push(Panel::new(log, middle, to));
    }
}

/// The same from 0 to infinity. It is quickest if the integrand falls over about `scale`.
pub fn log_over_half_line<const N: usize>(scale: f64, log: &dyn Fn(f64) -> Dual<N>) -> Dual<N> {
    let mapped = |t: f64| if t == 0.0 { Dual::LOG_ZERO } else { log(scale * (1.0 - t) / t) - 2.0 * t.ln() };
    log_over_unit(&mapped) + scale.ln()
}

#[derive(Clone, Copy)]
struct Panel<const N: usize> {
    from: f64,
    to: f64,
    log: Dual<N>,
    log_error: f64,
}

impl<const N: usize> Panel<N> {
    /// Tries every other node first.
    fn new(log: &dyn Fn(f64) -> Dual<N>, from: f64, to: f64) -> Self {
        let Rules { nodes, weights } = &*RULES;
        let mut panel = Self { from, to, log: Dual::LOG_ZERO, log_error: f64::NEG_INFINITY };
        let mut logs = [Dual::LOG_ZERO; ORDER + 1];
        for (rule, first_new) in [(1, 0), (2, 1)] {
            for j in (first_new..=ORDER).step_by(2) {
                logs[j] = log(from + (to - from) * nodes[j]);
            }
            let top = logs.iter().fold(f64::NEG_INFINITY, |top, log| top.max(log.value));
            let (mut fine, mut coarse) = (Dual::from(0.0), 0.0);
            for (j, log) in logs.iter().enumerate() {
                let height = (log.value - top).exp();
                if height > 0.0 {
                    fine = fine + log.chain((height, [height])) * weights[rule][j];
                    coarse += height * weights[rule - 1][j];
                }
            }
            let (error, log_unit) = ((fine.value - coarse).abs(), top + (to - from).ln());
            if fine.value > 0.0 {
                (panel.log, panel.log_error) = (fine.ln() + log_unit, error.ln() + log_unit);
            }
            if error <= TOLERANCE * fine.value {
                break;
            }
        }
        panel
    }
}

/// The nested rules of orders 8, 16 and 32 on [0, 1]. A node that a rule lacks has the weight zero.
struct Rules {
    nodes: [f64; ORDER + 1],
    weights: [[f64; ORDER + 1]; 3],
}

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let angle = |j: usize| PI * j as f64 / ORDER as f64;
    let weight = |order: usize, j: usize| {
        let halved_if = |is_end: bool| if is_end { 0.5 } else { 1.0 };
        let wave = |k: usize| 2.0 * halved_if(2 * k == order) * angle(2 * k * j).cos() / (4 * k * k - 1) as f64;
        halved_if(j == 0 || j == ORDER) * (1.0 - (1..=order / 2).map(wave).sum::<f64>()) / order as f64
    };
    Rules {
        nodes: std::array::from_fn(|j| (0.5 * angle(j)).sin().powi(2)),
        weights: [ORDER / 4, ORDER / 2, ORDER]
            .map(|order| std::array::from_fn(|j| if j % (ORDER / order) == 0 { weight(order, j) } else { 0.0 })),
    }
});
