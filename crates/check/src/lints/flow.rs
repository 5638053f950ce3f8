//! Which variables the terms of the log density are computed from, whatever the order of the statements.

use ppl_grammar::ast::{Block, Call, Expr, ExprKind, Function, Loop, Name, Program, Stmt, StmtKind, Truncation};
use ppl_grammar::visit::{Visitor, walk_all, walk_expression, walk_function, walk_program, walk_statement};
use rustc_hash::FxHashMap;

use super::shape::{Shape, Shapes};
use super::variables::{SIZE_FUNCTIONS, Variables, places};
use crate::signature::Suffix;

/// A graph whose first nodes are the variables. The others are the results of functions, the variates, and `terms`.
pub struct Flow<'a> {
    /// For each node, those that it is computed from.
    sources: Vec<Vec<usize>>,
    /// All that is added to the target or the Jacobian outside the arguments of the library's distributions.
    pub terms: usize,
    pub densities: Vec<Density<'a>>,
}

/// A `~` statement, or a call of a density or mass function, outside generated quantities.
pub struct Density<'a> {
    /// Without a suffix.
    pub distribution: &'a str,
    pub variate: &'a Expr,
    pub variate_node: usize,
    pub shape: Shape,
    pub arguments: &'a [Expr],
    pub truncation: Option<&'a Truncation>,
    pub is_library: bool,
    pub is_conditional: bool,
}

impl<'a> Flow<'a> {
    pub fn of(program: &'a Program, variables: &Variables) -> Self {
        let terms = variables.all.len();
        let flow = Flow { sources: vec![Vec::new(); terms + 1], terms, densities: Vec::new() };
        let shapes = Shapes::new(variables);
        let mut builder =
            Builder { flow, variables, shapes, functions: FxHashMap::default(), sink: None, result: None, branches: 0 };
        for function in &program.functions {
            if !builder.functions.contains_key(function.name.text.as_str()) {
                let result = builder.add_node();
                builder.functions.insert(&function.name.text, Overloads { result, arguments: Vec::new() });
            }
            builder.add_overload(function);
        }
        walk_program(&mut builder, program);
        builder.flow
    }

    /// For each node, whether one of `nodes` is computed from it.
    pub fn behind(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        reach(&self.sources, nodes)
    }

    /// For each node, whether it is computed from one of `nodes`.
    pub fn ahead(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut users = vec![Vec::new(); self.sources.len()];
        for (node, sources) in self.sources.iter().enumerate() {
            sources.iter().for_each(|&source| users[source].push(node));
        }
        reach(&users, nodes)
    }
}

fn reach(edges: &[Vec<usize>], starts: impl Iterator<Item = usize>) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; edges.len()], starts.collect::<Vec<_>>());
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut reached[node], true) {
            pending.extend(&edges[node]);
        }
    }
    reached
}

struct Builder<'a, 'v> {
    flow: Flow<'a>,
    variables: &'v Variables<'v>,
    shapes: Shapes<'v>,
    functions: FxHashMap<&'a str, Overloads>,
    /// The node that the expression being visited goes into.
    sink: Option<usize>,
    /// The result of the enclosing function.
    result: Option<usize>,
    branches: usize,
}

/// The user's functions of one name share their nodes.
struct Overloads {
    result: usize,
    arguments: Vec<usize>,
}

impl<'a> Visitor<'a> for Builder<'a, '_> {
    fn block(&mut self, block: Block, body: &'a [Stmt]) {
        if matches!(block, Block::TransformedParameters | Block::Model) {
            body.iter().for_each(|statement| self.statement(statement));
        }
    }

    fn function(&mut self, function: &'a Function) {
        self.result = Some(self.functions[function.name.text.as_str()].result);
        walk_function(self, function);
    }

    fn statement(&mut self, statement: &'a Stmt) {
        match &statement.kind {
            StmtKind::Declare(_, declarators) => {
                for (name, value) in declarators.iter().filter_map(|each| Some((&each.name, each.value.as_ref()?))) {
                    self.shapes.assign(self.variables.declared(name), self.shapes.of(value), true);
                    self.pour(value, Some(self.variables.declared(name)));
                }
            }
            StmtKind::Assign { place, operator, value } => {
                let shape = match operator {
                    Some(operator) => self.shapes.binary(*operator, place, value),
                    None => self.shapes.of(value),
                };
                let node = self.add_node();
                self.pour(value, Some(node));
                for place in places(place) {
                    // What names no variable is `jacobian +=`.
                    let variable = self.variables.root(place);
                    self.flow.sources[variable.unwrap_or(self.flow.terms)].push(node);
                    let is_whole = matches!(place.kind, ExprKind::Variable(_));
                    variable.into_iter().for_each(|variable| self.shapes.assign(variable, shape, is_whole));
                }
            }
            StmtKind::Target(value) => self.pour(value, Some(self.flow.terms)),
            StmtKind::Return(Some(value)) => self.pour(value, self.result),
            StmtKind::Tilde(tilde) => {
                self.sink = Some(self.flow.terms);
                self.density(&tilde.distribution.text, &tilde.variate, &tilde.arguments, tilde.truncation.as_ref());
                self.sink = None;
            }
            StmtKind::Call(call) => self.call(call),
            StmtKind::Loop(head, body) if let Loop::Each { element, container } = &**head => {
                self.shapes.assign(self.variables.declared(element), self.shapes.of(container), true);
                self.pour(container, Some(self.variables.declared(element)));
                self.statement(body);
            }
            StmtKind::If { .. } => {
                self.branches += 1;
                walk_statement(self, statement);
                self.branches -= 1;
            }
            _ => walk_statement(self, statement),
        }
    }

