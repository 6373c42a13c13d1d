//! Takes the signals of faults before the program does. The program still sets its own actions, reads them back, and gets
//! every signal that is not ours as it would have.

use super::libc_hooks::{Hook, hook};
use super::{side_stack, signals};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, c_int, siginfo_t, ucontext_t};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{ffi::c_void, process, sync::OnceLock};

const TAKEN: [c_int; 6] = [SIGSEGV, SIGTRAP, SIGBUS, SIGFPE, SIGILL, SIGABRT];
/// No thread may block these, since the kernel would then kill it at our own fault.
pub const NEVER_BLOCKED: u64 = bit(SIGSEGV) | bit(SIGTRAP);

pub const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

/// Returns whether the signal was ours.
pub type Handler = fn(c_int, &siginfo_t, &mut ucontext_t) -> bool;

/// What the program has asked for.
struct Action {
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

static ACTIONS: [Action; TAKEN.len()] =
    [const { Action { handler: AtomicUsize::new(0), flags: AtomicI32::new(0), mask: AtomicU64::new(0) } }; TAKEN.len()];
static HANDLER: OnceLock<Handler> = OnceLock::new();
/// The child of `vfork` shares our memory, and not our actions.
static OWNER: AtomicU32 = AtomicU32::new(0);

static SIGACTION: &Hook = hook!("sigaction", sigaction);
pub static HOOKS: [&Hook; 3] = [SIGACTION, hook!("pthread_sigmask", set_mask), hook!("sigprocmask", set_mask)];

/// The signals up to 64, which are all that the kernel has.
pub fn word(set: &libc::sigset_t) -> u64 {
    // SAFETY: a set starts with that word.
    unsafe { std::ptr::from_ref(set).cast::<u64>().read() }
}

fn set_of(word: u64) -> libc::sigset_t {
    let mut words = [0_u64; 16];
    words[0] = word;
    // SAFETY: a set is so many words.
    unsafe { std::mem::transmute(words) }
}

/// With no hook in its way.
fn mask_thread(how: c_int, mask: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: both sets have eight bytes.
    unsafe {
        std::arch::asm!(
            "syscall", inout("rax") libc::SYS_rt_sigprocmask => _, in("rdi") how, in("rsi") &mask, in("rdx") &mut before,
            in("r10") 8, out("rcx") _, out("r11") _, options(nostack)
        );
    }
    before
}

pub fn blocked() -> u64 {
    mask_thread(libc::SIG_BLOCK, 0)
}

/// Returns the action before.
fn install(signal: c_int, handler: usize, flags: c_int) -> libc::sigaction {
    let sa_mask = *signals::deferrable().as_ref();
    let action = libc::sigaction { sa_sigaction: handler, sa_mask, sa_flags: flags, sa_restorer: None };
    let mut before = action;
    // SAFETY: signals are taken only once it is diverted.
    unsafe { SIGACTION.original([signal as u64, &raw const action as u64, &raw mut before as u64, 0, 0, 0, 0]) };
    before
}

impl Action {
    fn of(signal: c_int) -> Option<&'static Self> {
        Some(&ACTIONS[TAKEN.iter().position(|&taken| taken == signal)?])
    }

    fn get(&self) -> libc::sigaction {
        let (sa_sigaction, sa_mask) = (self.handler.load(Relaxed), set_of(self.mask.load(Relaxed)));
        libc::sigaction { sa_sigaction, sa_mask, sa_flags: self.flags.load(Relaxed), sa_restorer: None }
    }

    fn set(&self, signal: c_int, action: &libc::sigaction) {
        self.mask.store(word(&action.sa_mask), Relaxed);
        self.flags.store(action.sa_flags, Relaxed);
        self.handler.store(action.sa_sigaction, Relaxed);
        let kept = action.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART);
        install(signal, on_signal as *const () as usize, libc::SA_SIGINFO | kept);
    }
}

unsafe fn sigaction(hook: &Hook, mut arguments: [u64; 7]) -> i64 {
    let [signal, new, old, ..] = arguments;
    // SAFETY: these are the function's arguments.
    unsafe {
        let mut new = (new as *const libc::sigaction).as_ref().copied();
        if let Some(action) = Action::of(signal as c_int).filter(|_| OWNER.load(Relaxed) == process::id()) {
            (old as *mut libc::sigaction).as_mut().into_iter().for_each(|old| *old = action.get());
            new.inspect(|new| action.set(signal as c_int, new));
            return 0;
        }
        if let Some(new) = &mut new {
            new.sa_mask = set_of(word(&new.sa_mask) & !NEVER_BLOCKED);
            arguments[1] = &raw const *new as u64;
        }
        hook.original(arguments)
    }
}

unsafe fn set_mask(hook: &Hook, mut arguments: [u64; 7]) -> i64 {
    // SAFETY: these are the function's arguments.
    unsafe {
        let set = (arguments[1] as *const libc::sigset_t).as_ref().map(|set| set_of(word(set) & !NEVER_BLOCKED));
        if let Some(set) = set.as_ref().filter(|_| arguments[0] as c_int != libc::SIG_UNBLOCK) {
            arguments[1] = &raw const *set as u64;
        }
        hook.original(arguments)
    }
}

extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both.
    let (details, registers) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    let mut is_ours = false;
    side_stack::run(&mut || is_ours = HANDLER.get().is_some_and(|handler| handler(signal, details, registers)));
    let Some(action) = Action::of(signal).filter(|_| !is_ours) else { return };
    let (theirs, is_sent) = (action.get(), details.si_code <= 0);
    match theirs.sa_sigaction {
        libc::SIG_IGN if is_sent => {}
        libc::SIG_DFL | libc::SIG_IGN => {
            install(signal, libc::SIG_DFL, 0);
            // A fault comes again by itself. This one is blocked until we return.
            if is_sent || signal == SIGTRAP {
                // SAFETY: a plain call.
                unsafe { libc::raise(signal) };
            }
        }
        handler => {
            if theirs.sa_flags & libc::SA_RESETHAND != 0 {
                action.handler.store(libc::SIG_DFL, Relaxed);
            }
            let itself = if theirs.sa_flags & libc::SA_NODEFER == 0 { bit(signal) } else { 0 };
            mask_thread(
                libc::SIG_SETMASK,
                word(&registers.uc_sigmask) | word(&theirs.sa_mask) & !NEVER_BLOCKED | itself,
            );
            type WithInfo = extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
            // SAFETY: the kernel passes all three to either kind of handler.
            unsafe { std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context) };
        }
    }
}

/// To be called in the child of a fork.
pub fn inherit() {
    OWNER.store(process::id(), Relaxed);
}

/// # Safety
/// [`HOOKS`] have been diverted.
pub unsafe fn take_over(handler: Handler) {
    _ = HANDLER.set(handler);
    inherit();
    for (signal, action) in TAKEN.into_iter().zip(&ACTIONS) {
        action.set(signal, &install(signal, libc::SIG_DFL, 0));
    }
    mask_thread(libc::SIG_UNBLOCK, NEVER_BLOCKED);
}
