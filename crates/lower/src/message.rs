//! Checks, and the code that says why one failed.

use ppl_check::tree::{Domain, Expr, ExprKind, Printed, Type};
use ppl_grammar::Span;
use ppl_ir::{Failure, Kind, Op, Phrase, Reg, Stmt, Stop};

use crate::Lowerer;
use crate::emit::ir_span;
use crate::view::Value;

/// The longest expression that a message quotes.
const MAX_QUOTED_LENGTH: usize = 48;

/// The most entries of an axis that a message shows.
const MAX_SHOWN_ENTRIES: i64 = 6;

/// What the user wrote for a value.
#[derive(Clone, Copy)]
pub struct Subject<'p> {
    pub span: Span,
    /// Absent for a literal, a long expression, or a value from within the library.
    pub text: Option<&'p str>,
}

impl Subject<'_> {
    pub fn quoted_or(&self, fallback: &str) -> String {
        self.text.map_or_else(|| fallback.into(), |text| format!("`{text}`"))
    }
}

/// Adds texts and registers to the message being written.
macro_rules! say {
    ($lowerer:expr, $($part:expr),+) => {{
        $($crate::message::Part::say_to($part, $lowerer);)+
    }};
}
pub(crate) use say;

pub(crate) trait Part {
    fn say_to(self, lowerer: &mut Lowerer);
}

impl Part for &str {
    fn say_to(self, lowerer: &mut Lowerer) {
        lowerer.builder.push(Stmt::Say(Phrase::Text(self.into())));
    }
}

impl Part for String {
    fn say_to(self, lowerer: &mut Lowerer) {
        self.as_str().say_to(lowerer);
    }
}

impl Part for Reg {
    fn say_to(self, lowerer: &mut Lowerer) {
        lowerer.builder.push(Stmt::Say(Phrase::Value(self)));
    }
}

/// Sizes, as `3` or `3 x 4`.
impl Part for &[Reg] {
    fn say_to(self, lowerer: &mut Lowerer) {
        for (axis, &size) in self.iter().enumerate() {
            if axis > 0 {
                say!(lowerer, " x ");
            }
            say!(lowerer, size);
        }
    }
}

impl<'p> Lowerer<'p> {
    /// Stops unless `condition` holds. The message ends with the counters of the user's loops.
    pub fn require(&mut self, condition: Reg, stop: Stop, span: Span, message: impl FnOnce(&mut Self)) {
        self.check(condition, stop, span, |this| {
            message(this);
            this.say_counters();
        });
    }

    pub fn check(&mut self, condition: Reg, stop: Stop, span: Span, message: impl FnOnce(&mut Self)) {
        if self.assume(condition) {
            let (message, ()) = self.nested(message);
            let failure = Box::new(Failure { fatal: stop == Stop::Fatal, span: ir_span(span), message });
            self.builder.push(Stmt::Check { condition, failure });
        }
    }

    /// Containers with no entries agree, whatever their inner sizes. `names` are called only to write the message.
    pub fn require_same_sizes(&mut self, [a, b]: [&[Reg]; 2], span: Span, names: impl FnOnce() -> [String; 2]) {
        let mut agree = self.int(1);
        for (&size, &other) in a.iter().zip(b).skip(1) {
            let equal = self.op(Op::Equal, &[size, other]);
            agree = self.op(Op::And, &[agree, equal]);
        }
        let (Some(&size), Some(&other)) = (a.first(), b.first()) else { return };
        if self.builder.constant_value(agree) != Some(1.0) {
            let is_empty = self.op(Op::Equal, &[size, Reg::ZERO]);
            agree = self.op(Op::Or, &[agree, is_empty]);
        }
        let equal = self.op(Op::Equal, &[size, other]);
        let agree = self.op(Op::And, &[agree, equal]);
        self.require(agree, Stop::Fatal, self.blame(span), |this| {
            let [first, second] = names();
            say!(this, format!("{first} has size "), a, format!(", but {second} has size "), b);
        });
        self.assume_equal(size, other);
    }

    /// Rejects unless each part of `value` is in `domain`. `value` is the entry of `subject` at `outer`.
    pub fn require_domain(
        &mut self,
        domain: &Domain,
        value: &Value,
        (subject, outer): (Subject, &[Reg]),
        role: &dyn Fn() -> String,
    ) {
        let ty = &self.variable(self.function(domain.predicate).arguments[0].variable).ty;
        let (sizes, taken) = (value.sizes(), ty.axes());
        self.for_each(&sizes[..sizes.len() - taken], &mut |this, indices| {
            let part = this.entry(value, indices);
            let verdict = this.invoke(domain.predicate, vec![part.clone()], &[], subject.span).scalar();
            let holds = this.truth(verdict);
            this.require(holds, Stop::Rejected, subject.span, |this| {
                say!(this, format!("{} must be {}, but ", role(), domain.description));
                this.say_subject(subject, &[outer, indices].concat());
                say!(this, " is ");
                this.say_briefly(&part, ty);
            });
        });
    }

