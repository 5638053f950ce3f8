//! Tokens. Those that play one part in the grammar share a variant, which keeps the parser's tables small.

use logos::{Filter, Lexer, Logos};

use crate::ast::{BaseType, Operator, Output, Structure};

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(subpattern digits = r"[0-9]+(_[0-9]+)*")]
#[logos(subpattern exponent = r"[eE][+-]?(?&digits)")]
#[logos(subpattern real = r"(?&digits)\.(?&digits)?(?&exponent)?|\.?(?&digits)(?&exponent)")]
pub enum Token {
    /// Includes `lower`, `upper`, `offset`, `multiplier` and `jacobian`, which are special only in their places.
    #[regex("[a-zA-Z][a-zA-Z0-9_]*")]
    Identifier,
    /// A name, or the start of a truncation.
    #[token("T", priority = 3)]
    Truncate,
    /// An identifier before a type, in the standard library.
    Qualifier,

    #[regex("(?&digits)")]
    Integer,
    #[regex("(?&real)")]
    Real,
    /// A real such as `.5`, or a place in a tuple.
    #[regex(r"\.(?&digits)")]
    DotDigits,
    #[regex(r"((?&real)|\.?(?&digits))i")]
    Imaginary,
    #[regex(r#""[^"\r\n]*""#)]
    Text,

    #[token("functions")]
    Functions,
    #[token("data")]
    Data,
    #[token("transformed")]
    #[token("parameters")]
    #[token("model")]
    #[token("generated")]
    #[token("quantities")]
    BlockWord,

    #[token("int", |_| BaseType::Int)]
    #[token("real", |_| BaseType::Real)]
    #[token("vector", |_| BaseType::Vector)]
    #[token("row_vector", |_| BaseType::RowVector)]
    #[token("matrix", |_| BaseType::Matrix)]
    #[token("complex", |_| BaseType::Complex)]
    #[token("complex_vector", |_| BaseType::ComplexVector)]
    #[token("complex_row_vector", |_| BaseType::ComplexRowVector)]
    #[token("complex_matrix", |_| BaseType::ComplexMatrix)]
    #[token("ordered", |_| BaseType::Structured(Structure::Ordered))]
    #[token("positive_ordered", |_| BaseType::Structured(Structure::PositiveOrdered))]
    #[token("simplex", |_| BaseType::Structured(Structure::Simplex))]
    #[token("unit_vector", |_| BaseType::Structured(Structure::UnitVector))]
    #[token("sum_to_zero_vector", |_| BaseType::Structured(Structure::SumToZeroVector))]
    #[token("sum_to_zero_matrix", |_| BaseType::Structured(Structure::SumToZeroMatrix))]
    #[token("cholesky_factor_corr", |_| BaseType::Structured(Structure::CholeskyFactorCorr))]
    #[token("cholesky_factor_cov", |_| BaseType::Structured(Structure::CholeskyFactorCov))]
    #[token("corr_matrix", |_| BaseType::Structured(Structure::CorrMatrix))]
    #[token("cov_matrix", |_| BaseType::Structured(Structure::CovMatrix))]
    #[token("column_stochastic_matrix", |_| BaseType::Structured(Structure::ColumnStochasticMatrix))]
    #[token("row_stochastic_matrix", |_| BaseType::Structured(Structure::RowStochasticMatrix))]
    Type(BaseType),
    #[token("array")]
    Array,
    #[token("tuple")]
    Tuple,
    #[token("void")]
    Void,

    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("while")]
    While,
    #[token("for")]
    For,
    #[token("in")]
    In,
    #[token("break")]
    Break,
    #[token("continue")]
    Continue,
    #[token("return")]
    Return,
    #[token("target")]
    Target,
    #[token("profile")]
    Profile,
    #[token("print", |_| Output::Print)]
    #[token("reject", |_| Output::Reject)]
    #[token("fatal_error", |_| Output::FatalError)]
    Output(Output),

    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token("(")]
    OpenParenthesis,
    #[token(")")]
    CloseParenthesis,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("?")]
    Question,
    #[token("|")]
    Bar,
    #[token("~")]
    Tilde,

    #[token("=")]
    Assign,
    #[token("+=")]
    PlusAssign,
    #[token("-=", |_| Operator::Subtract)]
    #[token("*=", |_| Operator::Multiply)]
    #[token("/=", |_| Operator::Divide)]
    #[token(".*=", |_| Operator::ElementMultiply)]
    #[token("./=", |_| Operator::ElementDivide)]
    OtherAssign(Operator),

    #[token("||", |_| Operator::Or)]
    Or(Operator),
    #[token("&&", |_| Operator::And)]
    And(Operator),
    #[token("==", |_| Operator::Equal)]
    #[token("!=", |_| Operator::NotEqual)]
    Equality(Operator),
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("<=", |_| Operator::LessOrEqual)]
    #[token(">=", |_| Operator::GreaterOrEqual)]
    OrEqual(Operator),
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*", |_| Operator::Multiply)]
    #[token("/", |_| Operator::Divide)]
    #[token("%", |_| Operator::Remainder)]
    #[token(".*", |_| Operator::ElementMultiply)]
    #[token("./", |_| Operator::ElementDivide)]
    Product(Operator),
    #[token("%/%", |_| Operator::IntegerDivide)]
    #[token("\\", |_| Operator::LeftDivide)]
    Quotient(Operator),
    #[token("^", |_| Operator::Power)]
    #[token(".^", |_| Operator::ElementPower)]
    Power(Operator),
    #[token("!")]
    Not,
    #[token("'")]
    Transpose,

    // The parser never sees these.
    #[regex(r#"#include[ \t\r\n]+("[^"\r\n]*"|<[^>\r\n]*>|[^ \t\r\n"<][^ \t\r\n]*)"#)]
    Include,
    #[token("/*", skip_comment)]
    UnclosedComment,
}

impl Token {
    pub fn starts_type(self) -> bool {
        matches!(self, Self::Type(_) | Self::Array | Self::Tuple)
    }
}

fn skip_comment(lexer: &mut Lexer<Token>) -> Filter<()> {
    let Some(length) = lexer.remainder().find("*/") else { return Filter::Emit(()) };
    lexer.bump(length + "*/".len());
    Filter::Skip
}
