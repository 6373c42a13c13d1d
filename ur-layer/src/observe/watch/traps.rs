//! The faults at closed pages, the steps of a thread, and crashes.

use super::budget::{self, Allowance, CLOSING, STEPPING, TO_STEP_AGAIN};
use super::record::{self, Moment};
use super::state::{self, Watch};
use super::{calls, keys, obstacles::HAS_HOOKS, pages};
use crate::observe::stacks::StackTable;
use crate::store::Recorder;
use crate::sys::instruction::{self, Access, Stopped};
use crate::sys::{faults, fork, libc_hooks, modules, own_work, per_process::PerProcess, shield::guarded, stderr::say};
use libc::{SIGBUS, SIGSEGV, SIGTRAP, c_int, siginfo_t, ucontext_t};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{cell::Cell, sync::RwLock};
use ur_host::foreign::Address;
use ur_trace::format::notes::Note;
use ur_trace::format::watch::{Deed, Fault};

/// After one submission.
const MOST_STEPS: u32 = 40_000;
/// For so many faults after one submission, a page is closed again after the instruction.
const MOST_EXACT_FAULTS: u32 = 2_048;
/// What the kernel takes to deliver a signal and to return from it, which a handler cannot time.
const SIGNAL_NS: u64 = 3_000;
/// A program that handles its own faults may have any number.
const MOST_NOTED_FAULTS: u32 = 64;
/// The code of `SIGSEGV` for a page that is mapped.
const ACCESS_ERROR: c_int = 2;
/// And for one whose key forbids the access.
const KEY_ERROR: c_int = 4;

thread_local! {
    /// How many calls to UR this thread is in.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// While it is to be stepped: how many steps are left, and who pays for them.
    static STEPS: Cell<Option<(u32, Allowance)>> = const { Cell::new(None) };
    static LAST_PC: Cell<u64> = const { Cell::new(0) };
    /// When it went on for one instruction, unless that was a system call.
    static RESUMED_NS: Cell<Option<u64>> = const { Cell::new(None) };
    static IS_AJAR: Cell<bool> = const { Cell::new(false) };
    /// [`Areas::openings`](super::areas::Areas::openings) at its last fault.
    static OPENINGS: Cell<u64> = const { Cell::new(0) };
}

static EXACT_FAULTS: AtomicU32 = AtomicU32::new(0);

/// A call to UR is in progress, in which nothing is the host's own code. At its end the thread's steps go on.
pub struct InCall(());

impl InCall {
    pub fn begin() -> Self {
        DEPTH.set(DEPTH.get() + 1);
        keys::set_access(true);
        Self(())
    }
}

impl Drop for InCall {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        if DEPTH.get() == 0 {
            keys::leave_call();
        }
        if DEPTH.get() == 0 && STEPS.get().is_some() {
            let can_step = faults::blocked() & faults::bit(SIGTRAP) == 0;
            let goes_on = |watch: &mut Watch| keep_stepping(watch, can_step);
            if guarded(|| state::recording(None, Moment::now(), goes_on)) == Some(true) {
                instruction::step();
            }
        }
    }
}

/// After a submission. With an allowance, this thread is stepped once it has left UR.
pub fn begin_window(allowance: Option<Allowance>) {
    EXACT_FAULTS.store(0, Relaxed);
    STEPS.set(allowance.map(|allowance| (MOST_STEPS, allowance)).or(STEPS.get()));
}

fn keep_stepping(watch: &mut Watch, can_step: bool) -> bool {
    let is_left = STEPS.get().is_some_and(|(steps, allowance)| steps > 0 && allowance.is_left());
    let goes_on = can_step && is_left && watch.areas.is_stepping(fork::tid());
    if !goes_on {
        watch.areas.stop_stepping(fork::tid());
        STEPS.set(None);
    }
    goes_on
}

fn deed(access: &Access) -> Deed {
    match access {
        Access { is_atomic: true, .. } => Deed::Atomic,
        Access { writes: true, .. } => Deed::Write,
        Access { is_wide: true, .. } => Deed::WideRead,
        _ => Deed::Read,
    }
}

/// After one instruction, and before the next.
fn on_step(thread: &mut Stopped, is_in_own_work: bool) {
    let (moment, tid) = (Moment::now(), fork::tid());
    // In a virtual machine a step can take a hundred times as long as in another, so its time is measured.
    STEPPING.charge(RESUMED_NS.take().map_or(0, |resumed| moment.ns - resumed));
    if IS_AJAR.replace(false) {
        state::quietly(|watch| watch.areas.shut(tid));
    }
    let Some((steps, allowance)) = STEPS.get().filter(|_| DEPTH.get() == 0) else { return thread.set_stepping(false) };
    STEPS.set(Some((steps.saturating_sub(1), allowance)));
    let next = thread.next();
    let can_step = !thread.forbids_stepping(&next);
    if is_in_own_work {
        // What is lost by stopping here is recorded at the thread's next call.
        STEPS.set(Some((if can_step { steps } else { 0 }, allowance)));
        return thread.set_stepping(can_step);
    }
    let is_again = LAST_PC.replace(thread.pc()) == thread.pc();
    let mut accesses = thread.accesses(&next);
    let goes_on = state::recording(Some(thread.frame()), moment, |watch| {
        watch.areas.see_stack(tid, thread.sp());
        accesses.retain(|access| !is_again && watch.areas.is_exposed(&access.bytes));
        keep_stepping(watch, can_step)
    });
    for access in accesses.into_iter().filter_map(|access| thread.meant(access)) {
        state::recording(Some(thread.frame()), moment, |watch| watch.areas.see(deed(&access), &access.bytes));
    }
    thread.set_stepping(goes_on);
    STEPPING.charge(ur_host::monotonic_ns() - moment.ns);
}

