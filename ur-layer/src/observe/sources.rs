//! Gives a call the file, line and function that it comes from.

use super::{locations::Locations, xpti::sycl};
use crate::capture::call::{LiveCall, Observer};
use crate::sys::shield::guarded;
use ur_abi::Function;

#[derive(Clone)]
pub struct SourceObserver {
    locations: &'static Locations,
    operation: Option<&'static str>,
}

impl SourceObserver {
    pub fn of(function: &Function, locations: &'static Locations) -> Self {
        Self { locations, operation: sycl::operation_of(function) }
    }

    /// Of the call that this thread is making, or 0. SYCL may run an earlier submission's task during a later one.
    #[inline(never)]
    pub fn source(&self) -> u32 {
        let find = || match sycl::source_of_task(self.operation) {
            0 => self.locations.current(),
            of_task => of_task,
        };
        guarded(find).unwrap_or(0)
    }
}

impl Observer for SourceObserver {
    fn before(&self, call: &mut LiveCall) {
        call.origin.source = self.source();
    }
}
