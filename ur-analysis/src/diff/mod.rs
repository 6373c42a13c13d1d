//! How two runs differ: in what they asked of UR ([`Comparison`]), or in their times ([`slower`]).

mod comparison;
mod fields;
mod normalise;
mod ordering;
mod run;
mod step;
mod threads;
mod timing;
mod value;

pub use comparison::{Comparison, Uneven};
#[cfg(test)]
pub(crate) use run::Reader;
pub use run::Run;
pub use threads::{Divergence, Ignored, Line};
pub use timing::{Slower, Total, slower};
