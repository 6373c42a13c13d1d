//! The program's USM. Host and shared allocations get pages of their own, inside larger allocations.

use super::area::{Key, Kind};
use super::pages::{pages_around, pages_within};
use crate::sys::readable::PAGE;
use std::{collections::BTreeMap, ops::Range};
use ur_abi::Space;

/// To protect one of these costs as much as to protect one small page.
const HUGE_PAGE: u64 = 2 << 20;
/// Arrays that all start at a huge page would fight for the same sets of the cache, so they start at so many places.
const COLOURS: u64 = 16;

#[derive(Clone)]
pub struct Allocation {
    pub bytes: Range<u64>,
    pub space: Space,
    /// What the adapter has returned, and the pages that hold nothing else.
    pub padded: Option<(u64, Range<u64>)>,
    /// MPI may use it at any time, even from another process.
    pub is_with_mpi: bool,
}

#[derive(Clone, Copy)]
pub struct Padding {
    /// The size to ask for.
    pub size: u64,
    unit: u64,
    offset: u64,
}

#[derive(Default)]
pub struct Allocations {
    all: BTreeMap<u64, Allocation>,
    count: u64,
}

impl Allocation {
    /// The area for these of its bytes, with its pages. `None` where the host cannot use them.
    pub fn area(&self, bytes: Range<u64>, is_written: bool) -> Option<(Key, Range<u64>)> {
        let bytes = bytes.start..bytes.end.min(self.bytes.end);
        let pages = match &self.padded {
            _ if self.is_with_mpi => 0..0,
            Some((_, own)) if bytes == self.bytes => own.clone(),
            Some(_) => pages_around(&bytes),
            None => pages_within(&bytes),
        };
        let key = Key { is_written, start: bytes.start, end: bytes.end, kind: Kind::Usm, buffer: None };
        (self.space != Space::Device).then_some((key, pages))
    }
}

impl Padding {
    /// Places an allocation of `size` bytes in the memory at `start`.
    pub fn apply(self, start: u64, size: u64, space: Space) -> Allocation {
        let first = start.next_multiple_of(self.unit);
        let (bytes, pages) =
            (first + self.offset..first + self.offset + size, (self.offset + size).next_multiple_of(self.unit));
        if self.unit == HUGE_PAGE {
            // SAFETY: it is only advice.
            unsafe { libc::madvise(first as _, pages as usize, libc::MADV_HUGEPAGE) };
        }
        Allocation { bytes, space, padded: Some((start, first..first + pages)), is_with_mpi: false }
    }
}

impl Allocations {
    pub fn padding(&mut self, size: u64, alignment: u64, wants_huge_pages: bool) -> Option<Padding> {
        self.count += 1;
        let is_huge = wants_huge_pages && size >= HUGE_PAGE / 2 && alignment <= PAGE;
        let (unit, offset) =
            if is_huge { (HUGE_PAGE, self.count % COLOURS * 3 * PAGE) } else { (alignment.max(PAGE), 0) };
        let size = size.checked_add(offset)?.checked_next_multiple_of(unit)?.checked_add(unit).filter(|_| size > 0)?;
        unit.is_power_of_two().then_some(Padding { size, unit, offset })
    }

    pub fn add(&mut self, new: Allocation) {
        // Those that ended with their context or their pool.
        while let Some((&start, _)) =
            self.all.range(..new.bytes.end).next_back().filter(|(_, old)| old.bytes.end > new.bytes.start)
        {
            self.all.remove(&start);
        }
        self.all.insert(new.bytes.start, new);
    }

    pub fn remove(&mut self, start: u64) -> Option<Allocation> {
        self.all.remove(&start)
    }

    pub fn holding(&mut self, address: u64) -> Option<&mut Allocation> {
        self.all.range_mut(..=address).next_back().map(|(_, own)| own).filter(|own| own.bytes.contains(&address))
    }

    /// The same for a kernel's pointer, which may be just outside, as for an array that counts from 1 or from its end.
    pub fn near(&self, address: u64) -> Option<&Allocation> {
        let before = self.all.range(..=address).next_back().map(|(_, own)| own).filter(|own| address <= own.bytes.end);
        before.or_else(|| self.all.range(address..=address.saturating_add(16)).next().map(|(_, own)| own))
    }
}
