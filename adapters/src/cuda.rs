//! Our own calls to the CUDA driver that the program has loaded.

use crate::library;
use std::cell::Cell;
use ur_host::foreign::{Importer, invoke, is_named, loaded_paths};

pub const FILE: &str = "libcuda.so";
const ERROR_NOT_INITIALIZED: u32 = 3;
const ERROR_NOT_READY: u32 = 600;
const STREAM_NON_BLOCKING: u64 = 1;
const CAPTURE_MODE_RELAXED: u32 = 2;

#[derive(Clone, Copy)]
enum Function {
    CurrentContext,
    NewStream,
    IsCapturing,
    DestroyStream,
    NewEvent,
    Record,
    Query,
    Elapsed,
    DestroyEvent,
    SwapCaptureMode,
    RetainPrimary,
    ReleasePrimary,
    SetContext,
    Synchronize,
}

const NAMES: [&str; 14] = [
    "cuCtxGetCurrent",
    "cuStreamCreate",
    "cuStreamIsCapturing",
    "cuStreamDestroy_v2",
    "cuEventCreate",
    "cuEventRecord",
    "cuEventQuery",
    "cuEventElapsedTime",
    "cuEventDestroy_v2",
    "cuThreadExchangeStreamCaptureMode",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuCtxSetCurrent",
    "cuCtxSynchronize",
];

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// The loaded adapters that give work to this driver.
pub fn adapters() -> Vec<Importer> {
    if loaded_paths().iter().any(|path| is_named(path, FILE)) { Importer::all_of("cuLaunchKernel") } else { Vec::new() }
}

/// Whether the driver call that this thread is in is ours.
pub fn is_calling() -> bool {
    IS_CALLING.get()
}

/// What it makes belongs to the context that is current.
pub struct Driver([usize; NAMES.len()]);

impl Driver {
    /// With no driver, every call fails.
    pub fn find() -> Self {
        Self(NAMES.map(|name| library::as_linked(FILE, name).map_or(0, <*const ()>::expose_provenance)))
    }

    unsafe fn call(&self, function: Function, arguments: &[u64]) -> Option<u32> {
        IS_CALLING.set(true);
        // SAFETY: that is the driver's function, and the caller vouches for its arguments.
        let result = unsafe { invoke(std::ptr::with_exposed_provenance(self.0[function as usize]), arguments) };
        IS_CALLING.set(false);
        result
    }

    fn make(&self, function: Function, flags: u64) -> Option<u64> {
        let mut handle = 0_u64;
        // SAFETY: each function that makes a handle takes a place for it, and flags.
        (unsafe { self.call(function, &[&raw mut handle as u64, flags]) }? == 0 && handle != 0).then_some(handle)
    }

    pub fn has_started(&self) -> bool {
        let mut context = 0_u64;
        // SAFETY: it takes a place for the handle.
        unsafe { self.call(Function::CurrentContext, &[&raw mut context as u64]) }
            .is_some_and(|code| code != ERROR_NOT_INITIALIZED)
    }

    pub fn current_context(&self) -> Option<u64> {
        self.make(Function::CurrentContext, 0)
    }

    /// The context that UR's adapter holds for the device with this number.
    pub fn primary_context(&self, device: u64) -> Option<u64> {
        let context = self.make(Function::RetainPrimary, device)?;
        // SAFETY: the context has just been retained.
        unsafe { self.call(Function::ReleasePrimary, &[device]) }.map(|_| context)
    }

    /// Makes a context current, as the adapter does before a launch, and waits for all of its work.
    pub fn drain(&self, context: u64) -> bool {
        // SAFETY: the driver refuses a context that it does not know.
        unsafe {
            self.call(Function::SetContext, &[context]) == Some(0) && self.call(Function::Synchronize, &[]) == Some(0)
        }
    }

    /// One that waits for no other.
    pub fn new_stream(&self) -> Option<u64> {
        self.make(Function::NewStream, STREAM_NON_BLOCKING)
    }

    pub fn new_event(&self) -> Option<u64> {
        self.make(Function::NewEvent, 0)
    }

    /// # Safety
    /// The stream is alive.
    pub unsafe fn is_capturing(&self, stream: u64) -> bool {
        let mut status = 0_u32;
        // SAFETY: the caller vouches for the stream, and the status has room.
        (unsafe { self.call(Function::IsCapturing, &[stream, &raw mut status as u64]) }) != Some(0) || status != 0
    }

    /// # Safety
    /// Both are alive.
    pub unsafe fn record(&self, event: u64, stream: u64) -> bool {
        // SAFETY: as for the caller.
        unsafe { self.call(Function::Record, &[event, stream]) == Some(0) }
    }

    /// # Safety
    /// The event is alive.
    pub unsafe fn is_pending(&self, event: u64) -> bool {
        // SAFETY: as for the caller.
        unsafe { self.call(Function::Query, &[event]) == Some(ERROR_NOT_READY) }
    }

    /// # Safety
    /// Both events are alive.
    pub unsafe fn elapsed_ns(&self, from: u64, to: u64) -> Option<i64> {
        let mut ms = 0_f32;
        // SAFETY: the caller vouches for the events, and the time has room.
        let result = unsafe { self.call(Function::Elapsed, &[&raw mut ms as u64, from, to]) };
        (result? == 0).then(|| (f64::from(ms) * 1e6).round() as i64)
    }

    /// # Safety
    /// They are ours, and are not used again.
    pub unsafe fn destroy(&self, events: impl IntoIterator<Item = u64>, stream: u64) {
        // SAFETY: as for the caller.
        events.into_iter().for_each(|event| _ = unsafe { self.call(Function::DestroyEvent, &[event]) });
        // SAFETY: as for the caller.
        unsafe { self.call(Function::DestroyStream, &[stream]) };
    }

    /// Outside this, to ask about an event would spoil a graph that another thread is capturing.
    pub fn relaxed<T>(&self, ask: impl FnOnce() -> T) -> T {
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: it takes a mode, and leaves the one before in its place.
        unsafe { self.call(Function::SwapCaptureMode, &[&raw mut mode as u64]) };
        let answer = ask();
        // SAFETY: the same call puts that mode back.
        unsafe { self.call(Function::SwapCaptureMode, &[&raw mut mode as u64]) };
        answer
    }
}
