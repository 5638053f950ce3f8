//! The tree building of multinomial NUTS (Hoffman and Gelman 2014; Betancourt 2017).
//!
//! States live in a pool and never move: a tree names them by slot, and a new leaf takes the lowest slot
//! that nothing names. The pool stops growing at about two states per level of depth.

use std::hint::select_unpredictable;

use rand::RngExt;

use crate::hamiltonian::{Hamiltonian, Split, State, is_steady};
use crate::{Density, MAX_DEPTH, Rng};

/// An energy error beyond which the integrator has left the trajectory.
const DIVERGENCE: f64 = 1000.0;
/// A log weight beyond which all weights are rescaled, well before their sum can overflow.
const HEAVY: f64 = 300.0;

type Slot = usize;

pub(crate) struct Nuts {
    states: Vec<State>,
    current: Slot,
    pub max_depth: u32,
    /// Whether a step that upsets the energy is taken again in parts.
    pub splits_steps: bool,
    /// Finished subtrees that wait for a sibling, largest first.
    waiting: Vec<Subtree>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Transition {
    pub acceptance: f64,
    pub depth: u32,
    pub leapfrogs: u64,
    pub divergent: bool,
    pub energy: f64,
}

#[derive(Clone, Copy)]
struct Subtree {
    first: Slot,
    last: Slot,
    /// One bit for each slot that this subtree, those that wait before it or the trajectory still need.
    held: u64,
}

/// What the leaves of one trajectory add up to.
#[derive(Default)]
struct Tally {
    initial_energy: f64,
    /// A state's weight is `exp(initial_energy - energy - shift)`.
    shift: f64,
    old_weight: f64,
    new_weight: f64,
    acceptance: f64,
    steps: u32,
    divergent: bool,
}

impl Nuts {
    pub fn new(dimension: usize) -> Self {
        let (states, waiting) = (vec![State::new(dimension)], Vec::with_capacity(MAX_DEPTH as usize));
        Self { states, current: 0, max_depth: 1, splits_steps: false, waiting }
    }

    /// Doubles a trajectory through the current state until it turns, and moves to one of its states.
    pub fn transition<D: Density>(
        &mut self,
        hamiltonian: &mut Hamiltonian<D>,
        step_size: f64,
        rng: &mut Rng,
    ) -> Result<Transition, D::Error> {
        self.refresh_momentum(rng);
        let mut tally = Tally { initial_energy: self.current().energy(), old_weight: 1.0, ..Tally::default() };
        // The earliest state and the latest.
        let mut ends = [self.current; 2];
        let (mut depth, evaluations) = (0, hamiltonian.evaluations);
        while depth < self.max_depth.clamp(1, MAX_DEPTH) {
            let side = usize::from(rng.random::<bool>());
            let direction = [-1.0, 1.0][side];
            let held = 1 << ends[0] | 1 << ends[1] | 1 << self.current;
            let old = Subtree { first: ends[1 - side], last: ends[side], held };
            let Some((new, proposal)) = self.extend(hamiltonian, old, depth, direction * step_size, &mut tally, rng)?
            else {
                break;
            };
            depth += 1;
            // Favouring the new half moves further, and leaves the distribution unchanged.
            let accepted = rng.random::<f64>() * tally.old_weight < tally.new_weight;
            self.current = select_unpredictable(accepted, proposal, self.current);
            tally.old_weight += std::mem::take(&mut tally.new_weight);
            ends[side] = new.last;
            if self.turns(hamiltonian, old, new, direction) {
                break;
            }
        }
        let Tally { acceptance, steps, divergent, .. } = tally;
        let (acceptance, leapfrogs) = (acceptance / f64::from(steps), hamiltonian.evaluations - evaluations);
        Ok(Transition { acceptance, depth, leapfrogs, divergent, energy: self.current().energy() })
    }

