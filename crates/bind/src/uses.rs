//! How the model uses each int of its data: whether any one-to-one numbering of labels would serve.
//!
//! Values are followed through indexing, local variables and the user's functions. A function is walked once for each
//! distinct set of arguments, so that a shared helper does not tie its callers' variables together.

use std::collections::{BTreeSet, HashMap};

use ppl_check::tree::{
    Call, Callee, Constraint, Declaration, Expr, ExprKind, FunctionId, Index, Intrinsic, Mapping, Printed, Program,
    Stmt, StmtKind, Structure, Type, VariableId,
};
use ppl_grammar::Span;

use crate::declared::{Schema, Size};

/// Past this many walks of functions, their arguments count as numbers.
const MAX_WALKS: usize = 10_000;

/// A declared variable, and one of its axes from 0.
pub type Axis = (VariableId, usize);

#[derive(Default)]
pub struct Uses {
    /// One for each variable of the data block.
    pub data: Vec<Usage>,
    pub sizes: HashMap<Axis, Size>,
    /// The axes in which neighbours matter, as in a random walk, with a place that shows it.
    pub ordered: HashMap<Axis, Span>,
    /// The axes that a matrix product runs along together.
    pub products: Vec<(Axis, Axis)>,
}

#[derive(Clone, Default)]
pub struct Usage {
    /// It is an index or a category somewhere.
    pub counts_from_one: bool,
    /// The axes whose positions it gives.
    pub axes: Vec<Axis>,
    /// Whether it also gives positions along an axis that could not be traced to a declaration.
    pub has_unknown_axis: bool,
    /// The data variables that it is compared with.
    pub peers: BTreeSet<usize>,
    /// Its first use that depends on which label has which code.
    pub meaning: Option<(Meaning, Span)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Order,
    Truth,
    Number,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Value {
    /// The data variables whose elements it may hold.
    codes: BTreeSet<usize>,
    /// The declared axis that each of its own is, where that is known.
    axes: Vec<Option<Axis>>,
    /// Whether it is the counter of a loop from 1, which may run over every code.
    is_counter: bool,
}

impl Value {
    fn of(codes: BTreeSet<usize>) -> Self {
        Self { codes, ..Self::default() }
    }
}

impl Uses {
    pub fn of(program: &Program, schema: &Schema) -> Self {
        let uses = Self { data: vec![Usage::default(); schema.data.len()], ..Self::default() };
        let (frame, results) = Default::default();
        let mut walk = Walk { program, schema, uses, frame, results, running_sums: 0 };
        walk.block(&program.data);
        let Program { transformed_data, parameters, transformed_parameters, model, generated_quantities, .. } = program;
        for block in [transformed_data, parameters, transformed_parameters, model, generated_quantities] {
            walk.block(block);
        }
        walk.uses
    }
}

struct Walk<'a> {
    program: &'a Program,
    schema: &'a Schema<'a>,
    uses: Uses,
    frame: Frame,
    results: HashMap<(FunctionId, Vec<Value>), Value>,
    /// The calls of `cumulative_sum` so far.
    running_sums: usize,
}

#[derive(Default)]
struct Frame {
    values: HashMap<VariableId, Value>,
    /// In a function, what it has returned so far.
    returned: Option<Value>,
    is_conditional: bool,
}

