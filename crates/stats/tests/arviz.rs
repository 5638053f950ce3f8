//! Summaries against the values that arviz_values.py stored from ArviZ 0.23.

use ppl_stats::{Interval, IntervalKind, Summary, energy_fraction, summarise};
use serde_json::{Map, Value};

fn summary(chains: &[Vec<f64>], kind: IntervalKind) -> Summary {
    summarise(chains, 1, &[0], Interval { kind, mass: 0.9 })[0]
}

#[test]
fn equals_arviz() {
    let cases: Map<String, Value> = serde_json::from_str(include_str!("arviz.json")).unwrap();
    for (name, case) in cases {
        let chains: Vec<Vec<f64>> = serde_json::from_value(case["draws"].clone()).unwrap();
        let (equal, densest) =
            (summary(&chains, IntervalKind::EqualTailed), summary(&chains, IntervalKind::HighestDensity));
        for (figure, ours) in [
            ("mean", equal.mean),
            ("sd", equal.sd),
            ("mcse", equal.mcse),
            ("median", equal.median),
            ("lower", equal.lower),
            ("upper", equal.upper),
            ("hdi_lower", densest.lower),
            ("hdi_upper", densest.upper),
            ("ess_bulk", equal.ess_bulk),
            ("ess_tail", equal.ess_tail),
            ("rhat", equal.rhat),
            ("bfmi", energy_fraction(&chains[0])),
        ] {
            let agrees = case[figure].as_f64().map_or(ours.is_nan(), |x| (ours - x).abs() <= 1e-10 * x.abs() + 1e-14);
            assert!(agrees, "{name}: {figure} is {ours}, not {}", case[figure]);
        }
        assert_eq!(equal.is_constant, name == "constant");
    }
}

#[test]
fn columns_of_a_table_are_summarised_apart() {
    let value = |chain: usize, draw: usize, column: usize| ((chain * 31 + draw * draw * 7 + column) as f64).sin();
    let table = |columns: std::ops::Range<usize>| -> Vec<Vec<f64>> {
        let rows =
            |chain| (0..21).flat_map(|draw| columns.clone().map(move |column| value(chain, draw, column))).collect();
        (0..3).map(rows).collect()
    };
    let together = summarise(
        &table(0..100),
        100,
        &Vec::from_iter(3..100),
        Interval { kind: IntervalKind::EqualTailed, mass: 0.9 },
    );
    let apart: Vec<_> = (3..100).map(|column| summary(&table(column..column + 1), IntervalKind::EqualTailed)).collect();
    assert_eq!(format!("{together:?}"), format!("{apart:?}"));
}

#[test]
fn draws_that_are_not_finite_are_flagged() {
    let with = |value| {
        let mut chains: Vec<Vec<f64>> = vec![(0..200).map(|i| f64::from(i).sin()).collect(); 2];
        chains[1][7] = value;
        summary(&chains, IntervalKind::EqualTailed)
    };
    let undefined = with(f64::NAN);
    assert!(!undefined.is_finite && undefined.mean.is_nan() && undefined.rhat.is_nan() && undefined.lower.is_nan());
    let (infinite, large) = (with(f64::INFINITY), with(1e9));
    assert!(!infinite.is_finite && large.is_finite);
    assert_eq!((infinite.rhat, infinite.ess_bulk, infinite.upper), (large.rhat, large.ess_bulk, large.upper));
}

/// importance_values.py gives the table.
#[test]
fn smoothed_weights_equal_arviz() {
    for (count, shape, pareto_k, heaviest) in [
        (100, 0.3, 0.39931243700389807, 0.0873960397299161),
        (1000, 0.9, 0.8067526396921504, 0.14645129001942297),
        (4000, -0.5, -0.4518446480455398, 0.0006737503225874097),
    ] {
        let uniform = (1..=count).map(|i| (f64::from(i) * 0.6180339887498949).fract());
        let ratios = Vec::from_iter(uniform.map(|u| ((u.powf(-shape) - 1.0) / shape + 0.1).ln()));
        let importance = ppl_stats::Importance::smooth(&ratios);
        assert!((importance.pareto_k - pareto_k).abs() < 1e-9, "{}", importance.pareto_k);
        assert!((importance.weights.iter().copied().fold(0.0, f64::max) / heaviest - 1.0).abs() < 1e-9);
    }
}
