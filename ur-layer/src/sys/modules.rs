//! Which library an address or a symbol is in.

use std::ffi::{CStr, CString};
use std::{os::unix::ffi::OsStrExt, path::Path, path::PathBuf, ptr::NonNull, sync::Mutex};
use ur_abi::Loader;
use ur_host::foreign::{Address, Module, find_in_modules, is_named, loaded_paths};

/// The base address and the name of the library or program that `address` is in. `dladdr` would go through all of its
/// symbols too.
fn containing(address: Address) -> Option<(usize, &'static Path)> {
    find_in_modules(|name, segments| {
        let first = segments.next()?;
        let base = first.start & !0xfff;
        std::iter::once(first).chain(segments).any(|segment| segment.contains(&address.addr())).then_some((base, name))
    })
}

/// How many libraries the process has unloaded.
pub fn unloads() -> u64 {
    unsafe extern "C" fn first(info: *mut libc::dl_phdr_info, _: usize, count: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the C library gives the first, and `unloads` the other.
        unsafe { count.cast::<u64>().write((*info).dlpi_subs) };
        1
    }
    let mut count = 0_u64;
    // SAFETY: as that function needs.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut count).cast()) };
    count
}

/// The same for all addresses in one library.
pub fn base(address: Address) -> Option<usize> {
    Some(containing(address)?.0)
}

pub fn is_ours(address: Address) -> bool {
    base(address) == base(is_ours as Address)
}

/// The file that `address` was loaded from.
pub fn file_at(address: Address) -> Option<PathBuf> {
    let (_, name) = containing(address)?;
    if name == Path::new("") {
        return std::env::current_exe().ok();
    }
    if name.is_absolute() {
        return Some(name.to_owned());
    }
    Some(Module::loaded(name)?.folder()?.join(name.file_name()?))
}

/// Whether the name of that file starts so.
pub fn is_in(address: Address, library: &str) -> bool {
    file_at(address).is_some_and(|path| is_named(&path, library))
}

/// The library that `address` is in.
pub fn module_at(address: Address) -> Option<Module> {
    let mut module = Module::loaded(containing(address)?.1)?;
    module.path = file_at(address)?;
    Some(module)
}

/// An address in the program itself: that of its headers.
pub fn in_program() -> Address {
    find_in_modules(|_, segments| segments.next()).map_or(std::ptr::null(), |first| first.start as Address)
}

/// What the dynamic linker has added to the addresses in the file that `address` was loaded from.
pub fn bias(address: Address) -> Option<u64> {
    let base = base(address)?;
    // SAFETY: a library starts with its ELF header, which has the type at this offset.
    let is_fixed = unsafe { ((base + 16) as *const u16).read() } == libc::ET_EXEC;
    Some(if is_fixed { 0 } else { base as u64 })
}

/// The loader in the library or program that `address` is in, if it has one.
pub fn loader_at(address: Address) -> Option<(Loader, PathBuf)> {
    let path = file_at(address).filter(|_| !is_ours(address))?;
    Some((loader_in(&path)?, path))
}

/// Several variables lead here at start-up, so each file is read once.
pub fn loader_in(path: &Path) -> Option<Loader> {
    static KNOWN: Mutex<Vec<(PathBuf, Option<Loader>)>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock().unwrap();
    if let Some((_, loader)) = known.iter().find(|(file, _)| file == path) {
        return *loader;
    }
    let loader = ur_host::loader_in(path);
    known.push((path.to_owned(), loader));
    loader
}

/// What the dynamic linker would have bound `name` to, for code at `caller`, had the layer not been loaded.
pub fn shadowed(name: &str, caller: Address) -> Option<Address> {
    let symbol = CString::new(name).ok()?;
    // SAFETY: plain calls. The second takes back the error that the program could otherwise read.
    let next: Address = unsafe { (libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()), libc::dlerror()).0 }.cast();
    if !next.is_null() {
        return Some(next);
    }
    // Python loads the loader with `RTLD_LOCAL`, where `RTLD_NEXT` does not look.
    let among = |library: &Path| Module::loaded(library)?.symbol(name).filter(|&found| !is_ours(found));
    containing(caller).and_then(|(_, library)| among(library)).or_else(|| among(ur_abi::SHARED_LOADER.as_ref()))
}

/// [`shadowed`], which leaves the caller's library free to be unloaded. If that does not itself link a library that has
/// the symbol, it is taken from one whose name starts with `owner`.
pub fn shadowed_in_passing(name: &CStr, caller: Address, owner: &str) -> Option<Address> {
    // SAFETY: plain calls. The second takes back the error that the program could otherwise read.
    let find = |scope| unsafe { (libc::dlsym(scope, name.as_ptr()), libc::dlerror()).0 }.cast_const().cast::<()>();
    let is_theirs = |found: &Address| !found.is_null() && !is_ours(*found);
    let among = |library: &Path| {
        let path = CString::new(library.as_os_str().as_bytes()).ok()?;
        // SAFETY: it loads nothing.
        let handle = NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })?;
        let found = find(handle.as_ptr());
        // SAFETY: it only gives back the reference that was taken above.
        unsafe { libc::dlclose(handle.as_ptr()) };
        Some(found).filter(is_theirs)
    };
    let of_owner = || loaded_paths().iter().filter(|path| is_named(path, owner)).find_map(|path| among(path));
    Some(find(libc::RTLD_NEXT)).filter(is_theirs).or_else(|| among(containing(caller)?.1)).or_else(of_owner)
}
