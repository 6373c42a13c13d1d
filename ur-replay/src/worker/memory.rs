//! A captured memory, made again on the worker's device.

use super::addresses::{GPU_UNIT, Mapped, PAGE};
use super::device::Device;
use super::kernels::{Kernels, Source};
use crate::client::{at, usm_allocator};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::ffi::CString;
use ur_abi::Space;
use ur_trace::format::capture::{BLOCK, GUARD, Hash, Memory, Overrun, hash};

/// How many blocks are copied at a time.
const PIECE: usize = 16;

enum Home {
    /// With the address to free.
    Usm(u64),
    /// At its captured address.
    Fixed,
    Buffer,
    Global(u64, CString),
    /// The host's ordinary memory, which only copies use.
    Ordinary(#[expect(dead_code, reason = "it is used through its address")] Vec<u8>),
}

pub struct Placed {
    pub memory: Memory,
    /// Its address, or its buffer's handle.
    pub start: u64,
    home: Home,
    /// What it holds. Empty if that is not known.
    blocks: Vec<Hash>,
}

impl Placed {
    /// With `fixed`, USM is put at its captured address.
    pub fn new(device: &Device, memory: &Memory, kernels: &Kernels, fixed: Option<&mut Mapped>) -> Result<Self> {
        let (address, size) = (memory.address, memory.size);
        // SAFETY: these calls take only sizes and flags.
        let (start, home) = unsafe {
            match (&memory.global, memory.space, fixed) {
                (Some((program, name)), ..) => {
                    (0, Home::Global(kernels.program(*program)?, CString::new(name.as_str())?))
                }
                (_, Space::Buffer, _) => {
                    let flags = ("flags", device.client.constant("UR_MEM_FLAG_READ_WRITE")?);
                    (device.make("urMemBufferCreate", &[flags, ("size", size)])?, Home::Buffer)
                }
                (_, Space::Unknown, _) => {
                    let mut bytes = vec![0; size as usize];
                    (at(bytes.as_mut_ptr()), Home::Ordinary(bytes))
                }
                (.., Some(mapped)) => {
                    mapped.cover(device, address.saturating_sub(GUARD)..address + size + GUARD)?;
                    (address, Home::Fixed)
                }
                (_, space, None) => {
                    let raw = device.make(usm_allocator(space), &[("size", size + 2 * GUARD + PAGE)])?;
                    (raw + GUARD + address.wrapping_sub(raw + GUARD) % PAGE, Home::Usm(raw))
                }
            }
        };
        Ok(Self { memory: memory.clone(), start, home, blocks: Vec::new() })
    }

    pub fn free(self, device: &Device) {
        // SAFETY: no kernel is running. A failure only leaks it.
        _ = unsafe {
            match self.home {
                Home::Usm(raw) => device.call("urUSMFree", &[("pMem", raw)]),
                Home::Buffer => device.call("urMemRelease", &[("hMem", self.start)]),
                _ => Ok(()),
            }
        };
    }

