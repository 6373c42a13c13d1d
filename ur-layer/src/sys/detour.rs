//! Takes the calls to functions that no symbol of ours can shadow, by writing a jump over their first instructions.
//! Only the code in memory is changed.
//!
//! A debugger may later write a breakpoint wherever an instruction began, and the jump must survive that. So the low three
//! bytes of its distance are breakpoints already, and prefixes move its last byte to where no instruction began. Every
//! jump then has the same distance, and lands in a mirror image of the code, on a second jump to the function's gateway.

use super::readable::PAGE;
use anyhow::{Context, Result, ensure};
use iced_x86::{BlockEncoder, BlockEncoderOptions, Decoder, DecoderOptions, Instruction, InstructionBlock};
use std::{io, ops::Range, slice};
use ur_host::foreign::Address;

/// The length of a jump with a 32-bit distance.
const JUMP: usize = 5;
/// A function's bytes in the gateways: a jump to its target, then its displaced instructions and a jump back.
const GATEWAY: usize = 96;
const DISPLACED: usize = 16;
/// It chooses a segment, which changes neither a jump nor a breakpoint.
const PREFIX: u8 = 0x2e;
const MOST_PREFIXES: usize = 8;
/// `mov rbp, rsp`. A debugger that is given a function's name stops after it.
const SET_FRAME: [u8; 3] = [0x48, 0x89, 0xe5];

pub struct Function<'a> {
    pub name: &'a str,
    pub address: u64,
    /// As its file has it.
    pub code: &'a [u8],
    /// Where its calls are to go.
    pub target: Address,
}

struct Detour {
    name: String,
    address: u64,
    gateway: u64,
    /// To be written at its address.
    patch: Vec<u8>,
}

/// Functions that are ready to be diverted.
#[derive(Default)]
pub struct Detours {
    ready: Vec<Detour>,
    /// Each with its name and the reason.
    pub failed: Vec<(String, String)>,
}

fn jump(from: u64, to: u64) -> Result<[u8; JUMP]> {
    let [a, b, c, d] = i32::try_from(to.wrapping_sub(from + JUMP as u64) as i64)?.to_le_bytes();
    Ok([0xe9, a, b, c, d])
}

/// Maps new memory for a mirror image of these addresses, and returns its distance. It is below them if it can be, since
/// the heap of a program grows upwards from its end.
fn map_mirror(code: Range<u64>) -> Result<i32> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE;
    let is_taken = |&distance: &i32| {
        let Some(start) = code.start.checked_add_signed(distance.into()).filter(|&start| start >= 1 << 16) else {
            return false;
        };
        let (page, len) = (start / PAGE * PAGE, start % PAGE + code.end - code.start);
        // SAFETY: with that flag, nothing that is mapped is replaced.
        unsafe { libc::mmap(page as _, len as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == page as _ }
    };
    let mut distances = (-100..0).rev().chain((16..100).rev()).map(|high: i32| high << 24 | 0xcc_cccc);
    distances.find(is_taken).context("no memory near it is free")
}

/// # Safety
/// Nothing needs more access to these pages.
unsafe fn protect(bytes: Range<u64>, more: libc::c_int) -> Result<()> {
    let (start, access) = (bytes.start / PAGE * PAGE, libc::PROT_READ | libc::PROT_EXEC | more);
    // SAFETY: as for the caller.
    let done = unsafe { libc::mprotect(start as _, (bytes.end - start) as usize, access) } == 0;
    ensure!(done, "the system does not let code be changed: {}", io::Error::last_os_error());
    Ok(())
}

