//! Tells SPIR-V and PTX from machine code.

use ur_trace::format::code::FATBIN;

/// Whether the container has an entry of PTX, beside any machine code.
fn has_ptx(fatbin: &[u8]) -> Option<()> {
    const PTX: u64 = 1;
    let number = |bytes: &[u8], at: usize, size: usize| Some(ur_trace::args::number(bytes.get(at..at + size)?));
    let mut entry = fatbin.get(number(fatbin, 6, 2)? as usize..)?;
    while number(entry, 0, 2)? != PTX {
        let len = number(entry, 4, 4).filter(|&header| header > 0)?.checked_add(number(entry, 8, 8)?)?;
        entry = entry.get(len as usize..)?;
    }
    Some(())
}

/// Whether it is code that an analysis can read: SPIR-V, or PTX with or without its container.
pub fn is_portable(code: &[u8]) -> bool {
    let is_ptx = || String::from_utf8_lossy(&code[..code.len().min(4096)]).contains(".target sm_");
    if code.starts_with(&FATBIN) { has_ptx(code).is_some() } else { ur_trace::spirv::is_spirv(code) || is_ptx() }
}
