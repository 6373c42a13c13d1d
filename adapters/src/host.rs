//! What the sources need from the code that intercepts UR.

use std::ffi::c_char;
use ur_abi::OwnCall;
use ur_host::foreign::Address;
use ur_trace::format::notes::{Note, Object};
use ur_trace::{format::spans::Span, settings::DeviceSource};

/// What the user asked for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub source: DeviceSource,
    /// One span for each replay of a graph, and none for its nodes.
    pub whole_graphs: bool,
    /// A span for each driver call too.
    pub driver: bool,
    /// Driver calls go to the [`DriverStream`], and nothing is to be recorded.
    pub stream_only: bool,
    /// The layer waits after each launch.
    pub sync: bool,
    /// Hardware counters for each kernel.
    pub counters: bool,
    /// A span for each burst of pages that the driver moves.
    pub migrations: bool,
}

impl Options {
    /// Whether CUPTI and PTI are ruled out.
    pub(crate) fn wants_events(&self) -> bool {
        matches!(self.source, DeviceSource::Events | DeviceSource::Sampled)
    }
}

/// The entry or exit of a CUDA driver call.
pub struct DriverCall {
    /// CUPTI's id for the function.
    pub id: u32,
    pub name: *const c_char,
    /// CUPTI's `*_params` struct for the function.
    pub args: *const (),
    /// `None` at the entry.
    pub result: Option<*const u32>,
    pub context: *const (),
    /// The same at the entry and the exit.
    pub instance: u64,
}

pub type DriverStream = Box<dyn Fn(&DriverCall) + Send + Sync>;

/// Any thread may call any method, CUPTI's and PTI's own among them.
pub trait Host: Sync {
    /// Whether spans and notes have anywhere to go.
    fn is_recording(&self) -> bool;

    fn record(&self, span: &Span);

    fn note(&self, note: &Note);

    /// The id by which spans refer to a string.
    fn name(&self, text: &str) -> u32;

    /// Notes why some work has no span. The same reason may come many times.
    fn explain(&self, reason: &'static str);

    /// Says something to the user.
    fn tell(&self, text: &str);

    /// Takes the nanoseconds of our own work on this thread: inside the call that it is in, and outside any call.
    fn charge(&self, inside: u64, outside: u64);

    /// [`Devices::needs`](crate::Devices::needs) is true of more hooks from now on.
    fn show_more_calls(&self);

    /// What the recording knows of a long-lived object.
    fn object(&self, handle: u64) -> Option<Object>;

    /// Whether the program has no more than one reference to an adapter.
    fn is_held_once(&self, adapter: u64) -> bool;

    /// Such as `level_zero`. `None` if no source is to start for this device.
    ///
    /// # Safety
    /// The program is using the device.
    unsafe fn backend_of(&self, device: u64) -> Option<String>;

    /// Calls the adapter, unseen by UR's own layers. `None` if it lacks the function.
    ///
    /// # Safety
    /// The arguments are valid for the function.
    unsafe fn call(&self, function: OwnCall, arguments: &[u64]) -> Option<u32>;

    /// Where the program's own calls to a function go on to, or null. UR's layers may see what is called there.
    fn entry_point(&self, name: &str) -> Address;

    /// Where to send driver calls as they happen, if anywhere.
    fn driver_stream(&self) -> Option<DriverStream>;
}
