//! Splits a kernel into passes over a tile. Cranelift's vectors hold only two reals, so primitives and matrix products
//! are calls to wide kernels in Rust, and the arithmetic between those calls is fused into one loop per pass.

use ppl_ir::plan::{Access, Inst, Kernel, Pattern, Plan, Value, tile};

/// A scatter whose runs of one cell are this long on average is summed run by run.
const LONG_RUN: usize = 6;

/// A pair that is loaded within this many cells of a fresh store, but not from the same place, has to wait for it.
const STORE_SHADOW: u32 = 32;

/// A column of reals in memory: row `r` is `r` reals beyond this many from its base.
#[derive(Clone, Copy)]
pub enum Place {
    Cells(usize),
    Data(usize),
    /// Holds only the rows of the current tile.
    Tile(usize),
}

#[derive(Default)]
pub struct Pass {
    /// The values that the loop stores in their places, and the effects that it has.
    pub goals: Vec<Value>,
    /// The uniform values that the loop uses.
    pub uniforms: Vec<Value>,
    /// How many instructions the loop has.
    pub size: usize,
    /// What is called once the loop has run.
    pub calls: Vec<Value>,
}

pub struct Passes {
    pub passes: Vec<Pass>,
    /// Whether each value is the same in every row.
    pub uniform: Vec<bool>,
    pub uses: Vec<u32>,
    pub places: Vec<Option<Place>>,
    /// The pass whose loop computes each value. Any other loop loads it.
    pub computed_in: Vec<Option<usize>>,
    /// For a primitive of which only the sum is wanted, that effect.
    pub summed_by: Vec<Option<Value>>,
    /// For a primitive, its slopes.
    pub slopes: Vec<[Option<Value>; 3]>,
    /// The cell after the last tile.
    pub end: usize,
}

impl Passes {
    /// Tiles start after the plan's cells. A sequential kernel has one pass, which makes the calls itself.
    pub fn new(kernel: &Kernel, plan: &Plan) -> Self {
        let count = kernel.body.len();
        let mut this = Self {
            passes: Vec::new(),
            uniform: Vec::with_capacity(count),
            uses: vec![0; count],
            places: vec![None; count],
            computed_in: vec![None; count],
            summed_by: vec![None; count],
            slopes: vec![[None; 3]; count],
            end: (plan.cells as usize).next_multiple_of(8),
        };
        values(kernel).for_each(|value| this.classify(kernel, value));
        let mut effects: Vec<Value> = values(kernel).filter(|&value| kernel.inst(value).is_effect()).collect();
        if kernel.sequential || kernel.is_scalar() {
            this.passes.push(Pass { goals: effects, ..Pass::default() });
            return this;
        }
        let called = effects.extract_if(.., |effect| is_scattered_by_a_call(kernel, plan, *effect)).collect();
        effects.retain(|&effect| !this.is_done_by_a_call(kernel, effect));
        this.schedule(kernel, effects, called);
        this
    }

    fn classify(&mut self, kernel: &Kernel, value: Value) {
        let inst = kernel.inst(value);
        self.uniform.push(match inst {
            Inst::Read(access) => access.pattern == Pattern::Uniform,
            Inst::Column(_) | Inst::Product(_) => false,
            _ => !inst.is_effect() && inst.operands().iter().all(|operand| self.uniform[operand.index()]),
        });
        self.places[value.index()] = match *inst {
            Inst::Column(start) => Some(Place::Data(start)),
            Inst::Read(access) if access.pattern == Pattern::Contiguous => Some(Place::Cells(access.base as usize)),
            _ => None,
        };
        match *inst {
            Inst::Slope(of, argument) => self.slopes[of.index()][argument as usize] = Some(value),
            _ => inst.operands().iter().for_each(|operand| self.uses[operand.index()] += 1),
        }
    }

    /// A call can leave its result straight in the cells that it is written to, or give just its sum.
    fn is_done_by_a_call(&mut self, kernel: &Kernel, effect: Value) -> bool {
        let value = kernel.inst(effect).operands()[0];
        match (*kernel.inst(effect), kernel.inst(value)) {
            _ if !self.is_called(kernel, value) || self.places[value.index()].is_some() => false,
            (Inst::Write(access, _), _) if access.pattern == Pattern::Contiguous => {
                self.places[value.index()] = Some(Place::Cells(access.base as usize));
                true
            }
            (Inst::Sum(..), Inst::Primitive(primitive, _))
                if primitive.wide_sum.is_some() && self.uses[value.index()] == 1 =>
            {
                self.summed_by[value.index()] = Some(effect);
                true
            }
            _ => false,
        }
    }

