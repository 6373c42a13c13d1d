//! What unwinding needs of the program's files. It is copied, since a mapped file that was cut short would kill us.

use crate::remote::Memory;
use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadRef};
use rustc_hash::FxHashMap;
use std::{fs, ops::Range, path::Path, rc::Rc, rc::Weak};
use ur_trace::format::notes::Library;

/// The kernel's name for its own code in a process, which reads the clocks.
pub const VDSO: &str = "[vdso]";

struct Section {
    addresses: Range<u64>,
    bytes: Rc<[u8]>,
}

pub struct Elf {
    pub library: Library,
    /// It has lines, and is no runtime or well-known library. So it may be the program's own, even if it is not what was run.
    pub may_be_own: bool,
    /// For each segment of code: where it is in the file, and what to add to that for its addresses.
    code: Vec<(Range<u64>, u64)>,
    frames: Option<Section>,
    index: Option<Section>,
    /// In CPython: the addresses of `_PyRuntime` and `PyCode_Type`.
    pub python: Option<[u64; 2]>,
}

impl Elf {
    fn parse<'a>(library: Library, bytes: impl ReadRef<'a>) -> Option<Self> {
        let file = object::File::parse(bytes).ok()?;
        let section = |name| {
            let section = file.section_by_name(name)?;
            let addresses = section.address()..section.address().checked_add(section.size())?;
            Some(Section { addresses, bytes: section.data().ok()?.into() })
        };
        let is_code =
            |flags| matches!(flags, object::SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0);
        let code = file.segments().filter(|segment| is_code(segment.flags())).map(|segment| {
            let (start, bytes) = segment.file_range();
            (start & !0xfff..start.saturating_add(bytes), segment.address().wrapping_sub(start))
        });
        let symbol = |name| {
            Some(file.dynamic_symbols().find(|symbol| symbol.is_definition() && symbol.name() == Ok(name))?.address())
        };
        let python = || Some([symbol("_PyRuntime")?, symbol("PyCode_Type")?]);
        Some(Self {
            python: python_version(&library.path).and_then(|_| python()),
            may_be_own: file.section_by_name(".debug_line").is_some()
                && !ur_trace::names::is_library_binary(&library.path),
            code: code.collect(),
            frames: section(".eh_frame"),
            index: section(".eh_frame_hdr"),
            library,
        })
    }

    /// What was added to its addresses, where the code at this offset in it is mapped at `start`.
    pub fn bias(&self, start: u64, offset: u64) -> Option<u64> {
        let (_, shift) = self.code.iter().find(|(offsets, _)| offsets.contains(&offset))?;
        Some(start.wrapping_sub(offset.wrapping_add(*shift)))
    }

    pub fn module(&self, addresses: Range<u64>, bias: u64) -> framehop::Module<Rc<[u8]>> {
        let sections = framehop::ExplicitModuleSectionInfo {
            eh_frame_svma: self.frames.as_ref().map(|section| section.addresses.clone()),
            eh_frame: self.frames.as_ref().map(|section| section.bytes.clone()),
            eh_frame_hdr_svma: self.index.as_ref().map(|section| section.addresses.clone()),
            eh_frame_hdr: self.index.as_ref().map(|section| section.bytes.clone()),
            base_svma: 0,
            text_svma: None,
            text: None,
            stubs_svma: None,
            stub_helper_svma: None,
            got_svma: None,
            unwind_info: None,
            debug_frame: None,
            text_segment_svma: None,
            text_segment: None,
        };
        framehop::Module::new(String::new(), addresses, bias, sections)
    }

    /// Where the function starts that has this address.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        let (frames, index) = (self.frames.as_ref()?, self.index.as_ref()?);
        let bases = gimli::BaseAddresses::default()
            .set_eh_frame(frames.addresses.start)
            .set_eh_frame_hdr(index.addresses.start);
        let index = gimli::EhFrameHdr::new(&index.bytes, gimli::NativeEndian).parse(&bases, 8).ok()?;
        let frames = gimli::EhFrame::new(&frames.bytes, gimli::NativeEndian);
        Some(
            index
                .table()?
                .fde_for_address(&frames, &bases, address, gimli::EhFrame::cie_from_offset)
                .ok()?
                .initial_address(),
        )
    }
}

/// The minor version of the CPython that a file is named for. Debug builds and those without the GIL have a letter after it.
pub fn python_version(path: &str) -> Option<usize> {
    let name = path.rsplit('/').next()?;
    name.strip_prefix("lib").unwrap_or(name).strip_prefix("python3.")?.split('.').next()?.parse().ok()
}

/// The files that some process has mapped. Processes share them.
#[derive(Default)]
pub struct Files(FxHashMap<Library, Weak<Elf>>);

impl Files {
    pub fn open(&mut self, path: &Path) -> Option<Rc<Elf>> {
        let library = Library::at(path);
        if let Some(elf) = self.0.get(&library).and_then(Weak::upgrade) {
            return Some(elf);
        }
        let elf = Rc::new(if path == Path::new(VDSO) {
            // SAFETY: a plain call.
            let ours = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
            Elf::parse(library.clone(), &*Memory { pid: std::process::id() }.up_to(ours, 64 << 10))?
        } else {
            Elf::parse(library.clone(), &object::ReadCache::new(path.is_file().then(|| fs::File::open(path).ok())??))?
        });
        self.0.retain(|_, elf| elf.strong_count() > 0);
        self.0.insert(library, Rc::downgrade(&elf));
        Some(elf)
    }
}
