//! Finds UR's adapters by what they call, and changes where those calls go. No symbol is added, so nothing else in the
//! program is affected.

use super::module::{Address, find_in_modules};
use anyhow::{Context, Result, ensure};
use memchr::memmem;
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, elf::PT_GNU_RELRO};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{fs::File, path::Path};

const PAGE: u64 = 4096;
/// Every adapter exports it.
const GETTER: &str = "urGetEnqueueProcAddrTable";

/// A loaded adapter, whatever its file is called.
pub struct Importer {
    bytes: Mmap,
    base: u64,
}

impl Importer {
    /// Those that call a function whose name starts so.
    pub fn all_of(function: &str) -> Vec<Self> {
        let mut loaded = Vec::new();
        find_in_modules(|path, segments| {
            loaded.extend(segments.next().map(|first| (path.to_owned(), first.start as u64)));
            None::<()>
        });
        loaded.into_iter().filter_map(|(path, base)| Self::open(&path, base, function)).collect()
    }

    fn open(path: &Path, base: u64, function: &str) -> Option<Self> {
        // SAFETY: the dynamic linker has it mapped too.
        let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        let names = ElfFile64::<object::Endianness>::parse(&*bytes).ok()?.section_by_name(".dynstr")?.data().ok()?;
        let has_both = [GETTER, function].iter().all(|name| memmem::find(names, name.as_bytes()).is_some());
        has_both.then_some(Self { bytes, base })
    }

    /// Its calls go to what `target` gives for their names.
    ///
    /// # Safety
    /// It stays loaded meanwhile, and each target has the signature of the function that it replaces.
    pub unsafe fn redirect(&self, mut target: impl FnMut(&str) -> Option<Address>) -> Result<()> {
        let file = ElfFile64::<object::Endianness>::parse(&*self.bytes)?;
        let (symbols, endian) = (file.dynamic_symbol_table().context("it imports nothing")?, file.endian());
        // The dynamic linker has made the whole pages of this segment read-only.
        let fixed = file.elf_program_headers().iter().find(|it| it.p_type(endian) == PT_GNU_RELRO);
        let fixed =
            fixed.map_or(0..0, |it| it.p_vaddr(endian)..(it.p_vaddr(endian) + it.p_memsz(endian)) / PAGE * PAGE);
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
