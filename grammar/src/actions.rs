//! What the parser does on a reduction. The grammar accepts a little more than the language, which keeps it small;
//! these functions refuse the excess with a specific message.

use lalrpop_util::ParseError;

use crate::ast::*;
use crate::error::{Error, Fault};
use crate::token::Token;
use crate::{Sources, Span, limits};

pub type Failure = ParseError<u32, Token, Error>;
type Parsed<T> = Result<T, Failure>;

pub enum Section {
    Functions(Span, Vec<Function>),
    Statements((Block, Span), Vec<Stmt>),
}

pub fn program(sections: Vec<Section>) -> Parsed<Program> {
    let mut program = Program::default();
    let mut seen: Vec<Block> = Vec::new();
    for section in sections {
        let (block, span) = match section {
            Section::Functions(span, functions) => {
                program.functions = functions;
                (Block::Functions, span)
            }
            Section::Statements(heading, body) => {
                program.blocks.push((heading.0, body));
                heading
            }
        };
        match seen.iter().find(|&&previous| previous >= block) {
            Some(&previous) if previous == block => return refuse(Fault::RepeatedBlock(block), span),
            Some(&previous) => return refuse(Fault::BlockOutOfOrder { block, previous }, span),
            None => seen.push(block),
        }
    }
    Ok(program)
}

pub fn heading(words: &[Name], span: Span) -> Parsed<(Block, Span)> {
    let name = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
    match Block::ALL.into_iter().find(|block| block.name() == name) {
        Some(block) => Ok((block, span)),
        None => refuse(Fault::UnknownBlock(name), span),
    }
}

pub fn name(sources: &Sources, span: Span) -> Name {
    Name { text: sources.text(span).to_owned(), span }
}

pub fn unsized_type((base, name): (BaseType, Name)) -> Parsed<Type> {
    if let BaseType::Structured(structure) = base {
        let plain = if structure.is_vector() { "vector" } else { "matrix" };
        return refuse(Fault::ConstrainedSignature { name: name.text, plain }, name.span);
    }
    Ok(plain_type(Element::Base(base), name.span))
}

pub fn sized_type(
    base: (BaseType, Name),
    constraints: Vec<(Name, Expr)>,
    sizes: Vec<Expr>,
    span: Span,
) -> Parsed<Type> {
    use Structure::{CholeskyFactorCov, ColumnStochasticMatrix, RowStochasticMatrix, SumToZeroMatrix};
    let (base, Name { text: name, .. }) = base;
    let (counts, form) = match base {
        BaseType::Int | BaseType::Real | BaseType::Complex => (0..=0, ""),
        BaseType::Matrix
        | BaseType::ComplexMatrix
        | BaseType::Structured(SumToZeroMatrix | ColumnStochasticMatrix | RowStochasticMatrix) => (2..=2, "[M, N]"),
        BaseType::Structured(CholeskyFactorCov) => (1..=2, "[M, N]"),
        _ => (1..=1, "[N]"),
    };
    if !counts.contains(&sizes.len()) {
        return refuse(Fault::SizeCount { name, form }, span);
    }
    let constraints = gather_constraints(constraints)?;
    if constraints.has_bounds() && constraints.is_affine() {
        return refuse(Fault::MixedConstraints, span);
    }
    let is_structured = matches!(base, BaseType::Structured(_));
    if constraints.has_bounds() && is_structured {
        return refuse(Fault::Unconstrainable { name, what: "bounds" }, span);
    }
    if constraints.is_affine() && (is_structured || base == BaseType::Int) {
        return refuse(Fault::Unconstrainable { name, what: "an offset or a multiplier" }, span);
    }
    Ok(Type { sizes, constraints, ..plain_type(Element::Base(base), span) })
}

