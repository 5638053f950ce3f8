//! Integrals by the double-exponential rules of Takahasi and Mori: a change of variable after which the integrand dies
//! away so fast that the trapezoid rule converges, even if the integrand is singular at a limit.
//!
//! Slopes in the arguments are integrated on the same nodes, and those in the limits follow Leibniz's rule.

use std::f64::consts::FRAC_PI_2;
use std::sync::OnceLock;

use crate::failure::non_negative;
use crate::system::{Caller, refill};
use crate::{Failure, Problem, Slopes};

/// Level `k` has its nodes `2^-k` apart. An integrand that has been zero everywhere is searched for longer.
const LEAST_LEVEL: usize = 3;
const LEAST_LEVEL_IF_ZERO: usize = 8;
const MOST_LEVEL: usize = 15;

/// The last node is about 1e-290 from a finite limit.
const REACH: f64 = 6.75;

/// Nodes from here on are within 1e-6 of a limit or beyond 1e6. Their values may overflow, or be too small to matter.
const TAIL: f64 = 3.0;

/// At least this share of the outermost terms lies beyond them. It exposes an integral that diverges only slowly.
const EDGE_SHARE: f64 = 1e-3;

/// For the integrand, and for each of its slopes.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    term: f64,
    total: f64,
    /// The total of the terms' sizes.
    norm: f64,
    /// The size of the outermost term so far on this side.
    edge: f64,
    /// The total of the level before.
    previous: f64,
}

pub fn integrate(
    problem: &Problem,
    varies: &dyn Fn(usize) -> bool,
    caller: &mut Caller,
    sums: &mut Vec<Sum>,
    result: &mut [f64],
    slopes: &mut Slopes,
) -> Result<(), Failure> {
    let (lower, upper, width) = (problem.times[0], problem.times[1], slopes.columns.len());
    if !(lower < upper || lower == upper && lower.is_finite()) {
        return Err(Failure::Limits(lower, upper));
    }
    non_negative("its relative tolerance", problem.controls[0])?;
    let is_bounded = lower.is_finite() && upper.is_finite();
    // Reals are densest around zero, and integrands are often singular there.
    let is_split = lower < 0.0 && 0.0 < upper && (lower.is_finite() || upper.is_finite());
    let middle = if is_split { 0.0 } else { upper };
    result[0] = 0.0;
    refill(&mut slopes.matrix, width, 0.0);
    for (lower, upper) in [(lower, middle), (middle, upper)].into_iter().filter(|(lower, upper)| lower < upper) {
        refill(sums, 1 + width, Sum::default());
        let spacing = Piece { lower, upper, is_bounded }.refine(problem.controls, caller, sums)?;
        result.iter_mut().chain(&mut slopes.matrix).zip(&*sums).for_each(|(total, sum)| *total += spacing * sum.total);
    }
    for (input, (limit, sign)) in (problem.first_time()..).zip([(lower, -1.0), (upper, 1.0)]) {
        if varies(input) && limit.is_finite() {
            caller.at.inputs[..2].copy_from_slice(&[limit, if is_bounded { 0.0 } else { f64::NAN }]);
            caller.evaluate(false)?;
            slopes.others.push((0, input, sign * caller.at.outputs[0]));
        }
    }
    Ok(())
}

struct Piece {
    lower: f64,
    upper: f64,
    /// Whether both limits of the whole integral are finite.
    is_bounded: bool,
}

