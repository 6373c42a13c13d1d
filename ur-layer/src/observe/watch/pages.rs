//! Pages, and their protection.

use crate::sys::readable::PAGE;
use std::ops::Range;

pub const OPEN: libc::c_int = libc::PROT_READ | libc::PROT_WRITE;

pub fn overlap(left: &Range<u64>, right: &Range<u64>) -> Option<Range<u64>> {
    Some(left.start.max(right.start)..left.end.min(right.end)).filter(|both| !both.is_empty())
}

/// The pages that hold any of the bytes.
pub fn pages_around(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.saturating_add(PAGE - 1) / PAGE * PAGE
}

/// The pages that hold nothing else.
pub fn pages_within(bytes: &Range<u64>) -> Range<u64> {
    Some(bytes.start.next_multiple_of(PAGE)..bytes.end / PAGE * PAGE).filter(|pages| !pages.is_empty()).unwrap_or(0..0)
}

pub fn protect(pages: &Range<u64>, access: libc::c_int) -> bool {
    // SAFETY: the handler of faults opens them again for whoever needs them.
    unsafe { libc::mprotect(pages.start as _, (pages.end - pages.start) as usize, access) == 0 }
}

pub fn open(pages: &Range<u64>) {
    protect(pages, OPEN);
}
