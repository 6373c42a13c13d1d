//! Protection keys, which close pages to single threads. A device needs no page opened then, so there is no wait, and
//! pages keep their key from one submission to the next.

use super::pages::overlap;
use libc::{PROT_NONE, PROT_READ, PROT_WRITE, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{collections::BTreeMap, ops::Range};

/// That of pages which the host may not use, and of those which it may only read.
static KEYS: OnceLock<[u32; 2]> = OnceLock::new();
/// Some area is closed by a key, so each thread that leaves UR loses its access.
pub static ARE_IN_USE: AtomicBool = AtomicBool::new(false);

/// Every later thread starts with access, as this one has.
pub fn start() {
    // SAFETY: plain calls.
    if let [Ok(none), Ok(read)] = [(); 2].map(|()| u32::try_from(unsafe { libc::syscall(libc::SYS_pkey_alloc, 0, 0) }))
    {
        _ = KEYS.set([none, read]);
    }
}

pub fn exist() -> bool {
    KEYS.get().is_some()
}

/// For this thread.
pub fn set_access(is_allowed: bool) {
    let Some(&[none, read]) = KEYS.get() else { return };
    // A key has a bit that forbids all access, and then one that forbids writing.
    let (ours, denied) = (3 << (2 * none) | 3 << (2 * read), 1 << (2 * none) | 2 << (2 * read));
    let rights: u32;
    // SAFETY: the processor has keys, and only the bits of ours change.
    unsafe {
        std::arch::asm!("rdpkru", in("ecx") 0, out("eax") rights, out("edx") _, options(nostack, preserves_flags));
        let rights = rights & !ours | if is_allowed { 0 } else { denied };
        std::arch::asm!("wrpkru", in("eax") rights, in("ecx") 0, in("edx") 0, options(nostack, preserves_flags));
    }
}

pub fn leave_call() {
    if ARE_IN_USE.load(Relaxed) {
        set_access(false);
    }
}

/// The pages that may have a key of ours.
#[derive(Default)]
pub struct Keyed {
    /// By start and end: the access that all of them leave, unless some have been given another key since.
    ranges: BTreeMap<(u64, u64), Option<c_int>>,
}

impl Keyed {
    /// Leaves the threads that are denied so much access, to pages that have been [closed](Self::close) before.
    pub fn set(&mut self, pages: &Range<u64>, access: c_int) -> bool {
        let Some(&[none, read]) = KEYS.get() else { return false };
        let key = match access {
            PROT_NONE => none,
            PROT_READ => read,
            _ => 0,
        };
        for (_, all) in self.ranges.iter_mut().filter(|((start, end), _)| overlap(&(*start..*end), pages).is_some()) {
            all.take_if(|all| *all != access);
        }
        // SAFETY: they are pages of USM, which can always be written.
        unsafe {
            libc::syscall(libc::SYS_pkey_mprotect, pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE, key)
                == 0
        }
    }

    /// It makes no system call if they have that key already.
    pub fn close(&mut self, pages: &Range<u64>, access: c_int) -> bool {
        let range = (pages.start, pages.end);
        self.ranges.get(&range) == Some(&Some(access)) || {
            let is_closed = self.set(pages, access);
            self.ranges.insert(range, is_closed.then_some(access));
            is_closed
        }
    }

    /// Takes the key from just these pages, where they may have one.
    pub fn open(&mut self, pages: &Range<u64>) {
        for both in Vec::from_iter(self.ranges.keys().filter_map(|&(start, end)| overlap(&(start..end), pages))) {
            self.set(&both, PROT_READ | PROT_WRITE);
        }
    }

    /// Takes the key from all that was closed together with any of these bytes. Returns those pages.
    pub fn release(&mut self, bytes: &Range<u64>) -> Vec<Range<u64>> {
        let all = self.ranges.keys().map(|&(start, end)| start..end);
        let released = Vec::from_iter(all.filter(|pages| overlap(pages, bytes).is_some()));
        for pages in &released {
            self.ranges.remove(&(pages.start, pages.end));
            self.set(pages, PROT_READ | PROT_WRITE);
        }
        released
    }
}
