//! Declarations: their types, sizes, constraints and transforms.

use ppl_grammar::Span;
use ppl_grammar::ast::{self, BaseType, Block, Element};

use crate::error::Fault;
use crate::scope::Role;
use crate::tree::{Constraint, Declaration, Expr, FunctionId, Stmt, StmtKind, Structure, Type};
use crate::{Checker, DIMENSION_LIMIT};

impl Checker {
    /// `int a, b;` becomes one statement for each name.
    pub(crate) fn declarations(
        &mut self,
        written: &ast::Type,
        declarators: &[ast::Declarator],
        span: Span,
    ) -> Vec<Stmt> {
        let ty = self.plain_type(written);
        let pattern = ty.as_ref().and_then(|ty| self.pattern(written, ty));
        let declare = |declarator: &ast::Declarator| {
            let value = self.optional(declarator.value.as_ref(), Self::initial_value);
            let variable = self.declare(&declarator.name, ty.clone(), Role::Declared)?;
            let value = value?;
            if let Some(value) = &value {
                self.check_assignable(ty.as_ref()?, declarator.name.span, value)?;
            }
            let (sizes, constraint, transform) = pattern.clone()?;
            let declaration = Declaration { variable, sizes, constraint, transform, value };
            Some(Stmt { kind: StmtKind::Declare(Box::new(declaration)), span })
        };
        declarators.iter().filter_map(declare).collect()
    }

    fn initial_value(&mut self, value: &ast::Expr) -> Option<Expr> {
        match self.context.block {
            block @ (Block::Data | Block::Parameters) => self.fail(value.span, Fault::OnlyDeclarations(block)),
            _ => self.expression(value),
        }
    }

    /// The type without its sizes and constraints.
    pub(crate) fn plain_type(&mut self, written: &ast::Type) -> Option<Type> {
        let element = match written.element {
            _ if written.array_dimensions > DIMENSION_LIMIT => {
                return self.fail(written.span, Fault::TooManyDimensions);
            }
            Element::Tuple(_) => return self.fail(written.span, Fault::Unsupported("tuples are".into())),
            Element::Base(base) => match base {
                BaseType::Int => Type::Int,
                BaseType::Real => Type::Real,
                BaseType::Vector => Type::Vector,
                BaseType::RowVector => Type::RowVector,
                BaseType::Matrix => Type::Matrix,
                BaseType::Structured(structure) if structure.is_vector() => Type::Vector,
                BaseType::Structured(_) => Type::Matrix,
                BaseType::Complex | BaseType::ComplexVector | BaseType::ComplexRowVector | BaseType::ComplexMatrix => {
                    return self.fail(written.span, Fault::Unsupported("complex numbers are".into()));
                }
            },
        };
        Some(element.in_arrays(written.array_dimensions))
    }

    /// What the names of one declaration share.
    fn pattern(&mut self, written: &ast::Type, ty: &Type) -> Option<(Vec<Expr>, Constraint, Option<FunctionId>)> {
        self.context.in_top_level_size = self.context.is_top_level;
        let sizes = self.all(&written.sizes, |checker, size| checker.int(size, "a size"));
        self.context.in_top_level_size = false;
        let constraint = self.constraint(written, ty)?;
        let mut sizes = sizes?;
        if sizes.len() < ty.axes() {
            sizes.extend(sizes.last().cloned());
        }
        if self.context.block != Block::Parameters {
            return Some((sizes, constraint, None));
        }
        if ty.holds_ints() {
            return self.fail(written.span, Fault::IntParameter);
        }
        let transform = self.optional(transform(&constraint), |checker, (name, types)| {
            checker.standard_function(&format!("{name}_jacobian"), types, written.span)
        })?;
        Some((sizes, constraint, transform))
    }

