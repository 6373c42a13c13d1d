//! Walks this thread's stack. What `.eh_frame` says of a return address is worked out once, so a frame then costs a
//! look-up and two loads.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, RegisterRule, UnwindSection, X86_64};
use std::{cell::Cell, ops::Range};

unsafe extern "C" {
    /// From the compiler's runtime library. It fills in three addresses that x86-64 has no use for.
    fn _Unwind_Find_FDE(address: usize, bases: *mut [usize; 3]) -> *const u32;
}

thread_local! {
    /// Memory that earlier walks have shown to be this thread's stack.
    static STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
pub enum Rule {
    /// The frame ends `size` bytes above `rbp` or `rsp`, and may have saved its caller's `rbp` at an offset from there.
    Step {
        from_bp: bool,
        size: u32,
        saved_bp: Option<i16>,
    },
    Outermost,
    /// As for a signal handler's frame. It takes a full unwinder.
    Complex,
}

impl Rule {
    /// It may take the dynamic linker's lock.
    pub fn at(return_address: usize) -> Self {
        let address = return_address - 1;
        // SAFETY: a plain call.
        match unsafe { _Unwind_Find_FDE(address, &mut [0; 3]) } {
            entry if entry.is_null() => Self::Outermost,
            // SAFETY: its code is running, so it stays loaded.
            entry => unsafe { Self::read(entry, address) }.unwrap_or(Self::Complex),
        }
    }

    unsafe fn read(entry: *const u32, address: usize) -> Option<Self> {
        // SAFETY: an entry starts with its length, and then with how far back from there its common entry is.
        let (bytes, offset) = unsafe {
            let [length, back] = entry.cast::<[u32; 2]>().read_unaligned();
            let (length, offset) = (length.checked_add(4)? as usize, back.checked_sub(4)? as usize);
            (std::slice::from_raw_parts(entry.cast::<u8>().sub(offset), offset + length), offset)
        };
        let (section, mut context) = (EhFrame::new(bytes, NativeEndian), gimli::UnwindContext::new());
        let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr().addr() as u64);
        let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;
        let &CfaRule::RegisterAndOffset { register: base @ (X86_64::RSP | X86_64::RBP), offset } = row.cfa() else {
            return None;
        };
        let saved_bp = match row.register(X86_64::RBP) {
            RegisterRule::Undefined | RegisterRule::SameValue => None,
            RegisterRule::Offset(offset) => Some(offset.try_into().ok()?),
            _ => return None,
        };
        match row.register(X86_64::RA) {
            RegisterRule::Undefined => Some(Self::Outermost),
            RegisterRule::Offset(-8) if !entry.is_signal_trampoline() => {
                Some(Self::Step { from_bp: base == X86_64::RBP, size: offset.try_into().ok()?, saved_bp })
            }
            _ => None,
        }
    }
}

pub enum Stop {
    /// A rule was missing, or it led outside what is known to be the stack.
    Unknown,
    Complex,
}

/// A word that decided where a walk went. Two walks from the same code that find the same clues have the same stack.
#[derive(Clone, Copy)]
pub struct Clue {
    /// From the first frame's `rsp`, or [`Clue::IN_REGISTER`].
    offset: u32,
    /// Whether it is an `rbp`, which is counted from there too, so that it is the same in every thread.
    is_relative: bool,
    pub value: usize,
}

impl Clue {
    /// The first frame's own `rbp`.
    const IN_REGISTER: u32 = u32::MAX;

    pub fn has_place_of(&self, other: &Self) -> bool {
        (self.offset, self.is_relative) == (other.offset, other.is_relative)
    }
}

#[derive(Clone, Copy)]
pub struct StackFrame {
    pub address: usize,
    sp: usize,
    bp: usize,
}

impl StackFrame {
    /// That of other code, whose next instruction is just before `address`.
    pub fn new(address: u64, sp: u64, bp: u64) -> Self {
        Self { address: address as usize, sp: sp as usize, bp: bp as usize }
    }

    /// Fills `addresses`, which are zeros, as far as the stack leads, and returns how many there are. The stack may be damaged.
    pub fn salvage(self, addresses: &mut [usize], rule: impl FnMut(usize) -> Option<Rule>) -> usize {
        let load = |at: usize| super::readable::read_word(at as u64).map(|word| word as usize).ok_or(Stop::Unknown);
        _ = self.follow(addresses, load, rule, |_, _, _| ());
        addresses.iter().take_while(|&&address| address != 0).count()
    }

