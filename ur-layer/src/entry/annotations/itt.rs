//! A collector for Intel's ITT. Tasks, regions and frames are ranges, and markers are marks.
//!
//! Each client has its own copy of ITT's static part, whose list of functions is filled in here. The names and handles
//! that the callbacks get are that part's or ours, and have the same layout.

use crate::observe::handles::{self, Domain};
use crate::observe::ranges::{self, Nest, c_name};
use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;
use ur_host::foreign::Address;
use ur_trace::format::ranges::{Annotator::Itt, Kind};

/// `__itt_id`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Id([u64; 3]);

/// The start of an `__itt_string_handle`.
#[repr(C)]
struct Text(*const c_char);

/// `__itt_api_info`.
#[repr(C)]
struct Function {
    name: *const c_char,
    target: *mut Address,
    first_target: Address,
    absent_target: Address,
    group: u32,
}

/// The start of an `__itt_global`.
#[repr(C)]
struct Client {
    before: [u64; 15],
    /// It ends with one that has no name.
    functions: *const Function,
    between: [u64; 2],
    /// Those that it made before it called us.
    domains: *const Domain,
}

impl Domain {
    fn name(&self) -> &[u8] {
        // SAFETY: a domain has a C string or null.
        unsafe { c_name(self.name) }
    }

    /// A TBB that is linked into the program shares its copy of ITT.
    fn silence_if_tbbs(&self) {
        if self.name() == b"tbb" || self.name().starts_with(b"tbb.") {
            self.flags.store(0, Relaxed);
        }
    }

    fn nest(&self) -> Nest {
        Nest { domain: std::ptr::from_ref(self).addr(), ..Nest::of(Itt, Kind::Range) }
    }

    /// `kind` keeps apart the ids of tasks, regions and frames.
    fn id(&self, kind: u8, Id([first, second, third]): Id) -> [u64; 5] {
        [self.nest().domain as u64, kind.into(), first, second, third]
    }

    /// What has no name of its own has the domain's.
    fn or<'a>(&'a self, name: Option<&'a Text>) -> &'a [u8] {
        // SAFETY: a handle has a C string or null.
        name.map_or_else(|| self.name(), |name| unsafe { c_name(name.0) })
    }
}

fn enabled(domain: Option<&Domain>) -> impl Iterator<Item = &Domain> {
    domain.filter(|domain| domain.flags.load(Relaxed) != 0).into_iter()
}

unsafe extern "C" fn domain_create(name: *const c_char) -> Option<&'static Domain> {
    // SAFETY: the program passes a C string or null.
    let handle = handles::handle(unsafe { c_name(name) }).filter(|_| !name.is_null())?;
    handle.domain.silence_if_tbbs();
    Some(&handle.domain)
}

unsafe extern "C" fn string_handle_create(name: *const c_char) -> Option<&'static handles::Handle> {
    // SAFETY: the program passes a C string or null.
    handles::handle(unsafe { c_name(name) }).filter(|_| !name.is_null())
}

extern "C" fn task_begin(domain: Option<&Domain>, _id: Id, _parent: Id, name: Option<&Text>) {
    enabled(domain).for_each(|domain| ranges::push(domain.nest(), domain.or(name)));
}

extern "C" fn task_begin_fn(domain: Option<&Domain>, id: Id, parent: Id, _function: Address) {
    task_begin(domain, id, parent, None);
}

extern "C" fn task_end(domain: Option<&Domain>) {
    enabled(domain).for_each(|domain| ranges::pop(domain.nest()));
}

extern "C" fn begin_by_id<const KIND: u8>(domain: Option<&Domain>, id: Id, _parent: Id, name: Option<&Text>) {
    enabled(domain).for_each(|domain| ranges::start_with_id(Itt, &domain.id(KIND, id), domain.or(name)));
}

extern "C" fn end_by_id<const KIND: u8>(domain: Option<&Domain>, id: Id) {
    enabled(domain).for_each(|domain| ranges::stop_by_id(Itt, &domain.id(KIND, id)));
}

const TASK: u8 = 0;
const REGION: u8 = 1;
const FRAME: u8 = 2;
const NO_ID: Id = Id([0; 3]);

extern "C" fn frame_end(domain: Option<&Domain>, id: Option<&Id>) {
    end_by_id::<FRAME>(domain, *id.unwrap_or(&NO_ID));
}

/// A frame that begins ends the one before it that has the same id.
extern "C" fn frame_begin(domain: Option<&Domain>, id: Option<&Id>) {
    frame_end(domain, id);
    begin_by_id::<FRAME>(domain, *id.unwrap_or(&NO_ID), NO_ID, None);
}

extern "C" fn marker(domain: Option<&Domain>, _id: Id, name: Option<&Text>, _scope: u32) {
    enabled(domain).for_each(|domain| ranges::mark(Itt, domain.or(name)));
}

fn ours(name: &[u8]) -> Option<Address> {
    Some(match name.strip_prefix(b"__itt_")? {
        b"domain_create" => domain_create as Address,
        b"string_handle_create" => string_handle_create as Address,
        b"task_begin" => task_begin as Address,
        b"task_begin_fn" => task_begin_fn as Address,
        b"task_end" => task_end as Address,
        b"task_begin_overlapped" => begin_by_id::<TASK> as Address,
        b"task_end_overlapped" => end_by_id::<TASK> as Address,
        b"region_begin" => begin_by_id::<REGION> as Address,
        b"region_end" => end_by_id::<REGION> as Address,
        b"frame_begin_v3" => frame_begin as Address,
        b"frame_end_v3" => frame_end as Address,
        b"marker" => marker as Address,
        _ => return None,
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_api_init(client: *const Client, _groups: u32) {
    // SAFETY: ITT passes its own state, whose lock it holds.
    unsafe {
        for function in (0..).map(|at| &*(*client).functions.add(at)).take_while(|function| !function.name.is_null()) {
            function.target.write(ours(c_name(function.name)).unwrap_or(function.absent_target));
        }
        std::iter::successors((*client).domains.as_ref(), |domain| domain.next.as_ref())
            .for_each(Domain::silence_if_tbbs);
    }
}
