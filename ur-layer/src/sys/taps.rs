//! Stand-ins for functions of any signature. Each shows its caller's arguments to a listener, and jumps on with the
//! registers and the stack as they came.

use std::arch::naked_asm;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use ur_host::foreign::Address;

const MOST_TAPS: usize = 4096;
/// `lea r11, [rip]`, and a jump with a 32-bit distance.
const TAP_BYTES: usize = 12;

/// It gets the integers that are passed in registers, and the address of the arguments on the stack.
pub type Listener = fn(&[u64; 6], u64);

/// The function that each stands for, and its listener.
static TAPS: [OnceLock<(usize, Listener)>; MOST_TAPS] = [const { OnceLock::new() }; MOST_TAPS];
static TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Returns where the call is to go on. `inside` is an address in the tap that was called.
extern "C" fn listen(registers: &[u64; 6], stack: u64, inside: usize) -> usize {
    let position = (inside - (row as Address).addr()) / TAP_BYTES;
    let &(target, listener) = TAPS[position].wait();
    listener(registers, stack);
    target
}

/// The taps, and then what they share.
#[unsafe(naked)]
extern "C" fn row() {
    naked_asm!(
        ".rept {taps}",
        "lea r11, [rip]",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".endr",
        "2:",
        "sub rsp, 184",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx; mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "movups [rsp + 48], xmm0; movups [rsp + 64], xmm1; movups [rsp + 80], xmm2; movups [rsp + 96], xmm3",
        "movups [rsp + 112], xmm4; movups [rsp + 128], xmm5; movups [rsp + 144], xmm6; movups [rsp + 160], xmm7",
        "mov [rsp + 176], rax",
        "mov rdi, rsp; lea rsi, [rsp + 192]; mov rdx, r11",
        "call {listen}",
        "mov r11, rax",
        "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]; mov rcx, [rsp + 24]; mov r8, [rsp + 32]; mov r9, [rsp + 40]",
        "movups xmm0, [rsp + 48]; movups xmm1, [rsp + 64]; movups xmm2, [rsp + 80]; movups xmm3, [rsp + 96]",
        "movups xmm4, [rsp + 112]; movups xmm5, [rsp + 128]; movups xmm6, [rsp + 144]; movups xmm7, [rsp + 160]",
        "mov rax, [rsp + 176]",
        "add rsp, 184",
        "jmp r11",
        taps = const MOST_TAPS,
        listen = sym listen,
    )
}

/// What to call in place of `target`. `None` if all are taken.
pub fn tap(target: Address, listener: Listener) -> Option<Address> {
    let mut taken = TAPS.iter().take(TAKEN.load(Relaxed));
    let position = taken.position(|tap| tap.get().is_some_and(|tap| tap.0 == target.addr()));
    let position = position.unwrap_or_else(|| TAKEN.fetch_add(1, Relaxed));
    TAPS.get(position)?.get_or_init(|| (target.addr(), listener));
    Some((row as Address).wrapping_byte_add(position * TAP_BYTES))
}
