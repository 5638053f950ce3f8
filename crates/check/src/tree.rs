//! The checked program: every name resolved, every expression typed, every overload chosen.

use ppl_grammar::Span;
use ppl_math::{Draw, MatrixRoutine, Primitive};

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Every variable, loop counter and function argument.
    pub variables: Vec<Variable>,
    /// The user's functions, and those of the standard library that the program reaches.
    pub functions: Vec<Function>,
    pub data: Vec<Stmt>,
    pub transformed_data: Vec<Stmt>,
    pub parameters: Vec<Stmt>,
    pub transformed_parameters: Vec<Stmt>,
    pub model: Vec<Stmt>,
    pub generated_quantities: Vec<Stmt>,
    /// For each log density and log CDF. These two are filled only for the commands on a fit.
    pub companions: Vec<(FunctionId, Companions<FunctionId>)>,
    pub query: Option<Query>,
}

/// The other functions of a distribution. Each takes the density's arguments, with or without its variate.
#[derive(Clone, Copy, Debug)]
pub struct Companions<F> {
    pub draw: Option<F>,
    pub mean: Option<F>,
    pub lcdf: Option<F>,
    pub lccdf: Option<F>,
}

impl<F> Companions<F> {
    pub fn map<G>(self, mut change: impl FnMut(F) -> G) -> Companions<G> {
        let [draw, mean, lcdf, lccdf] = [self.draw, self.mean, self.lcdf, self.lccdf].map(|it| it.map(&mut change));
        Companions { draw, mean, lcdf, lccdf }
    }
}

