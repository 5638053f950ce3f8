//! The intrinsics on containers, and matrix routines.

use ppl_check::tree::{Call, Expr, Intrinsic, Type};
use ppl_ir::{Kind, MatrixCall, MatrixOperand, Op, Reg, Stmt, Stop};
use ppl_math::{MatrixRoutine, PRODUCT};

use crate::Lowerer;
use crate::message::say;
use crate::view::{Axis, Value, View, kind};

impl<'p> Lowerer<'p> {
    /// `None` if this is an intrinsic on scalars.
    pub fn container_intrinsic(&mut self, intrinsic: Intrinsic, call: &'p Call, ty: &Type) -> Option<Value> {
        let first = &call.arguments[0];
        Some(match intrinsic {
            Intrinsic::Product => self.product(call),
            Intrinsic::Size | Intrinsic::NumElements | Intrinsic::Rows | Intrinsic::Cols => {
                Value::Scalar(self.measure(intrinsic, first))
            }
            Intrinsic::SameSize => {
                let [a, b] = [first, &call.arguments[1]].map(|size| [self.scalar(size)]);
                self.require_same_sizes([&a, &b], call.span, || ["one operand".into(), "another".into()]);
                Value::VOID
            }
            Intrinsic::Transpose => {
                let matrix = self.expr(first);
                self.map_parts(matrix, ty, |_, matrix, _| Value::View(matrix.view().transposed()))
            }
            Intrinsic::RealPart | Intrinsic::ImaginaryPart => {
                let complex = self.expr(first);
                self.split(complex).swap_remove(usize::from(intrinsic == Intrinsic::ImaginaryPart))
            }
            Intrinsic::Dims => {
                let sizes: Vec<Value> = self.expr(first).sizes().into_iter().map(Value::Scalar).collect();
                Value::View(self.stack_values(&sizes, &[], Kind::Int))
            }
            Intrinsic::RepArray => {
                let entry = self.expr(first);
                let sizes: Vec<Reg> = call.arguments[1..].iter().map(|size| self.size(size, "`rep_array`")).collect();
                self.map_parts(entry, ty, |this, entry, _| this.repeated(entry, &sizes))
            }
            Intrinsic::AppendArray => {
                let arrays = call.arguments.iter().map(|array| self.expr(array)).collect();
                self.by_parts(arrays, ty, &mut |this, arrays, ty| Value::View(this.append(&arrays, kind(ty), call)))
            }
            Intrinsic::Head | Intrinsic::Tail | Intrinsic::Segment => self.segment(intrinsic, call),
            Intrinsic::Reverse => {
                let sequence = self.expr(first);
                self.map_parts(sequence, ty, |this, sequence, _| Value::View(this.reverse(sequence.view())))
            }
            _ => return None,
        })
    }

    fn reverse(&mut self, view: View) -> View {
        let Axis { size, stride } = view.axes[0];
        let last = self.plus(size, -1);
        let mut view = self.slice(view, 0, last, size);
        view.axes[0].stride = self.op(Op::Subtract, &[Reg::ZERO, stride]);
        view
    }

    /// `{a, b}` or `[a, b]`.
    pub fn stack(&mut self, items: &'p [Expr], whole: &Expr) -> Value {
        let values: Vec<Value> = items.iter().map(|item| self.expr(item)).collect();
        self.by_parts(values, &whole.ty, &mut |this, values, ty| {
            let inner = values.first().map_or_else(|| vec![Reg::ZERO; ty.axes() - 1], Value::sizes);
            for (position, (value, item)) in values.iter().zip(items).enumerate().skip(1) {
                let names = || ["the first item".into(), format!("item {}", position + 1)];
                this.require_same_sizes([&inner, &value.sizes()], item.span, names);
            }
            Value::View(this.stack_values(&values, &inner, kind(ty)))
        })
    }

    fn stack_values(&mut self, values: &[Value], inner: &[Reg], kind: Kind) -> View {
        let count = self.int(values.len() as i64);
        let result = self.allocate(&[&[count], inner].concat(), kind);
        for (index, value) in values.iter().enumerate() {
            let index = self.int(index as i64);
            let entry = self.subview(&result, &[index]);
            self.copy_into(&entry, value);
        }
        result
    }

    fn measure(&mut self, intrinsic: Intrinsic, container: &'p Expr) -> Reg {
        let sizes = self.expr(container).sizes();
        match (intrinsic, container.ty.real_form()) {
            (Intrinsic::Rows, Type::RowVector) | (Intrinsic::Cols, Type::Vector) => self.int(1),
            (Intrinsic::Rows, _) | (Intrinsic::Size, Type::Array(_)) => sizes[0],
            (Intrinsic::Cols, _) => sizes[sizes.len() - 1],
            _ => self.length(&sizes),
        }
    }

    fn append(&mut self, arrays: &[Value], kind: Kind, call: &Call) -> View {
        let [first, second] = [0, 1].map(|position| arrays[position].clone().view());
        let (a, b) = (first.sizes(), second.sizes());
        let both = self.op(Op::Minimum, &[a[0], b[0]]);
        let names = || ["an entry of the first array".into(), "one of the second".into()];
        self.branch(both, |this| this.require_same_sizes([&a[1..], &b[1..]], call.span, names), |_| {});
        let has_first = self.truth(a[0]);
        let mut sizes = vec![self.op(Op::Add, &[a[0], b[0]])];
        sizes.extend(a.iter().zip(&b).skip(1).map(|(&a, &b)| self.op(Op::Select, &[has_first, a, b])));
        let result = self.allocate(&sizes, kind);
        for (part, skipped) in [(first, Reg::ZERO), (second, a[0])] {
            let target = self.slice(result.clone(), 0, skipped, part.axes[0].size);
            self.copy_into(&target, &Value::View(part));
        }
        result
    }

