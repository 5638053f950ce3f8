//! Runs the program once, with the data concrete and the parameters symbolic.
//!
//! A branch on a parameter runs both ways and becomes a select. Whatever else needs the value of a parameter is an
//! [`Obstacle`]: the statement around it is marked, and the run starts again with that statement outlined.

mod branch;
mod fold;
mod logic;
mod logs;
mod matrix;
mod outline;
mod range;
mod record;
mod solve;
mod system;
mod ties;

use std::hash::BuildHasher;

use ppl_ir::machine::{Limit, Machine, Semantics};
use ppl_ir::{Function, FunctionId, Global, Label, Module, Op, Reg, Region, Span, Stmt, Var, walk};
use ppl_math::Primitive;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::hierarchy::Prior;
use crate::{Obstacle, Outlined, Refusal};
use range::Range;
use record::same;
pub use record::{Call, Form, Operation, Product, Site, Trace, symbol};

/// The most operations in a trace, and the most loop iterations that may make it.
const MAX_OPERATIONS: usize = 1 << 28;
const MAX_ITERATIONS: u64 = 1 << 32;

/// How many results are remembered.
const RECENT: usize = 1 << 12;

/// A `while` loop that goes round this much more often than the data is long runs as written. In the exact arithmetic
/// of the intervals, a loop that waits for an underflow or an overflow would never end.
const SPARE_ROUNDS: usize = 100_000;

/// A statement that would be outlined more often than this is outlined with the loop around it.
const MAX_COPIES: usize = 4;

pub struct Traced {
    pub trace: Trace,
    pub sites: Vec<SiteInfo>,
    pub outlined: Vec<Outlined>,
    pub systems: Vec<Function>,
    pub priors: Vec<Prior>,
    pub globals: Vec<Global>,
}

#[derive(Clone, Copy, Default)]
pub struct SiteInfo {
    pub span: Span,
    /// Whether it ever ran under a branch on a parameter, or may be left unused by a select.
    pub guarded: bool,
    /// How many operations it added to the trace, whether the density needs any, and how many nodes remain of them.
    pub traced: u32,
    pub is_used: bool,
    pub kept: u32,
}

pub fn trace(module: &Module, globals: &[Global], entry: FunctionId, dimension: usize) -> Result<Traced, Refusal> {
    let mut marked = FxHashMap::default();
    let length = |global: &Global| if let Global::Buffer(values) = global { values.len() } else { 0 };
    let most_rounds = (SPARE_ROUNDS + globals.iter().map(length).max().unwrap_or(0)) as u64;
    loop {
        let mut tracer = Tracer::new(module.function(entry), marked, most_rounds);
        let position: Vec<f64> = (0..dimension).map(|_| tracer.trace.push(Form::Input, &[], Range::FINITE)).collect();
        let mut machine = Machine::new(module, globals.to_vec(), tracer);
        machine.fuel = MAX_ITERATIONS;
        let outcome = machine.enter(entry, &[&position, &[0.0]]);
        let Tracer { trace, sites, outlined, solves, priors, marked: so_far, .. } = machine.semantics;
        match outcome {
            Ok(()) => {
                return Ok(Traced {
                    trace,
                    sites,
                    outlined,
                    systems: solves.systems,
                    priors,
                    globals: machine.globals,
                });
            }
            Err(Stop::Restart) => marked = so_far,
            Err(Stop::Obstacle(obstacle)) => return Err(Refusal::AsWritten(obstacle)),
            Err(Stop::DeadEnd) => return Err(Refusal::Impossible),
        }
    }
}

#[derive(Clone, Copy)]
enum Stop {
    Obstacle(Obstacle),
    /// A statement has been marked for outlining.
    Restart,
    /// Every point that gets here is rejected.
    DeadEnd,
}

impl From<Limit> for Stop {
    fn from(limit: Limit) -> Self {
        Stop::Obstacle(if limit == Limit::Iterations { Obstacle::Length } else { Obstacle::Failure })
    }
}

#[derive(Default)]
struct Tracer {
    trace: Trace,
    sites: Vec<SiteInfo>,
    /// The site of the running function's first register.
    first_site: Site,
    /// The first site of each function that has been called, and the sites of statements that have no register.
    other_sites: FxHashMap<usize, Site>,
    /// What sites have lately computed, by hash. Work that a loop repeats is then mostly a single operation.
    recent: Vec<(Site, [f64; 3], f64)>,
    span: Span,
    /// The condition under which the running code is reached.
    guard: f64,
    /// What memory held before the branches that are open wrote to it.
    overwritten: Vec<(usize, f64)>,
    marked: FxHashMap<*const Region, Obstacle>,
    outlined: Vec<Outlined>,
    order: outline::Order,
    solves: solve::Solves,
    priors: Vec<Prior>,
    most_rounds: u64,
}

type Tracing<'m> = Machine<'m, Tracer>;

