//! The callbacks of Kokkos Tools. Labels name kernels, views name allocations, and regions and sections are ranges.

use crate::observe::ranges::{self, Nest, c_name};
use crate::observe::{blocks, handles};
use crate::sys::modules;
use std::ffi::c_char;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use ur_host::foreign::Address;
use ur_trace::format::ranges::{Annotator::Kokkos, Kind};
use ur_trace::format::spans::Span;

const REGIONS: Nest = Nest::of(Kokkos, Kind::Range);
const LABELS: Nest = Nest::of(Kokkos, Kind::Kernel);

/// Whether the Kokkos at `caller` has been given callbacks by the program, which a library of tools would replace. A
/// stripped file does not tell. `None` if no Kokkos that can load tools is there: one that cannot would warn of ours.
pub fn has_tool(caller: Address) -> Option<bool> {
    let bytes = ur_host::map(&modules::file_at(caller)?).ok()?;
    let file = ur_abi::LoaderFile::parse(&bytes).ok().filter(|file| file.says("Unable to load KokkosP library"))?;
    let Some(function) = file.function("_ZN6Kokkos5Tools20profileLibraryLoadedEv") else { return Some(false) };
    // The file on the disk may have been rebuilt since it was loaded.
    let (base, address) = (modules::base(caller)?, function.wrapping_add(modules::bias(caller)?) as usize);
    // SAFETY: the first page of a loaded file is mapped. It has the file's build id.
    let is_same = bytes.get(..4096) == Some(unsafe { std::slice::from_raw_parts(base as *const u8, 4096) });
    // SAFETY: it is `bool Kokkos::Tools::profileLibraryLoaded()`, which only reads.
    Some(is_same && unsafe { std::mem::transmute::<usize, extern "C" fn() -> bool>(address) }())
}

/// Without this answer, Kokkos would wait for the device before and after each kernel.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, requires_global_fencing: Option<&mut bool>) {
    requires_global_fencing.into_iter().for_each(|setting| *setting = false);
}

macro_rules! kernels {
    ($($begin:ident $end:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(label: *const c_char, _device: u32, _id: *mut u64) {
            // SAFETY: Kokkos passes a C string.
            ranges::push(LABELS, unsafe { c_name(label) });
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            ranges::pop(LABELS);
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for,
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce,
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    ranges::push(REGIONS, unsafe { c_name(name) });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    ranges::pop(REGIONS);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    ranges::mark(Kokkos, unsafe { c_name(name) });
}

/// The name of each of the latest sections, by the remainder of its id.
static SECTIONS: [AtomicPtr<c_char>; 4096] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 4096];

fn section(id: u32) -> &'static AtomicPtr<c_char> {
    &SECTIONS[id as usize % SECTIONS.len()]
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, id: Option<&mut u32>) {
    static MADE: AtomicU32 = AtomicU32::new(0);
    // SAFETY: Kokkos passes a C string.
    if let Some((id, handle)) = id.zip(handles::handle(unsafe { c_name(name) })) {
        *id = MADE.fetch_add(1, Relaxed);
        section(*id).store(handle.name.cast_mut(), Release);
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(id: u32) {
    // SAFETY: it is null, or the name of a handle.
    ranges::start_with_id(Kokkos, &[id.into()], unsafe { c_name(section(id).load(Acquire)) });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    ranges::stop_by_id(Kokkos, &[id.into()]);
}

/// The name of a memory space.
#[repr(C)]
struct Space([u8; 64]);

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_allocate_data(space: Space, label: *const c_char, pointer: *const (), size: u64) {
    // The other spaces do not allocate through UR.
    if space.0.starts_with(b"SYCL") {
        // SAFETY: Kokkos passes a C string.
        blocks::declare(Span::Named, pointer, Some(size), unsafe { c_name(label) });
    }
}