impl Piece {
    /// Halves the spacing until no sum moves, and gives that spacing.
    fn refine(&self, [tolerance, _, levels]: [f64; 3], caller: &mut Caller, sums: &mut [Sum]) -> Result<f64, Failure> {
        let (mut reach, mut error) = ([REACH; 2], f64::INFINITY);
        for level in 0..=MOST_LEVEL.min(levels as usize) {
            let spacing = 0.5f64.powi(level as i32);
            let mut edge = 0.0;
            for (side, reach) in reach.iter_mut().enumerate() {
                // The middle node belongs to one side.
                let nodes = nodes(level).iter().skip(usize::from(level == 0 && side == 1));
                let mut needed = TAIL;
                for node in nodes.take_while(|node| node.t <= *reach) {
                    if self.add(node, side == 1, caller, sums)? && node.t + 2.0 * spacing > needed {
                        needed = node.t + 2.0 * spacing;
                    }
                }
                edge += sums[0].edge;
                if level > 0 && sums[0].norm > 0.0 {
                    *reach = needed.min(*reach);
                }
            }
            let change = |sum: &Sum| (sum.total - 2.0 * sum.previous).abs() / sum.norm.max(f64::MIN_POSITIVE);
            error = sums.iter().map(|sum| if sum.norm.is_finite() { change(sum) } else { 1.0 }).fold(0.0, f64::max);
            error = error.max(EDGE_SHARE * edge / (spacing * sums[0].norm));
            if error <= tolerance && level >= if sums[0].norm > 0.0 { LEAST_LEVEL } else { LEAST_LEVEL_IF_ZERO } {
                return Ok(spacing);
            }
            sums.iter_mut().for_each(|sum| sum.previous = sum.total);
        }
        Err(Failure::NoConvergence { error, tolerance })
    }

    /// Adds a node's terms, and says whether any is large enough to count.
    fn add(&self, node: &Node, is_upper: bool, caller: &mut Caller, sums: &mut [Sum]) -> Result<bool, Failure> {
        let (x, complement, weight) = self.place(node, is_upper);
        if weight < f64::MIN_POSITIVE {
            return Ok(false);
        }
        caller.at.inputs[..2].copy_from_slice(&[x, if self.is_bounded { complement } else { f64::NAN }]);
        caller.evaluate(sums.len() > 1)?;
        let value = caller.at.outputs[0];
        sums.iter_mut().for_each(|sum| sum.term = 0.0);
        if sums.len() > 1 {
            // A factor that has underflowed wins over one that has overflowed.
            let settled = |slope: f64| if value == 0.0 && !slope.is_finite() { 0.0 } else { weight * slope };
            caller.at.for_each_slope(|_, input, slope| sums[caller.at.columns[input] as usize].term = settled(slope));
        }
        sums[0].term = weight * value;
        let mut counts = false;
        for sum in sums {
            if sum.term.is_finite() {
                (sum.total, sum.norm) = (sum.total + sum.term, sum.norm + sum.term.abs());
                sum.edge = sum.term.abs();
                counts |= sum.term.abs() > f64::EPSILON * sum.norm;
            } else if node.t < TAIL && x != self.lower && x != self.upper {
                return Err(Failure::Singular(x));
            }
        }
        Ok(counts)
    }

    /// The point, the nearer limit less the point, and the weight.
    fn place(&self, &Node { decay, growth, speed, .. }: &Node, is_upper: bool) -> (f64, f64, f64) {
        let (sign, away) = if is_upper { (1.0, growth) } else { (-1.0, decay) };
        match (self.lower.is_finite(), self.upper.is_finite()) {
            (true, true) => {
                let share = decay * decay / (1.0 + decay * decay);
                let distance = (self.upper - self.lower) * share;
                let limit = if is_upper { self.upper } else { self.lower };
                (limit - sign * distance, sign * distance, 2.0 * speed * distance * (1.0 - share))
            }
            (true, false) => (self.lower + away, f64::NAN, speed * away),
            (false, true) => (self.upper - away, f64::NAN, speed * away),
            (false, false) => (0.5 * sign * (growth - decay), f64::NAN, 0.5 * speed * (growth + decay)),
        }
    }
}

/// With `u = pi / 2 sinh(t)`: `exp(-u)`, `exp(u)` and `du/dt`.
struct Node {
    t: f64,
    decay: f64,
    growth: f64,
    speed: f64,
}

/// Those that a level adds, from the middle outwards.
fn nodes(level: usize) -> &'static [Node] {
    static LEVELS: [OnceLock<Vec<Node>>; MOST_LEVEL + 1] = [const { OnceLock::new() }; _];
    LEVELS[level].get_or_init(|| {
        let numbers = if level == 0 { (0..).step_by(1) } else { (1..).step_by(2) };
        let places = numbers.map(|number| f64::from(number) * 0.5f64.powi(level as i32)).take_while(|&t| t <= REACH);
        let node = |t: f64| {
            let u = FRAC_PI_2 * t.sinh();
            Node { t, decay: (-u).exp(), growth: u.exp(), speed: FRAC_PI_2 * t.cosh() }
        };
        places.map(node).collect()
    })
}
