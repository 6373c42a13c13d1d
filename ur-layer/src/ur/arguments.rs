//! Reads a call's arguments from its *head*, which holds them as 64-bit words.

use ur_abi::{Member, Ref, Type};
use ur_host::foreign::load;
use ur_trace::format::words::MAX_COUNT;

/// A capacity, cut down to the count that the callee stored at `count`.
///
/// # Safety
/// `count` is null, or there is a `T` at it.
#[inline(always)]
pub unsafe fn written<T: Into<u64>>(capacity: u64, count: u64) -> u64 {
    // SAFETY: as for the caller.
    if count == 0 { capacity } else { capacity.min(unsafe { load::<T>(count) }) }
}

/// The handles in a parameter of a call that succeeded.
///
/// # Safety
/// `head` is that call's.
pub unsafe fn handles(head: &[u64], param: &Member) -> Vec<u64> {
    let word = head[param.offset];
    let sibling = |name: &Ref| head[name.offset];
    let count = match &param.ty {
        Type::Handle(_) => return vec![word],
        _ if word == 0 => 0,
        Type::List { count, .. } => {
            // SAFETY: counts of handles are 32 bits wide, and the adapter has used the pointer.
            unsafe {
                written::<u32>(count.member.as_ref().map_or(0, sibling), count.written.as_ref().map_or(0, sibling))
            }
        }
        _ => 1,
    };
    // SAFETY: the adapter has read or written that many.
    (0..count.min(MAX_COUNT)).map(|index| unsafe { load::<u64>(word + 8 * index) }).collect()
}
