//! The state with its sensitivities, and the arithmetic that steps are made of.
//!
//! Each equation has a row of lanes: its value, then its sensitivities. A row is cut into vectors, so up to seven
//! sensitivities cost no more than the value. A *register* is one such row for every equation.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use crate::Stopped;
use crate::system::{Caller, refill};

const LANES: usize = 8;
const REGISTERS: usize = 13;

/// The system takes the time and the size first.
const FIRST_OF_STATE: usize = 2;

pub const STATE: usize = 0;
/// The rates of change of the state, or its last change.
pub const RATES: usize = 1;
/// The state at the end of the step that is being tried.
pub const TRIAL: usize = 8;
pub const SCRATCH: usize = 9;

/// A register and its weight.
pub type Term = (usize, f64);

/// One vector of one equation, in every register.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Element([[f64; LANES]; REGISTERS]);

/// The window that starts `lane` before the middle is the unit vector of that lane.
static UNITS: [f64; 2 * LANES] = {
    let mut units = [0.0; 2 * LANES];
    units[LANES] = 1.0;
    units
};

impl Element {
    #[inline(always)]
    fn get<S: Simd>(&self, simd: S, register: usize) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0[register])
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, terms: &[Term]) -> f64x8<S> {
        let mut sum = self.get(simd, terms[0].0) * terms[0].1;
        for &(register, weight) in &terms[1..] {
            sum = self.get(simd, register).mul_add(weight, sum);
        }
        sum
    }
}

pub struct Coupled<'c> {
    pub caller: Caller<'c>,
    elements: &'c mut [Element],
    /// How many vectors each equation has.
    vectors: usize,
    has_sensitivities: bool,
    /// Relative, then absolute.
    pub tolerances: [f64; 2],
}

impl<'c> Coupled<'c> {
    pub fn new(caller: Caller<'c>, elements: &'c mut Vec<Element>, sensitivities: usize, tolerances: [f64; 2]) -> Self {
        let vectors = (1 + sensitivities).div_ceil(LANES);
        refill(elements, caller.at.equations * vectors, Element::default());
        Self { caller, elements, vectors, has_sensitivities: sensitivities > 0, tolerances }
    }

    #[inline(always)]
    pub fn lane(&mut self, register: usize, equation: usize, lane: usize) -> &mut f64 {
        &mut self.elements[equation * self.vectors + lane / LANES].0[register][lane % LANES]
    }

    #[inline(always)]
    pub fn combine<S: Simd>(&mut self, simd: S, to: usize, terms: &[Term]) {
        for element in self.elements.iter_mut() {
            element.sum(simd, terms).store_array(&mut element.0[to]);
        }
    }

    /// The largest lane of a sum, in units of the tolerance. Infinite if any lane, or any of the trial, is not finite.
    /// The relative tolerance is of the state's size plus that of its move, which is `stride` times [`RATES`].
    #[inline(always)]
    pub fn norm<S: Simd>(&self, simd: S, stride: f64, terms: &[Term]) -> f64 {
        let [relative, absolute] = self.tolerances;
        let [mut largest, mut poison] = [f64x8::splat(simd, 0.0); 2];
        for element in self.elements.iter() {
            let size = element.get(simd, RATES).abs().mul_add(stride, element.get(simd, STATE).abs());
            let ratio = element.sum(simd, terms).abs() / size.mul_add(relative, absolute);
            largest = largest.max(ratio);
            poison = (ratio + element.get(simd, TRIAL)).mul_add(0.0, poison);
        }
        if poison.is_nan().any_true() { f64::INFINITY } else { largest.reduce_max() }
    }

    /// Sets `to` to the rates of change of `from`. `for_jacobian` asks the system for its slopes in any case.
    #[inline(always)]
    pub fn rates<S: Simd>(
        &mut self,
        simd: S,
        time: f64,
        from: usize,
        to: usize,
        for_jacobian: bool,
    ) -> Result<(), Stopped> {
        let (size, vectors) = (self.caller.at.equations, self.vectors);
        let inputs = &mut self.caller.at.inputs[..FIRST_OF_STATE + size];
        inputs[0] = time;
        for (equation, input) in inputs[FIRST_OF_STATE..].iter_mut().enumerate() {
            *input = self.elements[equation * vectors].0[from][0];
        }
        self.caller.evaluate(self.has_sensitivities || for_jacobian)?;
        match vectors {
            1 => self.chain_rule(simd, 1, from, to),
            _ => self.chain_rule(simd, vectors, from, to),
        }
        Ok(())
    }

    #[inline(always)]
    fn chain_rule<S: Simd>(&mut self, simd: S, vectors: usize, from: usize, to: usize) {
        let (at, elements) = (&*self.caller.at, &mut *self.elements);
        let (values, slopes) = at.outputs.split_at(at.equations);
        let inputs = if self.has_sensitivities { &at.pattern.inputs[..] } else { &[] };
        let unit = |lane: usize| &UNITS[LANES - lane % LANES..][..LANES];
        let is_value = f64x8::from_slice(simd, unit(0)).simd_eq(1.0);
        let mut start = 0;
        for (equation, (&value, &end)) in values.iter().zip(&at.pattern.ends).enumerate() {
            let end = (end as usize).min(inputs.len()).min(slopes.len());
            for vector in 0..vectors {
                let mut sum = f64x8::splat(simd, 0.0);
                for term in start..end {
                    let input = inputs[term] as usize;
                    if input.wrapping_sub(FIRST_OF_STATE) < values.len() {
                        sum = elements[(input - FIRST_OF_STATE) * vectors + vector]
                            .get(simd, from)
                            .mul_add(slopes[term], sum);
                    } else if vectors == 1 || at.columns[input] as usize / LANES == vector {
                        sum = f64x8::from_slice(simd, unit(at.columns[input] as usize)).mul_add(slopes[term], sum);
                    }
                }
                if vector == 0 {
                    sum = is_value.select(f64x8::splat(simd, value), sum);
                }
                sum.store_array(&mut elements[equation * vectors + vector].0[to]);
            }
            start = end;
        }
    }

    /// Multiplies by a row-major matrix with a row and a column for each equation.
    #[inline(always)]
    pub fn transform<S: Simd>(&mut self, simd: S, matrix: &[f64], from: usize, to: usize) {
        let vectors = self.vectors;
        for (equation, row) in matrix.chunks_exact(self.caller.at.equations).enumerate() {
            for vector in 0..vectors {
                let mut sum = f64x8::splat(simd, 0.0);
                for (other, &weight) in row.iter().enumerate() {
                    sum = self.elements[other * vectors + vector].get(simd, from).mul_add(weight, sum);
                }
                sum.store_array(&mut self.elements[equation * vectors + vector].0[to]);
            }
        }
    }

    /// At the start most sensitivities are zero, and a slope such as that of `sqrt(y)` may be infinite.
    pub fn forgive_zero_times_infinity(&mut self) {
        for (number, element) in self.elements.iter_mut().enumerate() {
            let sensitivities = &mut element.0[RATES][usize::from(number % self.vectors == 0)..];
            sensitivities.iter_mut().filter(|rate| rate.is_nan()).for_each(|rate| *rate = 0.0);
        }
    }
}
