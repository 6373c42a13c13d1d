//! A run's builds. With the compiler's cache warm, SYCL builds one binary where it would have compiled and linked several
//! modules, with the same options.

use super::step::Step;
use std::collections::{BTreeMap, BTreeSet};
use ur_abi::Meaning;
use ur_trace::{args::Leaf, names::printable, timeline::CallView};

#[derive(Default)]
pub struct Builds {
    /// By the text of a step.
    counts: BTreeMap<String, u64>,
    /// Each word of any build's options.
    options: BTreeSet<String>,
    /// How many programs were loaded as machine code.
    binaries: u64,
}

impl Builds {
    /// For a call that loads a program.
    pub fn load(&mut self, call: &CallView) {
        self.binaries +=
            u64::from(call.declaration().params.iter().any(|param| param.meaning == Some(Meaning::Binary)));
    }

    pub fn add(&mut self, call: &CallView, step: &Step) {
        *self.counts.entry(step.text()).or_default() += 1;
        call.args().meanings(|_, meaning, leaf| {
            if let (Some(Meaning::BuildOptions), Leaf::Text { bytes, .. }) = (meaning, leaf) {
                self.options.extend(String::from_utf8_lossy(bytes).split_whitespace().map(printable));
            }
        });
    }

    /// What can be compared with the other run, with its count.
    pub fn comparable(&self, other: &Self) -> BTreeMap<String, u64> {
        if self.binaries == other.binaries {
            return self.counts.clone();
        }
        self.options.iter().map(|option| (format!("a build with {option}"), 1)).collect()
    }
}
