//! Keeps the program's signal handlers from running in the middle of a step.

use nix::sys::signal::{SigSet, SigmaskHow, Signal, Signal::*};

/// The signals that can be made to wait. A fault cannot: if it is blocked, it kills.
pub fn deferrable() -> SigSet {
    let (mut all, faults): (_, [Signal; _]) = (SigSet::all(), [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS]);
    faults.into_iter().for_each(|fault| all.remove(fault));
    all
}

/// Runs `work` with these signals blocked, and gives it those that were blocked before.
pub fn holding_back<T>(signals: SigSet, work: impl FnOnce(&SigSet) -> T) -> T {
    let Ok(before) = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return work(&SigSet::all()) };
    let outcome = work(&before);
    _ = before.thread_set_mask();
    outcome
}
