//! What each kernel that ran does with its pointers.

use crate::count;
use serde::Serialize;
use std::collections::BTreeMap;
use ur_trace::format::touches::{Given, Touches, Way};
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
}

/// By full name.
pub type KernelUses = BTreeMap<String, KernelUse>;

impl KernelUse {
    pub(super) fn new(name: &KernelName, touches: Option<&Touches>, launches: u64) -> Self {
        let pointers = touches.map(|touches| {
            let certain = touches.pointers.iter().zip(0..).filter(|(it, _)| it.is_certain);
            let mut all: Vec<_> = certain
                .map(|(it, at)| {
                    let has = |is: fn(Way) -> bool| touches.uses_of(at).any(|(_, it)| is(it.way));
                    let (reads, writes, atomic) = (has(Way::reads), has(Way::writes), has(Way::is_atomic));
                    PointerUse {
                        given: it.given.clone(),
                        reads,
                        writes,
                        atomic,
                        escapes: it.escapes,
                        element: it.element.clone(),
                    }
                })
                .collect();
            all.sort_by(|a, b| a.given.cmp(&b.given));
            all
        });
        Self { name: name.short.clone(), launches, pointers }
    }
}

pub(super) fn add(all: &mut KernelUses, (full, more): (String, KernelUse)) {
    match all.get_mut(&full) {
        Some(it) => (it.launches, it.pointers) = (it.launches + more.launches, it.pointers.take().and(more.pointers)),
        None => _ = all.insert(full, more),
    }
}

/// The note on those that could not be judged.
pub(super) fn limit(all: &KernelUses) -> Option<String> {
    let unknown: Vec<_> = all.values().filter(|it| it.pointers.is_none()).map(|it| it.name.as_str()).collect();
    let (names, more) = (unknown[..unknown.len().min(3)].join(", "), if unknown.len() > 3 { ", …" } else { "" });
    let (share, kernels) = (unknown.len(), count(all.len() as u64, "kernel"));
    (share > 0).then(|| {
        format!(
            "{share} of {kernels} could not be judged, for lack of SPIR-V or PTX that urscope can follow: {names}{more}"
        )
    })
}
