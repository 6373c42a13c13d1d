//! The least that a tool built on XPTI, or on CUPTI, does.

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{c_char, c_void};
use std::{env, mem::ManuallyDrop, sync::OnceLock};

extern "C" fn ignore() {}

/// An XPTI subscriber of `ur.call` that does nothing.
pub fn subscribe_to_calls() -> Result<()> {
    // SAFETY: these are XPTI's signatures in every release, and the library is never closed.
    unsafe {
        let xpti = ManuallyDrop::new(Library::open(env::var_os("XPTI_FRAMEWORK_DISPATCHER"), RTLD_LAZY)?);
        xpti.get::<extern "C" fn(bool)>(b"xptiForceSetTraceEnabled")?(true);
        let stream = xpti.get::<extern "C" fn(*const c_char) -> u8>(b"xptiRegisterStream")?(c"ur.call".as_ptr());
        let register = xpti.get::<extern "C" fn(u8, u16, extern "C" fn()) -> i32>(b"xptiRegisterCallback")?;
        ensure!([28, 29].into_iter().all(|point| register(stream, point, ignore) == 0), "cannot subscribe to ur.call");
    }
    Ok(())
}

/// A CUPTI client that asks for records of kernels, copies and fills, and reads each one's kind. With
/// `callback`, it is also called in each launch, as one must be that ties records to calls.
pub fn take_cupti_records(callback: bool) -> Result<()> {
    type Lend = unsafe extern "C" fn(*mut *mut c_void, *mut usize, *mut usize);
    type Take = unsafe extern "C" fn(usize, u32, *mut c_void, usize, usize);
    type Next = unsafe extern "C" fn(*mut c_void, usize, &mut *const u32) -> u32;
    static NEXT: OnceLock<Next> = OnceLock::new();
    unsafe extern "C" fn lend(buffer: *mut *mut c_void, size: *mut usize, max_records: *mut usize) {
        // SAFETY: CUPTI passes places for the answers.
        unsafe { (*buffer, *size, *max_records) = (libc::malloc(1 << 20), 1 << 20, 0) };
    }
    unsafe extern "C" fn take(_context: usize, _stream: u32, buffer: *mut c_void, _size: usize, used: usize) {
        let mut record = std::ptr::null();
        // SAFETY: it came from `lend`, and CUPTI has filled that much of it.
        unsafe {
            while NEXT.get().is_some_and(|next| next(buffer, used, &mut record) == 0) {
                record.read_volatile();
            }
            libc::free(buffer);
        }
    }
    // SAFETY: these are CUPTI's signatures, and the library is never closed.
    unsafe {
        let open = |path| Library::open(Some(path), RTLD_LAZY).ok();
        let cupti =
            ManuallyDrop::new(ur_host::CUPTI.candidates(&[]).into_iter().find_map(open).context("found no CUPTI")?);
        _ = NEXT.set(*cupti.get(b"cuptiActivityGetNextRecord")?);
        let register = cupti.get::<extern "C" fn(Lend, Take) -> u32>(b"cuptiActivityRegisterCallbacks")?;
        let enable = cupti.get::<extern "C" fn(u32) -> u32>(b"cuptiActivityEnable")?;
        ensure!(register(lend, take) == 0 && [1, 2, 10].into_iter().all(|kind| enable(kind) == 0), "CUPTI refused");
        if callback {
            // The driver's domain, and `cuLaunchKernel` in it.
            let (mut subscriber, domain, launch) = (0, 1, 307);
            let subscribe = cupti.get::<extern "C" fn(&mut u64, extern "C" fn(), u64) -> u32>(b"cuptiSubscribe")?;
            let enable = cupti.get::<extern "C" fn(u32, u64, u32, u32) -> u32>(b"cuptiEnableCallback")?;
            ensure!(
                subscribe(&mut subscriber, ignore, 0) == 0 && enable(1, subscriber, domain, launch) == 0,
                "CUPTI refused"
            );
        }
    }
    Ok(())
}