    fn is_called(&self, kernel: &Kernel, value: Value) -> bool {
        !self.uniform[value.index()]
            && matches!(kernel.inst(value), Inst::Primitive(..) | Inst::Slope(..) | Inst::Product(_))
    }

    fn schedule(&mut self, kernel: &Kernel, effects: Vec<Value>, called_effects: Vec<Value>) {
        // The first pass whose loop can use each value.
        let mut ready: Vec<usize> = Vec::with_capacity(kernel.body.len());
        for value in values(kernel) {
            let inst = kernel.inst(value);
            let after_operands = inst.operands().iter().map(|operand| ready[operand.index()]).max().unwrap_or(0);
            let is_call = self.is_called(kernel, value) && !matches!(inst, Inst::Slope(..));
            ready.push(after_operands + usize::from(is_call));
            if self.is_called(kernel, value) {
                self.place(kernel, value);
            }
        }
        let last = ready.iter().copied().max().unwrap_or(0);
        let rounds = rounds(kernel, effects);
        self.passes.resize_with(last + rounds.len(), Pass::default);
        for value in values(kernel).filter(|value| !self.uniform[value.index()]) {
            if let Inst::Primitive(..) | Inst::Product(_) = kernel.inst(value) {
                self.passes[ready[value.index()] - 1].calls.push(value);
            }
        }
        self.passes[last].calls.extend(called_effects);
        for pass in 0..self.passes.len() {
            let mut seen = vec![false; kernel.body.len()];
            for call in self.passes[pass].calls.clone() {
                for &operand in kernel.inst(call).operands() {
                    if self.places[operand.index()].is_none() {
                        self.need(kernel, pass, operand, &mut seen);
                        self.store_in(kernel, self.computed_in[operand.index()].unwrap_or(pass), operand);
                    }
                }
            }
            if let Some(effects) = pass.checked_sub(last).map(|round| &rounds[round]) {
                effects.iter().for_each(|&effect| self.need(kernel, pass, effect, &mut seen));
                self.passes[pass].goals.extend(effects);
            }
        }
    }

    fn need(&mut self, kernel: &Kernel, pass: usize, value: Value, seen: &mut [bool]) {
        if std::mem::replace(&mut seen[value.index()], true) {
            return;
        }
        self.passes[pass].size += 1;
        let inst = kernel.inst(value);
        if self.uniform[value.index()] {
            return self.passes[pass].uniforms.push(value);
        }
        match self.computed_in[value.index()] {
            _ if self.places[value.index()].is_some() || matches!(inst, Inst::Read(_)) => {}
            Some(earlier) => self.store_in(kernel, earlier, value),
            None => {
                self.computed_in[value.index()] = Some(pass);
                inst.operands().iter().for_each(|&operand| self.need(kernel, pass, operand, seen));
            }
        }
    }

    fn store_in(&mut self, kernel: &Kernel, pass: usize, value: Value) {
        if self.places[value.index()].is_none() {
            self.place(kernel, value);
            self.computed_in[value.index()] = Some(pass);
            self.passes[pass].goals.push(value);
        }
    }

    fn place(&mut self, kernel: &Kernel, value: Value) {
        if self.places[value.index()].is_none() {
            self.places[value.index()] = Some(Place::Tile(self.end));
            self.end += tile(kernel.rows) as usize;
        }
    }
}

fn is_scattered_by_a_call(kernel: &Kernel, plan: &Plan, effect: Value) -> bool {
    match *kernel.inst(effect) {
        Inst::Add(Access { pattern: Pattern::Indexed(table), .. }, _) => {
            let cells = &plan.data.indices[table..][..kernel.rows as usize];
            LONG_RUN * (cells.chunk_by(|a, b| a == b).count() + 2) <= cells.len()
        }
        inst => matches!(inst, Inst::Spread(..)),
    }
}

/// Puts additions to nearly the same cells, as from a sliding window, in separate loops.
fn rounds(kernel: &Kernel, effects: Vec<Value>) -> Vec<Vec<Value>> {
    let mut rounds = vec![Vec::new()];
    for effect in effects {
        let base = |value: &Value| kernel.inst(*value).contiguous_addition();
        let clashes = |other: &Value| {
            base(&effect)
                .zip(base(other))
                .is_some_and(|(a, b)| (1..STORE_SHADOW.min(kernel.rows)).contains(&a.abs_diff(b)))
        };
        match rounds.iter_mut().find(|round| !round.iter().any(clashes)) {
            Some(round) => round.push(effect),
            None => rounds.push(vec![effect]),
        }
    }
    rounds
}

pub fn values(kernel: &Kernel) -> impl Iterator<Item = Value> + use<> {
    (0..kernel.body.len() as u32).map(Value)
}
