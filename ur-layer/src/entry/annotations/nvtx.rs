//! A tool for NVTX 3. Each client has its own tables of functions, which are filled in here. The handle of a domain or of a
//! registered string is the address of its name.

use crate::observe::handles;
use crate::observe::ranges::{self, Nest, c_name};
use std::ffi::{c_char, c_int};
use ur_host::foreign::Address;
use ur_trace::format::ranges::{Annotator::Nvtx, Kind};

/// What a push and a pop return where no tool counts their depth, as they do with no tool.
const NOT_TRACKED: c_int = -2;

/// `nvtxEventAttributes_t`, of which a client may give only the start.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    colour_and_payload: [u32; 7],
    message_type: i32,
    message: Address,
}

/// A name, as NVTX gives it. Each kind is null, or points to what NVTX's header says.
trait Name: Copy {
    unsafe fn with<T>(self, take: impl FnOnce(&[u8]) -> T) -> T;
}

type Narrow = *const c_char;
type Wide = *const u32;
type Event = *const Attributes;

impl Name for Narrow {
    unsafe fn with<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: it is a C string or null.
        take(unsafe { c_name(self) })
    }
}

impl Name for Wide {
    unsafe fn with<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        let (mut bytes, mut used) = ([0; 1024], 0);
        // SAFETY: it is null, or a string that ends with a zero.
        let letters =
            (0..).map_while(|at| (!self.is_null()).then(|| unsafe { *self.add(at) }).filter(|&letter| letter != 0));
        for letter in letters.map(|letter| char::from_u32(letter).unwrap_or(char::REPLACEMENT_CHARACTER)) {
            let Some(room) = bytes.get_mut(used..used + letter.len_utf8()) else { break };
            used += letter.encode_utf8(room).len();
        }
        take(&bytes[..used])
    }
}

impl Name for Event {
    unsafe fn with<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: the message is read only if the attributes are long enough to have one, and as the type that they give.
        unsafe {
            let has_message = !self.is_null() && usize::from((*self).size) >= size_of::<Attributes>();
            match has_message.then(|| ((*self).message_type, (*self).message)) {
                Some((1 | 3, message)) => (message as Narrow).with(take),
                Some((2, message)) => (message as Wide).with(take),
                _ => take(&[]),
            }
        }
    }
}

fn nest(domain: usize) -> Nest {
    Nest { domain, ..Nest::of(Nvtx, Kind::Range) }
}

unsafe extern "C" fn mark<N: Name>(name: N) {
    // SAFETY: it is the program's name for the mark.
    unsafe { name.with(|name| ranges::mark(Nvtx, name)) }
}

unsafe extern "C" fn start<N: Name>(name: N) -> u64 {
    // SAFETY: it is the program's name for the range.
    unsafe { name.with(|name| ranges::start(Nvtx, name)) }
}

extern "C" fn end(started: u64) {
    ranges::stop(started);
}

unsafe extern "C" fn push<N: Name>(name: N) -> c_int {
    // SAFETY: it is the program's name for the range.
    unsafe { domain_push(0, name) }
}

extern "C" fn pop() -> c_int {
    domain_pop(0)
}

unsafe extern "C" fn domain_mark(_domain: usize, name: Event) {
    // SAFETY: it is the program's name for the mark.
    unsafe { mark(name) }
}

unsafe extern "C" fn domain_start(_domain: usize, name: Event) -> u64 {
    // SAFETY: it is the program's name for the range.
    unsafe { start(name) }
}

extern "C" fn domain_end(_domain: usize, started: u64) {
    ranges::stop(started);
}

unsafe extern "C" fn domain_push<N: Name>(domain: usize, name: N) -> c_int {
    // SAFETY: it is the program's name for the range.
    unsafe { name.with(|name| ranges::push(nest(domain), name)) };
    NOT_TRACKED
}

extern "C" fn domain_pop(domain: usize) -> c_int {
    ranges::pop(nest(domain));
    NOT_TRACKED
}

unsafe extern "C" fn domain_create<N: Name>(name: N) -> Narrow {
    // SAFETY: it is the program's name for the domain or the string.
    unsafe { name.with(handles::handle) }.map_or(std::ptr::null(), |handle| handle.name)
}

unsafe extern "C" fn register<N: Name>(_domain: usize, name: N) -> Narrow {
    // SAFETY: it is the program's string.
    unsafe { domain_create(name) }
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    /// It gives a module's table of pointers to its functions' pointers, and the highest id in that.
    table_of: unsafe extern "C" fn(module: c_int, table: &mut *const *mut Address, last: &mut u32) -> c_int,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(export_table: extern "C" fn(u32) -> Option<&'static Callbacks>) -> c_int {
    const CALLBACKS: u32 = 1;
    let core = [
        (1, mark::<Event> as Address),
        (2, mark::<Narrow> as Address),
        (3, mark::<Wide> as Address),
        (4, start::<Event> as Address),
        (5, start::<Narrow> as Address),
        (6, start::<Wide> as Address),
        (7, end as Address),
        (8, push::<Event> as Address),
        (9, push::<Narrow> as Address),
        (10, push::<Wide> as Address),
        (11, pop as Address),
    ];
    let with_domains = [
        (1, domain_mark as Address),
        (2, domain_start as Address),
        (3, domain_end as Address),
        (4, domain_push::<Event> as Address),
        (5, domain_pop as Address),
        (10, register::<Narrow> as Address),
        (11, register::<Wide> as Address),
        (12, domain_create::<Narrow> as Address),
        (13, domain_create::<Wide> as Address),
    ];
    let Some(callbacks) = export_table(CALLBACKS) else { return 0 };
    for (module, functions) in [(1, &core[..]), (5, &with_domains)] {
        let (mut table, mut last) = (std::ptr::null(), 0);
        // SAFETY: the table has an entry for each id up to the last, which is null or the place of a function's pointer.
        unsafe {
            let has_module = (callbacks.table_of)(module, &mut table, &mut last) != 0;
            for &(id, ours) in functions.iter().filter(|(id, _)| has_module && *id <= last) {
                (*table.add(id as usize)).as_mut().into_iter().for_each(|target| *target = ours);
            }
        }
    }
    1
}
