//! The program's calls that use memory with no instruction of its own: system calls, `free` and MPI.

use super::areas::PLAIN;
use super::record::Moment;
use super::state::{self, Watch};
use crate::sys::libc_hooks::{self, Hook, hook};
use crate::sys::readable::{read_bytes, read_word};
use crate::sys::{own_work, shield::guarded, unwind::StackFrame};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use ur_abi::Space;
use ur_host::foreign::{Address, Module};
use ur_trace::format::watch::{Deed, Unwatched};

/// No list that the kernel takes is longer.
const MOST_VECTORS: u64 = 1024;

/// The program has memory that may be closed. Until then, every hook only passes its call on.
pub static IS_NEEDED: AtomicBool = AtomicBool::new(false);
static IS_IN_CALL: OnceLock<fn() -> bool> = OnceLock::new();
/// The C library's own `malloc_usable_size`, since another allocator may shadow it.
static USABLE_SIZE: OnceLock<unsafe extern "C" fn(u64) -> u64> = OnceLock::new();

/// Where a function's arguments have its memory.
const BUFFER: u8 = 0;
const VECTORS: u8 = 1;
const MESSAGE: u8 = 2;
/// Any argument may be a pointer, or none.
const ANYWHERE: u8 = 3;

pub static HOOKS: &[&Hook] = &[
    hook!("read", lending::<BUFFER, true>),
    hook!("__read_nocancel", lending::<BUFFER, true>),
    hook!("pread64", lending::<BUFFER, true>),
    hook!("recv", lending::<BUFFER, true>),
    hook!("recvfrom", lending::<BUFFER, true>),
    hook!("readv", lending::<VECTORS, true>),
    hook!("preadv64", lending::<VECTORS, true>),
    hook!("preadv64v2", lending::<VECTORS, true>),
    hook!("recvmsg", lending::<MESSAGE, true>),
    hook!("write", lending::<BUFFER, false>),
    hook!("__write_nocancel", lending::<BUFFER, false>),
    hook!("pwrite64", lending::<BUFFER, false>),
    hook!("send", lending::<BUFFER, false>),
    hook!("sendto", lending::<BUFFER, false>),
    hook!("writev", lending::<VECTORS, false>),
    hook!("pwritev64", lending::<VECTORS, false>),
    hook!("pwritev64v2", lending::<VECTORS, false>),
    hook!("vmsplice", lending::<VECTORS, false>),
    hook!("sendmsg", lending::<MESSAGE, false>),
    hook!("getrandom", lending::<ANYWHERE, true>),
    hook!("ioctl", lending::<ANYWHERE, true>),
    hook!("syscall", lending::<ANYWHERE, true>),
    hook!("free", freeing::<true>),
    hook!("realloc", freeing::<true>),
    hook!("munmap", freeing::<false>),
    hook!("mremap", freeing::<false>),
];

pub fn prepare(is_in_call: fn() -> bool) {
    _ = IS_IN_CALL.set(is_in_call);
    // SAFETY: that is its signature.
    let found =
        Module::loaded(libc_hooks::LIBRARY.as_ref()).map(|library| unsafe { library.function("malloc_usable_size") });
    found.and_then(Result::ok).inspect(|&function| _ = USABLE_SIZE.set(function));
}

/// Runs `change`, for a call that the program makes now.
#[inline(always)]
fn seeing<T>(change: impl FnOnce(&mut Watch, bool) -> T) -> Option<T> {
    let frame = (IS_NEEDED.load(Relaxed) && !own_work::is_on() && !state::is_out_of_reach()).then(StackFrame::here)?;
    let is_hosts = IS_IN_CALL.get().is_some_and(|is_in_call| !is_in_call());
    guarded(|| state::recording(Some(frame), Moment::now(), |watch| change(watch, is_hosts)))
}

fn vectors(address: u64, count: u64) -> Vec<Range<u64>> {
    let mut pairs = vec![[0_u64; 2]; count.min(MOST_VECTORS) as usize];
    read_bytes(address, bytemuck::cast_slice_mut(&mut pairs));
    pairs.into_iter().map(|[start, len]| start..start.saturating_add(len)).collect()
}

/// It takes the memory back, also when the thread is cancelled in the call.
struct Loan(Vec<Range<u64>>);

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            guarded(|| state::quietly(|watch| self.0.iter().for_each(|bytes| watch.areas.take_back(bytes))));
        }
    }
}

unsafe fn lending<const FORM: u8, const WRITES: bool>(hook: &Hook, arguments: [u64; 7]) -> i64 {
    let [_, address, count, ..] = arguments;
    let lend = |watch: &mut Watch, is_hosts: bool| {
        let mut all = match FORM {
            BUFFER => Vec::from_iter(Some(address..address.saturating_add(count))),
            VECTORS => vectors(address, count & u64::from(u32::MAX)),
            MESSAGE => [16, 24]
                .map(|field| read_word(address.wrapping_add(field)))
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .map_or(Vec::new(), |list| vectors(list[0], list[1])),
            _ => arguments.iter().filter_map(|&word| Some(watch.allocations.holding(word)?.bytes.clone())).collect(),
        };
        all.retain(|bytes| !bytes.is_empty());
        for bytes in &all {
            match FORM {
                _ if !is_hosts => {}
                ANYWHERE => {}
                // It may fill less than its room.
                _ if WRITES => watch.areas.see(Deed::Write, &(bytes.start..bytes.start + 1)),
                _ => watch.areas.see(Deed::Read, bytes),
            }
            watch.areas.lend(bytes, WRITES);
        }
        Loan(all)
    };
    let _loan = seeing(lend);
    // SAFETY: these are the function's arguments.
    unsafe { hook.original(arguments) }
}

unsafe fn freeing<const IS_BLOCK: bool>(hook: &Hook, arguments: [u64; 7]) -> i64 {
    let [start, len, ..] = arguments;
    if PLAIN.load(Relaxed) > 0 && start != 0 {
        seeing(|watch, is_hosts| {
            // SAFETY: it is a block of that allocator.
            let len = if IS_BLOCK { USABLE_SIZE.get().map_or(1, |size| unsafe { size(start) }) } else { len };
            let bytes = start..start.saturating_add(len);
            if is_hosts {
                watch.areas.see(Deed::Free, &bytes);
            }
            watch.areas.forget(&bytes);
        });
    }
    // SAFETY: these are the function's arguments.
    unsafe { hook.original(arguments) }
}

/// What a function of MPI surely does to its first argument.
#[derive(Clone, Copy)]
pub struct MpiUse {
    pub writes: bool,
    /// The position of the argument that says how many elements it takes.
    pub count: usize,
}

/// `stack` is the address of the caller's arguments on the stack.
pub fn given_to_mpi(registers: &[u64; 6], stack: u64, used: Option<MpiUse>) {
    if !IS_NEEDED.load(Relaxed) || own_work::is_on() {
        return;
    }
    guarded(|| {
        let frame = read_word(stack - size_of::<Address>() as u64).map(|caller| StackFrame::new(caller, stack, 0));
        state::recording(frame, Moment::now(), |watch| {
            if let Some(MpiUse { writes, .. }) = used.filter(|used| registers[used.count] as i32 > 0) {
                watch.areas.see(
                    if writes { Deed::Write } else { Deed::Read },
                    &(registers[0]..registers[0].saturating_add(1)),
                );
            }
            for &word in registers {
                let Some(own) = watch.allocations.holding(word).filter(|own| own.space != Space::Device) else {
                    continue;
                };
                own.is_with_mpi = true;
                watch.areas.surrender(&own.bytes, Unwatched::Mpi);
            }
        })
    });
}