    /// That of the caller, which must not return while this is in use.
    #[inline(always)]
    pub fn here() -> Self {
        let (address, sp, bp);
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") address, out("rcx") sp, out("rdx") bp,
                options(nomem, nostack, preserves_flags)
            );
        }
        Self { address, sp, bp }
    }

    /// Fills `addresses` from the innermost outwards, and returns how many there are. Rules that were kept from earlier
    /// may be those of a library that has since been unloaded, so it reads only what is known to be the stack.
    #[inline]
    pub fn retrace(self, addresses: &mut [usize], rule: impl FnMut(usize) -> Option<Rule>) -> Result<usize, Stop> {
        // SAFETY: the stack that this thread is on can be read.
        Ok(self.follow(addresses, unsafe { loader(self.known_stack()) }, rule, |_, _, _| ())?.0)
    }

    /// What is known to be the stack, from this frame outwards.
    #[inline(always)]
    fn known_stack(&self) -> Range<usize> {
        let (low, high) = STACK.get();
        if self.sp < low { 0..0 } else { self.sp..high }
    }

    /// [`Self::retrace`], which returns the clues in the order in which it depends on them.
    pub fn clues(self, addresses: &mut [usize], rule: impl FnMut(usize) -> Option<Rule>) -> Option<Vec<Clue>> {
        let (mut clues, mut bp_offset, mut is_near) = (Vec::new(), Clue::IN_REGISTER, true);
        let step = |rule, inner: Self, outer: Self| {
            let Rule::Step { from_bp, saved_bp, .. } = rule else { return };
            let offset = |from_end: i16| outer.sp.wrapping_add_signed(from_end.into()).wrapping_sub(self.sp) as u32;
            is_near &= outer.sp.wrapping_sub(self.sp) < i32::MAX as usize;
            if from_bp {
                clues.push(Clue { offset: bp_offset, is_relative: true, value: inner.bp.wrapping_sub(self.sp) });
            }
            bp_offset = saved_bp.map_or(bp_offset, offset);
            clues.push(Clue { offset: offset(-8), is_relative: false, value: outer.address });
        };
        // SAFETY: the stack that this thread is on can be read.
        self.follow(addresses, unsafe { loader(self.known_stack()) }, rule, step).ok()?;
        is_near.then_some(clues)
    }

    /// Gives what this stack has in the place of a clue, unless that is outside what is known to be the stack.
    #[inline(always)]
    pub fn clue_reader(self) -> impl Fn(&Clue) -> Option<usize> {
        // SAFETY: the stack that this thread is on can be read.
        let load = unsafe { loader(self.known_stack()) };
        move |clue| {
            let word = match clue.offset {
                Clue::IN_REGISTER => self.bp,
                offset => load(self.sp + offset as usize).ok()?,
            };
            Some(word.wrapping_sub(if clue.is_relative { self.sp } else { 0 }))
        }
    }

    /// [`Self::retrace`], with rules of the code that is loaded now.
    pub fn explore(self, addresses: &mut [usize], mut rule: impl FnMut(usize) -> Rule) -> Result<usize, Stop> {
        let rule = |address| Some(rule(address));
        // SAFETY: the rules are the compiler's.
        let (depth, top) = self.follow(addresses, unsafe { loader(self.sp..usize::MAX) }, rule, |_, _, _| ())?;
        let (low, high) = STACK.get();
        STACK.set(if self.sp <= high && low <= top { (low.min(self.sp), high.max(top)) } else { (self.sp, top) });
        Ok(depth)
    }

    /// Returns the depth, and where on the stack it ended. `step` is given each rule, with the frames that it joins.
    #[inline(always)]
    fn follow(
        mut self,
        addresses: &mut [usize],
        load: impl Fn(usize) -> Result<usize, Stop>,
        mut rule: impl FnMut(usize) -> Option<Rule>,
        mut step: impl FnMut(Rule, Self, Self),
    ) -> Result<(usize, usize), Stop> {
        let mut depth = 0;
        while depth < addresses.len() && self.address != 0 {
            addresses[depth] = self.address;
            depth += 1;
            match rule(self.address).ok_or(Stop::Unknown)? {
                rule @ Rule::Step { from_bp, size, saved_bp } => {
                    let sp = if from_bp { self.bp } else { self.sp }.wrapping_add(size as usize);
                    let bp = saved_bp.map_or(Ok(self.bp), |offset| load(sp.wrapping_add_signed(offset.into())))?;
                    let outer = Self { address: load(sp.wrapping_sub(8))?, sp, bp };
                    step(rule, std::mem::replace(&mut self, outer), outer);
                }
                Rule::Outermost => break,
                Rule::Complex => return Err(Stop::Complex),
            }
        }
        Ok((depth, self.sp))
    }
}

/// # Safety
/// The words in this range that it is asked for can be read.
#[inline(always)]
unsafe fn loader(readable: Range<usize>) -> impl Fn(usize) -> Result<usize, Stop> {
    move |at| match at >= readable.start && at.saturating_add(8) <= readable.end {
        // SAFETY: as for the caller.
        true => Ok(unsafe { std::ptr::with_exposed_provenance::<usize>(at).read_unaligned() }),
        false => Err(Stop::Unknown),
    }
}
