//! Prints a plan.

use std::fmt::{self, Display, Formatter};

use super::{Access, Callee, Inst, Kernel, Opaque, Pattern, Plan, Rows, Step, Storage, Value};
use crate::print::list;

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{} cells, of which {} are inputs", self.cells, self.inputs)?;
        for step in &self.steps {
            if let Step::Recurrence(recurrence) = step {
                writeln!(out, "recurrence in {} batches {{", recurrence.batches.len())?;
            }
            step.kernels().iter().try_for_each(|kernel| write!(out, "{kernel}"))?;
            step.opaques().iter().try_for_each(|opaque| writeln!(out, "{opaque}"))?;
            if let Step::Recurrence(_) = step {
                writeln!(out, "}} end of recurrence")?;
            }
        }
        if let Some(cell) = self.violations {
            writeln!(out, "reject unless cells[{cell}] == 0")?;
        }
        if let Some(cell) = self.gradient {
            writeln!(out, "gradient = cells[{cell}..{}]", cell + self.inputs)?;
        }
        write!(out, "density = {:?}", self.offset)?;
        for summand in &self.summands {
            write!(out, " + {:?} * cells[{}]", summand.weight, summand.cell)?;
            summand.scale.iter().try_for_each(|scale| write!(out, " * cells[{scale}]"))?;
        }
        writeln!(out)
    }
}

impl Display for Kernel {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let lines = self.body.iter().enumerate().map(|(i, inst)| match inst.is_effect() {
            true => inst.to_string(),
            false => format!("v{i} = {inst}"),
        });
        let lines: Vec<String> = lines.collect();
        match self.rows {
            1 => writeln!(out, "{{ {} }}", lines.join("; ")),
            rows => writeln!(out, "kernel of {rows} rows {{\n  {}\n}}", lines.join("\n  ")),
        }
    }
}

impl Display for Inst {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Inst::Constant(value) => write!(out, "{value:?}"),
            Inst::Column(start) => write!(out, "column {start}"),
            Inst::Read(access) => write!(out, "{access}"),
            Inst::Op(op, _) => write!(out, "{op}({})", list(self.operands())),
            Inst::Primitive(primitive, _) => write!(out, "{}({})", primitive.name, list(self.operands())),
            Inst::Slope(of, argument) => write!(out, "slope {argument} of {of}"),
            Inst::Product(matrix) => write!(out, "{matrix}"),
            Inst::Write(access, value) => write!(out, "{access} = {value}"),
            Inst::Add(access, value) => write!(out, "{access} += {value}"),
            Inst::Sum(cell, value) => write!(out, "cells[{cell}] = sum of {value}"),
            Inst::Spread(matrix, value) => write!(out, "spread {value} back over {matrix}"),
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "v{}", self.0)
    }
}

impl Display for Access {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.pattern {
            Pattern::Uniform => write!(out, "cells[{}]", self.base),
            Pattern::Contiguous => write!(out, "cells[{} + row]", self.base),
            Pattern::Indexed(start) => write!(out, "cells[{} + table {start}]", self.base),
        }
    }
}

impl Display for Rows {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.storage {
            Storage::Dense { start, width } => {
                write!(out, "dense {start} * cells[{}..{}]", self.base, self.base + width)
            }
            Storage::Ragged(ragged) => write!(out, "ragged {ragged} * cells[{}..]", self.base),
        }
    }
}

impl Display for Opaque {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let operands = self.operands.iter().map(|operand| {
            let gathered = if operand.gather.is_some() { "gathered " } else { "" };
            format!("{gathered}{} by {} at {}", operand.rows, operand.columns, operand.start)
        });
        let name = match self.callee {
            Callee::Matrix(routine) => routine.0.name.into(),
            Callee::Outlined(number) => format!("outlined statement {number}"),
            Callee::Solver { outlined, .. } => format!("outlined solver {outlined}"),
        };
        let direction = if self.adjoint_offset.is_some() { "reverse of " } else { "" };
        write!(out, "{direction}cells[{:?}] = {name}({})", self.result, list(operands))
    }
}