impl<'m> Semantics<'m> for Tracer {
    type Stop = Stop;

    #[inline(always)]
    fn op(&mut self, to: Reg, op: Op, operands: [f64; 3]) -> f64 {
        if op == Op::Copy || operands.iter().all(|&operand| symbol(operand).is_none()) {
            return op.apply(operands);
        }
        // A shared partial sum would look like a value in its own right, and split the linear form that it belongs to.
        if matches!(op, Op::Add | Op::Subtract) && symbol(operands[0]).is_some() && symbol(operands[1]).is_some() {
            self.at(self.first_site + to.0);
            return self.trace.op(op, &operands);
        }
        self.remembered(to, operands, |trace| trace.op(op, &operands))
    }

    fn primitive(&mut self, to: Reg, primitive: &'static Primitive, operands: [f64; 3]) -> f64 {
        self.remembered(to, operands, |trace| trace.primitive(primitive, &operands))
    }

    #[inline(always)]
    fn known(value: f64) -> Result<f64, Stop> {
        if symbol(value).is_none() { Ok(value) } else { Err(Stop::Obstacle(Obstacle::Shape)) }
    }

    #[inline]
    fn branch(machine: &mut Tracing<'m>, condition: f64, arms: [&'m [Stmt]; 2]) -> Result<(), Stop> {
        match symbol(condition) {
            None => machine.run(arms[usize::from(condition == 0.0)]),
            Some(_) => branch::both_ways(machine, condition, arms),
        }
    }

    fn region(machine: &mut Tracing<'m>, region: &'m Region) -> Result<(), Stop> {
        if let Label::Density(density) = &region.label {
            let prior = Prior::of(machine, density);
            machine.semantics.priors.extend(prior);
        }
        let span = match region.label {
            Label::Statement(span) | Label::Parameter { span, .. } => span,
            Label::Library(_) => machine.semantics.span,
            Label::Scope | Label::Density(_) | Label::Summary(_) => return machine.run(&region.body),
        };
        let outer = std::mem::replace(&mut machine.semantics.span, span);
        let marked = &machine.semantics.marked;
        let outcome = match if marked.is_empty() { None } else { marked.get(&&raw const *region) } {
            Some(&reason) if machine.semantics.is_guarded() => Err(Stop::Obstacle(reason)),
            Some(&reason) => outline::outline(machine, region, span, reason),
            None if machine.semantics.trace.operations.len() > MAX_OPERATIONS => Err(Stop::Obstacle(Obstacle::Length)),
            None => match machine.run(&region.body) {
                Err(Stop::Obstacle(reason))
                    if !machine.semantics.is_guarded() && outline::is_possible(machine, region) =>
                {
                    machine.semantics.marked.insert(region, reason);
                    Err(Stop::Restart)
                }
                outcome => outcome,
            },
        };
        machine.semantics.span = outer;
        outcome
    }

    fn call(machine: &mut Tracing<'m>, call: &'m ppl_ir::Call) -> Result<(), Stop> {
        let (tracer, function) = (&mut machine.semantics, machine.module.function(call.function));
        if tracer.is_guarded() {
            return Err(Stop::Obstacle(Obstacle::Recursion));
        }
        let (key, next) = ((&raw const *function).addr(), tracer.sites.len() as Site);
        let first_site = *tracer.other_sites.entry(key).or_insert(next);
        if first_site == next {
            tracer.add_sites(function);
        }
        let outer = std::mem::replace(&mut tracer.first_site, first_site);
        let outcome = machine.call(call);
        machine.semantics.first_site = outer;
        outcome
    }

    fn effect(machine: &mut Tracing<'m>, stmt: &'m Stmt) -> Result<(), Stop> {
        match *stmt {
            Stmt::Check { condition, ref failure } => {
                let value = machine.get(condition);
                machine.semantics.at(machine.semantics.first_site + condition.0);
                machine.semantics.check(value, failure.fatal)
            }
            Stmt::Factor { value, .. } => {
                let factor = machine.get(value);
                machine.semantics.add_factor(stmt, factor)
            }
            Stmt::Target { to } => {
                // The last thing that the entry point does is to read the target, which the plan has already.
                let body = &machine.module.function(machine.frame.function).body;
                if !body.iter().rev().take(2).any(|last| std::ptr::eq(last, stmt)) || machine.semantics.first_site != 0
                {
                    let target = machine.semantics.target(to);
                    machine.set(to, target);
                }
                Ok(())
            }
            Stmt::Matrix(ref call) => matrix::call(machine, call),
            Stmt::Solve(ref solve) => solve::call(machine, solve),
            Stmt::Print(_) => Err(Stop::Obstacle(Obstacle::Print)),
            _ => unreachable!("a log density has no such statement"),
        }
    }

    fn most_rounds(&self) -> u64 {
        self.most_rounds
    }

    #[inline]
    fn overwritten(&mut self, address: usize, old: f64) {
        if self.is_guarded() {
            self.overwritten.push((address, old));
        }
    }
}

