//! The program's allocations, buffers and device globals, and what was last seen in each.

use super::{addresses::Addresses, scan::Scan};
use rustc_hash::FxHashMap;
use ur_abi::Space;
use ur_trace::format::capture::{Memory, MemoryOffset, Nans};
use ur_trace::format::spans::Origin;

const REMEMBERED_WRITES: usize = 64;

#[derive(Default)]
pub struct Tracked {
    pub memory: Memory,
    pub context: u64,
    /// The buffer, or the program of a device global.
    pub handle: u64,
    /// How far the address that the program got is from the one that the adapter gave.
    pub shift: u64,
    /// A step has described it.
    pub is_announced: bool,
    /// Empty until it is first seen.
    pub blocks: Vec<Scan>,
    /// The copies and fills that have written NaNs to it since it was last seen.
    pub nan_writes: Vec<(Nans, Origin)>,
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub memory: u32,
    /// For a sub-buffer, its offset and size.
    pub part: Option<(u64, u64)>,
    references: u32,
}

/// One end of a copy, as its call gives it.
#[derive(Clone, Copy)]
pub struct Side {
    /// An address, or a buffer's handle.
    pub at: u64,
    pub is_buffer: bool,
    pub offset: u64,
}

#[derive(Default)]
pub struct Memories {
    pub all: FxHashMap<u32, Tracked>,
    pub addresses: Addresses,
    /// By handle.
    pub buffers: FxHashMap<u64, Buffer>,
    /// By the id of the program, and the name.
    pub globals: FxHashMap<(u32, String), u32>,
    /// The host's ordinary memory that graphs copy.
    pub ordinary: Addresses,
    /// Those that a step has described, and that have gone since the last launch.
    pub freed: Vec<u32>,
    last_id: u32,
}

impl Memories {
    pub fn next_id(&self) -> u32 {
        self.last_id + 1
    }

    /// Gives it the next id.
    pub fn add(&mut self, mut tracked: Tracked) -> u32 {
        self.last_id += 1;
        tracked.memory.id = self.last_id;
        let memory = &tracked.memory;
        match (&memory.global, memory.space) {
            (Some(key), _) => _ = self.globals.insert(key.clone(), memory.id),
            (_, Space::Buffer) => {
                _ = self.buffers.insert(tracked.handle, Buffer { memory: memory.id, part: None, references: 1 })
            }
            (_, Space::Unknown) => self.ordinary.insert(memory, 0),
            _ => {
                // Those ended with their context.
                self.addresses.under(memory).into_iter().for_each(|old| self.remove(old));
                self.addresses.insert(memory, tracked.context);
            }
        }
        self.all.insert(self.last_id, tracked);
        self.last_id
    }

    pub fn remove(&mut self, id: u32) {
        if let Some(tracked) = self.all.remove(&id) {
            self.addresses.remove(&tracked.memory);
            self.ordinary.remove(&tracked.memory);
            self.freed.extend(tracked.is_announced.then_some(id));
        }
    }

    /// For a context whose handle now belongs to a new one.
    pub fn remove_context(&mut self, context: u64) {
        let old: Vec<_> = self.all.iter().filter(|entry| entry.1.context == context).map(|entry| *entry.0).collect();
        old.into_iter().for_each(|id| self.remove(id));
    }

    /// The allocation that an address is in, or in whose guards it is.
    pub fn around(&self, address: u64) -> Option<&Tracked> {
        self.all.get(&self.addresses.find(address, None)?.0)
    }

    /// The USM that an address is in.
    pub fn usm_at(&self, address: u64) -> Option<&Tracked> {
        let is_inside = |memory: &Memory| address.wrapping_sub(memory.address) < memory.size;
        self.around(address).filter(|tracked| tracked.memory.space.is_usm() && is_inside(&tracked.memory))
    }

    pub fn partition(&mut self, parent: u64, handle: u64, offset: u64, size: u64) {
        match self.buffers.get(&parent).copied() {
            Some(Buffer { memory, part, .. }) => {
                let part = Some((part.map_or(0, |part| part.0) + offset, size));
                self.buffers.insert(handle, Buffer { memory, part, references: 1 })
            }
            None => self.buffers.remove(&handle),
        };
    }

    pub fn count_reference(&mut self, handle: u64, change: i32) {
        let Some(buffer) = self.buffers.get_mut(&handle) else { return };
        buffer.references = buffer.references.saturating_add_signed(change);
        if let Buffer { memory, part, references: 0 } = *buffer {
            self.buffers.remove(&handle);
            part.is_none().then(|| self.remove(memory));
        }
    }

    /// Where these bytes are, if they lie within an allocation or a buffer.
    pub fn place(&self, side: Side, size: u64) -> Option<MemoryOffset> {
        let (id, start) = match side.is_buffer {
            true => self.buffers.get(&side.at).map(|buffer| (buffer.memory, buffer.part.map_or(0, |part| part.0)))?,
            false => self.addresses.find(side.at, None).and_then(|(id, at)| Some((id, at.try_into().ok()?)))?,
        };
        let offset = start.checked_add(side.offset)?;
        (offset.checked_add(size)? <= self.all.get(&id)?.memory.size).then_some((id, offset))
    }

    /// `nans` are those in the bytes that were written.
    pub fn note_write(&mut self, to: Option<Side>, size: u64, nans: Nans, origin: Origin) -> Option<()> {
        let (id, offset) = self.place(to?, size).filter(|_| nans != Nans::default())?;
        let writes = &mut self.all.get_mut(&id)?.nan_writes;
        writes.drain(..writes.len().saturating_sub(REMEMBERED_WRITES - 1));
        writes.push((nans.map(|nan| Some(offset + nan?)), origin));
        Some(())
    }
}
