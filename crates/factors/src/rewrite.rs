//! Rewrites of the program whose accounts were found. Each must be given that very program, as sites are its addresses.

use std::sync::Arc;

use ppl_ir::{
    Block, Buffer, Builder, Density, FactorKind, Failure, Function, FunctionId, Global, GlobalId, Kind, Label, Op,
    Operand, Phrase, Reg, Region, Span, Stmt, Var, walk,
};
use ppl_lower::Lowered;
use rustc_hash::FxHashMap;

use crate::{Accounts, Place};

/// A log density that also reports values at some sites.
pub struct Reporter {
    /// `(position, results, outcomes..., total, report)`. Where `results` is not NaN at the start of a density's record,
    /// it replaces that density's result.
    pub function: Function,
    /// The length of `results` and of `report`.
    pub length: usize,
    starts: Vec<Option<usize>>,
}

impl Reporter {
    /// The buffers `outcomes` are read from arguments, in place of their globals.
    pub fn new(
        lowered: &Lowered,
        accounts: &Accounts,
        places: impl Iterator<Item = Place>,
        outcomes: &[GlobalId],
    ) -> Self {
        let (mut rewriter, starts, length) = Rewriter::at_sites(lowered, accounts, places);
        let [results, report] = [(); 2].map(|()| rewriter.builder.buffer());
        let inputs = Vec::from_iter(outcomes.iter().map(|_| rewriter.builder.buffer()));
        let parameters = &mut rewriter.builder.function.parameters;
        parameters.splice(1..1, [results].iter().chain(&inputs).map(|&buffer| Var::Buffer(buffer)));
        parameters.push(Var::Buffer(report));
        let inputs = outcomes.iter().copied().zip(inputs).collect();
        let function =
            rewriter.run(lowered, lowered.log_density, &mut |this, stmt| this.report(stmt, &inputs, [results, report]));
        Self { function, length, starts }
    }

    /// Where a place's values are in the report.
    pub fn index(&self, place: Place) -> usize {
        self.starts[place.site as usize].expect("the site is reported") + place.offset as usize
    }
}

/// The program with `change` times the value at each place added to its log density. It gains a global.
///
/// ```text
/// target += r      ->      target += r; if w[i] != 0 { target += w[i] * r }; i += 1
/// ```
pub fn reweighted(
    lowered: &Lowered,
    accounts: &Accounts,
    changes: &[(Place, f64)],
    globals: &mut Vec<Global>,
) -> Lowered {
    let (mut rewriter, starts, length) = Rewriter::at_sites(lowered, accounts, changes.iter().map(|it| it.0));
    let mut weights = vec![0.0; length];
    for &(Place { site, offset }, change) in changes {
        weights[starts[site as usize].unwrap_or_default() + offset as usize] += change;
    }
    let weights = rewriter.table(weights, globals);
    let function = rewriter.run(lowered, lowered.log_density, &mut |this, stmt| {
        this.with_terms(stmt, &mut |this, index, value| {
            let (weight, zero) = (this.builder.load(Kind::Real, weights, index), this.builder.real(0.0));
            let condition = this.builder.op(Op::NotEqual, &[weight, zero]);
            this.builder.open();
            let value = this.builder.op(Op::Multiply, &[weight, value]);
            this.builder.push(Stmt::Factor { kind: FactorKind::Target, value });
            let then = this.builder.close().into();
            this.builder.push(Stmt::If { condition, then, otherwise: Box::default() });
        })
    });
    let mut changed = lowered.clone();
    changed.module.functions[lowered.log_density.index()] = function;
    changed
}

/// The program with some of its summaries replaced by the results that they once gave, in order. It gains globals.
pub fn replaying(lowered: &Lowered, results: &[Option<&[f64]>], globals: &mut Vec<Global>) -> Lowered {
    let (addresses, mut changed) = (summaries(lowered), lowered.clone());
    for id in [lowered.transform_data, lowered.log_density, lowered.outputs] {
        let (mut rewriter, mut table) = (Rewriter::new(lowered.module.function(id)), Vec::new());
        for (&address, results) in addresses.iter().zip(results).filter_map(|it| Some((it.0, (*it.1)?))) {
            rewriter.add_cursor(address, table.len(), results.len());
            table.extend_from_slice(results);
        }
        let table = rewriter.table(table, globals);
        changed.module.functions[id.index()] = rewriter.run(lowered, id, &mut |this, stmt| {
            let (Stmt::Region(region), Some(cursor)) = (stmt, this.cursor(stmt)) else { return false };
            let Label::Summary(result) = region.label else { return false };
            let index = this.advance(cursor);
            let value = this.builder.load(Kind::Real, table, index);
            this.builder.assign(result, value);
            true
        });
    }
    changed
}

