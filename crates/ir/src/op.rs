//! The scalar operations that compile to a few instructions.

/// Operands have one kind, and so has the result, unless noted. Conditions are ints: 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    Copy,
    Add,
    Subtract,
    Abs,
    /// A NaN operand is ignored, as in C's `fmin`.
    Minimum,
    Maximum,
    /// `if a { b } else { c }`, with `a` a condition.
    Select,

    // Reals.
    Multiply,
    Divide,
    Negate,
    Sqrt,
    Floor,
    /// A copy that has no derivative.
    Detach,

    // Ints.
    IntMultiply,
    /// `a + b * c`.
    Offset,
    /// Rounds towards zero. The divisor is not zero.
    Quotient,
    Remainder,

    ToReal,
    /// A real to an int, towards zero.
    Truncate,

    // Conditions, from ints or reals.
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    /// Of a real.
    IsFinite,
    /// Of ints: `1 <= a <= b`.
    Within,
    /// Whether an int fits 32 bits.
    Fits,

    // Conditions, from conditions.
    And,
    Or,
    Not,
}

impl Op {
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Copy | Abs | Negate | Sqrt | Floor | Detach | ToReal | Truncate | IsFinite | Fits | Not => 1,
            Select | Offset => 3,
            _ => 2,
        }
    }

    pub fn is_condition(self) -> bool {
        self >= Op::Less
    }

    /// Ints are held as whole reals; adding zero keeps them from becoming `-0.0`.
    #[inline(always)]
    pub fn apply(self, [a, b, c]: [f64; 3]) -> f64 {
        use Op::*;
        match self {
            Copy | Detach | ToReal => a,
            Add => a + b,
            Subtract => a - b,
            Abs => a.abs(),
            Minimum => a.min(b),
            Maximum => a.max(b),
            Select if a != 0.0 => b,
            Select => c,
            Multiply => a * b,
            Divide => a / b,
            Negate => -a,
            Sqrt => a.sqrt(),
            Floor => a.floor(),
            IntMultiply => a * b + 0.0,
            Offset => a + b * c,
            Quotient => (a / b).trunc() + 0.0,
            Remainder => a % b + 0.0,
            Truncate => a.trunc() + 0.0,
            Less => f64::from(a < b),
            LessOrEqual => f64::from(a <= b),
            Equal => f64::from(a == b),
            NotEqual => f64::from(a != b),
            IsFinite => f64::from(a.is_finite()),
            Within => f64::from(1.0 <= a && a <= b),
            Fits => f64::from(f64::from(i32::MIN) <= a && a <= f64::from(i32::MAX)),
            And => f64::from(a != 0.0 && b != 0.0),
            Or => f64::from(a != 0.0 || b != 0.0),
            Not => f64::from(a == 0.0),
        }
    }
}