    fn expression(&mut self, expression: &'a Expr) {
        match &expression.kind {
            ExprKind::Variable(_) => self.add_to_sink(self.variables.root(expression)),
            ExprKind::Index(base, _) => self.expression(base),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Conditional { then, otherwise, .. } => {
                self.branches += 1;
                walk_all(self, [&**then, otherwise]);
                self.branches -= 1;
            }
            _ => walk_expression(self, expression),
        }
    }
}

impl<'a> Builder<'a, '_> {
    fn call(&mut self, Call { name: Name { text: name, .. }, arguments, .. }: &'a Call) {
        match (Suffix::split(name), &arguments[..]) {
            ((stem, Suffix::Lpdf | Suffix::Lpmf | Suffix::Lupdf | Suffix::Lupmf), [variate, arguments @ ..]) => {
                self.density(stem, variate, arguments, None);
            }
            _ if self.functions.contains_key(name.as_str()) => self.user_call(name, arguments),
            _ if SIZE_FUNCTIONS.contains(&name.as_str()) => {}
            ((_, Suffix::Jacobian), _) => {
                arguments.iter().for_each(|argument| self.pour(argument, Some(self.flow.terms)));
                walk_all(self, arguments.iter().filter(|argument| self.variables.root(argument).is_some()));
            }
            ((_, suffix), _) if suffix.is_probability() => {
                arguments.iter().for_each(|argument| self.pour(argument, None))
            }
            _ => walk_all(self, arguments),
        }
    }

    fn density(
        &mut self,
        distribution: &'a str,
        variate: &'a Expr,
        arguments: &'a [Expr],
        truncation: Option<&'a Truncation>,
    ) {
        let variate_node = self.add_node();
        self.pour(variate, Some(variate_node));
        let names = [Suffix::Lpdf, Suffix::Lpmf].map(|suffix| suffix.after(distribution));
        let own = names.iter().find_map(|name| self.functions.get(name.as_str()));
        let (is_library, is_conditional, shape) = (own.is_none(), self.branches > 0, self.shapes.of(variate));
        // Inside the user's density, the variate is no term of its own: it must not pass for a Jacobian.
        let formals = own.map(|own| own.arguments.clone()).unwrap_or_default();
        self.add_to_sink(own.map(|own| own.result));
        for (position, argument) in arguments.iter().enumerate() {
            self.pour(argument, formals.get(position + 1).copied());
        }
        let density =
            Density { distribution, variate, variate_node, shape, arguments, truncation, is_library, is_conditional };
        self.flow.densities.push(density);
    }

    fn user_call(&mut self, name: &str, arguments: &'a [Expr]) {
        self.add_to_sink(Some(self.functions[name].result));
        for (position, argument) in arguments.iter().enumerate() {
            // A call with more arguments than any of the user's overloads is one of the library's.
            self.pour(argument, self.functions[name].arguments.get(position).copied().or(self.sink));
        }
    }

    fn add_overload(&mut self, function: &Function) {
        for (position, argument) in function.arguments.iter().enumerate() {
            let spare = self.add_node();
            let shared = &mut self.functions.get_mut(function.name.text.as_str()).expect("it was entered").arguments;
            if position == shared.len() {
                shared.push(spare);
            }
            self.flow.sources[self.variables.declared(&argument.name)].push(shared[position]);
        }
    }

    fn pour(&mut self, expression: &'a Expr, sink: Option<usize>) {
        let outer = std::mem::replace(&mut self.sink, sink);
        self.expression(expression);
        self.sink = outer;
    }

    fn add_to_sink(&mut self, source: Option<usize>) {
        if let Some(sink) = self.sink {
            self.flow.sources[sink].extend(source);
        }
    }

    fn add_node(&mut self) -> usize {
        self.flow.sources.push(Vec::new());
        self.flow.sources.len() - 1
    }
}
