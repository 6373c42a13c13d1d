//! The functions of AMD's ROCTx. Each call also goes on to the real library, so another tool sees it too.

use crate::observe::ranges::{self, Nest, c_name};
use crate::session::lifecycle::wants_annotations;
use crate::sys::{modules, shield::guarded};
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use ur_host::foreign::{Address, Module, is_named, loaded_paths};
use ur_trace::format::ranges::{Annotator::Roctx, Kind};

const RANGES: Nest = Nest::of(Roctx, Kind::Range);
const LIBRARIES: [&str; 2] = ["libroctx", "librocprofiler-sdk-roctx"];

/// A function of the real library.
struct Real {
    name: &'static str,
    /// Once it has been looked for, its address or [`Self::ABSENT`].
    address: AtomicUsize,
}

impl Real {
    const ABSENT: usize = 1;

    const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[cold]
    fn find(&self) -> usize {
        let in_library = || {
            let mut paths =
                loaded_paths().into_iter().filter(|path| LIBRARIES.iter().any(|start| is_named(path, start)));
            paths.find_map(|path| Module::loaded(&path)?.symbol(self.name))
        };
        let found = guarded(|| modules::shadowed(self.name, std::ptr::null()).or_else(in_library)).flatten();
        let address = found.map_or(Self::ABSENT, Address::expose_provenance);
        self.address.store(address, Relaxed);
        address
    }

    /// # Safety
    /// It is the argument that the program gave to the function of this name, if that takes one.
    unsafe fn call(&self, argument: u64) -> Option<u64> {
        let address = Some(self.address.load(Relaxed)).filter(|&address| address != 0).unwrap_or_else(|| self.find());
        // SAFETY: as for the caller. Each of these functions takes at most one word, and returns at most one.
        let function = || unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(address) };
        (address != Self::ABSENT).then(|| function()(argument))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxMarkA(name: *const c_char) {
    static REAL: Real = Real::new("roctxMarkA");
    // SAFETY: the program passes a C string or null.
    unsafe {
        wants_annotations().then(|| ranges::mark(Roctx, c_name(name)));
        REAL.call(name as u64);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(name: *const c_char) -> c_int {
    static REAL: Real = Real::new("roctxRangePushA");
    // SAFETY: the program passes a C string or null.
    unsafe {
        wants_annotations().then(|| ranges::push(RANGES, c_name(name)));
        REAL.call(name as u64).unwrap_or(0) as c_int
    }
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    static REAL: Real = Real::new("roctxRangePop");
    wants_annotations().then(|| ranges::pop(RANGES));
    // SAFETY: it takes no argument.
    unsafe { REAL.call(0) }.unwrap_or(0) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangeStartA(name: *const c_char) -> u64 {
    static REAL: Real = Real::new("roctxRangeStartA");
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the program passes a C string or null.
    let (id, name) = unsafe { (REAL.call(name as u64), c_name(name)) };
    let id = id.unwrap_or_else(|| LAST_ID.fetch_add(1, Relaxed) + 1);
    wants_annotations().then(|| ranges::start_with_id(Roctx, &[id], name));
    id
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    static REAL: Real = Real::new("roctxRangeStop");
    ranges::stop_by_id(Roctx, &[id]);
    // SAFETY: it is the program's id.
    unsafe { REAL.call(id) };
}
