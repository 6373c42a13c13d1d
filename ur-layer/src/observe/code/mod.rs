//! What each program is made of: its SPIR-V or PTX, and the values of its specialization constants.
//!
//! With SYCL's cache on disk warm, UR is given only machine code. The program's own [`images`] then lead to the entry
//! of the [`cache`] that holds that code, and the entry says what it was built from. Machine code for Intel's GPUs
//! also has its SPIR-V [inside](carried), which serves a program that was compiled ahead of time.

pub mod cache;
mod carried;
pub mod images;
mod portable;
mod programs;

pub use portable::is_portable;
pub use programs::{Programs, Specializer};