    /// Builds `2^depth` states beyond `old` and picks one by weight, unless they diverge or turn among themselves.
    fn extend<D: Density>(
        &mut self,
        hamiltonian: &mut Hamiltonian<D>,
        old: Subtree,
        depth: u32,
        step: f64,
        tally: &mut Tally,
        rng: &mut Rng,
    ) -> Result<Option<(Subtree, Slot)>, D::Error> {
        self.waiting.clear();
        let (mut newest, mut proposal) = (old, old.last);
        for count in 1..=1u32 << depth {
            let splits_steps = self.splits_steps;
            let (leaf, [from, to]) = self.next_leaf(newest.last, newest.held | 1 << proposal);
            let mut pair_turns = hamiltonian.leapfrog(from, to, step)?;
            tally.steps += 1;
            let is_split = splits_steps && !is_steady(from.energy(), to.energy());
            if is_split {
                match hamiltonian.split(from, to, step)? {
                    Split::Done { turns } => pair_turns = turns,
                    failure => {
                        tally.divergent = matches!(failure, Split::Divergent);
                        return Ok(None);
                    }
                }
            }
            let Some(weight) = tally.weigh(to.energy(), is_split) else { return Ok(None) };
            proposal = select_unpredictable(rng.random::<f64>() * tally.new_weight <= weight, leaf, proposal);

            // As in a binary counter, each trailing zero of `count` completes one more level.
            newest = Subtree { first: leaf, last: leaf, held: 0 };
            for level in 0..count.trailing_zeros() {
                let sibling = self.waiting.pop().expect("a carry has a subtree to join");
                if if level == 0 { pair_turns } else { self.turns(hamiltonian, sibling, newest, step.signum()) } {
                    return Ok(None);
                }
                newest.first = sibling.first;
            }
            newest.held = self.waiting.last().unwrap_or(&old).held | 1 << newest.first | 1 << leaf;
            self.waiting.push(newest);
        }
        Ok(Some((newest, proposal)))
    }

    /// The energy error of one step from the current state, which stays current.
    pub fn trial_step<D: Density>(&mut self, hamiltonian: &mut Hamiltonian<D>, step: f64) -> Result<f64, D::Error> {
        let (_, [from, to]) = self.next_leaf(self.current, 1 << self.current);
        hamiltonian.leapfrog(from, to, step)?;
        Ok(to.energy() - from.energy())
    }

    pub fn move_to<D: Density>(&mut self, hamiltonian: &mut Hamiltonian<D>, position: &[f64]) -> Result<(), D::Error> {
        hamiltonian.place(&mut self.states[self.current], position)
    }

    pub fn refresh_momentum(&mut self, rng: &mut Rng) {
        self.states[self.current].refresh_momentum(rng);
    }

    #[inline]
    pub fn current(&self) -> &State {
        &self.states[self.current]
    }

    /// The lowest free slot, with the states to step from and into.
    #[inline]
    fn next_leaf(&mut self, from: Slot, held: u64) -> (Slot, [&mut State; 2]) {
        let leaf = held.trailing_ones() as Slot;
        if leaf == self.states.len() {
            self.states.push(self.states[from].clone());
        }
        (leaf, self.states.get_disjoint_mut([from, leaf]).expect("the edge of a tree is held"))
    }

    #[inline]
    fn turns<D: Density>(&self, hamiltonian: &Hamiltonian<D>, old: Subtree, new: Subtree, direction: f64) -> bool {
        hamiltonian.turns([old.first, old.last, new.first, new.last].map(|slot| &self.states[slot]), direction)
    }
}

impl Tally {
    /// Returns a new leaf's weight, or `None` if it diverges. A split step counts as refused, so that warmup
    /// shortens steps that often need splitting.
    #[inline]
    fn weigh(&mut self, energy: f64, is_split: bool) -> Option<f64> {
        let gain = self.initial_energy - energy;
        if gain < -DIVERGENCE {
            self.divergent = true;
            return None;
        }
        if gain - self.shift > HEAVY {
            let factor = (self.shift - gain).exp();
            self.old_weight *= factor;
            self.new_weight *= factor;
            self.shift = gain;
        }
        let weight = (gain - self.shift).exp();
        if !is_split {
            self.acceptance += if self.shift == 0.0 { weight } else { gain.exp() }.min(1.0);
        }
        self.new_weight += weight;
        Some(weight)
    }
}
