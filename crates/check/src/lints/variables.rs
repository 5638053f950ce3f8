//! Which declaration each name in the syntax tree refers to.

use ppl_grammar::ast::{Block, Expr, ExprKind, Name, Program, Stmt, StmtKind, Type};
use ppl_grammar::visit::{Visitor, walk_expression, walk_program};
use rustc_hash::{FxHashMap, FxHashSet};

/// The functions that read only the sizes of their argument.
pub const SIZE_FUNCTIONS: [&str; 5] = ["size", "rows", "cols", "dims", "num_elements"];

#[derive(Default)]
pub struct Variables<'a> {
    pub all: Vec<Variable<'a>>,
    /// By the offset of each declaration and use.
    numbers: FxHashMap<u32, usize>,
    /// No variable may hide another, so a name means its latest declaration.
    latest: FxHashMap<&'a str, usize>,
    functions: FxHashSet<&'a str>,
}

pub struct Variable<'a> {
    pub name: &'a Name,
    /// `None` for an argument or a loop's variable.
    pub ty: Option<&'a Type>,
    /// The block at whose top level it is declared.
    pub block: Option<Block>,
    pub is_used: bool,
}

impl<'a> Variables<'a> {
    pub fn of(program: &'a Program) -> Self {
        let functions = program.functions.iter().map(|function| function.name.text.as_str()).collect();
        let mut variables = Self { functions, ..Self::default() };
        walk_program(&mut variables, program);
        variables
    }

    pub fn declared(&self, name: &Name) -> usize {
        self.numbers[&name.span.start]
    }

    /// The variable that the expression is, or is a part of.
    pub fn root(&self, expression: &Expr) -> Option<usize> {
        match &expression.kind {
            ExprKind::Variable(_) => self.numbers.get(&expression.span.start).copied(),
            ExprKind::Index(base, _) | ExprKind::Projection(base, _) => self.root(base),
            _ => None,
        }
    }

    pub fn is_user_function(&self, name: &str) -> bool {
        self.functions.contains(name)
    }

    pub fn parameters(&self) -> impl Iterator<Item = (usize, &Variable<'a>)> {
        self.all.iter().enumerate().filter(|(_, variable)| variable.block == Some(Block::Parameters))
    }
}

/// What the left side of an assignment writes to: one place, or several if it unpacks a tuple.
pub fn places(left: &Expr) -> Vec<&Expr> {
    match &left.kind {
        ExprKind::Tuple(items) => items.iter().flat_map(places).collect(),
        _ => vec![left],
    }
}

impl<'a> Visitor<'a> for Variables<'a> {
    fn block(&mut self, block: Block, body: &'a [Stmt]) {
        for statement in body {
            let first = self.all.len();
            self.statement(statement);
            if let StmtKind::Declare(..) = statement.kind {
                self.all[first..].iter_mut().for_each(|variable| variable.block = Some(block));
            }
        }
    }

    fn name(&mut self, name: &'a Name, ty: Option<&'a Type>) {
        self.numbers.insert(name.span.start, self.all.len());
        self.latest.insert(&name.text, self.all.len());
        self.all.push(Variable { name, ty, block: None, is_used: false });
    }

    fn expression(&mut self, expression: &'a Expr) {
        if let ExprKind::Variable(name) = &expression.kind
            && let Some(&number) = self.latest.get(name.as_str())
        {
            self.numbers.insert(expression.span.start, number);
            self.all[number].is_used = true;
        }
        walk_expression(self, expression);
    }
}
