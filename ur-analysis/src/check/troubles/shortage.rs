//! A call that failed for lack of memory.

use super::holdings::{MemoryInUse, Owners};
use crate::check::findings::Cited;
use rustc_hash::FxHashMap;
use serde::Serialize;
use ur_abi::Space;
use ur_model::Mark;
use ur_trace::export::text::size;
use ur_trace::timeline::CallView;

/// Of one process. A program that frees a cache and tries again may fail all the time.
const MOST_LISTED: usize = 10;
/// Each takes a look at every live allocation.
const MOST_CASES: usize = 1000;

/// The calls from one place that failed in one way. The details are those of the first.
#[derive(Debug, Clone, Serialize)]
pub struct FailedAllocation {
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub at: Cited,
    pub result: String,
    pub count: u64,
    /// These two are missing where the driver allocated for other work, as at a buffer's first use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Space>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The most that the device gives to one allocation, if this one asked for more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<u64>,
    pub memory: MemoryInUse,
}

fn says_no_memory(result: &str) -> bool {
    ["OUT_OF_DEVICE_MEMORY", "OUT_OF_HOST_MEMORY", "MEM_OBJECT_ALLOCATION_FAILURE"]
        .iter()
        .any(|end| result.ends_with(end))
}

/// For a call that has failed. The other results may have other causes, so the sizes decide.
pub fn may_be_short(call: &CallView) -> bool {
    let result = call.result_name().unwrap_or_default();
    call.declaration().allocates().is_some() || says_no_memory(&result) || result.ends_with("OUT_OF_RESOURCES")
}

/// What makes two failures alike.
#[derive(PartialEq, Eq, Hash)]
struct Case {
    function: usize,
    result: Option<u32>,
    origin: u32,
    /// It tells apart the calls that have no origin.
    bytes: Option<u64>,
}

#[derive(Default)]
pub struct Shortages {
    pub listed: Vec<FailedAllocation>,
    /// Each with its place in the list, if memory was its cause.
    seen: FxHashMap<Case, Option<usize>>,
}

impl Shortages {
    /// For a call that has failed.
    pub fn see(&mut self, call: &CallView, owners: &Owners) {
        let bytes = call.declaration().allocates().filter(|_| call.origin == 0).and(call.args().allocated_bytes());
        let case = Case { function: call.function, result: call.result, origin: call.origin, bytes };
        if let Some(place) = self.seen.get(&case) {
            place.inspect(|&place| self.listed[place].count += 1);
        } else if self.listed.len() < MOST_LISTED && self.seen.len() < MOST_CASES && may_be_short(call) {
            let failure = FailedAllocation::of(call, owners);
            self.seen.insert(case, failure.is_some().then_some(self.listed.len()));
            self.listed.extend(failure);
        }
    }
}

impl FailedAllocation {
    fn of(call: &CallView, owners: &Owners) -> Option<Self> {
        let (result, kind, memory) = (call.result_name()?, call.declaration().allocates(), owners.in_use(call)?);
        let bytes = kind.and_then(|_| call.args().allocated_bytes());
        let limit_bytes = memory.largest_allocation.filter(|&limit| bytes > Some(limit));
        let failure = Self {
            pid: call.process.start.pid,
            rank: call.process.start.rank,
            at: Cited::new(call.process, "", Mark::new(call, true)),
            result: result.into(),
            count: 1,
            kind,
            bytes,
            limit_bytes,
            memory,
        };
        let is_short = match bytes {
            _ if says_no_memory(&failure.result) => true,
            Some(_) => limit_bytes.is_some() || failure.cannot_fit() || failure.result.ends_with("OUT_OF_RESOURCES"),
            None => failure.memory.is_nearly_full,
        };
        (is_short && bytes != Some(0)).then_some(failure)
    }

    fn cannot_fit(&self) -> bool {
        let wanted = self.memory.held_bytes.saturating_add(self.bytes.unwrap_or(0));
        self.memory.device_bytes.is_some_and(|all| wanted > all)
    }

    /// Such as `an allocation of 2.0 GiB of device memory failed with UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY`.
    pub fn headline(&self) -> String {
        match self.bytes.zip(self.kind) {
            Some((bytes, kind)) => {
                format!("an allocation of {} of {} memory failed with {}", size(bytes), kind.name(), self.result)
            }
            None => format!("{} failed with {}", self.at.function, self.result),
        }
    }

    /// What the sizes say of its cause, beyond [`MemoryInUse::sentence`].
    pub fn cause(&self) -> Option<String> {
        let (memory, bytes) = (&self.memory, self.bytes?);
        Some(match (memory.device_bytes?, self.limit_bytes) {
            (all, _) if bytes > all => "That is more than the whole device has".into(),
            (_, Some(limit)) => format!("The device gives at most {} to one allocation", size(limit)),
            _ if self.cannot_fit() || memory.is_nearly_full || !memory.is_exact => return None,
            _ => "It would fit beside what UR gave this process, so other processes, libraries or the driver may hold the rest"
                .into(),
        })
    }
}