impl Walk<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Declare(declaration) => self.declare(declaration, stmt.span),
                StmtKind::Assign { place, value } => self.assign(place, value),
                StmtKind::Target(value) | StmtKind::Jacobian(value) => self.number(value),
                StmtKind::Tilde { density, truncation } => {
                    self.call(density);
                    for bound in truncation.iter().flat_map(|it| [&it.lower, &it.upper]).flatten() {
                        self.number(bound);
                        self.mean(&density.arguments[0], Meaning::Order);
                    }
                }
                StmtKind::Call(call) => drop(self.call(call)),
                StmtKind::If { condition, then, otherwise } => self.guarded(condition, &[then, otherwise]),
                StmtKind::While { condition, body } => self.guarded(condition, &[body]),
                StmtKind::For { counter, first, last, body } => {
                    let is_counter = matches!(first.kind, ExprKind::Int(1));
                    self.frame.values.insert(*counter, Value { is_counter, ..Value::default() });
                    [first, last].into_iter().for_each(|bound| self.number(bound));
                    self.block(body);
                }
                StmtKind::ForEach { element, container, body } => {
                    let codes = self.expr(container).codes;
                    self.frame.values.insert(*element, Value::of(codes));
                    self.block(body);
                }
                StmtKind::Block(body) => self.block(body),
                StmtKind::Return(Some(result)) => {
                    let codes = self.expr(result).codes;
                    self.frame.returned.get_or_insert_default().codes.extend(codes);
                }
                StmtKind::Print(items) | StmtKind::Reject(items) | StmtKind::FatalError(items) => {
                    for item in items {
                        if let Printed::Value(value) = item {
                            self.expr(value);
                        }
                    }
                }
                StmtKind::Break | StmtKind::Continue | StmtKind::Return(None) => {}
            }
        }
    }

    fn guarded(&mut self, condition: &Expr, blocks: &[&Vec<Stmt>]) {
        self.mean(condition, Meaning::Truth);
        let was_conditional = std::mem::replace(&mut self.frame.is_conditional, true);
        blocks.iter().for_each(|block| self.block(block));
        self.frame.is_conditional = was_conditional;
    }

    fn declare(&mut self, Declaration { variable, sizes, constraint, value, .. }: &Declaration, span: Span) {
        sizes.iter().for_each(|size| self.number(size));
        let mut declared = Value::default();
        // A function's own variables stand for different things in different calls.
        if self.frame.returned.is_none() {
            declared.axes = (0..sizes.len()).map(|axis| Some((*variable, axis))).collect();
            let sizes = sizes.iter().enumerate().map(|(axis, size)| ((*variable, axis), self.schema.size(size)));
            self.uses.sizes.extend(sizes);
        }
        let number = self.schema.data.iter().position(|data| data.id == *variable && data.is_int);
        declared.codes.extend(number.filter(|&number| !self.schema.is_counter(&self.schema.data[number])));
        self.frame.values.insert(*variable, declared);
        match constraint {
            Constraint::Bounds { lower: a, upper: b } | Constraint::Affine { offset: a, multiplier: b } => {
                [a, b].into_iter().flatten().for_each(|bound| self.number(bound));
            }
            Constraint::Structured { structure: Structure::Ordered | Structure::PositiveOrdered, .. } => {
                self.uses.ordered.insert((*variable, sizes.len() - 1), span);
            }
            _ => {}
        }
        if let Some(value) = value {
            let ty = self.program.variables[variable.0 as usize].ty.clone();
            self.assign(&Expr { kind: ExprKind::Variable(*variable), ty, span }, value);
        }
    }

    fn assign(&mut self, place: &Expr, value: &Expr) {
        let running_sums = self.running_sums;
        let Value { codes, axes, .. } = self.passed(value, &place.ty);
        let (variable, target) = self.place(place);
        if let (true, Some(&Some(axis))) = (self.running_sums > running_sums, target.axes.last()) {
            self.uses.ordered.entry(axis).or_insert(value.span);
        }
        let Some(variable) = variable else { return self.record(codes, Meaning::Number, value.span) };
        let held = self.frame.values.entry(variable).or_default();
        if matches!(place.kind, ExprKind::Variable(_)) && !self.frame.is_conditional {
            held.codes.clear();
            if self.frame.returned.is_some() {
                held.axes = axes;
            }
        }
        held.codes.extend(codes);
    }

    fn place(&mut self, place: &Expr) -> (Option<VariableId>, Value) {
        match &place.kind {
            ExprKind::Variable(id) => (Some(*id), self.expr(place)),
            ExprKind::Index { base, indices } => {
                let (variable, base) = self.place(base);
                (variable, self.index(base, indices, None))
            }
            _ => (None, self.expr(place)),
        }
    }

    fn expr(&mut self, expr: &Expr) -> Value {
        match &expr.kind {
            ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Target => Value::default(),
            ExprKind::Variable(id) => self.frame.values.get(id).cloned().unwrap_or_default(),
            ExprKind::Call(call) => self.call(call),
            ExprKind::And(left, right) | ExprKind::Or(left, right) => {
                [left, right].into_iter().for_each(|operand| self.mean(operand, Meaning::Truth));
                Value::default()
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.mean(condition, Meaning::Truth);
                self.mixture([&**then, otherwise], &expr.ty)
            }
            ExprKind::Index { base, indices } => {
                let base = self.expr(base);
                self.index(base, indices, Some(expr.span))
            }
            ExprKind::Stack(items) | ExprKind::Parts(items) => self.mixture(items, &expr.ty),
            ExprKind::Part(whole, _) => self.passed(whole, &whole.ty),
        }
    }

    /// `reading` is absent in the target of an assignment.
    fn index(&mut self, base: Value, indices: &[Index], reading: Option<Span>) -> Value {
        let (mut axes, mut kept) = (base.axes.into_iter(), Vec::new());
        for index in indices {
            let axis = axes.next().flatten();
            let picks_neighbours = match index {
                Index::Single(position) | Index::Multiple(position) => {
                    let codes = self.expr(position).codes;
                    self.positions(&codes, axis);
                    kept.extend(matches!(index, Index::Multiple(_)).then_some(None));
                    use Intrinsic::{Add, Subtract};
                    matches!(position.kind, ExprKind::Call(Call { callee: Callee::Intrinsic(Add | Subtract), .. }))
                }
                Index::Range(first, last) => {
                    [first, last].into_iter().flatten().for_each(|bound| self.mean(bound, Meaning::Order));
                    let is_whole = first.is_none() && last.is_none();
                    kept.push(axis.filter(|_| is_whole));
                    !is_whole
                }
            };
            if let (true, Some(axis), Some(span)) = (picks_neighbours, axis, reading) {
                self.uses.ordered.entry(axis).or_insert(span);
            }
        }
        kept.extend(axes);
        Value { axes: kept, ..Value::of(base.codes) }
    }

    fn call(&mut self, call: &Call) -> Value {
        use Intrinsic::*;
        let arguments = &call.arguments[..];
        match (&call.callee, arguments) {
            (&Callee::Function(id), _) if self.program.functions[id.0 as usize].library => self.library_call(id, call),
            (&Callee::Function(id), _) => self.enter(id, arguments.iter().map(Some), call.span),
            (&Callee::ReduceSum(id), [sliced, grain_size, shared @ ..]) => {
                self.number(grain_size);
                self.enter(id, [Some(sliced), None, None].into_iter().chain(shared.iter().map(Some)), call.span)
            }
            (Callee::Intrinsic(Size | Dims | NumElements), [container]) => {
                self.expr(container);
                Value::default()
            }
            (Callee::Intrinsic(Transpose), [operand]) => {
                let mut value = self.expr(operand);
                value.axes.reverse();
                value
            }
            (Callee::Intrinsic(Product), [left, right]) => {
                if let (Some(&Some(a)), Some(&Some(b))) = (self.expr(left).axes.last(), self.expr(right).axes.first()) {
                    self.uses.products.extend([(a, b), (b, a)]);
                }
                Value::default()
            }
            (Callee::Intrinsic(AppendArray), [first, _]) => self.mixture(arguments, &first.ty),
            (Callee::Intrinsic(Head | Tail | Segment | Reverse | RepArray), [container, counts @ ..]) => {
                counts.iter().for_each(|count| self.number(count));
                let Value { codes, axes, .. } = self.expr(container);
                if let (Callee::Intrinsic(Head | Tail | Segment), Some(&Some(axis))) = (&call.callee, axes.first()) {
                    self.uses.ordered.entry(axis).or_insert(call.span);
                }
                Value::of(codes)
            }
            (Callee::Intrinsic(Equal | NotEqual), [left, right]) => {
                let (left, right) = (self.expr(left), self.expr(right));
                self.compare(&left, &right, call.span);
                self.compare(&right, &left, call.span);
                Value::default()
            }
            (callee, _) => {
                let meaning = match callee {
                    Callee::Intrinsic(Less | LessOrEqual | Greater | GreaterOrEqual) => Meaning::Order,
                    Callee::Intrinsic(Not) => Meaning::Truth,
                    _ => Meaning::Number,
                };
                let values = arguments.iter().map(|argument| self.expr(argument)).collect();
                self.compute(call, values, meaning)
            }
        }
    }

    fn library_call(&mut self, id: FunctionId, call: &Call) -> Value {
        let name = &self.program.functions[id.0 as usize].name;
        let mut arguments: Vec<Value> = call.arguments.iter().map(|argument| self.expr(argument)).collect();
        let mut take_first = || arguments.first_mut().map(std::mem::take).unwrap_or_default().codes;
        let family = name.strip_suffix("_lpmf").and_then(|name| name.split('_').next());
        match family.unwrap_or(name) {
            "categorical" => self.positions(&take_first(), arguments.last().and_then(|odds| *odds.axes.last()?)),
            "ordered" => {
                let codes = take_first();
                self.positions(&codes, None);
                self.record(codes, Meaning::Order, call.span);
            }
            "bernoulli" => self.record(take_first(), Meaning::Truth, call.span),
            // The greatest code is the count of the labels, whatever their order.
            "max" if call.arguments.len() == 1 => arguments.clear(),
            "cumulative_sum" => self.running_sums += 1,
            _ => {}
        }
        self.compute(call, arguments, Meaning::Number)
    }

    /// A call that works on the values of its arguments. Element by element, it keeps their axes.
    fn compute(&mut self, call: &Call, values: Vec<Value>, meaning: Meaning) -> Value {
        let mut result = Value::default();
        for (value, argument) in values.into_iter().zip(&call.arguments) {
            self.record(value.codes, meaning, argument.span);
            if call.mapping == Mapping::Each && result.axes.is_empty() {
                result.axes = value.axes;
            }
        }
        result
    }

    fn enter<'e>(&mut self, id: FunctionId, actual: impl Iterator<Item = Option<&'e Expr>>, span: Span) -> Value {
        let program = self.program;
        let function = &program.functions[id.0 as usize];
        let formal = function.arguments.iter().map(|argument| argument.variable);
        let pass = |(actual, formal): (Option<&Expr>, VariableId)| {
            actual.map(|actual| self.passed(actual, &program.variables[formal.0 as usize].ty)).unwrap_or_default()
        };
        let key = (id, actual.zip(formal.clone()).map(pass).collect::<Vec<_>>());
        if let Some(result) = self.results.get(&key) {
            return result.clone();
        }
        if self.results.len() >= MAX_WALKS {
            key.1.into_iter().for_each(|value| self.record(value.codes, Meaning::Number, span));
            return Value::default();
        }
        // A recursive call finds this.
        self.results.insert(key.clone(), Value::default());
        let values = formal.zip(key.1.iter().cloned()).collect();
        let frame = Frame { values, returned: Some(Value::default()), is_conditional: false };
        let caller = std::mem::replace(&mut self.frame, frame);
        self.block(&function.body);
        let mut result = std::mem::replace(&mut self.frame, caller).returned.unwrap_or_default();
        if *function.returns.element() != Type::Int {
            self.record(std::mem::take(&mut result.codes), Meaning::Number, span);
        }
        self.results.insert(key, result.clone());
        result
    }

    /// The value of `expr` where a `ty` is expected. A code that becomes a real is a number.
    fn passed(&mut self, expr: &Expr, ty: &Type) -> Value {
        let mut value = self.expr(expr);
        if *ty.element() != Type::Int {
            self.record(std::mem::take(&mut value.codes), Meaning::Number, expr.span);
        }
        value
    }

    fn mixture<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>, ty: &Type) -> Value {
        Value::of(parts.into_iter().flat_map(|part| self.passed(part, ty).codes).collect())
    }

    /// A comparison with anything but other codes or a loop's counter singles out one code.
    fn compare(&mut self, value: &Value, other: &Value, span: Span) {
        if other.is_counter {
            self.positions(&value.codes, None);
        } else if other.codes.is_empty() {
            self.record(value.codes.clone(), Meaning::Number, span);
        }
        value.codes.iter().for_each(|&variable| self.uses.data[variable].peers.extend(&other.codes));
    }

    fn positions(&mut self, codes: &BTreeSet<usize>, axis: Option<Axis>) {
        for &variable in codes {
            let usage = &mut self.uses.data[variable];
            usage.counts_from_one = true;
            usage.has_unknown_axis |= axis.is_none();
            usage.axes.extend(axis.filter(|axis| !usage.axes.contains(axis)));
        }
    }

    fn number(&mut self, expr: &Expr) {
        self.mean(expr, Meaning::Number);
    }

    fn mean(&mut self, expr: &Expr, meaning: Meaning) {
        let codes = self.expr(expr).codes;
        self.record(codes, meaning, expr.span);
    }

    fn record(&mut self, codes: BTreeSet<usize>, meaning: Meaning, span: Span) {
        for variable in codes {
            self.uses.data[variable].meaning.get_or_insert((meaning, span));
        }
    }
}
