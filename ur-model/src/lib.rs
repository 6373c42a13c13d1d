//! The model of one process: objects with their lifetimes, memory with its accesses, and the order of work.
//!
//! It is built in one pass over the calls, from the [`ur_abi::Effects`] of each. An object exists from the exit of the
//! call that returns it, and its address is free from the entry of the call that ends it. So when one thread frees an
//! address during the call that gives it to another, the old object ends and the new one lives.
#![forbid(unsafe_code)]

mod access;
mod adapters;
mod area;
mod block;
mod blocks;
mod budget;
mod captured;
mod doubt;
mod facts;
mod host;
mod inquiry;
mod inspector;
mod job;
mod jobs;
mod kernels;
mod lifetimes;
mod mark;
mod memory;
mod numbers;
mod objects;
mod order;
mod parts;
mod pass;
mod sight;
mod state;
mod summary;
mod tables;
mod words;
mod work;

pub use access::{Access, Mode, Place, Strides, Through};
pub use adapters::FreeWaits;
pub use area::{Area, Kind};
pub use block::Block;
pub use blocks::Blocks;
pub use budget::Budget;
pub use doubt::Doubt;
pub use facts::Facts;
pub use inquiry::Verdict;
pub use inspector::{Inspector, Pace};
pub use job::Job;
pub use kernels::{Code, Kernels, read_kernels};
pub use mark::{Context, History, Mark};
pub use memory::{Allocation, Memory};
pub use objects::{Buffer, Constants, Graph, Object, Objects, Queue, State};
pub use order::{Frontier, MAX_LANES, Order, Task};
pub use parts::{Part, Reach, Span};
pub use pass::Model;
pub use sight::{Sight, Unknowns};
pub use state::Known;
pub use words::count;
