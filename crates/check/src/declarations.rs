//! Declarations: their types, sizes, constraints and transforms.

use ppl_grammar::ast::{self, BaseType, Block, Element};
use ppl_grammar::{Span, limits};

use crate::error::Fault;
use crate::scope::Role;
use crate::tree::{Constraint, Declaration, Expr, FunctionId, Stmt, StmtKind, Structure, Type};
use crate::tree::{ExprKind, Index, Intrinsic, Mapping, VariableId};
use crate::{Checker, DIMENSION_LIMIT, operators};

/// What the names of one declaration share.
#[derive(Clone, Default)]
struct Pattern {
    sizes: Vec<Expr>,
    constraint: Constraint,
    transform: Option<FunctionId>,
    inverse: Option<FunctionId>,
    /// One for each part of a tuple or of a complex type.
    parts: Vec<Pattern>,
}

impl Checker {
    /// `int a, b;` becomes one statement for each name.
    pub(crate) fn declarations(
        &mut self,
        written: &ast::Type,
        declarators: &[ast::Declarator],
        span: Span,
    ) -> Vec<Stmt> {
        let ty = self.plain_type(written);
        let mut pattern = ty.as_ref().and_then(|ty| self.pattern(written, ty));
        // Each name gets its own copy of the sizes and bounds, which could otherwise take quadratic memory.
        self.repeated_bytes += self.sources.text(written.span).len() * (declarators.len() - 1);
        if declarators.len() > 1 && self.repeated_bytes > limits::SOURCE_BYTES {
            pattern = self.fail(written.span, Fault::TooRepetitive);
        }
        let kinds =
            declarators.iter().filter_map(|declarator| self.declaration(declarator, ty.as_ref(), pattern.as_ref()));
        kinds.flatten().map(|kind| Stmt { kind, span }).collect()
    }

    fn declaration(
        &mut self,
        declarator: &ast::Declarator,
        ty: Option<&Type>,
        pattern: Option<&Pattern>,
    ) -> Option<Vec<StmtKind>> {
        let name = &declarator.name;
        let variable = self.declare(name, ty.cloned(), Role::Declared);
        let value = self.optional(declarator.value.as_ref(), Self::initial_value)?;
        if let Some(value) = &value {
            self.check_assignable(ty?, name.span, value)?;
        }
        let (variable, mut declarations) = (variable?, Vec::new());
        self.declare_parts(variable, pattern?.clone(), &[], &mut declarations);
        // A value may name the variable itself, which then has to exist first.
        let assignment = match value {
            Some(value) if ty?.has_parts() || self.scope.used.contains(&variable) => {
                Some(StmtKind::Assign { place: self.variable(&name.text, name.span)?, value })
            }
            value => {
                declarations[0].value = value;
                None
            }
        };
        let declare = |declaration| StmtKind::Declare(Box::new(declaration));
        Some(declarations.into_iter().map(declare).chain(assignment).collect())
    }

    /// Declares the variable, or else its innermost parts. `outer` holds the sizes of the arrays of tuples around it.
    fn declare_parts(&self, variable: VariableId, pattern: Pattern, outer: &[Expr], all: &mut Vec<Declaration>) {
        let Pattern { mut sizes, constraint, transform, inverse, parts } = pattern;
        sizes.splice(..0, outer.iter().cloned());
        if parts.is_empty() {
            return all.push(Declaration {
                variable,
                sizes,
                constraint: repeated(constraint, outer),
                transform,
                inverse,
                value: None,
            });
        }
        let first = all.len();
        for (&part, pattern) in self.program.variables[variable.0 as usize].parts.iter().zip(parts) {
            self.declare_parts(part, pattern, &sizes, all);
            // A size is computed once, since it may be random. Later parts take it from the first.
            for (size, axis) in sizes.iter_mut().zip(1..) {
                if !matches!(size.kind, ExprKind::Int(_) | ExprKind::Variable(_)) {
                    *size = extent(self.reference(all[first].variable, size.span), axis);
                }
            }
        }
    }

    fn initial_value(&mut self, value: &ast::Expr) -> Option<Expr> {
        match self.context.block {
            block @ (Block::Data | Block::Parameters) => self.fail(value.span, Fault::OnlyDeclarations(block)),
            _ => self.expression(value),
        }
    }

