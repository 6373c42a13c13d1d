//! Which events a reader wants.

use super::CallView;
use crate::names::KernelName;
use crate::settings::{Globs, Ranks};

/// Ids and the names of objects do not depend on it.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// They match an event's own name, its kernel's, or that of the call that it came from.
    pub names: Globs,
    /// Events that overlap this window are kept.
    pub from_ns: u64,
    pub to_ns: Option<u64>,
    pub failed: bool,
    pub ranks: Ranks,
}

impl Filter {
    /// For readers that must see every call, and apply the rest of the filter themselves.
    pub fn ranks_alone(&self) -> Self {
        Self { ranks: self.ranks.clone(), ..Self::default() }
    }

    pub fn keeps(&self, call: &CallView) -> bool {
        let in_window = call.end.is_none_or(|end| end >= self.from_ns) && self.to_ns.is_none_or(|to| call.start <= to);
        let is_named = || self.keeps_name(call.name(), call.kernel());
        in_window && (!self.failed || call.failed()) && (self.names.keeps_all() || is_named())
    }

    pub(super) fn keeps_name(&self, function: &str, kernel: Option<&KernelName>) -> bool {
        let [short, numbered, stem, full] = KernelName::forms(kernel);
        self.names.keeps(&[function, short, numbered, stem, full])
    }

    /// How much it keeps of a run that ends at `end_ns`.
    pub fn window(&self, end_ns: u64) -> u64 {
        end_ns.min(self.to_ns.unwrap_or(u64::MAX)).saturating_sub(self.from_ns)
    }
}
