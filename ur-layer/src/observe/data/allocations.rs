//! Gives USM its guards, and keeps that from the program: it gets an address inside a larger allocation.

use super::memories::{Memories, Tracked};
use super::transfers::zero;
use crate::ur::inputs;
use ur_abi::{Function, Meaning, Schema, Space, Type};
use ur_host::foreign::load;
use ur_trace::format::capture::{GUARD, Memory};
use ur_trace::format::spans::Origin;

/// A larger allocation is not cleared. That would make the system back all of a pool that is mostly idle.
const LARGEST_CLEARED: u64 = 256 << 20;

/// A function that allocates USM or a buffer, or borrows addresses.
#[derive(Clone)]
pub struct Allocator {
    function: &'static Function,
    space: Space,
    /// The word that has the size, if the memory can be given guards.
    pub guarded_size: Option<usize>,
}

impl Allocator {
    pub fn of(schema: &Schema, function: &'static Function) -> Option<Self> {
        let effects = &function.effects;
        let space = effects
            .allocates
            .as_ref()
            .and(effects.space)
            .filter(|space| !matches!(space, Space::Image | Space::Physical))?;
        let describes_usm = |ty: &Type| {
            let Type::Pointer(of) = ty else { return false };
            let Type::Struct(item) = &**of else { return false };
            schema.structs[item.index].fields.iter().any(|field| field.meaning == Some(Meaning::Alignment))
        };
        let can_guard = effects.rows.is_none() && function.params.iter().any(|param| describes_usm(&param.ty));
        // The address of a device global is its program's, and is captured by its name.
        (!effects.query).then(|| Self {
            function,
            space,
            guarded_size: effects.size.as_ref().filter(|_| can_guard).map(|size| size.offset),
        })
    }

    /// How many bytes go before the program's, and the size to ask for.
    ///
    /// # Safety
    /// `head` is that of a call in progress.
    pub unsafe fn widened(&self, head: &[u64]) -> Option<(u64, u64)> {
        let size = Some(head[self.guarded_size?]).filter(|&size| size > 0)?;
        // SAFETY: as for the caller.
        let shift = unsafe { inputs::meant(self.function, head, Meaning::Alignment) }.unwrap_or(0).max(GUARD);
        Some((shift, size.checked_add(shift + GUARD)?))
    }

    /// `device` is that of the call, or else one of its context's.
    ///
    /// # Safety
    /// The call has just succeeded, with `shift` bytes before the program's.
    pub unsafe fn add(
        &self,
        memories: &mut Memories,
        head: &[u64],
        origin: Origin,
        shift: u64,
        [context, device]: [u64; 2],
    ) -> Option<()> {
        let (function, effects) = (self.function, &self.function.effects);
        // SAFETY: as for the caller.
        unsafe {
            let value = |param: &ur_abi::Ref| {
                if function.params[param.index].out { load::<u64>(head[param.offset]) } else { head[param.offset] }
            };
            let output = effects.allocates.as_ref()?;
            let made = Some(value(output)).filter(|&made| made != 0)? + shift;
            // USM that the program registers for copies is still the allocation that it was.
            if !function.params[output.index].out && memories.usm_at(made).is_some() {
                return None;
            }
            if shift > 0 {
                (head[output.offset] as *mut u64).write_unaligned(made);
            }
            let size = effects.size.as_ref().map_or(1, value).saturating_mul(effects.rows.as_ref().map_or(1, value));
            let (address, handle) = if self.space == Space::Buffer { (0, made) } else { (made, 0) };
            // Neighbours get different bytes, or a copy from one guard to the other would change nothing.
            let guard = (shift > 0).then(|| 0x90 + (memories.next_id() % 32) as u8);
            let memory =
                Memory { space: self.space, address, size, guard, allocated: Some(origin), ..Memory::default() };
            if size <= LARGEST_CLEARED && (shift > 0 || self.is_blank_buffer(head)) {
                _ = zero(&memory, handle, context, device);
            }
            memories.add(Tracked { memory, context, handle, shift, ..Tracked::default() });
        }
        Some(())
    }

    unsafe fn is_blank_buffer(&self, head: &[u64]) -> bool {
        let mut is_blank = self.space == Space::Buffer;
        // SAFETY: as for the caller.
        unsafe {
            // The only address among a buffer's properties is that of its first contents.
            inputs::each(self.function, head, |_, _, leaf| {
                is_blank &= !matches!(leaf, ur_trace::args::Leaf::Address(_))
            })
        };
        is_blank
    }
}