    /// The type without its sizes and constraints.
    pub(crate) fn plain_type(&mut self, written: &ast::Type) -> Option<Type> {
        let element = match &written.element {
            _ if written.array_dimensions > DIMENSION_LIMIT => {
                return self.fail(written.span, Fault::TooManyDimensions);
            }
            Element::Tuple(members) => Type::Tuple(self.all(members, Self::plain_type)?),
            Element::Base(base) => match base {
                BaseType::Int => Type::Int,
                BaseType::Real => Type::Real,
                BaseType::Vector => Type::Vector,
                BaseType::RowVector => Type::RowVector,
                BaseType::Matrix => Type::Matrix,
                BaseType::Structured(structure) if structure.is_vector() => Type::Vector,
                BaseType::Structured(_) => Type::Matrix,
                BaseType::Complex => Type::Real.complex_form(),
                BaseType::ComplexVector => Type::Vector.complex_form(),
                BaseType::ComplexRowVector => Type::RowVector.complex_form(),
                BaseType::ComplexMatrix => Type::Matrix.complex_form(),
            },
        };
        let ty = element.in_arrays(written.array_dimensions);
        self.check_limits(&ty, written.span).map(|()| ty)
    }

    fn pattern(&mut self, written: &ast::Type, ty: &Type) -> Option<Pattern> {
        self.context.in_top_level_size = self.context.is_top_level;
        let sizes = self.all(&written.sizes, |checker, size| checker.int(size, "a size"));
        self.context.in_top_level_size = false;
        let constraint = self.constraint(written, ty)?;
        let mut sizes = sizes?;
        if sizes.len() < ty.axes() {
            sizes.extend(sizes.last().cloned());
        }
        let block = self.context.block;
        if ty.holds_ints()
            && self.context.is_top_level
            && matches!(block, Block::Parameters | Block::TransformedParameters)
        {
            return self.fail(written.span, Fault::IntParameter(block));
        }
        let needed = transform(&constraint).filter(|_| block == Block::Parameters);
        let transform = self.optional(needed, |checker, (name, types)| {
            checker.standard_function(&format!("{name}_jacobian"), types, written.span)
        })?;
        let inverse = self.optional(needed, |checker, (name, types)| {
            let types = if types[0] == Type::Real { types } else { std::slice::from_ref(ty.element()) };
            checker.standard_function(&format!("{name}_unconstrain"), types, written.span)
        })?;
        let parts = match (&written.element, ty.element()) {
            (Element::Tuple(members), Type::Tuple(types)) => {
                members.iter().zip(types).map(|(member, ty)| self.pattern(member, ty)).collect::<Option<_>>()?
            }
            _ => vec![Pattern::default(); ty.parts().len()],
        };
        Some(Pattern { sizes, constraint, transform, inverse, parts })
    }

    fn constraint(&mut self, written: &ast::Type, ty: &Type) -> Option<Constraint> {
        let constraints = &written.constraints;
        let constraint = if let Element::Base(BaseType::Structured(structure)) = written.element {
            let (structure, word) = structure_and_domain(structure);
            Constraint::Structured { structure, domain: self.domain(word, ty.element(), written.span)? }
        } else if ty.holds_complex() && (constraints.has_bounds() || constraints.is_affine()) {
            return self.fail(written.span, Fault::ComplexConstraint);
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

/// `dims(container)[axis]`.
fn extent(container: Expr, axis: i32) -> Expr {
    let span = container.span;
    let dims = operators::intrinsic(Intrinsic::Dims, vec![container], Mapping::Once, Type::Int.in_arrays(1), span);
    let indices = vec![Index::Single(Expr { kind: ExprKind::Int(axis), ty: Type::Int, span })];
    Expr { kind: ExprKind::Index { base: Box::new(dims), indices }, ty: Type::Int, span }
}

/// The constraint of a tuple's member, for an array of such tuples.
fn repeated(constraint: Constraint, sizes: &[Expr]) -> Constraint {
    let repeat = |bound: Option<Expr>| match bound? {
        bound if bound.ty.is_scalar() || sizes.is_empty() => Some(bound),
        bound => {
            let (ty, span) = (bound.ty.clone().in_arrays(sizes.len()), bound.span);
            Some(operators::intrinsic(Intrinsic::RepArray, [&[bound], sizes].concat(), Mapping::Once, ty, span))
        }
    };
    match constraint {
        Constraint::Bounds { lower, upper } => Constraint::Bounds { lower: repeat(lower), upper: repeat(upper) },
        Constraint::Affine { offset, multiplier } => {
            Constraint::Affine { offset: repeat(offset), multiplier: repeat(multiplier) }
        }
        other => other,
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
