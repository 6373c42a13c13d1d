//! Integers that may stand for many values: a constant, plus multiples of *symbols* such as the work-item's id or the turn
//! of a loop. With no symbols, a number is exact. The [`Facts`] of a path say which values its symbols can have.

mod arithmetic;
mod facts;
mod linear;
mod symbols;

pub use facts::Facts;
pub use linear::{Fact, Linear, Span, Symbol, gcd};
pub use symbols::{Numbers, Origin, Sum};
