//! The process that runs kernels. It keeps programs and memory between jobs.

mod addresses;
mod device;
mod faults;
mod kernels;
mod launch;
mod memory;
mod selector;
mod server;

pub use addresses::{GPU_UNIT, PAGE};
pub use kernels::CANNOT_RUN;
pub use server::serve;
