//! What each kernel that ran does with its pointers.

use crate::count;
use serde::Serialize;
use std::collections::BTreeMap;
use ur_kernel::{Given, Kernel, Pointer, Way};
use ur_model::Doubt;
use ur_trace::names::KernelName;

#[derive(Debug, Serialize)]
pub struct PointerUse {
    #[serde(flatten)]
    pub given: Given,
    pub reads: bool,
    pub writes: bool,
    pub atomic: bool,
    pub escapes: bool,
    /// Such as `f32`.
    pub element: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct KernelUse {
    pub name: String,
    pub launches: u64,
    /// `None` if its code is not known.
    pub pointers: Option<Vec<PointerUse>>,
    /// Why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown_because: Option<String>,
    /// Why some of its launches were checked only in part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partly_because: Option<&'static str>,
}

/// By full name.
pub type KernelUses = BTreeMap<String, KernelUse>;

impl PointerUse {
    fn new(kernel: &Kernel, pointer: &Pointer) -> Option<Self> {
        Some(Self {
            given: kernel.given(pointer).filter(|_| pointer.is_certain)?,
            reads: pointer.has(Way::reads),
            writes: pointer.has(Way::writes),
            atomic: pointer.has(Way::is_atomic),
            escapes: pointer.escapes,
            element: pointer.element.clone(),
        })
    }
}

impl KernelUse {
    /// Without its code, it gets the reason.
    pub(super) fn new(name: &KernelName, code: Result<&Kernel, String>, launches: u64, doubt: Option<Doubt>) -> Self {
        let pointers = code.as_ref().ok().map(|kernel| {
            let mut all: Vec<_> =
                kernel.pointers().iter().filter_map(|pointer| PointerUse::new(kernel, pointer)).collect();
            all.sort_by(|left, right| left.given.cmp(&right.given));
            all
        });
        Self {
            name: name.short.clone(),
            launches,
            pointers,
            partly_because: doubt.filter(|_| code.is_ok()).map(Doubt::reason),
            unknown_because: code.err(),
        }
    }
}

pub(super) fn add(all: &mut KernelUses, (full, more): (String, KernelUse)) {
    match all.get_mut(&full) {
        Some(known) if known.pointers.is_none() => known.launches += more.launches,
        Some(known) => {
            *known = KernelUse {
                launches: known.launches + more.launches,
                partly_because: known.partly_because.or(more.partly_because),
                ..more
            }
        }
        None => _ = all.insert(full, more),
    }
}

/// The first few of some names.
pub(super) fn some(names: &[&str]) -> String {
    format!("{}{}", names[..names.len().min(3)].join(", "), if names.len() > 3 { ", …" } else { "" })
}

/// The notes on those that could not be judged, one for each reason.
pub(super) fn limit(all: &KernelUses) -> Vec<String> {
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    for kernel in all.values() {
        kernel.unknown_because.iter().for_each(|why| unknown.entry(why).or_default().push(kernel.name.as_str()));
    }
    let kernels = count(all.len() as u64, "kernel");
    let note = |(why, names): (_, Vec<_>)| {
        format!("{} of {kernels} could not be judged ({}): {why}", names.len(), some(&names))
    };
    unknown.into_iter().map(note).collect()
}
