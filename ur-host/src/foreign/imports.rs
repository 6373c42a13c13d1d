//! Finds libraries by what they call, and changes where those calls go. No symbol is added, so nothing else in the
//! program is affected.

use super::module::{Address, Module, find_in_modules};
use anyhow::{Context, Result, ensure};
use memchr::memmem;
use memmap2::Mmap;
use object::elf::{PT_GNU_RELRO, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationFlags, RelocationTarget, SymbolKind};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{ffi::CString, fs::File, path::Path, path::PathBuf};

const PAGE: u64 = 4096;
/// Every adapter exports it.
const GETTER: &str = "urGetEnqueueProcAddrTable";

/// The program, or a library that it has loaded.
pub struct Importer {
    /// It is empty for the program.
    path: PathBuf,
    bytes: Mmap,
    base: u64,
}

impl Importer {
    /// UR's adapters that call a function whose name starts so, whatever their files are called.
    pub fn all_of(function: &str) -> Vec<Self> {
        let mut loaded = Vec::new();
        find_in_modules(|path, segments| {
            loaded.extend(segments.next().map(|first| (path.to_owned(), first.start)));
            None::<()>
        });
        let opened = loaded.into_iter().filter_map(|(path, start)| Self::open(&path, start).ok());
        opened.filter(|importer| importer.names(GETTER) && importer.names(function)).collect()
    }

    /// `None` if no symbol of it has any of these parts. `start` is the address of its first segment.
    pub fn naming_any(path: &Path, start: usize, parts: &[&str]) -> Result<Option<Self>> {
        // SAFETY: a plain call.
        if start as u64 == unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } {
            // The kernel's own library has no file.
            return Ok(None);
        }
        Ok(Some(Self::open(path, start)?).filter(|importer| parts.iter().any(|part| importer.names(part))))
    }

    fn open(path: &Path, start: usize) -> Result<Self> {
        let file = File::open(if path == Path::new("") { Path::new("/proc/self/exe") } else { path })?;
        // SAFETY: the dynamic linker has it mapped too.
        let bytes = unsafe { Mmap::map(&file) }?;
        let first = ElfFile64::<object::Endianness>::parse(&*bytes)?.segments().next().map(|first| first.address());
        Ok(Self { path: path.into(), bytes, base: (start as u64).wrapping_sub(first.unwrap_or(0)) })
    }

    fn names(&self, part: &str) -> bool {
        let file = ElfFile64::<object::Endianness>::parse(&*self.bytes).ok();
        let names = file.as_ref().and_then(|file| file.section_by_name(".dynstr")?.data().ok());
        names.is_some_and(|names| memmem::find(names, part.as_bytes()).is_some())
    }

    /// The wanted functions that it imports, each with what the dynamic linker binds it to. It stays loaded from now on.
    /// It fails if one of its variables holds the address of one, since the program may have changed that.
    pub fn calls(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, Address)>> {
        let (file, own) = (ElfFile64::<object::Endianness>::parse(&*self.bytes)?, Module::loaded(&self.path));
        let (symbols, mut found) = (file.dynamic_symbol_table().context("it imports nothing")?, Vec::new());
        for (_, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = symbols.symbol_by_index(symbol)?;
            let (name, RelocationFlags::Elf { r_type }) = (symbol.name()?, relocation.flags()) else { continue };
            let is_function = r_type == R_X86_64_JUMP_SLOT || symbol.kind() == SymbolKind::Text;
            if !symbol.is_undefined() || !is_function || !is_wanted(name) {
                continue;
            }
            // A program at a fixed place has an address of its own for a function whose address it keeps.
            let is_slot = [R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT].contains(&r_type) && symbol.address() == 0;
            ensure!(is_slot, "it keeps the address of {name}");
            let text = CString::new(name)?;
            // SAFETY: plain calls. The second takes back the error that the program could otherwise read.
            let global: Address = unsafe { (libc::dlsym(libc::RTLD_DEFAULT, text.as_ptr()), libc::dlerror()).0 }.cast();
            let bound = Some(global).filter(|global| !global.is_null()).or_else(|| own.as_ref()?.symbol(name));
            found.extend(bound.map(|target| (name.into(), target)));
        }
        Ok(found)
    }

    /// Its calls go to what `target` gives for their names.
    ///
    /// # Safety
    /// It stays loaded meanwhile, and each target has the signature of the function that it replaces.
    pub unsafe fn redirect(&self, mut target: impl FnMut(&str) -> Option<Address>) -> Result<()> {
        let file = ElfFile64::<object::Endianness>::parse(&*self.bytes)?;
        let (symbols, endian) = (file.dynamic_symbol_table().context("it imports nothing")?, file.endian());
        // The dynamic linker has made the whole pages of this segment read-only.
        let fixed = file.elf_program_headers().iter().find(|header| header.p_type(endian) == PT_GNU_RELRO);
        let fixed = fixed.map_or(0..0, |header| {
            header.p_vaddr(endian)..(header.p_vaddr(endian) + header.p_memsz(endian)) / PAGE * PAGE
        });
        for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let Some(to) = target(symbols.symbol_by_index(symbol)?.name()?) else { continue };
            let place = self.base + offset;
            // SAFETY: the place holds the function's address, and its page gets back the access that it had.
            unsafe {
                let protect = |more| libc::mprotect((place / PAGE * PAGE) as _, PAGE as _, libc::PROT_READ | more) == 0;
                ensure!(!fixed.contains(&offset) || protect(libc::PROT_WRITE), std::io::Error::last_os_error());
                AtomicPtr::from_ptr(place as *mut *mut ()).store(to.cast_mut(), Ordering::Release);
                _ = fixed.contains(&offset) && protect(0);
            }
        }
        Ok(())
    }
}
