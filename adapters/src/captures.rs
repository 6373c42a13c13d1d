//! Which queues are recording their work into a native graph. To wait for such a queue, or to give it an event of
//! ours, would spoil the graph.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_host::foreign::{Address, invoke};

pub struct Captures {
    /// The queues on which a capture began. Others join it by waiting for its events.
    begun: Mutex<Vec<u64>>,
    any: AtomicBool,
}

impl Captures {
    /// The function that [`Self::includes`] is to be given.
    pub const QUESTION: &str = "urQueueIsGraphCaptureEnabledExp";

    pub const fn new() -> Self {
        Self { begun: Mutex::new(Vec::new()), any: AtomicBool::new(false) }
    }

    pub fn set(&self, queue: u64, begins: bool) {
        let mut begun = self.begun.lock().unwrap();
        begun.retain(|&other| other != queue);
        begun.extend(begins.then_some(queue));
        self.any.store(!begun.is_empty(), Relaxed);
    }

    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// The adapter is asked only during a capture, since one that has no captures logs an error.
    ///
    /// # Safety
    /// The queue is alive, and `question` is null or the address of [`Self::QUESTION`].
    pub unsafe fn includes(&self, queue: u64, question: Address) -> bool {
        if !self.any() {
            return false;
        }
        if self.begun.lock().unwrap().contains(&queue) {
            return true;
        }
        let mut answer = 0_u8;
        // SAFETY: as for the caller, and the answer is a C `bool`.
        unsafe { invoke(question, &[queue, (&raw mut answer).expose_provenance() as u64]) == Some(0) && answer != 0 }
    }
}

impl Default for Captures {
    fn default() -> Self {
        Self::new()
    }
}

#[test]
fn a_queue_that_has_joined_is_included_until_the_capture_ends() {
    unsafe extern "C" fn only_2_has_joined(queue: u64, answer: *mut bool) -> u32 {
        // SAFETY: the caller passes a place for it.
        unsafe { *answer = queue == 2 };
        0
    }
    let captures = Captures::new();
    // SAFETY: the function follows no queue.
    let included = || [1, 2, 3].map(|queue| unsafe { captures.includes(queue, only_2_has_joined as Address) });
    captures.set(1, true);
    assert_eq!(included(), [true, true, false]);
    captures.set(1, false);
    assert_eq!(included(), [false; 3]);
}
