//! Tests of the whole reader and evaluator, which need no runtime.

mod grammar;
mod inside;
mod launches;
mod ptx;
mod random;
mod spirv;
mod support;
