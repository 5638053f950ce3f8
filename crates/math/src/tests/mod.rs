//! These live inside the crate because they choose its SIMD level.

mod dense;
mod draws;
mod scalar;
mod wide;

use std::cell::Cell;

use fearless_simd::{Level, Simd};
use rand::{RngExt, SeedableRng};

use crate::{PRIMITIVES, Primitive, Rng};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[rustfmt::skip]
const SPECIAL: [f64; 28] = [
    NAN, INF, -INF, 0.0, -0.0, 5e-324, -5e-324, 1e-310, f64::MIN_POSITIVE, 1e-200, f64::MAX, -f64::MAX, 1e200, 1e17,
    0.5, 1.0, -1.0, 2.0, -2.0, 10.0, 38.0, -38.0, -41.0, 600.0, 709.5, -709.5, -745.0, -750.0,
];

thread_local!(static LEVEL: Cell<Level> = Cell::new(Level::new()));

pub fn level() -> Level {
    LEVEL.get()
}

fn at_every_level(mut test: impl FnMut()) {
    let best = Level::new();
    let levels = [Some(best), Some(Level::baseline())].into_iter();
    #[cfg(target_arch = "x86_64")]
    let levels =
        levels.chain([best.as_sse4_2().map(Simd::level), best.as_avx512().and(best.as_avx2()).map(Simd::level)]);
    for level in levels.flatten() {
        LEVEL.set(level);
        test();
    }
}

fn seeded() -> Rng {
    Rng::seed_from_u64(1)
}

/// Of either sign, mostly of ordinary size.
fn any_real(rng: &mut Rng) -> f64 {
    let reach: f64 = [1.0, 3.0, 3.0, 7.0, 40.0, 700.0][rng.random_range(0..6)];
    rng.random_range(-reach..reach).exp() * if rng.random_bool(0.7) { 1.0 } else { -1.0 }
}

fn named(name: &str) -> &'static Primitive {
    PRIMITIVES.iter().find(|primitive| primitive.name == name).expect("a primitive")
}

/// The value, then the slopes.
fn evaluate(primitive: &Primitive, point: &[f64], wanted: usize) -> Vec<f64> {
    let [x, y, z] = std::array::from_fn(|i| point.get(i).copied().unwrap_or(NAN));
    let mut slopes = [NAN; 3];
    let value = (primitive.value_and_slopes)(x, y, z, wanted, &mut slopes);
    assert!(close((primitive.value)(x, y, z), value, 1e-14), "{}{point:?} has two values", primitive.name);
    [&[value], &slopes[..primitive.arity]].concat()
}

/// The same through `wide`, for each point. Unwanted slopes are NaN.
fn evaluate_wide(primitive: &Primitive, points: &[Vec<f64>], wanted: usize) -> Vec<Vec<f64>> {
    let arguments: Vec<Vec<f64>> =
        (0..primitive.arity).map(|i| points.iter().map(|point| point[i]).collect()).collect();
    let lengths = (0..=primitive.arity).map(|i| if is_wanted(i, wanted) { points.len() } else { 0 });
    let mut results: Vec<Vec<f64>> = lengths.map(|length| vec![-7.0; length]).collect();
    (primitive.wide)(
        &arguments.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        &mut results.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>(),
    );
    (0..points.len())
        .map(|row| results.iter().map(|column| column.get(row).copied().unwrap_or(NAN)).collect())
        .collect()
}

fn is_wanted(result: usize, wanted: usize) -> bool {
    (wanted << 1 | 1) >> result & 1 == 1
}

fn close(found: f64, expected: f64, tolerance: f64) -> bool {
    let near = expected.is_finite() && (found - expected).abs() <= tolerance * expected.abs().max(f64::MIN_POSITIVE);
    near || found == expected || (found.is_nan() && expected.is_nan())
}

/// Every point whose coordinates are all special.
fn special_points(arity: usize) -> Vec<Vec<f64>> {
    (0..arity).fold(vec![vec![]], |points, _| {
        points.iter().flat_map(|point| SPECIAL.map(|x| [point.as_slice(), &[x]].concat())).collect()
    })
}

fn assert_none(failures: &[String]) {
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}
