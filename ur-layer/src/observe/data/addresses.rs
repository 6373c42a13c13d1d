//! Which allocation an address is in, and which words of some bytes are such addresses.

use std::{collections::BTreeMap, ops::Range};
use ur_trace::format::capture::{GUARD, Memory};

#[derive(Clone, Copy)]
struct Entry {
    memory: u32,
    address: u64,
    /// The last address that counts: one past the memory's end, or the end of its guard.
    last: u64,
    context: u64,
}

#[derive(Default)]
pub struct Addresses {
    by_start: BTreeMap<u64, Entry>,
    /// It holds every allocation that there has been.
    span: Range<u64>,
    /// How many there have been.
    pub epoch: u32,
}

/// Eight bytes that point into a memory.
pub struct Found {
    /// Where they are.
    pub offset: usize,
    pub memory: u32,
    /// Where they point, from the start of the memory.
    pub at: i64,
}

fn extent(memory: &Memory) -> (u64, u64) {
    let guard = if memory.guard.is_some() { GUARD } else { 0 };
    (memory.address - guard, memory.address.saturating_add(memory.size + guard))
}

impl Addresses {
    pub fn insert(&mut self, memory: &Memory, context: u64) {
        let (start, last) = extent(memory);
        self.by_start.insert(start, Entry { memory: memory.id, address: memory.address, last, context });
        let lowest = if self.span.is_empty() { start } else { self.span.start.min(start) };
        (self.span, self.epoch) = (lowest..self.span.end.max(last.saturating_add(1)), self.epoch + 1);
    }

    pub fn remove(&mut self, memory: &Memory) {
        if self.by_start.get(&extent(memory).0).is_some_and(|entry| entry.memory == memory.id) {
            self.by_start.remove(&extent(memory).0);
        }
    }

    /// The memories that were where this one is.
    pub fn under(&self, memory: &Memory) -> Vec<u32> {
        let (start, end) = extent(memory);
        self.by_start.range(..end).rev().take_while(|entry| entry.1.last > start).map(|entry| entry.1.memory).collect()
    }

    /// The memory, and the offset in it. With a context, only that one's memories count.
    pub fn find(&self, address: u64, context: Option<u64>) -> Option<(u32, i64)> {
        let (_, entry) = self.by_start.range(..=address).next_back()?;
        let is_inside = address <= entry.last && context.is_none_or(|own| own == entry.context);
        is_inside.then(|| (entry.memory, address.wrapping_sub(entry.address) as i64))
    }

    /// Looks at every offset that is a multiple of `step`. Also returns whether a later allocation could change that.
    pub fn search(&self, bytes: &[u8], step: usize, context: Option<u64>) -> (Vec<Found>, bool) {
        let (mut found, mut is_near, mut offset) = (Vec::new(), false, 0);
        let (lowest, width) = (self.span.start, self.span.end - self.span.start);
        while let Some(&word) = bytes.get(offset..).and_then(<[u8]>::first_chunk) {
            let address = u64::from_le_bytes(word);
            if address.wrapping_sub(lowest) < width {
                is_near = true;
                if let Some((memory, at)) = self.find(address, context) {
                    found.push(Found { offset, memory, at });
                    offset += 8 - step;
                }
            }
            offset += step;
        }
        (found, is_near)
    }
}