    fn constraint(&mut self, written: &ast::Type, ty: &Type) -> Option<Constraint> {
        let constraints = &written.constraints;
        let constraint = if let Element::Base(BaseType::Structured(structure)) = written.element {
            let (structure, word) = structure_and_domain(structure);
            Constraint::Structured { structure, domain: self.domain(word, ty.element(), written.span)? }
        } else if constraints.has_bounds() {
            let lower = self.bound(&constraints.lower, "a lower bound", ty);
            let upper = self.bound(&constraints.upper, "an upper bound", ty);
            Constraint::Bounds { lower: lower?, upper: upper? }
        } else if constraints.is_affine() {
            let offset = self.bound(&constraints.offset, "an offset", ty);
            let multiplier = self.bound(&constraints.multiplier, "a multiplier", ty);
            Constraint::Affine { offset: offset?, multiplier: multiplier? }
        } else {
            return Some(Constraint::None);
        };
        if self.context.is_top_level { Some(constraint) } else { self.fail(written.span, Fault::LocalConstraint) }
    }

    fn bound(&mut self, bound: &Option<Box<ast::Expr>>, what: &'static str, ty: &Type) -> Option<Option<Expr>> {
        self.optional(bound.as_deref(), |checker, bound| {
            let scalar = ty.scalar();
            let expected = if ty.is_scalar() { format!("`{ty}`") } else { format!("`{scalar}` or `{ty}`") };
            checker.expect(bound, what, &expected, |found| scalar.accepts(found) || ty.accepts(found))
        })
    }
}

fn structure_and_domain(written: ast::Structure) -> (Structure, &'static str) {
    match written {
        ast::Structure::Ordered => (Structure::Ordered, "increasing"),
        ast::Structure::PositiveOrdered => (Structure::PositiveOrdered, "positive_increasing"),
        ast::Structure::Simplex => (Structure::Simplex, "probabilities"),
        ast::Structure::UnitVector => (Structure::UnitVector, "unit_length"),
        ast::Structure::SumToZeroVector => (Structure::SumToZeroVector, "zero_sum"),
        ast::Structure::SumToZeroMatrix => (Structure::SumToZeroMatrix, "zero_margins"),
        ast::Structure::CholeskyFactorCorr => (Structure::CholeskyFactorCorr, "correlation_factor"),
        ast::Structure::CholeskyFactorCov => (Structure::CholeskyFactorCov, "covariance_factor"),
        ast::Structure::CorrMatrix => (Structure::CorrMatrix, "correlation"),
        ast::Structure::CovMatrix => (Structure::CovMatrix, "covariance"),
        ast::Structure::ColumnStochasticMatrix => (Structure::ColumnStochasticMatrix, "column_stochastic"),
        ast::Structure::RowStochasticMatrix => (Structure::RowStochasticMatrix, "row_stochastic"),
    }
}

/// The name of the library's transform, without `_jacobian`, and the types of its arguments.
fn transform(constraint: &Constraint) -> Option<(&'static str, &'static [Type])> {
    use Type::{Int, Matrix, Real, Vector};
    Some(match constraint {
        Constraint::None => return None,
        Constraint::Bounds { upper: None, .. } => ("lower_bound", &[Real, Real]),
        Constraint::Bounds { lower: None, .. } => ("upper_bound", &[Real, Real]),
        Constraint::Bounds { .. } => ("lower_upper_bound", &[Real, Real, Real]),
        Constraint::Affine { .. } => ("offset_multiplier", &[Real, Real, Real]),
        Constraint::Structured { structure, .. } => match structure {
            Structure::Ordered => ("ordered", &[Vector]),
            Structure::PositiveOrdered => ("positive_ordered", &[Vector]),
            Structure::Simplex => ("simplex", &[Vector]),
            Structure::UnitVector => ("unit_vector", &[Vector]),
            Structure::SumToZeroVector => ("sum_to_zero", &[Vector]),
            Structure::SumToZeroMatrix => ("sum_to_zero", &[Matrix]),
            Structure::CholeskyFactorCorr => ("cholesky_factor_corr", &[Vector, Int]),
            Structure::CholeskyFactorCov => ("cholesky_factor_cov", &[Vector, Int, Int]),
            Structure::CorrMatrix => ("corr_matrix", &[Vector, Int]),
            Structure::CovMatrix => ("cov_matrix", &[Vector, Int]),
            Structure::ColumnStochasticMatrix => ("stochastic_column", &[Matrix]),
            Structure::RowStochasticMatrix => ("stochastic_row", &[Matrix]),
        },
    })
}
