//! Writes a call's arguments as [`words`](ur_trace::format::words), leaving out those that are as they were last time.

use super::buffer::{ThreadBuffer, put};
use crate::sys::readable::{PAGE, is_readable};
use std::sync::OnceLock;
use ur_host::foreign::load;
use ur_trace::format::ops;
use ur_trace::format::words::{CUT, MAX_BYTES, MAX_LINKS, MAX_WORDS, NULL, SHORTENED};

/// Functions that are not inlined take and return it by value, so that it can stay in registers.
#[derive(Clone, Copy)]
pub struct Words {
    pub(super) at: *mut u8,
    history: *mut u64,
    /// How many words `history` has. The buffer has room for that many to change.
    remembered: usize,
    index: usize,
}

/// Finds the function that records a struct with this `stype`.
pub type Link = fn(u64) -> unsafe fn(&mut Words, u64);

/// That of the release in use. It is set before any slot leads to a wrapper.
pub static LINK: OnceLock<Link> = OnceLock::new();

/// # Safety
/// The buffer has room at `at` for each word of the history to change.
#[cold]
#[inline(never)]
unsafe extern "C" fn changed(at: *mut u8, history: *mut u64, index: usize, remembered: usize, word: u64) -> *mut u8 {
    if index >= remembered {
        ThreadBuffer::spill(history, [word].into_iter());
        return at;
    }
    // SAFETY: as for the caller.
    unsafe { set(at, history, index, word) }
}

/// Remembers a word, and writes how it has changed, if it has. It takes no branch.
///
/// # Safety
/// The history has that index, and the buffer has room at `at` for the word to change.
#[inline(always)]
unsafe fn set(at: *mut u8, history: *mut u64, index: usize, word: u64) -> *mut u8 {
    // SAFETY: as for the caller.
    unsafe {
        let change = history.add(index).replace(word) ^ word;
        let more_bytes = (change | 1).ilog2() as usize / 8;
        put(put(at, ops::SET | (more_bytes << 12 | index) as u16), change);
        at.add(usize::from(change != 0) * (3 + more_bytes))
    }
}

/// [`Words::push`] for each of `count` words at `address`. Most of a large argument is as in the one before.
///
/// # Safety
/// As for [`changed`], and the words can be read.
#[inline(never)]
unsafe extern "C" fn push_all(
    mut at: *mut u8,
    history: *mut u64,
    index: usize,
    remembered: usize,
    address: u64,
    count: usize,
) -> *mut u8 {
    const BLOCK: usize = 4;
    let known = count.min(remembered.saturating_sub(index));
    // SAFETY: as for the caller, and only the first `known` words go to the history.
    unsafe {
        let word = |nth: usize| load::<u64>(address + 8 * nth as u64);
        for first in (0..known / BLOCK).map(|block| block * BLOCK) {
            if (first..first + BLOCK).fold(0, |any, nth| any | word(nth) ^ *history.add(index + nth)) != 0 {
                at = (first..first + BLOCK).fold(at, |at, nth| set(at, history, index + nth, word(nth)));
            }
        }
        at = (known - known % BLOCK..known).fold(at, |at, nth| set(at, history, index + nth, word(nth)));
        if known < count {
            ThreadBuffer::spill(history, (known..count).map(word));
        }
    }
    at
}

/// A capacity, cut down to the count that the callee stored at `count`.
///
/// # Safety
/// `count` is null, or there is a `T` at it.
#[inline(always)]
pub unsafe fn written<T: Into<u64>>(capacity: u64, count: u64) -> u64 {
    // SAFETY: as for the caller.
    if count == 0 { capacity } else { capacity.min(unsafe { load::<T>(count) }) }
}

impl Words {
    /// # Safety
    /// There is [`room`](super::buffer::room) at `at` for these words of the history.
    #[inline(always)]
    pub(super) unsafe fn begin(buffer: &ThreadBuffer, at: *mut u8, (start, end): (usize, usize)) -> Self {
        Self { at, history: buffer.history().wrapping_add(start), remembered: end - start, index: 0 }
    }

    /// Returns where the next op goes.
    ///
    /// # Safety
    /// It was begun in this buffer.
    #[inline(always)]
    pub(super) unsafe fn finish(self, buffer: &ThreadBuffer) -> *mut u8 {
        let spilled = self.index > self.remembered;
        // SAFETY: as for the caller.
        unsafe { buffer.commit(self.at, spilled) };
        if spilled { buffer.write_spilled(self.at, self.remembered) } else { self.at }
    }

    #[inline(always)]
    pub fn push(&mut self, word: u64) {
        // SAFETY: the index is checked against the history.
        if self.index >= self.remembered || unsafe { *self.history.add(self.index) } != word {
            // Between two launches the runtime evicts our code and its branch history. So the path for a word that
            // has not changed must be short and straight, and the rest is shared by all wrappers.
            // SAFETY: the fields are as `begin` made them.
            self.at = unsafe { changed(self.at, self.history, self.index, self.remembered, word) };
        }
        self.index += 1;
    }

    /// The same, for a word that changes in many calls. There a branch that the processor has forgotten costs more
    /// than the work that it might spare.
    #[inline(always)]
    pub fn push_varying(&mut self, word: u64) {
        if self.index >= self.remembered {
            return self.push(word);
        }
        // SAFETY: the fields are as `begin` made them, and the index is in the history.
        self.at = unsafe { set(self.at, self.history, self.index, word) };
        self.index += 1;
    }

