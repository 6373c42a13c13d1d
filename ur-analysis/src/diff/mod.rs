//! How two runs differ: in what they asked of UR ([`Comparison`]), or in their times ([`Timing`]).

mod builds;
mod comparison;
mod differences;
mod divergence;
mod fields;
mod normalise;
mod ordering;
mod pairing;
mod residue;
mod run;
mod spool;
mod step;
mod steps;
mod timing;
mod value;
mod waits;
mod walk;

pub use comparison::{Comparison, Uneven};
pub use differences::{Differences, ensure_has_events};
pub use divergence::{Divergence, Ignored, Line};
#[cfg(test)]
pub(crate) use run::Reader;
pub use run::Run;
pub use timing::{Change, Judgement, Threshold, Timing, Total};
pub use waits::Unwaited;
