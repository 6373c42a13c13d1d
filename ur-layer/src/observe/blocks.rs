//! What the program says of its memory: the blocks of its pools, and the names of its allocations.

use crate::store::Recorder;
use crate::sys::{clock, own_work, pause, shield::guarded};
use ur_trace::format::ranges::MAX_NAME;
use ur_trace::format::spans::{Block, SLACK_NS, Span};

pub fn declare(kind: fn(Block) -> Span, pointer: *const (), size: Option<u64>, name: &[u8]) {
    // A signal handler that has interrupted our own work cannot write a span.
    if own_work::is_on() {
        return Recorder::count_lost_span();
    }
    guarded(|| {
        Recorder::get().filter(|_| !pause::is_on())?;
        let name = String::from_utf8_lossy(name).chars().take(MAX_NAME).collect();
        let (address, not_before_ns) = (pointer.addr() as u64, ur_host::monotonic_ns() - SLACK_NS);
        Recorder::span(&kind(Block { address, size, name, not_before_ns, ticks: clock::now() }));
        Some(())
    });
}
