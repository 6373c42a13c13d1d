//! `ur_queue_properties_t`, which is the same in every release. The importer checks that for other builds.

use super::adapter::Constants;
use crate::hook::NewQueue;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct QueueProperties {
    stype: u32,
    next: u64,
    pub flags: u32,
}

impl QueueProperties {
    /// # Safety
    /// `head` is that of the call, whose properties the adapter reads too.
    pub unsafe fn asked(new: &NewQueue, head: &[u64], constants: &Constants) -> Self {
        match new.properties.map_or(0, |word| word.of(head)) {
            0 => Self { stype: constants.queue_properties, next: 0, flags: 0 },
            // SAFETY: as for the caller.
            given => unsafe { (given as *const Self).read_unaligned() },
        }
    }

    pub fn with_flag(self, flag: u32) -> Self {
        Self { flags: self.flags | flag, ..self }
    }
}
