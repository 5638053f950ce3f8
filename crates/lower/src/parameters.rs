//! Parameters: from a position in unconstrained space to their values.

use ppl_check::declarations;
use ppl_check::tree::{Constraint, Declaration, FunctionId, Structure, Type};
use ppl_grammar::Span;
use ppl_ir::{Buffer, Kind, Label, Op, Reg, Stop};

use crate::emit::ir_span;
use crate::layout::{Layout, Shapes};
use crate::message::say;
use crate::view::{Value, View};
use crate::{Form, Lowerer};

/// The sizes of a parameter's unconstrained values.
pub struct FreeShape {
    pub sizes: Vec<Reg>,
    /// Whether the last two axes are a matrix, which is stored by columns.
    by_columns: bool,
}

impl<'p> Lowerer<'p> {
    pub fn parameters(&mut self, position: Buffer) {
        if self.shared.form == Form::Saved {
            return self.parameters_as_saved(position);
        }
        let parameters = declarations(&self.program.parameters).zip(self.free_values(position));
        for (number, ((declaration, span), (free, sizes))) in parameters.enumerate() {
            let value = match declaration.transform {
                _ if sizes.is_empty() => Value::Scalar(self.settled(Kind::Real)),
                Some(_) => Value::View(self.allocate(&sizes, Kind::Real)),
                None => Value::View(free.clone()),
            };
            let (body, ()) = self.nested(|this| this.transform(declaration, free, &value, span));
            self.region(Label::Parameter { variable: number as u32, span: ir_span(span) }, body);
            self.bind(declaration.variable, value);
        }
    }

    /// For each declaration, its part of the position and its declared sizes.
    pub fn free_values(&mut self, position: Buffer) -> Vec<(View, Vec<Reg>)> {
        let (block, mut shapes, mut declared) = (&self.program.parameters, Shapes::default(), Vec::new());
        for (declaration, _) in declarations(block) {
            let sizes = self.declared_sizes(declaration);
            let free = self.free_shape(declaration, &sizes);
            shapes.insert(declaration.variable, (free.sizes, free.by_columns));
            declared.push(sizes);
        }
        let (views, _) = self.lay_out_block(block, (position, Reg::ZERO), &shapes, Layout::Position);
        views.into_iter().zip(declared).collect()
    }

    pub fn transform(&mut self, declaration: &'p Declaration, free: View, result: &Value, span: Span) {
        let (free, sizes) = (Value::View(free), result.sizes());
        let Some(transform) = declaration.transform else {
            if let Value::Scalar(to) = *result {
                let value = self.entry(&free, &[]).scalar();
                self.builder.assign(to, value);
            }
            return;
        };
        let (mapped, companions) = self.companions(declaration, transform, &sizes);
        self.for_each(&sizes[..mapped], &mut |this, indices| {
            let arguments: Vec<Value> =
                [&free].into_iter().chain(&companions).map(|all| this.entry(all, indices)).collect();
            this.require_transform_domains(declaration, &arguments, span);
            let value = this.invoke(transform, arguments, &[], span);
            match result {
                Value::Scalar(to) => this.builder.assign(*to, value.scalar()),
                all => {
                    let entry = this.subview(&all.clone().view(), indices);
                    let names = || ["the parameter".into(), "its transform".into()];
                    this.require_same_sizes([&entry.sizes(), &value.sizes()], span, names);
                    this.copy_into(&entry, &value);
                }
            }
        });
    }

    /// The number of axes that a transform or its inverse is mapped over, and its arguments after the first.
    pub fn companions(
        &mut self,
        declaration: &'p Declaration,
        function: FunctionId,
        sizes: &[Reg],
    ) -> (usize, Vec<Value>) {
        let mut mapped = sizes.len();
        let companions: Vec<Value> = match &declaration.constraint {
            Constraint::None => Vec::new(),
            Constraint::Bounds { lower, upper } => {
                lower.iter().chain(upper).map(|bound| self.companion(bound, declaration, sizes)).collect()
            }
            Constraint::Affine { offset, multiplier } => {
                Vec::from([(offset, 0.0), (multiplier, 1.0)].map(|(given, default)| match given {
                    Some(given) => self.companion(given, declaration, sizes),
                    None => Value::Scalar(self.builder.real(default)),
                }))
            }
            Constraint::Structured { .. } => {
                mapped -= self.variable(declaration.variable).ty.element().axes();
                let wanted = self.function(function).arguments.len() - 1;
                sizes[mapped..][..wanted].iter().map(|&size| Value::Scalar(size)).collect()
            }
        };
        (mapped, companions)
    }

