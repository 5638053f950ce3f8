//! A model's dependency graph: which variables each variable's value or distribution is made from.
//!
//! It takes no account of the order of statements. Sizes, loop counters and variables that only gather terms of the
//! log density are left out, and so is whatever no distribution depends on.

use std::collections::{BTreeMap, BTreeSet};

use ppl_grammar::Sources;

use crate::signature::Suffix;
use crate::tree::{
    Call, Callee, Declaration, Expr, ExprKind, FunctionId, Intrinsic, Program, Stmt, StmtKind, VariableId,
};
use crate::walk::declarations;

/// The most calls of the user's functions that are followed. Later ones depend on all their arguments.
const MOST_CALLS: usize = 10_000;

pub struct Graph {
    pub nodes: Vec<Node>,
    /// From a node to one that depends on it.
    pub edges: Vec<(usize, usize)>,
}

pub struct Node {
    pub name: String,
    pub kind: Kind,
    pub distributions: Vec<String>,
    /// Its sizes as they are written, such as `N x K`. It is empty for a scalar.
    pub plate: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Fixed,
    Parameter,
    Derived,
    Observed,
}

type Ids = BTreeSet<u32>;

/// The variables behind a value.
#[derive(Clone, Default)]
struct Flow {
    values: Ids,
    /// Those that only choose among values.
    indices: Ids,
    /// The variates of the densities that went into it.
    subjects: Ids,
}

impl Flow {
    fn add(&mut self, other: Flow) {
        self.values.extend(other.values);
        self.indices.extend(other.indices);
        self.subjects.extend(other.subjects);
    }

    fn into_index(self) -> Flow {
        Flow { indices: &self.values | &self.indices, ..Flow::default() }
    }
}

impl Graph {
    pub fn of(program: &Program, sources: &Sources) -> Self {
        let mut builder = Builder::new(program);
        let blocks = [
            (&program.data, Kind::Fixed),
            (&program.transformed_data, Kind::Fixed),
            (&program.parameters, Kind::Parameter),
            (&program.transformed_parameters, Kind::Derived),
        ];
        for (block, kind) in blocks {
            builder.declared.extend(declarations(block).map(|(it, _)| (it.variable.0, (it, kind))));
        }
        // The second round knows from the start which variables gather terms.
        for _ in 0..2 {
            (builder.edges, builder.calls) = (BTreeSet::new(), 0);
            for block in
                [&program.transformed_data, &program.parameters, &program.transformed_parameters, &program.model]
            {
                builder.block(block, &Flow::default());
            }
        }
        builder.finish(sources)
    }
}

struct Builder<'p> {
    program: &'p Program,
    declared: BTreeMap<u32, (&'p Declaration, Kind)>,
    /// The variables that are not nodes, but stand for what went into them.
    through: BTreeMap<u32, Flow>,
    edges: BTreeSet<(u32, u32)>,
    distributions: BTreeMap<u32, BTreeSet<&'p str>>,
    /// The functions being followed, each with what it returns.
    stack: Vec<(FunctionId, Flow)>,
    calls: usize,
}

impl<'p> Builder<'p> {
    fn new(program: &'p Program) -> Self {
        let (declared, through, edges, distributions) = Default::default();
        Self { program, declared, through, edges, distributions, stack: Vec::new(), calls: 0 }
    }

    fn block(&mut self, block: &'p [Stmt], guard: &Flow) {
        block.iter().for_each(|stmt| self.statement(stmt, guard));
    }

