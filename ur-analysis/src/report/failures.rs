//! The report's part on calls that failed.

use crate::check::troubles::{has_lost_device, is_troubled};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use ur_trace::args::Leaf;
use ur_trace::format::notes::Source;
use ur_trace::timeline::{AdapterMessage, CallView};

/// Calls to one function that failed in one way. The details are those of the first.
#[derive(Debug, Clone, Serialize)]
pub struct Failure {
    pub function: String,
    pub result: String,
    pub calls: u64,
    pub first_call: u64,
    #[serde(flatten)]
    pub said: AdapterMessage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    #[serde(skip)]
    is_probe: bool,
}

#[derive(Default)]
pub struct Failures {
    /// By function and result.
    all: FxHashMap<(usize, u32), Failure>,
    /// A build whose log the layer could not read without taking it from the program.
    lacks_log: Option<(usize, u32)>,
    /// A wait has failed or the device is lost, which is how a device reports a fault.
    pub has_fault: bool,
    /// One of the calls [is troubled](is_troubled).
    pub has_trouble: bool,
}

impl Failures {
    #[inline]
    pub fn see(&mut self, call: &CallView) {
        if call.failed() {
            self.add(call);
        } else if self.lacks_log.is_some() && call.declaration().is_query() {
            self.overhear(call);
        }
    }

    fn add(&mut self, call: &CallView) {
        let effects = &call.declaration().effects;
        self.has_fault |= effects.waits.is_some() || call.args().value(&effects.blocking) > Some(0);
        self.has_fault |= has_lost_device(call);
        self.has_trouble |= is_troubled(call);
        let key = (call.function, call.result.unwrap_or(0));
        let failure = self.all.entry(key).or_insert_with(|| Failure {
            function: call.name().into(),
            result: call.result_name().unwrap_or_default().into(),
            calls: 0,
            first_call: call.id,
            said: call.said.as_deref().cloned().unwrap_or_default(),
            source: call.source().cloned(),
            is_probe: call.is_probe(),
        });
        failure.calls += 1;
        if failure.calls == 1 && call.declaration().builds() && failure.said.build_log.is_none() {
            self.lacks_log = Some(key);
        }
    }

    fn overhear(&mut self, call: &CallView) {
        let mut is_log = false;
        call.args().visit(&mut |leaf: Leaf| match leaf {
            Leaf::Enum(queries, query) => {
                is_log = queries.constant(query).is_some_and(|constant| constant.name == "UR_PROGRAM_BUILD_INFO_LOG")
            }
            Leaf::Text { bytes, .. } if is_log => {
                if let Some(failure) = self.lacks_log.take().and_then(|key| self.all.get_mut(&key)) {
                    failure.said.build_log = Some(String::from_utf8_lossy(bytes).into());
                }
            }
            _ => {}
        });
    }

    /// The real failures, and the probes, each in the order that they first came.
    pub fn merge<'a>(parts: impl Iterator<Item = &'a Self>) -> (Vec<Failure>, Vec<Failure>) {
        let mut merged = BTreeMap::<_, Failure>::new();
        for failure in parts.flat_map(|part| part.all.values()) {
            let entry = merged.entry((&failure.function, &failure.result));
            entry.and_modify(|earlier| earlier.calls += failure.calls).or_insert_with(|| failure.clone());
        }
        let mut failures: Vec<_> = merged.into_values().collect();
        failures.sort_by_key(|failure| failure.first_call);
        failures.into_iter().partition(|failure| !failure.is_probe)
    }
}
