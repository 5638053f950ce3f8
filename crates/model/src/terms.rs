//! Tells the terms of the likelihood from those of the prior.
//!
//! A density is an observation's if its variate has no parameter in it, or has a data container. Any other is a prior.
//! A term without a density belongs to the likelihood if a data container reaches it, as a value or through a branch.

use std::collections::{BTreeSet, HashMap};

use ppl_grammar::Diagnostic;
use ppl_ir::{Density, FactorKind, Function, Global, GlobalId, Label, Operand, Span, Stmt, Var, walk};
use ppl_lower::Lowered;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The number of values in the data variables that are observed.
    pub observations: usize,
    /// The statements that add a prior.
    pub priors: Vec<ppl_grammar::Span>,
    /// The first statement that is neither clearly prior nor clearly likelihood.
    pub(crate) unclear: Option<Span>,
    /// For each factor of the log density, in the order of a walk.
    pub(crate) is_prior: Vec<bool>,
}

impl Terms {
    pub(crate) fn find(lowered: &Lowered, globals: &[Global]) -> Self {
        let (module, function) = (&lowered.module, lowered.module.function(lowered.log_density));
        let mut flow = Flow::new(function, globals);
        loop {
            flow.pass = Pass::default();
            flow.block(&function.body, Context::default());
            if !flow.pass.has_changed && std::mem::replace(&mut flow.is_labelling, true) {
                break;
            }
        }
        let Pass { mut terms, priors, outcomes, bare_outcomes, calls, .. } = flow.pass;
        terms.priors = priors.into_iter().map(|Span { start, end }| ppl_grammar::Span { start, end }).collect();
        let longest_bare = bare_outcomes.into_values().fold(terms.observations, usize::max);
        terms.observations = outcomes.into_values().reduce(|a, b| a + b).unwrap_or(longest_bare);
        for (callee, span) in calls {
            for id in module.reachable(callee) {
                walk(&module.function(id).body, &mut |stmt| {
                    if matches!(stmt, Stmt::Factor { kind, .. } if *kind != FactorKind::Jacobian) {
                        terms.unclear.get_or_insert(span);
                    }
                });
            }
        }
        terms
    }

    pub(crate) fn require_observations(&self, consequence: &str) -> Result<(), Diagnostic> {
        if self.observations > 0 || self.unclear.is_some() {
            return Ok(());
        }
        Err(Diagnostic::new(format!("the model has no observations, so {consequence}"))
            .help("an observation is a data variable with a density, such as `y ~ normal(mu, sigma)`"))
    }
}

/// A data variable. Of several, the least is the likeliest outcome: `y` and not `X`, or its bound in a CDF.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    is_doubtful: bool,
    is_scalar: bool,
    length: usize,
    global: GlobalId,
}

/// What has gone into a value. Indices and sizes do not count.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origin {
    parameter: bool,
    prior: bool,
    observed: bool,
    data: Option<Source>,
    outcome: Option<Source>,
}

impl Origin {
    fn with(self, other: Self) -> Self {
        Self {
            parameter: self.parameter | other.parameter,
            prior: self.prior | other.prior,
            observed: self.observed | other.observed,
            data: self.data.into_iter().chain(other.data).min(),
            outcome: self.outcome.into_iter().chain(other.outcome).min(),
        }
    }

    fn container(self) -> Option<Source> {
        self.data.filter(|source| !source.is_scalar)
    }
}

#[derive(Clone, Copy, Default)]
struct Context {
    statement: Span,
    /// The data that the enclosing branches test.
    guard: Option<Source>,
    in_transform: bool,
}

#[derive(Default)]
struct Pass<'p> {
    has_changed: bool,
    terms: Terms,
    priors: BTreeSet<Span>,
    /// The length of each observed variable, and of each that reaches a term in another way.
    outcomes: HashMap<GlobalId, usize>,
    bare_outcomes: HashMap<GlobalId, usize>,
    calls: Vec<(ppl_ir::FunctionId, Span)>,
    /// Whether the latest density of each family was a prior. A CDF that truncates it follows suit.
    families: HashMap<&'p str, bool>,
}

/// Origins spread until nothing changes, with no regard to the order of assignments.
struct Flow<'p> {
    globals: &'p [Global],
    origins: HashMap<Var, Origin>,
    /// What the result of each density is, whatever went into it. That is told once parameters and data have spread.
    labels: HashMap<Var, Origin>,
    is_labelling: bool,
    pass: Pass<'p>,
}

impl<'p> Flow<'p> {
    fn new(function: &Function, globals: &'p [Global]) -> Self {
        let position = (function.parameters[0], Origin { parameter: true, ..Origin::default() });
        Self {
            globals,
            origins: HashMap::from([position]),
            labels: HashMap::new(),
            is_labelling: false,
            pass: Pass::default(),
        }
    }

    fn of(&self, var: Var) -> Origin {
        let origin = self.origins.get(&var).copied().unwrap_or_default();
        self.labels.get(&var).map_or(origin, |label| Origin {
            parameter: origin.parameter,
            data: origin.data,
            ..*label
        })
    }

