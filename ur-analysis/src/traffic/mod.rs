//! What each kernel moves and computes, from its code and its launches' arguments. docs/kernels.md has the method.

mod effort;
mod peaks;
mod samples;
mod totals;

pub use peaks::{Peak, keep_peak, measured_peak};
pub(crate) use samples::Samples;
pub(crate) use totals::Weighed;
pub use totals::{Bound, Traffic};
