//! Initial value problems. The slopes of the state in the inputs, its *sensitivities*, obey `S' = J S + df/dp`.
//! They take the same steps as the state, and are held to the same tolerances.

mod coupled;
mod explicit;
mod implicit;

use fearless_simd::{Level, Simd, dispatch};

use crate::failure::{finite, positive};
use crate::system::{Caller, refill};
use crate::{Failure, HEADER, Method, Problem, Slopes};
use coupled::{Coupled, Element, RATES, SCRATCH, STATE, Term};
use explicit::Ending;

#[derive(Default)]
pub struct Memory {
    elements: Vec<Element>,
    matrices: implicit::Matrices,
}

pub fn integrate<'c>(
    problem: &Problem,
    varies: &dyn Fn(usize) -> bool,
    caller: Caller<'c>,
    memory: &'c mut Memory,
    results: &mut [f64],
    slopes: &mut Slopes,
) -> Result<(), Failure> {
    check(problem)?;
    let (first_time, first_of_state) = (problem.first_time(), slopes.columns.len());
    slopes.columns.extend((HEADER..=first_time).filter(|&input| varies(input)));
    refill(&mut slopes.matrix, results.len() * slopes.columns.len(), 0.0);
    let [relative, absolute, most_steps] = problem.controls;
    let mut coupled = Coupled::new(caller, &mut memory.elements, slopes.columns.len(), [relative, absolute]);
    let (time, times) = (problem.times[0], &problem.times[1..]);
    problem.state.iter().enumerate().for_each(|(equation, &value)| *coupled.lane(STATE, equation, 0) = value);
    for (column, &input) in slopes.columns.iter().enumerate().skip(first_of_state) {
        if input < first_time {
            *coupled.lane(STATE, input - HEADER, 1 + column) = 1.0;
            continue;
        }
        // A later start is like a start further back along the path.
        coupled.caller.at.inputs[0] = time;
        coupled.caller.evaluate(false)?;
        for equation in 0..problem.state.len() {
            *coupled.lane(STATE, equation, 1 + column) = -coupled.caller.at.outputs[equation];
        }
    }

    let (method, matrices) = (problem.method, &mut memory.matrices);
    let mut run = Run { coupled, time, step: 0.0, times, reached: 0, steps: 0.0, most_steps, results, slopes };
    dispatch!(Level::new(), simd => run.finish(simd, method, matrices))?;

    let Run { coupled: Coupled { mut caller, .. }, results, slopes, .. } = run;
    for (number, state) in results.chunks_exact(problem.state.len()).enumerate() {
        let input = first_time + 1 + number;
        if varies(input) {
            caller.at.inputs[0] = times[number];
            caller.at.set_state(state);
            caller.evaluate(false)?;
            let rates = caller.at.values().iter().zip(number * state.len()..);
            slopes.others.extend(rates.map(|(&rate, result)| (result, input, rate)));
        }
    }
    Ok(())
}

fn check(problem: &Problem) -> Result<(), Failure> {
    let [relative, absolute, most_steps] = problem.controls;
    if problem.state.is_empty() {
        return Err(Failure::Empty("element in its initial state"));
    }
    let [start, first, ..] = *problem.times else { return Err(Failure::Empty("time")) };
    finite("each element of its initial state", problem.state)?;
    finite("its initial time", &[start])?;
    finite("each of its times", problem.times)?;
    if start >= first {
        return Err(Failure::LateStart(start, first));
    }
    if let Some(pair) = problem.times.windows(2).find(|pair| pair[0] > pair[1]) {
        return Err(Failure::Unordered(pair[0], pair[1]));
    }
    positive("its relative tolerance", relative)?;
    positive("its absolute tolerance", absolute)?;
    positive("its limit on steps", most_steps)
}

/// An integration under way.
struct Run<'a, 'c> {
    coupled: Coupled<'c>,
    time: f64,
    /// The length of the next step.
    step: f64,
    times: &'a [f64],
    /// How many of the times are past, and how many steps it has taken since the last.
    reached: usize,
    steps: f64,
    most_steps: f64,
    results: &'a mut [f64],
    slopes: &'a mut Slopes,
}

impl Run<'_, '_> {
    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S, method: Method, matrices: &mut implicit::Matrices) -> Result<(), Failure> {
        self.coupled.rates(simd, self.time, STATE, RATES, false)?;
        self.coupled.forgive_zero_times_infinity();
        let [size, speed] =
            [self.coupled.norm(simd, 0.0, &[(STATE, 1.0)]), self.coupled.norm(simd, 0.0, &[(RATES, 1.0)])];
        if !speed.is_finite() {
            return Err(Failure::NotFinite("the initial state"));
        }
        // How long the state would take to change by its own size.
        let relative = self.coupled.tolerances[0];
        let span = (size.max(1.0 / relative) / speed).min(self.times[0] - self.time);
        self.step = if method == Method::Stiff { span * power(relative.min(1e-3), 0.2) } else { explicit::FIRST_STEP };
        match self.explicit(simd, method)? {
            Ending::Finished => Ok(()),
            Ending::Stiff => self.implicit(simd, matrices),
        }
    }

    /// Where the next step ends, if it is not to pass `goal`.
    #[inline(always)]
    fn next_time(&self, goal: f64) -> Result<f64, Failure> {
        if self.steps >= self.most_steps {
            let (steps, reached, goal) = (self.most_steps, self.time, self.times[self.reached]);
            return Err(Failure::TooManySteps { steps, reached, goal });
        }
        match self.time + self.step {
            end if end + 0.01 * self.step >= goal => Ok(goal),
            end if self.step > f64::EPSILON * self.time.abs() + f64::MIN_POSITIVE => Ok(end),
            _ => Err(Failure::Stuck(self.time)),
        }
    }

    /// The next time that needs a result, if it is no later than `end`.
    #[inline(always)]
    fn due(&self, end: f64) -> Option<f64> {
        self.times.get(self.reached).copied().filter(|&time| time <= end)
    }

    /// Takes this sum as the state at the next time.
    #[inline(always)]
    fn record<S: Simd>(&mut self, simd: S, terms: &[Term]) {
        self.coupled.combine(simd, SCRATCH, terms);
        let (size, width) = (self.coupled.caller.at.equations, self.slopes.columns.len());
        for (equation, result) in (self.reached * size..).take(size).enumerate() {
            self.results[result] = *self.coupled.lane(SCRATCH, equation, 0);
            for (column, slope) in self.slopes.matrix[result * width..][..width].iter_mut().enumerate() {
                *slope = *self.coupled.lane(SCRATCH, equation, 1 + column);
            }
        }
        (self.reached, self.steps) = (self.reached + 1, 0.0);
    }
}

/// `base^exponent` to within a tenth, for an exponent of at most 1/2 in size. That is enough to choose a step.
/// The bits of a positive real are nearly its logarithm.
#[inline(always)]
fn power(base: f64, exponent: f64) -> f64 {
    let one = 1f64.to_bits() as i64;
    f64::from_bits((one + ((base.abs().to_bits() as i64 - one) as f64 * exponent) as i64) as u64)
}
