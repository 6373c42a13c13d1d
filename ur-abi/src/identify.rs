//! Tells which release a library's loader is. Version numbers cannot, but the set of function names can.

use crate::{RELEASES, Release};
use anyhow::Result;
use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, read::elf::ElfFile64};
use std::{collections::BTreeSet, ffi::CStr};

/// What programs link, or what sits beside a library that has the loader built in.
pub const SHARED_LOADER: &str = "libur_loader.so.0";

/// Only a shared loader exports it.
const INIT: &str = "urLoaderInit";

/// A copy of the UR loader.
#[derive(Debug, Clone, Copy)]
pub struct Loader {
    /// It is linked into another library, and exports nothing.
    pub built_in: bool,
    /// `None` if this build has no schema for it.
    pub release: Option<&'static Release>,
}

/// Whether `name` is that of a function that adapters implement.
pub fn is_adapter_function(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("ur") else { return false };
    let loaders_own = ["Loader", "Print", "Get", "DeviceGetSelected"].iter().any(|own| rest.starts_with(own));
    !loaders_own && rest.starts_with(char::is_uppercase) && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The C strings at these places in `strings` that name functions of UR.
fn ur_names(strings: &[u8], starts: impl Iterator<Item = usize>) -> BTreeSet<&str> {
    let names = starts.filter_map(|start| strings.get(start..)).filter(|rest| rest.starts_with(b"ur"));
    let names = names.filter_map(|rest| CStr::from_bytes_until_nul(rest).ok()?.to_str().ok());
    names.filter(|&name| is_adapter_function(name) || name == INIT).collect()
}

impl Loader {
    /// The loader in this library or program, if it has one.
    pub fn in_elf(bytes: &[u8]) -> Result<Option<Self>> {
        let file = ElfFile64::<object::Endianness>::parse(bytes)?;
        let section = |name| file.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or_default();
        let defined = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
        let mut names =
            ur_names(section(".dynstr"), defined.map(|it| it.elf_symbol().st_name.get(file.endian()) as usize));
        let built_in = !names.contains(INIT);
        if built_in {
            // Its tracing layer holds the name of every function.
            let strings = section(".rodata");
            names = ur_names(strings, memmem::find_iter(strings, b"\0ur").map(|at| at + 1).chain([0]));
        }
        names.remove(INIT);
        let same = |release: &&Release| {
            let mut known = release.functions.iter().filter(|name| is_adapter_function(name));
            known.clone().count() == names.len() && known.all(|name| names.contains(name))
        };
        // A library that only calls UR names a few functions in its messages, but not this one.
        let is_loader = !built_in || names.contains("urAdapterRetain");
        Ok(is_loader.then(|| Self { built_in, release: RELEASES.iter().rfind(same) }))
    }
}

impl Release {
    /// What separates the names in `UR_ENABLE_LAYERS`. The other one disables the layers, or aborts the program.
    pub fn layer_separator(&self) -> &'static str {
        if self.name < "2026" { ";" } else { "," }
    }
}
