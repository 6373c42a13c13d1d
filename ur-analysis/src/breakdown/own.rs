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

/// Picks the estimates inside a call and outside it, beyond those of any call.
type Pick = fn(&Estimates) -> (u32, u32);

pub struct OwnTimes {
    all: Estimates,
    /// In the order of the process's back ends.
    backends: Vec<Estimates>,
    /// By function.
    picks: Vec<Option<Pick>>,
    total_ns: u64,
    estimated_ns: u64,
}

impl OwnTimes {
    pub fn new(process: &Process) -> Self {
        let picks = process.release.schema.functions.iter().map(|function| -> Option<Pick> {
            match function.kind_of(function.effects.creates.as_ref()) {
                _ if function.launches() => Some(|it| (it.launch, it.before_launch)),
                Some("kernel") => Some(|it| (it.kernel, 0)),
                Some("context") => Some(|it| (it.context, 0)),
                _ => None,
            }
        });
        let backends = process.backends.iter().map(|name| process.estimates.get(name).copied().unwrap_or_default());
        let all = process.runtime.estimates;
        Self { all, backends: backends.collect(), picks: picks.collect(), total_ns: 0, estimated_ns: 0 }
    }

    /// For each call in turn.
    #[inline(always)]
    pub fn of(&mut self, call: &CallView) -> Own {
        let (mut inside, mut outside) = (u64::from(self.all.call), u64::from(self.all.between));
        if let Some(pick) = self.picks[call.function] {
            for (more_inside, more_outside) in
                call.backend().map(|at| &self.backends[at]).into_iter().chain([&self.all]).map(pick)
            {
                (inside, outside) = (inside + u64::from(more_inside), outside + u64::from(more_outside));
            }
        }
        // An estimate is for a usual machine. On a quicker one it must not take the whole call.
        inside = inside.min(call.duration().unwrap_or(0) / 4 * 3);
        self.estimated_ns += inside + outside;
        let own = Own {
            inside: inside.saturating_add(call.own_inside),
            outside: outside.saturating_add(call.own_outside),
            earlier: self.total_ns,
        };
        self.total_ns = self.total_ns.saturating_add(own.inside).saturating_add(own.outside);
        own
    }

    /// Of all so far, from 0 to 1.
    pub fn estimated_share(&self) -> f64 {
        self.estimated_ns as f64 / self.total_ns.max(1) as f64
    }
}
