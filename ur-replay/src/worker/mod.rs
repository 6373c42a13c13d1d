//! The process that runs kernels. It keeps programs and memory between jobs.

mod addresses;
mod device;
mod kernels;
mod launch;
mod memory;
mod selector;
mod server;

pub use kernels::CANNOT_RUN;
pub use server::serve;
