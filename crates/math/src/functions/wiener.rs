//! The time at which a diffusion between 0 and 1 first reaches 1.

use std::f64::consts::PI;

use super::dual::Dual;
use super::integral::{log_over_half_line, log_over_unit};
use super::{Formula, HALF_LOG_TAU, Sloped};
use crate::real::{HUGE, Real, TINY};

/// The log density of a time, given the starting point, with no drift: Navarro and Fuss (2009), equations 5 and 6.
pub struct Passage;

/// Two pairs of reflections are exact to rounding before this time, and five modes after it.
const EARLY: f64 = 0.25;

impl Formula<2> for Passage {
    #[inline(always)]
    fn covers<R: Real>([time, start]: [R; 2]) -> R::Mask {
        time.between(1e-100, HUGE) & start.between(TINY, 1.0)
    }

    #[inline(always)]
    fn evaluate<R: Real>([time, start]: [R; 2]) -> Sloped<R, 2> {
        let early = time.below(EARLY);
        let (mut value, mut slopes) = (time, [time; 2]);
        if R::any(early) {
            (value, slopes) = by_reflections(time.smaller(time.constant(EARLY)), start);
        }
        if !R::all(early) {
            let (late, [in_time, in_start]) = by_modes(R::select(early, time.constant(EARLY), time), start);
            value = R::select(early, value, late);
            slopes = [R::select(early, slopes[0], in_time), R::select(early, slopes[1], in_start)];
        }
        (value, slopes)
    }
}

/// The reflections that cancel when the start is near a boundary are taken in pairs, `gap` either side of a centre.
#[inline(always)]
fn by_reflections<R: Real>(time: R, start: R) -> Sloped<R, 2> {
    let (zero, one, floor) = (time.constant(0.0), time.constant(1.0), time.constant(-600.0));
    let (distance, rate, is_near) = (one - start, time.recip(), start.above(0.5));
    let (gap, odd) = (R::select(is_near, distance, start), R::select(is_near, zero, one));
    let sign = one - odd * 2.0;
    let (mut sum, mut in_rate, mut in_gap) = (R::select(is_near, gap, zero), zero, one - odd);
    for pair in 1..3 {
        let centre = -odd + f64::from(2 * pair);
        let depth = (centre - odd) * (centre + odd - gap * 2.0) * 0.5;
        let weight = sign * (-depth * rate).larger(floor).exp();
        let fall = (centre * gap * rate * -2.0).larger(floor).exp_m1();
        let difference = (centre + gap) * fall + gap * 2.0;
        let outer = (centre + gap) * (fall + 1.0) * centre * -2.0;
        sum = sum + weight * difference;
        in_rate = in_rate + weight * (outer * gap - depth * difference);
        in_gap = in_gap + weight * (((centre - odd) * difference + outer) * rate + fall + 2.0);
    }
    let (over_sum, half_square) = (sum.recip(), distance * distance * 0.5);
    (
        sum.ln() + rate.ln() * 1.5 - half_square * rate - HALF_LOG_TAU,
        [((half_square - in_rate * over_sum) * rate - 1.5) * rate, distance * rate - sign * in_gap * over_sum],
    )
}

#[inline(always)]
fn by_modes<R: Real>(time: R, start: R) -> Sloped<R, 2> {
    const RATE: f64 = 0.5 * PI * PI;
    let (zero, one) = (time.constant(0.0), time.constant(1.0));
    let (first_sine, first_cosine) = (sin_pi(start.smaller(one - start)), sin_pi(start - 0.5));
    let decay = (time * -RATE).larger(time.constant(-20.0)).exp();
    let (mut sine, mut cosine, mut weight, mut ratio) = (first_sine, first_cosine, one, decay);
    let (mut sum, mut in_time, mut in_start) = (zero, zero, zero);
    for mode in 1..6 {
        let k = f64::from(mode);
        sum = sum + weight * sine * k;
        in_time = in_time + weight * sine * (k * k * k);
        in_start = in_start + weight * cosine * (k * k);
        (sine, cosine) = (sine * first_cosine + cosine * first_sine, cosine * first_cosine - sine * first_sine);
        ratio = ratio * decay * decay;
        weight = weight * ratio;
    }
    let over_sum = sum.recip();
    ((sum * PI).ln() - time * RATE, [in_time * over_sum * -RATE, in_start * over_sum * -PI])
}