pub(crate) fn address(stmt: &Stmt) -> usize {
    std::ptr::from_ref(stmt).addr()
}

pub(crate) fn summaries(lowered: &Lowered) -> Vec<usize> {
    let mut found = Vec::new();
    for id in [lowered.transform_data, lowered.log_density, lowered.outputs] {
        walk(&lowered.module.function(id).body, &mut |stmt| {
            if matches!(stmt, Stmt::Region(region) if matches!(region.label, Label::Summary(_))) {
                found.push(address(stmt));
            }
        });
    }
    found
}

struct Rewriter {
    builder: Builder,
    cursors: FxHashMap<usize, Cursor>,
}

/// The next index of a site, and the end of its indices.
#[derive(Clone, Copy)]
struct Cursor {
    next: Reg,
    end: Reg,
}

/// Emits something in place of a statement, or gives `false` to have it copied.
type Visit<'a> = &'a mut dyn FnMut(&mut Rewriter, &Stmt) -> bool;

impl Rewriter {
    fn new(function: &Function) -> Self {
        Self {
            builder: Builder::extending(Function { body: Vec::new(), ..function.clone() }),
            cursors: FxHashMap::default(),
        }
    }

    /// Also gives the first index of each site, and the number of indices.
    fn at_sites(
        lowered: &Lowered,
        accounts: &Accounts,
        places: impl Iterator<Item = Place>,
    ) -> (Self, Vec<Option<usize>>, usize) {
        let (mut rewriter, sites) = (Self::new(lowered.module.function(lowered.log_density)), &accounts.ledger.sites);
        let (mut starts, mut length) = (vec![None; sites.len()], 0);
        for Place { site, .. } in places {
            starts[site as usize].get_or_insert_with(|| {
                let site = &sites[site as usize];
                rewriter.add_cursor(site.address, length, site.length as usize);
                length += site.length as usize;
                length - site.length as usize
            });
        }
        (rewriter, starts, length)
    }

    fn add_cursor(&mut self, address: usize, start: usize, length: usize) {
        let (next, first) = (self.builder.mutable(Kind::Int), self.builder.int(start as i64));
        self.builder.assign(next, first);
        self.cursors.insert(address, Cursor { next, end: self.builder.int((start + length) as i64) });
    }

    fn cursor(&self, stmt: &Stmt) -> Option<Cursor> {
        self.cursors.get(&address(stmt)).copied()
    }

    fn table(&mut self, values: Vec<f64>, globals: &mut Vec<Global>) -> Buffer {
        let buffer = self.builder.buffer();
        self.builder.push(Stmt::GetGlobal { to: Var::Buffer(buffer), global: GlobalId(globals.len() as u32) });
        globals.push(Global::Buffer(Arc::new(values)));
        buffer
    }

    fn run(mut self, lowered: &Lowered, id: FunctionId, visit: Visit) -> Function {
        self.block(&lowered.module.function(id).body, visit);
        self.builder.finish()
    }

    fn block(&mut self, block: &[Stmt], visit: Visit) {
        for stmt in block {
            if !visit(self, stmt) {
                self.copy(stmt, visit);
            }
        }
    }

    fn copy(&mut self, stmt: &Stmt, visit: Visit) {
        let [first, second] = stmt.blocks().map(|block| -> Block {
            self.builder.open();
            self.block(block, visit);
            self.builder.close()
        });
        self.builder.push(match *stmt {
            Stmt::If { condition, .. } => Stmt::If { condition, then: first.into(), otherwise: second.into() },
            Stmt::While { condition, .. } => Stmt::While { header: first.into(), condition, body: second.into() },
            Stmt::For { counter, start, end, .. } => Stmt::For { counter, start, end, body: first.into() },
            Stmt::Region(ref region) => Stmt::Region(Box::new(Region { label: region.label.clone(), body: first })),
            _ => stmt.clone(),
        });
    }