    fn segment(&mut self, intrinsic: Intrinsic, call: &'p Call) -> Value {
        let (sequence, subject) = (self.expr(&call.arguments[0]), self.subject(&call.arguments[0]));
        let numbers: Vec<Reg> = call.arguments[1..].iter().map(|number| self.scalar(number)).collect();
        let (size, count) = (sequence.sizes()[0], self.snapshot(numbers[numbers.len() - 1]));
        let spare = self.op(Op::Subtract, &[size, count]);
        let skipped = match intrinsic {
            Intrinsic::Head => Reg::ZERO,
            Intrinsic::Tail => spare,
            _ => self.plus(numbers[0], -1),
        };
        let mut fits = self.int(1);
        for pair in [[Reg::ZERO, count], [Reg::ZERO, skipped], [skipped, spare]] {
            let is_ordered = self.op(Op::LessOrEqual, &pair);
            fits = self.op(Op::And, &[fits, is_ordered]);
        }
        self.require(fits, Stop::Fatal, self.blame(call.span), |this| {
            say!(this, "cannot take ", count, " entries");
            if intrinsic == Intrinsic::Segment {
                say!(this, " starting at ", numbers[0]);
            }
            say!(this, format!(" from {}, which has size ", subject.quoted_or("a container")), size);
        });
        self.map_parts(sequence, &call.arguments[0].ty, |this, sequence, _| {
            Value::View(this.slice(sequence.view(), 0, skipped, count))
        })
    }

    fn product(&mut self, call: &'p Call) -> Value {
        let [left, right] = [&call.arguments[0], &call.arguments[1]];
        let (a, b) = (self.expr(left).view(), self.expr(right).view());
        if left.ty == Type::Vector && right.ty == Type::RowVector {
            let result = self.allocate(&[a.axes[0].size, b.axes[0].size], Kind::Real);
            self.fill(&result, &mut |this, indices| this.multiply([&a, &b], [indices[0], indices[1]]));
            return Value::View(result);
        }
        let ([rows, columns], [inner, result_columns]) = (self.shape(&a, &left.ty), self.shape(&b, &right.ty));
        let names = [self.subject(left), self.subject(right)];
        let (span, agree) = (self.blame(call.span), self.op(Op::Equal, &[columns, inner]));
        if self.in_library() {
            // The user did not write this product, so its rows and columns would mean nothing.
            self.require_same_sizes([&[columns], &[inner]], span, || ["one operand".into(), "another".into()]);
        } else {
            self.require(agree, Stop::Fatal, span, |this| {
                say!(this, format!("{} has ", names[0].quoted_or("the left factor")), columns);
                say!(this, format!(" columns, but {} has ", names[1].quoted_or("the right factor")), inner, " rows");
            });
        }
        let sizes = match (a.axes.len(), b.axes.len()) {
            (1, 1) if left.ty == Type::RowVector => {
                let zero = self.builder.real(0.0);
                let mut term = |this: &mut Self, index: &[Reg]| this.multiply([&a, &b], [index[0]; 2]);
                return Value::Scalar(self.reduce(Op::Add, zero, &[inner], &mut term));
            }
            (_, 1) => vec![rows],
            (1, _) => vec![result_columns],
            _ => vec![rows, result_columns],
        };

        let operands = vec![self.matrix_operand(a, &left.ty), self.matrix_operand(b, &right.ty)];
        Value::View(self.run_routine(&PRODUCT, operands, [rows, result_columns], &sizes))
    }

    fn multiply(&mut self, [a, b]: [&View; 2], [i, j]: [Reg; 2]) -> Reg {
        let factors = [self.load(a, &[i]), self.load(b, &[j])];
        self.op(Op::Multiply, &factors)
    }

    pub fn matrix_routine(&mut self, routine: &'static MatrixRoutine, call: &'p Call) -> View {
        let (matrices, sizes) = call.arguments.split_at(routine.arity);
        let operands = matrices.iter().map(|matrix| {
            let view = self.expr(matrix).view();
            self.matrix_operand(view, &matrix.ty)
        });
        let operands = operands.collect();
        let shape = [0, 1].map(|axis| self.size(&sizes[axis], "the result"));
        self.run_routine(routine, operands, shape, &shape)
    }

    fn run_routine(
        &mut self,
        routine: &'static MatrixRoutine,
        operands: Vec<MatrixOperand>,
        [rows, columns]: [Reg; 2],
        sizes: &[Reg],
    ) -> View {
        let view = self.allocate(sizes, Kind::Real);
        let result = MatrixOperand { buffer: view.buffer, rows, columns };
        self.builder.push(Stmt::Matrix(Box::new(MatrixCall { routine, operands, result })));
        view
    }

    fn matrix_operand(&mut self, view: View, ty: &Type) -> MatrixOperand {
        let [rows, columns] = self.shape(&view, ty);
        MatrixOperand { buffer: self.compact(view).buffer, rows, columns }
    }

    /// Rows and columns.
    fn shape(&mut self, view: &View, ty: &Type) -> [Reg; 2] {
        match view.axes[..] {
            [rows, columns] => [rows.size, columns.size],
            _ if *ty == Type::RowVector => [self.int(1), view.axes[0].size],
            _ => [view.axes[0].size, self.int(1)],
        }
    }
}
