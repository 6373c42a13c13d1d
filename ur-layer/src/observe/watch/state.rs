//! All that the watching keeps, under one lock.

use super::record::{self, Moment};
use super::{allocations::Allocations, areas::Areas, arguments::Arguments, events::Held, pending::Pending};
use crate::sys::{faults, own_work, readable::read_bytes, unwind::StackFrame};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use ur_trace::format::watch::Unwatched;

/// A place in the program that submits work.
pub struct Site {
    pub submissions: u64,
    /// How long to wait for its work. It shrinks each time that it is not enough.
    pub patience_ns: u64,
}

#[derive(Default)]
pub struct Watch {
    pub allocations: Allocations,
    pub arguments: Arguments,
    pub areas: Areas,
    pub pending: Pending,
    /// By task, the work that is not known to have really ended, with its queue. With no event, only a wait will tell.
    pub running: BTreeMap<u64, (u64, Option<Arc<Held>>)>,
    /// How many threads are giving a device work, or waiting for it.
    pub submitters: u32,
    /// By the id of a stack.
    pub sites: FxHashMap<u32, Site>,
    /// Events to let go of, once the lock is free.
    pub spent: Vec<Arc<Held>>,
}

static WATCH: LazyLock<Mutex<Watch>> = LazyLock::new(Mutex::default);

thread_local! {
    static IS_HELD: Cell<bool> = const { Cell::new(false) };
    static HELD_IN_FORK: RefCell<Option<MutexGuard<'static, Watch>>> = const { RefCell::new(None) };
}

impl Watch {
    pub fn is_idle(&self) -> bool {
        self.submitters == 0 && self.running.is_empty()
    }

    /// Ends these tasks and all before them. With a reason, the program has not waited for them.
    pub fn end(&mut self, tasks: Vec<u64>, unwatched: Option<Unwatched>) {
        for (id, task) in self.pending.end(tasks) {
            for key in task.areas {
                unwatched.inspect(|&why| self.areas.lose(key, why));
                self.areas.give_back(key);
            }
            if unwatched.is_none() {
                self.spent.extend(self.running.remove(&id).and_then(|(_, event)| event));
            }
        }
    }
}

fn lock() -> MutexGuard<'static, Watch> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether this thread was interrupted where it could not take the lock.
pub fn is_out_of_reach() -> bool {
    IS_HELD.get() || own_work::is_allocating()
}

/// What it sees is recorded by the next [`recording`]. To be called in our own work, which keeps our hooks out.
pub fn quietly<T>(change: impl FnOnce(&mut Watch) -> T) -> T {
    struct Holding;
    impl Drop for Holding {
        fn drop(&mut self) {
            IS_HELD.set(false);
        }
    }
    IS_HELD.set(true);
    let _holding = Holding;
    change(&mut lock())
}

/// `frame` is that of the code whose deeds it sees.
pub fn recording<T>(frame: Option<StackFrame>, moment: Moment, change: impl FnOnce(&mut Watch) -> T) -> T {
    let (outcome, sightings, is_idle) =
        quietly(|watch| (change(watch), std::mem::take(&mut watch.areas.sightings), watch.is_idle()));
    record::write(sightings, is_idle, frame, moment);
    outcome
}

/// For a thread that is in a call to UR, and so may call the adapter.
pub fn in_call<T>(moment: Moment, change: impl FnOnce(&mut Watch) -> T) -> T {
    recording(None, moment, |watch| (change(watch), std::mem::take(&mut watch.spent))).0
}

/// Reads a small allocation for the layer, even if it is closed.
pub fn peek(address: u64, bytes: &mut [u8]) -> bool {
    read_bytes(address, bytes) || quietly(|watch| watch.areas.peek(address, bytes))
}

pub extern "C" fn before_fork() {
    if !is_out_of_reach() {
        own_work::during(|| HELD_IN_FORK.set(Some(lock())));
        IS_HELD.set(true);
    }
}

pub extern "C" fn after_fork_in_parent() {
    if own_work::during(|| HELD_IN_FORK.take().is_some()) {
        IS_HELD.set(false);
    }
}

/// The child has none of the work.
pub extern "C" fn after_fork_in_child() {
    faults::inherit();
    own_work::during(|| {
        let Some(mut watch) = HELD_IN_FORK.take() else { return };
        watch.areas.open_all();
        watch.areas.release_keys(&(0..u64::MAX));
        let allocations = std::mem::take(&mut watch.allocations);
        std::mem::forget(std::mem::replace(&mut *watch, Watch { allocations, ..Watch::default() }));
        IS_HELD.set(false);
    });
}