/// Returns whether the fault is ours.
fn on_fault(thread: &mut Stopped, address: u64, is_by_key: bool, is_in_own_work: bool) -> bool {
    let moment = Moment::now();
    let (is_closed, openings) = state::quietly(|watch| {
        let is_closed = if is_by_key { watch.areas.is_keyed_at(address) } else { watch.areas.is_closed_at(address) };
        if is_by_key && !is_closed {
            watch.areas.release_keys(&(address..address + 1));
        }
        (is_closed, watch.areas.openings)
    });
    // The page may have been opened since.
    let is_stale = OPENINGS.replace(openings) != openings;
    if !is_closed {
        return is_stale;
    }
    // A CPU device may run its kernels, which are in no file, on threads that the program has started.
    let is_hosts = DEPTH.get() == 0 && !is_in_own_work && modules::base(thread.pc() as Address).is_some();
    let accesses = thread.accesses(&thread.next());
    let access =
        accesses.into_iter().filter(|access| access.bytes.contains(&address)).max_by_key(|access| access.writes);
    let access = access.unwrap_or_else(|| {
        let writes = thread.0.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0;
        Access { bytes: address..address + 1, writes, is_atomic: false, is_wide: false, is_repeated: false }
    });
    // The same fault twice means that the access was misread. A lock's page stays open, since the kernel reads it too.
    let writes = access.writes || LAST_PC.replace(address) == address;
    let is_exact = is_hosts
        && !(access.is_atomic || access.is_repeated || thread.blocks_traps())
        && TO_STEP_AGAIN.is_left()
        && EXACT_FAULTS.fetch_add(1, Relaxed) < MOST_EXACT_FAULTS;
    let meant = is_hosts.then(|| thread.meant(access)).flatten();
    let open = |watch: &mut Watch| {
        meant.inspect(|access| watch.areas.see(deed(access), &access.bytes));
        if is_exact { watch.areas.set_ajar(fork::tid(), address) } else { watch.areas.yield_at(address, writes) }
    };
    if is_in_own_work {
        state::quietly(open)
    } else {
        state::recording(Some(thread.frame()), moment, open)
    }
    if is_exact {
        IS_AJAR.set(true);
        thread.set_stepping(true);
    }
    let account = if is_exact { &STEPPING } else { &CLOSING };
    account.charge(SIGNAL_NS + ur_host::monotonic_ns() - moment.ns);
    true
}

fn note_fault(signal: c_int, info: &siginfo_t, thread: &Stopped) -> Option<()> {
    static NOTED: AtomicU32 = AtomicU32::new(0);
    // A handler that has seen a fault may raise its signal again.
    let is_fresh =
        (info.si_code > 0 && !thread.follows_system_call()) || (signal == libc::SIGABRT && NOTED.load(Relaxed) == 0);
    let recorder = Recorder::existing().filter(|_| is_fresh && NOTED.fetch_add(1, Relaxed) < MOST_NOTED_FAULTS)?;
    // SAFETY: these signals have an address, unless the kernel could not tell it.
    let address = (matches!(signal, SIGSEGV | SIGBUS) && info.si_code != libc::SI_KERNEL)
        .then(|| unsafe { info.si_addr() } as u64);
    let source = modules::base(thread.pc() as Address).map_or(0, |_| record::stack(thread.frame()));
    recorder.note(&Note::Fault(Fault {
        signal,
        address,
        source,
        is_in_call: DEPTH.get() > 0,
        ticks: Moment::now().ticks,
    }));
    Some(())
}

fn on_signal(signal: c_int, info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let (mut thread, is_in_own_work) = (Stopped(context), own_work::is_on());
    let is_step = signal == SIGTRAP && info.si_code == libc::TRAP_TRACE;
    let is_by_key = info.si_code == KEY_ERROR;
    // SAFETY: such a fault has an address.
    let address =
        (signal == SIGSEGV && (info.si_code == ACCESS_ERROR || is_by_key)).then(|| unsafe { info.si_addr() } as u64);
    if state::is_out_of_reach() {
        // Only a handler of the program's, which has interrupted us, can fault here.
        let page = address.map(|address| pages::pages_around(&(address..address + 1)));
        return is_step
            || page.is_some_and(|page| {
                pages::protect(&page, pages::OPEN) && (!is_by_key || keys::Keyed::default().set(&page, pages::OPEN))
            });
    }
    let handled = guarded(|| {
        if is_step {
            on_step(&mut thread, is_in_own_work);
        }
        let is_ours =
            is_step || address.is_some_and(|address| on_fault(&mut thread, address, is_by_key, is_in_own_work));
        if !is_ours && !is_in_own_work {
            note_fault(signal, info, &thread);
        }
        is_ours
    });
    RESUMED_NS.set(
        (handled == Some(true) && thread.is_stepping() && !thread.is_at_system_call()).then(ur_host::monotonic_ns),
    );
    handled.unwrap_or(is_step)
}

pub fn is_in_call() -> bool {
    DEPTH.get() > 0
}

/// Takes over the signals and the system calls.
///
/// # Safety
/// No other thread is running.
pub unsafe fn start(stacks: &'static PerProcess<RwLock<StackTable>>) {
    _ = record::STACKS.set(stacks);
    budget::start();
    instruction::prepare();
    calls::prepare(is_in_call);
    // SAFETY: as for the caller.
    match unsafe { libc_hooks::divert(faults::HOOKS.iter().chain(calls::HOOKS).copied()) } {
        Ok(()) => {
            // SAFETY: they have been diverted.
            unsafe { faults::take_over(on_signal) };
            keys::start();
            HAS_HOOKS.store(true, Relaxed);
        }
        Err(error) => say(&format!("--watch sees little, since {error:#}")),
    }
}