    fn require_transform_domains(&mut self, declaration: &Declaration, arguments: &[Value], span: Span) {
        let name = &self.variable(declaration.variable).name;
        let formals = declaration.transform.map_or(&[][..], |transform| &self.function(transform).arguments);
        for (formal, value) in formals.iter().zip(arguments) {
            let formal_name = &self.variable(formal.variable).name;
            let role = || format!("the {} of `{name}`", formal_name.replace('_', " "));
            let subject = crate::message::Subject { span, text: None };
            formal.domains.iter().for_each(|domain| self.require_domain(domain, value, (subject, &[]), &role));
        }
    }

    pub fn free_shape(&mut self, declaration: &Declaration, sizes: &[Reg]) -> FreeShape {
        use Structure::*;
        let ty = self.variable(declaration.variable).ty.element();
        let Constraint::Structured { structure, .. } = declaration.constraint else {
            return FreeShape { sizes: sizes.to_vec(), by_columns: *ty == Type::Matrix };
        };
        let (outer, own) = sizes.split_at(sizes.len() - ty.axes());
        let (rows, columns) = (own[0], own[own.len() - 1]);
        let own = match structure {
            Ordered | PositiveOrdered | UnitVector => vec![rows],
            Simplex | SumToZeroVector => vec![self.plus(rows, -1)],
            SumToZeroMatrix => vec![self.plus(rows, -1), self.plus(columns, -1)],
            ColumnStochasticMatrix => vec![self.plus(rows, -1), columns],
            RowStochasticMatrix => vec![rows, self.plus(columns, -1)],
            CholeskyFactorCorr | CorrMatrix => vec![self.pairs(rows)],
            CholeskyFactorCov | CovMatrix => {
                let (all, above_diagonal) = (self.op(Op::IntMultiply, &[rows, columns]), self.pairs(columns));
                vec![self.op(Op::Subtract, &[all, above_diagonal])]
            }
        };
        FreeShape { by_columns: own.len() == 2, sizes: [outer, &own].concat() }
    }

    /// Refuses the sizes at which a constrained type has no values.
    pub fn require_inhabited(&mut self, declaration: &Declaration, sizes: &[Reg], span: Span) {
        use Structure::*;
        let Constraint::Structured { structure, .. } = declaration.constraint else { return };
        let variable = self.variable(declaration.variable);
        let own = &sizes[sizes.len() - variable.ty.element().axes()..];
        let (one, rows, columns) = (self.int(1), own[0], own[own.len() - 1]);
        let (pair, need) = match structure {
            Simplex | UnitVector | SumToZeroVector | SumToZeroMatrix => {
                ([one, self.op(Op::Minimum, &[rows, columns])], "at least one element")
            }
            ColumnStochasticMatrix => ([one, rows], "at least one row"),
            RowStochasticMatrix => ([one, columns], "at least one column"),
            CholeskyFactorCov => ([columns, rows], "at least as many rows as columns"),
            Ordered | PositiveOrdered | CholeskyFactorCorr | CorrMatrix | CovMatrix => return,
        };
        let holds = self.op(Op::LessOrEqual, &pair);
        self.require(holds, Stop::Fatal, span, |this| {
            say!(this, format!("`{}` must have {need}, but it has size ", variable.name), own);
        });
    }

    /// `count * (count - 1) / 2`.
    fn pairs(&mut self, count: Reg) -> Reg {
        let (others, two) = (self.plus(count, -1), self.int(2));
        let ordered = self.op(Op::IntMultiply, &[count, others]);
        self.op(Op::Quotient, &[ordered, two])
    }
}
