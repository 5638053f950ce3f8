//! Terms of the log density: `~`, `target +=`, and truncation.

use ppl_check::tree::{Call, Callee, Expr, ExprKind, FunctionId, Mapping, Truncation};
use ppl_ir::{Density, FactorKind, Kind, Label, Op, Operand, Reg, Stmt, Stop};

use crate::Lowerer;
use crate::call::{Application, density_family};
use crate::emit::ir_span;
use crate::message::say;
use crate::view::{Value, kind};

/// The message of a rejection by `target += negative_infinity()`.
pub const IMPOSSIBLE: &str = "this adds -inf to the log density";

/// A truncation with its bounds evaluated.
#[derive(Clone, Copy)]
pub struct Truncated<'p> {
    functions: &'p Truncation,
    bounds: [Option<Reg>; 2],
}

impl<'p> Lowerer<'p> {
    /// One factor per element, or per row of a vectorised density.
    pub fn increment(&mut self, kind: FactorKind, value: &'p Expr) {
        if let ExprKind::Call(call @ Call { mapping: Mapping::Sum, .. }) = &value.kind {
            let application = self.prepare(call);
            return self.factors(kind, &application.sizes, |this, row| this.apply(&application, row).scalar());
        }
        let source = self.source(value);
        self.factors(kind, &source.sizes(), |this, indices| {
            let term = this.source_entry(&source, indices).scalar();
            // The specialiser stops at such a term, so every other way of running the program does too.
            if this.has_factors && this.builder.constant_value(term) == Some(f64::NEG_INFINITY) {
                this.require(Reg::ZERO, Stop::Rejected, value.span, |this| say!(this, IMPOSSIBLE));
            }
            term
        });
    }

    pub fn tilde(&mut self, call: &'p Call, truncation: Option<&'p Truncation>) {
        let application = self.prepare(call);
        let truncated = truncation.map(|functions| Truncated {
            functions,
            bounds: [&functions.lower, &functions.upper].map(|bound| bound.as_ref().map(|bound| self.scalar(bound))),
        });
        self.factors(FactorKind::Tilde, &application.sizes, |this, row| this.density(&application, row, truncated));
    }

    fn factors(&mut self, kind: FactorKind, sizes: &[Reg], term: impl Fn(&mut Self, &[Reg]) -> Reg) {
        self.for_each(sizes, &mut |this, indices| {
            let value = term(this, indices);
            let value = this.promote(value, Kind::Real);
            this.builder.push(Stmt::Factor { kind, value });
        });
    }

    /// One row of a log density or log CDF, in its region.
    pub fn density(&mut self, application: &Application<'p>, row: &[Reg], truncated: Option<Truncated<'p>>) -> Reg {
        let call = application.call;
        let Callee::Function(id) = call.callee else { unreachable!("a density is a function") };
        let arguments = self.arguments_at(application, row);
        let result = self.settled(Kind::Real);
        let (body, ()) = self.nested(|this| {
            let mut value = this.invoke(id, arguments.clone(), &application.operands, call.span).scalar();
            if let Some(truncated) = truncated {
                value = this.truncate_density(value, id, &arguments, truncated, call);
            }
            this.builder.assign(result, value);
        });
        let name = self.function(id).name.as_str();
        let truncation = truncated.map_or([None; 2], |truncated| truncated.bounds);
        let (description, ()) = self.nested(|this| {
            if this.has_factors && !arguments.is_empty() {
                this.describe(name, application, row, &arguments, truncation, result);
            }
        });
        let operands = arguments.into_iter().flat_map(operands).collect();
        let density = Density {
            name: name.into(),
            function: Some(id.0),
            span: ir_span(self.blame(call.span)),
            operands,
            truncation,
            result,
            description,
        };
        self.region(Label::Density(Box::new(density)), body);
        result
    }