/// `sin(pi x)` for `|x| <= 1/2`, by its Taylor series.
#[inline(always)]
fn sin_pi<R: Real>(x: R) -> R {
    const SERIES: [f64; 11] = {
        let (mut series, mut k) = ([PI; 11], 1);
        while k < series.len() {
            series[k] = -series[k - 1] * PI * PI / (2 * k * (2 * k + 1)) as f64;
            k += 1;
        }
        series
    };
    x * (x * x).polynomial(&SERIES)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Density,
    Before,
    After,
}

/// The log density or mass when the drift is normal, and the start and a delay are uniform. The masses are integrals
/// of the density, whose terms are all positive, so that neither tail cancels.
pub fn log_varying<const N: usize>(part: Part, arguments: [Dual<N>; 6]) -> Dual<N> {
    let [time, start, drift, drift_scale, start_range, delay_range] = arguments;
    let from = |start: Dual<N>| delayed(part, time, delay_range, &|time| log_density(time, start, drift, drift_scale));
    if start_range.value == 0.0 { from(start) } else { log_over_unit(&|t| from(start + start_range * (t - 0.5))) }
}

fn log_density<const N: usize>(time: Dual<N>, start: Dual<N>, drift: Dual<N>, drift_scale: Dual<N>) -> Dual<N> {
    if !time.value.between(TINY, HUGE) {
        return Dual::LOG_ZERO;
    }
    let (distance, variance) = (Dual::from(1.0) - start, drift_scale * drift_scale);
    let spread = variance * time;
    let exponent = (distance * (variance * distance + drift * 2.0) - drift * drift * time) / (spread + 1.0);
    Dual::apply([time, start], Passage::scalar([time.value, start.value], 3)) + (exponent - spread.ln_1p()) * 0.5
}

/// Averages over a delay of up to `range`. The integrals are in the log of the time.
fn delayed<const N: usize>(part: Part, time: Dual<N>, range: Dual<N>, density: &dyn Fn(Dual<N>) -> Dual<N>) -> Dual<N> {
    let stretched = |time: Dual<N>, log_factor: Dual<N>| density(time * log_factor.exp()) + time.ln() + log_factor;
    // The slope in the limit is the density there, which would cancel if it were integrated.
    let beyond = |limit: Dual<N>, side: f64| {
        let fixed = Dual::from(limit.value);
        let log = log_over_half_line(3.0, &|x| stretched(fixed, Dual::from(side * x)));
        log + limit.chain((0.0, [-side * (density(fixed).value - log.value).exp()]))
    };
    if range.value == 0.0 {
        // The mean delay gives the slope in the range.
        let time = time - range * 0.5;
        return match part {
            Part::Density => density(time),
            Part::Before => beyond(time, -1.0),
            Part::After => beyond(time, 1.0),
        };
    }
    // A passage less than `range` before `time` counts for the share of the delays that put it on the right side.
    let weighted = |log_factor: Dual<N>| {
        let lead = time * log_factor.exp_m1() * -1.0;
        let log_share = match part {
            Part::Density => Dual::from(0.0),
            Part::Before => lead.ln(),
            Part::After => (range - lead).ln(),
        };
        stretched(time, log_factor) + log_share
    };
    let is_late = range.value < time.value;
    let log_window = if is_late {
        let span = (range / (time - range)).ln_1p();
        log_over_unit(&|t| weighted(span * -t)) + span.ln()
    } else {
        log_over_half_line(3.0, &|x| weighted(Dual::from(-x)))
    };
    (log_window - range.ln()).log_add(match part {
        Part::Before if is_late => beyond(time - range, -1.0),
        Part::After => beyond(time, 1.0),
        _ => Dual::LOG_ZERO,
    })
}
