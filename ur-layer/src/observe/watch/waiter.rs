//! Waits for work with a limit. UR's waits have none, and the work may be waiting for the thread that gave it. So another
//! thread does the waiting. To poll would leave a CPU device without the waiting thread's help.

use super::{events::Held, obstacles};
use crate::sys::{own_work, signals};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::{thread, time::Duration};
use ur_host::monotonic_ns;

/// A GPU's work is polled for so long first, since most of it ends sooner than a thread wakes.
const POLLING_NS: u64 = 300_000;
/// A CPU device runs kernels on a thread that waits.
const STACK: usize = 64 << 20;

/// The event that the thread is to wait for, until it has ended.
static AWAITED: Mutex<Option<Arc<Held>>> = Mutex::new(None);
static CHANGE: Condvar = Condvar::new();

fn serve() {
    let _ours = own_work::begin();
    loop {
        let event = CHANGE.wait_while(AWAITED.lock().unwrap(), |awaited| awaited.is_none()).unwrap().clone();
        event.inspect(|event| event.wait());
        let ended = AWAITED.lock().unwrap().take();
        CHANGE.notify_all();
        drop(ended);
    }
}

/// Whether the work has ended by this reading of the clock.
pub fn ends_by(event: &Arc<Held>, deadline_ns: u64) -> bool {
    static HAS_THREAD: OnceLock<bool> = OnceLock::new();
    let spawn = || thread::Builder::new().name("urscope".into()).stack_size(STACK).spawn(serve).is_ok();
    let has_thread = || *HAS_THREAD.get_or_init(|| signals::holding_back(signals::deferrable(), |_| spawn()));
    let polls_until = if obstacles::has_gpu() { monotonic_ns() + POLLING_NS } else { 0 };
    while !event.has_ended() {
        let now = monotonic_ns();
        if now >= deadline_ns {
            return false;
        }
        if now >= polls_until && has_thread() {
            let mut awaited = AWAITED.lock().unwrap();
            awaited.get_or_insert_with(|| event.clone());
            CHANGE.notify_all();
            drop(
                CHANGE
                    .wait_timeout_while(awaited, Duration::from_nanos(deadline_ns - now), |awaited| awaited.is_some()),
            );
        }
    }
    true
}
