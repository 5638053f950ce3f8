//! Tunes the step size towards a mean acceptance probability, by stochastic approximation on its logarithm.

pub(crate) struct StepSearch {
    target: f64,
    log_step: f64,
    /// Grows each time that the acceptance crosses its target (Kesten 1958), so a search far from it stays bold.
    crossings: f64,
    was_high: bool,
    /// A mean of the log steps, in which later ones weigh more.
    average: f64,
    count: f64,
}

impl StepSearch {
    pub fn new(step_size: f64, target: f64) -> Self {
        let log_step = step_size.ln();
        Self { target, log_step, crossings: 0.0, was_high: true, average: log_step, count: 0.0 }
    }

    /// Returns the step size to try next.
    pub fn observe(&mut self, acceptance: f64) -> f64 {
        let is_high = acceptance > self.target;
        self.crossings += f64::from(is_high != self.was_high);
        self.was_high = is_high;
        let gain = 0.25 / (1.0 - self.target).max(0.02) / (1.0 + 0.5 * self.crossings).powf(0.75);
        // The bounds keep the step size positive and finite.
        self.log_step = (self.log_step + (gain * (acceptance - self.target)).max(-1.0)).clamp(-300.0, 300.0);
        self.count += 1.0;
        self.average += (self.log_step - self.average) * 2.0 / (self.count + 1.0);
        self.log_step.exp()
    }

    pub fn best(&self) -> f64 {
        self.average.exp()
    }
}

/// Gives the steps that are near the median their geometric mean. A chain in another mode keeps its own.
pub(crate) fn pool(steps: &mut [f64]) {
    let middle = median(steps.iter().copied());
    let is_near = |step: f64| (0.25..4.0).contains(&(step / middle));
    let logs: Vec<f64> = steps.iter().filter(|&&step| is_near(step)).map(|step| step.ln()).collect();
    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    steps.iter_mut().filter(|step| is_near(**step)).for_each(|step| *step = mean);
}

/// The upper median of at least one value.
pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
