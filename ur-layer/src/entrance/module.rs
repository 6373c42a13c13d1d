//! Libraries in the process.

use super::Address;
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, CString, OsStr};
use std::ops::Range;
use std::{mem::ManuallyDrop, os::unix::ffi::OsStrExt, path::Path, path::PathBuf, sync::Mutex};
use ur_abi::Loader;

/// A library that stays loaded from now on, because slots point into it.
pub struct Module {
    library: ManuallyDrop<Library>,
    pub path: PathBuf,
}

/// The first answer that `ask` gives for the program or a library. It gets each one's name, which is empty for the
/// program, and the addresses of its segments.
fn search<T, F>(ask: F) -> Option<T>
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
            let mut segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD).map(|it| {
                let start = info.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
                start..start + it.p_memsz as usize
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

/// The base address and the name of the library or program that `address` is in. `dladdr` would go through all of its
/// symbols too.
fn containing(address: Address) -> Option<(usize, &'static Path)> {
    search(|name, segments| {
        let first = segments.next()?;
        let base = first.start & !0xfff;
        std::iter::once(first).chain(segments).any(|it| it.contains(&address.addr())).then_some((base, name))
    })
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
    // It is relative to a directory that the program may have left. The dynamic linker remembers which.
    let mut origin = [0_u8; libc::PATH_MAX as usize];
    let handle = ManuallyDrop::into_inner(Module::loaded(name)?.library).into_raw();
    // SAFETY: the handle is open, and the buffer holds any path.
    (unsafe { libc::dlinfo(handle, libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) } == 0).then_some(())?;
    Some(Path::new(OsStr::from_bytes(CStr::from_bytes_until_nul(&origin).ok()?.to_bytes())).join(name.file_name()?))
}

/// The file that `address` was loaded from, and the address as that file has it.
pub fn place_in_file(address: Address) -> Option<(PathBuf, u64)> {
    let base = base(address)?;
    // SAFETY: a library starts with its ELF header, which has the type at this offset.
    let is_fixed = unsafe { ((base + 16) as *const u16).read() } == libc::ET_EXEC;
    Some((file_at(address)?, (address.addr() - if is_fixed { 0 } else { base }) as u64))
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
    known.iter().find(|(file, _)| file == path).map(|(_, loader)| *loader).unwrap_or_else(|| {
        let loader = ur_host::loader_in(path);
        known.push((path.to_owned(), loader));
        loader
    })
}

pub fn is_named(library: &Path, prefix: &str) -> bool {
    library.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// What the dynamic linker would have bound `name` to, for code at `caller`, had the layer not been loaded.
pub fn shadowed(name: &str, caller: Address) -> Option<Address> {
    let symbol = CString::new(name).ok()?;
    // SAFETY: plain calls. The second takes back the error that the program could otherwise read.
    let next: Address = unsafe { (libc::dlsym(libc::RTLD_NEXT, symbol.as_ptr()), libc::dlerror()).0 }.cast();
    // Python loads the loader with `RTLD_LOCAL`, where `RTLD_NEXT` does not look.
    let among = |library: &Path| Module::loaded(library)?.symbol(name).filter(|&found| !is_ours(found));
    Some(next)
        .filter(|next| !next.is_null())
        .or_else(|| among(containing(caller)?.1))
        .or_else(|| among(ur_abi::SHARED_LOADER.as_ref()))
}

/// The libraries that are loaded.
pub fn all() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    search(|name, _| {
        paths.push(name.to_owned());
        None::<()>
    });
    paths
}

impl Module {
    pub fn open(path: &Path) -> Result<Self, libloading::Error> {
        Self::with_flags(path, RTLD_LAZY)
    }

    /// `None` unless the program has loaded it.
    pub fn loaded(path: &Path) -> Option<Self> {
        Self::with_flags(path, RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    /// The library that `address` is in.
    pub fn at(address: Address) -> Option<Self> {
        Some(Self { path: file_at(address)?, ..Self::loaded(containing(address)?.1)? })
    }

    fn with_flags(path: &Path, flags: libc::c_int) -> Result<Self, libloading::Error> {
        // SAFETY: these are the libraries of the program's own runtime.
        Ok(Self { library: ManuallyDrop::new(unsafe { Library::open(Some(path), flags) }?), path: path.to_owned() })
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> anyhow::Result<F> {
        // SAFETY: as for the caller.
        let symbol = unsafe { self.library.get::<F>(name.as_bytes()) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| anyhow::anyhow!("{} is too old: it has no {name}", self.path.display()))
    }

    /// # Safety
    /// The function takes these integers and pointers.
    pub unsafe fn call(&self, name: &str, arguments: &[u64]) -> anyhow::Result<u32> {
        // SAFETY: as for the caller.
        Ok(unsafe { super::below::invoke(self.function(name)?, arguments) }.unwrap_or(u32::MAX))
    }

    /// In this library or one that it needs.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        // SAFETY: only the address is taken.
        Some(unsafe { self.library.get::<Address>(name.as_bytes()) }.ok()?.into_raw().cast_const().cast())
    }
}
