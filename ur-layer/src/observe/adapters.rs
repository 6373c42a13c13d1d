//! Follows the program's references to each adapter. One that has none left must not be called.

use crate::capture::call::{LiveCall, Observer};
use crate::sys::shield::guarded;
use crate::ur::inputs::handles;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use ur_abi::{Action, Function, Member};

pub const MAX_ADAPTERS: usize = 8;

/// Each adapter's handle, and the references to it.
pub struct Adapters([(AtomicU64, AtomicU32); MAX_ADAPTERS]);

impl Adapters {
    pub const fn new() -> Self {
        Self([const { (AtomicU64::new(0), AtomicU32::new(0)) }; _])
    }

    /// The place and the handle of each one that the program holds.
    pub fn held(&self) -> impl Iterator<Item = (usize, u64)> {
        let held = self.0.iter().enumerate().filter(|(_, (_, references))| references.load(Relaxed) > 0);
        held.map(|(at, (handle, _))| (at, handle.load(Relaxed)))
    }

    pub fn references(&self, adapter: u64) -> u32 {
        self.0.iter().filter(|(handle, _)| handle.load(Relaxed) == adapter).map(|(_, count)| count.load(Relaxed)).sum()
    }

    fn hold(&self, adapter: u64) {
        let known = self.0.iter().find(|(handle, _)| handle.load(Relaxed) == adapter);
        if let Some((handle, references)) = known.or(self.0.iter().find(|(_, count)| count.load(Relaxed) == 0)) {
            handle.store(adapter, Relaxed);
            references.fetch_add(1, Relaxed);
        }
    }

    fn count(&self, adapter: u64, change: i32) {
        for (_, references) in self.0.iter().filter(|(handle, _)| handle.load(Relaxed) == adapter) {
            _ = references.fetch_update(Relaxed, Relaxed, |count| count.checked_add_signed(change));
        }
    }
}

#[derive(Clone)]
enum Change {
    /// Each adapter in this output comes with a reference.
    Finds(&'static Function, &'static Member),
    /// The adapter in this word of the head gains or loses one.
    Counts(usize, i32),
    EndsAll,
}

#[derive(Clone)]
pub struct AdapterObserver {
    adapters: &'static Adapters,
    change: Change,
}

impl AdapterObserver {
    pub fn of(function: &'static Function, adapters: &'static Adapters) -> Option<Self> {
        let effects = &function.effects;
        let params = [&effects.finds, &effects.retains, &effects.releases];
        let change = match params
            .map(|param| param.as_ref().filter(|&param| function.kind_of(Some(param)) == Some("adapter")))
        {
            [Some(found), ..] => Change::Finds(function, &function.params[found.index]),
            [_, Some(retained), _] => Change::Counts(retained.offset, 1),
            [.., Some(released)] => Change::Counts(released.offset, -1),
            _ if effects.action == Some(Action::TearDown) => Change::EndsAll,
            _ => return None,
        };
        Some(Self { adapters, change })
    }
}

impl Observer for AdapterObserver {
    #[inline(never)]
    fn succeeded(&self, call: &LiveCall) {
        guarded(|| match self.change {
            Change::Finds(function, output) => {
                // SAFETY: the call has just succeeded.
                let found = unsafe { handles(function, output, call.head) };
                found.into_iter().filter(|&handle| handle != 0).for_each(|adapter| self.adapters.hold(adapter));
            }
            Change::Counts(word, change) => self.adapters.count(call.head[word], change),
            Change::EndsAll => self.adapters.0.iter().for_each(|(_, references)| references.store(0, Relaxed)),
        });
    }
}
