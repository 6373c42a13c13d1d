//! The instructions that the hot path needs and Rust does not offer, on x86-64.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::arch::{asm, global_asm};
use std::cell::Cell;

// A thread-local word at a fixed offset. Rust's own thread-locals cost a library a call into the dynamic linker, whose
// code and tables are often out of the cache.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl urscope_thread_word",
    ".hidden urscope_thread_word",
    ".type urscope_thread_word, @tls_object",
    "urscope_thread_word: .zero 8",
    ".popsection",
);

/// What this thread last gave to [`set_thread_word`], or null.
#[inline(always)]
pub fn thread_word() -> *const () {
    let word;
    // SAFETY: the word is this thread's.
    unsafe {
        asm!(
            "mov {0}, [rip + urscope_thread_word@gottpoff]",
            "mov {0}, fs:[{0}]",
            out(reg) word,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    word
}

/// # Safety
/// It is null, one of the marks of `own_work`, or the address of this thread's buffer.
#[inline(always)]
pub unsafe fn set_thread_word(word: *const ()) {
    // SAFETY: the word is this thread's.
    unsafe {
        asm!(
            "mov {0}, [rip + urscope_thread_word@gottpoff]",
            "mov fs:[{0}], {1}",
            out(reg) _,
            in(reg) word,
            options(nostack, preserves_flags),
        );
    }
}

/// Adds to a pointer, and returns what it was. It is one instruction, so a signal handler runs before it or after it.
/// Other threads may see it in two steps, which spares the cost of a lock.
#[inline(always)]
pub fn fetch_add(pointer: &Cell<*mut u8>, bytes: usize) -> *mut u8 {
    let mut value = std::ptr::without_provenance_mut(bytes);
    // SAFETY: a cell can be written.
    unsafe { asm!("xadd [{}], {}", in(reg) pointer.as_ptr(), inout(reg) value, options(nostack)) };
    value
}

#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

/// `tag == case`, hidden from the compiler so that it builds no jump table, which is slow when it is not in the cache.
#[inline(always)]
pub fn is(tag: u64, case: u64) -> bool {
    let mut difference = tag ^ case;
    // SAFETY: the block is empty.
    unsafe { asm!("/* {0} */", inout(reg) difference, options(pure, nomem, nostack, preserves_flags)) };
    difference == 0
}
