//! The derivative of each operation. Primitives bring their own slopes.

use ppl_ir::Op;

/// Where a rule writes its arithmetic.
pub trait Algebra {
    type Value: Copy;

    fn constant(&mut self, value: f64) -> Self::Value;

    fn op(&mut self, op: Op, operands: &[Self::Value]) -> Self::Value;
}

/// How the adjoint of a result reaches one operand.
#[derive(Clone, Copy)]
pub enum Slope<V> {
    One,
    MinusOne,
    Times(V),
    /// All of it where the condition has this truth, and otherwise none. This is a select and never a product,
    /// so that NaN on the other side is left behind.
    Where(V, bool),
}

/// Whether the result of `op` has a slope in this operand.
pub fn depends_on(op: Op, operand: usize) -> bool {
    use Op::*;
    match op {
        Copy | Add | Subtract | Abs | Minimum | Maximum | Multiply | Divide | Negate | Sqrt => true,
        Select => operand > 0,
        _ => false,
    }
}

/// The slope of `result = op(operands)` in an operand that it [`depends_on`].
pub fn slope<A: Algebra>(
    algebra: &mut A,
    op: Op,
    operand: usize,
    operands: [A::Value; 3],
    result: A::Value,
) -> Slope<A::Value> {
    let [a, b, _] = operands;
    match (op, operand) {
        (Op::Copy | Op::Add, _) | (Op::Subtract, 0) => Slope::One,
        (Op::Negate | Op::Subtract, _) => Slope::MinusOne,
        (Op::Multiply, _) => Slope::Times(operands[1 - operand]),
        (Op::Divide, _) => {
            let one = algebra.constant(1.0);
            let reciprocal = algebra.op(Op::Divide, &[one, b]);
            if operand == 0 {
                return Slope::Times(reciprocal);
            }
            let negated = algebra.op(Op::Negate, &[result]);
            Slope::Times(algebra.op(Op::Multiply, &[negated, reciprocal]))
        }
        (Op::Sqrt, _) => {
            let half = algebra.constant(0.5);
            Slope::Times(algebra.op(Op::Divide, &[half, result]))
        }
        (Op::Abs, _) => {
            let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|value| algebra.constant(value));
            let (positive, negative) = (algebra.op(Op::Less, &[zero, a]), algebra.op(Op::Less, &[a, zero]));
            let otherwise = algebra.op(Op::Select, &[negative, minus_one, zero]);
            Slope::Times(algebra.op(Op::Select, &[positive, one, otherwise]))
        }
        (Op::Minimum | Op::Maximum, _) => Slope::Where(algebra.op(Op::Equal, &[result, b]), operand == 1),
        (Op::Select, _) => Slope::Where(a, operand == 1),
        _ => unreachable!("{op} has no slope"),
    }
}
