//! The standard library against the true values in `values/library.tsv`.

use ppl_ir::Stop;

use crate::ways::{Outcome, Ways, compare};
use crate::{check_all, try_compile};

const VALUES: &str = include_str!("../values/library.tsv");
const TOLERANCE: f64 = 1e-9;

/// Smaller values are held to an absolute error, since a log density is only ever added to others.
const FLOOR: f64 = 1e-4;

struct Row {
    expression: &'static str,
    point: Vec<f64>,
    expected: Outcome,
}

#[test]
fn values_slopes_and_rejections_are_true_in_every_way() {
    check_table(VALUES, |outcome, expected, _| compare(outcome, expected, TOLERANCE, FLOOR));
}

/// Compares an outcome with the true one, at a point.
type Comparison = fn(&Outcome, &Outcome, &[f64]) -> Result<(), String>;

pub fn check_table(table: &'static str, compare: Comparison) {
    let rows: Vec<Row> = table.lines().map(parse).collect();
    let programs = rows.chunk_by(|a, b| a.expression == b.expression && a.point.len() == b.point.len());
    check_all(programs, |rows| check(rows, compare).map_err(|fault| format!("{}: {fault}", rows[0].expression)));
}

#[test]
fn every_distribution_function_has_true_values() {
    let tables = [VALUES, crate::scalars::VALUES, crate::multivariate::VALUES, crate::draws::DRAWS].concat();
    let called: Vec<&str> = tables.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let names = ppl_stdlib::FUNCTIONS.iter().map(|function| function.name);
    let suffixes = ["_lpdf", "_lpmf", "_lcdf", "_lccdf", "_rng"];
    check_all(names.filter(|name| suffixes.iter().any(|suffix| name.ends_with(suffix))), |name| {
        called.contains(&name).then_some(()).ok_or(format!("`{name}` is in neither table"))
    });
}

fn check(rows: &[Row], compare: Comparison) -> Result<(), String> {
    let Row { expression, point, .. } = &rows[0];
    let parameters: String = ('a'..).take(point.len()).map(|name| format!("real {name}; ")).collect();
    let text = format!(
        "parameters {{ {parameters} }} transformed parameters {{ real value = {expression}; }} \
         model {{ target += value; }}"
    );
    let model = match try_compile(&text, "{}") {
        Ok(model) => model,
        // An argument that is wrong at every point is named at load.
        Err(error) if error.to_string().contains("must") && rows.iter().all(|row| row.expected.is_err()) => {
            return Ok(());
        }
        Err(error) => return Err(error.to_string()),
    };
    let mut ways = Ways::new(&model);
    let first_fault = |Row { point, expected, .. }: &Row| {
        ways.outcomes(point).iter().filter(|(way, outcome)| !way.defers(outcome)).find_map(|(way, outcome)| {
            compare(outcome, expected, point).err().map(|fault| format!("at {point:?}, {way:?} {fault}"))
        })
    };
    let faults: Vec<String> = rows.iter().filter_map(first_fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n    ")) }
}

fn parse(line: &'static str) -> Row {
    let numbers = |list: &str| list.split_terminator(',').map(|number| number.parse().unwrap()).collect();
    let [expression, point, value, slopes] = line.split('\t').collect::<Vec<_>>()[..] else {
        panic!("`{line}` does not have four fields")
    };
    let expected = if value == "reject" { Err(Stop::Rejected) } else { Ok((value.parse().unwrap(), numbers(slopes))) };
    Row { expression, point: numbers(point), expected }
}
