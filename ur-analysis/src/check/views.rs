//! The names that the program gave its allocations, as Kokkos does for its views.

use super::findings::Finding;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

#[derive(Default)]
pub struct Views {
    /// By the call that made the allocation.
    names: FxHashMap<u64, Rc<str>>,
    distinct: FxHashSet<Rc<str>>,
}

impl Views {
    pub fn add(&mut self, call: u64, name: &str) {
        let name = self.distinct.get(name).cloned().unwrap_or_else(|| name.into());
        self.distinct.insert(name.clone());
        self.names.insert(call, name);
    }

    /// Adds the name of each allocation that a finding cites.
    pub fn name_in(&self, finding: &mut Finding) {
        let mut names = Vec::new();
        for cited in [&mut finding.at].into_iter().chain(&mut finding.history) {
            cited.name = self.names.get(&cited.call).map(|name| name.to_string());
            let quoted = cited.name.as_ref().map(|name| format!("\"{name}\"")).filter(|name| !names.contains(name));
            names.extend(quoted);
        }
        if !names.is_empty() {
            finding.message = format!("in the view {}: {}", names.join(" and the view "), finding.message);
        }
    }
}
