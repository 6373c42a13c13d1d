//! How much time the watching may take. It grows with the program's own time, so a watched run is a bounded multiple of it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ur_host::monotonic_ns;

static START_NS: AtomicU64 = AtomicU64::new(0);

pub struct Account {
    spent_ns: AtomicU64,
}

/// Waiting after submissions, protecting pages, and the faults that open them.
pub static CLOSING: Account = Account { spent_ns: AtomicU64::new(0) };
/// Following single instructions.
pub static STEPPING: Account = Account { spent_ns: AtomicU64::new(0) };

/// What an account may have spent: so much, and a share of the program's own time.
#[derive(Clone, Copy)]
pub struct Allowance {
    account: &'static Account,
    base_ms: u64,
    percent: u64,
}

pub static TO_CLOSE: Allowance = Allowance { account: &CLOSING, base_ms: 150, percent: 40 };
/// For as long as pages are protected, though keys could close them.
pub static TO_SPARE_KEYS: Allowance = Allowance { account: &CLOSING, base_ms: 60, percent: 10 };
/// After one of the first submissions from a place in the program, or of the later ones.
pub static TO_STEP_FIRST: Allowance = Allowance { account: &STEPPING, base_ms: 600, percent: 15 };
pub static TO_STEP_AGAIN: Allowance = Allowance { account: &STEPPING, base_ms: 80, percent: 10 };

pub fn start() {
    START_NS.store(monotonic_ns(), Relaxed);
}

/// A clock that stands while a thread is stepped.
pub fn unstepped_ns() -> u64 {
    monotonic_ns() - STEPPING.spent_ns.load(Relaxed)
}

impl Account {
    pub fn charge(&self, ns: u64) {
        self.spent_ns.fetch_add(ns, Relaxed);
    }

    pub fn timing<T>(&self, work: impl FnOnce() -> T) -> T {
        let (start, outcome) = (monotonic_ns(), work());
        self.charge(monotonic_ns() - start);
        outcome
    }
}

impl Allowance {
    pub fn is_left(self) -> bool {
        let ours = CLOSING.spent_ns.load(Relaxed) + STEPPING.spent_ns.load(Relaxed);
        let theirs = (monotonic_ns() - START_NS.load(Relaxed)).saturating_sub(ours);
        self.account.spent_ns.load(Relaxed) < self.base_ms * 1_000_000 + theirs / 100 * self.percent
    }
}
