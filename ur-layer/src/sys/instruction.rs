//! A thread that a signal has stopped: what its next instruction does, and whether it stops again after that.

use super::{faults, libc_hooks, modules, readable, unwind::StackFrame};
use iced_x86::{Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use libc::{REG_EFL, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
use libc::{REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP, c_int, ucontext_t};
use std::{ops::Range, sync::OnceLock};
use ur_host::foreign::{Address, Module};

const TRAP_FLAG: i64 = 0x100;
const LONGEST: usize = 15;
/// In the order of their encodings.
const REGISTERS: [c_int; 16] = [
    REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11, REG_R12,
    REG_R13, REG_R14, REG_R15,
];

unsafe extern "C" {
    /// From the compiler's runtime library.
    fn _Unwind_FindEnclosingFunction(address: usize) -> usize;
}

/// Where the C library starts, and its `memmove` and `memcpy`.
static C_LIBRARY: OnceLock<Option<(usize, [usize; 2])>> = OnceLock::new();

pub struct Access {
    pub bytes: Range<u64>,
    pub writes: bool,
    pub is_atomic: bool,
    /// It loads a vector, or has a prefix that repeats it.
    pub is_wide: bool,
    pub is_repeated: bool,
}

/// Does what a signal handler could not.
pub fn prepare() {
    C_LIBRARY.get_or_init(|| {
        let library = Module::loaded(libc_hooks::LIBRARY.as_ref())?;
        let (moves, copies) = (library.symbol("memmove")?, library.symbol("memcpy")?);
        Some((modules::base(moves)?, [moves.addr(), copies.addr()]))
    });
    // The decoder builds its tables.
    _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
}

/// From now on this thread gets `SIGTRAP` after each instruction.
#[inline(always)]
pub fn step() {
    // SAFETY: it only sets that flag.
    unsafe { std::arch::asm!("pushfq", "or qword ptr [rsp], {flag}", "popfq", flag = const TRAP_FLAG) };
}

pub struct Stopped<'a>(pub &'a mut ucontext_t);

impl Stopped<'_> {
    fn get(&self, register: c_int) -> u64 {
        self.0.uc_mcontext.gregs[register as usize] as u64
    }

    pub fn pc(&self) -> u64 {
        self.get(REG_RIP)
    }

    pub fn sp(&self) -> u64 {
        self.get(REG_RSP)
    }

    /// Its address is one further on, as a return address is.
    pub fn frame(&self) -> StackFrame {
        StackFrame::new(self.pc() + 1, self.sp(), self.get(REG_RBP))
    }

    pub fn set_stepping(&mut self, is_on: bool) {
        let flags = &mut self.0.uc_mcontext.gregs[REG_EFL as usize];
        *flags = if is_on { *flags | TRAP_FLAG } else { *flags & !TRAP_FLAG };
    }

    pub fn is_stepping(&self) -> bool {
        self.get(REG_EFL) as i64 & TRAP_FLAG != 0
    }

    /// It must be able to run there.
    pub fn is_at_system_call(&self) -> bool {
        self.next().mnemonic() == Mnemonic::Syscall
    }

    pub fn blocks_traps(&self) -> bool {
        faults::word(&self.0.uc_sigmask) & faults::bit(libc::SIGTRAP) != 0
    }

    pub fn follows_system_call(&self) -> bool {
        let mut before = [0; 2];
        readable::read_bytes(self.pc().wrapping_sub(2), &mut before) && before == [0x0f, 0x05]
    }

    /// It allocates nothing.
    pub fn next(&self) -> Instruction {
        let (pc, mut code) = (self.pc(), [0; LONGEST]);
        let in_page = ((readable::PAGE - pc % readable::PAGE) as usize).min(LONGEST);
        // SAFETY: the thread is running in that page.
        code[..in_page].copy_from_slice(unsafe { std::slice::from_raw_parts(pc as *const u8, in_page) });
        if in_page < LONGEST {
            readable::read_bytes(pc + in_page as u64, &mut code[in_page..]);
        }
        Decoder::with_ip(64, &code, pc, DecoderOptions::NONE).decode()
    }

    /// Whether it is a system call that a thread must not step into: one that copies the flag, or blocks its signal.
    pub fn forbids_stepping(&self, next: &Instruction) -> bool {
        use libc::{SYS_clone, SYS_clone3, SYS_execve, SYS_execveat, SYS_exit, SYS_fork, SYS_vfork};
        let blocks_traps = || {
            let set = readable::read_word(self.get(REG_RSI)).filter(|_| self.get(REG_RDI) != libc::SIG_UNBLOCK as u64);
            set.is_some_and(|set| set & faults::bit(libc::SIGTRAP) != 0)
        };
        let number = self.get(REG_RAX) as i64;
        next.mnemonic() == Mnemonic::Syscall
            && ([SYS_clone, SYS_clone3, SYS_fork, SYS_vfork, SYS_execve, SYS_execveat, SYS_exit].contains(&number)
                || (number == libc::SYS_rt_sigprocmask && blocks_traps()))
    }

    fn value(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS => {
                let base;
                // SAFETY: a thread's block starts with its own address, and the handler runs on the same thread.
                unsafe { std::arch::asm!("mov {}, fs:0", out(reg) base, options(nostack, readonly, preserves_flags)) };
                Some(base)
            }
            _ if register.is_segment_register() => Some(0),
            _ => register.is_gpr().then(|| self.get(REGISTERS[register.full_register().number()])),
        }
    }

    /// A gather's and a scatter's are not known. Of a masked one, only the first byte is given.
    pub fn accesses(&self, next: &Instruction) -> Vec<Access> {
        let is_repeated = next.is_string_instruction() && next.has_rep_prefix();
        let is_copying =
            matches!(next.mnemonic(), Mnemonic::Movsb | Mnemonic::Movsq | Mnemonic::Stosb | Mnemonic::Stosq);
        let is_masked = next.op_mask() != Register::None;
        let mut factory = InstructionInfoFactory::new();
        let accesses = factory.info(next).used_memory().iter().filter_map(|used| {
            let start = used.virtual_address(0, |register, _, _| self.value(register))?;
            let size = match used.access() {
                OpAccess::None | OpAccess::NoMemAccess => return None,
                _ if is_repeated && is_copying => self.get(REG_RCX).saturating_mul(next.memory_size().size() as u64),
                _ if is_masked || matches!(next.mnemonic(), Mnemonic::Vmaskmovps | Mnemonic::Vmaskmovpd) => 1,
                _ if matches!(next.mnemonic(), Mnemonic::Vpmaskmovd | Mnemonic::Vpmaskmovq) => 1,
                _ => used.memory_size().size().max(1) as u64,
            };
            Some(Access {
                bytes: start..start.saturating_add(size),
                writes: !matches!(used.access(), OpAccess::Read | OpAccess::CondRead),
                is_atomic: next.has_lock_prefix() || next.mnemonic() == Mnemonic::Xchg,
                is_wide: size > 8 && !is_repeated,
                is_repeated,
            })
        });
        accesses.collect()
    }

    /// What the program has asked for of a wide read. The C library copies exactly, but its functions on strings read
    /// past their ends, so only a string's first byte is sure. It takes the dynamic linker's lock.
    pub fn meant(&self, access: Access) -> Option<Access> {
        let library = C_LIBRARY.get().copied().flatten().filter(|_| access.is_wide && !access.writes);
        let Some((_, copiers)) = library.filter(|&(base, _)| modules::base(self.pc() as Address) == Some(base)) else {
            return Some(access);
        };
        // SAFETY: a plain call.
        if copiers.contains(&unsafe { _Unwind_FindEnclosingFunction(self.pc() as usize + 1) }) {
            return Some(Access { is_wide: false, ..access });
        }
        let start = access.bytes.start;
        [self.get(REG_RDI), self.get(REG_RSI)].contains(&start).then_some(Access {
            bytes: start..start + 1,
            is_wide: false,
            ..access
        })
    }
}
