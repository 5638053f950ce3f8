//! Roots of systems of equations. By the implicit function theorem, their slopes are `-inverse(J) df/dp`.

use crate::failure::{finite, non_negative, positive};
use crate::system::{Caller, divide, refill};
use crate::{Failure, Method, Problem, Slopes};

/// How often one step may be halved.
const MOST_TRIALS: usize = 60;

#[derive(Default)]
pub struct Memory {
    residual: Vec<f64>,
    jacobian: Vec<f64>,
    /// Each of these is subtracted from the state.
    newton: Vec<f64>,
    descent: Vec<f64>,
    step: Vec<f64>,
}

pub fn solve(
    problem: &Problem,
    caller: &mut Caller,
    memory: &mut Memory,
    root: &mut [f64],
    slopes: &mut Slopes,
) -> Result<(), Failure> {
    let [step_tolerance, tolerance, most_steps] = problem.controls;
    if problem.state.is_empty() {
        return Err(Failure::Empty("element in its guess"));
    }
    finite("each element of its guess", problem.state)?;
    non_negative("its step tolerance", step_tolerance)?;
    non_negative("its function tolerance", tolerance)?;
    positive("its limit on steps", most_steps)?;
    root.copy_from_slice(problem.state);
    caller.evaluate(true)?;
    if !length(caller.at.values()).is_finite() {
        return Err(Failure::NotFinite("the guess"));
    }
    search(problem, caller, memory, root)?;
    let (size, width) = (root.len(), slopes.columns.len());
    if width > 0 {
        caller.at.set_state(root);
        caller.evaluate(true)?;
        caller.jacobian(0.0, &mut memory.jacobian)?;
        refill(&mut memory.step, size * width, 0.0);
        caller.at.for_each_slope(|equation, input, slope| {
            if let Some(column) = caller.at.columns[input].checked_sub(1) {
                memory.step[equation * width + column as usize] = -slope;
            }
        });
        divide(size, &memory.jacobian, &memory.step, &mut slopes.matrix);
    }
    Ok(())
}

/// Goes on while steps help, even within the tolerance: the last are cheap, and leave the root smooth in the arguments.
fn search(problem: &Problem, caller: &mut Caller, memory: &mut Memory, state: &mut [f64]) -> Result<(), Failure> {
    let [step_tolerance, tolerance, most_steps] = problem.controls;
    let precision = step_tolerance.clamp(1e-14, 1e-8);
    let scale = Some(length(state)).filter(|&scale| 0.0 < scale && scale < 1.0).unwrap_or(1.0);
    let (mut norm, mut radius, mut steps, mut is_settled) = (length(caller.at.values()), f64::INFINITY, 0.0, false);
    'search: while norm > 0.0 && steps < most_steps {
        memory.residual.clear();
        memory.residual.extend_from_slice(caller.at.values());
        caller.jacobian(scale * f64::EPSILON.sqrt(), &mut memory.jacobian)?;
        divide(state.len(), &memory.jacobian, &memory.residual, &mut memory.newton);
        is_settled = length(&memory.newton) <= precision * length(state);
        for trial in 1.. {
            let distance = memory.choose_step(problem.method, radius);
            if !(distance > 0.0 && distance.is_finite()) || trial > MOST_TRIALS {
                break 'search;
            }
            let inputs = &mut caller.at.inputs[caller.at.state.clone()];
            inputs.iter_mut().zip(&*state).zip(&memory.step).for_each(|((to, from), by)| *to = from - by);
            caller.evaluate(true)?;
            let (actual, predicted) = (length(caller.at.values()), memory.predicted_norm());
            let gain = (norm - actual) / (norm - predicted).abs();
            radius = if gain > 0.1 { radius.max(2.0 * distance * f64::from(gain > 0.5)) } else { 0.5 * distance };
            if gain > 1e-4 {
                norm = actual;
                break;
            } else if is_settled {
                break 'search;
            }
        }
        state.copy_from_slice(&caller.at.inputs[caller.at.state.clone()]);
        if memory.newton.iter().zip(&*state).all(|(step, value)| step.abs() <= precision * value.abs()) {
            break;
        }
        steps += 1.0;
    }
    match norm <= tolerance || is_settled && problem.method == Method::Newton {
        true => Ok(()),
        false if steps >= most_steps => Err(Failure::RootTooFar { steps, norm }),
        false => Err(Failure::NoRoot { norm, tolerance }),
    }
}

impl Memory {
    /// Sets a step no longer than `radius`, and gives its length.
    fn choose_step(&mut self, method: Method, radius: f64) -> f64 {
        let full = length(&self.newton);
        if full.is_finite() && (full <= radius || method == Method::Newton) {
            return shortened(&self.newton, radius, &mut self.step);
        }
        // The best point along the steepest descent of the norm.
        let size = self.residual.len();
        refill(&mut self.descent, size, 0.0);
        for (row, residual) in self.jacobian.chunks_exact(size).zip(&self.residual) {
            self.descent.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope * residual);
        }
        let curvature: f64 = self.jacobian.chunks_exact(size).map(|row| dot(row, &self.descent).powi(2)).sum();
        let stride = dot(&self.descent, &self.descent) / curvature;
        self.descent.iter_mut().for_each(|element| *element *= stride);
        let near = length(&self.descent);
        if !full.is_finite() || near >= radius {
            return shortened(&self.descent, radius, &mut self.step);
        }
        // From there towards Newton's step, as far as the radius.
        self.step.clear();
        self.step.extend(self.newton.iter().zip(&self.descent).map(|(far, near)| far - near));
        let (square, cross) = (dot(&self.step, &self.step), dot(&self.step, &self.descent));
        let room = (radius - near) * (radius + near);
        let fraction = room / (cross + (cross * cross + square * room).sqrt());
        self.step.iter_mut().zip(&self.descent).for_each(|(step, near)| *step = near + fraction * *step);
        radius
    }

    /// The norm after the step, if the system were linear.
    fn predicted_norm(&self) -> f64 {
        let rows = self.jacobian.chunks_exact(self.step.len()).zip(&self.residual);
        rows.map(|(row, residual)| (residual - dot(row, &self.step)).powi(2)).sum::<f64>().sqrt()
    }
}

fn shortened(direction: &[f64], radius: f64, step: &mut Vec<f64>) -> f64 {
    let full = length(direction);
    let fraction = (radius / full).min(1.0);
    step.clear();
    step.extend(direction.iter().map(|element| element * fraction));
    full * fraction
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn length(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}
