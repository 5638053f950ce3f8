//! Numbered draws from an approximation. A draw is made again from its number, so none has to be kept.

use std::ops::Range;

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::gaussian::Gaussian;
use super::tails::Tails;
use crate::Stream;
use crate::centring::Centring;

/// Draws are made this many at a time.
pub const BLOCK: usize = 32;

/// The components take turns.
#[derive(Clone)]
pub struct Mixture {
    pub components: Vec<Component>,
    pub tails: Tails,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Component {
    pub centring: Centring,
    pub gaussian: Gaussian,
}

/// In the density's own coordinates.
pub struct Draws {
    /// Draw after draw.
    pub positions: Vec<f64>,
    /// That of each draw under its component.
    pub log_proposals: Vec<f64>,
}

impl Mixture {
    pub fn new(components: Vec<Component>, seed: u64) -> Self {
        Self { components, tails: Tails::default(), seed }
    }

    pub fn dimension(&self) -> usize {
        self.components[0].gaussian.mean.nrows()
    }

    pub fn draws(&self, numbers: &[usize]) -> Draws {
        let dimension = self.dimension();
        let mut draws =
            Draws { positions: vec![0.0; numbers.len() * dimension], log_proposals: vec![0.0; numbers.len()] };
        for (turn, Component { centring, gaussian }) in self.components.iter().enumerate() {
            let places = Vec::from_iter((0..numbers.len()).filter(|&i| numbers[i] % self.components.len() == turn));
            let (whitened, excesses) = self.whitened(&Vec::from_iter(places.iter().map(|&place| numbers[place])));
            let (positions, mut centring) = (gaussian.positions(whitened.as_ref()), centring.clone());
            for (j, (&place, own)) in places.iter().zip(gaussian.log_densities(whitened.as_ref())).enumerate() {
                let (written, log_jacobian) = centring.written(positions.col_as_slice(j));
                draws.positions[place * dimension..][..dimension].copy_from_slice(written);
                draws.log_proposals[place] = own + excesses[j] - log_jacobian;
            }
        }
        draws
    }

    /// A column for each draw, and what the tails add to its log density.
    pub fn whitened(&self, numbers: &[usize]) -> (Mat<f64>, Vec<f64>) {
        let mut whitened = Mat::zeros(self.dimension(), numbers.len());
        let excesses = Vec::from_iter(numbers.iter().enumerate().map(|(j, &number)| {
            let (mut rng, draw) = (Stream::Draws.rng(self.seed, number), whitened.col_as_slice_mut(j));
            draw.fill_with(|| rng.sample(StandardNormal));
            self.tails.widen(draw, &mut rng)
        }));
        (whitened, excesses)
    }
}

pub fn blocks(all: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(BLOCK).map(move |start| start..all.end.min(start + BLOCK))
}
