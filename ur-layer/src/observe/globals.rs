//! Records the address that SYCL writes to a device global which it keeps in USM. Nothing else ties the two together.

use crate::capture::{buffer::ThreadBuffer, call::LiveCall, call::Observer};
use crate::sys::{readable::read_word, shield::guarded};
use ur_abi::{Function, Meaning};
use ur_trace::format::ops::blob;

/// For a function that writes to a device global. The numbers are words of the head.
#[derive(Clone)]
pub struct GlobalObserver {
    source: usize,
    size: usize,
}

impl GlobalObserver {
    pub fn of(function: &Function) -> Option<Self> {
        function.params.iter().find(|param| param.meaning == Some(Meaning::GlobalName))?;
        Some(Self { source: function.effects.reads.as_ref()?.at.offset, size: function.effects.size.as_ref()?.offset })
    }
}

impl Observer for GlobalObserver {
    #[inline(never)]
    fn succeeded(&self, call: &LiveCall) {
        if call.is_recorded
            && call.head[self.size] == 8
            && let Some(word) = guarded(|| read_word(call.head[self.source])).flatten()
        {
            ThreadBuffer::add_to_last(blob::SENT_WORD, &word.to_le_bytes());
        }
    }
}
