//! Data for the generated programs, with the repeats, zeros and dependent columns that the specialiser looks for.

use ppl_math::Rng;
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};

/// Many lie beside a size at which a kernel, a tile or a vector changes its shape.
pub const ROWS: &[usize] =
    &[1, 2, 3, 4, 5, 8, 13, 14, 15, 16, 17, 31, 33, 47, 48, 64, 65, 100, 129, 192, 193, 257, 300, 391];

/// Enough for a kernel to be split among threads, and for a matrix to be used where it lies.
pub const MANY_ROWS: &[usize] = &[6_001, 12_288, 25_000];

pub fn simulate(rng: &mut Rng, row_counts: &[usize]) -> String {
    let [rows, groups, predictors, side] =
        [row_counts, &[2, 3, 4, 5, 9, 15, 20], &[1, 2, 3, 4, 5, 9, 13], &[2, 3, 5, 6, 9, 17]]
            .map(|sizes| *sizes.choose(rng).unwrap());
    let is_coarse = rng.random_bool(0.3);
    let [x, y, z] = [(); 3].map(|()| column(rng, rows, is_coarse));
    let level = column(rng, groups, false);
    let (design, square) = (matrix(rng, rows, predictors, is_coarse), matrix(rng, side, side, false));
    let mut ints = |low, high| (0..rows).map(|_| rng.random_range(low..=high)).collect::<Vec<usize>>();
    let (mut g, other, hit, count) = (ints(1, groups), ints(1, groups), ints(0, 1), ints(0, 6));
    if rng.random() {
        g.sort_unstable();
    }
    let mut order: Vec<usize> = (1..=rows).collect();
    order.shuffle(rng);
    let parent: Vec<usize> = (0..rows).map(|row| rng.random_range(1..=row.max(1))).collect();
    format!(
        r#"{{"N": {rows}, "J": {groups}, "K": {predictors}, "P": {side}, "x": {x:?}, "y": {y:?}, "z": {z:?},
        "level": {level:?}, "X": {design:?}, "A": {square:?}, "g": {g:?}, "other": {other:?}, "order": {order:?},
        "parent": {parent:?}, "hit": {hit:?}, "count": {count:?}}}"#
    )
}

fn column(rng: &mut Rng, rows: usize, is_coarse: bool) -> Vec<f64> {
    let kind = rng.random_range(0..if is_coarse { 3 } else { 10 });
    let element = |_| match kind {
        0 => 1.0,
        1 => f64::from(rng.random_bool(0.4)),
        2 => *[-1.0, 0.0, 0.5, 1.0].choose(rng).unwrap(),
        3 if rng.random_bool(0.8) => 0.0,
        _ => rng.random_range(-1.5..1.5),
    };
    (0..rows).map(element).collect()
}

fn matrix(rng: &mut Rng, rows: usize, width: usize, is_coarse: bool) -> Vec<Vec<f64>> {
    let mut columns: Vec<Vec<f64>> = (0..width).map(|_| column(rng, rows, is_coarse)).collect();
    if width > 2 && rng.random_bool(0.2) {
        columns[2] = columns[0].iter().zip(&columns[1]).map(|(a, b)| a - 0.5 * b).collect();
    }
    (0..rows).map(|row| columns.iter().map(|column| column[row]).collect()).collect()
}
