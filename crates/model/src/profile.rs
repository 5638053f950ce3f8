//! Where the time of a gradient goes, and what the specialiser made of each statement.

use std::time::{Duration, Instant};

use ppl_grammar::Span;
use ppl_infer::Density;
use ppl_ir::plan::{Plan, Step};
pub use ppl_specialise::{Obstacle, Treatment};

use crate::{Error, Model};

pub struct Profile {
    /// For one gradient.
    pub seconds: f64,
    /// In the order of the source.
    pub statements: Vec<StatementProfile>,
    /// The share of the time in straight-line code and copying, which all statements have in common.
    pub common_share: f64,
    /// Set if the whole model runs as written. There are then no statements.
    pub obstacle: Option<Obstacle>,
}

pub struct StatementProfile {
    pub span: Span,
    pub treatment: Treatment,
    /// Its share of the time, forward and reverse.
    pub share: f64,
}

impl Model {
    /// Evaluates the gradient at `position` for about twice `duration`.
    pub fn profile(&self, position: &[f64], duration: Duration) -> Result<Profile, Error> {
        let (mut evaluator, mut gradient) = (self.evaluator(), vec![0.0; position.len()]);
        if !evaluator.evaluate(position, &mut gradient)?.is_finite() {
            return Err(self.explain(position));
        }
        let (start, mut runs) = (Instant::now(), 0u32);
        while runs == 0 || start.elapsed() < duration {
            (0..=runs / 4).try_for_each(|_| evaluator.evaluate(position, &mut gradient).map(drop))?;
            runs += runs / 4 + 1;
        }
        let total = start.elapsed().as_secs_f64();
        let mut profile =
            Profile { seconds: total / f64::from(runs), statements: Vec::new(), common_share: 1.0, obstacle: None };
        let native = match self.engine.specialised() {
            Ok(native) => native,
            Err(obstacle) => return Ok(Profile { obstacle, ..profile }),
        };
        let mut timed = native.timed().instance();
        (0..runs).for_each(|_| _ = timed.evaluate(position, &mut gradient));
        let laps: Vec<f64> = timed.laps().iter().map(Duration::as_secs_f64).collect();
        let total = total.max(laps.iter().sum());
        let parts: Vec<_> = native
            .plan()
            .steps
            .iter()
            .zip(laps)
            .flat_map(|(step, lap)| parts(native.plan(), step, lap / total))
            .collect();
        for &(span, treatment) in &self.engine.treatments {
            let share = parts.iter().filter(|part| part.0 == span).fold(0.0, |share, part| share + part.1);
            profile.common_share = (profile.common_share - share).max(0.0);
            profile.statements.push(StatementProfile {
                span: Span { start: span.start, end: span.end },
                treatment,
                share,
            });
        }
        Ok(profile)
    }
}

/// Divides a step's share among its statements. The kernels of a recurrence are timed together, so their counted
/// costs divide it.
fn parts(plan: &Plan, step: &Step, share: f64) -> Vec<(ppl_ir::Span, f64)> {
    let kernels =
        step.kernels().iter().filter(|kernel| !kernel.is_scalar()).map(|kernel| (kernel.span, kernel.cost(&plan.data)));
    let costs: Vec<_> = kernels.chain(step.opaques().iter().map(|opaque| (opaque.span, opaque.cost()))).collect();
    let total: f64 = costs.iter().map(|part| part.1).sum();
    costs.into_iter().map(|(span, cost)| (span, share * cost / total)).collect()
}
