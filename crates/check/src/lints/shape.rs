//! Whether an expression is linear in the parameters.

use ppl_grammar::ast::{Block, Call, Expr, ExprKind, Operator, UnaryOperator};

use super::variables::{SIZE_FUNCTIONS, Variables};

/// Functions that only select, arrange or add up their arguments.
const LINEAR: &str = "to_vector to_row_vector to_matrix to_array_1d to_array_2d sum mean cumulative_sum col row head tail \
    segment block sub_col sub_row diagonal diag_matrix append_row append_col append_array rep_vector rep_row_vector \
    rep_matrix rep_array transpose reverse add subtract minus plus get_real get_imag to_complex";

/// Functions that are linear in each argument.
const PRODUCTS: &str = "multiply elt_multiply dot_product rows_dot_product columns_dot_product diag_pre_multiply \
    diag_post_multiply csr_matrix_times_vector";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Constant,
    Data,
    Linear,
    Nonlinear,
    /// Data or a linear term less anything else, as in `y - phi * x`. Its slope in that first term is 1.
    Residual,
}

/// The shape of each variable, from the assignments so far.
pub struct Shapes<'v> {
    variables: &'v Variables<'v>,
    shapes: Vec<Shape>,
}

impl<'v> Shapes<'v> {
    pub fn new(variables: &'v Variables<'v>) -> Self {
        let shapes = variables.all.iter().map(|variable| match variable.block {
            Some(Block::Data | Block::TransformedData) => Shape::Data,
            Some(Block::Parameters) => Shape::Linear,
            _ => Shape::Constant,
        });
        Self { variables, shapes: shapes.collect() }
    }

    /// A container whose elements differ gets the benefit of the doubt.
    pub fn assign(&mut self, variable: usize, shape: Shape, is_whole: bool) {
        let known = &mut self.shapes[variable];
        *known = match (*known, shape) {
            _ if is_whole => shape,
            (Shape::Linear, Shape::Nonlinear) | (Shape::Nonlinear, Shape::Linear) => Shape::Linear,
            (known, _) => known.max(shape),
        };
    }

    pub fn of(&self, expression: &Expr) -> Shape {
        match &expression.kind {
            ExprKind::Variable(_) => {
                self.variables.root(expression).map_or(Shape::Constant, |number| self.shapes[number])
            }
            ExprKind::Index(base, _) => self.of(base),
            ExprKind::Unary(UnaryOperator::Not, _) => Shape::Constant,
            ExprKind::Binary(operator, left, right) => self.binary(*operator, left, right),
            ExprKind::Conditional { then, otherwise, .. } => self.of(then).max(self.of(otherwise)),
            ExprKind::Call(call) => self.call(call),
            kind => {
                let mut shape = Shape::Constant;
                kind.for_each_part(|part| shape = shape.max(self.of(part)));
                shape
            }
        }
    }

    pub fn binary(&self, operator: Operator, left: &Expr, right: &Expr) -> Shape {
        use Operator::*;
        match (operator, self.of(left), self.of(right)) {
            (Subtract, Shape::Data | Shape::Linear, Shape::Linear | Shape::Nonlinear) => Shape::Residual,
            (Subtract, Shape::Nonlinear, Shape::Data) => Shape::Residual,
            (Add | Subtract, left, right) => left.max(right),
            (Multiply | ElementMultiply, left, right) => product(left, right),
            (Divide | ElementDivide, left, right) => product(left, bent(right)),
            (LeftDivide, left, right) => product(bent(left), right),
            (Power | ElementPower, left, right) => bent(left.max(right)),
            _ => Shape::Constant,
        }
    }

    fn call(&self, call: &Call) -> Shape {
        let is_among = |names: &str| names.split(' ').any(|name| name == call.name.text);
        let arguments = call.arguments.iter().map(|argument| self.of(argument));
        if SIZE_FUNCTIONS.contains(&call.name.text.as_str()) {
            Shape::Constant
        } else if is_among(PRODUCTS) {
            arguments.fold(Shape::Constant, product)
        } else {
            let shape = arguments.max().unwrap_or(Shape::Constant);
            if is_among(LINEAR) || self.variables.is_user_function(&call.name.text) { shape } else { bent(shape) }
        }
    }
}

fn product(left: Shape, right: Shape) -> Shape {
    if left.min(right) > Shape::Data { Shape::Nonlinear } else { left.max(right) }
}

/// The shape after a function that is not linear.
fn bent(shape: Shape) -> Shape {
    if shape > Shape::Data { Shape::Nonlinear } else { shape }
}
