//! The trait that each source of device activity implements.

use crate::hook::Hook;
use ur_trace::{format::spans::Operation, settings::DeviceSource};

/// Makes the call with these arguments, through the sources that are left.
pub type Next<'a> = &'a mut dyn FnMut(&mut [u64]) -> u32;

/// A back end that is in use, and the source that serves it.
#[derive(Debug, Clone)]
pub struct Backend {
    /// Such as `level_zero`.
    pub name: String,
    /// `Auto` for one that the user cannot choose.
    pub source: DeviceSource,
}

/// A call that has a hook.
pub struct Hooked<'a> {
    pub hook: &'a Hook,
    pub operation: Operation,
    /// For the span of its work: how many launches that are not timed it stands for.
    pub untimed: u32,
    /// Known for a call that makes a queue, or does its work itself.
    pub backend: Option<&'a Backend>,
}

/// Every source that has started sees every call that has a hook, whichever back end it is for.
pub trait ActivitySource: Sync {
    /// Runs a call, and must call `next`. `head` holds the arguments of the function that the hook was made for.
    fn around(&self, call: &Hooked, head: &mut [u64], next: Next) -> u32;

    /// Records the work that has finished, without waiting for any. `last` says that the process is exiting.
    fn collect(&self, last: bool);

    /// A round of the collector, on its thread. It must not disturb the program, whatever that is doing.
    fn keep_up(&self);

    /// Whether, with `--counters`, it gives the spans of kernels their [`Counters`](ur_trace::format::spans::Counters).
    fn has_counters(&self) -> bool {
        false
    }

    /// The program is about to make a kernel, whose code the driver may then load.
    fn prepare_for_load(&self) {}

    /// The adapter of this back end, or with `None` every adapter, is about to end. The collector is held meanwhile.
    fn end_adapter(&self, _backend: Option<&str>) {}
}