    /// Copies `len` bytes between the host's memory and an offset in this one, which in a guard may be below zero.
    unsafe fn transfer(&self, device: &Device, offset: i64, host: u64, len: u64, is_write: bool) -> Result<()> {
        let (own, way) = (self.start.wrapping_add_signed(offset), if is_write { "Write" } else { "Read" });
        let common =
            [("blockingRead", 1), ("blockingWrite", 1), ("offset", offset as u64), ("pSrc", host), ("pDst", host)];
        let (from, to) = if is_write { (host, own) } else { (own, host) };
        // SAFETY: both sides have that many bytes, and each call returns only when it has finished.
        unsafe {
            match &self.home {
                Home::Buffer => device.call(
                    &format!("urEnqueueMemBuffer{way}"),
                    &[&common[..], &[("hBuffer", self.start), ("size", len)]].concat(),
                ),
                Home::Global(program, name) => {
                    let named = [("hProgram", *program), ("name", at(name.as_ptr())), ("count", len)];
                    device.call(&format!("urEnqueueDeviceGlobalVariable{way}"), &[&common[..], &named].concat())
                }
                Home::Usm(_) | Home::Fixed if !(device.is_cpu && matches!(self.home, Home::Fixed)) => {
                    // One copy cannot span two mappings.
                    let first = len.min(GPU_UNIT - own % GPU_UNIT);
                    device.call(
                        "urEnqueueUSMMemcpy",
                        &[("blocking", 1), ("pDst", to), ("pSrc", from), ("size", first)],
                    )?;
                    if first < len {
                        self.transfer(device, offset + first as i64, host + first, len - first, is_write)
                    } else {
                        Ok(())
                    }
                }
                _ => {
                    (to as *mut u8).copy_from(from as *const u8, len as usize);
                    Ok(())
                }
            }
        }
    }

    /// The bytes must lie within the memory or its guards, here and in [`Self::write`].
    pub fn read(&self, device: &Device, offset: i64, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        // SAFETY: the capture's reader has checked every place against its memory.
        unsafe { self.transfer(device, offset, at(bytes.as_mut_ptr()), len, false) }.map(|()| bytes)
    }

    pub fn write(&self, device: &Device, offset: i64, bytes: &[u8]) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe { self.transfer(device, offset, at(bytes.as_ptr()), bytes.len() as u64, true) }
    }

    /// Makes it hold these blocks, and fresh guards. Until [`Self::look`], what it holds is then not known.
    pub fn fill(&mut self, device: &Device, wanted: &[Hash], source: Source) -> Result<()> {
        let (held, mut last) = (std::mem::take(&mut self.blocks), None);
        for (first, hashes) in (0..).step_by(PIECE).zip(wanted.chunks(PIECE)) {
            if held.get(first..first + hashes.len()) == Some(hashes) {
                continue;
            }
            let mut piece = Vec::with_capacity(PIECE * BLOCK);
            for &hash in hashes {
                let bytes = last
                    .take()
                    .filter(|(last, _)| *last == hash)
                    .map_or_else(|| source(hash), |(_, bytes)| Ok(bytes))?;
                piece.extend_from_slice(&last.insert((hash, bytes)).1);
            }
            anyhow::ensure!(
                (first * BLOCK + piece.len()) as u64 <= self.memory.size,
                "its data does not fit its memory"
            );
            self.write(device, (first * BLOCK) as i64, &piece)?;
        }
        self.guards().try_for_each(|(start, pattern)| self.write(device, start, &[pattern; GUARD as usize]))
    }

    fn guards(&self) -> impl Iterator<Item = (i64, u8)> {
        self.memory.guards().filter(|_| matches!(self.home, Home::Usm(_) | Home::Fixed))
    }

    /// Returns its blocks and the changes in its guards. Blocks that are not as in `before` are added to `made`.
    pub fn look(
        &mut self,
        device: &Device,
        before: &[Hash],
        made: &mut FxHashMap<Hash, Vec<u8>>,
    ) -> Result<(Vec<Hash>, Vec<Overrun>)> {
        let (size, mut blocks, mut overruns) = (self.memory.size, Vec::new(), Vec::new());
        for start in (0..size).step_by(PIECE * BLOCK) {
            for bytes in self.read(device, start as i64, (size - start).min((PIECE * BLOCK) as u64))?.chunks(BLOCK) {
                let hash = hash(bytes);
                if before.get(blocks.len()) != Some(&hash) {
                    made.entry(hash).or_insert_with(|| bytes.into());
                }
                blocks.push(hash);
            }
        }
        for (start, _) in self.guards() {
            overruns.extend(self.memory.overrun(start, &self.read(device, start, GUARD)?));
        }
        self.blocks.clone_from(&blocks);
        Ok((blocks, overruns))
    }
}
