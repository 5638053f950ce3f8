//! Special functions with more arguments than a primitive takes. Each is a matrix routine from a row to one real.

use ppl_linalg::{Matrix, MatrixRoutine};

use crate::functions::dual::Dual;
use crate::functions::wiener::{Part, log_varying};
use crate::functions::{beta, hypergeometric};

/// A routine from its value and its slopes, which are functions of the row.
macro_rules! routine {
    ($name:literal, $value:expr, $slopes:expr) => {
        &MatrixRoutine {
            name: $name,
            arity: 1,
            by_columns: false,
            forward: |operands, result| result[0] = $value(row(operands)),
            reverse: |operands, _, result_adjoint, adjoints| {
                if result_adjoint[0] != 0.0 && !adjoints[0].is_empty() {
                    for (adjoint, slope) in adjoints[0].iter_mut().zip($slopes(row(operands))) {
                        *adjoint += result_adjoint[0] * slope;
                    }
                }
            },
        }
    };
}

macro_rules! wiener {
    ($name:literal, $part:expr) => {
        routine!($name, |row| log_varying::<0>($part, variables(row)).value, |row| {
            log_varying::<6>($part, variables(row)).slopes
        })
    };
}

pub static SPECIAL_ROUTINES: &[&MatrixRoutine] = &[
    wiener!("log_wiener_density__", Part::Density),
    wiener!("log_wiener_before__", Part::Before),
    wiener!("log_wiener_after__", Part::After),
    routine!("beta_count_log_odds__", |row| beta_count::<0>(row).value, |row| beta_count::<3>(row).slopes),
    routine!("hypergeometric__", |row| series(row, hypergeometric::value), |row| series(row, hypergeometric::slopes)),
];

fn row<'a>(operands: &[Matrix<'a>]) -> &'a [f64] {
    operands[0].values
}

fn variables<const N: usize, const K: usize>(row: &[f64]) -> [Dual<N>; K] {
    std::array::from_fn(|i| Dual::variable(row[i], i))
}

/// The row is the successes, the two shapes and the failures.
fn beta_count<const N: usize>(row: &[f64]) -> Dual<N> {
    beta::log_odds_of_at_most(row[3], variables(row))
}

/// The row is `z`, the upper parameters, the lower ones, and how many are upper.
fn series<T>(row: &[f64], function: fn(&[f64], &[f64], f64) -> T) -> T {
    let last = row.len() - 1;
    let (upper, lower) = row[1..last].split_at(row[last] as usize);
    function(upper, lower, row[0])
}
