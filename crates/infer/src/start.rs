//! Where a chain begins.

use rand::RngExt;

use crate::hamiltonian::{Hamiltonian, State};
use crate::{Density, Error, Rng};

const TRIES: usize = 100;
const RADIUS: f64 = 2.0;
/// Far enough below this log density, rounding hides the kinetic energy and a chain cannot move.
const ABYSS: f64 = -1e10;

/// The first random point with a finite gradient and a log density above the abyss, or else the highest finite one.
pub(crate) fn find<D: Density>(hamiltonian: &mut Hamiltonian<D>, rng: &mut Rng) -> Result<State, Error<D::Error>> {
    let mut state = State::new(hamiltonian.density.dimension());
    let tries = if state.position().is_empty() { 1 } else { TRIES };
    let (mut first_rejected, mut highest) = (None, None::<State>);
    for _ in 0..tries {
        state.position_mut().fill_with(|| rng.random_range(-RADIUS..RADIUS));
        hamiltonian.evaluate(&mut state)?;
        if !(state.log_density.is_finite() && state.gradient().iter().all(|slope| slope.is_finite())) {
            first_rejected.get_or_insert_with(|| state.position().to_vec());
        } else if state.log_density > ABYSS {
            return Ok(state);
        } else if highest.as_ref().is_none_or(|highest| state.log_density > highest.log_density) {
            highest = Some(state.clone());
        }
    }
    highest.ok_or_else(|| Error::NoStart { tries, position: first_rejected.unwrap_or_default() })
}
