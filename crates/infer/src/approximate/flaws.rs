//! Finds the directions in which the top of a climb is not a smooth peak.
//!
//! At a smooth peak the whitened curvature is 1 every way, however short the step that measures it.

use faer::{Col, ColRef};

use super::MAX_DENSE;
use super::gaussian::{Gaussian, largest, values};
use super::optimum::{SPREAD, curvature, survey};
use super::workers::Workers;
use crate::lbfgs::Point;
use crate::{Density, Rng};

const MOST_FLAWS: usize = 100;
/// A coordinate takes part in a direction if it moves by this share of the one that moves most.
const INVOLVED: f64 = 0.03;
/// A fall in the log density that is less than this is none.
const LEVEL: f64 = 1e-3;
/// A coordinate is far out beyond this, where a log scale is under 1e-4.
pub const FAR: f64 = 9.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlawKind {
    /// The density rises without limit towards infinity, which may stand for the edge of a constraint.
    Unbounded,
    /// It rises that way too, but levels off.
    Infinite,
    /// Other points along it are just as high.
    Flat,
    /// The density has a corner or a wall there, or the climb stalled.
    Rough,
}

#[derive(Clone, Debug)]
pub struct Flaw {
    pub kind: FlawKind,
    /// Those that take part, the greatest first.
    pub coordinates: Vec<usize>,
}

pub(super) fn find<D: Density + Send>(
    workers: &mut Workers<D>,
    gaussian: &Gaussian,
    top: &Point,
    rng: &mut Rng,
) -> Result<Vec<Flaw>, D::Error> {
    let Gaussian { mean, root } = gaussian;
    let (dimension, gradient) = (mean.nrows(), ColRef::from_slice(&top.gradient));
    let pull = root.whiten_gradients(gradient.as_mat()).col(0).to_owned();
    let is_level = pull.norm_l2() < 0.05 * (1.0 + dimension as f64 / MAX_DENSE as f64);
    let fleeing =
        Vec::from_iter((0..dimension).filter(|&i| mean[i].abs() > FAR && gradient[i] * mean[i].signum() > 0.01));
    if !is_level && !fleeing.is_empty() {
        return Ok(vec![Flaw { kind: FlawKind::Unbounded, coordinates: fleeing }]);
    }
    let sds = root.conditional_sds();
    let flaw = |kind, direction: &Col<f64>| {
        // On the way to infinity an sd grows without limit, so it is no unit.
        let unit = |i: usize| if kind == FlawKind::Infinite { mean[i].abs() + sds[i].min(1.0) } else { sds[i] };
        let sizes = Vec::from_iter((0..dimension).map(|i| (direction[i] / unit(i)).abs()));
        let least = INVOLVED * sizes[largest(sizes.iter().copied())];
        let mut coordinates = Vec::from_iter((0..dimension).filter(|&i| sizes[i] >= least || least.is_nan()));
        coordinates.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        Flaw { kind, coordinates }
    };
    let stalled = || vec![flaw(FlawKind::Rough, &root.newton_step(gradient))];

    let is_dense = dimension <= MAX_DENSE;
    let Some(near) = survey(workers, gaussian, 0.1 * SPREAD, rng)? else { return Ok(stalled()) };
    if is_level && is_dense && (&near.falls - &near.offsets).norm_max() < 0.01 / (dimension as f64).sqrt() {
        return Ok(Vec::new());
    }
    let (Some(close), Some(far)) = (curvature(&near, gaussian), survey(workers, gaussian, SPREAD, rng)?) else {
        return Ok(stalled());
    };
    // A low-rank fit is only roughly whitened.
    let softest = if is_dense { 0.6 } else { 0.01 };
    let soft_coordinates = (0..dimension).filter(|&i| close.diagonal[i] < softest);
    let coordinate_axes = soft_coordinates.map(|i| (Col::from_fn(dimension, |j| f64::from(i == j)), close.diagonal[i]));
    let axes = close.axes.col_iter().zip(close.along.iter()).map(|(axis, &along)| (axis.to_owned(), along));
    let mut flaws = Vec::new();
    for (axis, along) in axes.chain(coordinate_axes) {
        let [offsets, falls] = [&far.offsets, &far.falls].map(|table| table.transpose() * &axis);
        let along_far = offsets.transpose() * &falls / offsets.squared_norm_l2();
        let direction = root.apply(axis.as_mat()).col(0).to_owned();
        if along < softest * along_far.max(1.0) {
            if !is_dense && falls_both_ways(workers, top, &direction)? {
                continue;
            }
            let kind = if is_endless(workers, top, &direction)? { FlawKind::Infinite } else { FlawKind::Flat };
            flaws.push(flaw(kind, &direction));
        } else if is_dense && along > 3.0 {
            flaws.push(flaw(FlawKind::Rough, &direction));
        }
        if flaws.len() == MOST_FLAWS {
            break;
        }
    }
    Ok(if flaws.is_empty() && !is_level { stalled() } else { flaws })
}

/// Whether one sd each way costs about what it should.
fn falls_both_ways<D: Density + Send>(workers: &mut Workers<D>, top: &Point, sd: &Col<f64>) -> Result<bool, D::Error> {
    let position = ColRef::from_slice(&top.position);
    let [above, below] = [position + sd, position - sd].map(|position| workers.height(values(position.as_ref())));
    Ok([above?, below?].iter().all(|height| (0.02..20.0).contains(&(top.log_density - height))))
}

/// Whether the density falls on the way back towards the origin, but not on the way out.
fn is_endless<D: Density + Send>(
    workers: &mut Workers<D>,
    top: &Point,
    direction: &Col<f64>,
) -> Result<bool, D::Error> {
    let position = ColRef::from_slice(&top.position);
    let outwards = direction * (position.transpose() * direction / direction.squared_norm_l2());
    let mut fall = |times: f64| Ok(top.log_density - workers.height(values((position + &outwards * times).as_ref()))?);
    let (out, back): (f64, f64) = (fall(0.5)?, fall(-1.0)?);
    Ok(back > LEVEL && out < LEVEL * back.min(1.0))
}
