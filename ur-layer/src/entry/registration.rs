//! The call by which a program or a library gives SYCL its images of device code, as it is loaded.

use crate::observe::code::images;
use crate::sys::{modules, shield::guarded};
use ur_host::foreign::{Address, invoke};

/// It can be called before the layer's constructor has run. It passes on every register that another signature could use.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sycl_register_lib(list: u64, b: u64, c: u64, d: u64, e: u64, f: u64) {
    // The call may be a jump, so the list, and not the return address, says which library has made it.
    let find = || modules::shadowed_in_passing(c"__sycl_register_lib", list as Address, "libsycl");
    let Some(real) = guarded(find).flatten() else { return };
    // SAFETY: they are the program's own arguments.
    unsafe {
        images::register(list);
        invoke(real, &[list, b, c, d, e, f]);
    }
}
