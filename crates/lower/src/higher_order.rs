//! The functions that take a function. Neither splits its work: the specialiser sees through them, and shares long
//! kernels among threads however they were written.

use ppl_check::tree::{Call, FunctionId};
use ppl_ir::{Kind, Op, Reg, Stmt, Stop};

use crate::Lowerer;
use crate::message::say;
use crate::view::Value;

impl<'p> Lowerer<'p> {
    /// One call on the whole range, if that is not empty.
    pub fn reduce_sum(&mut self, function: FunctionId, call: &'p Call) -> Value {
        let values: Vec<Value> = call.arguments.iter().map(|argument| self.expr(argument)).collect();
        let (one, grain) = (self.int(1), values[1].scalar());
        let is_positive = self.op(Op::LessOrEqual, &[one, grain]);
        self.require(is_positive, Stop::Rejected, call.arguments[1].span, |this| {
            say!(this, "the grain size of `reduce_sum` must be positive, but it is ", grain);
        });
        let size = values[0].sizes()[0];
        let arguments = [&[values[0].clone(), Value::Scalar(one), Value::Scalar(size)], &values[2..]].concat();
        let (total, zero) = (self.settled(Kind::Real), self.builder.real(0.0));
        let whole = |this: &mut Self| {
            let sum = this.invoke(function, arguments, &[], call.span).scalar();
            this.builder.assign(total, sum);
        };
        self.branch(size, whole, |this| this.builder.assign(total, zero));
        Value::Scalar(total)
    }

    /// Only a job knows the length of its result, so the results go to a buffer that doubles when it is full.
    pub fn map_rect(&mut self, function: FunctionId, call: &'p Call) -> Value {
        let values: Vec<Value> = call.arguments.iter().map(|argument| self.expr(argument)).collect();
        let jobs = values[1].sizes()[0];
        for (value, argument) in values.iter().zip(&call.arguments).skip(2) {
            let names = || ["the array of the jobs' parameters".into(), "this array".into()];
            self.require_same_sizes([&[jobs], &value.sizes()[..1]], argument.span, names);
        }
        let (store, empty) = (self.builder.buffer(), self.allocate(&[Reg::ZERO], Kind::Real));
        self.builder.push(Stmt::Alias { to: store, from: empty.buffer });
        let [length, capacity] = [Kind::Int; 2].map(|kind| self.builder.mutable(kind));
        [length, capacity].into_iter().for_each(|reg| self.builder.assign(reg, Reg::ZERO));
        let stored = |this: &mut Self, offset, size| this.lay_out(store, offset, &[size], Kind::Real).0;
        self.count(Reg::ZERO, jobs, |this, job| {
            let mut arguments = vec![values[0].clone()];
            arguments.extend(values[1..].iter().map(|value| this.entry(value, &[job])));
            let result = this.invoke(function, arguments, &[], call.span);
            let (start, size) = (this.snapshot(length), result.sizes()[0]);
            let end = this.op(Op::Add, &[start, size]);
            let is_full = this.op(Op::Less, &[capacity, end]);
            let grow = |this: &mut Self| {
                let doubled = this.op(Op::Add, &[end, end]);
                let (larger, old) = (this.allocate(&[doubled], Kind::Real), stored(this, Reg::ZERO, start));
                let head = this.slice(larger.clone(), 0, Reg::ZERO, start);
                this.copy_into(&head, &Value::View(old));
                this.builder.push(Stmt::Alias { to: store, from: larger.buffer });
                this.builder.assign(capacity, doubled);
            };
            this.branch(is_full, grow, |_| {});
            let place = stored(this, start, size);
            this.copy_into(&place, &result);
            this.builder.assign(length, end);
        });
        let length = self.snapshot(length);
        Value::View(stored(self, Reg::ZERO, length))
    }
}
