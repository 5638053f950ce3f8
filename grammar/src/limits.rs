//! Input past these limits is refused.

/// Bytes in a model together with everything that it includes.
pub const SOURCE_BYTES: usize = 8 << 20;

/// Files that include one another in a chain.
pub const INCLUDE_DEPTH: usize = 32;

/// `#include` directives followed in all.
pub const INCLUDES: usize = 1000;

/// Levels of an expression, of a statement or of a tuple type. Each operator of a chain and each `else if` is a level.
/// This bounds the recursion of every later stage.
pub const NESTING: u32 = 4000;
