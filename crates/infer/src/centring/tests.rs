//! The map itself, on a hierarchy with every kind of formula and of coupling.

use nalgebra::DMatrix;
use ppl_math::hierarchy::{Element, Formula, Group, Link};
use ppl_math::primitives::EXP;
use rand::{RngExt, SeedableRng};

use super::layer::Coupling;
use super::*;
use crate::Rng;

const SIZE: usize = 5;
const DIMENSION: usize = 3 + 3 * SIZE;
const STEP: f64 = 1e-6;

/// Every coordinate has a slope of its own.
struct Waves;

impl Density for Waves {
    type Error = ();

    fn dimension(&self) -> usize {
        DIMENSION
    }

    fn evaluate(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, ()> {
        let phases = position.iter().enumerate().map(|(i, x)| x + i as f64);
        gradient.iter_mut().zip(phases.clone()).for_each(|(slope, phase)| *slope = phase.cos());
        Ok(phases.map(f64::sin).sum())
    }
}

fn random(rng: &mut Rng, length: usize) -> Vec<f64> {
    (0..length).map(|_| rng.random_range(-0.8..0.8)).collect()
}

/// Three groups: an exchangeable one that may be a series, then two that are interleaved and nested in it. The bits of `seed` say which
/// are centred.
fn recentred(seed: u64) -> (Recentred<Waves>, Vec<f64>) {
    let rng = &mut Rng::seed_from_u64(seed);
    let mut hierarchy = Hierarchy { dimension: DIMENSION, ..Hierarchy::default() };
    let shared = hierarchy.add(Formula::Primitive(&EXP, 1));
    for number in 0..3 {
        let is_centred = seed >> number & 1 == 1;
        let element = |i: u32| {
            let (mut coordinate, mut location, mut scale) = (3 + i, 0, shared);
            if number > 0 {
                coordinate = 2 + SIZE as u32 + 2 * i + number;
                location = hierarchy.add(Formula::Sum(0.3, vec![(3 + i, 0.7), (2, -0.4)]));
                let variance = hierarchy.add(Formula::Primitive(&EXP, location));
                let root = hierarchy.add(Formula::Root(variance));
                let reciprocal = hierarchy.add(Formula::Reciprocal(root));
                scale = hierarchy.add(Formula::Product(reciprocal, shared));
            }
            Element { coordinate, location, scale, effect: coordinate }
        };
        let elements = (0..SIZE as u32).map(element).collect();
        let links = (3..3 + SIZE).flat_map(|to| [to - 1, to - 3].map(|from| Link { to, from, weight: -0.4 }));
        let links = links.filter(|_| number == 0 && seed > 8).collect();
        hierarchy.groups.push(Group { is_centred, elements, links });
    }
    let square = DMatrix::from_vec(SIZE, SIZE, random(rng, SIZE * SIZE));
    let sequence = square.lower_triangle() - DMatrix::from_diagonal(&square.diagonal());
    let couplings =
        [Coupling::Basis(square.qr().q().data.into()), Coupling::Sequence(sequence.data.into()), Coupling::None];
    let layers = hierarchy.groups.iter().zip(couplings).map(|(group, coupling)| {
        let information = random(rng, SIZE).iter().map(|x| (2.0 * x).exp()).collect();
        let evidence = Evidence::none(group.clone(), vec![2, shared]);
        Layer::new(&hierarchy, Evidence { coupling, information, pull: random(rng, 3 * SIZE), ..evidence })
    });
    let centring = Centring { layers: layers.collect(), tape: Tape::new(&hierarchy.into()) };
    (Recentred { written: Waves, centring }, random(rng, DIMENSION))
}

fn evaluate(density: &mut impl Density<Error = ()>, position: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![0.0; DIMENSION];
    (density.evaluate(position, &mut gradient).unwrap(), gradient)
}

fn slope(position: &[f64], coordinate: usize, mut function: impl FnMut(&[f64]) -> f64) -> f64 {
    let [below, above] = [-STEP, STEP].map(|step| {
        let mut moved = position.to_vec();
        moved[coordinate] += step;
        function(&moved)
    });
    (above - below) / (2.0 * STEP)
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6 * (1.0 + b.abs()));
    assert!(is_close, "{found:?} is not {expected:?}");
}

#[test]
fn the_gradient_matches_finite_differences() {
    for (mut density, position) in (0..16).map(recentred) {
        let slopes = (0..DIMENSION).map(|i| slope(&position, i, |point| evaluate(&mut density, point).0));
        let slopes: Vec<f64> = slopes.collect();
        assert_close(&evaluate(&mut density, &position).1, &slopes);
    }
}

#[test]
fn the_density_gains_the_determinant_of_the_map() {
    for (mut density, position) in (0..16).map(recentred) {
        let centring = &mut density.centring;
        let entry = |i, j| slope(&position, j, |point| centring.written(point).0[i]);
        let determinant: f64 = DMatrix::from_fn(DIMENSION, DIMENSION, entry).determinant();
        let expected = evaluate(&mut Waves, centring.written(&position).0).0 + determinant.abs().ln();
        assert_close(&[evaluate(&mut density, &position).0], &[expected]);
    }
}

#[test]
fn draws_convert_both_ways_without_the_density() {
    for (mut density, position) in (0..16).map(recentred) {
        let (log_density, gradient) = evaluate(&mut density, &position);
        let written = density.centring.written(&position).0.to_vec();
        let (written_density, written_gradient) = evaluate(&mut Waves, &written);

        let (mut point, mut slopes) = (position.clone(), gradient.clone());
        assert_close(&[log_density + density.centring.leave(&mut point, &mut slopes)], &[written_density]);
        assert_close(&point, &written);
        assert_close(&slopes, &written_gradient);

        assert_close(&[written_density + density.centring.enter(&mut point, &mut slopes)], &[log_density]);
        assert_close(&point, &position);
        assert_close(&slopes, &gradient);
    }
}
