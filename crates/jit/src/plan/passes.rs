//! Splits a kernel into passes over a tile. Cranelift's vectors hold only two reals, so primitives and matrix products
//! are calls to wide kernels in Rust, and the arithmetic between those calls is fused into one loop per pass.

use ppl_ir::plan::{Inst, Kernel, Pattern, Value, tile};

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
    /// Tiles start at `free`. In a recurrence, rows run one at a time, so there is one pass and it makes the calls itself.
    pub fn new(kernel: &Kernel, recurrent: bool, free: usize) -> Self {
        let count = kernel.body.len();
        let mut this = Self {
            passes: Vec::new(),
            uniform: Vec::with_capacity(count),
            uses: vec![0; count],
            places: vec![None; count],
            computed_in: vec![None; count],
            summed_by: vec![None; count],
            slopes: vec![[None; 3]; count],
            end: free.next_multiple_of(8),
        };
        values(kernel).for_each(|value| this.classify(kernel, value));
        let mut effects: Vec<Value> = values(kernel).filter(|&value| kernel.inst(value).is_effect()).collect();
        if recurrent || kernel.rows == 1 {
            this.passes.push(Pass { goals: effects, ..Pass::default() });
            return this;
        }
        effects.retain(|&effect| !this.is_done_by_a_call(kernel, effect));
        this.schedule(kernel, effects);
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
            (Inst::Spread(..), _) => true,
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

    fn schedule(&mut self, kernel: &Kernel, effects: Vec<Value>) {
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
        self.passes.resize_with(last + 1, Pass::default);
        for value in values(kernel) {
            match kernel.inst(value) {
                Inst::Spread(..) => self.passes[last].calls.push(value),
                Inst::Primitive(..) | Inst::Product(_) if !self.uniform[value.index()] => {
                    self.passes[ready[value.index()] - 1].calls.push(value);
                }
                _ => {}
            }
        }
        for pass in 0..=last {
            let mut seen = vec![false; kernel.body.len()];
            for call in self.passes[pass].calls.clone() {
                for &operand in kernel.inst(call).operands() {
                    if self.places[operand.index()].is_none() {
                        self.need(kernel, pass, operand, &mut seen);
                        self.store_in(kernel, self.computed_in[operand.index()].unwrap_or(pass), operand);
                    }
                }
            }
            if pass == last {
                effects.iter().for_each(|&effect| self.need(kernel, pass, effect, &mut seen));
                self.passes[pass].goals.extend(&effects);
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

pub fn values(kernel: &Kernel) -> impl Iterator<Item = Value> + use<> {
    (0..kernel.body.len() as u32).map(Value)
}
