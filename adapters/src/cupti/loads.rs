//! Tells when CUPTI may be flushed, if CUDA started before it. It then keeps its times on the device, whatever it is
//! told. CUDA loads a kernel's code behind the work that is running, and holds up every stream until it has. A flush
//! would wait too, with a lock that the program needs to make an event.

use crate::cuda::Driver;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use ur_host::foreign::guarded;

/// An event on a stream of ours that has no other work, recorded after a context's last load.
struct Probe {
    context: u64,
    stream: u64,
    event: u64,
    is_open: bool,
}

pub struct Loads {
    driver: Driver,
    in_progress: AtomicUsize,
    probes: Mutex<Vec<Probe>>,
}

impl Loads {
    pub fn new() -> Self {
        Self { driver: Driver::find(), in_progress: 0.into(), probes: Mutex::default() }
    }

    /// Runs a call that may load a kernel. The adapter leaves that kernel's context current.
    pub fn during(&self, call: impl FnOnce() -> u32) -> u32 {
        self.in_progress.fetch_add(1, SeqCst);
        let result = call();
        guarded(|| self.open_probe());
        self.in_progress.fetch_sub(1, SeqCst);
        result
    }

    fn open_probe(&self) -> Option<()> {
        let (context, mut probes) = (self.driver.current_context()?, self.probes.lock().unwrap());
        if !probes.iter().any(|probe| probe.context == context) {
            let (stream, event) = (self.driver.new_stream()?, self.driver.new_event()?);
            probes.push(Probe { context, stream, event, is_open: false });
        }
        let probe = probes.iter_mut().find(|probe| probe.context == context)?;
        // SAFETY: both are of the current context.
        probe.is_open = unsafe { self.driver.record(probe.event, probe.stream) };
        Some(())
    }

    pub fn have_ended(&self) -> bool {
        let ask = |probe: &mut Probe| {
            // SAFETY: the event is ours.
            probe.is_open = self.driver.relaxed(|| unsafe { self.driver.is_pending(probe.event) });
            probe.is_open
        };
        self.in_progress.load(SeqCst) == 0
            && !self.probes.lock().unwrap().iter_mut().any(|probe| probe.is_open && ask(probe))
    }

    /// The adapter is about to release its contexts.
    pub fn forget(&self) {
        for probe in self.probes.lock().unwrap().drain(..) {
            // SAFETY: their context is still alive.
            unsafe { self.driver.destroy([probe.event], probe.stream) };
        }
    }
}
