//! The Unified Runtime ABI as data.
//!
//! Incompatible releases share one version number, so each has its own [`Schema`]: the names, layouts, directions
//! and ranges that its header states, and the [`Effects`] of each function. `cargo xtask import` writes them.
//!
//! ```
//! let schema = ur_abi::RELEASES.last().unwrap().schema();
//! let copy = &schema.function("urEnqueueUSMMemcpy").unwrap().effects;
//! assert_eq!(copy.submits, Some(ur_abi::Work::Copy));
//! assert_eq!(copy.writes.as_ref().unwrap().at.name, "pDst");
//! ```
#![forbid(unsafe_code)]

mod effects;
mod extent;
mod identify;
#[cfg(feature = "import")]
pub mod import;
mod link;
mod loader_file;
mod own_calls;
mod passing;
mod refusal;
mod release;
mod roles;
mod schema;
mod work;

pub use effects::*;
pub use extent::Extent;
pub use identify::*;
pub use loader_file::{Code, LoaderFile};
pub use own_calls::OwnCall;
pub use passing::*;
pub use refusal::*;
pub use release::*;
pub use roles::*;
pub use schema::*;
pub use work::*;