    fn add(&mut self, var: Var, origin: Origin, context: Context) {
        // A bound that comes from the data does not make its parameter an observation.
        let origin =
            if context.in_transform { Origin { parameter: origin.parameter, ..Origin::default() } } else { origin };
        let known = self.origins.entry(var).or_default();
        self.pass.has_changed |= known.with(origin) != *known;
        *known = known.with(origin);
    }

    fn block(&mut self, block: &'p [Stmt], context: Context) {
        block.iter().for_each(|stmt| self.statement(stmt, context));
    }

    fn statement(&mut self, stmt: &'p Stmt, mut context: Context) {
        match stmt {
            &Stmt::GetGlobal { to, global } => {
                let length = if let Global::Buffer(values) = &self.globals[global.index()] { values.len() } else { 1 };
                let source = Source { is_doubtful: false, is_scalar: matches!(to, Var::Reg(_)), length, global };
                self.add(to, Origin { data: Some(source).filter(|_| length > 0), ..Origin::default() }, context);
            }
            &Stmt::Load { to, buffer, .. } => self.add(Var::Reg(to), self.of(Var::Buffer(buffer)), context),
            &Stmt::Store { buffer, value, .. } => self.add(Var::Buffer(buffer), self.of(Var::Reg(value)), context),
            Stmt::Matrix(call) => {
                for operand in &call.operands {
                    self.add(Var::Buffer(call.result.buffer), self.of(Var::Buffer(operand.buffer)), context);
                }
            }
            Stmt::Solve(solve) => self.add(Var::Buffer(solve.results), self.of(Var::Buffer(solve.inputs)), context),
            &Stmt::Factor { kind, value } => self.factor(kind, self.of(Var::Reg(value)), context),
            &Stmt::If { condition, .. } => context.guard = context.guard.or(self.of(Var::Reg(condition)).container()),
            Stmt::Region(region) => match &region.label {
                Label::Density(density) if self.is_labelling => self.density(density, &region.body),
                Label::Parameter { .. } => context.in_transform = true,
                &Label::Statement(span) => context.statement = span,
                _ => {}
            },
            Stmt::Allocate { .. } | Stmt::For { .. } => {}
            _ => {
                if let Stmt::Call(call) = stmt {
                    self.pass.calls.push((call.function, context.statement));
                }
                let mut origin = Origin::default();
                stmt.reads(|var| origin = origin.with(self.of(var)));
                stmt.writes(|var| self.add(var, origin, context));
            }
        }
        stmt.blocks().into_iter().for_each(|block| self.block(block, context));
    }

    fn factor(&mut self, kind: FactorKind, origin: Origin, context: Context) {
        let Pass { terms, priors, outcomes, bare_outcomes, .. } = &mut self.pass;
        let is_prior = origin.prior && kind != FactorKind::Jacobian;
        terms.is_prior.push(is_prior);
        let (span, bare_outcome) = (context.statement, context.guard.into_iter().chain(origin.container()).min());
        let entry = |source: Source| (source.global, source.length);
        match (origin.prior, origin.observed) {
            _ if kind == FactorKind::Jacobian => {}
            (true, false) => _ = priors.insert(span),
            (false, true) => {
                outcomes.extend(origin.outcome.map(entry));
                bare_outcomes.extend(context.guard.map(entry));
                terms.observations = 1;
            }
            (false, false) if bare_outcome.is_some() || !origin.parameter => {
                bare_outcomes.extend(bare_outcome.map(entry))
            }
            _ => _ = terms.unclear.get_or_insert(span),
        }
    }

    fn density(&mut self, density: &'p Density, body: &'p [Stmt]) {
        let (family, suffix) = density.name.rsplit_once('_').unwrap_or_default();
        let (variate, is_cdf) = (self.variate(density), suffix.ends_with("cdf"));
        let observed = Origin {
            observed: true,
            outcome: variate.data.map(|source| Source { is_doubtful: is_cdf, ..source }),
            ..Origin::default()
        };
        let prior = Origin { prior: true, ..Origin::default() };
        let label = if is_cdf {
            match self.pass.families.get(family) {
                _ if variate.container().is_some() && !variate.parameter => observed,
                Some(true) => prior,
                _ if variate.parameter => return,
                _ => Origin { outcome: None, ..observed },
            }
        } else {
            let is_prior = !self.is_observed(density);
            let mut holds_observations = false;
            walk(body, &mut |stmt| {
                if let Stmt::Region(region) = stmt
                    && let Label::Density(inner) = &region.label
                {
                    holds_observations |= !inner.name.ends_with("cdf") && self.is_observed(inner);
                }
            });
            if is_prior && holds_observations {
                return;
            }
            self.pass.families.insert(family, is_prior);
            if is_prior { prior } else { observed }
        };
        self.pass.has_changed |= self.labels.insert(Var::Reg(density.result), label).is_none();
    }

    fn is_observed(&self, density: &Density) -> bool {
        let variate = self.variate(density);
        !variate.parameter || variate.container().is_some()
    }

    fn variate(&self, density: &Density) -> Origin {
        match density.operands.first() {
            Some(&Operand::Scalar(reg)) => self.of(Var::Reg(reg)),
            Some(&Operand::Container { buffer, .. }) => self.of(Var::Buffer(buffer)),
            None => Origin::default(),
        }
    }
}
