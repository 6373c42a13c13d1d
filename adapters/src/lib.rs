//! What the devices did. Each back end gets one source of activity, CUPTI, PTI or UR's own events, which starts when a
//! device of its kind is first used.
//!
//! The code that intercepts UR implements [`Host`], asks [`Hook::of`] once for each function, and makes the calls that
//! have a hook through [`Devices::around`]. Here a host that only keeps spans times a copy:
//!
//! ```
//! use std::sync::Mutex;
//! use ur_adapters::{Devices, Hook, Host, Options};
//! use ur_trace::format::notes::{Note, Object};
//! use ur_trace::format::spans::{Origin, Span};
//!
//! struct Spans(Mutex<Vec<Span>>);
//!
//! impl Host for Spans {
//!     fn record(&self, span: &Span) {
//!         self.0.lock().unwrap().push(span.clone());
//!     }
//!     fn object(&self, handle: u64) -> Option<Object> {
//!         Some(Object { handle, backend: Some("opencl".into()), ..Object::default() })
//!     }
//!     // The other methods do nothing.
//! #   fn is_recording(&self) -> bool { true }
//! #   fn note(&self, _: &Note) {}
//! #   fn name(&self, _: &str) -> u32 { 0 }
//! #   fn explain(&self, _: &'static str) {}
//! #   fn tell(&self, _: &str) {}
//! #   fn charge(&self, _: u64, _: u64) {}
//! #   fn show_more_calls(&self) {}
//! #   unsafe fn backend_of(&self, _: u64) -> Option<String> { Some("opencl".into()) }
//! #   unsafe fn call(&self, _: ur_abi::OwnCall, _: &[u64]) -> Option<u32> { None }
//! #   fn is_held_once(&self, _: u64) -> bool { true }
//! #   fn entry_point(&self, _: &str) -> ur_host::foreign::Address { std::ptr::null() }
//! #   fn driver_stream(&self) -> Option<ur_adapters::DriverStream> { None }
//! }
//!
//! static HOST: Spans = Spans(Mutex::new(Vec::new()));
//! let schema = Box::leak(Box::new(ur_abi::RELEASES.last().unwrap().schema()));
//! let devices = &*Box::leak(Box::new(Devices::new(&HOST, schema, Options::default())));
//! let call = |name, arguments: &mut [u64]| {
//!     let hook = Hook::of(schema, schema.function(name).unwrap()).unwrap();
//!     // SAFETY: the one pointer that is followed leads to a device. The closure stands for the real function.
//!     unsafe { devices.around(&hook, Origin::default(), arguments, &mut |_| 0) }
//! };
//!
//! let (device, context) = (1_u64, 2);
//! call("urContextCreate", &mut [1, &raw const device as u64, 0, 0]);
//! call("urUSMContextMemcpyExp", &mut [context, 0x2000, 0x1000, 64]);
//! assert!(matches!(&HOST.0.lock().unwrap()[..], [Span::Device(copy)] if copy.bytes == 64));
//! ```

mod buffers;
mod captures;
mod choice;
mod collector;
mod cuda;
mod cupti;
mod devices;
mod estimates;
mod events;
mod faults;
mod hook;
mod host;
mod library;
mod pti;
mod sampler;
mod source;

pub use captures::Captures;
pub use cupti::unrecorded;
pub use devices::Devices;
pub use hook::Hook;
pub use host::{DriverCall, DriverStream, Host, Options};
pub use pti::variable_for_pti;
