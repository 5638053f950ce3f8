//! Expressions, and the intrinsics on scalars.

use ppl_check::tree::{Expr, ExprKind, Intrinsic};
use ppl_grammar::Span;
use ppl_ir::{Kind, Op, Reg, Stmt, Stop};

use crate::Lowerer;
use crate::emit::copy;
use crate::message::say;
use crate::view::{Value, kind};

/// The most operations that are computed in vain to avoid a branch.
const MAX_SPECULATED: usize = 8;

impl<'p> Lowerer<'p> {
    pub fn expr(&mut self, expr: &'p Expr) -> Value {
        let value = match &expr.kind {
            ExprKind::Int(value) => Value::Scalar(self.int(i64::from(*value))),
            ExprKind::Real(value) => Value::Scalar(self.builder.real(*value)),
            ExprKind::Variable(id) => self.bound(*id),
            ExprKind::Call(call) => self.call(call, &expr.ty),
            ExprKind::And(left, right) => Value::Scalar(self.logical(Op::And, left, right)),
            ExprKind::Or(left, right) => Value::Scalar(self.logical(Op::Or, left, right)),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.conditional(expr, condition, [then, otherwise])
            }
            ExprKind::Index { .. } | ExprKind::Part(..) => {
                let place = self.place(expr);
                self.read_place(place)
            }
            ExprKind::Stack(items) => self.stack(items, expr),
            ExprKind::Parts(parts) => Value::Parts(parts.iter().map(|part| self.expr(part)).collect()),
            ExprKind::Target => {
                let to = self.builder.temporary(Kind::Real);
                self.builder.push(Stmt::Target { to });
                Value::Scalar(to)
            }
        };
        self.conform(value, &expr.ty)
    }

    pub fn scalar(&mut self, expr: &'p Expr) -> Reg {
        self.expr(expr).scalar()
    }

    pub fn scalar_as(&mut self, expr: &'p Expr, kind: Kind) -> Reg {
        let value = self.scalar(expr);
        self.promote(value, kind)
    }

    pub fn condition(&mut self, expr: &'p Expr) -> Reg {
        let value = self.scalar(expr);
        self.truth(value)
    }

    fn logical(&mut self, op: Op, left: &'p Expr, right: &'p Expr) -> Reg {
        let left = self.condition(left);
        if let Some(value) = self.builder.constant_value(left) {
            return if (value != 0.0) == (op == Op::Or) { left } else { self.condition(right) };
        }
        let (mut block, right) = self.nested(|this| this.condition(right));
        if can_speculate(&block) {
            self.splice(block);
            return self.op(op, &[left, right]);
        }
        let result = self.settled(Kind::Int);
        self.facts.mark_condition(result);
        block.push(copy(result, right));
        let decided = vec![copy(result, self.int(i64::from(op == Op::Or)))];
        if op == Op::And {
            self.push_if(left, block, decided)
        } else {
            self.push_if(left, decided, block)
        }
        result
    }

    fn conditional(&mut self, whole: &Expr, condition: &'p Expr, arms: [&'p Expr; 2]) -> Value {
        let condition = self.condition(condition);
        if let Some(value) = self.builder.constant_value(condition) {
            return self.expr(arms[usize::from(value == 0.0)]);
        }
        if !whole.ty.is_scalar() {
            let meeting = self.meeting(&whole.ty);
            let [then, otherwise] = arms.map(|arm| {
                let (block, ()) = self.nested(|this| {
                    let value = this.expr(arm);
                    this.deliver(&meeting, value);
                });
                block
            });
            self.push_if(condition, then, otherwise);
            return self.received(&meeting);
        }
        let kind = kind(&whole.ty);
        let [(mut then, a), (mut otherwise, b)] = arms.map(|arm| self.nested(|this| this.scalar_as(arm, kind)));
        if can_speculate(&then) && can_speculate(&otherwise) {
            self.splice(then);
            self.splice(otherwise);
            return Value::Scalar(self.op(Op::Select, &[condition, a, b]));
        }
        let result = self.settled(kind);
        then.push(copy(result, a));
        otherwise.push(copy(result, b));
        self.push_if(condition, then, otherwise);
        Value::Scalar(result)
    }

    pub fn scalar_intrinsic(&mut self, intrinsic: Intrinsic, operands: &[Reg], span: Span) -> Reg {
        use Intrinsic::*;
        let is_int = operands.iter().all(|&reg| self.builder.kind(reg) == Kind::Int)
            && !matches!(intrinsic, Sqrt | Floor | ToReal | IsNan | IsFinite | Detach);
        let kind = if is_int { Kind::Int } else { Kind::Real };
        let [a, b] = [0, operands.len() - 1].map(|position| self.promote(operands[position], kind));
        match intrinsic {
            Add | Subtract | Multiply | Divide | Remainder | Negate | Abs if is_int => {
                self.int_arithmetic(intrinsic, [a, b], self.blame(span))
            }
            Add => self.op(Op::Add, &[a, b]),
            Subtract => self.op(Op::Subtract, &[a, b]),
            Multiply => self.op(Op::Multiply, &[a, b]),
            Divide => self.op(Op::Divide, &[a, b]),
            Negate => self.op(Op::Negate, &[a]),
            Abs => self.op(Op::Abs, &[a]),
            Less => self.op(Op::Less, &[a, b]),
            LessOrEqual => self.op(Op::LessOrEqual, &[a, b]),
            Greater => self.op(Op::Less, &[b, a]),
            GreaterOrEqual => self.op(Op::LessOrEqual, &[b, a]),
            Equal => self.op(Op::Equal, &[a, b]),
            NotEqual | IsNan => self.op(Op::NotEqual, &[a, b]),
            Not => {
                let truth = self.truth(a);
                self.op(Op::Not, &[truth])
            }
            Minimum => self.op(Op::Minimum, &[a, b]),
            Maximum => self.op(Op::Maximum, &[a, b]),
            Sqrt => self.op(Op::Sqrt, &[a]),
            Floor => self.op(Op::Floor, &[a]),
            IsFinite => self.op(Op::IsFinite, &[a]),
            Detach => self.op(Op::Detach, &[a]),
            ToInt if !is_int => self.truncate(a, self.blame(span)),
            ToInt | ToReal => a,
            _ => unreachable!("{intrinsic:?} does not take these scalars"),
        }
    }

    fn int_arithmetic(&mut self, intrinsic: Intrinsic, [a, b]: [Reg; 2], span: Span) -> Reg {
        if matches!(intrinsic, Intrinsic::Divide | Intrinsic::Remainder) {
            let is_divisor = self.op(Op::NotEqual, &[b, Reg::ZERO]);
            self.require(is_divisor, Stop::Rejected, span, |this| say!(this, "the int ", a, " is divided by zero"));
        }
        let (result, can_overflow) = match intrinsic {
            Intrinsic::Add => (self.op(Op::Add, &[a, b]), true),
            Intrinsic::Subtract => (self.op(Op::Subtract, &[a, b]), self.least(a).min(self.least(b)) < 0.0),
            Intrinsic::Multiply => (self.op(Op::IntMultiply, &[a, b]), true),
            Intrinsic::Divide => (self.op(Op::Quotient, &[a, b]), self.least(b) < 0.0),
            Intrinsic::Remainder => (self.op(Op::Remainder, &[a, b]), false),
            Intrinsic::Negate => (self.op(Op::Subtract, &[Reg::ZERO, a]), true),
            _ => (self.op(Op::Abs, &[a]), true),
        };
        // The library's ints may be wider, and are checked as they reach the user.
        if can_overflow && !self.in_library() {
            self.require_fits(result, Stop::Fatal, span);
        }
        result
    }

    pub fn require_fits(&mut self, value: Reg, stop: Stop, span: Span) {
        let fits = self.op(Op::Fits, &[value]);
        self.require(fits, stop, span, |this| say!(this, "the result ", value, " does not fit in a 32-bit int"));
    }

    fn truncate(&mut self, value: Reg, span: Span) -> Reg {
        let (below, above) =
            (self.builder.real(f64::from(i32::MIN) - 1.0), self.builder.real(f64::from(i32::MAX) + 1.0));
        let (is_above, is_below) = (self.op(Op::Less, &[below, value]), self.op(Op::Less, &[value, above]));
        let fits = self.op(Op::And, &[is_above, is_below]);
        self.require(fits, Stop::Rejected, span, |this| say!(this, value, " cannot be converted to a 32-bit int"));
        if self.builder.constant_value(fits) == Some(0.0) { Reg::ZERO } else { self.op(Op::Truncate, &[value]) }
    }
}

/// Whether a block is cheap and is safe whatever its operands.
fn can_speculate(block: &[Stmt]) -> bool {
    let is_safe = |op| !matches!(op, Op::Quotient | Op::Remainder | Op::Truncate);
    block.len() <= MAX_SPECULATED && block.iter().all(|stmt| matches!(stmt, Stmt::Set { op, .. } if is_safe(*op)))
}
