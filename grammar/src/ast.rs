//! The syntax tree. It is as written: no name is resolved and no type is known.

use std::fmt;

use crate::Span;

#[derive(Debug, Default)]
pub struct Program {
    pub functions: Vec<Function>,
    /// The other blocks that are present, in order.
    pub blocks: Vec<(Block, Vec<Stmt>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    Functions,
    Data,
    TransformedData,
    Parameters,
    TransformedParameters,
    Model,
    GeneratedQuantities,
}

impl Block {
    pub const ALL: [Self; 7] = [
        Self::Functions,
        Self::Data,
        Self::TransformedData,
        Self::Parameters,
        Self::TransformedParameters,
        Self::Model,
        Self::GeneratedQuantities,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Functions => "functions",
            Self::Data => "data",
            Self::TransformedData => "transformed data",
            Self::Parameters => "parameters",
            Self::TransformedParameters => "transformed parameters",
            Self::Model => "model",
            Self::GeneratedQuantities => "generated quantities",
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

#[derive(Clone, Debug)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug)]
pub struct Function {
    /// Words before the type of the result, in the standard library.
    pub qualifiers: Vec<Name>,
    /// `None` is `void`.
    pub returns: Option<Type>,
    pub name: Name,
    pub arguments: Vec<Argument>,
    /// `None` in a forward declaration.
    pub body: Option<Stmt>,
}

#[derive(Debug)]
pub struct Argument {
    /// `data`, and in the standard library any other word.
    pub qualifiers: Vec<Name>,
    pub ty: Type,
    pub name: Name,
}

/// A type in a signature has no sizes and no constraints.
#[derive(Debug)]
pub struct Type {
    pub array_dimensions: usize,
    pub element: Element,
    /// The array's sizes, then the element's.
    pub sizes: Vec<Expr>,
    pub constraints: Constraints,
    pub span: Span,
    pub(crate) depth: u32,
}

#[derive(Debug)]
pub enum Element {
    Base(BaseType),
    Tuple(Vec<Type>),
}

/// Bounds never come with an offset or a multiplier.
#[derive(Debug, Default)]
pub struct Constraints {
    pub lower: Option<Box<Expr>>,
    pub upper: Option<Box<Expr>>,
    pub offset: Option<Box<Expr>>,
    pub multiplier: Option<Box<Expr>>,
}

impl Constraints {
    pub fn has_bounds(&self) -> bool {
        self.lower.is_some() || self.upper.is_some()
    }

    pub fn is_affine(&self) -> bool {
        self.offset.is_some() || self.multiplier.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseType {
    Int,
    Real,
    Vector,
    RowVector,
    Matrix,
    Complex,
    ComplexVector,
    ComplexRowVector,
    ComplexMatrix,
    Structured(Structure),
}

/// A vector or matrix type with a constraint of its own.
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

impl Structure {
    pub fn is_vector(self) -> bool {
        matches!(self, Self::Ordered | Self::PositiveOrdered | Self::Simplex | Self::UnitVector | Self::SumToZeroVector)
    }
}

#[derive(Debug)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
    pub(crate) depth: u32,
}

#[derive(Debug)]
pub enum StmtKind {
    Declare(Box<Type>, Vec<Declarator>),
    /// `jacobian += value` is also written this way, since a variable may have that name.
    Assign {
        place: Box<Expr>,
        operator: Option<Operator>,
        value: Box<Expr>,
    },
    Target(Expr),
    Tilde(Box<Tilde>),
    Call(Call),
    If {
        condition: Expr,
        then: Box<Stmt>,
        otherwise: Option<Box<Stmt>>,
    },
    Loop(Box<Loop>, Box<Stmt>),
    /// A braced block, or a `profile` block.
    Block(Vec<Stmt>),
    Break,
    Continue,
    Return(Option<Expr>),
    Output(Output, Vec<Printed>),
    Empty,
}

#[derive(Debug)]
pub struct Declarator {
    pub name: Name,
    pub value: Option<Expr>,
}

#[derive(Debug)]
pub struct Tilde {
    pub variate: Expr,
    pub distribution: Name,
    pub arguments: Vec<Expr>,
    pub truncation: Option<Truncation>,
}

#[derive(Debug)]
pub struct Truncation {
    pub lower: Option<Expr>,
    pub upper: Option<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Loop {
    While(Expr),
    Range { counter: Name, first: Expr, last: Expr },
    Each { element: Name, container: Expr },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Print,
    Reject,
    FatalError,
}

#[derive(Debug)]
pub enum Printed {
    Text(String),
    Value(Expr),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    pub(crate) depth: u32,
}

#[derive(Debug)]
pub enum ExprKind {
    Int(i32),
    Real(f64),
    Imaginary(f64),
    Variable(String),
    Call(Box<Call>),
    Unary(UnaryOperator, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Index(Box<Expr>, Vec<Index>),
    /// `{a, b}`.
    Array(Vec<Expr>),
    /// `[a, b]`.
    Row(Vec<Expr>),
    Tuple(Vec<Expr>),
    /// `tuple.1`.
    Projection(Box<Expr>, i32),
    /// `target()`.
    Target,
}

#[derive(Debug)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Expr>,
    /// Whether `|` follows the first argument.
    pub has_bar: bool,
}

#[derive(Debug)]
pub enum Index {
    /// An int or an array of ints.
    Value(Expr),
    /// `a:b`, `a:`, `:b`, `:` or nothing.
    Range(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Minus,
    Plus,
    Not,
    Transpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ElementMultiply,
    ElementDivide,
    IntegerDivide,
    LeftDivide,
    Power,
    ElementPower,
}

impl fmt::Display for UnaryOperator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Minus => "-",
            Self::Plus => "+",
            Self::Not => "!",
            Self::Transpose => "'",
        })
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Or => "||",
            Self::And => "&&",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::ElementMultiply => ".*",
            Self::ElementDivide => "./",
            Self::IntegerDivide => "%/%",
            Self::LeftDivide => "\\",
            Self::Power => "^",
            Self::ElementPower => ".^",
        })
    }
}