impl Tracer {
    fn new(entry: &Function, marked: FxHashMap<*const Region, Obstacle>, most_rounds: u64) -> Self {
        let recent = vec![(Site::MAX, [0.0; 3], 0.0); RECENT];
        let mut tracer = Tracer { marked, most_rounds, guard: 1.0, recent, ..Tracer::default() };
        tracer.add_sites(entry);
        tracer
    }

    fn is_guarded(&self) -> bool {
        self.guard != 1.0
    }

    fn remembered(&mut self, to: Reg, operands: [f64; 3], compute: impl FnOnce(&mut Trace) -> f64) -> f64 {
        let site = self.first_site + to.0;
        // Work on the newest value is new too, and would only crowd out what does repeat.
        if self.trace.operations.len() > RECENT
            && operands.iter().any(|&operand| symbol(operand) == Some(self.trace.operations.len() - 1))
        {
            self.at(site);
            return compute(&mut self.trace);
        }
        let slot = FxBuildHasher.hash_one((site, operands.map(|x| x.to_bits() ^ x.to_bits() >> 32))) as usize % RECENT;
        let (last_site, last, result) = self.recent[slot];
        if last_site == site && last.iter().zip(operands).all(|(&a, b)| same(a, b)) {
            return result;
        }
        self.at(site);
        let result = compute(&mut self.trace);
        self.recent[slot] = (site, operands, result);
        result
    }

    /// Makes `site` that of the operations to come.
    fn at(&mut self, site: Site) {
        let guarded = self.is_guarded();
        let info = &mut self.sites[site as usize];
        (info.span, info.guarded) = (self.span, info.guarded || guarded);
        self.trace.site = site;
    }

    /// The same for a statement that has no register of its own.
    fn at_place<T: ?Sized>(&mut self, place: &T) {
        let next = self.sites.len() as Site;
        let site = *self.other_sites.entry((&raw const *place).addr()).or_insert(next);
        self.grow(usize::from(site == next));
        self.at(site);
    }

    /// The operands of a select are computed whichever it takes, so they count as guarded.
    fn add_sites(&mut self, function: &Function) {
        let first = self.sites.len();
        self.grow(function.registers.len());
        let mut sets = Vec::new();
        walk(&function.body, &mut |stmt| {
            if let Stmt::Set { to, .. } | Stmt::Primitive { to, .. } = stmt {
                sets.push((*to, stmt));
            }
        });
        let mut uses = vec![[0u32; 2]; function.registers.len()];
        walk(&function.body, &mut |stmt| {
            stmt.reads(|var| {
                if let Var::Reg(reg) = var {
                    uses[reg.index()][0] += 1
                }
            })
        });
        for (to, stmt) in sets.into_iter().rev() {
            let [all, guarded] = uses[to.index()];
            self.sites[first + to.index()].guarded = guarded == all;
            if guarded == all || matches!(stmt, Stmt::Set { op: Op::Select, .. }) {
                stmt.reads(|var| {
                    if let Var::Reg(reg) = var {
                        uses[reg.index()][1] += 1
                    }
                });
            }
        }
    }

    fn grow(&mut self, sites: usize) {
        self.sites.resize(self.sites.len() + sites, SiteInfo::default());
    }

    fn check(&mut self, condition: f64, fatal: bool) -> Result<(), Stop> {
        let condition = self.trace.truth(condition);
        match condition {
            1.0 => {}
            0.0 if !fatal || !self.is_guarded() => return Err(Stop::DeadEnd),
            _ if fatal => return Err(Stop::Obstacle(Obstacle::Failure)),
            _ if self.is_guarded() => {
                let fails = self.trace.op(Op::Not, &[condition]);
                let violation = self.trace.op(Op::And, &[self.guard, fails]);
                self.trace.violations.push(violation);
            }
            _ => self.trace.require(condition),
        }
        Ok(())
    }

    fn add_factor(&mut self, stmt: &Stmt, mut factor: f64) -> Result<(), Stop> {
        if symbol(factor).is_none() && (factor.is_nan() || factor == f64::NEG_INFINITY) {
            return Err(Stop::DeadEnd);
        }
        if self.is_guarded() {
            self.at_place(stmt);
            factor = self.trace.select(self.guard, factor, 0.0);
        }
        self.trace.factors.push(factor);
        Ok(())
    }

    fn target(&mut self, to: Reg) -> f64 {
        self.at(self.first_site + to.0);
        let target = self.take_target();
        self.trace.factors.push(target);
        target
    }

    /// The sum of the factors so far, which the caller takes charge of.
    fn take_target(&mut self) -> f64 {
        std::mem::take(&mut self.trace.factors).into_iter().fold(0.0, |sum, factor| self.trace.add(sum, factor))
    }
}
