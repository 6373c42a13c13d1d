//! Which object a handle stands for. An address that is reused is a new object.

use super::Call;
use crate::decode::Leaf;
use crate::names::printable;
use crate::recording::{Noted, Process, Subject};
use rustc_hash::FxHashMap;
use std::fmt;
use ur_abi::Ref;

/// What people call an object.
#[derive(Debug, Clone, Copy)]
pub struct ObjectName<'a> {
    pub kind: &'a str,
    pub handle: u64,
    /// Counts the objects of its kind in the process. `None` if its creation was not recorded.
    pub number: Option<u32>,
    pub noted: Option<&'a Noted>,
}

impl<'a> From<&'a Noted> for ObjectName<'a> {
    fn from(noted: &'a Noted) -> Self {
        let object = &noted.object;
        Self { kind: &object.kind, handle: object.handle, number: Some(object.number), noted: Some(noted) }
    }
}

/// `queue#1`, `kernel#2<axpy>`, or `event@0x55d1f0` for one that has no number.
impl fmt::Display for ObjectName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.number {
            Some(number) => write!(out, "{}#{number}", self.kind)?,
            None => write!(out, "{}@{:#x}", self.kind, self.handle)?,
        }
        match self.noted.filter(|_| self.kind == "kernel").and_then(Noted::name) {
            Some(name) => write!(out, "<{}>", printable(&name.short)),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Made {
    kind: usize,
    number: u32,
    backend: Option<usize>,
    /// It is an event that was made for later submissions to signal.
    is_reusable: bool,
}

#[derive(Debug)]
struct Address {
    now: Made,
    /// Calls are read in the order that they start, and another thread may release the old object during the call
    /// that returns the new one. So the old one stands until that call ends.
    before: Option<Made>,
    since: u64,
}

/// The short-lived objects of a process. The long-lived ones are in its notes.
#[derive(Debug, Default)]
pub struct Objects {
    addresses: FxHashMap<u64, Address>,
    /// By kind.
    counts: Vec<u32>,
}

impl Objects {
    pub(super) fn create(&mut self, process: &Process, call: &Call) {
        let (release, backend, since) = (&process.release, self.backend(process, call), call.end.unwrap_or(0));
        let effects = &release.schema.functions[call.function].effects;
        self.counts.resize(release.long_lived.len(), 0);
        call.args(release).visit_outputs(&mut |leaf: Leaf| {
            let Leaf::Handle(kind, handle) = leaf else { return };
            let is_reused = |address: &Address| address.now.is_reusable && address.now.kind == kind.index;
            if effects.reuses && self.addresses.get(&handle).is_some_and(is_reused) {
                return;
            }
            let count = &mut self.counts[kind.index];
            *count = count.wrapping_add(1);
            let now = Made { kind: kind.index, number: *count, backend, is_reusable: effects.signals.is_none() };
            let reuse = |old: &mut Address| *old = Address { now, before: Some(old.now), since };
            self.addresses.entry(handle).and_modify(reuse).or_insert(Address { now, before: None, since });
        });
    }

    fn made(&self, kind: &Ref, handle: u64, at: u64) -> Option<Made> {
        let address = self.addresses.get(&handle)?;
        if at >= address.since { Some(address.now) } else { address.before }.filter(|made| made.kind == kind.index)
    }

    pub(super) fn get<'a>(&self, process: &'a Process, kind: &'a Ref, handle: u64, at: u64) -> ObjectName<'a> {
        let unknown = ObjectName { kind: &kind.name, handle, number: None, noted: None };
        if process.release.long_lived[kind.index] {
            process.noted(handle, at).filter(|noted| noted.object.kind == kind.name).map_or(unknown, ObjectName::from)
        } else {
            ObjectName { number: self.made(kind, handle, at).map(|made| made.number), ..unknown }
        }
    }

    #[inline]
    pub(super) fn backend(&self, process: &Process, call: &Call) -> Option<usize> {
        match (process.release.roles[call.function].subject, process.backends.len()) {
            (Subject::None, _) | (_, 0) => None,
            (_, 1) => Some(0),
            (subject, _) => self.one_of_several(process, call, subject),
        }
    }

    fn one_of_several(&self, process: &Process, call: &Call, subject: Subject) -> Option<usize> {
        let args = call.args(&process.release);
        let of = |kind: &Ref, handle| match process.release.long_lived[kind.index] {
            true => process.noted(handle, call.start)?.backend,
            false => self.made(kind, handle, call.start)?.backend,
        };
        if let Subject::Word(word) = subject {
            return of(args.function.subject()?.ty.handle()?, args.word(word));
        }
        let mut backend = None;
        args.visit(&mut |leaf: Leaf| {
            if let (Leaf::Handle(kind, handle), None) = (leaf, backend) {
                backend = of(kind, handle);
            }
        });
        backend
    }
}
