//! Changes where one library's calls to another go. No symbol is added, so nothing else in the program is affected.

use super::module::{Address, find_in_modules, is_named};
use anyhow::{Context, Result, ensure};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget, elf::PT_GNU_RELRO};
use std::sync::atomic::{AtomicPtr, Ordering};

const PAGE: u64 = 4096;

/// In the loaded library whose file's name starts with `library`, calls go to what `target` gives for their names.
///
/// # Safety
/// The library stays loaded meanwhile, and each target has the signature of the function that it replaces.
pub unsafe fn redirect(library: &str, mut target: impl FnMut(&str) -> Option<Address>) -> Result<()> {
    let found =
        find_in_modules(|name, segments| Some((name, segments.next()?.start)).filter(|_| is_named(name, library)));
    let (path, base) = found.with_context(|| format!("{library} is not loaded"))?;
    // SAFETY: the dynamic linker has it mapped too.
    let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }?;
    let file = ElfFile64::<object::Endianness>::parse(&*bytes)?;
    let (symbols, endian) = (file.dynamic_symbol_table().context("it imports nothing")?, file.endian());
    // The dynamic linker has made the whole pages of this segment read-only.
    let fixed = file.elf_program_headers().iter().find(|it| it.p_type(endian) == PT_GNU_RELRO);
    let fixed = fixed.map_or(0..0, |it| it.p_vaddr(endian)..(it.p_vaddr(endian) + it.p_memsz(endian)) / PAGE * PAGE);
    for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let Some(to) = target(symbols.symbol_by_index(symbol)?.name()?) else { continue };
        let place = base as u64 + offset;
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