impl Function<'_> {
    fn instructions(&self) -> Vec<Instruction> {
        Decoder::with_ip(64, self.code, self.address, DecoderOptions::NONE).into_iter().collect()
    }

    /// The length of its jump, with the prefixes.
    fn patch_len(&self, all: &[Instruction]) -> Result<usize> {
        let offset = |address: u64| (address - self.address) as usize;
        let begins_at = |at: &usize| all.iter().take(*at + 1).any(|instruction| offset(instruction.ip()) == *at);
        let first_target =
            all.iter().map(Instruction::near_branch_target).filter(|&target| target >= self.address).min();
        ensure!(first_target.is_none_or(|target| offset(target) >= JUMP), "it jumps to its own start");
        let room = first_target.map_or(usize::MAX, offset).min(self.code.len());
        let lens = (JUMP..=room.min(JUMP + MOST_PREFIXES)).filter(|len| !begins_at(&(len - 1)));
        // A breakpoint in the distance does no harm, but is never hit.
        let usual = self.code.windows(3).take(JUMP + 1).position(|bytes| bytes == SET_FRAME).map(|at| at + 3);
        let hides_usual = |len: &usize| usual.is_some_and(|at| (len - 4..*len).contains(&at));
        lens.min_by_key(hides_usual).context("it is too short to take a jump")
    }

    /// The length of its jump, and the bytes of its gateway for that address.
    fn gateway(&self, at: u64) -> Result<(usize, Vec<u8>)> {
        let all = self.instructions();
        let patch_len = self.patch_len(&all)?;
        let is_overwritten = |instruction: &&Instruction| instruction.ip() < self.address + patch_len as u64;
        let mut displaced: Vec<_> = all.iter().take_while(is_overwritten).copied().collect();
        let len = displaced.iter().map(Instruction::len).sum::<usize>();
        ensure!(!displaced.iter().any(Instruction::is_invalid), "its first instructions cannot be read");
        // SAFETY: the function is loaded there.
        let loaded = unsafe { slice::from_raw_parts(self.address as *const u8, len) };
        ensure!(loaded == &self.code[..len], "it has a breakpoint, or its file has changed");

        displaced.push(Instruction::with_branch(iced_x86::Code::Jmp_rel32_64, self.address + len as u64)?);
        let block = InstructionBlock::new(&displaced, at + DISPLACED as u64);
        let moved = BlockEncoder::encode(64, block, BlockEncoderOptions::NONE)?.code_buffer;
        // `jmp [rip + 2]`, and the address that it reads.
        let bytes = [&[0xff, 0x25, 2, 0, 0, 0, 0, 0][..], &self.target.addr().to_le_bytes(), &moved].concat();
        ensure!(bytes.len() <= GATEWAY, "its first instructions cannot be moved");
        Ok((patch_len, bytes))
    }
}

impl Detours {
    /// Changes none of them yet.
    ///
    /// # Safety
    /// Each is a function that stays loaded at its address.
    pub unsafe fn prepare(functions: &[Function]) -> Self {
        let mut detours = Self::default();
        let mut fill = || {
            let addresses = || functions.iter().map(|function| function.address);
            let Some((first, last)) = addresses().min().zip(addresses().max()) else { return Ok(()) };
            // The gateways follow the last landing.
            let gateways = last + (2 * JUMP + MOST_PREFIXES) as u64;
            let end = gateways + (functions.len() * GATEWAY) as u64;
            let distance = map_mirror(first..end)?;
            let mirrored = |address: u64| address.wrapping_add_signed(distance.into());
            for (function, gateway) in functions.iter().zip((mirrored(gateways)..).step_by(GATEWAY)) {
                let (name, address) = (function.name.to_owned(), function.address);
                let made = match addresses().filter(|&other| other == address).count() {
                    1 => function.gateway(gateway),
                    _ => Err(anyhow::anyhow!("it shares its code with another")),
                };
                let Ok((len, bytes)) = made.inspect_err(|error| detours.failed.push((name.clone(), error.to_string())))
                else {
                    continue;
                };
                let (patched, landing) = (address..address + len as u64, mirrored(address + len as u64));
                // SAFETY: the mapping has room for both, and the next function's landing is at least a jump further on.
                // This also tries whether the function can be changed.
                unsafe {
                    bytes.as_ptr().copy_to_nonoverlapping(gateway as _, bytes.len());
                    (landing as *mut [u8; JUMP]).write(jump(landing, gateway)?);
                    protect(patched.clone(), libc::PROT_WRITE)?;
                    protect(patched, 0)?;
                }
                let patch = [&[PREFIX; MOST_PREFIXES][..len - JUMP], &[0xe9], &distance.to_le_bytes()].concat();
                detours.ready.push(Detour { name, address, gateway, patch });
            }
            // SAFETY: the mapping is ours, and is filled.
            unsafe { protect(mirrored(first)..mirrored(end), 0) }
        };
        match fill() {
            Ok(()) => detours,
            Err(error) => {
                let failed = functions.iter().map(|function| (function.name.into(), error.to_string())).collect();
                Self { ready: Vec::new(), failed }
            }
        }
    }

    /// What does the work of a function once it is diverted.
    pub fn original(&self, name: &str) -> Option<Address> {
        self.ready
            .iter()
            .find(|detour| detour.name == name)
            .map(|detour| (detour.gateway + DISPLACED as u64) as Address)
    }

    /// # Safety
    /// The targets are ready for calls, and no other thread is at the first bytes of these functions.
    pub unsafe fn divert(&self) -> Result<()> {
        for Detour { address, patch, .. } in &self.ready {
            let patched = *address..address + patch.len() as u64;
            // SAFETY: as for the caller. The pages stay executable, since threads may be running in them.
            unsafe {
                protect(patched.clone(), libc::PROT_WRITE)?;
                patch.as_ptr().copy_to_nonoverlapping(*address as _, patch.len());
                protect(patched, 0)?;
            }
        }
        Ok(())
    }
}
