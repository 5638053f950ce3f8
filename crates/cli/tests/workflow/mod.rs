//! The commands on a fit, against closed forms and against the same quantities written by hand.

mod pages;
mod pointwise;
mod predictions;
mod priors;

use serde_json::{Value, json};

use crate::Folder;

const ROWS: usize = 40;

/// Every model here may use any of these.
const DATA: &str =
    "data { int N; int J; vector[N] x; vector[N] y; vector[N] w; array[N] int k; array[N] int g; array[N] int cut; }";

/// Spread evenly over (0, 1).
fn uniform(row: usize, stream: f64) -> f64 {
    ((row + 1) as f64 * stream.sqrt()).fract()
}

fn x(row: usize) -> f64 {
    4.0 * uniform(row, 2.0) + 1.0
}

fn y(row: usize) -> f64 {
    2.0 + 0.5 * x(row) + 0.4 * (row % 4) as f64 + 2.0 * (uniform(row, 3.0) + uniform(row, 5.0) - 1.0)
}

fn column<T>(value: impl Fn(usize) -> T) -> Vec<T> {
    (0..ROWS).map(value).collect()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!(
        actual.as_f64().is_some_and(|it| (it - expected).abs() <= tolerance),
        "{actual} is not within {tolerance} of {expected}"
    );
}

impl Folder {
    fn with_rows() -> Self {
        let counts = column(|row| if row % 3 == 0 { 0 } else { (uniform(row, 7.0) * 2.0 * x(row)) as i32 });
        let (groups, is_cut) = (column(|row| row % 4 + 1), column(|row| u8::from(row % 5 == 1)));
        let data = json!({ "N": ROWS, "J": 4, "x": column(x), "y": column(y), "w": column(|row| y(row) - 1.5 * uniform(row, 11.0)), "k": counts, "g": groups, "cut": is_cut });
        Self::new().with("rows.json", &data.to_string())
    }

    /// `DATA` goes after any functions. The fit has the model's name.
    fn fit(&self, name: &str, text: &str) {
        let text = if text.contains("DATA") { text.replace("DATA", DATA) } else { format!("{DATA} {text}") };
        std::fs::write(self.path(&format!("{name}.model")), text).unwrap();
        self.run(0, &format!("sample {name}.model --data rows.json --seed 1 --output {name} --force"));
    }
}
