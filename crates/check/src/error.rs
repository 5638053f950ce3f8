//! Everything that the checker can object to, with the advice that goes with it.

use ppl_grammar::ast::{Block, Operator, UnaryOperator};
use ppl_grammar::{Diagnostic, Span};

use crate::scope::{Binding, Effect, Role};
use crate::signature::Suffix;
use crate::tree::Type;
use crate::{DIMENSION_LIMIT, MEMBER_LIMIT, OVERLOAD_LIMIT};

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("an array is limited to {DIMENSION_LIMIT} dimensions")]
    TooManyDimensions,
    #[error("a tuple is limited to {MEMBER_LIMIT} members, counting those of the tuples within it")]
    TooManyMembers,
    #[error("with each tuple written out member by member, the model would pass the limit on its size")]
    TooManyTuples,
    #[error("`{0}` has more overloads than the limit of {OVERLOAD_LIMIT}")]
    TooManyOverloads(String),
    #[error("with this type written out for each name, the model would pass the limit on its size")]
    TooRepetitive,

    // Names
    #[error("there is no variable `{name}` here")]
    UnknownVariable { name: String, expired: Option<Span>, help: String },
    #[error("there is no function `{name}`")]
    UnknownFunction { name: String, help: String },
    #[error("there is no distribution `{name}`")]
    UnknownDistribution { name: String, help: String },
    #[error("`{name}` has been removed from the language")]
    Removed { name: String, new_form: String },
    #[error("`{name}` is already declared")]
    Redeclared { name: String, first: Span },
    #[error("the name `{0}` is reserved")]
    Reserved(String),
    #[error("`{0}` has a suffix that cannot be declared")]
    UnnormalisedName(String),
    #[error("the function `{0}` is hidden here by a variable")]
    HiddenFunction(String),

    // Types
    #[error("{what} must be {expected}, but this is `{found}`")]
    Expected { what: &'static str, expected: String, found: Type },
    #[error("a condition must be `int`, but this is `{0}`")]
    Condition(Type),
    #[error("{what} must have one type, but these are `{}` and `{second}`", first.0)]
    Disagreement { what: &'static str, first: (Type, Span), second: Type },
    #[error("`{operator}` does not apply to `{ty}`")]
    Operand { operator: UnaryOperator, ty: Type },
    #[error("`{operator}` does not apply to `{}` and `{}`", left.0, right.0)]
    Operands { operator: Operator, left: (Type, Span), right: (Type, Span) },
    #[error("too many indices: `{ty}` takes {}, but has {found} here", ty.axes())]
    TooManyIndices { ty: Type, found: usize },
    #[error("`{ty}` has no member {number}")]
    NoMember { ty: Type, number: i32 },
    #[error("cannot assign `{value}` to `{}`", place.0)]
    Assignment { place: (Type, Span), value: Type },
    #[error("`{0}=` applies only to vectors and matrices")]
    ElementwiseOnScalar(Operator),

    // Calls
    #[error("`{name}` takes {expected} argument{}, but has {found} here", if *expected == 1 { "" } else { "s" })]
    ArgumentCount { name: String, expected: usize, found: usize, nearest: String },
    #[error("{argument} of `{name}` must be {expected}, but this is `{found}`")]
    ArgumentType { name: String, argument: String, expected: String, found: Type, nearest: String },
    #[error("this call of `{name}` is ambiguous")]
    Ambiguous { name: String, first: String, second: String },
    #[error("`{name}` needs data here, but this may depend on a parameter")]
    NotData { name: String, signature: String },
    #[error("`{0}` needs `|` after its first argument")]
    MissingBar(String),
    #[error("`{0}` is not a density or a distribution function, so it takes no `|`")]
    UnexpectedBar(String),
    #[error("`{0}` returns nothing, so it cannot be used as a value")]
    VoidValue(String),
    #[error("the result of `{0}` is not used")]
    UnusedResult(String),
    #[error("`reduce_sum` needs a function of the model that returns `real`, an array and a grain size")]
    ReduceSumForm,
    #[error("`map_rect` needs a function of the model that returns `vector`, a vector and three arrays")]
    MapRectForm,
    #[error("`{solver}` needs the name of a function of the model, with the form `{signature}`")]
    SolverFunction { solver: String, signature: String },
    #[error("`{name}` is not part of ppl, which has no {family}")]
    LeftOut { name: String, family: &'static str },
    #[error("truncation needs `{name}`, and there is none for these arguments")]
    Untruncatable { name: String, types: Vec<Type> },

    // Block rules
    #[error("`{what}` is not allowed here")]
    Misplaced { what: String, effect: Effect },
    #[error("the `{0}` block holds only declarations, without values")]
    OnlyDeclarations(Block),
    #[error("a variable of `{0}` cannot be an integer")]
    IntParameter(Block),
    #[error("a complex variable cannot be constrained")]
    ComplexConstraint,
    #[error("a local variable cannot be constrained")]
    LocalConstraint,
    #[error("the size of a top-level variable must be data, but `{name}` belongs to `{block}`")]
    SizeNotData { name: String, block: Block },
    #[error("the size of a top-level variable cannot be random")]
    RandomSize,
    #[error("cannot assign to `{name}`")]
    ReadOnly { name: String, binding: Binding },
    #[error("only a variable or a part of one can be assigned to")]
    NotAPlace,
    #[error("cannot assign through an index into a slice")]
    IndexedSlice,
    #[error("`{0}` is assigned twice in one statement")]
    UnpackedTwice(String),
    #[error("`{0}` is used in an index of the statement that assigns it")]
    IndexedByItself(String),
    #[error("`break` and `continue` belong inside a loop")]
    OutsideLoop,

    // Functions
    #[error("`return` belongs inside a function")]
    OutsideFunction,
    #[error("the body of a function needs braces")]
    Unbraced,
    #[error("this function returns `{0}`")]
    ReturnForm(Type),
    #[error("`{name}` can reach its end without returning `{ty}`")]
    MissingReturn { name: String, ty: Type },
    #[error("there is already a function `{name}` with these argument types")]
    Redefined { name: String, first: Option<Span> },
    #[error("these two forms of `{name}` differ only in their result or in `data`")]
    ConflictingOverload { name: String, first: Span },
    #[error("`{0}` is declared but never defined")]
    NeverDefined(String),
    #[error("a function whose name ends in `{suffix}` must {rule}")]
    ProbabilitySignature { suffix: &'static str, rule: &'static str },

    // Mistakes in the library itself
    #[error("the standard library has no fitting `{0}`")]
    MissingFromLibrary(String),
    #[error("the standard library has no predicate `{name}` for `{ty}`")]
    NoPredicate { name: String, ty: Type },
    #[error("the only qualifier of a result is `same`, not `{0}`")]
    ResultQualifier(String),
}

impl Fault {
    pub fn diagnostic(&self, span: Span) -> Diagnostic {
        let diagnostic = Diagnostic { help: self.help(), ..Diagnostic::new(self.to_string()).at(span, "") };
        let typed = |ty: &Type| format!("this is `{ty}`");
        match self {
            Self::Operands { left, right, .. } => diagnostic.at(left.1, typed(&left.0)).at(right.1, typed(&right.0)),
            Self::Disagreement { first: (ty, other), .. } | Self::Assignment { place: (ty, other), .. } => {
                diagnostic.at(*other, typed(ty))
            }
            Self::UnknownVariable { expired: Some(other), .. } => diagnostic.at(*other, "this one is out of scope"),
            Self::ReadOnly { binding, .. } => diagnostic.at(binding.span, "declared here"),
            Self::Redeclared { first, .. }
            | Self::Redefined { first: Some(first), .. }
            | Self::ConflictingOverload { first, .. } => diagnostic.at(*first, "the first is here"),
            _ => diagnostic,
        }
    }

    fn help(&self) -> Option<String> {
        Some(match self {
            Self::UnknownVariable { help, .. }
            | Self::UnknownFunction { help, .. }
            | Self::UnknownDistribution { help, .. } => help.clone(),
            Self::Removed { new_form, .. } => format!("write `{new_form}`"),
            Self::Redeclared { .. } => "choose another name; an inner variable cannot hide an outer one".into(),
            Self::Reserved(name) if name.ends_with("__") => "choose a name that does not end in `__`".into(),
            Self::Reserved(name) => format!("choose another name, such as `{name}_`"),
            Self::UnnormalisedName(_) => "`_lupdf` and `_lupmf` come from defining `_lpdf` and `_lpmf`".into(),
            Self::Expected { expected, found: Type::Real, .. } if expected.starts_with("`int`") => {
                conversion(&Type::Real, &Type::Int)?
            }
            Self::Condition(Type::Real) | Self::Operand { operator: UnaryOperator::Not, ty: Type::Real } => {
                "compare it with zero".into()
            }
            Self::Disagreement { first, second, .. } => conversion(second, &first.0)?,
            Self::Operand { ty: Type::Array(_), .. } => ARRAY_ARITHMETIC.into(),
            Self::Operands { operator, left, right } => operator_help(*operator, &left.0, &right.0)?.into(),
            Self::TooManyIndices { ty, .. } if ty.is_scalar() => "remove the index, or declare a container".into(),
            Self::TooManyIndices { ty: Type::Tuple(_), .. } => {
                "take a member of a tuple with `.1`, `.2` and so on".into()
            }
            Self::NoMember { ty, .. } => format!("its members are numbered from 1 to {}", ty.parts().len()),
            Self::UnpackedTwice(_) => "assign the members in separate statements".into(),
            Self::IndexedByItself(_) => "compute the index first, in a variable of its own".into(),
            Self::Assignment { place, value } => conversion(value, &place.0)?,
            Self::ArgumentCount { nearest, .. } | Self::ArgumentType { nearest, .. } => {
                format!("the nearest signature is `{nearest}`")
            }
            Self::Ambiguous { first, second, .. } => {
                format!("`{first}` and `{second}` fit equally well; pass reals where reals are meant")
            }
            Self::NotData { signature, .. } => format!(
                "the signature is `{signature}`; pass data, transformed data, or an argument that is marked `data`"
            ),
            Self::MissingBar(name) => format!("write `{name}(y | ...)`"),
            Self::UnexpectedBar(_) => "separate the arguments with `,`".into(),
            Self::VoidValue(_) => "call it as a statement of its own".into(),
            Self::UnusedResult(name) if Suffix::of(name).is_probability() => format!("write `target += {name}(...);`"),
            Self::UnusedResult(_) => "assign it to a variable".into(),
            Self::ReduceSumForm => "write `reduce_sum(f, x, grainsize, ...)` for \
                `real f(array[] T slice, int first, int last, ...)`, which is not `_rng`, `_lp` or `_jacobian`"
                .into(),
            Self::MapRectForm => "write `map_rect(f, shared, parameters, reals, ints)` for `vector f(vector shared, \
                vector parameters, array[] real reals, array[] int ints)`, which is not `_rng`, `_lp` or `_jacobian`"
                .into(),
            Self::SolverFunction { .. } => {
                "the types must be exactly these; what the solver supplies cannot be `data`, \
                and the function cannot be a density, `_rng`, `_lp` or `_jacobian`"
                    .into()
            }
            Self::Untruncatable { name, types } => {
                let types: Vec<_> = types.iter().map(Type::to_string).collect();
                format!("define `real {name}({})` in the `functions` block", types.join(", "))
            }
            Self::Misplaced { effect, .. } => format!("it is allowed {}", effect.describe_places()),
            Self::OnlyDeclarations(block) => format!("compute values in `transformed {block}`"),
            Self::IntParameter(Block::Parameters) => "declare it `real`, or sum it out of the model".into(),
            Self::IntParameter(_) => "make it local, by declaring it between braces".into(),
            Self::ElementwiseOnScalar(_) => "leave out the `.`".into(),
            Self::Unbraced => "put it between `{` and `}`".into(),
            Self::HiddenFunction(_) => "rename the variable or the function".into(),
            Self::ComplexConstraint => "constrain two real variables, and join them with `to_complex`".into(),
            Self::LocalConstraint => "declare a plain `int`, `real`, `vector` or `matrix`".into(),
            Self::SizeNotData { .. } | Self::RandomSize => "compute the size first, in `transformed data`".into(),
            Self::ReadOnly { binding, .. } => match binding.role {
                Role::Declared => format!("it belongs to `{}`; copy it to a variable of this block", binding.block),
                Role::Counter => "it is set by its loop; copy it to another variable".into(),
                Role::Argument { .. } => "arguments are read-only; copy it to a local variable".into(),
            },
            Self::IndexedSlice => "put all the indices in one pair of brackets".into(),
            Self::ReturnForm(Type::Void) => "write `return;`, or declare the type that it returns".into(),
            Self::ReturnForm(_) => "give `return` a value".into(),
            Self::MissingReturn { .. } => "end every path with `return`, `reject` or `fatal_error`".into(),
            Self::Redefined { .. } | Self::ConflictingOverload { .. } => {
                "overloads must differ in the types of their arguments".into()
            }
            Self::NeverDefined(_) => "give it a body, or remove the declaration".into(),
            _ => return None,
        })
    }
}

const ARRAY_ARITHMETIC: &str = "arrays have no arithmetic; convert with `to_vector` or `to_matrix`";

fn conversion(from: &Type, to: &Type) -> Option<String> {
    let function = match (to, from.axes()) {
        _ if from.holds_complex() && !to.has_parts() => {
            return Some("take a part with `get_real` or `get_imag`".into());
        }
        _ if from.has_parts() || to.has_parts() => return None,
        (Type::Int, 0) => return Some("a real never becomes an int by itself; see `to_int` and `%/%`".into()),
        (Type::Vector | Type::RowVector, _) if from.is_vector() => return Some("transpose it with `'`".into()),
        _ if to.is_scalar() => return Some("pick one element with an index".into()),
        (Type::Array(_), 0) => "rep_array".to_owned(),
        (_, 0) => format!("rep_{to}"),
        (Type::Array(_), axes @ (1 | 2))
            if from.entry().is_none() && to.axes() == axes && *to.element() == Type::Real =>
        {
            format!("to_array_{axes}d")
        }
        (_, axes) if to.entry().is_none() && to.axes() == axes => format!("to_{to}"),
        _ => return None,
    };
    Some(format!("convert it with `{function}`"))
}

fn operator_help(operator: Operator, left: &Type, right: &Type) -> Option<&'static str> {
    use Operator::*;
    Some(match operator {
        _ if left.holds_tuples() || right.holds_tuples() => "tuples have no operators; take a member with `.1`",
        Less | LessOrEqual | Greater | GreaterOrEqual if left.holds_complex() || right.holds_complex() => {
            "complex numbers have no order; compare their `abs` or `get_real`"
        }
        And | Or => "both sides must be `int`, such as the result of a comparison",
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => "compare single numbers, in a loop",
        Remainder => "both sides must be `int`; for reals, use `fmod`",
        IntegerDivide => "both sides must be `int`; for reals, use `/`",
        LeftDivide => "it takes a matrix, and then a vector or a matrix",
        _ if left.entry().is_some() || right.entry().is_some() => ARRAY_ARITHMETIC,
        Multiply if left == right => "use `.*` to multiply element by element, or `dot_product`",
        Divide if left == right => "use `./` to divide element by element",
        Multiply => "the columns on the left must meet the rows on the right; transpose one side with `'`",
        _ if left.is_vector() && right.is_vector() => "transpose one side with `'`",
        Add | Subtract | ElementMultiply | ElementDivide => "repeat the vector with `rep_matrix`",
        _ => return None,
    })
}
