//! Runs the transformed data and the log density, with a tag beside each value.

mod constants;
mod density;
mod values;

use ppl_ir::machine::{Machine, Semantics};
use ppl_ir::{FactorKind, FunctionId, Global, Interpreter, Label, Reg, Region, Report, Role, Span, Stmt, Var, walk};
use ppl_lower::Lowered;
use ppl_math::Rng;
use rand::SeedableRng;
use rustc_hash::{FxHashMap, FxHashSet};

use self::constants::Constants;
pub use self::constants::Watch;
use crate::ledger::{Ledger, Place, Site, Summary};
use crate::rewrite::{address, summaries};
use crate::tag::{DATA, EXACT, OPAQUE, OUTCOME, SUMMARISED, Set, Source, Tag};

type Outcome = Result<(), Box<Report>>;

pub struct Run<'m> {
    pub lowered: &'m Lowered,
    pub globals: &'m [Global],
    /// For the draws in transformed data.
    pub seed: u64,
    pub position: &'m [f64],
    /// What follows the transformed data, and the length of its result.
    pub entry: (FunctionId, usize),
}

/// `unsteady` gains the branches and loops that depend on a parameter. Nothing in those that it already has gets a place.
pub fn follow(run: &Run, watch: Watch, unsteady: &mut FxHashSet<usize>) -> Result<Ledger, Report> {
    let &Run { lowered, globals, seed, position, entry: (entry, width) } = run;
    let mut interpreter = Interpreter::new(&lowered.module, globals.to_vec());
    (interpreter.runtime().rng, interpreter.runtime().silent) = (Rng::seed_from_u64(seed), true);
    let constants = Constants::new(lowered, globals, watch);
    let summaries: FxHashMap<usize, usize> = summaries(lowered).into_iter().zip(0..).collect();
    let ledger = Ledger {
        is_scaled: vec![false; position.len()],
        summaries: vec![Summary::default(); summaries.len()],
        firsts: constants.firsts.clone(),
        ..Ledger::default()
    };
    let (registers, memory, sites, context) = Default::default();
    let machine = interpreter.into_machine();
    let mut follower = Follower {
        machine,
        constants,
        summaries,
        unsteady,
        ledger,
        registers,
        memory,
        sites,
        context,
        hidden: Tag::default(),
        nests: 0,
    };
    follower.function(lowered.transform_data, &[]).map_err(|report| *report)?;
    (follower.context.takes_sums_apart, follower.context.draws_vary) = (entry == lowered.log_density, true);
    follower.function(entry, &[position, &vec![0.0; width]]).map_err(|report| *report)?;
    let result = &follower.memory[position.len()..][..width];
    let columns = result.iter().map(|tag| tag.has(OUTCOME | SUMMARISED)).collect();
    follower.ledger.dependents = (columns, follower.constants.dependents());
    Ok(follower.ledger)
}

struct Follower<'m, S> {
    machine: Machine<'m, S>,
    constants: Constants<'m>,
    summaries: FxHashMap<usize, usize>,
    unsteady: &'m mut FxHashSet<usize>,
    ledger: Ledger,
    registers: Vec<Tag>,
    memory: Vec<Tag>,
    sites: FxHashMap<usize, u32>,
    context: Context,
    /// The factors so far within an unsteady statement.
    hidden: Tag,
    nests: u32,
}

/// What the enclosing statements say.
#[derive(Clone, Copy, Default)]
struct Context {
    statement: Span,
    nest: u32,
    takes_sums_apart: bool,
    /// Those of the transformed data do not.
    draws_vary: bool,
    is_unsteady: bool,
    /// The coordinates that the enclosing conditions depend on.
    control: Set,
    /// The outcome that the innermost such condition tests, and whether both its arms have terms.
    guard: Source,
    is_fork: bool,
    in_transform: bool,
    in_summary: bool,
    in_prior: bool,
    outer: Option<u32>,
}

