//! Gives an observer the values of a call in progress, as a reader gets those of a recorded one.

use super::release::ReleaseInUse;
use super::walk::{self, Sink};
use crate::sys::readable::{PAGE, is_readable};
use std::ffi::CStr;
use ur_abi::{Function, Meaning, Member, Schema, Type};
use ur_trace::args::Leaf;
use ur_trace::format::words::MAX_LINKS;

/// Gives `see` each input, with the position of its parameter and the meaning of its innermost member.
///
/// # Safety
/// `head` holds the arguments of a call to the function that is in progress.
pub unsafe fn each(function: &Function, head: &[u64], mut see: impl FnMut(usize, Option<Meaning>, Leaf)) {
    for (position, param) in function.params.iter().enumerate().filter(|(_, param)| !param.out) {
        // SAFETY: as for the caller.
        unsafe { of_param(function, param, head, &mut |meaning, leaf| see(position, meaning, leaf)) };
    }
}

/// The first input that has this meaning, as a number.
///
/// # Safety
/// As for [`each`].
pub unsafe fn meant(function: &Function, head: &[u64], wanted: Meaning) -> Option<u64> {
    let mut found = None;
    // SAFETY: as for the caller.
    unsafe {
        each(function, head, |_, meaning, leaf| found = found.or(leaf.word().filter(|_| meaning == Some(wanted))))
    };
    found
}

/// The handles in a parameter, with 0 for each that is null.
///
/// # Safety
/// As for [`each`]. If the parameter is an output, the call has succeeded.
pub unsafe fn handles(function: &Function, param: &Member, head: &[u64]) -> Vec<u64> {
    let mut found = Vec::new();
    if !param.ty.is_followed() || head[param.offset] != 0 {
        // SAFETY: as for the caller.
        unsafe { of_param(function, param, head, &mut |_, leaf| found.extend(leaf.word())) };
    }
    found
}

type See<'a> = &'a mut dyn FnMut(Option<Meaning>, Leaf);

unsafe fn of_param(function: &Function, param: &Member, head: &[u64], see: See) {
    let Some(ReleaseInUse { schema, .. }) = ReleaseInUse::get() else { return };
    let mut leaves = Leaves { schema, meaning: param.meaning, links: 0, see };
    // SAFETY: as for the caller.
    unsafe { walk::param(schema, &function.params, param, head, &mut leaves) };
}

struct Leaves<'a> {
    schema: &'a Schema,
    meaning: Option<Meaning>,
    /// How many `pNext` have led to the struct that is being walked.
    links: u32,
    see: See<'a>,
}

impl Leaves<'_> {
    /// Whether to follow a pointer. If not, the observer is told why.
    fn follows(&mut self, address: u64, is_sound: impl FnOnce() -> bool) -> bool {
        let refusal = if address == 0 { Some(Leaf::Null) } else { (!is_sound()).then_some(Leaf::Cut(Some(address))) };
        refusal.map(|leaf| (self.see)(self.meaning, leaf)).is_none()
    }
}

impl<'a> Sink for Leaves<'a> {
    fn field(&mut self, field: &Member) {
        self.meaning = field.meaning;
    }

    fn scalar(&mut self, ty: &Type, word: u64) {
        (self.see)(self.meaning, Leaf::of_scalar(self.schema, ty, word));
    }

    fn one(&mut self, address: u64) -> bool {
        self.follows(address, || true)
    }

    fn list(&mut self, address: u64, count: u64, max: u64, size: u64) -> impl Iterator<Item = u64> + use<'a> {
        let is_sound = || count <= max && (count * size <= PAGE || is_readable(address, count * size));
        (0..if self.follows(address, is_sound) { count } else { 0 }).map(move |index| address + index * size)
    }

    unsafe fn text(&mut self, address: u64) {
        if self.follows(address, || true) {
            // SAFETY: as for the caller.
            let bytes = unsafe { CStr::from_ptr(address as _) }.to_bytes();
            (self.see)(self.meaning, Leaf::Text { bytes, shortened: false });
        }
    }

    unsafe fn bytes(&mut self, address: u64, len: u64) {
        if self.follows(address, || is_readable(address, len)) {
            // SAFETY: they can be read.
            (self.see)(self.meaning, Leaf::Bytes(unsafe { std::slice::from_raw_parts(address as _, len as usize) }));
        }
    }

    unsafe fn next(&mut self, address: u64) {
        // Adapters ignore most chains, so a `pNext` that was never set does no harm untraced.
        let is_short = self.links < MAX_LINKS;
        if self.follows(address, || is_short && is_readable(address, 16)) {
            self.links += 1;
            // SAFETY: as for the caller.
            unsafe { walk::link(self.schema, address, self) };
            self.links -= 1;
        }
    }
}
