//! The features that add to a call's record. Each has an observer for the functions that it cares about, which is made
//! once from the function's effects, and each is lent the state that it keeps.

pub mod adapters;
pub mod blocks;
pub mod code;
pub mod data;
pub mod devices;
pub mod driver_faults;
pub mod failures;
pub mod globals;
pub mod handles;
pub mod inquiry;
pub mod libraries;
pub mod locations;
pub mod objects;
pub mod python;
pub mod ranges;
pub mod sources;
pub mod stacks;
pub mod statics;
pub mod sync;
pub mod tables;
pub mod watch;
pub mod xpti;