    fn statement(&mut self, stmt: &'p Stmt, guard: &Flow) {
        let mut flow = guard.clone();
        match &stmt.kind {
            StmtKind::Declare(it) => {
                if self.stack.is_empty() && !self.program.variables[it.variable.0 as usize].ty.holds_ints() {
                    self.declared.entry(it.variable.0).or_insert((it, Kind::Derived));
                }
                it.value.iter().for_each(|value| flow.add(self.expression(value)));
                it.constraint.parts().into_iter().for_each(|part| flow.add(self.expression(part).into_index()));
                self.assign(it.variable, flow);
            }
            StmtKind::Assign { place, value } => {
                flow.add(self.expression(value));
                flow.indices.extend(self.expression(place).indices);
                place.targets().into_iter().for_each(|target| self.assign(target, flow.clone()));
            }
            StmtKind::Target(value) => {
                flow.add(self.expression(value));
                self.term(&flow);
            }
            StmtKind::Tilde { density, truncation } => {
                flow.add(self.call(density));
                truncation
                    .iter()
                    .flat_map(|it| it.lower.iter().chain(&it.upper))
                    .for_each(|it| flow.add(self.expression(it)));
                self.term(&flow);
            }
            StmtKind::Call(call) => drop(self.call(call)),
            StmtKind::If { condition, then, otherwise } => {
                flow.add(self.expression(condition).into_index());
                // A switch on one number of the data, such as `prior_only`, would point at everything.
                flow.indices.retain(|id| {
                    self.declared.get(id).is_some_and(|(it, kind)| !it.sizes.is_empty() || *kind != Kind::Fixed)
                });
                [then, otherwise].into_iter().for_each(|block| self.block(block, &flow));
            }
            StmtKind::ForEach { element, container, body } => {
                let flow = self.expression(container);
                self.assign(*element, flow);
                self.block(body, guard);
            }
            StmtKind::For { body, .. } | StmtKind::While { body, .. } | StmtKind::Block(body) => {
                self.block(body, guard)
            }
            StmtKind::Return(Some(value)) => {
                flow.add(self.expression(value));
                self.stack.last_mut().into_iter().for_each(|(_, result)| result.add(flow.clone()));
            }
            _ => {}
        }
    }

    fn assign(&mut self, VariableId(id): VariableId, flow: Flow) {
        if self.declared.contains_key(&id) && flow.subjects.is_empty() && !self.through.contains_key(&id) {
            self.edges.extend(flow.values.union(&flow.indices).map(|&from| (from, id)));
        } else {
            self.through.entry(id).or_default().add(flow);
        }
    }

    /// What is added along with the density of an observation, such as a mixture's weight, is part of its distribution.
    fn term(&mut self, flow: &Flow) {
        for &to in flow.subjects.iter().filter(|id| self.declared[id].1 == Kind::Fixed) {
            self.edges.extend(flow.values.union(&flow.indices).map(|&from| (from, to)));
        }
    }

    fn expression(&mut self, expr: &'p Expr) -> Flow {
        match &expr.kind {
            ExprKind::Variable(VariableId(id)) => match self.through.get(id) {
                Some(flow) => flow.clone(),
                None => Flow {
                    values: self.declared.contains_key(id).then_some(*id).into_iter().collect(),
                    ..Flow::default()
                },
            },
            ExprKind::Call(call) => self.call(call),
            kind => {
                let mut flow = Flow::default();
                for (place, part) in expr.parts().into_iter().enumerate() {
                    let is_index =
                        matches!((kind, place), (ExprKind::Index { .. }, 1..) | (ExprKind::Conditional { .. }, 0));
                    let own = self.expression(part);
                    flow.add(if is_index { own.into_index() } else { own });
                }
                flow
            }
        }
    }