/// Expressions over the top-level variables.
#[derive(Clone, Debug)]
pub struct Query {
    pub expressions: Vec<Expr>,
    /// All that they name.
    pub variables: Vec<VariableId>,
    /// Those of them that are predictions, each with its data variable.
    pub replicas: Vec<(VariableId, VariableId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VariableId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Int,
    Real,
    Vector,
    RowVector,
    Matrix,
    /// The complex form of `Real`, `Vector`, `RowVector` or `Matrix`.
    Complex(Box<Type>),
    Tuple(Vec<Type>),
    Array(Box<Type>),
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub span: Span,
    /// A declared variable with [parts](Type::parts) appears nowhere else in the tree. These stand for it,
    /// with names such as `t.2` and `z.real`, and are declared in turn.
    pub parts: Vec<VariableId>,
    /// The variable that this is a part of.
    pub whole: Option<VariableId>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub arguments: Vec<Argument>,
    pub returns: Type,
    pub body: Vec<Stmt>,
    pub library: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub variable: VariableId,
    /// The actual argument may be any container. It arrives as a sequence of its elements in Stan's order:
    /// array indices outermost, a matrix column by column.
    pub flat: bool,
    /// Conditions that reject the point unless they hold on entry.
    pub domains: Vec<Domain>,
}

/// A library function of one argument that returns nonzero where the argument is acceptable.
/// One that takes a scalar is applied to each element of a container; any other, to each entry of an array.
#[derive(Clone, Debug)]
pub struct Domain {
    pub predicate: FunctionId,
    /// Completes "must be ...".
    pub description: String,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    Declare(Box<Declaration>),
    /// `x[i][j] += v` arrives as `x[i][j] = x[i][j] + v`. `place` is a variable, or `Parts` of places,
    /// under any number of `Index`.
    Assign {
        place: Expr,
        value: Expr,
    },
    /// `target += value`, summed over a container.
    Target(Expr),
    Jacobian(Expr),
    /// `density` is the call of `_lpdf` or `_lpmf`, with the variate as its first argument.
    Tilde {
        density: Call,
        truncation: Option<Box<Truncation>>,
    },
    Call(Call),
    If {
        condition: Expr,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    For {
        counter: VariableId,
        first: Expr,
        last: Expr,
        body: Vec<Stmt>,
    },
    ForEach {
        element: VariableId,
        container: Expr,
        body: Vec<Stmt>,
    },
    While {
        condition: Expr,
        body: Vec<Stmt>,
    },
    /// A braced block, or a `profile` block.
    Block(Vec<Stmt>),
    Break,
    Continue,
    Return(Option<Expr>),
    Print(Vec<Printed>),
    Reject(Vec<Printed>),
    FatalError(Vec<Printed>),
}

#[derive(Clone, Debug)]
pub enum Printed {
    Text(String),
    Value(Expr),
}

#[derive(Clone, Debug)]
pub struct Truncation {
    pub lower: Option<Expr>,
    pub upper: Option<Expr>,
    /// These take the density's arguments, with a bound in place of the variate.
    pub lcdf: FunctionId,
    pub lccdf: FunctionId,
    /// `log_mass_between__(lcdf(lower), lcdf(upper), lccdf(lower), lccdf(upper))`, loaded when both bounds are given.
    pub mass_between: Option<FunctionId>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub variable: VariableId,
    /// One size per axis: the array's, then the rows and columns. `cov_matrix[K]` has `K` twice.
    pub sizes: Vec<Expr>,
    pub constraint: Constraint,
    /// For a constrained parameter, the library's `_jacobian` function from unconstrained values to one element
    /// (bounds, offset and multiplier) or to one vector or matrix.
    pub transform: Option<FunctionId>,
    /// The `_unconstrain` function that undoes it.
    pub inverse: Option<FunctionId>,
    pub value: Option<Expr>,
}

/// A bound, offset or multiplier is a scalar or has the variable's own type.
#[derive(Clone, Debug, Default)]
pub enum Constraint {
    #[default]
    None,
    Bounds {
        lower: Option<Expr>,
        upper: Option<Expr>,
    },
    Affine {
        offset: Option<Expr>,
        multiplier: Option<Expr>,
    },
    Structured {
        structure: Structure,
        domain: Domain,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Ordered,
    PositiveOrdered,
    Simplex,
    UnitVector,
    SumToZeroVector,
    SumToZeroMatrix,
    CholeskyFactorCorr,
    CholeskyFactorCov,
    CorrMatrix,
    CovMatrix,
    ColumnStochasticMatrix,
    RowStochasticMatrix,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub span: Span,
}

/// Promotion is implicit: the expression may hold ints where reals are expected, and either where complex numbers are.
#[derive(Clone, Debug)]
pub enum ExprKind {
    Int(i32),
    Real(f64),
    Variable(VariableId),
    Call(Call),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Index {
        base: Box<Expr>,
        indices: Vec<Index>,
    },
    /// `{a, b}` or `[a, b]`: the items, all of one shape, along a new first axis.
    Stack(Vec<Expr>),
    /// A value from its [parts](Type::parts), such as `(a, b)`.
    Parts(Vec<Expr>),
    /// One of them, counting from 0.
    Part(Box<Expr>, usize),
    /// `target()`.
    Target,
}

#[derive(Clone, Debug)]
pub enum Index {
    Single(Expr),
    /// An array of ints.
    Multiple(Expr),
    /// `a:b`, `a:`, `:b`, `:` or nothing.
    Range(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Expr>,
    pub mapping: Mapping,
    pub span: Span,
}

/// How a call is vectorised. An argument is *mapped* when it has more axes than the callee declares for it
/// (and is not `flat`); the others are shared by every application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// One application.
    Once,
    /// One application per entry of the mapped arguments' extra leading axes, which agree in size.
    /// The result has those axes, followed by the callee's own.
    Each,
    /// The same applications, summed: log densities and log CDFs.
    Sum,
    /// The exponential of `Sum`: `_cdf`, whose callee is the `_lcdf`.
    ExpOfSum,
}

#[derive(Clone, Debug)]
pub enum Callee {
    Function(FunctionId),
    /// Reals to a real.
    Primitive(&'static Primitive),
    /// Reals to a random real.
    Draw(&'static Draw),
    /// One or two matrices, then the result's rows and columns, to a matrix.
    Matrix(&'static MatrixRoutine),
    Intrinsic(Intrinsic),
    /// `reduce_sum(f, sliced, grainsize, shared...)`. The arguments are those after `f`.
    ReduceSum(FunctionId),
    /// `map_rect(f, shared, parameters, reals, ints)`. The arguments are those after `f`.
    MapRect(FunctionId),
    Solve(Solver),
}

/// The arguments of its call state the problem, then give the controls, and then are passed on to `function`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Solver {
    pub name: &'static str,
    pub method: ppl_solve::Method,
    pub function: FunctionId,
    /// How many arguments are of the first two kinds. There are three controls, but for `ode_adjoint_tol_ctl`.
    pub problem: usize,
    pub controls: usize,
}

/// What the IR does by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    // On scalars. Up to `Maximum` they work on ints when every operand is an int, and otherwise on reals.
    Add,
    Subtract,
    Multiply,
    /// `/`, and `%/%`: truncating on ints.
    Divide,
    Negate,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    Not,
    /// `abs`.
    Abs,
    /// `fmin`, and `min` of two ints.
    Minimum,
    Maximum,
    /// `%`.
    Remainder,
    /// `sqrt`.
    Sqrt,
    /// `floor`.
    Floor,
    /// `to_int`.
    ToInt,
    /// `to_real__`: also wraps the int operands of `fmin` and `fmax`.
    ToReal,
    /// `is_nan`.
    IsNan,
    /// `is_finite__`.
    IsFinite,
    /// `detach__(x)`: `x` with no derivative, as a shift that only keeps exponentials in range.
    /// The result must not depend on it otherwise, for the specialiser may put zero in its place.
    Detach,
    /// `to_complex`.
    ToComplex,

    // On containers, never mapped.
    /// `*` between any two of vector, row vector and matrix.
    Product,
    /// `'` and `transpose`.
    Transpose,
    /// `get_real` and `get_imag`.
    RealPart,
    ImaginaryPart,
    Dims,
    /// The length of the first axis of an array; the number of elements of anything else.
    Size,
    NumElements,
    Rows,
    Cols,
    /// `rep_array(x, n...)`.
    RepArray,
    /// `append_array(x, y)`.
    AppendArray,
    /// These four work on the first axis of a vector, row vector or array.
    Head,
    Tail,
    Segment,
    Reverse,
    /// `same_size__(a, b)` stops the run unless the two ints are equal, blaming the user's call.
    SameSize,
}