    /// If `stmt` is the site of terms, emits it and hands `report` the index and the value of each.
    fn with_terms(&mut self, stmt: &Stmt, report: &mut dyn FnMut(&mut Self, Reg, Reg)) -> bool {
        let Some(cursor) = self.cursor(stmt) else { return false };
        let values = match *stmt {
            Stmt::Factor { value, .. } => vec![value],
            Stmt::Set { op: Op::Negate, operands: [a, ..], .. } => vec![a, a],
            Stmt::Set { operands: [a, b, _], .. } => vec![a, b],
            _ => Vec::new(),
        };
        let values = if values.is_empty() {
            let [before, after] = [(); 2].map(|()| self.builder.temporary(Kind::Real));
            [Stmt::Target { to: before }, stmt.clone(), Stmt::Target { to: after }]
                .into_iter()
                .for_each(|it| self.builder.push(it));
            vec![self.builder.op(Op::Subtract, &[after, before])]
        } else {
            self.builder.push(stmt.clone());
            values
        };
        for value in values {
            let index = self.advance(cursor);
            report(self, index, value);
        }
        true
    }

    fn report(&mut self, stmt: &Stmt, inputs: &FxHashMap<GlobalId, Buffer>, buffers: [Buffer; 2]) -> bool {
        match stmt {
            &Stmt::GetGlobal { to: Var::Buffer(to), global } if let Some(&from) = inputs.get(&global) => {
                self.builder.push(Stmt::Alias { to, from });
            }
            Stmt::Region(region)
                if let (Label::Density(density), Some(cursor)) = (&region.label, self.cursor(stmt)) =>
            {
                self.copy(stmt, &mut |this, inner| this.report(inner, inputs, buffers));
                self.record(density, cursor, buffers);
            }
            _ => return self.with_terms(stmt, &mut |this, index, value| this.builder.store(buffers[1], index, value)),
        }
        true
    }

    fn record(&mut self, density: &Density, cursor: Cursor, [results, report]: [Buffer; 2]) {
        let start = self.put(density.result, cursor, report);
        for (bound, otherwise) in density.truncation.into_iter().zip([f64::NEG_INFINITY, f64::INFINITY]) {
            let bound = bound.unwrap_or_else(|| self.builder.real(otherwise));
            self.put(bound, cursor, report);
        }
        for operand in &density.operands {
            match operand {
                &Operand::Scalar(value) => drop(self.put(value, cursor, report)),
                Operand::Container { buffer, offset, axes } => {
                    axes.iter().for_each(|&(size, _)| _ = self.put(size, cursor, report));
                    self.put_elements((*buffer, *offset), axes, cursor, report);
                }
            }
        }
        let given = self.builder.load(Kind::Real, results, start);
        let is_given = self.builder.op(Op::Equal, &[given, given]);
        let result = self.builder.op(Op::Select, &[is_given, given, density.result]);
        self.builder.assign(density.result, result);
    }

    fn put_elements(&mut self, (buffer, offset): (Buffer, Reg), axes: &[(Reg, Reg)], cursor: Cursor, report: Buffer) {
        let Some((&(end, stride), inner)) = axes.split_first() else {
            let value = self.builder.load(Kind::Real, buffer, offset);
            self.put(value, cursor, report);
            return;
        };
        let counter = self.builder.temporary(Kind::Int);
        self.builder.open();
        let offset = self.builder.op(Op::Offset, &[offset, counter, stride]);
        self.put_elements((buffer, offset), inner, cursor, report);
        let body = self.builder.close().into();
        self.builder.push(Stmt::For { counter, start: Reg::ZERO, end, body });
    }

    fn put(&mut self, value: Reg, cursor: Cursor, report: Buffer) -> Reg {
        let value = if self.builder.kind(value) == Kind::Int { self.builder.op(Op::ToReal, &[value]) } else { value };
        let index = self.advance(cursor);
        self.builder.store(report, index, value);
        index
    }

    fn advance(&mut self, Cursor { next, end }: Cursor) -> Reg {
        let (index, one) = (self.builder.op(Op::Copy, &[next]), self.builder.int(1));
        let condition = self.builder.op(Op::Less, &[index, end]);
        let message =
            vec![Stmt::Say(Phrase::Text("the number of the model's terms changes from one point to another".into()))];
        self.builder.push(Stmt::Check {
            condition,
            failure: Box::new(Failure { fatal: true, span: Span::default(), message }),
        });
        let after = self.builder.op(Op::Add, &[index, one]);
        self.builder.assign(next, after);
        index
    }
}
