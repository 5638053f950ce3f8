//! Syntax errors that have a name. The rest are tokens that the parser did not expect.

use std::io;
use std::path::PathBuf;

use crate::ast::Block;
use crate::{Diagnostic, Span, closest, limits};

#[derive(Debug)]
pub struct Error {
    fault: Fault,
    span: Span,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the model, with what it includes, is larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20)]
    TooLarge,
    #[error("once formatted, the model would be larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20)]
    TooLargeFormatted,
    #[error("formatting would change more than the white space of this model, which is a fault in ppl")]
    ChangedByFormatting,
    #[error("this is nested more deeply than the limit of {} levels", limits::NESTING)]
    TooDeep,
    #[error("includes are limited to a depth of {} and to {} in all", limits::INCLUDE_DEPTH, limits::INCLUDES)]
    TooManyIncludes,
    #[error("`{}` includes itself", .0.display())]
    IncludeCycle(PathBuf),
    #[error("cannot include `{}`: {}", path.display(), cause.kind())]
    UnreadableInclude { path: PathBuf, cause: io::Error },
    #[error("expected the name of a file after `#include`")]
    IncludeWithoutFile,
    #[error("this comment is never closed")]
    UnclosedComment,
    #[error("this string is not closed on its line")]
    UnclosedString,
    #[error("`#` no longer starts a comment")]
    HashComment,
    #[error("unexpected character {0:?}")]
    StrayCharacter(char),
    #[error("this integer is larger than the largest `int`, {}", i32::MAX)]
    IntegerTooLarge,
    #[error("`{0}` is not a block")]
    UnknownBlock(String),
    #[error("there is already a `{0}` block")]
    RepeatedBlock(Block),
    #[error("the `{block}` block must come before the `{previous}` block")]
    BlockOutOfOrder { block: Block, previous: Block },
    #[error("`<-` is no longer assignment")]
    ArrowAssignment,
    #[error("array sizes no longer follow the name")]
    OldArray { new_form: String },
    #[error("this expression is not a statement")]
    UnusedExpression { is_comparison: bool },
    #[error("wrong number of sizes for `{name}`")]
    SizeCount { name: String, form: &'static str },
    #[error("expected `lower`, `upper`, `offset` or `multiplier`, found `{0}`")]
    UnknownConstraint(String),
    #[error("`{0}` is given twice")]
    RepeatedConstraint(String),
    #[error("bounds cannot be combined with an offset or a multiplier")]
    MixedConstraints,
    #[error("`{name}` cannot have {what}")]
    Unconstrainable { name: String, what: &'static str },
    #[error("a function cannot take or return the constrained type `{name}`")]
    ConstrainedSignature { name: String, plain: &'static str },
}

impl Fault {
    pub fn at(self, span: Span) -> Error {
        Error { fault: self, span }
    }

    fn help(&self) -> Option<String> {
        let suggest = |word| format!("did you mean `{word}`?");
        let order = || format!("the blocks are, in order: {}", Block::ALL.map(Block::name).join(", "));
        Some(match self {
            Self::TooLarge => "put large tables in the data file".into(),
            Self::TooDeep => "each operator of a chain and each `else if` is a level; use a loop or variables".into(),
            Self::IncludeCycle(_) => "remove this `#include`".into(),
            Self::UnreadableInclude { .. } => "the path is relative to the file that includes it".into(),
            Self::IncludeWithoutFile => "write `#include \"file.model\"`".into(),
            Self::UnclosedComment => "end it with `*/`".into(),
            Self::UnclosedString => "end it with `\"`".into(),
            Self::HashComment => "start a comment with `//`".into(),
            Self::StrayCharacter('&') => "logical and is `&&`".into(),
            Self::StrayCharacter('_') => "a name starts with a letter".into(),
            Self::StrayCharacter('.') => "a name holds only letters, digits and `_`".into(),
            Self::StrayCharacter(other) if !other.is_ascii() => "only comments and strings may go beyond ASCII".into(),
            Self::IntegerTooLarge => "add `.0` to make it a real".into(),
            Self::UnknownBlock(name) => closest(name, Block::ALL.map(Block::name)).map_or_else(order, suggest),
            Self::RepeatedBlock(_) => "merge the two".into(),
            Self::BlockOutOfOrder { .. } => order(),
            Self::ArrowAssignment => "assign with `=`".into(),
            Self::OldArray { new_form } => format!("write `{new_form}`"),
            Self::UnusedExpression { is_comparison: true } => "`==` compares; assign with `=`".into(),
            Self::UnusedExpression { .. } => "assign it to a variable, or add it to `target` with `target +=`".into(),
            Self::SizeCount { name, form: "" } => format!("`{name}` has no size; for several, write `array[N] {name}`"),
            Self::SizeCount { name, form } => format!("write `{name}{form}`"),
            Self::UnknownConstraint(word) => suggest(closest(word, ["lower", "upper", "offset", "multiplier"])?),
            Self::ConstrainedSignature { plain, .. } => format!("write `{plain}`"),
            _ => return None,
        })
    }
}

impl From<Error> for Diagnostic {
    fn from(Error { fault, span }: Error) -> Self {
        Self { help: fault.help(), ..Self::new(fault.to_string()).at(span, "") }
    }
}
