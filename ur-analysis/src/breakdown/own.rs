//! urscope's own time in and around each call: what the layer measured, and its estimates of what it could not.

use ur_trace::format::notes::Estimates;
use ur_trace::{recording::Process, timeline::CallView};

/// In nanoseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Own {
    pub inside: u64,
    /// Between this call and those beside it.
    pub outside: u64,
    /// Of all earlier calls together.
    pub earlier: u64,
}

impl Own {
    /// Only what was measured inside it.
    pub fn measured(call: &CallView) -> Self {
        Self { inside: call.own_inside, ..Self::default() }
    }

    /// When the call would have started, and how long it would have taken, with no tracing.
    #[inline]
    pub fn left_out_of(&self, call: &CallView) -> Option<(u64, u64)> {
        Some((call.start.saturating_sub(self.earlier), (call.end? - call.start).saturating_sub(self.inside)))
    }
}

pub struct OwnTimes {
    all: Estimates,
    /// In the order of the process's back ends.
    backends: Vec<Estimates>,
    last_end: u64,
    total_ns: u64,
    estimated_ns: u64,
}

impl OwnTimes {
    pub fn new(process: &Process) -> Self {
        let backends = process.backends.iter().map(|name| process.estimates.get(name).copied().unwrap_or_default());
        Self { all: process.runtime.estimates, backends: backends.collect(), last_end: 0, total_ns: 0, estimated_ns: 0 }
    }

    /// For each call in turn.
    #[inline(always)]
    pub fn of(&mut self, call: &CallView) -> Own {
        let (mut inside, mut outside) = (u64::from(self.all.call), u64::from(self.all.between));
        let ns = call.duration().unwrap_or(0);
        if call.process.release.roles[call.function].launches {
            for estimates in call.backend().map(|at| &self.backends[at]).into_iter().chain([&self.all]) {
                inside += (ns.saturating_mul(estimates.launch_percent.into()) / 100).min(estimates.launch.into());
                outside += u64::from(estimates.before_launch);
            }
        }
        // An estimate is for a usual program. In a tight loop it must not take all of a call, or of the time before it.
        inside = inside.min(ns / 4 * 3);
        outside = outside.min(call.start.saturating_sub(self.last_end) / 4 * 3);
        self.last_end = call.end.unwrap_or(call.start);
        self.estimated_ns += inside + outside;
        let own = Own {
            inside: inside.saturating_add(call.own_inside),
            outside: outside.saturating_add(call.own_outside),
            earlier: self.total_ns,
        };
        self.total_ns = self.total_ns.saturating_add(own.inside).saturating_add(own.outside);
        own
    }

    /// What belongs to no call. To be taken once.
    pub fn of_process(&mut self) -> u64 {
        let ns = self.backends.iter().map(|backend| u64::from(backend.once)).sum();
        (self.estimated_ns, self.total_ns) = (self.estimated_ns + ns, self.total_ns.saturating_add(ns));
        ns
    }

    /// Of all so far, from 0 to 1.
    pub fn estimated_share(&self) -> f64 {
        self.estimated_ns as f64 / self.total_ns.max(1) as f64
    }
}