    pub fn in_library(&self) -> bool {
        self.frame.site.is_some()
    }

    /// Within the library, the user's call.
    pub fn blame(&self, span: Span) -> Span {
        self.frame.site.unwrap_or(span)
    }

    pub fn subject(&self, expr: &Expr) -> Subject<'p> {
        match (&expr.kind, self.frame.site) {
            (ExprKind::Variable(id), Some(_)) if let Some(&origin) = self.frame.origins.get(id) => origin,
            (_, Some(span)) => Subject { span, text: None },
            (_, None) => {
                let text = self.sources.text(expr.span);
                let is_literal = text.parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
                let is_quoted = !is_literal && text.len() <= MAX_QUOTED_LENGTH && !text.contains('\n');
                Subject { span: expr.span, text: is_quoted.then_some(text) }
            }
        }
    }

    /// Says `sigma[17]`, "element 17 of `a + b`" or "it". The indices start at 0.
    pub fn say_subject(&mut self, subject: Subject, indices: &[Reg]) {
        if indices.is_empty() {
            return say!(self, subject.quoted_or("it"));
        }
        let (before, after) = match subject.text {
            Some(name) if name.chars().all(|c| c.is_alphanumeric() || c == '_') => (format!("`{name}["), "]`".into()),
            Some(text) => ("element ".into(), format!(" of `{text}`")),
            None => ("its element ".into(), String::new()),
        };
        for (axis, &index) in indices.iter().enumerate() {
            let position = self.plus(index, 1);
            say!(self, if axis == 0 { before.as_str() } else { ", " }, position);
        }
        say!(self, after);
    }

    pub fn say_counters(&mut self) {
        for (position, (variable, previous)) in self.counters.clone().into_iter().enumerate() {
            let (lead, counter) = (if position == 0 { ", where" } else { "," }, self.plus(previous, 1));
            say!(self, format!("{lead} {} = ", self.variable(variable).name), counter);
        }
    }

    /// Evaluates the arguments of `print` or `reject`.
    pub fn evaluate_printed(&mut self, items: &'p [Printed]) -> Vec<Value> {
        items.iter().map(|item| if let Printed::Value(expr) = item { self.expr(expr) } else { Value::VOID }).collect()
    }

    pub fn say_printed(&mut self, items: &[Printed], values: &[Value]) {
        for (item, value) in items.iter().zip(values) {
            match item {
                Printed::Text(text) => say!(self, text.as_str()),
                Printed::Value(expr) => self.say_value(value, (&expr.ty, 0), ",", None),
            }
        }
    }

    pub fn say_briefly(&mut self, value: &Value, ty: &Type) {
        self.say_value(value, (ty, 0), ", ", Some(MAX_SHOWN_ENTRIES));
    }

    /// `value` is what is left of a value of type `ty` after `fixed` indices.
    fn say_value(&mut self, value: &Value, (ty, fixed): (&Type, usize), separator: &str, most: Option<i64>) {
        let size = match value {
            Value::Scalar(reg) if most.is_none() && self.builder.kind(*reg) == Kind::Real => {
                return self.builder.push(Stmt::Say(Phrase::Rounded(*reg)));
            }
            Value::Scalar(reg) => return say!(self, *reg),
            Value::Parts(parts) if fixed == ty.axes() => {
                for (position, (part, ty)) in parts.iter().zip(ty.parts()).enumerate() {
                    say!(self, if position == 0 { "(" } else { separator });
                    self.say_value(part, (&ty, fixed), separator, most);
                }
                return say!(self, ")");
            }
            container => container.sizes()[0],
        };
        let most = most.map(|most| (most, self.int(most)));
        let shown = most.map_or(size, |(_, most)| self.op(Op::Minimum, &[size, most]));
        say!(self, "[");
        self.count(Reg::ZERO, shown, |this, index| {
            this.branch(index, |this| say!(this, separator), |_| {});
            let entry = this.entry(value, &[index]);
            this.say_value(&entry, (ty, fixed + 1), separator, most.map(|(most, _)| most));
        });
        let is_cut = self.op(Op::NotEqual, &[shown, size]);
        if most.is_some() {
            self.branch(is_cut, |this| say!(this, ", ..."), |_| {});
        }
        say!(self, "]");
    }
}