    fn truncate_density(&mut self, value: Reg, id: FunctionId, arguments: &[Value], by: Truncated, call: &Call) -> Reg {
        let (variate, sizes) = (&arguments[0], arguments[0].sizes());
        let kind = kind(&self.variable(self.function(id).arguments[0].variable).ty);
        let [lower, upper] = by.bounds.map(|bound| bound.map(|bound| self.promote(bound, kind)));
        let one = self.int(1);
        let is_inside = self.reduce(Op::And, one, &sizes, &mut |this, indices| {
            let element = this.entry(variate, indices).scalar();
            let element = this.promote(element, kind);
            let above = lower.map_or(one, |lower| this.op(Op::LessOrEqual, &[lower, element]));
            let below = upper.map_or(one, |upper| this.op(Op::LessOrEqual, &[element, upper]));
            this.op(Op::And, &[above, below])
        });
        // A discrete lower bound is inclusive, so the mass left out is that at or below the int before it.
        let lower = lower.map(|lower| if kind == Kind::Int { self.plus(lower, -1) } else { lower });
        let mut at = |function, bound| {
            self.invoke(function, [&[Value::Scalar(bound)], &arguments[1..]].concat(), &[], call.span)
        };
        let Truncation { lcdf, lccdf, mass_between, .. } = *by.functions;
        let mass = match (lower, upper, mass_between) {
            (Some(lower), Some(upper), Some(between)) => {
                let tails = vec![at(lcdf, lower), at(lcdf, upper), at(lccdf, lower), at(lccdf, upper)];
                self.invoke(between, tails, &[], call.span)
            }
            (Some(lower), ..) => at(lccdf, lower),
            (_, Some(upper), _) => at(lcdf, upper),
            _ => return value,
        };
        let count = self.length(&sizes);
        let count = self.promote(count, Kind::Real);
        let mass = self.op(Op::Multiply, &[count, mass.scalar()]);
        let (normalised, impossible) = (self.op(Op::Subtract, &[value, mass]), self.builder.real(f64::NEG_INFINITY));
        self.op(Op::Select, &[is_inside, normalised, impossible])
    }

    /// Says "`y[3]` = -1 has no density under `normal`(0, 2)".
    fn describe(
        &mut self,
        name: &str,
        application: &Application,
        row: &[Reg],
        arguments: &[Value],
        truncation: [Option<Reg>; 2],
        result: Reg,
    ) {
        let variate = &application.operands[0];
        if variate.subject.text.is_some() {
            self.say_subject(variate.subject, if variate.is_mapped { row } else { &[] });
            say!(self, " = ");
        }
        self.say_briefly(&arguments[0], &application.call.arguments[0].ty);
        let impossible = self.builder.real(f64::NEG_INFINITY);
        let is_impossible = self.op(Op::Equal, &[result, impossible]);
        let measure = if name.ends_with("cdf") { "tail probability" } else { "density" };
        self.branch(
            is_impossible,
            |this| say!(this, format!(" has no {measure}")),
            |this| say!(this, format!(" has log {measure} "), result),
        );
        say!(self, format!(" under `{}`(", density_family(name).unwrap_or(name)));
        for (position, argument) in arguments.iter().enumerate().skip(1) {
            if position > 1 {
                say!(self, ", ");
            }
            self.say_briefly(argument, &application.call.arguments[position].ty);
        }
        say!(self, ")");
        match truncation {
            [Some(lower), Some(upper)] => say!(self, " T[", lower, ", ", upper, "]"),
            [Some(lower), None] => say!(self, " T[", lower, ", ]"),
            [None, Some(upper)] => say!(self, " T[, ", upper, "]"),
            [None, None] => {}
        }
        self.say_counters();
    }
}

fn operands(value: Value) -> Vec<Operand> {
    match value {
        Value::Scalar(reg) => vec![Operand::Scalar(reg)],
        Value::View(view) => {
            let axes = view.axes.iter().map(|axis| (axis.size, axis.stride)).collect();
            vec![Operand::Container { buffer: view.buffer, offset: view.offset, axes }]
        }
        Value::Parts(parts) => parts.into_iter().flat_map(operands).collect(),
    }
}
