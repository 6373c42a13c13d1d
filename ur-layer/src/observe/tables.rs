//! `--tables`: records small pieces of memory from which kernels may take pointers, sizes and indices. Those are the
//! sources of small copies, and the small host and shared allocations that a kernel's arguments point to.

use crate::capture::{buffer::ThreadBuffer, call::LiveCall};
use crate::sys::{per_process::PerProcess, shield::guarded};
use crate::ur::inputs;
use std::{collections::BTreeMap, sync::Mutex};
use ur_abi::{Action, Function, Meaning, Space, Type, Work};
use ur_trace::args::Leaf;
use ur_trace::format::ops::{LARGEST_TABLE, blob};

/// By its start, the size of each small allocation that the host can read.
pub type Tables = Mutex<BTreeMap<u64, u64>>;

/// The numbers are words of the head.
#[derive(Clone)]
enum Role {
    Allocates { size: usize, result: usize },
    Frees(usize),
    Copies { source: usize, size: usize },
    GivesArguments,
}

#[derive(Clone)]
pub struct TableObserver {
    function: &'static Function,
    role: Role,
    tables: &'static PerProcess<Tables>,
}

/// The kernel reads it for us. So memory that has moved to a device, and would fault, is only left out.
fn record(address: u64, size: u64) {
    let mut bytes = address.to_le_bytes().to_vec();
    bytes.resize(8 + size as usize, 0);
    if super::watch::peek(address, &mut bytes[8..]) {
        ThreadBuffer::add_to_last(blob::TABLE, &bytes);
    }
}

impl Role {
    fn of(function: &Function) -> Option<Self> {
        let (effects, size) = (&function.effects, function.effects.size.as_ref().map(|size| size.offset));
        Some(match (function.allocates(), function.work()) {
            (Some(Space::Host | Space::Shared), _) if effects.rows.is_none() => {
                Self::Allocates { size: size?, result: effects.allocates.as_ref()?.offset }
            }
            _ if function.frees() => Self::Frees(effects.frees.as_ref()?.offset),
            _ if effects.action == Some(Action::SetArgument) => Self::GivesArguments,
            _ if effects.queue.is_none() => return None,
            (_, Some(Work::Kernel)) => Self::GivesArguments,
            (_, Some(Work::Copy)) => {
                let source = effects.reads.as_ref().filter(|source| source.pitch.is_none())?;
                let is_address = |param: &ur_abi::Ref| matches!(function.params[param.index].ty, Type::Address);
                (is_address(&source.at) && is_address(&effects.writes.as_ref()?.at)).then_some(())?;
                Self::Copies { source: source.at.offset, size: size? }
            }
            _ => return None,
        })
    }
}

impl TableObserver {
    pub fn of(function: &'static Function, tables: &'static PerProcess<Tables>) -> Option<Self> {
        Some(Self { function, role: Role::of(function)?, tables })
    }

    /// It must see every free, so that it never reads what has become the program's other memory.
    pub fn is_kept_in_pause(&self) -> bool {
        matches!(self.role, Role::Allocates { .. } | Role::Frees(_))
    }

    fn record_arguments(&self, head: &[u64]) {
        let mut words = Vec::new();
        // SAFETY: the call is in progress.
        unsafe {
            inputs::each(self.function, head, |_, meaning, leaf| match (meaning, leaf) {
                (Some(Meaning::Argument), Leaf::Address(address)) => words.push(address),
                (Some(Meaning::Argument), Leaf::Bytes(bytes)) => {
                    words.extend(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
                }
                _ => {}
            });
        }
        let tables = self.tables.get().lock().unwrap();
        let holding = |word: u64| tables.range(..=word).next_back().filter(|&(start, size)| word - start < *size);
        let found: BTreeMap<_, _> = words.into_iter().filter_map(holding).collect();
        found.into_iter().for_each(|(&start, &size)| record(start, size));
    }

    /// After the entry is recorded, and before the real call.
    pub fn before(&self, call: &LiveCall) {
        guarded(|| match self.role {
            Role::Frees(address) => _ = self.tables.get().lock().unwrap().remove(&call.head[address]),
            _ if !call.is_recorded => {}
            Role::Copies { source, size } if call.head[size] <= LARGEST_TABLE => {
                record(call.head[source], call.head[size])
            }
            Role::GivesArguments => self.record_arguments(call.head),
            _ => {}
        });
    }

    pub fn succeeded(&self, call: &LiveCall) {
        if let Role::Allocates { size, result } = self.role
            && call.head[size] <= LARGEST_TABLE
        {
            let start = || crate::sys::readable::read_word(call.head[result]);
            guarded(|| start().map(|start| self.tables.get().lock().unwrap().insert(start, call.head[size])));
        }
    }
}
