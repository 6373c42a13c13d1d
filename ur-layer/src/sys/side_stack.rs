//! Stacks for signal handlers, since the one that a signal comes on may have little room.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

const SIZE: usize = 512 << 10;

static IDLE: [AtomicPtr<u8>; 16] = [const { AtomicPtr::new(null_mut()) }; 16];

extern "C" fn call(work: &mut &mut dyn FnMut()) {
    work();
}

fn take() -> Option<*mut u8> {
    IDLE.iter().map(|slot| slot.swap(null_mut(), AcqRel)).find(|stack| !stack.is_null()).or_else(|| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it maps new memory.
        let stack = unsafe { libc::mmap(null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        (stack != libc::MAP_FAILED).then_some(stack.cast())
    })
}

/// It takes no lock. A panic must not leave `work`.
pub fn run(mut work: &mut dyn FnMut()) {
    let Some(mut stack) = take() else { return work() };
    // SAFETY: no other thread has that stack, its top is aligned, and a call keeps r12.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp", "mov rsp, rsi", "call {call}", "mov rsp, r12",
            call = sym call, in("rdi") &raw mut work, in("rsi") stack.add(SIZE), out("r12") _, clobber_abi("C")
        );
    }
    for slot in &IDLE {
        stack = slot.swap(stack, AcqRel);
        if stack.is_null() {
            return;
        }
    }
    // SAFETY: it is ours, and idle. This is not the C library's function, which may be diverted.
    unsafe { libc::syscall(libc::SYS_munmap, stack, SIZE) };
}
