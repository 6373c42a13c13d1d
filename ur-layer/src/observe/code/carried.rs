//! The SPIR-V that machine code for Intel's GPUs carries, so that the driver can compile it for another model.

use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, elf::FileHeader64};
use ur_trace::spirv::is_spirv;

/// The type of its section, both in a zebin and in the older container of Intel's OpenCL.
const SHT_SPIRV: u32 = 0xff00_0009;

fn in_elf(binary: &[u8]) -> Option<&[u8]> {
    let sections = FileHeader64::parse(binary).ok()?.section_headers(LittleEndian, binary).ok()?;
    let sections = sections.iter().filter(|section| section.sh_type(LittleEndian) == SHT_SPIRV);
    agreed(sections.filter_map(|section| section.data(LittleEndian, binary).ok())).filter(|code| is_spirv(code))
}

/// Where they differ, nothing says which one the device runs.
fn agreed<'a>(mut modules: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    modules.next().filter(|&first| modules.all(|other| other == first))
}

/// A binary for several models is an `ar` archive, with a member for each and perhaps one that has only the SPIR-V.
pub fn spirv_in(binary: &[u8]) -> Option<&[u8]> {
    match ArchiveFile::parse(binary) {
        Ok(archive) => {
            agreed(archive.members().map_while(Result::ok).filter_map(|member| in_elf(member.data(binary).ok()?)))
        }
        Err(_) => in_elf(binary),
    }
}
