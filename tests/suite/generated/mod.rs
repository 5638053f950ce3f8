//! Holds every way of running a generated program to one answer.
//!
//! `PPL_SEEDS=1000..9000 cargo test --release -p ppl-tests generated` tries other seeds. A program that fails is cut
//! down, and left with its data in `target/tmp`.

mod data;
mod grammar;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;
use std::path::Path;

use ppl_ir::plan::{Callee, Inst, Plan, Rows, Step, Storage};
use ppl_ir::{Interpreter, Stop};
use ppl_math::Rng;
use ppl_model::Model;
use rand::{RngExt, SeedableRng};

use crate::ways::{Outcome, Ways, as_sampled, compare};
use crate::{check_all, try_compile};
use grammar::Expander;

const SEEDS: Range<u64> = 0..400;
const POINTS: usize = 3;
const TOLERANCE: f64 = 1e-8;

#[derive(Clone)]
struct Program {
    seed: u64,
    frame: String,
    /// Each with the word of the frame that it goes before.
    statements: Vec<(&'static str, String)>,
    data: String,
}

/// Each word, with the rule for its statements and how many there are.
const PLACES: [(&str, &str, Range<usize>); 3] =
    [("TRANSFORMED", "change", 0..2), ("MODEL", "statement", 1..7), ("GENERATED", "change", 0..3)];

#[test]
fn every_way_gives_one_answer() {
    let seeds = std::env::var("PPL_SEEDS").map_or(SEEDS, |range| {
        let (start, end) = range.split_once("..").expect("PPL_SEEDS is a range, such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let (mut accepted, mut features) = (0, BTreeSet::new());
    check_all(seeds.clone(), |seed| {
        let program = Program::generate(seed);
        let (points, found) = program.check().map_err(|_| program.shrunk().report())?;
        accepted += points;
        features.extend(found);
        Ok(())
    });
    assert!(4 * accepted > 3 * POINTS * seeds.count(), "only {accepted} points have a density");
    let expected = ["dense", "guarded", "matrix routine", "outlined", "ragged", "scan", "wide recurrence"];
    assert_eq!(features, expected.into(), "the programs should reach every kind of step");
}

impl Program {
    fn generate(seed: u64) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let (rows, depths) = if seed % 50 == 49 { (data::MANY_ROWS, 4..5) } else { (data::ROWS, 4..8) };
        let (data, depth) = (data::simulate(&mut rng, rows), rng.random_range(depths));
        let counts = PLACES.map(|(_, _, counts)| rng.random_range(counts));
        let mut expander = Expander::new(&mut rng);
        let frame = expander.expand("program", depth);
        let places = PLACES.iter().zip(counts).flat_map(|(place, count)| std::iter::repeat_n(place, count));
        let statements = places.map(|&(word, rule, _)| (word, expander.expand(rule, depth))).collect();
        Self { seed, frame, statements, data }
    }

    fn text(&self) -> String {
        PLACES.iter().fold(self.frame.clone(), |text, &(word, ..)| {
            let own = self.statements.iter().filter(|statement| statement.0 == word);
            text.replace(word, &own.map(|statement| format!("\n  {}\n", statement.1)).collect::<String>())
        })
    }

    /// Gives the number of points that have a density, and the features of the plan.
    fn check(&self) -> Result<(usize, Vec<&'static str>), String> {
        let check = || {
            let model = try_compile(&self.text(), &self.data).map_err(|error| error.to_string())?;
            let (mut ways, mut rng) = (Ways::new(&model), Rng::seed_from_u64(self.seed));
            let check_random_point = |_| {
                let [position, direction]: [Vec<f64>; 2] =
                    [(); 2].map(|()| (0..model.dimension()).map(|_| rng.random_range(-1.0..1.0)).collect());
                check_outputs(&model, &position)?;
                check_gradients(&mut ways, &position, &direction).map(usize::from)
            };
            let accepted = (0..POINTS).map(check_random_point).sum::<Result<usize, String>>()?;
            Ok((accepted, ways.plan().map(features).unwrap_or_default()))
        };
        catch_unwind(check).unwrap_or_else(|_| Err("panics".into()))
    }

    fn shrunk(mut self) -> Self {
        for index in (0..self.statements.len()).rev() {
            let mut smaller = self.clone();
            smaller.statements.remove(index);
            if smaller.check().is_err() {
                self = smaller;
            }
        }
        self
    }

    fn report(&self) -> String {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{}.model", self.seed));
        std::fs::write(&path, self.text()).unwrap();
        std::fs::write(path.with_extension("json"), &self.data).unwrap();
        let statements: String = self.statements.iter().map(|statement| format!("\n    {}", statement.1)).collect();
        format!("{}: {}{statements}", path.display(), self.check().unwrap_err())
    }
}

fn features(plan: &Plan) -> Vec<&'static str> {
    let mut features = Vec::new();
    for step in &plan.steps {
        for kernel in step.kernels() {
            features.extend(kernel.guarded.then_some("guarded"));
            if let Step::Recurrence(_) = step {
                features.push(if kernel.sequential { "scan" } else { "wide recurrence" });
            }
            features.extend(kernel.body.iter().filter_map(|inst| match inst {
                Inst::Product(Rows { storage: Storage::Ragged(_), .. }) => Some("ragged"),
                Inst::Product(_) => Some("dense"),
                _ => None,
            }));
        }
        features.extend(step.opaques().iter().map(|opaque| match opaque.callee {
            Callee::Outlined(_) | Callee::Solver { .. } => "outlined",
            _ => "matrix routine",
        }));
    }
    features
}

/// Gives whether the point has a density.
fn check_gradients(ways: &mut Ways, position: &[f64], direction: &[f64]) -> Result<bool, String> {
    let outcomes = ways.outcomes(position);
    let expected: &Outcome = &outcomes[0].1;
    for (way, outcome) in &outcomes {
        compare(outcome, expected, TOLERANCE, 1.0).map_err(|fault| format!("{way:?} {fault}"))?;
    }
    let Ok((density, gradient)) = as_sampled(expected) else { return Ok(false) };
    let along = |step: f64| {
        let moved: Vec<f64> = position.iter().zip(direction).map(|(x, d)| x + step * d).collect();
        ways.log_density(&moved).unwrap_or(f64::NAN)
    };
    if along(0.0) != *density {
        return Err(format!("the tape gives the density {density}, not {}", along(0.0)));
    }
    let slope: f64 = gradient.iter().zip(direction).map(|(g, d)| g * d).sum();
    let size: f64 = gradient.iter().map(|g| g * g).sum::<f64>().sqrt();
    // A long step may cross a branch, and a short one may drown in rounding.
    let is_close = |step: f64| {
        let difference = (along(step) - along(-step)) / (2.0 * step);
        (difference - slope).abs() <= 1e-6 * size.max(1.0)
    };
    match [1e-5, 1e-6, 1e-4, 1e-7, 1e-8, 1e-9].into_iter().any(is_close) {
        true => Ok(true),
        false => Err(format!("the slope {slope} is not that of finite differences")),
    }
}

fn check_outputs(model: &Model, position: &[f64]) -> Result<(), String> {
    let (lowered, globals) = model.ir();
    let [mut compiled, mut interpreted] = [(); 2].map(|()| vec![f64::NAN; model.columns().len()]);
    let accepted = model.evaluator().outputs(position, &mut Rng::seed_from_u64(1), &mut compiled);
    let mut interpreter = Interpreter::new(&lowered.module, globals.to_vec());
    interpreter.runtime().rng = Rng::seed_from_u64(1);
    let stop = interpreter.run(lowered.outputs, &[position], &mut [&mut interpreted]).err().map(|report| report.stop);
    if accepted.map_or(Some(Stop::Fatal), |accepted| (!accepted).then_some(Stop::Rejected)) != stop {
        return Err(format!("interpreted outputs end with {stop:?}, and compiled ones do not"));
    }
    let differs = |(a, b): (&f64, &f64)| (a - b).abs() > TOLERANCE * b.abs().max(1.0) || a.is_nan() != b.is_nan();
    match compiled.iter().zip(&interpreted).position(differs) {
        Some(i) => Err(format!("the output {} is {}, not {}", model.columns()[i], compiled[i], interpreted[i])),
        None => Ok(()),
    }
}
