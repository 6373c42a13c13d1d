//! Writes what was seen.

use super::area::Sighting;
use crate::observe::stacks::{self, StackTable};
use crate::store::Recorder;
use crate::sys::{clock, fork, per_process::PerProcess, unwind::StackFrame};
use std::sync::{OnceLock, RwLock};
use ur_trace::format::spans::{SLACK_NS, Span};
use ur_trace::format::watch::{Deed, Touch};

pub static STACKS: OnceLock<&'static PerProcess<RwLock<StackTable>>> = OnceLock::new();

/// When something was seen, on both clocks.
#[derive(Clone, Copy)]
pub struct Moment {
    pub ns: u64,
    pub ticks: u64,
}

impl Moment {
    pub fn now() -> Self {
        Self { ns: ur_host::monotonic_ns(), ticks: clock::now() }
    }
}

pub fn stack(frame: StackFrame) -> u32 {
    STACKS.get().map_or(0, |table| stacks::take_from(table.get(), frame))
}

/// `frame` is that of the code that was seen. No lock may be held.
pub fn write(sightings: Vec<Sighting>, is_device_idle: bool, frame: Option<StackFrame>, Moment { ns, ticks }: Moment) {
    let has_statement = |deed| !matches!(deed, Deed::Changed | Deed::Unseen { .. });
    let source = frame.filter(|_| sightings.iter().any(|sighting| has_statement(sighting.deed))).map_or(0, stack);
    for Sighting { deed, bytes, buffer } in sightings {
        let (address, size, source) =
            (bytes.start, bytes.end - bytes.start, if has_statement(deed) { source } else { 0 });
        let (tid, not_before_ns) = (fork::tid(), ns - SLACK_NS);
        Recorder::span(&Span::Touch(Touch {
            deed,
            address,
            size,
            buffer,
            is_device_idle,
            tid,
            source,
            not_before_ns,
            ticks,
        }));
    }
}
