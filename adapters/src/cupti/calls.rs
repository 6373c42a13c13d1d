//! Which UR call each of CUPTI's correlation ids belongs to. A thread that launches only appends to an inbox, which
//! few others share. Whoever reads the records sorts the inboxes out.

use std::sync::{Mutex, MutexGuard};
use ur_abi::Work;
use ur_host::foreign::Ledger;
use ur_trace::format::spans::Operation;

const INBOXES: usize = 32;
/// Several buffers' worth of launches. An inbox fills only if no buffers are coming.
const FULL: usize = 1 << 13;
/// Ids count up, so the latest are kept by their last bits, and need no hashing.
const RECENT: usize = 1 << 14;

#[derive(Default)]
#[repr(align(128))]
struct Inbox(Mutex<Vec<(u32, Operation)>>);

#[derive(Default)]
pub struct Calls {
    inboxes: [Inbox; INBOXES],
    sorted: Mutex<Sorted>,
}

#[derive(Default)]
pub struct Sorted {
    /// Each with whether a record for it may still come.
    recent: Vec<Option<(u32, Operation, bool)>>,
    /// Those that have lost their place in `recent` while that was so.
    older: Ledger<Operation>,
    /// It changes places with an inbox.
    spare: Vec<(u32, Operation)>,
}

impl Calls {
    pub fn expect(&self, correlation: u32, operation: Operation) {
        let mut inbox = self.inboxes[operation.origin.thread as usize % INBOXES].0.lock().unwrap();
        inbox.push((correlation, operation));
        // Another core read that memory last, and the next unlocking would wait for it.
        ur_host::prefetch(inbox.as_ptr_range().end.wrapping_add(2).cast());
        if inbox.len() >= FULL {
            drop(inbox);
            drop(self.sorted());
        }
    }

    /// It has every id that was expected before now.
    pub fn sorted(&self) -> MutexGuard<'_, Sorted> {
        let mut sorted = self.sorted.lock().unwrap();
        let Sorted { recent, older, spare } = &mut *sorted;
        for inbox in &self.inboxes {
            let mut inbox = inbox.0.lock().unwrap();
            if inbox.is_empty() {
                continue;
            }
            std::mem::swap(&mut *inbox, spare);
            drop(inbox);
            recent.resize(RECENT, None);
            for (id, operation) in spare.drain(..) {
                if let Some((id, operation, true)) = recent[id as usize % RECENT].replace((id, operation, true)) {
                    older.insert(id.into(), operation, true);
                }
            }
        }
        sorted
    }
}

impl Sorted {
    pub fn get(&mut self, correlation: u32) -> Option<Operation> {
        match self.recent.get_mut(correlation as usize % RECENT)? {
            Some((id, operation, is_awaited)) if *id == correlation => {
                // Each node of a graph gives a record.
                *is_awaited = operation.work == Work::Graph;
                Some(*operation)
            }
            _ => self.older.get(correlation.into(), |_| false),
        }
    }
}

#[test]
fn a_slow_launch_is_still_known_behind_many_quick_ones() {
    let (calls, launch) = (Calls::default(), |id: u32| {
        let origin = ur_trace::format::spans::Origin { thread: id % 50, call: id.into(), ..Default::default() };
        Operation { origin, work: Work::Kernel, ..Operation::default() }
    });
    calls.expect(1, launch(1));
    for batch in (0..1000).map(|batch| (2 + 3000 * batch..2 + 3000 * (batch + 1)).step_by(7)) {
        batch.clone().for_each(|id| calls.expect(id, launch(id)));
        let mut sorted = calls.sorted();
        batch.for_each(|id| assert_eq!([sorted.get(id), sorted.get(id + 1)], [Some(launch(id)), None]));
    }
    assert_eq!(calls.sorted().get(1), Some(launch(1)));
}
