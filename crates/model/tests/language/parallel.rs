//! Work that threads can share: long kernels, `reduce_sum` and `map_rect`.

use std::time::Duration;

use ppl_infer::Density;
use ppl_math::Rng;
use ppl_model::{Obstacle, Treatment};
use rand::{RngExt, SeedableRng};

use crate::{assert_close, check, compile, evaluate};

#[test]
fn a_long_kernel_gives_the_same_bits_with_threads() {
    const ROWS: usize = 70_001;
    let mut rng = Rng::seed_from_u64(1);
    let x: Vec<[f64; 4]> = (0..ROWS).map(|_| std::array::from_fn(|_| rng.random_range(-1.0..1.0))).collect();
    let group: Vec<usize> = (0..ROWS).map(|_| rng.random_range(1..=20)).collect();
    let y: Vec<u8> = (0..ROWS).map(|_| rng.random_range(0..2)).collect();
    let model = compile(
        "data { int N; matrix[N, 4] x; array[N] int group, y; } parameters { vector[4] b; vector[20] a; }
         model { y ~ bernoulli_logit(a[group] + x * b); }",
        &format!(r#"{{"N": {ROWS}, "x": {x:?}, "group": {group:?}, "y": {y:?}}}"#),
    );
    let position: Vec<f64> = (0..24).map(|_| rng.random_range(-1.0..1.0)).collect();
    let (mut density, mut gradient) = (0.0, vec![0.0; 24]);
    for ((x, group), &y) in x.iter().zip(group).zip(&y) {
        let odds = (position[3 + group] + x.iter().zip(&position).map(|(x, b)| x * b).sum::<f64>()).exp();
        density += (if y == 1 { odds } else { 1.0 } / (1.0 + odds)).ln();
        let residual = f64::from(y) - odds / (1.0 + odds);
        gradient[3 + group] += residual;
        (0..4).for_each(|k| gradient[k] += residual * x[k]);
    }
    let alone = evaluate(&model, &position);
    assert_close(alone.0, density);
    assert!(alone.1.iter().zip(gradient).all(|(ours, expected)| (ours - expected).abs() < 1e-9));
    let (mut shared, mut gradient) = (model.evaluator().with_threads(true), vec![0.0; 24]);
    for _ in 0..3 {
        assert_eq!((shared.evaluate(&position, &mut gradient).unwrap(), &gradient), (alone.0, &alone.1));
    }
}

const JOB: &str = "vector job(vector shared, vector own, array[] real x, array[] int n) {
    return rep_vector(shared[1] * own[1] + x[1], n[1]); }";

#[test]
fn map_rect_joins_results_of_any_length() {
    let call = "map_rect(job, [10]', {[1]', [2]', [3]', [4]'}, {{0.5}, {0.0}, {0.25}, {1.0}}, {{1}, {0}, {2}, {4}})";
    check(JOB, "vector[7]", &format!("vector[7] result = {call};"), &[10.5, 30.25, 30.25, 41.0, 41.0, 41.0, 41.0]);
}

#[test]
fn map_rect_has_a_gradient() {
    let text = format!(
        "functions {{ {JOB} }} parameters {{ vector[1] shared; array[2] vector[1] own; }}
         model {{ target += map_rect(job, shared, own, {{{{0.5}}, {{1.0}}}}, {{{{1}}, {{3}}}}); }}"
    );
    assert_eq!(evaluate(&compile(&text, "{}"), &[2.0, 3.0, 5.0]), (39.5, vec![18.0, 2.0, 6.0]));
}

#[test]
fn a_profile_says_what_became_of_each_statement() {
    let text = "transformed data { vector[100] x = linspaced_vector(100, 0, 1); }
        parameters { real a, b; }
        model {
          vector[100] level;
          real root = 1;
          level = cos(x);
          level ~ normal(a + b * x, 1);
          target += -exp(a * x);
          for (n in 2:100) level[n] = tanh(b * level[n - 1]);
          while (root < a) root *= 2;
          target += level[100] + root;
        }";
    let profile = compile(text, "{}").profile(&[3.0, 0.5], Duration::ZERO).unwrap();
    let treatment = |start: &str| {
        let found =
            profile.statements.iter().find(|statement| text[statement.span.start as usize..].starts_with(start));
        found.map(|statement| statement.treatment)
    };
    assert_eq!(treatment("level = cos"), Some(Treatment::Hoisted));
    assert!(matches!(treatment("level ~"), Some(Treatment::Collapsed { from: 100, to: ..4 })));
    assert_eq!(treatment("target += -exp"), Some(Treatment::Vectorised { rows: 99 }));
    assert!(matches!(treatment("level[n] ="), Some(Treatment::Recurrence { .. })), "{:?}", treatment("level[n] ="));
    assert_eq!(treatment("while"), Some(Treatment::AsWritten(Obstacle::Shape)));
}
