//! Puts a device's event times on the host's clock.

use super::adapter::address;
use crate::host::Host;
use std::sync::Mutex;
use ur_abi::OwnCall;

/// Two clocks drift apart by less than one part in this many.
const DRIFT: u64 = 20_000;
/// How long a reading of both clocks is used for.
const FRESH_NS: u64 = 20_000_000;

pub struct DeviceClock {
    /// Level Zero can read its device's clock without waiting, but does not time the queueing of an event.
    readable: Option<u64>,
    /// Host time less device time, and the host time at which that was found.
    known: Mutex<Option<(u64, u64)>>,
}

impl DeviceClock {
    pub fn new(device: u64, backend: &str) -> Self {
        Self { readable: (backend == "level_zero").then_some(device), known: Mutex::new(None) }
    }

    fn read(&self, host: &dyn Host) -> Option<(u64, u64)> {
        let (mut device, mut unused, before) = (0_u64, 0_u64, ur_host::monotonic_ns());
        let arguments = [self.readable?, address(&raw mut device), address(&raw mut unused)];
        // SAFETY: a device outlives its queues' work.
        unsafe { host.call(OwnCall::DeviceGetGlobalTimestamps, &arguments) }.filter(|&result| result == 0)?;
        let now = before.midpoint(ur_host::monotonic_ns());
        Some((now.wrapping_sub(device), now))
    }

    /// What to add to the times of an event whose call began at `called_ns`. `queued` gives its earliest time.
    pub fn offset(&self, host: &dyn Host, called_ns: u64, queued: impl FnOnce() -> u64) -> u64 {
        let known = *self.known.lock().unwrap();
        let fresh = known.filter(|&(_, at)| self.readable.is_some() && called_ns < at + FRESH_NS);
        let found = fresh.or_else(|| self.read(host)).unwrap_or_else(|| {
            // No event is queued before its call, so each gives a lower bound, and the highest is the best.
            let bound = called_ns.wrapping_sub(queued());
            let earlier = known.map(|(offset, at)| offset.wrapping_sub(called_ns.saturating_sub(at) / DRIFT));
            (earlier.filter(|earlier| earlier.wrapping_sub(bound) as i64 > 0).unwrap_or(bound), called_ns)
        });
        *self.known.lock().unwrap() = Some(found);
        found.0
    }
}
