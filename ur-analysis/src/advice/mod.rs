//! What to change in a slow program, and what that would gain. docs/rules.md says how each gain is worked out.

mod advisor;
mod builds;
mod copies;
mod idle_waits;
mod inside;
mod launches;
mod migrations;
mod paging;
mod patterns;
mod reductions;
mod remedies;
mod sizes;

pub use crate::rules::AdviceKind;
pub use advisor::Advice;
pub(crate) use advisor::Advisor;
pub use copies::HostMemory;
pub(crate) use idle_waits::IdleWaits;
pub(crate) use patterns::{Pattern, Patterns};
