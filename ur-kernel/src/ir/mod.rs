//! The one form in which kernels are run: functions of blocks, on registers of up to 64 bits and on untyped memory.
//!
//! Only integers and pointers have registers. No floating-point value is followed. A front end writes each function with
//! a [`Builder`].

mod builder;
mod elements;
mod layout;
mod op;
mod program;
mod registers;

pub use builder::Builder;
pub use elements::element;
pub use op::{Op, mask, with_sign};
pub use program::*;
