//! The Runge-Kutta pair of orders 5 and 4 by Dormand and Prince, with its interpolant of order 4.
//!
//! Steps are chosen by the rules of Stan's `ode_rk45`, so even at a loose tolerance the two give the same answer.

use std::array::from_fn;

use fearless_simd::Simd;

use super::coupled::{RATES, STATE, TRIAL, Term};
use super::{Run, power};
use crate::{Failure, Method, Stopped};

pub const FIRST_STEP: f64 = 0.1;

/// The registers of the stages' rates follow [`RATES`].
const LAST_STAGE: usize = RATES + 6;

const NODES: [f64; 6] = [0.2, 0.3, 0.8, 8.0 / 9.0, 1.0, 1.0];

/// The last row gives the new state, so its rates start the next step.
const STAGES: [[f64; 7]; 6] = [
    [0.2, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    [3.0 / 40.0, 9.0 / 40.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    [44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0, 0.0, 0.0, 0.0, 0.0],
    [19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0, 0.0, 0.0, 0.0],
    [9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0, 0.0, 0.0],
    [35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0, 0.0],
];

const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

/// What the interpolant adds to the cubic through the ends of the step.
const QUARTIC: [f64; 7] = [
    -12715105075.0 / 11282082432.0,
    0.0,
    87487479700.0 / 32700410799.0,
    -10690763975.0 / 1880347072.0,
    701980252875.0 / 199316789632.0,
    -1453857185.0 / 822651844.0,
    69997945.0 / 29380423.0,
];

/// Stiffness is tested once in so many steps, and believed once it is so many tests ahead.
const STEPS_PER_TEST: u32 = 4;
const STIFF_TESTS: u32 = 3;

pub enum Ending {
    Finished,
    /// The state and its rates are in their registers.
    Stiff,
}

impl Run<'_, '_> {
    #[inline(always)]
    pub(super) fn explicit<S: Simd>(&mut self, simd: S, method: Method) -> Result<Ending, Failure> {
        let (mut taken, mut suspicion) = (0u32, 0u32);
        while self.reached < self.times.len() {
            let goal = if method == Method::RungeKuttaWithStops { self.reached } else { self.times.len() - 1 };
            let end = self.next_time(self.times[goal])?;
            let step = end - self.time;
            let error = match self.attempt(simd, end) {
                Ok(error) => error,
                // An unstable step may have left the domain of the system.
                Err(Stopped) if method == Method::Stiff => return Ok(Ending::Stiff),
                Err(Stopped) => return Err(Failure::Stopped),
            };
            if error > 1.0 {
                // Rounding may have made the step longer than was asked.
                self.step = step.min(self.step) * (0.9 * error.powf(-1.0 / 3.0)).max(0.2);
                continue;
            }
            self.steps += 1.0;
            while let Some(time) = self.due(end) {
                self.record(simd, &weighted(step, interpolant((time - self.time) / step)));
            }
            taken = taken.wrapping_add(1);
            if method == Method::Stiff && taken % STEPS_PER_TEST == 0 {
                suspicion = if self.seems_stiff(simd) { suspicion + 1 } else { suspicion.saturating_sub(1) };
            }
            self.coupled.combine(simd, STATE, &[(TRIAL, 1.0)]);
            self.coupled.combine(simd, RATES, &[(LAST_STAGE, 1.0)]);
            self.time = end;
            if error < 0.5 {
                self.step = self.step.max(step * 0.9 * error.powf(-0.2).min(5.0));
            }
            if suspicion == STIFF_TESTS {
                return Ok(Ending::Stiff);
            }
        }
        Ok(Ending::Finished)
    }

    /// Gives the error of a step, in units of the tolerance.
    #[inline(always)]
    fn attempt<S: Simd>(&mut self, simd: S, end: f64) -> Result<f64, Stopped> {
        let step = end - self.time;
        for (stage, node) in NODES.into_iter().enumerate() {
            let terms = weighted(step, STAGES[stage]);
            match stage {
                // Sums of a known length are unrolled.
                0 => self.coupled.combine(simd, TRIAL, &terms[..2]),
                1 => self.coupled.combine(simd, TRIAL, &terms[..3]),
                2 => self.coupled.combine(simd, TRIAL, &terms[..4]),
                3 => self.coupled.combine(simd, TRIAL, &terms[..5]),
                4 => self.coupled.combine(simd, TRIAL, &terms[..6]),
                _ => self.coupled.combine(simd, TRIAL, &terms[..7]),
            }
            let time = if node == 1.0 { end } else { self.time + node * step };
            self.coupled.rates(simd, time, TRIAL, RATES + 1 + stage, false)?;
        }
        Ok(self.coupled.norm(simd, step, &weighted(step, ERROR)[1..]))
    }

    /// The last two stages share their time, so they show the step times the fastest rate of decay. If that rate had to
    /// be followed accurately, the product would be small, and the more so the tighter the tolerance.
    #[inline(always)]
    fn seems_stiff<S: Simd>(&self, simd: S) -> bool {
        let rates = self.coupled.norm(simd, 0.0, &[(LAST_STAGE, 1.0), (LAST_STAGE - 1, -1.0)]);
        let states = self.coupled.norm(simd, 0.0, &weighted(1.0, from_fn(|i| STAGES[5][i] - STAGES[4][i]))[1..]);
        rates > states * (9.0 * power(self.coupled.tolerances[0], 0.2)).min(1.0)
    }
}

/// The state plus a step of the stages' rates.
#[inline(always)]
fn weighted(step: f64, weights: [f64; 7]) -> [Term; 8] {
    from_fn(|register| (register, if register == STATE { 1.0 } else { step * weights[register - RATES] }))
}

/// The weights of the stages for a fraction of a step.
#[inline(always)]
fn interpolant(fraction: f64) -> [f64; 7] {
    from_fn(|stage| {
        let (whole, first, last) = (STAGES[5][stage], f64::from(stage == 0), f64::from(stage == 6));
        let bend = first - whole + fraction * (2.0 * whole - first - last + (1.0 - fraction) * QUARTIC[stage]);
        fraction * (whole + (1.0 - fraction) * bend)
    })
}
