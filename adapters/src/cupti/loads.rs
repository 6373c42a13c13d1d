//! Tells when CUPTI may be flushed. CUDA loads a kernel's code behind the work that is running, and holds up every
//! stream until it has. A flush would wait too, with a lock that the program needs to make an event.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{sync::Mutex, thread, time::Duration, time::Instant};
use ur_host::foreign::{Module, guarded};

const STREAM_NON_BLOCKING: u64 = 1;
const EVENT_DISABLE_TIMING: u64 = 2;
const CAPTURE_MODE_RELAXED: u32 = 2;
const ERROR_NOT_READY: u32 = 600;
/// On an idle device, a load takes less.
const PATIENCE: Duration = Duration::from_millis(1);

/// An event on a stream of ours that has no other work, recorded after a context's last load.
struct Probe {
    context: u64,
    stream: u64,
    event: u64,
    is_open: bool,
}

pub struct Loads {
    driver: Option<Module>,
    in_progress: AtomicUsize,
    probes: Mutex<Vec<Probe>>,
}

thread_local! {
    static IS_PROBING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the driver call that this thread is in is ours.
pub fn is_probing() -> bool {
    IS_PROBING.get()
}

impl Loads {
    pub fn new() -> Self {
        Self { driver: Module::loaded("libcuda.so.1".as_ref()), in_progress: 0.into(), probes: Mutex::default() }
    }

    /// # Safety
    /// The arguments are valid for the driver's function.
    unsafe fn call(&self, name: &str, arguments: &[u64]) -> Option<u32> {
        IS_PROBING.set(true);
        // SAFETY: as for the caller.
        let result = self.driver.as_ref().and_then(|driver| unsafe { driver.call(name, arguments) }.ok());
        IS_PROBING.set(false);
        result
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
        let make = |name, flags| {
            let mut handle = 0_u64;
            // SAFETY: each of these functions takes a place for a handle, and perhaps flags.
            (unsafe { self.call(name, &[&raw mut handle as u64, flags]) }? == 0 && handle != 0).then_some(handle)
        };
        let (context, mut probes) = (make("cuCtxGetCurrent", 0)?, self.probes.lock().unwrap());
        if !probes.iter().any(|it| it.context == context) {
            let stream = make("cuStreamCreate", STREAM_NON_BLOCKING)?;
            probes.push(Probe { context, stream, event: make("cuEventCreate", EVENT_DISABLE_TIMING)?, is_open: false });
        }
        let probe = probes.iter_mut().find(|it| it.context == context)?;
        // SAFETY: both are of the current context.
        probe.is_open = unsafe { self.call("cuEventRecord", &[probe.event, probe.stream]) } == Some(0);
        Some(())
    }

    /// For the collector's thread.
    pub fn have_ended(&self) -> bool {
        let ask = |probe: &mut Probe| {
            let mut mode = CAPTURE_MODE_RELAXED;
            // SAFETY: plain calls. Without the first, a query would spoil a graph that another thread is capturing.
            probe.is_open = unsafe {
                self.call("cuThreadExchangeStreamCaptureMode", &[&raw mut mode as u64]);
                self.call("cuEventQuery", &[probe.event]) == Some(ERROR_NOT_READY)
            };
            probe.is_open
        };
        let deadline = Instant::now() + PATIENCE;
        while self.in_progress.load(SeqCst) > 0
            || self.probes.lock().unwrap().iter_mut().any(|it| it.is_open && ask(it))
        {
            if Instant::now() > deadline {
                return false;
            }
            thread::sleep(PATIENCE / 20);
        }
        true
    }

    /// The adapter is about to release its contexts.
    pub fn forget(&self) {
        for probe in self.probes.lock().unwrap().drain(..) {
            // SAFETY: their context is still alive.
            unsafe {
                [self.call("cuEventDestroy_v2", &[probe.event]), self.call("cuStreamDestroy_v2", &[probe.stream])]
            };
        }
    }
}
