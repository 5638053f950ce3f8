//! Tells what each term of a log density belongs to: one observation, or the prior.
//!
//! The program runs once in the interpreter, and every value carries a tag that says where it came from. The sums that
//! lead to the target are taken apart into *terms*. A term lies at a [`Place`]: a statement, and a count of its runs.
//! Only statements that run equally often at every point have places, so [`rewrite`] can make compiled code report them.

mod accounts;
mod follow;
mod ledger;
mod normalisers;
mod outputs;
pub mod rewrite;
mod tag;

pub use accounts::{Accounts, Class, Doubt, Observation, Term};
pub use ledger::{Application, Element, Place, Site, Summary, Variate};
pub use outputs::Outputs;
pub use tag::{Member, Set, Sets};
