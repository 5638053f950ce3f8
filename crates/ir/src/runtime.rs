//! What an evaluation changes besides its registers and buffers, whether it is interpreted or compiled.

use std::fmt::Write as _;
use std::io::Write as _;

use ppl_math::Rng;
use rand::SeedableRng;

use crate::Tape;
use crate::solve::Workspace;

/// The deepest recursion.
pub const MAX_CALL_DEPTH: usize = 10_000;

/// The most stack that the calls of one evaluation may take. The threads that run a model have twice as much.
pub const MAX_STACK_BYTES: usize = 128 << 20;

/// The most elements in one container, which only data can reach.
pub const MAX_BUFFER_LENGTH: usize = 1 << 30;

/// The most elements in all the containers that an evaluation has made and still uses.
pub const MAX_WORKING_LENGTH: usize = 1 << 28;

/// Roughly where the stack has reached. It grows downwards.
#[inline]
pub fn stack_position() -> usize {
    let local = 0u8;
    std::hint::black_box(&raw const local).addr()
}

/// Why an evaluation ended early. The interpreter can replay it and say more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The point has no density.
    Rejected,
    /// The program is wrong, as with an index out of range.
    Fatal,
}

pub struct Runtime {
    /// The sum of the factors so far.
    pub target: f64,
    pub rng: Rng,
    pub tape: Tape,
    /// Whether `print` is dropped, as when a point is replayed.
    pub silent: bool,
    line: String,
    /// Those that no running solver holds.
    pub(crate) workspaces: Vec<Workspace>,
    pub(crate) solver_depth: usize,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            target: 0.0,
            rng: Rng::seed_from_u64(0),
            tape: Tape::default(),
            silent: false,
            line: String::new(),
            workspaces: Vec::new(),
            solver_depth: 0,
        }
    }
}

impl Runtime {
    pub fn say_text(&mut self, text: &str) {
        self.line.push_str(text);
    }

    pub fn say_value(&mut self, value: f64) {
        let is_plain = value == 0.0 || (1e-5..1e16).contains(&value.abs());
        let _ = match value {
            _ if value.is_nan() => write!(self.line, "nan"),
            _ if is_plain => write!(self.line, "{value}"),
            _ => write!(self.line, "{value:e}"),
        };
    }

    /// Writes a real as C's `%g` does.
    pub fn say_rounded(&mut self, value: f64) {
        const DIGITS: i32 = 6;
        let scientific = format!("{value:.*e}", DIGITS as usize - 1);
        let Some((mantissa, exponent)) = scientific.split_once('e') else { return self.say_value(value) };
        match exponent.parse().expect("an exponent is an integer") {
            -4..DIGITS => self.say_value(scientific.parse().expect("a real reads back")),
            exponent => {
                let _ = write!(self.line, "{}e{exponent:+03}", mantissa.trim_end_matches('0').trim_end_matches('.'));
            }
        }
    }

    pub fn take_line(&mut self) -> String {
        std::mem::take(&mut self.line)
    }

    pub fn print_line(&mut self) {
        self.line.push('\n');
        if !self.silent {
            // A closed standard error is no reason to stop a run.
            let _ = std::io::stderr().write_all(self.line.as_bytes());
        }
        self.line.clear();
    }
}

/// A function from reals to reals that can pull adjoints back through its last evaluation.
pub trait Differentiable {
    fn forward(&mut self, inputs: &[f64], outputs: &mut [f64]) -> Result<(), Stop>;

    /// Adds to `input_adjoints`.
    fn reverse(&mut self, output_adjoints: &[f64], input_adjoints: &mut [f64]);
}
