//! What the device did, from each source. Most of these trace `devices.cpp`.

mod counters;
pub mod cuda;
mod events;
mod hip;
mod intel_gpu;
pub mod level_zero;
mod lifetimes;
mod lost;
mod native_cpu;
mod pocl;
mod sampled;
mod survival;
mod transfers;

use crate::support::*;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

/// Upstream's adapter for this back end, or `None` once it has said why the test is skipped.
fn upstream_adapter(backend: &str) -> Option<std::path::PathBuf> {
    let variable = format!("URSCOPE_TEST_{}_ADAPTER", backend.to_uppercase());
    let adapter = std::env::var_os(&variable).map(Into::into);
    if adapter.is_none() {
        skip_anywhere(&format!(
            "it needs a build of upstream's source: set {variable} to libur_adapter_{backend}.so.0"
        ));
    }
    adapter
}

/// A recording in which every launch has its span, tied to it.
pub struct Traced {
    pub calls: HashMap<u64, Value>,
    pub spans: Vec<Value>,
    pub driver: Vec<Value>,
    pub report: Value,
}

impl Traced {
    pub fn read(lab: &Lab, source: &str) -> Self {
        let (events, report) = (lab.events("rec"), lab.report());
        assert!(events.is_sorted_by_key(|event| number(&event["start_ns"])));
        let of = |kind: &str| events.iter().filter(|event| event["kind"] == kind).cloned().collect::<Vec<_>>();
        let calls = of("call").into_iter().map(|call| (number(&call["id"]), call)).collect();
        let traced = Self { calls, spans: of("device"), driver: of("driver"), report };
        let activity = &traced.report["device"];
        assert_eq!(
            json!([activity["sources"][0][1], activity["unmeasured"], activity["suspect"]]),
            json!([source, 0, {}]),
            "{activity}"
        );
        for span in &traced.spans {
            let call = traced.call(&span["call"]);
            assert!(number(&span["start_ns"]) > number(&call["start_ns"]) && duration(span) > 0, "{span} from {call}");
            // Its end is known to precede that of the wait that follows, give or take the alignment of the clocks.
            let waits = traced
                .calls
                .values()
                .filter(|other| other["name"] == "urQueueFinish" && other["args"]["hQueue"] == call["args"]["hQueue"]);
            let wait = waits
                .filter(|wait| number(&wait["start_ns"]) > number(&call["start_ns"]))
                .map(|wait| number(&wait["end_ns"]))
                .min();
            assert!(wait.is_none_or(|end| number(&span["end_ns"]) < end + 100_000), "{span} ends after {wait:?}");
        }
        traced
    }

    pub fn call(&self, id: &Value) -> &Value {
        &self.calls[&number(id)]
    }

    /// All but the graph.
    pub fn check_plain_work(&self) {
        self.check_work_with(20);
    }

    /// The same, where only so many of the 20 plain launches need to have been timed.
    pub fn check_work_with(&self, fewest: usize) {
        let mut threads = BTreeMap::<_, Vec<_>>::new();
        for span in named(&self.spans, "plain") {
            let call = self.call(&span["call"]);
            assert_eq!(call["kernel"], "plain");
            threads.entry((number(&call["tid"]), span["queue"].to_string())).or_default().push(number(&call["id"]));
        }
        let counts = Vec::from_iter(threads.values().map(Vec::len));
        assert!(counts.len() <= 2 && counts.iter().all(|&count| count <= 10), "{counts:?}");
        assert!(counts.iter().sum::<usize>() >= fewest, "{counts:?}");
        assert!(threads.values().all(|ids| ids.is_sorted_by(|a, b| a < b)), "{threads:?}");
        let transfers = self.spans.iter().filter(|span| span["type"] == "copy" || span["type"] == "fill");
        let transfers: Vec<_> = transfers
            .map(|transfer| json!([transfer["name"], transfer["bytes"], self.call(&transfer["call"])["name"]]))
            .collect();
        let expected = json!([
            ["copy host to device", 1 << 18, "urEnqueueUSMMemcpy"],
            ["fill", 4096, "urEnqueueUSMFill"],
            ["copy device to host", 8192, "urEnqueueUSMMemcpy"]
        ]);
        assert_eq!(json!(transfers), expected);
        assert_eq!(named(&self.spans, "known").len(), 1);
    }

    fn replays(&self) -> Vec<u64> {
        let mut replays: Vec<_> = self
            .calls
            .iter()
            .filter(|(_, call)| {
                call["name"] == "urEnqueueCommandBufferExp" || call["name"] == "urCommandBufferEnqueueExp"
            })
            .map(|(id, _)| *id)
            .collect();
        replays.sort();
        assert_eq!(replays.len(), 5);
        replays
    }

    /// Three kernels, five times over, each tied to its replay and to its append.
    pub fn check_nodes(&self) {
        let nodes = self.spans.iter().filter(|span| !span["appended_by"].is_null());
        let tied: Vec<_> =
            nodes.map(|node| json!([node["call"], node["name"], self.call(&node["appended_by"])["kernel"]])).collect();
        let expected = self
            .replays()
            .into_iter()
            .flat_map(|replay| ["first", "second", "third"].map(|name| json!([replay, name, name])));
        assert_eq!(tied, expected.collect::<Vec<_>>());
        assert_eq!(self.spans.len(), 24 + 15);
    }

    /// Returns the spans of the five replays.
    pub fn check_whole_graphs(&self) -> Vec<&Value> {
        let graphs: Vec<_> = self.spans.iter().filter(|span| span["type"] == "graph").collect();
        assert_eq!(graphs.iter().map(|graph| number(&graph["call"])).collect::<Vec<_>>(), self.replays());
        for graph in &graphs {
            assert_eq!(names(items(&graph["nodes"])), ["first", "second", "third"]);
            items(&graph["nodes"])
                .iter()
                .for_each(|node| assert_eq!(self.call(&node["appended_by"])["kernel"], node["name"]));
        }
        assert_eq!(self.spans.len() - named(&self.spans, "plain").len(), 4 + 5);
        graphs
    }

    /// Returns the driver calls of this name that launches made.
    pub fn check_driver(&self, name: &str) -> Vec<&Value> {
        let launches: Vec<_> = named(&self.driver, name)
            .into_iter()
            .filter(|call| self.call(&call["call"])["kernel"] == "plain")
            .collect();
        assert_eq!(launches.len(), 20);
        for inner in &launches {
            let outer = self.call(&inner["call"]);
            assert_eq!((&inner["tid"], &inner["result"]), (&outer["tid"], &json!(0)));
            assert!(
                number(&inner["start_ns"]) > number(&outer["start_ns"])
                    && number(&inner["end_ns"]) < number(&outer["end_ns"]) + 20_000
            );
        }
        launches
    }
}
