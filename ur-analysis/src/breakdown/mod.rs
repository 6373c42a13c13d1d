//! Gives each moment of a run to one [`Part`]. docs/report.md has the definition.

mod host;
mod idle;
mod own;
mod part;
mod sweep;

pub use host::HostState;
pub(crate) use host::Spot;
pub(crate) use own::Own;
pub use part::{Part, Parts};
pub(crate) use sweep::{Blamed, Sweep};