    /// A call's arguments, as they were passed.
    #[inline(always)]
    pub fn head(&mut self, head: &[u64]) {
        for (at, &word) in head.iter().enumerate() {
            // A short call starts with its object and what it sets or asks. A launch has its kernel second.
            if at == 1 || (at < 4 && head.len() <= 6) { self.push_varying(word) } else { self.push(word) }
        }
    }

    /// Starts a pointer to `count` things of `size` bytes, and returns whether to follow it.
    #[inline(always)]
    fn follow(&mut self, address: u64, count: u64, max: u64, size: u64) -> bool {
        if address == 0 {
            self.push(NULL);
            return false;
        }
        let len = count.wrapping_mul(size);
        let within_limits = count <= max && self.index + len.div_ceil(8) as usize <= MAX_WORDS;
        // A length this large may be a bug that the adapter would refuse without reading.
        let follow = within_limits && (len <= PAGE || is_readable(address, len));
        if follow && size == 1 {
            self.push_varying(count + 1);
        } else if follow {
            self.push(count + 1);
        } else {
            *self = self.cut(address);
        }
        follow
    }

    #[cold]
    fn cut(mut self, address: u64) -> Self {
        self.push(CUT);
        self.push(address);
        self
    }

    /// Starts a pointer to one value, and returns whether there is one.
    #[inline(always)]
    pub fn one(&mut self, address: u64) -> bool {
        self.push(if address == 0 { NULL } else { 2 });
        address != 0
    }

    /// Starts a list, and returns the addresses of the elements to record.
    #[inline(always)]
    pub fn list(&mut self, address: u64, count: u64, max: u64, size: u64) -> impl Iterator<Item = u64> + use<> {
        let count = if self.follow(address, count, max, size) { count } else { 0 };
        (0..count).map(move |index| address + index * size)
    }

    /// # Safety
    /// `address` is null, or has `len` bytes.
    #[inline(always)]
    pub unsafe fn bytes(&mut self, address: u64, len: u64) {
        if self.follow(address, len, MAX_BYTES, 1) {
            // SAFETY: as for the caller.
            unsafe { self.copy(address, len) }
        }
    }

    #[inline(always)]
    unsafe fn copy(&mut self, mut address: u64, mut len: u64) {
        if len > 8 {
            let count = len as usize / 8;
            // SAFETY: the fields are as `begin` made them, and no word passes the last byte.
            self.at = unsafe { push_all(self.at, self.history, self.index, self.remembered, address, count) };
            (self.index, address, len) = (self.index + count, address + 8 * count as u64, len % 8);
        }
        if len > 0 {
            // SAFETY: no load passes the last byte. Loads that overlap cover the odd lengths.
            self.push_varying(unsafe {
                match len {
                    8.. => load::<u64>(address),
                    4.. => load::<u32>(address) | load::<u32>(address + len - 4) << (8 * (len - 4)),
                    _ => {
                        load::<u8>(address)
                            | load::<u8>(address + len / 2) << (len / 2 * 8)
                            | load::<u8>(address + len - 1) << (8 * (len - 1))
                    }
                }
            });
        }
    }

    /// # Safety
    /// `address` is null, or has a C string.
    #[inline(always)]
    pub unsafe fn text(&mut self, address: u64) {
        // SAFETY: as for the caller.
        *self = unsafe { self.string(address) };
    }

    #[inline(never)]
    unsafe fn string(mut self, address: u64) -> Self {
        if address == 0 {
            self.push(NULL);
        } else if self.index > MAX_WORDS {
            self = self.cut(address);
        } else {
            // SAFETY: as for the caller.
            let len = unsafe { libc::strnlen(address as _, MAX_BYTES as usize + 1) } as u64;
            self.push(1 + if len > MAX_BYTES { MAX_BYTES | SHORTENED } else { len });
            // SAFETY: the string is that long.
            unsafe { self.copy(address, len.min(MAX_BYTES)) };
        }
        self
    }

    /// # Safety
    /// `address` is null, or has a struct that starts with `stype` and `pNext`.
    #[inline(always)]
    pub unsafe fn next(&mut self, address: u64) {
        if address == 0 {
            self.push(NULL);
        } else {
            // SAFETY: as for the caller.
            *self = unsafe { self.link(address) };
        }
    }

    #[cold]
    unsafe fn link(mut self, address: u64) -> Self {
        let links = &ThreadBuffer::with_history(self.history).links;
        // Adapters ignore most chains, so a `pNext` that was never set does no harm untraced. Real ones are nearly
        // always on the stack, where asking the kernel can be spared.
        let on_stack = address.wrapping_sub((&raw const links).addr() as u64) < 16 * PAGE;
        if links.get() >= MAX_LINKS || self.index > MAX_WORDS || !(on_stack || is_readable(address, 16)) {
            return self.cut(address);
        }
        links.set(links.get() + 1);
        // SAFETY: as for the caller, whose `stype` says which struct this is.
        unsafe {
            let stype = load::<u32>(address);
            self.push(stype + 1);
            LINK.get().expect("wrappers are installed after it")(stype)(&mut self, address);
        }
        links.set(links.get() - 1);
        self
    }
}
