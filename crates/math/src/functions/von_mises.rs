//! The mass of an arc under the von Mises distribution, before it is normalised.

use std::f64::consts::{PI, TAU};

use super::Sloped;
use super::dual::Dual;
use super::integral::log_over_unit;

/// The log of the integral of `exp(concentration (cos(t) - 1))` from `start`, over a `length` of at most a turn.
pub fn log_arc([start, length, concentration]: [f64; 3], _: usize) -> Sloped<f64, 3> {
    if !(start.is_finite() && (0.0..=TAU).contains(&length) && concentration.is_finite() && concentration >= 0.0) {
        return (f64::NAN, [f64::NAN; 3]);
    }
    let start = libm::remainder(start, TAU);
    let log_height = |t: f64| {
        let (sine, cosine) = (0.5 * t).sin_cos();
        let drop = -2.0 * sine * sine;
        Dual::<2>::new(concentration * drop, &[-2.0 * sine * cosine * concentration, drop])
    };
    // Each half turn is integrated from the end that is nearer to a mode.
    let mut total = Dual::LOG_ZERO;
    for (from, direction) in [(-PI, -1.0), (0.0, 1.0), (PI, -1.0), (TAU, 1.0)] {
        let width = (from + PI - start).clamp(0.0, length) - (from - start).clamp(0.0, length);
        let distance = if direction > 0.0 { start - from } else { from + PI - start - length }.max(0.0);
        if width > 0.0 {
            total = total.log_add(log_over_unit(&|t| log_height(direction * (distance + t * width))) + width.ln());
        }
    }
    // The slopes in the start and the length differ by the first height. The lesser height is the less rounded.
    let [first, last] = [start, start + length].map(|t| (log_height(t).value - total.value).exp());
    let [in_start, in_concentration] = total.slopes;
    (total.value, [in_start, if last > first { in_start + first } else { last }, in_concentration])
}
