//! The time that waits cost a program: that in which no device works. The rest it would spend in any case.

use ur_trace::export::text::duration;
use ur_trace::timeline::{CallView, DeviceView};

/// To be given one process's calls and spans in the order of their starts.
#[derive(Default)]
pub struct IdleWaits {
    now: u64,
    waiting_until: u64,
    busy_until: u64,
    idle_ns: u64,
    /// A span has shown that a device was busy, and was no sample.
    has_device_times: bool,
}

impl IdleWaits {
    #[inline]
    fn advance(&mut self, to: u64) {
        self.idle_ns += to.min(self.waiting_until).saturating_sub(self.now.max(self.busy_until));
        self.now = self.now.max(to);
    }

    #[inline]
    pub fn call(&mut self, call: &CallView) {
        if call.declaration().effects.waits.is_some() {
            self.advance(call.start);
            self.waiting_until = self.waiting_until.max(call.end.unwrap_or(0));
        }
    }

    #[inline]
    pub fn span(&mut self, span: &DeviceView) {
        if span.occupies_device() && span.suspect.is_none() && !span.process.runtime.sampled {
            self.advance(span.start);
            (self.busy_until, self.has_device_times) = (self.busy_until.max(span.end), true);
        }
    }

    /// What waits that took `ns` in all have cost, and a sentence on that. Without device times, no cost is known.
    pub fn cost_of(&mut self, ns: u64) -> (u64, String) {
        self.advance(u64::MAX);
        let ns = ns.min(self.idle_ns);
        match self.has_device_times {
            true => (ns, format!("No device was busy for {} of those waits", duration(ns))),
            false => (0, "What that would gain is not known without the times of all device work".into()),
        }
    }
}
