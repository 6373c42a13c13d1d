//! The Unified Runtime ABI as data.
//!
//! Incompatible releases share one version number, so each has its own [`Schema`]: the names, layouts, directions
//! and ranges that its header states. `cargo xtask import` writes them.
#![forbid(unsafe_code)]

mod identify;
mod link;
mod refusal;
mod roles;
mod schema;
mod steady;
mod work;

pub use identify::*;
pub use refusal::*;
pub use roles::*;
pub use schema::*;
pub use steady::Steady;
pub use work::*;

/// A release that this build knows.
#[derive(Debug)]
pub struct Release {
    /// Such as `2026.2`.
    pub name: &'static str,
    pub json: &'static str,
    /// In the schema's order.
    pub functions: &'static [&'static str],
}

/// Oldest first.
pub static RELEASES: &[Release] = include!(concat!(env!("OUT_DIR"), "/releases.rs"));

impl Release {
    pub fn schema(&self) -> Schema {
        Schema::parse(self.json).expect("built-in schemas are tested")
    }
}
