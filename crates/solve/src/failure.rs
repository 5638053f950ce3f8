//! Why a solver gave no answer.

use crate::Stopped;

/// Each message follows the name of the solver. What follows a line break is advice.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("was stopped by its function")]
    Stopped,
    #[error("needs at least one {0}")]
    Empty(&'static str),
    #[error("needs {what} to be {rule}, but it is {value}")]
    Input { what: &'static str, rule: &'static str, value: f64 },
    #[error("needs its times in order, but {1} follows {0}")]
    Unordered(f64, f64),
    #[error("needs its initial time, {0}, to be before its first time, {1}")]
    LateStart(f64, f64),
    #[error("needs limits that are in order and not the same infinity, but they are {0} and {1}")]
    Limits(f64, f64),
    #[error("found its function or a slope of it not finite at {0}")]
    NotFinite(&'static str),
    #[error(
        "took its limit of {steps} steps and reached only time {reached} on the way to {goal}\n\
         allow more steps, or use `ode_bdf` if the equations are stiff"
    )]
    TooManySteps { steps: f64, reached: f64, goal: f64 },
    #[error("cannot get past time {0}, however short its step\ndoes the solution become infinite or NaN there?")]
    Stuck(f64),
    #[error("took its limit of {steps} steps, and the norm of its function is still {norm:.1e}")]
    RootTooFar { steps: f64, norm: f64 },
    #[error("found no root: the norm of its function stays at {norm:.1e}, above {tolerance:e}\ntry another guess")]
    NoRoot { norm: f64, tolerance: f64 },
    #[error("found its integrand or a slope of it not finite at {0}")]
    Singular(f64),
    #[error(
        "did not converge: its relative error is {error:.1e}, above {tolerance:.1e}\n\
         split the integral at kinks and peaks, and use `xc` near a singular limit"
    )]
    NoConvergence { error: f64, tolerance: f64 },
}

impl Failure {
    /// Whether it stops the run. Any other rejects the point.
    pub fn is_fatal(self) -> bool {
        matches!(self, Failure::Empty(_))
    }
}

impl From<Stopped> for Failure {
    fn from(_: Stopped) -> Self {
        Failure::Stopped
    }
}

pub fn finite(what: &'static str, values: &[f64]) -> Result<(), Failure> {
    values.iter().try_for_each(|&value| require(value.is_finite(), what, "finite", value))
}

pub fn positive(what: &'static str, value: f64) -> Result<(), Failure> {
    require(value > 0.0 && value.is_finite(), what, "positive and finite", value)
}

pub fn non_negative(what: &'static str, value: f64) -> Result<(), Failure> {
    require(value >= 0.0, what, "at least 0", value)
}

fn require(holds: bool, what: &'static str, rule: &'static str, value: f64) -> Result<(), Failure> {
    if holds { Ok(()) } else { Err(Failure::Input { what, rule, value }) }
}