    fn call(&mut self, call: &'p Call) -> Flow {
        use Intrinsic::{Cols, Dims, NumElements, Rows, Size};
        let mut arguments = Vec::from_iter(call.arguments.iter().map(|argument| self.expression(argument)));
        let id = match call.callee {
            Callee::Intrinsic(Dims | Size | NumElements | Rows | Cols) => return Flow::default(),
            Callee::ReduceSum(id) => {
                arguments.insert(1, Flow::default());
                return self.follow(id, &arguments).unwrap_or_else(|| merged(arguments));
            }
            Callee::Function(id) => id,
            _ => return merged(arguments),
        };
        let function = &self.program.functions[id.0 as usize];
        match (Suffix::split(&function.name), arguments.split_first()) {
            ((family, Suffix::Lpdf | Suffix::Lpmf), Some((variate, rest))) if !variate.values.is_empty() => {
                let (parents, is_data) = (merged(rest.to_vec()), |id: &u32| self.declared[id].1 == Kind::Fixed);
                // Of `y - mu`, the subject is `y`.
                let is_outcome = |id: &&u32| is_data(id) && !self.declared[id].0.sizes.is_empty();
                let mut subjects: Ids = variate.values.iter().filter(is_outcome).copied().collect();
                if subjects.is_empty() {
                    subjects = variate
                        .values
                        .iter()
                        .filter(|id| !is_data(id) || variate.values.iter().all(is_data))
                        .copied()
                        .collect();
                }
                for &to in &subjects {
                    self.distributions.entry(to).or_default().insert(family);
                    let others = variate.values.difference(&subjects);
                    self.edges.extend(parents.values.union(&parents.indices).chain(others).map(|&from| (from, to)));
                }
                Flow { subjects, ..Flow::default() }
            }
            _ if function.library => merged(arguments),
            _ => self.follow(id, &arguments).unwrap_or_else(|| merged(arguments)),
        }
    }

    fn follow(&mut self, id: FunctionId, arguments: &[Flow]) -> Option<Flow> {
        self.calls += 1;
        if self.calls > MOST_CALLS || self.stack.iter().any(|(open, _)| *open == id) {
            return None;
        }
        let (function, outer) = (&self.program.functions[id.0 as usize], self.through.clone());
        self.through.extend(function.arguments.iter().map(|formal| formal.variable.0).zip(arguments.iter().cloned()));
        self.stack.push((id, Flow::default()));
        self.block(&function.body, &Flow::default());
        self.through = outer;
        self.stack.pop().map(|(_, result)| result)
    }

    fn finish(self, sources: &Sources) -> Graph {
        let is_count =
            |id: &u32| self.declared.values().any(|(it, _)| it.sizes.iter().any(|size| size.mentions(VariableId(*id))));
        let is_drawn = |id: &u32| self.distributions.contains_key(id);
        let counts = Ids::from_iter(
            self.declared
                .keys()
                .copied()
                .filter(|id| self.declared[id].0.sizes.is_empty() && is_count(id) && !is_drawn(id)),
        );
        let roots = self.declared.iter().filter(|(id, (_, kind))| *kind == Kind::Parameter || is_drawn(id));
        let mut kept = Ids::from_iter(roots.map(|(id, _)| *id));
        let edges = Vec::from_iter(self.edges.iter().filter(|(from, to)| from != to && !counts.contains(from)));
        while let Some(&&(from, _)) = edges.iter().find(|(from, to)| kept.contains(to) && !kept.contains(from)) {
            kept.insert(from);
        }
        let node = |id: &u32| {
            let (declaration, kind) = self.declared[id];
            Node {
                name: self.program.variables[*id as usize].name.clone(),
                kind: if kind == Kind::Fixed && is_drawn(id) { Kind::Observed } else { kind },
                distributions: self.distributions.get(id).into_iter().flatten().map(|&it| it.into()).collect(),
                plate: Vec::from_iter(declaration.sizes.iter().map(|size| sources.text(size.span))).join(" x "),
            }
        };
        let places: BTreeMap<u32, usize> = kept.iter().copied().zip(0..).collect();
        let edges = edges.into_iter().filter_map(|(from, to)| Some((*places.get(from)?, *places.get(to)?)));
        Graph { nodes: kept.iter().map(node).collect(), edges: edges.collect() }
    }
}

fn merged(flows: Vec<Flow>) -> Flow {
    let mut all = Flow::default();
    flows.into_iter().for_each(|flow| all.add(flow));
    all
}
