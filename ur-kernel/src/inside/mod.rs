//! The faults inside one launch. What its bounds cannot prove absent is looked for in exact runs of some work-items.

mod apart;
mod barriers;
mod faults;
mod inspection;
mod opening;
mod races;
mod sample;

pub use faults::{Deed, Fault, FaultKind, Inspection, Memory};
