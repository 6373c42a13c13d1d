//! Reads a library or a program that may hold a loader.

use crate::{is_adapter_function, is_api_function};
use anyhow::Result;
use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, read::elf::ElfFile64};
use std::collections::{BTreeMap, BTreeSet};
use std::{cell::OnceCell, ffi::CStr};

/// No known build has as much read-only data.
const MOST_HASHED: usize = 4 << 20;
/// The starts of the C++ symbols by which a loader passes calls on.
const NAMESPACES: [&str; 3] = ["_ZN9ur_loader", "_ZN19ur_validation_layer", "_ZN16ur_tracing_layer"];

pub struct LoaderFile<'a> {
    elf: ElfFile64<'a, object::Endianness>,
    fingerprint: OnceCell<Option<u32>>,
}

/// A function in the file.
#[derive(Debug, Clone, Copy)]
pub struct Code<'a> {
    /// Before the file is loaded.
    pub address: u64,
    pub bytes: &'a [u8],
}

impl<'a> LoaderFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { elf: ElfFile64::parse(bytes)?, fingerprint: OnceCell::new() })
    }

    pub fn section(&self, name: &str) -> &'a [u8] {
        self.elf.section_by_name(name).and_then(|section| section.data().ok()).unwrap_or_default()
    }

    /// The CRC-32 of the code's length and of the read-only data, which has the name of every parameter and constant.
    /// It stays the same when a package strips the file or sets its run path.
    pub fn fingerprint(&self) -> Option<u32> {
        *self.fingerprint.get_or_init(|| {
            let (mut hash, data) = (crc32fast::Hasher::new(), self.section(".rodata"));
            hash.update(&self.section(".text").len().to_le_bytes());
            (data.len() <= MOST_HASHED).then(|| (hash.update(data), hash.finalize()).1)
        })
    }

    pub fn exports_loader(&self) -> bool {
        memmem::find(self.section(".dynstr"), b"urLoaderInit\0").is_some()
            && self.elf.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("urLoaderInit"))
    }

    /// A library that only calls UR names a few functions and variables in its messages, but not these.
    pub(crate) fn has_loaders_text(&self) -> bool {
        [&b"UR_ADAPTERS_SEARCH_PATH\0"[..], b"\0urAdapterRetain\0"]
            .iter()
            .any(|text| memmem::find(self.section(".rodata"), text).is_some())
    }

    fn defined(&self) -> impl Iterator<Item = (&'a str, impl ObjectSymbol<'a>)> {
        let all = self.elf.dynamic_symbols().chain(self.elf.symbols());
        all.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
            .filter_map(|symbol| Some((symbol.name().ok()?, symbol)))
    }

    /// Whether its symbol table has this function.
    pub fn defines(&self, name: &str) -> bool {
        memmem::find(self.section(".strtab"), name.as_bytes()).is_some()
            && self.defined().any(|symbol| symbol.0 == name)
    }

    /// The address of such a function.
    pub fn function(&self, name: &str) -> Option<u64> {
        self.defined().find(|(other, _)| *other == name).map(|(_, symbol)| symbol.address())
    }

    /// Whether its constants have this text.
    pub fn says(&self, text: &str) -> bool {
        memmem::find(self.section(".rodata"), text.as_bytes()).is_some()
    }

    /// The C functions whose names start with `ur`, exported or not.
    pub fn symbols(&self) -> BTreeMap<&'a str, Code<'a>> {
        let named = self.defined().filter(|(name, _)| name.starts_with("ur"));
        let with_code = named.filter_map(|(name, symbol)| {
            let (section, address) = (self.elf.section_by_index(symbol.section_index()?).ok()?, symbol.address());
            Some((name, Code { address, bytes: section.data_range(address, symbol.size()).ok()?? }))
        });
        with_code.collect()
    }

    /// By the name of a function of UR, the C++ symbol of one of the loader's own that takes the same arguments. A
    /// file that is stripped has none.
    pub fn twins(&self) -> BTreeMap<&'a str, &'a str> {
        let twin = |symbol: &'a str| {
            let rest = NAMESPACES
                .iter()
                .find_map(|namespace| symbol.strip_prefix(namespace))
                .filter(|rest| !rest.contains('.'))?;
            let (len, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
            let (name, rest) = rest.split_at_checked(len.parse().ok()?)?;
            (is_adapter_function(name) && rest.starts_with('E')).then_some((name, symbol))
        };
        self.defined().filter_map(|(symbol, _)| twin(symbol)).collect()
    }

    /// The functions that its tracing layer names, if it was built with that.
    pub fn traced_names(&self) -> BTreeSet<&'a str> {
        let strings = self.section(".rodata");
        let starts = memmem::find_iter(strings, b"\0ur").map(|at| at + 1).chain([0]);
        let names = starts.filter_map(|at| CStr::from_bytes_until_nul(strings.get(at..)?).ok()?.to_str().ok());
        let names: BTreeSet<_> = names.filter(|name| is_adapter_function(name)).collect();
        if names.contains("urAdapterRetain") { names } else { BTreeSet::new() }
    }

    /// The functions of UR that it is sure to have. What a loader is linked into may have others named like them.
    pub fn names(&self) -> BTreeSet<&'a str> {
        let exported =
            self.elf.dynamic_symbols().filter(ObjectSymbol::is_definition).filter_map(|symbol| symbol.name().ok());
        let twins: BTreeSet<_> = self.twins().into_keys().collect();
        match (twins.is_empty(), self.exports_loader()) {
            (false, _) => twins,
            (true, true) => exported.filter(|name| is_api_function(name)).collect(),
            (true, false) => self.traced_names(),
        }
    }
}
