//! From the values of parameters back to a position.

use ppl_check::declarations;
use ppl_check::tree::{Declaration, FunctionId, VariableId};
use ppl_grammar::{Diagnostic, Span};
use ppl_ir::{Kind, Op, Reg, Stop, Var};

use crate::Lowerer;
use crate::message::say;
use crate::view::{Value, View};

impl<'p> Lowerer<'p> {
    pub fn inverse(&mut self, is_given: &[bool]) -> Result<(), Diagnostic> {
        let buffers @ [values, position, reached] = [(); 3].map(|()| self.builder.buffer());
        self.builder.function.parameters = buffers.map(Var::Buffer).into();
        self.load_globals();
        let (mut start, mut missing) = (Reg::ZERO, Vec::new());
        let parameters = declarations(&self.program.parameters).zip(self.free_values(position));
        for (((declaration, span), (free, sizes)), &is_given) in parameters.zip(is_given) {
            if !is_given {
                missing.push(declaration.variable);
                continue;
            }
            if let Some(&other) = missing.iter().find(|&&other| is_constrained_by(declaration, other)) {
                let [name, other] = [declaration.variable, other].map(|id| &self.variable(id).name);
                let message =
                    format!("the initial value of `{name}` needs one for `{other}`, which its constraint depends on");
                return Err(Diagnostic::new(message).at(span, "declared here"));
            }
            let (value, length) = self.lay_out(values, start, &sizes, Kind::Real);
            let (image, value) = (View { buffer: reached, ..value.clone() }, Value::View(value));
            start = self.op(Op::Add, &[start, length]);
            match declaration.inverse {
                Some(inverse) => {
                    self.invert(declaration, inverse, &value, &free, span);
                    self.transform(declaration, free, &Value::View(image), span);
                }
                None => [free, image].iter().for_each(|target| self.copy_into(target, &value)),
            }
            let value = self.entry(&value, &[]);
            self.bind(declaration.variable, value);
        }
        Ok(())
    }

    /// The inverse's domain goes unchecked, so that a simplex may be given with few digits.
    fn invert(&mut self, declaration: &'p Declaration, inverse: FunctionId, value: &Value, free: &View, span: Span) {
        let sizes = value.sizes();
        let (mapped, companions) = self.companions(declaration, inverse, &sizes);
        self.for_each(&sizes[..mapped], &mut |this, indices| {
            let arguments = [value].into_iter().chain(&companions).map(|all| this.entry(all, indices)).collect();
            let (result, target) = (this.invoke(inverse, arguments, &[], span), this.subview(free, indices));
            this.copy_into(&target, &result);
        });
        self.for_each(&free.sizes(), &mut |this, indices| {
            let coordinate = this.load(free, indices);
            let is_finite = this.op(Op::IsFinite, &[coordinate]);
            this.require(is_finite, Stop::Rejected, span, |this| say!(this, "it is on the edge or outside"));
        });
    }
}

fn is_constrained_by(declaration: &Declaration, other: VariableId) -> bool {
    declaration.constraint.parts().into_iter().any(|expr| expr.mentions(other))
}