fn gather_constraints(written: Vec<(Name, Expr)>) -> Parsed<Constraints> {
    let mut constraints = Constraints::default();
    for (word, value) in written {
        let slot = match word.text.as_str() {
            "lower" => &mut constraints.lower,
            "upper" => &mut constraints.upper,
            "offset" => &mut constraints.offset,
            "multiplier" => &mut constraints.multiplier,
            _ => return refuse(Fault::UnknownConstraint(word.text), word.span),
        };
        if slot.replace(Box::new(value)).is_some() {
            return refuse(Fault::RepeatedConstraint(word.text), word.span);
        }
    }
    Ok(constraints)
}

pub fn tuple_type(items: Vec<Type>, span: Span) -> Parsed<Type> {
    let depth = deeper(items.iter().map(|item| item.depth).max(), span)?;
    Ok(Type { depth, ..plain_type(Element::Tuple(items), span) })
}

pub fn array_type(array_dimensions: usize, mut sizes: Vec<Expr>, mut element: Type, span: Span) -> Type {
    sizes.append(&mut element.sizes);
    Type { array_dimensions, sizes, span, ..element }
}

fn plain_type(element: Element, span: Span) -> Type {
    Type { array_dimensions: 0, element, sizes: Vec::new(), constraints: Constraints::default(), span, depth: 1 }
}

/// `real x[N]`.
pub fn old_array(sources: &Sources, ty: &Type, name: &Name, sizes: Span) -> Parsed<StmtKind> {
    let new_form = format!("array{} {} {}", sources.text(sizes), sources.text(ty.span), name.text);
    refuse(Fault::OldArray { new_form }, sizes)
}

pub fn expression_statement(sources: &Sources, expression: Expr) -> Parsed<StmtKind> {
    let span = expression.span;
    if let ExprKind::Call(call) = expression.kind {
        return Ok(StmtKind::Call(*call));
    }
    // `x <- 1` has been read as `x < -1`.
    if let Some(offset) = sources.text(span).find("<-") {
        let start = span.start + offset as u32;
        return refuse(Fault::ArrowAssignment, Span::new(start, start + 2));
    }
    let is_comparison = matches!(expression.kind, ExprKind::Binary(Operator::Equal, ..));
    refuse(Fault::UnusedExpression { is_comparison }, span)
}

pub fn statement(kind: StmtKind, span: Span) -> Parsed<Stmt> {
    let inner = match &kind {
        StmtKind::If { then, otherwise, .. } => otherwise.iter().chain([then]).map(|branch| branch.depth).max(),
        StmtKind::Loop(_, body) => Some(body.depth),
        StmtKind::Block(body) => body.iter().map(|statement| statement.depth).max(),
        _ => None,
    };
    Ok(Stmt { depth: deeper(inner, span)?, kind, span })
}

pub fn expression(kind: ExprKind, span: Span) -> Parsed<Expr> {
    let mut inner = None;
    kind.for_each_part(|part| inner = inner.max(Some(part.depth)));
    Ok(Expr { depth: deeper(inner, span)?, kind, span })
}

pub fn binary(left: Expr, operator: Operator, right: Expr) -> Parsed<Expr> {
    let span = left.span.to(right.span);
    expression(ExprKind::Binary(operator, Box::new(left), Box::new(right)), span)
}

/// Counting as the tree is built means that no tree past the limit ever exists, even to be dropped.
fn deeper(inner: Option<u32>, span: Span) -> Parsed<u32> {
    match inner.unwrap_or(0) {
        limits::NESTING.. => refuse(Fault::TooDeep, Span::new(span.start, span.start)),
        depth => Ok(depth + 1),
    }
}

pub fn integer(sources: &Sources, span: Span) -> Parsed<i32> {
    sources.text(span).replace(['_', '.'], "").parse().or_else(|_| refuse(Fault::IntegerTooLarge, span))
}

pub fn real(sources: &Sources, span: Span) -> f64 {
    sources.text(span).replace(['_', 'i'], "").parse().expect("the lexer matches only numerals")
}

fn refuse<T>(fault: Fault, span: Span) -> Parsed<T> {
    Err(ParseError::User { error: fault.at(span) })
}
