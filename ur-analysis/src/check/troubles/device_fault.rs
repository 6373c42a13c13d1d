//! A device that is lost, or a kernel that has used an address with no memory.

use super::holdings::{MemoryInUse, Owners};
use super::nearby::Nearby;
use crate::check::findings::Cited;
use crate::ending::{is_on_device, signal_of};
use serde::Serialize;
use ur_model::{Mark, Model};
use ur_trace::recording::Process;
use ur_trace::timeline::CallView;
use ur_trace::{Event, Timeline};

pub const RESULTS: [&str; 2] = ["UR_RESULT_ERROR_DEVICE_LOST", "UR_RESULT_ERROR_DEVICE_REQUIRES_RESET"];
/// A member or an element of what a null pointer points to is seldom further from it.
const NEAR_NULL: u64 = 1 << 20;

#[derive(Debug, Clone, Default, Serialize)]
pub struct DeviceFault {
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// The call that returned `result`, or else the last that began before the fault.
    #[serde(flatten)]
    pub at: Cited,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The line that the driver printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    pub allocations: Vec<Nearby>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryInUse>,
    #[serde(skip)]
    is_near_null: bool,
}

/// With `--watch`, when a kernel on a CPU device used the address that the process died of, and that address.
fn on_cpu_device(timeline: &Timeline, process: &Process) -> Option<(u64, Option<u64>)> {
    let fault = process.fault.filter(|fault| signal_of(timeline.recording(), process) == Some(fault.signal))?;
    let devices = process.objects.values().flatten().filter_map(|noted| noted.object.hardware);
    // Code that is in no file may also be the program's own, from a compiler that it runs.
    let is_compiled_kernel = fault.source == 0 && devices.into_iter().any(|device| !device.is_gpu);
    (is_compiled_kernel || is_on_device(process, fault.source)).then_some((fault.ticks, Some(fault.address?)))
}

impl DeviceFault {
    fn new(process: &Process, at: Mark) -> Self {
        Self { pid: process.start.pid, rank: process.start.rank, at: Cited::new(process, "", at), ..Self::default() }
    }

    /// The fault that a process's notes tell of. `whole` has every call of it.
    pub(super) fn noted(whole: &Timeline) -> Option<Self> {
        let (_, process) = whole.processes().next().expect("it has one");
        let printed = process.driver_fault.as_ref();
        let (ticks, address) =
            printed.map(|fault| (fault.ticks, fault.address())).or_else(|| on_cpu_device(whole, process))?;
        let (ns, mut model, mut last) = (process.clock.at(ticks), Model::new(process, whole.filter()), None);
        // An error only ends the reading early.
        _ = whole.for_each(|event| match event {
            Event::Call(call) if call.start > ns => Err(()),
            Event::Call(call) => {
                last = Some(model.see(&call, |_, facts| facts.mark));
                Ok(())
            }
            _ => Ok(()),
        });
        Some(Self {
            message: printed.map(|fault| fault.text.clone()),
            address: address.map(|address| format!("{address:#x}")),
            allocations: address.map(|address| Nearby::all(model.at(ns), address)).unwrap_or_default(),
            is_near_null: address.is_some_and(|address| address < NEAR_NULL),
            ..Self::new(process, last?)
        })
    }

    pub(super) fn returned_by(call: &CallView, owners: &Owners) -> Self {
        let (result, memory) = (call.result_name().map(String::from), owners.in_use(call));
        Self { result, memory, ..Self::new(call.process, Mark::new(call, true)) }
    }

    /// For every call of the process.
    pub(super) fn see(&mut self, call: &CallView, owners: &Owners) {
        if call.id == self.at.call {
            self.memory = owners.in_use(call);
        }
    }

    /// Such as `the device was lost: urQueueFinish returned UR_RESULT_ERROR_DEVICE_LOST`.
    pub fn headline(&self) -> String {
        match (&self.result, &self.message) {
            (Some(result), _) => format!("the device was lost: {} returned {result}", self.at.function),
            (_, Some(message)) => format!("the driver reported a fault: \"{}\"", message.trim_end_matches('.')),
            _ => "a kernel used an address that has no memory".into(),
        }
    }

    /// Where its address lies: a sentence for each allocation, with the history of that.
    pub fn places(&self) -> Vec<(String, &[Cited])> {
        let Some(address) = &self.address else { return Vec::new() };
        let subject = match self.message {
            Some(_) => format!("The page of the fault, {address}, is"),
            None => format!("The address {address} is"),
        };
        if self.allocations.is_empty() {
            let place = match self.is_near_null {
                true => "at or near null, as after an allocation that failed",
                false => "in or near no recorded allocation. It may be the host's own memory, or the driver's",
            };
            return vec![(format!("{subject} {place}"), &[])];
        }
        let subjects = [&*subject].into_iter().chain(std::iter::repeat("It is also"));
        let places = subjects.zip(&self.allocations);
        places.map(|(subject, nearby)| (format!("{subject} {}", nearby.phrase()), &nearby.history[..])).collect()
    }
}
