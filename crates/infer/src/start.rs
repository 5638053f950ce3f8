//! Where a chain begins.

use rand::RngExt;

use crate::hamiltonian::{Hamiltonian, State};
use crate::{Density, Error, Rng};

const TRIES: usize = 100;
const RADIUS: f64 = 2.0;

/// A random point with a finite log density and gradient.
pub(crate) fn find<D: Density>(hamiltonian: &mut Hamiltonian<D>, rng: &mut Rng) -> Result<State, Error<D::Error>> {
    let mut state = State::new(hamiltonian.density.dimension());
    let tries = if state.position().is_empty() { 1 } else { TRIES };
    let mut first = None;
    for _ in 0..tries {
        state.position_mut().fill_with(|| rng.random_range(-RADIUS..RADIUS));
        hamiltonian.evaluate(&mut state)?;
        if state.log_density.is_finite() && state.gradient().iter().all(|slope| slope.is_finite()) {
            return Ok(state);
        }
        first.get_or_insert_with(|| state.position().to_vec());
    }
    Err(Error::NoStart { tries, position: first.unwrap_or_default() })
}
