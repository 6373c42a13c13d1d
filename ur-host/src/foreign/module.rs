//! Libraries in the process, and calls into them.

use anyhow::{Result, anyhow};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr};
use std::{mem::ManuallyDrop, ops::Range, os::unix::ffi::OsStrExt, path::Path, path::PathBuf};

/// Of a function.
pub type Address = *const ();

/// Calls a C function that takes up to six integers and pointers. `None` if it is null.
///
/// # Safety
/// `function` is null, or takes these integers and pointers.
#[inline]
pub unsafe fn invoke(function: Address, arguments: &[u64]) -> Option<u32> {
    let mut all = [0; 6];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f] = all;
    // SAFETY: six integers travel in registers, so those that it does not take do no harm.
    let function = unsafe {
        std::mem::transmute::<Address, Option<unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> u32>>(function)
    }?;
    // SAFETY: as for the caller.
    Some(unsafe { function(a, b, c, d, e, f) })
}

/// [`invoke`], for a function of up to 14 parameters. Those after `arguments` get zero.
///
/// # Safety
/// As for [`invoke`].
pub unsafe fn invoke_long(function: Address, arguments: &[u64]) -> Option<u32> {
    type Long = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
    let mut all = [0; 14];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = all;
    // SAFETY: as for the caller. In the C convention, integers that the callee does not take do no harm.
    unsafe { Some(std::mem::transmute::<Address, Option<Long>>(function)?(a, b, c, d, e, f, g, h, i, j, k, l, m, n)) }
}

/// The first answer that `ask` gives for the program or a library. It gets each one's name, which is empty for the
/// program, and the addresses of its segments.
pub fn find_in_modules<T, F>(ask: F) -> Option<T>
where
    F: FnMut(&'static Path, &mut dyn Iterator<Item = Range<usize>>) -> Option<T>,
{
    unsafe extern "C" fn visit<T, F>(info: *mut libc::dl_phdr_info, _: usize, state: *mut libc::c_void) -> libc::c_int
    where
        F: FnMut(&'static Path, &mut dyn Iterator<Item = Range<usize>>) -> Option<T>,
    {
        // SAFETY: the dynamic linker passes a library's description, and our own pointer. The name lives as long as the
        // library.
        unsafe {
            let (info, (ask, answer)) = (&*info, &mut *state.cast::<(F, Option<T>)>());
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let mut segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                start..start + header.p_memsz as usize
            });
            *answer = ask(OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes()).as_ref(), &mut segments);
            answer.is_some().into()
        }
    }
    let mut state = (ask, None);
    // SAFETY: the callback gets the state that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit::<T, F>), (&raw mut state).cast()) };
    state.1
}

/// How many libraries have been loaded so far, with those that are gone.
pub fn loads() -> u64 {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, loads: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the dynamic linker passes a library's description, and our own pointer.
        unsafe { loads.cast::<u64>().write((*info).dlpi_adds) };
        1
    }
    let mut loads = 0_u64;
    // SAFETY: the callback gets the number that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut loads).cast()) };
    loads
}

/// The libraries that are loaded.
pub fn loaded_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    find_in_modules(|name, _| {
        paths.push(name.to_owned());
        None::<()>
    });
    paths
}

pub fn is_named(library: &Path, prefix: &str) -> bool {
    library.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// A library that stays loaded from now on, because we keep pointers into it.
pub struct Module {
    library: ManuallyDrop<Library>,
    pub path: PathBuf,
}

impl Module {
    pub fn open(path: &Path) -> Result<Self, libloading::Error> {
        Self::with_flags(path, RTLD_LAZY)
    }

    /// `None` unless the program has loaded it.
    pub fn loaded(path: &Path) -> Option<Self> {
        Self::with_flags(path, RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// The same for each name of one library.
    pub fn id(&self) -> usize {
        // SAFETY: the copy is never closed.
        unsafe { std::ptr::read(&*self.library) }.into_raw().addr()
    }

    /// The folder that it was loaded from, even if its name is relative to a directory that the program has left.
    pub fn folder(self) -> Option<PathBuf> {
        let (handle, mut origin) = (ManuallyDrop::into_inner(self.library).into_raw(), [0_u8; libc::PATH_MAX as usize]);
        // SAFETY: the handle is open, and the buffer holds any path.
        if unsafe { libc::dlinfo(handle, libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) } != 0 {
            return None;
        }
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&origin).ok()?.to_bytes()).into())
    }

    fn with_flags(path: &Path, flags: libc::c_int) -> Result<Self, libloading::Error> {
        // SAFETY: these are the libraries of the program's own runtime.
        Ok(Self { library: ManuallyDrop::new(unsafe { Library::open(Some(path), flags) }?), path: path.to_owned() })
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: as for the caller.
        let symbol = unsafe { self.library.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| anyhow!("{} is too old: it has no {name}", self.path.display()))
    }

    /// # Safety
    /// The function takes these integers and pointers.
    pub unsafe fn call(&self, name: &str, arguments: &[u64]) -> Result<u32> {
        // SAFETY: as for the caller.
        Ok(unsafe { invoke(self.function(name)?, arguments) }.unwrap_or(u32::MAX))
    }

    /// In this library or one that it needs.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        // SAFETY: only the address is taken.
        Some(unsafe { self.library.get::<Address>(name.as_bytes()) }.ok()?.into_raw().cast_const().cast())
    }
}
