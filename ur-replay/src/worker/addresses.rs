//! Puts memory at the addresses that it had in the program, for launches whose memory holds pointers.

use super::device::Device;
use anyhow::Result;
use std::{collections::BTreeMap, ops::Range};

/// A GPU's driver gives the address that is asked for only where that is a multiple of this.
pub const GPU_UNIT: u64 = 32 << 20;
/// Moved memory keeps its offset from a multiple of this, on which a kernel's way through it may depend.
pub const PAGE: u64 = 4096;

/// Something else in this process has the addresses.
#[derive(Debug)]
pub struct Occupied;

impl std::fmt::Display for Occupied {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("its addresses are in use")
    }
}

/// The end of each stretch that is mapped, by its start. None is given back alone, since neighbours share pages.
#[derive(Default)]
pub struct Mapped(BTreeMap<u64, u64>);

fn map(device: &Device, Range { start, end }: Range<u64>) -> Result<()> {
    let size = end - start;
    // SAFETY: neither way replaces a mapping.
    let got = unsafe {
        if device.is_cpu {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
            libc::mmap(start as _, size as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) as u64
        } else {
            device.make("urVirtualMemReserve", &[("pStart", start), ("size", size)])?
        }
    };
    anyhow::ensure!(got == start, Occupied);
    if !device.is_cpu {
        let access = ("flags", device.client.constant("UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE")?);
        // SAFETY: the addresses have just been reserved.
        unsafe {
            let physical = device.make("urPhysicalMemCreate", &[("size", size)])?;
            device.call("urVirtualMemMap", &[("pStart", start), ("size", size), ("hPhysicalMem", physical), access])?;
        }
    }
    Ok(())
}

impl Mapped {
    /// Gives all of it back. It is for a CPU device, whose stretches are the host's own mappings.
    pub fn clear(&mut self) {
        for (start, end) in std::mem::take(&mut self.0) {
            // SAFETY: `map` made the mapping, and no kernel is running.
            unsafe { libc::munmap(start as _, (end - start) as usize) };
        }
    }

    pub fn cover(&mut self, device: &Device, wanted: Range<u64>) -> Result<()> {
        let unit = if device.is_cpu { PAGE } else { GPU_UNIT };
        let (mut at, end) = (wanted.start / unit * unit, wanted.end.next_multiple_of(unit));
        while at < end {
            at = match self.0.range(..=at).next_back().filter(|range| *range.1 > at) {
                Some((_, &mapped_end)) => mapped_end,
                None => {
                    let gap_end = self.0.range(at..end).next().map_or(end, |range| *range.0);
                    map(device, at..gap_end)?;
                    self.0.insert(at, gap_end);
                    gap_end
                }
            };
        }
        Ok(())
    }
}
