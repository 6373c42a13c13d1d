//! Explains a lost device and a failed allocation. A process that has had one is read again for that.

mod device_fault;
mod holdings;
mod nearby;
mod shortage;

pub use device_fault::DeviceFault;
pub use holdings::{Holding, MemoryInUse};
pub use nearby::Nearby;
pub use shortage::FailedAllocation;

use holdings::Owners;
use serde::Serialize;
use shortage::Shortages;
use std::convert::Infallible;
use ur_trace::timeline::CallView;
use ur_trace::{Event, Filter, Timeline};

/// Its fields are in the JSON of both `report` and `check`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Troubles {
    /// The first of each process.
    pub device_faults: Vec<DeviceFault>,
    pub failed_allocations: Vec<FailedAllocation>,
}

/// Whether a call's result says that its device is lost.
pub fn has_lost_device(call: &CallView) -> bool {
    call.failed() && call.result_name().is_some_and(|name| device_fault::RESULTS.contains(&&*name))
}

/// Whether [`Troubles::of`] has anything to say of this call.
#[inline]
pub fn is_troubled(call: &CallView) -> bool {
    call.failed() && (has_lost_device(call) || shortage::may_be_short(call))
}

impl Troubles {
    /// `timeline` is of one process. `has_call` says that one of its calls [is troubled](is_troubled), and `filter`
    /// chooses the calls that count.
    pub fn of(timeline: &Timeline, filter: &Filter, has_call: bool) -> Self {
        let (index, _) = timeline.processes().next().expect("it has one");
        let everything = Filter::default();
        let whole = Timeline::new(timeline.recording(), &everything).only(index);
        let mut fault = DeviceFault::noted(&whole);
        if fault.is_none() && !has_call {
            return Self::default();
        }
        let (mut owners, mut shortages) = (Owners::default(), Shortages::default());
        let Ok(_) = whole.for_each(|event| {
            if let Event::Call(call) = event {
                match &mut fault {
                    Some(fault) => fault.see(&call, &owners),
                    None if has_lost_device(&call) && filter.keeps(&call) => {
                        fault = Some(DeviceFault::returned_by(&call, &owners))
                    }
                    None => {}
                }
                if call.failed() && filter.keeps(&call) {
                    shortages.see(&call, &owners);
                }
                owners.see(&call);
            }
            Ok::<_, Infallible>(())
        });
        Self { device_faults: Vec::from_iter(fault), failed_allocations: shortages.listed }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.device_faults.extend(other.device_faults);
        self.failed_allocations.extend(other.failed_allocations);
        self
    }
}
