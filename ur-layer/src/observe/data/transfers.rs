//! Our own reads and writes of the program's memory, and our own waits.

use crate::sys::readable::is_readable;
use crate::ur::{ERROR_UNKNOWN, own_calls, release::ReleaseInUse};
use std::ffi::CString;
use ur_abi::{OwnCall, Space};
use ur_host::foreign::invoke_long;
use ur_trace::format::capture::Memory;

/// UR's result, if that is not success.
pub type UrResult<T = ()> = Result<T, u32>;

pub fn at<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// Parameters after these get zero.
///
/// # Safety
/// The arguments are valid for the function.
pub unsafe fn call(name: &str, arguments: &[u64]) -> UrResult {
    // SAFETY: as for the caller.
    match ur_adapters::unrecorded(|| unsafe { invoke_long(ReleaseInUse::entry_point(name), arguments) }) {
        Some(0) => Ok(()),
        result => Err(result.unwrap_or(ERROR_UNKNOWN)),
    }
}

/// One memory, through one queue.
pub struct Access<'a> {
    pub queue: u64,
    pub memory: &'a Memory,
    /// The buffer, or the program of a device global.
    pub handle: u64,
}

impl Access<'_> {
    /// An offset in a guard may be below zero.
    pub unsafe fn read(&self, offset: i64, into: &mut [u8]) -> UrResult {
        let Self { queue, memory, handle } = *self;
        let (from, to, len) = (memory.address.wrapping_add_signed(offset), into.as_mut_ptr(), into.len() as u64);
        // SAFETY: the caller vouches for the memory, and each copy returns only when it has finished.
        unsafe {
            match (&memory.global, memory.space) {
                (Some((_, name)), _) => {
                    let name = CString::new(name.as_str()).unwrap_or_default();
                    let arguments = [queue, handle, at(name.as_ptr()), 1, len, offset as u64, at(to)];
                    call("urEnqueueDeviceGlobalVariableRead", &arguments)
                }
                (_, Space::Buffer) => call("urEnqueueMemBufferRead", &[queue, handle, 1, offset as u64, len, at(to)]),
                (_, Space::Unknown) if !is_readable(from, len) => Err(ERROR_UNKNOWN),
                (_, Space::Unknown | Space::Host) => {
                    to.copy_from(from as *const u8, into.len());
                    Ok(())
                }
                _ => call("urEnqueueUSMMemcpy", &[queue, 1, at(to), from, len]),
            }
        }
    }

    /// For USM alone.
    pub unsafe fn write(&self, offset: i64, bytes: &[u8]) -> UrResult {
        let to = self.memory.address.wrapping_add_signed(offset);
        // SAFETY: the caller vouches for the memory, and the copy returns only when it has finished.
        unsafe { call("urEnqueueUSMMemcpy", &[self.queue, 1, to, at(bytes.as_ptr()), bytes.len() as u64]) }
    }
}

/// Clears new memory, so that two runs start from the same bytes. It needs a queue, which an allocation does not name.
///
/// # Safety
/// The memory, the context and the device are alive.
pub unsafe fn zero(memory: &Memory, buffer: u64, context: u64, device: u64) -> UrResult {
    let (mut queue, pattern) = (0_u64, at(&0_u8));
    // SAFETY: as for the caller.
    unsafe {
        if memory.space == Space::Host {
            (memory.address as *mut u8).write_bytes(0, memory.size as usize);
            return Ok(());
        }
        call("urQueueCreate", &[context, device, 0, at(&raw mut queue)])?;
        let filled = match memory.space {
            Space::Buffer => call("urEnqueueMemBufferFill", &[queue, buffer, pattern, 1, 0, memory.size]),
            _ => call("urEnqueueUSMFill", &[queue, memory.address, 1, pattern, memory.size]),
        };
        own_calls::call(OwnCall::QueueFinish, &[queue]);
        call("urQueueRelease", &[queue]).and(filled)
    }
}