impl<'m, S: Semantics<'m, Stop = Box<Report>>> Follower<'m, S> {
    fn function(&mut self, id: FunctionId, arguments: &[&[f64]]) -> Outcome {
        self.machine.memory.clear();
        let body = self.machine.begin(id, arguments);
        self.registers = vec![Tag::default(); self.machine.frame.registers.len()];
        let coordinate = |number| Tag { parents: Set::of(number), flags: EXACT, ..Tag::default() };
        self.memory = (0..arguments.first().map_or(0, |position| position.len())).map(coordinate).collect();
        self.fit_memory();
        self.block(body)
    }

    fn block(&mut self, block: &'m [Stmt]) -> Outcome {
        block.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &'m Stmt) -> Outcome {
        let outer = self.context;
        let outcome = match stmt {
            Stmt::If { condition, then, otherwise } => {
                let tag = self.tag(*condition);
                if tag.has(OUTCOME) && tag.source.is_single() && tag.parents.is_empty() {
                    self.context.guard = tag.source;
                    self.context.is_fork = has_terms(then) && has_terms(otherwise);
                }
                let arm = if self.machine.get(*condition) == 0.0 { otherwise } else { then };
                self.controlled(stmt, tag, |this, _| this.block(arm))
            }
            &Stmt::For { counter, start, end, ref body } => {
                let tag = self.join(self.tag(start), self.tag(end));
                self.enter_loop();
                self.controlled(stmt, tag, |this, _| {
                    (this.machine.get(start) as i64..this.machine.get(end) as i64).try_for_each(|count| {
                        this.machine.set(counter, count as f64);
                        this.set(counter, Tag::default());
                        this.block(body)
                    })
                })
            }
            Stmt::While { header, condition, body } => {
                self.enter_loop();
                self.controlled(stmt, Tag::default(), |this, control| {
                    loop {
                        this.block(header)?;
                        *control = this.join(*control, this.tag(*condition));
                        this.context.control = this.ledger.coordinates.union(this.context.control, control.parents);
                        if this.machine.get(*condition) == 0.0 {
                            return Ok(());
                        }
                        this.block(body)?;
                    }
                })
            }
            Stmt::Region(region) => {
                let allocated = self.machine.memory.len();
                let outcome = self.region(stmt, region);
                self.machine.memory.truncate(allocated);
                self.fit_memory();
                outcome
            }
            &Stmt::Factor { kind, value } => {
                self.context.in_prior |= kind == FactorKind::Jacobian;
                self.factor(stmt, self.tag(value), self.machine.get(value));
                self.machine.run(std::slice::from_ref(stmt))
            }
            _ => return self.compute(stmt),
        };
        let statement = std::mem::replace(&mut self.context, outer).statement;
        outcome.map_err(|mut report| {
            report.span = report.span.or(Some(statement).filter(|span| span.end > 0));
            report
        })
    }

    fn enter_loop(&mut self) {
        if self.context.nest == 0 {
            self.nests += 1;
            self.context.nest = self.nests;
        }
    }

    /// Runs a branch or a loop. If it depends on a parameter, so does all that it may write, and it is one term.
    fn controlled(
        &mut self,
        stmt: &'m Stmt,
        mut control: Tag,
        run: impl FnOnce(&mut Self, &mut Tag) -> Outcome,
    ) -> Outcome {
        let outer = self.context;
        if !control.parents.is_empty() || self.unsteady.contains(&address(stmt)) {
            self.context.control = self.ledger.coordinates.union(outer.control, control.parents);
            (self.context.is_unsteady, self.context.takes_sums_apart) = (true, false);
        }
        let is_outermost = self.context.is_unsteady && !outer.is_unsteady;
        if is_outermost {
            self.hidden = Tag::default();
        }
        run(self, &mut control)?;
        if control.parents.is_empty() && !is_outermost {
            return Ok(());
        }
        self.unsteady.insert(address(stmt));
        let (function, mut has_factor, mut has_density) =
            (self.machine.module.function(self.machine.frame.function), false, false);
        walk(std::slice::from_ref(stmt), &mut |inner| {
            has_factor |= matches!(inner, Stmt::Factor { .. }) || self.calls_factors(inner);
            has_density |= is_density(inner);
            inner.writes(|var| match var {
                Var::Reg(reg) if function.register(reg).role == Role::Mutable => {
                    self.registers[reg.index()] = self.join(self.tag(reg), control);
                }
                _ => {}
            });
        });
        self.context = outer;
        if is_outermost && has_factor {
            let mut tag = self.join(self.hidden, control);
            tag.flags |= if has_density && tag.applications.is_empty() { OPAQUE } else { 0 };
            self.factor(stmt, tag, f64::NAN);
        }
        Ok(())
    }

    fn calls_factors(&self, stmt: &Stmt) -> bool {
        let (Stmt::Call(call), module, mut found) = (stmt, self.machine.module, false) else { return false };
        for id in module.reachable(call.function) {
            walk(&module.function(id).body, &mut |stmt| found |= matches!(stmt, Stmt::Factor { .. }));
        }
        found
    }

    fn region(&mut self, stmt: &'m Stmt, region: &'m Region) -> Outcome {
        match &region.label {
            Label::Density(density) => return self.density(stmt, density, &region.body),
            &Label::Summary(result) => return self.summary(stmt, result, &region.body),
            &Label::Statement(span) => self.context.statement = span,
            &Label::Parameter { span, .. } => (self.context.statement, self.context.in_transform) = (span, true),
            Label::Library(_) | Label::Scope => {}
        }
        self.block(&region.body)
    }

    /// A summary of data belongs to no row.
    fn summary(&mut self, stmt: &'m Stmt, result: Reg, body: &'m [Stmt]) -> Outcome {
        self.context.in_summary = true;
        self.block(body)?;
        let (tag, summary) =
            (&mut self.registers[result.index()], &mut self.ledger.summaries[self.summaries[&address(stmt)]]);
        summary.varies |= !tag.parents.is_empty() || self.context.is_unsteady;
        if !summary.varies {
            summary.values.push(self.machine.get(result));
            let of_outcomes = if tag.has(OUTCOME | SUMMARISED) { SUMMARISED } else { 0 };
            (tag.source, tag.flags) = (Source::NONE, tag.flags & (DATA | OPAQUE) | of_outcomes);
        }
        Ok(())
    }

    /// The place of the next `length` values that `stmt` reports.
    fn place(&mut self, stmt: &Stmt, length: u32) -> Place {
        let (address, sites) = (address(stmt), &mut self.ledger.sites);
        let site = *self.sites.entry(address).or_insert_with(|| {
            sites.push(match stmt {
                Stmt::Region(region) if let Label::Density(it) = &region.label => {
                    Site { address, length: 0, name: it.name.clone(), function: it.function, span: it.span }
                }
                _ => Site { address, length: 0, name: "".into(), function: None, span: Span::default() },
            });
            sites.len() as u32 - 1
        });
        sites[site as usize].length += length;
        Place { site, offset: sites[site as usize].length - length }
    }
}

fn is_density(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::Region(region) if matches!(region.label, Label::Density(_)))
}

fn has_terms(block: &[Stmt]) -> bool {
    let mut found = false;
    walk(block, &mut |stmt| found |= is_density(stmt) || matches!(stmt, Stmt::Factor { .. }));
    found
}
