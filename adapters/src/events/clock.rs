//! Puts a device's event times on the host's clock.

use super::adapter::address;
use crate::host::Host;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ur_abi::OwnCall;

/// Two clocks drift apart by less than one part in this many.
const DRIFT: u64 = 20_000;
/// How long a reading of both clocks is used for.
const FRESH_NS: u64 = 20_000_000;
/// A reading that took longer was interrupted, and is taken again.
const PROMPT_NS: u64 = 50_000;
/// More than a reading can be off by, and far less than the time that a device's counter takes to wrap.
const SLACK_NS: u64 = 50_000_000;
/// A clock that cannot be read is set by this many events, and then by one in each `BOUND_NS`.
const FIRST_BOUNDS: u64 = 256;
const BOUND_NS: u64 = 1_000_000;

/// Why there are no device times where [`DeviceClock::was_refused`].
pub const NO_CLOCK: &str = "the driver cannot read the device's clock";

pub struct DeviceClock {
    /// Level Zero can read its device's clock without waiting, but does not time the queueing of an event.
    readable: Option<u64>,
    /// The offset, which is host time less device time, and the host time at which that was found.
    known: Mutex<Option<(u64, u64)>>,
    /// How many events have set it.
    bounds: AtomicU64,
}

/// When a launch was about to go to the adapter.
#[derive(Clone, Copy)]
pub struct Moment {
    pub ns: u64,
    /// Of a clock that can be read. It may wrap at any time, and then its offset is another.
    offset: Option<u64>,
}

impl DeviceClock {
    pub fn new(device: u64, backend: &str) -> Self {
        Self { readable: (backend == "level_zero").then_some(device), known: Mutex::new(None), bounds: 0.into() }
    }

    fn read(&self, host: &dyn Host) -> Option<u64> {
        let mut best = (u64::MAX, 0, 0);
        for _ in 0..3 {
            let (mut device, mut unused, before) = (0_u64, 0_u64, ur_host::monotonic_ns());
            let arguments = [self.readable?, address(&raw mut device), address(&raw mut unused)];
            // SAFETY: a device outlives its queues' work.
            unsafe { host.call(OwnCall::DeviceGetGlobalTimestamps, &arguments) }.filter(|&result| result == 0)?;
            let after = ur_host::monotonic_ns();
            best = best.min((after - before, before.midpoint(after).wrapping_sub(device), after));
            if best.0 < PROMPT_NS {
                break;
            }
        }
        *self.known.lock().unwrap() = Some((best.1, best.2));
        Some(best.1)
    }

    /// Whether it is of a kind that can be read, and its driver refused that then, as Intel's does when it only simulates.
    pub fn was_refused(&self, then: Moment) -> bool {
        self.readable.is_some() && then.offset.is_none()
    }

    fn recent(&self, host: &dyn Host, now: u64) -> Option<u64> {
        self.readable?;
        let fresh = self.known.lock().unwrap().filter(|&(_, at)| now < at + FRESH_NS);
        fresh.map(|(offset, _)| offset).or_else(|| self.read(host))
    }

    pub fn now(&self, host: &dyn Host) -> Moment {
        let ns = ur_host::monotonic_ns();
        Moment { ns, offset: self.recent(host, ns) }
    }

    /// The start and the end of finished work, on the host's clock. `queued` gives its event's earliest time. `None` if
    /// the device's clock has wrapped, and the times could be from either of its laps.
    pub fn place(
        &self,
        host: &dyn Host,
        called: Moment,
        times: [u64; 2],
        queued: impl FnOnce() -> u64,
    ) -> Option<[u64; 2]> {
        if let Some(then) = called.offset
            && let now = ur_host::monotonic_ns()
            && let Some(recent) = self.recent(host, now)
        {
            let placed = |offset| on_laps(times, [called.ns, now], [then, offset]);
            // The clock may have wrapped since it was last read.
            return placed(recent).or_else(|| placed(self.read(host)?));
        }
        // No event is queued before its call, so each gives a lower bound, and the highest is the best.
        let known = *self.known.lock().unwrap();
        let earlier = known.map(|(offset, at)| offset.wrapping_sub(called.ns.saturating_sub(at) / DRIFT));
        let is_settled =
            self.bounds.load(Relaxed) >= FIRST_BOUNDS && known.is_some_and(|(_, at)| called.ns < at + BOUND_NS);
        if let Some(offset) = earlier.filter(|&offset| is_settled && times[0].wrapping_add(offset) >= called.ns) {
            return Some(times.map(|time| time.wrapping_add(offset)));
        }
        self.bounds.fetch_add(1, Relaxed);
        let (bound, mut known) = (called.ns.wrapping_sub(queued()), self.known.lock().unwrap());
        let offset = earlier.filter(|earlier| earlier.wrapping_sub(bound) as i64 > 0).unwrap_or(bound);
        *known = Some((offset, called.ns.max(known.map_or(0, |(_, at)| at))));
        Some(times.map(|time| time.wrapping_add(offset)))
    }
}

/// The work lies between two host times, at which the clock had these offsets. UR does not say how long a lap is.
fn on_laps([start, end]: [u64; 2], [called, now]: [u64; 2], [then, recent]: [u64; 2]) -> Option<[u64; 2]> {
    let slack = SLACK_NS + (now - called) / DRIFT;
    let fitted = |time: u64, offset| {
        Some(time.wrapping_add(offset)).filter(|placed| (called.saturating_sub(slack)..now + slack).contains(placed))
    };
    let has_wrapped = recent.wrapping_sub(then) as i64 > slack as i64;
    let began = match (fitted(start, then).filter(|_| has_wrapped), fitted(start, recent)) {
        (Some(began), None) | (None, Some(began)) => began,
        _ => return None,
    };
    // The adapters add a lap to the end of most events that span a wrap, but not to a timestamp.
    let ended = match end.checked_sub(start) {
        Some(length) => began.wrapping_add(length),
        None => fitted(end, recent)?,
    };
    Some([began, ended])
}

#[test]
fn work_is_placed_on_the_lap_that_it_ran_in() {
    const S: u64 = 1_000_000_000;
    // A lap takes 100 s, and they begin at 1,000 s and 1,100 s.
    let place = |times: [u64; 2], called: u64, now: u64| {
        let placed =
            on_laps(times.map(|time| time * S), [called * S, now * S], [called, now].map(|time| time / 100 * 100 * S));
        placed.map(|times| times.map(|time| time / S))
    };
    assert_eq!(place([51, 52], 1050, 1053), Some([1051, 1052]));
    assert_eq!(place([98, 99], 1097, 1103), Some([1098, 1099]));
    assert_eq!(place([1, 2], 1097, 1103), Some([1101, 1102]));
    assert_eq!(place([98, 2], 1097, 1103), Some([1098, 1102]));
    assert_eq!(place([98, 102], 1097, 1103), Some([1098, 1102]));
    assert_eq!(place([11, 59], 1010, 1160), None);
}
