//! Takes the calls to functions that no symbol of ours can shadow, by writing a jump over their first instructions.
//! Only the code in memory is changed.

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

pub struct Function<'a> {
    pub name: &'a str,
    pub address: u64,
    /// As its file has it.
    pub code: &'a [u8],
    /// Where its calls are to go.
    pub target: Address,
}

/// Functions that are ready to be diverted.
#[derive(Default)]
pub struct Detours {
    /// Each with its name, its address and its gateway.
    ready: Vec<(String, u64, u64)>,
    /// Each with its name and the reason.
    pub failed: Vec<(String, String)>,
}

fn jump(from: u64, to: u64) -> Result<[u8; JUMP]> {
    let [a, b, c, d] = i32::try_from(to.wrapping_sub(from + JUMP as u64) as i64)?.to_le_bytes();
    Ok([0xe9, a, b, c, d])
}

/// New memory that a jump from `code` can reach. It is below, since the heap of a program grows upwards from its end.
fn map_near(code: u64, len: usize) -> Result<u64> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    let places = (1..1024).map_while(|step| (code / PAGE * PAGE).checked_sub(step << 20).filter(|&it| it >= 1 << 16));
    // SAFETY: with that flag, nothing that is mapped is replaced.
    let is_taken =
        |&at: &u64| unsafe { libc::mmap(at as _, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } == at as _;
    { places }.find(is_taken).context("no memory near it is free")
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
    /// The bytes of its gateway, for that address.
    fn gateway(&self, at: u64) -> Result<Vec<u8>> {
        let all: Vec<_> = Decoder::with_ip(64, self.code, self.address, DecoderOptions::NONE).into_iter().collect();
        let mut displaced: Vec<_> = all.iter().take_while(|it| it.ip() < self.address + JUMP as u64).copied().collect();
        let len = displaced.iter().map(Instruction::len).sum::<usize>();
        ensure!(len >= JUMP && !displaced.iter().any(Instruction::is_invalid), "it is too short to take a jump");
        // SAFETY: the function is loaded there.
        let loaded = unsafe { slice::from_raw_parts(self.address as *const u8, len) };
        ensure!(loaded == &self.code[..len], "it has a breakpoint, or its file has changed");
        let overwritten = self.address..self.address + JUMP as u64;
        ensure!(!all.iter().any(|it| overwritten.contains(&it.near_branch_target())), "it jumps to its own start");

        displaced.push(Instruction::with_branch(iced_x86::Code::Jmp_rel32_64, self.address + len as u64)?);
        let block = InstructionBlock::new(&displaced, at + DISPLACED as u64);
        let moved = BlockEncoder::encode(64, block, BlockEncoderOptions::NONE)?.code_buffer;
        // `jmp [rip + 2]`, and the address that it reads.
        let bytes = [&[0xff, 0x25, 2, 0, 0, 0, 0, 0][..], &self.target.addr().to_le_bytes(), &moved].concat();
        ensure!(bytes.len() <= GATEWAY && jump(self.address, at).is_ok(), "its first instructions cannot be moved");
        Ok(bytes)
    }
}

impl Detours {
    /// Changes none of them yet.
    ///
    /// # Safety
    /// Each is a function that stays loaded at its address.
    pub unsafe fn prepare(functions: &[Function]) -> Self {
        let len = functions.len() * GATEWAY;
        let mut detours = Self::default();
        let mut fill = || {
            let Some(first) = functions.iter().map(|it| it.address).min() else { return Ok(()) };
            let start = map_near(first, len)?;
            for (function, at) in functions.iter().zip((start..).step_by(GATEWAY)) {
                let is_shared = functions.iter().filter(|it| it.address == function.address).count() > 1;
                match if is_shared {
                    Err(anyhow::anyhow!("it shares its code with another"))
                } else {
                    function.gateway(at)
                } {
                    Ok(bytes) => {
                        // SAFETY: the mapping has room for it. This also tries whether the function can be changed.
                        unsafe {
                            bytes.as_ptr().copy_to_nonoverlapping(at as _, bytes.len());
                            protect(function.address..function.address + JUMP as u64, libc::PROT_WRITE)?;
                            protect(function.address..function.address + JUMP as u64, 0)?;
                        }
                        detours.ready.push((function.name.into(), function.address, at));
                    }
                    Err(error) => detours.failed.push((function.name.into(), error.to_string())),
                }
            }
            // SAFETY: the mapping is ours, and is filled.
            unsafe { protect(start..start + len as u64, 0) }
        };
        match fill() {
            Ok(()) => detours,
            Err(error) => {
                let failed = functions.iter().map(|it| (it.name.into(), error.to_string())).collect();
                Self { ready: Vec::new(), failed }
            }
        }
    }

    /// What does the work of a function once it is diverted.
    pub fn original(&self, name: &str) -> Option<Address> {
        self.ready.iter().find(|it| it.0 == name).map(|it| (it.2 + DISPLACED as u64) as Address)
    }

    /// # Safety
    /// The targets are ready for calls, and no other thread is at the first bytes of these functions.
    pub unsafe fn divert(&self) -> Result<()> {
        for &(_, address, gateway) in &self.ready {
            // SAFETY: as for the caller. The pages stay executable, since threads may be running in them.
            unsafe {
                protect(address..address + JUMP as u64, libc::PROT_WRITE)?;
                (address as *mut [u8; JUMP]).write(jump(address, gateway)?);
                protect(address..address + JUMP as u64, 0)?;
            }
        }
        Ok(())
    }
}
