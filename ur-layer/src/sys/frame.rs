//! Takes a call whose signature is not known, and passes it on with every argument and its result as they were.

use super::readable::{PAGE, is_page_readable};
use std::{arch::naked_asm, cell::Cell};
use ur_abi::{MAX_HEAD, WordSource};
use ur_host::foreign::Address;

/// The registers that can hold arguments, and then those that can hold a result.
#[repr(C)]
pub struct SavedArguments {
    integers: [u64; 6],
    rax: u64,
    /// The caller's first argument on the stack, if it has any.
    stack: *mut u64,
    vectors: [[u64; 2]; 8],
    /// `rax` and `rdx`, then `xmm0` and `xmm1`.
    result: [u64; 6],
}

/// Defines a function that takes any arguments, with its slot in `r11`. It calls `$with(slot, &mut Frame)`, and returns
/// what the call that was [forwarded](Frame::forward) did.
macro_rules! take_any_call {
    ($name:ident, $with:path) => {
        #[unsafe(naked)]
        pub unsafe extern "C-unwind" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 248",
                ".cfi_adjust_cfa_offset 248",
                "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx",
                "mov [rsp + 32], r8; mov [rsp + 40], r9; mov [rsp + 48], rax",
                "lea rax, [rsp + 256]; mov [rsp + 56], rax",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "movups [rsp + 64 + 16 * \\n], xmm\\n",
                ".endr",
                "mov edi, r11d",
                "mov rsi, rsp",
                "call {with}",
                "mov rax, [rsp + 192]; mov rdx, [rsp + 200]; movups xmm0, [rsp + 208]; movups xmm1, [rsp + 224]",
                "add rsp, 248",
                ".cfi_adjust_cfa_offset -248",
                "ret",
                ".cfi_endproc",
                with = sym $with,
            )
        }
    };
}
pub(crate) use take_any_call;

const _: () = assert!(size_of::<SavedArguments>() == 240 && MAX_HEAD == 48);

/// Calls `function` with the frame's registers and a copy of `stack`, and keeps its result in the frame.
#[unsafe(naked)]
unsafe extern "C-unwind" fn call(function: Address, frame: *mut SavedArguments, stack: *const [u64; MAX_HEAD]) {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 392",
        ".cfi_adjust_cfa_offset 392",
        "mov [rsp + 384], rsi",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23",
        "movups xmm8, [rdx + 16 * \\n]; movups [rsp + 16 * \\n], xmm8",
        ".endr",
        "mov r11, rdi; mov r10, rsi",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups xmm\\n, [r10 + 64 + 16 * \\n]",
        ".endr",
        "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]; mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]; mov r9, [r10 + 40]; mov rax, [r10 + 48]",
        "call r11",
        "mov r10, [rsp + 384]",
        "mov [r10 + 192], rax; mov [r10 + 200], rdx; movups [r10 + 208], xmm0; movups [r10 + 224], xmm1",
        "add rsp, 392",
        ".cfi_adjust_cfa_offset -392",
        "ret",
        ".cfi_endproc",
    )
}

thread_local! {
    /// The last page above a caller's frame that was found to be there.
    static STACK_PAGE: Cell<u64> = const { Cell::new(0) };
}

// They take pointers, since the result is not set at first, and a callee may look into a frame that is in use.
impl SavedArguments {
    /// # Safety
    /// The frame is that of a call in progress, which has an argument in this place.
    #[inline(always)]
    pub unsafe fn word(frame: *mut Self, place: WordSource) -> *mut u64 {
        // SAFETY: as for the caller. A function owns its arguments on the stack.
        unsafe {
            match place {
                WordSource::Integer(at) => (&raw mut (*frame).integers).cast::<u64>().add(at),
                WordSource::Vector(at) => (&raw mut (*frame).vectors).cast::<u64>().add(2 * at),
                WordSource::Stack(at) => (*frame).stack.add(at),
            }
        }
    }

    /// Returns the result as a `ur_result_t`.
    ///
    /// # Safety
    /// The frame is that of a call in progress, which was meant for `function`.
    #[inline(always)]
    pub unsafe fn forward(frame: *mut Self, function: Address) -> u32 {
        // SAFETY: as for the caller. The words above its arguments are the caller's own, and are only read.
        unsafe {
            let stack = (*frame).stack;
            match stack.addr() as u64 % PAGE + 8 * MAX_HEAD as u64 {
                // The return address is in the same page.
                392..=PAGE => call(function, frame, stack.cast()),
                _ => Self::forward_across_pages(frame, function),
            }
            (*frame).result[0] as u32
        }
    }

    /// The stack of a coroutine may end right above its first frame.
    #[cold]
    unsafe fn forward_across_pages(frame: *mut Self, function: Address) {
        // SAFETY: as for the caller.
        unsafe {
            let stack = (*frame).stack;
            let next = (stack.addr() as u64).next_multiple_of(PAGE);
            if STACK_PAGE.get() == next || is_page_readable(next) {
                STACK_PAGE.set(next);
                return call(function, frame, stack.cast());
            }
            let mut copy = [0; MAX_HEAD];
            stack.copy_to_nonoverlapping(copy.as_mut_ptr(), (next as usize - stack.addr()) / 8);
            call(function, frame, &copy);
        }
    }

    /// # Safety
    /// The frame is that of a call that has been forwarded.
    pub unsafe fn set_result(frame: *mut Self, result: u32) {
        // SAFETY: as for the caller.
        unsafe { (&raw mut (*frame).result).cast::<u32>().write(result) };
    }
}
